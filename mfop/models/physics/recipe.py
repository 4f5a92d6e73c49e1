"""The settings of a physics-informed method: its network and its training."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import nn

from mfop.data.names import validate_choice
from mfop.models.physics.network import ModulatedDeepONet
from mfop.nets.deeponet import build_deeponet
from mfop.training.optimisers import Adam, Schedule, Soap

_MERGE_NAMES = {"deeponet": "dot", "multistep": "multistep", "gated": "modified"}


@dataclass(frozen=True)
class NetworkLayout:
    """A network's kind and its layer widths, except those that the equation determines.

    In the paper's networks, the last of `trunk` is the number of basis functions. The branch, and
    the transition network in `head`, get one more layer with that many outputs per channel.

    Parameters
    ----------
    kind : str, default "modulated"
        Our network, or the multi-step paper's "deeponet", "multistep" or "gated".
    branch, trunk, head : tuple of int, optional
        The widths of each network's layers after its input. Only "modulated" and "multistep" have
        a head.

    Examples
    --------
    >>> layout = mfop.models.physics.NetworkLayout("deeponet", (32, 32), (32, 16), ())
    >>> network = layout.build(feature_count=3, dimension_count=2, channel_count=1, seed=0)
    >>> network(torch.zeros(4, 3), torch.zeros(1, 10, 2)).shape
    torch.Size([4, 10, 1])
    """

    type_tag = "NetworkLayout"
    kind: str = "modulated"
    branch: tuple[int, ...] = (64, 64)
    trunk: tuple[int, ...] = (64, 64)
    head: tuple[int, ...] = (48, 48, 48)

    def build(
        self, feature_count: int, dimension_count: int, channel_count: int, seed: int
    ) -> nn.Module:
        validate_choice("network", self.kind, METHODS)
        generator = torch.Generator().manual_seed(seed)
        branch_sizes = [feature_count, *self.branch]
        trunk_sizes = [dimension_count, *self.trunk]
        if self.kind == "modulated":
            head_sizes = [*self.head, channel_count]
            return ModulatedDeepONet(branch_sizes, trunk_sizes, head_sizes, generator)
        network = build_deeponet(
            _MERGE_NAMES[self.kind],
            [*branch_sizes, trunk_sizes[-1]],
            trunk_sizes,
            self.head,
            channel_count,
            generator,
            activation="tanh",
            activate_trunk=False,
        )
        for weight in network.parameters():
            if weight.ndim == 2:  # Glorot initialization keeps the initial dot products small
                nn.init.xavier_normal_(weight, generator=generator)
        return network


@dataclass(frozen=True)
class PhysicsRecipe:
    """The network and training of `fit_physics`. The defaults are our method.

    Cases share their collocation points, so the trunk runs once per step.

    Parameters
    ----------
    layout : NetworkLayout, optional
        The network.
    optimiser : Adam or Soap, optional
        The optimiser, with its learning rate and schedule.
    pairs : int, default 1024
        Cases × interior collocation points, per step.
    cases : int, optional
        Cases per step. By default 4 to 32: more for inputs of higher rank, and for one coordinate.
    edge_points : int, optional
        Points per condition. By default half as many as in the interior.
    functions : int, optional
        The size of a fixed training set. By default each step draws new inputs.
    adaptive : float, default 0.25
        The fraction of points that are sampled in proportion to the error.
    march : float, default 0.3
        The fraction of training over which the range of "t" grows to its end.
    rescale : bool, default True
        Normalize the inputs, the points, the solution and each loss term.
    relative : bool, default True
        Minimize the logarithm of the mean per-case RMS, in place of the mean square.
    condition_weight : float, default 1
        The weight of the conditions in the loss.
    finish : float, default 0
        The fraction of the budget for a final L-BFGS stage on one batch.
    replay : bool, default False
        On a GPU, evaluate the equation there and run each step as a CUDA graph.

    Examples
    --------
    >>> recipe = mfop.models.physics.PhysicsRecipe(pairs=256, march=0)
    >>> model = mfop.fit_physics(mfop.equations.Advection(), method=recipe, steps=1)  # it warns
    >>> model.operator.layout.kind
    'modulated'
    """

    type_tag = "PhysicsRecipe"
    layout: NetworkLayout = NetworkLayout()
    optimiser: Adam = Soap(1e-2, Schedule("cosine", warmup=0.03))
    pairs: int = 1024
    cases: int | None = None
    edge_points: int | None = None
    functions: int | None = None
    adaptive: float = 0.25
    march: float = 0.3
    rescale: bool = True
    relative: bool = True
    condition_weight: float = 1.0
    finish: float = 0.0
    replay: bool = False


def create_paper_recipe(
    layout: NetworkLayout, optimiser: Adam | None = None, **overrides: Any
) -> PhysicsRecipe:
    """The paper's training: Adam, a fixed training set, no normalization and a squared loss."""
    recipe = PhysicsRecipe(layout, optimiser or Adam(), cases=16, functions=1000)
    recipe = replace(recipe, adaptive=0, march=0, rescale=False, relative=False)
    return replace(recipe, **overrides)


# The values of `method=`. The paper's networks have the sizes of its Table 1.
METHODS = {
    "modulated": PhysicsRecipe(),
    "deeponet": create_paper_recipe(NetworkLayout("deeponet", (100,) * 5, (100,) * 6, ())),
    "multistep": create_paper_recipe(
        NetworkLayout("multistep", (100,) * 3, (100,) * 4, (100,) * 4)
    ),
    "gated": create_paper_recipe(NetworkLayout("gated", (100,) * 5, (100,) * 6, ())),
}
