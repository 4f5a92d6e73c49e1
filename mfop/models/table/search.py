"""Bayesian model averaging over candidate processes and over their hyperparameters."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from scipy.spatial import KDTree
from scipy.special import softmax

from mfop.data.arrays import Array
from mfop.models.table.candidates import Candidate, Form, find_curve_columns, list_candidates
from mfop.models.table.kernels import Hyperparameters, Objective
from mfop.models.table.mixture import Mixture
from mfop.models.table.process import MAX_EXACT_ROWS, Process, condition_process
from mfop.models.table.rows import Rows, find_low_only_columns, normalise_columns
from mfop.models.table.validation import compute_std_factor, cross_validate

SCREENING_ROWS = 120  # A larger table is sampled, and keeps its best candidate only.
REFINING_ROWS = 300
MAX_MONTE_CARLO_ROWS = 600
MAX_LOCAL_SEARCHES = 3
MEMBER_COUNT = 24  # Hyperparameter draws, divided among the candidates by weight.
TEMPERATURE = 1.5  # Flattens the weights, since no candidate is the true model.
LOW_FIDELITY_LOG_ODDS = 4.0  # The prior that a low fidelity which the user gave is useful.
SKIPPED_LEVEL_LOG_ODDS = -3.0  # The prior that a coarser one is more useful than the next.


class ScoredCandidate(NamedTuple):
    cost: float  # The negative log evidence.
    candidate: Candidate
    mode: Array


@dataclass
class Search:
    """One fit's random generator, its evaluations per candidate, and its `perf_counter` limit.

    With `is_local`, it samples clusters of rows and expects length scales near the rows' spacing.
    `other_inputs` are rows without a value of this output, which the inputs' scales also cover.
    Without `allows_curves`, no rows share an error.
    """

    rng: np.random.Generator
    steps: int
    deadline: float = np.inf
    other_inputs: Sequence[Array] = ()
    allows_curves: bool = True
    is_local: bool = False

    @property
    def timed_out(self) -> bool:
        return time.perf_counter() > self.deadline

    def fit_process(self, rows: Rows, lows: Sequence[Process] = ()) -> Process:
        """The best candidate at its most probable hyperparameters, as each low fidelity uses."""
        mixture = self._search_both_scales(rows, lambda search: search._select_best(rows, lows))
        return mixture.members[0]

    def fit_mixture(self, rows: Rows, lows: Sequence[Process]) -> Mixture:
        """Hyperparameter draws of the best candidates, weighted by their evidence."""
        return self._search_both_scales(rows, lambda search: search._average_candidates(rows, lows))

    def _search_both_scales(self, rows: Rows, fit: Callable[["Search"], Mixture]) -> Mixture:
        """`fit`, then local ones while the best misses fine detail; the most accurate."""

        def fit_and_calibrate(search: Search) -> Mixture:
            mixture = fit(search)
            if len(rows.x) > REFINING_ROWS:  # The hyperparameters have seen only a sample.
                mixture.std_factor = compute_std_factor(mixture.members[0], rows)
            return mixture

        best = fit_and_calibrate(self)
        for _ in range(MAX_LOCAL_SEARCHES):
            if self.timed_out or not _misses_detail(best, rows):
                break
            mixtures = [best, fit_and_calibrate(replace(self, is_local=True))]
            errors = cross_validate(mixtures, [rows, rows])["rmse"]
            best = mixtures[np.argmin(errors)]
            if min(errors) < 0.2 * rows.y.std():  # Other clusters are tried only after a failure.
                break
        return best

    def _sample_rows(self, rows: Rows, max_count: int) -> Rows:
        if self.is_local:
            return rows.sample_clusters(max_count, self.rng)
        return rows.sample(max_count, self.rng)

    def _list_candidates(
        self, rows: Rows, low: Process | None = None, curve_columns: tuple[int, ...] = ()
    ) -> list[Candidate]:
        candidates = list_candidates(rows, low, curve_columns, self.other_inputs)
        if not self.is_local:
            return candidates
        # Three times the rows' spacing, where a warped column's range is 3.
        log_length_scale = min(np.log(9) - np.log(len(rows.x)) / rows.x.shape[1], 0.0)
        return [replace(other, max_log_length_scale=log_length_scale) for other in candidates]

    def _rank_levels(
        self, rows: Rows, sample: Rows, lows: Sequence[Process], curve_columns: tuple[int, ...]
    ) -> tuple[list[ScoredCandidate], Array]:
        """The candidates on each of `lows`, finest first, then on none; and their log weights."""
        ranked: list[ScoredCandidate] = []
        log_odds: list[float] = []
        for low in [*reversed(lows), None]:
            # Such a candidate would ignore an input that varies only at the levels that it skips.
            if ranked and _ignores_input(rows, low, lows):
                continue
            level_ranked = self._rank_candidates(
                sample, self._list_candidates(rows, low, curve_columns)
            )
            level_log_odds = 0.0
            if low is not None:
                level_log_odds = LOW_FIDELITY_LOG_ODDS
                if low is not lows[-1]:
                    level_log_odds += SKIPPED_LEVEL_LOG_ODDS
            ranked += level_ranked
            log_odds += [level_log_odds] * len(level_ranked)
        return ranked, (np.array(log_odds) - [scored.cost for scored in ranked]) / TEMPERATURE

    def _select_best(self, rows: Rows, lows: Sequence[Process]) -> Mixture:
        ranked, logits = self._rank_levels(rows, self._sample_rows(rows, SCREENING_ROWS), lows, ())
        best = ranked[logits.argmax()]
        return Mixture(self._draw_processes(rows, best, count=1, steps=2 * self.steps), [1.0])

    def _average_candidates(self, rows: Rows, lows: Sequence[Process]) -> Mixture:
        sample = self._sample_rows(rows, SCREENING_ROWS)
        curve_columns = find_curve_columns(rows.x) if self.allows_curves else ()
        ranked, logits = self._rank_levels(rows, sample, lows, curve_columns)
        low_count = sum(scored.candidate.structure.low is not None for scored in ranked)
        weights = softmax(logits)
        # Very noisy rows add little, so they do not make a table large enough for one candidate.
        effective_row_count = np.bincount(rows.index, rows.compute_weights()).clip(max=1).sum()
        if effective_row_count > SCREENING_ROWS or len(rows.x) > MAX_MONTE_CARLO_ROWS:
            count = 6 if len(rows.x) <= MAX_MONTE_CARLO_ROWS else 1
            draws = self._draw_processes(rows, ranked[weights.argmax()], count, self.steps)
            return Mixture(draws, [1 / len(draws)] * len(draws))

        if 0 < low_count < len(ranked) and _is_fitted_trend(lows[-1], rows):
            # The evidence overrates a trend fitted to these rows, so it needs a large advantage.
            advantage = max(ranked[low_count].cost - ranked[0].cost, 0) / len(rows.x)
            share_without_low = max(0.6 * np.exp(-(advantage**2)), weights[low_count:].sum())
            weights[:low_count] = (1 - share_without_low) * softmax(logits[:low_count])
            weights[low_count:] = share_without_low * softmax(logits[low_count:])
        selected = np.argsort(-weights)[:8]
        selected = selected[weights[selected] >= 0.05 * weights.max()]
        members, member_weights = [], []
        for index in selected:
            weight = float(weights[index] / weights[selected].sum())
            count = round(weight * MEMBER_COUNT)
            draws = self._draw_processes(rows, ranked[index], count, self.steps)
            members += draws
            member_weights += [weight / len(draws)] * len(draws)
        return Mixture(members, member_weights)

    def _rank_candidates(self, rows: Rows, candidates: list[Candidate]) -> list[ScoredCandidate]:
        """The competitive `candidates` by Laplace's approximation of their evidence, best first."""
        ranked: list[ScoredCandidate] = []
        noisy_costs: dict[object, float] = {}
        for candidate in sorted(candidates, key=lambda candidate: candidate.form is not Form.NOISY):
            if ranked and self.timed_out:
                break
            # Where fits are slow, transforms that fail with every term are not tried with fewer.
            transforms = (candidate.structure, candidate.log_columns.tobytes())
            cost_limit = 15 + min(noisy_costs.values(), default=0)
            if len(rows.x) > 60 and noisy_costs.get(transforms, -np.inf) > cost_limit:
                continue
            objective = candidate.create_objective(rows)
            starts = [objective.prior.mean]
            if candidate.form is Form.SMOOTH:
                # Without noise, long and short length scales are separate local minima.
                starts.append(starts[0] - np.where(objective.prior.plateau_side > 0, 1.5, 0.0))
            results = [self._minimise_objective(objective, start, self.steps) for start in starts]
            best = min(results, key=lambda result: result.fun)
            # The link's Jacobian makes plain and logarithmic outputs comparable.
            row_weights = (objective.repeat_counts / np.bincount(rows.index))[rows.index]
            derivatives = candidate.structure.link.compute_derivative(rows.estimates)
            cost = best.fun - float(row_weights @ np.log(np.abs(derivatives)))
            noisy_costs.setdefault(transforms, cost)
            if cost < 10 + min((scored.cost for scored in ranked), default=np.inf):
                occam_cost, _ = _approximate_posterior(objective, best.x)
                ranked.append(ScoredCandidate(cost + occam_cost, candidate, best.x))
        return sorted(ranked, key=lambda scored: scored.cost)

    def _draw_processes(
        self, rows: Rows, scored: ScoredCandidate, count: int, steps: int
    ) -> list[Process]:
        """Refine the mode on more rows, and condition on `rows` at it and at `count - 1` draws."""
        # On a large table, a warp fitted to a sample may blur detail in the other rows.
        max_power_std = 0.1 if self.is_local or len(rows.x) > MAX_EXACT_ROWS else np.inf
        sample = self._sample_rows(rows, REFINING_ROWS)
        objective = scored.candidate.create_objective(sample, max_power_std)
        mode = self._minimise_objective(objective, scored.mode, steps).x
        processes = []
        for vector in self._sample_posterior(objective, mode, count):
            parameters = Hyperparameters.from_vector(vector, objective.inputs.shape[1])
            structure = scored.candidate.structure
            processes.append(condition_process(structure, parameters, rows, self.rng))
        return processes

    def _minimise_objective(self, objective: Objective, start: Array, steps: int) -> OptimizeResult:
        """L-BFGS, in units of the prior's standard deviation."""
        units = np.minimum(objective.prior.std, 2)

        def evaluate_scaled(scaled: Array) -> tuple[float, Array]:
            value, gradient = objective(scaled * units)
            return value, gradient * units

        def check_deadline(_: Array) -> None:
            if self.timed_out:
                raise StopIteration

        result = minimize(
            evaluate_scaled,
            start / units,
            jac=True,
            method="L-BFGS-B",
            bounds=(objective.bounds / units).T,
            callback=check_deadline,
            options={"maxfun": steps, "ftol": 1e-5, "maxcor": 20},
        )
        result.x = result.x * units
        return result

    def _sample_posterior(self, objective: Objective, mode: Array, count: int) -> list[Array]:
        """The `mode`, then Hamiltonian Monte Carlo in coordinates whitened by its curvature."""
        if count <= 1 or self.timed_out:
            return [mode]
        value, gradient = objective(mode)
        _, whitening = _approximate_posterior(objective, mode)
        lower, upper = objective.bounds + np.outer([-1, 1], objective.prior.std)
        chain = [mode]
        step_size = 0.35
        while len(chain) < 2 * count - 1 and not self.timed_out:
            momentum: Array = self.rng.standard_normal((whitening.shape[1],))
            energy = value + momentum @ momentum / 2
            trial, trial_gradient = chain[-1], gradient
            for _ in range(4):  # Leapfrog steps.
                momentum = momentum - step_size / 2 * trial_gradient @ whitening
                trial = trial + step_size * whitening @ momentum
                if ((trial < lower) | (trial > upper)).any():
                    trial_value = np.inf
                    break
                trial_value, trial_gradient = objective(trial)
                momentum = momentum - step_size / 2 * trial_gradient @ whitening
            if trial_value + momentum @ momentum / 2 - energy < self.rng.exponential():
                value, gradient = trial_value, trial_gradient
                chain.append(trial)
                step_size *= 1.1
            else:
                chain.append(chain[-1])
                step_size *= 0.7
        return chain[::2]


def _ignores_input(rows: Rows, low: Process | None, lows: Sequence[Process]) -> bool:
    """Whether an input varies in one of `lows`, but neither in `rows` nor under `low`."""
    used_levels = [] if low is None else low.list_levels()
    used_x = np.vstack([rows.x, *(process.centres for process in used_levels)])
    return any(find_low_only_columns(used_x, process.centres).any() for process in lows)


def _is_fitted_trend(low: Process, rows: Rows) -> bool:
    return is_least_squares_fit(low.predict_median(rows.x)[rows.index], rows.y)


def is_least_squares_fit(trend: Array, y: Array) -> bool:
    """Whether the residuals have no offset and no slope, in plain values or in logarithms."""
    pairs = [(trend, y)]
    if (np.sign(trend) * np.sign(y) > 0).all():
        pairs.append((np.log(np.abs(trend)), np.log(np.abs(y))))
    for predicted, measured in pairs:
        residual = measured - predicted
        residual /= np.abs(residual).max() or 1.0
        basis = np.linalg.qr(np.vander(predicted, 2)).Q
        if np.sum((residual @ basis) ** 2) < min(0.1, 2 / len(y)) * (residual @ residual):
            return True
    return False


def _misses_detail(mixture: Mixture, rows: Rows) -> bool:
    """Whether errors far exceed the band, or are similar at nearest neighbours, unlike noise."""
    if len(rows.x) < 20:
        return False
    if mixture.std_factor > 3:
        return True
    process = mixture.members[0]
    positions = normalise_columns(rows.x)
    selected = np.arange(0, len(rows.x), 1 + len(rows.x) // REFINING_ROWS)
    neighbours = KDTree(positions, balanced_tree=False).query(positions[selected], 2)[1][:, 1]
    means = rows.average_repeats(process.structure.link).means
    indices = np.concatenate([selected, neighbours])
    residuals = means[indices] - process.structure.link(process.predict_median(rows.x[indices]))
    weights = np.bincount(rows.index, rows.compute_weights()) / np.bincount(rows.index)
    residuals *= weights[indices]
    first, second = residuals.reshape(2, -1)
    min_correlation = 2.5 / np.sqrt(len(selected))
    return np.mean(first * second) > min_correlation * np.mean(residuals**2) + 1e-6


def _approximate_posterior(objective: Objective, mode: Array) -> tuple[float, Array]:
    """Laplace's approximation: the Occam factor in nats, and a square root of the covariance."""
    gradient = objective(mode)[1]
    directions = np.diag(objective.prior.std)[objective.prior.std > 0.01]
    changes = [objective(mode + 0.02 * direction)[1] - gradient for direction in directions]
    hessian = np.array(changes) @ directions.T
    curvatures, axes = np.linalg.eigh((hessian + hessian.T) / 0.04)
    curvatures = np.maximum(curvatures, 1)
    return 0.5 * np.log(curvatures).sum(), directions.T @ axes / np.sqrt(curvatures)
