"""The problems of `table.py`, and their fixed division into a tuning half and a test half."""

import zlib
from typing import NamedTuple

import numpy as np
from scipy.stats import qmc
from table_functions import FUNCTIONS

GROUPS = ("exact", "noisy", "grid", "public")
SEED_COUNT = 2
NOISE_SHARE = 0.05  # Of the output's standard deviation.
GRID_LEVEL_COUNT = 4
SCORED_ROW_COUNT = 500
_SHUFFLED = np.random.default_rng(2027).permutation(sorted(FUNCTIONS)).tolist()
FUNCTION_NAMES = {"tuning": sorted(_SHUFFLED[::2]), "test": sorted(_SHUFFLED[1::2])}
PUBLIC_NAMES = {"tuning": ["wing lift", "engine fuel"], "test": ["wing drag", "engine thrust"]}


class Problem(NamedTuple):
    """Tables (x, y) with flat outputs. `scored` has the same noise as `high`."""

    high: tuple
    low: tuple | None
    scored: tuple
    is_noisy: bool


def list_problems(half):
    """Each (group, name, seed) of the `"tuning"` or the `"test"` half."""
    return [
        (group, name, seed)
        for group in GROUPS
        for name in (PUBLIC_NAMES if group == "public" else FUNCTION_NAMES)[half]
        for seed in range(SEED_COUNT)
    ]


def sample_inputs(bounds, row_count, rng):
    return qmc.scale(qmc.LatinHypercube(bounds.shape[1], rng=rng).random(row_count), *bounds)


def create_problem(group, name, seed):
    rng = np.random.default_rng([seed, zlib.crc32(f"{group} {name}".encode())])
    if group == "public":
        return _load_public_problem(name, rng)
    evaluate, bounds = FUNCTIONS[name]
    if group == "grid":
        return _create_grid_problem(evaluate, bounds, seed, rng)
    input_count = bounds.shape[1]
    high_count = (8 if group == "noisy" else 5) * input_count
    x, low_x, scored_x = (
        sample_inputs(bounds, count, rng)
        for count in (high_count, 20 * input_count, SCORED_ROW_COUNT)
    )
    y, scored_y = evaluate(*x.T)[0], evaluate(*scored_x.T)[0]
    if group == "noisy":
        noise_std = NOISE_SHARE * scored_y.std()
        y, scored_y = rng.normal(y, noise_std), rng.normal(scored_y, noise_std)
    return Problem((x, y), (low_x, evaluate(*low_x.T)[1]), (scored_x, scored_y), group == "noisy")


def _create_grid_problem(evaluate, bounds, seed, rng):
    """A noisy 4 × 4 grid of the first two inputs, without an inner level or without the highest."""

    def evaluate_plane(x):
        return evaluate(*x.T, *np.outer(bounds.mean(0)[2:], np.ones(len(x))))

    levels = np.linspace(*bounds[:, :2], GRID_LEVEL_COUNT)
    x = np.array([[first, second] for second in levels[:, 1] for first in levels[:, 0]])
    is_held_out = x[:, 1] == levels[[2, 3][seed % 2], 1]
    y = evaluate_plane(x)[0]
    noise_std = NOISE_SHARE * y.std()
    scored_x = np.repeat(x[is_held_out], 25, axis=0)  # Repeats average the scores' own noise.
    scored = scored_x, rng.normal(evaluate_plane(scored_x)[0], noise_std)
    high = x[~is_held_out], rng.normal(y[~is_held_out], noise_std)
    low_x = sample_inputs(bounds[:, :2], 30, rng)
    return Problem(high, (low_x, evaluate_plane(low_x)[1]), scored, True)


def _load_public_problem(name, rng):
    """One fidelity: SMT's example tables of a wing's RANS solutions and of an engine."""
    from smt.examples.b777_engine.b777_engine import get_b777_engine
    from smt.examples.rans_crm_wing.rans_crm_wing import get_rans_crm_wing

    load_table = get_rans_crm_wing if name.startswith("wing") else get_b777_engine
    x, y = load_table()[:2]
    y = y[:, 0 if name in ("wing drag", "engine thrust") else 1]
    training, scored = np.split(rng.permutation(len(x)), [8 * x.shape[1]])
    return Problem((x[training], y[training]), None, (x[scored], y[scored]), False)
