"""A synthetic substitute for the paper's seven unpublished cases: flames in a fan-stirred vessel.

With S the laminar speed on the unburnt gas's isentrope and s = S / sqrt(Le) the flamelet's speed,

    u = s (1 + (r/r_c)^2)^(d/2)  +  0.52 u'^(3/4) s^(1/2) (L/alpha)^(1/4) D(t u'/L).

The first term self-accelerates once cells form at r_c. The second is Zimont's correlation, and
D(z) = sqrt(1 - (1 - exp(-z))/z) damps it at times below the eddy turnover time, as in Taylor's
dispersion. Cantera gives the mixtures (see `chemistry`); the constants in this module are ours.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.integrate import cumulative_trapezoid

from mfop.data.arrays import Array
from mfop.flame.pressure import burning_velocity, extract_rising_branch
from mfop.papers.flame.chemistry import MIXTURES_PATH

VESSEL_RADIUS = 0.19278  # m: the equal-volume radius of the Leeds vessel
INTEGRAL_LENGTH = 0.02  # m
CRITICAL_PECLET = 2000  # r_c / thickness at Le = 1; it is proportional to Le^2
FRACTAL_EXCESS = 0.25  # d, so that a large quiescent flame grows as t^(4/3)
IMAGED_INTENSITIES = (0.3, 0.5, 0.75, 1.0, 1.5, 2.0)  # m/s
TRACED_INTENSITIES = (0.5, 1.0, 1.5, 2.0, 3.0, 4.0)
TRACED_CASES = ("II", "III", "V", "VI")
QUIESCENT_CASE = "VII"
REPEAT_COUNT = 3
FRAME_COUNT = 6
TRACED_RADIUS_COUNT = 8
_IMAGED_RADIUS_RANGE = (0.01, 0.06)  # m
_IMAGE_NOISE = (0.03, 0.01)  # relative, in the area and in the radius
_FIXED_POINT_ITERATIONS = 15


@dataclass(frozen=True)
class Flame:
    """One explosion from ignition to the wall, in SI units."""

    time: Array
    radius: Array
    area: Array
    velocity: Array
    pressure: Array


class PressureTrace(NamedTuple):
    time: Array
    pressure: Array


class MeasuredExplosion(NamedTuple):
    """A transducer's trace, the burning velocity found from it, and the true one at those radii."""

    trace: PressureTrace
    radius: Array
    velocity: Array
    true_velocity: Array


class Measurements(NamedTuple):
    """`inputs` is (rows, features), and `repeats` is (REPEAT_COUNT, rows, outputs)."""

    inputs: Array
    repeats: Array


@cache
def get_mixtures(*cases: str) -> tuple[Any, ...]:
    """The rows of the Cantera table for `cases`, as named tuples."""
    return tuple(row for row in pd.read_csv(MIXTURES_PATH).itertuples() if row.case in cases)


def simulate_explosion(
    mixture: Any, intensity: float, rng: np.random.Generator | None = None
) -> Flame:
    """Burn a two-zone adiabatic vessel. `rng` adds shot-to-shot scatter to the burning rate."""
    # Pressures and densities are relative to their initial values.
    gamma = mixture.gamma
    peak_pressure = mixture.peak_bar / mixture.bar
    pressure = 1 + (peak_pressure - 1) * np.linspace(0.003, 1, 400) ** 3
    density = pressure ** (1 / gamma)
    burnt_fraction = _compute_burnt_fraction(mixture, pressure)
    radius = VESSEL_RADIUS * np.cbrt(1 - (1 - burnt_fraction) / density)

    laminar_speed = mixture.laminar_speed * pressure**mixture.speed_exponent
    flamelet_speed = laminar_speed / np.sqrt(mixture.lewis)
    critical_radius = CRITICAL_PECLET * mixture.lewis**2 * mixture.thickness
    cellular_speed = flamelet_speed * (1 + (radius / critical_radius) ** 2) ** (FRACTAL_EXCESS / 2)
    diffusivity = mixture.diffusivity * pressure ** (1.7 * (1 - 1 / gamma) - 1)  # as T^1.7 / P
    turbulent_speed = (
        0.52 * intensity**0.75 * flamelet_speed**0.5 * (INTEGRAL_LENGTH / diffusivity) ** 0.25
    )
    scatter = np.ones_like(radius)
    if rng is not None:  # a random offset and drift, with a standard deviation of 1% to 4%
        offset, drift = rng.normal(size=2) * (0.01 + 0.03 * intensity / (1 + intensity))
        scatter = np.exp(offset + drift * (radius / VESSEL_RADIUS - 0.3))

    # Mass burns at the rate 4 pi r^2 rho u, which gives the ratio of u to dr/dt.
    burnt_fraction_slope = np.gradient(burnt_fraction, radius, edge_order=2)
    speed_ratio = burnt_fraction_slope * VESSEL_RADIUS**3 / (3 * radius**2 * density)
    speed_ratio[:2] = 1 / mixture.expansion

    # u depends on the time, which is an integral of 1/u: iterate to the fixed point.
    time = radius / (mixture.expansion * cellular_speed)
    for _ in range(_FIXED_POINT_ITERATIONS):
        turnovers = np.maximum(time * intensity / INTEGRAL_LENGTH, 1e-9)
        damping = np.sqrt(1 + np.expm1(-turnovers) / turnovers)
        velocity = scatter * (cellular_speed + turbulent_speed * damping)
        slowness = speed_ratio / velocity  # dt/dr
        time = radius[0] * slowness[0] + cumulative_trapezoid(slowness, radius, initial=0)
    area = 4 * np.pi * radius**2 * velocity / flamelet_speed
    return Flame(time, radius, area, velocity, 1e5 * mixture.bar * pressure)


def _compute_burnt_fraction(mixture: Any, pressure: Array) -> Array:
    """The burnt mass fraction at each relative `pressure`: two perfect gases' energy balance."""
    gamma = mixture.gamma
    peak_pressure = mixture.peak_bar / mixture.bar
    burnt_gamma = (peak_pressure - 1) / (mixture.expansion - 1)  # reproduces Cantera's expansion
    temperature = pressure ** (1 - 1 / gamma)
    unburnt_term = (burnt_gamma - 1 + (gamma - burnt_gamma) * temperature) / (gamma - 1)
    return (pressure - unburnt_term) / (peak_pressure - unburnt_term)


def simulate_transducer(time: Array, pressure: Array, rng: np.random.Generator) -> PressureTrace:
    """Record `pressure` with a pre-trigger, a spark spike, cooling, noise and 14-bit resolution."""
    duration = time[-1]
    pressure_rise = pressure[-1] - pressure[0]
    sample_times = np.linspace(-0.3, 1.5, 6000) * duration
    relative_times = sample_times / duration
    signal = np.interp(sample_times, time, pressure)
    signal += pressure_rise * np.expm1(-np.maximum(relative_times - 1, 0) / 4)  # cooling
    signal += 0.1 * pressure_rise * np.exp(-((relative_times / 0.002) ** 2))  # spark
    signal += 5e-4 * pressure_rise * rng.normal(size=sample_times.size)
    resolution = 1.5 * pressure[-1] / 2**14
    return PressureTrace(sample_times, resolution * np.round(signal / resolution))


def measure_explosion(
    mixture: Any, intensity: float, rng: np.random.Generator, smoothing: float
) -> MeasuredExplosion:
    """Simulate one explosion without scatter, record its pressure, and process that trace."""
    flame = simulate_explosion(mixture, intensity)
    trace = simulate_transducer(flame.time, flame.pressure, rng)
    radius, velocity = burning_velocity(
        *trace, vessel_radius=VESSEL_RADIUS, gamma=mixture.gamma, smoothing=smoothing
    )
    true_velocity = np.interp(radius, flame.radius, flame.velocity)
    return MeasuredExplosion(trace, radius, velocity, true_velocity)


def measure_geometry(cases: tuple[str, ...], seed: int | None) -> Measurements:
    """The imaged [area, radius] at inputs [t, u', phi, T, P in bar]. `seed=None` omits noise."""
    inputs = []
    repeats = []
    for mixture in get_mixtures(*cases):
        intensities = (0.0,) if mixture.case == QUIESCENT_CASE else IMAGED_INTENSITIES
        for intensity_index, intensity in enumerate(intensities):
            nominal = simulate_explosion(mixture, intensity)
            start_time, end_time = np.interp(_IMAGED_RADIUS_RANGE, nominal.radius, nominal.time)
            times = np.linspace(start_time, end_time, FRAME_COUNT)
            condition = [intensity, mixture.ratio, mixture.temperature, mixture.bar]
            inputs += [[time, *condition] for time in times]
            rng = _create_generator(seed, mixture.Index, intensity_index)
            repeats.append(_image_repeats(mixture, intensity, times, rng))
    return Measurements(np.array(inputs), np.concatenate(repeats, axis=1))


def _image_repeats(
    mixture: Any, intensity: float, times: Array, rng: np.random.Generator | None
) -> Array:
    """(REPEAT_COUNT, times, [area, radius]) at one condition."""
    geometry = np.empty((REPEAT_COUNT, 2, len(times)))
    for repeat_index in range(REPEAT_COUNT):
        flame = simulate_explosion(mixture, intensity, rng)
        geometry[repeat_index, 0] = np.interp(times, flame.time, flame.area)
        geometry[repeat_index, 1] = np.interp(times, flame.time, flame.radius)
    frames = geometry.transpose(0, 2, 1)
    if rng is None:
        return frames
    return frames * (1 + rng.normal(size=frames.shape) * _IMAGE_NOISE)


def measure_velocities(case: str, seed: int | None) -> Measurements:
    """u_tm at inputs [r, u'], each repeat from its own pressure trace. `seed=None` omits noise."""
    (mixture,) = get_mixtures(case)
    radii = VESSEL_RADIUS * np.linspace(0.3, 0.8, TRACED_RADIUS_COUNT)
    velocities = np.empty((REPEAT_COUNT, len(TRACED_INTENSITIES), TRACED_RADIUS_COUNT))
    for repeat_index, intensity_index in np.ndindex(velocities.shape[:2]):
        rng = _create_generator(seed, mixture.Index, intensity_index, repeat_index, 1)
        flame = simulate_explosion(mixture, TRACED_INTENSITIES[intensity_index], rng)
        peak_pressure = None
        if rng is None:
            times = np.linspace(0, flame.time[-1], 3000)
            trace = PressureTrace(times, np.interp(times, flame.time, flame.pressure))
            # This trace ends exactly at its peak, which no later sample confirms.
            peak_pressure = extract_rising_branch(*trace).max_pressure
        else:
            trace = simulate_transducer(flame.time, flame.pressure, rng)
        radius, velocity = burning_velocity(
            *trace, vessel_radius=VESSEL_RADIUS, gamma=mixture.gamma, peak_pressure=peak_pressure
        )
        velocities[repeat_index, intensity_index] = np.interp(radii, radius, velocity)
    inputs = [[radius, intensity] for intensity in TRACED_INTENSITIES for radius in radii]
    return Measurements(np.array(inputs), velocities.reshape(REPEAT_COUNT, -1, 1))


def _create_generator(seed: int | None, *stream_indices: int) -> np.random.Generator | None:
    if seed is None:
        return None
    return np.random.default_rng([seed, *stream_indices])
