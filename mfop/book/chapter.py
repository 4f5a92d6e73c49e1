"""A chapter's jupytext source and its parameters."""

import ast
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jupytext
import nbformat
from nbformat import NotebookNode

from mfop.data.names import validate_choice

KERNEL_SPEC = {"name": "python3", "display_name": "Python 3", "language": "python"}
BOOLEANS = {"true": True, "false": False}


def read_notebook(source: Path) -> NotebookNode:
    notebook = jupytext.read(source, fmt="py:percent")
    notebook.metadata = nbformat.from_dict({"kernelspec": KERNEL_SPEC})
    return notebook


def get_tagged_cells(notebook: NotebookNode, tag: str) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if tag in cell.metadata.get("tags", [])]


def get_default_parameters(notebook: NotebookNode) -> dict[str, Any]:
    """Parse the `name = literal` statements of the cell tagged `parameters`."""
    cells = get_tagged_cells(notebook, "parameters")
    module = ast.parse("\n".join(cell.source for cell in cells))
    return {
        ast.unparse(statement.targets[0]): ast.literal_eval(statement.value)
        for statement in module.body
        if isinstance(statement, ast.Assign)
    }


def parse_parameters(
    notebook: NotebookNode, profile: str, arguments: Mapping[str, str]
) -> dict[str, Any]:
    """Return the values that override the notebook's defaults, from command-line `arguments`."""
    defaults = get_default_parameters(notebook)
    parameters = {}
    for name, text in arguments.items():
        validate_choice("parameter", name, defaults)
        parameters[name] = parse_value(name, text, defaults[name])
    if "profile" in defaults and defaults["profile"] != profile:
        parameters["profile"] = profile
    return parameters


def parse_value(name: str, text: str, default: Any) -> Any:
    """Parse `text` as the type of `default`. It is never evaluated."""
    if isinstance(default, list | tuple):
        item_default = next(iter(default), "")
        return [parse_value(name, item, item_default) for item in text.split(",")]
    if not isinstance(default, int | float):
        return text
    try:
        if isinstance(default, bool):
            return BOOLEANS[text.lower()]
        return type(default)(text)
    except (KeyError, ValueError):
        raise ValueError(
            f"Parameter {name!r} expects a value like its default, {default!r}; got {text!r}."
        ) from None
