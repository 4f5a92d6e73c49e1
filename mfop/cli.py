"""The commands: `mfop book`, `mfop run`, `mfop record` and `mfop verify`.

Each command imports what it needs after validating its options, so that help and usage errors do
not wait for torch.
"""

import io
import os
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from mfop import __version__
from mfop.data.names import validate_choice
from mfop.project import PROFILES

if TYPE_CHECKING:
    from mfop.study import Record, Row

PAPERS = ("flow", "equations", "flame")
BUILD_DIRECTORY = Path("_build")


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Row labels and paths can have characters that the locale's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    options = _create_parser().parse_args(arguments)
    try:
        with _enable_safe_path():
            options.handler(options)
    except (ValueError, OSError) as error:
        sys.exit(f"mfop: {error}")
    except KeyboardInterrupt:
        sys.exit("mfop: interrupted. Run the same command again to resume.")


def _handle_book(options: Namespace) -> None:
    default_directory = BUILD_DIRECTORY
    if options.only:
        default_directory = BUILD_DIRECTORY / "partial"
    _build_pages(options.out or default_directory, options.profile, options.only, {})


def _handle_run(options: Namespace) -> None:
    name_counts = Counter(name for name, _ in options.parameters)
    for name, count in name_counts.items():
        if count > 1:
            raise ValueError(f"Expected each parameter once, got {name!r} {count} times.")
    arguments = dict(options.parameters)
    profile = arguments.pop("profile", options.profile)
    validate_choice("profile", profile, PROFILES)

    with _require_extra("book"):
        from mfop.book.build import read_parameter_names

    output_directory = options.out or _find_unused_directory(options.chapter)
    if "results" in read_parameter_names(options.chapter):
        arguments.setdefault("results", str(output_directory / "results"))
    _build_pages(output_directory, profile, [options.chapter], arguments)


def _handle_record(options: Namespace) -> None:
    tables = _load_tables(options.tables or PAPERS, options.profile)
    tables = {name: _filter_rows(table, options.rows) for name, table in tables.items()}
    rows = [row for table in tables.values() for row in table]
    if not rows:
        raise ValueError(f"No row's label matches {options.rows!r}; see them with --list.")
    if options.list:
        _print_tables(tables, options.results, options.seeds)
        return
    if options.scheduler is not None:
        with _require_extra("cluster"):
            import_module("distributed")

    from mfop.study import record

    record_paths = record(
        rows,
        options.profile,
        results=options.results,
        seeds=options.seeds,
        jobs=options.jobs,
        scheduler=options.scheduler,
    )
    if record_paths:
        print(f"New records in {record_paths[0].parent}: {len(record_paths)}")
    else:
        print("None is missing.")


def _handle_verify(options: Namespace) -> None:
    from mfop.study import verify

    rows = []
    for profile in PROFILES:
        for table in _load_tables(PAPERS, profile).values():
            rows += table
    findings = verify(
        rows,
        results=options.results,
        sample=options.sample,
        retrain=options.retrain,
        seed=options.seed,
        affordable=partial(_is_affordable, options.work),
    )
    pass_counts = Counter[str]()
    failure_count = 0
    for finding in findings:
        if finding.fault:
            failure_count += 1
        else:
            pass_counts[finding.check] += 1
        if finding.fault or finding.check != "consistency":
            print(f"{finding.path.name}, {finding.check}: {finding.fault or 'agrees'}", flush=True)
    if pass_counts:
        print("Passed:", ", ".join(f"{check} {count}" for check, count in pass_counts.items()))
    if failure_count > 0:
        raise ValueError(f"Failed checks: {failure_count}.")
    if not pass_counts:
        raise ValueError("Found no records; --results takes the directory that holds reference/.")


def _build_pages(
    output_directory: Path, profile: str, chapters: Sequence[str], arguments: dict[str, str]
) -> None:
    with _require_extra("book"):
        from mfop.book.build import build_book

    page = build_book(output_directory, profile=profile, chapters=chapters, arguments=arguments)
    print(f"Open {page.as_uri()}")


def _find_unused_directory(chapter: str) -> Path:
    """Return the first of CHAPTER, CHAPTER-2, ... that holds no earlier report."""
    directory = BUILD_DIRECTORY / chapter
    run_number = 1
    while any(directory.glob("*/*")):
        run_number += 1
        directory = BUILD_DIRECTORY / f"{chapter}-{run_number}"
    return directory


def _load_tables(names: Sequence[str], profile: str) -> dict[str, list["Row"]]:
    """Return the tables named as PAPER/TABLE, and every table of the papers named as PAPER."""
    selected_tables = {}
    for name in names:
        paper, _, table_name = name.partition("/")
        validate_choice("paper", paper, PAPERS)
        tables = import_module(f"mfop.papers.{paper}.experiments").build_tables(profile)
        if table_name:
            validate_choice("table", table_name, tables)
            tables = {table_name: tables[table_name]}
        for table_name, table in tables.items():
            selected_tables[f"{paper}/{table_name}"] = table
    return selected_tables


def _filter_rows(rows: Sequence["Row"], pattern: str) -> list["Row"]:
    return [row for row in rows if pattern in row.label or fnmatchcase(row.label, pattern)]


def _print_tables(
    tables: dict[str, list["Row"]], results_directory: Path | None, seed_count: int | None
) -> None:
    from mfop.study import recorded

    for name, table in tables.items():
        for row in table:
            record_count = len(recorded(row.experiment, results_directory))
            expected_count = seed_count or row.seeds
            print(f"{name}  {row.label}  ({record_count} of {expected_count} seeds recorded)")


def _is_affordable(max_core_seconds: int, record: "Record", is_retrained: bool) -> bool:
    from mfop.papers.flow.work import estimate_core_seconds

    data_seconds, training_seconds = estimate_core_seconds(record)
    if is_retrained:
        return data_seconds + training_seconds <= max_core_seconds
    return data_seconds <= max_core_seconds


@contextmanager
def _require_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ValueError(
            f"This command needs {error.name}, which is not installed. Install mfop with its "
            f'{extra} extra: pip install ".[{extra}]" in the checkout.'
        ) from None


@contextmanager
def _enable_safe_path() -> Iterator[None]:
    """Keep the working directory off the sys.path of joblib's worker processes."""
    previous_value = os.environ.get("PYTHONSAFEPATH")
    os.environ["PYTHONSAFEPATH"] = "1"
    try:
        yield
    finally:
        if previous_value is None:
            del os.environ["PYTHONSAFEPATH"]
        else:
            os.environ["PYTHONSAFEPATH"] = previous_value


def _parse_count(text: str, minimum: int = 0) -> int:
    if not text.isdecimal() or int(text) < minimum:
        raise ArgumentTypeError(f"expected an integer of at least {minimum}, got {text!r}")
    return int(text)


def _create_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="mfop", description="Learning physics from little data.")
    parser.add_argument("--version", action="version", version=f"mfop {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(
        name: str, handler: Callable[[Namespace], None], summary: str
    ) -> ArgumentParser:
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(handler=handler)
        return subparser

    summary = "Execute the chapters and render the book."
    _add_book_options(add_command("book", _handle_book, summary))
    summary = "Run one chapter with your own parameters, and write an HTML report."
    _add_run_options(add_command("run", _handle_run, summary))
    summary = "Run the missing rows of the papers' tables, and write a record of each run."
    _add_record_options(add_command("record", _handle_record, summary))
    summary = "Check the records for consistency and against fresh runs."
    _add_verify_options(add_command("verify", _handle_verify, summary))
    return parser


def _add_profile_option(parser: ArgumentParser, default: str) -> None:
    parser.add_argument("--profile", choices=PROFILES, default=default, help=f"default: {default}")


def _add_build_options(parser: ArgumentParser) -> None:
    _add_profile_option(parser, "laptop")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write the pages to DIR/html")


def _add_results_option(parser: ArgumentParser) -> None:
    parser.add_argument("--results", type=Path, metavar="DIR", help="default: the book's records")


def _add_book_options(parser: ArgumentParser) -> None:
    _add_build_options(parser)
    parser.add_argument(
        "--only", nargs="+", default=[], metavar="CHAPTER", help="build only these pages"
    )


def _add_run_options(parser: ArgumentParser) -> None:
    _add_build_options(parser)
    parser.add_argument("chapter", metavar="CHAPTER")
    parser.add_argument(
        "-p",
        dest="parameters",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="set one of the chapter's parameters; repeat for more",
    )


def _add_record_options(parser: ArgumentParser) -> None:
    _add_profile_option(parser, "reference")
    _add_results_option(parser)
    add_option = parser.add_argument
    add_count_option = partial(add_option, type=partial(_parse_count, minimum=1), metavar="N")
    add_option("tables", nargs="*", metavar="TABLE", help=f"PAPER/TABLE, or one of {PAPERS}")
    add_option("--rows", default="", metavar="PATTERN", help="part of a row's label, or a glob")
    add_count_option("--seeds", help="default: each row's own seed count")
    add_count_option("--jobs", help="parallel runs; default: one per core")
    add_option("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    add_option("--list", action="store_true", help="list the rows, and run nothing")


def _add_verify_options(parser: ArgumentParser) -> None:
    _add_results_option(parser)
    add_count_option = partial(parser.add_argument, type=_parse_count, metavar="N")
    add_count_option("--sample", default=6, help="rerun the first steps of N records")
    add_count_option("--retrain", default=3, help="retrain N records in full")
    add_count_option("--work", default=300, metavar="S", help="maximum core-seconds per rerun")
    parser.add_argument("--seed", type=int, default=0, help="selects the records to rerun")
