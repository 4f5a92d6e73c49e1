"""Passing a chapter's values to its prose, captions to its figures, and source code to its page."""

import ast
import inspect
import re
import textwrap
from typing import Any

import matplotlib.pyplot as plt
import myst_nb
import numpy as np
from IPython.display import Markdown, display
from matplotlib.figure import Figure

PIXELS_PER_INCH = 100  # on the page; a figure of `style.FIGURE_WIDTH` fills the column
# From the first underlined heading of a NumPy-style docstring to its closing quotes.
DOCSTRING_SECTIONS = re.compile(r'\n+ *[A-Z][A-Za-z ]+\n *-{3,}\n.*(?=""")', re.DOTALL)


def glue(**values: Any) -> None:
    """Register numbers or strings for the prose, which cites them as {glue:text}`name:.2f`."""
    for name, value in values.items():
        # The role parses the value's repr, and cannot read "np.float64(1.5)" or "tensor(1.5)".
        myst_nb.glue(name, np.asarray(value).item(), display=False)


def show(figure: Any, name: str, caption: str) -> None:
    """Show a cell's one figure or animation with a caption; the prose cites {numref}`name`."""
    display(figure)
    plt.close("all")
    # The book build replaces this output with a numbered caption.
    placeholder = Markdown(f"Figure `{name}`. {caption}")
    image = {"alt": caption}
    if isinstance(figure, Figure):
        image["width"] = f"{figure.get_figwidth() * PIXELS_PER_INCH:.0f}px"
    display(placeholder, metadata={"figure": {"name": name, "caption": caption}, "image": image})


def show_source(*definitions: Any) -> None:
    """Show the source of classes, methods or functions, under the name of each one's module.

    A docstring is shown up to its first NumPy-style section, such as "Parameters".
    """
    sources_by_module: dict[str, list[str]] = {}
    for definition in definitions:
        sources_by_module.setdefault(definition.__module__, []).append(get_source(definition))
    for module_name, sources in sources_by_module.items():
        code = "\n\n\n".join(sources)
        display(Markdown(f"````python\n# From {module_name}\n{code}\n````"))


def get_source(definition: Any) -> str:
    """Return the dedented source of `definition`, without its docstrings' NumPy-style sections."""
    source = textwrap.dedent(inspect.getsource(definition))
    docstrings = [
        ast.get_source_segment(source, node.body[0]) or ""
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node)
    ]
    for docstring in docstrings:
        source = source.replace(docstring, _remove_sections(docstring))
    return source.rstrip()


def _remove_sections(docstring: str) -> str:
    summary = DOCSTRING_SECTIONS.sub("", docstring)
    if "\n" not in summary or summary == docstring:
        return summary
    closing_line = docstring.splitlines()[-1]
    return summary.removesuffix('"""') + "\n" + closing_line
