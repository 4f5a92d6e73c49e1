"""Profiles, run records, sweeps and claims. It is independent of any paper."""

from mfop.project import PROFILES, get_book_root
from mfop.study.claims import Claim, Effect
from mfop.study.experiment import Experiment
from mfop.study.profiles import select_by_profile
from mfop.study.recording import record
from mfop.study.records import Outcome, Record
from mfop.study.results import load_benchmark, recorded, save_benchmark
from mfop.study.rows import Row, run_rows
from mfop.study.runs import Run, run, sweep
from mfop.study.verification import Finding, verify

__all__ = [
    "PROFILES",
    "Claim",
    "Effect",
    "Experiment",
    "Finding",
    "Outcome",
    "Record",
    "Row",
    "Run",
    "get_book_root",
    "select_by_profile",
    "load_benchmark",
    "record",
    "recorded",
    "run",
    "run_rows",
    "save_benchmark",
    "sweep",
    "verify",
]
