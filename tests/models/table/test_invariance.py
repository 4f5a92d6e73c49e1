"""Changes to a table that add no information leave its predictions and its error estimate alone."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import mfop
from mfop.models.table.rows import restore_rounded_rows


def compute_output(table):
    return np.sin(2 * table.speed) * table.load + table.speed


@cache
def create_problem(seed):
    """A table, which is noisy for odd seeds; new rows; and the model of that table."""
    rng = np.random.default_rng(seed)
    x, x_new = (
        pd.DataFrame(rng.uniform(1, 3, (row_count, 2)), columns=["speed", "load"])
        for row_count in (16, 30)
    )
    y = compute_output(x) + rng.normal(0, [0, 0.1][seed % 2], len(x))
    return x, y, x_new, mfop.fit_table((x, y))


def assert_equivalent(model, seed, x_unit=1.0, y_unit=1.0):
    _, _, x_new, reference = create_problem(seed)
    expected, std = reference.predict(x_new, return_std=True)
    assert (np.abs(model.predict(x_unit * x_new) / y_unit - expected) < 1.645 * std).all()
    assert model.validation["rmse"][0] / abs(y_unit) > 0.6 * reference.validation["rmse"][0]


pytestmark = pytest.mark.parametrize("seed", range(2))


def test_order_of_rows_and_named_columns_is_irrelevant(seed):
    x, y, _, _ = create_problem(seed)
    order = np.random.default_rng(seed).permutation(len(x))
    assert_equivalent(mfop.fit_table((x.loc[order, ["load", "speed"]], y.loc[order])), seed)


def test_units_are_irrelevant(seed):
    x, y, _, _ = create_problem(seed)
    x_unit, y_unit = np.array([3.6e-5, 9810]), -2.54e7
    assert_equivalent(mfop.fit_table((x_unit * x, y_unit * y)), seed, x_unit, y_unit)


@pytest.mark.parametrize(
    "copy_table",
    [
        lambda x, y: (x, y),
        lambda x, y: (x.round(4), y),
        lambda x, y: (x, y.round(3)),
        lambda x, y: (x.round(2), y.round(2)),
        lambda x, y: (x.astype("float32"), y.astype("float32")),
        lambda x, y: (x[:5] + 1e-5, y[:5]),
    ],
)
def test_duplicated_rows_are_irrelevant(seed, copy_table):
    x, y, _, _ = create_problem(seed)
    x_copy, y_copy = copy_table(x, y)
    assert_equivalent(mfop.fit_table((pd.concat([x_copy, x]), pd.concat([y_copy, y]))), seed)


def test_reruns_at_rounded_inputs_are_held_out_together(seed):
    x, _, x_new, _ = create_problem(seed)
    x = pd.concat([x, x.round(4)])
    model = mfop.fit_table((x, compute_output(x)))
    rmse = np.sqrt(np.mean((model.predict(x_new) - compute_output(x_new)) ** 2))
    assert model.validation["rmse"][0] > 0.2 * rmse


def test_repeated_measurements_are_not_taken_for_copies(seed):
    rng = np.random.default_rng(seed)
    x = np.repeat(np.arange(10.0), 3)[:, None]
    y = (x + rng.normal(0, 0.01, x.shape)).round(3)
    np.testing.assert_array_equal(restore_rounded_rows(x, y), (x, y))
