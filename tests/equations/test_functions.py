"""Random input functions and their interpolation."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mfop.equations import gaussian_field, interpolate


def test_gaussian_field_has_the_stated_covariance():
    x, fields = np.linspace(0, 1, 100), gaussian_field(20_000, np.random.default_rng(0))
    kernel = np.exp(-((x[:, None] - x) ** 2) / (2 * 0.2**2))
    np.testing.assert_allclose(np.cov(fields.T), kernel, atol=0.04)


@given(st.floats(-3, 5))
def test_interpolate_matches_numpy(x):
    values = np.random.default_rng(0).random((2, 7))
    actual = interpolate(torch.tensor(values), torch.tensor([[x]], dtype=torch.float64), (-3, 5))
    expected = [np.interp(x, np.linspace(-3, 5, 7), row) for row in values]
    np.testing.assert_allclose(actual[:, 0], expected, atol=1e-12)


def test_interpolate_rejects_points_outside_the_span():
    sensors, x = torch.tensor([[0.0, 1.0, 4.0]]), torch.tensor([[1.5]])
    assert interpolate(sensors, x, span=(0, 2)).item() == 2.5
    with pytest.raises(ValueError, match="span="):
        interpolate(sensors, x)
