"""`TableRegressor` in scikit-learn's own checks and tools."""

import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import mfop

X = np.random.default_rng(0).uniform(size=(18, 2))
Y = np.sin(3 * X[:, 0]) + X[:, 1]


def test_scikit_learns_estimator_checks_pass():
    check_estimator(mfop.TableRegressor(steps=1), on_skip=None)


def test_it_predicts_as_fit_table_does():
    low, options = (X, 0.5 * Y), {"steps": 3}
    estimator = mfop.TableRegressor(low, random_state=4, **options).fit(X[:6], Y[:6], 0.1)
    model = mfop.fit_table((X[:6], Y[:6]), low, noise_std=0.1, seed=4, **options)
    np.testing.assert_allclose(
        estimator.predict(X, return_std=True), model.predict(X, return_std=True)
    )


def test_a_pipeline_is_cross_validated_with_each_rows_noise():
    pipeline = make_pipeline(StandardScaler(), mfop.TableRegressor(steps=5))
    parameters = {"tableregressor__noise_std": np.linspace(0.001, 0.01, len(X))}
    assert cross_val_score(pipeline, X, Y, cv=3, params=parameters).min() > 0.9


def test_text_columns_and_a_shuffled_index_are_cross_validated():
    table = pd.DataFrame({"a": X[:, 0], "rig": ["A", "B"] * 9}).sample(frac=1, random_state=0)
    y = table.a + (table.rig == "B")
    assert cross_val_score(mfop.TableRegressor(steps=3), table, y, cv=KFold(2)).min() > 0.99


def test_noise_std_with_a_shuffled_index_is_matched_by_position():
    table = pd.DataFrame({"a": X[:, 0], "y": Y, "std": X[:, 1] / 10}).sample(frac=1, random_state=0)
    predictions = [
        mfop.TableRegressor(steps=1).fit(table[["a"]], table.y, noise_std).predict(table[["a"]])
        for noise_std in (table["std"], table["std"].to_numpy())
    ]
    np.testing.assert_array_equal(*predictions)


def test_an_input_that_was_constant_is_ignored_with_a_warning():
    estimator = mfop.TableRegressor(steps=2).fit(np.c_[X, np.ones(len(X))], Y)
    with pytest.warns(UserWarning, match="input 2 was constant"):
        changed = estimator.predict([[0.5, 0.5, 7]])
    assert changed == estimator.predict([[0.5, 0.5, 1]])


def test_without_scikit_learn_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    monkeypatch.delitem(sys.modules, "mfop.models.regressor", raising=False)
    with pytest.raises(ImportError, match="needs scikit-learn.*'sklearn'"):
        _ = mfop.TableRegressor
