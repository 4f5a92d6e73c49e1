"""One channel against time, from the export of an oscilloscope or a data logger."""

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from mfop.data.arrays import Array
from mfop.data.io.cells import (
    Row,
    infer_decimal_mark,
    is_number,
    normalize_column_name,
    parse_number,
)
from mfop.data.io.sheet_files import MissingColumnError
from mfop.data.io.sheet_rows import Segment
from mfop.data.io.sheets import Sheet, read_cells

# The labels of settings, in lower case and without punctuation. A time may end in "s", its unit.
_START_LABEL = re.compile(r"(start(time)?|[xt]0|xorg|xzero)s?")
_INCREMENT_LABEL = re.compile(
    r"([xt]?inc(r|rement)?|delta[xt]|dt|timestep|sampl(e|ing)(interval|period))s?"
)
_UNIT_LABEL = re.compile(r"(y|vertical)units?(label)?")


@dataclass(frozen=True)
class Signal:
    """`descriptions` are the names and units that the file gives to the time and to the values.

    `increment` is the file's own setting, in seconds, if `time` was computed from it.
    """

    time: Array
    values: Array
    descriptions: tuple[str, str]
    increment: float | None


def read_signal(
    path: str | Path,
    time_column: str,
    value_column: str,
    *,
    time_step: float = 0.0,
    segment: int = 0,
    decimal_mark: str = "",
) -> Signal:
    """Read two columns, given by name or both by number. See `mfop.flame.traces.read_trace`."""
    if not 0 <= time_step < np.inf:
        raise ValueError(f"time_step must be a finite number of at least zero, got {time_step}")
    has_time_column = bool(time_column) and not time_step
    names = [time_column, value_column] if has_time_column else [value_column]
    sheet, names = _read_sheet(path, names, decimal_mark)
    value_index = sheet.find_column(names[-1])
    values = sheet.parse_columns([value_index], allow_missing=True)[:, 0]
    is_sample = _find_samples(sheet, value_index, values)

    time, time_description = np.full(len(values), np.nan), ""
    if time_step:
        time = time_step * np.arange(len(values))
    elif has_time_column:
        time_index = _find_time_column(sheet, names[0], value_index)
        time = sheet.parse_columns([time_index], allow_missing=True)[:, 0]
        time_description = _describe_column(sheet, time_index)
    increment = None
    if not time_step:
        time, increment = _apply_increment(sheet, time, value_index)

    rows = _select_rows(sheet, time, np.flatnonzero(is_sample), segment)
    value_description = _describe_column(sheet, value_index)
    if unit := _find_setting(sheet.segments[0], _UNIT_LABEL, value_index):
        value_description += f" ({unit})"
    return Signal(time[rows], values[rows], (time_description, value_description), increment)


def _read_sheet(path: str | Path, names: list[str], decimal_mark: str) -> tuple[Sheet, list[str]]:
    """The sheet, and `names` as its header has them."""
    if not all(name.isdecimal() and int(name) > 0 for name in names):
        try:
            return read_cells(path, names, decimal_mark), names
        except MissingColumnError as error:
            raise ValueError(
                f"{error}; set time and pressure to two names, or to two column numbers from 1"
            ) from None
    numbers = [int(name) for name in names]
    sheet = read_cells(path, numbers, decimal_mark)
    for row in _find_label_rows(sheet):
        for number in numbers:
            if str(number) in row.cells and row.get_cell(number - 1) != str(number):
                raise ValueError(
                    f"{number} may be a column number or a name in line {row.line_number} of "
                    f"{path}, {row.cells}; set time and pressure to names from that line"
                )
    return sheet, [f"column {number}" for number in numbers]


def _find_label_rows(sheet: Sheet) -> list[Row]:
    """Above a generated header, the last two rows that have a cell for every column."""
    rows = sheet.segments[0].preamble[-3:]
    rows = [row for row in rows if row.value_count >= sheet.cells.shape[1]][-2:]
    # A setting is a label and a number.
    return rows if rows and not is_number(rows[-1].get_cell(1)) else []


def _describe_column(sheet: Sheet, index: int) -> str:
    name = str(sheet.segments[0].header.cells[index])
    labels = [sheet.get_unit(index)]
    if name == f"column {index + 1}":
        labels = [str(row.get_cell(index)) for row in _find_label_rows(sheet)]
    return " ".join([name, *(f"({label.strip('()[]')})" for label in labels if label)])


def _find_time_column(sheet: Sheet, name: str, value_index: int) -> int:
    """Where each channel has its own time column, that is the nearest one to its left."""
    preceding = [index for index in sheet.find_columns(name) if index < value_index]
    time_index = preceding[-1] if preceding else sheet.find_column(name)
    if time_index == value_index:
        raise ValueError(f"expected distinct columns for time and pressure, got {name!r} for both")
    return time_index


def _split_by_segment(sheet: Sheet, values: Array) -> list[Array]:
    return np.split(values, np.cumsum([len(segment.rows) for segment in sheet.segments])[:-1])


def _find_samples(sheet: Sheet, index: int, values: Array) -> Array:
    """The mask of the rows with a value. A channel may start late or end early in a segment."""
    is_sample = np.isfinite(values)
    for rows in _split_by_segment(sheet, np.arange(len(values))):
        sample_rows = rows[is_sample[rows]]
        gaps = np.flatnonzero(np.diff(sample_rows) > 1)
        if gaps.size:
            cell = sheet.describe_cell(sample_rows[gaps[0]] + 1, index)
            raise ValueError(f"expected a number {cell}; correct or remove that row")
    if not is_sample.any():
        raise ValueError(f"expected a number {sheet.describe_cell(0, index)}")
    return is_sample


def _apply_increment(sheet: Sheet, time: Array, value_index: int) -> tuple[Array, float | None]:
    """Replace a time that is absent, or that counts samples, by start + increment * index."""
    is_absent = np.isnan(time).all()
    parts = _split_by_segment(sheet, time)
    counts_samples = all((np.diff(part) == 1).all() and part[0] % 1 == 0 for part in parts)
    if not (is_absent or counts_samples):
        return time, None
    times: list[Array] = []
    increment = None
    for segment in sheet.segments:
        increment = _read_setting(segment, _INCREMENT_LABEL, value_index) or increment
        if increment is None and is_absent:
            raise ValueError(
                f"{sheet.path} has neither times nor a setting such as 'Sample Interval'; "
                "set time_step to the interval between samples, in time_unit"
            )
        if increment is None:
            return time, None
        start = _read_setting(segment, _START_LABEL, value_index)
        if start is None:
            start = times[-1][-1] + increment if times else 0.0
        times.append(start + increment * np.arange(len(segment.rows)))
    return np.concatenate(times), increment


def _read_setting(segment: Segment, label: re.Pattern[str], index: int) -> float | None:
    cell = _find_setting(segment, label, index)
    if not is_number(cell):
        return None
    return parse_number(cell, infer_decimal_mark([cell]) or ("," if "," in str(cell) else "."))


def _find_setting(segment: Segment, label: re.Pattern[str], index: int) -> object:
    """The value of a setting for the column `index`, or "".

    A label in the first column has a value for each column or for all. Others are above theirs.
    """
    rows = [*segment.preamble, segment.header, *segment.unit_rows, Row(0, [])]
    for row, next_row in reversed(list(pairwise(rows))):
        for column, cell in enumerate(row.cells):
            if not label.fullmatch(re.sub(r"[\W_]", "", normalize_column_name(cell))):
                continue
            if column > 0:
                return next_row.get_cell(column)
            has_own_value = index > 0 and row.get_cell(index) != ""
            return row.get_cell(index if has_own_value else 1)
    return ""


def _select_rows(sheet: Sheet, time: Array, rows: Array, segment: int) -> Array:
    """The `rows` of the recording number `segment`. A recording ends where time goes back."""
    line_numbers = sheet.cells.index[rows]
    steps = np.diff(time[rows], prepend=-np.inf)
    is_invalid = np.isnan(time[rows]) | (steps == 0)
    if is_invalid.any():
        raise ValueError(
            f"the time in line {line_numbers[is_invalid.argmax()]} of {sheet.path} is missing or "
            "equals the previous one; correct it, or set time_step if the samples are evenly spaced"
        )
    restarts = np.flatnonzero(steps < 0)
    if restarts.size and not segment:
        raise ValueError(
            f"time goes back in line {line_numbers[restarts[0]]} of {sheet.path}, so its "
            f"{restarts.size + 1} segments may be separate recordings or parts of one; "
            "set segment to the number of one, or time_step to join them"
        )
    if not 0 <= segment <= restarts.size + 1:
        raise ValueError(f"expected segment from 1 to {restarts.size + 1}, got {segment}")
    return np.split(rows, restarts)[max(segment - 1, 0)]
