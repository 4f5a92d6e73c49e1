import pytest

import mfop.book.build


@pytest.fixture(autouse=True)
def minibook_as_root(minibook, tmp_path, monkeypatch):
    """Make the commands build the miniature book, in an empty working directory."""
    monkeypatch.setattr(mfop.book.build, "get_book_root", lambda: minibook)
    monkeypatch.chdir(tmp_path)
