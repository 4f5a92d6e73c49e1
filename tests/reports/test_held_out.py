"""Held-out data reaches no part of a fit."""

import numpy as np
import pandas as pd

import mfop
from mfop.reports.held_out import assign_folds, cross_validate, split_fields


def test_a_held_out_group_reaches_no_trend_scaler_or_fit():
    x = np.array([[r, u] for u in (1.0, 2, 3) for r in (1, 2, 3)])
    y, fold = x.prod(1, keepdims=True), assign_folds(x[:, 1], 5)
    corrupted = np.where(x[:, 1:] == 2, 1e3, y)
    clean, other = (
        cross_validate(x, values, fold, mfop.flame.trends.linear_in_radius, steps=2)
        for values in (y, corrupted)
    )
    np.testing.assert_array_equal(clean.std[3:6], other.std[3:6])
    assert list(clean.baselines) == ["Linear fit", "Interpolation", "Trend alone"]
    for expected, actual in zip(
        [clean.mean, *clean.baselines.values()],
        [other.mean, *other.baselines.values()],
        strict=True,
    ):
        np.testing.assert_array_equal(actual[3:6], expected[3:6])
        assert not np.allclose(actual[:3], expected[:3])


def test_a_held_out_category_is_predicted_as_the_average_of_the_others():
    x = pd.DataFrame({"load": [1.0, 2, 3, 4] * 3, "rig": np.repeat(["A", "B", "C"], 4)})
    y = (x.load + x.rig.map({"A": 0, "B": 4, "C": 100})).to_numpy()[:, None]
    held_out = cross_validate(x, y, np.repeat([0, 1, 2], 4), steps=3)
    np.testing.assert_allclose(held_out.mean[8:, 0], x.load[8:] + 2, atol=0.05)
    assert (held_out.std[8:] > 1.9).all()


def test_a_held_out_case_leaves_the_low_fidelity_too():
    inputs = np.linspace(0.1, 1, 10).repeat(2)
    high = mfop.Fields(inputs, np.ones((20, 2)), axes={"x": [0, 1]})
    low = mfop.Fields(inputs.astype(np.float32), high.values, axes=high.axes)
    test, *others = split_fields(high, low, [0], seed=0)
    assert [len(fields) for fields in (test, *others)] == [4, 16, 16]
    assert min(np.abs(test.inputs - fields.inputs.T).min() for fields in others) > 0.09
