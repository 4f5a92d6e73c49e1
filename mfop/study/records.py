"""A run's outcome, and its record: a few kB of JSON with its settings, results and environment."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from mfop.data.cache import compute_digest
from mfop.data.files import replace_atomically
from mfop.study.environment import describe_environment
from mfop.study.migration import migrate_format_1_settings
from mfop.study.settings import Settings, format_run_name, serialize_settings
from mfop.training.loop import History

FORMAT_VERSION = 2
EXACT_STEP_COUNT = 5  # a curve starts with this many single steps, which `verify` repeats
_WINDOW_COUNT = 30


@dataclass(frozen=True)
class Outcome:
    """What an experiment's `run` returns.

    Parameters
    ----------
    scores : mapping of str to float
        The errors, or other figures, by name.
    histories : sequence of History, default ()
        The result of each call of `train`, in order.
    model : Model, optional
        A fitted model to keep in the cache. Records do not hold it.
    series : mapping of str to sequence of float, optional
        Short lists of numbers to record, such as a curve for a figure.
    continues : Record, optional
        The record of a run that this one trained further. Its loss curves come first.

    Examples
    --------
    >>> mfop.study.Outcome({"mse": 0.25}, series={"errors": [0.5, -0.5]}).scores
    {'mse': 0.25}
    """

    scores: Mapping[str, float]
    histories: Sequence[History] = ()
    model: Any = None
    series: Mapping[str, Sequence[float]] = field(default_factory=dict)
    continues: "Record | None" = None


@dataclass(frozen=True)
class Record:
    """One seed of one experiment, as `run` and `recorded` return it.

    Attributes
    ----------
    settings : dict
        Every field that the experiment had when it ran, defaulted or not.
    seed : int
        The run's seed.
    scores : dict of str to float
        A score that is not finite is NaN here, and null in the file.
    diverged : bool
        Whether any call of `train` diverged.
    curves : list of dict
        For each call of `train`: the mean `loss` up to each `step`, and its `seconds`.
    series : dict of str to list of float
        The outcome's series.
    seconds : float
        The run's wall time.
    environment : dict
        The hardware, the package versions and the commit.
    checksum : str
        A digest of the other fields.
    format : int
        The version of the file format.
    """

    settings: Settings
    seed: int
    scores: dict[str, float]
    diverged: bool
    curves: list[dict[str, Any]]
    series: dict[str, list[float]]
    seconds: float
    environment: dict[str, Any]
    checksum: str = ""
    format: int = FORMAT_VERSION

    @classmethod
    def from_outcome(
        cls, experiment: object, seed: int, outcome: Outcome, seconds: float, jobs: int | None
    ) -> "Record":
        curves = [_downsample_history(history) for history in outcome.histories]
        diverged = any(history.diverged for history in outcome.histories)
        if outcome.continues is not None:
            curves = outcome.continues.curves + curves
            diverged = diverged or outcome.continues.diverged

        series = {}
        for name, values in outcome.series.items():
            series[name] = [_round_value(value) for value in values]

        record = cls(
            settings=serialize_settings(experiment),
            seed=seed,
            scores={name: _round_value(score) for name, score in outcome.scores.items()},
            diverged=diverged,
            curves=curves,
            series=series,
            seconds=_round_value(seconds),
            environment={**describe_environment(), "jobs": jobs},
        )
        return replace(record, checksum=record.compute_checksum())

    @classmethod
    def read(cls, path: Path) -> "Record":
        """Read a record of any released format, and migrate it in memory."""
        return migrate_record(read_unmigrated_record(path))

    def write(self, path: Path) -> None:
        write_json(path, vars(self))

    @property
    def name(self) -> str:
        return format_run_name(self.settings, self.seed)

    @property
    def training_seconds(self) -> float:
        return sum(curve["seconds"] for curve in self.curves)

    def compute_checksum(self) -> str:
        return compute_digest({**vars(self), "checksum": ""})


def read_unmigrated_record(path: Path) -> Record:
    """Read a record in the format of its file, which its checksum and file name refer to."""
    try:
        fields = json.loads(path.read_text("utf-8"))
        if fields["format"] > FORMAT_VERSION:
            raise ValueError(f"its format {fields['format']} needs a later version of mfop")
        record = Record(**fields)
        _replace_null_with_nan(record)
        return record
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"cannot read the run record {path}: {error}") from error


def migrate_record(record: Record) -> Record:
    """Return `record` in the current format. Its checksum is valid only if it was valid before."""
    if record.format == FORMAT_VERSION:
        return record
    settings = migrate_format_1_settings(record.settings)
    migrated = replace(record, settings=settings, format=FORMAT_VERSION)
    if record.checksum != record.compute_checksum():
        return migrated
    return replace(migrated, checksum=migrated.compute_checksum())


def write_json(path: Path, fields: Mapping[str, Any]) -> None:
    """Write strict JSON atomically, with one line for each field so that diffs stay short."""
    text = json.dumps(fields, default=float)
    strict_fields = json.loads(text, parse_constant=lambda _: None)
    lines = [f" {json.dumps(name)}: {json.dumps(value)}" for name, value in strict_fields.items()]
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


def _downsample_history(history: History) -> dict[str, Any]:
    """Average the losses over windows whose lengths grow geometrically."""
    exact_steps = range(1, min(EXACT_STEP_COUNT, history.steps) + 1)
    spaced_steps = np.geomspace(1, history.steps, _WINDOW_COUNT).round().astype(int).tolist()
    window_ends = sorted({*exact_steps, *spaced_steps})
    losses = []
    for start, end in pairwise([0, *window_ends]):
        mean_loss = sum(history.losses[start:end]) / (end - start)
        losses.append(_round_value(mean_loss))
    return {"step": window_ends, "loss": losses, "seconds": _round_value(history.seconds)}


def _round_value(value: float) -> float:
    if not math.isfinite(value):
        return math.nan
    return float(f"{value:.6g}")


def _replace_null_with_nan(record: Record) -> None:
    for name, score in record.scores.items():
        if score is None:
            record.scores[name] = math.nan
    loss_lists = [curve["loss"] for curve in record.curves]
    for values in [*record.series.values(), *loss_lists]:
        values[:] = [math.nan if value is None else value for value in values]
