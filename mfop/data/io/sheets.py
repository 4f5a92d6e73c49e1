"""Named columns from a CSV or Excel file."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from mfop.data.arrays import Array
from mfop.data.io.cells import (
    DECIMAL_MARKS,
    UncomputedFormula,
    infer_decimal_mark,
    is_missing_value,
    is_number,
    normalize_column_name,
    parse_numbers,
    strip_column_name,
)
from mfop.data.io.sheet_files import read_text_table, read_workbook_table
from mfop.data.io.sheet_rows import Segment, select_segments
from mfop.data.io.summary_rows import find_summary_row
from mfop.data.names import validate_choice

_WORKBOOK_PATH = re.compile(r"(.*\.(?:xls[xm]?|ods))(?:#(.+))?", re.IGNORECASE)
# A program that writes 950 and not 950.000 would write 1.2 and not 1.200.
_SMALL_INTEGER = re.compile(r"-?[1-9]\d\d?")
_PADDED_DECIMAL = re.compile(r"-?\d+\.\d\d0")


@dataclass(frozen=True)
class Sheet:
    """`cells` has normalized column names, and is indexed by line number.

    An empty `decimal_mark` is inferred from the cells.
    """

    path: str
    cells: pd.DataFrame
    segments: list[Segment]
    delimiter: str | None
    decimal_mark: str

    def find_columns(self, name: str) -> list[int]:
        """The indices of the columns called `name`. Letter case counts only between several."""
        indices = np.flatnonzero(self.cells.columns == normalize_column_name(name)).tolist()
        header = self.segments[0].header.cells
        exact = [i for i in indices if strip_column_name(header[i]) == strip_column_name(name)]
        return exact or indices

    def find_column(self, name: str) -> int:
        indices = self.find_columns(name)
        if not indices:
            raise ValueError(f"expected values under {name!r} in {self.path}, got none")
        if len(indices) > 1:
            raise ValueError(f"{self.path} has {len(indices)} columns named {name!r}; rename one")
        return indices[0]

    def get_unit(self, index: int) -> str:
        """The text between the header and the data in the column `index`, or ""."""
        units = {
            " ".join(str(row.get_cell(index)) for row in segment.unit_rows).strip()
            for segment in self.segments
        } - {""}
        if len(units) > 1:
            raise ValueError(
                f"column {index + 1} of {self.path} has the units {sorted(units)}; convert to one"
            )
        return "".join(units)

    def read_numbers(self, names: Sequence[str], *, allow_missing: bool = False) -> Array:
        """`(rows, names)`. With `allow_missing`, an empty cell or one such as "n/a" is NaN."""
        indices = [self.find_column(name) for name in names]
        if len(set(indices)) < len(indices):
            raise ValueError(f"expected distinct columns of {self.path}, got {list(names)}")
        return self.parse_columns(indices, allow_missing=allow_missing)

    def parse_columns(self, indices: Sequence[int], *, allow_missing: bool = False) -> Array:
        """As `read_numbers`, by column index."""
        cells = self._get_cells(indices)
        mark = self.decimal_mark or infer_decimal_mark(cells.flat) or self._resolve_mark(indices)
        values = parse_numbers(cells.flat, mark).reshape(cells.shape)
        for row, column in np.argwhere(~np.isfinite(values)).tolist():
            if not (allow_missing and is_missing_value(cells[row, column])):
                raise ValueError(
                    "expected a finite number (all with one decimal mark) "
                    f"{self.describe_cell(row, indices[column])}; correct or remove that row"
                )
        return values

    def read_strings(self, name: str) -> list[str]:
        strings = [str(cell) for cell in self._get_cells([self.find_column(name)])[:, 0]]
        if "" in strings:
            line_number = self.cells.index[strings.index("")]
            raise ValueError(
                f"expected a value under {name!r} in line {line_number} of {self.path}"
            )
        return strings

    def read_labels(self, name: str) -> Array:
        """A column that names groups: 1 and 1.0 are one group, and so are "A" and "a"."""
        try:
            return self.read_numbers([name])[:, 0]
        except ValueError:
            labels = map(normalize_column_name, self.read_strings(name))
            return np.array([label.rstrip(".") for label in labels])

    def read_file_paths(self, *, allow_duplicates: bool = False) -> list[Path]:
        """The column "file", whose paths are relative to the sheet's directory."""
        directory = split_sheet_path(self.path)[0].parent
        paths = [directory / name.replace("\\", "/") for name in self.read_strings("file")]
        is_duplicate = pd.Index(paths).duplicated()
        if is_duplicate.any() and not allow_duplicates:
            duplicate = paths[is_duplicate.argmax()]
            raise ValueError(f"{self.path} lists {duplicate} twice; give each file one row")
        return paths

    def _resolve_mark(self, indices: Sequence[int]) -> str:
        """The decimal mark of columns that are valid under both, from the rest of the sheet."""
        cells = self._get_cells(indices)
        point_values, comma_values = (parse_numbers(cells.flat, mark) for mark in DECIMAL_MARKS)
        is_valid = np.isfinite(point_values) & np.isfinite(comma_values)
        is_ambiguous = (is_valid & (point_values != comma_values)).reshape(cells.shape)
        if not is_ambiguous.any():
            return "."
        marks = {
            infer_decimal_mark(column)
            for column in self.cells.to_numpy().T
            if all(is_number(cell) or is_missing_value(cell) for cell in column)
        } - {None}
        if len(marks) == 1:
            return str(marks.pop())
        for column in np.flatnonzero(is_ambiguous.any(axis=0)).tolist():
            if marks or self._may_have_thousands(list(map(str, cells[:, column]))):
                cell = self.describe_cell(int(is_ambiguous[:, column].argmax()), indices[column])
                raise ValueError(
                    f"expected a clear decimal mark {cell}, which may be a decimal fraction or "
                    "a thousand times that; set decimal_mark to '.' or ',', or write 1234 or 1.2340"
                )
        return "."

    def _may_have_thousands(self, texts: list[str]) -> bool:
        if self.delimiter == ";" or any("," in text for text in texts):
            return True
        has_integer = any(map(_SMALL_INTEGER.fullmatch, texts))
        return self.delimiter != "," and has_integer and any(map(_PADDED_DECIMAL.fullmatch, texts))

    def describe_cell(self, row: int, column: int) -> str:
        name = self.segments[0].header.cells[column]
        line_number, cell = self.cells.index[row], self.cells.iat[row, column]
        return f"under {name!r} in line {line_number} of {self.path}, got {cell!r}"

    def _get_cells(self, indices: Sequence[int]) -> Array:
        cells = self.cells.iloc[:, list(indices)].to_numpy(object)
        for cell in cells.flat:
            if isinstance(cell, UncomputedFormula):
                raise ValueError(
                    f"cell {cell.address} of {self.path} has a formula with no saved result; "
                    "recalculate the workbook in Excel or LibreOffice, and save it"
                )
        return cells


def read_sheet(path: str | Path, names: Sequence[str], decimal_mark: str = "") -> Sheet:
    """The rows under the line that contains all of `names`. "book.xlsx#Runs" selects a sheet."""
    sheet = read_cells(path, names, decimal_mark)
    summary = find_summary_row(sheet.cells.to_numpy())
    if summary is not None:
        raise ValueError(
            f"line {sheet.cells.index[summary.row_index]} of {sheet.path} seems to be a summary: "
            f"it holds the {summary.statistic} of the rows above. If it is data, move it to the "
            "top; if not, remove it"
        )
    return sheet


def read_cells(path: str | Path, names: Sequence[str | int], decimal_mark: str) -> Sheet:
    """`read_sheet` without its search for summary rows. Integers are column numbers, from 1."""
    if decimal_mark:
        validate_choice("decimal_mark", decimal_mark, DECIMAL_MARKS)
    full_path = str(Path(path).expanduser())
    file, sheet_name = split_sheet_path(full_path)
    if _WORKBOOK_PATH.fullmatch(full_path):
        table = read_workbook_table(file, sheet_name, names)
    else:
        table = read_text_table(file, names)
    segments, width = select_segments(full_path, table)
    rows = [row for segment in segments for row in segment.rows]
    cells = pd.DataFrame(
        [(row.cells + [""] * width)[:width] for row in rows],
        index=[row.line_number for row in rows],
        columns=[normalize_column_name(cell) for cell in table.header.cells[:width]],
        dtype=object,
    )
    return Sheet(full_path, cells, segments, table.delimiter, decimal_mark)


def read_columns(path: str | Path, names: Sequence[str], decimal_mark: str = "") -> Array:
    """The named columns of a CSV or Excel file, as `(rows, names)`."""
    return read_sheet(path, names, decimal_mark).read_numbers(names)


def split_sheet_path(path: str | Path) -> tuple[Path, str | None]:
    """The file and the sheet's name in "book.xlsx#Runs". Other paths have no sheet name."""
    match = _WORKBOOK_PATH.fullmatch(str(path))
    if match is None:
        return Path(path), None
    return Path(match[1]), match[2]


def split_names(text: str) -> list[str]:
    """Split names at commas. A name that contains a comma goes in double quotes."""
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True)) if name]
