"""Chapters' parameters."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mfop.book.build import read_page_paths
from mfop.book.chapter import get_default_parameters, parse_value, read_notebook
from mfop.project import get_book_root


@given(st.text(), st.sampled_from(["", "file.csv", None]))
def test_text_is_never_evaluated(text, default):
    assert parse_value("name", text, default) == text


@pytest.mark.parametrize(
    ("text", "default", "expected"),
    [("3", 1, 3), ("3", 0.5, 3.0), ("False", True, False), ("8,16", [4], [8, 16])],
)
def test_a_value_takes_the_type_of_its_default(text, default, expected):
    assert repr(parse_value("name", text, default)) == repr(expected)


def test_every_real_chapter_is_in_the_contents_and_defaults_to_laptop():
    root = get_book_root()
    listed_paths = {path for path in read_page_paths(root).values() if "notebooks/" in path}
    sources = list(root.glob("notebooks/*.py"))
    assert {f"notebooks/{source.stem}" for source in sources} == listed_paths
    for source in sources:
        assert get_default_parameters(read_notebook(source))["profile"] == "laptop"
