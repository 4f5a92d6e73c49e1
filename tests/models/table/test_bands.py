"""Predictions where there are no rows: new batches, other signs, and inputs beyond the data."""

import numpy as np
import pandas as pd
import pytest

import mfop

both_methods = pytest.mark.parametrize("method", ["kriging", "mufinn"])
FUNCTIONS = [
    lambda x: np.sin(3 * x + 3),
    lambda x: np.arctan(3 * x),
    lambda x: np.cosh(x),
    lambda x: x * np.exp(-x),
    lambda x: np.log(1 + x**2),
    lambda x: 2 + np.cos(1.5 * x) + 0.3 * x,
    lambda x: 1 / (1 + np.exp(4 - 3 * x)),
]


def find_covered_rows(model, x, expected):
    mean, std = model.predict(x, return_std=True)
    return np.abs(mean - expected) <= 1.645 * std


@pytest.mark.parametrize(("batch_count", "offset_std", "seed_count"), [(4, 1.0, 16), (6, 3.0, 6)])
def test_band_covers_a_held_out_batch(batch_count, offset_std, seed_count):
    batches = np.repeat(range(batch_count), 6)
    x = np.c_[np.tile(np.linspace(10, 60, 6), batch_count), 300 + 20 * batches]
    is_covered = []
    for seed in range(seed_count):
        rng = np.random.default_rng(seed)
        y = 50 + x @ [-0.05, 0.1] + rng.normal(0, offset_std, batch_count)[batches]
        y += rng.normal(0, 0.03, len(y))
        is_test = batches == seed % batch_count
        model = mfop.fit_table((x[~is_test], y[~is_test]))
        is_covered.append(find_covered_rows(model, x[is_test], y[is_test]))
    assert np.mean(is_covered) >= 0.85
    # On a measured batch, the offset is known.
    assert model.predict(x[~is_test] + [1, 0], return_std=True)[1].max() < 0.3


def test_band_is_narrow_between_curves_without_offsets():
    x = np.array([[t, level] for t in range(1, 7) for level in range(1, 9)], dtype=float)
    y = x @ [1, 2] + np.random.default_rng(0).normal(0, 0.02, len(x))
    assert mfop.fit_table((x, y)).predict([[3.5, 4.5]], return_std=True)[1] < 0.1


def test_band_is_narrow_between_the_levels_of_a_simulated_grid():
    x = np.array([[a, b] for a in np.linspace(0, 1, 6) for b in np.linspace(0, 1, 5)])
    model = mfop.fit_table((x, np.sin(3 * x.sum(1))))
    assert model.predict([[0.5, 0.4]], return_std=True)[1] < 0.01


@pytest.mark.parametrize("kind", ["exact", "noisy", "low table"])
def test_band_covers_one_and_two_ranges_beyond_the_data(kind):
    rng = np.random.default_rng(0)
    x, x_low, x_new = np.linspace(0, 1, 10), np.linspace(0, 1, 17), np.array([-2, -1, 2, 3.0])
    is_covered = []
    for function in FUNCTIONS:
        y = 2 * function(x) + 1
        if kind == "noisy":
            y += rng.normal(0, 0.02 * y.std(), len(y))
        model = mfop.fit_table((x, y), (x_low, function(x_low)) if kind == "low table" else None)
        is_covered.append(find_covered_rows(model, x_new, 2 * function(x_new) + 1))
        assert model.predict([1.02], return_std=True)[1] < 0.1 * y.std()
    assert np.mean(is_covered) >= 0.85


def test_band_covers_beyond_the_table_of_a_low_function():
    x, x_new = np.linspace(1, 2, 6), np.array([-1, 0, 2.4, 3, 3.5, 5])
    model = mfop.fit_table((x, 2 * np.sin(3 * x) + 1), low=lambda x: np.sin(3 * x))
    assert find_covered_rows(model, x_new, 2 * np.sin(3 * x_new) + 1).all()
    assert model.predict([2.4]) == pytest.approx(2 * np.sin(7.2) + 1, abs=1e-3)


@pytest.mark.parametrize("low", [None, lambda x: x[:, 0] ** 2])
def test_mufinn_refuses_far_extrapolation(low, tmp_path):
    table = pd.DataFrame({"speed": np.linspace(1, 2, 6)})
    mfop.fit_table((table, table.speed**2), low, method="mufinn", steps=2).save(tmp_path / "model")
    model = mfop.load(tmp_path / "model")
    assert np.isfinite(model.predict([0.5, 2.5])).all()
    for speed in (0.0, 3.0):
        with pytest.raises(ValueError, match="'speed' only from 0.4 to 2.6.*kriging"):
            model.predict([speed])


def test_mufinn_predicts_wherever_a_low_table_has_rows():
    x = np.linspace(0, 1, 6)
    model = mfop.fit_table((x, x**2), (4 * x, 16 * x**2), method="mufinn", steps=2)
    assert np.isfinite(model.predict([4.0]))


@both_methods
@pytest.mark.parametrize("sign", [1, -1])
def test_predictions_keep_the_sign_of_the_table(method, sign):
    x, x_new = np.linspace(0, 1, 10), np.linspace(-0.5, 1.5, 201)
    y = sign * np.c_[1.05 - x, np.maximum(0.4 - x, 0.01), x - 0.5]
    model = mfop.fit_table((x, y), method=method, steps=200 if method == "mufinn" else None)
    predicted = sign * model.predict(x_new)
    assert (predicted[:, :2] > 0).all()
    assert predicted[0, 2] < -0.5
    np.testing.assert_allclose(model.predict(x), y, atol=0.03)


def test_positive_values_far_below_the_smallest_row_are_exact():
    x, x_new = np.array([-2, -1.5, -1, 1, 1.5, 2, 3]), np.array([0.2, 0.5])
    np.testing.assert_allclose(mfop.fit_table((x, x**2)).predict(x_new), x_new**2, atol=1e-3)


def test_band_contains_a_trend_that_crosses_zero():
    x, x_new = np.linspace(0, 1, 10), np.linspace(1, 1.5, 51)
    model = mfop.fit_table((x, 1.1 - x))
    assert find_covered_rows(model, x_new, 1.1 - x_new).all()
    x_new = np.linspace(1.095, 1.105, 1001)
    slopes = np.diff(model.predict(x_new)) / np.diff(x_new)
    assert np.abs(np.diff(slopes)).max() < 0.02


def create_gas_tables():
    """Measured densities at 1 bar only, and biased ones from 1 to 6 bar."""
    low_x = np.random.default_rng(0).uniform([280, 1e5], [400, 6e5], (30, 2))
    x = pd.DataFrame({"temperature": np.linspace(280, 400, 8), "pressure": 1e5})
    return (x, x.pressure / (287 * x.temperature)), (low_x, low_x[:, 1] / (310 * low_x[:, 0]))


@both_methods
@pytest.mark.parametrize("low", [None, lambda x: x[:, 1] / x[:, 0]])
def test_other_value_of_a_constant_input_is_refused(method, low):
    model = mfop.fit_table(create_gas_tables()[0], low, method=method, steps=2)
    with pytest.raises(ValueError, match="'pressure' was 100000"):
        model.predict([[300, 5e5]])


@pytest.mark.parametrize("low_unit", [1, 1000])
def test_low_fidelity_supplies_an_input_that_is_constant_at_high(low_unit):
    high, (low_x, low_y) = create_gas_tables()
    model = mfop.fit_table(high, (low_x, low_unit * low_y))
    x_new = np.array([[300, 1.5e5], [300, 5e5]])
    assert find_covered_rows(model, x_new, x_new[:, 1] / (287 * 300)).all()
    np.testing.assert_array_equal(model.input_ranges, [[280, 1e5], [400, low_x[:, 1].max()]])


def test_mufinn_refuses_an_input_that_is_constant_at_high():
    model = mfop.fit_table(*create_gas_tables(), method="mufinn", steps=2)
    with pytest.raises(ValueError, match="'pressure' was 100000"):
        model.predict([[300, 5e5]])


def test_three_positive_rows_do_not_hide_the_sign_change_of_the_low_fidelity():
    low_x = np.linspace(0, 1, 30)
    x = np.array([0.1, 0.2, 0.4])
    model = mfop.fit_table((x, 2 * np.sin(6 * x)), low=(low_x, np.sin(6 * low_x)))
    assert model.predict([0.8]) == pytest.approx(2 * np.sin(4.8), rel=0.05)
