"""The ranges of the training data's inputs and coordinates, and how far a query may leave them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from mfop.data.arrays import (
    FLOAT32_TOLERANCE,
    Array,
    compute_column_ranges,
    compute_rounding_tolerances,
    find_constant_columns,
)
from mfop.data.fields import Fields
from mfop.data.frame import Frame, get_column_order
from mfop.data.layout import Layout, sort_time_first

MAX_PARAMETER_COUNT = 8  # more inputs are treated as a function's values at sensors
# Margins, as fractions of a range.
_AXIS_MARGINS = (0.03, 0.15)
_MESH_MARGINS = (0.1, 0.25)
_PARAMETER_MARGINS = (0.5, 0.75)
_SENSOR_MARGIN = 0.9  # an ordinary new function leaves the range of some of its many sensors
_SKEWED_MEDIAN = 0.3
# The range of n uniform samples misses over this / n of the domain at one end in 2% of draws.
_GAP_FACTOR = 4


@dataclass(frozen=True, eq=False)
class Bounds:
    """The `ranges` of the training data and the wider `limits` of queries, both `(2, columns)`."""

    type_tag = "Bounds"
    ranges: Array
    limits: Array

    def merge(self, other: "Bounds | None") -> "Bounds":
        if other is None:
            return self
        return Bounds(
            compute_column_ranges(np.vstack([self.ranges, other.ranges])),
            compute_column_ranges(np.vstack([self.limits, other.limits])),
        )

    def validate_ranges(self, ranges: Array, labels: Sequence[str], remedy: str) -> None:
        """Refuse queries whose `ranges (2, columns)` exceed the limits."""
        is_outside = (ranges[0] < self.limits[0]) | (ranges[1] > self.limits[1])
        if is_outside.any():
            column = int(is_outside.argmax())
            raise ValueError(
                f"{labels[column]} is {_format_range(ranges[:, column])}, but it was "
                f"{_format_range(self.ranges[:, column])} in the training data; {remedy}"
            )


def _format_range(extremes: Array) -> str:
    lower, upper = (f"{value:.8g}" for value in extremes)
    return lower if lower == upper else f"{lower} to {upper}"


def compute_input_bounds(inputs: Array) -> Bounds:
    """The margin is wider for few cases, whose range understates the one they were drawn from."""
    ranges = compute_column_ranges(inputs)
    spans = np.ptp(ranges, axis=0)
    fractions = np.full(ranges.shape, np.clip(_GAP_FACTOR / len(inputs), *_PARAMETER_MARGINS))
    if inputs.shape[1] > MAX_PARAMETER_COUNT:
        # A median near one end of the range shows a long tail at the other.
        depths = np.abs(ranges[::-1] - np.median(inputs, axis=0)) + 1e-9 * spans + 1e-300
        fractions = _SENSOR_MARGIN * (_SKEWED_MEDIAN * spans / depths).clip(1, 10) ** 2
    margins = np.maximum(fractions * spans, compute_rounding_tolerances(ranges))
    return Bounds(ranges, ranges + [[-1], [1]] * margins)


def compute_axis_limits(nodes: Array) -> Array:
    """The lowest and highest query on an axis: about one spacing past each end.

    That includes the walls of a cell-centred grid, and the end that an FFT grid omits.
    """
    lower, upper = nodes.min(), nodes.max()
    span = upper - lower
    margins = np.full(2, FLOAT32_TOLERANCE * max(abs(lower), abs(upper)))
    if span > 0:
        depths = np.array([nodes - lower, upper - nodes])
        spacings = depths.min(axis=1, initial=span, where=depths > FLOAT32_TOLERANCE * span)
        margins += np.maximum(spacings / 2, spacings.clip(*np.multiply(_AXIS_MARGINS, span)))
    return np.array([lower - margins[0], upper + margins[1]])


def compute_layout_ranges(layout: Layout, frame: Frame) -> Array:
    """`(2, coordinates)` in the user's units, with time first."""
    ranges = [compute_column_ranges(layout.axes[name]) for name in sort_time_first([*layout.axes])]
    if layout.points:
        extremes = np.vstack([compute_column_ranges(points) for points in layout.points])
        ranges.append(compute_column_ranges(extremes))
    return np.column_stack(ranges)[:, get_column_order(layout, frame.names)]


def compute_layout_bounds(layout: Layout, frame: Frame) -> Bounds:
    """In the user's units, with time first. A periodic coordinate has no limits."""
    ranges = compute_layout_ranges(layout, frame)
    limits = [compute_axis_limits(layout.axes[name]) for name in sort_time_first([*layout.axes])]
    if layout.points:
        limits.append(_compute_mesh_limits(layout.points))
    ordered_limits = np.column_stack(limits)[:, get_column_order(layout, frame.names)]
    return create_coordinate_bounds(ranges, ordered_limits, frame)


def create_coordinate_bounds(ranges: Array, limits: Array, frame: Frame) -> Bounds:
    """`Bounds` without the `limits` of periodic coordinates."""
    is_unlimited = np.array(frame.periodic) & ~find_constant_columns(ranges)
    return Bounds(ranges, np.where(is_unlimited, [[-np.inf], [np.inf]], limits))


def compute_coordinate_bounds(fidelities: Sequence[Fields], frame: Frame) -> Bounds:
    """The bounds of the coordinates over all `fidelities`."""
    bounds = (compute_layout_bounds(fields.layout, frame) for fields in fidelities)
    return reduce(Bounds.merge, bounds)


def _compute_mesh_limits(meshes: Sequence[Array]) -> Array:
    """Wider than an axis's, as the boundary of another mesh of the domain lies elsewhere."""
    ranges = compute_column_ranges(np.vstack([compute_column_ranges(mesh) for mesh in meshes]))
    spans = np.ptp(ranges, axis=0)
    fraction = np.clip(_GAP_FACTOR / sum(map(len, meshes)), *_MESH_MARGINS)
    # The third coordinate of a plane mesh may hold rounding error of the others' size.
    margins = np.where(spans > 0, fraction * spans, 1e-12 * spans.max())
    # The points may be the cell centres of a structured mesh with few cells along a coordinate.
    axis_limits = np.column_stack([compute_axis_limits(column) for column in meshes[0].T])
    return compute_column_ranges(np.vstack([ranges + [-margins, margins], axis_limits]))


def clip_coordinates(times: Array, sites: Array, limits: Array) -> tuple[Array, Array]:
    """`times` and `sites` within `limits (2, coordinates)`, which has time first."""
    time_limits, site_limits = np.hsplit(limits, [times.shape[1]])
    return times.clip(*time_limits), sites.clip(*site_limits)


def wrap_periodic_coordinates(times: Array, sites: Array, frame: Frame, bounds: Bounds) -> None:
    """Move normalized coordinates, in place, by whole periods into the training data's cycles."""
    columns = [*times.T, *sites.T]
    ranges = frame.coordinates(bounds.ranges)
    for column in np.flatnonzero(frame.periodic).tolist():
        values, period = columns[column], frame.extents[column]
        lower, upper = ranges[:, column]
        upper = max(upper, lower + period)
        if values.min() < lower or values.max() > upper:
            cycles = (values - values.clip(lower, upper)) / period
            values -= period * np.sign(cycles) * np.ceil(np.abs(cycles) - 1e-5)
