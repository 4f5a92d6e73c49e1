"""A set of cases, each a vector of inputs and a field of values."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mfop.data.arrays import (
    Array,
    find_column_indices,
    flatten_grid_inputs,
    get_column_names,
    validate_feature_matrix,
    validate_finite_array,
    validate_positive_number,
)
from mfop.data.layout import TIME, Layout, is_ragged, order_point_columns
from mfop.data.masks import find_site_neighbors, impute_values, validate_masked_array

MAX_INPUT_CHANNELS = 7  # a longer last dimension of a grid of inputs is an axis
_MAX_INPUT_DIMENSIONS = 5  # cases, three axes and channels


class Fields:
    """Cases of one fidelity. Float `values`, memory-mapped ones included, are not copied.

    Parameters
    ----------
    inputs
        `(cases, features)`: parameters, or a function's values at fixed sensors. The columns of a
        DataFrame keep their names. Or a function on a grid, `(cases, ny, nx[, channels])`.
    values
        `(cases, *axes, [points], [channels])`, or a list with one such array a case. A masked
        array marks solid regions, land and missing samples.
    axes
        Coordinates by name, in the order of the dimensions of `values`. The axis "t" is time.
    points
        `(points, dim)`, `(cases, points, dim)`, or a list of `(points, dim)`. The columns of a
        DataFrame keep their names.
    periodic
        The period of each axis that has one.
    weights
        Each point's share of the domain, such as cell volumes; shaped as `points` less `dim`.

    Attributes
    ----------
    inputs
        Always `(cases, features)`.
    input_shape
        The shape of one case's function on a grid, or None.
    masks
        One boolean array for each case, shaped as its values; or None if nothing is masked.

    Raises
    ------
    ValueError
        If shapes do not match, an unmasked value is not finite, or a whole case is masked.

    Examples
    --------
    >>> mfop.Fields([[1.0], [2.0]], np.ones((2, 3)), axes={"x": [0.0, 0.5, 1.0]})
    Fields(2 cases, 1 inputs, values (3,))
    """

    def __init__(
        self,
        inputs: ArrayLike,
        values: Any,
        *,
        axes: Mapping[str, ArrayLike] | None = None,
        points: Any = None,
        periodic: Mapping[str, float] | None = None,
        weights: Any = None,
    ) -> None:
        self.input_shape = _get_input_shape(inputs)
        rows = flatten_grid_inputs(inputs, self.input_shape)
        self.inputs = validate_feature_matrix(rows, "inputs")
        self.input_names = get_column_names(inputs)
        self.point_names = get_column_names(points[0] if is_ragged(points) else points)
        if self.point_names is not None:  # every case's DataFrame follows the first one's order
            points = order_point_columns(points, None, self.point_names)
        self.layout = Layout.from_coordinates(axes, points, len(self.inputs))
        self.values: Any
        is_object_array = isinstance(values, np.ndarray) and values.dtype == object
        if self.layout.ragged and (isinstance(values, list | tuple) or is_object_array):
            self.values = [
                validate_masked_array(case_values, f"values[{case}]")
                for case, case_values in enumerate(values)
            ]
        else:
            self.values = validate_masked_array(values, "values")
        self.channel_shape = self._validate_shapes()
        self.masks = self._validate_masks()
        self.periodic = self._validate_periods(periodic or {})
        self.weights = None if weights is None else self._validate_weights(weights)

    def __len__(self) -> int:
        return len(self.inputs)

    def __repr__(self) -> str:
        shape = "ragged" if self.layout.ragged else self.values.shape[1:]
        inputs = f"{self.inputs.shape[1]} inputs"
        if self.input_shape:
            inputs = f"inputs {self.input_shape}"
        text = f"{len(self)} cases, {inputs}, values {shape}"
        if self.masks:
            text += f", {100 * np.mean([mask.mean() for mask in self.masks]):.3g}% masked"
        return f"Fields({text})"

    def __getitem__(self, cases: Any) -> "Fields":
        """Some of the cases, by slice (a view), position or mask."""
        indices = np.atleast_1d(np.arange(len(self))[cases])
        if not len(indices):
            raise ValueError(f"{cases!r} selects none of the {len(self)} cases")
        subset = copy.copy(self)
        subset.inputs = self.inputs[indices]
        if isinstance(self.values, list):
            subset.values = [self.values[case] for case in indices]
        else:
            subset.values = self.values[cases if isinstance(cases, slice) else indices]
        if self.masks:
            subset.masks = [self.masks[case] for case in indices]
        if not self.layout.shared:
            subset.layout = replace(self.layout, points=[self.layout.points[i] for i in indices])
            if self.weights is not None:
                subset.weights = [self.weights[case] for case in indices]
        return subset

    @property
    def coordinate_names(self) -> tuple[str | None, ...]:
        """The names of the axes, then of the columns of the points; None where they have none."""
        return (*self.axes, *self.point_names) if self.point_names else self.layout.names

    def match_names(
        self, input_names: Sequence[str] | None, coordinate_names: Sequence[str | None]
    ) -> "Fields":
        """These cases, with the named columns of the inputs and points in the given orders."""
        matched = copy.copy(self)
        if input_names is not None and self.input_names is not None:
            columns = find_column_indices(self.input_names, input_names, "inputs")
            matched.inputs = self.inputs[:, columns]
            matched.input_names = tuple(self.input_names[column] for column in columns)
        if self.point_names is not None:
            expected_names = [name for name in coordinate_names if name not in self.axes]
            columns = find_column_indices(self.point_names, expected_names, "points")
            points = [point_set[:, columns] for point_set in self.layout.points]
            matched.layout = replace(self.layout, points=points)
            matched.point_names = tuple(self.point_names[column] for column in columns)
        return matched

    @property
    def axes(self) -> dict[str, Array]:
        return self.layout.axes

    @property
    def points(self) -> Any:
        """The points, in the form that was given."""
        layout = self.layout
        if not layout.points:
            return None
        if layout.shared:
            return layout.points[0]
        return list(layout.points) if layout.ragged else np.stack(layout.points)

    @property
    def channels(self) -> int:
        return math.prod(self.channel_shape)

    def get_case_values(self, case: int) -> Array:
        """One case as `(times, sites, channels)`."""
        return self._order_by_time(self.values[case])

    def get_case_mask(self, case: int) -> Array | None:
        """Which of `get_case_values` are masked or imputed; None if no case has a mask."""
        return self._order_by_time(self.masks[case]) if self.masks else None

    def _order_by_time(self, array: Array) -> Array:
        time_count = len(self.layout.times)
        array = array.reshape(self.layout.outer, time_count, -1, self.channels)
        return array.swapaxes(0, 1).reshape(time_count, -1, self.channels)

    def impute_masked_values(self) -> "Fields":
        """These cases with plain arrays of values, for training. `masks` are kept for scoring."""
        if not self.masks or not any(map(np.ma.isMaskedArray, self.values)):
            return self
        cases = list(range(len(self)))
        case_values: list[Array] = []
        for group in [cases] if self.layout.shared else [[case] for case in cases]:
            values = np.stack([np.ma.getdata(self.get_case_values(case)) for case in group])
            values = values.astype(np.result_type(values, np.float32), order="C", copy=False)
            is_masked = np.stack([self._order_by_time(self.masks[case]) for case in group])
            neighbors = find_site_neighbors(self.layout, group[0])
            impute_values(values, is_masked, neighbors, self.inputs[group])
            shaped = self.layout.reshape_values(values, group[0])
            case_values.extend(shaped if self.channel_shape else shaped[..., 0])
        imputed = copy.copy(self)
        imputed.values = case_values if isinstance(self.values, list) else np.stack(case_values)
        return imputed

    def get_site_weights(self, case: int = 0) -> Array:
        """Each site's weight, with a mean of one."""
        site_count = self.layout.count_sites(case)
        if self.weights is None:
            return np.ones(site_count)
        weights = self.weights[0 if self.layout.shared else case]
        return np.tile(weights / weights.mean(), site_count // len(weights))

    def _validate_shapes(self) -> tuple[int, ...]:
        case_count = len(self.values) if isinstance(self.values, list) or self.values.ndim else 0
        if case_count != len(self):
            raise ValueError(f"values has {case_count} cases, and inputs has {len(self)}")
        channel_shape = self.values[0].shape[len(self.layout.get_shape()) :][:1]
        for case in range(case_count if self.layout.ragged else 1):
            expected, actual = self.layout.get_shape(case), self.values[case].shape
            if actual != (*expected, *channel_shape):
                names = ", ".join([*self.axes, "points"] if self.layout.points else self.axes)
                raise ValueError(
                    f"case {case} of values has the shape {actual}; expected {expected} for "
                    f"({names}), followed by the same channels, or none, in every case"
                )
        return channel_shape

    def _validate_masks(self) -> list[Array] | None:
        arrays = self.values if isinstance(self.values, list) else [self.values]
        if not any(map(np.ma.isMaskedArray, arrays)):
            return None
        masks = [np.ma.getmaskarray(case_values) for case_values in self.values]
        for case, mask in enumerate(masks):
            if mask.all():
                raise ValueError(
                    f"case {case} of values is masked or missing everywhere; remove it"
                )
        return masks

    def _validate_periods(self, periodic: Mapping[str, float]) -> dict[str, float]:
        if not isinstance(periodic, Mapping):
            raise ValueError(
                f"periodic must map axes to periods, as in {{'x': 1.0}}; got {periodic!r}"
            )
        for name, period in periodic.items():
            if name not in self.axes:
                raise ValueError(f"periodic names {name!r}, and the axes are {list(self.axes)}")
            span = np.ptp(self.axes[name])
            if (
                span > validate_positive_number(period, f"the period of {name!r}") * 1.001
                and name != TIME
            ):
                raise ValueError(
                    f"the axis {name!r} spans {span:g}, more than its period {period:g}"
                )
        return {name: float(period) for name, period in periodic.items()}

    def _validate_weights(self, weights: Any) -> list[Array]:
        if not self.layout.points:
            raise ValueError("weights belong to points, and no points were given")
        weight_sets = [weights] if self.layout.shared or np.isscalar(weights) else list(weights)
        if np.ndim(weight_sets[0]) == 0 and not self.layout.shared:  # one set for all cases
            weight_sets = [weights] * len(self)
        arrays = [validate_finite_array(entry, "weights") for entry in weight_sets]
        expected = [points.shape[:1] for points in self.layout.points]
        actual = [array.shape for array in arrays]
        if actual != expected:
            raise ValueError(
                f"weights needs one number for each point: expected {expected[:3]}, "
                f"got {actual[:3]}"
            )
        if any(array.min() < 0 or array.max() == 0 for array in arrays):
            raise ValueError("weights must not be negative, or all zero")
        return arrays


def _get_input_shape(inputs: Any) -> tuple[int, ...] | None:
    shape = validate_finite_array(inputs, "inputs", keep_type=True).shape
    if len(shape) > _MAX_INPUT_DIMENSIONS:
        raise ValueError(f"a grid of inputs has at most three axes and channels; got {shape}")
    return shape[1:] if len(shape) > 2 else None


def find_reference_fidelity(fidelities: Sequence[Fields]) -> Fields:
    """The fidelity that sets the order of the coordinates: the finest with the most axes."""
    return max(reversed(fidelities), key=lambda fields: len(fields.axes))


def order_coordinates(fidelities: Sequence[Fields]) -> tuple[str | None, ...]:
    """The reference's coordinate names; in the finest fidelity's order, if its points have them."""
    finest, reference = fidelities[-1], find_reference_fidelity(fidelities)
    if finest.point_names and set(finest.coordinate_names) == set(reference.layout.names):
        return finest.coordinate_names
    return reference.coordinate_names


def match_fidelities(fidelities: Sequence[Fields]) -> list[Fields]:
    """The fidelities, finest last, with their named columns in one order and no masked values."""
    finest = fidelities[-1]
    for fields in fidelities:
        if fields.input_shape != finest.input_shape:
            shapes = [member.input_shape or member.inputs.shape[1:] for member in (finest, fields)]
            raise ValueError(
                f"each case's inputs have the shape {shapes[0]} in high, but {shapes[1]} in low; "
                "resample the input functions to one grid"
            )
    names = finest.input_names, order_coordinates(fidelities)
    return [fields.match_names(*names).impute_masked_values() for fields in fidelities]
