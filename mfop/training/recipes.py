"""Recipes for fitting a network to labelled fields, and the loss that they minimise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from mfop.nets.operators import Merge, Operator
from mfop.training.callbacks import NO_CALLBACKS, Callbacks
from mfop.training.devices import is_amp_faster
from mfop.training.loop import Budget, History, Step, train
from mfop.training.optimisers import Adam, Soap
from mfop.training.samplers import Batch, Batching, FieldSampler

# A larger batch gains nothing from a CUDA graph, which doubles its memory.
_MAX_REPLAYED_POINTS = 1 << 19


@dataclass(frozen=True)
class Recipe:
    """How to train one of the flow paper's networks.

    Parameters
    ----------
    optimiser : Adam or Soap
        The optimiser, with its learning rate and schedule.
    batching : Batching
        `mfop.training.samplers.Batching(kind, rows, points)`: `rows` cases a step, with `points`
        points each. The kind "mixed" draws each case's own points, "shared" draws the same for
        all, and "case" takes every time at all of a case's subsampled points.
    scaled : bool, default True
        Whether `fit_operator` normalises the data.
    amp : bool, optional
        Automatic mixed precision. By default it is enabled only where it is faster.

    Examples
    --------
    >>> from mfop.training import optimisers, recipes, samplers
    >>> recipe = recipes.Recipe(optimisers.Adam(1e-3), samplers.Batching("mixed", 4, 16))
    >>> fields = mfop.flow.simulate([[1, 2], [2, 3], [3, 1]], 8, snapshots=3)
    >>> mfop.fit_operator(fields, method="dot", recipe=recipe, steps=2).histories[0].steps
    2
    """

    type_tag = "Recipe"
    optimiser: Adam
    batching: Batching
    scaled: bool = True
    amp: bool | None = None


# The flow paper's: Adam at 1e-3, one case a step, and no scaling or decay, as it states none.
PAPER_RECIPE = Recipe(Adam(1e-3), Batching("case"), scaled=False)


def tuned_recipe(merge: Merge) -> Recipe:
    """The best settings that we measured for each network, on validation cases of the flow."""
    if merge in ("dot", "dot-bias"):
        return Recipe(Soap(1e-2), Batching("shared", 100, 512))
    return Recipe(Soap(1e-2), Batching("mixed", 128, 16))


def continued(recipe: Recipe) -> Recipe:
    """`recipe` with a lower learning rate, so that a second phase keeps what the first learned."""
    return replace(recipe, optimiser=replace(recipe.optimiser, rate=3e-3))


def train_operator(
    network: Operator,
    samplers: Sequence[FieldSampler],
    recipe: Recipe,
    budget: Budget,
    callbacks: Callbacks = NO_CALLBACKS,
) -> History:
    """Train on one sampler for each fidelity, finest last."""
    device = samplers[0].keys.device
    point_count = samplers[0].point_count
    amp = is_amp_faster(device, point_count) if recipe.amp is None else recipe.amp
    dtype = torch.bfloat16 if amp else torch.float32
    # float16 needs loss scaling, whose skipped steps only Adam supports.
    if amp and device.type == "cuda" and not isinstance(recipe.optimiser, Soap):
        dtype = torch.float16

    def draw_batches(counter: Tensor) -> list[Batch]:
        return [
            sampler(counter)._replace(coarseness=coarseness)
            for coarseness, sampler in enumerate(reversed(samplers))
        ]

    replay = point_count <= _MAX_REPLAYED_POINTS
    return minimize_mse(
        network, draw_batches, recipe.optimiser, budget, dtype, callbacks, replay=replay
    )


def minimize_mse(
    network: nn.Module,
    draw_batches: Callable[[Tensor], Sequence[Batch]],
    optimiser: Adam,
    budget: Budget,
    dtype: torch.dtype,
    callbacks: Callbacks,
    *,
    replay: bool,
) -> History:
    """Minimise the weighted mean squared error, averaged over `draw_batches(step.counter)`.

    The forward pass is autocast to `dtype`. With `replay`, `draw_batches` must return fixed shapes
    and read no tensor on the host.
    """

    def compute_batch_loss(batch: Batch) -> Tensor:
        amp = dtype != torch.float32
        with torch.autocast(batch.values.device.type, dtype, enabled=amp, cache_enabled=False):
            predicted = network(batch.inputs, batch.time, batch.space, batch.coarseness)
        squared_errors = (predicted.float() - batch.values).square()
        if batch.weights is None:
            return squared_errors.mean()
        return (squared_errors.mean(-1, keepdim=True) * batch.weights).mean()

    def compute_loss(step: Step) -> Tensor:
        losses = [compute_batch_loss(batch) for batch in draw_batches(step.counter)]
        return losses[0] if len(losses) == 1 else torch.stack(losses).mean()

    optimiser = replace(optimiser.warmed_for(budget.steps), loss_scaling=dtype == torch.float16)
    parameters = network.parameters()
    return train(parameters, compute_loss, optimiser, budget, replay=replay, callbacks=callbacks)
