"""The paper's three problems and their exact solutions."""

import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp

from mfop.equations import Advection, Eikonal, Euler
from mfop.models.physics.terms import TermEvaluator


def create_finite_difference_solution(function, step=1e-5):
    """Central differences of function(points (n, 2)) -> (cases, n[, channels])."""

    def evaluate_solution(points, orders):
        def evaluate_shifted(shift):
            values = [function(case_points + shift) for case_points in points.numpy()]
            if len(values) == 1:
                return torch.tensor(np.atleast_3d(values[0]))
            return torch.tensor(np.atleast_3d([rows[case] for case, rows in enumerate(values)]))

        parts = {(): evaluate_shifted(0)}
        for axis, shift in enumerate(step * np.eye(2)):
            parts[(axis,)] = (evaluate_shifted(shift) - evaluate_shifted(-shift)) / (2 * step)
        return parts

    return evaluate_solution


def evaluate_terms(equation, function):
    """The absolute residuals and the conditions of the candidate `function(inputs, points)`."""
    rng = np.random.default_rng(0)
    terms = TermEvaluator(equation)
    inputs = equation.sample(5, rng)
    points = torch.lerp(*terms.bounds, torch.tensor(rng.uniform(0.01, 0.99, (1, 200, 2))))
    candidate = create_finite_difference_solution(lambda points: function(inputs, points))
    arguments = candidate, torch.tensor(inputs), points
    return terms.evaluate_residuals(*arguments).abs(), terms.evaluate_conditions(*arguments)


@pytest.mark.parametrize(
    ("equation", "tolerance"), [(Advection(), 3e-3), (Euler(), 1e-6), (Eikonal(), 1e-6)]
)
def test_residuals_and_conditions_vanish_on_the_exact_solution(equation, tolerance):
    residuals, conditions = evaluate_terms(equation, equation.exact)
    # The quantile excludes the few stencils that cross a kink.
    assert residuals.quantile(0.99) < tolerance
    assert max(term.abs().max() for term in conditions.values()) < 1e-9


def test_euler_residual_is_the_conservative_form():
    inputs = np.array([[2.0], [3.0]])
    points = np.random.default_rng(0).random((9, 2))

    def compute_state(points):
        x, t = points.T
        return np.stack(np.broadcast_arrays(inputs + np.sin(x - t), x * t, 1 + x**2 + t), -1)

    def compute_fluxes(points):
        """The fluxes along x, and those along t, which are the conserved quantities."""
        rho, u, p = np.moveaxis(compute_state(points), -1, 0)
        energy = p / 0.4 + rho * u**2 / 2
        return np.array([[rho * u, rho * u**2 + p, u * (energy + p)], [rho, rho * u, energy]])

    expected = sum(
        (compute_fluxes(points + shift) - compute_fluxes(points - shift))[axis] / 2e-5
        for axis, shift in enumerate(1e-5 * np.eye(2))
    )
    candidate = create_finite_difference_solution(compute_state)
    arguments = candidate, torch.tensor(inputs), torch.tensor(points)[None]
    actual = TermEvaluator(Euler()).evaluate_residuals(*arguments)
    np.testing.assert_allclose(actual, expected, atol=1e-7)


def test_euler_residual_vanishes_on_a_smooth_density_wave():
    def compute_wave(inputs, points):
        density = inputs + np.sin(9 * (points[:, 0] - 0.1 * points[:, 1]))
        return np.stack(np.broadcast_arrays(density, 0.1, 1.0), -1)

    residuals, _ = evaluate_terms(Euler(), compute_wave)
    assert residuals.max() < 1e-7


@pytest.mark.parametrize("transform", [np.negative, np.abs, lambda s: -np.abs(s)])
def test_eikonal_conditions_reject_the_other_solutions(transform):
    residuals, conditions = evaluate_terms(
        Eikonal(), lambda inputs, points: transform(Eikonal().exact(inputs, points))
    )
    assert residuals.quantile(0.99) < 1e-6
    assert conditions["concave"].max() > 0.05


def test_advection_solution_matches_integrated_characteristics():
    speed = Advection().sample(1, np.random.default_rng(3))
    sensors = np.linspace(0, 1, 100)

    def get_velocity(t, x):
        return np.interp(x, sensors, speed[0])

    def trace_characteristic(x, start, end):
        return [solve_ivp(get_velocity, (start, end), [x], rtol=1e-9, atol=1e-10).y[0, -1], end]

    points = np.array([trace_characteristic(0.2, 0, 0.1), trace_characteristic(0, 0.6, 0.75)])
    actual = Advection().exact(speed, points)
    np.testing.assert_allclose(actual[0], np.sin(np.pi * np.array([0.2, 0.3])), atol=1e-5)
