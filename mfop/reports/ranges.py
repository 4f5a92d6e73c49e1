"""What the ranges of columns show: extrapolation, and different units in two files."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from mfop.data.arrays import Array, compute_column_ranges
from mfop.data.fields import Fields
from mfop.data.layout import Layout


def find_out_of_range_columns(names: Sequence[str], ranges: ArrayLike, rows: Array) -> list[str]:
    """For each row, the names of its columns outside `ranges (2, columns)`, joined by "; "."""
    lower, upper = np.asarray(ranges)
    tolerance = 1e-6 * np.maximum(np.abs(lower), np.abs(upper))  # a file may hold float32
    is_outside = (rows < lower - tolerance) | (rows > upper + tolerance)
    return ["; ".join(np.array(names)[row]) for row in is_outside]


def validate_same_units(names: Sequence[str], high: Array, low: Array, max_ratio: float) -> None:
    """Refuse a column whose ranges are disjoint, or whose magnitudes differ by `max_ratio`."""
    for name, high_column, low_column in zip(names, high.T, low.T, strict=True):
        smaller, larger = sorted([np.abs(high_column).max(), np.abs(low_column).max()])
        both_vary = np.ptp(high_column) > 0 and np.ptp(low_column) > 0
        is_disjoint = high_column.min() > low_column.max() or low_column.min() > high_column.max()
        if larger > max_ratio * smaller > 0 or (both_vary and is_disjoint):
            raise ValueError(
                f"{name!r} spans {high_column.min():.4g} to {high_column.max():.4g} at high "
                f"fidelity, but {low_column.min():.4g} to {low_column.max():.4g} at low; give both "
                "in the same units and from the same zero, over ranges that overlap"
            )


def get_coordinate_names(layout: Layout) -> list[str]:
    """The names of the axes, then x, y, z, 4, 5 and so on for the columns of the points."""
    point_names = [*"xyz", *map(str, range(4, len(layout.names) + 1))]
    return [*layout.axes, *point_names][: len(layout.names)]


def compute_coordinate_ranges(layout: Layout) -> Array:
    """`(2, coordinates)`, in the order of `layout.names`."""
    ranges = [compute_column_ranges(axis) for axis in layout.axes.values()]
    if layout.points:
        ranges.append(compute_column_ranges(np.vstack(layout.points)))
    return np.column_stack(ranges)


def compute_channel_ranges(fields: Fields) -> Array:
    """`(2, channels)` over all cases."""
    by_case = [compute_column_ranges(case.reshape(-1, fields.channels)) for case in fields.values]
    return compute_column_ranges(np.vstack(by_case))
