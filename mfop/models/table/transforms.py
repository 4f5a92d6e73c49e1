"""The transforms of a Gaussian process's inputs and of its output."""

from dataclasses import dataclass

import numpy as np
from scipy.special import boxcox

from mfop.data.arrays import Array

_LOG_FLOOR = 1e-2
_MIN_SIGN_ROW_COUNT = 8  # so many random signs agree with a probability under 1%


def apply_box_cox(ratios: Array, power: Array | float, floor: Array | float) -> Array:
    """The Box-Cox transform, continued linearly below `floor` so that it is always defined."""
    clipped = np.maximum(ratios, floor)
    return boxcox(clipped, power) + (ratios - clipped) * floor ** (power - 1)


def compute_sign_thresholds(y: Array, low_y: list[Array]) -> Array:
    """Per column, 1% of the value nearest to zero if it keeps one sign, and otherwise 0."""
    thresholds = 0.01 * np.clip(0.0, np.nanmin(y, axis=0), np.nanmax(y, axis=0))
    for low_values in low_y:
        thresholds[is_sign_in_doubt(y, low_values)] = 0
    return thresholds


def is_sign_in_doubt(y: Array, low_y: Array) -> Array:
    """Per column, whether `low_y` has both signs, and `y` so few values that chance can agree."""
    has_few_values = np.isfinite(y).sum(axis=0) < _MIN_SIGN_ROW_COUNT
    return has_few_values & (low_y > 0).any(axis=0) & (low_y < 0).any(axis=0)


def preserve_signs(values: Array, thresholds: Array | None) -> Array:
    """Map each column's values past its threshold, if that is not 0, to between it and zero.

    The map is monotonic, and has two continuous derivatives at the threshold.
    """
    if thresholds is None:
        return values
    magnitudes = np.abs(thresholds)
    deficits = np.clip(np.sign(thresholds) * (thresholds - values), 0, 1e6 * magnitudes)
    ratios = deficits / np.where(magnitudes > 0, magnitudes, 1.0)
    return np.where(deficits > 0, thresholds / (1 + ratios + ratios**2), values)


@dataclass(frozen=True, eq=False)
class InputWarp:
    """Per column, Box-Cox on `(x - origin) / unit`, which spans [1, `max_ratio`] on the data."""

    type_tag = "TableInputWarp"
    origin: Array
    unit: Array
    max_ratio: Array
    floor: Array

    @property
    def spans(self) -> Array:
        """Each column's range on the data, or 1 if it is constant."""
        return self.unit * (self.max_ratio - 1)

    def __call__(self, x: Array, powers: Array) -> Array:
        """`(columns, rows)`, in which the data's range is [-1.5, 1.5]."""
        warped = apply_box_cox((x - self.origin) / self.unit, powers, self.floor)
        return np.ascontiguousarray((3 * (warped / boxcox(self.max_ratio, powers)) - 1.5).T)

    def append_standardised_column(self) -> "InputWarp":
        return InputWarp(
            origin=np.append(self.origin, -2.5),
            unit=np.append(self.unit, 1.0),
            max_ratio=np.append(self.max_ratio, 4.0),
            floor=np.append(self.floor, 1.0),
        )


def fit_input_warp(x: Array) -> tuple[InputWarp, Array]:
    """The warp for `x`, and a mask of the columns that are wide enough for a logarithm."""
    minimum = x.min(0)
    span = np.ptp(x, axis=0)
    span = np.where(span > 0, span, 1.0)
    is_positive = (minimum > 1e-12 * span) & (minimum < 100 * span)
    unit = np.where(is_positive, minimum, 0.1 * span)
    floor = np.where(is_positive, 0.1, 0.8)
    origin = minimum - unit
    # A column that is uniform down to almost zero may reach zero, so it is linear from higher up.
    is_uniform = is_positive & (minimum < 0.05 * span) & (np.median(x, axis=0) > 0.3 * span)
    unit = np.where(is_uniform, np.maximum(minimum, 0.03 * span), unit)
    floor = np.where(is_uniform, 1.0, floor)
    warp = InputWarp(origin, unit, (minimum + span - origin) / unit, floor)
    return warp, is_positive & (span > minimum)


@dataclass(frozen=True)
class Link:
    """Standardised values or, if `log_unit` is not zero, standardised `log(value / log_unit)`."""

    type_tag = "TableLink"
    log_unit: float = 0.0
    shift: float = 0.0
    scale: float = 1.0

    @classmethod
    def fit(cls, values: Array, log_unit: float) -> "Link":
        linked = cls(log_unit)(values)
        magnitude = np.abs(linked).max() or 1.0
        scale = magnitude * max((linked / magnitude).std(), 1e-12)
        return cls(log_unit, float(linked.mean()), float(scale))

    def __call__(self, values: Array) -> Array:
        if self.log_unit:
            values = apply_box_cox(values / self.log_unit, 0.0, _LOG_FLOOR)
        return (values - self.shift) / self.scale

    def compute_derivative(self, values: Array) -> Array:
        if not self.log_unit:
            return np.full(len(values), 1 / self.scale)
        return 1 / (self.scale * (self.log_unit * np.maximum(values / self.log_unit, _LOG_FLOOR)))

    def inverse_transform(self, latent: Array) -> Array:
        linked = self.shift + self.scale * latent
        if not self.log_unit:
            return linked
        limit = 10 * self.scale + 5  # Far from the data, the exponential must not overflow.
        return self.log_unit * np.exp(np.clip(linked, self.shift - limit, self.shift + limit))
