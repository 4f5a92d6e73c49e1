"""The cells that a reader copies or unfolds follow the conventions of book/runs.md."""

import ast
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from mfop.book.chapter import get_tagged_cells, read_notebook

ROOT = Path(__file__).parents[1]
SOURCES = [*sorted(ROOT.glob("notebooks/*.py")), *sorted(ROOT.glob("book/*.py"))]
NOTEBOOKS = {source.stem: read_notebook(source) for source in SOURCES}
ALLOWED_PACKAGES = {"matplotlib", "mfop", "numpy", "torch", *sys.stdlib_module_names}
HARNESS_MODULES = ("mfop.study", "mfop.plots.page", "mfop.book")


def list_cells(tag):
    return [
        pytest.param(cell, id=f"{name}-{index}")
        for name, notebook in NOTEBOOKS.items()
        for index, cell in enumerate(get_tagged_cells(notebook, tag))
    ]


def list_imported_names(source):
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return names


@pytest.mark.parametrize("cell", list_cells("standalone"))
def test_a_standalone_cell_is_short_and_defines_every_name_that_it_uses(cell):
    lines = cell.source.splitlines()
    assert len(lines) >= 20
    assert len([line for line in lines if line.strip()]) <= 30
    for name in list_imported_names(cell.source):
        assert name.partition(".")[0] in ALLOWED_PACKAGES
        assert not name.startswith(HARNESS_MODULES) and "._" not in name
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--select", "F821", "-"]
    result = subprocess.run(command, input=cell.source, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize("cell", list_cells("standalone"))
def test_a_standalone_cell_runs_in_an_empty_namespace_and_plots(cell, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    plt.close("all")
    exec(cell.source, {"__name__": "__main__"})
    assert plt.get_fignums()
    plt.close("all")


@pytest.mark.parametrize("cell", list_cells("solution"))
def test_a_solution_is_folded_and_asserts_its_answer(cell):
    assert "hide-cell" in cell.metadata.tags
    assert any(isinstance(node, ast.Assert) for node in ast.walk(ast.parse(cell.source)))
