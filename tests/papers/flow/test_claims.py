"""The flow paper's claims: the effects that they state, and the runs that they judge."""

import shutil

import numpy as np
import pytest

from mfop import study
from mfop.papers.flow.claims import (
    CHAPTERS,
    build_claims,
    build_ladder_claims,
    build_own_questions,
    build_time_claims,
    build_tuned_claims,
    exclude_transient,
)
from mfop.papers.flow.definitions import ACCURACY_CLAIMS
from mfop.papers.flow.experiments import build_tables
from mfop.study import results
from mfop.study.rows import get_row


@pytest.fixture(scope="module")
def claims_by_name():
    claims = [claim for chapter in CHAPTERS for claim in build_claims(chapter)]
    return {claim.name: claim for claim in claims + build_time_claims()}


@pytest.mark.parametrize(
    ("name", "paper_effect"),
    [
        ("flow-merge", 0.504),
        ("flow-time", 0.96),
        ("flow-encoding", 0.0757),
        ("flow-transfer", 0.437),
        ("flow-coarse-only", 1 - 9.057 / 20.223),
        ("flow-harder-coarse-fine", 1 - 15.918 / 45.075),
        ("flow-guided", 0.207),
        ("flow-harder-guided", 0.142),
    ],
)
def test_claimed_effect_matches_the_percentage_in_the_paper(claims_by_name, name, paper_effect):
    assert claims_by_name[name].claimed == pytest.approx(paper_effect, abs=5e-4)


def test_exclude_transient_averages_from_a_tenth_of_a_second():
    times = np.linspace(0, 1, 201)[::5]
    outcome = study.Outcome({"mse": 0.5}, series={"mse_over_time": times.tolist()})
    record = study.Record.from_outcome(
        build_tables("reference")["merge"][0].experiment, 3, outcome, 0, 1
    )
    assert exclude_transient(record).scores["mse"] == pytest.approx((0.1 + 1) / 2)
    assert exclude_transient(record).seed == 3


def test_reference_budget_judges_the_same_runs_as_the_chapters():
    tables = build_tables("reference")
    ladder_claims = build_ladder_claims(1)
    definitions = [
        definition
        for chapter_definitions in ACCURACY_CLAIMS.values()
        for definition in chapter_definitions
        if definition.name in ladder_claims
    ]
    assert len(definitions) == 9
    for definition in definitions:
        for side in ("baseline", "method"):
            table_name, _, key = getattr(definition, side).partition("/")
            expected = get_row(tables[table_name], key).experiment
            assert getattr(ladder_claims[definition.name], side) == expected


@pytest.mark.parametrize("chapter", CHAPTERS)
def test_each_claim_has_both_recipes_and_the_trivial_baseline_of_its_flow(chapter):
    for claim, tuned_claim in zip(build_claims(chapter), build_tuned_claims(chapter), strict=True):
        assert tuned_claim.name == f"{claim.name}-tuned"
        assert claim.conditions.startswith("paper's")
        assert not claim.method.recipe.scaled
        assert tuned_claim.conditions.startswith("tuned")
        assert tuned_claim.method.recipe.scaled
        assert claim.trivial_baseline == tuned_claim.trivial_baseline
        assert claim.trivial_baseline.flow == claim.method.flow
        assert study.recorded(claim.trivial_baseline)


def test_own_question_is_not_a_claim_of_the_paper(claims_by_name):
    own_names = [claim.name for claim in build_own_questions()]
    assert own_names == ["flow-overfitting", "flow-periodic-encoding"]
    assert "flow-periodic-encoding" not in claims_by_name


def test_tuned_verdict_is_from_the_largest_budget_with_an_interval():
    claim = build_tuned_claims("transfer")[0]
    assert claim.conditions == "tuned recipe, 16× budget"  # 64× has one seed
    assert claim.previous_budget.conditions == "tuned recipe, 4× budget"


PAPER_PROTOCOL_ERRORS = {
    "dot": 6.0,
    "product": 2.4,  # the same experiment as "subsampled"
    "encoded": 3.6,
    "low-only": 4.0,
    "fine-tuning": 1.5,
    "augmentation": 3.0,
    "uniform-60": 2.0,
    "guided-60": 1.9,
}


@pytest.fixture
def write_paper_records(tmp_path, monkeypatch):
    """Replace the committed `paper` records with synthetic ones of "budgets-grid"."""
    committed_directory = results.get_results_directory()
    (tmp_path / "reference").symlink_to(committed_directory / "reference")
    shutil.copy(committed_directory / "defaults.json", tmp_path)
    (tmp_path / "paper").mkdir()
    monkeypatch.setattr(results, "get_results_directory", lambda: tmp_path)

    def write_records(seed_count):
        rows = build_tables("paper")["budgets-grid"]
        for method, error in PAPER_PROTOCOL_ERRORS.items():
            experiment = get_row(rows, f"{method}/paper").experiment
            for seed in range(seed_count):
                outcome = study.Outcome({"mse": error + 0.001 * seed})
                record = study.Record.from_outcome(experiment, seed, outcome, 0, 1)
                record.write(tmp_path / "paper" / f"{record.name}.json")
        return {claim.name: claim for chapter in CHAPTERS for claim in build_claims(chapter)}

    return write_records


def test_three_seeds_at_the_paper_profile_give_the_headline_verdicts(write_paper_records):
    claims = write_paper_records(seed_count=3)
    verdicts = {name: claim.verdict() for name, claim in claims.items()}
    assert {name: verdict for name, verdict in verdicts.items() if verdict != "not recorded"} == {
        "flow-merge": "holds",
        "flow-merge-concatenation": "inconclusive",  # still from the short runs
        "flow-merge-modified": "inconclusive",
        "flow-encoding": "does not hold",
        "flow-transfer": "holds",
        "flow-transfer-lu": "holds",
        "flow-coarse-only": "holds",
        "flow-coarse-fine": "holds, but smaller",
        "flow-guided": "holds, but smaller",
        "flow-fewer-cases": "does not hold",
    }
    assert claims["flow-merge"].conditions == "paper's protocol, at 16² points"
    assert claims["flow-merge"].effect().value == pytest.approx(0.6, abs=1e-3)


def test_two_seeds_at_the_paper_profile_decide_nothing(write_paper_records):
    claims = write_paper_records(seed_count=2)
    assert claims["flow-merge"].conditions == "paper's recipe, 240 steps"
    assert {claim.verdict() for claim in claims.values()} == {"inconclusive", "not recorded"}
