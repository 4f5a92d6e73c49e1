"""The commands in new processes, under unusual working directories, paths and settings."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ASCII_LOCALE = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
# Modules that the command, the kernel, Sphinx or a worker process imports.
SHADOWING_NAMES = ["code", "typing", "argparse", "json", "random", "numpy", "joblib", "sphinx"]
RUN_WORKERS = """
# %%
import joblib
assert joblib.Parallel(2)(joblib.delayed(np.sqrt)(value) for value in (1, 4)) == [1, 2]
"""


@pytest.fixture
def launcher(minibook):
    """A script that is the `mfop` command with the miniature book."""
    script = minibook / "launcher.py"
    script.write_text(
        "import pathlib, mfop.book.build, mfop.cli\n"
        "mfop.book.build.get_book_root = lambda: pathlib.Path(__file__).parent\n"
        "mfop.cli.main()\n"
    )
    return script


def run_python(*arguments, **environment):
    result = subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, capture_output=True
    )
    assert result.returncode == 0, result.stderr.decode(errors="replace")
    return result.stdout.decode()


def write_shadowing_modules():
    for name in SHADOWING_NAMES:
        Path(f"{name}.py").write_text(f"open('{name}.imported', 'w').close()\n")


def test_the_working_directory_shadows_no_module_in_a_build(minibook, launcher):
    source = minibook / "notebooks" / "decay.py"
    source.write_text(source.read_text() + RUN_WORKERS)
    write_shadowing_modules()
    run_python(launcher, "run", "decay")
    assert list(Path().glob("*.imported")) == []


def test_the_working_directory_shadows_no_module_in_a_sweep():
    write_shadowing_modules()
    options = "--profile smoke --rows fit_physics --seeds 2 --jobs 2 --results records".split()
    output = run_python("-m", "mfop", "record", "equations/eikonal", *options)
    assert output.endswith(": 2\n")
    assert list(Path().glob("*.imported")) == []


def test_figures_are_rendered_whatever_mplbackend_is(launcher):
    run_python(launcher, "run", "decay", MPLBACKEND="Agg")
    html = Path("_build/decay/html/notebooks/decay.html").read_text("utf-8")
    (image_path,) = re.findall(r'<img [^>]*src="\.\./(_images/\w+\.png)"', html)
    assert Path("_build/decay/html", image_path).read_bytes().startswith(b"\x89PNG")


def test_paths_can_have_backslashes(launcher, tmp_path, monkeypatch):
    working_directory = tmp_path / r"runs\1"
    working_directory.mkdir()
    monkeypatch.chdir(working_directory)
    label = r"C:\Users\new\1.csv"
    options = ["-p", "label", label, "--out", r"out\new"]
    run_python(launcher, "run", "decay", *options, TMPDIR=str(working_directory))
    assert f">{label}<" in Path(r"out\new/html/notebooks/decay.html").read_text("utf-8")


def test_the_book_builds_in_a_locale_that_is_not_utf8(minibook, launcher):
    contents = minibook / "_toc.yml"
    contents.write_text(contents.read_text().replace("      - file: notebooks/broken\n", ""))
    source = minibook / "notebooks" / "decay.py"
    source.write_text(source.read_text().replace("Exponential", "Décroissance λ"), "utf-8")
    config = minibook / "_config.yml"
    config.write_text(config.read_text().replace("little data", "little data, ε"), "utf-8")
    run_python(launcher, "book", "--out", "résultats", **ASCII_LOCALE)
    assert "Décroissance λ" in Path("résultats/html/notebooks/decay.html").read_text("utf-8")
