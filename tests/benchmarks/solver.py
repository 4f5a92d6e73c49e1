"""Our solver beside exponax, by wall time, both within 1e-3 of their own converged runs.

    python tests/benchmarks/solver.py

exponax gets its cheapest passing order and step, with shorter steps allowed in the first tenth of
the run, and the faster of two ways to use the cores. Its compilation is not timed. It does not
support a mean flow, so it solves the same initial vorticity without one.
"""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import exponax
import jax
import jax.numpy as jnp
import numpy as np

from mfop.flow import simulate
from mfop.flow.solver import compute_initial_state
from mfop.papers.flow.costs import measure_seconds
from mfop.study import save_benchmark

TOLERANCE = 1e-3
EARLY_INTERVAL_COUNT = 20  # of the 200 intervals between snapshots
LATE_INTERVAL_COUNT = 180


class PeerSettings(NamedTuple):
    """exponax's order, and its time steps in each early and in each late interval."""

    order: int
    early_substeps: int
    late_substeps: int

    @property
    def stage_count(self):
        early_step_count = EARLY_INTERVAL_COUNT * self.early_substeps
        late_step_count = LATE_INTERVAL_COUNT * self.late_substeps
        return self.order * (early_step_count + late_step_count)


@np.errstate(over="ignore")  # unstable settings overflow
def compute_relative_error(solution, reference):
    error = np.linalg.norm(solution - reference) / np.linalg.norm(reference)
    return np.nan_to_num(error, nan=np.inf)


def compute_max_error(solutions, references):
    pairs = zip(solutions, references, strict=True)
    return max(compute_relative_error(solution, reference) for solution, reference in pairs)


def build_peer_solver(resolution, settings):
    """A compiled function from one initial field to its 200 snapshots."""

    def build_rollout(substep_count, interval_count):
        stepper = exponax.stepper.NavierStokesVorticity(
            2, 1.0, resolution, 5e-3 / substep_count, diffusivity=1e-3, order=settings.order
        )
        return exponax.rollout(exponax.RepeatedStepper(stepper, substep_count), interval_count)

    early_rollout = build_rollout(settings.early_substeps, EARLY_INTERVAL_COUNT)
    late_rollout = build_rollout(settings.late_substeps, LATE_INTERVAL_COUNT)

    def solve_case(initial_field):
        early_snapshots = early_rollout(initial_field[None])
        late_snapshots = late_rollout(early_snapshots[-1])
        return jnp.concatenate([early_snapshots, late_snapshots])[:, 0]

    return jax.jit(solve_case)


def solve_in_threads(solver, initial_fields):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(lambda field: np.asarray(solver(field)), initial_fields))


def find_cheapest_settings(resolution, initial_fields, references):
    candidates = [
        PeerSettings(order, late_substeps * refinement, late_substeps)
        for order, late_substeps, refinement in itertools.product((3, 4), range(1, 6), (1, 2, 3))
    ]
    for settings in sorted(candidates, key=lambda candidate: candidate.stage_count):
        solver = build_peer_solver(resolution, settings)
        # Lazy, so that failing settings stop at their first failing case.
        errors = map(compute_relative_error, map(solver, initial_fields), references)
        if all(error < TOLERANCE for error in errors):
            return settings
    raise RuntimeError(f"No exponax settings reach the tolerance {TOLERANCE} at {resolution}².")


def compare_solvers(resolution, parameter_range, case_count):
    parameters = np.random.default_rng(resolution).uniform(*parameter_range, (case_count, 2))
    initial_fields = jnp.asarray(compute_initial_state(parameters, resolution)[0].numpy())
    converged_settings = PeerSettings(4, resolution // 16, resolution // 40)
    converged_solver = build_peer_solver(resolution, converged_settings)
    peer_references = solve_in_threads(converged_solver, initial_fields)

    settings = find_cheapest_settings(resolution, initial_fields, peer_references)
    solver = build_peer_solver(resolution, settings)
    peer_error = compute_max_error(solve_in_threads(solver, initial_fields), peer_references)
    batched_solver = jax.jit(jax.vmap(solver)).lower(initial_fields).compile()
    threaded_seconds = measure_seconds(lambda: solve_in_threads(solver, initial_fields), 3)
    batched_seconds = measure_seconds(lambda: np.asarray(batched_solver(initial_fields)))
    peer_seconds = min(threaded_seconds, batched_seconds)
    peer_case_seconds = measure_seconds(lambda: np.asarray(solver(initial_fields[0])), 2)

    mfop_error = compute_max_error(
        simulate(parameters, resolution).values,
        simulate(parameters, resolution, tolerance=3e-6).values,
    )
    mfop_seconds = measure_seconds(lambda: simulate(parameters, resolution), 3)
    mfop_case_seconds = measure_seconds(lambda: simulate(parameters[:1], resolution), 2)
    assert max(mfop_error, peer_error) < TOLERANCE
    return {
        "cases": case_count,
        "ours_seconds": mfop_seconds / case_count,
        "ours_error": mfop_error,
        "exponax_seconds": peer_seconds / case_count,
        "exponax_error": peer_error,
        "exponax_order_and_substeps": list(settings),
        "speedup": peer_seconds / mfop_seconds,
        "one_case_speedup": peer_case_seconds / mfop_case_seconds,
    }


def main():
    results = {"128": compare_solvers(128, (1, 3), 10), "256": compare_solvers(256, (5, 7), 4)}
    for resolution, result in results.items():
        print(f"{resolution}²: {result['speedup']:.2f}× exponax (target 2×)", result)
    save_benchmark("solver", results | {"exponax": exponax.__version__})


if __name__ == "__main__":
    main()
