"""The model that `fit_physics` returns."""

import importlib
import inspect
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from mfop.data.arrays import Array, validate_feature_matrix
from mfop.models.blocks import evaluate_in_blocks
from mfop.models.contract import Model
from mfop.models.exporting import copy_for_inference, export_function
from mfop.models.physics.domain import Axes, Domain, InputSupport, create_query
from mfop.models.physics.operator import PhysicalOperator
from mfop.models.physics.terms import TermEvaluator
from mfop.models.physics.unknowns import assign_unknowns
from mfop.training.devices import disable_autocast
from mfop.training.equation import Equation, SolutionFunction

# Cases × points per block, so that the activations stay in the CPU's cache.
_BLOCK_PAIRS = {torch.float32: 8192, torch.float64: 2048}
_BLOCK_CASES = 32
_BUILT_IN_MODULES = ("mfop.equations.problems", "mfop.equations.reaction")


@dataclass(eq=False, repr=False)
class PhysicsModel(Model):
    """A solution operator. `losses` has the "residual" and "conditions" loss at each step.

    `validation` has the RMS of each residual, and under "conditions" that of each condition. They
    measure how well the equation is satisfied, and are not errors of the solution. If the
    equation was not solved, its first entry is "failure", which says why.

    `unknowns` has the fitted value of each `nn.Parameter` of the equation, by name, and
    `unknown_intervals` has its 95% confidence interval, as (2, ...).
    """

    type_tag = "PhysicsModel"
    operator: PhysicalOperator
    domain: Domain
    losses: dict[str, Array]
    equation_name: str | None  # what a file holds in place of `equation`
    input_support: InputSupport | None = None  # None: `predict` accepts any inputs
    is_single_problem: bool = False
    unknowns: dict[str, Array] = field(default_factory=dict)
    unknown_intervals: dict[str, Array] = field(default_factory=dict)
    equation: Equation | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        if self.equation_name is not None:
            self.equation = restore_equation(self.equation_name)
        if self.equation is not None:
            self.equation = assign_unknowns(self.equation, self.unknowns)

    def describe(self) -> str:
        operator = self.operator
        description = (
            f"{operator.layout.kind} network, inputs: {operator.feature_count}, "
            f"coordinates: {tuple(self.domain)}, channels: {operator.channel_count}"
        )
        for name, value in self.unknowns.items():
            description += f", {name}: {np.array2string(value, formatter={'all': '{:.4g}'.format})}"
        if self.validation is not None and "failure" in self.validation:
            return f'NOT SOLVED, see validation["failure"]; {description}'
        return description

    def record_failure(self, cause: str) -> None:
        """Make `cause` the first entry of `validation`, and so the start of the `repr`."""
        self.validation = {"failure": cause, **(self.validation or {})}

    def predict(
        self,
        inputs: ArrayLike | None = None,
        points: ArrayLike | None = None,
        *,
        axes: Axes | None = None,
        return_std: bool = False,
    ) -> Array:
        """Evaluate the solution for each case, at `points` or on the grid of `axes`.

        Parameters
        ----------
        inputs : array_like, shape (cases, features)
            As from the equation's `sample`. The network runs in float64, or in float32 if these
            are float32. DataFrames, here and in `points`, are matched by column name. For a
            single problem, leave them out: the result then has no axis of cases.
        points : array_like, optional
            (points, dim) or (cases, points, dim), with columns in the domain's order.
        axes : mapping of str to array_like, optional
            The values of each coordinate of a grid, in place of `points`.
        return_std : bool, default False
            Must be False, as this model has no error bars.

        Returns
        -------
        ndarray
            `(cases, points)` or `(cases, *axes)`, with a last axis if there are several channels.

        Raises
        ------
        ValueError
            If a shape is wrong, a point is outside the domain, the inputs are unlike those of
            `sample`, or `return_std` is true.

        Examples
        --------
        >>> model = mfop.fit_physics(mfop.equations.Euler(), steps=1)  # untrained, so it warns
        >>> model.predict([[2.0], [3.0]], points=[[0.5, 1.0]]).shape
        (2, 1, 3)
        """
        if return_std:
            raise ValueError(
                "fit_physics has no error bars, so return_std must be False; the default methods "
                'of fit_operator ("blend") and fit_table ("kriging") have them. Check this model '
                "with model.residual or model.validation."
            )
        if inputs is not None:
            rows = self.validate_inputs(inputs, "inputs", self.operator.feature_count)
            if self.input_support is not None:
                self.input_support.check_inputs(rows, self.input_names)
        return self._evaluate_blocks(_evaluate_values, inputs, points, axes)

    def residual(
        self,
        inputs: ArrayLike | None = None,
        points: ArrayLike | None = None,
        *,
        axes: Axes | None = None,
        equation: Equation | None = None,
    ) -> Array:
        """Evaluate the equation's residual, in its own units.

        Parameters
        ----------
        inputs : array_like, shape (cases, features)
            Any inputs, even those that `predict` refuses.
        points, axes : optional
            As for `predict`.
        equation : Equation, optional
            By default the model's own. A file holds no code, so a loaded model needs this, unless
            the class's module was imported before the load and its instance had no attributes.

        Returns
        -------
        ndarray
            `(cases, points)` or `(cases, *axes)`, with a last axis for a system of equations.

        Raises
        ------
        ValueError
            If a shape is wrong, a point is outside the domain, or the equation is missing or has
            other coordinates.

        Examples
        --------
        >>> model = mfop.fit_physics(mfop.equations.Euler(), steps=1)  # untrained, so it warns
        >>> model.residual([[2.0]], axes={"x": [0.25, 0.75], "t": [1.0]}).shape
        (1, 2, 1, 3)
        """
        if equation is None:
            equation = self.equation
        if equation is None:
            raise ValueError(
                "Expected an equation, got a loaded model that cannot restore its own. "
                "Pass it: model.residual(inputs, points, equation=YourEquation(...))."
            )
        terms = TermEvaluator(assign_unknowns(equation, self.unknowns))
        if terms.coordinate_names != list(self.domain):
            raise ValueError(
                f"Expected an equation in {list(self.domain)}, got {terms.coordinate_names}."
            )

        def evaluate_terms(solution: SolutionFunction, inputs: Tensor, points: Tensor) -> Tensor:
            return terms.evaluate_residuals(solution, inputs, points).movedim(0, -1)

        return self._evaluate_blocks(evaluate_terms, inputs, points, axes)

    def export(
        self, points: ArrayLike | None = None, *, axes: Axes | None = None
    ) -> "torch.export.ExportedProgram":
        """Export `predict` at fixed points as a program that runs without mfop.

        Parameters
        ----------
        points : array_like, shape (points, dim), optional
            The points, which all cases share.
        axes : mapping of str to array_like, optional
            The values of each coordinate of a grid, in place of `points`.

        Returns
        -------
        torch.export.ExportedProgram
            For `torch.export.save`. It takes float64 inputs (cases, features) in your units, for
            any number of cases, and autograd can differentiate it with respect to them.

        Raises
        ------
        ValueError
            If a shape is wrong, or a point is outside the domain.

        Examples
        --------
        >>> model = mfop.fit_physics(mfop.equations.Euler(), steps=1)  # untrained, so it warns
        >>> program = model.export(points=[[0.5, 1.0]])
        >>> program.module()(torch.tensor([[2.0], [3.0]], dtype=torch.float64)).shape
        torch.Size([2, 1, 3])
        """
        query = create_query(self.domain, points, axes, 1)
        fixed_points = torch.tensor(query.points)
        operator = self._float64_operator

        def predict_tensor(inputs: Tensor) -> Tensor:
            return operator(inputs, fixed_points).unflatten(1, query.shape).squeeze(-1)

        return export_function(predict_tensor, operator.feature_count, torch.device("cpu"))

    @cached_property
    def _float64_operator(self) -> PhysicalOperator:
        return copy_for_inference(self.operator, torch.float64)

    @disable_autocast()
    def _evaluate_blocks(
        self,
        function: Callable[[SolutionFunction, Tensor, Tensor], Tensor],
        inputs: ArrayLike | None,
        points: ArrayLike | None,
        axes: Axes | None,
    ) -> Array:
        """Evaluate `function(solution, inputs, points)`, which returns (cases, points, outputs)."""
        if inputs is None and self.is_single_problem:
            return self._evaluate_blocks(function, np.zeros((1, 1)), points, axes)[0]
        if inputs is None:
            raise ValueError("Expected inputs (cases, features), as the equation has sample().")
        feature_count = self.operator.feature_count
        rows = validate_feature_matrix(inputs, "inputs", feature_count, self.input_names)
        query = create_query(self.domain, points, axes, len(rows))
        is_float32 = np.asarray(inputs).dtype == np.float32
        operator = self.operator if is_float32 else self._float64_operator
        pair_count = _BLOCK_PAIRS[next(operator.parameters()).dtype]

        @torch.inference_mode()
        def evaluate_cases(cases: slice) -> Array:
            case_inputs = torch.from_numpy(rows[cases].copy())
            case_points = query.points if len(query.points) == 1 else query.points[cases]
            solution = operator.bind_inputs(case_inputs)

            def evaluate_points(block: slice) -> Array:
                block_points = torch.from_numpy(case_points[:, block].copy())
                return function(solution, case_inputs, block_points).numpy().swapaxes(0, 1)

            block_size = pair_count // len(case_inputs)
            values = evaluate_in_blocks(evaluate_points, [case_points.shape[1]], [block_size])
            return values.swapaxes(0, 1)

        values = evaluate_in_blocks(evaluate_cases, [len(rows)], [_BLOCK_CASES])
        values = values.reshape(len(rows), *query.shape, -1)
        return values[..., 0] if values.shape[-1] == 1 else values


def _evaluate_values(solution: SolutionFunction, inputs: Tensor, points: Tensor) -> Tensor:
    return solution(points, set())[()]


def get_equation_name(equation: Equation, unknown_names: Iterable[str] = ()) -> str | None:
    """The qualified name of the class, or None if the instance has other state than unknowns."""
    state = equation.__getstate__() or {}
    if not isinstance(state, dict) or not set(state) <= set(unknown_names):
        return None
    return f"{type(equation).__module__}.{type(equation).__qualname__}"


def restore_equation(name: str) -> Equation | None:
    """An instance of the class `name`, if its module is built in or is already imported.

    A file can neither import another module nor run any of the class's code.
    """
    parts = name.split(".")
    for part_count in reversed(range(1, len(parts))):
        module_name = ".".join(parts[:part_count])
        if module_name in _BUILT_IN_MODULES:
            importlib.import_module(module_name)
        value: Any = sys.modules.get(module_name)
        for attribute in parts[part_count:]:
            # Unlike getattr, this does not trigger a module's lazy imports.
            value = inspect.getattr_static(value, attribute, None)
        if inspect.isclass(value) and issubclass(value, Equation) and not inspect.isabstract(value):
            return object.__new__(value)
    return None
