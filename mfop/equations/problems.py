"""The paper's three problems. Training never calls `exact`, which is for scoring only."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from mfop.equations.functions import gaussian_field, interpolate
from mfop.training.equation import Equation, Solution


class Advection(Equation):
    """s_t + u(x) s_x = 0, with s(x, 0) = sin(πx) and s(0, t) = sin(πt/2).

    The input is the speed u = v - min v + 1 at 100 equispaced sensors, for a Gaussian field v.

    Examples
    --------
    >>> equation = mfop.equations.Advection()
    >>> equation.exact(np.ones((1, 100)), np.array([[0.75, 0.25]])).round(3)  # u = 1, at (x, t)
    array([[1.]])
    """

    domain = {"x": (0.0, 1.0), "t": (0.0, 1.0)}

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        field = gaussian_field(count, rng)
        return field - field.min(axis=1, keepdims=True) + 1

    def residual(self, inputs: Tensor, s: Solution) -> Tensor:
        return s.d("t") + interpolate(inputs, s["x"]) * s.d("x")

    def conditions(self, inputs: Tensor, at: Callable[..., Solution]) -> dict[str, Tensor]:
        initial, inflow = at(t=0), at(x=0)
        return {
            "initial": initial.value - torch.sin(torch.pi * initial["x"]),
            "inflow": inflow.value - torch.sin(torch.pi / 2 * inflow["t"]),
        }

    def exact(self, inputs: np.ndarray, points: np.ndarray) -> np.ndarray:
        """(cases, points), by characteristics, from the travel time τ(x) = ∫ dξ / u."""
        x, t = points.T
        refinement = 40  # quadrature cells between adjacent sensors
        nodes = np.linspace(0, 1, refinement * (inputs.shape[1] - 1) + 1)
        solutions = []
        for speed in inputs:
            slowness = 1 / np.interp((nodes[1:] + nodes[:-1]) / 2, nodes[::refinement], speed)
            travel_times = np.append(0, np.cumsum(slowness * np.diff(nodes)))
            # A characteristic starts at the inflow if this time is positive, and else at t = 0.
            inflow_time = t - np.interp(x, nodes, travel_times)
            initial_x = np.interp(-inflow_time, travel_times, nodes)
            solutions.append(np.sin(np.pi * np.where(inflow_time >= 0, inflow_time / 2, initial_x)))
        return np.array(solutions)


class Euler(Equation):
    """Mass, momentum and energy of an ideal gas, in conservative form, for (ρ, u, p).

    The input is a in [1.2, 5.4]. The gas starts as (a, 0.1, 1) left of x = 0.5 and as
    (1, 0.1, 1) right of it, and both ends keep those states.

    Examples
    --------
    >>> equation = mfop.equations.Euler()
    >>> equation.exact(np.array([[3.0]]), np.array([[0.55, 1.0]]))  # a = 3, at (x, t)
    array([[[3. , 0.1, 1. ]]])
    """

    domain = {"x": (0.0, 1.0), "t": (0.0, 2.0)}
    channels = 3
    gamma = 1.4

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform(1.2, 5.4, (count, 1))

    def residual(self, inputs: Tensor, s: Solution) -> list[Tensor]:
        rho, u, p = s.value
        rho_t, u_t, p_t = s.d("t")
        rho_x, u_x, p_x = s.d("x")
        energy = p / (self.gamma - 1) + rho * u**2 / 2
        energy_t = p_t / (self.gamma - 1) + rho_t * u**2 / 2 + rho * u * u_t
        energy_x = p_x / (self.gamma - 1) + rho_x * u**2 / 2 + rho * u * u_x
        return [
            rho_t + rho_x * u + rho * u_x,
            rho_t * u + rho * u_t + rho_x * u**2 + 2 * rho * u * u_x + p_x,
            energy_t + u_x * (energy + p) + u * (energy_x + p_x),
        ]

    def conditions(self, inputs: Tensor, at: Callable[..., Solution]) -> dict[str, Tensor]:
        def compute_mismatch(s: Solution) -> Tensor:
            rho, u, p = s.value
            return torch.stack([rho - torch.where(s["x"] < 0.5, inputs, 1), u - 0.1, p - 1])

        boundaries = {"initial": at(t=0), "left": at(x=0), "right": at(x=1)}
        return {name: compute_mismatch(s) for name, s in boundaries.items()}

    def exact(self, inputs: np.ndarray, points: np.ndarray) -> np.ndarray:
        """(cases, points, 3): the contact discontinuity moves at the gas velocity."""
        rho = np.where(points[:, 0] < 0.5 + 0.1 * points[:, 1], inputs, 1.0)
        return np.stack([rho, np.full_like(rho, 0.1), np.ones_like(rho)], axis=-1)


class Eikonal(Equation):
    """`|∇s| = 1`, with s = 0 on a circle about the origin, positive inside and negative outside.

    The input is 100 points of the circle, as x1, y1, x2, y2, ...; its radius is uniform on (0, 1).

    Examples
    --------
    >>> equation = mfop.equations.Eikonal()
    >>> circle = equation.create_circle_inputs(np.array([0.5]))
    >>> equation.exact(circle, np.array([[0.0, 0.0], [1.0, 0.0]]))
    array([[ 0.5, -0.5]])
    """

    domain = {"x": (-1.0, 1.0), "y": (-1.0, 1.0)}

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.create_circle_inputs(rng.uniform(0, 1, count))

    @staticmethod
    def create_circle_inputs(radii: np.ndarray) -> np.ndarray:
        """The inputs (cases, 200) for these radii."""
        angle = np.linspace(0, 2 * np.pi, 100)
        return np.outer(radii, np.stack([np.cos(angle), np.sin(angle)], axis=1))

    def residual(self, inputs: Tensor, s: Solution) -> Tensor:
        return s.d("x") ** 2 + s.d("y") ** 2 - 1

    def conditions(self, inputs: Tensor, at: Callable[..., Solution]) -> dict[str, Tensor]:
        # -s, ±|s| and any folded profile solve the equation too. For a convex curve, the only
        # concave solution is the signed distance, so no chord may lie above s.
        ends = at()
        middle = at(**{name: (ends[name] + ends[name].roll(1, 1)) / 2 for name in self.domain})
        return {
            "curve": at(x=inputs[:, 0::2], y=inputs[:, 1::2]).value,
            "concave": ((ends.value + ends.value.roll(1, 1)) / 2 - middle.value).relu(),
        }

    def exact(self, inputs: np.ndarray, points: np.ndarray) -> np.ndarray:
        """(cases, points): the signed distance to the circle."""
        return np.hypot(inputs[:, :1], inputs[:, 1:2]) - np.hypot(*points.T)
