"""One prediction and one error bar from a weighted set of processes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize.elementwise import find_root
from scipy.special import ndtr, ndtri

from mfop.data.arrays import Array
from mfop.models.blocks import evaluate_in_blocks
from mfop.models.table.bands import BandCorrection
from mfop.models.table.process import BLOCK_ROWS, Process
from mfop.models.table.rows import count_curves

BAND_COVERAGE = 0.9
BAND_STDS = ndtri((1 + BAND_COVERAGE) / 2)
BAND_INFLATION = 1.5  # Set on the tuning half of tests/benchmarks/table_transforms.py.
MAX_OVERSHOOT = 2.0  # In ranges of the data: how far a member may exceed it at full weight.
_BLOCK_PAIRS = 16_384  # Pairs of a row and a centre that stay in the processor's cache.
_TINY = 1e-290


@dataclass(eq=False)
class Mixture:
    """The weighted processes of one output, most probable first.

    `known_noise_std` is the stated noise of a new measurement, which the members leave out.
    """

    type_tag = "TableMixture"
    members: list[Process]
    weights: list[float]
    std_factor: float = 1.0
    band_correction: BandCorrection | None = None
    known_noise_std: float = 0.0

    @cached_property
    def is_ill_conditioned(self) -> bool:
        """Whether `covariance @ alpha` loses over four digits to cancellation in any process."""
        processes = {process for member in self.members for process in member.list_levels()}
        return any(
            process.cholesky[0, 0] ** 2 * np.linalg.norm(process.alpha) > 1e4
            for process in processes
        )

    @cached_property
    def _fitted_values(self) -> Array:
        best = self.members[0]
        return best.predict_median(best.centres[:: 1 + len(best.centres) // 300])

    @cached_property
    def _band_factor(self) -> float:
        """Few curves or rows say little about an error that all members share."""
        best = self.members[0]
        counts = [count_curves(best.centres, column) for column in best.structure.curve_columns]
        return 1 + BAND_INFLATION / min([len(best.centres), *counts])

    def predict(self, x: Array, *, return_std: bool, include_noise: bool = True) -> Array:
        """Columns: the median, then the std of a normal distribution with the same 90% band.

        Moments would not do: one improbable logarithmic member can make them arbitrarily large.
        """
        block_rows = max(BLOCK_ROWS, _BLOCK_PAIRS // len(self.members[0].centres))
        latents = evaluate_in_blocks(
            lambda rows: self._predict_latents(x[rows], include_noise), [len(x)], [block_rows]
        )
        means, stds = np.ascontiguousarray(latents.T)
        links = [member.structure.link for member in self.members]
        distinct_links = list(dict.fromkeys(links))
        link_indices = [distinct_links.index(link) for link in links]
        signed_stds = np.array([[-1 if link.log_unit < 0 else 1] for link in links]) * stds
        quantiles = [
            link.inverse_transform(mean + np.outer([0, -2, 2], std))
            for link, mean, std in zip(links, means, stds, strict=True)
        ]
        medians, lower_ends, upper_ends = np.stack(quantiles, axis=1)
        weights = self.compute_local_weights(medians)

        def compute_cdf(values: Array, rows: Array) -> Array:
            linked = np.array([link(values) for link in distinct_links])[link_indices]
            scores = (linked - means[:, rows]) / signed_stds[:, rows]
            return (weights[:, rows] * ndtr(scores)).sum(0)

        def compute_median_error(offset: Array, rows: Array) -> Array:
            return compute_cdf(centre[rows] + offset, rows) - 0.5

        def compute_coverage_error(half_width: Array, rows: Array) -> Array:
            upper = compute_cdf(median[rows] + half_width, rows)
            return upper - compute_cdf(median[rows] - half_width, rows) - BAND_COVERAGE

        ends = np.vstack([lower_ends, upper_ends])
        centre = np.median(ends, axis=0)
        resolution = np.spacing(np.abs(centre)) + _TINY
        width = np.ptp(ends, axis=0) + resolution
        scale = 1e-12 * width + np.median(np.abs(ends - centre), axis=0)
        median = centre + _find_offset(compute_median_error, -width, width, scale, centre)
        if not return_std:
            return median[:, None]
        half_width = _find_offset(compute_coverage_error, np.zeros(len(x)), width, scale, centre)
        std = np.maximum(half_width, resolution) / BAND_STDS
        std *= self._band_factor * self.std_factor
        if self.band_correction is not None:
            correction = self.band_correction.compute_std(self.members[0], x.astype(float), median)
            std = np.hypot(std, correction)
        if include_noise:
            std = np.hypot(std, self.known_noise_std)
        return np.column_stack([median, std])

    def _predict_latents(self, x: Array, include_noise: bool) -> Array:
        """`(rows, members, 2)`: each member's mean and standard deviation."""
        cache: dict[Any, Any] = {}
        latents = [
            member.predict_latent(x, cache, include_noise=include_noise) for member in self.members
        ]
        return np.array(latents, dtype=float).transpose(2, 0, 1)

    def compute_local_weights(self, medians: Array) -> Array:
        """Each member's weight at each row, reduced where it is far outside the data's range.

        The evidence sees the training rows only, and a logarithmic member can diverge between them.
        """
        fitted = self._fitted_values
        overshoot = np.maximum(medians - fitted.max(), fitted.min() - medians)
        overshoot = np.maximum(overshoot, MAX_OVERSHOOT * np.ptp(fitted) + _TINY)
        weights = np.array(self.weights)[:, None] * (overshoot.min(0) / overshoot) ** 2
        return weights / weights.sum(0)


def _find_offset(
    function: Callable[..., Array], lower: Array, upper: Array, scale: Array, centre: Array
) -> Array:
    """The root of an increasing `function(offset, rows)`, to the rounding error of `centre`.

    It searches in asinh(offset / scale), so a bracket that one member widens costs few iterations.
    """
    unit = scale / (np.abs(centre) + scale)  # Makes one tolerance right for every row.

    def convert_to_offset(position: Array, rows: Any) -> Array:
        return scale[rows] * np.sinh(position / unit[rows])

    result = find_root(
        lambda position, rows: function(convert_to_offset(position, rows), rows),
        (unit * np.arcsinh(lower / scale), unit * np.arcsinh(upper / scale)),
        args=(np.arange(len(scale)),),
        tolerances={"xatol": 1e-15, "fatol": 1e-15},
    )
    # A link's overflow limit can leave the root outside the bracket; then take the nearer end.
    nearer_end = np.where(result.f_bracket[0] > 0, lower, upper)
    return np.where(result.success, convert_to_offset(result.x, slice(None)), nearer_end)
