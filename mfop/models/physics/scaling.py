"""The magnitudes of the solution and of each loss term, estimated from the equation alone.

They make training independent of the units in which a problem is written. The estimate evaluates
the equation on random sine waves, `offset + amplitude * sin(...)`, in place of a solution.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from mfop.models.physics.terms import TermEvaluator
from mfop.nets.derivatives import Jet
from mfop.training.equation import Order, SolutionFunction

_EXPONENTS = range(-127, 128)
# By order: the factor at which the waves' highest derivative has the RMS of a second derivative.
# Otherwise the shortest waves would dominate it, and the amplitude would be underestimated.
_WAVENUMBER_FACTORS = {3: 0.53, 4: 0.37}
# Maps an amplitude per channel to the RMS change that it causes in each term.
_Response = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Scales:
    """Each channel is about `offset ± amplitude`, which changes term k by about `terms[k]`."""

    offset: Tensor
    amplitude: Tensor
    terms: Tensor


class WaveProbe:
    """One random sine wave for each case of `inputs` and each channel."""

    def __init__(self, terms: TermEvaluator, inputs: Tensor) -> None:
        self.terms = terms
        self.inputs = inputs
        self.zeros = inputs.new_zeros(terms.channel_count)
        self.unit_vectors = torch.eye(terms.channel_count, dtype=inputs.dtype)
        dimension_count = len(terms.coordinate_names)
        generator = torch.Generator().manual_seed(0)
        unit_points = inputs.new_empty(1, 127, dimension_count).uniform_(generator=generator)
        self.points = torch.lerp(terms.bounds[0], terms.bounds[1], unit_points)
        shape = (len(inputs), dimension_count, terms.channel_count)
        self.wavenumbers = 3 * inputs.new_empty(shape).normal_(generator=generator)
        shape = (len(inputs), 1, terms.channel_count)
        self.phases = 7 * inputs.new_empty(shape).uniform_(generator=generator)
        self.residual_count = 0  # known after the first evaluation

    def create_wave(self, offset: Tensor, amplitude: Tensor) -> SolutionFunction:
        low, high = self.terms.bounds

        def evaluate_wave(points: Tensor, orders: set[Order]) -> dict[Order, Tensor]:
            unit_points = (Jet.from_points(points, orders) - low) / (high - low)
            angle = unit_points @ self.wavenumbers + self.phases
            return (angle.sin() * amplitude + offset).parts

        return evaluate_wave

    def evaluate_terms(self, offset: Tensor, amplitude: Tensor) -> list[Tensor]:
        """One tensor (cases, points) per residual, then one per row of each condition."""
        wave = self.create_wave(offset, amplitude)
        residuals = self.terms.evaluate_residuals(wave, self.inputs, self.points)
        conditions = self.terms.evaluate_conditions(wave, self.inputs, self.points)
        self.residual_count = len(residuals)
        return [*residuals, *(row for rows in conditions.values() for row in rows)]

    def fit_constant(self) -> Tensor:
        """The constant solution that best fits the conditions, if they are linear in it."""
        misfits = []
        for constant in (self.zeros, *self.unit_vectors):
            conditions = self.evaluate_terms(constant, self.zeros)[self.residual_count :]
            # The leading zeros keep the system nonempty if there are no conditions.
            misfit = torch.cat([self.zeros, *(row.flatten() for row in conditions)])
            misfits.append(misfit.nan_to_num(0, 0, 0))
        jacobian = (torch.stack(misfits[1:]) - misfits[0]).T
        return -torch.linalg.pinv(jacobian) @ misfits[0]


def estimate_scales(terms: TermEvaluator, inputs: Tensor, observed: Tensor | None = None) -> Scales:
    """`observed` values (count, channels) set the offset, and the amplitude where they vary."""
    probe = WaveProbe(terms, inputs)
    offset = probe.fit_constant()
    amplitude = torch.zeros_like(offset)
    if observed is not None:
        means = observed.nanmean(0)  # NaN for a channel that is masked throughout
        offset = torch.where(means.isnan(), offset, means)
        amplitude = (observed - means).square().nanmean(0).sqrt().nan_to_num(0)
        amplitude[amplitude <= 1e-12 * offset.abs()] = 0
    constant_terms = probe.evaluate_terms(offset, probe.zeros)
    residual_count = probe.residual_count
    probe.wavenumbers *= get_wavenumber_factor(terms)

    def compute_response(trial_amplitude: Tensor) -> Tensor:
        pairs = zip(probe.evaluate_terms(offset, trial_amplitude), constant_terms, strict=True)
        return _compute_rms([term - constant_term for term, constant_term in pairs])

    # A channel's amplitude is that at which it can cancel the misfit of the constant solution.
    misfits = _compute_rms(constant_terms)
    misfits[misfits < 1e-9 * compute_response(offset)] = 0  # rounding error in the constant
    unknown_channels = (amplitude == 0).nonzero()[:, 0].tolist()
    for channel in unknown_channels:
        required = _solve_amplitudes(compute_response, probe.unit_vectors[channel], misfits)
        for_residuals = [value for index, value in required.items() if index < residual_count]
        for_conditions = [value for index, value in required.items() if index >= residual_count]
        amplitude[channel] = max([_get_positive_minimum(for_residuals), *for_conditions])

    # It is raised to balance the other channels in the residuals, as pressure balances velocity.
    # The second pass propagates the increases of the first.
    for channel in unknown_channels * 2:
        unit_vector = probe.unit_vectors[channel]
        targets = compute_response(amplitude * (1 - unit_vector))[:residual_count]
        balancing = list(_solve_amplitudes(compute_response, unit_vector, targets).values())
        if amplitude[channel] == 0:
            amplitude[channel] = _get_positive_minimum(balancing)
        else:
            amplitude[channel] = max(amplitude[channel].item(), min(balancing, default=0))

    default_amplitude = torch.where(offset != 0, offset.abs(), 1)
    amplitude = torch.where(amplitude > 0, amplitude, default_amplitude)
    term_scales = compute_response(amplitude)
    return Scales(offset, amplitude, torch.where(term_scales > 0, term_scales, 1))


def get_wavenumber_factor(terms: TermEvaluator) -> float:
    """How much smoother the waves, and the untrained network, are for a high-order equation."""
    return _WAVENUMBER_FACTORS.get(terms.get_highest_order(), 1)


def _solve_amplitudes(
    compute_response: _Response, unit_vector: Tensor, targets: Tensor
) -> dict[int, float]:
    """For each term that depends on a channel, the least power of two that reaches its target.

    The result is keyed by the term's index. It is 0 if every power reaches the target, or none.
    """
    get_response = cache(lambda exponent: compute_response(2.0**exponent * unit_vector))

    def solve_amplitude(term: int) -> float:
        index = bisect_left(_EXPONENTS, targets[term], key=lambda power: get_response(power)[term])
        return 2.0 ** _EXPONENTS[index] if 0 < index < len(_EXPONENTS) else 0

    depends_on_channel = get_response(_EXPONENTS[-1]) > 0
    return {term: solve_amplitude(term) for term in range(len(targets)) if depends_on_channel[term]}


def _get_positive_minimum(values: list[float]) -> float:
    return min((value for value in values if value > 0), default=0)


def _compute_rms(terms: list[Tensor]) -> Tensor:
    """The RMS of each term, ignoring the entries where the equation is undefined for the wave."""
    return torch.stack([term.square().nanmean().sqrt() for term in terms]).nan_to_num(0, 1e300)
