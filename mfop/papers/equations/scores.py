"""Errors against the exact solutions, on inputs that neither training nor tuning has seen."""

import math
from typing import Literal, Protocol

import numpy as np

from mfop.data.arrays import Array
from mfop.equations.problems import Advection, Eikonal, Euler
from mfop.training.equation import Equation

SolvedEquation = Advection | Eikonal | Euler  # those with an exact solution
Split = Literal["validation", "test"]

BAND_HALF_WIDTH = 0.05  # of Euler's steep region, which is centred on the front
GRID_SIZE = 100
_MIN_RELATIVE_MAGNITUDE = 0.01  # Eq. 15 divides by the solution, so smaller values are excluded
_LATTICE_SIZE = 2584  # two consecutive Fibonacci numbers
_LATTICE_GENERATOR = 1597
_TABLE_5_DENSITIES = (4.4, 5.0)
_EXTREME_DENSITIES = (1.2, 5.4)
_RANDOM_STREAMS = {"test": 2, "validation": 6}


class Predictor(Protocol):
    def predict(self, inputs: Array, points: Array) -> Array: ...


class MeanSolution:
    """A baseline that ignores its input, and predicts the mean solution of 100 other inputs."""

    def __init__(self, equation: SolvedEquation) -> None:
        self.equation = equation
        self.sampled_inputs = equation.sample(100, np.random.default_rng([0, 0, 3]))

    def predict(self, inputs: Array, points: Array) -> Array:
        solutions = self.equation.exact(self.sampled_inputs, points)
        return solutions.mean(axis=0, keepdims=True).repeat(len(inputs), axis=0)


def draw_test_inputs(equation: Equation, case_count: int = 100, split: Split = "test") -> Array:
    """Inputs from a random stream that no seed of `fit_physics` uses."""
    return equation.sample(case_count, np.random.default_rng([0, 0, _RANDOM_STREAMS[split]]))


def create_grid(equation: Equation, size: int = GRID_SIZE) -> Array:
    """(size², 2) uniform points, including the boundary. The first coordinate changes slowest."""
    axes = [np.linspace(*bounds, size) for bounds in equation.domain.values()]
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)


def compute_metrics(predicted: Array, exact: Array, prefix: str = "") -> dict[str, float]:
    """Eqs. 14-17 and the relative L2 error of (cases, points) arrays, averaged over the cases."""
    error = np.abs(predicted - exact)
    magnitude = np.abs(exact)
    relative_error = error / np.maximum(magnitude, _MIN_RELATIVE_MAGNITUDE)
    rmse = np.sqrt((error**2).mean(axis=1))
    metrics_by_case = {
        "mae": error.mean(axis=1),
        "rmae": relative_error.mean(axis=1, where=magnitude > _MIN_RELATIVE_MAGNITUDE),
        "rrmse": rmse / magnitude.mean(axis=1),
        "rmse": rmse,
        "relative_l2": rmse / np.sqrt((exact**2).mean(axis=1)),
    }
    return {prefix + name: float(values.mean()) for name, values in metrics_by_case.items()}


def score_model(
    model: Predictor, equation: SolvedEquation, case_count: int = 100, split: Split = "test"
) -> dict[str, float]:
    """The metrics over the domain and, with the prefix "steep_", over its steep region."""
    inputs = draw_test_inputs(equation, case_count, split)
    if isinstance(equation, Euler):
        return _score_euler(model, equation, inputs)

    points = create_grid(equation)
    predicted = model.predict(inputs, points=points)
    exact = equation.exact(inputs, points)
    if isinstance(equation, Eikonal):
        # The gradient has unit length everywhere, and its curvature is largest at the origin.
        steepness = np.broadcast_to(-np.hypot(*points.T), exact.shape)
    else:
        gradient = np.gradient(exact.reshape(-1, GRID_SIZE, GRID_SIZE), axis=(1, 2))
        steepness = np.hypot(*gradient).reshape(exact.shape)

    steep_count = len(points) // 10
    steep_indices = np.argsort(steepness, kind="stable")[:, -steep_count:]
    steep_predicted = np.take_along_axis(predicted, steep_indices, axis=1)
    steep_exact = np.take_along_axis(exact, steep_indices, axis=1)
    steep_scores = compute_metrics(steep_predicted, steep_exact, "steep_")
    return compute_metrics(predicted, exact) | steep_scores


def _score_euler(model: Predictor, equation: Euler, inputs: Array) -> dict[str, float]:
    """Density errors, on a Fibonacci lattice: it resolves a front that is thinner than a cell."""
    index = np.arange(_LATTICE_SIZE) + 0.5
    x = index / _LATTICE_SIZE
    t = 2 * (index * _LATTICE_GENERATOR / _LATTICE_SIZE % 1)

    points = np.stack([x, t], axis=1)
    predicted = model.predict(inputs, points=points)
    exact = equation.exact(inputs, points)
    scores = compute_metrics(predicted[..., 0], exact[..., 0])
    _, scores["velocity_mae"], scores["pressure_mae"] = np.abs(predicted - exact).mean((0, 1))

    front_position = 0.5 + 0.1 * t
    band_points = np.stack([front_position + BAND_HALF_WIDTH * (2 * x - 1), t], axis=1)
    scores |= _score_band(model, equation, inputs, band_points)
    scores["thickness"] = _measure_front_thickness(model)
    return scores


def _score_band(
    model: Predictor, equation: Euler, inputs: Array, points: Array
) -> dict[str, float]:
    """Density errors near the front: for `inputs`, for Table 5's densities, and the worst."""
    fixed_inputs = np.array([*_TABLE_5_DENSITIES, *_EXTREME_DENSITIES])[:, None]
    all_inputs = np.vstack([fixed_inputs, inputs])
    predicted = model.predict(all_inputs, points=points)[..., 0]
    exact = equation.exact(all_inputs, points)[..., 0]

    fixed_count = len(fixed_inputs)
    scores = compute_metrics(predicted[fixed_count:], exact[fixed_count:], "steep_")
    for index, density in enumerate(_TABLE_5_DENSITIES):
        scores |= compute_metrics(predicted[[index]], exact[[index]], f"a{density}_")
    scores["worst_steep_mae"] = np.abs(predicted - exact).mean(axis=1).max()
    return scores


def _measure_front_thickness(model: Predictor) -> float:
    """The length at t = 2 over which the density is within 10% to 90% of a jump from 5 to 1."""
    left_density = 5.0
    right_density = 1.0
    x = np.linspace(0, 1, 20_001)
    points = np.stack([x, np.full_like(x, 2)], axis=1)
    density = model.predict(np.array([[left_density]]), points=points)[0, :, 0]
    midpoint = (left_density + right_density) / 2
    jump = left_density - right_density
    return float(np.mean(np.abs(density - midpoint) < 0.4 * jump))


def solve_box_scheme(inputs: Array, points: Array) -> Array:
    """Advection by Wendroff's implicit second-order scheme, at `points` from `create_grid`."""
    size = math.isqrt(len(points))
    nodes = np.linspace(0, 1, size)
    sensors = np.linspace(0, 1, inputs.shape[1])
    speed = np.array([np.interp(nodes, sensors, sensor_speeds) for sensor_speeds in inputs]).T
    courant = (speed[1:] + speed[:-1]) / 2  # the steps in x and t are equal
    weights = (1 - courant) / (1 + courant)

    s = np.zeros((size, size, len(inputs)))  # the solution, indexed by x, t and case
    s[:, 0] = np.sin(np.pi * nodes)[:, None]
    s[0] = np.sin(np.pi / 2 * nodes)[:, None]
    for i, weight in enumerate(weights):
        for n in range(size - 1):
            s[i + 1, n + 1] = s[i, n] + weight * (s[i + 1, n] - s[i, n + 1])
    return s.reshape(size**2, -1).T
