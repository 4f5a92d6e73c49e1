"""`PhysicsModel`: prediction, validation and export."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import mfop
from mfop.equations import Advection, Euler
from mfop.models.physics.recipe import METHODS, PhysicsRecipe
from mfop.papers.equations.scores import create_grid


class Cooling(mfop.Equation):
    """s_t + rate s = 0 with s(x, 0) = amplitude x, for named inputs."""

    domain = {"x": (0, 1), "t": (0, 2)}

    def sample(self, count, rng):
        rate = rng.uniform(0.5, 1, count)
        return pd.DataFrame({"rate": rate, "amplitude": rng.uniform(2, 3, count)})

    def residual(self, inputs, s):
        return s.d("t") + inputs[:, :1] * s.value

    def conditions(self, inputs, at):
        initial = at(t=0)
        return {"initial": initial.value - inputs[:, 1:] * initial["x"]}


INPUTS = np.array([[0.6, 2.2], [0.9, 2.9], [0.7, 2.5]])
POINTS = np.array([[0.3, 0.2], [0.9, 0.7], [0.5, 0.4]])


@pytest.fixture(scope="module")
def advection():
    return mfop.fit_physics(Advection(), steps=2)


@pytest.fixture(scope="module")
def cooling():
    return mfop.fit_physics(Cooling(), method=PhysicsRecipe(pairs=256), steps=150)


def test_points_axes_and_per_case_points_agree(advection):
    inputs = Advection().sample(35, np.random.default_rng(9))  # more than one block of cases
    x, points = np.linspace(0, 1, 12), create_grid(Advection(), 12)
    expected = advection.predict(inputs, points=points)
    by_axes = advection.predict(inputs, axes={"t": x[:8], "x": x})
    np.testing.assert_allclose(by_axes, expected.reshape(35, 12, 12).mT[:, :8], atol=1e-12)
    shifts = range(len(inputs))
    per_case = advection.predict(inputs, [np.roll(points, shift, axis=0) for shift in shifts])
    for shift in shifts:
        np.testing.assert_allclose(per_case[shift], np.roll(expected[shift], shift), atol=1e-12)


@pytest.mark.parametrize(
    ("inputs", "query", "message"),
    [
        (np.ones((2, 99)), {"points": [[0, 0]]}, r"\(rows, 100\)"),
        (np.ones((2, 100)), {"points": np.zeros((4, 3))}, r"\(4, 3\)"),
        (np.ones((2, 100)), {"points": np.zeros((3, 4, 2))}, r"\(3, 4, 2\)"),
        (np.ones((2, 100)), {"points": [[0, 1.5]]}, r"t in \[0, 1\]"),
        (np.ones((2, 100)), {"points": [[0, np.nan]]}, "missing"),
        (np.ones((2, 100)), {"axes": {"x": [0]}}, "each of"),
    ],
)
def test_invalid_queries_are_rejected(advection, inputs, query, message):
    with pytest.raises(ValueError, match=message):
        advection.predict(inputs, **query)


def test_return_std_names_the_methods_that_have_error_bars(cooling):
    with pytest.raises(ValueError, match="fit_operator.*fit_table"):
        cooling.predict(INPUTS, POINTS, return_std=True)


def test_dataframes_are_matched_by_name(cooling):
    inputs = pd.DataFrame({"amplitude": INPUTS[:, 1], "label": "a", "rate": INPUTS[:, 0]})
    points = pd.DataFrame({"t": POINTS[:, 1], "x": POINTS[:, 0]})
    np.testing.assert_array_equal(cooling.predict(inputs, points), cooling.predict(INPUTS, POINTS))
    np.testing.assert_array_equal(
        cooling.residual(inputs, points), cooling.residual(INPUTS, POINTS)
    )
    with pytest.raises(ValueError, match="'rate'"):
        cooling.predict(inputs.rename(columns={"rate": "k"}), points)
    with pytest.raises(ValueError, match="'t'"):
        cooling.predict(inputs, points.rename(columns={"t": "time"}))


def test_the_inputs_of_data_are_matched_by_name():
    inputs = pd.DataFrame(INPUTS, columns=["rate", "amplitude"])
    histories = []
    for columns in (["rate", "amplitude"], ["amplitude", "rate"]):
        data = mfop.Fields(inputs[columns], np.eye(3), points=POINTS)
        histories += mfop.fit_physics(Cooling(), data=data, steps=2).histories
    assert histories[0].losses == histories[1].losses


def test_input_names_and_ranges_are_those_of_the_samples(cooling, advection):
    assert cooling.input_names == ("rate", "amplitude")
    np.testing.assert_allclose(cooling.input_ranges, [[0.5, 2], [1, 3]], atol=0.01)
    assert advection.input_names is None


def test_validation_estimates_the_rms_of_each_term(cooling):
    rng = np.random.default_rng(5)
    inputs = Cooling().sample(200, rng).to_numpy()
    x, t = rng.uniform(0, 1, 500), rng.uniform(0, 2, 500)
    residuals = cooling.residual(inputs, np.column_stack([x, t]))
    initial_errors = cooling.predict(inputs, axes={"t": [0], "x": x})[:, 0] - inputs[:, 1:] * x
    validation = cooling.validation
    for entry, errors in [
        (validation, residuals),
        (validation["conditions"]["initial"], initial_errors),
    ]:
        assert entry["rmse"] == pytest.approx([np.sqrt(np.mean(errors**2))], rel=0.4)
        assert entry["rmse"][0] < 0.1 * entry["baseline_rmse"][0]


def test_validation_baseline_has_a_residual_where_a_constant_has_none(advection):
    # A wave of the solution's size has slopes of order 1, and the speed is at least 1.
    assert 0.5 < advection.validation["baseline_rmse"][0] < 10


def test_repr_is_one_line_that_calls_the_error_a_residual(cooling):
    (line,) = repr(cooling).splitlines()
    assert line.startswith("PhysicsModel(modulated network, inputs: 2")
    assert "residual (not the solution error)" in line
    assert f"{cooling.validation['rmse'][0]:.3g}" in line


@pytest.mark.parametrize("method_name", ["predict", "residual"])
def test_forward_differences_are_accurate_at_the_default_step_of_scipy(cooling, method_name):
    evaluate = getattr(cooling, method_name)
    for unit in np.eye(2):
        forward = (evaluate(INPUTS + 1.5e-8 * unit, POINTS) - evaluate(INPUTS, POINTS)) / 1.5e-8
        central = evaluate(INPUTS + 1e-4 * unit, POINTS) - evaluate(INPUTS - 1e-4 * unit, POINTS)
        np.testing.assert_allclose(forward, central / 2e-4, atol=1e-5)


def test_float32_inputs_are_evaluated_in_float32(cooling):
    inputs = INPUTS.astype(np.float32)
    errors = cooling.predict(inputs, POINTS) - cooling.predict(inputs.astype(np.float64), POINTS)
    assert 1e-10 < np.abs(errors).max() < 1e-5


@pytest.mark.parametrize("method", METHODS)
def test_exported_program_predicts_and_differentiates_any_number_of_cases(method):
    model = mfop.fit_physics(Euler(), method=replace(METHODS[method], pairs=64), steps=2)
    axes = {"t": [0.5, 1.5], "x": [0.1, 0.4, 0.8]}
    program = model.export(axes=axes).module()
    for case_count in (1, 5):
        inputs = torch.linspace(2, 5, case_count, dtype=torch.float64)[:, None]
        expected = torch.from_numpy(model.predict(inputs.numpy(), axes=axes))
        torch.testing.assert_close(program(inputs), expected, rtol=0, atol=1e-12)
    assert torch.autograd.gradcheck(program, inputs[:2].requires_grad_(), atol=1e-8, rtol=1e-5)


def test_exported_program_runs_without_mfop(cooling, tmp_path):
    torch.export.save(cooling.export(points=POINTS), tmp_path / "model.pt2")
    np.save(tmp_path / "inputs.npy", INPUTS)
    script = """
import sys
sys.modules["mfop"] = None  # makes its import fail
import numpy as np, torch
program = torch.export.load("model.pt2").module()
inputs = torch.from_numpy(np.load("inputs.npy")).requires_grad_()
values = program(inputs)
values.sum().backward()
np.savez("result.npz", values=values.detach().numpy(), gradient=inputs.grad.numpy())
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    with np.load(tmp_path / "result.npz") as result:
        values, gradient = result["values"], result["gradient"]
    np.testing.assert_allclose(values, cooling.predict(INPUTS, POINTS), atol=1e-12)
    for column, step in enumerate(1e-7 * np.eye(2)):
        differences = cooling.predict(INPUTS + step, POINTS) - values
        np.testing.assert_allclose(gradient[:, column], differences.sum(1) / 1e-7, atol=1e-5)


def test_export_rejects_points_per_case(cooling):
    with pytest.raises(ValueError, match=r"shape \(points, 2\)"):
        cooling.export(points=[POINTS, POINTS])
