"""CSV output in which the user's text stays text."""

from pathlib import Path

import pandas as pd


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a new file. Text that a spreadsheet would run as a formula gets an apostrophe."""
    escaped = table.map(_escape_formula).rename(columns=_escape_formula)
    path.parent.mkdir(parents=True, exist_ok=True)
    # The byte-order mark is what makes Excel read UTF-8.
    escaped.to_csv(path, index=False, mode="x", encoding="utf-8-sig")


def _escape_formula(cell: object) -> object:
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{cell}"
    return cell
