"""Predictions for whole groups of rows or cases that no part of the fit has seen."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from mfop.data.arrays import Array, Scaler, find_constant_columns, validate_integer
from mfop.data.duplicates import find_duplicate_cases, group_duplicate_inputs
from mfop.data.fields import Fields
from mfop.models.baselines import compute_case_weights
from mfop.models.table import fit_table

BAND_STDS = 1.645  # the half-width of a 90% band
MIN_TRAINING_ROWS = 3
_MAX_INTERPOLATED_ROWS = 1000
_ERROR_COLUMNS = ["Output", "Method", "RMS error", "Relative L2 (%)", "In 90% band (%)", "Rows"]


@dataclass(frozen=True)
class CrossValidation:
    """Held-out predictions of `measured (rows, outputs)`: by `fit_table`, and by each baseline.

    They are NaN where a fold leaves an output fewer than `MIN_TRAINING_ROWS` values.
    """

    measured: Array
    mean: Array
    std: Array
    baselines: dict[str, Array]

    @property
    def is_scored(self) -> Array:
        return np.isfinite(self.measured) & np.isfinite(self.mean)

    def tabulate_errors(self, output_names: list[str]) -> pd.DataFrame:
        """Each scored output's errors by method, and the percentage of its rows in our 90% band."""
        is_covered = np.abs(self.mean - self.measured) <= BAND_STDS * self.std
        rows = []
        for output in np.flatnonzero(self.is_scored.any(axis=0)):
            is_scored = self.is_scored[:, output]
            measured = self.measured[is_scored, output]
            for method, predicted in ({"fit_table": self.mean} | self.baselines).items():
                errors = predicted[is_scored, output] - measured
                if np.isnan(errors).all():  # no low fidelity has this output
                    continue
                relative_error = np.linalg.norm(errors) / (np.linalg.norm(measured) or np.nan)
                coverage = is_covered[is_scored, output].mean() if method == "fit_table" else np.nan
                rms_error = np.sqrt(np.mean(errors**2))
                scores = [rms_error, 100 * relative_error, 100 * coverage]
                rows.append([output_names[output], method, *scores, len(errors)])
        return pd.DataFrame(rows, columns=_ERROR_COLUMNS)


def assign_folds(groups: Array, fold_count: int) -> Array:
    """Each row's fold. The groups take the folds in turn, in their sorted order."""
    group_indices = np.unique(groups, axis=0, return_inverse=True)[1].ravel()
    if group_indices.max() == 0:
        raise ValueError("expected two groups or more to hold out by, got one; name another column")
    return group_indices % validate_integer(fold_count, "folds", 2)


def cross_validate(
    x: Array | pd.DataFrame,
    y: Array,
    folds: Array,
    low: Any = None,
    noise_std: Array | None = None,
    **options: Any,
) -> CrossValidation:
    """Predict each fold of `y (rows, outputs)`, which may have NaN, from the others.

    `low` is a list of tables (x, y), or a function such as those of `flame.trends`, which is fitted
    anew to each fold's training rows. `noise_std` is shaped as `y`. `options` go to `fit_table`.
    """
    inputs = pd.DataFrame(x)
    encoded = encode_categories(inputs).to_numpy()
    mean, std = np.full(y.shape, np.nan), np.full(y.shape, np.nan)
    baselines = defaultdict[str, Array](lambda: np.full(y.shape, np.nan))
    for output, fold in product(range(y.shape[1]), np.unique(folds)):
        is_measured = np.isfinite(y[:, output])
        is_test, is_training = is_measured & (folds == fold), is_measured & (folds != fold)
        if not is_test.any() or is_training.sum() < MIN_TRAINING_ROWS:
            continue
        values = y[is_training, output]
        fold_low = low(encoded[is_training], values) if callable(low) else _select_low(low, output)
        fold_noise = None if noise_std is None else noise_std[is_training, output]
        model = fit_table((inputs[is_training], values), fold_low, noise_std=fold_noise, **options)
        test = is_test, output
        mean[test], std[test] = _predict_held_out(model, inputs[is_test])
        if noise_std is not None:  # The model's band is for a row with the median noise.
            other_variance = std[test] ** 2 - np.median(noise_std[is_training, output]) ** 2
            std[test] = np.sqrt(np.maximum(other_variance, 0) + noise_std[test] ** 2)
        predictions = _predict_baselines(encoded[is_training], values, encoded[is_test])
        if callable(fold_low):
            predictions["Trend alone"] = fold_low(encoded[is_test])
        for method, predicted in predictions.items():
            baselines[method][test] = predicted
    for output in range(y.shape[1]):
        if tables := _select_low(low, output):
            model = fit_table(tables[-1], tables[:-1] or None, **options)
            baselines["Low fidelity alone"][:, output] = _predict_held_out(model, inputs)[0]
    return CrossValidation(y, mean, std, dict(baselines))


def encode_categories(inputs: pd.DataFrame) -> pd.DataFrame:
    """Each text column as one indicator column for each category, named "column=category"."""
    return pd.get_dummies(inputs, prefix_sep="=", dtype=float)


def _select_low(low: Any, output: int) -> list[tuple[Any, Array]] | None:
    """The low-fidelity tables that have this output, with only that output."""
    if not isinstance(low, list):
        return None
    return [(x, y[:, output]) for x, y in low if np.isfinite(y[:, output]).any()] or None


def _predict_held_out(model: Any, inputs: pd.DataFrame) -> tuple[Array, Array]:
    """The mean and the deviation. A new category is the even mixture of those that `model` has."""
    queries = inputs.reset_index(drop=True)
    is_numeric = np.array([not values for values in model.categories or [None] * inputs.shape[1]])
    numbers = queries.loc[:, is_numeric].to_numpy(float)
    queries.loc[:, is_numeric] = reset_constant_inputs(numbers, model.input_ranges[:, is_numeric])
    for column in np.flatnonzero(~is_numeric):
        name, known = queries.columns[column], model.categories[column]
        queries[name] = [[label] if label in known else list(known) for label in queries[name]]
        queries = queries.explode(name)
    means, stds = model.predict(queries, return_std=True)
    rows = queries.index.to_numpy()
    counts = np.bincount(rows)
    mean = np.bincount(rows, means) / counts
    return mean, np.sqrt(np.bincount(rows, stds**2 + (means - mean[rows]) ** 2) / counts)


def reset_constant_inputs(queries: Array, ranges: Any) -> Array:
    """Give inputs that did not vary in training their training value, which a model requires.

    Holding out one of two levels leaves an input constant. The score is then that of ignoring it.
    """
    return np.where(find_constant_columns(ranges), ranges[0], queries)


def _predict_baselines(x: Array, y: Array, queries: Array) -> dict[str, Array]:
    scaler = Scaler.fit_standard(x)
    x, queries = scaler(x), scaler(queries)
    slopes = np.linalg.lstsq(x, y - y.mean(0))[0]
    rows = np.random.default_rng(0).permutation(len(x))[:_MAX_INTERPOLATED_ROWS]
    return {
        "Linear fit": y.mean(0) + queries @ slopes,
        "Interpolation": compute_case_weights("interpolation", x[rows], queries) @ y[rows],
    }


def split_fields(
    high: Fields, low: Fields | None, columns: list[int], seed: int
) -> tuple[Fields, Fields, Fields | None]:
    """The test cases, at a fifth of the values of the input `columns`; then the remainders.

    The duplicates of a test case, whose inputs may be rounded differently, are in no remainder.
    """
    fidelities = [high] if low is None else [high, low]
    inputs = np.vstack([fields.inputs for fields in fidelities])
    case_groups = find_duplicate_cases(fidelities).groups
    groups = case_groups
    if len(columns) < inputs.shape[1]:
        groups = group_duplicate_inputs(inputs[:, columns])
    levels = np.unique(groups[: len(high)])
    test_count = max(1, round(len(levels) / 5))
    test_levels = levels[np.random.default_rng(seed).permutation(len(levels))[:test_count]]
    is_test = np.isin(case_groups, case_groups[np.isin(groups, test_levels)])
    is_high_test, is_low_test = np.split(is_test, [len(high)])
    training_count = (~is_high_test).sum()
    if training_count < 3:
        raise ValueError(f"expected 3 cases or more beside those held out, got {training_count}")
    if low is not None:
        low = low[~is_low_test]
    return high[is_high_test], high[~is_high_test], low
