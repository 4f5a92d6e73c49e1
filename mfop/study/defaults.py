"""The values of fields that were added to a dataclass after a record was written.

Such a record ran with the default that the field was added with. The class's present default may
differ, so the initial one is pinned in a defaults.json, as {type tag: {field name: value}}.
"""

import dataclasses
import json
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mfop.study.records import write_json
from mfop.study.settings import get_type_tag, is_builtin_type, serialize_settings

DEFAULTS_FILE_NAME = "defaults.json"


def read_defaults_text(results_directory: Path) -> str:
    """Return the text of the directory's defaults.json, which need not exist."""
    try:
        return (results_directory / DEFAULTS_FILE_NAME).read_text("utf-8")
    except FileNotFoundError:
        return "{}"


def get_defaulted_fields(cls: type) -> list[dataclasses.Field]:
    """Return the fields of the dataclass `cls` that have a default or a default factory."""
    return [
        field
        for field in dataclasses.fields(cls)
        if field.default is not dataclasses.MISSING
        or field.default_factory is not dataclasses.MISSING
    ]


def serialize_default(field: dataclasses.Field) -> Any:
    """Return the present default of `field` as JSON values."""
    if field.default_factory is not dataclasses.MISSING:
        return serialize_settings(field.default_factory())
    return serialize_settings(field.default)


class InitialDefaults:
    """The initial defaults of the dataclasses `types`.

    Those of the papers' classes are committed in `builtin_directory`, and apply to every results
    directory. Any other is pinned in `user_directory` when a record there first lacks the field.
    """

    def __init__(
        self, types: Iterable[type], builtin_directory: Path, user_directory: Path
    ) -> None:
        self._types = {get_type_tag(cls): cls for cls in types}
        self._builtin_directory = builtin_directory
        self._user_directory = user_directory

    def complete_settings(self, value: Any) -> Any:
        """Return a record's settings, or a value nested in them, with the added fields."""
        if isinstance(value, list):
            return [self.complete_settings(item) for item in value]
        if not isinstance(value, dict):
            return value

        settings = dict(value)
        cls = self._types.get(str(settings.get("type")))
        if cls is not None:
            for field in get_defaulted_fields(cls):
                if field.name not in settings:
                    settings[field.name] = self._resolve_default(cls, field)
        return {name: self.complete_settings(item) for name, item in settings.items()}

    def _resolve_default(self, cls: type, field: dataclasses.Field) -> Any:
        builtin_table = _read_defaults(self._builtin_directory)
        for base in filter(is_builtin_type, cls.__mro__):  # a user's class may inherit the field
            defaults = builtin_table.get(get_type_tag(base), {})
            if field.name in defaults and field in dataclasses.fields(base):
                return defaults[field.name]

        if is_builtin_type(cls) and self._user_directory == self._builtin_directory:
            return serialize_default(field)  # a test fails until the developer commits this default

        user_table = _read_defaults(self._user_directory)
        defaults = user_table.setdefault(get_type_tag(cls), {})
        if field.name not in defaults:
            defaults[field.name] = serialize_default(field)
            _write_defaults(self._user_directory, user_table)
        return defaults[field.name]


def _read_defaults(results_directory: Path) -> dict[str, dict[str, Any]]:
    try:
        return json.loads(read_defaults_text(results_directory))
    except ValueError as error:
        path = results_directory / DEFAULTS_FILE_NAME
        raise ValueError(f"Expected JSON in {path}, got: {error}. Repair the file.") from error


def _write_defaults(results_directory: Path, table: dict[str, dict[str, Any]]) -> None:
    try:
        write_json(results_directory / DEFAULTS_FILE_NAME, table)
    except OSError as error:
        warnings.warn(
            f"Cannot pin the default of a new field in {results_directory}: {error}. Make the "
            "directory writable before you change that default, or its older records will match.",
            stacklevel=1,
        )
