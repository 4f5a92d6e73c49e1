"""Labels are display text: rewording them changes no claim, verdict or selection of rows."""

import ast
from pathlib import Path

import pytest

from mfop import study
from mfop.papers.flow.budgets import BUDGET_LABELS
from mfop.papers.flow.claims import (
    CHAPTERS,
    build_claims,
    build_ladder_claims,
    build_time_claims,
    build_tuned_claims,
)
from mfop.papers.flow.experiments import build_tables
from mfop.plots.tables import create_grid_table, create_results_table

ROOT = Path(__file__).parents[3]
NEW_LABEL = "Reworded"
PAGES = [
    ROOT / "book" / "budgets.py",
    *(ROOT / "notebooks" / f"{chapter}.py" for chapter in ("flow_data", *CHAPTERS, "beyond")),
]


def reword_labels(monkeypatch):
    """Give every row that is constructed from now on the same label, so that none can be a key."""
    initialize_row = study.Row.__init__

    def initialize_with_new_label(self, label, *args, **kwargs):
        initialize_row(self, NEW_LABEL, *args, **kwargs)

    monkeypatch.setattr(study.Row, "__init__", initialize_with_new_label)
    assert {row.label for row in build_tables("smoke")["merge"]} == {NEW_LABEL}


def collect_claims_and_verdicts():
    claims = build_time_claims()
    for chapter in CHAPTERS:
        claims += build_claims(chapter) + build_tuned_claims(chapter)
    for factor in BUDGET_LABELS:
        claims += build_ladder_claims(factor).values()
    return [(claim, claim.verdict()) for claim in claims]


def collect_experiments_by_key(profile):
    tables = build_tables(profile)
    return [(name, row.key, row.experiment) for name, rows in tables.items() for row in rows]


def test_rewording_labels_changes_no_claim_or_verdict(monkeypatch):
    expected = collect_claims_and_verdicts()
    reword_labels(monkeypatch)
    assert collect_claims_and_verdicts() == expected


@pytest.mark.parametrize("profile", study.PROFILES)
def test_rewording_labels_changes_no_key_or_experiment(monkeypatch, profile):
    expected = collect_experiments_by_key(profile)
    reword_labels(monkeypatch)
    assert collect_experiments_by_key(profile) == expected


def test_rewording_labels_changes_no_grid(monkeypatch):
    expected = create_grid_table(build_tables("reference")["guided-grid"], "mse").data
    assert expected.shape == (2, 4)
    reword_labels(monkeypatch)
    assert create_grid_table(build_tables("reference")["guided-grid"], "mse").data.equals(expected)


def test_results_table_matches_live_runs_by_key(monkeypatch):
    reword_labels(monkeypatch)
    rows = build_tables("reference")["baselines"]
    (record,) = study.recorded(rows[1].experiment)
    table = create_results_table(rows, {rows[1].key: record}, "mse").data
    assert table["This run"].dropna().to_dict() == {1: record.scores["mse"]}


def find_label_lookups(source):
    """The expressions in `source` that compare `.label`, parse it, or index with it."""
    lookups = []
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Compare():
                operands = [node.left, *node.comparators]
            case ast.Subscript():
                operands = [node.value, node.slice]
            case ast.Attribute():
                operands = [node.value]
            case _:
                continue
        if any(getattr(operand, "attr", None) == "label" for operand in operands):
            lookups.append(ast.unparse(node))
    return lookups


@pytest.mark.parametrize("source", ["'a' in row.label", "runs[row.label]", "row.label.split"])
def test_find_label_lookups_detects_each_kind(source):
    assert find_label_lookups(source) == [source]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_page_selects_no_row_by_label(page):
    assert find_label_lookups(page.read_text("utf-8")) == []
