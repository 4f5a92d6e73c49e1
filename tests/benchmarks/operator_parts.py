"""The parts of fit_operator's default: an ablation, the suggested runs, and the time of each call.

    MFOP_DATA=DIRECTORY python tests/benchmarks/operator_parts.py [ablation] [suggestions] [timings]

All fits are of kriging alone, at the default budget. The parts that are run replace their saved
figures. Times are processor seconds; set OMP_NUM_THREADS=1.
"""

import sys
import tempfile
import time
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from operator_problems import TUNING
from operator_suite import PROBLEMS, compute_relative_error, load_problem

import mfop
from mfop import study
from mfop.models.blend import kriging, tuning
from mfop.models.blend.fit import Design, fit_blend
from mfop.models.blend.tuning import KernelStructure
from mfop.training.loop import Budget

CANDIDATE_COUNT = 500
RANDOM_REPEATS = 3
BATCH_COUNT = 2


def fit_kriging(fidelities):
    fidelities = [fields for fields in fidelities if fields is not None]
    return fit_blend(fidelities, Budget(3000), design=Design(network=False))


def compute_test_error(model, test):
    predicted = model.predict(test.inputs, axes=test.axes, points=test.points)
    return compute_relative_error(predicted, test)


def patch_structures(modify):
    def create_structure(*arguments, **options):
        return modify(KernelStructure(*arguments, **options))

    return patch.object(tuning, "KernelStructure", create_structure)


def remove_linear_factors(structure):
    is_input = structure.is_radial | structure.is_linear
    return replace(structure, is_radial=is_input, is_linear=~is_input)


def measure_ablation():
    """The error on each tuning problem without each part."""
    variants = {
        "Nothing": nullcontext(),
        "Warps": patch.multiple(tuning, _WARP_SCALE=0, _INITIAL_POWER=1),
        "Amplitude": patch.object(tuning, "_AMPLITUDE_SCALE", 0),
        "Linear factors": patch_structures(remove_linear_factors),
        "Likelihood": patch_structures(lambda structure: replace(structure, likelihood_weight=0)),
        "Matérn term": patch.object(tuning, "_MEDIAN_ROUGHNESS", 0),
        "Kernels for each channel": patch.object(kriging, "_MAX_SEPARATE_CHANNELS", 0),
        "Averaging of kernels": patch.object(kriging, "_MIN_WEIGHT", 1),
        "All of these": patch.object(kriging, "_MAX_STRUCTURED_INPUTS", 0),
    }
    errors = {}
    for label, context in variants.items():
        errors[label] = {}
        with context:
            for name in TUNING:
                low, high, test = load_problem(name)
                errors[label][name] = compute_test_error(fit_kriging([low, high]), test)
    return errors


def extend_cases(problem, fields, inputs, size):
    if not len(inputs):
        return fields
    added = problem.simulate_cases(inputs, size)
    inputs, values = np.vstack([fields.inputs, inputs]), np.vstack([fields.values, added.values])
    return mfop.Fields(inputs, values, axes=fields.axes, points=fields.points)


def compare_suggestions(name):
    """From half of the cases, spend the cost of the other half as suggested, or at random.

    A run costs its number of nodes. Random runs keep the problem's ratio of coarse to fine cases.
    """
    problem = PROBLEMS[name]
    *fidelities, test = (fields for fields in load_problem(name) if fields is not None)
    sizes = [level[1] for level in (problem.low, problem.high) if level]
    costs = np.array([fields.layout.count_sites() for fields in fidelities])
    counts = np.array([len(fields) // 2 for fields in fidelities])
    initial = [fields[:count] for fields, count in zip(fidelities, counts, strict=True)]

    def add_runs(fidelities, inputs):
        return [
            extend_cases(problem, *level) for level in zip(fidelities, inputs, sizes, strict=True)
        ]

    suggested, spent_cost = initial, 0
    for batch in range(1, BATCH_COUNT + 1):
        candidates = problem.draw_inputs(CANDIDATE_COUNT, 10 + batch)
        runs = fit_kriging(suggested).suggest_runs(candidates, 100, costs)
        totals = spent_cost + costs[runs["fidelity_level"]].cumsum()
        runs = runs[totals <= counts @ costs * batch / BATCH_COUNT]
        spent_cost = totals[len(runs) - 1]
        inputs = candidates[runs["candidate_index"]]
        levels = runs["fidelity_level"].to_numpy()
        suggested = add_runs(suggested, [inputs[levels == level] for level in range(len(costs))])

    random_errors = []
    for repeat in range(RANDOM_REPEATS):
        inputs = np.split(problem.draw_inputs(counts.sum(), 20 + repeat), counts.cumsum()[:-1])
        random_errors.append(compute_test_error(fit_kriging(add_runs(initial, inputs)), test))
    return {
        "suggested_error": compute_test_error(fit_kriging(suggested), test),
        "random_error": float(np.mean(random_errors)),
    }


def measure_suggestions():
    names = ("thermal_block", "plume", "absorption", "acoustics", "beam")
    return {name: compare_suggestions(name) for name in names}


def measure_calls(case_count, site_count, path):
    inputs = np.random.default_rng(0).uniform(1, 3, (case_count + 10, 4))
    x = np.linspace(0, 1, site_count)
    amplitude, rate, frequency, phase = inputs[10:].T[:, :, None]
    values = (amplitude * np.exp(-rate * x) * np.sin(3 * frequency * x + phase)).astype("f4")
    fields = mfop.Fields(inputs[10:], values, axes={"x": x})
    seconds = {"cases": case_count, "values": site_count}

    def time_call(name, call):
        start_time = time.process_time()
        result = call()
        seconds[name] = time.process_time() - start_time
        return result

    model = time_call("fit", lambda: fit_kriging([fields]))
    time_call("predict", lambda: model.predict(inputs[:10], axes=fields.axes))
    time_call("predict_std", lambda: model.predict(inputs[:10], axes=fields.axes, return_std=True))
    time_call("save", lambda: model.save(path))
    time_call("load", lambda: mfop.load(path))
    return seconds


def measure_timings():
    with tempfile.TemporaryDirectory() as directory:
        sizes = ((10, 1000), (100, 10_000), (1000, 10_000), (100, 100_000))
        return [measure_calls(*size, Path(directory) / "model") for size in sizes]


if __name__ == "__main__":
    parts = {
        "ablation": measure_ablation,
        "suggestions": measure_suggestions,
        "timings": measure_timings,
    }
    figures = {}
    with suppress(FileNotFoundError):
        figures = study.load_benchmark("operator_parts")
    for name in sys.argv[1:] or parts:
        figures[name] = parts[name]()
        print(name, figures[name], flush=True)
        study.save_benchmark("operator_parts", figures)
