"""MuFiNNs: its loss, its fit and its error estimate."""

import numpy as np
import pytest
import torch

import mfop
from mfop.nets.mufinn import MuFiNN


def test_mufinn_learns_from_the_low_fidelity():
    x, x_low, x_new = (np.linspace(0, 1, count) for count in (5, 40, 101))
    y, expected = (2 * np.sin(9 * points) + points for points in (x, x_new))
    model = mfop.fit_table((x, y), (x_low, np.sin(9 * x_low)), method="mufinn")
    assert np.sqrt(np.mean((model.predict(x_new) - expected) ** 2)) < 0.05 * expected.std()
    assert model.histories[1].losses[-1] < model.histories[0].losses[-1]
    with pytest.raises(ValueError, match='no error bars.*method="kriging"'):
        model.predict(x_new, return_std=True)


def test_validation_is_the_training_error():
    x = np.linspace(0, 1, 9)
    y = np.sin(5 * x)
    model = mfop.fit_table((x, y), method="mufinn", steps=10)
    line = np.polynomial.Polynomial.fit(x, y, 1)
    assert model.validation["source"] == "the training rows"
    assert model.validation["rmse"] == pytest.approx([np.mean((model.predict(x) - y) ** 2) ** 0.5])
    assert model.validation["baseline_rmse"] == pytest.approx([np.std(line(x) - y)])


def test_loss_is_equation_5():
    generator = torch.Generator().manual_seed(0)
    network = MuFiNN(2, 1, 4, generator)
    x, y, x_low, y_low = (torch.randn(5, count, generator=generator) for count in (2, 1, 2, 1))
    joined = torch.cat([x, network.low(x)], 1)
    expected = ((network.linear(joined) + network.nonlinear(joined) - y) ** 2).mean()
    expected += ((network.low(x_low) - y_low) ** 2).mean()
    for decay, branch in [(0.1, network.low), (0.7, network.nonlinear)]:
        expected += decay * sum((layer.weight**2).sum() for layer in branch.layers)
    torch.testing.assert_close(network.compute_loss((x, y), (x_low, y_low), 0.1, 0.7), expected)
