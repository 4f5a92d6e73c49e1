"""Detects a row that holds a statistic of the rows above it, from its values alone.

Ordinary data can equal a statistic too, as the centre point of a design does. So the evidence
required of the values depends on how much the row's label differs from the labels above.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from pathlib import PurePath
from typing import Any

import numpy as np

from mfop.data.arrays import Array
from mfop.data.io.cells import DECIMAL_MARKS, is_number, parse_numbers

_MAX_FOOTER_ROWS = 8
_MAX_LABELLED_PROBABILITY = 3e-3  # that unrelated values match a statistic as closely
_MAX_UNLABELLED_PROBABILITY = 1e-4
# Not the extremes, which a repeated run equals, nor the sum, which the third of 1, 2, 3 does.
_UNLABELLED_STATISTICS = ("mean", "standard deviation", "population standard deviation")
_SUBTOTAL_STATISTICS = ("mean", "sum", "sum or mean")


@dataclass(frozen=True)
class Match:
    """A row equals `statistic` in all its columns, of which `column_count` vary above it."""

    row_index: int
    statistic: str
    column_count: int
    probability: float
    is_exact: bool
    is_centre_point: bool


def find_summary_row(cells: Array) -> Match | None:
    """The first summary among `cells`, shaped `(rows, columns)`, if there is one."""
    columns = [column for column in cells.T if (column != "").any()]
    values = np.column_stack([_parse_column(column) for column in columns])
    labels = _get_labels(columns, values)
    row_count = len(cells)
    series_length = row_count
    if labels:
        series_length = _count_series_labels(labels)
    if 2 <= series_length < row_count:
        # A row that interrupts a series of labels needs no further evidence if a footer follows.
        is_footer = bool(_match_statistics(values, row_count - 1, series_length))
        for match in _match_statistics(values, series_length, series_length):
            is_subtotal = match.statistic in _SUBTOTAL_STATISTICS and _is_significant(match, True)
            if is_footer or is_subtotal:
                return match
    for index in range(max(2, row_count - _MAX_FOOTER_ROWS), row_count):
        # Summaries are a footer: the last row must be one too.
        if not _match_statistics(values, row_count - 1, index):
            continue
        has_label = bool(labels) and _is_new_label(labels[index], labels[:index])
        for match in _match_statistics(values, index, index):
            if _is_significant(match, has_label):
                return match
    return None


def _is_significant(match: Match, has_label: bool) -> bool:
    if has_label:
        is_exact_twice = match.is_exact and match.column_count >= 2
        return is_exact_twice or match.probability < _MAX_LABELLED_PROBABILITY
    if match.statistic not in _UNLABELLED_STATISTICS or match.is_centre_point:
        return False
    return match.column_count >= 2 and match.probability < _MAX_UNLABELLED_PROBABILITY


def _parse_column(column: Array) -> Array:
    try:
        return column.astype(float)  # much faster than the general parser
    except (TypeError, ValueError):
        readings = [parse_numbers(column, mark) for mark in DECIMAL_MARKS]
        return max(readings, key=lambda values: np.isfinite(values).sum())


def _get_labels(columns: Sequence[Array], values: Array) -> list[str]:
    """The first column that is not all numbers, where an empty cell counts only in column one."""
    for index, column in enumerate(columns):
        is_label = np.isnan(values[:, index])
        if index > 0:
            is_label &= column != ""
        if is_label.any():
            return [str(cell) for cell in column]
    return []


def _count_series_labels(labels: Sequence[str]) -> int:
    """The number of leading labels that form a series, such as 1, 2, 3 or A, B or run1, run2."""
    for index, (previous, label) in enumerate(pairwise(labels), start=1):
        if not _is_successor(label, previous):
            # Equal labels name a group, and the next group may have any name.
            is_one_group = len(set(labels[:index])) == 1 and previous != ""
            return 1 if is_one_group else index
    return len(labels)


def _is_successor(label: str, previous: str) -> bool:
    if is_number(label) and is_number(previous):
        return True
    if re.sub(r"\d+", "0", label) == re.sub(r"\d+", "0", previous):
        return True
    if label and previous and label == previous[:-1] + chr(ord(previous[-1]) + 1):
        return True
    suffix = PurePath(label).suffix
    return suffix != "" and suffix == PurePath(previous).suffix


def _is_new_label(label: str, previous_labels: Sequence[str]) -> bool:
    return label not in previous_labels and not _is_successor(label, previous_labels[-1])


def _match_statistics(values: Array, row_index: int, data_row_count: int) -> list[Match]:
    """The statistics of the first `data_row_count` rows that equal the row, up to its rounding."""
    is_used = np.isfinite(values[row_index])
    is_used &= np.isfinite(values[:data_row_count]).sum(axis=0) >= 2
    row = values[row_index, is_used]
    data = np.asfortranarray(values[:data_row_count, is_used])
    if not np.isfinite(data).all():
        data = np.ma.masked_invalid(data)  # only if needed, because masked reductions are slow
    resolution = np.array([_get_resolution(value) for value in row])
    matches = []
    with np.errstate(all="ignore"):  # squares may overflow
        spread = np.asarray(data.max(axis=0) - data.min(axis=0))
        varies = spread > 0
        if not varies.any():
            return []
        probability = np.minimum(resolution[varies] / spread[varies], 1).prod()
        midrange = data.min(axis=0) + spread / 2
        is_centre_point = bool(np.all(abs(row - midrange) <= resolution / 2))
        rounding = np.minimum(resolution / 2, 0.05 * abs(row))
        for statistic, expected in _compute_statistics(data, row).items():
            error = abs(np.ma.filled(expected, np.nan) - row) - 1e-9 * abs(row)
            tolerance = 0 if statistic in ("minimum", "maximum") else rounding
            if np.all(error <= tolerance):
                is_exact = bool(np.all(error <= 0))
                matches.append(
                    Match(
                        row_index, statistic, varies.sum(), probability, is_exact, is_centre_point
                    )
                )
    return matches


def _compute_statistics(data: Any, row: Array) -> dict[str, Any]:
    mean = data.mean(axis=0)
    total = data.sum(axis=0)
    count = np.ma.count(data, axis=0)
    deviation = data.std(axis=0, ddof=1)
    return {
        "mean": mean,
        "sum": total,
        "sum or mean": np.where(abs(row - total) < abs(row - mean), total, mean),
        "standard deviation": deviation,
        "population standard deviation": data.std(axis=0),
        "standard error": deviation / np.sqrt(count),
        "variance": deviation**2,
        "minimum": data.min(axis=0),
        "maximum": data.max(axis=0),
        "median": np.ma.median(data, axis=0),
        "count": count.astype(float),
    }


def _get_resolution(value: float) -> float:
    """The unit of the last significant decimal digit, at most one."""
    exponent = Decimal(str(value)).normalize().as_tuple().exponent
    return 10.0 ** min(int(exponent), 0)
