"""The coordinates of a field's values: on a grid of axes, at points, or on their product."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mfop.data.arrays import Array, select_columns, validate_finite_array

TIME = "t"


def is_ragged(values: Any) -> bool:
    """Whether `values` is a list with one array of two or more dimensions for each case."""
    return isinstance(values, list | tuple) and len(values) > 0 and np.ndim(values[0]) >= 2


def sort_time_first(names: Sequence[Any]) -> list[Any]:
    return sorted(names, key=lambda name: name != TIME)


@dataclass(frozen=True, eq=False)
class Layout:
    """Axes and points. A *site* is a position: one entry of every axis but time, and a point.

    `points` holds one `(points, dim)` array that all cases share, or one for each case.
    """

    type_tag = "Layout"
    axes: dict[str, Array]
    points: Sequence[Array]
    shared: bool
    ragged: bool

    @classmethod
    def from_coordinates(
        cls, axes: Mapping[str, ArrayLike] | None, points: Any, case_count: int
    ) -> "Layout":
        if axes is not None and not isinstance(axes, Mapping):
            raise ValueError(
                f"axes must map names to coordinates, as in {{'x': x}}; got {type(axes)}"
            )
        if not axes and points is None:
            raise ValueError("give axes, points or both, to say where the values are")
        axis_arrays = {name: _validate_axis(name, axis) for name, axis in (axes or {}).items()}
        if points is None:
            return cls(axis_arrays, [], shared=True, ragged=False)
        if is_ragged(points):
            point_sets = [
                validate_finite_array(entry, f"points[{case}]") for case, entry in enumerate(points)
            ]
            shared = False
        else:
            array = validate_finite_array(points, "points")
            shared = array.ndim <= 2
            point_sets = [np.column_stack([array])] if shared else list(array)
        shapes = {point_set.shape for point_set in point_sets}
        if {shape[1:] for shape in shapes} != {point_sets[0].shape[-1:]}:
            raise ValueError(
                "points must be (points, dim), (cases, points, dim) or a list of (points, dim) "
                f"with one dim; got the shapes {sorted(shapes)[:4]}"
            )
        if not shared and len(point_sets) != case_count:
            raise ValueError(f"points has {len(point_sets)} cases, and inputs has {case_count}")
        return cls(axis_arrays, point_sets, shared, ragged=is_ragged(points))

    @property
    def times(self) -> Array:
        """`(times, 1)`, or `(1, 0)` if there is no time axis."""
        return self.axes[TIME][:, None] if TIME in self.axes else np.empty((1, 0))

    @property
    def names(self) -> tuple[str | None, ...]:
        """One name for each coordinate: the axes', then None for each column of the points."""
        column_count = self.points[0].shape[1] if self.points else 0
        return (*self.axes, *[None] * column_count)

    @cached_property
    def outer(self) -> int:
        """The number of grid entries that come before the time axis."""
        time_index = list(self.axes).index(TIME) if TIME in self.axes else 0
        return math.prod(len(axis) for axis in list(self.axes.values())[:time_index])

    def get_points(self, case: int = 0) -> Array:
        return self.points[0 if self.shared else case]

    def get_shape(self, case: int = 0) -> tuple[int, ...]:
        """The shape of one case's values, without channels."""
        grid_shape = tuple(map(len, self.axes.values()))
        return (*grid_shape, len(self.get_points(case))) if self.points else grid_shape

    def count_sites(self, case: int = 0) -> int:
        return math.prod(self.get_shape(case)) // len(self.times)

    def get_sites(self, case: int = 0) -> Array:
        """`(sites, space dimensions)`, in the order in which values are stored."""
        factors = [axis[:, None] for name, axis in self.axes.items() if name != TIME]
        if self.points:
            factors.append(self.get_points(case))
        sites = np.empty((1, 0))
        for factor in factors:
            sites = np.hstack([sites.repeat(len(factor), axis=0), np.tile(factor, (len(sites), 1))])
        return sites

    def match_columns(self, names: Sequence[str | None]) -> list[int]:
        """For each of another layout's coordinates, its column here (time, then the sites').

        Axes are matched by name, and points supply the other coordinates in their order.
        """
        own_names = sort_time_first(self.names)
        if len(own_names) != len(names) or any(name not in names for name in self.axes):
            raise ValueError(
                f"expected the coordinates {_format_names(names)}, got "
                f"{_format_names(self.names)}; axes are matched by name, and the columns of points "
                "give the others in order. Pass coordinates without an axis name as points"
            )
        point_columns = iter(range(len(self.axes), len(own_names)))
        return [
            own_names.index(name) if name in self.axes else next(point_columns) for name in names
        ]

    def reshape_values(self, values: Array, case: int = 0) -> Array:
        """Turn `(..., times, sites, channels)` into `(..., *shape, channels)`."""
        *leading, time_count, site_count, channel_count = values.shape
        split = values.reshape(
            *leading, time_count, self.outer, site_count // self.outer, channel_count
        )
        return split.swapaxes(-4, -3).reshape(*leading, *self.get_shape(case), channel_count)


def order_point_columns(points: Any, axes: Any, names: Sequence[str | None]) -> Any:
    """Match DataFrames of `points` to those of the coordinates `names` that `axes` lacks."""
    column_names = [name for name in names if not (isinstance(axes, Mapping) and name in axes)]
    if is_ragged(points):
        return [select_columns(point_set, "points", column_names) for point_set in points]
    return select_columns(points, "points", column_names)


def _validate_axis(name: str, coordinates: ArrayLike) -> Array:
    axis = validate_finite_array(coordinates, f"axis {name!r}")
    if not isinstance(name, str) or axis.ndim != 1:
        raise ValueError(
            f"an axis needs a text name and one dimension; {name!r} has shape {axis.shape}"
        )
    return axis


def _format_names(names: Sequence[str | None]) -> str:
    return f"({', '.join(name or 'a column of points' for name in names)})"
