"""The kernel between cases, and the embedding that it reads."""

from dataclasses import replace

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from mfop.models.blend.embedding import Embedding, fit_embedding
from mfop.models.blend.kernel import CaseFactors, CaseKernel
from mfop.models.blend.tuning import compute_leave_out_weights


def test_leave_out_weights_equal_refitting_without_the_group():
    generator = np.random.default_rng(0)
    factor, values = generator.normal(size=(7, 9)), generator.normal(size=7)
    covariance = factor @ factor.T
    for groups in (np.arange(7), np.array([0, 1, 1, 2, 0, 3, 0])):
        same_group = groups[:, None] == groups
        expected = [
            values[i]
            - covariance[i, others] @ np.linalg.solve(covariance[others][:, others], values[others])
            for i, others in enumerate(~same_group)
        ]
        precision = torch.tensor(covariance).inverse()
        weights = compute_leave_out_weights(precision, torch.tensor(same_group))
        np.testing.assert_allclose(weights.numpy() @ values, expected)


@given(st.integers(1, 3), st.integers(0, 99), st.booleans())
def test_the_increment_is_the_difference_of_two_covariances(level_count, seed, is_structured):
    generator = np.random.default_rng(seed)
    mixing = torch.tensor(generator.normal(size=(level_count, level_count))).tril()
    *vectors, roughness = torch.tensor(generator.lognormal(size=(6, level_count)))
    embedding = Embedding(torch.zeros(2), torch.zeros(2), torch.eye(2))
    kernel = CaseKernel(embedding, mixing, *vectors)
    if is_structured:
        factors = CaseFactors(embedding, torch.zeros(2), torch.ones(2), torch.ones(1))
        kernel = replace(kernel, roughness=roughness, factors=factors)
    queries, offsets, inputs = torch.tensor(generator.normal(size=(3, 6, 5)))
    if not is_structured:  # its one factor is a constant
        queries, offsets, inputs = queries[:, :3], offsets[:, :3], inputs[:, :3]
        queries[:, 2], offsets[:, 2], inputs[:, 2] = 1, 0, 1
    levels = torch.tensor(generator.integers(level_count, size=6))
    expected = kernel.compute_cross_covariance(queries + offsets, inputs, levels)
    expected -= kernel.compute_cross_covariance(queries, inputs, levels)
    actual = kernel.compute_increment(queries, offsets, inputs, levels)
    torch.testing.assert_close(actual, expected, atol=1e-11, rtol=0)


def test_the_logarithm_is_differentiable_at_and_under_the_smallest_training_input():
    embedding = fit_embedding(np.geomspace(0.1, 100, 20)[:, None])
    assert embedding.log_floor.item() == 0.1
    inputs = torch.tensor([[0.0], [0.1], [5.0]], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(embedding, [inputs])
