"""A page's downloadable notebook, with MyST's roles and directives converted to plain Markdown."""

import ast
import copy
import re
from functools import partial
from pathlib import Path

import nbformat
from nbformat import NotebookNode
from pybtex.database import Entry, parse_string
from sphinx.util.inventory import InventoryFile

from mfop.book.chapter import get_tagged_cells

GLUE_MIME_TYPE = "application/papermill.record/text/plain"
NOTE = (
    "*This notebook runs wherever `mfop[book]` is installed. The numbers in its prose are those "
    "of the run that built the book, and do not change when you run it again.*"
)
# A line with a `(label)=`, a closing `:::` or a directive's `:option:`.
MARKUP_LINE = re.compile(r"^(\([\w-]+\)=|:::|:[\w-]+:.*)$\n?", re.MULTILINE)
DIRECTIVE = re.compile(r"^:::\{(?P<name>\w+)\} ?(?P<title>.*)", re.MULTILINE)
ROLE = re.compile(r"\{(?P<name>[a-z:]+)\}`(?P<target>[^`]+)`")
MARKDOWN_SPECIAL_CHARACTER = re.compile(r"[\\`*_\[\]<>&$|]")


def read_reference_texts(source_directory: Path, html_directory: Path) -> dict[str, str]:
    """Map `role:target` to its display text, for each page, label and citation of a built book."""
    with (html_directory / "objects.inv").open("rb") as file:
        inventory = InventoryFile.load(file, "", lambda _, location: location)
    texts = {}
    for page_path, (*_, title) in inventory["std:doc"].items():
        texts[f"doc:{Path(page_path).name}"] = title
    for label, (*_, title) in inventory["std:label"].items():
        texts[f"ref:{label}"] = title

    bibtex = "".join(path.read_text("utf-8") for path in source_directory.glob("book/**/*.bib"))
    for key, entry in parse_string(bibtex, "bibtex").entries.items():
        authors = _format_authors(entry)
        year = entry.fields.get("year", "n.d.")
        texts[f"cite:t:{key}"] = f"{authors} ({year})"
        texts[f"cite:p:{key}"] = f"({authors}, {year})"
        texts[f"cite:year:{key}"] = year
    return texts


def convert_to_plain_notebook(
    executed_notebook: NotebookNode, reference_texts: dict[str, str]
) -> NotebookNode:
    """Return a copy that displays correctly without Sphinx."""
    notebook = copy.deepcopy(executed_notebook)
    glued_values = _pop_glued_values(notebook)
    format_role = partial(_format_role, glued_values, reference_texts)
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            text = MARKUP_LINE.sub("", cell.source)
            text = DIRECTIVE.sub(_format_directive, text)
            cell.source = ROLE.sub(format_role, text)
    for cell in get_tagged_cells(notebook, "solution"):
        # Jupyter collapses the cell, and shows only its first line.
        cell.source = f"# Solution\n{cell.source}"
        cell.metadata["jupyter"] = {"source_hidden": True, "outputs_hidden": True}
    notebook.cells.insert(1, nbformat.v4.new_markdown_cell(NOTE))
    return notebook


def _format_authors(entry: Entry) -> str:
    surnames = []
    for person in entry.persons.get("author", []):
        name_parts = person.rich_prelast_names + person.rich_last_names
        surnames.append(" ".join(map(str, name_parts)))
    if not surnames:
        return entry.fields.get("key", "")
    if len(surnames) > 2 or "others" in surnames:
        return f"{surnames[0]} et al."
    return " and ".join(surnames)


def _pop_glued_values(notebook: NotebookNode) -> dict[str, str]:
    """Remove the outputs of `glue`, and return the `repr` of each value by name."""
    glued_values = {}
    for cell in notebook.cells:
        for output in list(cell.get("outputs", [])):
            if GLUE_MIME_TYPE in output.get("data", {}):
                glued_values[output.metadata.scrapbook.name] = output.data[GLUE_MIME_TYPE]
                cell.outputs.remove(output)
    return glued_values


def _format_directive(match: re.Match[str]) -> str:
    heading = match["title"] or match["name"]
    return f"**{heading}**\n"


def _format_role(
    glued_values: dict[str, str], reference_texts: dict[str, str], match: re.Match[str]
) -> str:
    role = match["name"]
    target = " ".join(match["target"].split())
    if role == "glue:text":
        name, _, format_spec = target.partition(":")
        return _format_glued_value(glued_values[name], format_spec)
    if role == "numref":
        return f"figure `{target}`"
    if role.startswith("cite"):
        keys = [key.strip() for key in target.split(",")]
        return "; ".join(reference_texts.get(f"{role}:{key}", key) for key in keys)
    explicit_title, separator, _ = target.rpartition(" <")
    if separator:
        return explicit_title
    if role == "term":
        return target
    # A partial build has no title for the pages that it omits.
    name = Path(target).name
    title = reference_texts.get(f"{role}:{name}", name)
    return f"“{title}”"


def _format_glued_value(representation: str, format_spec: str) -> str:
    text = representation
    if representation.startswith(("'", '"')):
        text = ast.literal_eval(representation)
    if format_spec:
        text = format(float(text), format_spec)
    # The value can be the user's own text, which must not be parsed as Markdown.
    return MARKDOWN_SPECIAL_CHARACTER.sub(r"\\\g<0>", text)
