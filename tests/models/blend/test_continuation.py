"""`fit_operator(..., initial_model=)`."""

from pathlib import Path

import numpy as np
import pytest
from models.blend.problems import create_fronts

import mfop
from mfop import Fields
from mfop.models.blend.cases import CaseSplit

HIGH, LOW = create_fronts(20, 96, 0), create_fronts(40, 48, 1, 0.03)  # those of `front_model`


def test_a_saved_model_continues_from_its_loss_with_more_cases(front_model, tmp_path):
    front_model.save(tmp_path / "model")
    initial = mfop.load(tmp_path / "model")
    expected = initial.predict(HIGH.inputs, axes=HIGH.axes)
    model = mfop.fit_operator(create_fronts(26, 96, 0), low=LOW, steps=10, initial_model=initial)
    assert model.histories[0].losses[0] < front_model.histories[0].losses[0] / 50
    np.testing.assert_array_equal(initial.predict(HIGH.inputs, axes=HIGH.axes), expected)
    assert model.validation["mse"] < model.validation["interpolation_mse"]


def test_no_case_that_the_initial_model_trained_on_is_held_out(front_model):
    first = CaseSplit([LOW, HIGH], np.random.default_rng(0))
    for seed in range(1, 5):
        fidelities = [LOW, create_fronts(23, 96, 0)]
        cases = CaseSplit(fidelities, np.random.default_rng(seed), None, front_model.checkpoint)
        assert len(cases.held_out_indices) == 3
        assert not np.isin(cases.held_out_indices, first.training_indices[1]).any()
    trained = HIGH[first.training_indices[1]]
    with pytest.raises(ValueError, match="has trained on every case"):
        mfop.fit_operator(trained, low=LOW, initial_model=front_model)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"high": HIGH}, "has 2 fidelities, got 1"),
        ({"high": Fields(HIGH.inputs[:, :1], HIGH.values, axes=HIGH.axes)}, "has 2 inputs"),
        ({"high": Fields(HIGH.inputs, HIGH.values[:, 0], axes={"x": HIGH.axes["x"]})}, "coordin"),
        ({"high": HIGH, "method": "dot"}, "must be a Blend"),
    ],
)
def test_an_initial_model_that_does_not_match_is_refused(front_model, arguments, message):
    with pytest.raises(ValueError, match=message):
        mfop.fit_operator(**arguments, initial_model=front_model)


def test_a_file_of_format_1_can_neither_continue_nor_suggest_runs():
    model = mfop.load(Path(__file__).parents[2] / "compatibility/format1/blend_kriging_only.mfop")
    with pytest.raises(ValueError, match="format 1"):
        mfop.fit_operator(HIGH, initial_model=model)
    with pytest.raises(ValueError, match="format 1"):
        model.suggest_runs(model.input_ranges)
