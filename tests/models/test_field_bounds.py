"""Queries beyond the training data, and constant channels, in every model of fields."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from models.blend.problems import create_fields, draw_inputs, evaluate_decay, evaluate_wave

import mfop
from mfop.data.frame import Frame
from mfop.flow.setups import PRODUCT
from mfop.models.baselines import Baseline
from mfop.models.surrogate import Surrogate
from mfop.training.loop import Budget
from mfop.training.recipes import PAPER_RECIPE

FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "compatibility" / "format1"
INPUTS = draw_inputs(20, 0)
QUERY = [[1.4, 1.6]]
TIMES = np.linspace(0, 0.5, 11)
CELL_CENTERS = (np.arange(12) + 0.5) / 12
AXES = {"t": TIMES, "x": CELL_CENTERS}
METHODS = ["blend", "blend without a layout", "product", "unscaled", "baseline"]


def fit_fields(method, function, axes, **options):
    fields = create_fields(function, INPUTS, axes, **options)
    fields.input_names = ("amplitude", "speed")
    if method == "baseline":
        return Baseline(fields)
    if method == "unscaled":
        return mfop.fit_operator(fields, method="dot", steps=2, recipe=PAPER_RECIPE)
    if method == "blend without a layout":  # the low fidelity alone has times after the first few
        first_times = create_fields(function, INPUTS[:6], axes | {"t": TIMES[:4]}, **options)
        model = mfop.fit_operator(first_times, low=fields, steps=2)
        assert model.layout is None
        return model
    return mfop.fit_operator(fields, method=method, steps=2)


@cache
def fit_wave(method):
    return fit_fields(method, evaluate_wave, AXES)


@pytest.mark.parametrize("method", METHODS)
def test_coordinates_beyond_the_data_are_refused_with_both_ranges(method, tmp_path):
    model = fit_wave(method)
    calls = [lambda **coordinates: model.predict(QUERY, **coordinates)]
    if method != "baseline":
        model.save(tmp_path / "model")
        model = mfop.load(tmp_path / "model")
        calls.append(model.export)
    for call in calls:
        with pytest.raises(ValueError, match="'t' is 0.1 to 0.65, but it was 0 to 0.5 in"):
            call(axes={"x": [0.5], "t": [0.1, 0.65]})
        with pytest.raises(ValueError, match="'x' is 500, .* units"):
            call(points=[[0.2, 500]])
        with pytest.raises(ValueError, match="'t' is -0.2"):
            call(points=pd.DataFrame({"x": [0.5], "t": [-0.2]}))
    assert np.isfinite(model.predict(QUERY, axes={"t": [0, 0.52], "x": [0, 1]})).all()
    assert np.isfinite(model.predict(QUERY, points=[[0.65, 0.5]], allow_extrapolation=True)).all()


@pytest.mark.parametrize("method", ["blend", "product", "baseline"])
def test_another_value_of_a_constant_coordinate_is_refused(method):
    model = fit_fields(method, evaluate_wave, {"t": [0.3], "x": CELL_CENTERS})
    assert np.isfinite(model.predict(QUERY, points=np.float32([[0.3, 0.5]]))).all()
    with pytest.raises(ValueError, match="'t' is 0.31, but it was 0.3 in"):
        model.predict(QUERY, points=[[0.31, 0.5]])


def test_a_mesh_accepts_another_mesh_of_its_domain_but_no_other_plane():
    generator = np.random.default_rng(0)
    mesh = np.c_[generator.uniform(size=(60, 2)), np.zeros(60)]
    model = Baseline(create_fields(lambda u, x, y, z: u[0] * x + u[1] * y, INPUTS, points=mesh))
    corners = np.array([[0, 0, 0], [1, 1, 1e-17], [0.5, 0.6, 0]])
    np.testing.assert_allclose(model.predict(QUERY, points=corners), [[0, 3, 1.66]], atol=1e-5)
    with pytest.raises(ValueError, match="coordinate 2 of the mesh is 0.01, but it was 0 in"):
        model.predict(QUERY, points=[[0.5, 0.5, 0.01]])


@pytest.mark.parametrize("method", ["blend", "baseline"])
def test_the_walls_and_a_slightly_later_time_are_extrapolated(method):
    test = create_fields(evaluate_wave, QUERY, {"t": [0.52], "x": [0, 1]})
    predicted = fit_wave(method).predict(QUERY, axes=test.axes)
    np.testing.assert_allclose(predicted, test.values, atol=0.01)  # the end values are 0.1 away


def test_a_baseline_follows_the_low_fidelity_where_only_that_has_data():
    high = create_fields(evaluate_decay, INPUTS, AXES)
    long_axes = AXES | {"t": np.linspace(0, 2, 41)}
    low = create_fields(lambda *query: evaluate_decay(*query) + 1, draw_inputs(60, 1), long_axes)
    test = create_fields(evaluate_decay, QUERY, long_axes)
    predicted = Baseline(high, low).predict(QUERY, axes=long_axes)
    np.testing.assert_allclose(predicted, test.values, atol=0.01)


@pytest.mark.parametrize("method", METHODS)
def test_a_periodic_axis_repeats_at_any_position(method):
    model = fit_fields(method, evaluate_wave, AXES, periodic={"x": 1})
    predicted = model.predict(QUERY, axes={"t": [0.2], "x": [0.3, 7.3, -1.7]})
    np.testing.assert_allclose(predicted, predicted[0, 0, 0], atol=1e-9)


def test_further_training_widens_a_networks_bounds():
    first = create_fields(evaluate_wave, INPUTS, AXES)
    second = create_fields(evaluate_wave, INPUTS + 2, AXES | {"t": TIMES + 0.5})
    model = Surrogate.untrained(PRODUCT, Frame.of([first]), 0)
    for fields in (first, second):
        model.fit(fields, PAPER_RECIPE, Budget(steps=1))
    assert np.isfinite(model.predict([[1, 1], [4, 4]], axes={"t": [0, 1], "x": [0.5]})).all()


@pytest.mark.parametrize("name", ["blend_kriging_only", "blend_too_few_cases", "merge_product"])
def test_a_format_1_file_refuses_coordinates_beyond_its_data(name):
    model = mfop.load(FORMAT_1_DIRECTORY / f"{name}.mfop")
    axes = {axis: [0.3] for axis in model.frame.names}
    with pytest.raises(ValueError, match="'t' is 1.05, but it was 0 to 0.[68]"):
        model.predict([[0.5, 0.5]], axes=axes | {"t": [1.05]})


@pytest.mark.parametrize("method", ["product", "baseline", "two cases"])
def test_a_model_without_error_bars_refuses_far_inputs_by_name(method):
    if method == "two cases":
        fields = create_fields(evaluate_wave, [[1, 1], [2, 2]], AXES)
        fields.input_names = ("amplitude", "speed")
        model = mfop.fit_operator(fields, steps=1)
    else:
        model = fit_wave(method)
    assert np.isfinite(model.predict([[0.9, 2.1]], axes=AXES)).all()
    with pytest.raises(ValueError, match="input 'speed' is 1.5 to 3, but .* return_std=True"):
        model.predict([[1.5, 1.5], [1.5, 3]], axes=AXES)


def evaluate_displacement(inputs, t, x):
    """In metres, with a third channel that is zero and a fourth that is constant."""
    wave = 1e-8 * evaluate_wave(inputs, t, x)
    return np.stack([wave, wave**2 * 1e8, 0 * wave, 0 * wave + 0.1], -1)


@pytest.mark.parametrize("method", METHODS)
def test_a_constant_channel_is_predicted_exactly(method, tmp_path):
    model = fit_fields(method, evaluate_displacement, AXES)
    points = [[0.13, 0.2], [0.4, 0.99]]
    assert (model.predict(QUERY, points=points)[..., 2:] == [0, 0.1]).all()
    if method != "baseline":
        assert model.validation["rmse"][2:] == [0, 0]
    if "blend" in method:
        model.save(tmp_path / "model")
        std = mfop.load(tmp_path / "model").predict(QUERY, points=points, return_std=True)[1]
        assert (std[..., 2:] == 0).all() and (std[..., :2] > 0).all()
        assert model.validation["mse"] < 1e-14


@pytest.mark.parametrize("method", ["blend", "product"])
def test_an_exported_program_keeps_constant_channels_and_refuses_far_inputs(method, tmp_path):
    model = fit_fields(method, evaluate_displacement, AXES)
    points = [[0.13, 0.2], [0.51, 1.0]]
    torch.export.save(model.export(points=points), tmp_path / "model.pt2")
    program = torch.export.load(tmp_path / "model.pt2").module()
    inputs = torch.tensor(QUERY, dtype=torch.float64)
    np.testing.assert_allclose(program(inputs), model.predict(QUERY, points=points), rtol=1e-6)
    with pytest.raises(RuntimeError, match="input 'amplitude' is far outside"):
        program(inputs + torch.tensor([2, 0]))
