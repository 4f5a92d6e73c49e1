"""The peer: multi-fidelity kriging from SMT (the `peers` extra)."""

import warnings

import numpy as np

from mfop.data.arrays import Array


def predict_cokriging(
    high: tuple[Array, Array], low: tuple[Array, Array], x: Array, *, noisy: bool, seed: int
) -> tuple[Array, Array]:
    """Fit SMT's MFK to each output, and return its mean and standard deviation at `x`."""
    from smt.applications.mfk import MFK

    high_x, high_y = high
    low_x, low_y = low
    means = []
    variances = []
    for output_index in range(high_y.shape[1]):
        model = MFK(hyper_opt="Cobyla", n_start=2, eval_noise=noisy, seed=seed, print_global=False)
        model.set_training_values(low_x, low_y[:, output_index], name=0)
        model.set_training_values(high_x, high_y[:, output_index])
        with warnings.catch_warnings(action="ignore"):
            model.train()
            means.append(model.predict_values(x))
            variances.append(model.predict_variances(x))
    return np.hstack(means), np.sqrt(np.maximum(np.hstack(variances), 0))
