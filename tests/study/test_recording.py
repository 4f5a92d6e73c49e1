"""What `record` writes, and what it skips."""

import json
import math
import os
import subprocess
import sys
import time
from dataclasses import dataclass, replace

import numpy as np
import pytest

from mfop import study
from mfop.papers.flow.experiments import build_tables
from mfop.study import Outcome, Record, Row
from mfop.training.optimisers import Adam


@dataclass(frozen=True)
class Countdown:
    depth: int

    def run(self, seed):
        if self.depth > 0:
            study.run(Countdown(self.depth - 1), seed)
        return Outcome({"depth": self.depth})


def make_divergent(experiment):
    return replace(experiment, recipe=replace(experiment.recipe, optimiser=Adam(1e12)))


def test_record_is_small_complete_and_written_once(short_experiment, record_path, tmp_path):
    (record,) = study.recorded(short_experiment, tmp_path)
    assert record_path.stat().st_size < 4000
    assert record.settings["steps"] == record.curves[0]["step"][-1] == 6
    assert record.settings["subsampling"] is short_experiment.subsampling is None  # a default
    assert {"processor", "torch", "commit"} <= set(record.environment)
    rows = [Row("short", short_experiment, seeds=1)]
    assert study.record(rows, "reference", results=tmp_path) == []
    assert study.recorded(replace(short_experiment, steps=7), tmp_path) == []


def test_missing_runs_are_recorded_once_in_order_of_seed(tmp_path):
    rows = [Row(str(depth), Countdown(depth), seeds=2) for depth in (-1, -2, -1)]
    records = map(Record.read, study.record(rows, "smoke", results=tmp_path, jobs=1))
    order = [(record.seed, record.settings["depth"]) for record in records]
    assert order == [(0, -1), (0, -2), (1, -1), (1, -2)]
    assert len(study.record(rows, "laptop", results=tmp_path, jobs=1)) == 4


def test_nested_run_records_the_job_count_of_its_sweep():
    task = study.runs.Task(Countdown(1), seed=0)
    study.runs.run_task(task, study.run_cache.get_run_path(Countdown(1), 0), job_count=4)
    assert study.run(Countdown(0)).record.environment["jobs"] == 4
    assert study.run(Countdown(2)).record.environment["jobs"] == 1


def test_diverged_run_is_recorded_in_strict_json(short_experiment):
    run = study.run(make_divergent(short_experiment))
    assert run.record.diverged
    assert math.isnan(run.scores["mse"])
    assert json.loads(run.path.read_text(), parse_constant=pytest.fail)["scores"]["mse"] is None
    assert run.record.checksum == run.record.compute_checksum()


def test_diverged_pretraining_marks_the_run_as_diverged():
    experiments = [row.experiment for row in build_tables("smoke")["guided"]]
    guided = next(experiment for experiment in experiments if getattr(experiment, "guide", None))
    assert study.run(replace(guided, low=make_divergent(guided.low)), np.int64(0)).record.diverged


def test_killed_sweep_resumes(tmp_path):
    arguments = "-m mfop record flow/merge-sizes --profile smoke --results".split()
    command = [sys.executable, *arguments, str(tmp_path), "--jobs"]
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    with subprocess.Popen([*command, "1"], env=environment, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and len(list(tmp_path.glob("smoke/*.json"))) < 2:
            time.sleep(0.01)
        process.kill()
    modification_times = {path: path.stat().st_mtime_ns for path in tmp_path.glob("smoke/*.json")}
    assert 2 <= len(modification_times) < 12

    subprocess.run([*command, "2"], env=environment, check=True)
    assert len([Record.read(path) for path in tmp_path.glob("smoke/*.json")]) == 12
    assert modification_times == {path: path.stat().st_mtime_ns for path in modification_times}
