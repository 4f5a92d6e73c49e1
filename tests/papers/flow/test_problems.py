"""The Burgers and Darcy solvers against exact solutions."""

import numpy as np
from scipy.special import ive

from mfop.papers.flow.problems import solve_burgers, solve_darcy, solve_darcy_pressure


def compute_cole_hopf_solution(t, x, viscosity):
    """Burgers' equation from u = sin πx, as a ratio of Fourier series."""
    wavenumbers = np.arange(1, 80)[:, None, None]
    bessel_argument = 1 / (2 * np.pi * viscosity)
    decay = np.exp(-viscosity * (wavenumbers * np.pi) ** 2 * t[:, None])
    coefficients = ive(wavenumbers, bessel_argument) * decay
    phases = wavenumbers * np.pi * x
    numerator = 4 * np.pi * viscosity * (wavenumbers * coefficients * np.sin(phases)).sum(0)
    denominator = ive(0, bessel_argument) + 2 * (coefficients * np.cos(phases)).sum(0)
    return numerator / denominator


def test_burgers_converges_to_the_cole_hopf_solution():
    viscosity = 0.02
    errors = []
    for cell_count in (64, 128):
        fields = solve_burgers(np.array([[1.0, 0.0, viscosity]]), cell_count)
        expected = compute_cole_hopf_solution(fields.axes["t"], fields.axes["x"], viscosity)
        errors.append(np.abs(fields.values[0] - expected).max())
    assert errors[1] < min(errors[0] / 3.5, 5e-3)


def test_darcy_converges_to_a_manufactured_solution():
    errors = []
    for cell_count in (16, 32):
        x = (np.arange(cell_count) + 0.5) / cell_count
        y = x[:, None]
        expected = np.sin(np.pi * y) * np.sin(np.pi * x)
        x_derivative = np.pi * np.sin(np.pi * y) * np.cos(np.pi * x)
        log_permeability = np.tile(2 * x, (cell_count, 1))
        source = np.exp(log_permeability) * (2 * np.pi**2 * expected - 2 * x_derivative)
        errors.append(np.abs(solve_darcy_pressure(log_permeability, source) - expected).max())
    assert errors[1] < min(errors[0] / 3.5, 3e-3)


def test_log_permeability_has_unit_variance():
    inputs = solve_darcy(np.eye(64), 2).inputs
    assert abs(np.square(inputs).sum(0).mean() - 1) < 1e-6
