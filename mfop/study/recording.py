"""Writing the missing records of a table, from runs on this machine or on a cluster."""

from collections.abc import Iterable
from pathlib import Path

from mfop.data.names import validate_choice
from mfop.study.profiles import PROFILES
from mfop.study.results import find_record_paths, get_results_directory
from mfop.study.rows import Row
from mfop.study.runs import Task, run_locally


def record(
    rows: Iterable[Row],
    profile: str,
    *,
    results: Path | None = None,
    seeds: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> list[Path]:
    """Run what `rows` lack, and write each record to `results/profile` as its run ends.

    Runs start in order of seed, so that an interrupted sweep leaves paired runs.

    Parameters
    ----------
    rows : iterable of Row
        The experiments, with their numbers of seeds.
    profile : {"smoke", "laptop", "reference", "paper"}
        The subdirectory to write to.
    results : pathlib.Path, optional
        The directory of records. The default is the book's.
    seeds : int, optional
        The number of seeds, in place of each row's own.
    jobs : int, optional
        The number of concurrent runs on this machine, as for `sweep`.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then execute the runs.

    Returns
    -------
    list of pathlib.Path
        The files that were written.

    Raises
    ------
    ValueError
        If `profile` is unknown, or both `jobs` and `scheduler` are given.

    Examples
    --------
    >>> from pathlib import Path
    >>> from mfop.papers.flame.experiments import HoldOutExperiment
    >>> experiment = HoldOutExperiment("methane case II", "trend", steps=0)
    >>> rows = [mfop.study.Row("Trend alone", experiment, seeds=2)]
    >>> len(mfop.study.record(rows, "smoke", results=Path("results"), jobs=1))
    2
    """
    validate_choice("profile", profile, PROFILES)
    if jobs and scheduler is not None:
        raise ValueError(
            "Expected jobs or a scheduler, got both. A cluster's workers set its size."
        )
    profile_directory = (results or get_results_directory()) / profile
    tasks = _find_missing_tasks(rows, profile_directory, seeds)
    if not tasks:
        return []

    if scheduler is None:
        new_records = run_locally(tasks, jobs)
    else:
        from mfop.study.cluster import run_on_cluster  # Dask is an extra, and slow to import

        new_records = run_on_cluster(tasks, scheduler)

    written_paths = []
    for new_record in new_records:
        path = profile_directory / f"{new_record.name}.json"
        new_record.write(path)
        written_paths.append(path)
    return written_paths


def _find_missing_tasks(
    rows: Iterable[Row], profile_directory: Path, seed_count: int | None
) -> list[Task]:
    """Return the tasks with no record in `profile_directory`, each once, ordered by seed."""
    rows = list(rows)
    row_paths = find_record_paths([row.experiment for row in rows], profile_directory.parent)
    tasks = []
    for row, paths in zip(rows, row_paths, strict=True):
        file_names = [path.name for path in paths if path.parent == profile_directory]
        for seed in range(seed_count or row.seeds):
            if not any(name.endswith(f"-seed{seed}.json") for name in file_names):
                tasks.append(Task(row.experiment, seed))
    return sorted(dict.fromkeys(tasks), key=lambda task: task.seed)
