"""A user's own classes, which the format 1 fixtures refer to by module name and class name."""

from dataclasses import dataclass

import mfop
from mfop import study


class Decay(mfop.Equation):
    """s_t + k s = 0 with s(0) = 1. Instances have no attributes, so `mfop.load` restores them."""

    domain = {"t": (0.0, 2.0)}

    def sample(self, count, rng):
        return rng.uniform(0.5, 1.5, (count, 1))

    def residual(self, inputs, s):
        return s.d("t") + inputs[:, :1] * s.value

    def conditions(self, inputs, at):
        return {"initial": at(t=0).value - 1}


class Conduction(mfop.Equation):
    """k s_xx + q = 0 with s = 300 at both ends. A format 1 file omits `conductivity` (k)."""

    domain = {"x": (0.0, 0.5)}

    def __init__(self, conductivity):
        self.conductivity = conductivity

    def sample(self, count, rng):
        return rng.uniform(1000, 2000, (count, 1))

    def residual(self, inputs, s):
        return self.conductivity * s.d("x", "x") + inputs[:, :1]

    def conditions(self, inputs, at):
        return {"left": at(x=0).value - 300, "right": at(x=0.5).value - 300}


@dataclass(frozen=True)
class DecayExperiment:
    """An experiment with one required field and one defaulted field."""

    steps: int
    method: str = "modulated"

    def run(self, seed):
        model = mfop.fit_physics(Decay(), method=self.method, steps=self.steps, seed=seed)
        initial_value = model.predict([[1.0]], points=[[0.0]]).item()
        return study.Outcome({"initial_error": abs(initial_value - 1)}, model.histories)
