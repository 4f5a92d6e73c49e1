"""The estimated scales of the solution and of the inputs."""

import numpy as np
import pytest
import torch
from models.physics.example_equations import create_variant

from mfop.equations import Eikonal
from mfop.models.physics.operator import compute_principal_modes
from mfop.models.physics.scaling import estimate_scales
from mfop.models.physics.terms import TermEvaluator


def test_an_unforced_channel_is_scaled_to_balance_the_others():
    def residual(self, inputs, s):  # sound: velocity is pressure over density times speed
        return [s.d("t")[0] + 1.2 * 340**2 * s.d("x")[1], 1.2 * s.d("t")[1] + s.d("x")[0]]

    def conditions(self, inputs, at):
        start = at(t=0)
        return {"p": start.value[0] - 1e5 - 100 * (6 * start["x"]).sin(), "u": start.value[1]}

    domain = {"x": (0, 1), "t": (0, 1 / 340)}
    sound = create_variant(domain=domain, channels=2, residual=residual, conditions=conditions)
    scales = estimate_scales(TermEvaluator(sound), torch.ones(16, 100, dtype=torch.float64))
    assert scales.offset[0] == pytest.approx(1e5, abs=10)
    assert np.abs(np.log2(scales.amplitude.numpy() / [100, 100 / 408])).max() < 3


def test_input_modes_keep_small_units_and_drop_rounding_error():
    rng = np.random.default_rng(0)
    assert compute_principal_modes(rng.random((500, 3)) * [1e-9, 1, 1e9]).shape == (3, 3)
    modes = compute_principal_modes(Eikonal().sample(500, rng))
    assert modes.shape == (1, 200)
    assert modes[0, -1] == 0  # r sin(2π)
