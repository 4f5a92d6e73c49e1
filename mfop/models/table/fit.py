"""`fit_table`: check the tables, then search for each output's mixture, or train MuFiNNs."""

import time
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from mfop.data.arrays import Array, compute_column_ranges, find_constant_columns, validate_integer
from mfop.data.names import validate_choice
from mfop.models.table.bands import BandCorrection
from mfop.models.table.categories import expand_categories
from mfop.models.table.inputs import Fidelity, Table, Tables, validate_tables
from mfop.models.table.mixture import Mixture
from mfop.models.table.model import TableModel
from mfop.models.table.mufinn import MufinnModel, compute_input_limits, fit_mufinn
from mfop.models.table.process import Process
from mfop.models.table.rows import Rows, find_low_only_columns, restore_rounded_rows
from mfop.models.table.search import Search
from mfop.models.table.transforms import compute_sign_thresholds
from mfop.models.table.validation import cross_validate
from mfop.training.loop import Budget

DEFAULT_STEPS = {"kriging": 40, "mufinn": 1000}


def fit_table(
    high: tuple[ArrayLike, ArrayLike],
    low: Fidelity | Sequence[Fidelity] | None = None,
    *,
    noise_std: ArrayLike | None = None,
    method: str = "kriging",
    seed: int = 0,
    steps: int | None = None,
    seconds: float | None = None,
) -> TableModel | MufinnModel:
    """Fit a table of measurements, helped by cheaper tables or functions.

    Parameters
    ----------
    high : pair (x, y) of arrays or DataFrames
        Three rows or more, which may repeat. x is (rows,) or (rows, inputs), and may have text
        columns. y is (rows,) or (rows, outputs), with NaN where an output was not measured.
    low : pair, function of x, or a list of those with the coarsest first, optional
        Fidelities need not share points or output units. A function is tabulated around the data,
        so the model holds no code.
    noise_std : float, or array of shape (rows,) or (rows, outputs), optional
        The known standard deviation of each value in `high`, in its units.
    method : {"kriging", "mufinn"}
        An average of co-kriging models over transforms and hyperparameters, or the flame paper's
        network. That takes only complete numeric tables of up to two fidelities.
    seed : int
        One seed and one number of steps give the same model each time.
    steps : int, optional
        Evaluations for each candidate process (40), or MuFiNNs' training steps (1,000).
    seconds : float, optional
        A time limit, in place of `steps`.

    Returns
    -------
    TableModel or MufinnModel
        It has `predict`, `suggest_runs`, `validation` and `save`.

    Raises
    ------
    ValueError
        If the tables' shapes or columns disagree, an input is missing, an output has under three
        values, or `method` cannot use an argument.

    Examples
    --------
    >>> x, low_x = np.linspace(0, 1, 5), np.linspace(0, 1, 20)
    >>> model = mfop.fit_table((x, 2 * np.sin(6 * x) + 1), low=(low_x, np.sin(6 * low_x)))
    >>> model.predict([0.1]).round(2)
    array([2.13])
    """
    start_time = time.perf_counter()
    validate_choice("method", method, DEFAULT_STEPS)
    if steps is None and seconds is None:
        steps = DEFAULT_STEPS[method]
    budget = Budget(steps, seconds)
    seed = validate_integer(seed, "seed", 0)
    rng = np.random.default_rng(seed)
    tables = validate_tables(high, low, noise_std, rng)

    model: TableModel | MufinnModel
    budget = budget.subtract_seconds(time.perf_counter() - start_time)
    if method == "mufinn":
        model = _fit_network(tables, budget, seed)
    else:
        with threadpool_limits(1, "blas"):  # These matrices are too small for several threads.
            model = _fit_kriging(tables, budget, rng)
    model.flat_output = np.ndim(high[1]) == 1
    model.sign_thresholds = compute_sign_thresholds(tables.high.y, [low.y for low in tables.lows])
    model.input_names = tables.input_names
    return model


def _fit_network(tables: Tables, budget: Budget, seed: int) -> MufinnModel:
    is_requested = {
        "noise_std": tables.high.noise_stds is not None,
        "text columns": tables.categories is not None,
        "missing outputs": any(np.isnan(table.y).any() for table in [tables.high, *tables.lows]),
        "several low fidelities": len(tables.lows) > 1,
    }
    features = " or ".join(feature for feature in is_requested if is_requested[feature])
    if features:
        raise ValueError(f'MuFiNNs does not support {features}; use method="kriging"')
    low = tables.lows[0][:2] if tables.lows else None
    model = fit_mufinn(tables.high[:2], low, budget, seed)
    model.input_ranges = compute_column_ranges(tables.high.x)
    model.input_limits = compute_input_limits(model.input_ranges, low)
    return model


def _fit_kriging(tables: Tables, budget: Budget, rng: np.random.Generator) -> TableModel:
    start_time = time.perf_counter()
    levels = [*tables.lows, tables.high]
    inputs = [expand_categories(table.x, tables.categories) for table in levels]
    is_varying = ~find_constant_columns(compute_column_ranges(np.vstack(inputs)))
    if not is_varying.any():
        is_varying[0] = True
    levels = [table._replace(x=x[:, is_varying]) for table, x in zip(levels, inputs, strict=True)]
    steps = budget.steps or DEFAULT_STEPS["kriging"]
    output_count = tables.high.y.shape[1]
    # The searches leave a fifth of the time for conditioning.
    seconds_per_output = 0.8 * (budget.seconds or np.inf) / output_count
    time_shares = np.append(np.linspace(0, 0.4, len(levels))[1:], 1.0)
    # With one numeric input, each curve would be a whole category, which is never held out.
    allows_curves = _count_numeric_inputs(tables) > 1
    mixtures, output_rows = [], []
    for output in range(output_count):
        deadlines = start_time + (output + time_shares) * seconds_per_output
        unmeasured = [table.x[np.isnan(table.y[:, output])] for table in levels]
        searches = [
            Search(rng, steps, deadline, unmeasured, allows_curves) for deadline in deadlines
        ]
        mixture, rows = _fit_output(levels, output, searches)
        mixtures.append(mixture)
        output_rows.append(rows)
    return TableModel(
        mixtures,
        is_varying,
        flat_output=False,
        categories=tables.categories,
        level_count=len(levels),
        input_ranges=_compute_input_ranges(tables),
        validation=cross_validate(mixtures, output_rows),
    )


def _fit_output(levels: list[Table], output: int, searches: list[Search]) -> tuple[Mixture, Rows]:
    """Fit each level in turn, on top of the coarser ones. Also return the finest one's rows."""
    lows: list[Process] = []
    for level, table in enumerate(levels[:-1]):
        if not np.isnan(table.y[:, output]).all():
            process = searches[level].fit_process(_select_output(table, output), lows)
            process.level = level
            lows.append(process)
    rows, search = _select_output(levels[-1], output), searches[-1]
    known_noise_std = 0.0
    if rows.noise_stds is not None:
        known_noise_std = float(np.median(rows.noise_stds))
        pilot = search.fit_process(rows, lows)
        rows = rows.replace_estimates(pilot.predict_median(rows.x)[rows.index])
    mixture = search.fit_mixture(rows, lows)
    mixture.band_correction = BandCorrection.fit(mixture.members[0], rows)
    mixture.known_noise_std = known_noise_std
    return mixture, rows


def _select_output(table: Table, output: int) -> Rows:
    is_measured = ~np.isnan(table.y[:, output])
    x, y = restore_rounded_rows(table.x[is_measured], table.y[is_measured, output, None])
    noise_stds = None if table.noise_stds is None else table.noise_stds[is_measured, output]
    return Rows.from_table(x, y[:, 0], noise_stds)


def _count_numeric_inputs(tables: Tables) -> int:
    """The inputs that vary in the finest table and are not text."""
    is_counted = ~find_constant_columns(compute_column_ranges(tables.high.x))
    if tables.categories is not None:
        is_counted &= [labels is None for labels in tables.categories]
    return int(is_counted.sum())


def _compute_input_ranges(tables: Tables) -> Array:
    """Those of the finest table, but those of all tables for text and for its constant inputs."""
    x = tables.high.x
    all_x = np.vstack([x, *(table.x for table in tables.lows)])
    uses_all_tables = find_low_only_columns(x, all_x)
    if tables.categories is not None:
        uses_all_tables |= [labels is not None for labels in tables.categories]
    return np.where(uses_all_tables, compute_column_ranges(all_x), compute_column_ranges(x))
