"""Runs on a Dask cluster. Workers receive experiments and return records; no files are shared."""

import platform
import sys
import traceback
from collections.abc import Iterator, Sequence
from functools import partial

from distributed import Client, Future, as_completed
from tqdm import tqdm

from mfop.data.cache import PACKAGE_DIRECTORY, compute_source_digest
from mfop.study.records import Record
from mfop.study.run_cache import get_run_path
from mfop.study.runs import Task, run_task

CONNECT_TIMEOUT_SECONDS = 5


def run_on_cluster(tasks: Sequence[Task], scheduler: str) -> Iterator[Record]:
    """Yield the records of `tasks` in order of completion. Dask reassigns a dead worker's tasks."""
    with _connect_client(scheduler) as client:
        if not client.nthreads():
            print(f"Waiting for workers to join {scheduler}.", file=sys.stderr)

        source_digest = _compute_package_digest()
        futures = []
        for index, task in enumerate(tasks):
            # The partial keeps Dask from traversing the experiment's fields.
            call = partial(_run_on_worker, task, source_digest)
            futures.append(client.submit(call, pure=False, priority=-index))

        completed_futures = as_completed(futures, loop=client.loop)
        for future in tqdm(completed_futures, total=len(tasks), unit="run", disable=None):
            yield _get_record(future)


def _connect_client(scheduler: str) -> Client:
    try:
        return Client(scheduler, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"Expected a Dask scheduler at {scheduler!r}, got: {error}. Start one with "
            "`dask scheduler`, and pass the address that it prints."
        ) from None


def _compute_package_digest() -> str:
    # The pattern excludes _book, which only a wheel has.
    return compute_source_digest(*sorted(PACKAGE_DIRECTORY.glob("[a-z]*/")))


def _run_on_worker(task: Task, source_digest: str) -> Record | Exception:
    """Return the run's own exception as a value, which separates it from a cluster failure."""
    if _compute_package_digest() != source_digest:
        return ValueError(
            f"Expected workers with this mfop's source, got another in {PACKAGE_DIRECTORY} on "
            f"{platform.node()}. Install the same commit there, and restart its workers."
        )
    try:
        return run_task(task, get_run_path(task.experiment, task.seed), job_count=None).record
    except Exception as error:
        error.add_note(f"On the worker {platform.node()}:\n{traceback.format_exc()}")
        return error


def _get_record(future: Future) -> Record:
    try:
        result = future.result()
    except Exception as error:
        raise ValueError(
            f"The cluster could not complete a run: {error!r}. Check that the scheduler is "
            "running, and that it and the workers have this mfop and enough memory. "
            "Finished records are kept."
        ) from error
    if isinstance(result, Exception):
        raise result
    return result
