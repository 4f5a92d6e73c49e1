"""The API reference: its docstrings are complete, and render without warnings."""

import inspect
import pkgutil
import re
from dataclasses import is_dataclass
from pathlib import Path

import pytest

import mfop.book.build
from mfop.project import get_book_root

DIRECTIVE = re.compile(
    r"^\.\. auto\w+:: (?P<name>[\w.]+)(?P<hidden_signature>\(\))?$"
    r"(?:\n +:members:(?P<members>.*))?",
    re.MULTILINE,
)
SECTION_HEADING = re.compile(r"^([A-Z]\w+(?: \w+)?)\n-{3,}\n", re.MULTILINE)
# "name : type" or "first, second : type", followed by an indented description.
PARAMETER_ENTRY = re.compile(r"^(\*{0,2}\w+(?:, \w+)*)(?: : .*)?\n {4}\S", re.MULTILINE)
RAISING_CODE = re.compile(r"^ *raise |\bvalidate_\w+\(", re.MULTILINE)


def list_public_callables():
    """The functions, constructors and methods of book/api.md, by name.

    A class that is listed as `Name()` is not for users to construct, so only its methods count.
    """
    callables = {}
    for match in DIRECTIVE.finditer((get_book_root() / "book" / "api.md").read_text("utf-8")):
        target = pkgutil.resolve_name(match["name"])
        if not match["hidden_signature"]:
            callables[match["name"]] = target
        if match["members"] is None:
            continue
        member_names = re.findall(r"\w+", match["members"])
        for name in member_names or [name for name in vars(target) if not name.startswith("_")]:
            if callable(member := getattr(target, name)):
                callables[f"{match['name']}.{name}"] = member
    return callables


def find_docstring_faults(target):
    _, *parts = SECTION_HEADING.split(inspect.getdoc(target) or "")
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    signature = inspect.signature(target)
    arguments = set(signature.parameters) - {"self"}
    entries = PARAMETER_ENTRY.findall(sections.get("Parameters", ""))
    documented = set(re.findall(r"\w+", " ".join(entries)))

    faults = [f"undocumented argument {name}" for name in sorted(arguments - documented)]
    faults += [f"unknown argument {name}" for name in sorted(documented - arguments)]
    returns_value = not inspect.isclass(target) and signature.return_annotation is not None
    if returns_value and not sections.keys() & {"Returns", "Yields"}:
        faults.append("no Returns")
    if can_raise(target) and "Raises" not in sections:
        faults.append("no Raises")
    if ">>> " not in sections.get("Examples", ""):
        faults.append("no example")
    return faults


def can_raise(target):
    """Whether a function, or a class's constructor, has a `raise` or validates an argument."""
    if inspect.isclass(target):
        # A dataclass generates its `__init__`, which has no source.
        target = getattr(target, "__post_init__" if is_dataclass(target) else "__init__", None)
    if not inspect.isfunction(target) and not inspect.ismethod(target):
        return False
    return bool(RAISING_CODE.search(inspect.getsource(target)))


PUBLIC_CALLABLES = list_public_callables()


def test_functions_constructors_and_methods_are_all_listed():
    assert {"mfop.fit_table", "mfop.Fields", "mfop.Equation.residual"} <= PUBLIC_CALLABLES.keys()
    assert "automodule" not in (get_book_root() / "book" / "api.md").read_text("utf-8")
    for name in mfop.__all__:
        if callable(getattr(mfop, name)):
            assert any(key.split(".")[1] == name for key in PUBLIC_CALLABLES), name


@pytest.mark.parametrize("name", PUBLIC_CALLABLES)
def test_a_public_callable_has_a_complete_docstring(name):
    assert find_docstring_faults(PUBLIC_CALLABLES[name]) == []


def test_an_incomplete_docstring_is_detected():
    def scale_value(value, factor, offset) -> float:
        """Scale a value.

        Parameters
        ----------
        value, shift : float
            Described.
        factor : float
        """
        raise ValueError

    assert find_docstring_faults(scale_value) == [
        "undocumented argument factor",
        "undocumented argument offset",
        "unknown argument shift",
        "no Returns",
        "no Raises",
        "no example",
    ]


def test_the_docstrings_render_without_warnings(monkeypatch):
    monkeypatch.setattr(mfop.book.build, "get_book_root", get_book_root)
    html = mfop.book.build.build_book(Path("api"), chapters=["api"]).read_text("utf-8")
    assert 'id="mfop.fit_operator"' in html
    assert "<cite>" not in html  # The default rendering of single backticks.
