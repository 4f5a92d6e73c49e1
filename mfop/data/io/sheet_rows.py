"""Selects the data rows of a table, and refuses those that would be misread."""

import re
from dataclasses import dataclass

from mfop.data.io.cells import (
    COMMENT_MARKERS,
    Row,
    is_missing_value,
    is_number,
    normalize_column_name,
)
from mfop.data.io.sheet_files import SPACE, RawTable

_MAX_UNIT_ROWS = 3  # such as the unit, the sensor and a comment
_SAMPLED_ROW_COUNT = 20
# A word that starts as a number does, except 1/s and 10^3; an error value; or infinity.
_NOT_A_UNIT = re.compile(r"(^|\s)[<>~+.,-]*(?!1/|10\^)\d|^#\w|^[+-]?(inf|∞)", re.IGNORECASE)
_UNIT_ROW_LABEL = re.compile(r"-*|units?|\(.*\)|\[.*\]", re.IGNORECASE)
_OPTIONAL_COLUMN = re.compile(r"(comment|note|remark)s?", re.IGNORECASE)


@dataclass
class Segment:
    """The data `rows` under one occurrence of the header, and the rows that describe them."""

    preamble: list[Row]
    header: Row
    unit_rows: list[Row]
    rows: list[Row]


def select_segments(path: str, table: RawTable) -> tuple[list[Segment], int]:
    """The segments that have data, without blank rows or comments, and the number of columns."""
    width = max(index for index, cell in enumerate(table.header.cells, 1) if cell != "")
    segments = _split_segments(table, width)
    for segment in segments:
        rows = _remove_comments(path, segment.rows, width)
        unit_row_count = _count_unit_rows(rows)
        segment.unit_rows, segment.rows = rows[:unit_row_count], rows[unit_row_count:]
    segments = [segment for segment in segments if segment.rows]
    if not segments:
        raise ValueError(f"expected rows under the header of {path}, got none")
    rows = [row for segment in segments for row in segment.rows]
    while _is_unused_column(segments[0], rows, width - 1):
        width -= 1
    _validate_widths(path, table, rows, width)
    return segments, width


def _split_segments(table: RawTable, width: int) -> list[Segment]:
    """A repeated header starts a segment. The rows before it may repeat the preamble's labels."""
    segments = [Segment(table.preamble, table.header, [], [])]
    header_cells = table.header.cells[:width]
    for row in table.rows:
        rows = segments[-1].rows
        if row.cells[:width] == header_cells:
            preamble: list[Row] = []
            for original in reversed(table.preamble):
                if not (rows and _repeats_label(rows[-1], original)):
                    break
                preamble.insert(0, rows.pop())
            segments.append(Segment(preamble, row, [], []))
        elif row.value_count:
            rows.append(row)
    return segments


def _repeats_label(row: Row, original: Row) -> bool:
    label = normalize_column_name(original.cells[0])
    is_repeated = (
        normalize_column_name(row.cells[0]) == label and row.value_count == original.value_count
    )
    return is_repeated and label != "" and not is_number(label)


def _count_unit_rows(rows: list[Row]) -> int:
    for index, row in enumerate(rows[:_MAX_UNIT_ROWS]):
        if not _is_unit_row(row, rows[index + 1 : index + _SAMPLED_ROW_COUNT]):
            return index
    return _MAX_UNIT_ROWS


def _is_unit_row(row: Row, below: list[Row]) -> bool:
    """Whether `row` has units where the rows `below` have numbers, and no label of its own."""
    numeric_columns = _find_numeric_columns(below)
    for column, cell in enumerate(row.cells):
        has_values = any(other.get_cell(column) != "" for other in below)
        if has_values and not (column in numeric_columns or _UNIT_ROW_LABEL.fullmatch(str(cell))):
            return False
    cells = [row.get_cell(column) for column in numeric_columns]
    # "-" is the unit of a dimensionless quantity.
    units = [str(cell) for cell in cells if cell == "-" or not is_missing_value(cell)]
    return bool(units) and not any(is_number(unit) or _NOT_A_UNIT.search(unit) for unit in units)


def _find_numeric_columns(rows: list[Row]) -> set[int]:
    return {index for row in rows for index, cell in enumerate(row.cells) if is_number(cell)}


def _is_unused_column(segment: Segment, rows: list[Row], index: int) -> bool:
    """Whether a last column is empty, and is for comments or has a setting in the row of units."""
    is_optional = _OPTIONAL_COLUMN.fullmatch(str(segment.header.cells[index]))
    is_setting = any(is_number(row.get_cell(index)) for row in segment.unit_rows)
    if not (index > 0 and (is_optional or is_setting)):
        return False
    return all(row.get_cell(index) == "" for row in rows)


def _has_comment_marker(row: Row) -> bool:
    first_cell = str(row.cells[0])
    return first_cell[:1] in COMMENT_MARKERS and first_cell[1:2].strip() == ""


def _remove_comments(path: str, rows: list[Row], width: int) -> list[Row]:
    """A row that starts with "# " or "% " is a comment, unless that is its label, as in "# 1"."""
    labels = [row.cells[0] for row in rows if not _has_comment_marker(row)]
    if len(labels) == len(rows):
        return rows
    is_numeric_column = bool(labels) and all(map(is_number, labels))
    data_rows = []
    for row in rows:
        if not _has_comment_marker(row):
            data_rows.append(row)
            continue
        other_cells = [cell for cell in row.cells[1:] if cell != ""]
        number_count = sum(map(is_number, other_cells))
        is_full_width = len(row.cells) >= width and len(other_cells) < width
        if number_count == 0 or not (is_full_width or number_count == len(other_cells)):
            continue
        if row.cells[0][1:].strip().isdigit() or not labels:
            data_rows.append(row)
        elif is_full_width and not is_numeric_column:
            raise ValueError(
                f"line {row.line_number} of {path} may be a comment or a row labelled "
                f"{row.cells[0]!r}; remove the line, or its {row.cells[0][0]!r}"
            )
    return data_rows


def _validate_widths(path: str, table: RawTable, rows: list[Row], width: int) -> None:
    """Refuse a row whose cells may be under the wrong names."""
    longest = max(len(row.cells) for row in rows)
    numeric_columns: set[int] = set()
    full_width = min(longest, len(table.header.cells))
    if any(len(row.cells) < full_width for row in rows):
        numeric_columns = _find_numeric_columns(rows)
    for row in rows:
        count = len(row.cells)
        if count > width and any(cell != "" for cell in row.cells[width:]):
            raise ValueError(
                f"line {row.line_number} of {path} has more cells than the header; "
                "quote cells that contain the delimiter, such as 1,5"
            )
        if table.delimiter is None:  # a workbook's cells have addresses, so they cannot shift
            continue
        if table.delimiter == SPACE or (table.delimiter == "," and longest < width):
            # Also if every row is short, because a name may contain these delimiters.
            is_shifted = count < width
        else:
            is_shifted = count < full_width and not _omits_only_text(row, numeric_columns)
        if is_shifted:
            raise ValueError(
                f"line {row.line_number} of {path} has {count} cells, fewer than its header "
                f"{table.header.cells}; fill every cell, and quote names that contain the delimiter"
            )


def _omits_only_text(row: Row, numeric_columns: set[int]) -> bool:
    """Whether a short row only lacks trailing text, such as an optional note."""
    last_index = len(row.cells) - 1
    if max(numeric_columns, default=0) > last_index:
        return False
    return last_index not in numeric_columns or is_number(row.cells[last_index])
