"""Models that mfop 0.1.0 saved still load, and predict what they did before they were saved."""

import json
from pathlib import Path

import numpy as np
import pytest
from compatibility.user_code import Conduction

import mfop

FIXTURE_DIRECTORY = Path(__file__).parent / "format1"
UNRECOVERABLE_NAME = "unrecoverable_table_trend"
MODEL_NAMES = sorted(path.stem for path in FIXTURE_DIRECTORY.glob("*.json"))


def load_model(name):
    return mfop.load(FIXTURE_DIRECTORY / f"{name}.mfop")


def read_expected(name):
    return json.loads((FIXTURE_DIRECTORY / f"{name}.json").read_text("utf-8"))


def replay_call(model, call):
    """Repeat a recorded call, and return the result as a list of arrays."""
    keywords = dict(call["keywords"])
    if "points" in keywords:
        keywords["points"] = np.array(keywords["points"])
    if "ragged_points" in keywords:
        keywords["points"] = [np.array(mesh) for mesh in keywords.pop("ragged_points")]
    if "equation" in keywords:
        keywords["equation"] = Conduction(**keywords["equation"])
    result = getattr(model, call["method"])(np.array(call["inputs"]), **keywords)
    if isinstance(result, tuple | list):
        return result
    return [result]


def assert_same_results(model, expected):
    """The tolerance is relative to the largest magnitude in each call's first array."""
    assert expected["calls"]
    for index, call in enumerate(expected["calls"]):
        scale = np.abs(call["expected"][0]["values"]).max()
        for actual, array in zip(replay_call(model, call), call["expected"], strict=True):
            np.testing.assert_allclose(
                actual,
                np.array(array["values"], array["dtype"]).reshape(array["shape"]),
                rtol=0,
                atol=expected["tolerance"] * scale,
                strict=True,
                err_msg=f"call {index}: {call['method']} with {list(call['keywords'])}",
            )


def test_every_model_file_has_expected_results():
    file_names = {path.stem for path in FIXTURE_DIRECTORY.glob("*.mfop")}
    assert file_names == {*MODEL_NAMES, UNRECOVERABLE_NAME}


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_released_model_predicts_the_same(name):
    assert_same_results(load_model(name), read_expected(name))


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_released_model_predicts_the_same_after_save_and_load(name, tmp_path):
    path = tmp_path / "model.mfop"
    load_model(name).save(path)
    assert_same_results(mfop.load(path), read_expected(name))


def test_blend_keeps_its_validation_errors():
    name = "blend_network_and_kriging"
    validation = load_model(name).validation
    expected = read_expected(name)["validation"]
    for key in "cases", "mse", "interpolation_mse":
        assert validation[key] == expected[key]


def test_blend_with_too_few_cases_has_no_validation():
    assert load_model("blend_too_few_cases").validation is None


def test_residual_requires_an_equation_that_had_attributes():
    model = load_model("physics_equation_with_attributes")
    with pytest.raises(ValueError, match="equation"):
        model.residual([[1500.0]], points=[[0.25]])


def test_table_saved_without_its_low_fidelity_process_is_refused():
    with pytest.raises(ValueError, match="fit it again"):
        load_model(UNRECOVERABLE_NAME)
