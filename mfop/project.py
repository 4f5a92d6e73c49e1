"""Definitions that the commands need before they import torch."""

from pathlib import Path

PROFILES = ("smoke", "laptop", "reference", "paper")


def get_book_root() -> Path:
    """Return the directory with `book/` and `notebooks/`: in an installed wheel or the checkout."""
    package_directory = Path(__file__).parent
    if (package_directory / "_book").is_dir():
        return package_directory / "_book"
    return package_directory.parent
