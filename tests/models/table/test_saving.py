"""Table models through a file and through pickle."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import mfop
from mfop.flame import trends
from mfop.models.table import process as process_module

FORMAT_1_DIRECTORY = Path(__file__).parents[2] / "compatibility" / "format1"


def create_scaled_sine(rng):
    x, x_low = rng.uniform(size=8), rng.uniform(size=40)
    return (x, 2 * np.sin(6 * x) + 1), (x_low, np.sin(6 * x_low))


def create_inaccurate_low(rng):
    x, x_low = rng.uniform(1, 2, (8, 2)), rng.uniform(1, 2, (20, 2))
    return (x, x.prod(1)), (x_low, x_low.sum(1))


def create_noisy_high(rng):
    x, x_low = rng.uniform(1, 2, (15, 2)), rng.uniform(1, 2, (40, 2))
    return (x, x.prod(1) + 0.05 * rng.normal(size=15)), (x_low, 0.9 * x_low.prod(1))


def create_curves_with_trend(rng):
    x = np.c_[np.tile(np.linspace(0.06, 0.15, 8), 5), np.repeat([0.5, 1, 2, 3, 4], 8)]
    curve_factors = np.repeat(1 + 0.05 * rng.normal(size=5), 8)
    y = (0.4 + x[:, 1] ** 0.7) * (1 + 3 * x[:, 0]) * curve_factors
    y += 0.005 * rng.normal(size=40)
    return (x, y), trends.linear_in_radius(x, y)


def assert_round_trip(model, x, path):
    """Return the loaded model, after checking it and a pickled copy."""
    expected = model.predict(x, return_std=True)
    model.save(path)
    loaded = mfop.load(path)
    for copy in (loaded, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict(x, return_std=True), expected)
        assert copy.validation == model.validation
    return loaded


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(
    "create_tables",
    [create_scaled_sine, create_inaccurate_low, create_noisy_high, create_curves_with_trend],
)
def test_random_fit_predicts_the_same_after_a_round_trip(create_tables, seed, tmp_path):
    high, low = create_tables(np.random.default_rng(seed))
    model = mfop.fit_table(high, low, steps=3)
    loaded = assert_round_trip(model, high[0][:5], tmp_path / "model.mfop")
    low_processes = {member.structure.low for member in loaded.mixtures[0].members}
    assert len(low_processes - {None}) <= 1


def test_known_noise_and_three_levels_survive_a_round_trip(tmp_path):
    high, low = create_noisy_high(np.random.default_rng(0))
    middle = low[0][:12], low[0][:12].prod(1)
    model = mfop.fit_table(high, [low, middle], noise_std=0.05, steps=3)
    loaded = assert_round_trip(model, low[0][:5], tmp_path / "model.mfop")
    expected = model.suggest_runs(low[0], 3, [1, 2, 4])
    assert loaded.suggest_runs(low[0], 3, [1, 2, 4]).equals(expected)


def test_inducing_points_predict_the_same_after_a_round_trip(monkeypatch, tmp_path):
    monkeypatch.setattr(process_module, "MAX_EXACT_ROWS", 12)
    monkeypatch.setattr(process_module, "INDUCING_POINT_COUNT", 10)
    high, low = create_noisy_high(np.random.default_rng(0))
    loaded = assert_round_trip(mfop.fit_table(high, low, steps=3), low[0], tmp_path / "model.mfop")
    assert loaded.mixtures[0].members[0].shrinkage is not None


@pytest.mark.parametrize(
    ("name", "input_names"),
    [("notebook_your_table", ("radius (m)", "intensity (m/s)")), ("notebook_your_traces", None)],
)
def test_format_1_notes_supply_input_names_and_ranges(name, input_names):
    model = mfop.load(FORMAT_1_DIRECTORY / f"{name}.mfop")
    assert model.input_names == input_names
    np.testing.assert_allclose(model.input_ranges, [[0.06, 0.5], [0.15, 4]])
