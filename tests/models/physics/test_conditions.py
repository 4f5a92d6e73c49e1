"""Counting an equation's conditions against the orders of its derivatives."""

import numpy as np
import pytest
import torch
from models.physics.example_equations import create_equation

import mfop
from mfop.equations import Advection, Eikonal, Euler
from mfop.equations.reaction import DiffusionReaction
from mfop.models.physics import UnsolvedEquationWarning
from mfop.models.physics.conditions import count_conditions
from mfop.models.physics.scaling import WaveProbe, estimate_scales
from mfop.models.physics.terms import TermEvaluator
from mfop.training.callbacks import Callbacks

LINE = {"x": (0, 1)}
TIMES = {"t": (0, 3)}
STRIP = {"x": (0, 1), "t": (0, 2)}
SQUARE = {"x": (0, 1), "y": (0, 1)}


def compute_circle_misfit(at):
    angle = 2 * torch.pi * at()["x"]
    return at(x=0.5 + 0.4 * angle.cos(), y=0.5 + 0.4 * angle.sin()).value


def compute_misfit_in_place(at):
    misfit = at(t=0).value
    misfit -= 1
    return misfit


def compute_stokes_residuals(viscosity, s):
    u_x, _, p_x = s.d("x")
    _, v_y, p_y = s.d("y")
    u_laplacian, v_laplacian, _ = s.d("x", "x") + s.d("y", "y")
    return [viscosity * u_laplacian - p_x + 1, viscosity * v_laplacian - p_y, u_x + v_y]


RESIDUALS = {
    "oscillator": (TIMES, lambda k, s: s.d("t", "t") + k * s.value),
    "decay": (TIMES, lambda k, s: s.d("t") + k * s.value),
    "algebraic": (LINE, lambda k, s: s.value - k * s["x"]),
    "rod": (LINE, lambda q, s: s.d("x", "x") + q),
    "thin layer": (LINE, lambda k, s: s.d("x") - 1e-6 * k * s.d("x", "x")),
    "polar": (LINE, lambda q, s: s.d("x", "x") + s.d("x") / s["x"] + q),
    "legendre": (LINE, lambda q, s: s["x"] * (1 - s["x"]) * s.d("x", "x") - s.value + q),
    "heat": (STRIP, lambda k, s: s.d("t") - k * s.d("x", "x")),
    "wave": (STRIP, lambda k, s: s.d("t", "t") - k * s.d("x", "x")),
    "burgers": (STRIP, lambda k, s: s.d("t") + s.value * s.d("x") - 0.01 * k * s.d("x", "x")),
    "transport": (STRIP, lambda k, s: s.d("t") + k * s.d("x")),
    "outflow": (STRIP, lambda k, s: s.d("t") + k * (s["x"] - 0.5) * s.d("x")),
    "goursat": (STRIP, lambda k, s: s.d("x", "t") - k),
    "poisson": (SQUARE, lambda q, s: s.d("x", "x") + s.d("y", "y") + q),
    "rotation": (TIMES, lambda k, s: [s.d("t")[0] - s.value[1], s.d("t")[1] + k * s.value[0]]),
    "constrained": (TIMES, lambda k, s: [s.d("t")[0] + s.value[1], s.value[1] - k * s.value[0]]),
    "mixed heat": (
        STRIP,
        lambda k, s: [s.d("t")[0] + s.d("x")[1], s.value[1] + k * s.d("x")[0]],
    ),
    "stokes": (SQUARE, compute_stokes_residuals),
}
CHANNEL_COUNTS = {"rotation": 2, "constrained": 2, "mixed heat": 2, "stokes": 3}
CONDITIONS = {
    "initial": lambda at: at(t=0).value - 1,
    "in_place": compute_misfit_in_place,
    "velocity": lambda at: at(t=0).d("t"),
    "final": lambda at: at(t=3).value,
    "left": lambda at: at(x=0).value,
    "right": lambda at: at(x=1).value,
    "bottom": lambda at: at(y=0).value,
    "top": lambda at: at(y=1).value,
    "robin": lambda at: at(x=1).d("x") + at(x=1).value,
    "periodic": lambda at: at(x=0).value - at(x=1).value,
    "periodic_slope": lambda at: at(x=0).d("x") - at(x=1).d("x"),
    "both_ends": lambda at: at(x=[0.0, 1.0]).value,
    "squares": lambda at: at(x=0).value ** 2 + at(x=1).value ** 2,
    "integral": lambda at: at().value.mean(1, keepdim=True),
    "circle": compute_circle_misfit,
    "mask": lambda at: at().value * (at()["x"] + at()["y"] > 1.5),
    "inequality": lambda at: at().value.relu(),
    "initial_u": lambda at: at(t=0).value[0] - 1,
    "left_u": lambda at: at(x=0).value[0],
    "right_flux": lambda at: at(x=1).value[1],
    "left_wall": lambda at: at(x=0).value[:2],
    "right_wall": lambda at: at(x=1).value[:2],
    "bottom_wall": lambda at: at(y=0).value[:2],
    "top_wall": lambda at: at(y=1).value[:2],
}


def create_problem(residual_name, condition_names, **members):
    domain, residual = RESIDUALS[residual_name]

    def conditions(inputs, at):
        return {name: CONDITIONS[name](at) for name in condition_names.split()}

    channels = CHANNEL_COUNTS.get(residual_name, 1)
    return create_equation(domain, (1, 2), residual, conditions, channels=channels, **members)


def find_deficient_axes(equation):
    terms = TermEvaluator(equation)
    inputs = torch.from_numpy(terms.sample_inputs(16, np.random.default_rng(0)))
    axes = count_conditions(WaveProbe(terms, inputs), estimate_scales(terms, inputs))
    return [name for name, axis in axes.items() if axis.count < axis.required_count]


@pytest.mark.parametrize(
    ("residual_name", "condition_names"),
    [
        ("oscillator", "initial velocity"),
        ("oscillator", "initial final"),
        ("decay", "in_place"),
        ("algebraic", ""),
        ("rod", "left robin"),
        ("rod", "both_ends"),
        ("rod", "squares"),
        ("rod", "left integral"),
        ("polar", "right"),
        ("legendre", ""),
        ("wave", "initial velocity left right"),
        ("burgers", "initial periodic periodic_slope"),
        ("transport", "initial left"),
        ("transport", "initial periodic"),
        ("outflow", "initial"),
        ("goursat", "initial left"),
        ("poisson", "left right bottom top"),
        ("poisson", "circle"),
        ("poisson", "mask"),
        ("rotation", "initial"),
        ("constrained", "initial_u"),
        ("mixed heat", "initial_u left_u right_flux"),
        ("stokes", "left_wall right_wall bottom_wall top_wall"),
    ],
)
def test_well_posed_problems_have_enough_conditions(residual_name, condition_names):
    assert find_deficient_axes(create_problem(residual_name, condition_names)) == []


@pytest.mark.parametrize("equation_type", [Advection, Euler, Eikonal, DiffusionReaction])
def test_built_in_equations_have_enough_conditions(equation_type):
    assert find_deficient_axes(equation_type()) == []


@pytest.mark.parametrize(
    ("residual_name", "condition_names", "expected_axes"),
    [
        ("oscillator", "initial", ["t"]),
        ("decay", "", ["t"]),
        ("rod", "robin", ["x"]),
        ("rod", "left inequality", ["x"]),
        ("thin layer", "left", ["x"]),
        ("polar", "", ["x"]),
        ("heat", "left right", ["t"]),
        ("heat", "left", ["x", "t"]),
        ("wave", "initial left right", ["t"]),
        ("burgers", "initial", ["x"]),
        ("burgers", "initial periodic", ["x"]),
        ("transport", "initial", ["x"]),
        ("poisson", "left right bottom", ["y"]),
        ("rotation", "initial_u", ["t"]),
        ("mixed heat", "initial_u left_u", ["x"]),
        ("stokes", "left_wall right_wall bottom_wall", ["y"]),
    ],
)
def test_coordinates_with_too_few_conditions_are_found(
    residual_name, condition_names, expected_axes
):
    assert find_deficient_axes(create_problem(residual_name, condition_names)) == expected_axes


def test_too_few_conditions_are_refused_before_training():
    losses = []
    equation = create_problem("oscillator", "initial")
    with pytest.raises(ValueError, match=r"'t' require 2 .* got 1.*is_well_posed"):
        mfop.fit_physics(equation, callbacks=Callbacks(on_progress=losses.append))
    assert losses == []


def test_too_few_conditions_warn_if_steps_is_given():
    with pytest.warns(UnsolvedEquationWarning, match="'x' require 2") as caught:
        model = mfop.fit_physics(create_problem("burgers", "initial"), steps=1)
    assert len(caught) == 1
    assert "'x' require 2" in model.validation["failure"]


@pytest.mark.parametrize(
    ("members", "data"),
    [({"is_well_posed": True}, None), ({}, mfop.Fields([1], [[1, 0]], axes={"t": [0, 1.57]}))],
)
def test_data_or_is_well_posed_disables_the_count(members, data):
    model = mfop.fit_physics(create_problem("oscillator", "initial", **members), data=data, steps=1)
    assert "require" not in model.validation.get("failure", "")
