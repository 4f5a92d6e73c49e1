"""Two variants of the paper's geometry trend: one without its hierarchy, and a stronger one."""

import numpy as np

from mfop.data.arrays import Array
from mfop.flame import trends


def fit_single_regression(inputs: Array, values: Array) -> trends.Trend:
    """`trends.log_quadratic` without its hierarchy: the same terms in one least-squares fit."""
    time_basis = trends.create_time_basis(inputs[:, 0])
    condition_basis = trends.create_condition_basis(inputs[:, 1:])

    def compute_design_matrix(points: Array) -> Array:
        products = np.einsum("ni,nj->nij", time_basis(points[:, 0]), condition_basis(points[:, 1:]))
        return products.reshape(len(points), -1)

    design_matrix = compute_design_matrix(inputs)
    weights = np.linalg.lstsq(design_matrix, np.log(values), trends.RANK_TOLERANCE)[0]
    return lambda points: np.exp(compute_design_matrix(points) @ weights)


def fit_per_case_trend(inputs: Array, values: Array) -> trends.Trend:
    """`trends.log_quadratic` on (t, log u'), for each (phi, T, P) by itself.

    It predicts only the cases in `inputs`, and gives NaN for any other.
    """
    cases = np.unique(inputs[:, 2:], axis=0)
    case_trends = []
    for case in cases:
        rows = (inputs[:, 2:] == case).all(axis=1)
        case_trends.append(trends.log_quadratic(_take_log_intensity(inputs[rows]), values[rows]))

    def evaluate_trend(points: Array) -> Array:
        result = np.full((len(points), *values.shape[1:]), np.nan)
        for case, trend in zip(cases, case_trends, strict=True):
            rows = (points[:, 2:] == case).all(axis=1)
            result[rows] = trend(_take_log_intensity(points))[rows]
        return result

    return evaluate_trend


def _take_log_intensity(inputs: Array) -> Array:
    return np.column_stack([inputs[:, 0], np.log(inputs[:, 1])])
