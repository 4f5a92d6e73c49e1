"""Interpolation between meshes, which autograd can differentiate with respect to the nodes."""

from itertools import combinations_with_replacement

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from mfop.data.arrays import Array

_NEIGHBOR_COUNTS = {1: 6, 2: 14, 3: 28}
_MAX_GAIN = 10  # of the absolute weights, beyond which a spline would amplify noise
_RIDGE = 1e-9  # admits repeated nodes, and nodes on a line or a surface
_BLOCK_QUERIES = 512


def count_neighbors(nodes: Array) -> int:
    return min(len(nodes), _NEIGHBOR_COUNTS[nodes.shape[1]])


def compute_weights(offsets: Tensor) -> Tensor:
    """The weights of nodes at `offsets (..., neighbors, dim)` from each query.

    They are those of a cubic spline with a quadratic tail, or of inverse distances where that is
    unstable, as far outside the nodes.
    """
    count, dimension = offsets.shape[-2:]
    offsets = (
        offsets / (offsets.square().sum(-1, keepdim=True).amax(-2, keepdim=True) + 1e-300).sqrt()
    )
    squared_radii = offsets.square().sum(-1)
    squared_distances = (
        squared_radii[..., None] + squared_radii[..., None, :] - 2 * offsets @ offsets.mT
    )
    identity = torch.eye(count).to(offsets)
    radial = squared_distances.clamp(min=1e-30) * squared_distances.clamp(min=1e-30).sqrt()
    factors = [torch.ones_like(squared_radii), *offsets.unbind(-1)]
    tail = torch.stack([a * b for a, b in combinations_with_replacement(factors, 2)], -1)
    corner = -_RIDGE * torch.eye(tail.shape[-1]).to(offsets).expand(*tail.shape[:-2], -1, -1)
    upper = torch.cat([radial + _RIDGE * identity, tail], -1)
    system = torch.cat([upper, torch.cat([tail.mT, corner], -1)], -2)
    at_origin = torch.eye(tail.shape[-1])[0].to(offsets).expand(*tail.shape[:-2], -1)
    target = torch.cat([squared_radii.clamp(min=1e-30) ** 1.5, at_origin], -1)
    spline = torch.linalg.solve(system, target[..., None])[..., :count, 0]
    is_stable = spline.abs().sum(-1, keepdim=True) < _MAX_GAIN
    weights = torch.where(is_stable, spline, (squared_radii + 1e-12) ** -dimension)
    return weights / weights.sum(-1, keepdim=True)


def transfer_values(values: Array, nodes: Array, queries: Array) -> Array:
    """`values (times, nodes, channels)` at `queries`."""
    neighbors = KDTree(nodes).query(queries, k=range(1, count_neighbors(nodes) + 1))[1]
    offsets = torch.from_numpy(nodes[neighbors] - queries[:, None])
    weights = torch.cat([compute_weights(block) for block in offsets.split(_BLOCK_QUERIES)]).numpy()
    result = np.zeros((len(values), len(queries), values.shape[2]))
    for column, column_weights in zip(neighbors.T, weights.T, strict=True):
        result += values[:, column] * column_weights[:, None]
    return result
