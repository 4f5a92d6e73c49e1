"""Outputs that were not measured in some rows."""

import numpy as np
import pandas as pd
import pytest

import mfop
from mfop.models.table.inputs import validate_tables

X = np.linspace(0, 1, 12)
COMPLETE = np.c_[np.sin(5 * X), 1 + X**2]
IS_MISSING = np.c_[np.arange(12) % 6 == 1, np.arange(12) % 3 == 1]
INCOMPLETE = np.where(IS_MISSING, np.nan, COMPLETE)


@pytest.mark.parametrize(
    "y",
    [
        INCOMPLETE,
        np.ma.array(np.where(IS_MISSING, 99, COMPLETE), mask=IS_MISSING),
        np.where(IS_MISSING, None, COMPLETE).tolist(),
        pd.DataFrame(INCOMPLETE, columns=["lift", "drag"]).astype("Float64"),
    ],
)
def test_missing_values_are_predicted(y):
    model = mfop.fit_table((X, y), noise_std=0 * INCOMPLETE, steps=15)
    np.testing.assert_allclose(model.predict(X), COMPLETE, atol=0.01)
    assert max(model.validation["rmse"]) < 0.1


def test_low_table_may_lack_an_output():
    low_x = np.linspace(0, 1, 20)
    low = low_x, np.c_[np.sin(5 * low_x), np.full(20, np.nan)]
    model = mfop.fit_table((X[::2], COMPLETE[::2]), low)
    np.testing.assert_allclose(model.predict(X), COMPLETE, atol=0.01)


@pytest.mark.parametrize("is_function", [False, True])
@pytest.mark.parametrize("names", [["drag", "lift"], ["drag"]])
def test_low_outputs_are_matched_by_name(is_function, names):
    def simulate(x):
        return pd.DataFrame({"lift": np.sin(5 * x), "drag": 1 + x**2})

    low = (lambda x: simulate(x)[names]) if is_function else (X, simulate(X)[names])
    (table,) = validate_tables((X, simulate(X)), low, None, np.random.default_rng(0)).lows
    np.testing.assert_array_equal(table.y[:, 1], simulate(table.x[:, 0]).drag)
    assert np.isnan(table.y[:, 0]).all() == ("lift" not in names)


def test_only_category_with_an_output_is_named_in_the_error():
    x = pd.DataFrame({"rig": ["A"] * 3 + ["B"] * 9, "load": X})
    model = mfop.fit_table((x, x.load.where(x.rig == "B")), steps=1)
    assert np.isfinite(model.predict(x[3:])).all()
    with pytest.raises(ValueError, match="category 'B' in the input 'rig'"):
        model.predict(x)


@pytest.mark.parametrize("unit", [1e-4, 1e4])
def test_band_is_wide_at_a_level_where_an_output_was_never_measured(unit):
    x = np.c_[np.tile(X, 2), unit * np.repeat([1, 2], 12)]
    y = np.c_[x[:, 0] + x[:, 1] / unit, np.append(X, X * np.nan)]
    std = mfop.fit_table((x, y), steps=10).predict([[0.5, 2 * unit]], return_std=True)[1]
    assert 0.2 < std[0, 1] < 20


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"high": (X[:3], INCOMPLETE[:3])}, "3 or more values.*got 2 in column 0"),
        ({"high": (X, np.where(IS_MISSING, np.inf, COMPLETE))}, "infinite"),
        ({"high": (INCOMPLETE, X)}, "high x has a missing"),
        ({"low": (X, np.nan * COMPLETE)}, "low y needs 3"),
        ({"method": "mufinn"}, "missing outputs.*kriging"),
    ],
)
def test_unusable_table_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        mfop.fit_table(**{"high": (X, INCOMPLETE)} | arguments)
