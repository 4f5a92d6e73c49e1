"""Inputs on which every method must give the right value, or refuse with the cause."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import mfop
from mfop.data.common_layout import merge_identical_points
from mfop.data.files import replace_atomically
from mfop.data.frame import Frame
from mfop.models.baselines import Baseline
from mfop.training.samplers import FieldStore

INPUTS = np.random.default_rng(0).uniform(1, 2, (12, 2))
QUERIES = np.array([[1.4, 1.7]])
Y, X = np.linspace(0, 1, 5), np.linspace(0, 1, 6)
MESH = pd.DataFrame(np.random.default_rng(1).uniform(size=(40, 2)), columns=["x", "y"])
POINT = pd.DataFrame({"x": [0.8], "y": [0.2]})


def evaluate_field(inputs, x, y):
    """Linear in the inputs and quadratic in space, so that interpolation is exact."""
    return np.multiply.outer(inputs[:, 0], x + 0 * y) + np.multiply.outer(
        inputs[:, 1], y**2 + 0 * x
    )


def create_grid_fields(inputs=INPUTS):
    values = evaluate_field(np.asarray(inputs), X, Y[:, None])
    return mfop.Fields(inputs, values, axes={"y": Y.copy(), "x": X.copy()})


def create_mesh_fields(columns, inputs=INPUTS):
    values = evaluate_field(inputs, MESH.x.to_numpy(), MESH.y.to_numpy())
    return mfop.Fields(inputs, values, points=MESH[columns])


def fit_fields(method, high, low=None):
    if method == "baseline":
        return Baseline(high, low)
    return mfop.fit_operator(high, low=low, method=method, steps=5)


class Decay(mfop.Equation):
    domain = {"t": (0, 1)}

    def sample(self, count, rng):
        return pd.DataFrame({"rate": rng.uniform(1, 2, count), "pressure": 1e5})

    def residual(self, inputs, s):
        return s.d("t") + inputs[:, :1] * s.value

    def conditions(self, inputs, at):
        return {"initial": at(t=0).value - 1}


def fit_with_constant_input(method):
    """A model whose input "pressure" was always 1e5, and the coordinates for its `predict`."""
    inputs = pd.DataFrame({"rate": INPUTS[:, 0], "pressure": 1e5})
    if method in ("kriging", "mufinn"):
        return mfop.fit_table((inputs, inputs.rate**2), method=method, steps=5), {}
    if method == "modulated":
        return mfop.fit_physics(Decay(), steps=3), {"points": [[0.5]]}
    return fit_fields(method, create_grid_fields(inputs)), {"points": [[0.5, 0.5]]}


METHODS = ["blend", "product", "baseline", "kriging", "mufinn", "modulated"]


@pytest.mark.parametrize("method", METHODS)
def test_another_value_of_a_constant_input_is_refused_by_name(method, tmp_path):
    model, coordinates = fit_with_constant_input(method)
    if method != "baseline":
        model.save(tmp_path / "model")
        model = mfop.load(tmp_path / "model")
    assert np.isfinite(model.predict([[1.5, 1e5 * (1 + 1e-7)]], **coordinates)).all()
    with pytest.raises(ValueError, match="'pressure' was 100000 .* got 500000"):
        model.predict([[1.5, 1e5], [1.5, 5e5]], **coordinates)


def test_a_sensor_that_is_always_zero_accepts_rounding_error():
    sensors = np.c_[np.zeros(12), INPUTS]
    model = Baseline(mfop.Fields(sensors, INPUTS, axes={"x": [0, 1]}))
    assert model.predict([[1e-16, 1.4, 1.7]], axes={"x": [0, 1]}) == pytest.approx(QUERIES)
    with pytest.raises(ValueError, match="column 0"):
        model.predict([[1e-6, 1.4, 1.7]], axes={"x": [0, 1]})


@pytest.mark.parametrize("method", METHODS)
def test_autocast_changes_no_result(method):
    def fit_and_predict():
        model, coordinates = fit_with_constant_input(method)
        return model.predict(np.float32([[1.5, 1e5]]), **coordinates)

    with torch.autocast("cpu", torch.bfloat16):
        actual = fit_and_predict()
    np.testing.assert_array_equal(actual, fit_and_predict())


@pytest.mark.parametrize("method", ["blend", "baseline"])
@pytest.mark.parametrize("layout", ["grid", "mesh", "grid and mesh", "two meshes"])
def test_columns_of_points_are_matched_by_name(method, layout):
    high, low = {
        "grid": (create_grid_fields(), None),
        "mesh": (create_mesh_fields(["y", "x"]), None),
        "grid and mesh": (create_grid_fields(), create_mesh_fields(["x", "y"], INPUTS + 0.01)),
        "two meshes": (
            create_mesh_fields(["y", "x"]),
            create_mesh_fields(["x", "y"], INPUTS + 0.01),
        ),
    }[layout]
    model = fit_fields(method, high, low)
    expected = evaluate_field(QUERIES, 0.8, 0.2).item()
    for points in (POINT, POINT[["y", "x"]], [POINT], [[0.2, 0.8]]):
        assert np.ravel(model.predict(QUERIES, points=points)) == pytest.approx(expected, rel=0.02)
    with pytest.raises(ValueError, match="column named 'y'"):
        model.predict(QUERIES, points=POINT.rename(columns={"y": "z"}))


def test_a_network_trains_alike_on_any_order_of_named_columns():
    high = create_mesh_fields(["y", "x"])
    first, second = (
        fit_fields("product", high, create_mesh_fields(columns)).predict(QUERIES, points=POINT)
        for columns in (["y", "x"], ["x", "y"])
    )
    np.testing.assert_array_equal(first, second)


@given(st.permutations(["t", "a", "b"]))
def test_a_time_column_is_found_among_unnamed_coordinates(columns):
    mesh = np.array([[a, b] for a in X for b in Y])
    values = np.add.outer(10 * Y, mesh @ [1, 3])[None]
    model = Baseline(mfop.Fields([[1.0]], values, axes={"t": Y}, points=mesh))
    point = pd.DataFrame({"t": [0.3], "a": [0.5], "b": [0.6]})[columns]
    first, second = point.drop(columns="t").iloc[0]
    assert model.predict([[1.0]], points=point).item() == pytest.approx(3 + first + 3 * second)


@pytest.mark.parametrize("method", ["blend", "product", "baseline"])
@pytest.mark.parametrize("layout", ["grid", "mesh"])
def test_a_model_owns_its_coordinates_and_inputs(method, layout):
    inputs, axis, points = INPUTS.copy(), Y.copy(), X[:, None].copy()
    coordinates = {"axes": {"t": axis}, "points": points}
    if layout == "grid":
        coordinates = {"axes": {"t": axis, "x": points[:, 0]}}
    fields = mfop.Fields(inputs, evaluate_field(inputs, X, Y[:, None]), **coordinates)
    expected = fit_fields(method, fields).predict(QUERIES, points=[[0.3, 0.5]])
    model = fit_fields(method, fields)
    for array in (inputs, axis, points):
        array *= 1000
    np.testing.assert_array_equal(model.predict(QUERIES, points=[[0.3, 0.5]]), expected)


@pytest.mark.parametrize("method", ["blend", "product"])
@pytest.mark.parametrize("storage", ["fortran", "strided", "reversed", "big-endian", "integer"])
def test_a_memory_mapped_view_gives_the_same_model(method, storage, tmp_path):
    rng = np.random.default_rng(0)
    values = rng.integers(9, size=(6, 4, 30, 2)).astype(float)
    stored, view = {
        "fortran": (np.asfortranarray(values), np.s_[:]),
        "strided": (values.repeat(2, axis=1), np.s_[:, ::2]),
        "reversed": (values[:, :, ::-1], np.s_[:, :, ::-1]),
        "big-endian": (values.astype(">f8"), np.s_[:]),
        "integer": (values.astype(np.uint16), np.s_[:]),
    }[storage]
    np.save(tmp_path / "values.npy", stored)
    mapped = np.load(tmp_path / "values.npy", mmap_mode="r")[view]
    axes = {"t": np.arange(4), "x": np.arange(30)}
    expected, actual = (
        fit_fields(method, mfop.Fields(INPUTS[:6], array, axes=axes)).predict(QUERIES, axes=axes)
        for array in (values, mapped)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("method", ["blend", "product"])
def test_a_large_transposed_memory_map_is_read_in_blocks(method, tmp_path):
    stored = np.lib.format.open_memmap(tmp_path / "v.npy", "w+", ">f4", (64, 200, 64, 64))
    rng = np.random.default_rng(0)
    for case in stored:
        case[:] = rng.normal(size=(200, 1, 64))
    axes = {"t": np.arange(200), "x": np.arange(64), "y": np.arange(64)}
    tracemalloc.start()
    fit_fields(method, mfop.Fields(rng.normal(size=(64, 2)), stored.swapaxes(2, 3), axes=axes))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < stored.nbytes / 2


def test_values_stay_in_place_beside_a_list_of_meshes():
    values = np.ones((3, 40), np.float32)
    fields = mfop.Fields(INPUTS[:3], values, points=[MESH.to_numpy()] * 3)
    store = FieldStore(fields, Frame.of([fields]), torch.device("cpu"))
    assert np.shares_memory(store.values.numpy(), values)
    assert np.shares_memory(merge_identical_points(fields).values, values)


def test_a_save_removes_the_partial_file_of_a_killed_save_but_not_of_a_running_one(tmp_path):
    path = tmp_path / "model[1].mfop"
    code = f"""
import os
from mfop.training.samplers import FieldStore
from mfop.data.frame import Frame
from mfop.data.common_layout import merge_identical_points
from mfop.data.files import replace_atomically
with replace_atomically({str(path)!r}) as temporary:
    temporary.write_text("half")
    os._exit(1)
"""
    subprocess.run([sys.executable, "-c", code], check=False)
    assert len(list(tmp_path.glob(".*.partial"))) == 1
    with replace_atomically(path) as running:
        running.write_text("whole")
        fit_with_constant_input("mufinn")[0].save(path)
        assert set(tmp_path.iterdir()) == {path, running}
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("method", ["blend", "baseline"])
def test_the_finest_fidelitys_own_points_are_in_the_models_order(method):
    high = create_mesh_fields(["x", "y"])
    model = fit_fields(method, high, create_grid_fields(INPUTS + 0.01))
    predicted = model.predict(high.inputs, points=high.points)
    np.testing.assert_allclose(predicted, high.values, atol=0.02)


def test_an_index_is_one_input_and_two_level_headers_are_names():
    x = pd.DataFrame(INPUTS, columns=pd.MultiIndex.from_tuples([("a", "m"), ("b", "s")]))
    model = mfop.fit_table((x, INPUTS @ [1, 5]), steps=5)
    assert model.predict(x.iloc[:, ::-1]) == pytest.approx(INPUTS @ [1, 5], rel=1e-3)
    model = mfop.fit_table((pd.DataFrame({"t": X}), 2 * X + 1), steps=5)
    assert model.predict(pd.Index([0.3, 0.5], name="t")) == pytest.approx([1.6, 2], rel=1e-3)


def test_save_expands_the_home_directory_and_takes_numpy_notes(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    fit_with_constant_input("mufinn")[0].save("~/model", notes={"range": np.float32([1, 2])})
    assert (tmp_path / "model").is_file()
    assert mfop.load("~/model").notes == {"range": [1, 2]}
