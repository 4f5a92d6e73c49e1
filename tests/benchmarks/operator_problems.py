"""The problems of `operator_suite.py`: two public data sets, and eleven synthetic ones.

The method is tuned on `TUNING` only. `EVALUATION` is run for the report, and decides nothing.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import skfem
from scipy import sparse
from scipy.sparse.linalg import splu, spsolve
from skfem.helpers import dot, grad
from skfem.models import laplace, mass, unit_load

import mfop
from mfop import Fields

TEST_CASE_COUNT = 60


@cache
def create_basis(size, length=1.0):
    mesh = skfem.MeshTri.init_tensor(np.linspace(0, length, size), np.linspace(0, 1, size))
    return skfem.Basis(mesh, skfem.ElementTriP1())


def assemble_diffusion(basis, compute_conductivity):
    form = skfem.BilinearForm(lambda u, v, w: compute_conductivity(*w.x) * dot(grad(u), grad(v)))
    return form.assemble(basis)


def solve_thermal_block(row, size):
    """Four conductivities, and the heat flux through the base."""
    basis = create_basis(size)
    matrix = assemble_diffusion(basis, lambda x, y: row[2 * (x > 0.5) + (y > 0.5)])
    flux = row[4] * unit_load.assemble(basis.boundary(lambda x: x[1] == 0))
    solution = skfem.solve(*skfem.condense(matrix, flux, D=basis.get_dofs(lambda x: x[1] == 1)))
    return solution, {"points": basis.doflocs.T}


def solve_plume(row, size):
    """Steady advection and diffusion from a source: the diffusivity, wind angle and strength."""
    diffusivity, angle, strength = row
    basis = create_basis(size)
    wind = np.array([np.cos(angle), np.sin(angle)])[:, None, None]
    advection = skfem.BilinearForm(lambda u, v, _: dot(wind, grad(u)) * v).assemble(basis)
    source = np.exp(-np.square(basis.doflocs - 0.25).sum(0) / 0.01)
    system = diffusivity * laplace.assemble(basis) + advection
    inflow = basis.get_dofs(lambda x: (x[0] == 0) | (x[1] == 0))
    load = strength * mass.assemble(basis) @ source
    return skfem.solve(*skfem.condense(system, load, D=inflow)), {"points": basis.doflocs.T}


def solve_cavity(row, size):
    """The stream function and the vorticity of a lid-driven cavity, at a Reynolds number."""
    spacing, identity = 1 / (size + 1), sparse.eye_array(size)
    first = sparse.diags_array([-0.5, 0.5], offsets=[-1, 1], shape=(size, size)) / spacing
    second = sparse.diags_array([1.0, -2, 1], offsets=[-1, 0, 1], shape=(size, size)) / spacing**2
    wall = sparse.diags_array(np.isin(np.arange(size), [0, size - 1]) * 2 / spacing**4)
    dx, dy = sparse.kron(identity, first), sparse.kron(first, identity)
    laplacian, walls = sparse.kronsum(second, second), sparse.kronsum(wall, wall)
    lid = np.repeat(np.arange(size) == size - 1, size) * 2 / spacing**3
    stream = np.zeros(size**2)
    for _ in range(25):  # Picard iteration, with Thom's condition for the vorticity on the walls
        advection = sparse.diags_array(dy @ stream) @ dx - sparse.diags_array(dx @ stream) @ dy
        system = (laplacian - row[0] * advection) @ laplacian + walls
        stream = spsolve(system.tocsc(), -lid)
    x = spacing * np.arange(1, size + 1)
    values = np.stack([stream, -laplacian @ stream], -1).reshape(size, size, 2)
    return values, {"axes": {"y": x, "x": x}}


def solve_reaction_front(row, size):
    """A bistable reaction front: the diffusivity, the threshold and the initial position."""
    diffusivity, threshold, position = row
    x, times = (np.arange(size) + 0.5) / size, np.linspace(0, 1, 21)
    difference = sparse.eye_array(size - 1, size, k=1) - sparse.eye_array(size - 1, size)
    time_step = times[1] / 20
    system = sparse.eye_array(size) + time_step * diffusivity * size**2 * difference.T @ difference
    solve = splu(system.tocsc()).solve
    snapshots = [(1 - np.tanh((x - position) / 0.03)) / 2]
    for _ in range(20 * (len(times) - 1)):
        u = snapshots[-1]
        snapshots.append(solve(u + time_step * 80 * u * (1 - u) * (u - threshold)))
    return np.array(snapshots[::20]), {"axes": {"t": times, "x": x}}


def integrate_heat(basis, stiffness, compute_load, times, initial=0.0):
    """Backward Euler, with four steps between snapshots."""
    capacity = mass.assemble(basis) * 4 / times[1]
    solve = splu((capacity + stiffness).tocsc()).solve
    snapshots = [np.full(basis.N, initial)]
    for time in np.linspace(0, times[-1], 4 * len(times) - 3)[1:]:
        snapshots.append(solve(capacity @ snapshots[-1] + compute_load(time)))
    return np.array(snapshots[::4]), {"axes": {"t": times}, "points": basis.doflocs.T}


def solve_laser_track(row, size):
    """A moving heat source: its power, speed, offset and radius, and the diffusivity."""
    power, speed, offset, radius, diffusivity = row
    basis = create_basis(size)
    (x, y), capacity = basis.doflocs, mass.assemble(basis)

    def compute_load(time):
        squares = (x - 0.15 - speed * time) ** 2 + (y - offset) ** 2
        return capacity @ np.exp(-squares / radius**2) * power / radius**2

    stiffness = diffusivity * laplace.assemble(basis)
    return integrate_heat(basis, stiffness, compute_load, np.linspace(0, 1, 16))


def solve_quenching(row, size):
    """Two conductivities, a Biot number, a heat source, and initial and ambient temperatures."""
    core, shell, biot, source, initial, ambient = row
    basis = create_basis(size)
    stiffness = assemble_diffusion(
        basis, lambda x, y: np.where(np.maximum(x, y) < 0.5, core, shell)
    )
    surface = basis.boundary(lambda x: x.max(0) == 1)
    load = source * unit_load.assemble(basis) + biot * ambient * unit_load.assemble(surface)
    stiffness += biot * mass.assemble(surface)
    return integrate_heat(basis, stiffness, lambda _: load, np.linspace(0, 1, 9), initial)


def solve_absorption(row, size):
    """-Δu + a (exp(b u) - 1) / b = 100 sin 2πx sin 2πy, by Newton's method."""
    rate, exponent = row
    basis = create_basis(size)
    stiffness, areas = laplace.assemble(basis), unit_load.assemble(basis)
    source = 100 * np.sin(2 * np.pi * basis.doflocs).prod(0)
    u = np.zeros(basis.N)
    for _ in range(20):
        residual = stiffness @ u + areas * (rate * np.expm1(exponent * u) / exponent - source)
        jacobian = stiffness + sparse.diags(areas * rate * np.exp(exponent * u))
        u = u - skfem.solve(*skfem.condense(jacobian, residual, D=basis.get_dofs()))
    return u, {"points": basis.doflocs.T}


def solve_acoustics(row, size):
    """The complex pressure in a room: the wavenumber, a wall's admittance, the source's height."""
    wavenumber, admittance, height = row
    basis = create_basis(size, 1.5)
    capacity = mass.assemble(basis)
    wall = mass.assemble(basis.boundary(lambda x: x[0] == 1.5))
    system = laplace.assemble(basis) - wavenumber**2 * (1 + 0.1j) * capacity
    system -= 1j * wavenumber * admittance * wall
    source = np.exp(-np.square(basis.doflocs.T - [0.3, height]).sum(1) / 0.02)
    pressure = spsolve(system.tocsc(), (capacity @ source).astype(complex))
    return np.stack([pressure.real, pressure.imag], -1), {"points": basis.doflocs.T}


def solve_beam(row, size):
    """A propped cantilever's deflection (m) and stress (Pa): nine depths, a modulus, two loads."""
    *depths, modulus, pressure, end_moment = row
    x = (np.arange(size) + 0.5) / size
    depth = np.interp(x, np.linspace(0, 1, 9), depths)
    compliance = 12 / (modulus * 0.05 * depth**3)
    free_moment = end_moment - pressure * (1 - x) ** 2 / 2
    reaction = -np.sum(compliance * free_moment * (1 - x)) / np.sum(compliance * (1 - x) ** 2)
    moment = free_moment + reaction * (1 - x)
    deflection = np.cumsum(np.cumsum(compliance * moment)) / size**2
    return np.stack([deflection, 6 * moment / (0.05 * depth**2)], -1), {"axes": {"x": x}}


def solve_dam_break(row, size):
    """The depth and discharge of shallow water: two initial depths, and the dam's position."""
    upstream, downstream, position = row
    x, times = (np.arange(size) + 0.5) / size, np.linspace(0, 0.08, 17)
    fraction = np.clip((position - x) * size + 0.5, 0, 1)
    states = [np.stack([downstream + fraction * (upstream - downstream), 0 * x])]
    substep_count = size // 16
    for _ in range(substep_count * (len(times) - 1)):  # Rusanov's scheme
        depth, discharge = state = np.pad(states[-1], [(0, 0), (1, 1)], "edge")
        flux = np.stack([discharge, discharge**2 / depth + 9.81 * depth**2 / 2])
        speed = np.abs(discharge / depth) + np.sqrt(9.81 * depth)
        flux = flux[:, 1:] + flux[:, :-1] - np.maximum(speed[1:], speed[:-1]) * np.diff(state)
        states.append(states[-1] - times[1] / substep_count * size * np.diff(flux) / 2)
    return np.array(states[::substep_count]).swapaxes(1, 2), {"axes": {"t": times, "x": x}}


def solve_vortex_merger(row, size):
    """Two vortices in the flow solver: their separation, their ratio, and the viscosity."""
    separation, ratio, viscosity = row
    x, times = np.arange(size) / size, np.linspace(0, 1, 9)
    left, right = (
        np.exp(-((x - center) ** 2 + (x[:, None] - 0.5) ** 2) / 0.01)
        for center in (0.5 - separation / 2, 0.5 + separation / 2)
    )
    values = mfop.flow.evolve(25 * (left + ratio * right), times, viscosity=viscosity)
    return values, {"axes": {"t": times, "y": x, "x": x}, "periodic": {"y": 1, "x": 1}}


@dataclass(frozen=True)
class SyntheticProblem:
    """Inputs are uniform in their `ranges`, or log-uniform in the `logarithmic` columns.

    `high` and `low` are each fidelity's (case count, nodes along an axis).
    """

    solve_case: Callable
    ranges: list[tuple[float, float]]
    high: tuple[int, int]
    low: tuple[int, int] | None = None
    logarithmic: tuple[int, ...] = ()

    def draw_inputs(self, case_count, seed):
        lower, upper = np.array(self.ranges, float).T
        fractions = np.random.default_rng(seed).uniform(size=(case_count, len(lower)))
        inputs = lower + fractions * (upper - lower)
        for column in self.logarithmic:
            ratio = upper[column] / lower[column]
            inputs[:, column] = lower[column] * ratio ** fractions[:, column]
        return inputs

    def simulate_cases(self, inputs, size):
        values, layouts = zip(*(self.solve_case(row, size) for row in inputs), strict=True)
        return Fields(inputs, np.array(values), **layouts[0])

    def __call__(self):
        """The low-fidelity cases or None, the high-fidelity cases, and the test cases."""
        low = None
        if self.low:
            low = self.simulate_cases(self.draw_inputs(self.low[0], 0), self.low[1])
        high = self.simulate_cases(self.draw_inputs(self.high[0], 1), self.high[1])
        return low, high, self.simulate_cases(self.draw_inputs(TEST_CASE_COUNT, 2), self.high[1])


def read_public_arrays(name):
    return np.load(Path(os.environ["MFOP_DATA"]) / name / "cases.npz")


def load_elastic_block():
    """From SISSA mathLab's Smithers 0.0.1 (MIT)."""
    arrays = read_public_arrays("elastic_block")
    fields = Fields(arrays["inputs"], arrays["values"], points=arrays["points"])
    return None, fields[:80], fields[80:]


def load_darcy():
    """From neuraloperator (MIT). The 256 inputs are given as a vector, to every method."""
    arrays = read_public_arrays("darcy_16")
    axes = dict.fromkeys("yx", np.linspace(0, 1, 16))
    high, test = (
        Fields(arrays[f"{split}_inputs"].reshape(-1, 256), arrays[f"{split}_values"], axes=axes)
        for split in ("train", "test")
    )
    return None, high[:500], test


TUNING = {
    "elastic_block": load_elastic_block,
    "thermal_block": SyntheticProblem(
        solve_thermal_block, [*[(0.1, 10)] * 4, (-1, 1)], (50, 25), logarithmic=(0, 1, 2, 3)
    ),
    "plume": SyntheticProblem(
        solve_plume, [(0.01, 1), (0, 1.5), (1, 5)], (15, 33), (60, 13), logarithmic=(0,)
    ),
    "cavity": SyntheticProblem(solve_cavity, [(10, 400)], (8, 24)),
    "reaction_front": SyntheticProblem(
        solve_reaction_front, [(0.002, 0.02), (0.15, 0.4), (0.1, 0.3)], (30, 128)
    ),
    "laser_track": SyntheticProblem(
        solve_laser_track,
        [(1, 4), (0.3, 0.7), (0.3, 0.7), (0.07, 0.15), (0.003, 0.1)],
        (100, 25),
        logarithmic=(4,),
    ),
}
EVALUATION = {
    "darcy_16": load_darcy,
    "quenching": SyntheticProblem(
        solve_quenching,
        [(0.05, 5), (0.05, 5), (0.1, 10), (0, 200), (600, 900), (280, 350)],
        (500, 13),
        logarithmic=(0, 1, 2),
    ),
    "absorption": SyntheticProblem(solve_absorption, [(0.01, 10)] * 2, (10, 25), (40, 13)),
    "acoustics": SyntheticProblem(solve_acoustics, [(2, 6), (0.2, 2), (0.2, 0.8)], (60, 25)),
    "beam": SyntheticProblem(
        solve_beam, [*[(0.04, 0.08)] * 9, (1e10, 2e11), (1e3, 1e4), (-500, 500)], (150, 200)
    ),
    "dam_break": SyntheticProblem(solve_dam_break, [(1, 2), (0.2, 0.7), (0.4, 0.6)], (40, 192)),
    "vortex_merger": SyntheticProblem(
        solve_vortex_merger,
        [(0.22, 0.34), (0.5, 1), (5e-4, 5e-3)],
        (16, 48),
        (60, 24),
        logarithmic=(2,),
    ),
}
