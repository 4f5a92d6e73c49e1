"""Whether a fit solved its equation: its residuals and conditions, on new inputs and points.

Every measure is relative to the fitted solution's own variation, so none depends on the units.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mfop.data.arrays import Array
from mfop.data.layout import TIME
from mfop.models.contract import create_validation
from mfop.models.physics.collocation import Collocation
from mfop.models.physics.conditions import truncate_time
from mfop.models.physics.scaling import Scales, WaveProbe
from mfop.models.physics.terms import TermEvaluator
from mfop.nets.derivatives import Jet
from mfop.training.equation import Order, SolutionFunction

_RESIDUAL_NAME = "the residual"
_CASE_COUNT = 16
_POINT_COUNT = 512
_MISFIT_TOLERANCE = 0.2  # of a term, relative to its scale
_ERROR_TOLERANCE = 0.1  # of the solution, relative to its variation
_MIN_VARIATION = 0.1  # of a channel, relative to its expected amplitude: it may be constant
_PERTURBATION = 0.1  # the relative change of the solution that measures a term's scale

# The Gauss-Newton step that estimates the error.
_WORST_CASE_COUNT = 3
_WAVE_COUNT = 50  # of each kind in the basis: additive, amplitude and phase
_BAND_WAVE_COUNT = 240
_BASIS_SIZE = 3 * _WAVE_COUNT + _BAND_WAVE_COUNT
_RESIDUAL_QUANTILE = 0.8  # of the squared residual, at which the range of `t` is truncated
_DIFFERENCE_STEP = 1e-6
_PHASE_SHIFT = 1e-3  # as a fraction of the domain
_DAMPING = 1e-4


class FitCheck:
    """The terms of a solution at random inputs and points: each residual, then each condition."""

    @torch.no_grad()
    def __init__(
        self,
        terms: TermEvaluator,
        bind_inputs: Callable[[Tensor], SolutionFunction],
        scales: Scales,
        condition_times: list[float],
        rng: np.random.Generator,
    ) -> None:
        self.terms = terms
        self.bind_inputs = bind_inputs
        self.scales = scales
        self.condition_times = condition_times
        self.rng = rng
        self.inputs = torch.from_numpy(terms.sample_inputs(_CASE_COUNT, rng))
        low, high = terms.bounds
        self.lengths = high - low
        self.unit_points = Collocation(_POINT_COUNT, len(low), 0).draw_points(rng)
        self.points = torch.lerp(low, high, self.unit_points)
        self.create_wave = WaveProbe(terms, self.inputs).create_wave
        self._solution = bind_inputs(self.inputs)
        self._evaluations: dict[tuple[bytes, frozenset[Order]], dict[Order, Tensor]] = {}
        self.misfits = self._evaluate_terms(self._evaluate_solution, self.inputs)
        values = self._evaluate_solution(self.points, set())[()]
        self.mean = values.mean((0, 1))
        self.variation = (values - self.mean).abs().mean((0, 1))
        self.size = torch.maximum(self.variation, _MIN_VARIATION * self._estimate_amplitude())

    @torch.no_grad()
    def compute_validation(self) -> dict[str, Any]:
        """The RMS of each term in its own units, for the fit and for an untrained solution.

        That baseline is a random wave, as a constant has no residual in a homogeneous equation.
        """
        terms, inputs, points = self.terms, self.inputs, self.points
        solution = self._evaluate_solution
        baseline = self.create_wave(self.scales.offset, self.scales.amplitude)
        validation = create_validation(
            "the equation's residual (not the solution error) for new inputs",
            _compute_rms(terms.evaluate_residuals(solution, inputs, points)),
            "a random wave of the solution's size",
            _compute_rms(terms.evaluate_residuals(baseline, inputs, points)),
        )
        baseline_conditions = terms.evaluate_conditions(baseline, inputs, points)
        validation["conditions"] = {
            name: {
                "rmse": _compute_rms(rows).tolist(),
                "baseline_rmse": _compute_rms(baseline_conditions[name]).tolist(),
            }
            for name, rows in terms.evaluate_conditions(solution, inputs, points).items()
        }
        return validation

    def describe_misfit(self) -> str | None:
        """Name the terms that are not satisfied, worst first."""
        ratios = {name: values.mean().item() for name, values in self._relative_misfits.items()}
        names = sorted(ratios, key=ratios.__getitem__, reverse=True)
        failures = [
            f"{name} is off by {ratios[name]:.0%} of its scale"
            for name in names
            if ratios[name] > _MISFIT_TOLERANCE
        ]
        return ", ".join(failures[:3]) or None

    @torch.no_grad()
    def describe_accumulated_error(self) -> str | None:
        """Detect small misfits that cause a large error, as in a long oscillation or in growth."""
        case_misfits = torch.stack(list(self._relative_misfits.values())).sum(0)
        worst_cases = case_misfits.topk(_WORST_CASE_COUNT).indices.tolist()
        corrections = torch.stack([self._estimate_error(case) for case in worst_cases], 1)
        deviations = self._evaluate_solution(self.points, set())[()].std((0, 1))
        corrections *= self.size / torch.maximum(deviations, self.size)
        # The linearization overestimates the error at the few points inside a sharp front.
        errors = corrections.sum(0).clamp(-1, 1).square().nanmean((0, 1)).sqrt()
        if errors.max() > _ERROR_TOLERANCE:
            term_errors = corrections[..., errors.argmax()].square().nanmean((1, 2))
            name = list(self.misfits)[term_errors.argmax()]
            return f"{name} leaves an estimated error of {errors.max():.0%} in the worst cases"
        return None

    @torch.no_grad()
    def has_free_constant(self) -> bool:
        """Whether no term depends on any channel's mean, as with only flux conditions."""
        original = self._evaluate_terms(self.create_wave(self.mean, self.size), self.inputs)
        for shift in self.size.diag():
            wave = self.create_wave(self.mean + shift, self.size)
            for name, term in self._evaluate_terms(wave, self.inputs).items():
                if (term - original[name]).abs().max() > 1e-9 * self._term_scales[name]:
                    return False
        return True

    @torch.no_grad()
    def compute_corrected_values(self, inputs: Tensor, points: Tensor) -> Tensor:
        """One case's solution (1, points, channels), after a Gauss-Newton step on the equation."""
        corrections = self._compute_corrections(inputs[0], self.terms.bounds, points)
        return self.bind_inputs(inputs)(points, set())[()] - corrections.sum(0) * self.size

    def _estimate_amplitude(self) -> Tensor:
        """The expected amplitude, or less if a fast oscillation reaches the slope that implies it.

        An initial velocity v suggests the amplitude v L, but at frequency ω it is only v / ω.
        """
        orders: list[Order] = [(axis,) for axis in range(len(self.lengths))]
        parts = self._evaluate_solution(self.points, set(orders))
        slopes = torch.stack([parts[order] for order in orders], -1) * self.lengths
        peak = (parts[()] - self.mean).abs().amax((0, 1))
        expected = self.scales.amplitude
        is_steep = slopes.abs().amax((0, 1, 3)) > expected / 2
        return torch.where(is_steep, torch.minimum(expected, 3 * peak), expected)

    @cached_property
    def _relative_misfits(self) -> dict[str, Tensor]:
        """Each term's mean absolute value (cases,), which tolerates a jump, over its scale."""
        return {
            name: misfit.abs().mean(1).nan_to_num(math.inf) / self._term_scales[name]
            for name, misfit in self.misfits.items()
        }

    @cached_property
    @torch.no_grad()
    def _term_scales(self) -> dict[str, Tensor]:
        """The sensitivity of each term to the solution, or the size of its target if that is less.

        So a small initial value that the fit ignores is a large misfit.
        """
        zeros = torch.zeros_like(self.mean)
        targets = self._evaluate_terms(self.create_wave(zeros, zeros), self.inputs)
        least_scales = self._compute_sensitivities(self.variation)
        term_scales = self._compute_sensitivities(self.size)
        for name, scale in term_scales.items():
            target = targets[name].abs().mean()
            if target > 1e-9 * scale:  # not homogeneous
                scale = target.clamp(least_scales[name], scale)
            # An inequality that holds by a wide margin has no sensitivity and no misfit.
            term_scales[name] = torch.where(scale > 0, scale, 1)
        return term_scales

    def _compute_sensitivities(self, size: Tensor) -> dict[str, Tensor]:
        """Each term's change when every derivative changes independently by its own magnitude."""

        def evaluate_perturbed(points: Tensor, orders: set[Order]) -> dict[Order, Tensor]:
            interior_parts = self._evaluate_solution(self.points, orders)
            perturbed_parts = {}
            for order, part in self._evaluate_solution(points, orders).items():
                magnitude = size * (torch.pi / self.lengths[list(order)]).prod()
                centre = self.mean if order == () else 0
                for values in (part, interior_parts[order]):
                    magnitude = torch.maximum(magnitude, (values - centre).abs().mean((0, 1)))
                signs = torch.from_numpy(self.rng.choice([-1.0, 1.0], part.shape))
                perturbed_parts[order] = part + _PERTURBATION * magnitude * signs
            return perturbed_parts

        perturbed = self._evaluate_terms(evaluate_perturbed, self.inputs)
        return {
            name: (perturbed[name] - misfit).abs().nanmean() / _PERTURBATION
            for name, misfit in self.misfits.items()
        }

    def _estimate_error(self, case: int) -> Tensor:
        """The larger correction of two: on the domain, and up to the time of most of the residual.

        No modulation restores an oscillation that has decayed. The truncated domain ends earlier,
        and its error is a lower bound, because later times do not affect it.
        """
        corrections = self._compute_corrections(self.inputs[case], self.terms.bounds)
        if not self.condition_times:
            return corrections
        names = [name for name in self.misfits if name.startswith(_RESIDUAL_NAME)]
        rows = torch.stack([self.misfits[name][case] / self._term_scales[name] for name in names])
        times = self.unit_points[0, :, self.terms.coordinate_names.index(TIME)]
        distances, indices = (times - self.condition_times[0]).abs().sort()
        totals = rows.square().nansum(0)[indices].cumsum(0)
        fraction = distances[(totals < _RESIDUAL_QUANTILE * totals[-1]).sum()].item()
        # In one coordinate the band is a complete basis, so the domain may extend past the decay.
        min_fraction = 1 / 8 if len(self.lengths) == 1 else 1 / _POINT_COUNT
        bounds = truncate_time(self.terms, self.condition_times, max(fraction, min_fraction))
        candidates = corrections, self._compute_corrections(self.inputs[case], bounds)
        return max(candidates, key=lambda parts: parts.sum(0).square().nansum().item())

    def _compute_corrections(
        self, case_inputs: Tensor, bounds: Tensor, query_points: Tensor | None = None
    ) -> Tensor:
        """A damped Gauss-Newton step on one solution within `bounds`, by the term that causes it.

        The result is (terms, points, channels), relative to `size`, and NaN where the residual is
        masked out. The basis functions are evaluated as a batch of cases, and the first is zero.
        """
        inputs = case_inputs.repeat(_BASIS_SIZE, 1)
        solution = self.bind_inputs(inputs[:1])
        points = torch.lerp(bounds[0], bounds[1], self.unit_points)
        fractions = (bounds[1] - bounds[0]) / self.lengths
        volume_weight = fractions.prod().sqrt()  # so that an RMS is one over the whole domain
        wave = self._create_waves(solution, inputs, points, fractions)
        evaluate_basis = self._create_basis(solution, wave)

        def evaluate_perturbed(points: Tensor, orders: set[Order]) -> dict[Order, Tensor]:
            step = evaluate_basis(points[:1], orders) * _DIFFERENCE_STEP
            return (Jet(solution(points[:1], orders)) + step).parts

        blocks = []
        for name, term in self._evaluate_terms(evaluate_perturbed, inputs, points).items():
            block = term.nan_to_num(0, 0, 0) / self._term_scales[name] / math.sqrt(term.shape[1])
            blocks.append(block * volume_weight if name.startswith(_RESIDUAL_NAME) else block)
        rows = torch.cat(blocks, 1)
        jacobian = (rows[1:] - rows[0]) / _DIFFERENCE_STEP
        misfits = torch.block_diag(*(block[:1] for block in blocks))  # one row for each term
        basis = evaluate_basis(points, set()).value[1:] / self.size * volume_weight
        values = basis.flatten(1)
        matrix = jacobian @ jacobian.T + _DAMPING**2 / _POINT_COUNT * values @ values.T
        weights = misfits @ jacobian.T @ torch.linalg.pinv(matrix, rtol=1e-14, hermitian=True)
        if query_points is not None:
            query_basis = evaluate_basis(query_points, set()).value[1:] / self.size
            return torch.tensordot(weights, query_basis, 1)
        corrections = torch.tensordot(weights, basis, 1)
        corrections[:, ~blocks[0].any(0)] = torch.nan
        return corrections

    def _create_waves(
        self, solution: SolutionFunction, inputs: Tensor, points: Tensor, fractions: Tensor
    ) -> SolutionFunction:
        """Waves of many lengths, then a band around the solution's RMS wavenumber at `points`.

        The wavenumbers are in radians over the truncated domain, until the final division.
        """
        axes = range(len(self.lengths))
        parts = solution(points, {(axis, axis) for axis in axes})
        slopes = torch.stack([parts[(axis,)][0].norm(dim=0) for axis in axes])
        curvatures = torch.stack([parts[axis, axis][0].norm(dim=0) for axis in axes])
        centres = (curvatures / slopes).nan_to_num(0, 0) * (self.lengths * fractions)[:, None]
        main_axis = ((slopes / self.size).sum(1) * self.lengths).argmax()

        probe = WaveProbe(self.terms, inputs)
        spread, band = probe.wavenumbers.split([3 * _WAVE_COUNT, _BAND_WAVE_COUNT])
        spread *= torch.logspace(-0.3, 1.2, _WAVE_COUNT).repeat(3)[:, None, None]
        spread[_WAVE_COUNT::2] *= torch.eye(len(axes))[main_axis, :, None]  # along it only
        band += band.roll(1, 0).sign() * centres  # in both directions
        # A complete basis has a step below π, and several waves per step for other coordinates.
        offsets = torch.arange(len(band))[:, None] * (2.4 if len(axes) == 1 else 1 / 3)
        band[:, main_axis] = (centres[main_axis] - offsets.mean()).relu() + offsets
        probe.wavenumbers /= fractions[:, None]
        for axis in self.terms.periodic_indices:
            cycles = (probe.wavenumbers[:, axis] / (2 * torch.pi)).round()
            probe.wavenumbers[:, axis] = 2 * torch.pi * cycles
        return probe.create_wave(probe.zeros, probe.zeros + 1)

    def _create_basis(
        self, solution: SolutionFunction, wave: SolutionFunction
    ) -> Callable[[Tensor, set[Order]], Jet]:
        """Waves that add to the solution, or modulate its amplitude or phase."""
        kinds = torch.eye(3).repeat_interleave(_WAVE_COUNT, 0)
        kinds = torch.cat([kinds, kinds[:1].repeat(_BAND_WAVE_COUNT, 1)]).T
        kinds[:, 0] = 0
        additive_mask, amplitude_mask, phase_mask = kinds[..., None, None]
        # Unequal shifts, so that a wave that travels along the diagonal changes too.
        shift = _PHASE_SHIFT * self.lengths * 0.6 ** torch.arange(len(self.lengths))
        differences = solution(self.points + shift, set())[()] - solution(self.points, set())[()]
        phase_scale = self.size / differences.abs().mean((0, 1)).clamp(_PHASE_SHIFT * self.size)

        def evaluate_basis(points: Tensor, orders: set[Order]) -> Jet:
            fitted = Jet(solution(points, orders))
            phase = (Jet(solution(points + shift, orders)) - fitted) * phase_scale
            envelope = (fitted - self.mean) * amplitude_mask + phase * phase_mask
            return (envelope + self.size * additive_mask) * Jet(wave(points, orders))

        return evaluate_basis

    def _evaluate_solution(self, points: Tensor, orders: set[Order]) -> dict[Order, Tensor]:
        """The solution for `inputs`, cached because every measure uses the same points."""
        key = points.numpy().tobytes(), frozenset(orders)
        if key not in self._evaluations:
            self._evaluations[key] = self._solution(points, orders)
        return {order: part.clone() for order, part in self._evaluations[key].items()}

    def _evaluate_terms(
        self, solution: SolutionFunction, inputs: Tensor, points: Tensor | None = None
    ) -> dict[str, Tensor]:
        """Each term (cases, points), by its name in a message."""
        points = self.points if points is None else points
        with torch.random.fork_rng([]):  # an equation's own random points repeat
            groups = {_RESIDUAL_NAME: self.terms.evaluate_residuals(solution, inputs, points)}
            for name, rows in self.terms.evaluate_conditions(solution, inputs, points).items():
                groups[f"the condition {name!r}"] = rows
        return {
            f"{name} [{index}]" if len(rows) > 1 else name: row
            for name, rows in groups.items()
            for index, row in enumerate(rows)
        }


def _compute_rms(rows: Tensor) -> Array:
    return rows.square().mean((1, 2)).sqrt().numpy()
