"""`fit_operator` on a mesh for each case, beside morphing by hand, POD and a Gaussian process.

    OMP_NUM_THREADS=1 python tests/benchmarks/moving_geometry.py PROBLEM

Needs the `peers` extra. Each case is meshed anew and solved with quadratic elements in plane
stress. `fit_operator` was designed on `plate` with another seed, and never on `notch`. It gets the
nodes and the values only. The peer also gets the exact geometry, as an analytic map.
"""

import sys
import time
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CloughTocher2DInterpolator, LinearNDInterpolator, RBFInterpolator
from scipy.stats import qmc
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

import mfop
from mfop.reports.plate import create_mesh, sample_boundary, solve_plate
from mfop.study import save_benchmark

CHANNELS = ["x displacement", "y displacement", "von Mises stress"]
FINE_SPACING, COARSE_SPACING = 0.05, 0.1
DESIGNS = {"one fidelity": (40, 0), "two fidelities": (12, 60)}
TEST_COUNT = 20
SECONDS = 30


class Geometry(NamedTuple):
    """The rectangle [0, 2] x [0, 1] less an ellipse, which follows the inputs."""

    lower: list[float]
    upper: list[float]
    get_ellipse: Callable


GEOMETRIES = {
    "plate": Geometry([0.7, 0.42, 0.12, 0.12], [1.3, 0.58, 0.3, 0.25], lambda inputs: inputs),
    # A notch in the top edge: its position, half width and depth.
    "notch": Geometry([0.7, 0.15, 0.15], [1.3, 0.35, 0.4], lambda inputs: np.insert(inputs, 1, 1)),
}


def simulate_cases(geometry, count, spacing, seed):
    generator = np.random.default_rng(seed)
    samples = qmc.LatinHypercube(len(geometry.lower), rng=generator).random(count)
    inputs = qmc.scale(samples, geometry.lower, geometry.upper)
    meshes = [create_mesh(geometry.get_ellipse(row), spacing, generator) for row in inputs]
    return mfop.Fields(inputs, list(map(solve_plate, meshes)), points=[mesh.p.T for mesh in meshes])


def morph_points(geometry, points, source_inputs, target_inputs):
    """The hand-written morph: a thin-plate spline between the two exact boundaries."""
    source, target = (
        sample_boundary(geometry.get_ellipse(inputs), lambda _: 48)
        for inputs in (source_inputs, target_inputs)
    )
    return RBFInterpolator(source, target)(points)


def interpolate_values(interpolator, points, values, queries):
    result = interpolator(points, values)(queries)
    is_outside = np.isnan(result[:, 0])
    result[is_outside] = RBFInterpolator(points, values, neighbors=12)(queries[is_outside])
    return result


def fit_pod_process(inputs, snapshots):
    """For each channel, POD modes and a Gaussian process with a length scale for each input."""
    channels = []
    for values in np.moveaxis(snapshots, -1, 0):
        mean = values.mean(0)
        modes = np.linalg.svd(values - mean, full_matrices=False)[2][:12]
        processes = []
        for coefficients in modes @ (values - mean).T:
            kernel = ConstantKernel(1, (1e-2, 1e4)) * RBF(np.ones(inputs.shape[1]), (0.1, 100))
            kernel += WhiteKernel(1e-3, (1e-8, 1))
            process = GaussianProcessRegressor(kernel, normalize_y=True)
            with warnings.catch_warnings(action="ignore"):
                processes.append(process.fit(inputs, coefficients))
        channels.append((mean, modes, processes))

    def predict(queries):
        fields = [
            mean + np.column_stack([process.predict(queries) for process in processes]) @ modes
            for mean, modes, processes in channels
        ]
        return np.stack(fields, -1)

    return predict


def predict_by_hand(geometry, high, low, test, interpolator):
    """With `low`, a second POD and process learn the difference between the fidelities."""
    center = np.mean([geometry.lower, geometry.upper], axis=0)
    nodes = create_mesh(geometry.get_ellipse(center), FINE_SPACING, np.random.default_rng(0)).p.T

    def scale(inputs):
        return (inputs - center) / np.subtract(geometry.upper, geometry.lower)

    def register(fields):
        cases = zip(fields.inputs, fields.points, fields.values, strict=True)
        return np.stack(
            [
                interpolate_values(interpolator, *case, morph_points(geometry, nodes, center, row))
                for row, *case in cases
            ]
        )

    snapshots, predicted = register(high), 0
    if low:
        predict_low = fit_pod_process(scale(low.inputs), register(low))
        snapshots -= predict_low(scale(high.inputs))
        predicted = predict_low(scale(test.inputs))
    predicted = predicted + fit_pod_process(scale(high.inputs), snapshots)(scale(test.inputs))
    return [
        interpolate_values(interpolator, morph_points(geometry, nodes, center, row), values, points)
        for row, values, points in zip(test.inputs, predicted, test.points, strict=True)
    ]


def compute_errors(predicted, test):
    """Each channel's mean relative L2 error, in percent."""
    ratios = [
        np.linalg.norm(actual - expected, axis=0) / np.linalg.norm(expected, axis=0)
        for actual, expected in zip(predicted, test.values, strict=True)
    ]
    return 100 * np.mean(ratios, axis=0)


def score_design(geometry, high, low, test):
    start_time = time.process_time()
    model = mfop.fit_operator(high, low=low, seconds=SECONDS)
    seconds = time.process_time() - start_time
    predicted, std = model.predict(test.inputs, points=test.points, return_std=True)
    is_covered = np.abs(np.vstack(predicted) - np.vstack(test.values)) <= 1.96 * np.vstack(std)
    peer_errors = [
        compute_errors(predict_by_hand(geometry, high, low, test, interpolator), test)
        for interpolator in (LinearNDInterpolator, CloughTocher2DInterpolator)
    ]
    return {
        "model": repr(model),
        "seconds": seconds,
        "error": compute_errors(predicted, test).tolist(),
        "coverage": (100 * is_covered.mean(0)).tolist(),
        "peer_error": np.min(peer_errors, axis=0).tolist(),  # the better interpolator's
    }


if __name__ == "__main__":
    geometry = GEOMETRIES[sys.argv[1]]
    test = simulate_cases(geometry, TEST_COUNT, FINE_SPACING, seed=0)
    scores = {}
    for design, (high_count, low_count) in DESIGNS.items():
        high = simulate_cases(geometry, high_count, FINE_SPACING, seed=1)
        low = simulate_cases(geometry, low_count, COARSE_SPACING, seed=2) if low_count else None
        scores[design] = score_design(geometry, high, low, test)
        print(design, scores[design], flush=True)
    save_benchmark(f"moving_geometry_{sys.argv[1]}", {"channels": CHANNELS, "designs": scores})
