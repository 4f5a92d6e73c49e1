"""The multi-step paper's claim on each of its problems, and over all three."""

from dataclasses import dataclass, replace
from statistics import geometric_mean

from mfop.papers.equations.budgets import BUDGET_FACTORS, NETWORK_KINDS, build_budget_experiments
from mfop.papers.equations.comparisons import (
    ABLATION_STEPS,
    COMPARISONS,
    PROBLEMS,
    MeanSolutionExperiment,
    build_ablation_rows,
    build_comparison_experiments,
)
from mfop.study import Claim, Experiment
from mfop.study.claims import Side, has_enough_seeds, select_largest_budget
from mfop.study.rows import index_rows

_OVERALL_REDUCTION = 0.5  # the lower end of the introduction's "approximately 2–3× improvement"
_PAPER_CONDITIONS = "paper's protocol"


@dataclass(frozen=True)
class PooledClaim(Claim):
    """A claim whose score, for each seed, is the geometric mean of those of `parts`."""

    parts: tuple[Claim, ...] = ()

    def load_scores(self, side: Side) -> dict[int, float]:
        scores_by_part = [part.load_scores(side) or {} for part in self.parts]
        common_seeds = set.intersection(*map(set, scores_by_part))
        return {
            seed: geometric_mean(scores[seed] for scores in scores_by_part)
            for seed in sorted(common_seeds)
        }


def build_claims_by_condition(problem: str) -> dict[str, Claim]:
    """The paper's claim on `problem` as "equal-steps", and our "equal-time" and "our-training"."""
    experiments = build_comparison_experiments(problem, "reference")
    equal_time_claim = _create_claim(
        problem,
        baseline=experiments["deeponet-equal-time"],
        method=experiments["multistep"],
        conditions="Adam, about 20 core-seconds each",
    )
    ablation_rows = index_rows(build_ablation_rows(problem))
    our_training_claim = _create_claim(
        problem,
        baseline=ablation_rows["deeponet"].experiment,
        method=ablation_rows["multistep"].experiment,
        conditions=f"the training of fit_physics, {ABLATION_STEPS} steps each",
    )
    own_questions = {"equal-time": equal_time_claim, "our-training": our_training_claim}
    claims = {"equal-steps": select_largest_budget(build_budget_ladder(problem))}
    for key, claim in own_questions.items():
        claims[key] = replace(claim, name=f"multistep-{problem}-{key}", is_own_question=True)
    return claims


def build_claims(problem: str) -> list[Claim]:
    """The paper's claim on `problem`, at its largest recorded budget."""
    claims = build_claims_by_condition(problem).values()
    return [claim for claim in claims if not claim.is_own_question]


def build_own_questions(problem: str) -> list[Claim]:
    """The same comparison under conditions that the paper does not use."""
    claims = build_claims_by_condition(problem).values()
    return [claim for claim in claims if claim.is_own_question]


def build_overall_claim() -> Claim:
    """The claim of two to three times the accuracy, over the three problems."""
    conditions = [
        f"Adam, equal steps, about {20 * factor} core-seconds a run" for factor in BUDGET_FACTORS
    ]
    conditions.append(_PAPER_CONDITIONS)
    ladder = []
    for index, parts in enumerate(zip(*map(build_budget_ladder, PROBLEMS), strict=True)):
        ladder.append(
            PooledClaim(
                name="multistep-overall",
                statement="MulSPIDeepONet is 2 to 3 times as accurate, over all three problems",
                claimed=_OVERALL_REDUCTION,
                conditions=conditions[index],
                is_headline=True,
                is_paper_protocol=parts[0].is_paper_protocol,
                parts=parts,
            )
        )
    return select_largest_budget(ladder)


def build_budget_ladder(problem: str) -> list[Claim]:
    """The claim at equal steps: at each of `BUDGET_FACTORS`, then with the paper's protocol."""
    base_experiments = build_comparison_experiments(problem, "reference")
    point_count = base_experiments["multistep"].recipe.pairs
    ladder = []
    for factor in BUDGET_FACTORS:
        experiments = build_budget_experiments(problem, factor)
        step_count = factor * base_experiments["multistep"].steps
        conditions = f"Adam, {step_count:,} steps of {point_count} points"
        baseline, method = map(experiments.get, NETWORK_KINDS)
        ladder.append(_create_claim(problem, baseline, method, conditions))
    if not has_enough_seeds(ladder[0]):  # the base budget is also recorded at a fixed learning rate
        baseline, method = map(base_experiments.get, NETWORK_KINDS)
        ladder[0] = replace(ladder[0], baseline=baseline, method=method)

    baseline, method = map(build_comparison_experiments(problem, "paper").get, NETWORK_KINDS)
    paper_claim = _create_claim(problem, baseline, method, _PAPER_CONDITIONS)
    return [*ladder, replace(paper_claim, is_paper_protocol=True)]


def _create_claim(
    problem: str, baseline: Experiment | None, method: Experiment | None, conditions: str
) -> Claim:
    """The comparison of two experiments, against the paper's own figure for `problem`."""
    comparison = COMPARISONS[problem]
    paper_errors = comparison.paper_errors
    return Claim(
        name=f"multistep-{problem}-equal-steps",
        statement=f"{problem.capitalize()}: MulSPIDeepONet beats PIDeepONet",
        claimed=1 - paper_errors["multistep"] / paper_errors["deeponet"],
        baseline=baseline,
        method=method,
        score=comparison.score,
        conditions=conditions,
        trivial_baseline=MeanSolutionExperiment(problem),
        is_headline=True,
    )
