"""`fit_table` beside its peers, on the test half of `table_problems`. Needs the `peers` extra.

    python tests/benchmarks/table.py [accuracy] [timing] [noise] [design] [design_with_low]

Each named part, or every part, replaces its figures in the book. The peers' scores are cached.
With `--half tuning`, the figures are only printed; use that half to try a change.
"""

import argparse
import hashlib
import json
import time
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean
from table_design import compare_designs
from table_functions import FUNCTIONS
from table_peers import predict_botorch, predict_linear, predict_mfk
from table_problems import (
    FUNCTION_NAMES,
    SEED_COUNT,
    create_problem,
    list_problems,
    sample_inputs,
)

import mfop
from mfop.data.cache import get_cache_directory
from mfop.study import load_benchmark, save_benchmark

PEERS = {"mfk": predict_mfk, "botorch": predict_botorch, "linear": predict_linear}
ERROR_FLOOR = 1e-4  # Keeps exactly solved problems from dominating a geometric mean.


def predict_default(problem, seed):
    model = mfop.fit_table(problem.high, problem.low, seed=seed)
    return model.predict(problem.scored[0], return_std=True)


def compute_error(predicted, expected):
    return max(float(np.sqrt(np.mean((predicted - expected) ** 2)) / expected.std()), ERROR_FLOOR)


def score_method(predict, group, name, seed):
    problem = create_problem(group, name, seed)
    start_time = time.process_time()
    mean, std = predict(problem, seed)
    expected = problem.scored[1]
    return {
        "error": compute_error(mean, expected),
        "coverage": float(np.mean(np.abs(mean - expected) <= 1.645 * std)),
        "seconds": time.process_time() - start_time,
    }


def get_peer_cache_path():
    """A file whose name changes with the problems, the peers' code and their versions."""
    names = ["table_functions.py", "table_problems.py", "table_peers.py"]
    sources = [Path(__file__).with_name(name).read_text("utf-8") for name in names]
    digest = hashlib.sha256("".join([*sources, version("smt"), version("botorch")]).encode())
    return get_cache_directory("table_peers", digest.hexdigest()[:12]) / "scores.json"


def score_all_methods(half):
    cache_path = get_peer_cache_path()
    cache = json.loads(cache_path.read_text("utf-8")) if cache_path.exists() else {}
    for group, name, seed in list_problems(half):
        scores = {"fit_table": score_method(predict_default, group, name, seed)}
        for method, predict in PEERS.items():
            key = f"{method}/{group}/{name}/{seed}"
            if key not in cache:
                cache[key] = score_method(predict, group, name, seed)
                cache_path.write_text(json.dumps(cache), "utf-8")
            scores[method] = cache[key]
        for method, score in scores.items():
            yield {"group": group, "problem": name, "method": method, **score}


def summarise_problems(group, problems):
    summary = {"group": group, "problems": len(problems)}
    for peer in PEERS:
        ratios = problems.fit_table_error / problems[f"{peer}_error"]
        summary |= {f"{peer}_ratio": gmean(ratios), f"worst_{peer}_ratio": ratios.max()}
    means = problems.filter(regex="_(coverage|seconds)").mean()
    return summary | means.to_dict()


def measure_accuracy(half):
    runs = pd.DataFrame(score_all_methods(half))
    runs["error"] = runs.error.clip(lower=ERROR_FLOOR)
    aggregations = {"error": gmean, "coverage": "mean", "seconds": "mean"}
    problems = runs.groupby(["group", "problem", "method"], sort=False).agg(aggregations).unstack()
    problems.columns = [f"{method}_{score}" for score, method in problems.columns]
    problems = problems.reset_index()
    groups = [*problems.groupby("group", sort=False), ("all", problems)]
    return {
        "summary": [summarise_problems(*group) for group in groups],
        "problems": problems.to_dict("records"),
        "seed_count": SEED_COUNT,
    }


def measure_timing(half):
    """A fit of 200 low and 20 high rows of each function."""
    rows = []
    for name in FUNCTION_NAMES[half]:
        evaluate, bounds = FUNCTIONS[name]
        rng = np.random.default_rng(0)
        x, low_x = (sample_inputs(bounds, row_count, rng) for row_count in (20, 200))
        start_time = time.process_time()
        mfop.fit_table((x, evaluate(*x.T)[0]), (low_x, evaluate(*low_x.T)[1]))
        rows.append({"problem": name, "seconds": time.process_time() - start_time})
    return rows


def measure_noise(half):
    """One fidelity with noise of 1% of the output's deviation, and as many rows with 50%."""
    rows = []
    for name in FUNCTION_NAMES[half]:
        evaluate, bounds = FUNCTIONS[name]
        problem = create_problem("exact", name, 0)
        (scored_x, scored_y), count = problem.scored, len(problem.high[0])
        rng = np.random.default_rng(0)
        x = np.vstack([problem.high[0], sample_inputs(bounds, count, rng)])
        stds = scored_y.std() * np.repeat([0.01, 0.5], count)
        y = rng.normal(evaluate(*x.T)[0], stds)
        models = {
            "stated": mfop.fit_table((x, y), noise_std=stds),
            "unstated": mfop.fit_table((x, y)),
            "deleted": mfop.fit_table((x[:count], y[:count]), noise_std=stds[:count]),
        }
        errors = {key: compute_error(models[key].predict(scored_x), scored_y) for key in models}
        rows.append({"problem": name, **errors})
    return rows


def measure_design(half, *, with_low):
    names = FUNCTION_NAMES[half]
    return [{"problem": name, **compare_designs(name, 0, with_low=with_low)} for name in names]


PARTS = {
    "accuracy": measure_accuracy,
    "timing": measure_timing,
    "noise": measure_noise,
    "design": partial(measure_design, with_low=False),
    "design_with_low": partial(measure_design, with_low=True),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=list(PARTS))
    parser.add_argument("--half", choices=list(FUNCTION_NAMES), default="test")
    options = parser.parse_args()
    for part in options.parts or PARTS:
        figures = PARTS[part](options.half)
        tables = [figures["problems"], figures["summary"]] if part == "accuracy" else [figures]
        for table in map(pd.DataFrame, tables):
            print(table.to_string(index=False, float_format="{:.3g}".format), end="\n\n")
        if options.half == "test":
            saved = load_benchmark("table") | {part: figures, "floor": ERROR_FLOOR}
            save_benchmark("table", saved)


if __name__ == "__main__":
    main()
