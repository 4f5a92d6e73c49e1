"""Where to sample high-fidelity data, by the low-fidelity model (the flow paper's Algorithm 1)."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from mfop.data.arrays import Array, validate_finite_array, validate_integer
from mfop.data.fields import Fields
from mfop.data.stencils import compute_inverse_distance_stencil
from mfop.models.exporting import copy_for_inference
from mfop.models.surrogate import Surrogate
from mfop.training.devices import disable_autocast

# (model, inputs (cases, features), times, sites, values (cases, times, sites, channels)) gives a
# magnitude shaped as the values. The first three arrays are in the units of `model.frame`.
Score = Callable[[Surrogate, Array, Array, Array, Array], Array]
COARSE = (12, 600)  # times and sites
_BLOCK_VALUES = 1 << 24


@torch.enable_grad()
def differentiate_in_time(network: nn.Module, inputs: Tensor, points: Tensor) -> Tensor:
    """Algorithm 1, lines 4 to 6: ∂(prediction)/∂t at each point.

    Parameters
    ----------
    network : Module
        Called as `network(inputs, time, space)`; it returns `(cases, points, channels)`.
    inputs : Tensor
        The cases' parameters, `(cases, features)`.
    points : Tensor
        `(cases, points, coordinates)`, with time first. The cases may not share one set.

    Returns
    -------
    Tensor
        The derivatives, `(cases, points, channels)`.

    Examples
    --------
    >>> import torch
    >>> from mfop.models.guidance import differentiate_in_time
    >>> points = torch.tensor([[[3.0, 2.0]]])
    >>> differentiate_in_time(lambda u, t, x: x * t**2, torch.zeros(1, 1), points).item()
    12.0
    """
    time = points[..., :1].clone().requires_grad_()
    predicted = network(inputs, time, points[..., 1:])  # (cases, points, channels)
    # A prediction depends on its own entry of `time` alone, so the gradient of their sum holds
    # every point's derivative. That takes one backward pass for each channel.
    derivatives = []
    for channel_sum in predicted.sum((0, 1)):
        (derivative,) = torch.autograd.grad(channel_sum, time, retain_graph=True)
        derivatives.append(derivative)
    return torch.cat(derivatives, -1)


def convert_to_probabilities(mean_scores: Array) -> Array:
    """Algorithm 1, lines 10 and 11: square one case's scores, and normalise them.

    Parameters
    ----------
    mean_scores : array
        The mean score over time at each spatial point.

    Returns
    -------
    array
        Probabilities of the same shape, whose sum is 1.

    Examples
    --------
    >>> import numpy as np
    >>> from mfop.models.guidance import convert_to_probabilities
    >>> convert_to_probabilities(np.array([1.0, 2.0]))
    array([0.2, 0.8])
    """
    squares = mean_scores**2 + 1e-300  # scores that are all zero give a uniform distribution
    return squares / squares.sum()


def time_derivative(
    model: Surrogate, inputs: Array, times: Array, sites: Array, values: Array
) -> Array:
    """|∂(prediction)/∂t| by automatic differentiation, each channel in units of its scale."""
    if not model.frame.has_time:
        raise ValueError("the time derivative needs an axis named 't'; give another score")
    network = copy_for_inference(model.network, model.dtype)

    def compute_derivatives(rows: Tensor, block_times: Tensor, block_sites: Tensor) -> Array:
        shape = (len(rows), len(block_times), len(block_sites))
        parts = (block_times[None, :, None], block_sites[None, None])
        coordinates = torch.cat([part.expand(*shape, -1) for part in parts], -1).flatten(1, 2)
        derivatives = differentiate_in_time(network, rows, coordinates)
        return derivatives.abs().reshape(*shape, -1).cpu().numpy()

    return model.evaluate_product(compute_derivatives, inputs, times, sites)


def residual(model: Surrogate, inputs: Array, times: Array, sites: Array, values: Array) -> Array:
    """|prediction - high-fidelity value|, each channel in units of its scale."""
    return (
        np.abs(model.predict_normalized(inputs, times, sites) - values) / model.frame.values.scale
    )


@disable_autocast()
def guide(
    model: Surrogate,
    fields: Fields,
    score: Score = time_derivative,
    *,
    coarse: tuple[int, int] | None = COARSE,
) -> list[Array]:
    """Compute where to sample each case: the flow paper's Algorithm 1.

    A spatial point's probability is proportional to the square of its mean score over time.

    Parameters
    ----------
    model : Surrogate
        The model that was trained on the low fidelity.
    fields : Fields
        The high-fidelity cases to sample.
    score : callable, optional
        `time_derivative` (the default) or `residual` from this module, or your own
        `score(model, inputs, times, sites, values)`. It returns magnitudes shaped as `values`:
        (cases, times, spatial points, channels). The other arrays are normalised.
    coarse : tuple of int or None, default (12, 600)
        Scores only this many evenly spaced times and spatial points, and interpolates between the
        points. None scores them all, as the paper does.

    Returns
    -------
    list of ndarray
        Each case's probabilities over its spatial points, for `Surrogate.fit(guide=)`.

    Raises
    ------
    ValueError
        If `fields` does not match the model, `time_derivative` finds no axis "t", or `score`
        returns a wrong shape or a negative value.

    Examples
    --------
    >>> fields = mfop.flow.simulate([[1, 2], [2, 3], [3, 1]], 8, snapshots=3)
    >>> model = mfop.fit_operator(fields, method="product", steps=1)
    >>> probabilities = mfop.models.guidance.guide(model, fields)
    >>> print(len(probabilities), probabilities[0].shape, probabilities[0].sum().round(3))
    3 (64,) 1.0
    """
    fields = fields.match_names(model.input_names, model.frame.coordinate_names)
    fields = fields.impute_masked_values()
    model.frame.validate_fields(fields)
    cases = np.arange(len(fields))
    groups = [cases] if fields.layout.shared else cases[:, None]
    probabilities = []
    for group in groups:
        times, sites = model.frame.normalize_coordinates(fields.layout, int(group[0]))
        max_times, max_sites = coarse or (len(times), len(sites))
        time_count = min(validate_integer(max_times, "coarse"), len(times))
        time_indices = ((np.arange(time_count) + 0.5) * len(times) / time_count).astype(int)
        site_indices = _sample_farthest_points(sites, validate_integer(max_sites, "coarse"))
        selection = np.ix_(time_indices, site_indices)
        neighbours, weights = compute_inverse_distance_stencil(sites[site_indices], sites)
        batch_size = max(1, _BLOCK_VALUES // (time_count * len(site_indices) * fields.channels))
        for batch in np.split(group, range(batch_size, len(group), batch_size)):
            values = np.stack([fields.get_case_values(case)[selection] for case in batch.tolist()])
            inputs = model.frame.inputs(fields.inputs[batch])
            scores = score(model, inputs, times[time_indices], sites[site_indices], values)
            for site_scores in _validate_scores(scores, values.shape).mean((1, 3)):
                interpolated = (site_scores[neighbours] * weights).sum(1)
                probabilities.append(convert_to_probabilities(interpolated))
    return probabilities


def _validate_scores(scores: Array, expected_shape: tuple[int, ...]) -> Array:
    scores = validate_finite_array(scores, "the score")
    if scores.shape != expected_shape or scores.min() < 0:
        raise ValueError(
            f"a score must return magnitudes, none negative, of the shape {expected_shape}; "
            f"got the shape {scores.shape} and a minimum of {scores.min():g}"
        )
    return scores


def _sample_farthest_points(sites: Array, count: int) -> Array:
    """The indices of `count` sites, each as far as possible from those before it."""
    if count >= len(sites):
        return np.arange(len(sites))
    indices = [0]
    distances = np.full(len(sites), np.inf, dtype=np.float32)
    columns = np.ascontiguousarray(sites.T, dtype=np.float32)
    while len(indices) < count:
        distances_to_last = np.square(columns - columns[:, indices[-1], None]).sum(0)
        np.minimum(distances, distances_to_last, out=distances)
        indices.append(int(distances.argmax()))
    return np.array(indices)
