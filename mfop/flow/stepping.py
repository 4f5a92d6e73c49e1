"""Integrating-factor Runge-Kutta steps, with a step size for each case of a batch."""

import torch
from torch import Tensor

from mfop.flow.spectral import Vorticity

_MAX_STEPS = 1_000_000


def take_runge_kutta_step(
    equation: Vorticity, state: Tensor, slope: Tensor, size: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """One fourth-order step. Returns the new state, its slope, and the relative error estimate.

    The new slope starts the next step, so comparing it with the last stage costs no transform.
    """
    half = equation.compute_propagator(size / 2)
    size = size.to(state.dtype)
    middle, first = half * state, half * slope
    second = equation.compute_advection(torch.addcmul(middle, first, size, value=0.5))
    third = equation.compute_advection(torch.addcmul(middle, second, size, value=0.5))
    fourth = equation.compute_advection(torch.addcmul(middle, third, size).mul_(half))
    middle.addcmul_(first.add_(second.add_(third), alpha=2), size, value=1 / 6)
    state = middle.mul_(half).addcmul_(fourth, size, value=1 / 6)
    slope = equation.compute_advection(state)
    error = (
        size.real.flatten() / 6 * _compute_norm(fourth.sub_(slope)) / (_compute_norm(state) + 1e-30)
    )
    return state, slope, error


def integrate(equation: Vorticity, times: Tensor, tolerance: float, out: Tensor) -> None:
    """Fill `out (cases, times, ny, nx)` with the field at `times`, starting from time zero.

    Each case has its own time and step size, so its result is independent of the batch.
    """
    state = equation.initial
    slope = equation.compute_advection(state)
    current_time, next_snapshot = (
        times.new_zeros(len(state)),
        times.new_zeros(len(state), dtype=torch.long),
    )
    target_size = (1 / equation.estimate_max_rate().double()).clamp(max=1e30)
    if (times[-1] / target_size).max() > 50 * _MAX_STEPS:
        raise ValueError(
            f"reaching t = {times[-1]:g} would take over {_MAX_STEPS:,} steps; "
            "check the units of the vorticity and the times"
        )
    while (next_snapshot < len(times)).any():
        snapshot = next_snapshot.clamp(max=len(times) - 1)
        remaining = times[snapshot] - current_time
        step_count = (remaining / target_size).ceil().clamp(min=1)
        size = remaining / step_count
        trial, trial_slope, error = take_runge_kutta_step(
            equation, state, slope, _expand_to_field(size, out)
        )
        error = error.nan_to_num(torch.inf) / tolerance
        is_accepted = error <= 2
        factor = (0.9 * error**-0.25).clamp(0.2, 3)
        # A step cut short by a snapshot is no reason to reduce the step size.
        target_size = torch.where(factor < 3, size * factor, torch.maximum(target_size, 3 * size))
        if not is_accepted.all():
            if not (target_size > 1e-14 * times[-1]).all():
                raise ValueError("the flow overflowed; rescale the vorticity or use float64")
            trial[~is_accepted], trial_slope[~is_accepted] = (
                state[~is_accepted],
                slope[~is_accepted],
            )
        state, slope = trial, trial_slope
        is_at_snapshot = is_accepted & (step_count == 1)
        current_time = torch.where(
            is_at_snapshot, times[snapshot], current_time + is_accepted * size
        )
        if is_at_snapshot.any():
            fields = equation.compute_field(state, _expand_to_field(current_time, out))
            for case in is_at_snapshot.nonzero()[
                :, 0
            ].tolist():  # far faster than indexing with tensors
                out[case, int(snapshot[case])] = fields[case]
            next_snapshot += is_at_snapshot


def _expand_to_field(values: Tensor, reference: Tensor) -> Tensor:
    return values.to(reference.dtype)[:, None, None]


def _compute_norm(modes: Tensor) -> Tensor:
    return torch.linalg.vector_norm(torch.view_as_real(modes).flatten(1), dim=1)
