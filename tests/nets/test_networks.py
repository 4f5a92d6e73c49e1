import pytest
import torch

from mfop.nets.deeponet import ConcatenationMerge, DotProduct
from mfop.nets.encodings import Encoding
from mfop.nets.layers import _OneDnnLinear


def test_merges_equal_their_equations():
    generator = torch.Generator().manual_seed(0)
    branch, trunk = (
        torch.randn(3, 1, 8, generator=generator),
        torch.randn(1, 5, 4, generator=generator),
    )
    expected = torch.einsum("bck,pk->bpc", branch.reshape(3, 2, 4), trunk[0])
    for trunk_values in (trunk, trunk.expand(3, -1, -1)):
        torch.testing.assert_close(DotProduct(2)(branch, trunk_values), expected)
    merge = ConcatenationMerge(8, 4, [6, 2], generator)
    joined = torch.cat([branch.expand(-1, 5, -1), trunk.expand(3, -1, -1)], -1)
    torch.testing.assert_close(
        merge(branch, trunk), merge.network(torch.nn.functional.gelu(merge.joined(joined)))
    )


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_the_fast_linear_layer_has_the_plain_ones_first_and_second_derivatives():
    generator = torch.Generator().manual_seed(0)
    operands = [
        torch.randn(*shape, generator=generator).requires_grad_()
        for shape in ((8, 256, 64), (48, 64), (48,))
    ]
    results = []
    for layer in (_OneDnnLinear.apply, torch.nn.functional.linear):
        first = torch.autograd.grad((layer(*operands) / 8).sin().sum(), operands, create_graph=True)
        results.append([*first, *torch.autograd.grad(first[0].square().sum(), operands)])
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3)


def test_whole_frequencies_are_periodic_and_others_are_not():
    for whole in (True, False):
        layer = Encoding("space", 3.0, 16, whole).build(
            [1.0, 2.5], [False, True], True, torch.Generator().manual_seed(0)
        )
        first, second = layer(torch.tensor([[0.3, 0.4], [0.3, 2.9]]))
        assert first.shape == (17,) and first[0] == 0.3
        assert torch.allclose(first, second, atol=1e-4) == whole
