"""Kriging's warps, amplitudes and linear factors, and the runs that it suggests."""

import numpy as np
import pandas as pd
import pytest
import torch
from models.blend.problems import compute_coverage, create_ripples
from scipy.optimize import approx_fprime

import mfop
from mfop import Fields
from mfop.models.blend.fit import Design, fit_blend
from mfop.training.loop import Budget

X = np.linspace(0, 1, 12)


def create_springs(case_count, seed):
    """Two stiffnesses that span decades, and a load. The second channel ignores the load."""
    generator = np.random.default_rng(seed)
    stiffnesses = 10 ** generator.uniform(0, 2, (case_count, 2))
    inputs = np.column_stack([stiffnesses, generator.uniform(-1, 1, case_count)])
    left, right, load = inputs.T[:, :, None]
    displacement = load * (X / left + X**2 / (left + right))
    values = np.stack([displacement, 1e6 * np.sin(X * np.log(right))], -1)
    return Fields(inputs, values, axes={"x": X})


def compute_channel_rmse(model, test):
    errors = model.predict(test.inputs, axes=test.axes) - test.values
    return np.sqrt(np.square(errors).mean((0, 1)))


@pytest.fixture(scope="module")
def spring_model():
    return fit_blend([create_springs(30, 0)], Budget(1200), design=Design(network=False))


def test_structure_lowers_each_channels_error(spring_model):
    design = Design(network=False, structure=False)
    stationary = fit_blend([create_springs(30, 0)], Budget(1200), design=design)
    test = create_springs(200, 1)
    errors = compute_channel_rmse(spring_model, test)
    assert (errors < compute_channel_rmse(stationary, test) / 5).all()


def test_the_band_of_structured_kriging_covers_on_average_over_training_sets(spring_model):
    design = Design(network=False)
    others = [fit_blend([create_springs(30, seed)], Budget(800), design=design) for seed in (4, 5)]
    test = create_springs(200, 1)
    fractions = [compute_coverage(model, test).fraction for model in (spring_model, *others)]
    assert 0.88 < np.mean(fractions) < 0.995


def test_the_response_to_a_linear_input_extrapolates(spring_model):
    test = create_springs(50, 2)
    inputs = test.inputs * [1, 1, 10]
    errors = spring_model.predict(inputs, axes=test.axes)[..., 0] - 10 * test.values[..., 0]
    assert errors.std() < 0.1 * 10 * test.values[..., 0].std()


def test_a_structured_model_is_saved_exported_and_smooth(spring_model, tmp_path):
    spring_model.save(tmp_path / "model")
    model = mfop.load(tmp_path / "model")
    inputs = np.array([3.0, 20.0, 0.5])

    def predict(row):
        return model.predict([row], points=[1.0])[0, 0, 0]

    assert predict(inputs) == spring_model.predict([inputs], points=[1.0])[0, 0, 0]
    program = model.export(points=[1.0]).module()
    gradient = torch.autograd.functional.jacobian(
        lambda row: program(row[None])[0, 0, 0], torch.tensor(inputs)
    )
    np.testing.assert_allclose(gradient, approx_fprime(inputs, predict, 1e-7), atol=1e-4)
    candidates = create_springs(20, 3).inputs
    pd.testing.assert_frame_equal(
        model.suggest_runs(candidates, 3), spring_model.suggest_runs(candidates, 3)
    )


def test_suggested_runs_fill_separate_gaps_and_match_names():
    positions = np.array([0, 0.1, 0.2, 1, 1.1, 1.2, 2, 2.1, 2.2])
    inputs = pd.DataFrame({"phase": positions, "fixed": 1.0})
    model = mfop.fit_operator(
        Fields(inputs, np.abs(np.sin(3 * positions[:, None] + X)), axes={"x": X}), steps=1
    )
    candidates = pd.DataFrame({"fixed": 1.0, "phase": [0.1, 0.6, 0.601, 1.1, 1.6, 1.601]})
    runs = model.suggest_runs(candidates, run_count=2)
    assert sorted(candidates["phase"][runs["candidate_index"]].round(1)) == [0.6, 1.6]
    assert 0.5 < runs["expected_gain"].sum() <= 1
    with pytest.raises(ValueError, match="run_count must be at most"):
        model.suggest_runs(candidates, run_count=7)


def test_the_costs_decide_the_suggested_fidelity():
    model = mfop.fit_operator(create_ripples(6, 6, 0), low=create_ripples(8, 6, 1, 0.05), steps=1)
    candidates = np.random.default_rng(2).uniform(size=(50, 2))
    levels = [
        model.suggest_runs(candidates, fidelity_costs=costs)["fidelity_level"].item()
        for costs in (None, [1, 1], [1, 100])
    ]
    assert levels == [1, 1, 0]


def test_a_network_that_cannot_help_is_not_trained(monkeypatch):
    monkeypatch.setattr("mfop.models.blend.fit._TRIAL_STEPS", 20)
    fields = create_springs(30, 0)
    model = mfop.fit_operator(Fields(fields.inputs, fields.values[..., 0], axes=fields.axes))
    assert model.histories == []
    assert model.network_term is None
