"""What `fit_operator` returns by default for a geometry that moves between cases."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from scipy.spatial import KDTree
from torch import Tensor

from mfop.data.arrays import Array, flatten_grid_inputs
from mfop.data.bounds import Bounds
from mfop.data.frame import Frame
from mfop.models.blend import Blend
from mfop.models.contract import Model
from mfop.models.exporting import Evaluator, Exportable
from mfop.models.morphing.transfer import compute_weights, count_neighbors, transfer_values
from mfop.training.devices import choose_device

_VARIANCE_NEIGHBOR_COUNT = 3


@dataclass(eq=False, repr=False)
class MorphedBlend(Exportable, Model):
    """Two blends on reference `nodes`: their displacement (`geometry`) and values (`field_model`).

    A prediction moves the nodes, and interpolates from them to the query points. `transfer_mse
    (nodes, channels)` is the standardized squared error that this adds.
    """

    type_tag = "MorphedBlend"
    frame: Frame
    nodes: Array
    geometry: Blend
    field_model: Blend
    transfer_mse: Array
    input_bounds: Bounds | None = None
    coordinate_bounds: Bounds | None = None
    device: torch.device = field(default_factory=choose_device)

    @property
    def has_error_bars(self) -> bool:
        return self.field_model.has_error_bars

    def describe(self) -> str:
        return f"{len(self.nodes)} moving nodes, {self.field_model.describe()}"

    def predict_mesh(
        self,
        inputs: ArrayLike,
        *,
        axes: Mapping[str, ArrayLike] | None = None,
        return_std: bool = False,
    ) -> tuple[Any, ...]:
        """Predict each case's geometry and its field, with no need for a mesh of that case.

        Parameters
        ----------
        inputs
            `(cases, features)`.
        axes
            `{"t": times}`, if the training data had a time axis.
        return_std
            Whether to append the standard deviations of the values.

        Returns
        -------
        points, values[, std]
            The moved reference nodes `(cases, nodes, dim)`, and `predict`'s result for them. Both
            vary smoothly with `inputs`, so they suit an optimiser.

        Raises
        ------
        ValueError
            As `predict` does.

        Examples
        --------
        >>> lengths = np.linspace(1, 2, 8)[:, None]
        >>> x = lengths * np.linspace(0, 1, 20)
        >>> model = mfop.fit_operator(mfop.Fields(lengths, x**2, points=x[..., None]), steps=2)
        >>> points, values = model.predict_mesh([[1.5]])
        >>> print(f"{points.max():.1f}")
        1.5
        """
        inputs = flatten_grid_inputs(inputs, self.frame.input_shape)
        rows = self.validate_inputs(inputs, "inputs", self.frame.features)
        result = self.field_model.predict(rows, axes=axes, points=self.nodes, return_std=return_std)
        points = self.move_nodes(rows)
        return (points, *result) if return_std else (points, result)

    def suggest_runs(
        self, candidates: ArrayLike, run_count: int = 1, fidelity_costs: ArrayLike | None = None
    ) -> pd.DataFrame:
        """As `Blend.suggest_runs`, for the field on the moving nodes."""
        candidates = flatten_grid_inputs(candidates, self.frame.input_shape)
        return self.field_model.suggest_runs(candidates, run_count, fidelity_costs)

    def move_nodes(self, inputs: Array) -> Array:
        """`(cases, nodes, dim)`."""
        return self.nodes + self.geometry.predict(
            inputs, points=self.nodes, allow_extrapolation=True
        )

    def predict_normalized(self, inputs: Array, times: Array, sites: Array) -> Array:
        values = self.field_model.predict_normalized(
            inputs, times, self._normalize_nodes(self.field_model)
        )
        queries = self._restore_sites(sites)
        cases = zip(values, self.move_nodes(inputs), strict=True)
        return np.array([transfer_values(*case, queries) for case in cases], self.frame.value_type)

    def predict_normalized_with_std(
        self, inputs: Array, times: Array, sites: Array
    ) -> tuple[Array, Array]:
        model, scale = self.field_model, self.frame.values.scale
        values, stds = model.predict_normalized_with_std(
            inputs, times, self._normalize_nodes(model)
        )
        queries = self._restore_sites(sites)
        means, variances = [], []
        for case_values, case_stds, nodes in zip(
            values, stds, self.move_nodes(inputs), strict=True
        ):
            means.append(transfer_values(case_values, nodes, queries))
            tree = KDTree(nodes)
            distances, neighbors = tree.query(queries, k=_VARIANCE_NEIGHBOR_COUNT)
            node_variances = np.square(case_stds / scale) + self.transfer_mse
            # Farther from every node than the mesh's spacing, a query is outside the domain.
            spacings = tree.query(nodes[neighbors[:, 0]], k=[count_neighbors(nodes)])[0][:, 0]
            excess = (distances[:, :1] / (spacings[:, None] + 1e-300) - 1).clip(0, 10)
            variances.append(node_variances[:, neighbors].mean(2) + excess**2)
        dtype = self.frame.value_type
        return np.array(means, dtype), (np.sqrt(variances) * scale).astype(dtype)

    def build_evaluator(self, times: Array, sites: Array) -> Evaluator:
        evaluate_values = self.field_model.build_evaluator(
            times, self._normalize_nodes(self.field_model)
        )
        evaluate_displacements = self.geometry.build_evaluator(
            np.empty((1, 0)), self._normalize_nodes(self.geometry)
        )
        reference = torch.tensor(self.nodes, device=self.device)
        queries = torch.tensor(self._restore_sites(sites), device=self.device)
        center = reference.mean(0)

        def evaluate(inputs: Tensor) -> Tensor:
            nodes = reference + evaluate_displacements(inputs)[:, 0]
            centered = (nodes - center).detach()
            scores = 2 * (queries - center) @ centered.mT - centered.square().sum(-1)[:, None]
            neighbors = scores.topk(count_neighbors(self.nodes)).indices
            cases = torch.arange(inputs.shape[0], device=self.device)[:, None, None]
            weights = compute_weights(nodes[cases, neighbors] - queries[:, None])
            values = evaluate_values(inputs).transpose(1, 2)[cases, neighbors]
            return (values * weights[..., None, None].to(values)).sum(2).transpose(1, 2)

        return evaluate

    def _normalize_nodes(self, model: Blend) -> Array:
        scaler, dimension = model.frame.coordinates, self.nodes.shape[1]
        return (self.nodes - scaler.shift[-dimension:]) / scaler.scale[-dimension:]

    def _restore_sites(self, sites: Array) -> Array:
        scaler, dimension = self.frame.coordinates, self.nodes.shape[1]
        return sites * scaler.scale[-dimension:] + scaler.shift[-dimension:]
