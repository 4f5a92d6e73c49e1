"""The cache. Entries are keyed by the source code that produced them, so none is stale."""

import hashlib
import json
import os
import shutil
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock
from platformdirs import user_cache_path

PACKAGE_DIRECTORY = Path(__file__).parents[1]
_RETENTION_SECONDS = 24 * 3600  # of unused entries: another version of the code may be running


def compute_digest(value: Any) -> str:
    """Return a short hash of a JSON-serializable `value`."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


@cache
def compute_source_digest(*paths: Path) -> str:
    """Return a hash of the Python and CSV files at or under `paths`."""
    files = [file for path in paths for file in sorted([path, *path.rglob("*")])]
    sources = [file.read_text("utf-8") for file in files if file.suffix in (".py", ".csv")]
    return compute_digest(sources)


def get_cache_directory(kind: str, key: str) -> Path:
    """Return the directory for entries of `kind` with the source `key`, and evict unused keys."""
    root = user_cache_path("mfop")
    if cache_home := os.environ.get("XDG_CACHE_HOME"):  # platformdirs ignores it on Windows
        root = Path(cache_home) / "mfop"
    directory = root / kind / key
    directory.mkdir(parents=True, exist_ok=True)
    os.utime(directory)
    for sibling in directory.parent.iterdir():
        with suppress(FileNotFoundError):  # another process evicted it
            if time.time() - sibling.stat().st_mtime > _RETENTION_SECONDS:
                shutil.rmtree(sibling, ignore_errors=True)
    return directory


def acquire_write_lock(path: Path) -> BaseFileLock:
    """Return a context manager that locks `path` against other writers."""
    return FileLock(path.with_name(f"{path.name}.lock"))
