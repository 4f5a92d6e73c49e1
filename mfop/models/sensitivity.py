"""Which inputs of a table model matter: Sobol indices and main effects.

Both take the inputs as independent, each uniform over its range or its categories.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from mfop.data.arrays import Array, validate_finite_array, validate_integer

_GRID_SIZE = 21


def compute_sobol_indices(
    model: Any, *, ranges: ArrayLike | None = None, sample_count: int = 2048, seed: int = 0
) -> pd.DataFrame:
    """The share of each predicted output's variance that each input causes, by SciPy's estimator.

    Parameters
    ----------
    model : TableModel
        From `fit_table`. The indices are those of its predictions, and share their errors.
    ranges : (2, inputs), optional
        The lower and upper bounds of the inputs; by default `model.input_ranges`. Those of a text
        column are ignored.
    sample_count : int
        A power of two. The model predicts `sample_count * (inputs + 2)` rows.
    seed : int
        Of the quasi-random sample.

    Returns
    -------
    DataFrame
        A row for each `output_index` and `input`. `first_order` is the share of the input alone,
        and `total_order` includes its interactions. Sampling errors are clipped to [0, 1].

    Raises
    ------
    ValueError
        If `ranges` has another shape or is reversed, or `sample_count` is not a power of two.

    Examples
    --------
    >>> from mfop.models.sensitivity import compute_sobol_indices
    >>> x = np.random.default_rng(0).uniform(size=(12, 2))
    >>> model = mfop.fit_table((x, 2 * x[:, 0] + x[:, 1]), steps=5)
    >>> compute_sobol_indices(model, ranges=[[0, 0], [1, 1]]).first_order.round(2).tolist()
    [0.8, 0.2]
    """
    bounds = _validate_ranges(model, ranges)
    _validate_sample_count(sample_count)
    names = _get_input_names(model)

    def predict_columns(quantiles: Array) -> Array:
        values = model.predict(map_quantiles(model, bounds, quantiles.T))
        return values.reshape(len(values), -1).T

    # SciPy fails on one input with one output, so one input gets an unused second.
    distributions = [stats.uniform()] * max(len(names), 2)
    result = stats.sobol_indices(
        func=predict_columns, n=sample_count, dists=distributions, rng=seed
    )
    indices = np.reshape([result.first_order, result.total_order], (2, -1, len(distributions)))
    first_order, total_order = np.clip(indices[..., : len(names)], 0, 1)
    return pd.DataFrame(
        {
            "output_index": np.repeat(range(len(first_order)), len(names)),
            "input": names * len(first_order),
            "first_order": first_order.ravel(),
            "total_order": total_order.ravel(),
        }
    )


def compute_main_effects(
    model: Any, *, ranges: ArrayLike | None = None, sample_count: int = 128, seed: int = 0
) -> pd.DataFrame:
    """Each predicted output against each input, averaged over the other inputs.

    Parameters
    ----------
    model : TableModel
        From `fit_table`'s default method.
    ranges, seed
        As for `compute_sobol_indices`.
    sample_count : int
        A power of two: the number of rows in each average.

    Returns
    -------
    DataFrame
        A row for each `output_index`, `input` and `value`, of which an input has 21 or one for each
        category. `mean` is the main effect. `std` is the average deviation of the noise-free
        predictions, which is an upper bound of the deviation of their average.

    Raises
    ------
    ValueError
        As `compute_sobol_indices` does, or if the model has no error bars.

    Examples
    --------
    >>> from mfop.models.sensitivity import compute_main_effects
    >>> x = np.random.default_rng(0).uniform(size=(12, 2))
    >>> model = mfop.fit_table((x, 2 * x[:, 0] + x[:, 1]), steps=5)
    >>> effects = compute_main_effects(model, ranges=[[0, 0], [1, 1]])
    >>> effects.loc[[0, 20], "mean"].round(2).tolist()
    [0.5, 2.5]
    """
    bounds = _validate_ranges(model, ranges)
    _validate_sample_count(sample_count)
    names = _get_input_names(model)
    # One sample for all values, so that its error shifts a curve and does not roughen it.
    sample = stats.qmc.Sobol(len(names), rng=seed).random(sample_count)
    tables = []
    for column, categories in enumerate(_get_categories(model)):
        grid = np.linspace(0, 1, len(categories) if categories else _GRID_SIZE)
        quantiles = np.tile(sample, (len(grid), 1))
        quantiles[:, column] = grid.repeat(sample_count)
        rows = map_quantiles(model, bounds, quantiles)
        predictions = model.predict(rows, return_std=True, include_noise=False)
        means, stds = np.reshape(predictions, (2, len(grid), sample_count, -1)).mean(axis=2)
        values = rows.iloc[::sample_count, column].to_numpy(object)
        for output, (mean, std) in enumerate(zip(means.T, stds.T, strict=True)):
            columns = {"output_index": output, "input": names[column], "value": values}
            tables.append(pd.DataFrame(columns | {"mean": mean, "std": std}))
    return pd.concat(tables).sort_values("output_index", kind="stable", ignore_index=True)


def map_quantiles(model: Any, ranges: Array, quantiles: Array) -> pd.DataFrame:
    """The model's inputs at `quantiles (rows, inputs)` of their `ranges` or their categories."""
    columns = {}
    for column, categories in enumerate(_get_categories(model)):
        if categories:
            indices = np.minimum(quantiles[:, column] * len(categories), len(categories) - 1)
            columns[column] = np.array(categories, object)[indices.astype(int)]
        else:
            columns[column] = np.interp(quantiles[:, column], [0, 1], ranges[:, column])
    return pd.DataFrame(columns).set_axis(_get_input_names(model), axis="columns")


def _get_input_names(model: Any) -> list[Any]:
    return list(model.input_names or range(model.input_ranges.shape[1]))


def _get_categories(model: Any) -> list[tuple[str, ...] | None]:
    return list(getattr(model, "categories", None) or [None] * model.input_ranges.shape[1])


def _validate_ranges(model: Any, ranges: ArrayLike | None) -> Array:
    if model.input_ranges is None:
        raise ValueError("this model's file has no input_ranges; fit the model again")
    bounds = validate_finite_array(model.input_ranges if ranges is None else ranges, "ranges")
    if bounds.shape != model.input_ranges.shape or (bounds[0] > bounds[1]).any():
        raise ValueError(
            f"ranges must have the shape {model.input_ranges.shape}, with the lower bounds first, "
            f"got {bounds.tolist()}"
        )
    return bounds


def _validate_sample_count(sample_count: int) -> None:
    if validate_integer(sample_count, "sample_count", 2).bit_count() != 1:
        raise ValueError(f"sample_count must be a power of two, got {sample_count}")
