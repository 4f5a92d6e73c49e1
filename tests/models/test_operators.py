import time
from dataclasses import replace

import numpy as np
import pytest
import torch

import mfop
from mfop import Fields
from mfop.data.frame import Frame
from mfop.data.scores import field_errors
from mfop.models import guidance
from mfop.models.operator import METHODS
from mfop.models.surrogate import Surrogate
from mfop.models.transfer import transferred
from mfop.nets.layers import count_parameters
from mfop.nets.operators import PAPER_ARCHITECTURES, Architecture
from mfop.training.loop import Budget
from mfop.training.optimisers import Adam, Schedule, Soap
from mfop.training.recipes import PAPER_RECIPE, Recipe
from mfop.training.samplers import Batching, FieldSampler
from mfop.training.subsampling import Subsampling

SMALL = Architecture("product", (24,), (24, 24), (24, 24))
FAST_RECIPE = Recipe(Soap(1e-2, refresh=10), Batching("mixed", 16, 16), amp=False)


def create_waves(cases, size=16, seed=0, bias=0.0, speed=2):
    inputs = np.random.default_rng(seed).uniform(0.5, 1.5, (cases, 1))
    t, x = np.linspace(0, 1, 9), np.arange(size) / size
    values = np.sin(2 * np.pi * x - speed * inputs[:, None] * t[:, None]) + bias
    return Fields(inputs, values, axes={"t": t, "x": x}, periodic={"x": 1.0})


def compute_error(model, fields):
    return field_errors(model.predict(fields.inputs, axes=fields.axes), fields)["relative_l2"]


@pytest.fixture(scope="module")
def low_model():
    low = create_waves(40, 12, bias=0.3)
    return Surrogate.untrained(SMALL, Frame.of([low]), 0).fit(low, FAST_RECIPE, Budget(steps=200))


def test_paper_networks_have_equal_parameter_counts():
    frame = Frame.of([mfop.flow.simulate([[1, 2]], 4, snapshots=2)])
    counts = {
        name: count_parameters(Surrogate.untrained(architecture, frame, 0).network)
        for name, architecture in PAPER_ARCHITECTURES.items()
    }
    assert counts["product"] == 102_401
    assert list(counts.values()) == pytest.approx([102_401] * 5, rel=0.005)


@pytest.mark.parametrize("method", METHODS[1:])
def test_every_method_takes_two_fidelities_that_share_nothing(method, tmp_path):
    high, grid = create_waves(4), create_waves(12, 10, seed=1, bias=0.3)
    mesh = Fields(grid.inputs, grid.values, axes={"t": grid.axes["t"]}, points=grid.axes["x"])
    recipe = Recipe(Adam(3e-3, Schedule("linear", 0.1)), Batching("mixed", 8, 8))
    models = [
        mfop.fit_operator(high, low=mesh, method=method, steps=steps, recipe=recipe)
        for steps in (2, 100)
    ]
    assert compute_error(models[1], high) < compute_error(models[0], high)
    models[1].save(tmp_path / "model")
    assert compute_error(mfop.load(tmp_path / "model"), high) == compute_error(models[1], high)


def test_results_do_not_depend_on_units_or_global_state():
    fields, state = create_waves(6), torch.random.get_rng_state()
    axes = {"t": 1e9 + fields.axes["t"] * 60, "x": fields.axes["x"] * 1e-6}
    other = Fields(fields.inputs * 1e-8, 1e7 + fields.values / 100, axes=axes, periodic={"x": 1e-6})
    plain, scaled = (
        mfop.fit_operator(dataset, method="product", steps=10, recipe=FAST_RECIPE).predict(
            dataset.inputs, axes=dataset.axes
        )
        for dataset in (fields, other)
    )
    np.testing.assert_allclose((scaled - 1e7) * 100, plain, atol=1e-3)
    assert torch.equal(state, torch.random.get_rng_state())


def test_seconds_cover_the_whole_call(monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr(time, "perf_counter", lambda: next(ticks) / 10)
    mfop.fit_operator(
        create_waves(4), low=create_waves(8), method="fine-tuning", seconds=4, recipe=FAST_RECIPE
    )
    assert 4 <= time.perf_counter() < 4.6


def test_prediction_works_in_bounded_blocks(low_model):
    sizes = []
    hook = low_model.network.register_forward_hook(lambda *call: sizes.append(call[2].numel()))
    axes = {"t": np.linspace(0, 1, 30), "x": np.linspace(0, 1, 700)}
    whole = low_model.predict(np.linspace(0.5, 1.5, 70), axes=axes)
    hook.remove()
    assert (
        max(sizes) <= (2**20 if torch.cuda.is_available() else 2**13) and sum(sizes) == whole.size
    )
    assert whole[-1, -1, -1] == pytest.approx(
        low_model.predict([1.5], points=[[1, 1]]).item(), abs=1e-5
    )


@pytest.mark.parametrize(
    ("method", "trained"),
    [
        ("fine-tuning", "network.merge."),
        ("linear-probing", "network.merge.network.layers.2."),
        ("full-tuning", "network."),
        ("augmentation", "network."),
        ("residual", "network."),
    ],
)
def test_frozen_layers_stay_identical_and_cost_no_backward_pass(low_model, method, trained):
    model, high = transferred(low_model, method), create_waves(6, seed=5)
    before = {name: value.clone() for name, value in model.network.named_parameters()}
    in_graph = []
    for name, module in model.network.named_modules():
        if hasattr(module, "weight"):
            module.register_forward_hook(
                lambda *call, name=name: in_graph.append((f"{name}.", call[2].requires_grad))
            )
    initial_error = compute_error(low_model, high)
    model.fit(high, FAST_RECIPE, Budget(steps=100))
    first_step = dict(reversed(in_graph))
    assert first_step == {name: name.startswith(trained) for name in first_step}
    for name, value in model.network.named_parameters():
        assert torch.equal(value, before[name]) != name.startswith(trained)
    assert compute_error(low_model, high) == initial_error
    assert compute_error(model, high) < initial_error / 2


def test_mixed_precision_changes_the_arithmetic_and_not_the_result():
    fields = create_waves(8)
    full, mixed = (
        Surrogate.untrained(SMALL, Frame.of([fields]), 0)
        .fit(fields, replace(FAST_RECIPE, amp=amp), Budget(steps=10))
        .histories[0]
        .losses
        for amp in (False, True)
    )
    assert mixed != full
    assert mixed == pytest.approx(full, rel=0.05)


@pytest.mark.parametrize("redrawn", [False, True])
def test_the_papers_batches_are_one_case_at_fixed_or_redrawn_sites(redrawn):
    fields = create_waves(5, 1000)
    sampler = FieldSampler(
        fields,
        Frame.of([fields]),
        PAPER_RECIPE.batching,
        np.random.default_rng(0),
        torch.device("cpu"),
        Subsampling(4, redrawn),
    )
    sites_by_case = {}
    for step in range(15):
        batch = sampler(torch.tensor([step]))
        assert batch.values.shape == (1, 9 * 4, 1)
        sites_by_case.setdefault(batch.inputs.item(), []).append(
            tuple(batch.space.unique().tolist())
        )
    assert [(len(draws), len(set(draws))) for draws in sites_by_case.values()] == [
        (3, 3 if redrawn else 1)
    ] * 5


@pytest.mark.parametrize("redrawn", [False, True])
def test_a_users_score_guides_its_fraction_of_the_sites(low_model, redrawn):
    def score_right_edge(model, inputs, times, sites, values):
        return np.broadcast_to(sites > 1.0, values.shape)

    fields = create_waves(5, 2000)
    guide = guidance.guide(low_model, fields, score_right_edge, coarse=None)
    favoured = (guide[0] > 1e-9).mean()
    sampler = FieldSampler(
        fields,
        low_model.frame,
        Batching("case", 5),
        np.random.default_rng(0),
        torch.device("cpu"),
        Subsampling(200, redrawn, 0.4),
        guide,
    )
    fraction = (sampler(torch.tensor([0])).space > 1.0).float().mean()
    assert fraction == pytest.approx(0.4 + 0.6 * favoured, abs=0.04)
    with pytest.raises(ValueError, match="shape"):
        guidance.guide(low_model, fields, lambda *arguments: np.ones(3))


def test_algorithm_1_matches_finite_differences_and_its_coarse_form(low_model):
    fields = create_waves(3, 200)
    fields = Fields(
        fields.inputs, np.zeros((3, 60, 200)), axes=fields.axes | {"t": np.linspace(0, 1, 60)}
    )
    later, earlier = (
        low_model.predict(fields.inputs, axes=fields.axes | {"t": fields.axes["t"] + step})
        for step in (2e-3, -2e-3)
    )
    squared = np.abs(later - earlier).mean(1) ** 2
    exact = np.array(guidance.guide(low_model, fields, coarse=None))
    np.testing.assert_allclose(exact, squared / squared.sum(1, keepdims=True), rtol=0.01)
    coarse = guidance.guide(low_model, fields, coarse=(10, 30))
    assert 0 < np.abs(coarse - exact).sum(1).max() / 2 < 0.02
    squared = np.abs(low_model.predict(fields.inputs, axes=fields.axes)).mean(1) ** 2
    np.testing.assert_allclose(
        guidance.guide(low_model, fields, guidance.residual, coarse=None),
        squared / squared.sum(1, keepdims=True),
        rtol=1e-4,
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "prodcut"}, "Did you mean 'product'"),
        ({"method": "fine-tuning"}, "pass low="),
        ({"seconds": 1}, "not both"),
        ({"steps": 0}, "at least 1"),
        ({"low": np.ones(3)}, "must be mfop.Fields"),
        (
            {"low": Fields(np.ones((4, 2)), create_waves(4).values, axes=create_waves(4).axes)},
            "same inputs",
        ),
        (
            {"low": Fields(np.ones(4), np.ones((4, 2)), axes={"z": [0, 1]})},
            "expected the coordinates",
        ),
        ({"recipe": FAST_RECIPE}, "name one with method="),
        ({"method": "dot", "recipe": "paper"}, "must be a Recipe"),
        ({"device": "abacus"}, "'cpu' or 'cuda'"),
        ({"method": "product", "recipe": replace(FAST_RECIPE, optimiser=Adam(1e12))}, "diverged"),
    ],
)
def test_bad_calls_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        mfop.fit_operator(create_waves(4), **{"steps": 5} | arguments)


@pytest.mark.parametrize("method", METHODS[1:])
def test_every_method_runs_the_papers_batches_in_mixed_precision(method):
    recipe = replace(PAPER_RECIPE, amp=True)
    model = mfop.fit_operator(
        create_waves(4), low=create_waves(4, 8), method=method, steps=2, recipe=recipe
    )
    assert compute_error(model, create_waves(4)) < 3
