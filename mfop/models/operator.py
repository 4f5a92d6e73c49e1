"""`fit_operator`: from fields at one or more fidelities to a surrogate."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from mfop.data.arrays import validate_integer
from mfop.data.common_layout import merge_identical_points
from mfop.data.fields import Fields, match_fidelities
from mfop.data.frame import Frame
from mfop.data.names import validate_choice
from mfop.models.blend.fit import choose_default_steps, fit_blend
from mfop.models.blend.model import Blend
from mfop.models.convolution.fit import DEFAULT_GRID_STEPS, fit_grid_operator
from mfop.models.convolution.model import GridOperator
from mfop.models.morphing.fit import fit_morphed_blend
from mfop.models.morphing.model import MorphedBlend
from mfop.models.surrogate import Surrogate
from mfop.models.transfer import TRANSFERS, Transfer, transferred
from mfop.nets.encodings import Encoding
from mfop.nets.operators import PAPER_ARCHITECTURES
from mfop.training.callbacks import NO_CALLBACKS, Callbacks
from mfop.training.devices import disable_autocast
from mfop.training.loop import Budget
from mfop.training.recipes import Recipe, continued, tuned_recipe

METHODS = ("blend", *PAPER_ARCHITECTURES, *TRANSFERS)
_PAPER_STEPS = 4000

DefaultModel = Blend | GridOperator | MorphedBlend


@disable_autocast()
def fit_operator(
    high: Fields,
    *,
    low: Fields | Sequence[Fields] | None = None,
    method: str = "blend",
    steps: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
    initial_model: DefaultModel | None = None,
    recipe: Recipe | None = None,
    device: str | None = None,
    callbacks: Callbacks = NO_CALLBACKS,
) -> Any:
    """Fit a model that predicts `high`'s values from its inputs, at any point.

    Parameters
    ----------
    high : Fields
        The cases of the finest fidelity.
    low : Fields or sequence of Fields, optional
        Cheaper data, coarsest first. It needs the same inputs, channels and coordinates as `high`,
        but not the same cases or points. If one fidelity has axes where another has points, the
        columns of the points must follow the order of those axes.
    method : str
        "blend" is ours. The others are the flow paper's. Its networks learn all fidelities at once:
        "dot", "dot-bias", "product", "concatenation" or "modified". Its ways to go from `low` to
        `high` in turn split the budget equally: "fine-tuning", "full-tuning", "linear-probing",
        "augmentation" or "residual".
    steps, seconds : int or float, optional
        The budget, in steps (repeatable) or as the wall time of this call. By default a blend takes
        3,000 to 20,000 steps, by the size of the data, and the others take 4,000.
    seed : int
        Decides the weights, the batches and the held-out cases.
    initial_model : Blend, GridOperator or MorphedBlend, optional
        An earlier result of the default method, whose network continues its training. Pass all the
        cases, old and new. Kriging is fitted again, and `initial_model` is not changed.
    recipe : Recipe, optional
        The optimiser and batches of the paper's methods; by default those tuned for each.
    device : str, optional
        "cpu" or "cuda"; by default CUDA where there is a GPU.
    callbacks : Callbacks
        Hooks that observe training, or make it resumable.

    Returns
    -------
    Blend, GridOperator, MorphedBlend or Surrogate
        The default method gives a `GridOperator` if the inputs are functions on a grid, a
        `MorphedBlend` if the geometry moves between cases, and otherwise a `Blend`. The paper's
        methods give a `Surrogate`.

    Raises
    ------
    ValueError
        If the fidelities or `initial_model` do not match, an argument does not apply to `method`,
        or training diverges.

    Examples
    --------
    >>> rates, x = np.linspace(1, 3, 12), np.linspace(0, 1, 9)
    >>> fields = mfop.Fields(rates, np.exp(-np.outer(rates, x)), axes={"x": x})
    >>> mfop.fit_operator(fields, steps=1).predict([[2.0]], points=[0.5]).round(2)
    array([[0.37]])
    """
    start_time = time.perf_counter()
    validate_choice("method", method, METHODS)
    fidelities = _list_fidelities(high, low)
    if method == "blend":
        fidelities = [merge_identical_points(fields) for fields in fidelities]
    if steps is None and seconds is None:
        steps = _choose_steps(method, fidelities)
    budget = Budget(steps, seconds)
    seed = validate_integer(seed, "seed", 0)
    if initial_model is not None and not (
        method == "blend" and isinstance(initial_model, DefaultModel)
    ):
        raise ValueError(
            f'initial_model must be a Blend, with method="blend"; got method={method!r} and a '
            f"{type(initial_model).__name__}. A Surrogate continues with its own fit method"
        )
    if method == "blend":
        if recipe is not None:
            raise ValueError("a recipe is for the flow paper's methods; name one with method=")
        return _fit_default_model(fidelities, budget, seed, device, initial_model, callbacks)
    if recipe is not None and not isinstance(recipe, Recipe):
        raise ValueError(f"recipe must be a Recipe, such as PAPER_RECIPE; got {recipe!r}")
    is_transfer = method in TRANSFERS
    if is_transfer and len(fidelities) == 1:
        raise ValueError(f"the method {method!r} starts from low-fidelity data; pass low=")

    architecture = PAPER_ARCHITECTURES["product" if is_transfer else method]
    phase_recipe = recipe or tuned_recipe(architecture.merge)
    frame = Frame.of(fidelities, scaled=phase_recipe.scaled)
    if is_transfer and frame.has_time:
        architecture = replace(architecture, encoding=Encoding())
    phases = [[fields] for fields in fidelities] if is_transfer else [fidelities]
    model = Surrogate.untrained(architecture, frame, seed, device=device, fidelities=len(phases[0]))
    for index, phase in enumerate(phases):
        if index > 0:
            model = transferred(model, cast(Transfer, method), seed + index - 1)
            phase_recipe = recipe or continued(phase_recipe)
        if seconds is None:
            phase_budget = budget.scale_by(1 / len(phases))
        else:
            deadline = budget.scale_by((index + 1) / len(phases))
            phase_budget = deadline.subtract_seconds(time.perf_counter() - start_time)
        model.fit(phase, phase_recipe, phase_budget, seed=seed + index, callbacks=callbacks)
        if model.histories[-1].diverged:
            raise ValueError(
                f"training diverged after {model.histories[-1].steps} steps; "
                "pass a recipe with a lower rate, or with scaled=True"
            )
    return model


def _has_grid_inputs(fidelities: Sequence[Fields]) -> bool:
    """With a mesh for each case there is no common grid of outputs, so the inputs stay flat."""
    return fidelities[-1].input_shape is not None and fidelities[-1].layout.shared


def _choose_steps(method: str, fidelities: Sequence[Fields]) -> int:
    if method != "blend":
        return _PAPER_STEPS
    if _has_grid_inputs(fidelities):
        return DEFAULT_GRID_STEPS
    return choose_default_steps(fidelities)


def _fit_default_model(
    fidelities: Sequence[Fields],
    budget: Budget,
    seed: int,
    device: str | None,
    initial_model: DefaultModel | None,
    callbacks: Callbacks,
) -> DefaultModel:
    start_time = time.perf_counter()
    options: dict[str, Any] = {"initial_model": initial_model, "callbacks": callbacks}
    if _has_grid_inputs(fidelities):
        return fit_grid_operator(fidelities, budget, seed, device, **options)
    if initial_model is None or isinstance(initial_model, MorphedBlend):
        model = fit_morphed_blend(fidelities, budget, seed, device, **options)
        if model:
            return model
    if not isinstance(initial_model, Blend | None):
        raise ValueError(
            f"initial_model is a {type(initial_model).__name__}, but high has neither a function "
            "on a grid as input nor a moving geometry; pass data of the same kind, or omit it"
        )
    budget = budget.subtract_seconds(time.perf_counter() - start_time)
    return fit_blend(fidelities, budget, seed, device, **options)


def _list_fidelities(high: Any, low: Any) -> list[Fields]:
    """All fidelities, coarsest first, with their named columns in one order."""
    fidelities = [high]
    if isinstance(low, list | tuple):
        fidelities = [*low, high]
    elif low is not None:
        fidelities = [low, high]
    for fields in fidelities:
        if not isinstance(fields, Fields):
            raise ValueError(f"high and low must be mfop.Fields, got {type(fields).__name__}")
    return match_fidelities(fidelities)
