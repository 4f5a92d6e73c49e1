"""`fit_table` against exact functions, and on degenerate tables."""

import time

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import interp1d

import mfop

GRID = np.linspace(0, 1, 101)


def compute_high(x):
    """Forrester's function."""
    return (6 * x - 2) ** 2 * np.sin(12 * x - 4)


def compute_low(x):
    return 0.5 * compute_high(x) + 10 * (x - 0.5) - 5


def create_tables(high_row_count=6):
    x = np.linspace(0, 1, high_row_count)
    x_low = np.linspace(0, 1, 23)
    return (x, compute_high(x)), (x_low, compute_low(x_low))


def compute_relative_rmse(predicted):
    expected = compute_high(GRID)
    return np.sqrt(np.mean((predicted - expected) ** 2)) / expected.std()


@pytest.mark.parametrize("row_count", [4, 6])
@pytest.mark.parametrize("kind", ["table", "function"])
def test_low_fidelity_supplies_the_shape(kind, row_count):
    high, low = create_tables(row_count)
    model = mfop.fit_table(high, low=low if kind == "table" else compute_low)
    assert compute_relative_rmse(model.predict(GRID)) < 0.01
    assert compute_relative_rmse(mfop.fit_table(high).predict(GRID)) > 0.2


def test_uncorrelated_low_fidelity_is_ignored():
    rng = np.random.default_rng(0)
    model = mfop.fit_table(create_tables(16)[0], low=(rng.random(40), rng.normal(size=40)))
    assert compute_relative_rmse(model.predict(GRID)) < 0.01


def test_power_law_is_extrapolated():
    x = np.exp(np.random.default_rng(0).uniform(0, 4, (12, 2)))
    model = mfop.fit_table((x, -3 * x[:, 0] ** 1.5 / x[:, 1]))
    assert model.predict([[200.0, 2.0]]) == pytest.approx(-1.5 * 200**1.5, rel=1e-3)


def test_repeats_give_bands_that_cover_new_measurements():
    rng = np.random.default_rng(0)
    x = np.repeat(np.linspace(0, 1, 15), 8)
    x_new = rng.random(2000)
    model = mfop.fit_table((x, np.sin(5 * x) + 0.1 * rng.normal(size=len(x))))
    mean, std = model.predict(x_new, return_std=True)
    measured = np.sin(5 * x_new) + 0.1 * rng.normal(size=len(x_new))
    assert 0.85 < np.mean(np.abs(measured - mean) < 1.645 * std) < 0.96
    assert model.predict([3.0], return_std=True)[1] > 3 * std.mean()


def test_large_noisy_low_fidelity_table_is_averaged():
    rng = np.random.default_rng(0)
    x_low = rng.random(100_000)
    y_low = compute_low(x_low) + rng.normal(size=len(x_low))
    model = mfop.fit_table(create_tables(8)[0], low=(x_low, y_low))
    assert compute_relative_rmse(model.predict(GRID)) < 0.02


UNITS = st.integers(-30, 30).map(lambda exponent: 10.0**exponent)


@settings(max_examples=8)
@given(UNITS, UNITS, UNITS, st.sampled_from([0, 1e6]))
def test_accuracy_is_independent_of_units(x_unit, y_unit, low_unit, offset):
    (x, y), (x_low, y_low) = create_tables(7)
    high = (x_unit * (x + offset), y_unit * (y + offset))
    model = mfop.fit_table(high, (x_unit * (x_low + offset), -low_unit * y_low))
    assert compute_relative_rmse(model.predict(x_unit * (GRID + offset)) / y_unit - offset) < 0.01


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.longdouble, int])
def test_constant_columns_zeros_and_several_outputs(dtype):
    x = np.column_stack([np.arange(-3, 4), np.full(7, 5), np.zeros(7)]).astype(dtype)
    y = np.column_stack([2 * x[:, 0], np.full(7, 3), np.zeros(7)]).astype(dtype)
    model = mfop.fit_table((x, y), low=(x, y + 1))
    mean, std = model.predict([[0.5, 5, 0]], return_std=True)
    np.testing.assert_allclose(mean, [[1, 3, 0]], atol=1e-4)
    assert ((std > 0) & (std < 1e-2)).all()
    np.testing.assert_allclose(model.validation["rmse"], [0, 0, 0], atol=1e-4)


def test_four_repeats_of_one_point_give_their_mean():
    mean, std = mfop.fit_table(([2.0] * 4, [-1.0, 1, 3, 5])).predict([2.0], return_std=True)
    assert mean == pytest.approx(2, abs=0.3)
    assert 2 < std < 10


def test_low_function_may_raise_outside_the_data():
    x_low = np.linspace(0, 1, 400)
    interpolator = interp1d(x_low, compute_low(x_low), kind="cubic")
    model = mfop.fit_table(create_tables()[0], low=interpolator)
    assert compute_relative_rmse(model.predict(GRID)) < 0.01


@pytest.mark.parametrize("method", ["kriging", "mufinn"])
def test_fit_is_reproducible_without_the_global_generator(method):
    state = torch.get_rng_state()
    high, _ = create_tables()
    first, second = (mfop.fit_table(high, compute_low, method=method, steps=20) for _ in range(2))
    np.testing.assert_allclose(second.predict(GRID), first.predict(GRID), rtol=1e-7, atol=1e-7)
    assert torch.equal(state, torch.get_rng_state())


def test_exhausted_time_budget_still_gives_a_model(monkeypatch):
    clock = iter(range(10**6))
    monkeypatch.setattr(time, "perf_counter", lambda: next(clock))
    model = mfop.fit_table(*create_tables(), seconds=0.5)
    assert len(model.mixtures[0].members) <= 2
    assert np.isfinite(model.predict(GRID)).all()
