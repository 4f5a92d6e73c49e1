"""Fitted models that several test files share."""

import numpy as np
import pytest
from models.blend.problems import create_fronts, create_ripples

import mfop


@pytest.fixture(scope="session")
def front_model():
    return mfop.fit_operator(
        create_fronts(20, 96, 0), low=create_fronts(40, 48, 1, 0.03), steps=300
    )


@pytest.fixture(scope="session")
def patched_model():
    """Both terms, on patches that do not divide the grid."""
    high, low = create_ripples(8, 67, 0), create_ripples(12, 20, 1, 0.2)
    noise = np.random.default_rng(0).normal(size=high.values.shape).astype("f4")
    high.values[:, 1:] += noise[:, 1:]
    model = mfop.fit_operator(high, low=low, steps=40)
    assert model.kriging_term is not None
    assert model.network_term.grid.patches.shape[1] == 4
    return model, high
