"""A results directory: the lookup of an experiment's records, and the benchmarks' figures."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from mfop.project import get_book_root
from mfop.study.defaults import InitialDefaults, read_defaults_text
from mfop.study.environment import describe_environment
from mfop.study.experiment import Experiment
from mfop.study.records import Record, migrate_record, read_unmigrated_record, write_json
from mfop.study.settings import SettingsEncoder, format_settings_key


def get_results_directory() -> Path:
    """Return the directory of the committed records."""
    return get_book_root() / "book" / "results"


def recorded(experiment: Experiment, results: Path | None = None) -> list[Record]:
    """Read the records of `experiment`. Nothing is run.

    Parameters
    ----------
    experiment : Experiment
        Its settings select the records, from every profile.
    results : pathlib.Path, optional
        The directory of records. The default is the book's.

    Returns
    -------
    list of Record
        Ordered by seed, and empty if there are none.

    Raises
    ------
    ValueError
        If one of its records cannot be read.

    Examples
    --------
    >>> from mfop.papers.flame.experiments import HoldOutExperiment
    >>> experiment = HoldOutExperiment("methane case II", "trend", steps=0)
    >>> [record.seed for record in mfop.study.recorded(experiment)]
    [0, 1, 2, 3, 4]
    """
    (paths,) = find_record_paths([experiment], results or get_results_directory())
    records_by_seed = {record.seed: record for record in map(Record.read, paths)}
    return [records_by_seed[seed] for seed in sorted(records_by_seed)]


def find_record_paths(
    experiments: Iterable[Experiment], results_directory: Path
) -> list[list[Path]]:
    """Return the sorted paths of each experiment's records, from all profiles.

    A record matches if its settings, migrated and completed with the fields that were added since
    it was written, equal the experiment's.
    """
    # Both are read on every call, so the result is never stale.
    listings = {directory: os.listdir(directory) for directory in results_directory.glob("*/")}
    builtin_directory = get_results_directory()
    defaults_text = read_defaults_text(builtin_directory)
    if results_directory != builtin_directory:
        defaults_text += read_defaults_text(results_directory)

    experiment_paths = []
    for experiment in experiments:
        encoder = SettingsEncoder()
        settings = encoder.serialize_value(experiment)
        key = format_settings_key(settings)
        types = tuple(encoder.types)
        index = _get_record_index(
            settings["type"], types, builtin_directory, results_directory.absolute(), defaults_text
        )
        paths = []
        for directory in sorted(listings):
            file_names = index.group_file_names(directory, listings[directory]).get(key, [])
            paths += [directory / file_name for file_name in sorted(file_names)]
        experiment_paths.append(paths)
    return experiment_paths


def save_benchmark(name: str, figures: Mapping[str, Any]) -> None:
    """Write a benchmark's `figures` and environment, for the book's pages to read."""
    write_json(_get_benchmark_path(name), {**figures, "environment": describe_environment()})


def load_benchmark(name: str) -> dict[str, Any]:
    """Read what `save_benchmark` wrote."""
    return json.loads(_get_benchmark_path(name).read_text("utf-8"))


def _get_benchmark_path(name: str) -> Path:
    return get_results_directory() / "benchmarks" / f"{name}.json"


class _RecordIndex:
    """Groups the record files of one experiment type by the settings key that they match.

    A file's name is a digest of its stored settings, so the groups depend only on the listing.
    """

    def __init__(self, type_tag: str, defaults: InitialDefaults) -> None:
        self._prefix = f"{type_tag}-"
        self._defaults = defaults
        self._current_keys: dict[str, str] = {}  # by stored key
        self._listings: dict[Path, list[str]] = {}
        self._groups: dict[Path, dict[str, list[str]]] = {}

    def group_file_names(self, directory: Path, listing: list[str]) -> dict[str, list[str]]:
        if self._listings.get(directory) == listing:
            return self._groups[directory]

        groups = defaultdict(list)
        is_complete = True
        for file_name in listing:
            if not file_name.startswith(self._prefix) or not file_name.endswith(".json"):
                continue
            stored_key = file_name.rpartition("-seed")[0]
            groups[stored_key].append(file_name)
            if stored_key not in self._current_keys:
                self._add_record(directory / file_name)
            current_key = self._current_keys.get(stored_key)
            if current_key is None:
                is_complete = False  # read the damaged file again at the next lookup
            elif current_key != stored_key:
                groups[current_key].append(file_name)

        if is_complete:
            self._groups[directory] = groups
            self._listings[directory] = listing
        return groups

    def _add_record(self, path: Path) -> None:
        try:
            record = read_unmigrated_record(path)
        except (ValueError, OSError):
            return  # `verify` reports a damaged file; it must not block other experiments
        settings = self._defaults.complete_settings(migrate_record(record).settings)
        self._current_keys[format_settings_key(record.settings)] = format_settings_key(settings)


@lru_cache(maxsize=128)
def _get_record_index(
    type_tag: str,
    types: tuple[type, ...],
    builtin_directory: Path,
    user_directory: Path,
    defaults_text: str,
) -> _RecordIndex:
    """`defaults_text` is only part of the cache key: an edit of defaults.json gives a new index."""
    return _RecordIndex(type_tag, InitialDefaults(types, builtin_directory, user_directory))
