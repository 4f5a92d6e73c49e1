"""Text columns. A table holds each label's index, and a process sees one indicator per label.

Each indicator has its own length scale, so the fit learns which categories resemble the others.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mfop.data.arrays import Array, select_columns

Categories = list[tuple[str, ...] | None]  # For each input, its sorted labels or None.
MAX_CATEGORY_COUNT = 50  # In all columns together.


def find_categories(tables: Mapping[str, Any], names: Sequence[str] | None) -> Categories | None:
    """The labels, in all `tables`, of the columns that are text in the first; None if none is."""
    first_name, first = next(iter(tables.items()))
    dtypes = getattr(first, "dtypes", [getattr(first, "dtype", None)])
    dtypes = list(dtypes) if np.iterable(dtypes) else [dtypes]
    if all(getattr(dtype, "kind", "O") in "fiub" for dtype in dtypes):
        return None
    cells = _convert_to_cells(first, f"{first_name} x", names, None)
    is_declared = np.broadcast_to([dtype == "category" for dtype in map(str, dtypes)], len(cells.T))
    text_columns = [
        column
        for column, values in enumerate(cells.T)
        if is_declared[column] or _is_text(values, _describe_column(column, names))
    ]
    if not text_columns:
        return None
    all_cells = np.vstack(
        [_convert_to_cells(x, f"{name} x", names, len(cells.T)) for name, x in tables.items()]
    )
    categories: Categories = [None] * len(cells.T)
    for column in text_columns:
        values = all_cells[:, column]
        categories[column] = tuple(sorted(set(map(_format_label, values[~pd.isna(values)]))))
    counts = [len(labels or ()) for labels in categories]
    if sum(counts) > MAX_CATEGORY_COUNT:
        largest = _describe_column(int(np.argmax(counts)), names)
        raise ValueError(
            f"x may have {MAX_CATEGORY_COUNT} categories in all, but the input "
            f"{largest} has {max(counts)} of {sum(counts)}; drop that column if it identifies rows"
        )
    return categories


def encode_categories(
    x: Any, name: str, names: Sequence[str] | None, categories: Categories | None
) -> Any:
    """`x` with each label replaced by its index. A missing label becomes NaN."""
    if categories is None:
        return x
    cells = _convert_to_cells(x, name, names, len(categories))
    for column, labels in enumerate(categories):
        if labels is None:
            continue
        indices = {label: index for index, label in enumerate(labels)}
        for row in np.flatnonzero(~pd.isna(cells[:, column])):
            label = _format_label(cells[row, column])
            if label not in indices:
                raise ValueError(
                    f"{name} has the unseen category {label!r} in row {row} of the input "
                    f"{_describe_column(column, names)}; expected one of {list(labels)}"
                )
            cells[row, column] = indices[label]
    return np.where(pd.isna(cells), np.nan, cells)


def check_constant_categories(
    x: Array, name: str, names: Sequence[str] | None, categories: Categories, ranges: Array
) -> None:
    """Refuse another label in the encoded `x` where all rows with an output had the same one."""
    for column, (labels, lower, upper) in enumerate(zip(categories, *ranges, strict=True)):
        if labels and lower == upper and np.any(np.abs(x[:, column] - lower) > 0):
            raise ValueError(
                f"{name} must have the category {labels[int(lower)]!r} in the input "
                f"{_describe_column(column, names)}, since no training row of another had an output"
            )


def decode_categories(x: Array, categories: Categories | None) -> Array:
    """The inverse of `encode_categories`."""
    if categories is None:
        return x
    cells = x.astype(object)
    for column, labels in enumerate(categories):
        if labels is not None:
            cells[:, column] = [labels[int(index)] for index in x[:, column]]
    return cells


def expand_categories(x: Array, categories: Categories | None) -> Array:
    """Replace each column of indices by its indicators. Two labels need only one."""
    if categories is None:
        return x
    columns = []
    for values, labels in zip(x.T, categories, strict=True):
        if labels is None or len(labels) <= 2:
            columns.append(values)
        else:
            columns.append(np.eye(len(labels))[values.astype(int)])
    return np.column_stack(columns)


def _convert_to_cells(
    x: Any, name: str, names: Sequence[str] | None, column_count: int | None
) -> Array:
    """A new `(rows, columns)` array of objects. A flat `x` is one input, or one whole row."""
    cells = np.array(select_columns(x, name, names), dtype=object)
    if np.ma.is_masked(x):
        cells[np.ma.getmaskarray(x)] = None
    if cells.ndim == 1:
        cells = cells[None] if len(cells) == column_count else cells[:, None]
    if cells.ndim != 2 or column_count not in (None, cells.shape[1]):
        raise ValueError(
            f"{name} must have the shape (rows, {column_count or 'features'}), got {cells.shape}"
        )
    return cells


def _is_text(values: Array, description: str) -> bool:
    """Whether `values` are words. Among numbers, a word is more likely a mistake than a label."""
    values = values[~pd.isna(values)]
    is_word = np.array([isinstance(value, str) for value in values], bool)
    is_word[is_word] = pd.isna(pd.to_numeric(values[is_word], errors="coerce"))
    if is_word.any() and not is_word.all():
        raise ValueError(
            f"the input {description} mixes numbers, such as {values[~is_word][0]!r}, with text, "
            f"such as {values[is_word][0]!r}; correct it, or give it the pandas dtype 'category'"
        )
    return bool(is_word.any())


def _format_label(value: Any) -> str:
    """A table with floats turns the label 2 into 2.0, and both must match."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def _describe_column(column: int, names: Sequence[str] | None) -> str:
    return repr(names[column]) if names else f"in column {column}"
