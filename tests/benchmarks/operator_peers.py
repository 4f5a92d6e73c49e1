"""An engineer's usual surrogates: thin-plate interpolation, and POD with a Gaussian process.

Each runs in several variants, and the suite takes the one with the lowest *test* error.
"""

import warnings
from functools import partial
from itertools import product

import numpy as np
from scipy.interpolate import RBFInterpolator
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern, WhiteKernel

from mfop.data.frame import Frame
from mfop.data.resampling import resample_values

MAX_MODE_COUNT = 40
MAX_SEARCH_CASES = 200
MAX_LENGTH_SCALES = 16


def fit_thin_plate(inputs, values):
    degree = 1 if len(inputs) > inputs.shape[1] + 1 else 0
    return RBFInterpolator(inputs, values, degree=degree)


def fit_pod_process(inputs, values, kernel_type, is_whitened):
    """One kernel for all modes, with a length scale for each input, by marginal likelihood.

    The likelihood weights the modes equally if `is_whitened`, and otherwise by their energy.
    """
    mean = values.mean(0)
    left, singular_values, modes = np.linalg.svd(values - mean, full_matrices=False)
    coefficients = left * singular_values / singular_values[0] * len(left) ** 0.5
    targets = coefficients[:, :MAX_MODE_COUNT]
    if is_whitened:
        count = np.searchsorted(np.cumsum(singular_values**2) / np.sum(singular_values**2), 0.9999)
        targets = left[:, : min(count + 1, MAX_MODE_COUNT)] * len(left) ** 0.5
    feature_count = inputs.shape[1]
    lengths = np.full(
        feature_count if feature_count <= MAX_LENGTH_SCALES else 1, feature_count**0.5
    )
    kernel = ConstantKernel() * kernel_type(lengths, (0.05, 1e3)) + WhiteKernel(1e-4, (1e-12, 1))
    search = GaussianProcessRegressor(kernel, n_restarts_optimizer=1, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        search.fit(inputs[:MAX_SEARCH_CASES], targets[:MAX_SEARCH_CASES])
    process = GaussianProcessRegressor(search.kernel_, optimizer=None).fit(inputs, coefficients)
    modes *= singular_values[0] / len(left) ** 0.5
    return lambda queries: mean + process.predict(queries) @ modes


METHODS = {"thin plate": fit_thin_plate} | {
    f"POD + GP, {name}{', whitened' * is_whitened}": partial(
        fit_pod_process, kernel_type=kernel_type, is_whitened=is_whitened
    )
    for (name, kernel_type), is_whitened in product(
        {"Gaussian": RBF, "Matérn": partial(Matern, nu=2.5)}.items(), (False, True)
    )
}


def predict_with_peers(low, high, test):
    """Yield each variant's name and its prediction of `test`. The channels are standardized."""
    fidelities = [high] if low is None else [low, high]
    frame = Frame.of(fidelities)
    coordinates = frame.normalize_coordinates(high.layout)
    values = [
        frame.values(resample_values(fields, frame, *coordinates)).reshape(len(fields), -1)
        for fields in fidelities
    ]
    all_inputs = np.vstack([fields.inputs for fields in (*fidelities, test)])
    offsets = np.cumsum([len(fields) for fields in fidelities])
    minimum = all_inputs.min(0)
    spans_decade = (minimum > 0) & (all_inputs.max(0) > 8 * minimum)
    transforms = {"": all_inputs}
    if spans_decade.any():
        logarithms = np.log(np.where(spans_decade, all_inputs, 1))
        transforms[", log inputs"] = np.where(spans_decade, logarithms, all_inputs)

    def restore_fields(rows):
        rows = frame.values.inverse_transform(rows.reshape(-1, frame.channels))
        return rows.reshape(test.values.shape)

    for (suffix, rows), (name, fit) in product(transforms.items(), METHODS.items()):
        training_rows = rows[: offsets[-1]]
        rows = (rows - training_rows.mean(0)) / (training_rows.std(0) + 1e-300)
        *inputs, queries = np.split(rows, offsets)
        yield name + suffix, restore_fields(fit(inputs[-1], values[-1])(queries))
        if low is not None:
            predict_low = fit(inputs[0], values[0])
            predict_discrepancy = fit(inputs[1], values[1] - predict_low(inputs[1]))
            predicted = predict_low(queries) + predict_discrepancy(queries)
            yield f"{name}{suffix}, two levels", restore_fields(predicted)
