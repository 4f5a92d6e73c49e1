"""The objective, the posterior and the mixture against independent computations."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal, norm

import mfop
from mfop.models.table import process as process_module
from mfop.models.table.candidates import Form, find_curve_columns, list_candidates
from mfop.models.table.kernels import Hyperparameters
from mfop.models.table.mixture import BAND_INFLATION, Mixture
from mfop.models.table.process import condition_process
from mfop.models.table.rows import Rows
from mfop.models.table.search import Search, is_least_squares_fit


@pytest.fixture(scope="module")
def rows():
    """Noisy curves, each measured twice."""
    x = np.array([[t, level] for level in (1, 2, 4) for t in (1, 2, 3, 5)] * 2, dtype=float)
    return Rows.from_table(x, x.prod(1) * np.random.default_rng(0).lognormal(0, 0.1, len(x)))


@pytest.fixture(scope="module")
def candidate(rows):
    """A candidate with every term."""
    rng = np.random.default_rng(0)
    x_low = rng.uniform(1, 5, (9, 2))
    low = Search(rng, 5).fit_process(Rows.from_table(x_low, x_low.sum(1) ** 1.3))
    return next(
        candidate
        for candidate in list_candidates(rows, low, find_curve_columns(rows.x))
        if candidate.form is Form.NOISY and candidate.structure.low_is_input
    )


def test_objective_gradient_matches_finite_differences(rows, candidate):
    objective = candidate.create_objective(rows)
    vector = objective.prior.mean + objective.prior.std * np.random.default_rng(1).normal(0, 0.4)
    is_free = objective.prior.std > 0.01
    expected = approx_fprime(vector, lambda point: objective(point)[0], 1e-6)
    gradient = objective(vector)[1]
    np.testing.assert_allclose(gradient[is_free], expected[is_free], atol=2e-3, rtol=1e-3)


def test_averaging_repeats_keeps_the_likelihood_of_every_row(rows, candidate):
    objective = candidate.create_objective(rows)
    objective.prior = objective.prior._replace(std=1e9)  # A flat prior.
    structure = candidate.structure

    def compute_difference(vector):
        process = condition_process(structure, Hyperparameters.from_vector(vector, 3), rows, None)
        features = structure.compute_features(rows.x[rows.index])
        covariance = process.compute_covariance(features, features)
        covariance += process.noise_variance * np.eye(len(rows.y))
        log_likelihood = multivariate_normal(cov=covariance).logpdf(structure.link(rows.y))
        return objective(vector)[0] + log_likelihood

    first, second = (compute_difference(objective.prior.mean + shift) for shift in (0.7, 1.5))
    assert first == pytest.approx(second, abs=1e-5)


def test_inducing_points_agree_with_the_exact_posterior(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.random((300, 1))
    rows = Rows.from_table(x, np.sin(6 * x[:, 0]) + 0.1 * rng.normal(size=300))
    exact = Search(rng, 20).fit_process(rows)
    monkeypatch.setattr(process_module, "MAX_EXACT_ROWS", 100)
    monkeypatch.setattr(process_module, "INDUCING_POINT_COUNT", 60)
    sparse = condition_process(exact.structure, exact.hyperparameters, rows, rng)
    assert len(sparse.centres) == 60
    np.testing.assert_allclose(sparse.predict_latent(x, {}), exact.predict_latent(x, {}), atol=2e-3)


def test_shared_cache_does_not_change_predictions():
    x = np.random.default_rng(0).random((9, 2))
    model = mfop.fit_table((x, 1 + x.prod(1) ** 2), low=lambda x: 2 + x.prod(1))
    members = model.mixtures[0].members
    cache = {}
    for member in members:
        expected = member.predict_latent(x / 2, {})
        np.testing.assert_array_equal(member.predict_latent(x / 2, cache), expected)
    assert 1 < len(cache) < len(members)


def test_trend_fitted_to_the_same_rows_is_detected():
    x = np.linspace(1, 2, 20)
    y = x**2 + 0.05 * np.random.default_rng(0).normal(size=20)
    assert is_least_squares_fit(np.polyval(np.polyfit(x, y, 2), x), y)
    assert not is_least_squares_fit(0.9 * x**2, y)


def test_mixture_of_one_normal_member_has_its_mean_and_std():
    rng = np.random.default_rng(0)
    x = rng.random((20, 1))
    member = Search(rng, 20).fit_process(Rows.from_table(x, x[:, 0] - rng.normal(0.5, 0.1, 20)))
    mean, std = member.predict_latent(x, {})
    link = member.structure.link
    expected = np.c_[link.inverse_transform(mean), link.scale * std * (1 + BAND_INFLATION / 20)]
    actual = Mixture([member], [1.0]).predict(x, return_std=True)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-14)


def test_mixture_median_halves_the_probability(rows):
    mixture = mfop.fit_table((rows.x[rows.index], rows.y)).mixtures[0]
    x = rows.x + 0.1
    median = mixture.predict(x, return_std=False)[:, 0]
    probabilities = [
        norm.cdf(member.structure.link(median), *member.predict_latent(x, {}))
        for member in mixture.members
    ]
    np.testing.assert_allclose(np.dot(mixture.weights, probabilities), 0.5, rtol=0, atol=1e-12)


def test_diverging_logarithmic_member_loses_its_weight():
    x = np.linspace(1, 2, 8)[:, None]
    model = mfop.fit_table((x, x[:, 0] ** 3))
    best = model.mixtures[0].members[0]
    link = best.structure.link
    structure = replace(best.structure, link=replace(link, shift=link.shift + 9))
    diverging = replace(best, structure=structure)
    x_new = np.array([[1.5], [2.1]])
    assert link.log_unit
    assert diverging.predict_median(x_new).min() > 1e4
    model.mixtures = [Mixture([best, diverging], [0.2, 0.8])]
    assert model.predict(x_new) == pytest.approx([1.5**3, 2.1**3], rel=0.05)
