"""Validation of the arrays, tables and numbers that users pass, and their scaling."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
_BLOCK_SIZE = 1 << 22  # elements checked at a time, so that a memory-mapped file is never copied
FLOAT32_TOLERANCE = 1e-6  # relative; values may have passed through a float32 file


def validate_finite_array(
    values: ArrayLike, name: str, *, keep_type: bool = False, remedy: str = "remove or fill it"
) -> Array:
    """Return `values` as finite float64, or with `keep_type` uncopied if float or memory-mapped."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries; remove or fill them")
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "fiubO":
            raise TypeError(f"got the type {array.dtype}")
        is_float = array.dtype.kind == "f" and array.itemsize <= 8
        if not (keep_type and (is_float or isinstance(values, np.memmap))):
            array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a regular array of real numbers: {error}") from error
    if array.size == 0:
        raise ValueError(f"{name} is empty: its shape is {array.shape}")
    rows = np.atleast_1d(array)
    stride = max(1, _BLOCK_SIZE * len(rows) // rows.size)
    for start in range(0, len(rows), stride):
        is_finite = np.isfinite(rows[start : start + stride])
        if not is_finite.all():
            index = np.argwhere(~is_finite)[0].tolist()
            index[0] += start
            raise ValueError(
                f"{name} has a missing or infinite value at index {tuple(index)}; {remedy}"
            )
    return array


def get_column_names(table: Any) -> tuple[str, ...] | None:
    """The column names of a DataFrame, or None if `table` has only numbered ones."""
    names = tuple(getattr(table, "columns", ()))
    if not any(isinstance(name, str | tuple) for name in names):
        return None
    return tuple(map(str, names))


def find_column_indices(
    available_names: Sequence[str], expected_names: Sequence[str | None], name: str
) -> list[int]:
    """The index of each expected column among those of the table called `name`.

    An expected name of None takes the next column that no other name claims.
    """
    if tuple(available_names) == tuple(expected_names):
        return list(range(len(expected_names)))
    for column in filter(None, expected_names):
        if available_names.count(column) != 1 or expected_names.count(column) != 1:
            raise ValueError(
                f"{name} must have exactly one column named {column!r}, got "
                f"{list(available_names)}; rename the columns, or pass a NumPy array to match them "
                "by position"
            )
    unclaimed = [
        index for index, column in enumerate(available_names) if column not in expected_names
    ]
    if None in expected_names and len(available_names) != len(expected_names):
        raise ValueError(
            f"{name} must have {len(expected_names)} columns, got {list(available_names)}"
        )
    return [
        unclaimed.pop(0) if column is None else available_names.index(column)
        for column in expected_names
    ]


def select_columns(table: Any, name: str, column_names: Sequence[str | None] | None) -> Any:
    """Return the columns `column_names` of a DataFrame, in that order. Other tables pass as is."""
    if column_names is None:
        return table
    # One row of a DataFrame is a Series, with the column names as its index.
    if hasattr(table, "to_frame") and set(column_names) & set(
        map(str, getattr(table, "index", ()))
    ):
        table = table.to_frame().T
    available_names = get_column_names(table)
    if available_names is None:
        return table
    return np.asarray(table)[:, find_column_indices(available_names, column_names, name)]


def compute_column_ranges(rows: Array) -> Array:
    """`(2, columns)`: the minimum and the maximum of each column."""
    return np.array([rows.min(axis=0), rows.max(axis=0)])


def validate_feature_matrix(
    values: ArrayLike,
    name: str,
    features: int | None = None,
    column_names: Sequence[str] | None = None,
) -> Array:
    """Return finite float64 `(rows, features)`; a flat array is one feature, or one whole row.

    A DataFrame's columns are matched to `column_names`.
    """
    array = validate_finite_array(select_columns(values, name, column_names), name)
    if array.ndim == 1:
        array = array[None] if features == len(array) else array[:, None]
    if array.ndim != 2 or features not in (None, array.shape[1]):
        raise ValueError(
            f"{name} must have the shape (rows, {features or 'features'}), got {np.shape(values)}"
        )
    return array


def flatten_grid_inputs(inputs: Any, expected_shape: tuple[int, ...] | None) -> Any:
    """`(cases, features)` from `(cases, *expected_shape)`. Flat rows pass as they are."""
    if expected_shape is None:
        return inputs
    array = validate_finite_array(inputs, "inputs")
    feature_count = math.prod(expected_shape)
    if expected_shape not in (array.shape, array.shape[1:]) and array.shape[1:] != (feature_count,):
        raise ValueError(
            f"inputs must have the shape (cases, {', '.join(map(str, expected_shape))}), as in "
            f"training; got {array.shape}. Resample the function to that grid"
        )
    return array.reshape(-1, feature_count)


def find_constant_columns(ranges: Array) -> Array:
    """The mask of the columns whose `ranges (2, columns)` differ by rounding error at most."""
    return ranges[1] - ranges[0] <= 1e-13 * np.abs(ranges).max(axis=0)


def compute_rounding_tolerances(ranges: Array) -> Array:
    """How far rounding may move a value of each column with these `ranges (2, columns)`."""
    magnitudes = np.abs(ranges).max(axis=0)
    # A function's sensor at a zero boundary may hold rounding error of its other sensors' size.
    zero_magnitude = FLOAT32_TOLERANCE * np.median(magnitudes)
    return FLOAT32_TOLERANCE * np.where(magnitudes > 0, magnitudes, zero_magnitude)


def validate_constant_columns(
    rows: Array, ranges: Array | None, column_names: Sequence[str] | None
) -> None:
    """Refuse another value of an input that was constant in training, as its effect is unknown."""
    if ranges is None:
        return
    is_changed = np.abs(rows - ranges[0]) > compute_rounding_tolerances(ranges)
    is_changed &= find_constant_columns(ranges)
    if is_changed.any():
        row, column = np.argwhere(is_changed)[0].tolist()
        label = repr(column_names[column]) if column_names else f"in column {column}"
        raise ValueError(
            f"the input {label} was {ranges[0, column]:.7g} in all training data, so its effect is "
            f"unknown; got {rows[row, column]:.7g}. Train on data in which it varies"
        )


def validate_integer(value: Any, name: str, minimum: int = 1) -> int:
    """Return `value` as an int of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, got {value!r}")
    return int(value)


def validate_positive_number(value: Any, name: str) -> float:
    """Return `value` as a finite float above zero."""
    if not isinstance(value, int | float | np.integer | np.floating) or not 0 < value < np.inf:
        raise ValueError(f"{name} must be a finite number above zero, got {value!r}")
    return float(value)


@dataclass(frozen=True, eq=False)
class Scaler:
    """The map `(x - shift) / scale` on the last axis, in float64 so that offsets cost no digits."""

    type_tag = "Scaler"
    shift: Array
    scale: Array

    @classmethod
    def fit_standard(cls, rows: Array) -> "Scaler":
        """Zero mean and unit variance; a constant column becomes zero."""
        rows = np.asarray(rows, dtype=np.float64)
        return cls(rows.mean(axis=0), _replace_zero_scales(rows.std(axis=0), rows))

    @classmethod
    def fit_bounds(cls, rows: Array) -> "Scaler":
        """The range of each column becomes [-1, 1]."""
        lower, upper = compute_column_ranges(rows)
        return cls((lower + upper) / 2, _replace_zero_scales((upper - lower) / 2, rows))

    @classmethod
    def create_identity(cls, column_count: int) -> "Scaler":
        return cls(np.zeros(column_count), np.ones(column_count))

    def __call__(self, values: Array) -> Array:
        return (values - self.shift) / self.scale

    def inverse_transform(self, scaled: Array) -> Array:
        return scaled * self.scale + self.shift


def _replace_zero_scales(scales: Array, rows: Array) -> Array:
    magnitudes = np.abs(rows).max(axis=0)
    is_varying = scales > 1e-13 * magnitudes  # a smaller variation is rounding error
    return np.where(is_varying, scales, np.where(magnitudes > 0, magnitudes, 1.0))
