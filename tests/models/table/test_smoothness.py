"""Finite differences of `predict` at SciPy's default step, and optimisation through it."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize

import mfop

pytestmark = pytest.mark.skipif(
    np.finfo(np.longdouble).eps == np.finfo(float).eps,
    reason="this platform has no extended precision",
)
MINIMUM = np.array([0.3, 0.6])


def compute_bowl(x):
    return np.cosh(2 * (x - MINIMUM)).prod(axis=-1)


@pytest.fixture(scope="module", params=["no low", "low table", "low function"])
def model_and_inputs(request):
    """A fit to noise-free data, whose covariance is nearly singular."""
    rng = np.random.default_rng(0)
    x, x_low = rng.random((30, 2)), rng.random((60, 2))

    def compute_low(points):
        return 0.8 * compute_bowl(points) + 0.3 * points[:, 0]

    lows = {"no low": None, "low table": (x_low, compute_low(x_low)), "low function": compute_low}
    return mfop.fit_table((x, compute_bowl(x)), lows[request.param]), x


def test_forward_differences_match_the_exact_gradient(model_and_inputs):
    model, x = model_and_inputs
    interior = np.random.default_rng(1).uniform(0.2, 0.8, (5, 2))
    nearest_training_rows = x[np.argsort(np.abs(x - 0.5).max(1))[:3]]
    for point in np.vstack([interior, nearest_training_rows]):
        gradient = approx_fprime(point, lambda row: model.predict(row)[0])
        expected = 2 * np.tanh(2 * (point - MINIMUM)) * compute_bowl(point)
        np.testing.assert_allclose(gradient, expected, atol=5e-3)


def test_prediction_is_linear_over_steps_of_that_size(model_and_inputs):
    model, x = model_and_inputs
    steps = 1.5e-8 * np.arange(12)[:, None]
    for start in ([0.7, 0.2], x[0]):
        slopes = np.diff(model.predict(start + steps * [1, 0])) / 1.5e-8
        np.testing.assert_allclose(slopes, slopes.mean(), rtol=5e-3)


@pytest.mark.parametrize("method", ["BFGS", "L-BFGS-B"])
def test_minimize_finds_the_minimum(model_and_inputs, method):
    model, x = model_and_inputs
    result = minimize(lambda row: model.predict(row)[0], x[0], method=method)
    np.testing.assert_allclose(result.x, MINIMUM, atol=1e-3)
