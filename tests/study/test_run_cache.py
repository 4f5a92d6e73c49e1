"""A cached run is reused only while the code that produced it is unchanged."""

import importlib.util
import linecache
import shutil
import sys

import pytest

from mfop import study
from mfop.data.cache import PACKAGE_DIRECTORY, compute_source_digest
from mfop.study import run_cache

SOURCE = """
from dataclasses import dataclass
from mfop.study import Outcome

@dataclass(frozen=True)
class Constant:
    @property
    def offset(self):
        return 10

    def run(self, seed):
        return Outcome({"value": self.offset + 1})
"""


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def define_experiment(tmp_path, monkeypatch):
    """Execute source code as a module's file, a notebook's cell or a string."""

    def execute_source(source, origin):
        file_name = str(tmp_path / "user_module.py")
        if origin == "file":
            (tmp_path / "user_module.py").write_text(source)
        elif origin == "cell":  # as IPython registers it
            file_name = str(tmp_path / f"{hash(source)}.py")
            entry = (len(source), None, source.splitlines(keepends=True), file_name)
            monkeypatch.setitem(linecache.cache, file_name, entry)
        else:
            file_name = "<string>"
        module = importlib.util.module_from_spec(importlib.util.spec_from_loader("user", None))
        monkeypatch.setitem(sys.modules, "user", module)
        exec(compile(source, file_name, "exec"), vars(module))
        return module.Constant()

    return execute_source


@pytest.mark.parametrize("origin", ["file", "cell", "string"])
def test_edited_method_is_run_again(define_experiment, origin):
    sources = [SOURCE, SOURCE.replace("+ 1", "+ 22"), SOURCE.replace("10", "3000")]
    values = [study.run(define_experiment(source, origin)).scores["value"] for source in sources]
    assert values == [11, 32, 3001]


@pytest.mark.parametrize(("origin", "is_reused"), [("file", True), ("cell", True), ("", False)])
def test_redefined_class_reuses_runs_only_if_it_has_source(define_experiment, origin, is_reused):
    first_path = study.run(define_experiment(SOURCE, origin)).path
    second_path = study.run(define_experiment(SOURCE + "unrelated = 1\n", origin)).path
    assert (first_path == second_path) is is_reused


def test_code_loaded_before_an_edit_is_not_cached_under_the_new_source(define_experiment, tmp_path):
    loaded_experiment = define_experiment(SOURCE, "file")
    edited_source = SOURCE.replace("+ 1", "+ 22")
    (tmp_path / "user_module.py").write_text(edited_source)
    assert study.run(loaded_experiment).scores["value"] == 11
    assert study.run(define_experiment(edited_source, "file")).scores["value"] == 32


@pytest.mark.parametrize("package", ["data", "flow", "equations", "flame", "models/physics"])
def test_any_library_edit_changes_the_key(short_experiment, tmp_path, monkeypatch, package):
    ignore = shutil.ignore_patterns("__pycache__")
    library_copy = shutil.copytree(PACKAGE_DIRECTORY, tmp_path / "mfop", ignore=ignore)
    monkeypatch.setattr(run_cache, "PACKAGE_DIRECTORY", library_copy)
    monkeypatch.setattr(run_cache, "compute_source_digest", compute_source_digest.__wrapped__)
    path = run_cache.get_run_path(short_experiment, 0)
    (library_copy / "plots" / "added.py").write_text("value = 1")
    assert run_cache.get_run_path(short_experiment, 0) == path
    (library_copy / package / "added.py").write_text("value = 1")
    assert run_cache.get_run_path(short_experiment, 0) != path


@pytest.mark.parametrize("member", ["SIZE = 10", "SIZE = property(lambda self: 10)"])
def test_edited_constant_or_call_method_is_run_again(define_experiment, member):
    source = SOURCE.replace("self.offset + 1", "self()")
    source += f"    {member}\n    def __call__(self):\n        return self.SIZE + 1\n"
    sources = [source, source.replace("+ 1", "+ 22"), source.replace(member, "SIZE = 3000")]
    values = [study.run(define_experiment(source, "cell")).scores["value"] for source in sources]
    assert values == [11, 32, 3001]
