"""Running experiments: cached, in parallel, and resumable from checkpoints."""

import itertools
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from joblib import Parallel, cpu_count, delayed
from joblib.externals.loky import get_reusable_executor
from tqdm import tqdm

from mfop.data.arrays import validate_integer
from mfop.data.cache import acquire_write_lock
from mfop.models.loading import load
from mfop.study.experiment import Experiment, call_experiment
from mfop.study.records import Record
from mfop.study.run_cache import get_run_path
from mfop.training.callbacks import Callbacks
from mfop.training.devices import choose_device, use_thread_stream

# The number of concurrent runs, which qualifies a record's timings. It is not a parameter because
# it must also reach the `run` calls inside an experiment, whose signature is `run(seed)`.
_job_count: ContextVar[int | None] = ContextVar("job_count", default=1)


@dataclass(frozen=True)
class Task:
    """One seed of one experiment."""

    experiment: Experiment
    seed: int


@dataclass(frozen=True)
class Run:
    """A finished run in the cache: its record, and its model if the experiment returned one."""

    record: Record
    path: Path

    @property
    def scores(self) -> dict[str, float]:
        return self.record.scores

    @cached_property
    def model(self) -> Any:
        return load(self.path.with_suffix(".model"))


def run(
    experiment: Experiment,
    seed: int = 0,
    *,
    on_progress: Callable[[list[float]], None] | None = None,
) -> Run:
    """Run `experiment` unless the cache has it. One experiment may call this on another.

    Parameters
    ----------
    experiment : Experiment
        What to run.
    seed : int, default 0
        Passed to the experiment's `run`.
    on_progress : callable, optional
        Receives the losses after each step. With it, the experiment first runs outside the cache,
        until this callback raises to stop it.

    Returns
    -------
    Run
        Its `record`, its `scores`, and its `model` if the experiment returned one.

    Raises
    ------
    ValueError
        If `seed` is not an integer of zero or more.

    Examples
    --------
    >>> from mfop.papers.flame.experiments import HoldOutExperiment
    >>> experiment = HoldOutExperiment("methane case II", "trend", steps=0)
    >>> round(mfop.study.run(experiment, seed=0).scores["error"], 1)
    0.2
    """
    seed = validate_integer(seed, "seed", 0)
    if on_progress:  # the caller observes the training steps, so a cached run is no substitute
        call_experiment(experiment, seed, Callbacks(on_progress))
    return run_task(Task(experiment, seed), get_run_path(experiment, seed), _job_count.get())


def sweep(
    experiments: Iterable[Experiment], seeds: Iterable[int] = (0,), *, jobs: int | None = None
) -> list[Run]:
    """Run every experiment at every seed, in parallel, except those that the cache has.

    Parameters
    ----------
    experiments : iterable of Experiment
        What to run.
    seeds : iterable of int, default (0,)
        The seeds of each.
    jobs : int, optional
        The number of concurrent runs. The default is one for each core, or one on a GPU.

    Returns
    -------
    list of Run
        By experiment, and then by seed.

    Raises
    ------
    ValueError
        If a seed is not an integer of zero or more.

    Examples
    --------
    >>> from mfop.papers.flame.experiments import HoldOutExperiment
    >>> experiment = HoldOutExperiment("methane case II", "trend", steps=0)
    >>> [run.record.seed for run in mfop.study.sweep([experiment], seeds=[0, 1], jobs=1)]
    [0, 1]
    """
    seeds = [validate_integer(seed, "seed", 0) for seed in seeds]
    tasks = [Task(experiment, seed) for experiment in experiments for seed in seeds]
    paths = [get_run_path(task.experiment, task.seed) for task in tasks]
    finished_runs = _run_in_parallel(dict(zip(paths, tasks, strict=True)), jobs)
    runs_by_path = {finished_run.path: finished_run for finished_run in finished_runs}
    return [runs_by_path[path] for path in paths]


def run_locally(tasks: Sequence[Task], job_count: int | None) -> Iterator[Record]:
    """Yield the records of `tasks` in order of completion."""
    tasks_by_path = {get_run_path(task.experiment, task.seed): task for task in tasks}
    for finished_run in _run_in_parallel(tasks_by_path, job_count):
        yield finished_run.record


def run_task(task: Task, path: Path, job_count: int | None) -> Run:
    """Run `task` unless its cache entry `path` exists. `job_count` is None if it is unknown."""
    token = _job_count.set(job_count)
    try:
        with acquire_write_lock(path):
            if not path.exists():
                _execute_task(task, path, job_count)
    finally:
        _job_count.reset(token)
    return Run(Record.read(path), path)


def _execute_task(task: Task, path: Path, job_count: int | None) -> None:
    checkpoint_directory = path.with_suffix(".checkpoints")
    checkpoint_paths = (checkpoint_directory / f"phase-{index}.pt" for index in itertools.count())
    callbacks = Callbacks(get_checkpoint_path=checkpoint_paths.__next__)

    start_time = time.perf_counter()
    with use_thread_stream(choose_device()):
        outcome = call_experiment(task.experiment, task.seed, callbacks)
    seconds = time.perf_counter() - start_time

    if outcome.model is not None:
        outcome.model.save(path.with_suffix(".model"))
    # The record is written last, as it marks the entry as complete.
    Record.from_outcome(task.experiment, task.seed, outcome, seconds, job_count).write(path)
    shutil.rmtree(checkpoint_directory, ignore_errors=True)


def _run_in_parallel(tasks_by_path: dict[Path, Task], job_count: int | None) -> Iterator[Run]:
    """Workers are processes on a CPU. On a GPU they are threads, and by default one.

    The caller computes the cache paths, as a worker process has no source for a notebook's class.
    """
    pending_tasks = {}
    for path, task in tasks_by_path.items():
        if path.exists():
            yield Run(Record.read(path), path)
        else:
            pending_tasks[path] = task
    if not pending_tasks:
        return

    if torch.cuda.is_available():
        worker_kind = "threads"
        default_job_count = 1
    else:
        worker_kind = "processes"
        default_job_count = cpu_count(only_physical_cores=True)
    job_count = min(job_count or default_job_count, len(pending_tasks))

    pool = Parallel(job_count, prefer=worker_kind, return_as="generator_unordered", batch_size=1)
    calls = (delayed(run_task)(task, path, job_count) for path, task in pending_tasks.items())
    yield from tqdm(pool(calls), total=len(pending_tasks), unit="run", disable=None, leave=False)
    if job_count > 1 and worker_kind == "processes":
        # Idle workers would hold their memory until this process exits.
        get_reusable_executor(reuse=True).shutdown()
