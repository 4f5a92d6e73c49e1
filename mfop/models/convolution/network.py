"""A U-Net of gated residual blocks, on a grid of one to three dimensions."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from mfop.nets.layers import MLP

_WIDTH = 32
_FINE_WIDTH = 16  # of levels with over `_MAX_WIDE_CELLS` cells, which take most of the time
_MAX_WIDE_CELLS = 512
_HEAD_WIDTH = 48
_GLOBAL_HEAD_WIDTH = 128
_MAX_GLOBAL_CELLS = 16
_CONVOLUTIONS = {1: functional.conv1d, 2: functional.conv2d, 3: functional.conv3d}


def append_coordinates(images: Tensor, periodic: tuple[bool, ...], coarseness: Tensor) -> Tensor:
    """`images (cases, channels, *grid)`, each case's `coarseness`, and two channels an axis."""
    shape = images.shape[2:]
    channels = [images, coarseness.to(images).reshape(-1, 1, *[1] * len(shape))]
    for axis, (length, is_periodic) in enumerate(zip(shape, periodic, strict=True)):
        angles = (torch.arange(length).to(images) + 0.5) * math.pi / length
        if is_periodic:
            angles = 2 * angles
        angles = angles.reshape(1, 1, -1, *[1] * (len(shape) - 1)).movedim(2, axis + 2)
        channels += [angles.cos(), angles.sin()]
    return torch.cat([channel.expand(images.shape[0], -1, *shape) for channel in channels], 1)


class _Convolution(nn.Module):
    """The weight is one matrix, so that SOAP preconditions the whole stencil."""

    def __init__(
        self,
        widths: tuple[int, int],
        size: int,
        periodic: tuple[bool, ...],
        generator: torch.Generator,
        gain: float = 1.0,
    ) -> None:
        super().__init__()
        self.size = size
        self.periodic = periodic
        shape = (widths[1], widths[0] * size ** len(periodic))
        weight = torch.randn(shape, generator=generator, dtype=torch.float32)
        self.weight = nn.Parameter(weight * gain / shape[1] ** 0.5)
        self.bias = nn.Parameter(torch.zeros(widths[1], dtype=torch.float32))

    def forward(self, values: Tensor) -> Tensor:
        dimension = len(self.periodic)
        padding = [self.size // 2] * dimension
        for axis, is_periodic in enumerate(self.periodic):
            if is_periodic and self.size > 1:
                last, first = values.narrow(axis + 2, -1, 1), values.narrow(axis + 2, 0, 1)
                values = torch.cat([last, values, first], axis + 2)
                padding[axis] = 0
        weight = self.weight.unflatten(1, [*[self.size] * dimension, -1]).movedim(-1, 1)
        return _CONVOLUTIONS[dimension](values, weight, self.bias, padding=padding)


class _Block(nn.Module):
    """The gate forms products, such as that of a coefficient and a gradient."""

    def __init__(self, width: int, periodic: tuple[bool, ...], generator: torch.Generator) -> None:
        super().__init__()
        self.stencil = _Convolution((width, width), 3, periodic, generator)
        self.gate = _Convolution((width, width), 1, periodic, generator)
        self.output = _Convolution((width, width), 1, periodic, generator, gain=0.4)

    def forward(self, values: Tensor) -> Tensor:
        return values + self.output(self.stencil(values) * functional.silu(self.gate(values)))


class GridNetwork(nn.Module):
    """One multigrid V-cycle from `append_coordinates(images)` to features, then a `head`.

    Each level halves the grid, down to two cells, so that every output reads every input. With
    `is_global` the features are those of one coarse level, flattened to a single site.
    """

    type_tag = "GridNetwork"

    def __init__(
        self,
        shape: tuple[int, ...],
        periodic: tuple[bool, ...],
        channel_count: int,
        output_count: int,
        is_global: bool,
        generator: torch.Generator,
    ) -> None:
        super().__init__()
        self.shape = shape
        self.periodic = periodic
        self.channel_count = channel_count
        self.output_count = output_count
        self.is_global = is_global
        shapes = [shape]
        while max(shapes[-1]) > 2:
            shapes.append(tuple(math.ceil(length / 2) for length in shapes[-1]))
        cell_counts = [math.prod(level_shape) for level_shape in shapes]
        widths = [_FINE_WIDTH if count > _MAX_WIDE_CELLS else _WIDTH for count in cell_counts]
        head_sizes = [widths[0], _HEAD_WIDTH, output_count]
        last_level = 0
        if is_global:
            last_level = sum(count > _MAX_GLOBAL_CELLS for count in cell_counts)
            head_sizes[:2] = [_WIDTH * cell_counts[last_level], _GLOBAL_HEAD_WIDTH]

        def create_level(previous_width: int, width: int) -> nn.Module:
            block = _Block(width, periodic, generator)
            if previous_width == width:
                return block
            return nn.Sequential(
                _Convolution((previous_width, width), 1, periodic, generator), block
            )

        self.lift = _Convolution(
            (channel_count + 1 + 2 * len(shape), widths[0]), 3, periodic, generator
        )
        self.descent = nn.ModuleList(map(create_level, [widths[0], *widths], widths))
        self.projections = nn.ModuleList()
        self.ascent = nn.ModuleList()
        for level in reversed(range(last_level, len(widths) - 1)):
            projection: nn.Module = nn.Identity()
            if widths[level + 1] != widths[level]:
                projection = _Convolution(
                    (widths[level + 1], widths[level]), 1, periodic, generator
                )
            self.projections.append(projection)
            self.ascent.append(_Block(widths[level], periodic, generator))
        self.head = MLP(head_sizes, generator, activation="silu")

    def forward(self, inputs: Tensor) -> Tensor:
        """The features `(cases, cells, width)`, for `head`."""
        channels_last = inputs.movedim(1, -1).contiguous().movedim(-1, 1)  # faster on a CPU
        levels = [self.descent[0](self.lift(channels_last))]
        for block in list(self.descent)[1:]:
            levels.append(block(_halve_grid(levels[-1])))
        hidden = levels.pop()
        for projection, block in zip(self.projections, self.ascent, strict=True):
            finer = levels.pop()
            correction = functional.interpolate(projection(hidden), size=finer.shape[2:])
            hidden = block((finer + correction) * 0.7)
        if self.is_global:
            return hidden.flatten(1)[:, None]
        return hidden.flatten(2).mT


def _halve_grid(values: Tensor) -> Tensor:
    pool = getattr(functional, f"avg_pool{values.ndim - 2}d")
    return pool(values, [min(length, 2) for length in values.shape[2:]], ceil_mode=True)
