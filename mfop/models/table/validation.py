"""Leave-one-out errors in closed form (Rasmussen and Williams, Section 5.4.2)."""

from typing import Any

import numpy as np
from scipy.linalg import norm

from mfop.data.arrays import Array, Scaler
from mfop.data.duplicates import group_duplicate_inputs
from mfop.models.contract import create_validation
from mfop.models.table.mixture import BAND_COVERAGE, BAND_STDS, Mixture
from mfop.models.table.process import Process, restrict_to_exact
from mfop.models.table.rows import Rows, label_curves

VALIDATION_ROWS = 300  # A larger table is validated on a sample of about this size.


def cross_validate(mixtures: list[Mixture], tables: list[Rows]) -> dict[str, Any]:
    """Each output's error beside a linear fit's. Repeats and whole curves are left out together."""
    rmse = np.empty((2, len(tables)))
    for output, (mixture, table) in enumerate(zip(mixtures, tables, strict=True)):
        members = []
        for member in mixture.members:
            exact_member, rows = restrict_to_exact(member, table)
            members.append(exact_member)
        groups, group_name = _label_groups(rows.x, members[0].structure.curve_columns)
        shuffled = np.random.default_rng(0).permutation(groups.max() + 1)[groups]
        selected = np.flatnonzero(shuffled % np.ceil(len(rows.x) / VALIDATION_ROWS) == 0)
        same_group = groups[selected, None] == groups[selected]
        is_scored = np.isin(rows.index, selected)
        positions = np.searchsorted(selected, rows.index[is_scored])

        medians = [_predict_kriging(member, rows, selected, same_group) for member in members]
        # Every member was fitted to the row, so errors of opposite signs must not cancel.
        member_errors = np.abs(np.array(medians)[:, positions] - rows.y[is_scored])
        kriging_errors = np.quantile(
            member_errors, 0.5, axis=0, weights=mixture.weights, method="inverted_cdf"
        )
        linear_errors = _predict_linear(rows, selected, same_group)[positions] - rows.y[is_scored]
        for method, errors in enumerate([kriging_errors, linear_errors]):
            rmse[method, output] = norm(errors, check_finite=False) / np.sqrt(len(errors))
    source = f"{group_name} left out in turn, hyperparameters not refitted"
    return create_validation(source, rmse[0], "linear fit", rmse[1])


def compute_std_factor(process: Process, rows: Rows) -> float:
    """The factor, at least 1, by which the 90% band must grow to cover 90% of the rows left out."""
    selected = np.arange(0, len(rows.x), 1 + len(rows.x) // VALIDATION_ROWS)
    if process.shrinkage is None:
        root = process.solve_cholesky(np.equal.outer(selected, range(len(rows.x))).astype(float))
        scores = process.alpha[selected] / np.linalg.norm(root, axis=1)
    else:  # One row has little influence on the inducing points, so it need not be left out.
        means, _, _, known_variances = rows.average_repeats(process.structure.link)
        predicted, stds = process.predict_latent(rows.x[selected], {})
        scores = (means[selected] - predicted) / np.sqrt(stds**2 + known_variances[selected])
    return max(float(np.quantile(np.abs(scores), BAND_COVERAGE) / BAND_STDS), 1.0)


def _label_groups(x: Array, curve_columns: tuple[int, ...]) -> tuple[Array, str]:
    """The index of the group with which each row is left out, and the groups' name."""
    groups, group_name = group_duplicate_inputs(x), "rows"
    for column in curve_columns:
        curves = label_curves(x, column)
        if curves.max() < groups.max() and np.bincount(curves).max() <= VALIDATION_ROWS:
            groups, group_name = curves, "curves"
    return groups, group_name


def _predict_kriging(process: Process, rows: Rows, selected: Array, same_group: Array) -> Array:
    """The median at each `selected` row of `rows.x`, given the rows of the other groups."""
    link = process.structure.link
    means = rows.average_repeats(link).means
    root = process.solve_cholesky(np.equal.outer(selected, range(len(means))).astype(float))
    errors = np.linalg.solve(np.where(same_group, root @ root.T, 0), process.alpha[selected])
    return link.inverse_transform(means[selected] - errors)


def _predict_linear(rows: Rows, selected: Array, same_group: Array) -> Array:
    """The same for least squares. A small ridge term settles directions that one group spans."""
    weights = rows.compute_weights()
    weights /= weights.mean()
    counts = np.bincount(rows.index, weights)
    means = np.bincount(rows.index, weights * (rows.y - rows.y.mean())) / counts
    basis = np.column_stack([np.ones(len(means)), Scaler.fit_standard(rows.x)(rows.x)])
    weighted = basis.T * counts
    gram = weighted @ basis + 1e-9 * len(rows.y) * np.eye(len(weighted))
    projection = np.linalg.solve(gram, basis[selected].T).T
    residuals = means[selected] - projection @ (weighted @ means)
    hat = projection @ weighted[:, selected]
    errors = np.linalg.solve(np.eye(len(hat)) - np.where(same_group, hat, 0), residuals)
    return rows.y.mean() + means[selected] - errors
