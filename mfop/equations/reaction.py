"""Diffusion-reaction with a random source: the example of a user-defined equation."""

from collections.abc import Callable

import numpy as np
from scipy.integrate import solve_ivp
from scipy.interpolate import RegularGridInterpolator
from torch import Tensor

from mfop.equations.functions import gaussian_field, interpolate
from mfop.training.equation import Equation, Solution


class DiffusionReaction(Equation):
    """s_t = D s_xx + k s² + f(x), with s = 0 at t = 0 and at both boundaries."""

    domain = {"x": (0.0, 1.0), "t": (0.0, 1.0)}
    diffusivity = 0.01
    rate = 0.01

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return gaussian_field(count, rng)  # f at 100 equispaced sensors, one row per case

    def residual(self, inputs: Tensor, s: Solution) -> Tensor:
        source = interpolate(inputs, s["x"])
        return s.d("t") - self.diffusivity * s.d("x", "x") - self.rate * s.value**2 - source

    def conditions(self, inputs: Tensor, at: Callable[..., Solution]) -> dict[str, Tensor]:
        return {"initial": at(t=0).value, "left": at(x=0).value, "right": at(x=1).value}


def solve_reaction(
    equation: DiffusionReaction, sources: np.ndarray, points: np.ndarray, cells: int = 297
) -> np.ndarray:
    """(cases, points), by central differences on `cells` and adaptive Runge-Kutta steps."""
    x, t = np.linspace(0, 1, cells + 1), np.linspace(0, 1, 100)
    sensors = np.linspace(0, 1, len(sources[0]))
    source = np.array([np.interp(x, sensors, values) for values in sources]).T

    def compute_time_derivative(_: float, state: np.ndarray) -> np.ndarray:
        s = state.reshape(source.shape)
        interior = (equation.rate * s**2 + source)[1:-1]
        interior += equation.diffusivity * cells**2 * np.diff(s, 2, axis=0)
        return np.pad(interior, [(1, 1), (0, 0)]).ravel()

    initial = np.zeros(source.size)
    states = solve_ivp(compute_time_derivative, (0, 1), initial, "RK23", t, rtol=1e-6, atol=1e-8).y
    values = states.reshape(*source.shape, len(t)).swapaxes(1, 2)
    return RegularGridInterpolator((x, t), values)(points).T
