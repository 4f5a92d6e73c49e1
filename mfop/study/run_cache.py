"""The path of a run in the cache, which depends on its settings and on the code that runs it."""

import inspect
import uuid
from functools import cache, lru_cache
from pathlib import Path
from types import CodeType, FunctionType

from mfop.data.cache import (
    PACKAGE_DIRECTORY,
    compute_digest,
    compute_source_digest,
    get_cache_directory,
)
from mfop.study.experiment import Experiment
from mfop.study.settings import (
    collect_dataclass_types,
    format_run_name,
    is_builtin_type,
    serialize_settings,
)

# The whole library, and the package that writes the records.
_SOURCE_PACKAGES = ("data", "nets", "training", "models", "flow", "equations", "flame", "study")


def get_run_path(experiment: Experiment, seed: int) -> Path:
    """Return the path of the run's record in the cache. If the file exists, it is up to date."""
    cls = type(experiment)
    directories = [PACKAGE_DIRECTORY / package for package in _SOURCE_PACKAGES]
    if is_builtin_type(cls):
        directories.append(Path(inspect.getfile(cls)).parent)
    else:
        directories.append(PACKAGE_DIRECTORY / "papers")  # a user's class may call any paper's

    sources = [compute_source_digest(*directories)]
    for dataclass_type in collect_dataclass_types(experiment):
        sources += _collect_member_keys(dataclass_type)

    cache_name = f"runs-{cls.__module__}.{cls.__name__}"
    directory = get_cache_directory(cache_name, compute_digest(sources))
    return directory / f"{format_run_name(serialize_settings(experiment), seed)}.json"


def _collect_member_keys(cls: type) -> list[str]:
    """Return a key for each method, property and constant that the user gave `cls` or its bases."""
    keys = []
    for base in cls.__mro__:
        if is_builtin_type(base) or base.__module__ in ("builtins", "abc", "typing"):
            continue
        for name, member in vars(base).items():
            if name.startswith(("__", "_abc_")) and name not in ("__call__", "__post_init__"):
                continue  # generated, for the most part
            function = inspect.unwrap(getattr(member, "fget", member))  # fget: of a property
            if isinstance(function, FunctionType):
                keys.append(_get_source_key(function))
            elif isinstance(member, int | float | str | tuple | list | dict):
                keys.append(f"{name}={member!r}")
    return keys


def _get_source_key(function: FunctionType) -> str:
    """Return the source of `function`, or without one a key that only this definition has."""
    code = function.__code__
    source_path = Path(code.co_filename)
    try:
        # A notebook's cell has source but no file. `exec` and the console have neither.
        if code.co_filename.startswith("<"):
            return _create_unique_key(function, code)
        # A file that was edited after its import is not the source of the code that runs.
        if source_path.is_file() and code not in _compile_functions(source_path.read_bytes()):
            return _create_unique_key(function, code)
        return inspect.getsource(code)
    except (OSError, SyntaxError):
        return _create_unique_key(function, code)


@cache
def _create_unique_key(function: FunctionType, code: CodeType) -> str:
    """`code` is part of the cache key because IPython's autoreload replaces it in `function`."""
    return uuid.uuid4().hex


@lru_cache(maxsize=16)
def _compile_functions(source: bytes) -> list[CodeType]:
    """Return the code objects in a module's `source`, at every depth."""
    code_objects = [compile(source, "<source>", "exec", dont_inherit=True)]
    for code in code_objects:  # breadth first: the list grows as it is read
        code_objects.extend(value for value in code.co_consts if isinstance(value, CodeType))
    return code_objects
