"""Where the outputs lie relative to the input grid, and the map from the network's features."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import torch
from torch import Tensor

from mfop.data.arrays import Array
from mfop.data.fields import MAX_INPUT_CHANNELS
from mfop.data.layout import TIME, Layout
from mfop.models.convolution.symmetries import list_symmetries

_MAX_MODE_COUNT = 48
_MAX_BASIS_ROWS = 2048
_MAX_ORIENTATION_SITES = 512


def get_space_shape(layout: Layout) -> tuple[int, ...] | None:
    """The lengths of the axes other than time, or None for a mesh."""
    if layout.points:
        return None
    return tuple(len(axis) for name, axis in layout.axes.items() if name != TIME)


def infer_grid_shape(input_shape: tuple[int, ...], layout: Layout) -> tuple[int, ...]:
    """`input_shape` without its dimension of channels, if it has one."""
    if get_space_shape(layout) == input_shape and len(input_shape) <= 3:
        return input_shape
    has_channels = get_space_shape(layout) == input_shape[:-1] or len(input_shape) > 3
    if has_channels or input_shape[-1] <= MAX_INPUT_CHANNELS:
        return input_shape[:-1]
    return input_shape


@dataclass(frozen=True, eq=False)
class Readout:
    """Converts between fields `(cases, times, sites, channels)` and the network's outputs.

    At each site the outputs are the coefficients of the rows of `basis`, which span the times and
    channels. Sites off the input grid read features by the stencils `cells` and `weights`. With
    `is_global`, the sites have no position on that grid, and `basis` spans them too.
    """

    type_tag = "Readout"
    field_shape: tuple[int, ...]
    is_global: bool
    mean: Tensor
    basis: Tensor
    scale: float
    cells: Tensor | None = None
    weights: Tensor | None = None

    @property
    def is_on_grid(self) -> bool:
        return not self.is_global and self.cells is None

    def sample_features(self, features: Tensor) -> Tensor:
        if self.cells is None or self.weights is None:
            return features
        corners = features.index_select(1, self.cells.flatten()).unflatten(1, self.cells.shape)
        return (corners * self.weights[..., None].to(features)).sum(2)

    def encode(self, fields: Tensor) -> Tensor:
        rows = _group_by_site(fields, self.is_global).float()
        return (rows - self.mean) @ self.basis.T / self.scale

    def decode(self, outputs: Tensor) -> Tensor:
        rows = outputs @ (self.scale * self.basis.to(outputs)) + self.mean.to(outputs)
        if self.is_global:
            return rows[:, 0].unflatten(1, self.field_shape)
        return rows.unflatten(2, (self.field_shape[0], -1)).transpose(1, 2)


def _group_by_site(fields: Tensor, is_global: bool) -> Tensor:
    return fields.flatten(1)[:, None] if is_global else fields.transpose(1, 2).flatten(2)


def fit_readout(images: Tensor, fields: Tensor, layout: Layout) -> Readout:
    """For `images (cases, channels, *grid)` and their standardized `fields` on `layout`."""
    sites = layout.get_sites()
    is_varying = np.ptp(sites, axis=0) > 0
    is_on_grid = get_space_shape(layout) == images.shape[2:]
    is_global = not is_on_grid and int(is_varying.sum()) != images.ndim - 2
    rows = _group_by_site(fields, is_global).flatten(0, 1)
    row_order = torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))
    rows = rows[row_order[:_MAX_BASIS_ROWS]].float()
    mean = rows.mean(0)
    basis = torch.linalg.svd(rows - mean, full_matrices=False).Vh[:_MAX_MODE_COUNT].contiguous()
    scale = ((rows - mean) @ basis[0]).square().mean().sqrt().item() or 1.0
    readout = Readout(tuple(fields.shape[1:]), is_global, mean, basis, scale)
    if is_on_grid or is_global:
        return readout
    cells, weights = _locate_sites(images, readout.encode(fields), sites[:, is_varying])
    return replace(readout, cells=cells, weights=weights)


def _locate_sites(images: Tensor, outputs: Tensor, sites: Array) -> tuple[Tensor, Tensor]:
    """The stencils of `sites`, if the input grid spans their bounding box.

    The grid has no coordinates. Its orientation is the one in which the inputs at each site
    correlate most with the outputs there.
    """
    positions = (sites - sites.min(0)) / np.ptp(sites, axis=0)
    selected = np.random.default_rng(0).permutation(len(sites))[:_MAX_ORIENTATION_SITES].tolist()
    inputs = (images - images.mean(0)).flatten(2).float()
    outputs = outputs[:, selected] - outputs[:, selected].mean(0)
    candidates = []
    for symmetry in list_symmetries(sites.shape[1]):
        oriented = positions[:, symmetry.order]
        oriented[:, symmetry.flipped] = 1 - oriented[:, symmetry.flipped]
        cells, weights = _compute_multilinear_stencils(oriented, images.shape[2:])
        local_inputs = (inputs[..., cells[selected]] * weights[selected]).sum(-1)
        covariances = torch.einsum("ncs,nsk->sck", local_inputs, outputs)
        candidates.append((covariances.square().sum().item(), cells, weights))
    _, cells, weights = max(candidates, key=lambda candidate: candidate[0])
    return cells, weights


def _compute_multilinear_stencils(
    positions: Array, shape: tuple[int, ...]
) -> tuple[Tensor, Tensor]:
    """The flat indices and weights of the cells around each of `positions`, which are in [0, 1]."""
    last = np.subtract(shape, 1)
    lower, fractions = np.divmod(positions[:, None] * last, 1)
    corners = np.array(list(product((0, 1), repeat=len(shape))))
    indices = np.minimum(lower.astype(int) + corners, last)
    cells = np.ravel_multi_index(tuple(np.moveaxis(indices, -1, 0)), shape)
    weights = np.where(corners == 1, fractions, 1 - fractions).prod(-1)
    return torch.tensor(cells), torch.tensor(weights, dtype=torch.float32)
