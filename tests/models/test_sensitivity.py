"""Sobol indices and main effects against their exact values."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import qmc

import mfop
from mfop.models.sensitivity import compute_main_effects, compute_sobol_indices

# The Ishigami function's terms of variance: x1 alone, x2 alone, and x1 with x3.
A, B = 7, 0.1
SLOPE = 1 + B * np.pi**4 / 5
VARIANCES = np.array([SLOPE**2 / 2, A**2 / 8, 8 * B**2 * np.pi**8 / 225])
SHARES = VARIANCES / VARIANCES.sum()
FIRST_ORDER = [SHARES[0], SHARES[1], 0]
TOTAL_ORDER = [SHARES[0] + SHARES[2], SHARES[1], SHARES[2]]
MAIN_EFFECTS = [
    lambda x: A / 2 + SLOPE * np.sin(x),
    lambda x: A * np.sin(x) ** 2,
    lambda x: np.full(len(x), A / 2),
]
RANGES = np.pi * np.array([[-1.0] * 3, [1.0] * 3])


def compute_ishigami(rows):
    x1, x2, x3 = np.asarray(rows).T
    return np.sin(x1) * (1 + B * x3**4) + A * np.sin(x2) ** 2


def predict_exactly(rows, return_std=False, include_noise=True):
    values = compute_ishigami(rows)
    return (values, 0 * values) if return_std else values


EXACT_MODEL = SimpleNamespace(input_names=None, input_ranges=RANGES, predict=predict_exactly)


@pytest.fixture(scope="module")
def fitted_model():
    x = qmc.scale(qmc.Sobol(3, rng=0).random(128), *RANGES)
    return mfop.fit_table((x, compute_ishigami(x)), steps=20)


def compute_effect_errors(effects):
    expected = [
        MAIN_EFFECTS[column](rows.value.to_numpy(float))
        for column, rows in effects.groupby("input")
    ]
    return np.abs(effects["mean"] - np.concatenate(expected))


def test_the_indices_and_effects_of_the_function_itself_are_exact():
    indices = compute_sobol_indices(EXACT_MODEL, sample_count=2**14)
    np.testing.assert_allclose(indices.first_order, FIRST_ORDER, atol=0.005)
    np.testing.assert_allclose(indices.total_order, TOTAL_ORDER, atol=0.005)
    assert compute_effect_errors(compute_main_effects(EXACT_MODEL, sample_count=2**10)).max() < 0.02


def test_a_fit_recovers_the_indices(fitted_model):
    indices = compute_sobol_indices(fitted_model, ranges=RANGES)
    np.testing.assert_allclose(indices.first_order, FIRST_ORDER, atol=0.05)
    np.testing.assert_allclose(indices.total_order, TOTAL_ORDER, atol=0.05)


def test_the_bands_of_a_fit_contain_the_main_effects(fitted_model):
    effects = compute_main_effects(fitted_model, ranges=RANGES)
    assert (compute_effect_errors(effects) < 1.645 * effects["std"]).mean() >= 0.9
    assert effects["std"].median() < 0.1 * np.ptp(effects["mean"])


def test_categories_are_equally_likely_and_a_constant_input_has_no_share():
    x = pd.DataFrame({"load": np.linspace(0, 1, 12), "rig": list("AAB") * 4, "size": 3.0})
    y = np.c_[12**0.5 * x.load + 2 * (x.rig == "B"), x.load]
    model = mfop.fit_table((x, y), steps=5)
    indices = compute_sobol_indices(model)
    assert indices.input.tolist() == ["load", "rig", "size"] * 2
    np.testing.assert_allclose(indices.total_order, [0.5, 0.5, 0, 1, 0, 0], atol=0.02)
    effects = compute_main_effects(model).query("input == 'rig' and output_index == 0")
    assert effects.value.tolist() == ["A", "B"]
    np.testing.assert_allclose(effects["mean"], [3**0.5, 2 + 3**0.5], atol=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ranges": RANGES[::-1]}, "lower bounds first"),
        ({"ranges": RANGES.T}, r"shape \(2, 3\)"),
        ({"sample_count": 100}, "power of two"),
    ],
)
def test_invalid_arguments_are_refused(options, message):
    for function in compute_sobol_indices, compute_main_effects:
        with pytest.raises(ValueError, match=message):
            function(EXACT_MODEL, **options)
