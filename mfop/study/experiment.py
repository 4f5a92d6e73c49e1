"""The experiment protocol."""

import inspect
from typing import Any, Protocol

from mfop.study.records import Outcome
from mfop.training.callbacks import Callbacks


class UnavailableError(ValueError):
    """An experiment needs a data set that is not on this machine."""


class Experiment(Protocol):
    """A frozen dataclass whose fields, with the seed, determine its outcome.

    Records identify it by the class attribute `type_tag`, or by its class name if it has none.

    Its method `run(seed)` returns an `Outcome`. If `run` also takes `callbacks` and passes them to
    its fit, an interrupted run resumes from a checkpoint.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> @dataclass(frozen=True)
    ... class EstimateMean:
    ...     sample_count: int
    ...
    ...     def run(self, seed):
    ...         samples = np.random.default_rng(seed).normal(size=self.sample_count)
    ...         return mfop.study.Outcome({"error": abs(samples.mean())})
    >>> print(EstimateMean(10_000).run(seed=0).scores["error"] < 0.05)
    True
    """

    def run(self, seed: int) -> Outcome: ...


def call_experiment(experiment: Experiment, seed: int, callbacks: Callbacks) -> Outcome:
    """Call `experiment.run`, with `callbacks` if it has that optional parameter."""
    method: Any = experiment.run
    if "callbacks" in inspect.signature(method).parameters:
        return method(seed, callbacks=callbacks)
    return method(seed)
