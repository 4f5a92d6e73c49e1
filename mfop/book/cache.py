"""The cache of executed notebooks, keyed by everything that can change their output."""

import os
import sys
from collections.abc import Iterable
from importlib.metadata import distributions
from pathlib import Path

from mfop.book.chapter import get_default_parameters, read_notebook
from mfop.data.cache import (
    PACKAGE_DIRECTORY,
    compute_digest,
    compute_source_digest,
    get_cache_directory,
)


def get_cached_notebooks(
    sources: Iterable[Path], profile: str, results_directory: Path
) -> dict[Path, Path]:
    """Map each source to the cache path of its executed notebook, which is current if it exists."""
    environment_digest = _compute_environment_digest(results_directory)
    cache_paths = {}
    for source in sources:
        defaults = get_default_parameters(read_notebook(source))
        input_files = _get_file_signatures(list(defaults.values()))
        key = compute_digest([environment_digest, source.read_text("utf-8"), input_files])
        cache_directory = get_cache_directory(f"pages/{profile}/{source.stem}", key)
        cache_paths[source] = cache_directory / "executed.ipynb"
    return cache_paths


def _compute_environment_digest(results_directory: Path) -> str:
    import torch  # Deferred, because only a full build needs it outside the kernels.

    library_paths = [path for path in sorted(PACKAGE_DIRECTORY.iterdir()) if path.name != "_book"]
    return compute_digest(
        {
            "python": sys.version,
            "packages": sorted(f"{package.name} {package.version}" for package in distributions()),
            "has_gpu": torch.cuda.is_available(),
            "public_data": _get_file_signatures(os.environ.get("MFOP_DATA")),
            "records": _get_file_signatures(results_directory),
            "library": compute_source_digest(*library_paths),
        }
    )


def _get_file_signatures(value: object) -> object:
    """Return the size and times of each file under `value`, if it is a path or a list of paths."""
    if isinstance(value, list | tuple):
        return [_get_file_signatures(item) for item in value]
    if not isinstance(value, str | Path) or not value:
        return None
    root = Path(value).expanduser()
    signatures = {}
    for path in [root, *root.rglob("*")]:
        if os.path.isfile(path):
            status = path.stat()
            signatures[str(path)] = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    return signatures
