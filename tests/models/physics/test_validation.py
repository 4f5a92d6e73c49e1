"""The check that a fit solved its equation, and how a failure is reported."""

import math
import pickle

import numpy as np
import pytest
import torch
from models.physics.example_equations import Rod, create_equation

import mfop
from mfop.models.physics import PhysicsRecipe, UnsolvedEquationError, UnsolvedEquationWarning
from mfop.models.physics.scaling import Scales, estimate_scales
from mfop.models.physics.terms import TermEvaluator
from mfop.models.physics.validation import FitCheck
from mfop.nets.derivatives import Jet

SMALL_BATCH_RECIPE = PhysicsRecipe(pairs=256)
INSULATED_ROD = create_equation(
    {"x": (0, 1)},
    (1, 2),
    lambda source, s: s.d("x", "x") + source,
    lambda source, at: {"left": at(x=0).d("x"), "right": at(x=1).d("x")},
)
BOUNDARY_LAYER = create_equation(
    {"x": (0, 1)},
    (1e-3, 2e-3),
    lambda viscosity, s: s.d("x") - viscosity * s.d("x", "x"),
    lambda viscosity, at: {"left": at(x=0).value, "right": at(x=1).value - 1},
)
LOGISTIC_GROWTH = create_equation(
    {"t": (0, 15)},
    (0.9, 1.1),
    lambda rate, s: s.d("t") - rate * s.value * (1 - s.value),
    lambda rate, at: {"initial": at(t=0).value - 1e-3},
)


def create_oscillator(frequency, duration=1.0, amplitude=1.0, offset=0.0, input_scale=1.0):
    """u = offset + amplitude cos(ω t / duration), for inputs ω × input_scale near `frequency`."""

    def compute_residual(inputs, s):
        return s.d("t", "t") + (inputs / input_scale / duration) ** 2 * (s.value - offset)

    def compute_conditions(inputs, at):
        return {"initial": at(t=0).value - offset - amplitude, "velocity": at(t=0).d("t")}

    input_range = 0.9 * frequency * input_scale, 1.1 * frequency * input_scale
    return create_equation({"t": (0, duration)}, input_range, compute_residual, compute_conditions)


def create_check(equation, function, scales=None, condition_times=(0,)):
    """A check of the candidate `function(inputs, points)`, where `points` is a `Jet`."""

    def bind_inputs(inputs):
        return lambda points, orders: (
            function(inputs[:, None], Jet.from_points(points, orders)).parts
        )

    terms = TermEvaluator(equation)
    rng = np.random.default_rng(0)
    if scales is None:
        scales = estimate_scales(terms, torch.from_numpy(terms.sample_inputs(16, rng)))
    times = list(condition_times) if "t" in terms.domain else []
    return FitCheck(terms, bind_inputs, scales, times, rng)


def compute_cosine(angle):
    return (angle + math.pi / 2).sin()


@pytest.mark.parametrize(
    "equation",
    [INSULATED_ROD, BOUNDARY_LAYER, LOGISTIC_GROWTH, create_oscillator(60)],
    ids=["no solution", "boundary layer", "logistic growth", "long oscillation"],
)
def test_a_failed_default_fit_raises_an_error_that_carries_the_model(equation, monkeypatch):
    monkeypatch.setattr("mfop.models.physics.fit.DEFAULT_STEPS", 150)
    with pytest.raises(UnsolvedEquationError, match="the residual|the condition '") as caught:
        mfop.fit_physics(equation, method=SMALL_BATCH_RECIPE)
    assert caught.value.model.histories[0].steps == 150
    assert caught.value.model.validation["failure"] in str(caught.value)


def test_the_error_is_a_value_error_that_keeps_its_model_when_pickled(monkeypatch):
    monkeypatch.setattr("mfop.models.physics.fit.DEFAULT_STEPS", 1)
    with pytest.raises(ValueError, match="more steps") as caught:
        mfop.fit_physics(Rod())
    restored = pickle.loads(pickle.dumps(caught.value))
    assert restored.model.predict([6], [0.5]) == caught.value.model.predict([6], [0.5])


@pytest.mark.parametrize("budget", [{"steps": 1}, {"seconds": 0.01}])
def test_a_failure_with_a_given_budget_warns_and_is_stated_first(budget, tmp_path):
    with pytest.warns(UnsolvedEquationWarning, match="the residual") as caught:
        model = mfop.fit_physics(INSULATED_ROD, **budget)
    assert caught[0].filename == __file__
    model.save(tmp_path / "model")
    for candidate in (model, mfop.load(tmp_path / "model")):
        assert next(iter(candidate.validation)) == "failure"
        assert repr(candidate).startswith("PhysicsModel(NOT SOLVED")


def test_a_small_initial_value_is_compared_with_its_own_size():
    one = torch.ones(1, dtype=torch.float64)
    scales = Scales(offset=0 * one, amplitude=one, terms=one.repeat(2))
    check = create_check(LOGISTIC_GROWTH, lambda rate, t: t * 0 * rate - 1e-6, scales)
    assert check.describe_misfit().startswith("the condition 'initial' is off by 100%")


@pytest.mark.parametrize(
    ("equation", "function", "term"),
    [
        (LOGISTIC_GROWTH, lambda rate, t: (t * rate + math.log(4e-3)).sigmoid(), "'initial'"),
        (create_oscillator(100), lambda omega, t: compute_cosine(t * omega * 1.01), "residual"),
        (
            create_oscillator(300),
            lambda omega, t: compute_cosine(t * omega) * (t * -30 + 5).sigmoid(),
            "residual",
        ),
    ],
    ids=["early growth", "phase drift", "damped oscillation"],
)
def test_small_misfits_that_accumulate_are_failures(equation, function, term):
    check = create_check(equation, function)
    assert check.describe_misfit() is None
    assert f"{term} leaves an estimated error" in check.describe_accumulated_error()


def create_forced_oscillator(frequency, envelope, drift):
    """u = cos(0.3 ω t) - cos(ω t). The candidate has errors in the second term only."""
    equation = create_equation(
        {"t": (0, 1)},
        (0.95 * frequency, 1.05 * frequency),
        lambda w, s: s.d("t", "t") + w**2 * (s.value - 0.91 * (0.3 * w * s["t"]).cos()),
        lambda w, at: {"initial": at(t=0).value, "velocity": at(t=0).d("t")},
    )

    def evaluate_candidate(omega, t):
        return compute_cosine(t * omega * 0.3) - compute_cosine(t * (omega + drift)) * envelope(t)

    return equation, evaluate_candidate


def create_damped_oscillator(frequency, envelope, drift):
    """u = 2 sigmoid(-2 t) sin(ω t), whose amplitude falls to a quarter."""

    def compute_residual(omega, s):
        decay = 2 * (2 * s["t"]).sigmoid()
        return s.d("t", "t") + 2 * decay * s.d("t") + (omega**2 + 2 * decay) * s.value

    equation = create_equation(
        {"t": (0, 1)},
        (0.95 * frequency, 1.05 * frequency),
        compute_residual,
        lambda omega, at: {"initial": at(t=0).value, "velocity": at(t=0).d("t") - omega},
    )
    return equation, lambda w, t: (t * (w + drift)).sin() * (t * -2).sigmoid() * 2 * envelope(t)


def create_string(frequency, envelope, drift):
    """The wave equation, with u = sin(π x) cos(ω t)."""

    def compute_conditions(omega, at):
        start = at(t=0)
        initial = {"initial": start.value - (math.pi * start["x"]).sin(), "velocity": start.d("t")}
        return initial | {"left": at(x=0).value, "right": at(x=1).value}

    def evaluate_candidate(omega, points):
        x, t = points[..., :1], points[..., 1:]
        return (x * math.pi).sin() * compute_cosine(t * (omega + drift)) * envelope(t)

    equation = create_equation(
        {"x": (0, 1), "t": (0, 1)},
        (0.95 * frequency, 1.05 * frequency),
        lambda omega, s: s.d("t", "t") - (omega / math.pi) ** 2 * s.d("x", "x"),
        compute_conditions,
    )
    return equation, evaluate_candidate


@pytest.mark.parametrize("error", ["none", "ripple", "early decay", "late decay", "drift"])
@pytest.mark.parametrize("frequency", [200, 1000])
@pytest.mark.parametrize(
    "create_problem", [create_forced_oscillator, create_damped_oscillator, create_string]
)
def test_an_oscillation_fails_only_if_it_decays_or_drifts(create_problem, frequency, error):
    envelopes = {
        "ripple": lambda t: (t * 9).sin() * 0.02 + 1,
        "early decay": lambda t: (t * (-frequency / 15) + 4).sigmoid() * (1 + math.exp(-4)),
        "late decay": lambda t: (t * -60 + 42).sigmoid(),
    }
    envelope = envelopes.get(error, lambda t: 1)
    check = create_check(*create_problem(frequency, envelope, 1 if error == "drift" else 0))
    assert check.describe_misfit() is None
    assert (check.describe_accumulated_error() is None) == (error in ("none", "ripple"))


@pytest.mark.parametrize("start_time", [0, 1])
def test_a_decay_within_one_period_fails_from_either_end(start_time):
    equation = create_equation(
        {"t": (0, 1)},
        (1900, 2100),
        lambda omega, s: s.d("t", "t") + omega**2 * s.value,
        lambda omega, at: {"u": at(t=start_time).value - 1, "v": at(t=start_time).d("t")},
    )

    def evaluate_pulse(omega, t):
        step = ((t - start_time) * omega * 0.5).sigmoid()
        return (step - step * step) * 4

    check = create_check(equation, evaluate_pulse, condition_times=[start_time])
    assert "leaves an estimated error" in check.describe_accumulated_error()


@pytest.mark.parametrize(("decay_rate", "is_solved"), [(20, True), (30, False)])
def test_a_solution_may_decay_to_zero_at_its_true_rate(decay_rate, is_solved):
    def compute_residual(omega, s):
        decay = 20 * (20 * s["t"]).sigmoid()
        return s.d("t", "t") + 2 * decay * s.d("t") + (omega**2 + 20 * decay) * s.value

    equation = create_equation(
        {"t": (0, 1)},
        (190, 210),
        compute_residual,
        lambda omega, at: {"initial": at(t=0).value, "velocity": at(t=0).d("t") - omega},
    )

    def evaluate_candidate(omega, t):
        return (t * omega).sin() * (t * -decay_rate).sigmoid() * 2 + (t * 9).sin() * 1e-3

    check = create_check(equation, evaluate_candidate)
    assert check.describe_misfit() is None
    assert (check.describe_accumulated_error() is None) == is_solved


FAST_DECAY = create_equation(
    {"t": (0, 1)},
    (100, 200),
    lambda rate, s: s.d("t") + rate * s.value * (1 - s.value),
    lambda rate, at: {"initial": at(t=0).value - 0.5, "nonnegative": (-at().value).relu()},
)
UNIFORM_ROD = create_equation(
    {"x": (0, 1)},
    (1, 2),
    lambda conductivity, s: conductivity * s.d("x", "x"),
    lambda conductivity, at: {"left": at(x=0).value - 300, "right": at(x=1).d("x")},
)


@pytest.mark.parametrize(
    ("equation", "function"),
    [
        (LOGISTIC_GROWTH, lambda rate, t: (t * rate + math.log(1.05e-3)).sigmoid()),
        (create_oscillator(100), lambda omega, t: compute_cosine(t * omega * 1.0003)),
        (FAST_DECAY, lambda rate, t: (t * -rate).sigmoid() + (t * 9).sin() * 1e-4),
        (UNIFORM_ROD, lambda conductivity, x: (x * conductivity).sin() * 0.01 + 300),
    ],
    ids=["growth", "oscillation", "decay to zero", "constant"],
)
def test_accurate_solutions_pass(equation, function):
    check = create_check(equation, function)
    assert check.describe_misfit() is None
    assert check.describe_accumulated_error() is None
    assert not check.has_free_constant()


def test_flux_conditions_alone_leave_a_free_constant():
    equation = create_equation(
        {"x": (0, 1)},
        (1, 2),
        lambda source, s: s.d("x", "x") + source,
        lambda source, at: {"left": at(x=0).d("x"), "right": at(x=1).d("x") + source},
    )
    with pytest.warns(UnsolvedEquationWarning, match="additive constant"):
        mfop.fit_physics(equation, method=SMALL_BATCH_RECIPE, steps=100)


@pytest.mark.parametrize(("frequency", "is_solved"), [(2, True), (60, False)])
def test_units_change_neither_the_prediction_nor_the_verdict(frequency, is_solved):
    rng = np.random.default_rng(frequency)
    fractions = np.linspace(0, 1, 21)
    predictions = []
    for duration, amplitude, input_scale in [(1, 1, 1), *10 ** rng.uniform(-6, 6, (2, 3))]:
        offset = amplitude * rng.uniform(-100, 100)
        equation = create_oscillator(frequency, duration, amplitude, offset, input_scale)
        model = mfop.fit_physics(equation, method=SMALL_BATCH_RECIPE, steps=120)
        assert ("failure" not in model.validation) == is_solved
        values = model.predict([frequency * input_scale], fractions * duration)
        predictions.append((values - offset) / amplitude)
        with pytest.raises(ValueError, match="range of sample"):
            model.predict([1.2 * frequency * input_scale], [0])
    if is_solved:
        np.testing.assert_allclose(predictions[1:], 2 * predictions[:1], atol=0.02)
