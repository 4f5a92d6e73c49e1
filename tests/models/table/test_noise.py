"""Known noise for each row, and the band of the noise-free value."""

import numpy as np
import pandas as pd
import pytest

import mfop
from mfop.models.table.rows import Rows
from mfop.models.table.transforms import Link

GRID = np.linspace(0, 1, 101)


def compute_rmse(model, function):
    return np.sqrt(np.mean((model.predict(GRID) - function(GRID)) ** 2))


@pytest.mark.parametrize("function", [lambda x: np.sin(6 * x), lambda x: np.exp(4 * x - 4)])
@pytest.mark.parametrize("noisy_count", [12, 150])
def test_noisy_rows_do_not_increase_the_error(function, noisy_count):
    rng = np.random.default_rng(0)
    x = np.append(np.linspace(0, 1, 8), rng.random(noisy_count))
    stds = np.repeat([0.003, 1.0], [8, noisy_count])
    y = rng.normal(function(x), stds)
    precise_only = mfop.fit_table((x[:8], y[:8]), noise_std=0.003, steps=20)
    model = mfop.fit_table((x, y), noise_std=stds, steps=20)
    assert compute_rmse(model, function) < 1.3 * compute_rmse(precise_only, function)


def test_noisy_rows_inform_where_there_are_no_others():
    rng = np.random.default_rng(0)
    x = np.append(np.linspace(0, 0.4, 6), np.linspace(0.5, 1, 30))
    stds = np.repeat([0.0, 0.2], [6, 30])
    model = mfop.fit_table((x, rng.normal(np.sin(9 * x), stds)), noise_std=stds)
    assert compute_rmse(model, lambda x: np.sin(9 * x)) < 0.1
    np.testing.assert_allclose(model.predict(x[:6]), np.sin(9 * x[:6]), atol=2e-3)


@pytest.mark.parametrize("noise_std", [None, 0.1])
def test_band_of_the_noise_free_value_is_narrower_and_covers_it(noise_std):
    is_covered = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x = rng.random(40)
        model = mfop.fit_table((x, rng.normal(np.sin(5 * x), 0.1)), noise_std=noise_std, steps=15)
        mean, std = model.predict(GRID, return_std=True, include_noise=False)
        assert np.median(std) < 0.06
        assert 0.08 < np.median(model.predict(GRID, return_std=True)[1]) < 0.15
        is_covered.append(np.abs(mean - np.sin(5 * GRID)) < 1.645 * std)
    assert np.mean(is_covered) > 0.8


def test_understated_noise_is_corrected():
    rng = np.random.default_rng(0)
    x = rng.random(40)
    model = mfop.fit_table((x, rng.normal(np.sin(5 * x), 0.1)), noise_std=0.01, steps=20)
    assert np.median(model.predict(GRID, return_std=True)[1]) > 0.07


def test_repeats_are_weighted_by_their_precision():
    x = np.array([[0.0], [0], [1], [1], [2], [2]])
    y = np.array([1.0, 2, 0, 10, 3, 3])
    averages = Rows.from_table(x, y, np.array([1.0, 2, 1, 1, 1, 1])).average_repeats(Link())
    np.testing.assert_allclose(averages.means, [1.2, 5, 3])
    # The second pair contradicts its stated noise, and the third is one row twice.
    np.testing.assert_allclose(averages.known_variances, [0.8, 25, 1])


def test_each_output_has_its_own_noise():
    x = GRID[::10]
    y = pd.DataFrame({"lift": x, "drag": -x})
    stds = pd.DataFrame({"drag": np.full(11, 0.3), "lift": 0.01})
    std = mfop.fit_table((x, y), noise_std=stds, steps=5).predict([0.5], return_std=True)[1]
    np.testing.assert_allclose(std, [[0.01, 0.3]], rtol=0.3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise_std": -1}, "0 or more"),
        ({"noise_std": [1, 1, np.nan, 1]}, "got nan in row 2"),
        ({"noise_std": [1, 1]}, r"shape \(4,\)"),
        ({"noise_std": pd.Series(1.0, index=[3, 2, 1, 0])}, r"noise_std.loc\[x.index\]"),
        ({"noise_std": 1, "method": "mufinn"}, "noise_std.*kriging"),
    ],
)
def test_invalid_noise_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        mfop.fit_table((pd.Series(GRID[:4]), GRID[:4]), **options)
