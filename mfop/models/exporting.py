"""Trained operators as `torch.export` programs, which run without mfop."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from mfop.data.arrays import Array
from mfop.data.bounds import MAX_PARAMETER_COUNT
from mfop.data.layout import Layout, order_point_columns
from mfop.models.predictor import FieldPredictor
from mfop.training.devices import disable_autocast

Evaluator = Callable[[Tensor], Tensor]


def copy_for_inference[Network: nn.Module](network: Network, dtype: torch.dtype) -> Network:
    """A copy of `network` in `dtype`, whose weights need no gradients."""
    return copy.deepcopy(network).requires_grad_(False).to(dtype)


@disable_autocast()
def export_function(
    function: Evaluator, input_shape: int | tuple[int, ...], device: torch.device
) -> "torch.export.ExportedProgram":
    """Trace `function` of float64 `(cases, *input_shape)`, for any number of cases.

    The tensors that `function` closes over become constants, and must not require gradients.
    """
    if isinstance(input_shape, int):
        input_shape = (input_shape,)
    example = torch.ones(2, *input_shape, dtype=torch.float64, device=device)
    dynamic_shapes = ({0: torch.export.Dim.DYNAMIC},)  # type: ignore[attr-defined]
    with torch.no_grad():
        return torch.export.export(_Function(function), (example,), dynamic_shapes=dynamic_shapes)


class _Function(nn.Module):
    def __init__(self, function: Evaluator) -> None:
        super().__init__()
        self.function = function

    def forward(self, inputs: Tensor) -> Tensor:
        return self.function(inputs)


class Exportable(FieldPredictor):
    """A predictor whose computation is all in torch."""

    device: torch.device

    @abstractmethod
    def build_evaluator(self, times: Array, sites: Array) -> Evaluator:
        """`predict_normalized` at fixed times and sites, as a differentiable function."""

    def export(
        self,
        *,
        axes: Mapping[str, ArrayLike] | None = None,
        points: Any = None,
        allow_extrapolation: bool = False,
    ) -> "torch.export.ExportedProgram":
        """Export `predict` at fixed coordinates as a program that runs without mfop.

        Parameters
        ----------
        axes : mapping of str to array_like, optional
            The coordinates of a grid, by name.
        points : array_like, shape (points, dim), optional
            The other coordinates, as for `predict`. All cases share them.
        allow_extrapolation : bool, default False
            The program has no error bars, so it raises a `RuntimeError` for inputs far beyond the
            training data's. True omits that check, and the one of the coordinates.

        Returns
        -------
        torch.export.ExportedProgram
            For `torch.export.save`. It takes float64 inputs in your units and in the training
            data's shape, for any number of cases. Autograd can differentiate it with respect to
            them. It returns NaN where `predict` masks.

        Raises
        ------
        ValueError
            If a shape or a name is wrong, or the coordinates are well beyond the training data's.

        Examples
        --------
        >>> fields = mfop.flow.simulate([[1, 2], [2, 3], [3, 1]], 8, snapshots=3)
        >>> model = mfop.fit_operator(fields, method="product", steps=1)
        >>> program = model.export(axes={"t": [0.5]}, points=[[0.1, 0.2], [0.3, 0.4]])
        >>> program.module()(torch.tensor([[2, 2], [2, 2.5]], dtype=torch.float64)).shape
        torch.Size([2, 1, 2])
        """
        points = order_point_columns(points, axes, self.frame.coordinate_names)
        if points is not None and not Layout.from_coordinates(axes, points[:1], 1).shared:
            raise ValueError("an exported model has one set of points, of the shape (points, dim)")
        layout = Layout.from_coordinates(axes, points, 1)
        if not allow_extrapolation:
            self.validate_coordinates(layout)
        times, sites = self.normalize_query(layout)
        evaluate = self.build_evaluator(times, sites)
        shift = torch.tensor(self.frame.inputs.shift, device=self.device)
        scale = torch.tensor(self.frame.inputs.scale, device=self.device)
        limits = constants = is_masked = None
        if self.frame.mask:
            is_masked = torch.tensor(self.frame.mask.resample(times, sites), device=self.device)
        if self.input_bounds and not allow_extrapolation:
            limits = torch.tensor(self.input_bounds.limits, device=self.device)
        if self.frame.constants is not None:
            constants = torch.tensor(self.frame.constants, device=self.device)

        def predict_values(inputs: Tensor) -> Tensor:
            inputs = inputs.flatten(1)
            if limits is not None:
                self._assert_within_limits(inputs, limits)
            values = evaluate((inputs - shift) / scale)
            if constants is not None:
                values = torch.where(constants.isnan(), values, constants.to(values.dtype))
            if is_masked is not None:
                values = values.masked_fill(is_masked, torch.nan)
            return self.reshape_prediction(values, layout)

        input_shape = self.frame.input_shape or self.frame.features
        return export_function(predict_values, input_shape, self.device)

    def _assert_within_limits(self, inputs: Tensor, limits: Tensor) -> None:
        # On the CPU, as a failed assertion on a GPU ends the process's use of it.
        is_inside = ((inputs >= limits[0]) & (inputs <= limits[1])).all(0).cpu()
        remedy = "is far outside its training range; export with allow_extrapolation=True"
        if len(self.input_labels) > MAX_PARAMETER_COUNT:
            torch._assert_async(is_inside.all(), f"an input {remedy}")
            return
        for column, label in enumerate(self.input_labels):
            torch._assert_async(is_inside[column], f"{label} {remedy}")
