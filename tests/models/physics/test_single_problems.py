"""Equations without `sample`, with periodic axes, or with third and fourth derivatives."""

import numpy as np
import pytest
import torch

import mfop
from mfop.models.physics import PhysicsRecipe

pytestmark = pytest.mark.filterwarnings("ignore:fit_physics did not solve")
RECIPE = PhysicsRecipe(pairs=64)


class Cantilever(mfop.Equation):
    """A steel beam of 2 m under 1 kN/m."""

    domain = {"x": (0.0, 2.0)}

    def residual(self, inputs, s):
        return 1.6e6 * s.d(*"xxxx") - 1e3

    def conditions(self, inputs, at):
        root, tip = at(x=0), at(x=2)
        return {
            "deflection": root.value,
            "slope": root.d("x"),
            "moment": tip.d(*"xx"),
            "shear": tip.d(*"xxx"),
        }


class Dispersion(mfop.Equation):
    """The solution is sin(x + t)."""

    domain = {"x": (1.0, 1 + 2 * np.pi), "t": (0.0, 1.0)}
    periodic_axes = ("x",)

    def residual(self, inputs, s):
        return s.d("t") + s.d(*"xxx")

    def conditions(self, inputs, at):
        start = at(t=0)
        return {"initial": start.value - torch.sin(start["x"])}


def test_a_cantilever_in_si_units():
    model = mfop.fit_physics(Cantilever(), method=RECIPE, steps=250)
    x = np.linspace(0, 2, 9)
    expected = 1e3 * x**2 * (24 - 8 * x + x**2) / (24 * 1.6e6)
    assert model.predict(axes={"x": x}) == pytest.approx(expected, abs=0.02 * expected.max())


def test_a_fourth_derivative_requires_four_conditions():
    class Unconstrained(Cantilever):
        def conditions(self, inputs, at):
            return {"deflection": at(x=0).value, "slope": at(x=0).d("x")}

    with pytest.raises(ValueError, match="require 4 condition"):
        mfop.fit_physics(Unconstrained())


def test_a_periodic_axis_is_exact_and_needs_no_condition(tmp_path):
    model = mfop.fit_physics(Dispersion(), method=RECIPE, steps=200)
    assert "failure" not in model.validation
    model.save(tmp_path / "model")
    axes = {"x": np.linspace(*Dispersion.domain["x"], 9), "t": np.array([0.3, 1.0])}
    predicted = mfop.load(tmp_path / "model").predict(axes=axes)
    assert predicted[0] == pytest.approx(predicted[-1], abs=1e-12)
    assert predicted == pytest.approx(np.sin(axes["x"][:, None] + axes["t"]), abs=0.03)
    exported = model.export(axes=axes).module()(torch.zeros(2, 1, dtype=torch.float64))
    assert exported[0].numpy() == pytest.approx(predicted)


@pytest.mark.parametrize("names", ["x", ("y",)])
def test_periodic_axes_must_be_a_tuple_of_coordinates(names):
    equation = Dispersion()
    equation.periodic_axes = names
    with pytest.raises(ValueError, match="periodic_axes"):
        mfop.fit_physics(equation, steps=1)


def test_another_equations_model_cannot_be_continued_or_called_without_inputs():
    model = mfop.fit_physics(mfop.equations.Advection(), steps=1)
    with pytest.raises(ValueError, match="initial_model with the domain"):
        mfop.fit_physics(Dispersion(), initial_model=model, steps=1)
    with pytest.raises(ValueError, match="Expected inputs"):
        model.predict(points=[[0.5, 0.5]])
