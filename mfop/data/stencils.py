"""Interpolation weights along one axis, and among scattered points."""

from collections.abc import Sequence
from itertools import combinations_with_replacement, permutations
from math import comb
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from mfop.data.arrays import Array
from mfop.data.bounds import compute_axis_limits

Stencil = tuple[Array, Array]  # the neighbours of each query, and their weights
_SPLINE_BLOCK_SIZE = 4096
_MAX_GAIN = 5  # of a spline's absolute weights, beyond which it would amplify noise
_MAX_EXTRAPOLATION_GAIN = 10
_EXTRAPOLATION_NODE_COUNT = 3


class _Spline(NamedTuple):
    """A polynomial tail's `degree`, and the `smoothing` that trades exactness for a lower gain."""

    degree: int
    smoothing: float
    max_gain: float


_EXACT_SPLINE = _Spline(degree=2, smoothing=0, max_gain=_MAX_GAIN)
_FALLBACK_SPLINES = (
    _Spline(degree=2, smoothing=1, max_gain=_MAX_GAIN),
    _Spline(degree=1, smoothing=1, max_gain=_MAX_EXTRAPOLATION_GAIN),
)


def _unroll_axis(nodes: Array, queries: Array, period: float | None) -> tuple[Array, Array, Array]:
    """Increasing node positions, their indices in `nodes`, and the queries among them."""
    ordered, index = np.unique(nodes, return_index=True)
    if period and ordered[-1] - ordered[0] > 1.001 * period:  # its cycles may differ, so keep all
        beyond = (queries - queries.clip(ordered[0], ordered[-1])) / period
        queries = queries - period * np.sign(beyond) * np.ceil(np.abs(beyond) - 1e-5)
    elif period:
        start = ordered[0]
        index = index[np.abs((ordered - start) / period - 1) > 1e-5]  # the end repeats the start
        ordered, first_cycle = np.unique((nodes[index] - start) % period, return_index=True)
        ordered = np.concatenate([ordered + cycle * period for cycle in (-1, 0, 1)])
        index = np.tile(index[first_cycle], 3)
        queries = (queries - start) % period
    return ordered, index, queries


def _select_neighbours(ordered: Array, queries: Array, count: int) -> Array:
    """`(queries, nodes)`: the indices of up to `count` of the `ordered` nodes around each query.

    Past an end they are as far apart as the query is from it, which bounds the gain.
    """
    count = min(count, len(ordered))
    first = (np.searchsorted(ordered, queries) - count // 2).clip(0, len(ordered) - count)
    neighbours = first[:, None] + np.arange(count)
    for direction in (1, -1):
        positions = direction * ordered[::direction]
        is_outside = direction * queries < positions[0]
        if is_outside.any():
            distances = positions[0] - direction * queries[is_outside]
            spaced = np.zeros((len(distances), count), int)
            for node in range(1, count):
                following = positions[spaced[:, node - 1]] + 0.99 * distances
                indices = np.searchsorted(positions, following, side="right")
                spaced[:, node] = indices.clip(max=len(ordered) - count + node)
            neighbours[is_outside] = np.arange(len(ordered))[::direction][spaced]
    return neighbours


def select_axis_nodes(
    nodes: Array, queries: Array, period: float | None, count: int
) -> tuple[Array, Array]:
    """The indices of up to `count` nodes around each query, and their offsets from it."""
    ordered, index, queries = _unroll_axis(nodes, queries, period)
    neighbours = _select_neighbours(ordered, queries, count)
    return index[neighbours], ordered[neighbours] - queries[:, None]


def _compute_lagrange_weights(positions: Array, queries: Array) -> Array:
    weights = np.ones(positions.shape)
    for node, other in permutations(range(positions.shape[1]), 2):
        spacing = positions[:, node] - positions[:, other]
        weights[:, node] *= (queries - positions[:, other]) / spacing
    return weights


def compute_axis_stencil(
    nodes: Array, queries: Array, period: float | None = None, *, extrapolate: bool = False
) -> Stencil:
    """Cubic Lagrange interpolation. Past the end of an axis without a period, the end value.

    With `extrapolate`, a quadratic continues as far as the axis's limits.
    """
    ordered, index, queries = _unroll_axis(nodes, queries, period)
    clipped = queries.clip(ordered[0], ordered[-1])
    neighbours = _select_neighbours(ordered, clipped, 4)
    weights = _compute_lagrange_weights(ordered[neighbours], clipped)
    # Beside a sudden change of spacing a cubic overshoots by any factor, so interpolate linearly.
    is_unstable = np.abs(weights).sum(1) > _MAX_GAIN
    if is_unstable.any():
        fractional_index = np.interp(clipped[is_unstable], ordered, np.arange(len(ordered)))
        distances = np.abs(neighbours[is_unstable] - fractional_index[:, None])
        weights[is_unstable] = (1 - distances).clip(min=0)
    outside = np.flatnonzero(queries != clipped)
    if extrapolate and len(outside):
        limited = queries[outside].clip(*compute_axis_limits(ordered))
        end_nodes = _select_neighbours(ordered, limited, _EXTRAPOLATION_NODE_COUNT)
        end_weights = _compute_lagrange_weights(ordered[end_nodes], limited)
        is_stable = np.abs(end_weights).sum(1) < _MAX_EXTRAPOLATION_GAIN
        rows, width = outside[is_stable], end_nodes.shape[1]
        weights[rows] = 0
        neighbours[rows, :width] = end_nodes[is_stable]
        weights[rows, :width] = end_weights[is_stable]
    return index[neighbours], weights


def compute_inverse_distance_stencil(points: Array, queries: Array) -> Stencil:
    """Inverse-square-distance weights on the nearest points; exact at the points themselves."""
    count = min(len(points), 2 ** points.shape[1])
    distances, neighbours = KDTree(points).query(queries, k=list(range(1, count + 1)))
    weights = 1 / (distances**2 + 1e-30)
    return neighbours, weights / weights.sum(1, keepdims=True)


def build_spline_system(
    offsets: Array, terms: Sequence[tuple[int, ...]], ridge: float
) -> tuple[Array, Array]:
    """The matrices and right-hand sides for the weights of cubic splines at the origin.

    `offsets` is `(queries, nodes, dim)`. Each of the tail's `terms` lists the factors of a
    monomial, where 0 is the constant and 1 the first coordinate.
    """
    count = offsets.shape[1]
    powers = np.pad(offsets, [(0, 0), (0, 0), (1, 0)], constant_values=1)[..., terms].prod(-1)
    system = np.zeros((len(offsets), count + len(terms), count + len(terms)))
    system[:, :count, :count] = np.linalg.norm(offsets[:, None] - offsets[:, :, None], axis=-1)
    system **= 3
    system[:, :count, count:], system[:, count:, :count] = powers, powers.mT
    system += np.diag([ridge] * count + [-ridge] * len(terms))
    target = np.pad(np.linalg.norm(offsets, axis=-1) ** 3, [(0, 0), (0, len(terms))])
    target[:, count] = 1
    return system, target


def compute_spline_stencil(points: Array, queries: Array, *, extrapolate: bool = False) -> Stencil:
    """A cubic spline with a quadratic tail through each query's nearest points.

    Where that is ill-conditioned, as outside the points, it weights by inverse distance. With
    `extrapolate` it first tries smoothing splines, which are exact for linear fields.
    """
    dimension = points.shape[1]
    count = min(len(points), 2 * comb(dimension + 2, 2))
    distances, neighbours = KDTree(points).query(queries, k=list(range(1, count + 1)))
    weights = (np.arange(count) < 2**dimension) / (distances**2 + 1e-30)
    weights /= weights.sum(1, keepdims=True)
    splines = (_EXACT_SPLINE, *_FALLBACK_SPLINES) if extrapolate else (_EXACT_SPLINE,)
    off_node = np.flatnonzero(distances[:, 0] > 1e-9)
    for block in np.split(off_node, range(_SPLINE_BLOCK_SIZE, len(off_node), _SPLINE_BLOCK_SIZE)):
        unsolved = block
        for spline in splines:
            radii = distances[unsolved, -1, None, None]
            offsets = (points[neighbours[unsolved]] - queries[unsolved, None]) / radii
            solved = _solve_spline(offsets, spline)
            sums = solved.sum(1, keepdims=True)
            is_stable = (np.abs(solved).sum(1) < spline.max_gain) & (np.abs(sums[:, 0] - 1) < 1e-6)
            weights[unsolved[is_stable]] = solved[is_stable] / sums[is_stable]
            unsolved = unsolved[~is_stable]
    return neighbours, weights


def _solve_spline(offsets: Array, spline: _Spline) -> Array:
    _, count, dimension = offsets.shape
    terms = list(combinations_with_replacement(range(dimension + 1), spline.degree))
    # The ridge admits repeated points, and points on a line or a surface.
    system, target = build_spline_system(offsets, terms, ridge=1e-10)
    # Smoothing grows with the distance, so the weights still tend to a node's own.
    diagonal = np.arange(count)
    system[:, diagonal, diagonal] += spline.smoothing * target[:, :count]
    return np.linalg.solve(system, target[..., None])[:, :count, 0]
