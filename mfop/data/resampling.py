"""Linear maps from where values are stored to query positions."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag

from mfop.data.arrays import Array
from mfop.data.fields import Fields
from mfop.data.frame import Frame
from mfop.data.layout import TIME, Layout, sort_time_first
from mfop.data.stencils import Stencil, compute_axis_stencil, compute_spline_stencil


class Resampling:
    """From a table `(times, sites, channels)` on one case's `layout` to other times and sites.

    Those are in the frame's units. The map reads only `table[self.times, self.sites]`. Without
    `extrapolate`, a query beyond the nodes gets the values of the nearest ones.
    """

    def __init__(
        self,
        layout: Layout,
        frame: Frame,
        times: Array,
        sites: Array,
        case: int = 0,
        *,
        extrapolate: bool = False,
    ) -> None:
        self.shape = (len(times), len(sites))
        if times.shape[1] and TIME in layout.axes:
            over_time = _multiply_stencils(
                [_compute_named_stencil(layout, frame, TIME, times[:, 0], extrapolate)]
            )
            padded_sites = np.pad(sites, [(0, 0), (1, 0)])
            stencils = _compute_stencils(layout, frame, padded_sites, case, extrapolate)[1:]
            over_space = (
                _multiply_stencils(stencils) if stencils else sparse.csr_array(np.ones((1, 1)))
            )
            read_times, self.over_time = _drop_unused_columns(over_time)
            read_sites, self.over_space = _drop_unused_columns(over_space)
            self.times, self.sites = read_times[:, None], read_sites[None]
        else:  # time, if any, is one more coordinate of each query
            queries = np.hstack([times.repeat(len(sites), 0), np.tile(sites, (len(times), 1))])
            matrix = _multiply_stencils(
                _compute_stencils(layout, frame, queries, case, extrapolate)
            )
            read, self.over_space = _drop_unused_columns(matrix)
            self.over_time = sparse.csr_array(np.ones((1, 1)))
            self.times, self.sites = np.divmod(read[None], matrix.shape[1] // len(layout.times))

    def __call__(self, read: Tensor) -> Tensor:
        """From the values read of several cases to `(cases, times, sites, channels)`."""
        result = _apply_matrix(self.over_time, _apply_matrix(self.over_space, read, 2), 1)
        return result.reshape(-1, *self.shape, read.shape[-1])


def resample_values(
    fields: Fields,
    frame: Frame,
    times: Array,
    sites: Array,
    cases: Array | None = None,
    *,
    extrapolate: bool = False,
) -> Array:
    """`(cases, times, sites, channels)` in the user's units, reading only what is needed."""
    cases = np.arange(len(fields)) if cases is None else cases
    dtype = np.result_type(fields.values[0][:0] * 1.0, np.float32)  # float64 for integers
    resampled = np.empty((len(cases), len(times), len(sites), fields.channels), dtype)
    for row, case in enumerate(cases.tolist()):
        if row == 0 or not fields.layout.shared:
            resampling = Resampling(
                fields.layout, frame, times, sites, case, extrapolate=extrapolate
            )
            flat = resampling.times * fields.layout.count_sites(case) + resampling.sites
        read = fields.get_case_values(case).reshape(-1, fields.channels).take(flat, axis=0)
        batch = torch.from_numpy(read.astype(dtype, copy=False))[None]
        resampled[row] = resampling(batch)[0].numpy()
    return resampled


def _compute_named_stencil(
    layout: Layout, frame: Frame, name: str, queries: Array, extrapolate: bool
) -> tuple[Stencil, int]:
    column, scaler = sort_time_first(frame.names).index(name), frame.coordinates
    nodes = (layout.axes[name] - scaler.shift[column]) / scaler.scale[column]
    period = frame.extents[column] if frame.periodic[column] else None
    return compute_axis_stencil(nodes, queries, period, extrapolate=extrapolate), len(nodes)


def _compute_stencils(
    layout: Layout, frame: Frame, queries: Array, case: int, extrapolate: bool
) -> list[tuple[Stencil, int]]:
    """One for each axis, time first, and one for the points; each with its number of nodes."""
    ordered = sort_time_first(frame.names)
    stencils = [
        _compute_named_stencil(layout, frame, name, queries[:, ordered.index(name)], extrapolate)
        for name in sort_time_first(list(layout.axes))
    ]
    if layout.points:
        others = [name for name in frame.names if name not in layout.axes]
        unnamed = (column for column, name in enumerate(ordered) if name is None)
        columns = [ordered.index(name) if name else next(unnamed) for name in others]
        points, scaler = layout.get_points(case), frame.coordinates
        scaled = (points - scaler.shift[columns]) / scaler.scale[columns]
        stencil = compute_spline_stencil(scaled, queries[:, columns], extrapolate=extrapolate)
        stencils.append((stencil, len(points)))
    return stencils


def _multiply_stencils(stencils: list[tuple[Stencil, int]]) -> sparse.csr_array:
    """Each query's stencils multiplied out, without the neighbours that have no weight."""
    count, columns = len(stencils[0][0][0]), 1
    flat_indices, products = np.zeros((count, 1), int), np.ones((count, 1))
    for (neighbours, weights), size in stencils:
        # Dropped weights must not leave a row's sum off one: values may lie far from zero.
        weights = np.where(np.abs(weights) > 1e-9, weights, 0)
        weights /= weights.sum(1, keepdims=True)
        if (np.count_nonzero(weights, axis=1) == 1).all():  # every query is on a node
            neighbours, weights = neighbours[weights != 0][:, None], np.ones((count, 1))
        flat_indices = (flat_indices[:, :, None] * size + neighbours[:, None]).reshape(count, -1)
        products = (products[:, :, None] * weights[:, None]).reshape(count, -1)
        columns *= size
    starts = np.arange(count + 1) * flat_indices.shape[1]
    matrix = sparse.csr_array((products.ravel(), flat_indices.ravel(), starts), (count, columns))
    matrix.eliminate_zeros()
    return matrix


def _drop_unused_columns(matrix: sparse.csr_array) -> tuple[Array, sparse.csr_array]:
    read, index = find_unique_indices(matrix.indices, matrix.shape[1])
    return read, sparse.csr_array((matrix.data, index, matrix.indptr), (matrix.shape[0], len(read)))


def find_unique_indices(indices: Array, size: int) -> tuple[Array, Array]:
    """`np.unique` with its inverse for indices below `size`; without a sort, if they are many."""
    if indices.size < size / 20:
        unique_indices, inverse = np.unique(indices, return_inverse=True)
        return unique_indices.astype(int), inverse
    is_present = np.zeros(size, bool)
    is_present[indices] = True
    return np.flatnonzero(is_present), (is_present.cumsum() - 1)[indices]


def _apply_matrix(matrix: sparse.csr_array, values: Tensor, dimension: int) -> Tensor:
    """`matrix` times `values` along one dimension, by operations that torch can export."""
    rows, columns = matrix.shape
    if rows == columns == matrix.nnz and (matrix.indices == np.arange(rows)).all():
        return values
    index, starts, weights = (
        torch.as_tensor(array, device=values.device)
        for array in (matrix.indices.astype(int), matrix.indptr[:-1].astype(int), matrix.data)
    )
    moved = values.movedim(dimension, 0)
    product = embedding_bag(
        index, moved.flatten(1), starts, mode="sum", per_sample_weights=weights.to(values.dtype)
    )
    return product.unflatten(1, moved.shape[1:]).movedim(0, dimension)
