"""The paper's two networks at multiples of the training budget, each at its own learning rate."""

import math
from dataclasses import replace

from mfop.papers.equations.comparisons import (
    COMPARISONS,
    METHOD_LABELS,
    PhysicsExperiment,
    build_comparison_experiments,
)
from mfop.study import recorded
from mfop.study.rows import Row, create_grid_row

NETWORK_KINDS = ("deeponet", "multistep")
BUDGET_FACTORS = (1, 4, 16, 64)
SEARCH_RATES = (3e-4, 1e-3, 3e-3, 1e-2)
SEARCH_FACTOR = 4


def _create_experiment(problem: str, kind: str, factor: int, rate: float) -> PhysicsExperiment:
    """The CPU recipe with `factor` times its steps, and the peak learning rate `rate`."""
    experiment = build_comparison_experiments(problem, "reference")[kind]
    optimiser = replace(experiment.recipe.optimiser, rate=rate)
    recipe = replace(experiment.recipe, optimiser=optimiser)
    return replace(experiment, recipe=recipe, steps=experiment.steps * factor)


def build_search_rows(problem: str) -> list[Row]:
    """One short run of each network at each of `SEARCH_RATES`, scored on validation inputs."""
    return [
        create_grid_row(
            METHOD_LABELS[kind],
            f"{rate:g}",
            _create_search_experiment(problem, kind, rate),
            seeds=1,
            key=f"{kind}/{rate:g}",
        )
        for kind in NETWORK_KINDS
        for rate in SEARCH_RATES
    ]


def select_rate(problem: str, kind: str) -> float | None:
    """The rate with the least validation error, or None until the whole search is recorded."""
    errors_by_rate = {}
    for rate in SEARCH_RATES:
        records = recorded(_create_search_experiment(problem, kind, rate))
        if not records:
            return None
        error = records[0].scores[COMPARISONS[problem].score]
        errors_by_rate[rate] = error if math.isfinite(error) else math.inf
    return min(errors_by_rate, key=errors_by_rate.__getitem__)


def build_budget_experiments(problem: str, factor: int) -> dict[str, PhysicsExperiment]:
    """By network kind, at its selected rate. It is empty until both searches are recorded."""
    experiments = {}
    for kind in NETWORK_KINDS:
        rate = select_rate(problem, kind)
        if rate is None:
            return {}
        experiments[kind] = _create_experiment(problem, kind, factor, rate)
    return experiments


def build_budget_rows(problem: str) -> list[Row]:
    """Both networks at each of `BUDGET_FACTORS`."""
    return [
        create_grid_row(METHOD_LABELS[kind], f"{factor}×", experiment, key=f"{kind}/{factor}x")
        for factor in BUDGET_FACTORS
        for kind, experiment in build_budget_experiments(problem, factor).items()
    ]


def _create_search_experiment(problem: str, kind: str, rate: float) -> PhysicsExperiment:
    return replace(_create_experiment(problem, kind, SEARCH_FACTOR, rate), split="validation")
