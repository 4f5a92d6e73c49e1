"""The multi-step paper's rows and claims, which are selected by key."""

from dataclasses import replace
from statistics import geometric_mean
from types import SimpleNamespace

import pytest

from mfop.papers.equations import budgets, claims, comparisons
from mfop.papers.equations.comparisons import (
    ABLATION_LABELS,
    COMPARISONS,
    METHOD_LABELS,
    PROBLEMS,
    run_comparison,
)
from mfop.papers.equations.experiments import build_tables
from mfop.plots import physics
from mfop.study import PROFILES, recorded
from mfop.study.rows import index_rows


@pytest.fixture
def mock_sweep(monkeypatch):
    """Replaces training: a run holds its experiment, and scores its step count."""

    def create_runs(selected_experiments, seeds, *, jobs):
        return [
            SimpleNamespace(experiment=experiment, scores={"rmse": experiment.steps})
            for experiment in selected_experiments
        ]

    monkeypatch.setattr(comparisons, "sweep", create_runs)


@pytest.mark.parametrize("problem", PROBLEMS)
def test_each_claim_compares_the_papers_two_networks(problem):
    claims_by_condition = claims.build_claims_by_condition(problem)
    assert claims.build_claims(problem) == [claims_by_condition["equal-steps"]]
    assert len(claims.build_own_questions(problem)) == 2
    for claim in claims_by_condition.values():
        assert claim.trivial_baseline.problem == problem
        assert claim.load_scores("trivial_baseline")
        assert claim.baseline.recipe.layout.kind == "deeponet"
        assert claim.method.recipe.layout.kind == "multistep"
        assert claim.effect().pairs + claim.effect().lost >= 3
    equal_steps = claims_by_condition["equal-steps"]
    assert equal_steps.baseline.steps == equal_steps.method.steps
    equal_time = claims_by_condition["equal-time"]
    assert equal_time.baseline.steps > equal_time.method.steps


@pytest.mark.parametrize(
    ("problem", "paper_effect"), [("advection", 0.697), ("euler", 0.747), ("eikonal", 0.365)]
)
def test_each_problem_is_judged_against_its_own_figure(problem, paper_effect):
    (claim,) = claims.build_claims(problem)
    assert claim.claimed == pytest.approx(paper_effect, abs=5e-4)


def test_overall_effect_is_the_geometric_mean_of_the_three_problems():
    claim = claims.build_overall_claim()
    assert [part.method.problem for part in claim.parts] == list(PROBLEMS)
    ratios = [1 - part.effect().value for part in claim.parts]
    assert 1 - claim.effect().value == pytest.approx(geometric_mean(ratios))


def test_records_at_the_paper_profile_give_the_verdicts(monkeypatch):
    def load_synthetic_records(experiment):
        score = 1.0  # of the trivial baseline, and of the reference runs
        if getattr(experiment, "steps", 0) == COMPARISONS[experiment.problem].paper_steps:
            score = 0.1 if experiment.recipe.layout.kind == "deeponet" else 0.04
        scores = {"rmse": score, "steep_mae": score}
        return [SimpleNamespace(seed=seed, scores=scores) for seed in range(3)]

    monkeypatch.setattr("mfop.study.claims.recorded", load_synthetic_records)
    verdicts = {problem: claims.build_claims(problem)[0].verdict() for problem in PROBLEMS}
    assert verdicts == {
        "advection": "holds, but smaller",
        "euler": "holds, but smaller",
        "eikonal": "holds",
    }
    assert claims.build_overall_claim().verdict() == "holds"


def test_effort_scales_the_steps_of_the_live_runs(mock_sweep):
    runs = run_comparison("advection", "reference", effort=0.5)
    step_counts = {key: run.experiment.steps for key, run in runs.items()}
    assert step_counts == {"deeponet": 850, "multistep": 850, "default": 1200}
    assert list(run_comparison("advection", "paper")) == ["deeponet", "multistep"]
    with pytest.raises(ValueError, match="effort"):
        run_comparison("advection", "laptop", effort=0)


def collect_results():
    """Everything that the tables and claims select or compute, without the display text."""
    results = {}
    for profile in PROFILES:
        for table, rows in build_tables(profile).items():
            for key, row in index_rows(rows).items():
                results[profile, table, key] = replace(row, label="", cell=None)
    for problem in PROBLEMS:
        results["summary", problem] = physics.summarize_records(problem)
        for claim in claims.build_claims_by_condition(problem).values():
            results[claim.name] = (claim, claim.effect(), claim.verdict())

    runs = run_comparison("eikonal", "laptop")
    results["runs"] = runs
    results["glued scores"] = physics.summarize_runs(runs, "rmse")
    methods_table = physics.create_methods_table("eikonal")
    results["methods table"] = methods_table.data.drop(columns="Method").to_csv()
    results["ablation table"] = physics.create_ablation_table().data.drop(columns="Change").to_csv()
    return results


def test_rewording_every_label_changes_no_row_claim_or_verdict(mock_sweep, monkeypatch):
    expected = collect_results()
    for labels in (METHOD_LABELS, ABLATION_LABELS):
        for key in labels:
            monkeypatch.setitem(labels, key, "Reworded")
    for rows in build_tables("reference").values():
        assert all(row.label.startswith("Reworded") for row in rows)
    assert collect_results() == expected


def test_the_search_selects_the_rate_with_the_least_validation_error():
    for kind, experiment in budgets.build_budget_experiments("advection", 16).items():
        rows = [row for row in budgets.build_search_rows("advection") if row.key.startswith(kind)]
        best_row = min(rows, key=lambda row: recorded(row.experiment)[0].scores["steep_mae"])
        assert best_row.experiment.split == "validation"
        assert experiment == replace(best_row.experiment, split="test", steps=16 * 1700)


def test_a_verdict_is_from_the_two_largest_recorded_budgets(monkeypatch):
    def load_synthetic_records(experiment):
        step_count = getattr(experiment, "steps", 0)
        if step_count > 16 * 1700:
            return []
        score = 1.0  # of the trivial baseline
        if step_count:
            score = 0.1 if experiment.recipe.layout.kind == "deeponet" else 0.02
        return [SimpleNamespace(seed=seed, scores={"steep_mae": score}) for seed in range(3)]

    monkeypatch.setattr("mfop.study.claims.recorded", load_synthetic_records)
    (claim,) = claims.build_claims("advection")
    assert (claim.previous_budget.method.steps, claim.method.steps) == (4 * 1700, 16 * 1700)
    assert claim.verdict() == "holds"
