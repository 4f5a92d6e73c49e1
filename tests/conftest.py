"""Every test session starts from an empty cache, and draws the same hypothesis examples."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).parents[1]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--update-expected",
        action="store_true",
        help="rewrite tests/expected/CHAPTER.json from a run of each selected chapter",
    )


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        return  # pytest-xdist workers inherit the controller's cache, as kernels do.
    cache_directory = tempfile.mkdtemp(prefix="mfop-test-cache-")
    os.environ["XDG_CACHE_HOME"] = cache_directory
    config.add_cleanup(lambda: shutil.rmtree(cache_directory))


@pytest.fixture
def minibook(tmp_path):
    """A copy of the miniature book, with the real book's settings."""
    root = shutil.copytree(ROOT / "tests" / "minibook", tmp_path / "minibook")
    shutil.copytree(ROOT / "book" / "static", root / "book" / "static")
    for name in ("_config.yml", "book/bibliography.md"):
        shutil.copy(ROOT / name, root / name)
    return root
