"""Inverse problems: the `nn.Parameter` attributes of an equation are trained with the network."""

import copy
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from scipy.special import stdtrit
from torch import Tensor, nn

from mfop.data.arrays import Array
from mfop.training.equation import Equation

CONFIDENCE = 0.95
_LINEAR_FRACTION = 0.1  # of a first guess. Above it an unknown changes by factors.
_DIFFERENCE_STEP = 1e-2
_MAX_ITERATIONS = 6
_CONTAINERS = (list, tuple, nn.ParameterList)


class Unknowns:
    """A copy of `equation` whose unknowns are `scale * sinh(variable)`.

    So a step of a variable is a relative change in any units, and an unknown can change its sign.
    `initial_values` replace the equation's first guesses.
    """

    def __init__(self, equation: Equation, initial_values: Mapping[str, Array]) -> None:
        self.scales: dict[str, Tensor] = {}
        self.variables: dict[str, Tensor] = {}
        for name, parameter in _find_parameters(equation).items():
            guess = torch.as_tensor(initial_values.get(name, parameter.detach())).double()
            self.scales[name] = torch.where(guess != 0, _LINEAR_FRACTION * guess.abs(), 1)
            self.variables[name] = (guess / self.scales[name]).asinh().requires_grad_()
        self.equation = copy.copy(equation) if self.variables else equation
        with torch.no_grad():
            self.update_equation()

    def __len__(self) -> int:
        return sum(variable.numel() for variable in self.variables.values())

    def update_equation(self) -> None:
        """Set the equation's attributes from the variables."""
        for name, variable in self.variables.items():
            vars(self.equation)[name] = self.scales[name] * variable.sinh()

    def get_values(self) -> dict[str, Array]:
        return {name: getattr(self.equation, name).detach().numpy() for name in self.variables}

    @torch.no_grad()
    def refine_values(self, compute_errors: Callable[[], Tensor]) -> dict[str, Array]:
        """Fit the unknowns to the data by Gauss-Newton, and return intervals (2, ...) by name.

        `compute_errors` solves the equation at the current values, and subtracts the observations.
        Training minimizes a sum of losses, so it gives up a little of the equation to fit noise.
        This fit does not. The intervals are Student's, for independent noise of one variance.
        """
        estimate = nn.utils.parameters_to_vector(self.variables.values())
        for _ in range(_MAX_ITERATIONS):
            step, half_widths = self._compute_step(compute_errors, estimate)
            estimate = estimate - step.clamp(-1, 1)
            if step.abs().max() < _DIFFERENCE_STEP:
                break
        else:  # not converged
            half_widths = torch.full_like(estimate, torch.inf)

        self._set_variables(estimate - half_widths)
        lower = self.get_values()
        self._set_variables(estimate + half_widths)
        upper = self.get_values()
        self._set_variables(estimate)
        return {name: np.stack([lower[name], upper[name]]) for name in lower}

    def _compute_step(
        self, compute_errors: Callable[[], Tensor], vector: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The step to subtract from `vector`, and the half-width of each variable's interval."""
        self._set_variables(vector)
        errors = compute_errors()
        columns = []
        for direction in torch.eye(len(vector)):
            self._set_variables(vector + _DIFFERENCE_STEP * direction)
            columns.append((compute_errors() - errors) / _DIFFERENCE_STEP)
        jacobian = torch.stack(columns, 1)

        degrees_of_freedom = len(errors) - len(vector)
        rank = torch.linalg.matrix_rank(jacobian, atol=1e-6, rtol=1e-3)
        if degrees_of_freedom < 1 or rank < len(vector):  # the data do not determine them
            return torch.zeros_like(vector), torch.full_like(vector, torch.inf)
        inverse = torch.linalg.pinv(jacobian)
        step = inverse @ errors
        noise_std = (errors - jacobian @ step).norm() / degrees_of_freedom**0.5
        quantile = stdtrit(degrees_of_freedom, (1 + CONFIDENCE) / 2)
        return step, quantile * noise_std * inverse.norm(dim=1)

    def _set_variables(self, vector: Tensor) -> None:
        nn.utils.vector_to_parameters(vector, self.variables.values())
        self.update_equation()


def assign_unknowns(equation: Equation, values: Mapping[str, Array]) -> Equation:
    """A copy of `equation` with `values` as its parameters, or itself if there are none."""
    if not values:
        return equation
    fitted = copy.copy(equation)
    vars(fitted).update({name: nn.Parameter(torch.tensor(value)) for name, value in values.items()})
    return fitted


def _find_parameters(equation: Equation) -> dict[str, nn.Parameter]:
    # Static lookup evaluates no property. A module keeps its parameters in a registry.
    attributes: dict[str, Any] = {}
    if isinstance(equation, nn.Module):
        attributes |= dict(equation.named_parameters(recurse=False))
    attributes |= dict(inspect.getmembers_static(equation))
    attributes.pop("_parameters", None)
    for name, value in attributes.items():
        items = list(value.values()) if isinstance(value, dict | nn.ParameterDict) else value
        if isinstance(items, _CONTAINERS) and any(map(_is_unknown, items)):
            raise ValueError(
                f"Expected each nn.Parameter to be an attribute of the equation, got one inside "
                f"{name!r}. Give each its own attribute, or use one parameter of several elements."
            )
    return {name: value for name, value in attributes.items() if _is_unknown(value)}


def _is_unknown(value: object) -> bool:
    return isinstance(value, nn.Parameter) and value.requires_grad
