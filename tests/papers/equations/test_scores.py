"""The multi-step paper's metrics, and the finite-difference baseline."""

from types import SimpleNamespace

import numpy as np
import pytest

from mfop.equations import Advection, Euler
from mfop.papers.equations.scores import compute_metrics, create_grid, score_model, solve_box_scheme


def test_metrics_match_their_closed_forms():
    actual = compute_metrics(np.array([[2.0, -1, 0]]), np.array([[1.0, -4, 0]]))
    rmse = (10 / 3) ** 0.5
    expected = [4 / 3, (1 + 3 / 4) / 2, rmse / (5 / 3), rmse, (10 / 17) ** 0.5]
    assert list(actual.values()) == pytest.approx(expected)


def test_euler_scores_of_a_ramp():
    def predict(inputs, points):
        fraction = np.clip(0.5 - (points[:, 0] - 0.5 - 0.1 * points[:, 1]) / 0.004, 0, 1)
        return np.stack(np.broadcast_arrays(1 + (np.array(inputs) - 1) * fraction, 0.1, 1.0), -1)

    scores = score_model(SimpleNamespace(predict=predict), Euler())
    assert scores["worst_steep_mae"] == pytest.approx(4.4 * 0.001 / 0.1, rel=0.01)
    assert scores["thickness"] == pytest.approx(0.8 * 0.004, rel=0.03)


def test_steep_region_of_advection_is_where_the_slope_is_largest():
    def predict(inputs, points):  # the error of a time shift is proportional to the slope
        return Advection().exact(inputs, points + np.array([0, 1e-3]))

    scores = score_model(SimpleNamespace(predict=predict), Advection(), case_count=4)
    assert scores["steep_mae"] > 2 * scores["mae"]
    assert create_grid(Advection()).shape == (10_000, 2)


def test_box_scheme_converges_at_second_order_away_from_the_kink():
    speed, errors = Advection().sample(2, np.random.default_rng(0)), []
    for size in (100, 199):
        points = create_grid(Advection(), size)
        error = solve_box_scheme(speed, points) - Advection().exact(speed, points)
        errors.append(np.abs(error[:, (points[:, 0] > 0.7) & (points[:, 1] < 0.05)]).mean())
    assert errors[0] / errors[1] == pytest.approx(4, rel=0.2)
