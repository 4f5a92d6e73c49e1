"""The contract of every model kind and method: as fitted, after a save, and after pickling."""

import getpass
import json
import pickle
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from scipy.optimize import approx_fprime, minimize

import mfop
from mfop.models import operator
from mfop.models.physics.recipe import METHODS as PHYSICS_METHODS

NAMES = ["amplitude", "rate"]
LOWER, UPPER = np.array([1.0, 0.5]), np.array([2.0, 1.5])
QUERIES = np.array([[1.3, 0.8], [1.7, 1.2], [1.5, 1.0]])
AXES = {"t": np.linspace(0, 1, 5), "x": np.linspace(0, 1, 9)}


def draw_inputs(count, rng):
    return pd.DataFrame(rng.uniform(LOWER, UPPER, (count, 2)), columns=NAMES)


def create_fields(case_count, seed, *, bias=0.0, sharpness=1.0, dtype=np.float64):
    """Two channels, of which the second is 1,000 times as large."""
    inputs = draw_inputs(case_count, np.random.default_rng(seed))
    amplitude, rate = inputs.to_numpy().T[:, :, None, None]
    front = amplitude * np.tanh(sharpness * (AXES["x"] - rate * AXES["t"][:, None])) + bias
    return mfop.Fields(inputs, np.stack([front, 1000 * front], -1).astype(dtype), axes=AXES)


def create_table(row_count, seed, bias=0.0):
    inputs = draw_inputs(row_count, np.random.default_rng(seed))
    values = inputs.amplitude * np.exp(-inputs.rate) + bias
    return inputs, np.c_[values, 1000 * values]


class Decay(mfop.Equation):
    domain = {"t": (0, 1)}
    channels = 2

    def sample(self, count, rng):
        return draw_inputs(count, rng)

    def residual(self, inputs, s):
        return list(s.d("t") + inputs[:, 1:] * s.value)

    def conditions(self, inputs, at):
        first, second = at(t=0).value
        return {"first": first - inputs[:, :1], "second": second - 2 * inputs[:, :1]}


@dataclass(frozen=True)
class Kind:
    fit: Callable
    coordinates: dict = field(default_factory=dict)
    has_std: bool = False


def define_operator_kind(method, sharpness=1.0):
    def fit():
        high = create_fields(16, 0, sharpness=sharpness)
        low = create_fields(24, 1, bias=0.1, sharpness=sharpness)
        return mfop.fit_operator(high, low=low, method=method, steps=10)

    return Kind(fit, {"axes": AXES}, has_std=method == "blend")


def define_physics_kind(method):
    coordinates = {"points": np.array([[0.2], [0.7]])}
    return Kind(lambda: mfop.fit_physics(Decay(), method=method, steps=10), coordinates)


def define_table_kind(method, low):
    return Kind(
        lambda: mfop.fit_table(create_table(14, 0), low, method=method, steps=20),
        has_std=method == "kriging",
    )


KINDS = {
    **{f"operator-{method}": define_operator_kind(method) for method in operator.METHODS},
    "operator-blend-front": define_operator_kind("blend", sharpness=30),
    **{f"physics-{method}": define_physics_kind(method) for method in PHYSICS_METHODS},
    "table-kriging": define_table_kind("kriging", None),
    "table-kriging-low": define_table_kind("kriging", create_table(30, 1, bias=0.1)),
    "table-kriging-levels": define_table_kind(
        "kriging", [create_table(30, 1, bias=0.2), create_table(16, 2, bias=0.1)]
    ),
    "table-mufinn": define_table_kind("mufinn", create_table(30, 1, bias=0.1)),
}
EXPORTABLE = [name for name in KINDS if not name.startswith("table")]


@cache
def fit_model(name):
    return KINDS[name].fit()


def reload_model(model, directory):
    model.save(directory / "model.mfop")
    return mfop.load(directory / "model.mfop")


def predict_values(name, model, inputs=QUERIES, **options):
    return model.predict(inputs, **KINDS[name].coordinates, **options)


@pytest.fixture(scope="module", params=KINDS)
def name(request):
    return request.param


@pytest.fixture(scope="module", params=["fitted", "loaded", "unpickled"])
def model(name, request, tmp_path_factory):
    fitted = fit_model(name)
    predict_values(name, fitted)  # fills any cache, which must not hinder saving or pickling
    if request.param == "loaded":
        return reload_model(fitted, tmp_path_factory.mktemp("model"))
    if request.param == "unpickled":
        return pickle.loads(pickle.dumps(fitted))
    return fitted


def test_predictions_are_float64_and_equal_the_fitted_models(name, model):
    predicted = predict_values(name, model)
    assert predicted.dtype == np.float64
    assert (len(predicted), predicted.shape[-1]) == (len(QUERIES), 2)
    np.testing.assert_array_equal(predicted, predict_values(name, fit_model(name)))


def test_return_std_gives_deviations_or_names_a_method_that_has_them(name, model):
    if not KINDS[name].has_std:
        with pytest.raises(ValueError, match="blend|kriging"):
            predict_values(name, model, return_std=True)
        return
    mean, std = predict_values(name, model, return_std=True)
    np.testing.assert_array_equal(mean, predict_values(name, model))
    assert std.shape == mean.shape
    assert np.isfinite(std).all() and (std > 0).all()


def test_validation_has_each_channels_error_beside_a_baseline(name, model):
    validation = model.validation
    assert validation == fit_model(name).validation
    assert json.loads(json.dumps(validation)) == validation
    assert validation["source"] and validation["baseline"]
    for errors in (validation["rmse"], validation["baseline_rmse"]):
        assert len(errors) == 2
        assert np.isfinite(errors).all()
    if not name.startswith("physics"):
        first, second = validation["baseline_rmse"]
        assert second == pytest.approx(1000 * first, rel=1e-3)


def test_repr_is_one_line_with_the_error(name, model):
    text = repr(model)
    assert str(model) == text == repr(fit_model(name))
    assert "\n" not in text and len(text) < 300
    assert f"{model.validation['rmse'][0]:.3g}" in text


def test_input_names_and_ranges_are_kept(model):
    assert list(model.input_names) == NAMES
    lower, upper = model.input_ranges
    assert (lower >= LOWER).all() and (lower < LOWER + 0.3).all()
    assert (upper <= UPPER).all() and (upper > UPPER - 0.3).all()


def test_data_frames_are_matched_by_name(name, model):
    table = pd.DataFrame(QUERIES, columns=NAMES)
    expected = predict_values(name, model)
    reordered = table[NAMES[::-1]].assign(label="unused")
    np.testing.assert_array_equal(predict_values(name, model, reordered), expected)
    row = table.iloc[0][NAMES[::-1]]
    np.testing.assert_array_equal(
        predict_values(name, model, row), predict_values(name, model, QUERIES[:1])
    )
    with pytest.raises(ValueError, match="'rate'"):
        predict_values(name, model, table.rename(columns={"rate": "speed"}))


def compute_central_differences(function, point, step=1e-4):
    shifts = step * np.eye(len(point))
    return np.array([function(point + shift) - function(point - shift) for shift in shifts]) / (
        2 * step
    )


def test_predictions_are_smooth_at_scipys_default_step(name, model):
    def predict_scalar(inputs):
        return predict_values(name, model, inputs[None])[..., 0].mean()

    for query in QUERIES:
        expected = compute_central_differences(predict_scalar, query)
        tolerance = 1e-2 * np.abs(expected).max()
        assert approx_fprime(query, predict_scalar) == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("kind", ["operator", "table"])
def test_scipy_minimize_finds_the_minimum_of_a_fitted_bowl(kind):
    inputs = draw_inputs(40, np.random.default_rng(2)).to_numpy()
    optimum = np.array([1.4, 0.9])
    values = 1 + np.sin(np.square(inputs - optimum).sum(1))
    if kind == "table":
        model, coordinates = mfop.fit_table((inputs, values)), {}
    else:
        coordinates = {"axes": {"x": AXES["x"]}}
        fields = mfop.Fields(inputs, np.outer(values, 1 + AXES["x"]), **coordinates)
        model = mfop.fit_operator(fields, steps=100)
    result = minimize(lambda point: model.predict([point], **coordinates).mean(), [1.8, 1.3])
    assert result.x == pytest.approx(optimum, abs=0.01)


@pytest.mark.parametrize("name", EXPORTABLE)
def test_an_exported_programs_gradient_matches_finite_differences(name, tmp_path):
    model = reload_model(fit_model(name), tmp_path)
    program = model.export(**KINDS[name].coordinates).module()
    inputs = torch.tensor(QUERIES, requires_grad=True)
    values = program(inputs)
    np.testing.assert_allclose(values.detach(), predict_values(name, model), rtol=1e-6, atol=1e-6)
    (gradient,) = torch.autograd.grad(values[0].sum(), inputs)
    expected = compute_central_differences(
        lambda point: predict_values(name, model, point[None]).sum(), QUERIES[0]
    )
    assert gradient[0].numpy() == pytest.approx(expected, abs=1e-4 * np.abs(expected).max())
    assert not gradient[1:].any()


def test_saved_programs_are_differentiable_without_mfop(tmp_path):
    names = ["operator-blend-front", "operator-residual", "physics-modulated"]
    for name in names:
        torch.export.save(
            fit_model(name).export(**KINDS[name].coordinates), tmp_path / f"{name}.pt2"
        )
    code = f"""
import sys, torch
sys.modules["mfop"] = None
for name in {names}:
    inputs = torch.tensor({QUERIES.tolist()}, dtype=torch.float64, requires_grad=True)
    total = torch.export.load(name + ".pt2").module()(inputs).sum()
    total.backward()
    assert inputs.grad.all()
    print(total.item())
"""
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    expected = [predict_values(name, fit_model(name)).sum() for name in names]
    assert [float(line) for line in output.split()] == pytest.approx(expected)


def test_a_blend_predicts_in_joblib_workers():
    model = fit_model("operator-blend-front")
    expected = model.predict(QUERIES, axes=AXES)
    (predicted,) = joblib.Parallel(2)([joblib.delayed(model.predict)(QUERIES, axes=AXES)])
    np.testing.assert_allclose(predicted, expected, rtol=1e-9)


def test_a_file_keeps_notes_and_holds_no_path_or_user_name(name, tmp_path):
    path = tmp_path / "model.mfop"
    reload_model(fit_model(name), tmp_path).save(path, notes={"rig": ["A", 2]})
    assert mfop.load(path).notes == {"rig": ["A", 2]}
    content = path.read_bytes()
    header = content[8 : 8 + int.from_bytes(content[:8], "little")].decode()
    assert "/" not in header
    assert f'"{getpass.getuser()}' not in header


@pytest.mark.parametrize("method", ["blend", "product"])
def test_float32_fields_give_float32_predictions(method):
    model = mfop.fit_operator(create_fields(8, 0, dtype=np.float32), method=method, steps=5)
    assert model.predict(QUERIES, axes=AXES).dtype == np.float32


@pytest.mark.parametrize("method", ["blend", "product", "fine-tuning"])
def test_low_fidelity_inputs_are_matched_by_name(method):
    high, low = create_fields(16, 0), create_fields(24, 1, bias=0.1)
    reordered = mfop.Fields(
        pd.DataFrame(low.inputs, columns=NAMES)[NAMES[::-1]], low.values, axes=AXES
    )
    model = mfop.fit_operator(high, low=reordered, method=method, steps=10)
    name = f"operator-{method}"
    np.testing.assert_allclose(
        predict_values(name, model), predict_values(name, fit_model(name)), rtol=1e-5
    )
