"""Detail that a random sample of the rows cannot distinguish from noise."""

import numpy as np
import pytest

import mfop


def compute_checkerboard(x):
    return np.sin(25 * x[:, 0]) * np.cos(24 * x[:, 1]) + 2 * x[:, 0]


def compute_fine_checkerboard(x):
    return np.sin(45 * x[:, 0]) * np.cos(40 * x[:, 1]) + x[:, 0]


def compute_ripple(x):
    return 3 * x[:, 1] ** 2 + 0.2 * np.sin(50 * x[:, 0] - 20 * x[:, 1])


@pytest.mark.parametrize(
    ("function", "row_count", "seed"),
    [
        (compute_checkerboard, 850, 0),
        (compute_checkerboard, 850, 3),
        (compute_fine_checkerboard, 1500, 0),
        (compute_fine_checkerboard, 1501, 1),
        (compute_fine_checkerboard, 4000, 2),
        (compute_ripple, 1200, 3),
    ],
)
def test_short_length_scale_is_found(function, row_count, seed):
    x = np.random.default_rng(6).random((row_count + 200, 2))
    x, x_new = np.split(x, [row_count])
    mean, std = mfop.fit_table((x, function(x)), seed=seed).predict(x_new, return_std=True)
    errors = mean - function(x_new)
    assert np.sqrt(np.mean(errors**2)) < 0.02
    assert np.mean(np.abs(errors) < 1.645 * std) > 0.85


@pytest.mark.parametrize("seed", [12, 14])  # The first search finds noise, or a false exact fit.
def test_short_length_scales_are_found_beside_a_long_one(seed):
    x = np.random.default_rng(seed).random((1500, 3))
    y = np.sin(30 * x[:, 0]) * np.cos(28 * x[:, 2]) + x[:, 1]
    x = 7 * x + 2
    model = mfop.fit_table((x[:1200], y[:1200]), seed=seed)
    assert np.std(model.predict(x[1200:]) - y[1200:]) < 0.02


@pytest.mark.parametrize("row_count", [600, 1600])
def test_band_covers_detail_that_a_short_search_misses(row_count):
    x = np.random.default_rng(3).random((row_count + 300, 2))
    x, x_new = np.split(x, [row_count])
    model = mfop.fit_table((x, compute_fine_checkerboard(x)), seconds=1e-3)
    mean, std = model.predict(x_new, return_std=True)
    assert np.mean(np.abs(mean - compute_fine_checkerboard(x_new)) < 1.645 * std) > 0.85


@pytest.mark.parametrize(("row_count", "frequency"), [(100, 60), (500, 300)])
def test_short_length_scale_is_separated_from_noise(row_count, frequency):
    rng = np.random.default_rng(1)
    x, x_new = np.linspace(0, 1, row_count), rng.random(200)
    model = mfop.fit_table((x, np.cos(frequency * x) + rng.normal(0, 0.05, row_count)))
    assert np.std(model.predict(x_new) - np.cos(frequency * x_new)) < 0.05


def test_short_length_scale_of_the_low_fidelity_is_found():
    x_low, x, x_new = np.split(np.random.default_rng(2).random((1115, 2)), [1000, 1015])
    high = (x, 2 * compute_ripple(x) + 1)
    model = mfop.fit_table(high, (x_low, compute_ripple(x_low)))
    assert np.std(model.predict(x_new) - 2 * compute_ripple(x_new)) < 0.05
