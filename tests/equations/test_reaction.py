"""The numerical solution of the diffusion-reaction example."""

import numpy as np
import torch

from mfop.equations.reaction import DiffusionReaction, solve_reaction
from mfop.models.physics.terms import TermEvaluator

AXIS = np.linspace(0, 1, 100)
POINTS = np.stack(np.meshgrid(AXIS, AXIS, indexing="ij"), axis=-1).reshape(-1, 2)
SOURCE = np.sin(np.pi * AXIS)[None]


def test_solver_matches_a_decaying_mode():
    equation = DiffusionReaction()
    equation.rate = 0
    x, t = POINTS.T
    decay_rate = 0.01 * np.pi**2
    expected = np.sin(np.pi * x) * (1 - np.exp(-decay_rate * t)) / decay_rate
    np.testing.assert_allclose(solve_reaction(equation, SOURCE, POINTS)[0], expected, atol=2e-4)


def test_residual_vanishes_on_the_numerical_solution():
    equation = DiffusionReaction()
    equation.rate = -2
    s = torch.tensor(solve_reaction(equation, SOURCE, POINTS).reshape(100, 100))
    s_x, s_t = torch.gradient(s, spacing=1 / 99)
    parts = {(): s, (1,): s_t, (0, 0): torch.gradient(s_x, spacing=1 / 99)[0]}
    parts = {order: part.reshape(1, -1, 1) for order, part in parts.items()}
    arguments = lambda *_: parts, torch.tensor(SOURCE), torch.tensor(POINTS)[None]
    assert TermEvaluator(equation).evaluate_residuals(*arguments).abs().median() < 1e-4
