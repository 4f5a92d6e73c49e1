"""The usual surrogate of fields: proper orthogonal decomposition (POD) and a Gaussian process."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from mfop.data.arrays import Array
from mfop.data.fields import Fields
from mfop.data.resampling import resample_values
from mfop.models.baselines import Baseline
from mfop.training.loop import Budget, train
from mfop.training.optimisers import Adam

_SKETCH_SHAPE = (16, 256)  # times and sites
_MAX_MODE_COUNT = 12
_MAX_TUNING_CASES = 200
_MAX_LENGTH_COUNT = 32  # more inputs share one length scale
_TUNING_STEPS = 150


class PodProcess(Baseline):
    """A squared-exponential kernel with a length scale for each input, which the modes share.

    With `low`, a second process learns the difference between the fidelities.
    """

    def __init__(self, high: Fields, low: Fields | None = None) -> None:
        super().__init__(high, low)
        generator = np.random.default_rng(0)
        coordinates = zip(self.frame.normalize_coordinates(high.layout), _SKETCH_SHAPE, strict=True)
        times, sites = (generator.permutation(rows)[:count] for rows, count in coordinates)
        self._inputs = [self.frame.inputs(fields.inputs) for fields in self.fidelities]
        sketches = [
            self.frame.values(resample_values(fields, self.frame, times, sites)).reshape(
                len(fields), -1
            )
            for fields in self.fidelities
        ]
        if low is not None:
            self._compute_low_weights = _fit_process(self._inputs[1], sketches[1])
            sketches[0] -= self._compute_low_weights(self._inputs[0]) @ sketches[1]
        self._compute_high_weights = _fit_process(self._inputs[0], sketches[0])

    def compute_weights(self, inputs: Array) -> list[Array]:
        high_weights = self._compute_high_weights(inputs)
        if len(self.fidelities) == 1:
            return [high_weights]
        at_high_inputs = self._compute_low_weights(self._inputs[0])
        return [high_weights, self._compute_low_weights(inputs) - high_weights @ at_high_inputs]


def _fit_process(inputs: Array, snapshots: Array) -> Callable[[Array], Array]:
    """Maximize the likelihood of the POD coefficients. Returns the cases' weights for queries."""
    features, tuning = torch.tensor(inputs), torch.tensor(snapshots[:_MAX_TUNING_CASES])
    coefficients, singular_values, _ = torch.linalg.svd(
        tuning - tuning.mean(0), full_matrices=False
    )
    coefficients = (coefficients * singular_values)[:, :_MAX_MODE_COUNT]
    length_count = inputs.shape[1] if inputs.shape[1] <= _MAX_LENGTH_COUNT else 1
    parameters = torch.zeros(length_count + 1, dtype=torch.float64, requires_grad=True)

    def compute_kernel(left: Tensor, right: Tensor) -> Tensor:
        lengths = 2 * inputs.shape[1] ** 0.5 * parameters[1:].exp()
        return (-torch.cdist(left / lengths, right / lengths).square()).exp()

    def compute_gram(rows: Tensor) -> Tensor:
        nugget = 1e-10 + (2 * parameters[0] - 7).exp()
        return compute_kernel(rows, rows) + nugget * torch.eye(len(rows))

    def compute_loss(_: object) -> Tensor:
        gram = compute_gram(features[:_MAX_TUNING_CASES])
        variance = (coefficients * torch.linalg.solve(gram, coefficients)).sum() + 1e-300
        return len(gram) * variance.log() + torch.linalg.slogdet(gram)[1]

    train([parameters], compute_loss, Adam(0.1), Budget(steps=_TUNING_STEPS))

    @torch.no_grad()
    def compute_weights(queries: Array) -> Array:
        cross = compute_kernel(features, torch.tensor(queries))
        weights = torch.linalg.solve(compute_gram(features), cross).T.numpy()
        return weights + (1 - weights.sum(1, keepdims=True)) / len(inputs)

    return compute_weights
