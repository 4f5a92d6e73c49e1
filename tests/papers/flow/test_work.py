"""The cost estimate with which `mfop verify` selects its reruns."""

from dataclasses import replace

from mfop.papers.flow.budgets import build_budget_rows
from mfop.papers.flow.experiments import build_tables
from mfop.papers.flow.setups import Setup
from mfop.papers.flow.work import estimate_core_seconds
from mfop.study import Outcome, Record

DEFAULT_LIMIT_SECONDS = 300


def estimate_cost(experiment):
    return estimate_core_seconds(
        Record.from_outcome(experiment, 0, Outcome({}), seconds=0.1, jobs=1)
    )


def test_default_limit_excludes_long_runs_and_the_harder_flow():
    tables = build_tables("reference")
    tuned = tables["merge"][0].experiment
    paper_recipe = tables["merge-recipes-grid"][1].experiment
    for experiment in (tuned, paper_recipe):
        longer = replace(experiment, steps=4 * experiment.steps)
        assert sum(estimate_cost(experiment)) < DEFAULT_LIMIT_SECONDS < sum(estimate_cost(longer))

    long_rows = build_budget_rows(Setup.from_profile("reference"), 4).values()
    long_runs = [row.experiment for row in long_rows]
    assert min(sum(estimate_cost(experiment)) for experiment in long_runs) > DEFAULT_LIMIT_SECONDS
    harder_costs = [estimate_cost(row.experiment).simulation for row in tables["harder"]]
    assert min(harder_costs) > DEFAULT_LIMIT_SECONDS
