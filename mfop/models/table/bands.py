"""Two errors that a process's posterior understates: a new batch's offset, and extrapolation.

The coefficients were set on random problems, other than those of the tests and the benchmark.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from mfop.data.arrays import Array, compute_column_ranges
from mfop.models.table.process import Process, restrict_to_exact
from mfop.models.table.rows import Rows

MAX_BATCH_COUNT = 20  # With more batches, the hyperparameters resolve the offsets.
NEGLIGIBLE_VARIANCE = 1e-8  # In linked units, in which the output's variance is 1.
_OFFSET_VARIANCES = np.exp(np.arange(-36, 4.1, 0.5))  # A quadrature grid, in linked units.


@dataclass(eq=False)
class BandCorrection:
    """Rows that agree in `batch_columns[i]` may share an offset with `offset_variances[i]`."""

    type_tag = "TableBandCorrection"
    input_ranges: Array
    output_range: Array
    batch_columns: list[list[int]]
    offset_variances: list[float]

    @classmethod
    def fit(cls, process: Process, rows: Rows) -> "BandCorrection":
        """A batch is one curve or, if there are no curves, the rows with one value of an input."""
        output_range = compute_column_ranges(rows.estimates)
        correction = cls(compute_column_ranges(rows.x), output_range, [], [])
        columns = range(rows.x.shape[1])
        groupings = [
            [column for column in columns if column != curve_column]
            for curve_column in process.structure.curve_columns
        ]
        repeat_counts = rows.average_repeats(process.structure.link).counts
        max_batch_count = min(repeat_counts.sum() / 3, MAX_BATCH_COUNT)
        groupings = _select_groupings(rows.x, groupings, max_batch_count)
        if not groupings:
            groupings = _select_groupings(rows.x, [[column] for column in columns], max_batch_count)
        for grouping in groupings:
            process, rows = restrict_to_exact(process, rows)
            correction.batch_columns.append(grouping)
            correction.offset_variances.append(_estimate_variance(process, rows, grouping))
        return correction

    def compute_std(self, process: Process, x: Array, median: Array) -> Array:
        """The standard deviation to add in quadrature at `x`, where the prediction is `median`."""
        structure, link = process.structure, process.structure.link
        distances = self._compute_distances(process, x)
        # The prediction also inherits the measured batches' offsets, which a trend amplifies.
        variance = 4.5 * (1 + 2 * distances) ** 2 * self._compute_offset_variance(process, x)
        growth = 2 * distances**4 / (1 + distances**3)
        is_outside = distances > 1e-3
        if is_outside.any():
            # A trend's error grows with the distance, and with the change in either fidelity.
            low_values = structure.compute_features(x[is_outside]).low_values
            squared_change = 1 + link(median[is_outside]) ** 2 + low_values**2
            variance[is_outside] += growth[is_outside] ** 2 * squared_change
        # Under a logarithmic link, the band must not vanish with a median that tends to zero.
        values = [median, np.clip(median, *self.output_range)]
        slopes = np.abs([link.compute_derivative(value) for value in values]).min(0)
        return np.sqrt(variance) / slopes

    def _compute_offset_variance(self, process: Process, x: Array) -> Array:
        """The largest variance among the groupings in which each row starts a new batch."""
        variances = np.zeros(len(x))
        for columns, variance in zip(self.batch_columns, self.offset_variances, strict=True):
            units = process.structure.warp.spans[columns]
            distances = cdist(x[:, columns] / units, process.centres[:, columns] / units)
            is_new = distances.min(1) > 1e-6
            variances[is_new] = np.maximum(variances[is_new], variance)
        return variances

    def _compute_distances(self, process: Process, x: Array) -> Array:
        """How far each row is outside `input_ranges`, in multiples of them.

        The part of that distance which the low fidelity covers counts in its own, wider, ranges.
        """
        powers = process.hyperparameters.powers
        points = np.zeros((2 + len(x), len(powers)))  # The low fidelity may be a last column.
        points[:, : x.shape[1]] = np.vstack([self.input_ranges, x])
        excesses = []
        # A small step below a logarithmic input's range is a large one on its own scale.
        for column_powers in (np.ones_like(powers), powers):
            warped = process.structure.warp(points, column_powers)[: x.shape[1]].T / 3
            (lower, upper), positions = warped[:2], warped[2:]
            covered = np.clip(positions, -0.5, 0.5)
            excess = np.abs(positions - covered) / np.maximum(upper - lower, 0.25)
            excesses.append(excess + np.abs(covered - np.clip(covered, lower, upper)))
        return np.linalg.norm(np.max(excesses, axis=0), axis=1)


def _select_groupings(x: Array, groupings: list[list[int]], max_count: float) -> list[list[int]]:
    """The lists of columns whose values divide `x` into 2 to `max_count` batches."""
    return [
        columns for columns in groupings if 1 < len(np.unique(x[:, columns], axis=0)) <= max_count
    ]


def _estimate_variance(process: Process, rows: Rows, columns: list[int]) -> float:
    """The posterior mean of the variance of an additional offset for each batch.

    A smooth term can explain the offsets of a few batches, so the mode would be far too small.
    """
    labels = np.unique(rows.x[:, columns], axis=0, return_inverse=True)[1]
    if process.noise_variance < NEGLIGIBLE_VARIANCE and not _are_parallel(process, columns, labels):
        return 0.0  # A noise-free response to these columns, as in a simulated grid.
    indicators = np.eye(labels.max() + 1)[labels].T
    # The offsets are a low-rank update of the covariance, whose likelihood has a closed form.
    whitened = process.solve_cholesky(indicators)
    axes, singular_values, _ = np.linalg.svd(whitened, full_matrices=False)
    scores = indicators @ process.alpha @ axes
    ratios = 1 + np.outer(_OFFSET_VARIANCES, singular_values**2)
    gains = np.outer(_OFFSET_VARIANCES, scores**2) / ratios
    log_likelihoods = 0.5 * (gains - np.log(ratios)).sum(1)
    # Log-normal near the batch means' variance, which few batches understate, and level below it.
    means = rows.average_repeats(process.structure.link).means
    batch_variance = np.var(indicators @ means / indicators.sum(1), ddof=1) + 1e-12
    prior_scores = (np.log(_OFFSET_VARIANCES / batch_variance) - 2) / 2
    plateau = np.where(prior_scores < 0, 0.3 / len(indicators), 0.0)
    prior = np.exp(-0.5 * prior_scores**2) + plateau
    return float(softmax(log_likelihoods + np.log(prior)) @ _OFFSET_VARIANCES)


def _are_parallel(process: Process, columns: list[int], labels: Array) -> bool:
    """Whether each batch of `process.centres` differs from the first mainly by a constant."""
    moved = process.centres.copy()
    moved[:, columns] = moved[0, columns]
    own, first = (
        process.structure.link(process.predict_median(x)) for x in (process.centres, moved)
    )
    differences = own - first
    offsets = np.bincount(labels, differences) / np.bincount(labels)
    return bool(np.std(differences - offsets[labels]) < 0.2 * np.std(offsets))
