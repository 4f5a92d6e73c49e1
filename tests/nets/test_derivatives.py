"""Forward-mode derivatives against plain autograd, in float64."""

from itertools import combinations_with_replacement

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mfop.models.physics.recipe import METHODS, NetworkLayout
from mfop.nets.derivatives import Jet
from mfop.nets.layers import tanh


def differentiate_with_autograd(network, inputs, points, order):
    points = points.expand(len(inputs), -1, -1).clone().requires_grad_()
    columns = []
    for column in network(inputs, points).unbind(-1):
        for axis in order:
            column = torch.autograd.grad(column.sum(), points, create_graph=True)[0][..., axis]
        columns.append(column)
    return torch.stack(columns, -1)


def compute_weight_gradients(network, parts):
    loss = sum(part.square().sum() for part in parts.values())
    return torch.autograd.grad(loss, network.parameters())


@pytest.mark.parametrize("kind", METHODS)
@pytest.mark.parametrize(
    ("points_shape", "channel_count"),
    [((1, 7, 1), 1), ((1, 7, 2), 3), ((4, 7, 3), 2), ((1, 1, 1), 1), ((1, 1, 2), 2)],
)
def test_derivatives_and_their_weight_gradients_equal_autograd(kind, points_shape, channel_count):
    dimension_count = points_shape[-1]
    layout = NetworkLayout(kind, (6, 6), (6, 6), (5, 5))
    network = layout.build(3, dimension_count, channel_count, seed=0).double()
    generator = torch.Generator().manual_seed(1)
    inputs = torch.randn(4, 3, generator=generator, dtype=torch.float64)
    points = torch.randn(points_shape, generator=generator, dtype=torch.float64)
    axes = range(dimension_count)
    sizes = range(5 if dimension_count < 3 else 3)
    orders = [order for size in sizes for order in combinations_with_replacement(axes, size)]
    actual = network(inputs, Jet.from_points(points, orders)).parts
    expected = {
        order: differentiate_with_autograd(network, inputs, points, order) for order in orders
    }
    torch.testing.assert_close(actual, expected, rtol=1e-10, atol=1e-11)
    gradients = [compute_weight_gradients(network, parts) for parts in (actual, expected)]
    torch.testing.assert_close(*gradients, rtol=1e-9, atol=1e-11)


@given(st.floats(-2, 2), st.floats(-2, 2))
def test_jets_follow_the_product_and_chain_rules(x, y):
    jet = Jet.from_points(torch.tensor([[x, y]], dtype=torch.float64), [(0, 1)])
    parts = (tanh(jet[:, 0]) * (jet[:, 1].sin() - 1) / 2).parts
    x, y = jet.value[0]
    assert set(parts) == {(), (0,), (1,), (0, 1)}
    assert parts[0, 1].item() == pytest.approx((y.cos() / x.cosh() ** 2 / 2).item(), abs=1e-12)


def test_an_operation_without_a_rule_is_rejected():
    with pytest.raises(ValueError, match="got .*relu"):
        torch.relu(Jet.from_points(torch.ones(1, 2), [(0,)]))


def test_a_function_is_not_mistaken_for_another_of_the_same_name():
    def sigmoid(jet):
        return torch.overrides.handle_torch_function(sigmoid, (jet,), jet)

    with pytest.raises(ValueError, match="forward derivative rule"):
        sigmoid(Jet.from_points(torch.ones(1, 2), [(0,)]))
