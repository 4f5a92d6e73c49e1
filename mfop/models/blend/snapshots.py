"""Training batches: a row is one case at one time, and a point is a patch of nearby sites."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mfop.data.arrays import Array
from mfop.data.fields import Fields
from mfop.data.frame import Frame
from mfop.data.layout import TIME, Layout
from mfop.data.resampling import Resampling
from mfop.training.samplers import Batch, FieldStore, draw_keys, draw_random_integers

BATCH_POINTS = 4096
_FINEST_ROW_FRACTION = 0.4
_MIN_PATCH_COUNT = 1024
_MAX_PATCH_SIZE = 16


def build_patches(layout: Layout) -> Array:
    """Site indices `(patches, patch size)`. Points and small grids get patches of one site.

    If an axis does not divide evenly, its last patch overlaps the previous one.
    """
    if layout.points:
        return np.arange(layout.count_sites())[:, None]
    axes = [axis for name, axis in layout.axes.items() if name != TIME]
    max_size = min(_MAX_PATCH_SIZE, layout.count_sites() // _MIN_PATCH_COUNT)
    sides = np.ones(len(axes), int)
    while 2 * math.prod(sides) <= max_size:
        sides[np.argmax([len(axis) for axis in axes] / sides)] *= 2
    patches = np.zeros((1, 1), int)
    for axis, side in zip(axes, sides, strict=True):
        starts = np.arange(0, len(axis), side).clip(max=len(axis) - side)
        segments = np.argsort(axis)[starts[:, None] + np.arange(side)]
        product = patches[:, None, :, None] * len(axis) + segments[None, :, None, :]
        patches = product.reshape(len(patches) * len(segments), -1)
    return patches


class _PatchStencils(NamedTuple):
    """Each patch's center, the sites that it reads, and the matrix that interpolates them."""

    centers: Tensor
    site_indices: Tensor
    matrices: Tensor


class SnapshotSampler:
    """Batches of `shape` (rows, patches), drawn from `case_indices` and `time_indices`.

    `patches (patches, patch size, coordinates)` are in the frame's units, and the fields are
    interpolated to them. If it is None, each of the fields' own sites is a patch.
    """

    def __init__(
        self,
        fields: Fields,
        frame: Frame,
        time_indices: Array,
        shape: tuple[int, int],
        generator: np.random.Generator,
        device: torch.device,
        patches: Array | None = None,
    ) -> None:
        self.store = FieldStore(fields, frame, device)
        self.row_count, self.patch_count = shape
        self.case_indices = torch.arange(len(fields), device=device)
        self.time_indices = torch.as_tensor(time_indices, device=device)
        self.keys = draw_keys(generator, [2 * self.row_count + self.patch_count], device)
        self.stencils = None
        if patches is not None:
            self.stencils = _build_stencils(fields, frame, patches, device)

    def __call__(self, counter: Tensor) -> Batch:
        sizes = [self.row_count, self.row_count, self.patch_count]
        case, time, patch = draw_random_integers(self.keys, counter).split(sizes)
        case = self.case_indices[case % len(self.case_indices)][:, None]
        time = self.time_indices[time % len(self.time_indices)][:, None]
        if self.stencils is None:
            return self.store.gather(case, time, patch[None])
        patch = patch % len(self.stencils.centers)
        centers, site_indices, matrices = (tensor[patch] for tensor in self.stencils)
        batch = self.store.gather(case, time, site_indices.reshape(1, -1))
        # To (patches, rows, channels, sites) for the product, and back.
        values = batch.values.reshape(self.row_count, *site_indices.shape, -1).permute(1, 0, 3, 2)
        values = torch.bmm(values.flatten(1, 2), matrices).unflatten(1, (self.row_count, -1))
        values = values.permute(1, 0, 3, 2).flatten(2)
        return batch._replace(space=centers[None], values=values, weights=None)


def _build_stencils(
    fields: Fields, frame: Frame, patches: Array, device: torch.device
) -> _PatchStencils:
    patch_count, patch_size, _ = patches.shape
    first_time = frame.normalize_coordinates(fields.layout)[0][:1]
    resampling = Resampling(fields.layout, frame, first_time, np.concatenate(patches))
    sites = resampling.sites[0]
    entries = resampling.over_space.tocoo()
    entries.sum_duplicates()  # a short periodic axis lists a node twice
    patch, index_in_patch = np.divmod(entries.row.astype(int), patch_size)
    # Number the distinct sites that each patch reads from zero.
    pairs, pair_index = np.unique(patch * len(sites) + entries.col, return_inverse=True)
    slot = pair_index - np.searchsorted(pairs, patch * len(sites))
    site_indices = np.zeros((patch_count, slot.max() + 1), int)
    site_indices[patch, slot] = sites[entries.col]
    matrices = np.zeros((*site_indices.shape, patch_size), np.float32)
    matrices[patch, slot, index_in_patch] = entries.data
    arrays = (patches.mean(1).astype(np.float32), site_indices, matrices)
    return _PatchStencils(*(torch.as_tensor(array, device=device) for array in arrays))


def choose_batch_shapes(
    fidelity_count: int, snapshot_count: int, patch_count: int
) -> list[tuple[int, int]]:
    """Each fidelity's (rows, patches), finest last."""
    row_size = 1
    if patch_count > 1:
        row_size = max(32, min(BATCH_POINTS // (2 * snapshot_count), 2 * patch_count))
    total_rows = min(BATCH_POINTS // row_size, 512)
    coarse_count = fidelity_count - 1
    coarse_rows = round(total_rows * (1 - _FINEST_ROW_FRACTION) / max(coarse_count, 1))
    row_counts = [*[coarse_rows] * coarse_count, total_rows - coarse_rows * coarse_count]
    return [(max(row_count, 1), row_size) for row_count in row_counts]


def concatenate_batches(batches: Sequence[Batch], coarseness: Tensor) -> Batch:
    """One batch with the rows of all fidelities, so that a step takes one forward pass."""
    mixes_time_layouts = len({batch.time.shape[-1] for batch in batches}) > 1
    expanded = []
    for batch in batches:
        shape = batch.values.shape[:2]
        time = batch.time
        space = batch.space.expand(*shape, -1)
        if mixes_time_layouts:  # one fidelity has time as a column of `space`, so all must
            space = torch.cat([time.expand(*shape, -1), space], -1)
            time = time[..., :0]
        weights = space.new_ones(1) if batch.weights is None else batch.weights
        expanded.append((batch.inputs, time, space, batch.values, weights.expand(*shape, 1)))
    inputs, time, space, values, weights = map(torch.cat, zip(*expanded, strict=True))
    return Batch(inputs, time, space, values, weights, coarseness)
