"""The trend models, on data generated from the paper's equations."""

from itertools import product

import numpy as np
import pytest

from mfop.flame import trends
from mfop.papers.flame import trend_variants
from mfop.papers.flame.holdouts import load_folds

GEOMETRY_FITTERS = [trends.log_quadratic, trend_variants.fit_single_regression]


def compute_linear_radius(time, pressure):
    return (3 - np.log(pressure)) * time + 0.1 + 0.02 * np.log(pressure)


def compute_linear_velocity(radius, intensity):
    slope = 1 - 0.4 * intensity + intensity**2
    intercept = 0.5 + 2 * intensity - 0.1 * intensity**2
    return slope * radius + intercept


def compute_geometry(x, corrections=0.0):
    """Eqs. 8-11 for two outputs, with every term. `corrections` is delta, as (rows, 3, 2)."""
    time, intensity = x[:, :2].T
    ratio = x[:, 2] if x.shape[1] > 2 else np.full_like(time, 0.5)
    terms = [np.ones_like(time), intensity, ratio, intensity**2, intensity * ratio, ratio**2]
    weights = np.random.default_rng(0).uniform(0.02, 0.1, size=(6, 3, 2))
    coefficients = np.einsum("tn,tic->nic", terms, weights) + corrections
    powers = np.log(time)[:, None] ** [0, 1, 2]
    return np.exp(np.einsum("ni,nic->nc", powers, coefficients))


@pytest.mark.parametrize(
    ("key", "fit_trend", "compute_target"),
    [
        ("quiescent 1 and 7 bar", trends.linear_in_time, compute_linear_radius),
        ("V extrapolation", trends.linear_in_radius, compute_linear_velocity),
    ],
)
def test_a_linear_trend_extrapolates_data_of_its_own_form(key, fit_trend, compute_target):
    (fold,) = load_folds(key)
    y = compute_target(*fold.x.T)
    trend = fit_trend(fold.x[~fold.is_held_out], y[~fold.is_held_out])
    np.testing.assert_allclose(trend(fold.x), y, rtol=1e-7)


@pytest.mark.parametrize("fit_trend", GEOMETRY_FITTERS)
def test_every_term_is_recovered_when_the_conditions_are_crossed(fit_trend):
    def compute_target(x):
        corrections = np.outer(x[:, 3] / 3000 + 0.05 * np.log(x[:, 4]), [1, -2, 0.5])
        return compute_geometry(x, corrections[:, :, None])

    levels = [[0.01, 0.02, 0.04, 0.05], [0, 0.5, 1.5], [0.7, 0.9, 1.2], [300, 365], [1, 5]]
    x = np.array(list(product(*levels)))
    x_new = np.array([[0.08, 2.5, 1.4, 400, 10], [0.03, 1.0, 0.8, 330, 2]])
    trend = fit_trend(x, compute_target(x))
    np.testing.assert_allclose(trend(x_new), compute_target(x_new), rtol=1e-7)


@pytest.mark.parametrize("fit_trend", GEOMETRY_FITTERS)
def test_four_confounded_cases_determine_a_new_intensity_for_any_correction(fit_trend):
    (fold,) = load_folds("methane extrapolation")
    _, case_indices = np.unique(fold.x[:, 3:], axis=0, return_inverse=True)
    corrections = np.random.default_rng(1).normal(0, 0.1, size=(4, 3, 2))
    y = compute_geometry(fold.x, corrections[case_indices])
    trend = fit_trend(fold.x[~fold.is_held_out], y[~fold.is_held_out])
    np.testing.assert_allclose(trend(fold.x), y, rtol=1e-7)


def test_the_first_stage_recovers_a_hydrogen_case_from_intensity_alone():
    fold = load_folds("hydrogen extrapolation")[0]
    y = compute_geometry(fold.x)
    trend = trends.log_quadratic(fold.x[~fold.is_held_out], y[~fold.is_held_out])
    np.testing.assert_allclose(trend(fold.x), y, rtol=1e-7)


def test_the_per_case_variant_recovers_a_polynomial_in_log_intensity_for_each_case():
    (fold,) = load_folds("methane extrapolation")
    time, intensity, _, _, pressure = fold.x.T
    y = compute_geometry(np.column_stack([time, pressure * np.log(intensity)]))
    trend = trend_variants.fit_per_case_trend(fold.x[~fold.is_held_out], y[~fold.is_held_out])
    np.testing.assert_allclose(trend(fold.x), y, rtol=1e-7)
    assert np.isnan(trend(np.array([[0.01, 1, 1.0, 300, 1]]))).all()


def test_the_prediction_of_a_confounded_case_does_not_depend_on_units():
    (fold,) = load_folds("methane case II")
    x, y = fold.training_samples
    scales = np.array([1e3, 100, 10, 1.8, 1e5])
    expected = trends.log_quadratic(x, y)(fold.x)
    np.testing.assert_allclose(trends.log_quadratic(x * scales, y)(fold.x * scales), expected)


def test_two_levels_give_a_straight_line_and_a_constant_input_has_no_effect():
    conditions = [(0.5, 0.7), (1.0, 0.7), (2.0, 0.7), (0.5, 0.9), (1.0, 0.9)]
    x = np.array([[time, *pair, 300.1] for time in (1, 2, 3) for pair in conditions])
    trend = trends.log_quadratic(x, np.exp(x[:, 2]))
    np.testing.assert_allclose(trend([[2, 1, 1.3, 300.1], [2, 1, 1.3, 400]]), np.exp(1.3))


def test_the_campaign_does_not_have_the_form_of_the_trend():
    (fold,) = load_folds("methane training", seed=None)
    relative_errors = np.abs(fold.compute_low_fidelity().y / fold.y - 1)
    assert relative_errors[:, 0].mean() > 0.05


def test_a_logarithmic_trend_rejects_time_zero():
    with pytest.raises(ValueError, match="above zero"):
        trends.log_quadratic([[0, 1], [1, 1], [2, 1]], [1, 2, 3])
