"""The `your_fields` report."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest
import xarray

import mfop
from mfop.models.baselines import Baseline
from mfop.reports.pod_process import PodProcess

UNUSUAL_NAME = "=<b>$\\x{$ *a*"  # a formula, HTML, broken mathtext and Markdown


def test_fields_are_fitted_saved_and_used_again(run_report, assert_refused, monkeypatch):
    def save_cases(name, a, x, scale=1):
        np.savez(name, **{UNUSUAL_NAME: a, "x": x, "values": scale * np.outer(a, 1 + x / x.max())})

    a, x = np.linspace(1, 2, 5), np.linspace(0, 1, 9)
    save_cases("high.npz", a, x)
    save_cases("low.npz", np.linspace(1, 2, 12), x[::3][:3] / 0.75)
    save_cases("mm.npz", a, 1000 * x[::2][:4])
    save_cases("kPa.npz", a, x[:8], 1000)
    save_cases("wide.npz", a, 2 * x)
    pd.DataFrame({UNUSUAL_NAME: [1.5, 3]}).to_csv("new.csv")
    parameters = {"high": "high.npz", "inputs": UNUSUAL_NAME, "steps": 3, "predict": "new.csv"}
    assert_refused("fields", "'x' spans .* same units", **parameters, low="mm.npz")
    assert_refused("fields", "'values' spans .* same units", **parameters, low="kPa.npz")
    with monkeypatch.context() as small:  # enough memory to read the files, but not to fit
        small.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=1e6))
        np.savez(
            "many.npz", **{UNUSUAL_NAME: a, "x": np.arange(5000), "values": np.ones((5, 5000))}
        )
        assert_refused(
            "fields", "This run needs about .* memory", **parameters | {"high": "many.npz"}
        )
    run_report("fields", **parameters, low="low.npz")
    written = np.load("out/predictions.npz")
    assert written["outside_training_range"].tolist() == ["", UNUSUAL_NAME]
    np.testing.assert_allclose(
        mfop.load("out/model.mfop").predict([[1.5], [3]], axes={"x": x}), written["values"]
    )
    errors = pd.read_csv("out/errors.csv", index_col="Method")["RMS error"]
    assert errors["Interpolation"] < 1e-9 < 0.1 < errors["Nearest case"]  # the field is linear

    run_report(
        "fields", model="out/model.mfop", high="wide.npz", predict="new.csv", results="again"
    )
    assert np.load("again/predictions.npz")["outside_training_range"].tolist() == [
        "x",
        f"{UNUSUAL_NAME}; x",
    ]
    is_missing = np.isnan(np.load("again/predictions.npz")["values"])
    assert (is_missing == (2 * x > 1.25)).all()  # half a spacing past the low fidelity's end


def test_a_fit_continues_and_suggests_runs(run_report, assert_refused):
    a, x = np.array([1, 1.1, 1.2, 1.3, 1.4, 3]), np.linspace(0, 1, 9)
    np.savez("high.npz", a=a, x=x, values=np.sin(np.outer(a, 3 * x)))
    pd.DataFrame({"a": [1.15, 2.2, 1.25]}).to_csv("candidates.csv")
    parameters = {"high": "high.npz", "inputs": "a", "steps": 2, "candidates": "candidates.csv"}
    assert_refused("fields", "run_count must be at most", **parameters, run_count=4)
    assert_refused(
        "fields", "fidelity_costs must have one cost", **parameters, fidelity_costs="1,9"
    )
    run_report("fields", **parameters)
    assert pd.read_csv("out/suggested_runs.csv")["a"].tolist() == [2.2]
    run_report("fields", **parameters, initial_model="out/model.mfop", results="again")
    pd.testing.assert_frame_equal(pd.read_csv("again/errors.csv"), pd.read_csv("out/errors.csv"))


@pytest.mark.parametrize("suffix", [".nc", ".npz"])
def test_input_functions_and_land_are_read_from_files(suffix, run_report):
    def save_cases(name, source):
        values = source.cumsum(2)
        values[:, 0, 0] = np.nan
        dims = ("case", "y", "x")
        data = xarray.Dataset({"source": (dims, source), "values": (dims, values)}, axes)
        if suffix == ".nc":
            data.to_netcdf(name + suffix)
        else:
            np.savez(name, **data.variables)
        return values

    axes = {"y": [2.0, 1.0, 0.0], "x": np.linspace(0, 1, 4)}
    sources = np.random.default_rng(0).random((33, 3, 4))
    sources[-1, 1, 1] = 3
    save_cases("high", sources[:30])
    expected = save_cases("new", sources[30:])
    run_report("fields", high=f"high{suffix}", inputs="source", predict=f"new{suffix}", steps=2)
    read_file = xarray.load_dataset if suffix == ".nc" else np.load
    np.testing.assert_allclose(read_file(f"out/predictions{suffix}")["values"], expected, atol=1e-5)
    assert pd.read_csv("out/predictions.csv")["outside_training_range"][2] == "source maximum"


def test_the_pod_process_beats_interpolation_where_one_input_is_inert():
    inputs, axes = np.random.default_rng(0).random((50, 3)), {"x": np.linspace(0, 1, 9)}
    values = np.sin(4 * inputs[:, :1] * axes["x"]) * inputs[:, 1:2]
    high = mfop.Fields(inputs[:6], values[:6], axes=axes)
    low = mfop.Fields(inputs[6:40], values[6:40] + 0.1, axes=axes)
    process_error, spline_error = (
        np.abs(method(high, low).predict(inputs[40:], axes=axes) - values[40:]).mean()
        for method in (PodProcess, Baseline)
    )
    assert process_error < 0.3 * spline_error
