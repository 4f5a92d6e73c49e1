"""A network, wrapped in the conversions from and to the equation's units."""

from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from mfop.data.arrays import Array
from mfop.models.physics.network import ModulatedDeepONet
from mfop.models.physics.recipe import NetworkLayout
from mfop.nets.derivatives import Jet
from mfop.training.equation import Order, SolutionFunction

_CIRCLE_RADIUS = 0.5


@dataclass(frozen=True, eq=False)
class Normalization:
    """Three affine maps, as float64 tensors.

    The branch receives `(inputs - input_mean) @ input_modes.T`, and the trunk receives
    `(points - point_centre) * point_factor`. The solution is `output * value_scale + value_offset`.
    """

    type_tag = "PhysicsNormalization"
    input_mean: Tensor
    input_modes: Tensor
    point_centre: Tensor
    point_factor: Tensor
    value_offset: Tensor
    value_scale: Tensor

    @classmethod
    def create_identity(
        cls, feature_count: int, dimension_count: int, channel_count: int
    ) -> "Normalization":
        """No normalization, as in the paper."""
        return cls(
            input_mean=torch.zeros(feature_count, dtype=torch.float64),
            input_modes=torch.eye(feature_count, dtype=torch.float64),
            point_centre=torch.zeros(dimension_count, dtype=torch.float64),
            point_factor=torch.ones(dimension_count, dtype=torch.float64),
            value_offset=torch.zeros(channel_count, dtype=torch.float64),
            value_scale=torch.ones(channel_count, dtype=torch.float64),
        )


class PhysicalOperator(nn.Module):
    """Takes and returns float64 on the normalization's device, wherever the network is."""

    type_tag = "PhysicalOperator"

    def __init__(
        self,
        layout: NetworkLayout,
        normalization: Normalization,
        seed: int = 0,
        periods: tuple[float | None, ...] = (),
    ) -> None:
        """`periods` has each coordinate's period or None. It is empty if none is periodic."""
        super().__init__()
        self.layout = layout
        self.normalization = normalization
        self.seed = seed
        self.periods = periods
        self.mode_count, self.feature_count = normalization.input_modes.shape
        self.channel_count = len(normalization.value_offset)
        periodic_count = len(periods) - periods.count(None)
        trunk_size = len(normalization.point_centre) + periodic_count
        self.network = layout.build(self.mode_count, trunk_size, self.channel_count, seed)

    def bind_inputs(self, inputs: Tensor) -> SolutionFunction:
        """The solution for these cases, as a function of points and derivative orders."""
        normalization = self.normalization
        parameter = next(self.network.parameters())  # has the network's dtype and device
        components = (inputs - normalization.input_mean) @ normalization.input_modes.T
        network: Any
        if isinstance(self.network, ModulatedDeepONet):
            network = self.network.bind_inputs(components.to(parameter))
        else:
            network = partial(self.network, components.to(parameter))

        def evaluate_solution(points: Tensor, orders: set[Order]) -> dict[Order, Tensor]:
            jet = self._encode_points(Jet.from_points(points, orders)).to(parameter)
            # Without derivatives, a plain tensor is faster than a jet.
            output = network(jet) if len(jet.parts) > 1 else Jet({(): network(jet.value)})
            values = output.to(points) * normalization.value_scale + normalization.value_offset
            return values.parts

        return evaluate_solution

    def forward(self, inputs: Tensor, points: Tensor) -> Tensor:
        """The solution (cases, points, channels) at points (cases or 1, points, dim)."""
        return self.bind_inputs(inputs)(points, set())[()]

    def _encode_points(self, points: Jet) -> Jet:
        """Normalize the points, and map each periodic coordinate to a circle."""
        centred = points - self.normalization.point_centre
        normalized = centred * self.normalization.point_factor
        if not self.periods:
            return normalized
        columns: Any = []
        for axis, period in enumerate(self.periods):
            if period is None:
                columns.append(normalized[..., axis, None])
            else:
                angle = centred[..., axis, None] * (2 * torch.pi / period)
                # The radius keeps the slope near that of a coordinate that is not periodic.
                columns.append(angle.sin() * _CIRCLE_RADIUS)
                columns.append((angle + torch.pi / 2).sin() * _CIRCLE_RADIUS)
        return cast(Jet, torch.cat(columns, -1))


def compute_input_weights(samples: Array) -> Array:
    """The reciprocal of each column's standard deviation, or 0 for a constant column."""
    std = samples.std(axis=0)
    # A sensor at which every function is zero holds only rounding error, and gets zero weight.
    lower_quartile = np.sort(std)[len(std) // 4]
    threshold = 1e-12 * np.maximum(np.abs(samples).max(axis=0), lower_quartile)
    return np.divide(1, std, out=np.zeros_like(std), where=std > threshold)


def compute_principal_modes(samples: Array) -> Array:
    """The matrix (modes, features) that maps centred inputs to their principal components.

    A component's variance is its singular value over the largest, so minor ones are attenuated.
    """
    weights = compute_input_weights(samples)
    standardized = (samples - samples.mean(axis=0)) * weights / np.sqrt(len(samples))
    _, singular_values, modes = np.linalg.svd(standardized, full_matrices=False)
    if singular_values[0] == 0:
        return weights[None]
    is_significant = singular_values > 1e-4 * singular_values[0]
    modes = modes[is_significant]
    divisors = np.sqrt(singular_values[is_significant] * singular_values[0])
    # LAPACK's signs are arbitrary. Fixing them makes a seed reproducible across platforms.
    signs = np.sign(modes @ np.exp(np.linspace(0, 3, len(weights))))
    return weights * modes * signs[:, None] / divisors[:, None]
