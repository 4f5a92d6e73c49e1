"""The arguments and the result that `suggest_runs` has for both tables and fields."""

from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd
from numpy.typing import ArrayLike

from mfop.data.arrays import validate_finite_array, validate_integer


class SuggestedRun(NamedTuple):
    """One row of the result of `suggest_runs`."""

    candidate_index: int  # A position among the candidates.
    fidelity_level: int  # 0 is the coarsest.
    expected_gain: float  # The share of the present variance that it removes after earlier runs.


def validate_suggestion_arguments(
    candidate_count: int, level_count: int, run_count: int, fidelity_costs: ArrayLike | None
) -> dict[int, float]:
    """Return the cost of each level that may be suggested: without costs, only the finest."""
    validate_integer(run_count, "run_count")
    costs = {level_count - 1: 1.0}
    if fidelity_costs is not None:
        values = validate_finite_array(fidelity_costs, "fidelity_costs")
        if values.shape != (level_count,) or (values <= 0).any():
            raise ValueError(
                f"fidelity_costs must have one cost above zero for each of the model's "
                f"{level_count} fidelity levels, coarsest first, got {values.tolist()}"
            )
        costs = dict(enumerate(values.tolist()))
    if run_count > candidate_count:
        raise ValueError(
            f"run_count must be at most the number of candidates, {candidate_count}, "
            f"got {run_count}"
        )
    return costs


def create_suggestion_table(runs: Iterable[SuggestedRun]) -> pd.DataFrame:
    """A DataFrame with one row for each run, in the order of their selection."""
    return pd.DataFrame(list(runs), columns=list(SuggestedRun._fields))
