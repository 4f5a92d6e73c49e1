"""The Makefile's interpreter, the declared lower bounds, and the newest Python."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PYTHON_VERSION = (ROOT / ".python-version").read_text("utf-8").strip()
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
NEWEST_PYTHON_VERSION = "3.15"
FIT_EACH_MODEL = """
import json
import numpy as np
import mfop

def round_trip(model):
    model.save("model.mfop")
    return mfop.load("model.mfop")

x = np.linspace(0, 1, 12)
table_model = round_trip(mfop.fit_table((x, x**2)))
fields = mfop.Fields(x[:, None], np.outer(x, x), axes={"x": x})
field_model = round_trip(mfop.fit_operator(fields, steps=20))
round_trip(mfop.fit_physics(mfop.equations.Advection(), steps=5))
field = field_model.predict([[0.25]], axes=fields.axes)
print(json.dumps([table_model.predict([0.5]).item(), field.ravel()[-1].item()]))
"""


def run_command(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def checkout(tmp_path):
    """The files that `make` needs to create .venv."""
    directory = tmp_path / "checkout"
    shutil.copytree(ROOT / "scripts", directory / "scripts")
    for name in ("Makefile", ".python-version"):
        shutil.copy(ROOT / name, directory)
    return directory


@pytest.fixture
def venv_directory(tmp_path):
    yield tmp_path / "venv"
    shutil.rmtree(tmp_path / "venv")  # With torch, it takes several GB.


def create_venv(version, directory):
    script = ROOT / "scripts" / "create_venv.py"
    run_command(sys.executable, script, version, directory, cwd=directory.parent)
    return directory / "bin" / "python"


def check_installed_library(python, working_directory, *requirements):
    run_command(python, "-m", "pip", "install", "--no-compile", ROOT, *requirements)
    output = run_command(python, "-I", "-c", FIT_EACH_MODEL, cwd=working_directory)
    assert json.loads(output) == pytest.approx([0.25, 0.25], abs=0.01)


def test_every_file_names_the_same_python_version():
    assert PROJECT["requires-python"] == f">={PYTHON_VERSION}"
    assert f"python={PYTHON_VERSION}\n" in (ROOT / "environment.yml").read_text("utf-8")
    for name in ("README.md", "book/runs.md"):
        assert f"Python {PYTHON_VERSION}" in (ROOT / name).read_text("utf-8")


@pytest.mark.slow
def test_make_installs_python_and_rebuilds_a_venv_of_another_version(checkout, tmp_path):
    other_python = create_venv(NEWEST_PYTHON_VERSION, checkout / ".venv")
    stale_stamp = checkout / ".venv" / ".with-book"
    stale_stamp.touch()
    path_directory = tmp_path / "bin"
    path_directory.mkdir()
    (path_directory / "python3").symlink_to(other_python.resolve())
    for name in ("make", "cat"):
        (path_directory / name).symlink_to(shutil.which(name))
    environment = os.environ | {"PATH": str(path_directory), "MAKEFLAGS": ""}

    def run_make():
        return run_command("make", ".venv/pyvenv.cfg", cwd=checkout, env=environment)

    assert "Installing" in run_make()
    assert not stale_stamp.exists()
    version = run_command(checkout / ".venv/bin/python", "--version")
    assert version.startswith(f"Python {PYTHON_VERSION}.")
    assert "up to date" in run_make()

    shutil.rmtree(checkout / ".venv")
    assert "Installing" not in run_make()
    run_command(checkout / ".venv/bin/pip", "--version")


@pytest.mark.slow
def test_the_library_fits_models_on_the_newest_python(venv_directory, tmp_path):
    python = create_venv(NEWEST_PYTHON_VERSION, venv_directory)
    check_installed_library(python, tmp_path)


@pytest.mark.slow
def test_the_library_fits_models_at_its_lower_bounds(venv_directory, tmp_path):
    pins = [requirement.replace(">=", "==") for requirement in PROJECT["dependencies"]]
    assert all("==" in pin for pin in pins)
    python = create_venv(PYTHON_VERSION, venv_directory)
    check_installed_library(python, tmp_path, *pins)
