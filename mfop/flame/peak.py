"""Whether a trace's maximum is the explosion's peak, a sensor's limit or the record's end.

The rise alone cannot show it: a cut rise resembles a weaker and faster explosion. The evidence is
at the maximum, where a peak is rounded or is followed at once by cooling.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial
from scipy.ndimage import median_filter

from mfop.data.arrays import Array

# In fractions of the rise. The velocity's relative error is about that of the peak.
PEAK_TOLERANCE = 0.015
_MIN_SENSOR_NOISE = 1e-6
_MAX_BIN_COUNT = 32


class Maximum(NamedTuple):
    time: float  # At which the rise ends.
    is_peak: bool
    has_plateau: bool
    is_adiabatic: bool  # No noise, and no fall after the maximum.


def classify_maximum(time: Array, pressure: Array) -> Maximum:
    """Classify the maximum of evenly spaced samples that start at the bottom of the rise."""
    median = median_filter(pressure, size=3, mode="nearest")
    bottom, top = median[0], median.max()
    # Depths below the maximum, and the noise, are in fractions of the rise.
    depth = (top - pressure) / (top - bottom)
    median_depth = (top - median) / (top - bottom)
    lower_index = int(np.argmax(median_depth < 0.8))
    upper_index = max(int(np.argmax(median_depth < 0.15)), lower_index + 3)
    # A short rise alone may underestimate the noise, so use all samples' differences too.
    white_noise = 1.48 * np.median(np.abs(np.diff(depth, 4))) / np.sqrt(70)
    noise = max(_estimate_noise(depth[lower_index:upper_index]), white_noise)
    rise_per_sample = 0.65 / (upper_index - lower_index)
    # Where there are samples to spare, average the noise down to 0.1%.
    block_size = min(int((noise / 1e-3) ** 2), (upper_index - lower_index) // 60)
    if block_size > 1:
        return classify_maximum(
            average_blocks(time, block_size), average_blocks(pressure, block_size)
        )

    end = int(np.argmax(median_depth <= 4 * noise))
    tail = depth[end + int(4 * noise / rise_per_sample) :]
    # The parabola's samples end well below a plateau, whose corner would look like curvature.
    fit_start = int(np.argmax(median_depth <= np.clip(40 * noise, 0.05, 0.5)))
    fit_end = int(np.argmax(median_depth <= 4 * noise + 0.002))
    is_peak = _is_rounded(depth[max(0, min(fit_start, fit_end - 8)) : fit_end])
    has_plateau = len(tail) > 1
    if has_plateau and not is_peak:
        # A record that ends just after a corner was trimmed there. Saturation so close to the end
        # is unlikely, unless the samples are pinned to one value.
        is_trimmed = 6 * noise < (len(tail) - 1) * rise_per_sample < 0.15
        is_pinned = np.median(tail) - tail.min() < 0.1 * noise
        is_peak = _is_cooling(tail, noise, rise_per_sample) or bool(is_trimmed and not is_pinned)
    is_adiabatic = bool(max(noise, tail.max(initial=0)) < _MIN_SENSOR_NOISE)
    return Maximum(time[end], is_peak, has_plateau, is_adiabatic)


def average_blocks(samples: Array, block_size: int) -> Array:
    """The means of consecutive blocks, of which the last ends with the last sample."""
    return samples[len(samples) % block_size :].reshape(-1, block_size).mean(1)


def _estimate_noise(samples: Array) -> float:
    """The robust standard deviation about a polynomial, which includes quantisation and hum."""
    samples = samples[:: 1 + len(samples) // 300]
    indices = np.arange(len(samples))
    degree = min(7, len(samples) // 5)
    residuals = samples - Polynomial.fit(indices, samples, degree)(indices)
    freedom = 1 - (degree + 1) / len(samples)
    return max(float(1.48 * np.median(np.abs(residuals)) / np.sqrt(freedom)), 1e-9)


def _is_rounded(depth: Array) -> bool:
    """Whether a parabola through the end of the rise has its vertex at the maximum."""
    if len(depth) < 3:
        return False
    offset, slope, curvature = Polynomial.fit(np.arange(len(depth)), depth, 2).coef
    return bool(curvature > 0 and slope**2 / (4 * curvature) - offset < PEAK_TOLERANCE)


def _is_cooling(depth: Array, noise: float, rise_per_sample: float) -> bool:
    """Whether the pressure falls, along a line that meets the rise at the maximum."""
    max_depth = 0.02 + 10 * noise
    is_deep = depth > max_depth
    if is_deep.any():
        depth = np.minimum(depth[: max(int(is_deep.argmax()), 1) + 1], max_depth)
    # The scatter of bin means measures correlated noise too.
    bin_count = min(len(depth), _MAX_BIN_COUNT)
    edges = np.linspace(0, len(depth), bin_count + 1).astype(int)
    means = np.add.reduceat(depth, edges[:-1]) / np.diff(edges)
    means -= means.mean()

    # Row k is a plateau of k bins and then a linear fall. Select the row that fits best.
    ramps = np.maximum(np.arange(bin_count) - np.arange(bin_count - 1)[:, None], 0.0)
    ramps -= ramps.mean(axis=1, keepdims=True)
    norms = np.linalg.norm(ramps, axis=1)
    projections = ramps @ means / norms
    plateau_bins = projections.argmax()
    slope = projections[plateau_bins] / norms[plateau_bins]
    scatter = np.std(means - slope * ramps[plateau_bins])
    scatter = max(scatter, noise * np.sqrt(bin_count / len(depth)))
    is_significant = projections[plateau_bins] > 4.5 * scatter
    rise_per_bin = rise_per_sample * len(depth) / bin_count
    # The height at which the rise and the fall would meet. A fall in the last few bins is not
    # resolved, so it is taken as vertical.
    clipped_height = plateau_bins * rise_per_bin
    if plateau_bins < 0.8 * bin_count:
        clipped_height *= slope / (abs(slope) + rise_per_bin)
    return bool(is_significant and clipped_height < PEAK_TOLERANCE + 4 * noise)
