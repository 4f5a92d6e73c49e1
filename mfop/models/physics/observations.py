"""Solution data that supplements the equation: the `data` and `low` of `fit_physics`."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mfop.data.arrays import Array
from mfop.data.fields import Fields
from mfop.models.physics.domain import check_inside_domain
from mfop.models.physics.terms import TermEvaluator

_DECAY_FRACTION = 0.5  # the fraction of training over which the weight of `low` decays to 0
_MAX_CASE_COUNT = 16  # and points of each, that `iterate_cases` yields
_MAX_POINT_COUNT = 4096


class ObservedBatch(NamedTuple):
    inputs: Tensor  # (cases, features)
    points: Tensor  # (cases or 1, points, dim)
    values: Tensor  # (cases, points, channels); NaN where masked


class Observations:
    """Random batches of `fields`, with inputs and coordinates in the equation's order.

    Points are drawn in proportion to their `weights`. `name` is the argument that supplied them:
    "data" or "low".
    """

    def __init__(self, fields: Fields, name: str, terms: TermEvaluator, feature_count: int) -> None:
        if not isinstance(fields, Fields):
            raise ValueError(f"Expected {name} to be mfop.Fields, got {type(fields).__name__}.")
        if (fields.inputs.shape[1], fields.channels) != (feature_count, terms.channel_count):
            raise ValueError(
                f"Expected {name} with the equation's {feature_count} input features and "
                f"{terms.channel_count} channels, got {fields.inputs.shape[1]} and "
                f"{fields.channels}. Give its inputs as sample() does."
            )
        self._fields = fields.match_names(terms.input_names, terms.coordinate_names)
        self.is_low_fidelity = name == "low"
        layout = self._fields.layout
        self._columns = layout.match_columns(terms.coordinate_names)
        mesh_count = 1 if layout.shared else len(fields)
        self._meshes = [layout.get_sites(case) for case in range(mesh_count)]
        self._cumulative_weights = [
            self._fields.get_site_weights(case).cumsum() for case in range(mesh_count)
        ]
        sites = np.concatenate(self._meshes)
        lower_corner = [*layout.times.min(axis=0), *sites.min(axis=0)]
        upper_corner = [*layout.times.max(axis=0), *sites.max(axis=0)]
        corners = np.array([lower_corner, upper_corner])
        check_inside_domain(corners[:, self._columns], terms.domain, name)

    def compute_weight(self, progress: float) -> float:
        """The weight in the loss, when the fraction `progress` of training is done."""
        if self.is_low_fidelity:
            return max(1 - progress / _DECAY_FRACTION, 0) ** 4
        return 1

    def draw_batch(
        self, rng: np.random.Generator, case_count: int, point_count: int
    ) -> ObservedBatch:
        fields, times = self._fields, self._fields.layout.times
        cases = rng.choice(len(fields), min(case_count, len(fields)), replace=False)
        time_indices = rng.integers(len(times), size=point_count)
        site_fractions = rng.random(point_count)
        points, values = [], []
        for case in cases.tolist():
            weights = self._cumulative_weights[0 if fields.layout.shared else case]
            site_indices = weights.searchsorted(site_fractions * weights[-1], side="right")
            case_points, case_values = self._select_points(case, time_indices, site_indices)
            points.append(case_points)
            values.append(case_values)
        if fields.layout.shared:
            points = points[:1]
        arrays = [np.array(array, np.float64) for array in (fields.inputs[cases], points, values)]
        return ObservedBatch(*map(torch.from_numpy, arrays))

    def iterate_cases(self) -> Iterator[tuple[ObservedBatch, Tensor]]:
        """Each case's points, once, with their weights. Large data are subsampled."""
        fields = self._fields
        rng = np.random.default_rng(0)
        for case in rng.permutation(len(fields))[:_MAX_CASE_COUNT].tolist():
            weights = fields.get_site_weights(case)
            indices = rng.permutation(len(fields.layout.times) * len(weights))[:_MAX_POINT_COUNT]
            time_indices, site_indices = np.divmod(indices, len(weights))
            arrays = fields.inputs[case], *self._select_points(case, time_indices, site_indices)
            batch = ObservedBatch(*(torch.tensor(array[None]).double() for array in arrays))
            yield batch, torch.from_numpy(weights[site_indices])

    def _select_points(
        self, case: int, time_indices: Array, site_indices: Array
    ) -> tuple[Array, Array]:
        """The coordinates (points, dim) and the values (points, channels) at these indices."""
        layout = self._fields.layout
        sites = self._meshes[0 if layout.shared else case]
        points = np.hstack([layout.times[time_indices], sites[site_indices]])[:, self._columns]
        values = self._fields.get_case_values(case)[time_indices, site_indices]
        return points, np.ma.filled(values.astype(np.float64), np.nan)
