"""The flow paper's networks for `Fields`: an architecture and its encoding."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from mfop.data.names import validate_choice
from mfop.nets.deeponet import build_deeponet
from mfop.nets.encodings import Encoding
from mfop.nets.layers import MLP

Merge = Literal["dot", "dot-bias", "product", "concatenation", "modified"]
# The input distance between adjacent fidelities. It is small, so that they initially share a fit.
FIDELITY_STEP = 0.05


@dataclass(frozen=True)
class Architecture:
    """The layers of one of the flow paper's networks. The data fixes the input and output widths.

    Parameters
    ----------
    merge : {"dot", "dot-bias", "product", "concatenation", "modified"}
        How branch and trunk are joined: a dot product without or with a bias, a merge network on
        their elementwise product or their concatenation, or the gated modified DeepONet.
    branch, trunk : tuple of int
        The widths of the branch's and the trunk's layers, after the input.
    head : tuple of int, default ()
        The widths of the merge network's hidden layers.
    encoding : Encoding, optional
        A positional encoding of the trunk's coordinates.

    Examples
    --------
    >>> from mfop.nets.operators import Architecture
    >>> Architecture("product", branch=(32,), trunk=(16, 32), head=(32, 16)).head
    (32, 16)
    """

    type_tag = "Architecture"
    merge: Merge
    branch: tuple[int, ...]
    trunk: tuple[int, ...]
    head: tuple[int, ...] = ()
    encoding: Encoding | None = None


# Table 1's product merge has 102,401 parameters on the flow; the others are sized to match it.
PAPER_ARCHITECTURES = {
    "dot": Architecture("dot", (97,) * 6, (64, *(97,) * 6)),
    "dot-bias": Architecture("dot-bias", (97,) * 6, (64, *(97,) * 6)),
    "product": Architecture("product", (128,), (64, 128), (*(128,) * 5, 64, 32, 16)),
    "concatenation": Architecture("concatenation", (128,), (64, 128), (*(128,) * 4, 64, 32, 16)),
    "modified": Architecture("modified", (100,) * 6, (100,) * 6),
}


@dataclass(frozen=True)
class OperatorSizes:
    """The sizes that the data determines.

    `extents` is each normalized coordinate's range or period, and `periodic` says which of the two.
    Time is the first coordinate if `has_time`.
    """

    type_tag = "OperatorSizes"
    feature_count: int
    channel_count: int
    extents: tuple[float, ...]
    periodic: tuple[bool, ...]
    has_time: bool


def concatenate_broadcast(*tensors: Tensor) -> Tensor:
    """Concatenate along the last dimension, and broadcast the other dimensions."""
    nonempty = [tensor for tensor in tensors if tensor.shape[-1] > 0]
    leading_shape = torch.broadcast_shapes(*(tensor.shape[:-1] for tensor in nonempty))
    return torch.cat([tensor.expand(*leading_shape, -1) for tensor in nonempty], dim=-1)


class Operator(nn.Module):
    """Maps `inputs (rows, features)`, `time` and `space` to `(rows, points, channels)`.

    `time` and `space` are normalized, `(rows or 1, points or 1, columns)`. A `low` network makes
    this Lu's coupled form: its output is a further trunk input, and with `residual` it is also
    added to the result. If `fidelity_count` is over 1, further branch inputs select the fidelity.
    """

    type_tag = "Operator"

    def __init__(
        self,
        architecture: Architecture,
        sizes: OperatorSizes,
        generator: torch.Generator,
        *,
        fidelity_count: int = 1,
        low: "Operator | None" = None,
        residual: bool = False,
    ) -> None:
        super().__init__()
        validate_choice("merge", architecture.merge, PAPER_ARCHITECTURES)
        self.architecture = architecture
        self.sizes = sizes
        self.fidelity_count = fidelity_count
        self.low = low
        self.residual = residual
        self.encoding = None
        trunk_input_size = len(sizes.extents)
        if architecture.encoding is not None:
            self.encoding = architecture.encoding.build(
                sizes.extents, sizes.periodic, sizes.has_time, generator
            )
            trunk_input_size = self.encoding.width
        if low is not None:
            trunk_input_size += sizes.channel_count
        self.network = build_deeponet(
            architecture.merge,
            [sizes.feature_count + fidelity_count - 1, *architecture.branch],
            [trunk_input_size, *architecture.trunk],
            architecture.head,
            sizes.channel_count,
            generator,
        )
        _rescale_weights(self.network, architecture)

    def forward(
        self, inputs: Tensor, time: Tensor, space: Tensor, levels_below_finest: int = 0
    ) -> Tensor:
        fidelity_flags = inputs.new_zeros(1, 1, self.fidelity_count - 1)
        fidelity_flags[..., :levels_below_finest] = FIDELITY_STEP
        branch_inputs = concatenate_broadcast(inputs[:, None], fidelity_flags)
        trunk_inputs = concatenate_broadcast(time, space)
        if self.encoding is not None:
            trunk_inputs = self.encoding(trunk_inputs)
        if self.low is None:
            return self.network(branch_inputs, trunk_inputs)
        low_values = self.low(inputs, time, space).to(inputs.dtype)  # autocast may have lowered it
        values = self.network(branch_inputs, concatenate_broadcast(trunk_inputs, low_values))
        if self.residual:
            return values + low_values
        return values

    def evaluate_on_product(self, inputs: Tensor, times: Tensor, sites: Tensor) -> Tensor:
        """`(cases, times, sites, channels)`, with one trunk evaluation for all cases."""
        time = times.repeat_interleave(len(sites), 0)[None]
        space = sites.repeat(len(times), 1)[None]
        return self(inputs, time, space).unflatten(1, (len(times), len(sites)))


@torch.no_grad()
def _rescale_weights(network: nn.Module, architecture: Architecture) -> None:
    """He's variance for GELU layers, and a dot product that is initially small at any length."""
    for module in network.modules():
        if isinstance(module, MLP) and architecture.merge != "modified":
            for layer in module.layers:
                layer.get_parameter("weight").mul_(2**0.5)
    if not architecture.head:
        last_index = len(architecture.branch) - 1
        network.get_parameter(f"branch.layers.{last_index}.weight").div_(architecture.trunk[-1])
