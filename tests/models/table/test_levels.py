"""More than two fidelities."""

import numpy as np
import pytest

import mfop

GRID = np.linspace(0, 1, 101)


def compute_coarse(x):
    return np.sin(14 * x)


def compute_middle(x):
    return compute_coarse(x) + 4 * (x - 0.4) ** 2


def compute_fine(x):
    return 2 * compute_middle(x) - 2


def tabulate(function, row_count):
    x = np.linspace(0.02, 0.98, row_count)
    return x, function(x)


def compute_rmse(model):
    return np.sqrt(np.mean((model.predict(GRID) - compute_fine(GRID)) ** 2))


def test_three_fine_rows_need_both_cheaper_levels():
    high = tabulate(compute_fine, 3)
    coarse, middle = tabulate(compute_coarse, 30), tabulate(compute_middle, 7)
    model = mfop.fit_table(high, low=[coarse, middle])
    assert compute_rmse(model) < 0.2 * compute_rmse(mfop.fit_table(high, coarse))
    assert compute_rmse(model) < 0.2 * compute_rmse(mfop.fit_table(high, middle))
    mean, std = model.predict(GRID, return_std=True)
    assert np.mean(np.abs(mean - compute_fine(GRID)) < 1.645 * std) > 0.85
    assert "fidelities=3" in repr(model)


def test_uninformative_middle_level_is_skipped():
    rng = np.random.default_rng(0)
    low = [compute_coarse, (rng.random(12), rng.normal(size=12))]
    assert compute_rmse(mfop.fit_table(tabulate(compute_fine, 8), low)) < 0.05


def test_list_of_one_table_equals_that_table():
    high, low = tabulate(compute_fine, 5), tabulate(compute_middle, 9)
    models = [mfop.fit_table(high, form, steps=3) for form in (low, [low], list(low))]
    for model in models[1:]:
        np.testing.assert_allclose(model.predict(GRID), models[0].predict(GRID), rtol=1e-6)


@pytest.mark.parametrize(
    ("middle", "options", "message"),
    [
        (GRID, {}, r"low\[1\] as a pair"),
        ((np.ones((5, 2)), np.ones(5)), {}, r"low\[1\] must have the 1 inputs"),
        ((GRID, GRID), {"method": "mufinn"}, "several low fidelities.*kriging"),
    ],
)
def test_invalid_level_is_named(middle, options, message):
    with pytest.raises(ValueError, match=message):
        mfop.fit_table((GRID, GRID), [(GRID, GRID), middle], **options)
