from dataclasses import replace
from importlib import import_module

import pytest

from mfop import study
from mfop.papers.flow.experiments import build_tables


@pytest.fixture
def short_experiment():
    """A flow experiment that trains for six steps."""
    return replace(build_tables("smoke")["merge"][0].experiment, steps=6)


@pytest.fixture
def record_path(short_experiment, tmp_path):
    """The record of `short_experiment`, in the results directory `tmp_path`."""
    rows = [study.Row("short", short_experiment, seeds=1)]
    (path,) = study.record(rows, "reference", results=tmp_path, jobs=1)
    return path


@pytest.fixture(scope="session")
def paper_rows():
    """The rows of every table of every paper, at every profile."""
    rows = []
    for paper in ("flow", "equations", "flame"):
        experiments = import_module(f"mfop.papers.{paper}.experiments")
        for profile in study.PROFILES:
            for table in experiments.build_tables(profile).values():
                rows += table
    return rows
