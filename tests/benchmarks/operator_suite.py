"""fit_operator's defaults against the best simple peer, on the problems of `operator_problems.py`.

    MFOP_DATA=DIRECTORY python tests/benchmarks/operator_suite.py [PROBLEM ...]

The generated data and the peers' errors are cached. The problems that are run replace their saved
figures. Times are processor seconds; set OMP_NUM_THREADS=1.
"""

import hashlib
import pickle
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import operator_peers
import operator_problems
from operator_problems import EVALUATION, TUNING

import mfop
from mfop import study
from mfop.data.cache import get_cache_directory

PROBLEMS = TUNING | EVALUATION


def load_cached(kind, name, modules, compute):
    """The result of `compute()`, which is cached until the source of one of `modules` changes."""
    source = b"".join(Path(module.__file__).read_bytes() for module in modules)
    digest = hashlib.sha256(source).hexdigest()[:12]
    path = get_cache_directory(f"operator-suite-{kind}", digest) / f"{name}.pickle"
    if not path.exists():
        path.write_bytes(pickle.dumps(compute()))
    return pickle.loads(path.read_bytes())


def load_problem(name):
    return load_cached("data", name, [operator_problems], PROBLEMS[name])


def compute_relative_error(predicted, test):
    """The relative L2 error of each channel of each case, averaged over both."""
    shape = (len(test), -1, test.channels)
    errors = np.linalg.norm((predicted - test.values).reshape(shape), axis=1)
    return float(np.mean(errors / np.linalg.norm(test.values.reshape(shape), axis=1)))


def measure_peers(name):
    def compute_errors():
        low, high, test = load_problem(name)
        predictions = operator_peers.predict_with_peers(low, high, test)
        return {peer: compute_relative_error(predicted, test) for peer, predicted in predictions}

    errors = load_cached("peers", name, [operator_problems, operator_peers], compute_errors)
    best_peer = min(errors, key=errors.get)
    return {
        "peer": best_peer,
        "peer_error": errors[best_peer],
        "raw_input_peer_error": min(error for peer, error in errors.items() if "log" not in peer),
    }


def measure_problem(name):
    low, high, test = load_problem(name)
    start_time = time.process_time()
    model = mfop.fit_operator(high, low=low)
    seconds = time.process_time() - start_time
    mean, std = model.predict(test.inputs, axes=test.axes, points=test.points, return_std=True)
    return measure_peers(name) | {
        "half": "tuning" if name in TUNING else "evaluation",
        "cases": [len(fields) for fields in (high, low) if fields],
        "inputs": high.inputs.shape[1],
        "error": compute_relative_error(mean, test),
        "coverage": float(np.mean(np.abs(mean - test.values) <= 1.96 * std)),
        "seconds": seconds,
        "has_network": bool(model.histories),
    }


if __name__ == "__main__":
    figures = {"problems": {}}
    with suppress(FileNotFoundError):
        figures = study.load_benchmark("operator_suite")
    for name in sys.argv[1:] or PROBLEMS:
        figures["problems"][name] = result = measure_problem(name)
        print(name, f"ratio {result['error'] / result['peer_error']:.2f}", result, flush=True)
        study.save_benchmark("operator_suite", figures)
