"""The error after 20 runs from `suggest_runs`, and after 20 random ones, for `table.py`."""

import numpy as np
from table_functions import FUNCTIONS
from table_problems import create_problem

import mfop

BATCH_COUNT, BATCH_SIZE = 4, 5
CANDIDATE_COUNT = 500
RANDOM_DRAW_COUNT = 2


def compare_designs(name, seed, *, with_low):
    """Extend the noise-free problem `name` in batches, with a new fit after each."""
    problem = create_problem("exact", name, seed)
    evaluate, bounds = FUNCTIONS[name]
    rng = np.random.default_rng(seed)
    candidates = rng.uniform(*bounds, (CANDIDATE_COUNT, bounds.shape[1]))
    scored_x, scored_y = problem.scored

    def fit_with_runs(indices):
        x = np.vstack([problem.high[0], candidates[indices]])
        return mfop.fit_table((x, evaluate(*x.T)[0]), problem.low if with_low else None, seed=seed)

    def compute_error(indices):
        errors = fit_with_runs(indices).predict(scored_x) - scored_y
        return np.sqrt(np.mean(errors**2)) / scored_y.std()

    suggested = []
    for _ in range(BATCH_COUNT):
        runs = fit_with_runs(suggested).suggest_runs(candidates, BATCH_SIZE)
        suggested += runs.candidate_index.tolist()
    random_errors = [
        compute_error(rng.choice(CANDIDATE_COUNT, len(suggested), replace=False))
        for _ in range(RANDOM_DRAW_COUNT)
    ]
    return {"suggested": compute_error(suggested), "random": np.exp(np.log(random_errors).mean())}
