"""From a closed vessel's pressure trace to the burning velocity against the flame's radius."""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyfit
from numpy.typing import ArrayLike
from scipy.ndimage import binary_dilation, median_filter
from scipy.optimize import nnls
from scipy.signal import savgol_filter

from mfop.data.arrays import Array, validate_finite_array
from mfop.flame.peak import PEAK_TOLERANCE, Maximum, average_blocks, classify_maximum

MIN_RISE_SAMPLES = 20
RADIUS_COUNT = 100
_EXACT_FIT_RESIDUAL = 1e-8


class RisingBranch(NamedTuple):
    time: Array  # Evenly spaced, up to the maximum.
    pressure: Array
    rise_samples: int  # From 5% to 90% of the rise.
    max_pressure: float
    maximum: Maximum


class PreparedTrace(NamedTuple):
    """The rising branch without spikes or saturated samples, and the P0 and Pf that apply to it."""

    time: Array
    pressure: Array
    rise_samples: int
    initial_pressure: float
    peak_pressure: float


def compute_flame_radius(pressure: Array, initial: float, peak: float, gamma: float) -> Array:
    """The paper's Eq. 13, as a fraction of the vessel's radius."""
    unburnt_volume = (initial / pressure) ** (1 / gamma) * (peak - pressure) / (peak - initial)
    return np.cbrt(1 - unburnt_volume)


def compute_velocity(
    time: Array, pressure: Array, initial: float, peak: float, gamma: float, vessel_radius: float
) -> tuple[Array, Array]:
    """The paper's Eqs. 13 and 12 at each sample: the radius in vessel radii, and u_tm in m/s."""
    radius = compute_flame_radius(np.clip(pressure, initial, peak), initial, peak, gamma)
    burning_rate = np.gradient(pressure, time, edge_order=2) / (peak - initial)
    density_ratio = (initial / pressure) ** (1 / gamma)
    with np.errstate(divide="ignore", invalid="ignore"):  # The radius is zero before ignition.
        velocity = density_ratio * vessel_radius * burning_rate / (3 * radius**2)
    return radius, velocity


def burning_velocity(
    time: ArrayLike,
    pressure: ArrayLike,
    *,
    vessel_radius: float,
    gamma: float = 1.4,
    initial_pressure: float | None = None,
    peak_pressure: float | None = None,
    window: tuple[float, float] = (0.3, 0.8),
    smoothing: float = 1.0,
) -> tuple[Array, Array]:
    """The mass burning velocity against the flame's radius, from a closed vessel's pressure.

    It filters the trace, and evaluates the flame paper's Eqs. 12 and 13::

        r = R (1 - (P0/P)^(1/gamma) (Pf - P) / (Pf - P0))^(1/3)
        u = (P0/P)^(1/gamma) (r/R)^(-2) R / (3 (Pf - P0)) dP/dt

    Parameters
    ----------
    time : array_like, shape (samples,)
        Increasing times of one explosion, in seconds.
    pressure : array_like, shape (samples,)
        The absolute pressure P, in any unit.
    vessel_radius : float
        R, in metres: the radius of a sphere of the vessel's volume.
    gamma : float, default 1.4
        The unburnt gas's ratio of specific heats, between 1 and 2.
    initial_pressure : float, optional
        P0. By default it is estimated from the samples before ignition.
    peak_pressure : float, optional
        Pf. By default it is the trace's maximum.
    window : tuple of float, default (0.3, 0.8)
        The range of radii to return, in vessel radii. It is cut to those that the trace reaches.
    smoothing : float, default 1
        Scales the width of every filter, from 0 (no filters) to 5.

    Returns
    -------
    radius : ndarray, shape (100,)
        Evenly spaced radii, in metres.
    velocity : ndarray, shape (100,)
        The mass burning velocity at each, in m/s.

    Raises
    ------
    ValueError
        If an argument is out of range, the rise spans under 20 samples, or the trace does not
        show a P0 or Pf that was left out, as when the sensor saturates.

    Examples
    --------
    >>> time = np.linspace(-0.02, 0.1, 1200)
    >>> pressure = 1 + 6 * np.clip(time / 0.1, 0, None) ** 3
    >>> radius, velocity = mfop.flame.burning_velocity(
    ...     time, pressure, vessel_radius=0.2, peak_pressure=7
    ... )
    >>> print(f"{velocity[0]:.1f} m/s at {radius[0]:.2f} m")
    0.7 m/s at 0.06 m
    """
    validate_settings(vessel_radius, gamma, window, smoothing)
    trace = prepare_trace(time, pressure, gamma, initial_pressure, peak_pressure)
    return compute_velocity_curve(trace, vessel_radius, gamma, window, smoothing)


def validate_settings(
    vessel_radius: float, gamma: float, window: tuple[float, float], smoothing: float
) -> None:
    if not (0 < vessel_radius < np.inf and 1 < gamma < 2 and 0 <= smoothing <= 5):
        raise ValueError(
            "expected vessel_radius > 0 (m), 1 < gamma < 2 and 0 <= smoothing <= 5, "
            f"got {vessel_radius}, {gamma} and {smoothing}"
        )
    if np.shape(window) != (2,) or not 0 < window[0] < window[1] < 1:
        raise ValueError(f"expected a window of two increasing fractions in (0, 1), got {window}")


def compute_velocity_curve(
    trace: PreparedTrace,
    vessel_radius: float,
    gamma: float,
    window: tuple[float, float],
    smoothing: float,
) -> tuple[Array, Array]:
    """The second stage of `burning_velocity`: filter, differentiate, and apply Eqs. 12 and 13."""
    time, pressure, rise_samples, initial, peak = trace
    filter_width = 0.5 * smoothing * rise_samples
    filtered = _apply_savgol(_apply_savgol(pressure, filter_width, 4), filter_width, 4)
    baseline_samples = max(10, np.sum(filtered < initial + 0.02 * (peak - initial)))
    noise = np.sqrt(np.mean((pressure - filtered)[:baseline_samples] ** 2))
    stride = max(1, rise_samples // 100)
    time, filtered = time[::stride], filtered[::stride]
    radius, velocity = compute_velocity(time, filtered, initial, peak, gamma, vessel_radius)

    # Start at the last sample far below the window, so that noise is not read as a small flame.
    start = np.max(np.flatnonzero(radius < 0.4 * window[0]), initial=-1) + 1
    filtered, radius, velocity = filtered[start:], radius[start:], velocity[start:]
    window_samples = np.sum((radius >= window[0]) & (radius <= window[1]))
    if window_samples < 4:
        raise ValueError(
            f"expected at least 4 samples in the window {window}, got {window_samples}; "
            "widen it, or check initial_pressure and peak_pressure"
        )
    grid = np.linspace(max(window[0], radius.min()), min(window[1], radius.max()), RADIUS_COUNT)
    order = np.argsort(radius)
    if not smoothing:
        return vessel_radius * grid, np.interp(grid, radius[order], velocity[order])

    # The last smoothing is a local parabola, as Savitzky and Golay's is. Noise in u grows as 1/r^2,
    # so samples are weighted for it, and each width is what brings the noise to about 0.2%.
    overpressure = np.interp(grid, radius[order], filtered[order]) - initial
    sample_counts = stride * len(radius) * grid / np.ptp(radius)
    widths = grid * (noise / (3 * overpressure * np.sqrt(sample_counts) * 0.002)) ** (2 / 3)
    widths = np.maximum(smoothing * np.clip(widths, 0.03, 0.3), np.diff(radius[order]).max())
    offsets = radius - grid[:, None]
    weights = np.exp(-((offsets / widths[:, None]) ** 2) / 4) * radius**2
    weights[:, radius > (1 + window[1]) / 2] = 0  # The wall quenches the flame there.
    parabolas = [polyfit(offsets[row], velocity, 2, w=weights[row]) for row in range(len(grid))]
    return vessel_radius * grid, np.array([coefficients[0] for coefficients in parabolas])


def prepare_trace(
    time: ArrayLike,
    pressure: ArrayLike,
    gamma: float,
    initial_pressure: float | None,
    peak_pressure: float | None,
) -> PreparedTrace:
    """The first stage of `burning_velocity`. It measures each of P0 and Pf that is None."""
    # Cut at the peak first: a filter that ran across its corner would ring into the rising branch.
    time, pressure, rise_samples, max_pressure, maximum = extract_rising_branch(time, pressure)
    if maximum.has_plateau and not maximum.is_peak:
        is_unsaturated = time < maximum.time - (time[1] - time[0]) / 2
        time, pressure = time[is_unsaturated], pressure[is_unsaturated]
    pressure = _remove_spikes(pressure, rise_samples)
    initial = initial_pressure
    if initial is None:
        initial = _estimate_initial_pressure(pressure, rise_samples)
    peak = max_pressure if peak_pressure is None else peak_pressure
    if not 0 < initial < peak < 30 * initial:
        raise ValueError(
            f"expected absolute pressures with P0 < Pf < 30 P0, got P0 = {initial:.4g} and "
            f"Pf = {peak:.4g}; add the ambient pressure to a gauge trace"
        )
    trace = PreparedTrace(time, pressure, rise_samples, initial, peak)
    if peak_pressure is None:
        _validate_peak(trace, maximum, gamma)
    return trace


def _validate_peak(trace: PreparedTrace, maximum: Maximum, gamma: float) -> None:
    if maximum.is_peak:
        return
    # An adiabatic simulation does not cool. Without noise, its rise can identify Pf.
    if maximum.is_adiabatic:
        near_factors = 1 + PEAK_TOLERANCE * np.linspace(-0.5, 1, 7)
        near = _compute_velocity_residuals(trace, near_factors, gamma)
        far = _compute_velocity_residuals(trace, np.geomspace(1.05, 10, 40), gamma)
        # A power law in time fits every Pf exactly, and then a plateau is taken as the peak.
        is_power_law = far.max() < _EXACT_FIT_RESIDUAL
        if near.min() < far.min() / 2 or (is_power_law and maximum.has_plateau):
            return
    if not maximum.has_plateau:
        raise ValueError(
            "the record ends while the pressure still rises; give peak_pressure, "
            "which is the last sample only if the record ends exactly at the peak"
        )
    raise ValueError(
        "the pressure rises steeply to a plateau, as it does when the sensor saturates; "
        "give peak_pressure, which is the plateau's level only if the sensor did not saturate"
    )


def _compute_velocity_residuals(trace: PreparedTrace, peak_factors: Array, gamma: float) -> Array:
    """How far Eq. 12's u is from a smooth function of r and P, with Pf scaled by each factor."""
    initial = trace.initial_pressure
    rate = (trace.pressure[2:] - trace.pressure[:-2])[:-2]
    pressure = trace.pressure[1:-3]
    is_fitted = (pressure > initial + 0.05 * (trace.peak_pressure - initial)) & (rate > 0)
    rate, pressure = rate[is_fitted], pressure[is_fitted]
    ratio = pressure / initial
    residuals = []
    for peak in trace.peak_pressure * peak_factors:
        log_radius = np.log(compute_flame_radius(pressure, initial, peak, gamma))
        # Eq. 12's other factors are powers of r and P, so they lie in the span of the basis.
        basis = np.c_[np.vander(log_radius, 4), np.log(ratio), np.log(ratio - 1)]
        coefficients = np.linalg.lstsq(basis, np.log(rate))[0]
        residuals.append(np.std(np.log(rate) - basis @ coefficients))
    return np.array(residuals)


def _validate_trace(time: ArrayLike, pressure: ArrayLike) -> tuple[Array, Array]:
    time = validate_finite_array(time, "time")
    pressure = validate_finite_array(pressure, "pressure")
    if time.ndim != 1 or time.shape != pressure.shape or time.size < MIN_RISE_SAMPLES:
        raise ValueError(
            f"expected time and pressure as two vectors of one length, {MIN_RISE_SAMPLES} or "
            f"more, got shapes {time.shape} and {pressure.shape}"
        )
    if (np.diff(time) <= 0).any() or np.ptp(time) > 10 * time.size * np.median(np.diff(time)):
        raise ValueError("expected time to increase without long gaps; pass one trace, in order")
    return time, pressure


def extract_rising_branch(time: ArrayLike, pressure: ArrayLike) -> RisingBranch:
    """Resample a trace evenly, and cut it at its maximum."""
    time, pressure = _validate_trace(time, pressure)
    sample_count = round(np.ptp(time) / np.median(np.diff(time))) + 1
    uniform_time = np.linspace(time[0], time[-1], sample_count)
    pressure = np.interp(uniform_time, time, pressure)
    # The explosion is the largest sustained overpressure: a spark may be higher, but it is brief.
    overpressure = np.maximum(pressure - np.quantile(pressure, 0.02), 0)
    height = np.quantile(overpressure, 0.5, weights=overpressure + 1e-300, method="inverted_cdf")
    near_peak = np.flatnonzero(overpressure >= 0.9 * height)
    baseline = np.flatnonzero(overpressure[: near_peak[len(near_peak) // 2]] <= 0.05 * height)
    rise_samples = 0
    if baseline.size:
        rise_samples = int(near_peak[near_peak > baseline[-1]][0] - baseline[-1])
    if rise_samples < MIN_RISE_SAMPLES:
        raise ValueError(
            f"expected a pressure rise over {MIN_RISE_SAMPLES} samples or more, got "
            f"{rise_samples}; pass one whole explosion, sampled faster"
        )
    maximum = classify_maximum(uniform_time[baseline[-1] :], pressure[baseline[-1] :])
    # Average a very fast record in blocks, since long Savitzky-Golay filters are ill-conditioned.
    block_size = math.ceil(rise_samples / 600)
    time, pressure = average_blocks(uniform_time, block_size), average_blocks(pressure, block_size)
    rise_samples //= block_size
    start = baseline[-1] // block_size
    filtered = _apply_savgol(pressure[start:], rise_samples / 50, 2)
    branch = slice(max(0, start - 10 * rise_samples), start + int(filtered.argmax()) + 1)
    return RisingBranch(
        time[branch], pressure[branch], rise_samples, float(filtered.max()), maximum
    )


def _remove_spikes(pressure: Array, rise_samples: int) -> Array:
    """Interpolate across outliers and temporary overshoots, before the main rise."""
    median = median_filter(pressure, size=rise_samples // 10 | 1, mode="nearest")
    noise = np.quantile(np.abs(np.diff(pressure, 2)), 0.8) / 3 + 1e-4 * np.ptp(median)
    overshoot = median - np.minimum.accumulate(median[::-1])[::-1]
    is_spike = (np.abs(pressure - median) > 5 * noise) | (overshoot > 2 * noise)
    is_spike = binary_dilation(is_spike, iterations=1 + rise_samples // 50)
    is_spike[-rise_samples // 2 :] = False
    interpolated = np.interp(np.arange(len(pressure)), np.flatnonzero(~is_spike), median[~is_spike])
    return np.where(is_spike, interpolated, pressure)


def _estimate_initial_pressure(pressure: Array, rise_samples: int) -> float:
    """P0: the level of the early samples, fitted together with the flame kernel's cubic growth."""
    level = np.median(pressure[: max(3, rise_samples // 10)])
    end = np.flatnonzero(pressure <= level + 0.01 * (pressure[-1] - level))[-1]
    best_residual, first_fitted = np.inf, level
    for ignition in end - np.geomspace(0.1, 4, 40) * rise_samples:
        age = np.maximum(np.arange(end + 1) - ignition, 0) / (end - ignition)
        basis = age[:, None] ** [0, 3, 4, 6]
        weights, residual = nnls(basis, pressure[: end + 1] / pressure[-1])
        if residual < best_residual:
            best_residual, level = residual, weights[0] * pressure[-1]
            first_fitted = basis[0] @ weights * pressure[-1]
    # The smallest radii need P0 to about 0.02% of the rise, which extrapolation does not give.
    standard_error = best_residual * pressure[-1] / (end + 1)
    tolerance = 2e-4 * (pressure[-1] - level) + 3 * standard_error
    if first_fitted - level > tolerance or end < 0.1 * rise_samples:
        raise ValueError(
            "the record shows no constant level before the rise, as when it starts after "
            "ignition; give initial_pressure"
        )
    return float(level)


def _apply_savgol(values: Array, width: float, order: int) -> Array:
    length = min(int(width) | 1, (len(values) - 1) | 1)  # The filter needs an odd length.
    return savgol_filter(values, length, order) if length > order + 1 else values
