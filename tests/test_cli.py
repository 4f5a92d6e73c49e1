"""`mfop record` and `mfop verify`, on tables of a toy experiment."""

import io
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from mfop.cli import PAPERS, main
from mfop.study import Outcome, Record, Row, recorded
from mfop.study.experiment import UnavailableError


@dataclass(frozen=True)
class Square:
    side: int

    def run(self, seed):
        return Outcome({"area": self.side**2 + seed})


@pytest.fixture(autouse=True)
def toy_tables(monkeypatch, tmp_path):
    flow = {
        "small": [Row("side 1 [m]", Square(1), seeds=2), Row("side 2 [m]", Square(2), seeds=2)],
        "large": [Row("side 9 [m]", Square(9), seeds=1)],
    }
    for paper, tables in zip(PAPERS, (flow, {}, {}), strict=True):
        module = SimpleNamespace(build_tables=lambda profile, tables=tables: tables)
        monkeypatch.setitem(sys.modules, f"mfop.papers.{paper}.experiments", module)
    monkeypatch.chdir(tmp_path)


def run_record(*arguments):
    main(["record", *arguments, "--results", "results", "--jobs", "1"])


@pytest.mark.parametrize(
    ("arguments", "areas"),
    [
        ([], [1, 2, 4, 5, 81]),
        (["flow/large"], [81]),
        (["flow", "--seeds", "1"], [1, 4, 81]),
        (["--rows", "2 [m]"], [4, 5]),
        (["--rows", "side [29]*"], [4, 5, 81]),
        (["--list"], []),
    ],
)
def test_record_runs_what_is_selected(tmp_path, arguments, areas):
    run_record(*arguments)
    records = []
    for side in (1, 2, 9):
        records += recorded(Square(side), tmp_path / "results")
    assert [record.scores["area"] for record in records] == areas


def test_record_runs_only_what_is_missing(capsys):
    run_record("flow/small", "--seeds", "1")
    run_record("--list")
    run_record()
    run_record()
    assert capsys.readouterr().out.splitlines() == [
        "New records in results/reference: 2",
        "flow/small  side 1 [m]  (1 of 2 seeds recorded)",
        "flow/small  side 2 [m]  (1 of 2 seeds recorded)",
        "flow/large  side 9 [m]  (0 of 1 seeds recorded)",
        "New records in results/reference: 3",
        "None is missing.",
    ]


def test_verify_passes_valid_records_and_fails_an_edited_one(tmp_path, capsys):
    run_record("flow/large")
    main(["verify", "--results", "results"])
    assert "Passed: consistency 1, retrained 1" in capsys.readouterr().out
    (path,) = tmp_path.glob("results/reference/*.json")
    path.write_text(path.read_text().replace('"area": 81', '"area": 80'))
    with pytest.raises(SystemExit, match="Failed checks: 1"):
        main(["verify", "--results", "results"])
    assert f"{path.name}, consistency" in capsys.readouterr().out
    edited_record = replace(Record.read(path), scores={"area": 40.0})
    replace(edited_record, checksum=edited_record.compute_checksum()).write(path)
    with pytest.raises(SystemExit, match="Failed checks: 1"):
        main(["verify", "--results", "results"])
    assert "retrained: area is 81, and the record says 40" in capsys.readouterr().out


@pytest.mark.parametrize("error_type", [UnavailableError, ModuleNotFoundError])
def test_verify_skips_records_with_missing_dependencies(error_type, monkeypatch, capsys):
    def run(self, seed):
        if self.side < 9:
            raise error_type
        return Outcome({"area": 81})

    run_record()
    monkeypatch.setattr(Square, "run", run)
    main(["verify", "--results", "results"])
    assert "Passed: consistency 5, retrained 1" in capsys.readouterr().out


def test_a_second_run_of_a_chapter_gets_a_new_directory(tmp_path, monkeypatch):
    results_directories = []

    def build_pages(output_directory, profile, chapters, arguments):
        (output_directory / "html" / "index").mkdir(parents=True)
        results_directories.append(Path(arguments["results"]).as_posix())

    monkeypatch.setattr("mfop.cli._build_pages", build_pages)
    main(["run", "your_table"])
    main(["run", "your_table"])
    assert results_directories == ["_build/your_table/results", "_build/your_table-2/results"]
    with pytest.raises(SystemExit, match="got 'seed' 2 times"):
        main("run your_table -p seed 1 -p seed 2".split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("record flows", "Unknown paper 'flows'.*Did you mean 'flow'"),
        ("record flow/tiny", "Unknown table 'tiny'; expected one of: small, large"),
        ("record --rows circle", "No row's label matches 'circle'"),
        ("record --seeds 0", "^2$"),  # argparse's exit status
        ("verify --sample -1", "^2$"),
        ("verify", "Found no records"),
    ],
)
def test_bad_input_is_rejected_and_writes_nothing(tmp_path, arguments, message):
    with pytest.raises(SystemExit, match=message):
        main([*arguments.split(), "--results", "results"])
    assert not list(tmp_path.iterdir())


def test_labels_print_in_a_locale_that_is_not_utf8(monkeypatch):
    module = SimpleNamespace(build_tables=lambda profile: {"areas": [Row("2 m²", Square(2))]})
    monkeypatch.setitem(sys.modules, "mfop.papers.flow.experiments", module)
    stdout = io.TextIOWrapper(io.BytesIO(), encoding="ascii", write_through=True)
    monkeypatch.setattr(sys, "stdout", stdout)
    run_record("--list")
    assert stdout.buffer.getvalue().startswith(rb"flow/areas  2 m\xb2")
