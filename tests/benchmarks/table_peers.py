"""The methods beside which `table.py` scores `fit_table`. Each returns a mean and a deviation."""

import warnings

import numpy as np
import torch


def predict_linear(problem, seed):
    """Least squares on the high-fidelity rows, with its usual prediction interval."""
    x, y = problem.high
    basis, scored_basis = (
        np.column_stack([np.ones(len(rows)), (rows - x.mean(0)) / x.std(0)])
        for rows in (x, problem.scored[0])
    )
    projection = scored_basis @ np.linalg.pinv(basis)
    residuals = y - basis @ np.linalg.lstsq(basis, y)[0]
    variance = residuals @ residuals / (len(y) - basis.shape[1])
    return projection @ y, np.sqrt(variance * (1 + (projection**2).sum(1)))


def predict_mfk(problem, seed):
    """SMT's MFK, or KRG on one fidelity, with its defaults. It estimates any noise."""
    from smt.applications.mfk import MFK
    from smt.surrogate_models import KRG

    options = {"eval_noise": problem.is_noisy, "seed": seed, "print_global": False}
    if problem.low is None:
        model = KRG(**options)
    else:
        model = MFK(**options)
        model.set_training_values(*problem.low, name=0)
    model.set_training_values(*problem.high)
    with warnings.catch_warnings(action="ignore"):
        model.train()
        mean = model.predict_values(problem.scored[0])
        variance = model.predict_variances(problem.scored[0])
    return mean.ravel(), np.sqrt(np.maximum(variance.ravel(), 0))


def predict_botorch(problem, seed):
    """BoTorch's SingleTaskMultiFidelityGP, or SingleTaskGP on one fidelity, on scaled data."""
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP, SingleTaskMultiFidelityGP
    from botorch.models.transforms import Normalize
    from gpytorch.mlls import ExactMarginalLogLikelihood

    def append_fidelity(x, fidelity):
        return np.column_stack([x, np.full(len(x), fidelity)])

    torch.manual_seed(seed)
    (x, y), scored_x = problem.high, problem.scored[0]
    model_class, options = SingleTaskGP, {}
    if problem.low is not None:
        low_x, low_y = problem.low
        model_class, options = SingleTaskMultiFidelityGP, {"data_fidelities": [x.shape[1]]}
        x = np.vstack([append_fidelity(low_x, 0.0), append_fidelity(x, 1.0)])
        y, scored_x = np.concatenate([low_y, y]), append_fidelity(scored_x, 1.0)
    with warnings.catch_warnings(action="ignore"):
        model = model_class(
            torch.tensor(x),
            torch.tensor(y[:, None]),
            input_transform=Normalize(x.shape[1]),
            **options,
        )
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        with torch.no_grad():
            posterior = model.posterior(torch.tensor(scored_x), observation_noise=True)
            return posterior.mean.numpy().ravel(), posterior.variance.sqrt().numpy().ravel()
