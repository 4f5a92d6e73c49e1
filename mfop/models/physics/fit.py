"""`fit_physics`: sample inputs, estimate scales, build the operator, train it and validate it."""

import copy
import math
import time
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from mfop.data.arrays import Array, compute_column_ranges, validate_integer
from mfop.data.fields import Fields
from mfop.data.layout import TIME
from mfop.data.names import validate_choice
from mfop.models.physics.conditions import count_conditions, describe_missing_conditions
from mfop.models.physics.domain import InputSupport
from mfop.models.physics.loss import PhysicsLoss, minimize_loss
from mfop.models.physics.model import PhysicsModel, get_equation_name
from mfop.models.physics.observations import Observations
from mfop.models.physics.operator import Normalization, PhysicalOperator, compute_principal_modes
from mfop.models.physics.recipe import METHODS, PhysicsRecipe
from mfop.models.physics.scaling import Scales, WaveProbe, estimate_scales, get_wavenumber_factor
from mfop.models.physics.terms import TermEvaluator
from mfop.models.physics.unknowns import Unknowns, assign_unknowns
from mfop.models.physics.validation import FitCheck
from mfop.training.callbacks import NO_CALLBACKS, Callbacks
from mfop.training.devices import choose_device, disable_autocast
from mfop.training.equation import Equation
from mfop.training.loop import Budget

DEFAULT_STEPS = 20_000
# Random streams are seeded with [seed, 0, stream]. Those of training steps have stream 0.
_SAMPLE_STREAM = 1
_VALIDATION_STREAM = 4
_SUPPORT_STREAM = 5
_SUPPORT_SAMPLE_COUNT = 4096
_CONTINUED_RATE_FACTOR = 0.3  # so that a continued fit keeps what it has learned
_CONDITION_REMEDY = (
    "The solution is not unique. Add the missing conditions, or data=. If it is unique as it is, "
    "set is_well_posed = True on the equation."
)
_CONVERGENCE_REMEDY = (
    "Check that the equation and its conditions have a solution. Then train for more steps, "
    "shorten the domain, or change variables to remove a thin layer or exponential growth."
)


class UnsolvedEquationError(ValueError):
    """The default budget did not solve the equation. `model` is the result of the training."""

    model: PhysicsModel


class UnsolvedEquationWarning(UserWarning):
    """A fit with the given `steps` or `seconds` is unconverged, or has too few conditions."""


class _Failure(NamedTuple):
    cause: str
    remedy: str


@disable_autocast()
def fit_physics(
    equation: Equation,
    *,
    data: Fields | Sequence[Fields] | None = None,
    low: Fields | Sequence[Fields] | None = None,
    method: str | PhysicsRecipe = "modulated",
    initial_model: PhysicsModel | None = None,
    steps: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
    device: str | None = "cpu",
    callbacks: Callbacks = NO_CALLBACKS,
) -> PhysicsModel:
    """Train a network that maps `equation`'s inputs to its solution. It needs no solution data.

    Parameters
    ----------
    equation : Equation
        The family of problems. Each of its `nn.Parameter` attributes is an unknown. A copy with
        the fitted values is the model's `equation`.
    data : Fields or sequence of Fields, optional
        Accurate solutions, which are in the loss throughout.
    low : Fields or sequence of Fields, optional
        Low-fidelity solutions, whose weight decays to zero over the first half of training.
    method : str or PhysicsRecipe, default "modulated"
        Our network and training, or the multi-step paper's "deeponet", "multistep" or "gated".
    initial_model : PhysicsModel, optional
        An earlier fit with the same `method` and domain, whose training this one continues. It is
        not changed.
    steps : int, optional
        The number of training steps, which is repeatable. The default is 20,000.
    seconds : float, optional
        The wall time of the whole call, in place of `steps`.
    seed : int, default 0
        Draws the initial weights, the inputs and the collocation points.
    device : str or None, default "cpu"
        The torch device to train on. None selects a GPU, if there is one.
    callbacks : Callbacks, optional
        Hooks that observe training, or make it resumable.

    Returns
    -------
    PhysicsModel
        The solution operator.

    Raises
    ------
    ValueError
        If an argument or the equation is invalid, or the loss is not finite. With the default
        budget, also if the equation has too few conditions.
    UnsolvedEquationError
        With the default budget, if the trained model fails its checks on new inputs.

    Warns
    -----
    UnsolvedEquationWarning
        With `steps` or `seconds`, in place of the errors for too few conditions and failed checks.
        The model's `validation` then starts with "failure".

    Examples
    --------
    >>> equation = mfop.equations.Advection()
    >>> model = mfop.fit_physics(equation, steps=5)  # far too few steps, so it warns
    >>> speeds = equation.sample(2, np.random.default_rng(0))
    >>> model.predict(speeds, axes={"x": np.linspace(0, 1, 50), "t": [0.5]}).shape
    (2, 50, 1)
    """
    start_time = time.perf_counter()
    has_default_budget = steps is None and seconds is None
    if has_default_budget:
        steps = DEFAULT_STEPS
    budget = Budget(steps, seconds)
    recipe = _get_recipe(method)
    seed = validate_integer(seed, "seed", 0)
    terms = TermEvaluator(equation)
    if initial_model is not None:
        _validate_initial_model(initial_model, terms, recipe)
    unknowns = Unknowns(equation, initial_model.unknowns if initial_model else {})
    terms.equation = unknowns.equation
    rng = np.random.default_rng([seed, 0, _SAMPLE_STREAM])
    samples = terms.sample_inputs(recipe.functions or 1024, rng)
    observations = [
        *(Observations(fields, "data", terms, samples.shape[1]) for fields in _list_fields(data)),
        *(Observations(fields, "low", terms, samples.shape[1]) for fields in _list_fields(low)),
    ]
    probe_inputs = torch.from_numpy(samples[:16])
    scales = estimate_scales(terms, probe_inputs, _sample_values(observations))
    probe = WaveProbe(terms, probe_inputs)
    axes = count_conditions(probe, scales)
    missing_conditions = describe_missing_conditions(axes)
    checks_uniqueness = not (equation.is_well_posed or _list_fields(data))
    failure = None
    if missing_conditions and checks_uniqueness:
        failure = _Failure(missing_conditions, _CONDITION_REMEDY)
        _report_failure(failure, None, has_default_budget)

    input_support = _estimate_input_support(terms, len(samples), seed)
    if recipe.rescale:
        normalization = _fit_normalization(terms, samples, scales)
        term_scales = scales.terms
    else:
        sizes = samples.shape[1], len(terms.domain), terms.channel_count
        normalization = Normalization.create_identity(*sizes)
        term_scales = torch.ones_like(scales.terms)

    operator = PhysicalOperator(recipe.layout, normalization, seed, _get_periods(terms))
    if initial_model is not None:
        operator = copy.deepcopy(initial_model.operator)
        optimiser = replace(recipe.optimiser, rate=_CONTINUED_RATE_FACTOR * recipe.optimiser.rate)
        recipe = replace(recipe, optimiser=optimiser, march=0)
    with torch.no_grad():
        terms.check_finite(operator.bind_inputs(probe_inputs), probe_inputs, probe.points)
    operator.to(choose_device(device))
    fixed_inputs = samples if recipe.functions else None
    times = axes[TIME].positions if TIME in axes else []
    loss = PhysicsLoss(
        terms, operator, recipe, term_scales, fixed_inputs, observations, times, seed, unknowns
    )
    budget = budget.subtract_seconds(time.perf_counter() - start_time)
    histories = minimize_loss(loss, budget, callbacks)
    operator.cpu()
    with torch.no_grad():
        unknowns.update_equation()

    rng = np.random.default_rng([seed, 0, _VALIDATION_STREAM])
    check = FitCheck(terms, operator.bind_inputs, scales, times, rng)
    trusted = [source for source in observations if not source.is_low_fidelity]
    intervals = {}
    # The correction solves the equation without the data, so it needs all the conditions.
    if unknowns and trusted and missing_conditions is None:
        intervals = unknowns.refine_values(partial(_compute_data_errors, check, trusted))
        check = FitCheck(terms, operator.bind_inputs, scales, times, rng)  # at the new values
    losses = {"residual": loss.residual_losses, "conditions": loss.condition_losses}
    model = PhysicsModel(
        operator,
        terms.domain,
        {name: np.array(values) for name, values in losses.items()},
        get_equation_name(equation, unknowns.variables),
        input_support,
        terms.is_single_problem,
        unknowns.get_values(),
        intervals,
        input_names=terms.input_names,
        input_ranges=compute_column_ranges(samples),
        validation=check.compute_validation(),
    )
    model.equation = assign_unknowns(equation, model.unknowns)
    model.histories = histories
    if failure:
        model.record_failure(failure.cause)
    elif failure := _find_failure(check, checks_uniqueness, missing_conditions is None):
        model.record_failure(failure.cause)
        _report_failure(failure, model, has_default_budget)
    return model


def _validate_initial_model(model: object, terms: TermEvaluator, recipe: PhysicsRecipe) -> None:
    if not isinstance(model, PhysicsModel):
        raise ValueError(f"Expected initial_model from fit_physics, got {type(model).__name__}.")
    operator = model.operator
    feature_count = terms.sample_inputs(1, np.random.default_rng(0)).shape[1]
    pairs = {
        "domain": (list(terms.domain.items()), list(model.domain.items())),
        "periods": (_get_periods(terms), operator.periods),
        "channel count": (terms.channel_count, operator.channel_count),
        "input count": (feature_count, operator.feature_count),
        "input names": (terms.input_names, model.input_names),
        "network": (recipe.layout, operator.layout),
    }
    for name, (expected, actual) in pairs.items():
        if expected != actual:
            raise ValueError(
                f"Expected initial_model with the {name} of this fit, {expected}, got {actual}. "
                "Pass the same equation and method=, or leave initial_model out."
            )


def _get_periods(terms: TermEvaluator) -> tuple[float | None, ...]:
    if not terms.periodic_indices:
        return ()
    lengths = enumerate((terms.bounds[1] - terms.bounds[0]).tolist())
    return tuple(length if axis in terms.periodic_indices else None for axis, length in lengths)


def _compute_data_errors(check: FitCheck, observations: list[Observations]) -> torch.Tensor:
    """The weighted, scaled error of the corrected solution at each observed value."""
    errors = []
    for source in observations:
        for batch, weights in source.iterate_cases():
            differences = check.compute_corrected_values(batch.inputs, batch.points) - batch.values
            scaled = differences / check.scales.amplitude * weights[:, None].sqrt()
            errors.append(scaled[~batch.values.isnan() & (weights[:, None] > 0)])
    return torch.cat(errors)


def _find_failure(
    check: FitCheck, checks_uniqueness: bool, has_all_conditions: bool
) -> _Failure | None:
    if cause := check.describe_misfit():
        return _Failure(cause, _CONVERGENCE_REMEDY)
    if checks_uniqueness and check.has_free_constant():
        return _Failure("no term fixes the solution's additive constant", _CONDITION_REMEDY)
    # The error estimate ignores `data`, so it needs all the conditions.
    if has_all_conditions and (cause := check.describe_accumulated_error()):
        return _Failure(cause, _CONVERGENCE_REMEDY)
    return None


def _report_failure(
    failure: _Failure, model: PhysicsModel | None, has_default_budget: bool
) -> None:
    """Raise or warn. `model` is None before training."""
    message = f"fit_physics did not solve the equation: {failure.cause}. {failure.remedy}"
    if not has_default_budget:
        warnings.warn(message, UnsolvedEquationWarning, stacklevel=4)
    elif model is None:
        raise ValueError(message)
    else:
        error = UnsolvedEquationError(f"{message} This error's `model` is the trained model.")
        error.model = model
        raise error


def _estimate_input_support(terms: TermEvaluator, batch_size: int, seed: int) -> InputSupport:
    # In batches, because `sample` may draw from a finite set without replacement.
    rng = np.random.default_rng([seed, 0, _SUPPORT_STREAM])
    batch_count = math.ceil(_SUPPORT_SAMPLE_COUNT / batch_size)
    batches = [terms.sample_inputs(batch_size, rng) for _ in range(batch_count)]
    return InputSupport.from_samples(np.concatenate(batches))


def _get_recipe(method: str | PhysicsRecipe) -> PhysicsRecipe:
    if isinstance(method, PhysicsRecipe):
        return method
    validate_choice("method", str(method), METHODS)
    return METHODS[method]


def _list_fields(fields: Fields | Sequence[Fields] | None) -> Sequence[Fields]:
    if fields is None:
        return []
    return fields if isinstance(fields, Sequence) else [fields]


def _sample_values(observations: list[Observations]) -> torch.Tensor | None:
    """Observed values (count, channels), from which to estimate the solution's scale."""
    if not observations:
        return None
    batches = [source.draw_batch(np.random.default_rng(0), 64, 256) for source in observations]
    return torch.cat([batch.values.flatten(0, 1) for batch in batches])


def _fit_normalization(terms: TermEvaluator, samples: Array, scales: Scales) -> Normalization:
    return Normalization(
        input_mean=torch.from_numpy(samples.mean(axis=0)),
        input_modes=torch.from_numpy(compute_principal_modes(samples)),
        point_centre=terms.bounds.mean(0),
        point_factor=2 * get_wavenumber_factor(terms) / (terms.bounds[1] - terms.bounds[0]),
        value_offset=scales.offset,
        value_scale=scales.amplitude,
    )
