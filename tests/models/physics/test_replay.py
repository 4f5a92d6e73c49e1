"""The loss for a CUDA graph. tests/test_cuda.py runs it on a GPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import mfop
from mfop.equations import Advection, Eikonal, Euler
from mfop.models.physics import PhysicsRecipe
from mfop.models.physics.loss import PhysicsLoss, ReplayedLoss
from mfop.models.physics.operator import Normalization, PhysicalOperator
from mfop.models.physics.recipe import METHODS
from mfop.models.physics.terms import TermEvaluator
from mfop.training.loop import Step

pytestmark = pytest.mark.filterwarnings("ignore:fit_physics did not solve")


def test_replay_repeats_the_ordinary_training():
    recipe = PhysicsRecipe(adaptive=0, pairs=64)
    ordinary, replayed = (
        mfop.fit_physics(Advection(), method=replace(recipe, replay=replay), steps=5)
        for replay in (False, True)
    )
    assert replayed.histories[0].losses == ordinary.histories[0].losses
    np.testing.assert_equal(replayed.losses, ordinary.losses)


@pytest.mark.parametrize("equation", [Advection(), Euler(), Eikonal()])
def test_the_replayed_loss_stays_on_the_device(equation, monkeypatch):
    # Meta tensors hold no values, so a read on the host or a CPU operand raises.
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda device_type: False)
    terms = TermEvaluator(equation)
    recipe = METHODS["multistep"]
    inputs = terms.sample_inputs(32, np.random.default_rng(0))
    normalization = Normalization.create_identity(inputs.shape[1], 2, equation.channels)
    operator = PhysicalOperator(recipe.layout, normalization)
    loss = PhysicsLoss(terms, operator, recipe, torch.ones(12).double(), inputs, [], [], 0)
    operator.to("meta")
    replayed = ReplayedLoss(loss, step_count=1)
    step = Step(0, 0.0, torch.tensor([0], device="meta"))
    replayed.prepare_step(step)
    assert replayed(step).is_meta


def test_replay_refuses_adaptive_points():
    with pytest.raises(ValueError, match="adaptive=0"):
        mfop.fit_physics(Advection(), method=PhysicsRecipe(replay=True), steps=5)
