"""The closed-form `validation` against refitting without each group of rows."""

import numpy as np
import pytest

import mfop
from mfop.models.table import process as process_module
from mfop.models.table.mixture import Mixture
from mfop.models.table.process import condition_process
from mfop.models.table.rows import Rows
from mfop.models.table.validation import cross_validate


def create_table(kind):
    """Return x, y and each row's group."""
    rng = np.random.default_rng(0)
    if kind == "curves":
        groups = np.repeat(np.arange(6), 8)
        x = np.c_[rng.random(48), groups / 5]
        return x, np.sin(3 * x).sum(1) + rng.normal(0, 0.1, 6)[groups], groups
    groups = np.arange(20)
    if kind == "repeats":
        groups = np.repeat(groups, rng.integers(1, 4, 20))
    x = rng.random((20, 2))[groups]
    return x, np.sin(3 * x).sum(1) + rng.normal(0, 0.05, len(x)), groups


@pytest.mark.parametrize("with_low", [False, True])
@pytest.mark.parametrize("kind", ["rows", "repeats", "curves"])
def test_closed_form_matches_refitting(kind, with_low):
    x, y, groups = create_table(kind)
    x_low = np.random.default_rng(1).random((12, 2))
    low = (x_low, np.sin(3 * x_low).sum(1) + 0.2 * np.cos(40 * x_low[:, 0])) if with_low else None
    best = mfop.fit_table((x, y), low, steps=3).mixtures[0].members[0]
    basis = np.c_[np.ones(len(x)), x]
    kriging, linear = np.empty((2, len(y)))
    for group in np.unique(groups):
        is_test = groups == group
        training_rows = Rows.from_table(x[~is_test], y[~is_test])
        process = condition_process(best.structure, best.hyperparameters, training_rows, None)
        kriging[is_test] = process.predict_median(x[is_test])
        linear[is_test] = basis[is_test] @ np.linalg.lstsq(basis[~is_test], y[~is_test])[0]
    validation = cross_validate([Mixture([best], [1.0])], [Rows.from_table(x, y)])
    rmse, linear_rmse = np.sqrt(np.mean((np.array([kriging, linear]) - y) ** 2, axis=1))
    assert validation["rmse"] == pytest.approx([rmse], rel=1e-3)
    assert validation["baseline_rmse"] == pytest.approx([linear_rmse], rel=1e-6)
    assert validation["source"].startswith("curves" if kind == "curves" else "rows")


def test_inducing_points_do_not_flatter_the_error(monkeypatch):
    monkeypatch.setattr(process_module, "MAX_EXACT_ROWS", 100)
    monkeypatch.setattr(process_module, "INDUCING_POINT_COUNT", 30)
    x = np.random.default_rng(0).random((601, 2))
    y = np.sin(12 * x[:, 0]) * np.cos(11 * x[:, 1])
    model = mfop.fit_table((x[:101], y[:101]))
    rmse = np.sqrt(np.mean((model.predict(x[101:]) - y[101:]) ** 2))
    assert model.mixtures[0].members[0].shrinkage is not None
    assert rmse / 2 < model.validation["rmse"][0] < 0.2 * y.std()


def test_sampled_validation_estimates_each_outputs_noise():
    rng = np.random.default_rng(0)
    x = rng.random((700, 1))
    model = mfop.fit_table((x, np.sin(6 * x) + rng.normal(0, [0.01, 0.1], (700, 2))), steps=10)
    assert model.validation["rmse"] == pytest.approx([0.01, 0.1], rel=0.15)
    assert min(model.validation["baseline_rmse"]) > 0.3
    assert "hyperparameters not refitted" in repr(model)
    assert "\n" not in repr(model)
