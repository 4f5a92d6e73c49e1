"""The own-data chapters, run in this process on files in the working directory."""

from pathlib import Path

import matplotlib
import pytest

from mfop.plots import page

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


@pytest.fixture
def run_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(page, "glue", lambda **values: None)
    monkeypatch.setattr(page, "show", lambda figure, *_: figure.draw_without_rendering())

    def run_chapter(chapter, **parameters):
        source = (NOTEBOOKS / f"your_{chapter}.py").read_text("utf-8")
        before, after = source.split("\nfrom ", 1)
        names = {}
        exec(before, names)
        assert parameters.keys() <= names.keys()
        with matplotlib.rc_context({"backend": "agg"}):
            exec(f"from {after}", names | {"profile": "smoke", "results": "out"} | parameters)

    yield run_chapter
    matplotlib.pyplot.close("all")


@pytest.fixture
def assert_refused(run_report):
    def assert_chapter_refused(chapter, message, **parameters):
        before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
        with pytest.raises(ValueError, match=message):
            run_report(chapter, **parameters)
        assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before

    return assert_chapter_refused
