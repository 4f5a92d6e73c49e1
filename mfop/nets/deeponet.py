"""DeepONet, its merges of branch and trunk, and Wang's modified DeepONet.

Every network maps `inputs (cases, features)` and `points (cases or 1, points, dim)` to
`(cases, points, channels)`. Points that the cases share pass through the trunk once.
B is the output of the branch, and T that of the trunk.
"""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn

from mfop.nets.layers import MLP, Linear, linear


class DotProduct(nn.Module):
    """B · T (+ b), with one group of branch outputs per channel: the flow paper's Type 0."""

    def __init__(self, channel_count: int = 1, *, bias: bool = False) -> None:
        super().__init__()
        self.channel_count = channel_count
        self.bias = None
        if bias:
            self.bias = nn.Parameter(torch.zeros(channel_count, dtype=torch.float32))

    def forward(self, branch: Tensor, trunk: Tensor) -> Tensor:
        case_count, branch_point_count, _ = branch.shape
        groups = branch.unflatten(-1, (self.channel_count, -1))
        if branch_point_count == 1 and trunk.shape[0] == 1:  # all pairs in one matrix product
            products = linear(trunk[0], groups.reshape(case_count * self.channel_count, -1))
            merged = products.reshape(-1, case_count, self.channel_count).transpose(0, 1)
        else:
            merged = (groups * trunk[:, :, None]).sum(-1)
        if self.bias is None:
            return merged
        return merged + self.bias


class ProductMerge(nn.Module):
    """Merge Type 1 (Eq. 3): MergeNet(B ⊙ T)."""

    def __init__(self, network: MLP) -> None:
        super().__init__()
        self.network = network

    def forward(self, branch: Tensor, trunk: Tensor) -> Tensor:
        return self.network(branch * trunk)


class ConcatenationMerge(nn.Module):
    """Merge Type 2 (Eq. 4): MergeNet([B; T]). `sizes` starts at the first layer's output."""

    def __init__(
        self, branch_width: int, trunk_width: int, sizes: Sequence[int], generator: torch.Generator
    ) -> None:
        super().__init__()
        self.joined = Linear(branch_width + trunk_width, sizes[0], generator)
        self.network = MLP(sizes, generator)

    def forward(self, branch: Tensor, trunk: Tensor) -> Tensor:
        # W [B; T] = W_b B + W_t T, so the branch term is computed once per case.
        weight, branch_width = self.joined.weight, branch.shape[-1]
        trunk_term = linear(trunk, weight[:, branch_width:].contiguous())
        branch_term = linear(branch, weight[:, :branch_width].contiguous(), self.joined.bias)
        return self.network(self.network.activation(trunk_term + branch_term))


class MultiStep(nn.Module):
    """The merge of MulSPIDeepONet (the multi-step paper's Eqs. 8-10): H(B · T) · T.

    H is `transition`. It maps the dot products to one coefficient vector per channel.
    """

    def __init__(self, transition: MLP, channel_count: int) -> None:
        super().__init__()
        self.transition = transition
        self.dot = DotProduct(channel_count)

    def forward(self, branch: Tensor, trunk: Tensor) -> Tensor:
        first_step = self.dot(branch, trunk)  # (cases, points, channels)
        coefficients = self.transition(first_step)  # (cases, points, channels × p)
        return self.dot(coefficients, trunk)


def _add_point_dimension(inputs: Tensor) -> Tensor:
    return inputs[:, None] if inputs.ndim == 2 else inputs


class DeepONet(nn.Module):
    """`merge(branch(inputs), trunk(points))`."""

    def __init__(self, branch: nn.Module, trunk: nn.Module, merge: nn.Module) -> None:
        super().__init__()
        self.branch = branch
        self.trunk = trunk
        self.merge = merge

    def forward(self, inputs: Tensor, points: Tensor) -> Tensor:
        return self.merge(self.branch(_add_point_dimension(inputs)), self.trunk(points))


class ModifiedDeepONet(nn.Module):
    """Wang, Wang and Perdikaris's network: two encoders gate every layer of branch and trunk.

    With U from the inputs and V from the points, each hidden layer Z becomes (1 - Z) U + Z V.
    Both MLPs then depend on the case and the point, so neither can be shared. All hidden layers
    have one width, and the branch has the trunk's number of outputs for each channel.
    """

    def __init__(
        self,
        branch_sizes: Sequence[int],
        trunk_sizes: Sequence[int],
        generator: torch.Generator,
        *,
        activation: str = "gelu",
    ) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(
            MLP(sizes[:2], generator, activation=activation, activate_last=True)
            for sizes in (branch_sizes, trunk_sizes)
        )
        self.branch = MLP(branch_sizes, generator, activation=activation)
        self.trunk = MLP(trunk_sizes, generator, activation=activation)
        self.merge = DotProduct(branch_sizes[-1] // trunk_sizes[-1])

    def forward(self, inputs: Tensor, points: Tensor) -> Tensor:
        inputs = _add_point_dimension(inputs)
        encoded_inputs = self.encoders[0](inputs)
        difference = self.encoders[1](points) - encoded_inputs

        def apply_gated(network: MLP, hidden: Tensor) -> Tensor:
            *hidden_layers, output_layer = network.layers
            for layer in hidden_layers:
                hidden = encoded_inputs + network.activation(layer(hidden)) * difference
            return output_layer(hidden)

        return self.merge(apply_gated(self.branch, inputs), apply_gated(self.trunk, points))


def build_deeponet(
    merge_name: str,
    branch_sizes: Sequence[int],
    trunk_sizes: Sequence[int],
    head_sizes: Sequence[int],
    channel_count: int,
    generator: torch.Generator,
    *,
    activation: str = "gelu",
    activate_trunk: bool = True,
) -> nn.Module:
    """Build a "dot", "dot-bias", "product", "concatenation", "multistep" or "modified" network.

    `branch_sizes` and `trunk_sizes` start at the input; `head_sizes` are the merge's hidden widths.
    For a dot product, the last of `branch_sizes` is per channel, and that layer is linear.
    """
    create_mlp = partial(MLP, generator=generator, activation=activation)
    uses_dot_product = merge_name not in ("product", "concatenation")
    if uses_dot_product:
        branch_sizes = [*branch_sizes[:-1], branch_sizes[-1] * channel_count]
    merge: nn.Module
    match merge_name:
        case "modified":
            return ModifiedDeepONet(branch_sizes, trunk_sizes, generator, activation=activation)
        case "product":
            merge = ProductMerge(create_mlp([trunk_sizes[-1], *head_sizes, channel_count]))
        case "concatenation":
            sizes = [*head_sizes, channel_count]
            merge = ConcatenationMerge(branch_sizes[-1], trunk_sizes[-1], sizes, generator)
        case "multistep":
            transition = create_mlp([channel_count, *head_sizes, branch_sizes[-1]])
            merge = MultiStep(transition, channel_count)
        case _:
            merge = DotProduct(channel_count, bias=merge_name == "dot-bias")
    branch = create_mlp(branch_sizes, activate_last=not uses_dot_product)
    trunk = create_mlp(trunk_sizes, activate_last=activate_trunk)
    return DeepONet(branch, trunk, merge)
