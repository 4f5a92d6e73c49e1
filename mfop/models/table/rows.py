"""One output's measurements: their samples, repeats, known noise, curves and rounded copies."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from mfop.data.arrays import Array, compute_column_ranges, find_constant_columns
from mfop.data.duplicates import merge_labels
from mfop.models.table.transforms import Link

CLUSTER_COUNT = 2
MAX_ROUNDING_ERROR = 0.02  # In ranges of a column.


@dataclass(frozen=True)
class Rows:
    """One output's measurements `y`, each taken at `x[index]`. The rows of `x` are distinct.

    If their `noise_stds` are known, `estimates` approximates their noise-free values, and a link
    is linearised there: the logarithm of a very noisy value is biased, or does not exist.
    Otherwise `estimates` is `y`.
    """

    x: Array
    y: Array
    index: Array
    estimates: Array
    noise_stds: Array | None = None

    @classmethod
    def from_table(cls, x: Array, y: Array, noise_stds: Array | None = None) -> "Rows":
        distinct_x, index = np.unique(x, axis=0, return_inverse=True)
        rows = cls(distinct_x, y, index, y, noise_stds)
        if noise_stds is None:
            return rows
        # The most precise rows give the signal's mean and variance, and the rest shrink to it.
        best_three = noise_stds.argsort()[:3]
        precise_values = y[noise_stds <= noise_stds[best_three].max() + 0.3 * y[best_three].std()]
        mean, variance = precise_values.mean(), precise_values.var()
        noise_shares = noise_stds**2 / np.maximum(variance + noise_stds**2, 1e-300)
        return rows.replace_estimates(y + noise_shares * (mean - y))

    def replace_estimates(self, estimates: Array) -> "Rows":
        """Take `estimates`, within the noise of `y`, and with any sign that the rows agree on."""
        assert self.noise_stds is not None
        # The largest of n normal errors is about sqrt(2 log n) standard deviations.
        margins = (1.5 + np.sqrt(2 * np.log(len(self.y)))) * self.noise_stds
        estimates = np.clip(estimates, self.y - margins, self.y + margins)
        significant_values = self.y[np.abs(self.y) > margins]
        signs = np.unique(np.sign(significant_values))
        if len(signs) == 1:
            floors = np.minimum(0.1 * self.noise_stds, np.abs(significant_values).min())
            estimates = signs * np.maximum(signs * estimates, floors)
        return replace(self, estimates=estimates)

    def compute_weights(self) -> Array:
        """Each measurement's precision, which levels off at 1 where its noise is negligible."""
        if self.noise_stds is None:
            return np.ones(len(self.y))
        return 1 / (1 + (self.noise_stds / (0.3 * self.estimates.std() or 1.0)) ** 2)

    def sample(self, max_count: int, rng: np.random.Generator) -> "Rows":
        """Rows at `max_count` random inputs, with a preference for precise measurements."""
        if len(self.x) <= max_count:
            return self
        probabilities = None
        if self.noise_stds is not None:
            weights = np.bincount(self.index, self.compute_weights())
            probabilities = weights / weights.sum()
        return self._select(rng.choice(len(self.x), max_count, replace=False, p=probabilities))

    def sample_clusters(self, max_count: int, rng: np.random.Generator) -> "Rows":
        """Clusters of neighbours, which resolve short length scales, and a tenth at random."""
        if len(self.x) <= max_count:
            return self
        positions = normalise_columns(self.x)
        selected = rng.choice(len(self.x), max_count // 10, replace=False)
        cluster_size = (max_count - len(selected)) // CLUSTER_COUNT
        for centre in positions[selected[:CLUSTER_COUNT]]:
            distances = np.linalg.norm(positions - centre, axis=1)
            distances[selected] = np.inf
            selected = np.append(selected, np.argsort(distances)[:cluster_size])
        return self._select(selected)

    def _select(self, x_indices: Array) -> "Rows":
        is_selected = np.isin(self.index, x_indices)
        kept_indices, index = np.unique(self.index[is_selected], return_inverse=True)
        noise_stds = None if self.noise_stds is None else self.noise_stds[is_selected]
        y, estimates = self.y[is_selected], self.estimates[is_selected]
        return Rows(self.x[kept_indices], y, index, estimates, noise_stds)

    def average_repeats(self, link: Link) -> "Averages":
        """The linked measurements at each `x`, weighted by their precision if that is known."""
        counts = np.bincount(self.index)
        values = link(self.estimates)
        precisions = np.ones(len(values))
        if self.noise_stds is not None:
            slopes = link.compute_derivative(self.estimates)
            values = values + slopes * (self.y - self.estimates)
            precisions = 1 / ((slopes * self.noise_stds) ** 2 + 1e-20)
        total_precisions = np.bincount(self.index, precisions)
        means = np.bincount(self.index, precisions * values) / total_precisions
        squared_deviations = (values - means[self.index]) ** 2
        scatter = np.bincount(self.index, precisions * squared_deviations)
        is_duplicate = np.bincount(self.index, squared_deviations) <= 1e-24  # It counts once.
        if self.noise_stds is None:
            counts = np.where(is_duplicate, 1, counts)
            return Averages(means, counts, float(scatter.sum()), np.zeros(len(means)))
        # Repeats that scatter more than their stated noise raise their mean's variance.
        factors = np.maximum(scatter / np.maximum(counts - 1, 1), np.where(is_duplicate, counts, 1))
        return Averages(means, np.ones_like(counts), 0.0, factors / total_precisions)


class Averages(NamedTuple):
    """A mean at each distinct input. Its variance is `known_variances + unknown noise / counts`."""

    means: Array
    counts: Array
    scatter: float  # The total squared deviation from the means, if the noise is unknown.
    known_variances: Array


def find_low_only_columns(x: Array, low_x: Array) -> Array:
    """A mask of the inputs that are constant in `x` and vary in `low_x`."""
    is_constant = find_constant_columns(compute_column_ranges(x))
    return is_constant & ~find_constant_columns(compute_column_ranges(low_x))


def normalise_columns(x: Array) -> Array:
    """Each column mapped to [0, 1], or to 0 if it is constant."""
    spans = np.ptp(x, axis=0)
    return (x - x.min(0)) / np.where(spans > 0, spans, 1.0)


def label_curves(x: Array, column: int) -> Array:
    """Each row's curve index. The rows of a curve differ in `column` only."""
    return np.unique(np.delete(x, column, axis=1), axis=0, return_inverse=True)[1]


def count_curves(x: Array, column: int) -> int:
    return int(label_curves(x, column).max()) + 1


def restore_rounded_rows(x: Array, y: Array) -> tuple[Array, Array]:
    """Replace each rounded copy of a row by that row, so that it is an exact duplicate."""
    table, index = np.unique(np.hstack([x, y]), axis=0, return_inverse=True)
    points = normalise_columns(table)
    tree = KDTree(points, balanced_tree=False)
    distances, neighbours = tree.query(points, 2, p=np.inf, distance_upper_bound=MAX_ROUNDING_ERROR)
    copies = np.flatnonzero(np.isfinite(distances[:, 1]))
    originals = neighbours[copies, 1]
    # Inputs may differ by a twentieth of the rows' spacing, and outputs by a millionth.
    spacing = len(table) ** (-1 / x.shape[1])
    fractions = np.repeat([0.05 * spacing, 1e-6], [x.shape[1], y.shape[1]])
    tolerances = fractions * np.minimum(np.abs(table[copies]), np.ptp(table, axis=0))
    is_close = np.abs(table[copies] - table[originals]) <= tolerances
    is_match = (is_close | _is_rounding(table[copies], table[originals])).all(1)
    # A repeated measurement can be another's rounding by chance, but not at most of the inputs.
    is_repeat = is_close[:, : x.shape[1]].all(1) & ~is_close.all(1)
    if 2 * is_match[is_repeat].sum() < is_repeat.sum():
        is_match &= ~is_repeat
    pairs = copies[is_match], originals[is_match]
    labels = merge_labels(np.arange(len(table)), np.column_stack(pairs))
    # Each component takes its row with the fewest values that are another's rounding.
    rounded_counts = np.zeros(len(table))
    rounded_counts[pairs[0]] = _is_rounding(table[pairs[0]], table[pairs[1]]).sum(1)
    order = np.lexsort([rounded_counts, labels])
    representatives = order[np.unique(labels[order], return_index=True)[1]]
    restored = table[representatives[labels[index]]]
    return restored[:, : x.shape[1]], restored[:, x.shape[1] :]


def _is_rounding(rounded: Array, exact: Array) -> Array:
    """Where `rounded` is `exact` with two or more of its decimal digits rounded off."""

    def is_multiple(values: Array, step: Array) -> Array:
        return np.abs(values / step - np.round(values / step)) < 1e-6

    with np.errstate(all="ignore"):  # Equal values have a step of 0, and compare as False.
        step = 10 ** np.ceil(np.log10(2 * np.abs(rounded - exact)))
        return is_multiple(rounded, step) & ~is_multiple(exact, step / 10)
