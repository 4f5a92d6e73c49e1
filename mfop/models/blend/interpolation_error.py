"""The error of a prediction between the nodes of the training data, or just beyond them.

Along each axis, and over the points of a mesh, the values at a query's nearest nodes are modelled
as a polynomial plus a process with the generalized covariance r³. Their residual from the
polynomial gives that process's amplitude, and so a kriging variance that is zero at the nodes.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations_with_replacement
from math import comb
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtri, stdtrit

from mfop.data.arrays import Array
from mfop.data.fields import Fields
from mfop.data.frame import Frame, get_column_order
from mfop.data.layout import Layout, sort_time_first
from mfop.data.stencils import build_spline_system, select_axis_nodes
from mfop.models.blocks import evaluate_in_blocks

_AXIS_NODE_COUNT = 6
_AXIS_DEGREE = 3  # those of the interpolation itself
_MESH_DEGREE = 2
_SPARSE_NODE_COUNT = 4  # so few nodes cannot show whether they resolve the field
_NODE_TOLERANCE = 1e-6  # normalized; a closer query is on the node
_RIDGE = 1e-7  # admits repeated points, and points on a line or a surface
_CURVATURE_RIDGE = 1e-2  # points on a curved surface do not determine a quadratic just off it
_MIN_LENGTH_FRACTION = 0.2  # of all fidelities' range, as a single probe has no range of its own
_BLOCK_SITES = 1 << 14
_BLOCK_VALUES = 1 << 20

# `(cases, times, sites, channels)` from inputs, and normalized times and sites.
PredictField = Callable[[Array, Array, Array], Array]


class _Neighborhoods(NamedTuple):
    """Each query's nearest nodes, and their offsets from it. Both are `(queries, nodes, dim)`."""

    positions: Array
    offsets: Array


@dataclass(frozen=True, eq=False)
class _Factor:
    """An axis or a mesh: its normalized `nodes (nodes, dim)` in the frame's `columns`."""

    columns: list[int]
    nodes: Array
    period: float | None = None

    def find_neighborhoods(self, queries: Array) -> _Neighborhoods:
        if len(self.columns) == 1:
            nodes = self.nodes[:, 0]
            indices, offsets = select_axis_nodes(
                nodes, queries[:, 0], self.period, _AXIS_NODE_COUNT
            )
            return _Neighborhoods(self.nodes[indices], offsets[..., None])
        nodes = np.unique(self.nodes, axis=0)
        count = min(len(nodes), 2 * comb(len(self.columns) + _MESH_DEGREE, _MESH_DEGREE))
        positions = nodes[KDTree(nodes).query(queries, k=range(1, count + 1))[1]]
        return _Neighborhoods(positions, positions - queries[:, None])


def _iterate_factors(layout: Layout, frame: Frame) -> Iterator[_Factor]:
    """Points that differ between cases are no factor, as held-out cases measure their error."""
    frame_columns = np.argsort(get_column_order(layout, frame.names)).tolist()
    shift, scale = frame.coordinates.shift, frame.coordinates.scale
    for name, column in zip(sort_time_first([*layout.axes]), frame_columns, strict=False):
        nodes = (layout.axes[name][:, None] - shift[column]) / scale[column]
        yield _Factor([column], nodes, frame.extents[column] if frame.periodic[column] else None)
    if layout.points and layout.shared:
        columns = frame_columns[len(layout.axes) :]
        yield _Factor(columns, (layout.points[0] - shift[columns]) / scale[columns])


def select_node_layouts(fidelities: Sequence[Fields], layout: Layout | None) -> tuple[Layout, ...]:
    """A `Blend`'s `node_layouts`. Meshes that differ between cases keep only their dimension."""
    if layout:
        return (layout,)
    layouts = []
    for fields in reversed(fidelities[-2:]):
        nodes = fields.layout
        if not nodes.shared:
            nodes = replace(nodes, points=[np.zeros_like(nodes.points[0][:1])])
        layouts.append(copy.deepcopy(nodes))
    return tuple(layouts)


def compute_data_distances(
    times: Array, sites: Array, layout: Layout, ranges: Array, frame: Frame
) -> Array:
    """`(times, sites)`: the distance from the nodes of `layout`, in units of their `ranges`."""
    lower, upper = frame.coordinates(ranges)
    lengths = np.maximum(upper - lower, _MIN_LENGTH_FRACTION * np.array(frame.extents))
    coordinates = [*times.T[:, :, None], *sites.T[:, None]]
    squares = {}
    for column, values in enumerate(coordinates):  # meshes that differ between cases have no nodes
        offsets = values - values.clip(lower[column], upper[column])
        squares[column] = np.square(offsets / lengths[column])
    total = np.zeros((len(times), len(sites)))
    for factor in _iterate_factors(layout, frame):
        queries = np.stack(np.broadcast_arrays(*(coordinates[i] for i in factor.columns)), -1)
        units = lengths[factor.columns]
        total += np.square(KDTree(factor.nodes / units).query(queries / units)[0])
        for column in factor.columns:
            del squares[column]
    return np.sqrt(total + sum(squares.values()))


def compute_interpolation_variance(
    predict: PredictField, inputs: Array, times: Array, sites: Array, layout: Layout, frame: Frame
) -> Array:
    """The expected squared error of `predict`, if it is exact on the nodes of `layout`.

    The result broadcasts to the shape of the prediction.
    """
    total = np.zeros(())
    for factor in _iterate_factors(layout, frame):
        if times.shape[1] and len(factor.columns) > 1 and 0 in factor.columns:
            # The mesh has time as a column, so every query needs its own.
            queries = np.hstack([times.repeat(len(sites), 0), np.tile(sites, (len(times), 1))])
            variance = _compute_variance(predict, inputs, times[:1, :0], queries, factor, frame)
            total = total + variance.reshape(len(inputs), len(times), len(sites), -1)
        else:
            total = total + _compute_variance(predict, inputs, times, sites, factor, frame)
    return total


def _compute_variance(
    predict: PredictField, inputs: Array, times: Array, sites: Array, factor: _Factor, frame: Frame
) -> Array:
    """One factor's share of `compute_interpolation_variance`."""
    is_time_axis = factor.columns[0] < times.shape[1]
    site_columns = [column - times.shape[1] for column in factor.columns]

    @lru_cache(maxsize=1)
    def prepare_block(site_block: slice) -> tuple[Array, Array] | None:
        queries = times if is_time_axis else sites[site_block][:, site_columns]
        distinct, inverse = np.unique(queries, axis=0, return_inverse=True)
        positions, offsets = factor.find_neighborhoods(distinct)
        is_off_node = np.abs(offsets).max(2).min(1) > _NODE_TOLERANCE
        if not is_off_node.any():
            return None
        forms = _build_variance_forms(offsets) * is_off_node[:, None, None]
        return positions[inverse.ravel()], forms[inverse.ravel()]

    def evaluate_block(case_block: slice, _: slice, site_block: slice) -> Array:
        rows, block_sites = inputs[case_block], sites[site_block]
        prepared = prepare_block(site_block)
        if prepared is None:
            return np.zeros((len(rows), len(times), len(block_sites), frame.channels), np.float32)
        positions, forms = prepared
        mean = predict(rows, times, block_sites)
        differences = np.empty((*mean.shape, positions.shape[1]))
        for index, nodes in enumerate(positions.swapaxes(0, 1)):
            if is_time_axis:
                differences[..., index] = predict(rows, nodes, block_sites) - mean
            else:
                moved_sites = block_sites.copy()
                moved_sites[:, site_columns] = nodes
                differences[..., index] = predict(rows, times, moved_sites) - mean
        forms = forms[:, None] if is_time_axis else forms
        variance = ((differences @ forms) * differences).sum(-1)
        # Between very close nodes the amplitude is noise, so the local variation bounds the error.
        return variance.clip(0, np.square(differences).max(-1))

    site_count = min(len(sites), _BLOCK_SITES, 1 + _BLOCK_VALUES // (len(times) * frame.channels))
    case_count = max(1, _BLOCK_VALUES // (len(times) * site_count * frame.channels))
    shape = (len(inputs), len(times), len(sites))
    return evaluate_in_blocks(evaluate_block, shape, (case_count, len(times), site_count))


def _build_variance_forms(offsets: Array) -> Array:
    """`(queries, nodes, nodes)`: the variance as a quadratic form of (node values - prediction).

    It is the kriging variance, plus the squared difference of the prediction from the kriging mean.
    """
    _, count, dimension = offsets.shape
    distances = np.linalg.norm(offsets, axis=-1)
    degree = _AXIS_DEGREE if dimension == 1 else _MESH_DEGREE
    while degree > 1 and count < comb(dimension + degree, degree) + 2:
        degree -= 1
    terms = list(combinations_with_replacement(range(dimension + 1), degree))
    if count <= len(terms):  # no residual, so the error is the change from the nearest node
        nearest = np.eye(count)[distances.argmin(1)]
        return nearest[:, None] * nearest[:, :, None]
    radii = distances.max(1)[:, None, None] + 1e-300
    system, target = build_spline_system(offsets / radii, terms, _RIDGE)
    if dimension > 1 and degree > 1:
        quadratic = count + np.flatnonzero(np.min(terms, axis=1))
        system[:, quadratic, quadratic] -= _CURVATURE_RIDGE
    inverse = np.linalg.inv(system)
    solution = (inverse @ target[..., None])[..., 0]
    unit_variance = np.abs((solution * target).sum(1))[:, None, None]
    weights = solution[:, :count]
    # An amplitude from one or two residuals is often far too low, so the divisor is reduced.
    residual_count = count - len(terms)
    divisor = residual_count - 0.75
    if count <= _SPARSE_NODE_COUNT:  # the 95% interval of Student's t distribution
        divisor = residual_count * (ndtri(0.975) / stdtrit(residual_count, 0.975)) ** 2
    amplitude_forms = inverse[:, :count, :count] / divisor
    return unit_variance * amplitude_forms + weights[:, None] * weights[:, :, None]


def draw_off_node_queries(
    layout: Layout, frame: Frame, times: Array, sites: Array, generator: np.random.Generator
) -> tuple[Array, Array]:
    """Copies of normalized `times` and `sites`, moved to random positions between the nodes."""
    times, sites = times.copy(), sites.copy()
    for factor in _iterate_factors(layout, frame):
        queries = times if factor.columns[0] < times.shape[1] else sites
        columns = factor.columns
        if queries is sites:
            columns = [column - times.shape[1] for column in columns]
        if len(columns) == 1:
            bounds = factor.nodes.min(), factor.nodes.max()
            queries[:, columns] = generator.uniform(*bounds, (len(queries), 1))
        else:  # towards a near neighbor, so as to stay inside a domain of any shape
            offsets = factor.find_neighborhoods(queries[:, columns]).offsets
            queries[:, columns] += offsets[:, : 1 + 2 ** len(columns)][:, -1] / 2
    return times, sites
