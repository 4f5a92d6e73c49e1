"""Registration: where each node of one reference mesh lies in every case's geometry."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline, RBFInterpolator
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from mfop.data.arrays import Array
from mfop.models.morphing.boundaries import find_boundary_loops

_MIN_CORNER_SCORE = np.radians(20)
_MAX_CORNER_COUNT = 24
_SEGMENT_SAMPLE_COUNT = 48
_LOOP_SAMPLE_COUNT = 96
_DENSE_SAMPLE_COUNT = 512
_MIN_REGISTERED_FRACTION = 0.7
_MAX_NEIGHBOR_STRETCH = 4


class Registration(NamedTuple):
    """The `positions (cases, nodes, dim)` of the reference `nodes`, in the registered `cases`."""

    nodes: Array
    cases: Array
    positions: Array


def register_by_node_order(meshes: Sequence[Array]) -> Registration | None:
    """For deformations of one mesh, in which nodes with the same index correspond."""
    if len({len(mesh) for mesh in meshes}) > 1:
        return None
    neighbor_count = min(len(meshes[0]), 2 * meshes[0].shape[1] + 3)
    neighbors = KDTree(meshes[0]).query(meshes[0], k=[2])[1][:, 0]
    for mesh in meshes[1:]:
        radii = KDTree(mesh).query(mesh, k=[neighbor_count])[0][:, 0]
        distances = np.linalg.norm(mesh[neighbors] - mesh, axis=1)
        if np.mean(distances > _MAX_NEIGHBOR_STRETCH * radii) > 0.01:
            return None
    positions = np.stack(meshes)
    return Registration(positions.mean(0), np.arange(len(meshes)), positions)


def register_by_boundaries(meshes: Sequence[Array], finest_count: int) -> Registration | None:
    """For plane meshes with the same holes and corners. The first `finest_count` are the finest.

    The reference is the finest mesh nearest to the mean shape. A thin-plate spline carries the
    motion of its boundary to its interior nodes.
    """
    if meshes[0].shape[1] != 2:
        return None
    case_loops = [find_boundary_loops(mesh) or [] for mesh in meshes[:finest_count]]
    loop_count, frequency = Counter(map(len, case_loops)).most_common(1)[0]
    if loop_count == 0 or frequency < _MIN_REGISTERED_FRACTION * finest_count:
        return None
    case_loops += [find_boundary_loops(mesh) or [] for mesh in meshes[finest_count:]]
    cases = np.flatnonzero([len(loops) == loop_count for loops in case_loops])
    matched = [_match_loops(case_loops[case], case_loops[cases[0]]) for case in cases]
    samples = []
    for loops in zip(*matched, strict=True):
        counts = [(_score_corners(loop) > _MIN_CORNER_SCORE).sum() for loop in loops[:frequency]]
        corner_count = int(Counter(counts).most_common(1)[0][0])
        if corner_count > min(_MAX_CORNER_COUNT, *map(len, loops)):
            return None
        samples.append(_sample_loops(loops, corner_count))
    boundaries = np.concatenate(samples, axis=1)
    distances = np.square(boundaries - boundaries.mean(0)).sum((1, 2))
    reference = distances[:frequency].argmin()
    nodes = meshes[cases[reference]]
    displacements = (boundaries - boundaries[reference]).swapaxes(0, 1)
    smoothing = 1e-12 * np.ptp(nodes, axis=0).max() ** 2  # admits coincident samples
    spline = RBFInterpolator(boundaries[reference], displacements, smoothing=smoothing)
    return Registration(nodes, cases, nodes + spline(nodes).swapaxes(0, 1))


def _compute_moments(loop: Array) -> tuple[float, Array, Array]:
    """The signed area, the centroid and the covariance of the polygon `loop`."""
    origin = loop.mean(0)
    start, end = loop - origin, np.roll(loop, -1, 0) - origin
    areas = (start[:, 0] * end[:, 1] - start[:, 1] * end[:, 0]) / 2
    weights = areas / areas.sum()
    centroid = weights @ (start + end) / 3
    second_moment = sum((weights * part.T) @ part for part in (start, end, start + end)) / 12
    return areas.sum(), origin + centroid, second_moment - np.outer(centroid, centroid)


def _match_loops(loops: list[Array], reference_loops: list[Array]) -> list[Array]:
    """`loops` in the order of the `reference_loops` of equal orientation and nearest center."""

    def describe_loops(members: list[Array]) -> Array:
        areas, centroids, _ = zip(*map(_compute_moments, members), strict=True)
        size = np.abs(areas).max() ** 0.5
        return np.column_stack([np.array(centroids) / size, 100 * np.sign(areas)])

    costs = cdist(describe_loops(reference_loops), describe_loops(loops), "sqeuclidean")
    return [loops[index] for index in linear_sum_assignment(costs)[1]]


def _score_corners(loop: Array) -> Array:
    """Each node's turning angle less those of its neighbors, which is negative on a smooth arc."""
    edges = (np.roll(loop, -1, 0) - loop) @ [1, 1j]
    turns = np.abs(np.angle(edges / np.roll(edges, 1)))
    return turns - np.roll(turns, 1) - np.roll(turns, -1)


def _sample_loops(loops: Sequence[Array], corner_count: int) -> Array:
    """`(cases, samples, 2)`: corresponding points of one loop in every case."""
    if corner_count == 0:
        return np.stack([_sample_smooth_loop(loop) for loop in loops])
    samples: list[Array] = []
    for loop in loops:
        corners = np.sort(np.argsort(-_score_corners(loop))[:corner_count])
        ends = [*corners[1:], corners[0] + len(loop)]
        segments = []
        for start, end in zip(corners, ends, strict=True):
            spline = _fit_curve(loop[np.arange(start, end + 1) % len(loop)], "not-a-knot")
            segments.append(spline(np.arange(_SEGMENT_SAMPLE_COUNT) / _SEGMENT_SAMPLE_COUNT))
        # Each corner may be the first; the centered shapes then tell which one is.
        rotations = np.array([np.roll(segments, shift, 0) for shift in range(corner_count)])
        rotations = rotations.reshape(corner_count, -1, 2)
        offsets = rotations - (samples[0] if samples else rotations[0])
        samples.append(rotations[offsets.var(1).sum(1).argmin()])
    return np.stack(samples)


def _sample_smooth_loop(loop: Array) -> Array:
    """At equal arc lengths after whitening, so that an affine motion moves each sample with it."""
    parameters = np.arange(_DENSE_SAMPLE_COUNT) / _DENSE_SAMPLE_COUNT
    _, centroid, covariance = _compute_moments(_fit_closed_curve(loop)(parameters))
    variances, axes = np.linalg.eigh(covariance)
    stretch = axes * np.sqrt(np.abs(variances)) @ axes.T
    dense = _fit_closed_curve((loop - centroid) @ np.linalg.inv(stretch))(parameters)
    spline = _fit_closed_curve(dense)
    # The phase of the first harmonic fixes the start. A hole runs clockwise.
    direction = np.sign(_compute_moments(dense)[0])
    harmonic = (spline(parameters) @ [1, 1j]) @ np.exp(-2j * np.pi * direction * parameters)
    start = -direction * np.angle(harmonic) / (2 * np.pi)
    return spline(start + np.arange(_LOOP_SAMPLE_COUNT) / _LOOP_SAMPLE_COUNT) @ stretch + centroid


def _fit_closed_curve(loop: Array) -> CubicSpline:
    return _fit_curve(np.vstack([loop, loop[:1]]), "periodic")


def _fit_curve(nodes: Array, end_condition: str) -> CubicSpline:
    """A spline through `nodes`, whose parameter is the fraction of the chord length."""
    lengths = np.append(0, np.linalg.norm(np.diff(nodes, axis=0), axis=1).cumsum())
    return CubicSpline(lengths / lengths[-1], nodes, bc_type=end_condition)
