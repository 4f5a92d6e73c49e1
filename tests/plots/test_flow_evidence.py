"""The flow chapters' evidence tables pair each method with its own records."""

import pytest

from mfop.plots import flow_evidence
from mfop.plots.flow_evidence import (
    PROTOCOL_HEADING,
    create_evidence_table,
    load_records,
    load_records_by_recipe,
)


@pytest.mark.parametrize(
    ("path", "budget_method"),
    [
        ("subsampling/all", "product"),
        ("transfer/high-only", "encoded"),
        ("guided/guided-by-derivative", "guided-60"),
    ],
)
def test_a_method_gets_its_own_records_at_each_budget(path, budget_method):
    records = load_records_by_recipe(path, 16)
    for factor in (1, 16):
        expected = load_records(f"budgets-grid/{budget_method}/{factor}x")
        assert expected and records[f"Tuned, {factor}×"] == expected


def test_a_method_that_ran_at_one_budget_has_no_records_at_another():
    records = load_records_by_recipe("transfer/residual", 16)
    assert records["Tuned, 1×"] and not records["Tuned, 16×"]


def test_a_baseline_has_the_same_records_under_every_recipe():
    records = load_records_by_recipe("baselines/two-level", 4)
    assert records[PROTOCOL_HEADING] == records["Tuned, 1×"] == records["Tuned, 4×"] != []


@pytest.mark.parametrize("is_recorded", [False, True])
def test_the_papers_protocol_has_a_column_only_if_a_network_is_recorded(is_recorded, monkeypatch):
    network_records = load_records("merge/dot")
    baseline_records = load_records("baselines/mean")
    subsampled_experiment = flow_evidence.find_row(
        "merge-recipes-grid/dot/paper", "paper"
    ).experiment
    records_by_experiment = {flow_evidence.find_row("baselines/mean").experiment: baseline_records}
    if is_recorded:
        records_by_experiment[subsampled_experiment] = network_records
    monkeypatch.setattr(flow_evidence, "recorded", lambda key: records_by_experiment.get(key, []))
    table = create_evidence_table({"merge/dot": "Dot", "baselines/mean": "Mean"}, 4).data
    assert (PROTOCOL_HEADING in table) == is_recorded
