"""Dense layers and activations. Weights come from a given generator, never the global one."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_MIN_ONEDNN_MULTIPLICATIONS = 1 << 22  # for fewer, the call's overhead outweighs its gain
_MIN_WIDE_SIZE = 16


class _OneDnnLinear(torch.autograd.Function):
    """`functional.linear` through oneDNN, which unlike the default MKL uses AVX-512 on AMD."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(rows, weight)
        return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight = ctx.saved_tensors
        needs_rows, needs_weight, needs_bias = ctx.needs_input_grad
        flat_gradient = gradient.reshape(-1, len(weight))
        return (
            linear(gradient, weight.T) if needs_rows else None,
            linear(flat_gradient.T, rows.reshape(len(flat_gradient), -1).T)
            if needs_weight
            else None,
            flat_gradient.sum(0) if needs_bias else None,
        )


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `rows @ weight.T + bias` by the fastest kernel for these operands."""
    if torch.overrides.has_torch_function((rows,)):
        return torch.overrides.handle_torch_function(linear, (rows,), rows, weight, bias)
    if torch.is_autocast_enabled(rows.device.type):
        if min(weight.shape) >= _MIN_WIDE_SIZE:
            return functional.linear(rows, weight, bias)
        # Narrow layers are the input and output layers: they need the precision, and are cheap.
        with torch.autocast(rows.device.type, enabled=False):
            result = functional.linear(rows.float(), weight.float(), bias)
        autocast_dtype = torch.get_autocast_dtype(rows.device.type)
        return result if len(weight) < _MIN_WIDE_SIZE else result.to(autocast_dtype)
    if (
        type(rows) is Tensor
        and rows.is_cpu
        and not torch.compiler.is_compiling()
        and rows.dtype == weight.dtype == torch.float32
        and rows.numel() * len(weight) >= _MIN_ONEDNN_MULTIPLICATIONS
        and min(weight.shape) >= _MIN_WIDE_SIZE
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and torch.backends.mkldnn.is_available()
    ):
        return _OneDnnLinear.apply(rows, weight, bias)
    return functional.linear(rows, weight, bias)


def tanh(values: Tensor) -> Tensor:
    """The hyperbolic tangent by way of the sigmoid, whose CPU kernel is several times faster."""
    return 2 * torch.sigmoid(2 * values) - 1


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": functional.gelu,
    "silu": functional.silu,
    "tanh": tanh,
}


class Linear(nn.Module):
    """A dense layer with normal weights of standard deviation `gain / sqrt(inputs)`."""

    def __init__(
        self, inputs: int, outputs: int, generator: torch.Generator, *, gain: float = 1.0
    ) -> None:
        super().__init__()
        weight = torch.randn(outputs, inputs, generator=generator, dtype=torch.float32)
        self.weight = nn.Parameter(weight * gain / max(inputs, 1) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(outputs, dtype=torch.float32))

    def forward(self, rows: Tensor) -> Tensor:
        return linear(rows, self.weight, self.bias)


class MLP(nn.Module):
    """Dense layers of the given `sizes`, input first; the last is linear unless `activate_last`."""

    def __init__(
        self,
        sizes: Sequence[int],
        generator: torch.Generator,
        *,
        activation: str = "gelu",
        activate_last: bool = False,
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            Linear(*layer_shape, generator) for layer_shape in pairwise(sizes)
        )
        self.activation = ACTIVATIONS[activation]
        self.activate_last = activate_last

    def forward(self, rows: Tensor) -> Tensor:
        for depth, layer in enumerate(self.layers, start=1):
            rows = layer(rows)
            if self.activate_last or depth < len(self.layers):
                rows = self.activation(rows)
        return rows


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())
