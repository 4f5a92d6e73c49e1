"""Kriging across cases: choosing kernels by leave-out error, and compressing to a few modes."""

import time
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mfop.data.arrays import Array
from mfop.models.blend.cases import CaseSplit
from mfop.models.blend.embedding import fit_embedding
from mfop.models.blend.kernel import CaseKernel, ChannelKriging, KrigingMember, KrigingTerm
from mfop.models.blend.tuning import (
    MAX_TUNING_CASES,
    SEARCH_COUNT,
    KernelSearch,
    TuningCases,
    compute_leave_out_weights,
    create_prior_kernel,
    search_structured_kernels,
)
from mfop.models.blend.uncertainty import KernelEnsemble
from mfop.training.loop import Budget

_UNPENALIZED_VALUES = 1 << 23
_MAX_STORED_VALUES = 1 << 28
_STORAGE_PENALTY = 0.3  # twice the stored values must lower the error by a fifth
_BLOCK_VALUES = 1 << 24
_MIN_ERROR_RATIO = 2  # tuning on few cases biases their leave-out error downward
_MAX_STRUCTURED_INPUTS = 32
_MAX_SEARCH_CASES = 200  # a structured search starts on these, and is refined on more
_SEARCH_STEPS = 100
_MIN_SEARCH_STEPS = 40
_REFINEMENT_FRACTION = 0.3  # of a search's steps
_MAX_SEPARATE_CHANNELS = 8
_WEIGHT_POWER = 2.0  # a kernel's weight is its leave-out MSE to minus this power
_MIN_WEIGHT = 0.1  # relative to the largest


class WeightedKernel(NamedTuple):
    kernel: CaseKernel
    weight: float


class CaseKriging:
    """Kriging tuned on a `sketch`: the standardized values of the rows at some weighted sites.

    Each of the `channel_groups` has an ensemble: the `stationary` kernel, and structured ones if
    the budget of `seconds` allows. `leave_out_errors` are the ensembles', at the finest
    fidelity's training rows. `stationary_mse` is the stationary kernel's alone, for each time.
    """

    def __init__(
        self, cases: CaseSplit, sketch: Array, weights: Array, seconds: float, has_structure: bool
    ) -> None:
        self.cases = cases
        self.frame = cases.frames[-1]
        self.sketch = torch.from_numpy(sketch).double()
        self.site_weights = torch.tensor(weights)
        self.inputs = torch.from_numpy(cases.inputs)
        self.levels = torch.from_numpy(cases.levels)
        self.groups = torch.from_numpy(cases.groups)
        self.is_training = torch.from_numpy(cases.is_training)
        self.is_finest = self.levels == self.levels[-1]
        self.is_tuned = torch.ones_like(self.is_finest)  # the rows of the fidelities that help
        self.stationary, self.stationary_mse = self._tune_stationary_kernel(seconds)

        self.channel_groups = [slice(None)]
        self.searches: list[list[KernelSearch]] = [[]]
        self.search_steps = 0
        start_time = time.perf_counter()
        if has_structure and self.frame.features <= _MAX_STRUCTURED_INPUTS:
            self._search_structures(seconds)
        self.search_seconds = time.perf_counter() - start_time
        self.ensembles = self._build_ensembles(self.is_training)
        errors = []
        for channels, ensemble in zip(self.channel_groups, self.ensembles, strict=True):
            matrix = sum(
                weight * self._compute_leave_out_weights(kernel, self.is_training)
                for kernel, weight in ensemble
            )
            errors.append(torch.tensordot(matrix, self.sketch[self.is_training, ..., channels], 1))
        self.leave_out_errors = torch.cat(errors, -1).numpy()

    def _tune_stationary_kernel(self, seconds: float) -> tuple[CaseKernel, Array]:
        row_count = len(self.inputs)
        min_steps = _SEARCH_STEPS if row_count < 50 else 20
        steps = seconds / 4 / _estimate_step_seconds(min(row_count, MAX_TUNING_CASES))
        budget = Budget(steps=int(np.clip(steps, min_steps, _SEARCH_STEPS)))
        embedding = fit_embedding(self.cases.inputs)

        def tune_kernel(is_row: Tensor) -> tuple[CaseKernel, Array]:
            cases = self._select_cases(is_row, slice(None), MAX_TUNING_CASES)
            kernel = self._get_kernel(KernelSearch(cases, embedding).minimize_loss(budget))
            weights = self._compute_leave_out_weights(kernel, self.is_training)
            errors = torch.tensordot(weights, self.sketch[self.is_training], 1)
            return kernel, (errors.square_() * self.site_weights).sum(2).mean((0, 2)).numpy()

        kernel, mse = tune_kernel(self.is_training)
        # A misleading fidelity degrades the shared embedding, so also try the finest alone, if it
        # has enough cases for a reliable leave-out error.
        is_row = self.is_training & self.is_finest
        has_enough_cases = len(self.groups[is_row].unique()) > 3 * embedding.matrix.shape[1]
        if has_enough_cases and not self.is_finest.all():
            finest_kernel, finest_mse = tune_kernel(is_row)
            if _MIN_ERROR_RATIO * finest_mse.mean() < mse.mean():
                self.is_tuned = self.is_finest
                return finest_kernel, finest_mse
        return kernel, mse

    def _search_structures(self, seconds: float) -> None:
        """Search in a third of `seconds`: for each channel if they suffice, or else for all."""
        row_count, channel_count = int(self.is_tuned.sum()), self.frame.channels
        step_seconds = _estimate_step_seconds(min(row_count, _MAX_SEARCH_CASES))
        refinement_seconds = _estimate_step_seconds(min(row_count, MAX_TUNING_CASES))
        step_seconds += _REFINEMENT_FRACTION * refinement_seconds
        steps = int(seconds / 3 / (SEARCH_COUNT * step_seconds))
        if steps < _MIN_SEARCH_STEPS:
            return
        if channel_count <= min(steps // _MIN_SEARCH_STEPS, _MAX_SEPARATE_CHANNELS):
            self.channel_groups = [slice(index, index + 1) for index in range(channel_count)]
        self.search_steps = min(steps // len(self.channel_groups), _SEARCH_STEPS)
        self.searches = []
        for channels in self.channel_groups:
            cases = self._select_cases(
                self.is_training & self.is_tuned, channels, _MAX_SEARCH_CASES
            )
            self.searches.append(search_structured_kernels(cases, Budget(self.search_steps)))

    def refine_on_all_rows(self) -> None:
        """Continue the structured searches with the held-out cases, once those are scored."""
        if not self.search_steps:
            return
        budget = Budget(self.search_steps).scale_by(_REFINEMENT_FRACTION)
        for channels, searches in zip(self.channel_groups, self.searches, strict=True):
            cases = self._select_cases(self.is_tuned, channels, MAX_TUNING_CASES)
            searches[:] = [search.refine_on_cases(cases, budget) for search in searches]
        self.ensembles = self._build_ensembles(torch.ones_like(self.is_training))

    def _select_cases(self, is_row: Tensor, channels: slice, max_count: int) -> TuningCases:
        levels = self.levels[is_row]
        gram = self._compute_gram(is_row, channels)
        return TuningCases(
            self.inputs[is_row], levels - levels[0], self.groups[is_row], gram, max_count
        )

    def _compute_gram(self, is_row: Tensor, channels: slice) -> Tensor:
        weighted = self.sketch[is_row, ..., channels].mul_(self.site_weights.sqrt())
        rows = weighted.flatten(1)
        return rows @ rows.T / (weighted.shape[1] * weighted.shape[3])

    def _get_kernel(self, search: KernelSearch) -> CaseKernel:
        """The result of `search`, for every fidelity."""
        kernel, level_count = search.get_kernel(), len(self.cases.frames)
        if len(kernel.mixing) < level_count:
            return kernel.repeat_independently(level_count)
        return kernel

    def _compute_leave_out_weights(self, kernel: CaseKernel, is_row: Tensor) -> Tensor:
        """`(finest rows, rows)`."""
        features, groups = kernel.embed(self.inputs[is_row]), self.groups[is_row]
        covariance = kernel.compute_training_covariance(features, self.levels[is_row])
        precision = torch.linalg.inv_ex(covariance).inverse
        weights = compute_leave_out_weights(precision, groups[:, None] == groups)
        return weights[self.is_finest[is_row]]

    def _build_ensembles(self, is_row: Tensor) -> list[list[WeightedKernel]]:
        """Each channel group's kernels, weighted by their leave-out errors on these rows."""
        if not self.search_steps:
            return [[WeightedKernel(self.stationary, 1.0)]]
        ensembles = []
        for channels, searches in zip(self.channel_groups, self.searches, strict=True):
            gram = self._compute_gram(is_row, channels)
            kernels = [self.stationary, *map(self._get_kernel, searches)]
            matrices = torch.stack([self._compute_leave_out_weights(k, is_row) for k in kernels])
            squares = ((matrices @ gram) * matrices).sum(2).clamp(min=1e-18)
            # The mean norm, as one case at the edge of the data may dominate the mean square.
            mse = squares.sqrt().mean(1).square().nan_to_num(1e300).numpy()
            mse[0] *= _MIN_ERROR_RATIO  # no likelihood kept it from overfitting that error
            weights = (mse.min() / mse) ** _WEIGHT_POWER
            weights[weights < _MIN_WEIGHT] = 0
            members = map(WeightedKernel, kernels, (weights / weights.sum()).tolist())
            ensembles.append([member for member in members if member.weight])
        return ensembles

    def create_ensemble(self, is_row: Tensor | slice = slice(None)) -> KernelEnsemble:
        """The kernels of all channel groups, with these rows as the training cases."""
        kernels = tuple(member.kernel for ensemble in self.ensembles for member in ensemble)
        blocks = [torch.tensor([member.weight for member in group]) for group in self.ensembles]
        features = tuple(kernel.embed(self.inputs[is_row]) for kernel in kernels)
        weights = torch.block_diag(*blocks).double()
        return KernelEnsemble(kernels, weights, features, self.levels[is_row])

    def compute_leave_out_variances(self, ensemble: KernelEnsemble) -> Tensor:
        """`(kernels, finest training rows)`, from the `ensemble` of the training rows."""
        groups = self.groups[self.is_training]
        variances = []
        for factor in ensemble.cholesky_factors:
            precision = torch.cholesky_inverse(factor) * (groups[:, None] == groups)
            variances.append(torch.linalg.inv_ex(precision).inverse.diag())
        return torch.stack(variances)[:, self.is_finest[self.is_training]]

    def predict_sketch(self, inputs: Array) -> Array:
        """Predict at the sketch's sites from the training cases alone, in the user's units."""
        levels = self.levels[self.is_training]
        blocks = []
        for channels, ensemble in zip(self.channel_groups, self.ensembles, strict=True):
            weights = torch.zeros(len(inputs), len(self.inputs), dtype=torch.float64)
            for kernel, weight in ensemble:
                features = kernel.embed(self.inputs[self.is_training])
                queries = kernel.embed(torch.tensor(inputs))
                cross_covariance = kernel.compute_cross_covariance(queries, features, levels)
                covariance = kernel.compute_training_covariance(features, levels)
                solution = torch.linalg.solve(covariance, cross_covariance.T).T
                weights[:, self.is_training] += weight * solution
            blocks.append(torch.tensordot(weights, self.sketch[..., channels], 1))
        return self.frame.values.inverse_transform(torch.cat(blocks, -1).numpy())

    def select_times(self, mse: Array, gains: Array, is_required: Array, tolerance: float) -> Array:
        """A mask of the times that are required, or whose `gains` on `mse` justify their storage.

        Truncating the modes may add the fraction `tolerance` to the remaining error.
        """
        order = np.argsort(np.where(is_required, -np.inf, -gains), kind="stable")
        values_per_time = self.cases.fidelities[-1].layout.count_sites() * self.frame.channels
        rows = self.is_training.nonzero()[:, 0]
        sketch = self.sketch[rows[:: 1 + len(rows) // 500]]
        min_count = int(is_required.sum())
        costs = {}
        for count in {
            min_count,
            *np.geomspace(max(min_count, 1), len(order), 8).round().astype(int),
        }:
            remaining_mse = max(mse.sum() - gains[order[:count]].sum(), 0) + 1e-300
            penalty = 0.0
            if count > 0:
                basis = _compute_basis(sketch[:, order[:count]], tolerance * remaining_mse / count)
                size = basis.shape[1] * count * values_per_time
                if size > _MAX_STORED_VALUES and count > min_count:
                    continue
                penalty = _STORAGE_PENALTY * np.log(max(size / _UNPENALIZED_VALUES, 1)) + 0.01
            costs[count] = np.log(remaining_mse) + penalty
        best_count = min(costs, key=costs.__getitem__)
        return np.isin(np.arange(len(order)), order[:best_count])

    def build_term(self, shares: Array, max_mse: Array, sketch_size: int) -> KrigingTerm:
        """Kriging from all rows, times its `shares (times, channels)`, in the fewest modes.

        Truncation may add each channel's `max_mse` over all times. About `sketch_size` values
        decide the bases.
        """
        cases, frame = self.cases, self.frame
        row_count = len(cases.inputs)
        time_indices = np.flatnonzero(shares.any(1))
        times, sites = frame.normalize_coordinates(cases.fidelities[-1].layout)
        times = times[time_indices]
        values_per_site = len(times) * frame.channels
        if row_count * values_per_site * len(sites) <= _UNPENALIZED_VALUES:
            max_mse = max_mse / 1000  # most cases have far less than the mean squared error
        sample_size = max(sketch_size // row_count, 4 * row_count) // values_per_site + 1
        sample = np.sort(np.random.default_rng(0).permutation(len(sites))[:sample_size])
        sketch = torch.from_numpy(cases.resample_rows(times, sites[sample])).double()
        scales = shares[time_indices, None] * frame.values.scale
        bases, modes = [], []
        for channels in self.channel_groups:
            group_mse = max_mse[channels].mean() * len(shares) / len(times)
            bases.append(_compute_basis(sketch[..., channels], group_mse))
            shape = (bases[-1].shape[1], len(times), len(sites), len(max_mse[channels]))
            modes.append(np.empty(shape, frame.value_type))

        block_size = max(1, _BLOCK_VALUES // (row_count * values_per_site))
        for start in range(0, len(sites), block_size):
            block = slice(start, start + block_size)
            values = sketch
            if len(sites) > min(sample_size, block_size):  # else the sketch is the only block
                values = torch.from_numpy(cases.resample_rows(times, sites[block])).double()
            for channels, basis, group_modes in zip(self.channel_groups, bases, modes, strict=True):
                projection = torch.tensordot(basis.T, values[..., channels], 1).numpy()
                group_modes[:, :, block] = projection * scales[..., channels]

        groups = []
        for ensemble, basis, group_modes in zip(self.ensembles, bases, modes, strict=True):
            members = tuple(
                self._build_member(kernel, weight * basis) for kernel, weight in ensemble
            )
            groups.append(ChannelKriging(members, torch.from_numpy(group_modes)))
        return KrigingTerm(tuple(groups), torch.from_numpy(time_indices))

    def _build_member(self, kernel: CaseKernel, coefficients: Tensor) -> KrigingMember:
        features = kernel.embed(self.inputs)
        covariance = kernel.compute_training_covariance(features, self.levels)
        loadings = torch.linalg.solve(covariance, coefficients).contiguous()
        return KrigingMember(kernel, features, self.levels, loadings)


def create_prior_ensemble(cases: CaseSplit) -> KernelEnsemble:
    """An untuned kernel, for a model without kriging."""
    inputs, levels = torch.tensor(cases.inputs), torch.tensor(cases.levels)
    kernel = create_prior_kernel(inputs, levels)
    return KernelEnsemble((kernel,), torch.ones(1, 1).double(), (kernel.embed(inputs),), levels)


def _estimate_step_seconds(case_count: int) -> float:
    """The time of one step of a search. A formula, so that a budget of steps is repeatable."""
    return 0.004 + 1e-7 * case_count**2


def _compute_basis(sketch: Tensor, max_mse: float) -> Tensor:
    """`(cases, modes)`: the fewest left singular vectors whose residual is under `max_mse`."""
    rows = sketch.flatten(1)
    eigenvalues, eigenvectors = torch.linalg.eigh(rows @ rows.T / rows.numel())
    dropped_count = int((eigenvalues.clamp(min=0).cumsum(0) < max_mse).sum())
    return eigenvectors[:, min(dropped_count, len(rows) - 1) :]
