"""Batches of labelled points from `Fields`. A batch depends on the seed and the step alone."""

import threading
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mfop.data.arrays import Array
from mfop.data.fields import Fields
from mfop.data.frame import Frame
from mfop.data.names import validate_choice
from mfop.training.subsampling import Subsampling

_CASE_ORDER_PERIOD = 1 << 18
_RANDOM_RANGE = 1 << 47
_warning_filter_lock = threading.Lock()  # all threads share the warning filters


@dataclass(frozen=True)
class Batching:
    """`rows` cases a step, in shuffled epochs, with `points` each.

    mixed: each row has its own times and sites.
    shared: all rows have the same ones, which makes a dot product far cheaper.
    case: each row has every time at all of its subsampled sites, as in the flow paper.
    """

    type_tag = "Batching"
    kind: Literal["mixed", "shared", "case"]
    rows: int = 1
    points: int = 1

    def __post_init__(self) -> None:
        validate_choice("kind of batch", self.kind, ("mixed", "shared", "case"))


class Batch(NamedTuple):
    """A network's arguments and target `values`. `coarseness` counts levels below the finest."""

    inputs: Tensor
    time: Tensor
    space: Tensor
    values: Tensor
    weights: Tensor | None
    coarseness: Tensor | int = 0


def draw_keys(generator: np.random.Generator, shape: Sequence[int], device: torch.device) -> Tensor:
    """Keys for `draw_random_integers`: one independent stream for each entry of `shape`."""
    return _to_tensor(generator.integers(-(2**63), 2**63, shape), device)


def draw_random_integers(key: Tensor, counter: Tensor) -> Tensor:
    """Integers in [0, 2**47) from SplitMix64's mixer: stateless, and equal on every device."""
    mixed = key + counter * -0x61C8864680B583EB
    mixed = (mixed ^ (mixed >> 30)) * -0x40A7B892E31B1A47
    mixed = (mixed ^ (mixed >> 27)) * -0x6B2FB644ECCEEE15
    return (mixed >> 16) & (_RANDOM_RANGE - 1)


def _to_tensor(array: Array, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    with _warning_filter_lock, warnings.catch_warnings():  # the tensors are never written to
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(np.ascontiguousarray(array)).to(device, dtype)


class FieldStore:
    """Fields as flat tensors: every site, or the `site_indices` of each case.

    On a CPU, whole fields share memory with `fields`, so a memory-mapped file is not copied.
    """

    def __init__(
        self,
        fields: Fields,
        frame: Frame,
        device: torch.device,
        site_indices: Sequence[Array] | None = None,
    ) -> None:
        frame.validate_fields(fields)
        layout = fields.layout
        meshes = range(1 if layout.shared else len(fields))
        sites = [frame.normalize_coordinates(layout, mesh)[1] for mesh in meshes]
        weights = [fields.get_site_weights(mesh) for mesh in meshes]
        values = fields.values
        self.outer_size = layout.outer
        if site_indices is not None:
            selections = list(enumerate(site_indices))
            sites = [sites[case % len(meshes)][indices] for case, indices in selections]
            weights = [weights[case % len(meshes)][indices] for case, indices in selections]
            values = [fields.get_case_values(case)[:, indices] for case, indices in selections]
            self.outer_size = 1
        if isinstance(values, list):
            values = np.concatenate([case_values.ravel() for case_values in values])

        site_counts = np.resize([len(mesh_sites) for mesh_sites in sites], len(fields))
        self.shares_sites = len(sites) == 1
        self.site_counts = _to_tensor(site_counts, device)
        self.site_offsets = _to_tensor(site_counts.cumsum() - site_counts, device)
        self.inputs = _to_tensor(frame.inputs(fields.inputs), device, torch.float32)
        self.times = _to_tensor(frame.normalize_coordinates(layout)[0], device, torch.float32)
        self.sites = _to_tensor(np.concatenate(sites), device, torch.float32)
        self.weights = None
        if fields.weights is not None:
            self.weights = _to_tensor(np.concatenate(weights), device, torch.float32)
        self.channel_shape = fields.channel_shape
        self.values: Any = values
        has_torch_dtype = values.dtype.kind == "f" and values.dtype.isnative
        if device.type != "cpu" or (has_torch_dtype and values.flags.c_contiguous):
            values = values if has_torch_dtype else values.astype(float)
            self.values = _to_tensor(values, device).reshape(-1, fields.channels)
        self.shift = _to_tensor(frame.values.shift, device)
        self.scale = _to_tensor(frame.values.scale, device)

    def gather(self, case: Tensor, time: Tensor, site: Tensor) -> Batch:
        """The batch at the indices `case (rows, 1)`, `time` and `site`, which broadcast.

        `site` is taken modulo the case's site count, so it may be a random integer.
        """
        site_count = self.site_counts[case]
        site_offset = self.site_offsets[case]
        site = site % (len(self.sites) if self.shares_sites else site_count)
        if self.outer_size == 1:
            index = site_offset * len(self.times) + time * site_count + site
        else:  # some axes precede time
            inner_size = site_count // self.outer_size
            index = (site // inner_size * len(self.times) + time) * inner_size + site % inner_size
            index = index + site_offset * len(self.times)
        values = self._read_values(index.flatten()).view(*index.shape, -1)
        values = ((values - self.shift) / self.scale).float()
        if not self.shares_sites:
            site = site + site_offset
        weights = None if self.weights is None else self.weights[site][..., None]
        return Batch(self.inputs[case[:, 0]], self.times[time], self.sites[site], values, weights)

    def _read_values(self, index: Tensor) -> Tensor:
        """The channels at each `index` into the values' other dimensions, taken in C order."""
        if isinstance(self.values, Tensor):  # one channel is several times faster as a vector
            return self.values.squeeze(1).index_select(0, index)
        # Torch would copy an array with other strides, type or byte order.
        shape = self.values.shape[: self.values.ndim - len(self.channel_shape)]
        return torch.from_numpy(self.values[np.unravel_index(index.numpy(), shape)].astype(float))


class FieldSampler:
    """Call it with a step's counter for a `Batch` in the frame's units.

    `guide` holds each case's probabilities over its sites, for `subsampling.ratio` of them.
    """

    def __init__(
        self,
        fields: Fields,
        frame: Frame,
        batching: Batching,
        generator: np.random.Generator,
        device: torch.device,
        subsampling: Subsampling | None = None,
        guide: Sequence[Array] | None = None,
    ) -> None:
        site_counts = [fields.layout.count_sites(case) for case in range(len(fields))]
        if guide is not None and (not subsampling or list(map(len, guide)) != site_counts):
            raise ValueError(
                "a guide needs a subsampling, and a probability for each site of each case"
            )
        site_count = max(site_counts)
        site_indices = None
        self.redrawn_subsampling = None
        self.cumulative_guide = None  # case c's probabilities span c to c + 1
        if subsampling and subsampling.sites < site_count:
            site_count = subsampling.sites
            if subsampling.redrawn:
                self.redrawn_subsampling = subsampling
                if guide is not None:
                    self.cumulative_guide = _to_tensor(np.concatenate(guide).cumsum(), device)
            else:
                site_indices = [
                    subsampling.choose_sites(count, generator, guide, case)
                    for case, count in enumerate(site_counts)
                ]
        self.store = FieldStore(fields, frame, device, site_indices)

        case_point_count = site_count * len(fields.layout.times)
        self.epoch_point_count = len(fields) * case_point_count
        self.point_count = batching.rows * batching.points
        self.case_indices = None  # the time and site of every point of a case
        if batching.kind == "case":
            self.point_count = batching.rows * case_point_count
            index = torch.arange(case_point_count, device=device)[None]
            self.case_indices = (index // site_count, index % site_count)

        epochs = np.tile(np.arange(len(fields)), (_CASE_ORDER_PERIOD // len(fields) + 1, 1))
        self.case_order = _to_tensor(generator.permuted(epochs, axis=1).ravel(), device)
        self.rows = torch.arange(batching.rows, device=device)[:, None]
        key_row_count = batching.rows if batching.kind == "mixed" else 1
        self.keys = draw_keys(generator, (2, key_row_count, batching.points), device)

    def __call__(self, counter: Tensor) -> Batch:
        case = self.case_order[(counter * len(self.rows) + self.rows) % len(self.case_order)]
        if self.case_indices:
            time, site = self.case_indices
        else:
            time, site = draw_random_integers(self.keys, counter)
            time = time % len(self.store.times)
        if self.redrawn_subsampling:
            site = self._redraw_sites(self.redrawn_subsampling, case, site, counter)
        return self.store.gather(case, time, site)

    def _redraw_sites(
        self, subsampling: Subsampling, case: Tensor, site: Tensor, counter: Tensor
    ) -> Tensor:
        """Map `site` to a slot of the case's subsample, and return that slot's site this epoch."""
        slot = site % subsampling.sites
        epoch = counter * self.point_count // self.epoch_point_count
        slot_counter = (epoch * len(self.store.inputs) + case) * subsampling.sites + slot
        uniform_site = draw_random_integers(self.keys[0, 0, 0], slot_counter)
        if self.cumulative_guide is None:
            return uniform_site
        quantile = case + uniform_site.double() / _RANDOM_RANGE
        guided_site = torch.searchsorted(self.cumulative_guide, quantile)
        is_guided = slot < round(subsampling.sites * subsampling.ratio)
        return torch.where(is_guided, guided_site - self.store.site_offsets[case], uniform_site)
