"""Finding an experiment's records after its class, or the results directory, has changed."""

import json
import shutil
from dataclasses import dataclass, field, make_dataclass, replace

import pytest

from mfop import study
from mfop.study import Outcome, Row
from mfop.training.optimisers import Adam, Schedule


def run_toy(self, seed):
    return Outcome({"error": 1 + getattr(self, "dropout", 0)})


def define_toy(class_name="Toy", **defaults):
    """Define one version of an experiment class, with the required field `size`."""
    fields = [(name, object, field(default=value)) for name, value in defaults.items()]
    namespace = {"type_tag": "Toy", "run": run_toy}
    return make_dataclass(class_name, ["size", *fields], namespace=namespace, frozen=True)


@pytest.fixture
def record_once(tmp_path):
    def record_experiment(experiment):
        return study.record([Row("row", experiment, seeds=1)], "smoke", results=tmp_path, jobs=1)

    return record_experiment


@pytest.fixture
def read_errors(tmp_path):
    return lambda experiment: [
        record.scores["error"] for record in study.recorded(experiment, tmp_path)
    ]


def test_renamed_class_keeps_its_records(record_once, read_errors):
    record_once(define_toy()(size=1))
    renamed = define_toy("Renamed")
    renamed.__module__ = "moved"
    assert read_errors(renamed(size=1)) == [1]
    assert read_errors(renamed(size=2)) == []


def test_subclass_does_not_inherit_the_type_tag(record_once, read_errors):
    parent = define_toy()

    @dataclass(frozen=True)
    class Child(parent):
        pass

    record_once(parent(size=1))
    assert read_errors(Child(size=1)) == []
    assert record_once(Child(size=1))[0].name.startswith("Child-")


def test_added_field_keeps_records_at_its_default(record_once, read_errors, tmp_path):
    record_once(define_toy()(size=1))
    extended = define_toy(dropout=0)
    assert read_errors(extended(size=1)) == [1]
    assert read_errors(extended(size=1, dropout=0.5)) == []
    assert record_once(extended(size=1)) == []
    findings = study.verify([Row("row", extended(size=1))], results=tmp_path)
    assert [finding.fault for finding in findings] == ["", ""]


@pytest.mark.parametrize("first_defaults", [{"dropout": 0}, {}], ids=["original", "added"])
def test_changed_default_neither_reuses_nor_overwrites_a_record(
    record_once, read_errors, first_defaults
):
    (old_path,) = record_once(define_toy(**first_defaults)(size=1))
    old_content = old_path.read_bytes()
    assert read_errors(define_toy(dropout=0)(size=1)) == [1]

    changed = define_toy(dropout=0.5)
    assert read_errors(changed(size=1)) == []
    assert len(record_once(changed(size=1))) == 1
    assert read_errors(changed(size=1)) == [1.5]
    assert read_errors(changed(size=1, dropout=0)) == [1]
    assert old_path.read_bytes() == old_content


def test_fields_added_to_nested_defaults_keep_records(record_once, read_errors):
    first_inner = make_dataclass("Inner", [("width", int, 8)], frozen=True)
    second_inner = make_dataclass("Inner", [("width", int, 8), ("depth", int, 2)], frozen=True)
    record_once(define_toy()(size=1))
    assert read_errors(define_toy(layers=(first_inner(),))(size=1)) == [1]
    assert read_errors(define_toy(layers=(second_inner(),))(size=1)) == [1]
    assert read_errors(define_toy(layers=(second_inner(depth=3),))(size=1)) == []


def test_removed_or_required_field_does_not_match(record_once, read_errors):
    record_once(define_toy(dropout=0.5)(size=1))
    assert read_errors(define_toy()(size=1)) == []
    with_width = make_dataclass("Toy", ["size", "dropout", "width"], frozen=True)
    assert read_errors(with_width(size=1, dropout=0.5, width=8)) == []


@pytest.mark.parametrize("is_subclass", [False, True])
def test_committed_defaults_apply_to_a_users_directory(
    record_once, read_errors, tmp_path, monkeypatch, is_subclass
):
    """The record predates `Schedule.warmup`, and mfop has changed that field's default since."""
    cls = Schedule
    if is_subclass:
        cls = make_dataclass("Custom", [], bases=(Schedule,), frozen=True)
    toy = define_toy()
    old_record = study.Record.from_outcome(toy(size=cls()), 0, Outcome({"error": 1}), 0, 1)
    del old_record.settings["size"]["warmup"]
    old_record.write(tmp_path / "smoke" / f"{old_record.name}.json")

    builtin_directory = tmp_path / "builtin"
    builtin_directory.mkdir()
    (builtin_directory / "defaults.json").write_text(json.dumps({"Schedule": {"warmup": 0.25}}))
    monkeypatch.setattr("mfop.study.results.get_results_directory", lambda: builtin_directory)
    assert read_errors(toy(size=cls())) == []
    assert read_errors(toy(size=cls(warmup=0.25))) == [1]


def test_lookup_writes_nothing_unless_a_field_was_added(record_once, read_errors, tmp_path):
    toy = define_toy(optimiser=Adam(0.1))
    (path,) = record_once(toy(size=1))
    assert read_errors(toy(size=2)) == []
    assert list(tmp_path.rglob("*.json")) == [path]


def test_damaged_defaults_file_is_named(record_once, read_errors, tmp_path):
    record_once(define_toy()(size=1))
    (tmp_path / "defaults.json").write_text("{")
    with pytest.raises(ValueError, match=r"Expected JSON in .*defaults\.json"):
        read_errors(define_toy(dropout=0)(size=1))


def test_lookup_sees_added_edited_and_deleted_files(record_once, read_errors, tmp_path):
    (path,) = record_once(define_toy()(size=1))
    experiment = define_toy(dropout=0)(size=1)
    (first,) = study.recorded(experiment, tmp_path)
    second = replace(first, seed=12, scores={"error": 3})
    second.write(tmp_path / "paper" / f"{second.name}.json")
    replace(first, scores={"error": 2}).write(path)
    assert read_errors(experiment) == [2, 3]
    shutil.rmtree(path.parent)
    assert read_errors(experiment) == [3]


def test_damaged_record_affects_only_its_own_experiment(record_once, read_errors):
    toy = define_toy()
    (path,) = record_once(toy(size=1))
    path.write_text("{")
    record_once(toy(size=2))
    assert read_errors(toy(size=2)) == [1]
    with pytest.raises(ValueError, match=f"cannot read the run record .*{path.name}"):
        read_errors(toy(size=1))
