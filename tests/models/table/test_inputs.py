"""The checks on `fit_table`'s arguments, and the matching of DataFrames."""

import numpy as np
import pandas as pd
import pytest

import mfop

GRID = np.linspace(0, 1, 101)
both_methods = pytest.mark.parametrize("method", ["kriging", "mufinn"])


def create_dataframe(row_count):
    values = np.random.default_rng(row_count).uniform([1, 10], [2, 30], (row_count, 2))
    table = pd.DataFrame(values, columns=["speed", "angle"])
    return table.assign(lift=table.speed * table.angle, drag=table.speed**2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"high": (GRID[:2], GRID[:2])}, "3 or more"),
        ({"high": (GRID, GRID[1:])}, "same number of rows"),
        ({"high": GRID}, "pair"),
        ({"high": (GRID, GRID * np.nan)}, "missing or infinite"),
        ({"high": (np.ones((5, 101)), np.ones(5))}, "at most 100"),
        ({"low": (np.ones((5, 2)), np.ones(5))}, "1 inputs and 1 outputs"),
        ({"low": lambda x: 1.0}, "must return"),
        ({"low": np.log}, "finite at the measured rows"),
        ({"method": "forest"}, "Unknown method"),
        ({"steps": 5, "seconds": 1.0}, "either steps or seconds"),
    ],
)
def test_invalid_argument_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        mfop.fit_table(**{"high": (GRID, GRID)} | arguments)


@both_methods
def test_dataframes_are_matched_by_name(method):
    high, low = create_dataframe(6), create_dataframe(9)
    inputs, outputs = ["speed", "angle"], ["lift", "drag"]
    options = {"method": method, "steps": 3}
    high_table = (high[inputs], high[outputs])
    model = mfop.fit_table(high_table, (low[inputs[::-1]], low[outputs[::-1]]), **options)
    reference = mfop.fit_table(high_table, (low[inputs].values, low[outputs].values), **options)
    expected = reference.predict(low[inputs].values)
    np.testing.assert_allclose(model.predict(low[["drag", "angle", "speed"]]), expected, rtol=1e-4)
    assert model.input_names == ("speed", "angle")
    np.testing.assert_array_equal(model.input_ranges, [high[inputs].min(), high[inputs].max()])
    with pytest.raises(ValueError, match="column named 'angle'"):
        model.predict(low[["speed", "drag"]])


def test_single_low_output_may_have_another_name():
    high, low = create_dataframe(6), create_dataframe(9)
    model = mfop.fit_table((high[["speed"]], high[["drag"]]), (low[["speed"]], low[["lift"]]))
    np.testing.assert_allclose(model.predict([1.5]), [[2.25]], rtol=1e-2)


def test_index_in_another_order_is_refused():
    table = create_dataframe(8)
    x, y = table[["speed"]], table.drag.sort_values()
    with pytest.raises(ValueError, match=r"y.loc\[x.index\]"):
        mfop.fit_table((x, y))
    assert mfop.fit_table((x, y.loc[x.index])).predict([1.5]) == pytest.approx(2.25, rel=1e-3)


@both_methods
def test_model_is_independent_of_the_callers_arrays(method):
    x, y, x_low, y_low = GRID[::20].copy(), GRID[::20] ** 2, GRID[::9].copy(), GRID[::9] ** 3
    model = mfop.fit_table((x, y), (x_low, y_low), method=method, steps=3)
    expected = model.predict(GRID)
    for array in (x, y, x_low, y_low):
        array[:] = 0
    np.testing.assert_array_equal(model.predict(GRID), expected)
    np.testing.assert_array_equal(model.input_ranges, [[0], [1]])
