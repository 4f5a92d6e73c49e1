"""Inverse problems, against the exact solution of exponential decay in SI units."""

import copy
import pickle

import numpy as np
import pytest
import torch
from scipy.optimize import curve_fit
from scipy.stats import t as student
from torch import nn

import mfop
from mfop.models.physics import PhysicsRecipe

pytestmark = pytest.mark.filterwarnings("ignore:fit_physics did not solve")
RECIPE = PhysicsRecipe(pairs=64)
TIMES = np.linspace(1e4, 2e5, 20)
TRUE_RATE = 1e-5


class Decay(mfop.Equation):
    domain = {"t": (0.0, 2e5)}

    def __init__(self):
        self.rate = nn.Parameter(torch.tensor(3e-6))

    def residual(self, inputs, s):
        return s.d("t") + self.rate * s.value

    def conditions(self, inputs, at):
        return {"initial": at(t=0).value - 50}


class Reaction(Decay):
    """The second channel is the product of the decay."""

    channels = 2

    def residual(self, inputs, s):
        reactant_slope, product_slope = s.d("t")
        flow = self.rate * s.value[0]
        return [reactant_slope + flow, product_slope - flow]

    def conditions(self, inputs, at):
        reactant, product = at(t=0).value
        return {"reactant": reactant - 50, "product": product}


def compute_exact(times, rate):
    return 50 * np.exp(-rate * times)


READINGS = compute_exact(TIMES, TRUE_RATE) + np.random.default_rng(0).normal(0, 0.5, len(TIMES))
DATA = mfop.Fields([[0.0]], READINGS[None], axes={"t": TIMES})


@pytest.fixture(scope="module")
def model():
    return mfop.fit_physics(Decay(), data=DATA, method=RECIPE, steps=200)


def test_the_estimate_and_interval_equal_least_squares_on_the_exact_solution(model):
    (rate,), ((variance,),) = curve_fit(compute_exact, TIMES, READINGS, p0=[TRUE_RATE])
    half_width = student.ppf(0.975, len(TIMES) - 1) * variance**0.5
    assert model.equation.rate.item() == pytest.approx(rate, abs=0.1 * half_width)
    expected = [rate - half_width, rate + half_width]
    assert model.unknown_intervals["rate"] == pytest.approx(expected, abs=0.1 * half_width)


@pytest.mark.parametrize("method", ["save", "pickle"])
def test_the_unknown_is_saved(model, method, tmp_path):
    model.save(tmp_path / "model")
    loaded = pickle.loads(pickle.dumps(model))
    if method == "save":
        loaded = mfop.load(tmp_path / "model")
    assert loaded.equation.rate.item() == model.equation.rate.item()
    np.testing.assert_equal(loaded.unknown_intervals, model.unknown_intervals)
    # The fitted value replaces the first guess of an equation that is passed in.
    residual = loaded.residual(axes={"t": TIMES}, equation=Decay())
    np.testing.assert_equal(residual, model.residual(axes={"t": TIMES}))


def test_a_continued_fit_starts_at_the_fitted_value_and_changes_neither_argument(model):
    equation = Decay()
    weights = copy.deepcopy(model.operator.state_dict())
    expected = model.predict(axes={"t": TIMES})
    continued = mfop.fit_physics(equation, method=RECIPE, initial_model=model, steps=1)
    assert continued.unknowns["rate"] == pytest.approx(model.unknowns["rate"], rel=0.01)
    assert continued.predict(axes={"t": TIMES}) == pytest.approx(expected, rel=0.01)
    assert equation.rate.item() == pytest.approx(3e-6)
    torch.testing.assert_close(model.operator.state_dict(), weights)


def test_masked_channels_and_zero_weights_are_ignored():
    values = np.ma.masked_all((1, len(TIMES), 2))
    values[0, :, 1] = 50 - compute_exact(TIMES, TRUE_RATE)
    values[0, 5, 1] = 1000
    weights = np.where(np.arange(len(TIMES)) == 5, 0, 1.0)
    data = mfop.Fields([[0.0]], values, points=TIMES[:, None], weights=weights)
    model = mfop.fit_physics(Reaction(), data=data, method=RECIPE, steps=200)
    assert model.unknowns["rate"] == pytest.approx(TRUE_RATE, rel=0.005)


def test_unknowns_that_the_data_cannot_separate_have_infinite_intervals():
    class Product(Decay):
        factor = nn.Parameter(torch.tensor(1.0))

        def residual(self, inputs, s):
            return s.d("t") + self.factor * self.rate * s.value

    model = mfop.fit_physics(Product(), data=DATA, method=RECIPE, steps=20)
    assert model.unknown_intervals["factor"].tolist() == [-np.inf, np.inf]


def test_a_parameter_inside_a_container_is_refused():
    equation = Decay()
    equation.rates = {"first": nn.Parameter(torch.tensor(1.0))}
    with pytest.raises(ValueError, match="inside 'rates'"):
        mfop.fit_physics(equation, data=DATA, steps=1)
