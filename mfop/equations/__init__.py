"""The multi-step paper's problems, and helpers for defining other equations."""

from mfop.equations.functions import gaussian_field, interpolate
from mfop.equations.problems import Advection, Eikonal, Euler
from mfop.training.equation import Equation, Solution

__all__ = [
    "Advection",
    "Eikonal",
    "Equation",
    "Euler",
    "Solution",
    "gaussian_field",
    "interpolate",
]
