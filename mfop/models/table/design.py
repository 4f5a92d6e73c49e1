"""The choice of new runs: each most reduces the variance over the candidates, for its cost.

A Gaussian process's variance does not depend on the measured values, so a whole batch can be
chosen by conditioning one covariance matrix on each run in turn.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from mfop.data.arrays import Array
from mfop.models.suggestions import SuggestedRun
from mfop.models.table.kernels import JITTER, InputTerms, LowFidelityTerms
from mfop.models.table.mixture import Mixture
from mfop.models.table.process import Process

MAX_CANDIDATE_COUNT = 600  # The matrices grow with its square, so more candidates are sampled.
MAX_MEMBER_COUNT = 8
PRIOR_NEIGHBOUR_WEIGHT = 0.3  # Shrinks a local scale towards 1. Set on the tuning problems.


@dataclass
class Belief:
    """One output's `covariance` between runs, and their `noise_variances`.

    Run `position * candidate_count + candidate` is at the level in that position, finest first.
    """

    covariance: Array
    noise_variances: Array
    candidate_count: int

    @property
    def total_variance(self) -> float:
        return float(self.covariance.diagonal()[: self.candidate_count].clip(0).sum())

    def compute_gains(self) -> Array:
        """The reduction of `total_variance` by each run."""
        variances = self.covariance.diagonal().clip(0)
        reductions = self.covariance[: self.candidate_count] ** 2
        reductions /= variances + self.noise_variances
        # Rounding error must not remove more variance than there is.
        return np.minimum(reductions, variances[: self.candidate_count, None]).sum(0)

    def condition_on_run(self, run: int) -> None:
        column = self.covariance[run].copy()
        self.covariance -= np.outer(column, column / (abs(column[run]) + self.noise_variances[run]))


def select_runs(
    mixtures: Sequence[Mixture], candidates: Array, run_count: int, costs: Mapping[int, float]
) -> list[SuggestedRun]:
    """Choose greedily among the rows of `candidates` and the levels that have `costs`."""
    pool_size = max(MAX_CANDIDATE_COUNT, 2 * run_count)
    pool = np.sort(np.random.default_rng(0).permutation(len(candidates))[:pool_size])
    levels = sorted(costs, reverse=True)
    beliefs = [_create_belief(mixture, candidates[pool], levels) for mixture in mixtures]
    total_variance = sum(belief.total_variance for belief in beliefs) or 1.0
    run_costs = np.repeat([costs[level] for level in levels], len(pool))
    is_available = np.ones(len(run_costs), bool)
    runs = []
    for _ in range(run_count):
        gains = np.sum([belief.compute_gains() for belief in beliefs], axis=0) / total_variance
        run = int(np.where(is_available, gains / run_costs, -np.inf).argmax())
        is_available[run] = False
        for belief in beliefs:
            belief.condition_on_run(run)
        position, candidate = divmod(run, len(pool))
        runs.append(SuggestedRun(int(pool[candidate]), levels[position], float(gains[run])))
    return runs


def _create_belief(mixture: Mixture, x: Array, levels: list[int]) -> Belief:
    """The mixture's covariance, with the finest level in units of the output's deviation."""
    count = len(x)
    best = mixture.members[0]
    unit = np.std(best.predict_median(best.centres)) or 1.0
    median = mixture.predict(x, return_std=False)[:, 0]
    finest_scales = _estimate_local_scales(best, x) / unit
    # Even quantiles of the weights represent the mixture by a few members.
    quantiles = (np.arange(MAX_MEMBER_COUNT) + 0.5) / MAX_MEMBER_COUNT
    indices = np.searchsorted(np.cumsum(mixture.weights), quantiles)
    covariance = np.zeros((len(levels) * count, len(levels) * count))
    noise_variances = np.full(len(covariance), 1e-30)
    noise_variances[:count] += (mixture.known_noise_std / unit) ** 2
    for index, repeat_count in zip(*np.unique(indices, return_counts=True), strict=True):
        member, weight = mixture.members[index], repeat_count / MAX_MEMBER_COUNT
        processes = member.list_levels() if len(levels) > 1 else [member]
        positions = [0, *(levels.index(process.level) for process in processes[1:])]
        runs = (count * np.array(positions)[:, None] + np.arange(count)).ravel()
        scales = np.ones(len(runs))
        link = member.structure.link
        scales[:count] = finest_scales / link.compute_derivative(median)
        joint = _compute_joint_covariance(processes, x)
        # The members' disagreement is uncertainty too.
        offsets = link(member.predict_median(x)) - link(median)
        joint[:count, :count] += np.outer(offsets, offsets)
        covariance[np.ix_(runs, runs)] += weight * scales[:, None] * joint * scales
        noise = np.repeat([_compute_noise_floor(process) for process in processes], count)
        noise_variances[runs] += weight * noise * scales**2
    return Belief(covariance, noise_variances, count)


def _estimate_local_scales(process: Process, x: Array) -> Array:
    """The size of the standardised leave-one-out errors near each row of `x`, relative to all.

    A stationary process is equally uncertain wherever the rows are equally sparse, but its errors
    are larger where the function is rougher.
    """
    if process.shrinkage is not None or not process.alpha.any():
        return np.ones(len(x))
    root = process.solve_cholesky(np.eye(len(process.centres)))
    squared_scores = process.alpha**2 / (root**2).sum(1)
    parameters, structure = process.hyperparameters, process.structure
    positions, centres = (
        structure.warp(features.inputs, parameters.powers).T / np.exp(parameters.log_length_scales)
        for features in (structure.compute_features(x), process.centre_features)
    )
    distances = cdist(positions, centres, "sqeuclidean")
    bandwidths = np.sort(distances, axis=1)[:, :3].max(1, keepdims=True) + 1e-30
    weights = np.exp(-1.5 * distances / bandwidths)
    local_means = weights @ squared_scores / squared_scores.mean() + PRIOR_NEIGHBOUR_WEIGHT
    return np.sqrt(local_means / (weights.sum(1) + PRIOR_NEIGHBOUR_WEIGHT))


def _compute_noise_floor(process: Process) -> float:
    """The fitted noise, plus the rounding error of a posterior variance."""
    return process.noise_variance + 100 * JITTER * process.cholesky[0, 0] ** 2


def _compute_joint_covariance(processes: Sequence[Process], x: Array) -> Array:
    """The posterior covariance of all `processes` at `x`. Each builds on the next.

    A process contains the error of the one below it, times a slope, which correlates the two.
    """
    process, structure = processes[0], processes[0].structure
    points = np.vstack([x, process.centres])
    features = structure.compute_features(points)
    prior = process.compute_covariance(features, features)
    if len(processes) > 1:
        low_joint = _compute_joint_covariance(processes[1:], points)
        log_weights = process.hyperparameters.log_weights[len(InputTerms._fields) :]
        low_terms = LowFidelityTerms(*log_weights[: len(LowFidelityTerms._fields)])
        slopes = np.exp(low_terms.posterior_covariance / 2) * features.low_slopes
        cross = slopes[:, None] * low_joint[: len(points)]
        prior = np.block([[prior, cross], [cross.T, low_joint]])
    kept = np.flatnonzero(np.arange(len(prior)) % len(points) < len(x))
    whitened = process.whiten(prior[kept, len(x) : len(points)])
    return prior[np.ix_(kept, kept)] - whitened @ whitened.T
