"""The paper's three low-fidelity trend models. Each is fitted to rows and returns a function."""

from collections.abc import Callable

import numpy as np

from mfop.data.arrays import (
    Array,
    compute_column_ranges,
    find_constant_columns,
    validate_feature_matrix,
    validate_finite_array,
)

Trend = Callable[[Array], Array]
Basis = Callable[[Array], Array]  # rows of inputs to (rows, basis functions)
RANK_TOLERANCE = 1e-8  # relative singular value below which basis functions count as confounded


def log_quadratic(inputs: Array, values: Array) -> Trend:
    """Eqs. 7-11 on inputs (t, u', phi, T, P): log y = a_0 + a_1 log t + a_2 log^2 t on each curve.

    Each a_i is then regressed as base(u', phi) + delta(T, P), on `create_condition_basis`.
    Trailing inputs may be absent or constant: the paper's hydrogen cases use (t, u') alone.
    """
    inputs = validate_feature_matrix(inputs, "inputs")
    log_values = _compute_log(validate_finite_array(values, "values"))
    time_basis = create_time_basis(inputs[:, 0])
    condition_basis = create_condition_basis(inputs[:, 1:])
    log_trend = fit_two_stages(inputs, log_values, time_basis, condition_basis)
    return lambda points: np.exp(log_trend(points))


def linear_in_time(inputs: Array, values: Array) -> Trend:
    """r = a(P) t + b(P) on inputs (t, P), with a and b linear in log P.

    The paper does not give the form of a and b.
    """
    return fit_two_stages(
        inputs, values, lambda t: np.vander(t, 2), lambda p: np.vander(_compute_log(p[:, 0]), 2)
    )


def linear_in_radius(inputs: Array, values: Array) -> Trend:
    """u_tm = alpha(u') r + beta(u') on inputs (r, u'), with alpha and beta quadratic in u'.

    The paper says only that alpha and beta are smooth.
    """
    return fit_two_stages(
        inputs, values, lambda r: np.vander(r, 2), lambda u: np.vander(u[:, 0], 3)
    )


def create_time_basis(training_times: Array) -> Basis:
    """The terms of Eqs. 8 and 9: a quadratic in log t, centred on `training_times`."""
    mean_log_time = _compute_log(training_times).mean()
    return lambda times: np.vander(_compute_log(times) - mean_log_time, 3)


def create_condition_basis(training_conditions: Array) -> Basis:
    """The terms of Eqs. 10 and 11 on (u', phi, T, P), of which any but the first may be absent.

    The base is the paper's second-order polynomial: 1, u', phi, u'^2, u' phi and phi^2. A square
    needs three levels of its variable. The paper gives no form for delta; ours is linear in T and
    log P. If each (T, P) has one phi, the terms in phi, T and P are confounded. They are
    standardised, so that the fit of least norm does not depend on their units.
    """
    distinct_conditions = np.unique(training_conditions, axis=0)
    variable_scaler = _fit_standardiser(_take_log_pressure(distinct_conditions))
    base_variables = distinct_conditions[:, :2]
    has_square = [len(np.unique(levels)) >= 3 for levels in base_variables.T]

    def compute_terms(conditions: Array) -> Array:
        variables = variable_scaler(_take_log_pressure(conditions))
        squares = variables[:, :2][:, has_square] ** 2
        product = variables[:, :1] * variables[:, 1:2]  # no column if phi is absent
        return np.hstack([variables, squares, product])

    term_scaler = _fit_standardiser(compute_terms(distinct_conditions))

    def compute_basis(conditions: Array) -> Array:
        return np.column_stack([np.ones(len(conditions)), term_scaler(compute_terms(conditions))])

    return compute_basis


def fit_two_stages(
    inputs: Array, values: Array, curve_basis: Basis, condition_basis: Basis
) -> Trend:
    """Regress each curve on a basis of column 0, then its coefficients on a basis of the rest."""
    inputs = validate_feature_matrix(inputs, "inputs")
    values = validate_finite_array(values, "values")
    if len(inputs) != len(values):
        raise ValueError(f"inputs has {len(inputs)} rows, and values has {len(values)}")
    conditions, curve_index = np.unique(inputs[:, 1:], axis=0, return_inverse=True)
    targets = values.reshape(len(inputs), -1)

    # Stage 1: the coefficients of each curve, which is the rows that share their conditions.
    curve_coefficients = []
    for index in range(len(conditions)):
        rows = curve_index == index
        solution = np.linalg.lstsq(curve_basis(inputs[rows, 0]), targets[rows])[0]
        curve_coefficients.append(solution.ravel())

    # Stage 2: the coefficients against the conditions. If terms are confounded, lstsq returns the
    # solution of least norm.
    weights = np.linalg.lstsq(condition_basis(conditions), curve_coefficients, RANK_TOLERANCE)[0]

    def evaluate_trend(points: Array) -> Array:
        points = validate_feature_matrix(points, "points", inputs.shape[1])
        basis = curve_basis(points[:, 0])
        coefficients = (condition_basis(points[:, 1:]) @ weights).reshape(*basis.shape, -1)
        result = np.einsum("nk,nkc->nc", basis, coefficients)  # rows, curve terms, outputs
        return result.reshape(len(points), *values.shape[1:])

    return evaluate_trend


def _fit_standardiser(columns: Array) -> Callable[[Array], Array]:
    """Scale to zero mean and unit variance. A column that is constant in `columns` maps to zero."""
    is_constant = find_constant_columns(compute_column_ranges(columns))
    mean = columns.mean(axis=0)
    std = np.where(is_constant, np.inf, columns.std(axis=0))
    return lambda new_columns: (new_columns - mean) / std


def _take_log_pressure(conditions: Array) -> Array:
    return np.hstack([conditions[:, :3], _compute_log(conditions[:, 3:])])


def _compute_log(values: Array) -> Array:
    if (values <= 0).any():
        raise ValueError(
            "this trend takes logarithms of its times, pressures or values, so they "
            f"must be above zero; got {values.min():g}. Remove those rows"
        )
    return np.log(values)
