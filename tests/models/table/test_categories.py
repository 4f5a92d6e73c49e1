"""Text columns."""

import pickle

import numpy as np
import pandas as pd
import pytest

import mfop

OFFSETS = {"ethane": 0.5, "hydrogen": 3.0, "methane": 0.0}
GRID = np.linspace(0, 1, 41)


def create_inputs(**row_counts):
    parts = [
        pd.DataFrame({"fuel": fuel, "ratio": np.linspace(0, 1, row_count)})
        for fuel, row_count in row_counts.items()
    ]
    return pd.concat(parts, ignore_index=True)


def compute_speed(x):
    return np.sin(7 * x.ratio) + x.fuel.map(OFFSETS)


@pytest.fixture(scope="module")
def model():
    x = create_inputs(methane=10, ethane=7, hydrogen=2)
    return mfop.fit_table((x, compute_speed(x)))


def test_rare_category_takes_its_shape_from_the_others(model):
    x = create_inputs(hydrogen=41)
    mean, std = model.predict(x, return_std=True)
    assert np.abs(mean - compute_speed(x)).max() < 0.3  # A line through its rows misses by 1.4.
    assert np.mean(np.abs(mean - compute_speed(x)) < 1.645 * std) > 0.85
    assert model.categories == [("ethane", "hydrogen", "methane"), None]
    assert "inputs=2" in repr(model)
    assert model.validation["source"].startswith("rows")  # A category is not held out whole.


def test_unrelated_categories_keep_their_own_shapes():
    x = [[rig, value] for rig in "AB" for value in GRID[::4]]
    model = mfop.fit_table((x, np.append(np.sin(6 * GRID[::4]), GRID[::4] ** 2)))
    expected = [np.sin(6 * 0.25), 0.25**2]
    np.testing.assert_allclose(model.predict([["A", 0.25], ["B", 0.25]]), expected, atol=0.01)


def test_rows_may_be_lists_series_or_reordered_frames(model):
    x = create_inputs(ethane=3)
    expected = model.predict(x)
    np.testing.assert_array_equal(model.predict(x[["ratio", "fuel"]].assign(note="a")), expected)
    for row in (["ethane", 0.5], x.iloc[1], x.to_numpy()[1:2], np.array([["ethane", "0.5"]])):
        np.testing.assert_allclose(model.predict(row), expected[1:2])


def test_categories_survive_a_file_and_pickle(model, tmp_path):
    x = create_inputs(hydrogen=3, methane=3)
    model.save(tmp_path / "model")
    for copy in (mfop.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict(x), model.predict(x))
        assert copy.categories == model.categories


def test_unseen_or_missing_category_is_refused(model):
    with pytest.raises(ValueError, match=r"unseen category 'Methane'.*'fuel'.*\['ethane', "):
        model.predict([["Methane", 0.5]])
    with pytest.raises(ValueError, match="missing"):
        model.predict([[None, 0.5]])


def test_low_function_receives_the_text():
    x, x_new = create_inputs(methane=3, hydrogen=3), create_inputs(hydrogen=9)
    model = mfop.fit_table((x, 2 * compute_speed(x)), low=compute_speed, steps=10)
    np.testing.assert_allclose(model.predict(x_new), 2 * compute_speed(x_new), atol=0.05)


def test_low_table_supplies_a_category_that_was_not_measured():
    x, low_x = create_inputs(methane=4, hydrogen=5), create_inputs(**dict.fromkeys(OFFSETS, 10))
    model = mfop.fit_table((x, 2 * compute_speed(x)), (low_x, compute_speed(low_x)), steps=10)
    x_new = create_inputs(ethane=9)
    mean, std = model.predict(x_new, return_std=True)
    assert np.abs(mean - 2 * compute_speed(x_new)).max() < 0.3
    assert (np.abs(mean - 2 * compute_speed(x_new)) < 1.645 * std).all()


def test_numbers_are_labels_only_with_the_category_dtype():
    x = pd.DataFrame({"rig": [1, 2, 7] * 2, "load": ["1", "2", "3", "4", "5", "6.5"]})
    assert mfop.fit_table((x, GRID[:6]), steps=1).categories is None
    model = mfop.fit_table((x.astype({"rig": "category"}), GRID[:6]), steps=1)
    assert model.categories == [("1", "2", "7"), None]
    assert np.isfinite(model.predict(np.array([[7.0, 2.5]])))


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (pd.DataFrame({"load": ["1", "2", "n/a"]}), {}, "'load' mixes numbers.*'n/a'"),
        ([f"run {index}" for index in range(60)], {}, "has 60 of 60"),
        (["a", "b", "a"], {"method": "mufinn"}, "text columns.*kriging"),
    ],
)
def test_invalid_text_is_named(x, options, message):
    with pytest.raises(ValueError, match=message):
        mfop.fit_table((x, np.arange(len(x))), **options)
