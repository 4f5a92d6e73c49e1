"""Where a model is valid: checks on the domain, and on the points and inputs of a request."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mfop.data.arrays import Array, select_columns, validate_feature_matrix, validate_finite_array
from mfop.models.physics.operator import compute_input_weights

Domain = dict[str, tuple[float, float]]
Axes = Mapping[str, ArrayLike]

_MAX_MODE_COUNT = 64
_MIN_DISTANCE_TOLERANCE = 0.1  # the RMS over the inputs, in standard deviations
_TAIL_MAGNITUDE = 2  # in the same units
_INPUT_REMEDY = (
    "Widen sample() and fit again. model.residual accepts any inputs, and "
    "model.input_support = None disables this check."
)


class Query(NamedTuple):
    points: Array  # (cases or 1, points, dim)
    shape: tuple[int, ...]  # replaces the dimension of the points in the result


@dataclass(eq=False)
class InputSupport:
    """The inputs that resemble those of `sample`.

    Each varying input is within `bounds` (2, features). The row `(inputs - mean) * weights` is
    within `distance_tolerance` of the box `mode_bounds` (2, modes) in the principal `modes`.
    """

    type_tag = "PhysicsInputSupport"
    bounds: Array
    mean: Array
    weights: Array
    modes: Array
    mode_bounds: Array
    distance_tolerance: float = _MIN_DISTANCE_TOLERANCE

    @classmethod
    def from_samples(cls, samples: Array) -> "InputSupport":
        mean, weights = samples.mean(axis=0), compute_input_weights(samples)
        standardized = (samples - mean) * weights
        # The other rows are held out, to measure how far a new draw is from the modes.
        _, singular_values, modes = np.linalg.svd(standardized[::4], full_matrices=False)
        modes = modes[singular_values >= 1e-3 * singular_values[0]][:_MAX_MODE_COUNT]
        mode_bounds = _compute_bounds(standardized @ modes.T)
        support = cls(_compute_bounds(samples), mean, weights, modes, mode_bounds)
        distances = np.sqrt(np.mean(support._compute_deviations(samples) ** 2, axis=1))
        support.distance_tolerance = max(_MIN_DISTANCE_TOLERANCE, 2 * float(distances.max()))
        return support

    def check_inputs(self, rows: Array, names: Sequence[str] | None) -> None:
        def describe_input(row: int, column: int) -> str:
            label = repr(names[column]) if names else f"in column {column}"
            return f"{rows[row, column]:.4g} for the input {label} in row {row}"

        low, high = self.bounds
        is_outside = ((rows < low) | (rows > high)) & (self.weights > 0)
        if is_outside.any():
            row, column = np.argwhere(is_outside)[0].tolist()
            raise ValueError(
                f"Expected a value near the range of sample(), from {low[column]:.4g} to "
                f"{high[column]:.4g}, got {describe_input(row, column)}. {_INPUT_REMEDY}"
            )
        squares = self._compute_deviations(rows) ** 2
        row = squares.mean(axis=1).argmax()
        if squares[row].mean() > self.distance_tolerance**2:
            raise ValueError(
                "Expected inputs that vary together as in sample(), got a combination or function "
                f"that it never draws. The largest deviation is the value "
                f"{describe_input(row, squares[row].argmax())}. {_INPUT_REMEDY}"
            )

    def _compute_deviations(self, rows: Array) -> Array:
        standardized = (rows - self.mean) * self.weights
        # Only the direction of a row in a distribution's tail counts, as `bounds` limit its size.
        magnitudes = np.sqrt(np.mean(standardized**2, axis=1, keepdims=True))
        standardized /= np.maximum(magnitudes / _TAIL_MAGNITUDE, 1)
        return standardized - np.clip(standardized @ self.modes.T, *self.mode_bounds) @ self.modes


def _compute_bounds(samples: Array) -> Array:
    """Each column's range, extended on each side by the width of its outer fifth of the samples.

    That is 20% of a uniform range, and more for a distribution with tails.
    """
    minimum, lower_quantile, upper_quantile, maximum = np.quantile(samples, [0, 0.2, 0.8, 1], 0)
    least_margin = 0.1 * (maximum - minimum)
    low = minimum - np.maximum(lower_quantile - minimum, least_margin)
    high = maximum + np.maximum(maximum - upper_quantile, least_margin)
    # A log-uniform or log-normal column is extended by factors.
    is_logarithmic = (minimum > 0) & (maximum > 8 * minimum)
    is_logarithmic &= np.mean(samples**2 < minimum * maximum, axis=0) > 0.3
    for column in np.flatnonzero(is_logarithmic):
        low[column] = minimum[column] * (minimum[column] / maximum[column]) ** 0.2
        tail_factor = maximum[column] / np.quantile(samples[:, column], 0.9)
        high[column] = max(high[column], maximum[column] * tail_factor)
    return np.stack([low, high])


def validate_domain(domain: object) -> Domain:
    """Return `domain` with float bounds."""
    if isinstance(domain, Mapping) and all(isinstance(name, str) for name in domain):
        bounds = validate_finite_array(list(domain.values()), "domain")
        if bounds.shape[1:] == (2,) and (bounds[:, 0] < bounds[:, 1]).all():
            return dict(zip(domain, map(tuple, bounds.tolist()), strict=True))
    raise ValueError(
        f"Expected a domain that maps each name to (low, high) with low < high, got {domain!r}. "
        'Write it as {"x": (0, 1), "t": (0, 2)}.'
    )


def check_inside_domain(points: Array, domain: Domain, name: str) -> None:
    """Reject points (..., dim) outside the domain, where the network is unconstrained."""
    for column, (axis, (low, high)) in enumerate(domain.items()):
        minimum, maximum = points[..., column].min(), points[..., column].max()
        tolerance = 1e-6 * max(abs(low), abs(high))  # allows for rounding to float32
        if minimum < low - tolerance or maximum > high + tolerance:
            raise ValueError(
                f"Expected {name} with {axis} in [{low:g}, {high:g}], got {minimum:g} to "
                f"{maximum:g}. The coordinates are {list(domain)}, in that order; widen the domain "
                "if these values are intended."
            )


def create_query(
    domain: Domain, points: ArrayLike | None, axes: Axes | None, case_count: int
) -> Query:
    """Validate the `points` or `axes` of `predict`."""
    names = list(domain)
    if points is not None and axes is None:
        query = _create_point_query(points, names, case_count)
    elif points is None and isinstance(axes, Mapping) and set(axes) == set(names):
        query = _create_grid_query(axes, names)
    else:
        raise ValueError(f"Expected either points, or axes that name each of {names}.")
    check_inside_domain(query.points, domain, "points")
    return query


def _create_point_query(points: ArrayLike, names: list[str], case_count: int) -> Query:
    array = validate_finite_array(select_columns(points, "points", names), "points")
    if array.ndim < 3:
        array = validate_feature_matrix(array, "points", len(names))[None]
    if array.ndim != 3 or len(array) not in (1, case_count) or array.shape[2] != len(names):
        raise ValueError(
            f"Expected points of shape (points, {len(names)}) or ({case_count}, points, "
            f"{len(names)}), got {array.shape}. Their columns are {names}."
        )
    return Query(array, array.shape[1:2])


def _create_grid_query(axes: Axes, names: list[str]) -> Query:
    coordinates = [validate_finite_array(axes[name], f"the axis {name!r}") for name in axes]
    grids = dict(zip(axes, np.meshgrid(*coordinates, indexing="ij"), strict=True))
    points = np.stack([grids[name].ravel() for name in names], axis=-1)
    return Query(points[None], grids[names[0]].shape)
