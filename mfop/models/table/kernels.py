"""The covariance's terms and hyperparameters, and the objective that fits them.

The covariance is a weighted sum of the `InputTerms`, then of the fixed terms, which depend on no
hyperparameter: the `LowFidelityTerms` if any, and two for each column along which rows form curves.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import expit

from mfop.data.arrays import Array
from mfop.models.table.transforms import InputWarp

JITTER = 5e-14  # Relative to the mean variance: what a Cholesky factorisation needs in float64.
DISABLED_LOG_WEIGHT = -36.0
PLATEAU_DENSITY = 0.08  # The prior density of disabling a term or a column, relative to the peak.


class InputTerms(NamedTuple):
    """A matrix, weight or prior for each term in the warped inputs."""

    constant: Any
    linear: Any
    quadratic: Any
    smooth: Any  # Squared exponential.
    rough: Any  # Matérn 5/2.
    additive: Any  # The mean of one squared exponential per column.


class LowFidelityTerms(NamedTuple):
    """A matrix or prior for each term in the low fidelity."""

    factor: Any
    varying_factor: Any
    prior_covariance: Any
    posterior_covariance: Any


class Prior(NamedTuple):
    """A normal density, which levels off below (-1) or above (1) its mean by `plateau_side`."""

    mean: Any
    std: Any
    plateau_side: Any = 0


@dataclass(eq=False)
class Hyperparameters:
    """A Box-Cox power and a length scale per column, a weight per term, and one row's noise."""

    type_tag = "TableHyperparameters"
    powers: Array
    log_length_scales: Array
    log_weights: Array
    log_noise_variance: float

    @classmethod
    def from_vector(cls, vector: Array, column_count: int) -> "Hyperparameters":
        """Name the entries of the optimiser's vector, which holds the fields in order."""
        end = 2 * column_count
        return cls(vector[:column_count], vector[column_count:end], vector[end:-1], vector[-1])


def compute_input_terms(
    left: Array, right: Array, length_scales: Array
) -> tuple[InputTerms, Array, Array]:
    """The terms between warped inputs, whose first axis is the column and whose others broadcast.

    Also returns what gradients need: each column's squared exponential, and the Matérn slope.
    """
    length_scales = length_scales.reshape(-1, *[1] * (left.ndim - 1))
    # These are the largest arrays of a fit, so they are updated in place.
    exponents = left / length_scales - right / length_scales
    exponents *= exponents
    squared_distance = exponents.sum(0)
    exponents *= -0.5
    column_terms = np.exp(np.maximum(exponents, -200, out=exponents), out=exponents)
    np.minimum(squared_distance, 400, out=squared_distance)
    distance = np.sqrt(5 * squared_distance)
    decay = np.exp(-distance)
    rough_slope = (1 + distance) * decay
    linear = np.einsum("c...,c...->...", left, right) / len(left)
    terms = InputTerms(
        constant=np.ones_like(linear),
        linear=linear,
        quadratic=linear * linear,
        smooth=np.exp(-0.5 * squared_distance),
        rough=rough_slope + 5 / 3 * squared_distance * decay,
        additive=column_terms.mean(0),
    )
    return terms, column_terms, rough_slope


@dataclass
class Objective:
    """The negative log posterior of the hyperparameter vector, and its gradient.

    Each of the `targets` averages `repeat_counts` rows, whose squared deviations from it add up to
    `repeat_scatter`. The fitted noise adds to `known_variances`. Each field of `prior` is a vector.
    """

    inputs: Array
    warp: InputWarp
    fixed_terms: Array
    targets: Array
    repeat_counts: Array
    repeat_scatter: float
    known_variances: Array
    prior: Prior

    @property
    def bounds(self) -> Array:
        mean, std, plateau_side = self.prior
        lower = np.where(plateau_side < 0, DISABLED_LOG_WEIGHT, mean - 4 * std)
        return np.array([lower, mean + np.where(plateau_side > 0, 7, 5 * std)])

    def __call__(self, vector: Array) -> tuple[float, Array]:
        row_count, column_count = self.inputs.shape
        parameters = Hyperparameters.from_vector(vector, column_count)
        length_scales = np.exp(parameters.log_length_scales)
        weights = np.exp(parameters.log_weights)
        noise = np.exp(parameters.log_noise_variance)
        z = self.warp(self.inputs, parameters.powers)
        terms, slopes, rough_slope = compute_input_terms(z[:, :, None], z[:, None], length_scales)
        all_terms = np.concatenate([terms, self.fixed_terms]).reshape(len(weights), -1)
        covariance = (weights @ all_terms).reshape(row_count, row_count)
        diagonal = slice(None, None, row_count + 1)
        jitter = JITTER * covariance.trace() / row_count
        covariance.flat[diagonal] += noise / self.repeat_counts + jitter + self.known_variances
        cholesky, error_code = lapack.dpotrf(covariance, lower=True)
        if error_code:
            return 1e12, np.zeros_like(vector)

        inverse_cholesky = lapack.dtrtri(cholesky, lower=True)[0]
        whitened = inverse_cholesky @ self.targets
        alpha = whitened @ inverse_cholesky
        extra_row_count = self.repeat_counts.sum() - row_count
        scatter = self.repeat_scatter / noise
        log_prior, prior_gradient = _evaluate_prior(self.prior, vector)
        value = whitened @ whitened + extra_row_count * parameters.log_noise_variance + scatter
        value = 0.5 * value + (np.log(cholesky.diagonal()).sum() - log_prior)

        # Backpropagation: `d_name` is the derivative of `value` with respect to `name`.
        d_covariance = 0.5 * (inverse_cholesky.T @ inverse_cholesky - alpha[:, None] * alpha)
        d_covariance.flat[diagonal] += JITTER * d_covariance.trace() / row_count
        d_log_weights = (all_terms @ d_covariance.ravel()) * weights
        d_log_noise = (d_covariance.diagonal() @ (1 / self.repeat_counts)) * noise
        d_log_noise += 0.5 * (extra_row_count - scatter)
        weight = InputTerms(*weights[: len(terms)].tolist())
        slopes *= weight.additive / column_count
        slopes += weight.smooth * terms.smooth + 5 / 3 * weight.rough * rough_slope
        slopes *= d_covariance
        d_z = (slopes @ z[:, :, None])[..., 0] - slopes.sum(2) * z
        d_z = 2 * d_z / length_scales[:, None] ** 2
        d_log_length_scales = -(d_z * z).sum(1)
        d_linear = d_covariance * (weight.linear + 2 * weight.quadratic * terms.linear)
        d_z += z @ d_linear * (2 / column_count)
        d_powers = (d_z * (self.warp(self.inputs, parameters.powers + 1e-6) - z)).sum(1) / 1e-6
        gradient = np.concatenate([d_powers, d_log_length_scales, d_log_weights, [d_log_noise]])
        return value, gradient + prior_gradient


def _evaluate_prior(prior: Prior, vector: Array) -> tuple[float, Array]:
    """The log density, up to a constant, and the gradient of its negative."""
    scores = (vector - prior.mean) / prior.std
    normal = np.exp(-0.5 * scores**2)
    direction = 4 * prior.plateau_side
    plateau = PLATEAU_DENSITY * expit(direction * scores - 4) * np.abs(prior.plateau_side)
    density = normal + plateau + 1e-300
    slope = scores * normal - direction * plateau * (1 - plateau / PLATEAU_DENSITY)
    return np.log(density).sum(), slope / density / prior.std
