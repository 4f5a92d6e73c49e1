"""`fit_table` beside SMT's co-kriging, which also gets its transforms. Needs the `peers` extra.

    python tests/benchmarks/table_transforms.py

The public group runs when MFOP_DATA names its directory. Every other problem of each group, in the
order listed, was used to tune `fit_table` (with other seeds). The rest, called unseen, has since
been inspected too, so `table.py` holds the independent test.
"""

import time
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.stats import gmean, qmc

import mfop
from mfop.papers.flame import public
from mfop.papers.flame.cokriging import predict_cokriging
from mfop.papers.flame.experiments import Z_SCORE_90
from mfop.papers.flame.holdouts import GEOMETRY, PUBLIC, VELOCITY, Fold, load_folds
from mfop.study import save_benchmark

SEEDS = {"flame": 2, "public": 1, "mf2": 3}
INDENTS = ["modulus", "yield stress"]
ERROR_FLOOR = 1e-4  # Keeps exactly solved problems from dominating a geometric mean.


def load_mf2_functions():
    with warnings.catch_warnings(action="ignore"):
        import mf2
    adjustable = [create(0.5) for create in mf2.adjustable.bi_fidelity_functions]
    return {function.name: function for function in [*mf2.bi_fidelity_functions, *adjustable]}


def sample_fold(function, seed, low_rows=None):
    """Separate Latin hypercubes: 5 high and 20 low rows for each input, and 500 to score on."""
    rng = np.random.default_rng(seed)
    sizes = 5 * function.ndim, low_rows or 20 * function.ndim, 500
    high, low, test = (
        qmc.scale(qmc.LatinHypercube(function.ndim, rng=rng).random(size), *function.bounds)
        for size in sizes
    )
    x = np.vstack([high, test])
    is_test = np.arange(len(x)) >= len(high)
    low_table = (low, function.low(low).reshape(-1, 1))
    return Fold(x, function.high(x).reshape(-1, 1), is_test, low_table)


def create_folds(group, name, seed):
    if group == "mf2":
        return [sample_fold(load_mf2_functions()[name], seed)]
    if name not in INDENTS:
        return load_folds(name, seed)
    output = [INDENTS.index(name)]
    return [
        Fold(
            fold.x,
            fold.y[:, output],
            fold.is_held_out,
            (fold.compute_low_fidelity()[0], fold.compute_low_fidelity()[1][:, output]),
        )
        for fold in load_folds("simulated indents")
    ]


def predict_transformed_mfk(model, fold, seed):
    """MFK on the warped inputs and linked output of `fit_table`'s most probable candidate."""
    x, y = fold.training_samples
    x_low, y_low = fold.compute_low_fidelity()
    columns = []
    for output, mixture in enumerate(model.mixtures):
        best = mixture.members[0]
        structure = best.structure
        high_inputs, low_inputs, test_inputs = (
            warp_inputs(best, rows[:, model.varying_columns])
            for rows in (x, x_low, fold.x[fold.is_held_out])
        )
        low_link = structure.link if structure.low is None else structure.low_link
        high = high_inputs, structure.link(y[:, [output]])
        low = low_inputs, low_link(y_low[:, [output]])
        mean, _ = predict_cokriging(high, low, test_inputs, noisy=fold.has_trend, seed=seed)
        columns.append(structure.link.inverse_transform(mean))
    return np.hstack(columns)


def warp_inputs(process, x):
    """The warped columns of `x`, without the low fidelity's column."""
    inputs = process.structure.compute_features(x).inputs
    return process.structure.warp(inputs, process.hyperparameters.powers)[: x.shape[1]].T


def compare_methods(group, name, seed):
    parts, seconds = [], []
    for fold in create_folds(group, name, seed):
        x, low, start = fold.x[fold.is_held_out], fold.compute_low_fidelity(), time.process_time()
        model = mfop.fit_table(fold.training_samples, low, seed=seed)
        fit_end = time.process_time()
        mfk = predict_cokriging(fold.training_samples, low, x, noisy=fold.has_trend, seed=seed)
        seconds.append([fit_end - start, time.process_time() - fit_end])
        prediction = model.predict(x, return_std=True)
        transformed = predict_transformed_mfk(model, fold, seed)
        parts.append([fold.y[fold.is_held_out], *prediction, *mfk, transformed])
    expected, mean, std, mfk, mfk_std, transformed = np.concatenate(parts, axis=1)

    def compute_error(predicted):
        """Mean relative error; mf2's functions cross zero, so theirs is RMSE over the spread."""
        if group == "mf2":
            return np.sqrt(np.mean((predicted - expected) ** 2)) / expected.std()
        return np.mean(np.abs(predicted / expected - 1))

    return {
        "group": group,
        "problem": name,
        "ours": compute_error(mean),
        "mfk": compute_error(mfk),
        "mfk_transformed": compute_error(transformed),
        "coverage": np.mean(np.abs(mean - expected) <= Z_SCORE_90 * std),
        "mfk_coverage": np.mean(np.abs(mfk - expected) <= Z_SCORE_90 * mfk_std),
        "seconds": np.max(seconds, axis=0)[0],
        "mfk_seconds": np.max(seconds, axis=0)[1],
    }


def summarise_problems(group, half, problems):
    errors = problems[["ours", "mfk", "mfk_transformed"]].clip(ERROR_FLOOR)
    ratios = errors["ours"] / errors["mfk"]
    return {
        "group": group,
        "half": half,
        "problems": len(problems),
        "ratio": gmean(ratios),
        "ratio_without_floor": gmean(problems.ours / problems.mfk),
        "worst_ratio": ratios.max(),
        "ratio_to_transformed": gmean(errors["ours"] / errors["mfk_transformed"]),
        **problems[["coverage", "mfk_coverage"]].mean(),
        **problems[["seconds", "mfk_seconds"]].max(),
    }


def measure_large_table():
    """Borehole's eight inputs with 100,000 low-fidelity rows, which is beyond MFK's memory."""
    fold = sample_fold(load_mf2_functions()["Borehole"], 0, 100_000)
    start = time.process_time()
    model = mfop.fit_table(fold.training_samples, fold.compute_low_fidelity())
    seconds, expected = time.process_time() - start, fold.y[fold.is_held_out]
    error = (
        np.sqrt(np.mean((model.predict(fold.x[fold.is_held_out]) - expected) ** 2)) / expected.std()
    )
    return {"low_rows": len(fold.compute_low_fidelity()[0]), "seconds": seconds, "error": error}


def main():
    groups = {
        "flame": [*GEOMETRY, *VELOCITY],
        "public": [*INDENTS, *PUBLIC[2:]],
        "mf2": list(load_mf2_functions()),
    }
    if public.find_data_directory() is None:
        del groups["public"]
    tasks = [
        (group, name, seed)
        for group in groups
        for name in groups[group]
        for seed in range(SEEDS[group])
    ]
    runs = pd.DataFrame(Parallel(-1)(delayed(compare_methods)(*task) for task in tasks))
    aggregations = dict.fromkeys(["ours", "mfk", "mfk_transformed"], gmean)
    aggregations |= dict.fromkeys(["coverage", "mfk_coverage"], "mean")
    aggregations |= dict.fromkeys(["seconds", "mfk_seconds"], "max")
    problems = runs.groupby(["group", "problem"], sort=False).agg(aggregations).reset_index()
    problems["half"] = np.where(problems.groupby("group").cumcount() % 2, "unseen", "tuning")
    halves = [
        summarise_problems(*key, part)
        for key, part in problems.groupby(["group", "half"], sort=False)
    ]
    halves += [
        summarise_problems(key, "all", part) for key, part in problems.groupby("group", sort=False)
    ]
    figures = {
        "summary": halves,
        "problems": problems.to_dict("records"),
        "large": measure_large_table(),
    }
    for table in (problems, pd.DataFrame(halves), pd.DataFrame([figures["large"]])):
        print(table.to_string(index=False, float_format="{:.3g}".format), end="\n\n")
    if "public" in groups:
        save_benchmark("table_transforms", {**figures, "floor": ERROR_FLOOR, "seeds": SEEDS})
    else:
        print("The book's figures are kept as they were, because MFOP_DATA is not set.")


if __name__ == "__main__":
    main()
