"""The Gaussian processes that `fit_table` tries on one output, and their priors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from itertools import product

import numpy as np

from mfop.data.arrays import Array
from mfop.models.table.kernels import (
    DISABLED_LOG_WEIGHT,
    InputTerms,
    LowFidelityTerms,
    Objective,
    Prior,
)
from mfop.models.table.process import Process, Structure
from mfop.models.table.rows import Rows, count_curves
from mfop.models.table.transforms import Link, fit_input_warp, is_sign_in_doubt

_DISABLED = Prior(DISABLED_LOG_WEIGHT, 1e-3)
_PINNED_STD = 1e-7


class Form(Enum):
    NOISY = "every term"
    SMOOTH = "for simulations: no noise, no rough term and no free powers"
    LINEAR = "exactly linear in the inputs and the low fidelity"


@dataclass(frozen=True)
class Candidate:
    """A structure and its prior, which expects the logarithm of the mask `log_columns`."""

    structure: Structure
    log_columns: Array
    form: Form
    max_log_length_scale: float = np.inf  # Of the prior's mean.

    def create_objective(self, rows: Rows, max_power_std: float = np.inf) -> Objective:
        structure = self.structure
        features = structure.compute_features(rows.x)
        means, counts, scatter, known_variances = rows.average_repeats(structure.link)
        low = features.low_values
        estimates = means
        if rows.noise_stds is not None:
            estimates = np.bincount(rows.index, structure.link(rows.estimates))
            estimates /= np.bincount(rows.index)
        low_slope = np.abs(low @ estimates) / max(low @ low, 1e-12)
        fixed_terms = structure.compute_fixed_terms(features, features)
        return Objective(
            inputs=features.inputs,
            warp=structure.warp,
            fixed_terms=np.reshape(fixed_terms, (-1, len(means), len(means))),
            targets=means - structure.low_gain * low,
            repeat_counts=counts,
            repeat_scatter=scatter,
            known_variances=known_variances,
            prior=Prior(*np.array(self._list_priors(low_slope, max_power_std)).T),
        )

    def _list_priors(self, low_slope: float, max_power_std: float) -> list[Prior]:
        """One prior for each entry of the hyperparameter vector."""
        structure = self.structure
        is_noisy = self.form is Form.NOISY
        is_curved = self.form is not Form.LINEAR
        column_count = len(structure.warp.unit)
        power_std = min(0.4, max_power_std) if is_noisy else _PINNED_STD
        priors = [Prior(mean, power_std) for mean in np.where(self.log_columns, 0.0, 1.0)]
        if structure.low_is_input:
            priors.append(Prior(mean=1.0, std=_PINNED_STD))
        log_length_scale = min(0.9 + 0.5 * np.log(column_count), self.max_log_length_scale)
        length_scale = Prior(mean=log_length_scale, std=1e-3)
        if is_curved:
            length_scale = Prior(length_scale.mean, std=0.85, plateau_side=1)
        priors += [length_scale] * column_count
        priors += InputTerms(
            constant=_create_weight_prior(0),
            linear=_create_weight_prior(-1),
            quadratic=_create_weight_prior(-3, enabled=is_curved),
            smooth=_create_weight_prior(-1, enabled=is_curved),
            rough=_create_weight_prior(-4, enabled=is_noisy),
            additive=_create_weight_prior(-3, enabled=is_curved),
        )
        if structure.low is not None:
            priors += LowFidelityTerms(
                factor=_create_weight_prior(-2 if structure.low_gain else 0),
                varying_factor=_create_weight_prior(-5, enabled=is_curved),
                prior_covariance=_create_weight_prior(-6, enabled=is_curved),
                posterior_covariance=Prior(mean=2 * np.log(low_slope + 0.03), std=0.7),
            )
        curve_error = Prior(mean=-6.5, std=1.5) if is_noisy else _DISABLED
        noise = _create_weight_prior(-7, enabled=is_noisy)
        return [*priors, *[curve_error] * 2 * len(structure.curve_columns), noise]


def find_curve_columns(x: Array) -> tuple[int, ...]:
    """The columns along which the rows form several curves, of three rows or more on average."""
    columns = range(x.shape[1])
    return tuple(column for column in columns if 1 < count_curves(x, column) <= len(x) / 3)


def list_candidates(
    rows: Rows,
    low: Process | None = None,
    curve_columns: tuple[int, ...] = (),
    other_inputs: Sequence[Array] = (),
) -> list[Candidate]:
    """Plain or logarithmic outputs and inputs, crossed with two uses of `low` and each `Form`.

    The inputs' scales cover `rows`, the rows of `low`, and the matrices `other_inputs`.
    """
    low_inputs = [] if low is None else [process.centres for process in low.list_levels()]
    warp, is_wide = fit_input_warp(np.vstack([rows.x, *low_inputs, *other_inputs]))
    y = rows.estimates
    log_units = [0.0]
    has_one_sign = bool((y > 0).all() or (y < 0).all())
    if has_one_sign and low is not None:
        has_one_sign = not is_sign_in_doubt(y, low.predict_median(low.centres[:300]))
    if has_one_sign:
        log_units.append(_find_nearest_to_zero(y))
    structures = [Structure(Link.fit(y, unit), warp, curve_columns) for unit in log_units]
    if low is not None:
        values = low.predict_median(rows.x[:: 1 + len(rows.x) // 2000])
        structures = [variant for base in structures for variant in _attach_low(base, low, values)]
    log_masks = [np.zeros_like(is_wide)]
    if is_wide.any():
        log_masks.append(is_wide)
    return [
        Candidate(structure, log_columns, form)
        for structure, log_columns, form in product(structures, log_masks, Form)
        if not (form is Form.LINEAR and structure.low_is_input)
    ]


def _attach_low(base: Structure, low: Process, low_values: Array) -> list[Structure]:
    """`base` with the low fidelity as a factor, and with it as one more input."""
    log_unit = 0.0
    if base.link.log_unit:
        same_sign = low_values[np.sign(low_values) == np.sign(base.link.log_unit)]
        if len(same_sign) < 0.9 * len(low_values):
            return []
        log_unit = _find_nearest_to_zero(same_sign)
    base = replace(base, low=low, low_link=Link.fit(low_values, log_unit))
    gain = base.low_link.scale / base.link.scale
    if not 0.2 < gain < 5:  # Only fidelities of similar magnitude are assumed to share units.
        gain = 0.0
    warp = base.warp.append_standardised_column()
    return [replace(base, low_gain=gain), replace(base, warp=warp, low_is_input=True)]


def _create_weight_prior(mean: float, *, enabled: bool = True) -> Prior:
    return Prior(mean, std=3.0, plateau_side=-1) if enabled else _DISABLED


def _find_nearest_to_zero(values: Array) -> float:
    return float(values[np.abs(values).argmin()])
