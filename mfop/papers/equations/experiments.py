"""The multi-step paper's tables of experiments, by name."""

from mfop.papers.equations.budgets import build_budget_rows, build_search_rows
from mfop.papers.equations.comparisons import (
    METHOD_LABELS,
    PROBLEMS,
    MeanSolutionExperiment,
    ReactionExperiment,
    build_ablation_rows,
    build_comparison_rows,
)
from mfop.study import Row


def build_tables(profile: str) -> dict[str, list[Row]]:
    tables = {problem: build_comparison_rows(problem, profile) for problem in PROBLEMS}
    if profile == "reference":
        for problem in PROBLEMS:
            tables[f"{problem}_ablation"] = build_ablation_rows(problem)
            tables[f"{problem}_search"] = build_search_rows(problem)
            tables[f"{problem}_budgets"] = build_budget_rows(problem)
            baseline = MeanSolutionExperiment(problem)
            mean_row = Row(METHOD_LABELS["mean"], baseline, seeds=1, key="mean")
            tables[f"{problem}_baseline"] = [mean_row]
        reaction_row = Row(METHOD_LABELS["default"], ReactionExperiment(1500), key="default")
        tables["own_equation"] = [reaction_row]
    return tables
