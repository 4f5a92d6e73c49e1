"""The pressure pipeline on traces that obey Eq. 12, and on measured ones when they are present."""

import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.ndimage import gaussian_filter1d

from mfop.data.io.sheets import read_columns
from mfop.flame import burning_velocity

VESSEL_RADIUS, INITIAL, PEAK = 0.19, 1e5, 8e5
LAWS = {
    "steady": lambda r: 0.4 + 0 * r,
    "linear": lambda r: 0.5 + 10 * r,
    "root": lambda r: 3 * r**0.5,
}


def simulate_trace(law, sample_count=3000, *, noise=1e-3, spike=0.1, lead_in=0.3, tail=0.5, seed=0):
    """Integrate Eq. 12 in time. Noise and spike are fractions of the rise; 12-bit samples."""

    def compute_rate(_, pressure):
        compression = (INITIAL / pressure) ** (1 / 1.4)
        burnt = 1 - compression * (PEAK - pressure) / (PEAK - INITIAL)
        velocity = law(VESSEL_RADIUS * np.cbrt(burnt))
        return 3 * (PEAK - INITIAL) / VESSEL_RADIUS * velocity * np.cbrt(burnt) ** 2 / compression

    def compute_distance_to_peak(_, pressure):
        return pressure[0] - PEAK

    compute_distance_to_peak.terminal = True
    solution = solve_ivp(
        compute_rate,
        (0, 9),
        [INITIAL + 0.01],
        events=compute_distance_to_peak,
        dense_output=True,
        rtol=1e-11,
    )
    phase = np.arange(-lead_in * sample_count, (1 + tail) * sample_count) / sample_count
    pressure = solution.sol(solution.t[-1] * phase.clip(0, 1))[0]
    if noise:
        cooling = np.expm1(-np.maximum(phase - 1, 0) / 3)
        disturbance = cooling + spike * np.exp(-((phase / 0.003) ** 2))
        disturbance += noise * np.random.default_rng(seed).normal(size=len(phase))
        resolution = 1e6 / 2**12
        pressure = resolution * np.round((pressure + (PEAK - INITIAL) * disturbance) / resolution)
    return solution.t[-1] * phase, pressure


def compute_max_error(law, time, pressure, **options):
    radius, velocity = burning_velocity(time, pressure, vessel_radius=VESSEL_RADIUS, **options)
    np.testing.assert_allclose(radius[[0, -1]] / VESSEL_RADIUS, options.get("window", (0.3, 0.8)))
    return np.abs(velocity / law(radius) - 1).max()


@pytest.mark.parametrize("law", LAWS.values(), ids=LAWS)
@pytest.mark.parametrize(
    "options",
    [
        *({"seed": seed} for seed in range(3)),
        {"spike": 1.5},
        {"sample_count": 600, "noise": 3e-4},
        {"sample_count": 100_000, "noise": 3e-3},
        {"lead_in": 3, "tail": 20},
        {"lead_in": 0.02, "tail": 0.02, "noise": 5e-4},
    ],
    ids=str,
)
def test_known_velocity_is_recovered_within_three_percent(law, options):
    assert compute_max_error(law, *simulate_trace(law, **options)) < 0.03


@pytest.mark.parametrize(
    "options", [{}, {"smoothing": 0}, {"window": (0.2, 0.9), "initial_pressure": INITIAL}]
)
def test_clean_trace_is_recovered_almost_exactly(options):
    time, pressure = simulate_trace(LAWS["root"], noise=0)
    assert compute_max_error(LAWS["root"], time, pressure, **options) < 0.004


def test_trace_that_stops_early_needs_its_peak():
    time, pressure = simulate_trace(LAWS["linear"], noise=0)
    is_recorded = pressure < 0.6 * PEAK
    time, pressure = time[is_recorded], pressure[is_recorded]
    assert compute_max_error(LAWS["linear"], time, pressure, peak_pressure=PEAK) < 0.004


def assert_peak_is_required(law, time, pressure, message):
    with pytest.raises(ValueError, match=f"{message}; give peak_pressure"):
        burning_velocity(time, pressure, vessel_radius=VESSEL_RADIUS)
    radius, velocity = burning_velocity(
        time, pressure, vessel_radius=VESSEL_RADIUS, peak_pressure=PEAK
    )
    np.testing.assert_allclose(velocity, law(radius), rtol=0.03)


@pytest.mark.parametrize("law", LAWS.values(), ids=LAWS)
@pytest.mark.parametrize("limit", [0.3 * PEAK, 0.625 * PEAK, 0.9 * PEAK])
@pytest.mark.parametrize(
    ("noise_before", "noise_after", "tail"),
    [(0, 0, 0.5), (5e-4, 0, 0.2), (0, 5e-4, 0.5), (5e-4, 0, 6), (5e-4, 3e-4, 6)],
)
def test_saturated_sensor_needs_the_peak(law, limit, noise_before, noise_after, tail):
    time, pressure = simulate_trace(law, noise=noise_before, tail=tail)
    pressure = np.minimum(pressure, limit)
    pressure += noise_after * (PEAK - INITIAL) * np.random.default_rng(1).normal(size=len(time))
    assert_peak_is_required(law, time, pressure, "saturates")


@pytest.mark.parametrize("final_drop", [1e-3 * PEAK, 0.1 * PEAK])
def test_fall_at_the_end_of_a_plateau_is_not_cooling(final_drop):
    time, pressure = simulate_trace(LAWS["steady"], noise=0)
    pressure = np.minimum(pressure, 0.8 * PEAK)
    pressure[-3:] -= final_drop
    assert_peak_is_required(LAWS["steady"], time, pressure, "saturates")


@pytest.mark.parametrize("law", LAWS.values(), ids=LAWS)
@pytest.mark.parametrize("limit", [0.3 * PEAK, 0.625 * PEAK, 0.9 * PEAK])
@pytest.mark.parametrize(("sample_count", "noise"), [(3000, 0), (600, 2e-4), (30_000, 1e-3)])
def test_record_that_stops_early_needs_the_peak(law, limit, sample_count, noise):
    time, pressure = simulate_trace(law, sample_count, noise=noise)
    end = np.argmax(pressure > limit)
    assert_peak_is_required(law, time[:end], pressure[:end], "still rises")


@pytest.mark.parametrize("law", LAWS.values(), ids=LAWS)
@pytest.mark.parametrize("start_pressure", [1.02 * INITIAL, 1.1 * INITIAL, 2 * INITIAL])
@pytest.mark.parametrize("noise", [0, 3e-4])
def test_record_that_starts_late_needs_the_initial_pressure(law, start_pressure, noise):
    time, pressure = simulate_trace(law, noise=noise, spike=0)
    start = np.argmax(pressure > start_pressure)
    time, pressure = time[start:], pressure[start:]
    with pytest.raises(ValueError, match="after ignition; give initial_pressure"):
        burning_velocity(time, pressure, vessel_radius=VESSEL_RADIUS)
    radius, velocity = burning_velocity(
        time, pressure, vessel_radius=VESSEL_RADIUS, initial_pressure=INITIAL
    )
    np.testing.assert_allclose(velocity, law(radius), rtol=0.03)


@pytest.mark.parametrize("law", LAWS.values(), ids=LAWS)
def test_adiabatic_plateau_and_rounded_peak_are_accepted(law):
    assert compute_max_error(law, *simulate_trace(law, noise=0)) < 0.004
    time, pressure = simulate_trace(law, noise=5e-4, spike=0)
    end = np.argmax(pressure) + 15
    assert compute_max_error(law, time[:end], gaussian_filter1d(pressure, 10)[:end]) < 0.03


@pytest.fixture(scope="module")
def noisy_trace():
    return simulate_trace(LAWS["linear"], 600, noise=3e-4)


@given(log_scale=st.floats(-6, 3), time_origin=st.floats(-1e3, 1e3))
def test_pressure_unit_and_time_origin_do_not_change_the_result(
    noisy_trace, log_scale, time_origin
):
    time, pressure = noisy_trace
    scale = 10**log_scale
    expected = burning_velocity(time, pressure, vessel_radius=VESSEL_RADIUS)
    actual = burning_velocity(time + time_origin, scale * pressure, vessel_radius=VESSEL_RADIUS)
    np.testing.assert_allclose(actual, expected, rtol=1e-5)
    saturated = scale * np.minimum(pressure, 0.6 * PEAK)
    with pytest.raises(ValueError, match="give peak_pressure"):
        burning_velocity(time + time_origin, saturated, vessel_radius=VESSEL_RADIUS)


def test_dropped_samples_and_pressure_units_keep_the_accuracy():
    time, pressure = simulate_trace(LAWS["linear"], noise=3e-4)
    is_kept = np.random.default_rng(0).random(len(time)) > 0.2
    pressure_bar = (pressure[is_kept] / 1e5).astype("f4")
    assert compute_max_error(LAWS["linear"], 7 + time[is_kept], pressure_bar) < 0.03


@pytest.mark.parametrize(
    ("create_overrides", "message"),
    [
        (lambda t, p: {"pressure": p - INITIAL}, "gauge"),
        (lambda t, p: {"pressure": 0 * p + INITIAL}, "pressure rise"),
        (lambda t, p: {"pressure": p[1:]}, "one length"),
        (lambda t, p: {"pressure": p * np.nan}, "missing"),
        (lambda t, p: {"time": t[::-1]}, "time to increase"),
        (lambda t, p: {"window": (0.8, 0.3)}, "window"),
        (lambda t, p: {"gamma": 0.9}, "gamma"),
        (lambda t, p: {"peak_pressure": 8.0}, "P0 < Pf"),
    ],
)
def test_invalid_argument_is_named(create_overrides, message):
    time, pressure = simulate_trace(LAWS["steady"], 300)
    arguments = {"time": time, "pressure": pressure, "vessel_radius": VESSEL_RADIUS}
    with pytest.raises(ValueError, match=message):
        burning_velocity(**arguments | create_overrides(time, pressure))


def test_measured_traces_agree_with_equation_12_on_raw_differences():
    path = Path(os.environ.get("MFOP_DATA", ""), "ch4_pressure_20L", "traces.csv")
    if not path.exists():
        pytest.skip("the 20 L traces are not in MFOP_DATA")
    table = read_columns(path, ["T0_K", "run", "t_ms", "overpressure_bar"])
    for run in np.unique(table[:, :2], axis=0):
        time, bar = (table[(table[:, :2] == run).all(1), 2:] * [1e-3, 1] + [0, 1.01325]).T
        radius, velocity = burning_velocity(
            time, bar, vessel_radius=0.1684, initial_pressure=1.01325
        )
        compression, span = (1.01325 / bar) ** (1 / 1.4), bar.max() - 1.01325
        fraction = np.cbrt(1 - compression * (bar.max() - bar) / span)
        raw = compression * 0.1684 * np.gradient(bar, time) / (3 * span * fraction**2)
        in_window = (fraction > 0.6) & (fraction < 0.8)
        smoothed = np.interp(0.1684 * fraction[in_window], radius, velocity)
        # The raw values scatter by 10%.
        assert smoothed.mean() == pytest.approx(raw[in_window].mean(), rel=0.05)
