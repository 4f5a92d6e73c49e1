"""A blend's error bars."""

import numpy as np
import pytest
from models.blend.problems import create_fronts

import mfop
from mfop import Fields


def test_error_bars_cover_the_truth_and_peak_at_the_front(front_model):
    test = create_fronts(40, 96, 2)
    mean, std = front_model.predict(test.inputs, axes=test.axes, return_std=True)
    assert 0.88 < np.mean(np.abs(mean - test.values) < 1.96 * std) < 0.999
    assert std[np.abs(test.values) < 0.5].mean() > 3 * std[test.values > 0.999].mean()


def test_error_bars_at_each_cases_own_points_are_those_of_that_case_alone(front_model):
    test = create_fronts(3, 96, 2)
    all_points = np.stack(np.meshgrid(*test.axes.values(), indexing="ij"), -1)
    points = [all_points.reshape(-1, len(test.axes))[case :: 7 + case] for case in range(3)]
    batched = front_model.predict(test.inputs, points=points, return_std=True)
    for case, case_points in enumerate(points):
        separate = front_model.predict(test.inputs[[case]], points=case_points, return_std=True)
        for ragged, single in zip(batched, separate, strict=True):
            np.testing.assert_allclose(ragged[case], single[0], rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("unit", [1e-25, 1e22])
def test_error_bars_do_not_depend_on_units(unit):
    fields = create_fronts(8, 16, 0, 0.2)
    plain, scaled = (
        mfop.fit_operator(
            Fields(fields.inputs, (fields.values * factor).astype("f4"), axes=fields.axes), steps=5
        ).predict([[0.4, 0.6]], axes=fields.axes, return_std=True)[1]
        for factor in (1, unit)
    )
    np.testing.assert_allclose(scaled / unit, plain, rtol=0.05)


def test_error_bars_need_three_cases():
    fields = create_fronts(2, 8, 0)
    with pytest.raises(ValueError, match="three or more"):
        mfop.fit_operator(fields, steps=1).predict([[0.5, 0.5]], axes=fields.axes, return_std=True)
