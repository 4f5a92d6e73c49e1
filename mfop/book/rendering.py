"""Rendering executed notebooks and prose pages to HTML with Jupyter Book."""

import copy
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import nbformat
import yaml
from nbformat import NotebookNode

from mfop.book.chapter import get_tagged_cells
from mfop.book.download import convert_to_plain_notebook, read_reference_texts

# In a partial build, a link to an omitted page becomes plain text.
LINK_WARNINGS = [
    "ref.doc",
    "ref.ref",
    "ref.numref",
    "ref.term",
    "myst.xref_missing",
    "mystnb.glue_ref",
]
SOLUTION_PROMPTS = {"code_prompt_show": "Show solution", "code_prompt_hide": "Hide solution"}
ANSI_ESCAPE = re.compile(r"\x1b\[[\d;]*m")


def stage_sources(root: Path, staging_directory: Path) -> None:
    """Copy the pages, images, table of contents and configuration."""
    ignore = shutil.ignore_patterns("*.ipynb", "__pycache__", "results")
    for name in ("book", "notebooks"):
        shutil.copytree(root / name, staging_directory / name, ignore=ignore)
    shutil.copyfile(root / "_toc.yml", staging_directory / "_toc.yml")

    config = read_yaml(root / "_config.yml")
    bibliographies = sorted(root.glob("book/**/*.bib"))
    config["bibtex_bibfiles"] = [path.relative_to(root).as_posix() for path in bibliographies]
    _write_yaml(staging_directory / "_config.yml", config)


def restrict_contents(staging_directory: Path, page_paths: Sequence[str]) -> None:
    """Reduce the staged book to `page_paths`, of which the first becomes the root page."""
    contents: dict[str, Any] = {"format": "jb-book", "root": page_paths[0]}
    if len(page_paths) > 1:
        contents["chapters"] = [{"file": page_path} for page_path in page_paths[1:]]
    _write_yaml(staging_directory / "_toc.yml", contents)

    config = read_yaml(staging_directory / "_config.yml")
    config["sphinx"]["config"]["suppress_warnings"] = LINK_WARNINGS
    _write_yaml(staging_directory / "_config.yml", config)


def render_html(staging_directory: Path, notebooks: Mapping[str, NotebookNode]) -> Path:
    """Render the staged book, with executed `notebooks` by page path. Return the HTML directory."""
    for page_path, notebook in notebooks.items():
        nbformat.write(_add_cell_options(notebook), staging_directory / f"{page_path}.ipynb")
    _run_jupyter_book(staging_directory)

    html_directory = staging_directory / "_build" / "html"
    reference_texts = read_reference_texts(staging_directory, html_directory)
    for page_path, notebook in notebooks.items():
        download = convert_to_plain_notebook(notebook, reference_texts)
        nbformat.write(download, html_directory / "_sources" / f"{page_path}.ipynb")
    return html_directory


def read_yaml(path: Path) -> dict[str, Any]:
    return yaml.safe_load(path.read_text("utf-8"))


def _write_yaml(path: Path, document: dict[str, Any]) -> None:
    path.write_text(yaml.safe_dump(document), "utf-8")


def _add_cell_options(executed_notebook: NotebookNode) -> NotebookNode:
    """Return a copy with the MyST-NB metadata that numbers figures and labels solutions."""
    notebook = copy.deepcopy(executed_notebook)
    for cell in notebook.cells:
        for output in list(cell.get("outputs", [])):
            metadata = output.get("metadata", {})
            if "figure" in metadata:
                cell.metadata["mystnb"] = {"figure": metadata["figure"], "image": metadata["image"]}
                cell.outputs.remove(output)
    for cell in get_tagged_cells(notebook, "solution"):
        cell.metadata["mystnb"] = {**cell.metadata.get("mystnb", {}), **SOLUTION_PROMPTS}
    return notebook


def _run_jupyter_book(staging_directory: Path) -> None:
    # -P keeps the working directory off sys.path, and -X utf8 overrides the locale's encoding.
    python = [sys.executable, "-P", "-X", "utf8"]
    entry_point = ["-c", "from jupyter_book.cli.main import main; main()"]
    arguments = ["build", "-W", "--keep-going", "-q", str(staging_directory)]
    result = subprocess.run(
        [*python, *entry_point, *arguments], capture_output=True, encoding="utf-8", errors="replace"
    )
    if result.returncode != 0:
        log = ANSI_ESCAPE.sub("", result.stderr).replace(f"{staging_directory}{os.sep}", "")
        raise ValueError(f"Jupyter Book failed:\n{log.strip()}")
