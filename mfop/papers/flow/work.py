"""A run's CPU cost, estimated from its settings, since its recorded time may be a GPU's."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from mfop.study import Record

_CASE_SECONDS = 0.25  # to simulate and store one case at 128²
_STEP_SECONDS = 0.025  # of the slower tuned recipes; the other papers' steps are shorter
_MEMORY_LIMIT_MEGABYTES = 2000  # a run whose step needs more is never rerun
# The points in a row of a tuned batch. The paper's batch, a whole case, costs 25 such steps.
_TUNED_POINT_COUNTS = {"mixed": 16, "shared": 512, "case": 1 / 25}


class CoreSeconds(NamedTuple):
    """The core-seconds to simulate a run's data, and to train on it."""

    simulation: float
    training: float


def estimate_core_seconds(record: Record) -> CoreSeconds:
    """Estimate the cost of repeating `record`, to within a factor of about two."""
    if record.scores.get("megabytes", 0) > _MEMORY_LIMIT_MEGABYTES:
        return CoreSeconds(simulation=0.0, training=math.inf)

    step_count = 0
    equivalent_case_counts = []  # in cases at 128²
    batch_size_ratios = []  # relative to the tuned batch
    for settings in _walk_settings(record.settings):
        step_count += settings.get("steps") or 0
        if settings.get("type") == "Flow":
            held_out_count = settings["validation_cases"] + settings["test_cases"]
            case_count = settings["high_cases"] + held_out_count
            equivalent_case_counts.append(case_count * (settings["resolution"] / 128) ** 3)
        if settings.get("type") == "Batching":
            batch_size_ratios.append(settings["points"] / _TUNED_POINT_COUNTS[settings["kind"]])

    return CoreSeconds(
        simulation=_CASE_SECONDS * max(equivalent_case_counts, default=0),
        training=_STEP_SECONDS * max(batch_size_ratios, default=1) * step_count,
    )


def _walk_settings(settings: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield `settings`, and the settings of each dataclass nested in it."""
    yield settings
    for value in settings.values():
        if isinstance(value, dict):
            yield from _walk_settings(value)
