"""`verify` passes true records and fails altered ones."""

from dataclasses import dataclass, replace

import pytest
import torch

from mfop import study
from mfop.study import Outcome, Record, Row
from mfop.training.loop import Budget, train
from mfop.training.optimisers import Adam


def find_failed_checks(experiment, results_directory):
    findings = study.verify([Row("row", experiment)], results=results_directory)
    return {finding.check for finding in findings if finding.fault}


def write_with_new_checksum(record, path):
    replace(record, checksum=record.compute_checksum()).write(path)


def test_true_record_passes_all_three_checks(short_experiment, record_path, tmp_path):
    findings = list(study.verify([Row("short", short_experiment)], results=tmp_path))
    assert [finding.check for finding in findings] == ["consistency", "first steps", "retrained"]
    assert [finding.fault for finding in findings] == ["", "", ""]


def test_record_that_no_row_lists_fails(short_experiment, record_path, tmp_path):
    (finding,) = study.verify([Row("other", replace(short_experiment, steps=7))], results=tmp_path)
    assert finding.fault == "no table lists an experiment with these settings"


@pytest.mark.parametrize(
    ("alter_record", "expected"),
    [
        (lambda record: record.scores.update(mse=record.scores["mse"] / 2), {"retrained"}),
        (lambda record: record.scores.update(mse=record.scores["mse"] * 0.95), {"retrained"}),
        (lambda record: record.scores.update(training_mse=0.01), {"retrained"}),
        (lambda record: record.curves[0]["loss"].__setitem__(-1, 0.01), {"retrained"}),
        (
            lambda record: record.curves[0]["loss"].__setitem__(2, 0.01),
            {"first steps", "retrained"},
        ),
    ],
)
def test_altered_record_fails_even_with_a_new_checksum(
    short_experiment, record_path, tmp_path, alter_record, expected
):
    record = Record.read(record_path)
    alter_record(record)
    record.write(record_path)
    assert find_failed_checks(short_experiment, tmp_path) == {"consistency"}
    write_with_new_checksum(record, record_path)
    assert find_failed_checks(short_experiment, tmp_path) == expected


@pytest.mark.parametrize(("drift", "expected"), [(1.3, set()), (1.6, {"retrained"})])
def test_drifted_run_passes_within_the_score_factor(
    short_experiment, record_path, tmp_path, drift, expected
):
    record = Record.read(record_path)
    record.scores["mse"] *= drift
    record.curves[0]["loss"][-1] *= drift
    write_with_new_checksum(record, record_path)
    assert find_failed_checks(short_experiment, tmp_path) == expected


@dataclass(frozen=True)
class QuadraticExperiment:
    """Its `run` has the documented signature, with no callbacks."""

    def run(self, seed):
        weight = torch.ones(1, requires_grad=True)
        history = train([weight], lambda step: weight.square().sum(), Adam(0.1), Budget(steps=8))
        return Outcome({"error": weight.abs().item()}, [history])


def test_first_steps_are_checked_without_callbacks(tmp_path):
    experiment = QuadraticExperiment()
    (path,) = study.record([Row("row", experiment)], "reference", results=tmp_path, seeds=1)
    assert find_failed_checks(experiment, tmp_path) == set()
    record = Record.read(path)
    record.curves[0]["loss"][2] *= 2
    write_with_new_checksum(record, path)
    assert "first steps" in find_failed_checks(experiment, tmp_path)
