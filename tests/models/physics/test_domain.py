"""`predict` refuses inputs unlike those of `sample`, and accepts those like them."""

import numpy as np
import pandas as pd
import pytest
from models.physics.example_equations import Rod, create_variant

import mfop
from mfop.equations import Advection, Eikonal, gaussian_field
from mfop.models.physics.domain import InputSupport

SENSORS = np.linspace(0, 1, 100)
SAMPLERS = {
    "uniform": lambda count, rng: rng.uniform([1, -3e5], [2, 3e5], (count, 2)),
    "normal": lambda count, rng: rng.normal(5, 2, (count, 3)),
    "lognormal": lambda count, rng: rng.lognormal(0, 1, (count, 2)),
    "log-uniform": lambda count, rng: 10 ** rng.uniform(-4, -1, (count, 1)),
    "proportional": lambda count, rng: rng.uniform(1, 2, (count, 1)) * [1, 3],
    "white noise": lambda count, rng: rng.normal(size=(count, 200)),
    "field": gaussian_field,
    "lognormal field": lambda count, rng: np.exp(gaussian_field(count, rng)),
    "rough field": lambda count, rng: gaussian_field(count, rng, length=0.01),
    "bump": lambda count, rng: np.exp(-((SENSORS - rng.random((count, 1))) ** 2) / 0.005),
    "step": lambda count, rng: np.where(rng.random((count, 1)) < SENSORS, 1.0, 0.0),
    "speed": Advection().sample,
    "circle": Eikonal().sample,
}


def create_support(sampler_name):
    return InputSupport.from_samples(SAMPLERS[sampler_name](4096, np.random.default_rng(0)))


@pytest.mark.parametrize("sampler_name", SAMPLERS)
def test_new_draws_are_accepted(sampler_name):
    draws = SAMPLERS[sampler_name](20_000, np.random.default_rng(1))
    create_support(sampler_name).check_inputs(draws, None)


@pytest.mark.parametrize(
    ("sampler_name", "inputs"),
    [
        ("uniform", [[0.9, 3.6e5], [2.1, -3.6e5]]),
        ("normal", [[-5, 5, 15]]),
        ("log-uniform", [[7e-5], [0.12]]),
        ("proportional", [[2.1, 6.3], [1.5, 4.51]]),
        ("field", [np.sin(np.pi * SENSORS), np.sin(2 * np.pi * SENSORS), SENSORS, 0 * SENSORS]),
        ("speed", [1 + SENSORS, 1.5 + 0 * SENSORS, 2 + np.cos(2 * np.pi * SENSORS)]),
        ("circle", Eikonal.create_circle_inputs(np.array([0, 0.05, 1.1]))),
    ],
)
def test_similar_inputs_are_accepted(sampler_name, inputs):
    create_support(sampler_name).check_inputs(np.array(inputs, float), None)


@pytest.mark.parametrize(
    ("sampler_name", "inputs", "message"),
    [
        ("uniform", [2.5, 0], "2.5 for the input in column 0"),
        ("uniform", [1.5, -6e5], "column 1"),
        ("normal", [5, 5, 25], "column 2"),
        ("log-uniform", [1e-6], "range"),
        ("proportional", [1.2, 5.5], "vary together"),
        ("field", 10 + 0 * SENSORS, "range"),
        ("field", np.sin(12 * np.pi * SENSORS), "vary together"),
        ("field", np.sign(SENSORS - 0.5), "vary together"),
        (
            "circle",
            Eikonal.create_circle_inputs(np.array([0.5]))[0] * np.tile([1, 0.5], 100),
            "vary together",
        ),
    ],
)
def test_dissimilar_inputs_are_refused(sampler_name, inputs, message):
    with pytest.raises(ValueError, match=message):
        create_support(sampler_name).check_inputs(np.array([inputs], float), None)


def test_a_loaded_model_refuses_an_input_by_name_and_returns_its_residual(tmp_path):
    rod = Rod()
    rod.sample = lambda count, rng: pd.DataFrame({"source": rng.uniform(4, 8, count)})
    mfop.fit_physics(rod, steps=1).save(tmp_path / "model")
    model = mfop.load(tmp_path / "model")
    with pytest.raises(ValueError, match=r"20 for the input 'source' in row 1.*Widen sample"):
        model.predict([[8.4], [20]], [0.5])
    residuals = model.residual([[8.4], [20]], [0.5], equation=rod)
    assert residuals[1] > residuals[0]
    model.input_support = None
    assert model.predict([[8.4], [20]], [0.5]).shape == (2, 1)


def test_sample_may_draw_from_a_finite_set_without_replacement():
    speeds = Advection().sample(1024, np.random.default_rng(0))
    equation = create_variant(sample=lambda _, count, rng: rng.choice(speeds, count, replace=False))
    assert mfop.fit_physics(equation, steps=1).predict(speeds, [[0.5, 0.5]]).shape == (1024, 1)
