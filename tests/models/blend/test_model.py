"""A blend's predictions, derivatives, files and exported programs."""

import pickle
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from models.blend.problems import create_fronts
from scipy.optimize import approx_fprime, minimize

import mfop
from mfop import Fields

SCIPY_STEP = 1.5e-8
FORMAT_1_DIRECTORY = Path(__file__).parents[2] / "compatibility" / "format1"


def test_axes_points_and_a_loaded_model_give_the_same_values(patched_model, tmp_path):
    model, high = patched_model
    inputs = high.inputs[:3] + 0.01
    whole, (t, y, x) = model.predict(inputs, axes=high.axes), high.axes.values()
    assert whole.dtype == np.float32 and whole.flags.c_contiguous
    tolerances = {"rtol": 1e-5, "atol": 1e-4}
    reordered = model.predict(inputs, axes={"x": x[::-5] + 1, "t": t[2:], "y": y[-3:]})
    np.testing.assert_allclose(
        reordered, whole[:, 2:, -3:, ::-5].transpose(0, 3, 1, 2, 4), **tolerances
    )
    indices = np.random.default_rng(0).integers([4, 67, 67], size=(30, 3)).T
    scattered = model.predict(
        inputs, points=np.stack([t[indices[0]], y[indices[1]], x[indices[2]]], 1)
    )
    np.testing.assert_allclose(scattered, whole[:, *indices], **tolerances)
    model.save(tmp_path / "model")
    loaded = mfop.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(inputs, axes=high.axes), whole)
    assert loaded.validation == model.validation


def test_exported_programs_run_without_mfop(patched_model, tmp_path):
    model, high = patched_model
    front = create_fronts(4, 8, 0)
    ragged = Fields(front.inputs, list(front.values[:, 0]), points=[front.axes["x"][:, None]] * 4)
    calls = [
        (model, {"axes": high.axes}),
        (model, {"points": [[0.3, 0.2, 0.11], [0.9, 0.5, 0.999]]}),
        (mfop.fit_operator(ragged, steps=2), {"points": [[0.3], [0.4]]}),
        (mfop.fit_operator(front, method="dot", steps=2), {"axes": front.axes}),
        (mfop.fit_operator(front, low=front, method="residual", steps=2), {"axes": front.axes}),
    ]
    for index, (fitted, coordinates) in enumerate(calls):
        torch.export.save(fitted.export(**coordinates), tmp_path / f"{index}.pt2")
        np.save(tmp_path / f"{index}.npy", fitted.predict(high.inputs[:5], **coordinates))
    np.save(tmp_path / "inputs.npy", high.inputs[:5])
    script = f"""
import sys, numpy as np, torch
for index in range({len(calls)}):
    program = torch.export.load(f"{{index}}.pt2").module()
    for cases in (1, 5):
        actual = program(torch.tensor(np.load("inputs.npy")[:cases])).numpy()
        np.testing.assert_allclose(actual, np.load(f"{{index}}.npy")[:cases], rtol=1e-4, atol=1e-4)
assert "mfop" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.fixture(scope="module")
def paraboloid_model():
    """Kriging alone, with loadings of over 1e5. At x = 0.5 the minimum is at (0.3, 0.6)."""
    inputs = np.random.default_rng(0).uniform(0, 1, (30, 2))
    x = np.linspace(0, 1, 33)
    values = (inputs[:, :1] - 0.3) ** 2 + (1 + x) * (inputs[:, 1:] - 0.6) ** 2
    model = mfop.fit_operator(Fields(inputs, values, axes={"x": x}), steps=300)
    assert model.kriging_term.groups[0].members[0].loadings.abs().max() > 1e5
    return model


def test_forward_differences_match_the_exact_derivative(paraboloid_model):
    def predict(inputs):
        return paraboloid_model.predict([inputs], points=[0.5]).item()

    for inputs in np.random.default_rng(1).uniform(0.1, 0.9, (20, 2)):
        expected = [2, 3] * (inputs - [0.3, 0.6])
        np.testing.assert_allclose(approx_fprime(inputs, predict, SCIPY_STEP), expected, atol=2e-3)


def test_scipy_finds_the_minimum(paraboloid_model):
    def predict(inputs):
        return paraboloid_model.predict([inputs], points=[0.5]).item()

    result = minimize(predict, [0.8, 0.2], bounds=[(0, 1), (0, 1)])
    assert result.success
    np.testing.assert_allclose(result.x, [0.3, 0.6], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "step", "tolerance"),
    [
        ("blend_network_and_kriging", SCIPY_STEP, 1e-5),
        ("blend_ten_inputs_steady", SCIPY_STEP, 1e-5),
        ("blend_ragged_meshes_steady", SCIPY_STEP, 1e-5),
        ("blend_two_fidelities_channels_periodic_float32", 1e-3, 2e-2),
    ],
)
def test_the_exported_gradient_matches_forward_differences(name, step, tolerance, tmp_path):
    model = mfop.load(FORMAT_1_DIRECTORY / f"{name}.mfop")
    points = np.random.default_rng(0).uniform(0.2, 0.6, (3, len(model.frame.names)))
    inputs = model.input_ranges.mean(0)
    torch.export.save(model.export(points=points), tmp_path / "model.pt2")
    program = torch.export.load(tmp_path / "model.pt2").module()
    actual = torch.autograd.functional.jacobian(
        lambda row: program(row[None]).flatten(), torch.tensor(inputs)
    )

    def predict(row):
        return model.predict([row], points=points).ravel().astype(float)

    expected = approx_fprime(inputs, predict, step)
    np.testing.assert_allclose(actual, expected, atol=tolerance * np.abs(expected).max())


def test_a_model_that_has_predicted_can_be_pickled_and_sent_to_a_worker(patched_model):
    model, high = patched_model
    expected = model.predict(high.inputs[:1], axes=high.axes)
    unpickled = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(unpickled.predict(high.inputs[:1], axes=high.axes), expected)
    task = joblib.delayed(model.predict)(high.inputs[:1], axes=high.axes)
    (actual,) = joblib.Parallel(n_jobs=2)([task])
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-4)


def test_input_names_and_the_ranges_of_all_fidelities_are_saved(tmp_path):
    fields, low = create_fronts(6, 8, 0), create_fronts(20, 8, 1)
    inputs = pd.DataFrame(fields.inputs, columns=["start", "speed"])
    high = Fields(inputs, fields.values, axes=fields.axes)
    mfop.fit_operator(high, low=low, steps=1).save(tmp_path / "model")
    model = mfop.load(tmp_path / "model")
    assert model.input_names == ("start", "speed")
    all_inputs = np.vstack([high.inputs, low.inputs])
    np.testing.assert_array_equal(model.input_ranges, [all_inputs.min(0), all_inputs.max(0)])


def test_a_format_1_file_reports_one_error_for_all_channels():
    path = FORMAT_1_DIRECTORY / "blend_two_fidelities_channels_periodic_float32.mfop"
    validation = mfop.load(path).validation
    assert validation["rmse"] == pytest.approx([validation["mse"] ** 0.5])
    assert validation["baseline_rmse"] == pytest.approx([validation["interpolation_mse"] ** 0.5])
