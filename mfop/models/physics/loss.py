"""The physics-informed loss (Eqs. 11-13), with any data, and its minimization."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mfop.data.arrays import Array
from mfop.models.physics.collocation import Collocation
from mfop.models.physics.conditions import truncate_time
from mfop.models.physics.observations import Observations
from mfop.models.physics.operator import PhysicalOperator
from mfop.models.physics.recipe import PhysicsRecipe
from mfop.models.physics.terms import FINITE_TERMS_REMEDY, TermEvaluator
from mfop.models.physics.unknowns import Unknowns
from mfop.training.callbacks import Callbacks
from mfop.training.devices import move_to_device
from mfop.training.loop import Budget, History, Step, train
from mfop.training.optimisers import Lbfgs

_MARCH_START = 0.05  # the fraction of the range of `t` at the first step


class CollocationBatch(NamedTuple):
    """One step's inputs (cases, features), and the points (1, points, dim) that they share."""

    inputs: Tensor
    interior_points: Tensor
    boundary_points: Tensor


@dataclass(eq=False)
class PhysicsLoss:
    """`loss(step)` for `train`. Its value is the weighted mean square; see `recipe.relative`.

    `term_scales` divides each residual, and then each row of each condition. `fixed_inputs` is the
    training set, or None for new inputs at each step. `condition_times` has the times at which
    conditions are given, as fractions of the range of `t`.
    """

    terms: TermEvaluator
    operator: PhysicalOperator
    recipe: PhysicsRecipe
    term_scales: Tensor
    fixed_inputs: Array | None
    observations: Sequence[Observations]
    condition_times: Sequence[float]
    seed: int
    unknowns: Unknowns | None = None

    def __post_init__(self) -> None:
        recipe, dimension_count = self.recipe, len(self.terms.coordinate_names)
        default_case_count = min(4 * self.operator.mode_count, 16)
        if dimension_count == 1:
            default_case_count *= 2
        if self.terms.is_single_problem:
            default_case_count = 1
        self.case_count = recipe.cases or default_case_count
        interior_count = max(recipe.pairs // self.case_count, 2)
        boundary_count = recipe.edge_points or interior_count // 2
        self.interior = Collocation(interior_count, dimension_count, recipe.adaptive)
        self.boundary = Collocation(boundary_count, dimension_count, recipe.adaptive)
        self.residual_losses: list[float] = []
        self.condition_losses: list[float] = []
        # A condition on the user's own points may have `boundary_count` of them by coincidence.
        # It is recognized by keeping its point count when the number of random points changes.
        rng = np.random.default_rng(self.seed)
        inputs = torch.from_numpy(self.terms.sample_inputs(self.case_count, rng))
        points = self.terms.bounds.mean(0).expand(1, boundary_count + 1, -1)
        probed = self.terms.evaluate_conditions(self.operator.bind_inputs(inputs), inputs, points)
        self._probed_point_counts = {name: rows.shape[2] for name, rows in probed.items()}

    def __call__(self, step: Step) -> Tensor:
        rng = np.random.default_rng([self.seed, step.index])
        batch = self.draw_batch(rng, step.progress)
        if self.unknowns:
            self.unknowns.update_equation()
        residual_loss, condition_loss = self.compute_term_losses(batch)
        self.residual_losses.append(residual_loss.mean().item())
        self.condition_losses.append(condition_loss.mean().item())
        case_losses = residual_loss + self.recipe.condition_weight * condition_loss
        for observations in self.observations:
            weight = observations.compute_weight(step.progress)
            if weight > 0:
                case_losses = case_losses + weight * self._compute_data_loss(observations, rng)
        return self.reduce_cases(case_losses)

    def draw_batch(self, rng: np.random.Generator, progress: float) -> CollocationBatch:
        inputs = self._draw_inputs(rng)
        low, high = self._compute_bounds(progress)
        interior_points = torch.lerp(low, high, self.interior.draw_points(rng))
        boundary_points = torch.lerp(low, high, self.boundary.draw_points(rng))
        return CollocationBatch(inputs, interior_points, boundary_points)

    def compute_term_losses(self, batch: CollocationBatch) -> tuple[Tensor, Tensor]:
        """The mean squares (cases,) of the residuals and of the conditions."""
        solution = self.operator.bind_inputs(batch.inputs)
        residuals = self.terms.evaluate_residuals(solution, batch.inputs, batch.interior_points)
        squares = self._sum_scaled_squares(residuals, 0)
        if self.recipe.adaptive:
            self.interior.squared_errors = squares.detach().mean(0).numpy()
            squares = squares * self.interior.weights
        residual_loss = squares.mean(1)
        conditions = self.terms.evaluate_conditions(solution, batch.inputs, batch.boundary_points)
        return residual_loss, self._compute_condition_loss(conditions, len(residuals))

    def reduce_cases(self, case_losses: Tensor) -> Tensor:
        if not self.recipe.relative:
            return case_losses.mean()
        # The root keeps cases with large errors from dominating. The logarithm keeps the gradient's
        # magnitude as the loss falls, and damps a batch with an outlier.
        objective = (case_losses + 1e-30).sqrt().mean().log()
        # The value is the mean square, and the gradient is that of the objective.
        return case_losses.mean().detach() + (objective - objective.detach())

    def create_fixed_batch_loss(self, scale: float) -> Callable[[Step], Tensor]:
        """The mean square on one larger batch that never changes, as a line search requires.

        It is divided by `scale`, as the tolerances of L-BFGS assume a loss near 1.
        """
        recipe = replace(self.recipe, cases=4 * self.case_count, pairs=16 * self.recipe.pairs)
        loss = replace(self, recipe=replace(recipe, adaptive=0, relative=False))
        return lambda step: loss(replace(step, index=0, progress=1.0)) / scale

    def _draw_inputs(self, rng: np.random.Generator) -> Tensor:
        if self.fixed_inputs is None:
            return torch.from_numpy(self.terms.sample_inputs(self.case_count, rng))
        return torch.from_numpy(rng.choice(self.fixed_inputs, self.case_count, replace=False))

    def _compute_bounds(self, progress: float) -> Tensor:
        """Time marching: the range of `t` grows from 5% to 100% over `recipe.march`.

        Without it, distant times can converge to a solution that ignores the conditions.
        """
        if progress >= self.recipe.march:
            return self.terms.bounds
        fraction = _MARCH_START + (1 - _MARCH_START) * progress / self.recipe.march
        return truncate_time(self.terms, self.condition_times, fraction)

    def _sum_scaled_squares(self, rows: Tensor, first_term: int) -> Tensor:
        """Reduce consecutive terms (rows, cases, points) to (cases, points)."""
        scales = self.term_scales[first_term : first_term + len(rows), None, None]
        return (rows / scales).square().sum(0)

    def _compute_condition_loss(self, conditions: dict[str, Tensor], first_term: int) -> Tensor:
        """The loss of each case. Also records the errors at the boundary's random points."""
        boundary = self.boundary
        boundary.squared_errors = np.zeros(boundary.point_count)
        loss = self.term_scales.new_zeros(self.case_count)
        for name, rows in conditions.items():
            squares = self._sum_scaled_squares(rows, first_term)
            first_term += len(rows)
            has_fixed_points = self._probed_point_counts[name] == squares.shape[1]
            has_random_points = squares.shape[1] == boundary.point_count and not has_fixed_points
            if self.recipe.adaptive and has_random_points:
                boundary.squared_errors += squares.detach().mean(0).numpy()
                squares = squares * boundary.weights
            loss = loss + squares.mean(1)
        return loss

    def _compute_data_loss(self, observations: Observations, rng: np.random.Generator) -> Tensor:
        batch = observations.draw_batch(rng, self.case_count, self.interior.point_count)
        errors = self.operator(batch.inputs, batch.points) - batch.values
        scaled_errors = errors / self.operator.normalization.value_scale
        observed_errors = scaled_errors[~batch.values.isnan()]
        return observed_errors.square().sum() / max(len(observed_errors), 1)


class ReplayedLoss:
    """`loss` on its network's device, with fixed shapes and no read on the host, for a CUDA graph.

    The host draws each batch as `loss` would, and `prepare_step` copies it into fixed buffers.
    """

    def __init__(self, loss: PhysicsLoss, step_count: int) -> None:
        device = next(loss.operator.parameters()).device
        self.loss = copy.copy(loss)
        self.loss.term_scales = loss.term_scales.to(device)
        self.loss.operator = copy.copy(loss.operator)  # shares the network
        self.loss.operator.normalization = move_to_device(loss.operator.normalization, device)
        batch = loss.draw_batch(np.random.default_rng(loss.seed), progress=0.0)
        self.batch = CollocationBatch(*(tensor.to(device) for tensor in batch))
        # The residual's and the conditions' loss at each step; NaN at a step that has not run.
        self.term_losses = self.batch.inputs.new_full((step_count, 2), torch.nan)

    def prepare_step(self, step: Step) -> None:
        rng = np.random.default_rng([self.loss.seed, step.index])
        batch = self.loss.draw_batch(rng, step.progress)
        for buffer, tensor in zip(self.batch, batch, strict=True):
            buffer.copy_(tensor, non_blocking=True)

    def __call__(self, step: Step) -> Tensor:
        residual_loss, condition_loss = self.loss.compute_term_losses(self.batch)
        means = torch.stack([residual_loss.mean(), condition_loss.mean()])
        self.term_losses.index_copy_(0, step.counter, means.detach()[None])
        condition_weight = self.loss.recipe.condition_weight
        return self.loss.reduce_cases(residual_loss + condition_weight * condition_loss)


def minimize_loss(loss: PhysicsLoss, budget: Budget, callbacks: Callbacks) -> list[History]:
    """Run the recipe's optimiser, and then L-BFGS for the fraction `recipe.finish` of `budget`."""
    recipe = loss.recipe
    parameters: list[Tensor] = list(loss.operator.parameters())
    if loss.unknowns:
        parameters += loss.unknowns.variables.values()
    stage_budget = budget.scale_by(1 - recipe.finish)
    if recipe.replay:
        histories = [_train_replayed(loss, stage_budget, callbacks)]
    else:
        histories = [train(parameters, loss, recipe.optimiser, stage_budget, callbacks=callbacks)]
    if recipe.finish > 0 and not histories[0].diverged:
        fixed_loss = loss.create_fixed_batch_loss(histories[0].losses[-1])
        stage_budget = budget.scale_by(recipe.finish)
        histories.append(train(parameters, fixed_loss, Lbfgs(), stage_budget, callbacks=callbacks))
    if histories[-1].diverged:
        step_count = sum(history.steps for history in histories)
        raise ValueError(
            f"Expected a finite loss, got {histories[-1].losses[-1]:.3g} at step "
            f"{step_count}. {FINITE_TERMS_REMEDY}"
        )
    return histories


def _train_replayed(loss: PhysicsLoss, budget: Budget, callbacks: Callbacks) -> History:
    if budget.steps is None or loss.recipe.adaptive or loss.observations or loss.unknowns:
        raise ValueError(
            "Expected steps=, adaptive=0, and no data or unknowns with replay=True, as a CUDA "
            "graph repeats one fixed computation. Change those, or set replay=False."
        )
    replayed = ReplayedLoss(loss, budget.steps)
    history = train(
        loss.operator.parameters(),
        replayed,
        loss.recipe.optimiser,
        budget,
        replay=True,
        prepare_step=replayed.prepare_step,
        callbacks=callbacks,
    )
    loss.residual_losses, loss.condition_losses = replayed.term_losses.T.tolist()
    return history
