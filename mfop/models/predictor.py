"""Prediction of fields at any axes or points, shared by networks and baselines."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mfop.data.arrays import (
    Array,
    compute_column_ranges,
    flatten_grid_inputs,
    validate_constant_columns,
    validate_feature_matrix,
)
from mfop.data.bounds import Bounds, compute_layout_ranges, wrap_periodic_coordinates
from mfop.data.frame import Frame
from mfop.data.layout import TIME, Layout, order_point_columns
from mfop.training.devices import disable_autocast

_COORDINATE_REMEDY = (
    "use the training data's units, train on data that cover it, or pass allow_extrapolation=True"
)
_INPUT_REMEDY = (
    "no error bars would show the error there, so add training cases that cover it, use "
    'fit_operator(method="blend") with return_std=True, or pass allow_extrapolation=True'
)


class FieldPredictor(ABC):
    """Converts between the user's arrays and a model's normalized coordinates.

    Bounds are None where they are unknown, as in some files of format 1.
    """

    frame: Frame
    input_ranges: Array | None
    input_bounds: Bounds | None
    coordinate_bounds: Bounds | None

    @property
    def has_error_bars(self) -> bool:
        return False

    @property
    def input_labels(self) -> list[str]:
        if self.frame.input_names:
            return [f"the input {name!r}" for name in self.frame.input_names]
        return [f"the input in column {column}" for column in range(self.frame.features)]

    @disable_autocast()
    def predict(
        self,
        inputs: ArrayLike,
        *,
        axes: Mapping[str, ArrayLike] | None = None,
        points: Any = None,
        return_std: bool = False,
        allow_extrapolation: bool = False,
    ) -> Any:
        """Predict each case of `inputs` on `axes`, at `points`, or on their product.

        Parameters
        ----------
        inputs : array_like
            One entry for each case, shaped as the training inputs. A DataFrame's columns are
            matched by name.
        axes : mapping of str to array_like, optional
            The coordinates of a grid, by name.
        points : array_like, optional
            `(points, dim)`, `(cases, points, dim)` or a list of `(points, dim)`. The columns are
            the coordinates that `axes` lacks, in the training data's order or named by a DataFrame.
        return_std : bool, default False
            Also returns the standard deviations. Only the default method has them.
        allow_extrapolation : bool, default False
            Returns unreliable values far from the training data, in place of an error.

        Returns
        -------
        values : ndarray
            In your units, and shaped as `Fields` takes values.
            If some entries were masked in every training case, it is a masked array, with NaN
            under the mask.
        std : ndarray
            With `return_std` only, of the same shape.

        Raises
        ------
        ValueError
            If a shape or a name is wrong, or the coordinates are well beyond the training data's.
            For a model without error bars, also if the inputs are, or if `return_std` is true.

        Examples
        --------
        >>> fields = mfop.flow.simulate([[1, 2], [2, 3], [3, 1]], 8, snapshots=3)
        >>> model = mfop.fit_operator(fields, method="product", steps=1)
        >>> model.predict([[2, 2]], axes={"t": [0.5]}, points=[[0.1, 0.2], [0.3, 0.4]]).shape
        (1, 1, 2)
        """
        frame = self.frame
        inputs = flatten_grid_inputs(inputs, frame.input_shape)
        rows = validate_feature_matrix(inputs, "inputs", frame.features, frame.input_names)
        validate_constant_columns(rows, self.input_ranges, frame.input_names)
        if self.input_bounds and not (allow_extrapolation or return_std or self.has_error_bars):
            ranges = compute_column_ranges(rows)
            self.input_bounds.validate_ranges(ranges, self.input_labels, _INPUT_REMEDY)
        rows = frame.inputs(rows)
        points = order_point_columns(points, axes, frame.coordinate_names)
        layout = Layout.from_coordinates(axes, points, len(rows))
        if not allow_extrapolation:
            self.validate_coordinates(layout)
        groups = [rows] if layout.shared else rows[:, None]
        means, stds = [], []
        for case, group in enumerate(groups):
            times, sites = self.normalize_query(layout, case)
            if return_std:
                mean, std = self.predict_normalized_with_std(group, times, sites)
                std = self._apply_mask(frame.restore_constants(std, 0.0), times, sites)
                stds.append(self.reshape_prediction(std, layout, case))
            else:
                mean = self.predict_normalized(group, times, sites)
            mean = self._apply_mask(frame.restore_constants(mean), times, sites)
            means.append(self.reshape_prediction(mean, layout, case))
        if return_std:
            return _join_groups(means, layout), _join_groups(stds, layout)
        return _join_groups(means, layout)

    def _apply_mask(self, values: Array, times: Array, sites: Array) -> Array:
        if self.frame.mask is None:
            return values
        is_masked = np.broadcast_to(self.frame.mask.resample(times, sites), values.shape)
        values[is_masked] = np.nan
        return np.ma.array(values, mask=is_masked.copy(), fill_value=np.nan)

    def validate_coordinates(self, layout: Layout) -> None:
        """Refuse a `layout` that extends past the limits of `coordinate_bounds`."""
        if self.coordinate_bounds is None:
            return
        order = sorted(range(len(self.frame.names)), key=lambda i: self.frame.names[i] != TIME)
        names = [self.frame.coordinate_names[column] for column in order]
        unnamed_columns = iter(range(len(names)))
        labels = [
            f"the coordinate {name!r}"
            if name
            else f"coordinate {next(unnamed_columns)} of the mesh"
            for name in names
        ]
        ranges = compute_layout_ranges(layout, self.frame)
        self.coordinate_bounds.validate_ranges(ranges, labels, _COORDINATE_REMEDY)

    def normalize_query(self, layout: Layout, case: int = 0) -> tuple[Array, Array]:
        """Normalized times and sites, with periodic coordinates in the training data's cycles."""
        times, sites = self.frame.normalize_coordinates(layout, case)
        if self.coordinate_bounds:
            wrap_periodic_coordinates(times, sites, self.frame, self.coordinate_bounds)
        return times, sites

    @abstractmethod
    def predict_normalized(self, inputs: Array, times: Array, sites: Array) -> Array:
        """`(cases, times, sites, channels)` in the user's units, from arguments in the frame's."""

    def predict_normalized_with_std(
        self, inputs: Array, times: Array, sites: Array
    ) -> tuple[Array, Array]:
        """`predict_normalized`, and its standard deviations."""
        raise ValueError(
            'this method has no error bars; for return_std=True, use fit_operator(method="blend")'
        )

    def reshape_prediction(self, values: Any, layout: Layout, case: int = 0) -> Any:
        """From an array or tensor `(cases, times, sites, channels)` to the shape of `Fields`."""
        values = layout.reshape_values(values, case)
        return values if self.frame.channel_shape else values[..., 0]


def _join_groups(groups: list[Array], layout: Layout) -> Any:
    if layout.shared:
        return groups[0]
    if layout.ragged:
        return [group[0] for group in groups]
    if np.ma.isMaskedArray(groups[0]):
        return np.ma.concatenate(groups)
    return np.concatenate(groups)
