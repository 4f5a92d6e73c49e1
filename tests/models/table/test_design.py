"""`suggest_runs` against conditioning on the runs, and in cases whose best runs are evident."""

import numpy as np
import pandas as pd
import pytest

import mfop
from mfop.models.table import design
from mfop.models.table.mixture import Mixture
from mfop.models.table.process import condition_process
from mfop.models.table.rows import Rows

GRID = np.linspace(0, 1, 101)


@pytest.fixture(scope="module")
def noisy_table():
    rng = np.random.default_rng(0)
    x = np.append(rng.uniform(0, 0.25, 8), rng.uniform(0.75, 1, 8))
    return x, rng.normal(np.sin(14 * x), 0.03)


@pytest.fixture(scope="module")
def model(noisy_table):
    return mfop.fit_table(noisy_table)


def test_gains_equal_the_variance_that_the_runs_remove(model, noisy_table, monkeypatch):
    monkeypatch.setattr(design, "_estimate_local_scales", lambda process, x: np.ones(len(x)))
    process = model.mixtures[0].members[0]
    runs = design.select_runs([Mixture([process], [1.0])], GRID[:, None], 3, {0: 1.0})
    x = np.append(noisy_table[0], [GRID[run.candidate_index] for run in runs])
    rows = Rows.from_table(x[:, None], 0 * x)
    updated = condition_process(process.structure, process.hyperparameters, rows, None)
    before, after = (
        np.sum(posterior.predict_latent(GRID[:, None], {}, include_noise=False)[1] ** 2)
        for posterior in (process, updated)
    )
    assert sum(run.expected_gain for run in runs) == pytest.approx(1 - after / before, rel=1e-6)


def test_batch_fills_the_gap_without_near_twins(model):
    runs = model.suggest_runs(GRID, run_count=3)
    x = np.sort(GRID[runs.candidate_index])
    assert 0.3 < x[1] < 0.7
    assert np.diff(x).min() > 0.05
    assert runs.fidelity_level.tolist() == [0, 0, 0]
    assert 0.5 < runs.expected_gain.sum() < 1


def test_runs_are_chosen_where_the_errors_are_large():
    x = GRID[::7]
    model = mfop.fit_table((x, np.abs(x - 0.73) - 0.3), steps=20)
    assert (np.abs(GRID[model.suggest_runs(GRID, 2).candidate_index] - 0.73) < 0.2).all()


def test_many_candidates_are_sampled_and_keep_their_positions(model, monkeypatch):
    monkeypatch.setattr(design, "MAX_CANDIDATE_COUNT", 30)
    candidates = pd.Series(GRID, index=range(500, 601))
    assert 0.3 < GRID[model.suggest_runs(candidates).candidate_index[0]] < 0.7


def test_cheap_runs_are_chosen_where_the_low_fidelity_is_unknown(noisy_table, tmp_path):
    low_x, x = noisy_table[0], np.sort(noisy_table[0])[::2]
    fitted = mfop.fit_table((x, 3 * np.sin(14 * x) + 1), (low_x, np.sin(14 * low_x)))
    fitted.save(tmp_path / "model")
    model = mfop.load(tmp_path / "model")
    cheap = model.suggest_runs(GRID, fidelity_costs=[1, 10])
    assert cheap.fidelity_level[0] == 0
    assert 0.3 < GRID[cheap.candidate_index[0]] < 0.7
    assert cheap.expected_gain[0] > 0.3
    assert model.suggest_runs(GRID, 2, fidelity_costs=[10, 1]).fidelity_level.tolist() == [1, 1]
    assert model.suggest_runs(GRID, 2).fidelity_level.tolist() == [1, 1]


def test_costly_runs_are_chosen_once_the_cheaper_levels_are_known():
    x, middle_x = np.array([0, 0.1, 0.2, 0.3]), GRID[::7]
    low = [(GRID[::4], np.sin(6 * GRID[::4])), (middle_x, np.sin(6 * middle_x) + middle_x)]
    model = mfop.fit_table((x, np.sin(6 * x) + np.cos(9 * x)), low, steps=15)
    (run,) = model.suggest_runs(GRID, fidelity_costs=[1, 3, 30]).itertuples()
    assert run.fidelity_level == 2
    assert GRID[run.candidate_index] > 0.5


def test_unknown_output_and_rare_category_decide():
    x = pd.DataFrame({"rig": ["A"] * 8 + ["B"] * 8, "load": np.tile(GRID[::14], 2)})
    y = np.c_[1e6 * x.load, np.sin(7 * x.load) * np.repeat([1, -2], 8)]
    y[10:, 1] = np.nan
    candidates = x.assign(load=x.load + 0.01)
    runs = mfop.fit_table((x, y), steps=15).suggest_runs(candidates, 2)
    assert candidates.rig[runs.candidate_index].tolist() == ["B", "B"]


def test_invalid_request_is_refused(model):
    with pytest.raises(ValueError, match="candidates must have the shape"):
        model.suggest_runs(np.ones((4, 2)))
    with pytest.raises(ValueError, match="1 fidelity levels"):
        model.suggest_runs(GRID, fidelity_costs=[1, 2])
    with pytest.raises(ValueError, match="kriging"):
        mfop.fit_table((GRID, GRID), method="mufinn", steps=1).suggest_runs(GRID)
