"""The structure of an equation: which conditions its derivatives require, and which it has.

Both are read from the gradients of its terms with respect to a random wave and its derivatives.
Where the structure leaves a count undecided, the equation is assumed to be well posed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from mfop.data.layout import TIME
from mfop.models.physics.scaling import Scales, WaveProbe
from mfop.models.physics.terms import TermEvaluator
from mfop.nets.derivatives import MAX_ORDER
from mfop.training.equation import Order, SolutionFunction

_FACE_POSITIONS = (1e-6, 1 - 1e-6)  # just inside the unit interval, where 1/x is finite
_END_TOLERANCE = 0.05  # a condition within this fraction of the range is at its end
_DEGENERATE_RATIO = 0.02  # of a leading coefficient at a face, to that in the interior
_ABSENT_ORDER = -1000  # of a channel on which a residual does not depend


class _Dependency(NamedTuple):
    """A term's `gradient` (cases, points) with respect to one derivative of one channel."""

    points: Tensor
    channel: int
    order: Order
    gradient: Tensor


class _TracedSolution:
    """A candidate solution whose every derivative is an independent variable for autograd."""

    def __init__(self, solution: SolutionFunction) -> None:
        self._solution = solution
        self._calls: list[tuple[Tensor, dict[Order, Tensor]]] = []

    def __call__(self, points: Tensor, orders: set[Order]) -> dict[Order, Tensor]:
        parts = self._solution(points, orders)
        variables = {order: part.detach().requires_grad_() for order, part in parts.items()}
        self._calls.append((points, variables))
        # Clones, because an equation may modify them in place.
        return {order: variable.clone() for order, variable in variables.items()}

    def find_dependencies(self, term: Tensor) -> Iterator[_Dependency]:
        if not term.requires_grad:
            return
        for points, variables in self._calls:
            gradients = torch.autograd.grad(
                term.sum(), list(variables.values()), retain_graph=True, materialize_grads=True
            )
            for order, gradient in zip(variables, gradients, strict=True):
                for channel in gradient.flatten(0, 1).any(0).nonzero()[:, 0].tolist():
                    yield _Dependency(points, channel, order, gradient[..., channel])


@dataclass
class AxisConditions:
    """The conditions along one coordinate, and the `positions` of those that fix its value."""

    required_count: int
    count: float  # infinite if one is on a curve or a region, which may bound any number of sides
    positions: list[float]  # as fractions of the coordinate's range


@torch.enable_grad()
def count_conditions(probe: WaveProbe, scales: Scales) -> dict[str, AxisConditions]:
    """Compare the conditions with the orders of the derivatives, by coordinate."""
    terms = probe.terms
    wave = probe.create_wave(scales.offset, scales.amplitude)
    axes = [
        AxisConditions(_count_required_conditions(probe, wave, axis), 0, [])
        for axis in range(len(terms.domain))
    ]
    traced = _TracedSolution(wave)
    conditions = terms.evaluate_conditions(traced, probe.inputs, probe.points)
    opposite_wave = probe.create_wave(scales.offset, -scales.amplitude)
    opposite_conditions = terms.evaluate_conditions(opposite_wave, probe.inputs, probe.points)
    for name, rows in conditions.items():
        for row, opposite_row in zip(rows, opposite_conditions[name], strict=True):
            dependencies = list(traced.find_dependencies(row.square()))
            _add_condition(axes, probe, dependencies, torch.stack([row, opposite_row]))
    return dict(zip(terms.domain, axes, strict=True))


def describe_missing_conditions(axes: dict[str, AxisConditions]) -> str | None:
    deficits = [
        f"the derivatives in {name!r} require {axis.required_count} condition(s) at a fixed "
        f"{name}, got {axis.count:g}"
        for name, axis in axes.items()
        if axis.count < axis.required_count
    ]
    return ", and ".join(deficits) or None


def truncate_time(
    terms: TermEvaluator, condition_times: Sequence[float], fraction: float
) -> Tensor:
    """The bounds with `fraction` of the range of `t`, if one end of it has all the conditions."""
    low, high = terms.bounds
    fractions = low.new_tensor([fraction if name == TIME else 1 for name in terms.domain])
    if max(condition_times, default=1) < _END_TOLERANCE:
        return torch.stack([low, torch.lerp(low, high, fractions)])
    if min(condition_times, default=0) > 1 - _END_TOLERANCE:
        return torch.stack([torch.lerp(high, low, fractions), high])
    return terms.bounds


def _add_condition(
    axes: list[AxisConditions], probe: WaveProbe, dependencies: list[_Dependency], values: Tensor
) -> None:
    """Count one condition, which has `values` (2, cases, points) for a wave and its negative."""
    low, high = probe.terms.bounds
    is_inequality = not torch.equal(values[0] == 0, values[1] == 0)
    counts = torch.zeros(len(axes))
    for dependency in dependencies:
        points = dependency.points
        is_fixed = (points == points[:, :1]).flatten(0, 1).all(0)
        is_random = torch.zeros_like(is_fixed)
        if points.shape[1] == probe.points.shape[1]:
            is_random = (points == probe.points).flatten(0, 1).all(0)

        if is_fixed.any():
            counts[is_fixed] += 1
            positions = (points[:, 0] - low) / (high - low)
            for axis in is_fixed.nonzero()[:, 0].tolist():
                axes[axis].positions += positions[:, axis].tolist()
        elif is_inequality:
            continue
        elif not is_random.all():  # a curve
            counts[~is_random] = torch.inf
        elif values.shape[-1] == 1:  # an integral
            counts += 1
        else:  # a region
            counts[:] = torch.inf
    # A periodic pair or a Robin condition counts once. A sum of squares counts once per term.
    if (values < 0).any():
        counts[counts.isfinite() & (counts > 1)] = 1
    for conditions, count in zip(axes, counts.tolist(), strict=True):
        conditions.count += count


def _count_required_conditions(probe: WaveProbe, wave: SolutionFunction, axis: int) -> int:
    """The order of the system along `axis` (Jacobi's bound), less its degenerate faces."""
    terms = probe.terms
    if axis in terms.periodic_indices:
        return 0
    low, high = terms.bounds
    # Three groups of points: the interior, the lower face and the upper face.
    points = probe.points.repeat(3, 1, 1)
    for group, position in enumerate(_FACE_POSITIONS, start=1):
        points[group, :, axis] = torch.lerp(low[axis], high[axis], position)
    traced = _TracedSolution(wave)
    residuals = terms.evaluate_residuals(traced, probe.inputs, points.flatten(0, 1)[None])
    if len(residuals) > terms.channel_count:  # the extra residuals may replace conditions
        return 0

    orders = np.full((len(residuals), terms.channel_count), _ABSENT_ORDER)
    counts = np.zeros_like(orders)
    for index, residual in enumerate(residuals):
        dependencies = list(traced.find_dependencies(residual))
        for channel in {dependency.channel for dependency in dependencies}:
            # By order along `axis`: the coefficients (cases, group, points) on the unit cube.
            coefficients = points.new_zeros(MAX_ORDER + 1, len(probe.inputs), *points.shape[:2])
            for dependency in dependencies:
                if dependency.channel == channel:
                    gradient = dependency.gradient / (high - low)[list(dependency.order)].prod()
                    order = dependency.order.count(axis)
                    coefficients[order] += gradient.unflatten(1, (3, -1))
                    orders[index, channel] = max(orders[index, channel], order)
            order = orders[index, channel]
            counts[index, channel] = max(order - _count_degenerate_faces(coefficients, order), 0)
            # A transport velocity that changes its sign may leave no inflow face.
            minimum, maximum = coefficients[1].flatten(1).aminmax(dim=1)
            if terms.channel_count == order == 1 and (minimum * maximum < 0).any():
                return 0
    return int(counts[linear_sum_assignment(orders, maximize=True)].sum())


def _count_degenerate_faces(coefficients: Tensor, order: int) -> int:
    """The faces where the coefficient of `order` vanishes beside the others, as on a polar axis."""
    magnitudes = coefficients.abs().nanmedian(-1).values.nanmean(1)
    interior_share, *face_shares = (magnitudes[order] / magnitudes.sum(0)).nan_to_num(0).tolist()
    return sum(share <= _DEGENERATE_RATIO * interior_share for share in face_shares)
