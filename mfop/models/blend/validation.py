"""The held-out values on which a fit is scored, and the baseline that it is compared with."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from mfop.data.arrays import Array, Scaler
from mfop.data.resampling import resample_values
from mfop.models.baselines import compute_level_weights
from mfop.models.blend.cases import CaseSplit
from mfop.models.blend.embedding import Embedding
from mfop.models.blend.interpolation_error import (
    compute_interpolation_variance,
    draw_off_node_queries,
)
from mfop.models.blend.kriging import CaseKriging
from mfop.models.blend.model import Blend
from mfop.models.blend.uncertainty import (
    ErrorBars,
    Predict,
    calibrate_spread,
    compute_spread,
    find_neighbors,
)
from mfop.models.contract import create_validation

COMPRESSION_TOLERANCE = 0.02  # the fraction of the error that knots, or truncated modes, may add
_MAX_CALIBRATION_CASES = 100
_MIN_RELATIVE_RATIO = 0.02  # truncated modes leave some error even at a training case
_TUNING_OPTIMISM = 8  # tuning lowers the leave-out MSE by this many cases' worth for each input
_MIN_NETWORK_GAIN = 0.1  # of kriging's MSE
_OFF_NODE_SHAPE = (3, 16, 64)  # cases, times and sites


class HeldOutSample:
    """The held-out cases' `values` at every time, and at about `size` sites in total."""

    def __init__(self, cases: CaseSplit, size: int, generator: np.random.Generator) -> None:
        fields, frame = cases.fidelities[-1], cases.frames[-1]
        indices = cases.held_out_indices.tolist()
        meshes = indices[:1] if fields.layout.shared else indices
        sites_per_mesh = max(size // len(meshes), 4)
        selections = []
        sites = []
        for mesh in meshes:
            self.times, mesh_sites = frame.normalize_coordinates(fields.layout, mesh)
            order = generator.permutation(len(mesh_sites))
            if frame.mask:
                order = order[~frame.mask.is_masked.all((0, 2))[order]]
            selections.append(np.sort(order[:sites_per_mesh]))
            sites.append(mesh_sites[selections[-1]])
        self.inputs = fields.inputs[indices]
        self.sites = np.vstack(sites)

        # If each case has its own mesh, the other cases' sites have zero weight.
        self.values = np.zeros((len(indices), len(self.times), len(self.sites), fields.channels))
        self.weights = np.zeros((len(indices), 1, len(self.sites), 1))
        self.is_observed = np.ones(self.values.shape, bool)  # imputed values are not scored
        offsets = np.cumsum([0, *map(len, selections)])
        for row, case in enumerate(indices):
            mesh = row % len(meshes)
            columns = slice(offsets[mesh], offsets[mesh + 1])
            weights = fields.get_site_weights(case)[selections[mesh]] + 1e-30
            self.values[row, :, columns] = fields.get_case_values(case)[:, selections[mesh]]
            self.weights[row, 0, columns, 0] = weights / weights.sum()
            if (mask := fields.get_case_mask(case)) is not None:
                self.is_observed[row, :, columns] = ~mask[:, selections[mesh]]

    def average_sites(self, values: Array) -> Array:
        """`(cases, times, channels)`: the weighted mean of `values` over the sites."""
        weights = self.weights * self.is_observed
        return (values * weights).sum(2) / (weights.sum(2).mean((0, 1)) + 1e-300)

    def select_own_sites(self, values: Array) -> Array:
        """`(entries, channels)`: `values` at the sites of each case's own mesh."""
        return values[(self.weights[..., 0] > 0) & self.is_observed.any(-1)]

    def create_report(self, predicted: Array, interpolated: Array) -> dict[str, Any]:
        """A `Blend`'s `validation`."""
        mse, interpolation_mse = (
            self.average_sites(np.square(values - self.values)).mean((0, 1))
            for values in (predicted, interpolated)
        )
        return create_blend_validation(len(self.inputs), mse, interpolation_mse)


def choose_kriging_shares(
    sample: HeldOutSample,
    kriging: CaseKriging,
    network_errors: Array,
    kriging_errors: Array,
    is_network_time: Array,
) -> tuple[Array, Array]:
    """The least-squares shares `(times, channels)`, and those with each of the cases left out.

    Kriging has the whole share of the times that the network skipped, and none of those at which
    it gains too little to justify its storage. It has all shares if the network adds little.
    """
    difference = network_errors - kriging_errors
    products = sample.average_sites(network_errors * difference)
    squares = sample.average_sites(difference**2) + 1e-300
    shares = (products.sum(0) / squares.sum(0)).clip(0, 1)
    leave_out_shares = shares
    if len(products) > 1:
        other_squares = squares.sum(0) - squares + 1e-300
        leave_out_shares = ((products.sum(0) - products) / other_squares).clip(0, 1)

    is_skipped = ~is_network_time
    gains = (2 * shares * products.mean(0) - shares**2 * squares.mean(0)).mean(1)
    gains[is_skipped] = 0
    errors = np.where(is_skipped[:, None, None], kriging_errors, network_errors)
    mse = sample.average_sites(errors**2).mean((0, 2))
    is_stored = kriging.select_times(mse, gains, is_skipped, COMPRESSION_TOLERANCE)

    def restrict_shares(values: Array) -> Array:
        return np.where(is_skipped[:, None], 1.0, values * is_stored[:, None])

    shares, leave_out_shares = restrict_shares(shares), restrict_shares(leave_out_shares)
    blend_errors = network_errors - leave_out_shares[..., None, :] * difference
    blend_mse, kriging_mse = (
        sample.average_sites(values**2).mean((0, 1)) for values in (blend_errors, kriging_errors)
    )
    if is_stored.all() and (blend_mse >= (1 - _MIN_NETWORK_GAIN) * kriging_mse).all():
        return np.ones_like(shares), np.ones_like(shares)
    return shares, leave_out_shares


def calibrate_error_bars(
    sample: HeldOutSample,
    cases: CaseSplit,
    predict: Predict,
    errors: Array,
    embedding: Embedding,
    kriging: CaseKriging | None,
) -> ErrorBars:
    """Error bars that cover the standardized `errors` of `predict` at the held-out cases.

    `kriging` is given if it is the whole model. Its leave-out errors then count too.
    """
    all_inputs = torch.tensor(cases.get_distinct_inputs(np.ones_like(cases.is_training)))
    training_inputs = torch.tensor(cases.get_distinct_inputs(cases.is_training))
    neighbors = find_neighbors(sample.inputs, embedding, training_inputs)
    spreads = compute_spread(predict, predict(sample.inputs), neighbors)
    if kriging is None:
        entries = (sample.select_own_sites(errors), sample.select_own_sites(spreads))
        return ErrorBars(embedding, all_inputs, *calibrate_spread(*entries, len(errors)))

    ensemble = kriging.create_ensemble(kriging.is_training)
    inputs = cases.inputs[cases.is_training & (cases.levels == cases.levels[-1])]
    rows = slice(None, None, 1 + (len(inputs) - 1) // _MAX_CALIBRATION_CASES)
    inputs, leave_out_errors = inputs[rows], kriging.leave_out_errors[rows]
    variances = kriging.compute_leave_out_variances(ensemble)[:, rows]
    other_neighbors = find_neighbors(inputs, embedding, training_inputs, is_left_out=True)
    other_spreads = compute_spread(predict, predict(inputs) - leave_out_errors, other_neighbors)
    ratios = np.concatenate(
        [
            ensemble.compute_variance_ratios(sample.inputs, neighbors),
            ensemble.compute_variance_ratios(inputs, other_neighbors, variances),
        ]
    )
    min_ratio = _MIN_RELATIVE_RATIO * np.median(ratios, axis=0)
    errors = np.concatenate([errors, leave_out_errors]) / np.sqrt(ratios.clip(min_ratio))
    spreads = np.concatenate([spreads, other_spreads])
    is_weighted = sample.weights[0, 0, :, 0] > 1e-20
    case_count = len(errors)
    errors, spreads = (
        values[:, :, is_weighted].reshape(-1, values.shape[3]) for values in (errors, spreads)
    )
    gain, floor = calibrate_spread(errors, spreads, case_count)
    parameter_count = ensemble.kernels[0].embedding.matrix.shape[1] - 1
    gain *= 1 + _TUNING_OPTIMISM * min(parameter_count / len(training_inputs), 0.25)
    return ErrorBars(embedding, all_inputs, gain, floor, min_ratio=min_ratio)


def compute_case_variance(sketch: Array, levels: Array) -> Array:
    """Each channel's mean variance between cases, at the fidelity where it is largest."""
    variances = []
    for level in np.unique(levels):
        rows = np.flatnonzero(levels == level)
        variances.append(sketch[rows[:: 1 + len(rows) // 32]].var(0).mean((0, 1), dtype=float))
    return np.max(variances, axis=0)


def create_blend_validation(case_count: int, mse: Array, baseline_mse: Array) -> dict[str, Any]:
    """The contract's entries from each channel's mean squared errors, and their overall means."""
    source = f"{case_count} held-out cases"
    return create_validation(source, np.sqrt(mse), "interpolation", np.sqrt(baseline_mse)) | {
        "cases": case_count,
        "mse": float(mse.mean()),
        "interpolation_mse": float(baseline_mse.mean()),
    }


def estimate_off_node_mse(model: Blend, cases: CaseSplit, sample: HeldOutSample) -> Array:
    """Each channel's mean squared error from interpolation, at random positions between nodes."""
    fields, frame, layout = cases.fidelities[-1], model.frame, model.node_layouts[0]
    case_count, time_count, site_count = _OFF_NODE_SHAPE
    generator = np.random.default_rng(0)
    times = sample.times[:1].repeat(time_count if sample.times.size else 1, axis=0)
    sites = generator.choice(sample.sites, site_count if sample.sites.size else 1)
    times, sites = draw_off_node_queries(layout, frame, times, sites, generator)
    indices = cases.held_out_indices[:case_count]

    def interpolate_cases(case_indices: Array, times: Array, sites: Array) -> Array:
        values = resample_values(fields, frame, times, sites, case_indices, extrapolate=True)
        return values / frame.values.scale

    if model.layout:  # the held-out values cost less to read than predictions
        variance = compute_interpolation_variance(
            interpolate_cases, indices, times, sites, layout, frame
        )
    else:  # on a copy, as the model caches its network, which is still in training
        variance = replace(model).compute_off_node_variance(fields.inputs[indices], times, sites)
    variance = np.broadcast_to(variance, (len(indices), len(times), len(sites), frame.channels))
    return frame.restore_constants(variance.mean((0, 1, 2)) * frame.values.scale**2, 0.0)


def interpolate_sketch(cases: CaseSplit, sketch: Array, inputs: Array) -> Array:
    """What `Baseline` predicts at `inputs` from the training rows of the two finest fidelities."""
    scaler = Scaler.fit_standard(cases.inputs)
    finest_level = len(cases.frames) - 1
    is_high = cases.is_training & (cases.levels == finest_level)
    is_low = cases.is_training & (cases.levels == finest_level - 1)
    high_inputs = scaler(cases.inputs[is_high])
    low_inputs = scaler(cases.inputs[is_low]) if finest_level > 0 else None
    weights = compute_level_weights("interpolation", scaler(inputs), high_inputs, low_inputs)
    values = np.tensordot(weights[0], cases.frames[-1].values.inverse_transform(sketch[is_high]), 1)
    if finest_level > 0:
        low_values = cases.frames[-2].values.inverse_transform(sketch[is_low])
        values += np.tensordot(weights[1], low_values, 1)
    return values
