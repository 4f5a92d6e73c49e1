"""Format 1 records in a user's results directory work unmodified."""

import shutil
from pathlib import Path

import pytest
from compatibility.user_code import DecayExperiment

from mfop import study
from mfop.study import Record, Row
from mfop.study.migration import migrate_format_1_settings

FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "compatibility" / "format1" / "records"


@pytest.fixture
def results_directory(tmp_path):
    return shutil.copytree(FORMAT_1_DIRECTORY, tmp_path / "results")


@pytest.fixture
def rows(paper_rows):
    return [*paper_rows, Row("decay", DecayExperiment(steps=8))]


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*.json")}


def test_records_are_found_count_as_done_and_verify(results_directory, rows, monkeypatch):
    contents = read_files(results_directory / "reference")
    names = {Record.read(path).name for path in contents}
    experiments = dict.fromkeys(row.experiment for row in rows)
    found = {
        record.name: experiment
        for experiment in experiments
        for record in study.recorded(experiment, results_directory)
    }
    assert found.keys() == names
    assert len(names) == 4

    submitted_tasks = []
    monkeypatch.setattr(
        "mfop.study.recording.run_locally", lambda tasks, jobs: submitted_tasks.extend(tasks) or []
    )
    found_rows = [Row(name, experiment, seeds=3) for name, experiment in found.items()]
    study.record(found_rows, "reference", results=results_directory)
    assert len(submitted_tasks) == 4 * 3 - 4

    findings = study.verify(rows, results=results_directory, sample=0, retrain=0)
    assert [finding.fault for finding in findings] == [""] * 4
    assert read_files(results_directory / "reference") == contents


def test_migrated_record_equals_the_committed_one(results_directory):
    (path,) = results_directory.glob("reference/Solve-*.json")
    record = Record.read(path)
    assert record.settings["recipe"]["type"] == "PhysicsRecipe"
    assert record.settings["recipe"]["layout"]["type"] == "NetworkLayout"
    assert record.format == 2
    committed_path = study.get_book_root() / "book/results/reference" / f"{record.name}.json"
    assert record == Record.read(committed_path)


def test_migration_does_not_validate_an_edited_record(results_directory, rows):
    (path,) = results_directory.glob("reference/Solve-*.json")
    path.write_text(path.read_text().replace('"mae": 0.0058', '"mae": 0.0018'))
    record = Record.read(path)
    assert record.checksum != record.compute_checksum()
    findings = study.verify(rows, results=results_directory, sample=0, retrain=0)
    faults = {finding.path: finding.fault for finding in findings if finding.fault}
    assert faults == {path: "its contents do not match its checksum"}


def test_users_classes_named_recipe_and_layout_keep_their_names():
    settings = {"type": "Recipe", "layout": {"type": "Layout", "kind": "grid"}}
    assert migrate_format_1_settings(settings) == settings


def test_later_format_is_rejected(results_directory):
    (path,) = results_directory.glob("reference/Solve-*.json")
    path.write_text(path.read_text().replace('"format": 1', '"format": 3'))
    with pytest.raises(ValueError, match="format 3 needs a later version"):
        Record.read(path)
