"""Atomic writes, uniform read errors, and checks of free memory and disk space."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil


class InsufficientResourcesError(ValueError):
    """A task needs more memory or disk space than is free."""


@contextmanager
def replace_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and move it there only if the block succeeds."""
    target = Path(path).expanduser()
    target.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_files(target)
    temporary = target.with_name(f".{target.name}.{os.getpid()}-{uuid.uuid4().hex[:8]}.partial")
    try:
        yield temporary
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def _remove_abandoned_files(target: Path) -> None:
    """Delete the temporary files for `target` whose writer is no longer running."""
    pattern = re.compile(rf"\.{re.escape(target.name)}\.(?:(?P<pid>\d{{1,9}})-)?\w+\.partial")
    for match in map(pattern.fullmatch, os.listdir(target.parent)):
        if match and not (match["pid"] and psutil.pid_exists(int(match["pid"]))):
            (target.parent / match[0]).unlink(missing_ok=True)


def validate_file(path: str | os.PathLike[str]) -> Path:
    """Return `path` with `~` expanded, if it is a file that is not empty."""
    file = Path(path).expanduser()
    if not file.is_file() or not file.stat().st_size:
        raise ValueError(f"expected a file with data at {file.absolute()}, and there is none")
    return file


@contextmanager
def translate_read_errors(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield the file's path, and convert any exception of its parser to a ValueError."""
    file = validate_file(path)
    try:
        yield file
    except InsufficientResourcesError:
        raise
    except ImportError as error:
        raise ValueError(f'cannot read {file}: {error}. Install "mfop[files]"') from error
    except Exception as error:  # each format's library has exceptions of its own
        raise ValueError(
            f"{file} is damaged, or is not what its suffix says; save it again ({error})"
        ) from error


def check_free_resources(
    task_name: str, *, memory_bytes: float, disk_bytes: float = 0, output_directory: Path = Path()
) -> None:
    """Refuse a task that needs more memory, or more disk under `output_directory`, than is free."""
    ancestors = (output_directory, *output_directory.absolute().parents)
    existing_directory = next(directory for directory in ancestors if directory.exists())
    resources = [
        ("memory", memory_bytes, psutil.virtual_memory().available),
        ("disk", disk_bytes, shutil.disk_usage(existing_directory).free),
    ]
    for resource, required_bytes, free_bytes in resources:
        if required_bytes > free_bytes:
            raise InsufficientResourcesError(
                f"{task_name} needs about {required_bytes / 1e9:,.2f} GB of {resource}, and "
                f"{free_bytes / 1e9:,.2f} GB is free; use fewer cases, rows or points"
            )
