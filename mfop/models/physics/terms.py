"""The only calls into the user's equation, with checks on what it returns."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mfop.data.arrays import Array, get_column_names, validate_feature_matrix, validate_integer
from mfop.models.physics.domain import check_inside_domain, validate_domain
from mfop.training.equation import Equation, Order, Solution, SolutionFunction, get_axis_index

FINITE_TERMS_REMEDY = (
    "The residual and conditions must be finite for any candidate, so clamp the argument of a root "
    "or a logarithm, and any divisor."
)


class TermEvaluator:
    """Evaluates an equation's terms, its residuals and conditions, on a candidate solution."""

    def __init__(self, equation: Equation) -> None:
        if not isinstance(equation, Equation):
            raise ValueError(
                f"Expected an instance of a subclass of mfop.Equation, got {equation!r}. Pass one "
                "such as mfop.equations.Advection(), with the parentheses."
            )
        self.equation = equation
        self.domain = validate_domain(getattr(equation, "domain", None))
        self.coordinate_names = list(self.domain)
        self.bounds = torch.tensor(list(self.domain.values()), dtype=torch.float64).T  # (2, dim)
        self.channel_count = validate_integer(equation.channels, "channels")
        self.periodic_indices = _get_periodic_indices(equation, self.coordinate_names)
        self.is_single_problem = type(equation).sample is Equation.sample
        self.input_names: tuple[str, ...] | None = None  # set if `sample` returns a DataFrame
        # The derivatives requested so far by `residual`, and by each successive call of `at`.
        self._residual_orders: set[Order] = set()
        self._condition_orders: list[set[Order]] = []

    def get_highest_order(self) -> int:
        """Of the derivatives that the residual has requested so far."""
        return max(map(len, self._residual_orders), default=0)

    def sample_inputs(self, count: int, rng: np.random.Generator) -> Array:
        sample = self.equation.sample(count, rng)
        if self.input_names is None:
            self.input_names = get_column_names(sample)
        inputs = validate_feature_matrix(sample, "the result of sample()", None, self.input_names)
        if len(inputs) != count:
            raise ValueError(
                f"Expected sample() to return the shape (count, features) with count = {count}, "
                f"got {inputs.shape}. Give each case one row."
            )
        return inputs.copy()

    def evaluate_residuals(
        self, candidate: SolutionFunction, inputs: Tensor, points: Tensor
    ) -> Tensor:
        """The residuals at points (cases or 1, points, dim), as (equations, cases, points)."""
        solution = Solution(candidate, self.coordinate_names, points, self._residual_orders)
        result = self.equation.residual(inputs, solution)
        shape = (len(inputs), points.shape[1])
        is_stacked = isinstance(result, Tensor) and result.shape == (self.channel_count, *shape)
        residuals: list[Any] = [result]
        if is_stacked or (isinstance(result, list | tuple) and len(result) > 0):
            residuals = list(result)
        for residual in residuals:
            if not isinstance(residual, Tensor) or residual.shape != shape:
                raise ValueError(
                    f"Expected residual() to return a tensor of shape (cases, points) = {shape}, "
                    f"or a list of them, got {_describe_value(residual)}. Keep one value for each "
                    "case and point; a parameter broadcasts as inputs[:, :1]."
                )
        return torch.stack(residuals)

    def evaluate_conditions(
        self, candidate: SolutionFunction, inputs: Tensor, points: Tensor
    ) -> dict[str, Tensor]:
        """Each condition as (rows, cases, points). `points` supplies the unfixed coordinates."""
        point_counts: list[int] = []

        def get_solution_at(**fixed: Tensor | float) -> Solution:
            fixed_points = self._fix_coordinates(points, fixed, len(inputs))
            call_index = len(point_counts)
            point_counts.append(fixed_points.shape[1])
            if call_index == len(self._condition_orders):  # the first evaluation of this call
                check_inside_domain(fixed_points.detach().numpy(), self.domain, "points for at()")
                self._condition_orders.append(set())
            orders = self._condition_orders[call_index]
            return Solution(candidate, self.coordinate_names, fixed_points, orders)

        conditions = self.equation.conditions(inputs, get_solution_at)
        if not isinstance(conditions, Mapping):
            raise ValueError(
                f"Expected conditions() to return a dict, got {_describe_value(conditions)}. Name "
                'each one, as in {"initial": at(t=0).value}.'
            )
        shapes = [(len(inputs), count) for count in sorted({1, *point_counts})]
        for name, term in conditions.items():
            shape = term.shape if isinstance(term, Tensor) else ()
            row_count = math.prod(shape[:-2])
            if shape[-2:] not in shapes or len(shape) > 3 or row_count > self.channel_count:
                raise ValueError(
                    f"Expected condition {name!r} to be a tensor of shape (cases, points) = "
                    f"{shapes[-1]}, got {_describe_value(term)}. Keep one value for each case "
                    "and point."
                )
        return {name: term.reshape(-1, *term.shape[-2:]) for name, term in conditions.items()}

    def check_finite(self, candidate: SolutionFunction, inputs: Tensor, points: Tensor) -> None:
        """Raise a `ValueError` that names the first term with a NaN or an infinity."""
        terms = {"residual()": self.evaluate_residuals(candidate, inputs, points)}
        for name, rows in self.evaluate_conditions(candidate, inputs, points).items():
            terms[f"the condition {name!r}"] = rows
        for name, rows in terms.items():
            if not rows.isfinite().all():
                raise ValueError(
                    f"Expected {name} to be finite for the untrained network, got "
                    f"{rows[~rows.isfinite()][0]:g}. {FINITE_TERMS_REMEDY}"
                )

    def _fix_coordinates(
        self, points: Tensor, fixed: Mapping[str, Tensor | float], case_count: int
    ) -> Tensor:
        """Replace the columns of `points` that `fixed` names."""
        names = self.coordinate_names
        columns = list(points.unbind(-1))
        for name, value in fixed.items():
            if isinstance(value, int | float):  # a CUDA graph cannot copy it from the host
                column = points.new_full((), value)
            else:
                column = torch.as_tensor(value, dtype=points.dtype, device=points.device)
            columns[get_axis_index(name, names)] = torch.atleast_2d(column)
        shapes = [tuple(column.shape) for column in columns]
        point_count = max(shape[-1] for shape in shapes)
        valid_shapes = {(1, 1), (1, point_count), (case_count, 1), (case_count, point_count)}
        if not valid_shapes.issuperset(shapes):
            raise ValueError(
                "Expected at() to get numbers, or tensors of one shape (cases or 1, points), "
                f"got {dict(zip(names, shapes, strict=True))} for {case_count} cases. "
                'Give every coordinate, or derive them from random ones such as at()["x"].'
            )
        return torch.stack(torch.broadcast_tensors(*columns), -1)


def _get_periodic_indices(equation: Equation, coordinate_names: list[str]) -> tuple[int, ...]:
    names = equation.periodic_axes
    if isinstance(names, str) or not set(names) <= set(coordinate_names):
        raise ValueError(
            f"Expected periodic_axes to be a tuple of the coordinates {coordinate_names}, got "
            f'{names!r}. Write one name as ("x",).'
        )
    return tuple(index for index, name in enumerate(coordinate_names) if name in names)


def _describe_value(value: object) -> str:
    return f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
