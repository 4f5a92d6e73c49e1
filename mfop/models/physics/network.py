"""The default network of `fit_physics`."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from mfop.nets.layers import MLP, Linear, linear

_FREQUENCY = 3.0  # of the first sine layer, in radians over half the domain


class ModulatedDeepONet(nn.Module):
    """Many dot products of branch and trunk, then a small head whose biases depend on the case.

    MulSPIDeepONet has a bottleneck of one dot product per channel. Here it has `head_sizes[0]`, so
    the head can position a front or a kink. Only the head runs for every pair of case and point,
    so it is narrow. `branch_sizes` and `trunk_sizes` start at the input, and `head_sizes` ends at
    the number of channels.
    """

    def __init__(
        self,
        branch_sizes: Sequence[int],
        trunk_sizes: Sequence[int],
        head_sizes: Sequence[int],
        generator: torch.Generator,
    ) -> None:
        super().__init__()
        self.branch = MLP(branch_sizes, generator, activation="silu", activate_last=True)
        first_layer = Linear(trunk_sizes[0], trunk_sizes[1], generator, gain=_FREQUENCY)
        self.trunk = nn.ModuleList([first_layer])
        self.trunk.extend(Linear(*sizes, generator) for sizes in pairwise(trunk_sizes[1:]))
        nn.init.uniform_(first_layer.bias, -torch.pi, torch.pi, generator)
        # Branch and trunk each have a skip connection from their input.
        code_size = branch_sizes[0] + branch_sizes[-1]
        basis_size = trunk_sizes[0] + trunk_sizes[-1]
        *widths, channel_count = head_sizes
        self.mix = Linear(basis_size, widths[0], generator).weight
        self.coefficients = Linear(code_size, basis_size, generator, gain=0.3)
        self.shifts = nn.ModuleList(Linear(code_size, size, generator, gain=0.3) for size in widths)
        self.gains = Linear(code_size, widths[-1], generator, gain=0.1)
        self.hidden = nn.ParameterList(
            Linear(*sizes, generator).weight for sizes in pairwise(widths)
        )
        self.output = Linear(widths[-1], channel_count, generator, gain=0.1)

    def bind_inputs(self, inputs: Tensor) -> Callable[[Tensor], Tensor]:
        """The solution for these cases as a function of the points, so the branch runs once."""
        code = torch.cat([self.branch(inputs), inputs], -1)
        mix = self.mix * (1 + self.coefficients(code))[:, None]  # (cases, width, basis)
        shifts = [layer(code) for layer in self.shifts]
        gains = 1 + self.gains(code)
        weights = [4 * weight for weight in self.hidden]  # the sigmoid's slope at 0 is 1/4

        def evaluate_points(points: Tensor) -> Tensor:
            basis = points
            for layer in self.trunk:
                basis = layer(basis).sin()
            basis = torch.cat([basis, points], -1)
            if points.shape[0] == 1:  # all pairs in one matrix product, as (points, cases, width)
                hidden = linear(basis[0], mix.flatten(0, 1)).unflatten(1, mix.shape[:2])
            else:
                hidden = (basis @ mix.mT).transpose(0, 1)
            hidden = _activate_shifted(hidden, shifts[0])
            for weight, shift in zip(weights, shifts[1:], strict=True):
                hidden = _activate_shifted(linear(hidden, weight), shift)
            return self.output(hidden * gains).transpose(0, 1)

        return evaluate_points

    def forward(self, inputs: Tensor, points: Tensor) -> Tensor:
        return self.bind_inputs(inputs)(points)


def _activate_shifted(hidden: Tensor, shift: Tensor) -> Tensor:
    """The centred sigmoid of `hidden + shift`. Inference overwrites `hidden`, to save memory."""
    if isinstance(hidden, Tensor) and torch.is_inference_mode_enabled():
        return hidden.add_(shift).sigmoid_().sub_(0.5)
    return (hidden + shift).sigmoid() - 0.5
