"""One Gaussian process on a table, optionally on top of a process for the low fidelity."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_solve, lapack, solve_triangular

from mfop.data.arrays import Array
from mfop.models.table.kernels import JITTER, Hyperparameters, LowFidelityTerms, compute_input_terms
from mfop.models.table.rows import Rows
from mfop.models.table.transforms import InputWarp, Link

MAX_EXACT_ROWS = 1500
INDUCING_POINT_COUNT = 500
MAX_UNEXPLAINED_VARIANCE = 1e-5  # By the inducing points, relative to the output's variance.
BLOCK_ROWS = 128  # The covariances of this many rows stay in the processor's cache.


class Features(NamedTuple):
    """What a covariance needs of some rows. The `dtype` of `inputs` sets its precision."""

    inputs: Array  # With the low fidelity as a last column, if it is an input.
    positions: Array  # (columns, rows): x in units of each column's range.
    low_values: Array  # The low fidelity's mean, through `Structure.low_link`.
    low_slopes: Any = None  # The derivative of that with respect to the low fidelity's latent.
    low_features: Any = None  # The low-fidelity process's own `Features`.
    low_whitened: Any = None  # Its whitened covariance with its centres.


@dataclass(frozen=True, eq=False)
class Structure:
    """A process's transforms and terms, without hyperparameters.

    The prior mean is `low_gain` times the linked low fidelity. `curve_columns` are the columns
    along which rows form curves that share an error.
    """

    type_tag = "TableStructure"
    link: Link
    warp: InputWarp
    curve_columns: tuple[int, ...] = ()
    low: "Process | None" = None
    low_link: Link = Link()
    low_gain: float = 0.0
    low_is_input: bool = False

    def compute_features(self, x: Array) -> Features:
        columns = slice(x.shape[1])
        ratios = (x - self.warp.origin[columns]) / self.warp.unit[columns]
        positions = (ratios / (self.warp.max_ratio[columns] - 1)).T
        if self.low is None:
            return Features(x, positions, np.zeros(len(x)))
        low, own_link = self.low, self.low.structure.link
        low_features = low.structure.compute_features(x)
        cross = low.compute_covariance(low_features, low.centre_features)
        latent = cross @ low.alpha + low.structure.low_gain * low_features.low_values
        values = own_link.inverse_transform(latent.astype(float))
        low_values = self.low_link(values).astype(x.dtype)
        slopes = self.low_link.compute_derivative(values) / own_link.compute_derivative(values)
        if self.low_is_input:
            x = np.column_stack([x, low_values])
        slopes = slopes.astype(x.dtype)
        return Features(x, positions, low_values, slopes, low_features, low.whiten(cross))

    def compute_fixed_terms(self, left: Features, right: Features | None) -> list[Array]:
        """The terms that depend on no hyperparameter; without `right`, their diagonals."""
        terms: list[Array] = []
        if self.low is None and not self.curve_columns:
            return terms
        other = right or left
        offsets = _combine(np.subtract, left.positions, other.positions, right)
        if self.low is not None:
            product = _combine(np.multiply, left.low_values, other.low_values, right)
            slopes = _combine(np.multiply, left.low_slopes, other.low_slopes, right)
            if right is None:
                prior = self.low.compute_covariance(left.low_features, None)
                explained = (left.low_whitened**2).sum(1)
            else:
                prior = self.low.compute_covariance(left.low_features, right.low_features)
                explained = left.low_whitened @ right.low_whitened.T
            squared_distance = (offsets**2).mean(0)
            # The tolerance keeps a finite difference at a training row from stepping off it.
            jitter = np.where(squared_distance < 1e-12, 10 * JITTER, 0.0)
            terms += LowFidelityTerms(
                factor=product,
                varying_factor=product * np.exp(-2 * squared_distance),
                prior_covariance=slopes * prior,
                posterior_covariance=slopes * (prior * (1 + jitter) - explained),
            )
        for column in self.curve_columns:
            distance = np.delete(np.abs(offsets), column, axis=0).max(0)
            same_curve = np.where(distance < 1e-6, 1.0, 0.0)
            terms += [same_curve, same_curve * np.exp(-4 * offsets[column] ** 2)]
        return terms


@dataclass(eq=False)
class Process:
    """A posterior, whose mean is the prior mean plus `covariance(x, centres) @ alpha`.

    The `centres` are the training inputs or, if there is a `shrinkage` matrix, inducing points.
    `cholesky` is the lower factor of their covariance. `level` numbers the low fidelities from 0.
    """

    type_tag = "TableProcess"
    structure: Structure
    hyperparameters: Hyperparameters
    centres: Array
    alpha: Array
    cholesky: Array
    shrinkage: Array | None = None
    level: int = 0

    def __post_init__(self) -> None:
        # LAPACK's rounding depends on the memory order, which a file does not keep.
        self.cholesky = np.asfortranarray(self.cholesky)

    @cached_property
    def centre_features(self) -> Features:
        return self.structure.compute_features(self.centres)

    @property
    def noise_variance(self) -> float:
        return np.exp(self.hyperparameters.log_noise_variance)

    def list_levels(self) -> list["Process"]:
        """This process, then each one that it builds on, directly or not."""
        if self.structure.low is None:
            return [self]
        return [self, *self.structure.low.list_levels()]

    def compute_covariance(
        self, left: Features, right: Features | None, fixed_terms: list[Array] | None = None
    ) -> Array:
        """The prior covariance without noise; without `right`, the variance."""
        warp, parameters = self.structure.warp, self.hyperparameters
        # The warp's rounding only perturbs the input, so float64 is always enough for it.
        z_left = warp(left.inputs.astype(float), parameters.powers).astype(left.inputs.dtype)
        z_right = z_left
        if right is not None:
            z_left = z_left[:, :, None]
            z_right = warp(right.inputs, parameters.powers)[:, None]
        terms = compute_input_terms(z_left, z_right, np.exp(parameters.log_length_scales))[0]
        if fixed_terms is None:
            fixed_terms = self.structure.compute_fixed_terms(left, right)
        return np.tensordot(np.exp(parameters.log_weights), [*terms, *fixed_terms], 1)

    def solve_cholesky(self, cross: Array) -> Array:
        """`cross @ inv(cholesky).T`, in the precision of `cross`."""
        options = {"lower": True, "check_finite": False}
        solution = solve_triangular(self.cholesky, np.asarray(cross, float).T, **options).T
        if cross.dtype == float:
            return solution
        # LAPACK has no extended precision; one step of iterative refinement supplies it.
        solution = solution.astype(cross.dtype)
        residual = cross - np.einsum("rc,kc->rk", solution, self.cholesky)
        return solution + self.solve_cholesky(residual.astype(float))

    def whiten(self, cross: Array) -> Array:
        """Rows whose inner products are the covariance that the data explains."""
        if self.shrinkage is None:
            return self.solve_cholesky(cross)
        return self.solve_cholesky(cross) @ self.shrinkage

    def predict_latent(
        self, x: Array, cache: dict[Any, Any], *, include_noise: bool = True
    ) -> tuple[Array, Array]:
        """The mean and standard deviation, with the fitted noise or without, in the linked units.

        `cache` shares the features and fixed terms at this `x` among one output's processes.
        """
        structure, centres = self.structure, self.centre_features
        key = (structure.low, structure.low_link, structure.low_is_input, self.centres.tobytes())
        if key not in cache:
            features = structure.compute_features(x)
            fixed_cross = structure.compute_fixed_terms(features, centres)
            cache[key] = features, fixed_cross, structure.compute_fixed_terms(features, None)
        features, fixed_cross, fixed_prior = cache[key]
        cross = self.compute_covariance(features, centres, fixed_cross)
        prior = self.compute_covariance(features, None, fixed_prior)
        variance = np.maximum(prior - (self.whiten(cross) ** 2).sum(1), JITTER * np.abs(prior))
        mean = cross @ self.alpha + structure.low_gain * features.low_values
        if include_noise:
            variance += self.noise_variance
        return mean, np.sqrt(variance)

    def predict_median(self, x: Array) -> Array:
        means = [self.predict_latent(block, {})[0] for block in _split_rows(x)]
        return self.structure.link.inverse_transform(np.concatenate(means))


def condition_process(
    structure: Structure, hyperparameters: Hyperparameters, rows: Rows, rng: np.random.Generator
) -> Process:
    """The posterior given all `rows`: exact, or through inducing points on a large table."""
    is_exact = len(rows.x) <= MAX_EXACT_ROWS
    centres = rows.x
    if not is_exact:
        centres = _select_inducing_points(structure, hyperparameters, rows, rng)
    process = Process(structure, hyperparameters, centres, alpha=np.empty(0), cholesky=np.empty(0))
    centre_features = process.centre_features
    means, counts, _, known_variances = rows.average_repeats(structure.link)
    noise = process.noise_variance / counts + known_variances
    blocks = map(structure.compute_features, _split_rows(centres))
    covariance = np.vstack([process.compute_covariance(block, centre_features) for block in blocks])
    centre_noise = noise if is_exact else np.zeros(len(centres))
    # All rows can need more jitter than the sample to which the hyperparameters were fitted.
    for jitter in JITTER * covariance.diagonal().mean() * 10.0 ** np.arange(12):
        regularised = covariance + np.diag(jitter + centre_noise)
        process.cholesky, error_code = lapack.dpotrf(regularised, lower=True)
        if not error_code:
            break
    if is_exact:
        targets = means - structure.low_gain * centre_features.low_values
        process.alpha = cho_solve((process.cholesky, True), targets)
        return process

    # FITC: the variance that the inducing points cannot explain counts as noise.
    gram = np.zeros_like(covariance)
    moment = np.zeros(len(centres))
    for indices in _split_rows(np.arange(len(means))):
        features = structure.compute_features(rows.x[indices])
        basis = process.solve_cholesky(process.compute_covariance(features, centre_features))
        unexplained = np.maximum(process.compute_covariance(features, None) - (basis**2).sum(1), 0)
        std = np.sqrt(noise[indices] + jitter + unexplained)
        basis /= std[:, None]
        gram += basis.T @ basis
        moment += ((means[indices] - structure.low_gain * features.low_values) / std) @ basis
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    eigenvalues = np.maximum(eigenvalues, 0)
    coefficients = eigenvectors @ (moment @ eigenvectors / (1 + eigenvalues))
    process.alpha = solve_triangular(process.cholesky.T, coefficients)
    process.shrinkage = eigenvectors * np.sqrt(eigenvalues / (1 + eigenvalues))
    return process


def restrict_to_exact(process: Process, rows: Rows) -> tuple[Process, Rows]:
    """The arguments or, if `process` has inducing points, an exact one on a sample of `rows`."""
    if process.shrinkage is None:
        return process, rows
    rng = np.random.default_rng(0)
    sample = rows.sample(MAX_EXACT_ROWS, rng)
    return condition_process(process.structure, process.hyperparameters, sample, rng), sample


def _select_inducing_points(
    structure: Structure, hyperparameters: Hyperparameters, rows: Rows, rng: np.random.Generator
) -> Array:
    """INDUCING_POINT_COUNT rows of `rows.x`, or MAX_EXACT_ROWS if those would lose detail."""
    sample = rows.sample(INDUCING_POINT_COUNT, rng)
    process = condition_process(structure, hyperparameters, sample, rng)
    _, stds = process.predict_latent(rows.x[:: 1 + len(rows.x) // BLOCK_ROWS], {})
    if np.mean(stds**2) < 2 * process.noise_variance + MAX_UNEXPLAINED_VARIANCE:
        return sample.x
    return rows.sample(MAX_EXACT_ROWS, rng).x


def _split_rows(rows: Array) -> list[Array]:
    return np.array_split(rows, math.ceil(len(rows) / BLOCK_ROWS))


def _combine(operation: np.ufunc, first: Array, second: Array, right: Features | None) -> Array:
    """Apply `operation` to all pairs along the last axis; without `right`, element by element."""
    if right is None:
        return operation(first, second)
    return operation(first[..., None], second[..., None, :])
