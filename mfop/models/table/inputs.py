"""The tables that users pass: arrays, DataFrames and functions, with text and missing values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import qmc

from mfop.data.arrays import Array, get_column_names, select_columns, validate_feature_matrix
from mfop.models.table.categories import (
    Categories,
    decode_categories,
    encode_categories,
    find_categories,
)

MIN_ROW_COUNT = 3
MAX_COLUMNS = 100

Fidelity = tuple[ArrayLike, ArrayLike] | Callable[[Any], ArrayLike]


class Table(NamedTuple):
    """Matrices. `x` holds each category's index, and `y` holds NaN where an output is missing."""

    x: Array
    y: Array
    noise_stds: Array | None = None


@dataclass(frozen=True)
class Tables:
    """The validated arguments of `fit_table`. `lows` has the coarsest table first."""

    high: Table
    lows: list[Table]
    input_names: tuple[str, ...] | None
    categories: Categories | None


def validate_tables(high: Any, low: Any, noise_std: Any, rng: np.random.Generator) -> Tables:
    """Convert every fidelity to a table with the columns of `high`."""
    fidelities = _name_fidelities(low)
    pairs = {name: pair for name, pair in fidelities.items() if not callable(pair)}
    pairs = {"high": high} | pairs
    for name, pair in pairs.items():
        if not _is_pair(pair):
            raise ValueError(f"expected {name} as a pair (x, y), got {type(pair).__name__}")
    input_names = get_column_names(high[0])
    categories = find_categories({name: pair[0] for name, pair in pairs.items()}, input_names)
    x, y, _ = _validate_table(high, "high", input_names, None, categories)
    if x.shape[1] > MAX_COLUMNS:
        raise ValueError(f"x must have at most {MAX_COLUMNS} columns, got {x.shape[1]}")
    _check_output_counts(y, "high", allow_none=False)
    output_names = get_column_names(high[1]) if y.shape[1] > 1 else None
    noise_stds = None
    if noise_std is not None:
        _check_index_order(high[0], noise_std, "noise_std")
        noise_stds = _validate_noise(noise_std, y, output_names)

    lows = []
    for name, fidelity in fidelities.items():
        if callable(fidelity):
            function = partial(_call_like, fidelity, high[0], categories, output_names)
            points, values = tabulate_function(function, x, rng, categories)
            fidelity = decode_categories(points, categories), values
        table = _validate_table(fidelity, name, input_names, output_names, categories)
        if (table.x.shape[1], table.y.shape[1]) != (x.shape[1], y.shape[1]):
            raise ValueError(
                f"{name} must have the {x.shape[1]} inputs and {y.shape[1]} outputs of high, "
                f"got {table.x.shape[1]} and {table.y.shape[1]}"
            )
        _check_output_counts(table.y, name, allow_none=not np.isnan(table.y).all())
        lows.append(_drop_empty_rows(table))
    return Tables(_drop_empty_rows(Table(x, y, noise_stds)), lows, input_names, categories)


def _is_pair(value: Any) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2


def _name_fidelities(low: Any) -> dict[str, Any]:
    """Each low fidelity by its name in error messages. An x or y has more rows than a pair."""
    if low is None:
        return {}
    if isinstance(low, tuple | list):
        is_fidelity = [callable(item) or _is_pair(item) for item in low]
        if len(low) != 2 or any(is_fidelity):
            return {f"low[{level}]": item for level, item in enumerate(low)}
    return {"low": low}


def _validate_table(
    pair: Any,
    name: str,
    input_names: Sequence[str] | None,
    output_names: Sequence[str] | None,
    categories: Categories | None,
) -> Table:
    encoded = encode_categories(pair[0], f"{name} x", input_names, categories)
    x = validate_feature_matrix(encoded, f"{name} x", column_names=input_names)
    y = _align_outputs(pair[1], output_names)
    y = _validate_incomplete_matrix(y, f"{name} y", output_names)
    if len(x) != len(y) or len(x) < MIN_ROW_COUNT:
        raise ValueError(
            f"expected {name} x and y to have the same number of rows, {MIN_ROW_COUNT} or more, "
            f"got {len(x)} and {len(y)}"
        )
    _check_index_order(pair[0], pair[1], f"{name} y")
    return Table(x, y)


def _align_outputs(y: Any, output_names: Sequence[str] | None) -> Any:
    """A DataFrame that has only `output_names`, in their order and with NaN for any it lacks."""
    names = get_column_names(y)
    if not (names and output_names and isinstance(y, pd.DataFrame)):
        return y
    if not y.columns.is_unique or not set(names) <= set(output_names):
        return y
    return y.set_axis(list(names), axis="columns").reindex(columns=list(output_names))


def _validate_incomplete_matrix(values: Any, name: str, names: Sequence[str] | None) -> Array:
    """`(rows, columns)`, with NaN for each entry that is NaN, None, `pd.NA` or masked."""
    try:
        array = np.ma.asarray(select_columns(values, name, names))
    except ValueError as error:
        raise ValueError(f"{name} is not a table of the expected shape: {error}") from error
    is_missing = np.ma.getmaskarray(array) | pd.isna(np.asarray(array))
    filled = np.array(array)
    if is_missing.any():
        filled[is_missing] = 0
    matrix = validate_feature_matrix(filled, name)
    return np.where(is_missing.reshape(matrix.shape), np.nan, matrix)


def _check_index_order(x: Any, values: Any, name: str) -> None:
    if not (hasattr(x, "iloc") and hasattr(values, "iloc")):
        return
    # Aligning would be wrong if `values` was built from an array, so the caller must choose.
    if x.index.isin(values.index).all() and not x.index.equals(values.index):
        variable = name.split()[-1]
        raise ValueError(
            f"the index of {name} is in another order than that of x; pass {variable}.loc[x.index] "
            f"to match rows by label, or {variable}.to_numpy() to match them by position"
        )


def _check_output_counts(y: Array, name: str, *, allow_none: bool) -> None:
    for output, count in enumerate(np.isfinite(y).sum(0)):
        if count < MIN_ROW_COUNT and not (allow_none and count == 0):
            raise ValueError(
                f"each output of {name} y needs {MIN_ROW_COUNT} or more values that are not "
                f"missing or infinite, got {count} in column {output}"
            )


def _validate_noise(noise_std: Any, y: Array, output_names: Sequence[str] | None) -> Array:
    """`noise_std` in the shape of `y`."""
    if np.ndim(noise_std) == 0:
        noise_std = [noise_std] * len(y)
    stds = _validate_incomplete_matrix(noise_std, "noise_std", output_names)
    if stds.shape not in (y.shape, (len(y), 1)):
        raise ValueError(
            f"noise_std must be a number, or have the shape ({len(y)},) or {y.shape}, "
            f"got {np.shape(noise_std)}"
        )
    stds = np.broadcast_to(stds, y.shape)
    is_invalid = ~(stds >= 0) & ~np.isnan(y)
    if is_invalid.any():
        row, output = np.argwhere(is_invalid)[0]
        raise ValueError(
            f"noise_std must be 0 or more wherever y has a value, "
            f"got {stds[row, output]} in row {row}"
        )
    return stds


def _drop_empty_rows(table: Table) -> Table:
    is_kept = ~np.isnan(table.y).all(1)
    noise_stds = None if table.noise_stds is None else table.noise_stds[is_kept]
    return Table(table.x[is_kept], table.y[is_kept], noise_stds)


def _call_like(
    function: Callable[[Any], ArrayLike],
    original: Any,
    categories: Categories | None,
    output_names: Sequence[str] | None,
    x: Array,
) -> ArrayLike:
    """Call `function` on `x` with the shape and text of `original`, and align its outputs."""
    argument: Any = decode_categories(x, categories).copy()
    if np.ndim(original) == 1:
        argument = argument[:, 0]
    elif categories is not None and isinstance(original, pd.DataFrame):
        argument = pd.DataFrame(argument, columns=original.columns).infer_objects()
    return _align_outputs(function(argument), output_names)


def tabulate_function(
    function: Callable[[Array], ArrayLike],
    x: Array,
    rng: np.random.Generator,
    categories: Categories | None,
) -> tuple[Array, Array]:
    """Call `function` at the rows of `x`, between them, and up to half a column's range beyond.

    No column changes sign. Points outside the function's domain, where it returns NaN, are dropped;
    if it raises ValueError there, as interpolators do, the table stays within the data's range.
    """
    minimum, maximum = x.min(0), x.max(0)
    margin = (maximum - minimum) / 2
    lower = np.where(minimum >= 0, np.maximum(minimum - margin, minimum / 4), minimum - margin)
    upper = np.where(maximum <= 0, np.minimum(maximum + margin, maximum / 4), maximum + margin)
    count = min(150 * x.shape[1], 600)
    measured = rng.permutation(np.unique(x, axis=0))[:count]
    # Each point lies between a measured row and a uniform draw, to follow data that fills no box.
    anchors = measured[rng.integers(len(measured), size=count)]
    fractions = np.minimum(rng.uniform(0.2, 1.5, (count, 1)), 1)
    uniform = qmc.Halton(x.shape[1], rng=rng).random(count)

    def tabulate_within(lower: Array, upper: Array) -> tuple[Array, Array]:
        sampled = anchors + fractions * (lower + uniform * (upper - lower) - anchors)
        sampled = np.clip(sampled, lower, upper)
        for column, labels in enumerate(categories or ()):
            if labels is not None:
                indices = np.unique(x[:, column])
                sampled[:, column] = indices[(uniform[:, column] * len(indices)).astype(int)]
        points = np.vstack([measured, sampled])
        with np.errstate(all="ignore"):
            values = np.asarray(function(points), float)
        if values.shape[:1] != (len(points),):
            raise ValueError(f"low must return {len(points)} rows here, got shape {values.shape}")
        outputs = values.reshape(len(points), -1)
        is_absent = np.isnan(outputs).all(0)  # A function may lack some outputs, as a table may.
        is_finite = np.isfinite(outputs[:, ~is_absent]).all(1)
        if is_absent.all() or not is_finite[: len(measured)].all():
            raise ValueError("low must be finite at the measured rows, got NaN or inf")
        return points[is_finite], values[is_finite]

    try:
        return tabulate_within(lower, upper)
    except ValueError:
        return tabulate_within(minimum, maximum)
