"""Whether the finest fidelity's own times and sites can represent all the data."""

from collections.abc import Sequence

import numpy as np
import torch

from mfop.data.arrays import Array, compute_column_ranges
from mfop.data.fields import Fields
from mfop.data.frame import Frame, compute_coordinate_extremes
from mfop.data.layout import TIME, Layout
from mfop.data.resampling import Resampling, resample_values

_MAX_TIME_COUNT = 4096
_MAX_VARIANCE_LOSS = 1e-4  # the fraction of a field's variance that a layout may lose


def merge_identical_points(fields: Fields) -> Fields:
    """The same data with one set of points, if each case came with a copy of it."""
    if fields.layout.shared:
        return fields
    if not (_are_all_equal(fields.layout.points) and _are_all_equal(fields.weights or [])):
        return fields
    merged = Fields(
        fields.inputs,
        np.ma.stack(fields.values) if fields.masks else np.asarray(fields.values),
        axes=fields.axes,
        points=fields.layout.points[0],
        periodic=fields.periodic,
        weights=None if fields.weights is None else fields.weights[0],
    )
    merged.input_names = fields.input_names
    merged.input_shape = fields.input_shape
    merged.masks = fields.masks
    merged.point_names = fields.point_names
    return merged


def _are_all_equal(arrays: Sequence[Array]) -> bool:
    return all(np.array_equal(array, arrays[0]) for array in arrays)


def find_common_layout(fidelities: Sequence[Fields], frame: Frame) -> Layout | None:
    """The finest layout, if all its cases have it and no other fidelity shows what it cannot."""
    layout = fidelities[-1].layout
    if not layout.shared or len(layout.times) > _MAX_TIME_COUNT:
        return None
    for fields in fidelities[:-1]:
        other = fields.layout
        if (TIME in other.axes) != (TIME in layout.axes):
            return None
        site_ratio = other.count_sites() / layout.count_sites()
        time_ratio = len(other.times) / len(layout.times)
        may_hold_more = max(site_ratio, time_ratio) > 2 or _extends_beyond(other, layout, frame)
        if may_hold_more and not _can_resolve(layout, fields, frame):
            return None
    return layout


def _extends_beyond(other: Layout, layout: Layout, frame: Frame) -> bool:
    """By more than about one of `layout`'s spacings, along a coordinate that has no period."""
    lower, upper = compute_column_ranges(compute_coordinate_extremes(layout, frame.names))
    other_extremes = compute_coordinate_extremes(other, frame.names)
    time_columns = layout.times.shape[1]
    space_columns = max(len(lower) - time_columns, 1)
    node_counts = np.full(len(lower), layout.count_sites() ** (1 / space_columns))
    node_counts[:time_columns] = len(layout.times)
    excess = np.maximum(lower - other_extremes.min(0), other_extremes.max(0) - upper)
    is_beyond = excess > (upper - lower) / node_counts
    return bool((is_beyond & ~np.array(frame.periodic)).any())


def _can_resolve(layout: Layout, fields: Fields, frame: Frame) -> bool:
    """Whether a few cases of `fields` survive interpolation to `layout` and back."""
    cases = np.unique(np.linspace(0, len(fields) - 1, 4).astype(int))
    resampled = resample_values(fields, frame, *frame.normalize_coordinates(layout), cases)
    for case, values in zip(cases, resampled, strict=True):
        times, sites = frame.normalize_coordinates(fields.layout, case)
        site_indices = np.random.default_rng(0).permutation(len(sites))[:1024]
        inverse = Resampling(layout, frame, times, sites[site_indices])
        restored = inverse(torch.from_numpy(values[inverse.times, inverse.sites])[None])[0].numpy()
        expected = fields.get_case_values(case)[:, site_indices].astype(float)
        tolerance = _MAX_VARIANCE_LOSS * expected.var((0, 1)) + 1e-12 * np.square(expected).mean(
            (0, 1)
        )
        if (np.square(restored - expected).mean((0, 1)) > tolerance).any():
            return False
    return True
