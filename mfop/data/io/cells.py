"""The cells of a sheet: column names, and numbers with either decimal mark."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from mfop.data.arrays import Array

DECIMAL_MARKS = (".", ",")
COMMENT_MARKERS = ("#", "%")
_MISSING_VALUES = {"", "-", "--", "–", "—", "na", "n/a", "#n/a", "n.a.", "nan", "null"}
_MAX_COUNTED_MARKS = 100
_GROUP_SEPARATORS = {".": re.compile("[, '’]"), ",": re.compile("[. '’]")}
_NUMBER_PATTERNS = {
    mark: re.compile(
        rf"""[+-]?
        (?: [1-9]\d{{0,2}} (?:{separator.pattern}\d{{3}})+ (?:[{mark}]\d*)?
          | (?: \d+ (?:[{mark}]\d*)? | [{mark}]\d+ ) (?:[ed][+-]?\d+)?
        )""",
        re.VERBOSE,
    )
    for mark, separator in _GROUP_SEPARATORS.items()
}


@dataclass(frozen=True, slots=True)
class Row:
    """`cells` are stripped text, or a workbook's own values. An empty cell is ""."""

    line_number: int
    cells: list[Any]

    @property
    def value_count(self) -> int:
        return len(self.cells) - self.cells.count("")

    def get_cell(self, index: int) -> Any:
        return self.cells[index] if index < len(self.cells) else ""


@dataclass(frozen=True)
class UncomputedFormula:
    """A workbook's cell that has a formula and no saved result."""

    address: str


def normalize_column_name(name: object) -> str:
    """A name without its letter case, spacing, or a prefix that marks a comment or quoted text."""
    return strip_column_name(name).casefold()


def strip_column_name(name: object) -> str:
    """As `normalize_column_name`, but with its letter case, which tells `t` from `T`."""
    text = unicodedata.normalize("NFKC", str(name)).replace("′", "'").replace("’", "'")
    text = " ".join(text.split())
    return text.lstrip("#%' ") or text


def parse_number(cell: object, decimal_mark: str) -> float:
    """The cell's value, or NaN if it is not a number with this `decimal_mark`."""
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        return float(cell)
    text = str(cell)
    if decimal_mark == "." and "_" not in text:
        try:
            return float(text)  # the common case, several times faster than the pattern
        except ValueError:
            pass
    text = unicodedata.normalize("NFKC", text).lower().replace("−", "-")
    if not _NUMBER_PATTERNS[decimal_mark].fullmatch(text):
        return math.nan
    text = _GROUP_SEPARATORS[decimal_mark].sub("", text)
    return float(text.replace(",", ".").replace("d", "e"))


def parse_numbers(cells: Iterable[object], decimal_mark: str) -> Array:
    return np.array([parse_number(cell, decimal_mark) for cell in cells])


def is_number(cell: object) -> bool:
    return any(math.isfinite(parse_number(cell, mark)) for mark in DECIMAL_MARKS)


def is_missing_value(cell: object) -> bool:
    return str(cell).casefold() in _MISSING_VALUES


def infer_decimal_mark(cells: Iterable[object]) -> str | None:
    """The commonest mark among the cells that are a number under only one: 1,5 but not 1,500."""
    texts = (cell for cell in cells if isinstance(cell, str) and ("." in cell or "," in cell))
    valid_marks = (
        [mark for mark in DECIMAL_MARKS if math.isfinite(parse_number(text, mark))]
        for text in texts
    )
    decisive_marks = (marks[0] for marks in valid_marks if len(marks) == 1)
    counts = Counter(islice(decisive_marks, _MAX_COUNTED_MARKS))
    return counts.most_common(1)[0][0] if counts else None
