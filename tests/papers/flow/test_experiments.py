"""The tables of the flow paper's experiments."""

import pytest

from mfop import study
from mfop.papers.flow.budgets import BUDGET_LABELS, build_budget_rows
from mfop.papers.flow.experiments import build_tables
from mfop.papers.flow.setups import BEST_LOW_FIDELITY, Setup
from mfop.study.rows import get_row


def test_transfer_methods_share_one_pretraining_which_counts_toward_their_budget():
    setup = Setup.from_profile("smoke")
    fine_tuning = study.run(setup.create_two_phase(BEST_LOW_FIDELITY, "fine-tuning")).record
    residual = study.run(setup.create_two_phase(BEST_LOW_FIDELITY, "residual")).record
    assert fine_tuning.curves[0] == residual.curves[0]  # including the wall times
    assert sum(curve["step"][-1] for curve in fine_tuning.curves) == setup.steps


@pytest.mark.parametrize("profile", ["reference", "paper"])
def test_every_row_of_the_papers_tables_is_defined(profile):
    tables = build_tables(profile)
    expected_counts = {
        "merge": 5,
        "precision-grid": 8,
        "encoding-grid": 27,
        "transfer-grid": 52,
        "guided-grid": 6,
        "harder-grid": 28,
        "harder-guided-grid": 12,
    }
    for name, expected_count in expected_counts.items():
        published_rows = [row for row in tables[name] if row.paper is not None]
        assert len(published_rows) == expected_count, name


@pytest.mark.parametrize("profile", study.PROFILES)
def test_rows_of_a_table_have_unique_keys_labels_and_cells(profile):
    for rows in build_tables(profile).values():
        assert len({row.key for row in rows}) == len(rows)
        assert len({row.label for row in rows}) == len(rows)
        cells = [row.cell for row in rows if row.cell is not None]
        assert len(set(cells)) == len(cells)


def test_rows_of_a_reference_table_have_distinct_experiments():
    for rows in build_tables("reference").values():
        assert len({row.experiment for row in rows}) == len(rows)


def test_paper_profile_has_the_papers_epochs():
    tables = build_tables("paper")
    fine_tuning = get_row(tables["transfer"], "fine-tuning").experiment
    assert fine_tuning.low.steps == 400 * 300
    assert fine_tuning.steps == 400 * 100
    assert get_row(tables["merge"], "dot").experiment.steps == 800 * 100


def test_paper_profile_rejects_a_budget_factor():
    with pytest.raises(ValueError, match="fixed budget"):
        Setup.from_profile("paper").scale_budget(4)


@pytest.mark.parametrize("factor", BUDGET_LABELS)
def test_budget_factor_multiplies_the_training_points(factor):
    experiment = build_budget_rows(Setup.from_profile("reference"), factor)["encoded"].experiment
    batching = experiment.recipe.batching
    assert experiment.steps * batching.rows * batching.points == factor * 6000 * 2048


@pytest.mark.parametrize("name", build_tables("smoke"))
def test_first_and_last_experiment_of_each_table_run(name):
    rows = build_tables("smoke")[name]
    for row in (rows[0], rows[-1]):
        record = study.run(row.experiment).record
        first_score = next(iter(record.scores.values()))
        assert not record.diverged
        assert 0 < first_score < 1e4
