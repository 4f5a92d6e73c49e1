"""An experiment's settings: its fields as JSON values, and the file names derived from them."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from mfop.data.cache import compute_digest

Settings = dict[str, Any]


def get_type_tag(cls: type) -> str:
    """Return the `type_tag` that `cls` itself declares, or else its class name."""
    return vars(cls).get("type_tag", cls.__name__)


class SettingsEncoder(json.JSONEncoder):
    """Encodes a dataclass as its type tag and all its fields, and collects the classes it meets."""

    def __init__(self) -> None:
        super().__init__()
        self.types: dict[type, None] = {}  # an ordered set

    def default(self, instance: Any) -> Settings:
        self.types[type(instance)] = None
        settings = {"type": get_type_tag(type(instance))}
        for field in dataclasses.fields(instance):
            settings[field.name] = getattr(instance, field.name)
        return settings

    def serialize_value(self, value: object) -> Any:
        return json.loads(self.encode(value))


def serialize_settings(value: object) -> Any:
    """Convert an experiment, or the value of one of its fields, to JSON values."""
    return SettingsEncoder().serialize_value(value)


def collect_dataclass_types(experiment: object) -> tuple[type, ...]:
    """Return the class of `experiment` and of every dataclass nested in it, each once."""
    encoder = SettingsEncoder()
    encoder.encode(experiment)
    return tuple(encoder.types)


def is_builtin_type(cls: type) -> bool:
    """Return whether mfop defines `cls`, as opposed to a user's program."""
    return cls.__module__.startswith("mfop.")


def format_settings_key(settings: Mapping[str, Any]) -> str:
    """Return TYPE-DIGEST. The digest covers every field, so unequal settings share no file."""
    return f"{settings['type']}-{compute_digest(settings)}"


def format_run_name(settings: Mapping[str, Any], seed: int) -> str:
    """Return the stem of a run's files, TYPE-DIGEST-seedN."""
    return f"{format_settings_key(settings)}-seed{seed}"
