"""Run records that mfop 0.1.0 wrote are still read, and still found by their experiment."""

import json
from pathlib import Path

import pytest
from compatibility.user_code import DecayExperiment

from mfop import study

RESULTS_DIRECTORY = Path(__file__).parent / "format1" / "records"
EXPERIMENT_TYPES = ["TwoPhase", "Solve", "HoldOut", "DecayExperiment"]


def find_record_path(experiment_type):
    (path,) = RESULTS_DIRECTORY.glob(f"reference/{experiment_type}-*.json")
    return path


def assert_matches_file(record, path):
    expected = json.loads(path.read_text("utf-8"))
    assert record.seed == expected["seed"]
    assert record.scores == expected["scores"]
    assert record.curves == expected["curves"]


@pytest.mark.parametrize("experiment_type", EXPERIMENT_TYPES)
def test_released_record_keeps_seed_scores_and_curves(experiment_type):
    path = find_record_path(experiment_type)
    assert_matches_file(study.Record.read(path), path)


def test_user_experiment_finds_its_released_record():
    (record,) = study.recorded(DecayExperiment(steps=8), RESULTS_DIRECTORY)
    assert_matches_file(record, find_record_path("DecayExperiment"))


@pytest.mark.parametrize(
    "experiment", [DecayExperiment(steps=9), DecayExperiment(steps=8, method="gated")]
)
def test_user_experiment_with_other_settings_finds_no_record(experiment):
    assert study.recorded(experiment, RESULTS_DIRECTORY) == []
