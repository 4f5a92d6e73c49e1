"""The operator network: Fourier features with learned phases, under modulated layers."""

import math
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mfop.data.arrays import Array
from mfop.data.frame import Frame
from mfop.models.blend.embedding import Embedding
from mfop.nets.layers import MLP, Linear, linear
from mfop.nets.operators import FIDELITY_STEP, concatenate_broadcast

_WAVE_COUNT = 32
_MAX_ENCODED_FEATURES = 4
_BLOCK_POINTS = {"cpu": 1 << 13, "cuda": 1 << 20}  # a CPU's block fits in its cache


class _ModulatedSilu(torch.autograd.Function):
    """silu(scale * values + shift), with half the passes over memory of autograd's backward."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        modulated = torch.addcmul(shift, values, scale)
        ctx.save_for_backward(values, scale, modulated)
        return functional.silu(modulated)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        values, scale, modulated = ctx.saved_tensors
        gradient = torch.ops.aten.silu_backward(gradient, modulated)
        scale_gradient = (gradient * values).sum_to_size(scale.shape)
        shift_gradient = gradient.sum_to_size(scale.shape).clone()
        return gradient.mul_(scale), scale_gradient, shift_gradient


class ModulatedNetwork(nn.Module):
    """Maps `inputs (rows, features)`, `time` and `space` to `(rows, points, outputs)`.

    The branch reads the inputs, the time and the fidelity. It sets the phases of the domain's
    longest waves, which the trunk reads, so a moving structure is cheap to represent. It also
    scales and shifts each layer of the trunk.
    """

    type_tag = "ModulatedNetwork"
    frequencies: Tensor

    def __init__(
        self,
        frame: Frame,
        generator: torch.Generator,
        feature_count: int,
        output_count: int,
        fidelity_count: int,
        width: int,
        depth: int = 6,
    ) -> None:
        super().__init__()
        self.frame = frame
        self.feature_count = feature_count
        self.output_count = output_count
        self.fidelity_count = fidelity_count
        self.width = width
        self.depth = depth
        self.register_buffer("frequencies", _compute_frequencies(frame))
        branch_size = feature_count + 2 * min(feature_count, _MAX_ENCODED_FEATURES)
        branch_size += fidelity_count - 1
        if frame.has_time:
            branch_size += 5  # the time, and its sine and cosine at two frequencies
        branch_sizes = [branch_size, width, width, width]
        self.branch = MLP(branch_sizes, generator, activation="silu", activate_last=True)
        self.phases = Linear(width, _WAVE_COUNT, generator, gain=0.01)

        def draw_weights(*shape: int) -> Tensor:
            return torch.randn(shape, generator=generator, dtype=torch.float32) / shape[-1] ** 0.5

        input_sizes = [2 * _WAVE_COUNT, *[width] * (depth - 2)]
        self.layers = nn.ParameterList(draw_weights(width, size) for size in input_sizes)
        # One matrix for each scale and shift, as SOAP then treats them as a batch of small ones.
        self.gates = nn.Parameter(draw_weights(2 * len(input_sizes), width, width))
        identity_modulation = torch.tensor([1, 0], dtype=torch.float32).repeat_interleave(width)
        self.gate_bias = nn.Parameter(identity_modulation.repeat(len(input_sizes)))
        self.output = Linear(width, output_count, generator, gain=0.1)
        with torch.no_grad():
            self.phases.bias.uniform_(0, 2 * math.pi, generator=generator)
            for weight in (self.layers[0], *list(self.branch.parameters())[::2]):
                weight.mul_(2**0.5)  # He initialization

    def forward(
        self, inputs: Tensor, time: Tensor, space: Tensor, coarseness: Tensor | int = 0
    ) -> Tensor:
        """`time` and `space` are `(rows or 1, points or 1, columns)`, in the frame's units.

        `coarseness (rows, 1, 1)` counts each row's levels below the finest fidelity.
        """
        if self.frame.has_time and time.shape[-1] == 0:  # time is the first column of `space`
            time, space = space[..., :1], space[..., 1:]
        inputs = inputs[:, None]
        levels = torch.arange(self.fidelity_count - 1, device=time.device)
        fidelity = (FIDELITY_STEP * (levels[None, None] < coarseness)).to(inputs)
        angles = concatenate_broadcast(
            1.5 * inputs[..., :_MAX_ENCODED_FEATURES], math.pi / 2 * time, math.pi * time
        )
        features = concatenate_broadcast(inputs, time, fidelity, angles.sin(), angles.cos())
        branch = self.branch(features)
        with torch.autocast(space.device.type, enabled=False):  # phases need full precision
            phases = space @ self.frequencies + self.phases(branch.to(space.dtype))
        hidden = torch.cat([phases.cos(), phases.sin()], -1)
        gates = linear(branch, self.gates.flatten(0, 1), self.gate_bias).chunk(len(self.gates), -1)
        for weight, scale, shift in zip(self.layers, gates[::2], gates[1::2], strict=True):
            hidden = linear(hidden, weight)
            if torch.is_grad_enabled():
                hidden = _ModulatedSilu.apply(hidden, scale, shift)
            else:
                hidden = functional.silu(torch.addcmul(shift, hidden, scale), inplace=True)
        return self.output(hidden)


@dataclass(frozen=True, eq=False)
class SeamFilter:
    """Along one axis, each node becomes a weighted sum of nearby ones, across the patches' edges.

    `indices` and `weights` are `(nodes, taps)`. Adjacent nodes' site indices differ by `stride`.
    """

    type_tag = "SeamFilter"
    stride: int
    indices: Array
    weights: Array

    def select_taps(self, site_indices: Array) -> tuple[Array, Array]:
        """The sites that each of `site_indices` reads, and their weights."""
        nodes = site_indices // self.stride % len(self.indices)
        offsets = (self.indices[nodes] - nodes[:, None]) * self.stride
        return site_indices[:, None] + offsets, self.weights[nodes]


@dataclass(frozen=True, eq=False)
class NetworkGrid:
    """The `patches` of site indices, and the time indices (`knots`), at which the network runs.

    `expansion (times, knots)` gives every time from those, times the network's largest share
    of it. If the channels' shares differ, `channel_factors (times, channels)` are relative to that.
    """

    type_tag = "NetworkGrid"
    patches: Array
    knots: Array
    expansion: Array
    channel_factors: Array | None = None
    seam_filters: tuple[SeamFilter, ...] = ()


@dataclass(frozen=True, eq=False)
class NetworkTerm:
    """A `network` on the `embedding` of the inputs. Without a `grid` it runs at any coordinates."""

    type_tag = "NetworkTerm"
    network: ModulatedNetwork
    embedding: Embedding
    grid: NetworkGrid | None

    def evaluate(self, inputs: Tensor, times: Tensor, sites: Tensor, coarseness: int = 0) -> Tensor:
        """Standardized `(cases, times, sites, outputs)`, in the network's dtype."""
        network = self.network
        dtype = network.frequencies.dtype
        features = self.embedding(inputs).to(dtype).repeat_interleave(len(times), 0)
        row_times = times.to(dtype).repeat(inputs.shape[0], 1)[:, None]
        space = sites.to(dtype)[None]
        if torch.compiler.is_compiling():  # the case count is symbolic, so there is one block
            return network(features, row_times, space, coarseness).unflatten(0, (-1, len(times)))
        result = features.new_empty(len(features), len(sites), network.output_count)
        site_count = _BLOCK_POINTS[inputs.device.type]
        row_count = max(1, site_count // len(sites))
        for row in range(0, len(result), row_count):
            for site in range(0, len(sites), site_count):
                rows, columns = slice(row, row + row_count), slice(site, site + site_count)
                arguments = features[rows], row_times[rows], space[:, columns]
                result[rows, columns] = network(*arguments, coarseness)
        return result.unflatten(0, (-1, len(times)))


@dataclass(frozen=True, eq=False)
class NetworkCheckpoint:
    """The network before it trained on the held-out cases, from which a later fit continues.

    `case_digests` identify the inputs that it has trained on, which that fit must not hold out.
    """

    type_tag = "NetworkCheckpoint"
    network: ModulatedNetwork
    embedding: Embedding
    case_digests: Array


def _compute_frequencies(frame: Frame) -> Tensor:
    """`(space dimensions, waves)`: a period along each periodic axis, and half of one on others.

    A quarter of the waves are diagonal.
    """
    wavenumbers = [
        math.pi * (2 if is_periodic else 1) / extent
        for extent, is_periodic in zip(frame.extents, frame.periodic, strict=True)
    ]
    if frame.has_time:
        del wavenumbers[0]
    if not wavenumbers:
        return torch.zeros(0, _WAVE_COUNT, dtype=torch.float32)
    axes = list(torch.tensor(wavenumbers, dtype=torch.float32).diag())
    diagonals = [left + sign * right for left, right in combinations(axes, 2) for sign in (1, -1)]
    waves = (diagonals * _WAVE_COUNT)[: _WAVE_COUNT // 4] + axes * _WAVE_COUNT
    return torch.stack(waves[:_WAVE_COUNT], 1)
