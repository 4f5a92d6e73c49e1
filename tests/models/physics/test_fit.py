"""`fit_physics` on users' equations, units and data."""

import time
from dataclasses import replace

import numpy as np
import pytest
import torch
from models.physics.example_equations import Rod, create_equation, create_variant

import mfop
from mfop.equations import Advection, Eikonal, Euler
from mfop.models.physics.recipe import METHODS, PhysicsRecipe
from mfop.nets.layers import Linear
from mfop.papers.equations.scores import create_grid
from mfop.training.callbacks import Callbacks

SMALL_BATCH_RECIPE = PhysicsRecipe(pairs=256)


class Logistic(mfop.Equation):
    domain = {"t": (0, 10)}

    def sample(self, count, rng):
        return rng.uniform(30, 60, count)

    def residual(self, inputs, s):
        return s.d("t") - s.value * (1 - s.value / 1000)

    def conditions(self, inputs, at):
        return {"start": at(t=0).value - inputs}


def compute_relative_error(predicted, exact):
    return np.linalg.norm(predicted - exact) / np.linalg.norm(exact)


def test_advection_is_learned_and_its_residual_is_that_of_the_prediction():
    advection = mfop.fit_physics(Advection(), steps=400)
    inputs, points = Advection().sample(5, np.random.default_rng(9)), create_grid(Advection(), 12)
    assert (
        compute_relative_error(advection.predict(inputs, points), Advection().exact(inputs, points))
        < 0.05
    )
    assert "failure" not in advection.validation
    interior = 0.1 + 0.8 * points
    s_x, s_t = (
        (advection.predict(inputs, interior + h) - advection.predict(inputs, interior - h)) / 2e-3
        for h in 1e-3 * np.eye(2)
    )
    speed = np.array([np.interp(interior[:, 0], np.linspace(0, 1, 100), u) for u in inputs])
    np.testing.assert_allclose(advection.residual(inputs, interior), s_t + speed * s_x, atol=0.02)


@pytest.mark.parametrize("units", [(1e-6, 0, 1e-9), (5e3, 1e5, 2.0)])
def test_accuracy_is_independent_of_units(units):
    rod = Rod(*units)
    model = mfop.fit_physics(rod, method=SMALL_BATCH_RECIPE, steps=250)
    assert rod.compute_error(model, rod.sample(4, np.random.default_rng(1))) < 0.01


def test_growth_from_a_small_initial_value_does_not_collapse_to_zero():
    model, t = (
        mfop.fit_physics(Logistic(), method=SMALL_BATCH_RECIPE, steps=900),
        np.linspace(0, 10, 21),
    )
    assert compute_relative_error(model.predict([[50]], t)[0], 1000 / (1 + 19 * np.exp(-t))) < 0.05
    assert "failure" not in model.validation


def test_a_final_condition_is_solved_backward_in_time():
    equation = create_equation(
        {"t": (0, 1)},
        (1, 2),
        lambda rate, s: s.d("t") + rate * s.value,
        lambda rate, at: {"final": at(t=1).value - 1},
    )
    model = mfop.fit_physics(equation, method=SMALL_BATCH_RECIPE, steps=200)
    assert model.predict([1.5], [0]).item() == pytest.approx(np.exp(1.5), rel=0.01)
    assert "failure" not in model.validation


@pytest.mark.parametrize(
    ("condition_times", "expected_range"),
    [([2], (2, 2.5)), ([12], (11.5, 12)), ([2, 12], (2, 12)), ([7], (2, 12)), ([], (2, 12))],
)
def test_time_marching_starts_at_the_end_that_has_all_conditions(condition_times, expected_range):
    time_ranges = []
    first_step_ranges = []

    def compute_residual(rate, s):
        time_ranges.append((s["t"].min().item(), s["t"].max().item()))
        return s.d("t") + rate * s.value

    def compute_conditions(rate, at):
        return {str(time): at(t=time).value - 1 for time in condition_times}

    equation = create_equation({"t": (2, 12)}, (1, 2), compute_residual, compute_conditions)
    callbacks = Callbacks(on_progress=lambda _: first_step_ranges.append(time_ranges[-1]))
    mfop.fit_physics(equation, steps=1, callbacks=callbacks)
    assert first_step_ranges == [pytest.approx(expected_range, abs=0.35)]


@pytest.mark.parametrize("count", [31, 32, 33])
def test_a_condition_on_fixed_points_is_unweighted_for_any_point_count(count):
    x = torch.linspace(0, 1, count, dtype=torch.float64)[None]
    # The network cancels, so the condition is x² at every step.
    equation = create_variant(conditions=lambda _, u, at: {"own": 0 * at(x=x, t=0).value + x**2})
    model = mfop.fit_physics(equation, steps=3)  # the defaults draw 32 points for each condition
    np.testing.assert_allclose(model.losses["conditions"], x.pow(4).mean(), rtol=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_eikonal_is_positive_inside_and_negative_outside(seed):
    model = mfop.fit_physics(Eikonal(), method=SMALL_BATCH_RECIPE, steps=200, seed=seed)
    circles = Eikonal.create_circle_inputs(np.array([0.25, 0.5, 0.9]))
    points = create_grid(Eikonal(), 21)
    exact = Eikonal().exact(circles, points)
    is_far_from_curve = np.abs(exact) > 0.08
    assert (np.sign(model.predict(circles, points)) == np.sign(exact))[is_far_from_curve].all()
    assert "failure" not in model.validation


@pytest.mark.parametrize("method", METHODS)
def test_network_calls_do_not_grow_with_the_number_of_functions(method, monkeypatch):
    calls = []
    forward = Linear.forward

    def record_call(layer, rows):
        calls.append(layer)
        return forward(layer, rows)

    monkeypatch.setattr(Linear, "forward", record_call)
    counts = []
    for cases in (2, 32):
        mfop.fit_physics(Eikonal(), method=replace(METHODS[method], cases=cases, pairs=64), steps=1)
        counts.append(len(calls))
        calls.clear()
    assert counts[0] == counts[1] > 0


def test_a_seed_is_reproducible_and_the_global_generator_is_unchanged():
    state = torch.get_rng_state()
    first, repeated, other_seed = (
        mfop.fit_physics(Euler(), steps=4, seed=seed).losses for seed in (1, 1, 2)
    )
    assert (first["residual"] == repeated["residual"]).all()
    assert (first["residual"] != other_seed["residual"]).all()
    assert torch.equal(state, torch.get_rng_state())


def test_seconds_include_the_time_before_training():
    def sample(self, count, rng):
        if count > 100:  # the initial sample, not a training batch
            time.sleep(0.3)
        return Advection().sample(count, rng)

    assert mfop.fit_physics(create_variant(sample=sample), seconds=0.25).histories[0].steps == 1


def test_lbfgs_finish_lowers_its_loss():
    finish = mfop.fit_physics(
        Rod(), method=PhysicsRecipe(pairs=32, finish=0.2), steps=50
    ).histories[1]
    assert finish.steps == 10
    assert finish.losses[-1] < finish.losses[0]


def test_lbfgs_finish_resumes_after_a_complete_first_stage(tmp_path):
    def fit_with_checkpoints():
        paths = iter([tmp_path / "first_stage", tmp_path / "finish"])
        callbacks = Callbacks(get_checkpoint_path=lambda: next(paths), checkpoint_interval=0)
        recipe = PhysicsRecipe(pairs=32, finish=0.2)
        return mfop.fit_physics(Rod(), method=recipe, steps=10, callbacks=callbacks)

    uninterrupted = fit_with_checkpoints()
    (tmp_path / "finish").unlink()
    resumed = fit_with_checkpoints()
    assert resumed.histories[1].losses == uninterrupted.histories[1].losses
    assert resumed.predict([6], [0.5]) == uninterrupted.predict([6], [0.5])


def test_data_is_weighted_by_the_weights_of_fields():
    # A uniform solution fits the weighted mean of the values, 1, where the plain mean is 5.
    equation = create_equation({"x": (0, 1)}, (1, 2), lambda _, s: s.d("x"), lambda _, at: {})
    values = np.tile([0.0, 4, 11], (3, 1))
    data = mfop.Fields([1, 1.5, 2], values, points=[[0.5], [0.5], [0.5]], weights=[3, 1, 0])
    model = mfop.fit_physics(equation, data=data, method=SMALL_BATCH_RECIPE, steps=100)
    assert model.predict([1.5], [0.5]).item() == pytest.approx(1, abs=0.25)


def test_measurements_replace_missing_conditions():
    rod, sources = Rod(2.0, 300, 10), np.linspace(10, 20, 6)
    points = [np.random.default_rng(case).uniform(0, 2, (3 + case, 1)) for case in range(6)]
    values = [300 + q * x[:, 0] * (2 - x[:, 0]) / 2 for q, x in zip(sources, points, strict=True)]
    rod.conditions = lambda inputs, at: {}
    data = mfop.Fields(sources, values, points=points)
    assert (
        rod.compute_error(
            mfop.fit_physics(rod, data=data, method=SMALL_BATCH_RECIPE, steps=300), [13, 17]
        )
        < 0.02
    )


def test_biased_low_fidelity_data_does_not_bias_the_solution():
    x, sources = np.linspace(0, 1, 9), np.linspace(4, 8, 5)
    biased = mfop.Fields(sources, 1.5 * np.outer(sources, x * (1 - x) / 2), axes={"x": x})
    as_low, as_data = (
        Rod().compute_error(
            mfop.fit_physics(Rod(), method=SMALL_BATCH_RECIPE, steps=250, **{role: biased}), [5, 7]
        )
        for role in ("low", "data")
    )
    assert as_low < 0.01 < 0.1 < as_data


UNIT_SQUARE_AXES = {"x": [0, 1.0], "t": [0, 1.0]}


@pytest.mark.parametrize(
    ("equation", "options", "message"),
    [
        (
            create_variant(residual=lambda _, u, s: s.value[..., None]),
            {},
            r"\(16, 127\).*\(16, 127, 1\)",
        ),
        (create_variant(residual=lambda _, u, s: s.value.mean()), {}, r"\(16, 127\).*shape \(\)"),
        (
            create_variant(residual=lambda _, u, s: s.value[:, None] - s.value),
            {},
            r"\(16, 16, 127\)",
        ),
        (create_variant(residual=lambda _, u, s: None), {}, "NoneType"),
        (create_variant(residual=lambda _, u, s: s.d("z")), {}, r"\['x', 't'\], got 'z'"),
        (create_variant(residual=lambda _, u, s: s.d(*"xxxxx")), {}, "order 4 or less"),
        (create_variant(residual=lambda _, u, s: (s.value - 9).sqrt()), {}, r"residual\(\) to be"),
        (create_variant(conditions=lambda _, u, at: [at(t=0).value]), {}, "dict, got list"),
        (
            create_variant(conditions=lambda _, u, at: {"a": at(t=0).value.T}),
            {},
            r"'a'.*\(127, 16\)",
        ),
        (
            create_variant(conditions=lambda _, u, at: {"a": at(x=[0, 1]).value}),
            {},
            r"'x': \(1, 2\)",
        ),
        (create_variant(conditions=lambda _, u, at: {"a": at(t=2).value}), {}, r"t in \[0, 1\]"),
        (create_variant(sample=lambda _, n, rng: np.ones((3, n))), {}, r"got \(3, 1024\)"),
        (create_variant(domain={"x": (1, 0)}), {}, "low < high"),
        (Advection, {}, "instance"),
        (Advection(), {"method": "fno"}, "multistep"),
        (Advection(), {"seconds": 1}, "not both"),
        (Advection(), {"data": np.ones(3)}, "mfop.Fields"),
        (
            Advection(),
            {"low": mfop.Fields([1], np.ones((1, 2, 2)), axes=UNIT_SQUARE_AXES)},
            "100 input",
        ),
        (Rod(), {"data": mfop.Fields([1], [[1, 1]], axes={"x": [0, 3]})}, r"x in \[0, 1\]"),
    ],
)
def test_invalid_equations_and_options_are_rejected(equation, options, message):
    with pytest.raises(ValueError, match=message):
        mfop.fit_physics(equation, steps=2, **options)
