"""Groups of cases that repeat one another, and so must be held out together."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.special import betainc

from mfop.data.arrays import Array, Scaler
from mfop.data.fields import Fields

_MAX_COPY_COUNT = 4  # of one case, beside itself
_MAX_SEARCH_DIMENSION = 8  # a k-d tree is slow in more; a random projection keeps pairs close
_MAX_PAIR_RATIO = 0.35  # of the distance within a pair to that of the next case
_MAX_CLUSTER_RATIO = 0.1  # the same for larger groups, which may be a design's own clusters
_SIGNIFICANCE_LEVEL = 1e-3
_MAX_FALSE_DISCOVERY_RATE = 0.35
_MIN_GROUP_COUNT = 3
_ROUNDING_RATIO = 0.01  # closer cases are duplicates even if that leaves fewer groups
_FINGERPRINT_SIZE = 256


class Duplicates(NamedTuple):
    """For each case of all fidelities, a group label that its duplicates share.

    `is_copy` marks the cases that repeat both the inputs and the field of an earlier one.
    """

    groups: Array
    is_copy: Array


def find_duplicate_cases(fidelities: Sequence[Fields]) -> Duplicates:
    """Cases are duplicates if their inputs nearly match, or if their fields match exactly."""
    labels = group_duplicate_inputs(np.vstack([fields.inputs for fields in fidelities]))
    offsets = np.cumsum([0, *map(len, fidelities[:-1])])
    pairs = np.vstack(
        [
            offset + _find_identical_fields(fields)
            for offset, fields in zip(offsets, fidelities, strict=True)
        ]
    )
    first, second = pairs.T
    is_copy = np.isin(np.arange(len(labels)), second[labels[first] == labels[second]])
    merged = merge_labels(labels, labels[pairs])
    return Duplicates(merged if merged.max() + 1 >= _MIN_GROUP_COUNT else labels, is_copy)


def group_duplicate_inputs(inputs: Array) -> Array:
    """A label for each row, shared by rows that are far closer than the spacing of the others.

    The labels count from zero, in the lexicographic order of the rows.
    """
    # Rounded, so that inputs that went through a float32 file match.
    rounded = np.round(Scaler.fit_standard(inputs)(inputs), 5) + 0.0
    _, first_rows, labels = np.unique(rounded, axis=0, return_index=True, return_inverse=True)
    if len(first_rows) < _MIN_GROUP_COUNT:
        return labels.ravel()
    points = _embed_inputs(inputs[first_rows])
    neighbor_count = min(2 * _MAX_COPY_COUNT, len(points) - 1)
    distances, neighbors = KDTree(points).query(points, k=range(2, neighbor_count + 2))
    ratios = np.zeros(neighbors.shape)  # positive where a neighbor is a copy
    for copy_count in range(1, min(_MAX_COPY_COUNT + 1, neighbor_count)):
        ratio = distances[:, copy_count - 1] / distances[:, copy_count]
        has_copies = _find_points_with_copies(distances, copy_count)
        ratios[has_copies, :copy_count] = ratio[has_copies, None]
    is_copy = ratios > 0
    if is_copy[:, 0].mean() > 0.5:  # the rest are copies too, but lie close to a third case
        is_copy[:, 0] |= distances[:, 0] <= distances[is_copy].max()
    pairs = np.column_stack([is_copy.nonzero()[0], neighbors[is_copy]])
    merged = merge_labels(labels.ravel(), pairs)
    if merged.max() + 1 < _MIN_GROUP_COUNT and ratios.max() > _ROUNDING_RATIO:
        return labels.ravel()
    return merged


def _embed_inputs(inputs: Array) -> Array:
    """Standard scores in few dimensions, with the logarithms of skewed positive columns."""
    lower, median, upper = np.quantile(inputs, [0, 0.5, 1], axis=0)
    is_logarithmic = (lower > 0) & (upper > 10 * lower) & (median - lower < 0.2 * (upper - lower))
    points = inputs.copy()
    points[:, is_logarithmic] = np.log(inputs[:, is_logarithmic])
    points = Scaler.fit_standard(points)(points)
    if points.shape[1] <= _MAX_SEARCH_DIMENSION:
        return points
    return points @ np.random.default_rng(0).normal(size=(points.shape[1], _MAX_SEARCH_DIMENSION))


def _find_points_with_copies(distances: Array, copy_count: int) -> Array:
    """A mask of the points whose `copy_count` nearest neighbors are too close to be chance.

    Among independent points in D dimensions, (d_k / d_(k+1))^(kD) is uniform on (0, 1), where d_k
    is the distance to the k-th neighbor. A binomial test finds an excess of small values.
    """
    ratios = distances[:, copy_count - 1] / distances[:, copy_count]
    p_values = ratios ** (copy_count * _estimate_dimension(distances))
    max_ratio = _MAX_PAIR_RATIO if copy_count == 1 else _MAX_CLUSTER_RATIO
    thresholds = np.sort(p_values[ratios < max_ratio])
    # The members of a group are one observation.
    trial_count = len(ratios) / (copy_count + 1)
    group_counts = np.arange(1, len(thresholds) + 1) / (copy_count + 1)
    tail_probabilities = betainc(group_counts, trial_count - group_counts + 1, thresholds)
    is_significant = tail_probabilities < _SIGNIFICANCE_LEVEL
    is_significant &= thresholds * trial_count < _MAX_FALSE_DISCOVERY_RATE * group_counts
    # A single cluster is the dense end of a logarithmic design.
    is_significant &= group_counts >= min(copy_count, 2)
    if not is_significant.any():
        return np.zeros(len(ratios), bool)
    return p_values <= thresholds[is_significant][-1]


def _estimate_dimension(distances: Array) -> float:
    """The intrinsic dimension, from the farther neighbors. A low value is conservative."""
    if distances.shape[1] < 2 * _MAX_COPY_COUNT:
        return 1.0
    growth = np.log(distances[:, -1] / distances[:, _MAX_COPY_COUNT - 1]).mean()
    return float(np.clip(0.8 * np.log(2) / (growth + 1e-9), 1, 2))


def _find_identical_fields(fields: Fields) -> Array:
    """`(pairs, 2)`: cases with equal values. Empty if many are equal, as on a plateau."""
    cases_by_fingerprint = defaultdict(list)
    for case, values in enumerate(fields.values):
        indices = np.linspace(0, values.size - 1, min(values.size, _FINGERPRINT_SIZE)).astype(int)
        cases_by_fingerprint[values.flat[indices].tobytes()].append(case)
    if max(map(len, cases_by_fingerprint.values())) > _MAX_COPY_COUNT + 1:
        cases_by_fingerprint.clear()
    pairs = [
        (first, second)
        for cases in cases_by_fingerprint.values()
        for first, second in combinations(cases, 2)
        if np.array_equal(fields.values[first], fields.values[second])
    ]
    return np.array(pairs, int).reshape(-1, 2)


def merge_labels(labels: Array, pairs: Array) -> Array:
    """Renumber `labels` so that the two of each of `pairs` are equal."""
    size = labels.max() + 1
    graph = sparse.coo_array((np.ones(len(pairs)), (pairs[:, 0], pairs[:, 1])), (size, size))
    return connected_components(graph, directed=False)[1][labels].astype(int)
