"""The map from a case's inputs to a vector in which distance measures dissimilarity."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from mfop.data.arrays import Array, Scaler
from mfop.data.bounds import MAX_PARAMETER_COUNT

_MAX_COMPONENTS = 128
_MAX_WARP_EXPONENT = 20.0  # keeps the covariance of any finite input finite
_MIN_LOG_RATIO = 1.2  # of a column's extremes; under it, a power is as good as linear


@dataclass(frozen=True, eq=False)
class Embedding:
    """The logarithm of the columns with a positive `log_floor`, then a `shift` and a `matrix`.

    With a `warp`, each shifted column z first becomes (exp(warp z) - 1) / warp. After the
    logarithm, that is a Box-Cox transformation.
    """

    type_tag = "CaseEmbedding"
    log_floor: Tensor
    shift: Tensor
    matrix: Tensor
    warp: Tensor | None = None

    def __call__(self, inputs: Tensor) -> Tensor:
        return self.center(inputs) @ self.matrix

    def center(self, inputs: Tensor) -> Tensor:
        centered = _apply_logarithm(inputs, self.log_floor) - self.shift
        if self.warp is None:
            return centered
        return torch.expm1((self.warp * centered).clamp(max=_MAX_WARP_EXPONENT)) / self.warp

    def reduce_dimension(self, inputs: Tensor, max_count: int) -> "Embedding":
        """This embedding, followed by its leading principal components over `inputs`."""
        return replace(self, matrix=self.matrix @ _compute_principal_axes(self(inputs), max_count))


def fit_embedding(inputs: Array) -> Embedding:
    """Standard scores of parameters, or the principal components of those of sensor values."""
    log_floor = torch.tensor(np.where(_find_skewed_columns(inputs), inputs.min(0), 0.0))
    transformed = _apply_logarithm(torch.tensor(inputs), log_floor)
    scaler = Scaler.fit_standard(transformed.numpy())
    shift = torch.tensor(scaler.shift)
    inverse_scale = torch.tensor(1 / scaler.scale)
    if inputs.shape[1] <= MAX_PARAMETER_COUNT:
        return Embedding(log_floor, shift, inverse_scale.diag())
    axes = _compute_principal_axes((transformed - shift) * inverse_scale, _MAX_COMPONENTS)
    return Embedding(log_floor, shift, (inverse_scale[:, None] * axes).contiguous())


def fit_log_embedding(inputs: Array) -> Embedding:
    """Standard scores of the logarithm of each positive column, and of the other columns."""
    minimum = inputs.min(0)
    is_positive = (minimum > 0) & (inputs.max(0) > _MIN_LOG_RATIO * minimum)
    # New cases often lie a little under the minimum, and need the exact logarithm there.
    log_floor = torch.tensor(np.where(is_positive, minimum / 3, 0.0))
    scaler = Scaler.fit_standard(_apply_logarithm(torch.tensor(inputs), log_floor).numpy())
    return Embedding(log_floor, torch.tensor(scaler.shift), torch.tensor(1 / scaler.scale).diag())


def _compute_principal_axes(rows: Tensor, max_count: int) -> Tensor:
    """`(columns, components)`, scaled so that the first component has unit variance."""
    _, singular_values, axes = torch.linalg.svd(rows, full_matrices=False)
    rank = int((singular_values > 1e-6 * singular_values[0]).sum())
    count = max(1, min(max_count, rank))
    return axes[:count].T * len(rows) ** 0.5 / (singular_values[0].item() or 1.0)


def _apply_logarithm(inputs: Tensor, floor: Tensor) -> Tensor:
    """Under `floor` the logarithm continues along its tangent, so zero is a valid input."""
    threshold = torch.where(floor > 0, floor, 1.0)
    clipped = inputs.clamp(min=threshold)
    return torch.where(floor > 0, clipped.log() + (inputs - clipped) / threshold, inputs)


def _find_skewed_columns(inputs: Array) -> Array:
    """A mask of the positive columns whose logarithm is less skewed. Sensors share one decision."""
    minimum, maximum = inputs.min(0), inputs.max(0)
    is_candidate = (minimum > 0) & (maximum > 2 * minimum)
    reduction = np.zeros(inputs.shape[1])
    if is_candidate.any():
        columns = inputs[:, is_candidate]
        log_skewness = _compute_skewness(np.log(columns))
        reduction[is_candidate] = _compute_skewness(columns) - np.abs(log_skewness)
    if inputs.shape[1] <= MAX_PARAMETER_COUNT:
        return (reduction > 0.5) & (maximum > 10 * minimum)
    return (minimum > 0) & (reduction.mean() > 0.2)


def _compute_skewness(columns: Array) -> Array:
    return (Scaler.fit_standard(columns)(columns) ** 3).mean(0)
