"""Equations that several test modules use."""

import numpy as np

import mfop
from mfop.equations import Advection


class Rod(mfop.Equation):
    """T'' = -q between two walls, in any units of length and temperature."""

    def __init__(self, length=1.0, wall=0.0, rise=1.0):
        self.domain = {"x": (0, length)}
        self.length = length
        self.wall = wall
        self.rise = rise

    def sample(self, count, rng):
        return rng.uniform(4, 8, count) * self.rise / self.length**2

    def residual(self, inputs, s):
        return s.d("x", "x") + inputs

    def conditions(self, inputs, at):
        return {"left": at(x=0).value - self.wall, "right": at(x=self.length).value - self.wall}

    def compute_error(self, model, inputs):
        x = np.linspace(0, self.length, 21)
        rise = np.outer(inputs, x * (self.length - x) / 2)
        return np.linalg.norm(model.predict(inputs, x) - self.wall - rise) / np.linalg.norm(rise)


def create_variant(**members):
    """An instance of a subclass of `Advection` that overrides `members`."""
    return type("Variant", (Advection,), members)()


def create_equation(domain, input_range, residual, conditions, **members):
    """An equation of one uniform input: `residual(inputs, s)` and `conditions(inputs, at)`."""
    members |= {
        "domain": domain,
        "sample": lambda _, count, rng: rng.uniform(*input_range, (count, 1)),
        "residual": staticmethod(residual),
        "conditions": staticmethod(conditions),
    }
    return type("Example", (mfop.Equation,), members)()
