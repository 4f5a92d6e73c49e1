"""What a network has to beat: predictions that are weighted sums of the training cases."""

import copy
from dataclasses import replace
from typing import Literal, get_args

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import xlogy

from mfop.data.arrays import Array, Scaler
from mfop.data.bounds import clip_coordinates, compute_coordinate_bounds, compute_input_bounds
from mfop.data.duplicates import group_duplicate_inputs
from mfop.data.fields import Fields, match_fidelities
from mfop.data.frame import Frame
from mfop.data.names import validate_choice
from mfop.data.resampling import resample_values
from mfop.models.blocks import evaluate_in_blocks
from mfop.models.predictor import FieldPredictor

Rule = Literal["zero", "mean", "nearest", "interpolation"]
_BLOCK_VALUE_COUNT = 1 << 23


def compute_case_weights(rule: Rule, training_inputs: Array, query_inputs: Array) -> Array:
    """`(queries, training cases)`: the weight of each training case in each prediction."""
    case_count, feature_count = training_inputs.shape
    if rule == "zero":
        return np.zeros((len(query_inputs), case_count))
    if rule == "mean":
        return np.full((len(query_inputs), case_count), 1 / case_count)
    if rule == "nearest":
        return np.eye(case_count)[cdist(query_inputs, training_inputs).argmin(1)]
    # A thin-plate spline with a linear tail. The pseudo-inverse admits repeated cases, and more
    # inputs than cases, both of which SciPy's RBFInterpolator refuses.
    centred = training_inputs - training_inputs.mean(0)
    _, singular_values, directions = np.linalg.svd(centred, full_matrices=False)
    directions = directions[singular_values > 1e-3 * singular_values[0]][: case_count // 2]

    def evaluate_basis(rows: Array) -> Array:
        distances = cdist(rows, training_inputs) / feature_count**0.5
        radial_terms = xlogy(distances**2, distances)
        return np.hstack([radial_terms, np.ones((len(rows), 1)), rows @ directions.T])

    basis = evaluate_basis(training_inputs)
    tail = basis[:, case_count:].T
    system = np.block([[basis], [tail, np.zeros((len(tail), len(tail)))]])
    inverse = np.linalg.pinv(system, hermitian=True, rcond=1e-12)
    return evaluate_basis(query_inputs) @ inverse[:, :case_count]


def _compute_group_weights(rule: Rule, training_inputs: Array, query_inputs: Array) -> Array:
    """`compute_case_weights` with near-duplicates averaged, as a spline oscillates around them."""
    groups = group_duplicate_inputs(training_inputs)
    sizes = np.bincount(groups)
    if rule != "interpolation" or sizes.max() == 1:
        return compute_case_weights(rule, training_inputs, query_inputs)
    centres = np.zeros((len(sizes), training_inputs.shape[1]))
    np.add.at(centres, groups, training_inputs / sizes[groups, None])
    scaler = Scaler.fit_standard(centres)  # as the copies shifted each input's variance
    weights = compute_case_weights(rule, scaler(centres), scaler(query_inputs))
    return (weights / sizes)[:, groups]


def compute_level_weights(
    rule: Rule, query_inputs: Array, high_inputs: Array, low_inputs: Array | None = None
) -> list[Array]:
    """The weights of the high-fidelity cases and, if there are any, of the low-fidelity ones."""
    high_weights = _compute_group_weights(rule, high_inputs, query_inputs)
    if low_inputs is None:
        return [high_weights]
    low_weights = _compute_group_weights(rule, low_inputs, np.vstack([query_inputs, high_inputs]))
    at_queries, at_high_inputs = np.split(low_weights, [len(query_inputs)])
    return [high_weights, at_queries - high_weights @ at_high_inputs]


class Baseline(FieldPredictor):
    """Predict fields without a network, as weighted sums of the training cases.

    Its `predict` takes the same arguments as that of a model from `fit_operator`.

    Parameters
    ----------
    high : Fields
        The high-fidelity cases.
    low : Fields, optional
        Low-fidelity cases, which need share neither inputs nor points with `high`. The prediction
        is then the rule on `low`, plus the rule on its difference from `high`.
    rule : {"interpolation", "nearest", "mean", "zero"}, default "interpolation"
        Thin-plate interpolation over the inputs, the nearest case, the mean of the cases, or zero.

    Raises
    ------
    ValueError
        If `rule` is unknown, or the fidelities differ in their inputs, channels or coordinates.

    Examples
    --------
    >>> axes = {"x": [0.0, 1.0]}
    >>> fields = mfop.Fields([[0.0], [1.0]], [[0.0, 2.0], [2.0, 6.0]], axes=axes)
    >>> mfop.models.baselines.Baseline(fields, rule="mean").predict([[0.5]], axes=axes)
    array([[1., 4.]])
    """

    def __init__(
        self, high: Fields, low: Fields | None = None, *, rule: Rule = "interpolation"
    ) -> None:
        validate_choice("rule", rule, get_args(Rule))
        self.rule = rule
        fidelities = match_fidelities([high] if low is None else [low, high])
        for fields in fidelities:  # the values are shared with the caller, as they may be large
            fields.inputs = fields.inputs.copy()
            fields.layout = copy.deepcopy(fields.layout)
        self.fidelities = fidelities[::-1]  # finest first
        self.frame = Frame.of(fidelities)
        all_inputs = np.vstack([fields.inputs for fields in fidelities])
        self.input_bounds = compute_input_bounds(all_inputs)
        self.input_ranges = self.input_bounds.ranges
        self.coordinate_bounds = compute_coordinate_bounds(fidelities, self.frame)
        high_limits = compute_coordinate_bounds(fidelities[-1:], self.frame).limits
        self._high_limits = self.frame.coordinates(high_limits)
        if rule == "zero":  # a reference for scores, which is the same for all data
            self.frame = replace(self.frame, constants=None)
            self.input_bounds = None

    def compute_weights(self, inputs: Array) -> list[Array]:
        """Each fidelity's `(queries, cases)` weights, finest first, for normalized `inputs`."""
        training_inputs = [self.frame.inputs(fields.inputs) for fields in self.fidelities]
        return compute_level_weights(self.rule, inputs, *training_inputs)

    def predict_normalized(self, inputs: Array, times: Array, sites: Array) -> Array:
        """Beyond the high fidelity's coordinates, the low one supplies the change from there."""
        level_weights = self.compute_weights(inputs)
        high, low = self.fidelities[0], self.fidelities[-1]
        high_times, high_sites = clip_coordinates(times, sites, self._high_limits)
        low_weights = None
        if low is not high and ((high_times != times).any() or (high_sites != sites).any()):
            low_weights = _compute_group_weights(self.rule, self.frame.inputs(low.inputs), inputs)

        def predict_block(_: slice, time_slice: slice, site_slice: slice) -> Array:
            limited = high_times[time_slice], high_sites[site_slice]
            total: Array = np.zeros(())
            for weights, fields in zip(level_weights, self.fidelities, strict=True):
                values = resample_values(fields, self.frame, *limited, extrapolate=fields is high)
                total = total + np.tensordot(weights, values, 1)
            if low_weights is not None:
                queried = times[time_slice], sites[site_slice]
                changes = resample_values(low, self.frame, *queried, extrapolate=True)
                changes -= resample_values(low, self.frame, *limited, extrapolate=True)
                total += np.tensordot(low_weights, changes, 1)
            return total.astype(self.frame.value_type, copy=False)

        case_count = len(inputs) + sum(map(len, self.fidelities))
        point_count = max(1, _BLOCK_VALUE_COUNT // (case_count * self.frame.channels))
        time_count = min(len(times), point_count)
        shape = (len(inputs), len(times), len(sites))
        block_shape = (len(inputs), time_count, point_count // time_count)
        return evaluate_in_blocks(predict_block, shape, block_shape)
