"""Kernel ridge regression on whole input functions. It is exact for a linear operator."""

import math
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor

from mfop.models.suggestions import SuggestedRun

_MAX_TUNING_ROWS = 600
_MAX_TUNING_COLUMNS = 256
_RIDGES = [10.0**exponent for exponent in range(-12, 2)]
_AMPLITUDES_AND_LENGTHS = ((0.0, 1.0), (10.0, 1.0), (1000.0, 4.0))
_DISCREPANCY_RATIOS = (0.003, 0.1)
_MIN_LOGARITHM_RATIO = 3  # of a positive channel's maximum to its minimum


@dataclass(frozen=True, eq=False)
class InputScaler:
    """Standardizes each channel, after the logarithm of those with a positive `log_floor`."""

    type_tag = "InputScaler"
    shape: tuple[int, ...]
    log_floor: Tensor
    shift: Tensor
    scale: Tensor

    def __call__(self, inputs: Tensor) -> Tensor:
        """From `(cases, features)` to `(cases, channels, *shape)`."""
        values = _apply_logarithm(inputs.unflatten(1, (*self.shape, -1)), self.log_floor)
        return ((values - self.shift) / self.scale).movedim(-1, 1)


def _apply_logarithm(values: Tensor, floor: Tensor) -> Tensor:
    """Under `floor` the logarithm continues along its tangent."""
    threshold = torch.where(floor > 0, floor, 1.0)
    clipped = values.clamp(min=threshold)
    return torch.where(floor > 0, clipped.log() + (values - clipped) / threshold, values)


def create_input_scalers(inputs: Tensor, shape: tuple[int, ...]) -> list[InputScaler]:
    """One without logarithms and, if some channels are positive, one with theirs."""
    values = inputs.reshape(len(inputs) * math.prod(shape), -1)
    minimum, maximum = values.aminmax(dim=0)
    floors = [torch.zeros_like(minimum)]
    is_positive = (minimum > 0) & (maximum > _MIN_LOGARITHM_RATIO * minimum)
    if is_positive.any():
        floors.append(torch.where(is_positive, minimum / 10, 0.0))
    scalers = []
    for floor in floors:
        scale, shift = torch.std_mean(_apply_logarithm(values, floor), 0)
        is_varying = scale > 1e-13 * shift.abs()
        scalers.append(InputScaler(shape, floor, shift, torch.where(is_varying, scale, 1.0)))
    return scalers


@dataclass(frozen=True)
class Kernel:
    """A linear plus a Gaussian kernel. Each fidelity adds its own, `discrepancy` times as large.

    `unit` is the mean squared distance between two cases.
    """

    type_tag = "GridKernel"
    unit: float
    amplitude: float
    length: float
    discrepancy: float
    ridge: float = 0.0

    def __call__(self, left: Tensor, right: Tensor, is_same_level: Tensor) -> Tensor:
        products = left @ right.T
        distances = left.square().sum(1)[:, None] + right.square().sum(1) - 2 * products
        gaussian = (-distances / (2 * self.unit * self.length**2)).exp()
        shared = 1 + products / self.unit + self.amplitude * gaussian
        return shared * (1 + self.discrepancy * is_same_level.to(shared.dtype))

    def compute_gram(self, features: Tensor, coarseness: Tensor) -> Tensor:
        gram = self(features, features, coarseness[:, None] == coarseness)
        gram.diagonal().add_(self.ridge)
        return gram


@dataclass(frozen=True, eq=False)
class KernelRegression:
    """The training cases' `features` and `coarseness` (0 is the finest), and their `weights`."""

    type_tag = "KernelRegression"
    kernel: Kernel
    features: Tensor
    coarseness: Tensor
    weights: Tensor

    def predict(self, features: Tensor) -> Tensor:
        return self.kernel(features, self.features, self.coarseness == 0) @ self.weights

    def compute_covariance(self, features: Tensor, coarseness: Tensor) -> Tensor:
        """The Gaussian process's posterior covariance of new cases, including the ridge."""
        cross = self.kernel(features, self.features, coarseness[:, None] == self.coarseness)
        gram = self.kernel.compute_gram(self.features, self.coarseness)
        explained = cross @ torch.linalg.solve(gram, cross.T)
        return self.kernel.compute_gram(features, coarseness) - explained

    def select_runs(
        self, features: Tensor, costs: dict[int, float], run_count: int
    ) -> list[SuggestedRun]:
        """Greedily, the runs that remove the most of the finest level's variance for their cost."""
        levels = sorted(costs, reverse=True)
        candidate_count = len(features)
        coarseness = torch.tensor([levels[0] - level for level in levels])
        covariance = self.compute_covariance(
            features.repeat(len(levels), 1), coarseness.repeat_interleave(candidate_count)
        )
        run_costs = torch.tensor([costs[level] for level in levels]).repeat_interleave(
            candidate_count
        )
        total_variance = covariance.diagonal()[:candidate_count].sum()
        runs = []
        for _ in range(run_count):
            variances = covariance.diagonal().clamp(min=self.kernel.ridge)
            gains = covariance[:candidate_count].square().sum(0) / variances / total_variance
            best = int((gains / run_costs).nan_to_num(-1.0).argmax())
            level_index, candidate_index = divmod(best, candidate_count)
            runs.append(SuggestedRun(candidate_index, levels[level_index], gains[best].item()))
            covariance -= torch.outer(covariance[best], covariance[best]) / variances[best]
            run_costs[best] = torch.nan
        return runs


def fit_regression(
    kernel: Kernel, features: Tensor, coarseness: Tensor, targets: Tensor
) -> tuple[KernelRegression, Tensor]:
    """The regression, and its leave-one-out residuals, shaped as `targets (cases, outputs)`."""
    factors = torch.linalg.lu_factor(kernel.compute_gram(features, coarseness))
    weights = torch.linalg.lu_solve(*factors, targets)
    precisions = torch.linalg.lu_solve(*factors, torch.eye(len(features)).to(features)).diagonal()
    return KernelRegression(kernel, features, coarseness, weights), weights / precisions[:, None]


def select_kernel(
    scalers: list[InputScaler], inputs: Tensor, coarseness: Tensor, targets: Tensor
) -> tuple[InputScaler, Kernel]:
    """The scaler and kernel with the least leave-one-out error. The finest cases come first."""
    inputs, coarseness = inputs[:_MAX_TUNING_ROWS], coarseness[:_MAX_TUNING_ROWS]
    columns = torch.randperm(targets.shape[1], generator=torch.Generator().manual_seed(0))
    targets = targets[:_MAX_TUNING_ROWS, columns[:_MAX_TUNING_COLUMNS]]
    discrepancies = _DISCREPANCY_RATIOS if coarseness.any() else _DISCREPANCY_RATIOS[-1:]
    candidates = []
    for scaler, (amplitude, length), discrepancy in product(
        scalers, _AMPLITUDES_AND_LENGTHS, discrepancies
    ):
        features = scaler(inputs).flatten(1)
        unit = 2 * features.var(0, correction=0).sum().item() or 1.0
        gram = Kernel(unit, amplitude, length, discrepancy).compute_gram(features, coarseness)
        eigenvalues, vectors = torch.linalg.eigh(gram)
        projected = vectors.T @ targets
        vectors = vectors[coarseness == 0]
        for ridge in _RIDGES:
            ridge *= gram.diagonal().mean().item()
            inverse = 1 / (eigenvalues.clamp(min=0) + ridge)
            residuals = (vectors * inverse) @ projected / (vectors.square() @ inverse)[:, None]
            kernel = Kernel(unit, amplitude, length, discrepancy, ridge)
            candidates.append((residuals.square().mean().item(), scaler, kernel))
    _, scaler, kernel = min(candidates, key=lambda candidate: candidate[0])
    return scaler, kernel
