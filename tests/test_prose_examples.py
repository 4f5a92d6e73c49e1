"""Each Python block of the prose runs by itself, or after the earlier blocks of its page.

A chapter's `standalone` cells count as earlier blocks. Its other cells do not, because they depend
on code that the page hides.
"""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import mfop
from mfop.book.chapter import read_notebook

ROOT = Path(__file__).parents[1]
PYTHON_BLOCK = re.compile(r"^ *```python\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)
BUDGET_ARGUMENT = re.compile(r"\bBudget\((seconds|steps)=[\d_.]+\)")
STEP_COUNT = 4
CLUSTER_PAGE = "book/cluster.md"  # Its script submits jobs to SLURM.


def read_blocks(path):
    """Return the page's Python blocks, and the `standalone` cells that precede one of them."""
    if path.suffix == ".md":
        return [textwrap.dedent(block) for block in PYTHON_BLOCK.findall(path.read_text("utf-8"))]
    blocks = []
    standalone_sources = []
    for cell in read_notebook(path).cells:
        if "standalone" in cell.metadata.get("tags", []):
            standalone_sources.append(cell.source)
        elif cell.cell_type == "markdown":
            for block in PYTHON_BLOCK.findall(cell.source):
                blocks += [*standalone_sources, textwrap.dedent(block)]
                standalone_sources.clear()
    return blocks


def read_blocks_by_page():
    blocks_by_page = {}
    for pattern in ("README.md", "book/*.md", "book/*.py", "notebooks/*.py"):
        for path in sorted(ROOT.glob(pattern)):
            if blocks := read_blocks(path):
                blocks_by_page[path.relative_to(ROOT).as_posix()] = blocks
    return blocks_by_page


BLOCKS_BY_PAGE = read_blocks_by_page()


def limit_steps(fit):
    def fit_briefly(*arguments, seconds=None, steps=None, **options):
        return fit(*arguments, steps=STEP_COUNT, **options)

    return fit_briefly


@pytest.mark.parametrize("page", BLOCKS_BY_PAGE)
def test_blocks_define_every_name_that_they_use(page):
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--select", "F821", "-"]
    source = "\n".join(BLOCKS_BY_PAGE[page])
    result = subprocess.run(command, input=source, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize("page", sorted(BLOCKS_BY_PAGE.keys() - {CLUSTER_PAGE}))
def test_blocks_run_in_order_with_short_fits(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("fit_operator", "fit_physics"):
        monkeypatch.setattr(mfop, name, limit_steps(getattr(mfop, name)))
    plt.switch_backend("agg")
    namespace = {"__name__": "__main__"}
    for block in BLOCKS_BY_PAGE[page]:
        exec(BUDGET_ARGUMENT.sub(f"Budget(steps={STEP_COUNT})", block), namespace)
    plt.close("all")
