"""Verdicts on a paper's claims, from a confidence interval on the paired effect."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtrit

from mfop.study.experiment import Experiment
from mfop.study.records import Record
from mfop.study.results import recorded

CONFIDENCE = 0.95
# A side clearly beats the trivial baseline if its score is at most this fraction of that one's.
MAX_TRIVIAL_RATIO = 0.5
MIN_BUDGET_SEED_COUNT = 3  # a budget with fewer paired seeds is left out of a ladder

Side = Literal["baseline", "method", "trivial_baseline"]


@dataclass(frozen=True)
class Effect:
    """The fraction by which a method lowers a score, 1 - method / baseline, with its interval.

    Parameters
    ----------
    value : float
        The reduction. It is negative if the method raises the score.
    low, high : float
        The ends of its 95% confidence interval.
    pairs : int
        The number of seeds at which both sides have a finite score.
    lost : int, default 0
        The number of further pairs, in which a run diverged.

    Examples
    --------
    >>> effect = mfop.study.Effect.paired(baseline=[1.0, 1.1, 0.9], method=[0.5, 0.6, 0.4])
    >>> round(effect.value, 2), effect.verdict(claimed=0.5)
    (0.51, 'holds')
    """

    value: float
    low: float
    high: float
    pairs: int
    lost: int = 0  # further pairs, in which a run diverged

    @classmethod
    def paired(cls, baseline: Sequence[float], method: Sequence[float]) -> "Effect":
        """Student's interval on the log ratio, over the pairs in which both scores are finite."""
        log_ratios = np.log(np.asarray(method, dtype=float) / np.asarray(baseline, dtype=float))
        finite_ratios = log_ratios[np.isfinite(log_ratios)]
        pair_count = len(finite_ratios)
        diverged_count = len(log_ratios) - pair_count
        if pair_count == 0:
            return cls(math.nan, low=-math.inf, high=1.0, pairs=0, lost=diverged_count)

        mean = finite_ratios.mean()
        half_width = math.inf
        if pair_count > 1:
            quantile = stdtrit(pair_count - 1, (1 + CONFIDENCE) / 2)
            half_width = quantile * finite_ratios.std(ddof=1) / math.sqrt(pair_count)
        return cls(
            value=-math.expm1(mean),
            low=-math.expm1(mean + half_width),
            high=-math.expm1(mean - half_width),
            pairs=pair_count,
            lost=diverged_count,
        )

    @classmethod
    def between(cls, baseline: Sequence[Record], method: Sequence[Record], score: str) -> "Effect":
        """The effect on `score` over the seeds that both have."""
        baseline_by_seed = {record.seed: record for record in baseline}
        baseline_scores = []
        method_scores = []
        for record in method:
            if record.seed in baseline_by_seed:
                baseline_scores.append(baseline_by_seed[record.seed].scores[score])
                method_scores.append(record.scores[score])
        return cls.paired(baseline_scores, method_scores)

    def verdict(self, claimed: float) -> str:
        """Judge a claimed reduction. A claim of zero or less says "no worse than this"."""
        if self.lost:  # the remaining pairs are a biased sample
            return "inconclusive"
        if claimed <= 0:
            if self.low >= claimed:
                return "holds"
        elif self.low > 0:
            if self.high >= claimed:
                return "holds"
            return "holds, but smaller"
        if self.high < claimed:
            return "does not hold"
        return "inconclusive"

    def __str__(self) -> str:
        if self.pairs == 0:
            text = "not recorded"
        elif self.pairs == 1:
            text = f"{self.value:.1%} (one seed)"
        else:
            text = f"{self.value:.1%} ({self.low:.1%} to {self.high:.1%})"
        if self.lost:
            text += f"; {self.lost} more diverged"
        return text.replace("-", "−")


class Assessment(NamedTuple):
    """A verdict and, if it is "inconclusive", the reason."""

    verdict: str
    reason: str = ""


@dataclass(frozen=True)
class Claim:
    """A paper's claim that `method` lowers `score` below `baseline`'s by the fraction `claimed`.

    Its methods `effect` and `verdict` judge it on the committed records.

    Parameters
    ----------
    name : str
        A stable name, for citing.
    statement : str
        The claim in words.
    claimed : float, default NaN
        The claimed reduction. If it is NaN, any reduction counts.
    baseline, method : Experiment, optional
        The two sides. A claim without them cannot be tested.
    score : str, default "mse"
        The name of the score to compare.
    conditions : str, optional
        The recipe and the budget, in words.
    trivial_baseline : Experiment, optional
        A method that ignores its input. If it is given, both sides must halve its score.
    is_headline : bool, default False
        The verdict also needs `is_paper_protocol`, or the same verdict at `previous_budget`.
    is_paper_protocol : bool, default False
        Both sides ran with the paper's own recipe and budget.
    previous_budget : Claim, optional
        The same claim at the next smaller budget.
    is_own_question : bool, default False
        Marks a comparison that the paper does not make.

    Examples
    --------
    >>> from mfop.papers.flame.experiments import HoldOutExperiment
    >>> mean = HoldOutExperiment("methane case II", "mean", steps=0)
    >>> trend = HoldOutExperiment("methane case II", "trend", steps=0)
    >>> mfop.study.Claim("trend", "It halves the error", 0.5, mean, trend, "error").verdict()
    'holds'
    """

    name: str
    statement: str
    claimed: float = math.nan
    baseline: Experiment | None = None
    method: Experiment | None = None
    score: str = "mse"
    conditions: str = ""
    _: KW_ONLY
    trivial_baseline: Experiment | None = None
    is_headline: bool = False
    is_paper_protocol: bool = False
    previous_budget: "Claim | None" = None
    is_own_question: bool = False

    def load_scores(self, side: Side) -> dict[int, float] | None:
        """The recorded `score` of `side` by seed, or None if the claim has no such side.

        A subclass whose sides are not single experiments overrides only this method.
        """
        experiment = getattr(self, side)
        if experiment is None:
            return None
        return {record.seed: record.scores[self.score] for record in recorded(experiment)}

    def effect(self) -> Effect | None:
        baseline_scores = self.load_scores("baseline")
        method_scores = self.load_scores("method")
        if baseline_scores is None or method_scores is None:
            return None
        seeds = [seed for seed in method_scores if seed in baseline_scores]
        return Effect.paired(
            [baseline_scores[seed] for seed in seeds], [method_scores[seed] for seed in seeds]
        )

    def verdict(self) -> str:
        return self.assess().verdict

    def assess(self) -> Assessment:
        """The verdict under every rule, with the reason if it is inconclusive."""
        assessment = self.assess_single_budget()
        if assessment.verdict not in ("holds", "holds, but smaller", "does not hold"):
            return assessment
        if self.is_paper_protocol and not has_enough_seeds(self):
            return Assessment("inconclusive", f"fewer than {MIN_BUDGET_SEED_COUNT} paired seeds")
        if self.is_paper_protocol or not self.is_headline:
            return assessment

        reason = f"“{assessment.verdict}” at this budget"
        if self.previous_budget is None:
            return Assessment("inconclusive", f"{reason}, the only one recorded")
        previous_verdict = self.previous_budget.assess_single_budget().verdict
        if previous_verdict != assessment.verdict:
            return Assessment("inconclusive", f"{reason}, “{previous_verdict}” at the one before")
        return assessment

    def assess_single_budget(self) -> Assessment:
        """The verdict from this budget's records alone, without the rule for headline claims."""
        effect = self.effect()
        if effect is None:
            return Assessment("cannot be tested")
        if effect.lost:
            return Assessment("inconclusive", "a run diverged")
        if effect.pairs == 0:
            return Assessment("not recorded")
        if reason := self._compare_with_trivial_baseline():
            return Assessment("inconclusive", reason)

        claimed = 0.0 if math.isnan(self.claimed) else self.claimed
        verdict = effect.verdict(claimed)
        if verdict != "inconclusive":
            return Assessment(verdict)
        if effect.pairs == 1:
            return Assessment(verdict, "one seed gives no interval")
        if claimed == 0:
            return Assessment(verdict, "the interval includes zero")
        if claimed < 0:
            return Assessment(verdict, "the interval includes the margin")
        return Assessment(verdict, "the interval includes zero and the paper's effect")

    def _compare_with_trivial_baseline(self) -> str:
        """Why a side does not clearly beat the trivial baseline; empty if both do."""
        trivial_scores = self.load_scores("trivial_baseline")
        if trivial_scores is None:
            return ""
        if not trivial_scores:
            return "the trivial baseline is not recorded"

        trivial_score = _compute_geometric_mean(trivial_scores)
        percentages = []
        sides: tuple[Side, ...] = ("baseline", "method")
        for side in sides:
            ratio = _compute_geometric_mean(self.load_scores(side) or {}) / trivial_score
            if not ratio <= MAX_TRIVIAL_RATIO:  # also true for NaN
                percentages.append(f"{ratio:.1%}")
        if not percentages:
            return ""
        subject = "the two sides have"
        if len(percentages) == 1:
            subject = "one side has"
        return f"{subject} {' and '.join(percentages)} of the trivial baseline's error"


def select_largest_budget(ladder: Sequence[Claim]) -> Claim:
    """The last claim of `ladder` that has enough seeds, linked to the one before it.

    `ladder` is one claim at increasing budgets. If none has `MIN_BUDGET_SEED_COUNT` paired seeds,
    the result is the first.
    """
    recorded_claims = [claim for claim in ladder if has_enough_seeds(claim)]
    if not recorded_claims:
        return ladder[0]
    *smaller_budgets, largest_budget = recorded_claims
    if not smaller_budgets:
        return largest_budget
    return replace(largest_budget, previous_budget=smaller_budgets[-1])


def has_enough_seeds(claim: Claim) -> bool:
    """Whether both sides of `claim` are recorded on `MIN_BUDGET_SEED_COUNT` common seeds."""
    effect = claim.effect()
    return effect is not None and effect.pairs + effect.lost >= MIN_BUDGET_SEED_COUNT


def _compute_geometric_mean(scores_by_seed: dict[int, float]) -> float:
    return float(np.exp(np.log(list(scores_by_seed.values())).mean()))
