"""The model that `fit_table` returns by default."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from mfop.data.arrays import Array
from mfop.models.blocks import evaluate_in_blocks
from mfop.models.contract import Model
from mfop.models.suggestions import create_suggestion_table, validate_suggestion_arguments
from mfop.models.table.categories import (
    Categories,
    check_constant_categories,
    encode_categories,
    expand_categories,
)
from mfop.models.table.design import select_runs
from mfop.models.table.mixture import BAND_STDS, Mixture
from mfop.models.table.transforms import preserve_signs

MAX_EXTENDED_PRECISION_ROWS = 32
_THREAD_POOLS = ThreadpoolController()  # Finding the libraries takes longer than predicting a row.


@dataclass(eq=False, repr=False)
class TableModel(Model):
    """What `fit_table` returns by default: for each output, a mixture of Gaussian processes.

    Attributes
    ----------
    categories : list or None
        For each input, the sorted labels of a text column, or None. It is None without any text.
    level_count : int
        The number of fidelities, including the finest.
    """

    type_tag = "TableModel"
    mixtures: list[Mixture]
    varying_columns: Array  # A mask of the columns of `expand_categories` that the processes use.
    flat_output: bool
    sign_thresholds: Array | None = None
    categories: Categories | None = None
    level_count: int = 0

    def __post_init__(self) -> None:
        if self.level_count == 0:  # Older files lack it.
            members = [member for mixture in self.mixtures for member in mixture.members]
            self.level_count = max(len(member.list_levels()) for member in members)

    @property
    def input_count(self) -> int:
        return len(self.categories or self.varying_columns)

    def describe(self) -> str:
        sizes = f"inputs={self.input_count}, outputs={len(self.mixtures)}"
        return f"kriging, {sizes}, fidelities={self.level_count}"

    def predict(self, x: ArrayLike, *, return_std: bool = False, include_noise: bool = True) -> Any:
        """Predict the finest fidelity at the rows of `x`.

        Parameters
        ----------
        x : array or DataFrame of shape (rows, inputs)
            A flat array is one input, or one whole row.
        return_std : bool
            Whether to return standard deviations too. `mean ± 1.645 * std` is a 90% band.
        include_noise : bool
            Whether that band is for one new measurement, or for the noise-free value.

        Returns
        -------
        mean : array
            Shaped as the training values were.
        std : array
            In the same shape, and only with `return_std`.

        Raises
        ------
        ValueError
            If `x` has other columns, a missing value, an unseen category, or another value of an
            input that was constant in training.

        Examples
        --------
        >>> model = mfop.fit_table(([1, 2, 3, 4, 5], [3, 5, 7, 9, 11]))
        >>> model.predict([2.5]).round(2)
        array([6.])
        """
        inputs = self._encode_inputs(x, "x")
        # On noise-free data, float64's rounding error in `covariance @ alpha` would dominate a
        # finite difference. Optimisers pass few rows, for which extended precision is affordable.
        is_ill_conditioned = any(mixture.is_ill_conditioned for mixture in self.mixtures)
        if is_ill_conditioned and len(inputs) <= MAX_EXTENDED_PRECISION_ROWS:
            inputs = inputs.astype(np.longdouble)

        def predict_block(rows: slice) -> Array:
            outputs = [
                mixture.predict(inputs[rows], return_std=return_std, include_noise=include_noise)
                for mixture in self.mixtures
            ]
            return np.stack(outputs, axis=1)

        with _THREAD_POOLS.limit(limits=1, user_api="blas"):
            result = evaluate_in_blocks(predict_block, [len(inputs)], [2048])
        values = preserve_signs(result[..., 0], self.sign_thresholds)
        # The output may truly change sign, so the band still contains the unconstrained one.
        result[..., 1:] += np.abs(values - result[..., 0])[..., None] / BAND_STDS
        result[..., 0] = values
        if self.flat_output:
            result = result[:, 0]
        if return_std:
            return result[..., 0], result[..., 1]
        return result[..., 0]

    def suggest_runs(
        self, candidates: ArrayLike, run_count: int = 1, fidelity_costs: ArrayLike | None = None
    ) -> pd.DataFrame:
        """Choose the runs that most reduce the variance of the prediction over `candidates`.

        Parameters
        ----------
        candidates : array or DataFrame of shape (rows, inputs)
            The runs that could be made. They also define where accuracy matters.
        run_count : int
            The size of the batch. Each run is chosen as if the earlier ones had been made.
        fidelity_costs : sequence of float, optional
            The cost of one run at each fidelity, coarsest first. Runs are then ranked by gain per
            cost. Without it, every run is at the finest fidelity.

        Returns
        -------
        DataFrame
            In order of choice: `candidate_index` (a position), `fidelity_level` (0 is the
            coarsest), and `expected_gain` (the share of the present variance that it removes).

        Raises
        ------
        ValueError
            If `predict` would refuse `candidates`, if they are fewer than `run_count`, or if
            `fidelity_costs` lacks one positive cost for each fidelity.

        Examples
        --------
        >>> model = mfop.fit_table(([0, 1, 2, 8, 9, 10], [0.0, 0.8, 0.9, 1.0, 0.4, -0.5]))
        >>> model.suggest_runs([0.0, 5.0, 9.0]).candidate_index.tolist()
        [1]
        """
        inputs = self._encode_inputs(candidates, "candidates")
        costs = validate_suggestion_arguments(
            len(inputs), self.level_count, run_count, fidelity_costs
        )
        with _THREAD_POOLS.limit(limits=1, user_api="blas"):
            return create_suggestion_table(select_runs(self.mixtures, inputs, run_count, costs))

    def _encode_inputs(self, x: ArrayLike, name: str) -> Array:
        """The columns that the processes take."""
        encoded = encode_categories(x, name, self.input_names, self.categories)
        if self.categories is not None and self.input_ranges is not None:
            check_constant_categories(
                encoded, name, self.input_names, self.categories, self.input_ranges
            )
        rows = self.validate_inputs(encoded, name, self.input_count)
        return expand_categories(rows, self.categories)[:, self.varying_columns]
