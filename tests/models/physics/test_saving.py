"""Saving and pickling a `PhysicsModel`, and restoring its equation by name."""

import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from models.physics.example_equations import Rod

import mfop
from mfop.equations import Advection, Euler
from mfop.models.physics.model import get_equation_name, restore_equation
from mfop.models.physics.recipe import METHODS
from mfop.papers.equations.scores import create_grid


@pytest.mark.parametrize("method", METHODS)
def test_a_saved_model_has_the_same_predictions_and_residuals(method, tmp_path):
    model = mfop.fit_physics(Euler(), method=replace(METHODS[method], pairs=64), steps=2)
    model.save(tmp_path / "model")
    loaded, arguments = mfop.load(tmp_path / "model"), ([[2.0], [3.0]], create_grid(Euler(), 3))
    assert loaded.predict(*arguments).shape == loaded.residual(*arguments).shape == (2, 9, 3)
    np.testing.assert_array_equal(loaded.predict(*arguments), model.predict(*arguments))
    np.testing.assert_array_equal(loaded.residual(*arguments), model.residual(*arguments))


def test_a_loaded_model_requires_an_equation_that_has_attributes(tmp_path):
    model = mfop.fit_physics(Rod(2.0), steps=1)
    model.save(tmp_path / "model")
    loaded = mfop.load(tmp_path / "model")
    with pytest.raises(ValueError, match="equation="):
        loaded.residual([[1.0]], [0.5])
    assert loaded.residual([[1.0]], [0.5], equation=Rod(2.0)) == model.residual([[1.0]], [0.5])


def test_a_saved_model_keeps_its_metadata_and_predicts_many_inputs_exactly(tmp_path):
    model = mfop.fit_physics(Advection(), steps=2)
    model.save(tmp_path / "model", notes={"run": 3})
    loaded = mfop.load(tmp_path / "model")
    assert repr(loaded) == repr(model)
    assert loaded.validation == model.validation
    assert loaded.notes == {"run": 3}
    np.testing.assert_array_equal(loaded.input_ranges, model.input_ranges)
    np.testing.assert_equal(loaded.losses, model.losses)
    arguments = Advection().sample(9, np.random.default_rng(0)), create_grid(Advection(), 3)
    np.testing.assert_array_equal(loaded.predict(*arguments), model.predict(*arguments))


def test_pickling_keeps_an_equation_with_attributes():
    model = mfop.fit_physics(Rod(2.0), steps=1)
    expected = model.residual([[1.0]], [0.5])
    restored = pickle.loads(pickle.dumps(model))
    assert restored.equation.length == 2
    assert restored.residual([[1.0]], [0.5]) == expected


class Namespace:
    class Nested(Advection):
        pass


def test_a_nested_class_is_restored_and_a_local_one_is_not():
    class Local(Advection):
        pass

    assert type(restore_equation(get_equation_name(Namespace.Nested()))) is Namespace.Nested
    assert restore_equation(get_equation_name(Local())) is None


@pytest.mark.parametrize("name", ["", "pathlib.Path", "mfop.training.equation.Equation"])
def test_only_a_concrete_equation_is_restored(name):
    assert restore_equation(name) is None


def test_restoring_does_not_import_a_module_that_the_file_names(tmp_path, monkeypatch):
    source = "from mfop.equations import Advection\nclass Mine(Advection): pass\n"
    (tmp_path / "unimported_equations.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    assert restore_equation("unimported_equations.Mine") is None
    assert "unimported_equations" not in sys.modules


def test_a_new_process_restores_built_in_equations_and_those_of_its_main_module():
    script = """
from mfop.models.physics.model import restore_equation
built_in = type(restore_equation("mfop.equations.reaction.DiffusionReaction"))
class Mine(built_in): pass
print(built_in.__name__, type(restore_equation("__main__.Mine")).__name__)
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.split() == ["DiffusionReaction", "Mine"]
