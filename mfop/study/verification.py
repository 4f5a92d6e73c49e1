"""Checking records for internal consistency, and against new runs."""

import math
import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from mfop.study.experiment import Experiment, UnavailableError, call_experiment
from mfop.study.records import EXACT_STEP_COUNT, Record, read_unmigrated_record
from mfop.study.results import find_record_paths, get_results_directory
from mfop.study.rows import Row
from mfop.training.callbacks import Callbacks

TOLERANCE = 0.02  # on values that should repeat; covers float16 against bfloat16
# Long runs drift apart between processors, so these two are wide.
SCORE_FACTOR = 1.5
LOSS_FACTOR = 3.0
_NO_DRIFT_FACTOR = 1 + 1e-5
_LAST_LOSS = "the last loss"


@dataclass(frozen=True)
class Finding:
    """One check of one record. `fault` is empty if it passed."""

    path: Path
    check: str
    fault: str = ""


@dataclass(frozen=True)
class _Candidate:
    """A consistent record that may be rerun."""

    path: Path
    record: Record
    experiment: Experiment


class _StopTrainingError(Exception):
    """Ends a rerun once it has the losses to compare."""

    def __init__(self, losses: list[float]) -> None:
        self.losses = losses


def verify(
    rows: Iterable[Row],
    *,
    results: Path | None = None,
    sample: int = 6,
    retrain: int = 3,
    seed: int = 0,
    affordable: Callable[[Record, bool], bool] = lambda record, is_full_run: True,
) -> Iterator[Finding]:
    """Check every record's consistency, and rerun some of them.

    Reruns are drawn from each paper in turn. The paper profile needs a GPU, and is not rerun.

    Parameters
    ----------
    rows : iterable of Row
        Every experiment that has records in `results`.
    results : pathlib.Path, optional
        The directory of records. The default is the book's.
    sample : int, default 6
        How many records' first training steps to repeat.
    retrain : int, default 3
        How many runs to repeat in full.
    seed : int, default 0
        Draws the records to rerun.
    affordable : callable, optional
        `affordable(record, is_full_run)` says whether a record may be rerun. By default any may.

    Yields
    ------
    Finding
        A record's `path`, the name of the `check`, and the `fault`, which is empty if it passed.

    Examples
    --------
    >>> from pathlib import Path
    >>> from mfop.papers.flame.experiments import HoldOutExperiment
    >>> experiment = HoldOutExperiment("methane case II", "trend", steps=0)
    >>> rows = [mfop.study.Row("Trend alone", experiment, seeds=1)]
    >>> paths = mfop.study.record(rows, "smoke", results=Path("checked"), jobs=1)
    >>> any(finding.fault for finding in mfop.study.verify(rows, results=Path("checked")))
    False
    """
    results_directory = results or get_results_directory()
    experiments = [row.experiment for row in rows]
    experiment_paths = find_record_paths(experiments, results_directory)
    experiments_by_path: dict[Path, Experiment] = {}
    for experiment, paths in zip(experiments, experiment_paths, strict=True):
        experiments_by_path |= dict.fromkeys(paths, experiment)

    candidates_by_package: dict[str, list[_Candidate]] = {}
    for path in sorted(results_directory.glob("*/*-seed*.json")):
        fault = _check_consistency(path)
        if not fault and path not in experiments_by_path:
            fault = "no table lists an experiment with these settings"
        yield Finding(path, "consistency", fault)
        if fault or path.parent.name == "paper":
            continue
        experiment = experiments_by_path[path]
        package = type(experiment).__module__.rpartition(".")[0]
        candidate = _Candidate(path, Record.read(path), experiment)
        candidates_by_package.setdefault(package, []).append(candidate)

    groups = candidates_by_package.values()
    first_steps = [
        _rerun_candidates(group, seed, affordable, is_full_run=False) for group in groups
    ]
    yield from islice(_interleave_findings(first_steps), sample)
    full_runs = [
        _rerun_candidates(group, seed + 1, affordable, is_full_run=True) for group in groups
    ]
    yield from islice(_interleave_findings(full_runs), retrain)


def _interleave_findings(iterators: Iterable[Iterator[Finding]]) -> Iterator[Finding]:
    """Yield from `iterators` round-robin, until all are exhausted."""
    queue = deque(iterators)
    while queue:
        iterator = queue.popleft()
        finding = next(iterator, None)
        if finding is not None:
            yield finding
            queue.append(iterator)


def _rerun_candidates(
    candidates: list[_Candidate],
    seed: int,
    is_affordable: Callable[[Record, bool], bool],
    *,
    is_full_run: bool,
) -> Iterator[Finding]:
    """Rerun `candidates` lazily, in a random order."""
    for candidate in random.Random(seed).sample(candidates, len(candidates)):
        record = candidate.record
        if not is_affordable(record, is_full_run):
            continue
        try:
            if is_full_run:
                fault = _check_full_run(record, candidate.experiment)
                yield Finding(candidate.path, "retrained", fault)
            elif record.curves:
                fault = _check_first_steps(record, candidate.experiment)
                yield Finding(candidate.path, "first steps", fault)
        except (ModuleNotFoundError, UnavailableError):
            continue  # it needs an extra or a data set that is not installed


def _check_consistency(path: Path) -> str:
    """Return the first inconsistency in the file, or an empty string."""
    try:
        record = read_unmigrated_record(path)
    except ValueError as error:
        return str(error)
    if record.checksum != record.compute_checksum():
        return "its contents do not match its checksum"
    if record.name != path.stem:
        return "its settings and seed do not match its file name"
    for curve in record.curves:
        steps = curve["step"]
        if len(steps) != len(curve["loss"]) or steps != sorted(set(steps)):
            return "a curve's steps do not match its losses"
        if not record.diverged and not all(map(math.isfinite, curve["loss"])):
            return "a loss is not finite, but the run is not marked as diverged"
    return ""


def _check_first_steps(record: Record, experiment: Experiment) -> str:
    """Return the first mismatch in the losses of the first steps, or an empty string."""
    expected_losses = record.curves[0]["loss"][:EXACT_STEP_COUNT]

    def stop_training(losses: list[float]) -> None:
        if len(losses) == len(expected_losses):
            raise _StopTrainingError(losses)

    try:
        # An experiment whose `run` takes no callbacks cannot be stopped, and trains to its end.
        outcome = call_experiment(experiment, record.seed, Callbacks(stop_training))
        curves = Record.from_outcome(experiment, record.seed, outcome, seconds=0, jobs=1).curves
        actual_losses = curves[0]["loss"] if curves else []
    except _StopTrainingError as stop:
        actual_losses = stop.losses
    if len(actual_losses) < len(expected_losses):
        return "the experiment trains for fewer steps than the record says"

    for index, expected in enumerate(expected_losses):
        actual = actual_losses[index]
        if math.isfinite(expected) and not _is_within_factor(actual, expected, 1 + TOLERANCE):
            return _describe_mismatch(f"the loss at step {index + 1}", actual, expected)
    return ""


def _check_full_run(record: Record, experiment: Experiment) -> str:
    """Compare the first score, which is every experiment's main error, and the last loss.

    If either repeats to five digits then the run has not drifted, and every value must agree.
    """
    outcome = experiment.run(record.seed)
    new_record = Record.from_outcome(experiment, record.seed, outcome, seconds=0, jobs=1)
    actual_values = _collect_values(new_record)
    expected_values = _collect_values(record)

    def find_mismatch(name: str, factor: float) -> str:
        actual = actual_values.get(name, math.inf)
        expected = expected_values.get(name, math.inf)
        if _is_within_factor(actual, expected, factor):
            return ""
        return _describe_mismatch(name, actual, expected)

    main_score = next(iter(actual_values))
    factors = {main_score: SCORE_FACTOR}
    if new_record.curves:
        factors[_LAST_LOSS] = LOSS_FACTOR
    has_drifted = all(find_mismatch(name, _NO_DRIFT_FACTOR) for name in factors)
    if not has_drifted and not new_record.diverged:
        factors = dict.fromkeys(expected_values, 1 + TOLERANCE)

    for name, factor in factors.items():
        if mismatch := find_mismatch(name, factor):
            return mismatch
    return ""


def _collect_values(record: Record) -> dict[str, float]:
    """Return the scores other than timings, and the losses, under their names in a message."""
    values = {name: score for name, score in record.scores.items() if "seconds" not in name}
    for phase, curve in enumerate(record.curves, start=1):
        for step, loss in zip(curve["step"], curve["loss"], strict=True):
            values[f"the loss at step {step} of phase {phase}"] = loss
            values[_LAST_LOSS] = loss
    return values


def _is_within_factor(actual: float, expected: float, factor: float) -> bool:
    if math.isnan(actual) and math.isnan(expected):
        return True
    return math.isclose(actual, expected, rel_tol=1 - 1 / factor, abs_tol=1e-12)


def _describe_mismatch(name: str, actual: float, expected: float) -> str:
    return f"{name} is {actual:.6g}, and the record says {expected:.6g}"
