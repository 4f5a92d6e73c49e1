"""The header and the rows under it, from delimited text or a workbook."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from mfop.data.files import check_free_resources, translate_read_errors
from mfop.data.io.cells import (
    COMMENT_MARKERS,
    Row,
    UncomputedFormula,
    is_number,
    normalize_column_name,
)
from mfop.data.names import validate_choice

SPACE = " "
_WIDE_GAP = "  "  # two or more spaces, so that a name may contain one
_DELIMITERS = (",", ";", "\t", "|", SPACE, _WIDE_GAP)
_MAX_HEADER_ROW = 200
_MIN_NUMERIC_RUN = 8  # consecutive rows of numbers that mark the start of data with no header


class MissingColumnError(ValueError):
    """No row of a file contains all the requested column names."""


@dataclass(frozen=True)
class RawTable:
    """`preamble` is above the header, and `rows` below. A workbook has no `delimiter`."""

    preamble: list[Row]
    header: Row
    rows: list[Row]
    delimiter: str | None = None


def read_text_table(path: Path, names: Sequence[str | int]) -> RawTable:
    """Split the lines at the delimiter under which one of them contains all of `names`.

    Integers are column numbers, from 1. The header is then generated, by `_create_header`.
    """
    import chardet

    with translate_read_errors(path) as file:
        check_free_resources(f"Reading {file}", memory_bytes=50 * file.stat().st_size)
        data = file.read_bytes()
        encodings = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
        detected = chardet.detect(data, include_encodings=encodings, max_bytes=len(data))
        lines = io.StringIO(file.read_text(encoding=detected["encoding"] or "utf-8")).readlines()
        previews = {
            delimiter: list(islice(_split_lines(lines, delimiter, strict=False), _MAX_HEADER_ROW))
            for delimiter in _DELIMITERS
        }
    headers = _find_headers(path, previews, names)
    mismatch_counts = {key: _count_width_mismatches(headers[key], previews[key]) for key in headers}
    explicit = [delimiter for delimiter in headers if delimiter not in (SPACE, _WIDE_GAP)]
    if explicit:
        delimiter = max(
            explicit, key=lambda key: (len(_get_keys(headers[key])), -mismatch_counts[key])
        )
    else:
        if headers.get(_WIDE_GAP) == headers.get(SPACE):
            del headers[_WIDE_GAP]
        # min keeps the first of a tie, and a wide gap is the stronger evidence.
        delimiter = min(reversed(headers), key=mismatch_counts.__getitem__)
    header = headers[delimiter]
    with translate_read_errors(path):
        rows = list(_split_lines(lines, delimiter, strict=True, start=header.line_number))
    preamble = _get_preamble(header, previews[delimiter])
    return RawTable(preamble, header, rows, SPACE if delimiter == _WIDE_GAP else delimiter)


def read_workbook_table(path: Path, sheet_name: str | None, names: Sequence[str | int]) -> RawTable:
    """Read the sheet `sheet_name`, or the only one that has a row with all of `names`."""
    with translate_read_errors(path) as file:
        check_free_resources(f"Reading {file}", memory_bytes=200 * file.stat().st_size)
        if file.suffix.lower() in (".xlsx", ".xlsm"):
            grids = _read_xlsx(file)
        else:
            frames = pd.read_excel(
                file, None, header=None, dtype=object, na_filter=False, engine="calamine"
            )
            grids = {name: frame.to_numpy().tolist() for name, frame in frames.items()}
    if sheet_name is not None:
        validate_choice("sheet", sheet_name, grids)
        grids = {sheet_name: grids[sheet_name]}
    sheets = {
        name: [Row(index + 1, list(map(_strip_cell, cells))) for index, cells in enumerate(grid)]
        for name, grid in grids.items()
    }
    headers = _find_headers(path, sheets, names)
    if len(headers) > 1:
        raise ValueError(f"the sheets {list(headers)} all have these columns; pass '{path}#SHEET'")
    name, header = headers.popitem()
    return RawTable(_get_preamble(header, sheets[name]), header, sheets[name][header.line_number :])


def _get_preamble(header: Row, rows: list[Row]) -> list[Row]:
    above = [row for row in rows if row.line_number <= header.line_number]
    return [row for row in above if row.value_count and row is not header]


def _split_lines(lines: list[str], delimiter: str, strict: bool, start: int = 0) -> Iterator[Row]:
    # pandas' parser takes its width from the first line, which may be a title, and pads short rows.
    source: Iterator[str] = islice(lines, start, None)
    is_aligned = delimiter in (SPACE, _WIDE_GAP)
    if is_aligned:
        gap = re.compile(rf"\s{{{len(delimiter)},}}|\t")
        delimiter = "\t"
        source = (gap.sub("\t", line.strip()) for line in source)
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=strict)
    for raw_cells in reader:
        cells = [cell.strip() for cell in raw_cells]
        if is_aligned:
            cells = [cell.replace("\t", " ") for cell in cells]
        if is_aligned and cells and cells[0] in COMMENT_MARKERS:  # as NumPy writes before a header
            cells[:2] = [" ".join(cells[:2])]
        yield Row(start + reader.line_num, cells)


def _count_width_mismatches(header: Row, rows: list[Row]) -> int:
    widths = [len(row.cells) for row in rows if row.line_number > header.line_number]
    return len(widths) - widths.count(len(header.cells))


def _strip_cell(cell: Any) -> Any:
    if cell is None:
        return ""
    return cell.strip() if isinstance(cell, str) else cell


def _read_xlsx(path: Path) -> dict[str, list[list[Any]]]:
    import openpyxl

    # Libraries that cannot compute formulas save no result, or zero and a request to recalculate.
    with zipfile.ZipFile(path) as archive:
        has_placeholders = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
    grids: dict[str, list[list[Any]]] = {}
    with (
        closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as results,
        closing(openpyxl.load_workbook(path, read_only=True)) as formulas,
    ):
        for result_sheet, formula_sheet in zip(results, formulas, strict=True):
            result_sheet.reset_dimensions()  # some writers declare a wrong size
            formula_sheet.reset_dimensions()
            grids[result_sheet.title] = [
                [_get_value(*pair, has_placeholders) for pair in zip(*rows, strict=True)]
                for rows in zip(result_sheet.rows, formula_sheet.rows, strict=True)
            ]
    return grids


def _get_value(result: Any, formula: Any, has_placeholders: bool) -> Any:
    # A result of "" has the type "str".
    is_missing = result.value is None and result.data_type != "str"
    is_placeholder = has_placeholders and result.value == 0
    if formula.data_type == "f" and (is_missing or is_placeholder):
        return UncomputedFormula(formula.coordinate)
    return result.value


def _find_headers(
    path: Path, candidates: Mapping[str, list[Row]], names: Sequence[str | int]
) -> dict[str, Row]:
    """For each candidate that has rows with all of `names`, the one with the most names."""
    numbers = [name for name in names if isinstance(name, int)]
    if numbers:
        created = {key: _create_header(rows, numbers) for key, rows in candidates.items()}
        if not any(created.values()):
            raise ValueError(f"expected rows of numbers in columns {numbers} of {path}, got none")
        return {key: header for key, header in created.items() if header}
    keys = set(map(normalize_column_name, names))
    headers = {}
    for candidate, rows in candidates.items():
        matches = [row for row in rows[:_MAX_HEADER_ROW] if keys <= _get_keys(row)]
        if matches:
            headers[candidate] = max(matches, key=lambda row: len(_get_keys(row)))
    if headers:
        return headers

    def compute_similarity(row: Row) -> tuple[int, int]:
        words = {key for key in _get_keys(row) if key[0].isalpha()}
        return len(keys & words), len(words)

    all_rows = [row for rows in candidates.values() for row in rows[:_MAX_HEADER_ROW]]
    nearest = max(all_rows, key=compute_similarity, default=Row(1, []))
    missing = [name for name in names if normalize_column_name(name) not in _get_keys(nearest)]
    found = [str(cell) for cell in nearest.cells if cell != ""][:30]
    raise MissingColumnError(
        f"expected the columns {missing} in {path}, but its header seems to be {found}"
    )


def _create_header(rows: list[Row], numbers: Sequence[int]) -> Row | None:
    """The names "column 1" and so on, just above the first run of numbers in those columns."""
    rows = [row for row in rows[:_MAX_HEADER_ROW] if row.value_count]
    is_numeric = [all(is_number(row.get_cell(number - 1)) for number in numbers) for row in rows]
    for index, row in enumerate(rows):
        if all(is_numeric[index : index + _MIN_NUMERIC_RUN]):
            width = max(column for column, cell in enumerate(row.cells, 1) if cell != "")
            return Row(row.line_number - 1, [f"column {column + 1}" for column in range(width)])
    return None


def _get_keys(row: Row) -> set[str]:
    return set(map(normalize_column_name, row.cells)) - {""}
