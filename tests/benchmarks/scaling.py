"""Time and peak memory of each public call on a small, a typical and a ten times larger input.

Run `python tests/benchmarks/scaling.py [NAME_FILTER]` on an idle Linux machine. Only an unfiltered
run is saved. Each `prepare_*` function takes a size, and returns the call to measure.
"""

import ctypes
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

import mfop
from mfop.equations import Advection
from mfop.flow import Dataset
from mfop.papers.flame import campaign
from mfop.study import save_benchmark

TEMPORARY_DIRECTORY = tempfile.TemporaryDirectory()
MIN_MEASURED_SECONDS = 0.3
RESULT_FORMAT = "{name:24}{size:>9,}{seconds:9.4f} s{cpu_seconds:9.4f} CPU-s{megabytes:8.1f} MB"


class Benchmark(NamedTuple):
    name: str
    unit: str  # what a size counts
    sizes: tuple[int, ...]
    prepare: Callable[[int], Callable[[], object]]


def evaluate_low_fidelity(x):
    return np.sin(4 * x[:, 0]) + x[:, 1] * x[:, 2]


def prepare_table_fit(row_count):
    """A synthetic table of three inputs, whose low fidelity lacks a term."""
    rng = np.random.default_rng(0)
    high_x = rng.random((row_count, 3))
    noise = 0.01 * rng.normal(size=row_count)
    high_y = 1.3 * evaluate_low_fidelity(high_x) + high_x[:, 1] ** 2 + noise
    low_x = np.random.default_rng(1).random((4 * row_count, 3))
    low_y = evaluate_low_fidelity(low_x)
    return lambda: mfop.fit_table((high_x, high_y), (low_x, low_y))


@cache
def get_table_model():
    return prepare_table_fit(30)()


def prepare_table_prediction(row_count):
    model = get_table_model()
    x = np.random.default_rng(2).random((row_count, 3))
    return lambda: model.predict(x, return_std=True)


def prepare_burning_velocity(sample_count):
    (mixture,) = campaign.get_mixtures("II")
    flame = campaign.simulate_explosion(mixture, 1.0)
    times = np.linspace(-0.3, 1.2, sample_count) * flame.time[-1]
    pressure = np.interp(times, flame.time, flame.pressure)
    pressure += 200 * np.random.default_rng(0).normal(size=sample_count)
    peak_pressure = flame.pressure[-1]  # A noisy plateau could be a saturated sensor.
    return lambda: mfop.flame.burning_velocity(
        times, pressure, vessel_radius=0.19, peak_pressure=peak_pressure
    )


@cache
def get_physics_model():
    return mfop.fit_physics(Advection(), steps=2)


def prepare_physics_prediction(case_count):
    model = get_physics_model()
    inputs = Advection().sample(case_count, np.random.default_rng(0))
    axis = np.linspace(0, 1, 100)
    return lambda: model.predict(inputs, axes={"x": axis, "t": axis})


def prepare_physics_load(step_count):
    """The losses of every step are the only part of the file that grows with training."""
    model = get_physics_model()
    model.losses = {term: np.ones(step_count) for term in model.losses}
    path = Path(TEMPORARY_DIRECTORY.name, "physics.model")
    model.save(path)
    return lambda: mfop.load(path)


def draw_flow_parameters(case_count):
    return np.random.default_rng(0).uniform(1, 3, (case_count, 2))


def prepare_simulation(case_count):
    return lambda: mfop.flow.simulate(draw_flow_parameters(case_count), 64)


def prepare_operator_fit(case_count):
    """Memory-mapped data and few steps, so that the overhead of a fit is visible."""
    high = Dataset(64, 300).load()[:case_count]
    low = Dataset(32, 300).load()[:case_count]
    return lambda: mfop.fit_operator(high, low=low, steps=100)


@cache
def get_operator_model():
    return prepare_operator_fit(30)()


def prepare_grid_prediction(case_count):
    model = get_operator_model()
    return lambda: model.predict(draw_flow_parameters(case_count), axes=model.layout.axes)


def prepare_point_prediction(point_count):
    model = get_operator_model()
    points = np.random.default_rng(0).random((point_count, 3))
    return lambda: model.predict(draw_flow_parameters(1), points=points)


BENCHMARKS = [
    Benchmark("simulate", "cases of 201×64²", (1, 10, 100), prepare_simulation),
    Benchmark(
        "fit_operator, 100 steps",
        "cases of 201×64², and as many of 32²",
        (4, 30, 300),
        prepare_operator_fit,
    ),
    Benchmark("fit_operator: predict", "cases of 201×64²", (1, 10, 100), prepare_grid_prediction),
    Benchmark(
        "fit_operator: predict", "scattered points", (1, 10_000, 100_000), prepare_point_prediction
    ),
    Benchmark(
        "fit_table", "rows, and 4 times as many of low fidelity", (8, 30, 300), prepare_table_fit
    ),
    Benchmark("fit_table: predict", "rows", (1, 1000, 10_000), prepare_table_prediction),
    Benchmark("burning_velocity", "samples", (600, 20_000, 200_000), prepare_burning_velocity),
    Benchmark(
        "fit_physics: predict",
        "cases of 100×100 points",
        (1, 100, 1000),
        prepare_physics_prediction,
    ),
    Benchmark("fit_physics: load", "training steps", (200, 20_000, 200_000), prepare_physics_load),
]


def read_memory_bytes(field):
    """A field of this process's status in Linux, which covers both torch's memory and NumPy's."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(1024 * int(line.split()[1]) for line in lines if line.startswith(field))


def measure_call(function):
    """The minimum wall and CPU time of repeated calls, and the peak memory that the first adds."""
    ctypes.CDLL(None).malloc_trim(0)  # or reuse of freed memory would hide the call's allocations
    Path("/proc/self/clear_refs").write_text("5")  # resets this process's peak
    initial_bytes = read_memory_bytes("VmRSS")
    peak_bytes = None
    wall_durations = []
    cpu_durations = []
    while sum(wall_durations) < MIN_MEASURED_SECONDS:
        wall_start = time.perf_counter()
        cpu_start = time.process_time()
        function()
        wall_durations.append(time.perf_counter() - wall_start)
        cpu_durations.append(time.process_time() - cpu_start)
        if peak_bytes is None:
            peak_bytes = read_memory_bytes("VmHWM")
    return {
        "seconds": min(wall_durations),
        "cpu_seconds": min(cpu_durations),
        "megabytes": (peak_bytes - initial_bytes) / 1e6,
    }


def main(name_filter=""):
    results = []
    for benchmark in BENCHMARKS:
        if name_filter not in benchmark.name:
            continue
        for size in benchmark.sizes:
            result = {"name": benchmark.name, "unit": benchmark.unit, "size": size}
            result |= measure_call(benchmark.prepare(size))
            print(RESULT_FORMAT.format(**result), flush=True)
            results.append(result)
    if not name_filter:
        save_benchmark("scaling", {"cases": results})


if __name__ == "__main__":
    main(*sys.argv[1:])
