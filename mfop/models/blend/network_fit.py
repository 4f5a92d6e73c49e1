"""Training a `Blend`'s network, smoothing its patches, and choosing the times at which it runs."""

import copy
import math
from dataclasses import replace

import numpy as np
import torch

from mfop.data.arrays import Array
from mfop.data.layout import TIME
from mfop.models.blend.cases import CaseSplit, compute_case_digests
from mfop.models.blend.embedding import Embedding
from mfop.models.blend.network import (
    ModulatedNetwork,
    NetworkCheckpoint,
    NetworkGrid,
    NetworkTerm,
    SeamFilter,
)
from mfop.models.blend.snapshots import SnapshotSampler, choose_batch_shapes, concatenate_batches
from mfop.training.callbacks import Callbacks
from mfop.training.devices import move_to_device
from mfop.training.loop import Budget, History
from mfop.training.optimisers import Adam
from mfop.training.recipes import minimize_mse
from mfop.training.samplers import Batch

_BASE_WIDTH = 64
_WIDE_NETWORK_PATCHES = 2e8  # with more training patches, twice the width repays its slower steps
_FILTER_TAPS = 9  # reaches the seams on both sides of a patch of four nodes
_FILTER_VALUES = 1 << 18  # the sample to which a filter is fitted
_FILTER_SNAPSHOTS = 64


class NetworkTrainer:
    """A network `term` for all fidelities, for the finest one's times in `time_mask`.

    The network is a copy of that in `cases.checkpoint`, if there is one. `patches` are site indices
    of the finest layout, or None if there is no common layout.
    """

    def __init__(
        self,
        cases: CaseSplit,
        embedding: Embedding,
        patches: Array | None,
        time_mask: Array,
        generator: np.random.Generator,
        device: torch.device,
    ) -> None:
        fidelities, frame = cases.fidelities, cases.frames[-1]
        finest_times, sites = frame.normalize_coordinates(fidelities[-1].layout)
        grid = None
        patch_size = 1
        if patches is not None:
            grid = NetworkGrid(patches, np.arange(len(time_mask)), np.eye(len(time_mask)))
            patch_size = patches.shape[1]
        snapshot_count = sum(len(fields) * len(fields.layout.times) for fields in fidelities)
        site_count = max(fields.layout.count_sites() for fields in fidelities)
        is_wide = snapshot_count * site_count / patch_size > _WIDE_NETWORK_PATCHES
        network = ModulatedNetwork(
            frame,
            torch.Generator().manual_seed(int(generator.integers(2**62))),
            feature_count=embedding.matrix.shape[1],
            output_count=patch_size * frame.channels,
            fidelity_count=len(fidelities),
            width=2 * _BASE_WIDTH if is_wide else _BASE_WIDTH,
        )
        if checkpoint := cases.checkpoint:
            if checkpoint.network.output_count != network.output_count:
                raise ValueError(
                    f"initial_model has patches of {checkpoint.network.output_count} values, and "
                    f"this grid needs {network.output_count}; use its grid, or omit initial_model"
                )
            network, embedding = copy.deepcopy(checkpoint.network), checkpoint.embedding
        self.cases = cases
        self.time_mask = time_mask
        self.term = NetworkTerm(network.to(device), embedding, grid)

        patch_sites = sites[patches] if patch_size > 1 else None
        shapes = choose_batch_shapes(len(fidelities), snapshot_count, site_count // patch_size)
        self.samplers = []
        for fields, level_frame, shape in zip(fidelities, cases.frames, shapes, strict=True):
            times, _ = frame.normalize_coordinates(fields.layout)
            time_indices = np.arange(len(times))
            if not time_mask.all():
                is_selected = time_mask[np.abs(times - finest_times.T).argmin(1)]
                if is_selected.any():
                    time_indices = time_indices[is_selected]
            sampler = SnapshotSampler(
                fields, level_frame, time_indices, shape, generator, device, patch_sites
            )
            sampler.store.inputs = embedding(torch.tensor(fields.inputs)).to(device, torch.float32)
            self.samplers.append(sampler)
        row_counts = torch.tensor([sampler.row_count for sampler in self.samplers])
        coarseness = torch.arange(len(fidelities)).flip(0).repeat_interleave(row_counts)
        self.coarseness = coarseness.to(device)[:, None, None]

    def train(
        self,
        case_indices: list[Array],
        optimiser: Adam,
        budget: Budget,
        dtype: torch.dtype,
        callbacks: Callbacks,
    ) -> History:
        """Train on each fidelity's `case_indices`, with the forward pass in `dtype`."""
        for sampler, indices in zip(self.samplers, case_indices, strict=True):
            sampler.case_indices = torch.as_tensor(indices, device=sampler.keys.device)
        network = self.term.network
        optimiser = replace(optimiser, rate=optimiser.rate / (network.width / _BASE_WIDTH) ** 0.5)
        history = minimize_mse(
            network, self._draw_batches, optimiser, budget, dtype, callbacks, replay=True
        )
        if history.diverged:
            raise ValueError(f"training diverged after {history.steps} steps; try another seed")
        return history

    def copy_with_network(self) -> "NetworkTrainer":
        """A trainer of the same data, whose training leaves this one's network unchanged."""
        trainer = copy.copy(self)
        trainer.term = replace(self.term, network=copy.deepcopy(self.term.network))
        return trainer

    def create_checkpoint(self) -> NetworkCheckpoint:
        cases = self.cases
        pairs = zip(cases.fidelities, cases.training_indices, strict=True)
        digests = [compute_case_digests(fields.inputs[indices]) for fields, indices in pairs]
        if cases.checkpoint:
            digests.append(cases.checkpoint.case_digests)
        held_out_inputs = cases.fidelities[-1].inputs[cases.held_out_indices]
        trained = np.setdiff1d(np.concatenate(digests), compute_case_digests(held_out_inputs))
        return NetworkCheckpoint(copy.deepcopy(self.term.network), self.term.embedding, trained)

    def fit_seam_filters(self) -> tuple[SeamFilter, ...]:
        """For each axis with seams, the filter that brings the network closest to the data."""
        assert self.term.grid
        fields, patches = self.cases.fidelities[-1], self.term.grid.patches
        if patches.shape[1] == 1:
            return ()
        axes = {name: axis for name, axis in fields.axes.items() if name != TIME}
        shape = [len(axis) for axis in axes.values()]
        slots = np.empty(math.prod(shape), int)
        slots[patches.ravel()] = np.arange(patches.size)
        predicted, expected = (
            values.reshape(*shape, -1) for values in self._sample_snapshots(patches, slots)
        )
        patch_of_site = (slots // patches.shape[1]).reshape(shape)
        filters = []
        for dimension, (name, axis) in enumerate(axes.items()):
            patch_of_node = np.moveaxis(patch_of_site, dimension, 0).reshape(len(axis), -1)[:, 0]
            if len(axis) < _FILTER_TAPS or len(np.unique(patch_of_node)) == len(axis):
                continue
            wraps = np.ptp(axis) < 0.999999 * fields.periodic.get(name, 0)
            indices = _select_filter_windows(axis, wraps)
            predicted = np.moveaxis(predicted, dimension, 0)
            values = predicted.reshape(len(axis), -1)
            errors = np.moveaxis(expected, dimension, 0).reshape(values.shape) - values
            weights = _fit_filter_weights(values, errors, indices, patch_of_node)
            filtered = np.einsum("nt,ntv->nv", weights, values[indices])
            predicted = np.moveaxis(filtered.reshape(predicted.shape), 0, dimension)
            filters.append(SeamFilter(math.prod(shape[dimension + 1 :]), indices, weights))
        return tuple(filters)

    @torch.no_grad()
    def _sample_snapshots(self, patches: Array, slots: Array) -> tuple[Array, Array]:
        """The network's values and the finest fidelity's, standardized: `(sites, samples)`."""
        fields, frame = self.cases.fidelities[-1], self.cases.frames[-1]
        times, sites = frame.normalize_coordinates(fields.layout)
        times = times[self.time_mask]
        device = self.term.network.frequencies.device
        term = move_to_device(self.term, device)
        centers = torch.tensor(sites[patches].mean(1), device=device)
        count = min(1 + _FILTER_VALUES // (len(sites) * frame.channels), _FILTER_SNAPSHOTS)
        snapshots = np.random.default_rng(0).integers([len(fields), len(times)], size=(count, 2))
        predicted, expected = [], []
        for case, time in snapshots.tolist():
            inputs = torch.tensor(fields.inputs[[case]], device=device)
            outputs = term.evaluate(inputs, torch.tensor(times[[time]], device=device), centers)
            predicted.append(outputs.reshape(-1, frame.channels).cpu().numpy()[slots])
            values = fields.get_case_values(case)[np.flatnonzero(self.time_mask)[time]]
            expected.append(frame.values(values))
        return np.hstack(predicted, dtype=float), np.hstack(expected, dtype=float)

    def _draw_batches(self, counter: torch.Tensor) -> list[Batch]:
        batches = [sampler(counter) for sampler in self.samplers]
        return [concatenate_batches(batches, self.coarseness)]


def _select_filter_windows(axis: Array, wraps: bool) -> Array:
    """`(nodes, taps)`: the indices of the nodes around each node, in the order of position."""
    order = np.argsort(axis)
    starts = np.argsort(order) - _FILTER_TAPS // 2
    if not wraps:
        starts = starts.clip(0, len(axis) - _FILTER_TAPS)
    return order[(starts[:, None] + np.arange(_FILTER_TAPS)) % len(axis)]


def _fit_filter_weights(values: Array, errors: Array, indices: Array, patches: Array) -> Array:
    """Least-squares weights of the `indices (nodes, taps)` of `values (nodes, samples)`.

    A node's `errors` are regressed on the third differences in its window, so a quadratic passes
    unchanged. Nodes with the same position in the window and the same seams share their weights.
    """
    differences = np.diff(np.eye(_FILTER_TAPS), 3, axis=0)
    features = differences @ values[indices]
    grams = features @ features.swapaxes(1, 2)
    products = (features @ errors[..., None])[..., 0]
    ridge = (1e-4 * np.trace(grams.mean(0)) + 1e-30) * np.eye(len(differences))
    is_center = indices == np.arange(len(indices))[:, None]
    patterns = np.hstack([is_center, np.diff(patches[indices]) != 0])
    classes = np.unique(patterns, axis=0, return_inverse=True)[1].ravel()
    weights = is_center.astype(float)
    for index in range(classes.max() + 1):
        is_member = classes == index
        solution = np.linalg.solve(grams[is_member].sum(0) + ridge, products[is_member].sum(0))
        weights[is_member] += solution @ differences
    return weights


def compress_network(
    term: NetworkTerm, values: Array, shares: Array, max_mse: float
) -> NetworkTerm:
    """`term` times its `shares (times, channels)`, at the fewest knots that explain `values`."""
    assert term.grid
    time_shares = shares.max(1, keepdims=True)
    knots, expansion = choose_time_knots(time_shares[..., None] * values, max_mse)
    expansion = (expansion * time_shares[knots].T).astype(np.float32)
    grid = replace(term.grid, knots=knots, expansion=expansion)
    if (shares != time_shares).any():
        grid = replace(grid, channel_factors=shares / (time_shares + 1e-300))
    return replace(term, grid=grid)


def choose_time_knots(values: Array, max_mse: float) -> tuple[Array, Array]:
    """Time indices of `values (cases, times, ...)`, and the matrix that gives all times from them.

    This is a pivoted Cholesky factorization, which stops at a residual of `max_mse`.
    """
    rows = torch.tensor(values).transpose(0, 1).flatten(1).double()
    gram = (rows @ rows.T).numpy() / rows.shape[1]
    # More knots would save little, or would overfit the sampled values.
    max_count = min(0.7 * len(gram), rows.shape[1] / 20)
    residuals = gram.diagonal()
    factors = np.zeros((0, len(gram)))
    knots: list[int] = []
    while not knots or residuals.mean() > max_mse:
        if len(knots) >= max_count or residuals.max() <= 0:
            return np.arange(len(gram)), np.eye(len(gram))
        knot = int(residuals.argmax())
        knots.append(knot)
        factor = (gram[knot] - factors[:, knot] @ factors) / residuals[knot] ** 0.5
        factors = np.vstack([factors, factor])
        residuals = residuals - factor**2
    return np.array(knots), np.linalg.solve(factors[:, knots], factors).T
