"""Errors of predicted fields, and the fixed sample on which they are cheap to measure."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from mfop.data.arrays import Array
from mfop.data.fields import Fields
from mfop.data.layout import TIME


def field_errors(predicted: Iterable[Array], truth: Fields) -> dict[str, float]:
    """Score predicted fields against the true ones.

    Entries that `truth` or a prediction masks are omitted.

    Parameters
    ----------
    predicted : iterable of ndarray
        One array for each case, shaped as its true values. The result of `predict` will do.
    truth : Fields
        The true values. If it has `weights`, each point counts in proportion to its weight.

    Returns
    -------
    dict of str to float
        "mse", the mean squared error, and "relative_l2", the mean over cases of the relative L2
        error.

    Raises
    ------
    ValueError
        If the number of cases or a case's shape differs from the truth's.

    Examples
    --------
    >>> truth = mfop.Fields([[1.0]], [[2.0, 2.0]], axes={"x": [0.0, 1.0]})
    >>> mfop.data.scores.field_errors(np.array([[1.0, 3.0]]), truth)
    {'mse': 1.0, 'relative_l2': 0.5}
    """

    def compute_mean_square(values: Array, case: int) -> float:
        squares = np.square(values, dtype=float)
        if truth.weights is None:
            return squares.mean()
        weights = truth.weights[case % len(truth.weights)]
        if truth.channel_shape:
            weights = weights[:, None]
        return np.ma.average(squares, weights=np.broadcast_to(weights, squares.shape))

    errors, magnitudes = [], []
    for case, (actual, expected) in enumerate(zip(predicted, truth.values, strict=True)):
        if actual.shape != expected.shape:
            raise ValueError(f"expected predictions of shape {expected.shape}, got {actual.shape}")
        difference = np.subtract(actual, expected, dtype=float)
        if np.ma.isMaskedArray(difference):
            expected = np.ma.array(expected, mask=difference.mask)
        errors.append(compute_mean_square(difference, case))
        magnitudes.append(compute_mean_square(expected, case))
    with np.errstate(divide="ignore", invalid="ignore"):
        relative = np.sqrt(np.divide(errors, magnitudes)).mean()
    return {"mse": float(np.mean(errors)), "relative_l2": float(relative)}


def draw_stratified_sample(fields: Fields, fraction: float) -> Fields:
    """A fixed `fraction` of the sites at each time, as points with time in the first column.

    The cases must have their sites in common, and they share the sample too.
    """
    layout = fields.layout
    if not layout.shared or TIME not in layout.axes:
        raise ValueError("a stratified sample needs a time axis, and sites that the cases share")
    generator, sites = np.random.default_rng(0), layout.get_sites()
    site_count = max(1, round(fraction * len(sites)))
    site_indices = np.concatenate(
        [generator.choice(len(sites), site_count, replace=False) for _ in layout.times]
    )
    time_indices = np.arange(len(layout.times)).repeat(site_count)
    stack: Any = np.ma.stack if fields.masks else np.stack
    values = stack(
        [fields.get_case_values(case)[time_indices, site_indices] for case in range(len(fields))]
    )
    return Fields(
        fields.inputs,
        values.reshape(len(fields), -1, *fields.channel_shape),
        points=np.hstack([layout.times[time_indices], sites[site_indices]]),
        weights=None if fields.weights is None else fields.get_site_weights()[site_indices],
    )
