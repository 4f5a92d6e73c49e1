"""Two more synthetic problems for `fit_operator`: Burgers' equation and Darcy flow."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from mfop.data.arrays import Array
from mfop.data.fields import Fields

_SENSOR_COUNT = 16  # along each axis
_MODE_COUNT = 8  # along each axis of the log-permeability
_CORRELATION_LENGTH = 0.2
_TEST_CASE_COUNT = 50
_SPLITS = ("low", "high", "test")  # a split's index is its random seed


def solve_burgers(parameters: Array, cell_count: int) -> Fields:
    """u_t + u u_x = ν u_xx between walls, from u = a sin πx + b sin 2πx, for rows (a, b, ν).

    Central differences, with the least added viscosity that prevents oscillations on a coarse grid.
    """
    x = np.linspace(0, 1, cell_count + 1)
    times = np.linspace(0, 1, 51)
    a, b, viscosity = parameters.T[:, :, None]
    u = a * np.sin(np.pi * x) + b * np.sin(2 * np.pi * x)

    def compute_time_derivative(u: Array) -> Array:
        left, right = u[:, :-1], u[:, 1:]
        local_speed = np.maximum(np.abs(left), np.abs(right))
        diffusion = np.maximum(viscosity * cell_count, local_speed / 2)
        flux = (left**2 + right**2) / 4 - diffusion * (right - left)
        return np.pad(-cell_count * np.diff(flux), [(0, 0), (1, 1)])

    # The stability limit of advection plus diffusion.
    steps_per_unit_time = cell_count * (np.abs(u).max() + 2 * viscosity.max() * cell_count)
    substep_count = int(times[1] * steps_per_unit_time) + 1
    time_step = times[1] / substep_count
    snapshots = [u]
    for _ in times[1:]:
        for _ in range(substep_count):
            midpoint = u + time_step / 2 * compute_time_derivative(u)
            u = u + time_step * compute_time_derivative(midpoint)
        snapshots.append(u)
    return Fields(parameters, np.stack(snapshots, 1), axes={"t": times, "x": x})


def solve_darcy_pressure(log_permeability: Array, source: Array | float = 1.0) -> Array:
    """Finite volumes for −∇·(k ∇p) = source on the unit square, with p = 0 on its boundary."""
    cell_count = len(log_permeability)
    resistance = np.exp(-log_permeability).ravel()
    shape = (cell_count + 1, cell_count)
    difference = sparse.eye_array(*shape) - sparse.eye_array(*shape, k=-1)
    identity = sparse.eye_array(cell_count)
    gradient = sparse.vstack([sparse.kron(difference, identity), sparse.kron(identity, difference)])
    conductance = sparse.diags_array(2 * cell_count**2 / (abs(gradient) @ resistance))
    matrix = (gradient.T @ conductance @ gradient).tocsc()
    right_hand_side = np.broadcast_to(source, log_permeability.shape).ravel()
    return spsolve(matrix, right_hand_side).reshape(cell_count, cell_count)


def solve_darcy(amplitudes: Array, cell_count: int) -> Fields:
    """The pressure for each log-permeability. The inputs are its values at 16 × 16 sensors."""
    log_permeabilities = _compute_log_permeabilities(amplitudes, cell_count)
    pressures = np.stack([solve_darcy_pressure(field) for field in log_permeabilities])
    inputs = _compute_log_permeabilities(amplitudes, _SENSOR_COUNT).reshape(len(pressures), -1)
    x = _compute_cell_centres(cell_count)
    return Fields(inputs, pressures, axes={"y": x, "x": x})


def _compute_log_permeabilities(amplitudes: Array, cell_count: int) -> Array:
    """Cosine series with a Gaussian spectrum, of unit variance for standard normal `amplitudes`."""
    wavenumbers = np.arange(_MODE_COUNT)
    is_constant = wavenumbers == 0
    spectrum = np.exp(-((_CORRELATION_LENGTH * np.pi * wavenumbers) ** 2) / 2)
    spectrum[is_constant] /= 2
    power = spectrum / spectrum.sum()
    power[~is_constant] *= 2  # the mean of cos² is 1/2
    modes = np.cos(np.pi * np.outer(_compute_cell_centres(cell_count), wavenumbers)) * power**0.5
    return modes @ amplitudes.reshape(-1, _MODE_COUNT, _MODE_COUNT) @ modes.T


def _compute_cell_centres(cell_count: int) -> Array:
    return (np.arange(cell_count) + 0.5) / cell_count


def _draw_burgers_parameters(generator: np.random.Generator, case_count: int) -> Array:
    return generator.uniform([-0.5, 0.5, 0.003], [0.5, 1.0, 0.01], (case_count, 3))


def _draw_darcy_amplitudes(generator: np.random.Generator, case_count: int) -> Array:
    return generator.normal(size=(case_count, _MODE_COUNT**2))


class SplitSize(NamedTuple):
    case_count: int
    cell_count: int  # along each axis


@dataclass(frozen=True)
class Problem:
    """How to draw and solve cases, and the size of each fidelity."""

    draw_parameters: Callable[[np.random.Generator, int], Array]
    solve_cases: Callable[[Array, int], Fields]
    low: SplitSize
    high: SplitSize

    def simulate_split(self, split: str, case_fraction: float = 1.0) -> Fields:
        """`case_fraction` of the "low", "high" or "test" cases. The splits share no case."""
        test = SplitSize(_TEST_CASE_COUNT, self.high.cell_count)
        size = {"low": self.low, "high": self.high, "test": test}[split]
        generator = np.random.default_rng(_SPLITS.index(split))
        parameters = self.draw_parameters(generator, round(case_fraction * size.case_count))
        return self.solve_cases(parameters, size.cell_count)

    def simulate_splits(self, case_fraction: float = 1.0) -> list[Fields]:
        """The low-fidelity, high-fidelity and test cases."""
        return [self.simulate_split(split, case_fraction) for split in _SPLITS]


PROBLEMS = {
    "Burgers": Problem(
        _draw_burgers_parameters,
        solve_burgers,
        low=SplitSize(case_count=150, cell_count=32),
        high=SplitSize(case_count=30, cell_count=256),
    ),
    "Darcy": Problem(
        _draw_darcy_amplitudes,
        solve_darcy,
        low=SplitSize(case_count=500, cell_count=16),
        high=SplitSize(case_count=100, cell_count=64),
    ),
}
