"""What `fit_operator` returns by default."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike

from mfop.data.arrays import Array, Scaler
from mfop.data.bounds import Bounds, clip_coordinates
from mfop.data.frame import Frame
from mfop.data.layout import Layout
from mfop.models.blend.evaluation import TermSum
from mfop.models.blend.interpolation_error import (
    PredictField,
    compute_data_distances,
    compute_interpolation_variance,
)
from mfop.models.blend.kernel import KrigingTerm
from mfop.models.blend.network import NetworkCheckpoint, NetworkTerm
from mfop.models.blend.uncertainty import ErrorBars, KernelEnsemble
from mfop.models.contract import Model
from mfop.models.exporting import Evaluator, Exportable, copy_for_inference
from mfop.models.suggestions import create_suggestion_table, validate_suggestion_arguments
from mfop.training.devices import choose_device

_DISTANCE_TOLERANCE = 0.01  # of the finest fidelity's range; a closer query has its data


@dataclass(eq=False, repr=False)
class Blend(Exportable, Model):
    """A network plus kriging across cases. Either term may be None.

    With a `layout`, the model computes values there and interpolates to other coordinates. Without
    one it is the network alone. `predict(..., return_std=True)` takes five times as long on the
    training data's nodes, and longer between them. ±1.96 of its standard deviations should cover
    95% of the values or more.

    `node_layouts` has the nodes of the finest fidelity and, without a `layout`, of the next coarser
    one, whose values have `coarse_scaler`. It is empty in files of format 1, which neither
    extrapolate nor allow for the error of interpolation.
    """

    type_tag = "Blend"
    frame: Frame
    layout: Layout | None
    network_term: NetworkTerm | None
    kriging_term: KrigingTerm | None = None
    error_bars: ErrorBars | None = None
    device: torch.device = field(default_factory=choose_device)
    input_bounds: Bounds | None = None
    coordinate_bounds: Bounds | None = None
    node_layouts: tuple[Layout, ...] = ()
    coarse_scaler: Scaler | None = None
    fine_ranges: Array | None = None  # of the finest fidelity's coordinates, with `coarse_scaler`
    discrepancy_mse: Array | None = None  # of each channel, standardized, with `coarse_scaler`
    ensemble: KernelEnsemble | None = None  # None in files of format 1, as is `checkpoint`
    checkpoint: NetworkCheckpoint | None = None

    @property
    def has_error_bars(self) -> bool:
        return self.error_bars is not None

    def __repr__(self) -> str:
        text = super().__repr__()
        if self.validation is None or "between_nodes_rmse" not in self.validation:
            return text
        rmse = max(self.validation["between_nodes_rmse"])
        return f"{text.removesuffix(')')}; between nodes: up to {rmse:.3g})"

    def describe(self) -> str:
        terms = {"network": self.network_term, "kriging": self.kriging_term}
        method = " + ".join(name for name, term in terms.items() if term)
        return f"{method}, inputs: {self.frame.features}, channels: {self.frame.channels}"

    def suggest_runs(
        self, candidates: ArrayLike, run_count: int = 1, fidelity_costs: ArrayLike | None = None
    ) -> pd.DataFrame:
        """Choose the cases to simulate next, and the fidelity of each.

        Each choice removes the most of kriging's variance over `candidates` for its cost, given
        the training cases and the earlier choices.

        Parameters
        ----------
        candidates : array or DataFrame, shape (candidates, inputs)
            The inputs that you could simulate. They also stand for the region that matters, so
            spread some hundreds over it.
        run_count : int
            The number of runs to choose.
        fidelity_costs : sequence of float, optional
            The cost of a run at each fidelity, coarsest first. Without it, all are at the finest.

        Returns
        -------
        pandas.DataFrame
            One row for each run, in the order of choice: `candidate_index`, `fidelity_level` (0 is
            the coarsest) and `expected_gain`, the fraction of the present variance that it removes.

        Raises
        ------
        ValueError
            If an argument does not fit the model, or the model is from a file of format 1.

        Examples
        --------
        >>> rates, x = np.array([1.0, 1.1, 1.2, 1.3, 2.9, 3.0]), np.linspace(0, 1, 9)
        >>> fields = mfop.Fields(rates, np.exp(-np.outer(rates, x)), axes={"x": x})
        >>> model = mfop.fit_operator(fields, steps=1)
        >>> model.suggest_runs([[1.15], [2.1], [2.95]])["candidate_index"].tolist()
        [1]
        """
        if self.ensemble is None:
            raise ValueError("suggest_runs needs data that a file of format 1 lacks; fit it again")
        rows = self.validate_inputs(candidates, "candidates", self.frame.features)
        level_count = self.ensemble.level_count
        costs = validate_suggestion_arguments(len(rows), level_count, run_count, fidelity_costs)
        return create_suggestion_table(self.ensemble.select_runs(rows, costs, run_count))

    def predict_normalized(self, inputs: Array, times: Array, sites: Array) -> Array:
        return self._term_sum.predict(inputs, times, sites)

    def predict_normalized_with_std(
        self, inputs: Array, times: Array, sites: Array
    ) -> tuple[Array, Array]:
        if self.error_bars is None:
            raise ValueError("return_std=True needs three or more distinct high-fidelity cases")
        mean = self.predict_normalized(inputs, times, sites)
        # Standardized, as squares in the user's units may overflow or underflow float32.
        scale = self.frame.values.scale.astype(self.frame.value_type)
        variance = self.error_bars.compute_variance(
            lambda rows: self.predict_normalized(rows, times, sites) / scale,
            inputs,
            mean / scale,
            self.input_ranges,
        )
        if self.node_layouts and not (self.layout and self._term_sum.is_layout(times, sites)):
            variance += self.compute_off_node_variance(inputs, times, sites)
        if self.node_layouts and self.layout is None:
            variance += self._compute_network_drift(inputs, times, sites)
            variance += self._compute_discrepancy_prior(mean, times, sites)
        std = np.sqrt(variance, out=variance)
        std *= scale
        return mean, std

    def _compute_network_drift(self, inputs: Array, times: Array, sites: Array) -> Array:
        """The squared change, past the data, of what no data constrain there.

        That is the whole prediction beyond all fidelities, and the discrepancy beyond the finest.
        """
        assert self.coordinate_bounds
        terms: list[tuple[PredictField, Array]] = [
            (self._predict_standardized, self.coordinate_bounds.ranges)
        ]
        if self.coarse_scaler and self.fine_ranges is not None:
            terms.append((self._predict_discrepancy, self.fine_ranges))
        total = np.zeros(())
        for predict, ranges in terms:
            limits = self.frame.coordinates(ranges)
            limits[:, np.array(self.frame.periodic)] = [[-np.inf], [np.inf]]
            clipped_times, clipped_sites = clip_coordinates(times, sites, limits)
            if (clipped_times != times).any() or (clipped_sites != sites).any():
                edge_values = predict(inputs, clipped_times, clipped_sites)
                total = total + np.square(predict(inputs, times, sites) - edge_values)
        return total

    def _compute_discrepancy_prior(self, mean: Array, times: Array, sites: Array) -> Array:
        """The standardized variance of the discrepancy, which only fine data can determine.

        It grows as a random walk near them, and faster than a linear trend far from them.
        """
        if self.discrepancy_mse is None or self.fine_ranges is None:
            return np.zeros(())
        layout, frame = self.node_layouts[0], self.frame
        distances = compute_data_distances(times, sites, layout, self.fine_ranges, frame)
        distances = (distances[..., None] - _DISTANCE_TOLERANCE).clip(min=0)
        # The discrepancy may be an offset, or proportional to the field.
        local_mse = self.discrepancy_mse * (1 + np.square(frame.values(mean)))
        return 3 * distances * (1 + distances) ** 2 * local_mse

    def compute_off_node_variance(self, inputs: Array, times: Array, sites: Array) -> Array:
        """The standardized variance that the distance from the training data's nodes adds."""

        def compute_variance(predict: PredictField, layout: Layout) -> Array:
            return compute_interpolation_variance(predict, inputs, times, sites, layout, self.frame)

        variance = compute_variance(self._predict_standardized, self.node_layouts[0])
        if self.coarse_scaler is None or not variance.any():
            return variance
        # Where the coarser fidelity has nodes, only the discrepancy from it is interpolated.
        discrepancy_variance = compute_variance(self._predict_discrepancy, self.node_layouts[0])
        coarse_variance = compute_variance(self._predict_standardized, self.node_layouts[1])
        return np.minimum(variance, discrepancy_variance + coarse_variance)

    def _predict_standardized(self, inputs: Array, times: Array, sites: Array) -> Array:
        return self._term_sum.predict(inputs, times, sites) / self.frame.values.scale

    def _predict_discrepancy(self, inputs: Array, times: Array, sites: Array) -> Array:
        """The finest fidelity minus the next coarser one, standardized."""
        assert self.coarse_scaler
        frame = replace(self.frame, values=self.coarse_scaler)
        term = self._term_sum.network_term
        coarse_sum = TermSum(frame, None, term, None, self.device, coarseness=1)
        coarse_values = coarse_sum.predict(inputs, times, sites) / self.frame.values.scale
        return self._predict_standardized(inputs, times, sites) - coarse_values

    def build_evaluator(self, times: Array, sites: Array) -> Evaluator:
        return self._term_sum.build_evaluator(times, sites)

    @cached_property
    def _term_sum(self) -> TermSum:
        term = self.network_term
        if term:
            dtype = getattr(torch, self.frame.value_type)
            term = replace(term, network=copy_for_inference(term.network, dtype))
        terms = term, self.kriging_term
        extrapolate = bool(self.node_layouts)
        return TermSum(self.frame, self.layout, *terms, self.device, extrapolate=extrapolate)
