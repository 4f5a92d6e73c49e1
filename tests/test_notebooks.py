"""Run each chapter at the smoke profile under nbval, against its committed expected values.

nbval compares nothing in a notebook that has no outputs, and no outputs are committed. So the
expected values are merged into the chapter's current source, as the outputs of its `result` cells.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import matplotlib.font_manager  # noqa: F401 (fills the font cache, or a kernel may warn about it)
import nbformat
import pytest
from nbval_tolerance import create_glue_outputs, get_glued_values

from mfop.book.chapter import get_tagged_cells, read_notebook
from mfop.book.execution import KERNEL_ENVIRONMENT, execute_chapter

TESTS_DIRECTORY = Path(__file__).parent
CHAPTERS = sorted((TESTS_DIRECTORY.parent / "notebooks").glob("*.py"))
DECAY_VALUES = {"left": 0.36787944, "falls": True, "label": "sample"}  # exp(-1)

pytestmark = pytest.mark.notebooks


def check_chapter(source, expected, working_directory):
    """Fail unless each `result` cell glues what `expected` holds for it, and no cell warns."""
    notebook = read_notebook(source)
    result_cells = get_tagged_cells(notebook, "result")
    assert result_cells and all(expected), f"{source.stem} has no checked result"
    assert len(result_cells) == len(expected), (
        "The result cells changed: run with --update-expected"
    )
    (parameters_cell,) = get_tagged_cells(notebook, "parameters")
    parameters_cell.source += '\nprofile = "smoke"'
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.execution_count = 1
    for cell, values in zip(result_cells, expected, strict=True):
        cell.outputs = nbformat.from_dict(create_glue_outputs(values))
    nbformat.write(notebook, working_directory / "chapter.ipynb")
    options = ["--nbval", "--nbval-current-env", "-p", "nbval_tolerance", "-x", "-q"]
    options += ["-o", f"pythonpath={TESTS_DIRECTORY.as_posix()!r}", "-p", "no:hypothesispytest"]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", *options, "chapter.ipynb"],
        cwd=working_directory,
        capture_output=True,
        text=True,
        env=os.environ | KERNEL_ENVIRONMENT,
    )
    if result.returncode != 0:
        raise AssertionError(result.stdout + result.stderr)


@pytest.mark.parametrize("source", CHAPTERS, ids=lambda source: source.stem)
def test_chapter(source, tmp_path, request):
    expected_path = TESTS_DIRECTORY / "expected" / f"{source.stem}.json"
    if request.config.getoption("--update-expected"):
        execute_chapter(source, tmp_path / "run.ipynb", "smoke", {})
        result_cells = get_tagged_cells(
            nbformat.read(tmp_path / "run.ipynb", as_version=4), "result"
        )
        expected_path.parent.mkdir(exist_ok=True)
        values = [get_glued_values(cell.outputs) for cell in result_cells]
        expected_path.write_text(json.dumps(values, indent=1) + "\n")
    assert expected_path.exists(), (
        f"{source.stem} has no expected values: run with --update-expected"
    )
    check_chapter(source, json.loads(expected_path.read_text()), tmp_path)


def scale_decay_chapter(minibook, factor):
    source = minibook / "notebooks" / "decay.py"
    source.write_text(source.read_text().replace("amount = ", f"amount = {factor} * "))
    return source


def test_a_result_that_changes_by_half_a_percent_passes(minibook, tmp_path):
    check_chapter(scale_decay_chapter(minibook, 1.005), [DECAY_VALUES], tmp_path)


@pytest.mark.parametrize("factor", [0.98, 1.02])
def test_a_result_that_changes_by_two_percent_fails(minibook, tmp_path, factor):
    with pytest.raises(AssertionError, match=r"left: expected 0\.3678\d+, got 0\.3[67]"):
        check_chapter(scale_decay_chapter(minibook, factor), [DECAY_VALUES], tmp_path)


def test_a_warning_on_the_page_fails(minibook, tmp_path):
    source = minibook / "notebooks" / "decay.py"
    source.write_text(source.read_text() + "\n# %%\n_ = np.log(0.0)\n")
    with pytest.raises(AssertionError, match="would show a warning.*divide by zero"):
        check_chapter(source, [DECAY_VALUES], tmp_path)


@pytest.mark.parametrize(("chapter", "expected"), [("broken", []), ("decay", [{}])])
def test_a_chapter_with_no_checked_result_fails(minibook, tmp_path, chapter, expected):
    with pytest.raises(AssertionError, match="no checked result"):
        check_chapter(minibook / "notebooks" / f"{chapter}.py", expected, tmp_path)
