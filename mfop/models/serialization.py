"""The model file: safetensors arrays, with the object tree as JSON and no pickled code.

A class is serializable if it declares a `type_tag` and keeps each constructor argument in an
attribute of the same name. Renaming a tag, an argument or a weight changes the file format.
"""

import hashlib
import inspect
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from mfop.data.arrays import Array
from mfop.data.files import replace_atomically

FORMAT_VERSION = 2
# The saved weights replace what `generator` draws, and the loading machine chooses `device`.
_UNSAVED_ARGUMENTS = ("generator", "device")


@dataclass(frozen=True)
class ModelFile:
    """The verified contents of a file."""

    version: int
    kind: str
    settings: Any
    arrays: dict[str, Array]


class Encoder:
    """Converts an object tree to JSON values, and collects its arrays in `arrays`."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        # Keyed by id. An entry holds its object, so that Python cannot reuse that id.
        self._visited: dict[int, tuple[str, Any]] = {}

    def encode(self, value: Any) -> Any:
        """Return the JSON form of `value`. A shared array or object is written once."""
        match value:
            case np.generic():
                return value.item()
            case None | int() | float() | str():
                return value
            case list():
                return [self.encode(item) for item in value]
            case tuple():
                return {"tuple": self.encode(list(value))}
            case dict():
                return {"dict": {name: self.encode(item) for name, item in value.items()}}
        if id(value) in self._visited:
            return {"reference": self._visited[id(value)][0]}
        key = str(len(self._visited))
        self._visited[id(value)] = (key, value)
        match value:
            case np.ndarray():
                self.arrays[key] = np.asarray(value, order="C")
                return {"key": key, "type": "array"}
            case torch.Tensor():
                self.arrays[key] = value.detach().cpu().contiguous().numpy()
                return {"key": key, "type": "tensor"}
        return {"key": key} | self._encode_object(value)

    def _encode_object(self, value: Any) -> dict[str, Any]:
        if "type_tag" not in vars(type(value)):
            raise ValueError(f"cannot save a {type(value).__name__}, as it declares no type_tag")
        parameters = inspect.signature(type(value)).parameters
        names = [name for name in parameters if name not in _UNSAVED_ARGUMENTS]
        arguments = {name: getattr(value, name) for name in names}
        node = {"type": value.type_tag, "arguments": self.encode(arguments)}
        if isinstance(value, torch.nn.Module):
            node["weights"] = self.encode(value.state_dict(keep_vars=True))
        return node


class Decoder:
    """The inverse of `Encoder`. It constructs only the given `types`."""

    def __init__(self, arrays: Mapping[str, Array], types: Iterable[Any]) -> None:
        self._arrays = arrays
        self._types = {cls.type_tag: cls for cls in types}
        self._decoded: dict[str, Any] = {}

    def decode(self, node: Any) -> Any:
        """Return the value whose JSON form is `node`."""
        match node:
            case list():
                return [self.decode(item) for item in node]
            case {"tuple": items}:
                return tuple(self.decode(items))
            case {"dict": items}:
                return {name: self.decode(item) for name, item in items.items()}
            case {"reference": key}:
                return self._decoded[key]
            case {"key": key, "type": "array"}:
                self._decoded[key] = self._arrays[key]
            case {"key": key, "type": "tensor"}:
                self._decoded[key] = torch.from_numpy(self._arrays[key])
            case {"key": key}:
                self._decoded[key] = self._decode_object(node)
            case _:
                return node
        return self._decoded[key]

    def _decode_object(self, node: dict[str, Any]) -> Any:
        if node["type"] not in self._types:
            raise ValueError(f"the file holds the unknown type {node['type']!r}; upgrade mfop")
        cls = self._types[node["type"]]
        arguments = self.decode(node["arguments"])
        if "generator" in inspect.signature(cls).parameters:
            arguments["generator"] = torch.Generator()
        value = cls(**arguments)
        if "weights" in node:
            value.load_state_dict(self.decode(node["weights"]), assign=True)
        return value


def write_model_file(path: str | os.PathLike[str], model: Any) -> None:
    """Serialize `model` to `path`, atomically."""
    encoder = Encoder()
    settings = json.dumps(encoder.encode(model))
    header = {
        "mfop_format": str(FORMAT_VERSION),
        "kind": model.type_tag,
        "settings": settings,
        "checksum": _compute_checksum(settings, encoder.arrays),
    }
    with replace_atomically(path) as temporary:
        temporary.write_bytes(save(encoder.arrays, metadata=header))


def read_model_file(path: str | os.PathLike[str]) -> ModelFile:
    """Read a file of any released format, and verify its checksum."""
    path = os.path.expanduser(path)
    if os.path.isdir(path):
        raise ValueError(f"{path} is a directory; expected a model file")
    try:
        with safe_open(path, framework="numpy") as file:
            header = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        version = int(header["mfop_format"])
        kind, settings = header["kind"], header["settings"]
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged, or is not an mfop model ({error})") from error
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, and this mfop reads up to {FORMAT_VERSION}; "
            "upgrade mfop"
        )
    if header.get("checksum") != _compute_checksum(settings, arrays):
        raise ValueError(f"{path} is damaged: its contents do not match its header")
    return ModelFile(version, kind, json.loads(settings), arrays)


def _compute_checksum(settings: str, arrays: Mapping[str, Array]) -> str:
    digest = hashlib.sha256(settings.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype}{array.shape}".encode())
        digest.update(array.data)
    return digest.hexdigest()
