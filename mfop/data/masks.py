"""Masked values: imputation for training, and the region in which predictions are masked."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from mfop.data.arrays import Array, Scaler, validate_finite_array
from mfop.data.layout import Layout

_MAX_REGRESSOR_COUNT = 48
_MAX_REGRESSION_ENTRIES = 2048
_SWEEP_COUNT = 6
_RESIDUAL_LAYER_COUNT = 2
_INITIAL_MSE = 0.1  # standardized, of the values that neighbors give
_RIDGE = 1e-7  # relative to the regressors' mean square


@dataclass(frozen=True, eq=False)
class Mask:
    """The entries that no training case has, as `is_masked (times, sites, channels)`.

    `times` and `sites` are in a frame's units.
    """

    type_tag = "Mask"
    times: Array
    sites: Array
    is_masked: Array

    def resample(self, times: Array, sites: Array) -> Array:
        """`is_masked` at the nearest time and site to each query."""
        if times.shape[1] != self.times.shape[1]:  # one of the two has time as a column of sites
            nearest = _find_nearest_rows(
                _join_rows(self.times, self.sites), _join_rows(times, sites)
            )
            return np.concatenate(self.is_masked)[nearest].reshape(len(times), len(sites), -1)
        time_indices = _find_nearest_rows(self.times, times)
        return self.is_masked[np.ix_(time_indices, _find_nearest_rows(self.sites, sites))]


def _join_rows(times: Array, sites: Array) -> Array:
    return np.hstack([times.repeat(len(sites), 0), np.tile(sites, (len(times), 1))])


def _find_nearest_rows(nodes: Array, queries: Array) -> Array:
    if len(nodes) == 1:
        return np.zeros(len(queries), int)
    if np.array_equal(nodes, queries):
        return np.arange(len(nodes))
    return KDTree(nodes).query(queries)[1]


def validate_masked_array(values: Any, name: str) -> Array:
    """`validate_finite_array` of the unmasked entries. A list of masked arrays is stacked."""
    if isinstance(values, list | tuple) and any(map(np.ma.is_masked, values)):
        values = np.ma.stack(values)
    if not np.ma.is_masked(values):
        remedy = "remove it, fill it, or mask it with numpy.ma.masked_invalid"
        return validate_finite_array(values, name, keep_type=True, remedy=remedy)
    data = validate_finite_array(values.filled(0), name, keep_type=True)
    return np.ma.array(data, mask=values.mask.copy())


def find_site_neighbors(layout: Layout, case: int = 0) -> Array:
    """`(sites, neighbors)`: the indices of each site's nearest sites, in units of the spacing."""
    ranks = {name: axis.argsort().argsort().astype(float) for name, axis in layout.axes.items()}
    points = []
    if layout.points:
        mesh = layout.get_points(case)
        spacing = np.ptp(mesh, axis=0).max() / len(mesh) ** (1 / mesh.shape[1])
        points = [mesh / (spacing or 1.0)]
    sites = replace(layout, axes=ranks, points=points, shared=True).get_sites()
    if len(sites) == 1:
        return np.zeros((1, 1), int)
    neighbor_count = min(len(sites), 3 ** min(sites.shape[1], 3))
    return KDTree(sites).query(sites, k=neighbor_count)[1]


def impute_values(values: Array, is_masked: Array, neighbors: Array, inputs: Array) -> None:
    """Fill the masked entries of `values (cases, times, sites, channels)`, in place.

    An entry that other cases have is regressed on those cases. An entry that none has continues
    its neighbors, so that interpolation beside a masked region reads plausible values.
    """
    is_unobserved = is_masked.all(0)
    if is_unobserved.all(1).any():
        time, channel = np.argwhere(is_unobserved.all(1))[0]
        raise ValueError(
            f"values is masked at every site for time index {time} and channel {channel}; "
            "remove that time or channel"
        )
    is_gap = is_masked & ~is_unobserved
    if is_gap.any():
        entry_means = np.ma.array(values, mask=is_masked).mean(0).filled(0)
        np.copyto(values, entry_means, where=is_gap, casting="same_kind")
        _extend_values(values, is_masked, neighbors, _RESIDUAL_LAYER_COUNT)
        _regress_gaps(values, is_masked, is_gap, neighbors, inputs)
    if is_unobserved.any():
        # The mean remains at sites that no chain of neighbors connects to an observed one.
        means = values.mean(2, keepdims=True, where=~is_unobserved)
        np.copyto(values, means, where=is_unobserved)
        _extend_values(values, is_unobserved[None], neighbors, len(neighbors))


def _extend_values(values: Array, is_masked: Array, neighbors: Array, layer_count: int) -> None:
    """Set masked entries to the mean of their known neighbors, one layer at a time, in place."""
    is_known = ~is_masked
    for _ in range(layer_count):
        is_pending = ~is_known.all((0, 1, 3))
        sites = np.flatnonzero(is_pending & is_known.any((0, 1, 3))[neighbors].any(1))
        counts = sum(is_known[:, :, column].astype(np.uint8) for column in neighbors[sites].T)
        is_reached = ~is_known[:, :, sites] & (counts > 0)
        if not is_reached.any():
            return
        totals = sum(values[:, :, column] * is_known[:, :, column] for column in neighbors[sites].T)
        means = totals / np.maximum(counts, 1)
        values[:, :, sites] = np.where(is_reached, means, values[:, :, sites])
        is_known[:, :, sites] |= is_reached


def _regress_gaps(
    values: Array, is_masked: Array, is_gap: Array, neighbors: Array, inputs: Array
) -> None:
    """Gauss-Seidel sweeps: each case's gaps from its regression on the most similar cases."""
    generator = np.random.default_rng(0)
    channel_scales = np.ma.array(values, mask=is_masked).std((0, 1, 2)).filled(0)
    channel_scales[channel_scales == 0] = 1
    features = Scaler.fit_standard(inputs)(inputs)
    rows = values.reshape(len(values), -1)
    gap_rows = is_gap.reshape(rows.shape)
    regressions = []
    for case in np.flatnonzero(gap_rows.any(1)):
        entries = generator.permutation(np.flatnonzero(~is_masked[case]))[:_MAX_REGRESSION_ENTRIES]
        gaps = generator.permutation(np.flatnonzero(gap_rows[case]))[:_MAX_REGRESSION_ENTRIES]
        order = np.square(features - features[case]).sum(1).argsort()
        regressor_count = min(_MAX_REGRESSOR_COUNT, 1 + len(entries) // 4)
        others = order[order != case][:regressor_count]
        regressions.append((case, entries, others, gap_rows[np.ix_(others, gaps)].mean(1)))
    imputation_mses = np.full(len(values), _INITIAL_MSE)
    for case, entries, others, overlaps in regressions * _SWEEP_COUNT:
        differences = rows[np.ix_(others, entries)] - rows[case, entries]
        differences = differences / channel_scales[entries % len(channel_scales)]
        # A regressor counts for less where its own values in these gaps are imputed.
        covariance = differences @ differences.T / len(entries)
        covariance += np.diag(overlaps * imputation_mses[others])
        covariance += (_RIDGE * covariance.diagonal().mean() or 1.0) * np.eye(len(others))
        weights = np.linalg.solve(covariance, np.ones(len(others)))
        imputation_mses[case] = 1 / weights.sum()
        estimate = (weights / weights.sum() @ rows[others]).reshape(values.shape[1:])
        residual = np.where(is_masked[case], 0, values[case] - estimate)
        _extend_values(residual[None], is_masked[case][None], neighbors, _RESIDUAL_LAYER_COUNT)
        np.copyto(values[case], estimate + residual, where=is_gap[case], casting="same_kind")
