"""Error bars from the *spread*: a prediction's mean squared difference from its neighbours'.

The spread is large where a sharp feature moves, and grows with the distance from the data. That
calibration does not hold beyond the range of the training inputs, where a prior takes over.
Where kriging is the whole model, its variance gives the fraction of the spread that is error. That
variance also predicts the effect of a new run.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from mfop.data.arrays import Array, find_constant_columns
from mfop.data.bounds import MAX_PARAMETER_COUNT
from mfop.models.blend.embedding import Embedding
from mfop.models.blend.kernel import CaseKernel
from mfop.models.suggestions import SuggestedRun

_NEIGHBOR_COUNT = 4
_COVERAGE = 0.95
_COVERAGE_Z_SCORE = 1.96
_RELATIVE_FLOORS = (0.01, 0.1, 1.0, 10.0)
_MAX_CALIBRATION_VALUES = 200_000
# Ordinary new cases leave the training range by up to these fractions of it.
_PARAMETER_TOLERANCE = 0.05
_SENSOR_TOLERANCE = 0.3
_MAX_EXCESS = 1e4  # its fourth power must not overflow float32
_EXTRAPOLATION_SLOPE = 3.5  # a uniform input's range, in its standard deviations
# Past the onset the error bars grow exponentially. It and the rate are in units of the range.
_GROWTH_ONSET = 0.7
_GROWTH_RATE = 2.0
_MAX_GROWTH_EXPONENT = 8.0
_ROUNDING_ERROR = 1e-14  # of a posterior variance, relative to the prior
_MAX_TARGETS = 256  # candidates over which the variance is summed

Predict = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class KernelEnsemble:
    """Kriging's `kernels`, and the training cases' `features` under each.

    `weights (channel groups, kernels)` has a row for each channel, or one row for all.
    """

    type_tag = "KernelEnsemble"
    kernels: tuple[CaseKernel, ...]
    weights: Tensor
    features: tuple[Tensor, ...]
    levels: Tensor

    @property
    def level_count(self) -> int:
        return len(self.kernels[0].mixing)

    @cached_property
    def cholesky_factors(self) -> list[Tensor]:
        factors = []
        for kernel, features in zip(self.kernels, self.features, strict=True):
            covariance = kernel.compute_training_covariance(features, self.levels)
            jitter = _ROUNDING_ERROR * covariance.diag().diag()
            factor, failure = torch.linalg.cholesky_ex(covariance + jitter)
            factors.append(torch.linalg.cholesky(covariance + 1e5 * jitter) if failure else factor)
        return factors

    def compute_variance_ratios(
        self, inputs: Array, neighbors: Array, variances: Tensor | None = None
    ) -> Array:
        """`(cases, 1, 1, groups)`: kriging's variance, over the spread that its prior expects.

        `variances (kernels, cases)` replace those of the posterior, for cases that were left out.
        """
        log_ratios = []
        for index, kernel in enumerate(self.kernels):
            queries = kernel.embed(torch.tensor(inputs))
            priors = kernel.compute_pair_covariance(queries, queries)
            noise = kernel.compute_noise_variance(queries, self.levels[-1])
            spreads = torch.zeros_like(priors)
            for rows in neighbors:
                features = kernel.embed(torch.tensor(rows))
                spreads += priors + kernel.compute_pair_covariance(features, features)
                spreads -= 2 * kernel.compute_pair_covariance(queries, features)
            if variances is None:
                covariance = kernel.compute_cross_covariance(
                    queries, self.features[index], self.levels
                )
                factor = self.cholesky_factors[index]
                whitened = torch.linalg.solve_triangular(factor, covariance.T, upper=False)
                variance = priors + noise - whitened.square().sum(0)
            else:
                variance = variances[index]
            floor = noise + _ROUNDING_ERROR * priors
            ratios = variance.clamp(min=floor) / (spreads / len(neighbors)).clamp(min=floor)
            log_ratios.append(ratios.log())
        return (self.weights @ torch.stack(log_ratios)).T.exp().numpy()[:, None, None]

    def select_runs(
        self, candidates: Array, costs: dict[int, float], run_count: int
    ) -> list[SuggestedRun]:
        """Greedily, the runs that remove the most variance at the `candidates` for their cost."""
        inputs = torch.tensor(candidates)
        levels = torch.tensor([*costs]).repeat_interleave(len(inputs))
        run_costs = torch.tensor([*costs.values()]).repeat_interleave(len(inputs))
        posteriors = [_Posterior(self, index, inputs, levels) for index in range(len(self.kernels))]
        weights = self.weights.mean(0)
        is_selected = torch.zeros(len(levels), dtype=torch.bool)
        runs = []
        for _ in range(run_count):
            gains = weights @ torch.stack([posterior.compute_gains() for posterior in posteriors])
            index = int((gains / run_costs).masked_fill(is_selected, -1).argmax())
            runs.append(SuggestedRun(index % len(inputs), int(levels[index]), float(gains[index])))
            is_selected[index] = True
            for posterior in posteriors:
                posterior.observe_run(index)
        return runs


class _Posterior:
    """One kernel's covariance between possible runs and *targets*: the finest level at `inputs`.

    The runs are `inputs`, repeated for each of their `levels`.
    """

    def __init__(
        self, ensemble: KernelEnsemble, index: int, inputs: Tensor, levels: Tensor
    ) -> None:
        self.kernel = kernel = ensemble.kernels[index]
        self.levels = levels
        features = kernel.embed(inputs)
        self.features = features.repeat(len(levels) // len(inputs), 1)
        targets = features[
            torch.linspace(0, len(inputs) - 1, min(len(inputs), _MAX_TARGETS)).long()
        ]
        target_levels = levels.new_full((len(targets),), len(kernel.mixing) - 1)
        training = (ensemble.features[index], ensemble.levels)
        factor = ensemble.cholesky_factors[index]

        def whiten_covariance(rows: Tensor, row_levels: Tensor) -> Tensor:
            covariance = kernel.compute_covariance(*training, rows, row_levels)
            return torch.linalg.solve_triangular(factor, covariance, upper=False)

        self.whitened = whiten_covariance(self.features, levels)
        whitened_targets = whiten_covariance(targets, target_levels)
        self.covariance = kernel.compute_cross_covariance(targets, self.features, levels)
        self.covariance -= whitened_targets.T @ self.whitened
        blocks = zip(self.features.split(_MAX_TARGETS), levels.split(_MAX_TARGETS), strict=True)
        priors = torch.cat([kernel.compute_training_covariance(*block).diag() for block in blocks])
        self.min_variances = _ROUNDING_ERROR * priors
        self.variances = priors - self.whitened.square().sum(0)
        # Variances are relative to the amplitude, the last feature, or large fields would decide.
        weights = 1 / targets[:, -1]
        self.covariance *= weights[:, None]
        target_priors = kernel.compute_pair_covariance(targets, targets) @ weights**2
        total = target_priors - whitened_targets.square().sum(0) @ weights**2
        self.total_variance = total.clamp(min=_ROUNDING_ERROR * target_priors)

    def compute_gains(self) -> Tensor:
        """For each run, the fraction of the targets' initial variance that it would remove."""
        variances = self.variances.clamp(min=self.min_variances)
        return self.covariance.square().sum(0) / variances / self.total_variance

    def observe_run(self, index: int) -> None:
        std = self.variances[index].clamp(min=self.min_variances[index]).sqrt()
        run = (self.features[[index]], self.levels[[index]])
        prior = self.kernel.compute_covariance(*run, self.features, self.levels)[0]
        row = (prior - self.whitened[:, index] @ self.whitened) / std
        self.covariance -= torch.outer(self.covariance[:, index] / std, row)
        self.variances -= row.square()
        self.whitened = torch.vstack([self.whitened, row])


@dataclass(frozen=True, eq=False)
class ErrorBars:
    """Standardized variances `gain * (spread + floor)`, with each channel's gain and floor.

    `case_variance` is each channel's mean variance between cases; files of format 1 have none.
    With an `ensemble`, its variance ratios multiply them, and are at least `min_ratio`.
    """

    type_tag = "ErrorBars"
    embedding: Embedding
    training_inputs: Tensor
    gain: Array
    floor: Array
    case_variance: Array | None = None
    ensemble: KernelEnsemble | None = None
    min_ratio: Array | None = None

    def compute_variance(
        self, predict: Predict, inputs: Array, mean: Array, input_ranges: Array | None
    ) -> Array:
        neighbors = find_neighbors(inputs, self.embedding, self.training_inputs)
        variance = compute_spread(predict, mean, neighbors)
        prior = None
        if self.case_variance is not None and input_ranges is not None:
            excess = self._compute_excess(inputs, input_ranges)[:, None, None, None]
            if excess.any():
                # A trend may reverse or grow exponentially, and a feature may move.
                exponent = _GROWTH_RATE * (excess - _GROWTH_ONSET)
                growth = np.exp(exponent.clip(0, _MAX_GROWTH_EXPONENT))
                prior = (growth * excess * (1 + excess)) ** 2 * variance
                prior += (_EXTRAPOLATION_SLOPE * excess) ** 2 * self.case_variance
        variance += self.floor
        variance *= self.gain
        if self.ensemble:
            variance *= self.ensemble.compute_variance_ratios(inputs, neighbors).clip(
                self.min_ratio
            )
        if prior is not None:
            variance += prior
        return variance

    def _compute_excess(self, inputs: Array, ranges: Array) -> Array:
        """Each case's largest distance beyond `ranges` and the tolerance, in units of the range."""
        log_floor = self.embedding.log_floor.numpy()
        is_logarithmic = log_floor > 0
        rows = np.vstack([ranges, inputs])
        positive = rows[:, is_logarithmic]
        logarithms = np.log(positive.clip(min=1e-6 * log_floor[is_logarithmic]))
        values = np.hstack([rows[:, ~find_constant_columns(ranges)], logarithms])
        lower, upper, queries = values[0], values[1], values[2:]
        distances = np.abs(queries - queries.clip(lower, upper)) / (upper - lower + 1e-300)
        is_function = inputs.shape[1] > MAX_PARAMETER_COUNT
        tolerance = _SENSOR_TOLERANCE if is_function else _PARAMETER_TOLERANCE
        return (distances.max(1, initial=0) - tolerance).clip(0, _MAX_EXCESS)


def find_neighbors(
    inputs: Array, embedding: Embedding, training_inputs: Tensor, is_left_out: bool = False
) -> Array:
    """`(neighbours, cases, features)`: the nearest `training_inputs`.

    If `is_left_out`, each of `inputs` is a training case, and is not its own neighbour.
    """
    candidates = training_inputs.unique(dim=0)
    first = 1 if is_left_out and len(candidates) > 1 else 0
    count = min(first + _NEIGHBOR_COUNT, len(candidates))
    distances = torch.cdist(embedding(torch.tensor(inputs)), embedding(candidates))
    return candidates[distances.topk(count, largest=False).indices.T[first:]].numpy()


def compute_spread(predict: Predict, mean: Array, neighbors: Array) -> Array:
    """The mean squared difference of the prediction `mean` from those at its `neighbors`."""
    total = np.zeros_like(mean)
    for rows in neighbors:
        total += np.square(predict(rows) - mean)
    return total / len(neighbors)


def calibrate_spread(errors: Array, spreads: Array, case_count: int) -> tuple[Array, Array]:
    """The gain and floor of the narrowest intervals that cover `errors (values, channels)`."""
    stride = 1 + len(errors) // _MAX_CALIBRATION_VALUES
    squared_errors = np.square(errors[::stride])
    spreads = spreads[::stride]
    floors = np.outer(_RELATIVE_FLOORS, spreads.mean(0)) + 1e-6 * squared_errors.mean(0) + 1e-300
    variances = spreads + floors[:, None]
    gains = np.quantile(squared_errors / variances, _COVERAGE, axis=1) / _COVERAGE_Z_SCORE**2
    widths = np.sqrt(gains[:, None] * variances).mean(1)
    best = (widths.argmin(0), np.arange(errors.shape[1]))
    # Errors vary widely between cases, and a small sample tends to miss the largest.
    return gains[best] * (1 + 3 / case_count), floors[best]
