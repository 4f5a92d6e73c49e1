"""A GPU must give the CPU's results. These tests are skipped without one."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import mfop
from mfop.models.physics.recipe import METHODS
from mfop.training.recipes import PAPER_RECIPE, tuned_recipe

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
PARAMETERS = np.random.default_rng(0).uniform(1, 3, (6, 2))


def test_the_solver_agrees():
    on_cpu, on_gpu = (
        mfop.flow.simulate(PARAMETERS, 64, device=device).values for device in ("cpu", "cuda")
    )
    assert np.linalg.norm(on_cpu - on_gpu) < 1e-4 * np.linalg.norm(on_cpu)


@pytest.mark.parametrize(
    ("method", "recipe", "tolerance"),
    [
        ("dot", replace(tuned_recipe("dot"), amp=False), 0.03),
        ("product", PAPER_RECIPE, 0.03),
        ("product", replace(PAPER_RECIPE, amp=True), 0.1),
    ],
)
def test_replayed_training_and_prediction_agree(method, recipe, tolerance, tmp_path):
    fields = mfop.flow.simulate(PARAMETERS, 16, snapshots=5, device="cpu")
    on_cpu, on_gpu = (
        mfop.fit_operator(
            fields, method=method, recipe=replace(recipe, amp=amp), steps=45, device=device
        )
        for device, amp in (("cpu", False), ("cuda", recipe.amp))
    )
    assert np.mean(on_gpu.histories[0].losses) == pytest.approx(
        np.mean(on_cpu.histories[0].losses), rel=tolerance
    )
    on_cpu.save(tmp_path / "model")
    moved = mfop.load(tmp_path / "model")
    assert moved.device.type == "cuda"
    np.testing.assert_allclose(
        *(model.predict(PARAMETERS, axes=fields.axes) for model in (moved, on_cpu)), atol=1e-3
    )


@pytest.mark.parametrize("resolution", [16, 64])
def test_the_default_method_agrees(resolution, tmp_path):
    high = mfop.flow.simulate(PARAMETERS, resolution, snapshots=5, device="cpu")
    low = mfop.flow.simulate(PARAMETERS + 0.1, resolution // 2, snapshots=5, device="cpu")
    on_cpu, on_gpu = (
        mfop.fit_operator(high, low=low, steps=50, device=device) for device in ("cpu", "cuda")
    )
    assert np.mean(on_gpu.histories[0].losses) == pytest.approx(
        np.mean(on_cpu.histories[0].losses), rel=0.1
    )
    on_cpu.save(tmp_path / "model")
    for axes in (high.axes, low.axes | {"t": [0.1]}):
        np.testing.assert_allclose(
            *(
                model.predict(PARAMETERS, axes=axes, return_std=True)
                for model in (mfop.load(tmp_path / "model"), on_cpu)
            ),
            atol=1e-2,
        )


@pytest.mark.parametrize("method", ["blend", "product"])
def test_float64_predictions_and_exported_gradients_agree(method, tmp_path):
    fields = mfop.flow.simulate(PARAMETERS, 16, snapshots=5, device="cpu")
    fields = mfop.Fields(fields.inputs, fields.values.astype(float), axes=fields.axes)
    on_cpu = mfop.fit_operator(fields, method=method, steps=20, device="cpu")
    on_cpu.save(tmp_path / "model")
    gradients = []
    for model in (on_cpu, mfop.load(tmp_path / "model")):
        inputs = torch.tensor(PARAMETERS, device=model.device, requires_grad=True)
        model.export(axes=fields.axes).module()(inputs).square().mean().backward()
        gradients.append(inputs.grad.cpu())
    torch.testing.assert_close(*gradients, rtol=1e-6, atol=1e-6)


def test_physics_training_agrees():
    on_cpu, on_gpu = (
        mfop.fit_physics(mfop.equations.Advection(), steps=15, device=device)
        for device in ("cpu", "cuda")
    )
    assert on_gpu.histories[0].losses == pytest.approx(on_cpu.histories[0].losses, rel=0.05)
    assert on_gpu.validation["rmse"] == pytest.approx(on_cpu.validation["rmse"], rel=0.05)


@pytest.mark.parametrize("kind", ["deeponet", "multistep"])
@pytest.mark.parametrize("problem", ["Advection", "Euler", "Eikonal"])
def test_replayed_physics_training_agrees(problem, kind):
    equation = getattr(mfop.equations, problem)()
    recipe = replace(METHODS[kind], replay=True)
    on_cpu = mfop.fit_physics(equation, method=kind, steps=12)
    on_gpu = mfop.fit_physics(equation, method=recipe, steps=12, device="cuda")
    assert on_gpu.histories[0].losses == pytest.approx(on_cpu.histories[0].losses, rel=0.01)
