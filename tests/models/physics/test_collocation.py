"""Importance sampling of collocation points."""

import numpy as np
import pytest

from mfop.models.physics.collocation import Collocation


def test_adaptive_points_leave_the_integral_unbiased():
    sampler = Collocation(128, 2, 0.5)
    rng = np.random.default_rng(0)
    integrals, fractions_near_peak = [], []
    for _ in range(600):
        x = sampler.draw_points(rng)[0, :, 0].numpy()
        sampler.squared_errors = np.exp(-((x / 0.01) ** 2))
        integrals.append(np.mean(sampler.squared_errors * sampler.weights.numpy()))
        fractions_near_peak.append(np.mean(sampler.squared_errors > 0.01))
    assert np.mean(integrals) == pytest.approx(0.01 * np.pi**0.5 / 2, rel=0.03)
    assert np.mean(fractions_near_peak) > 10 * 0.02
