"""The sizes of the multi-step paper's networks."""

import pytest

from mfop.papers.equations.comparisons import PROBLEMS, build_problem_recipe


@pytest.mark.parametrize(
    ("problem", "kind", "branch", "trunk", "transition"),
    [
        ("advection", "deeponet", [100] * 7, [2] + [100] * 6, None),
        ("advection", "multistep", [100] * 5, [2] + [100] * 4, [1] + [100] * 5),
        ("euler", "deeponet", [1, *[200] * 5, 300], [2, *[200] * 5, 100], None),
        ("euler", "multistep", [1, *[200] * 5, 300], [2, *[200] * 4, 100], [3, 100, 100, 300]),
        ("eikonal", "deeponet", [200] + [50] * 6, [2] + [50] * 6, None),
        ("eikonal", "multistep", [200] + [50] * 5, [2] + [50] * 5, [1, 50, 50, 50]),
    ],
)
def test_layer_sizes_are_those_of_tables_1_4_and_6(problem, kind, branch, trunk, transition):
    def get_sizes(mlp):
        return [mlp.layers[0].weight.shape[1], *(len(layer.weight) for layer in mlp.layers)]

    layout = build_problem_recipe(problem, kind, "paper").layout
    network = layout.build(branch[0], 2, PROBLEMS[problem].channels, seed=0)
    assert (get_sizes(network.branch), get_sizes(network.trunk)) == (branch, trunk)
    assert transition is None or get_sizes(network.merge.transition) == transition
