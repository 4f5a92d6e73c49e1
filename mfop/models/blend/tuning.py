"""The search for a kernel's hyperparameters.

A *stationary* kernel has length scales and a rotation. A *structured* one adds a warp of each
input, an amplitude that varies with the inputs, and factors that are linear in some of them.
"""

import copy
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from mfop.data.bounds import MAX_PARAMETER_COUNT
from mfop.models.blend.embedding import Embedding, fit_embedding, fit_log_embedding
from mfop.models.blend.kernel import CaseFactors, CaseKernel
from mfop.training.loop import Budget, Step, train
from mfop.training.optimisers import Adam, Schedule

MAX_TUNING_CASES = 500
SEARCH_COUNT = 3  # in `search_structured_kernels`
_OPTIMISER = Adam(0.25, Schedule("linear", floor=0.1), betas=(0.8, 0.95), clip=1.0)
_REFINEMENT_RATE = 0.1
_MAX_LIKELIHOOD_MODES = 40
_STATIONARY_OFFSET = 10.0
_INITIAL_POWER = 0.3  # of the Box-Cox transformation: between the logarithm and the identity
_WARP_SCALE = 0.25
_AMPLITUDE_SCALE = 0.25
_AMPLITUDE_MARGIN = 1.5  # of its logarithm, beyond the training cases' extremes
_MEDIAN_ROUGHNESS = 0.01
_MAX_LINEAR_LOSS = 2.0  # that the removal of a linear input's length scale may add
_REMOVED = -100.0  # a logarithmic scale that removes its input


def compute_leave_out_weights(precision: Tensor, same_group: Tensor) -> Tensor:
    """Row i, applied to the cases' values, is the error at case i when its group is left out."""
    if same_group.sum() == len(same_group):
        return precision / precision.diagonal()[:, None]
    return torch.linalg.solve_ex(precision * same_group, precision).result


class TuningCases:
    """At most `max_count` of the cases, which are sorted by level. `gram` is that of the fields."""

    def __init__(
        self, inputs: Tensor, levels: Tensor, groups: Tensor, gram: Tensor, max_count: int
    ) -> None:
        indices_in_level = torch.cat([torch.arange(size) for size in levels.bincount().tolist()])
        subset = indices_in_level.argsort(stable=True)[:max_count]
        self.inputs = inputs[subset]
        self.levels = levels[subset]
        self.level_count = int(levels.max()) + 1
        self.gram = gram[subset][:, subset]
        self.same_group = groups[subset, None] == groups[subset]
        membership = (self.levels == torch.arange(self.level_count)[:, None]).double()
        sizes = membership.sum(1)
        self.level_means = membership / sizes[:, None]
        # Levels are weighted by their case counts, and the coarser ones are discounted.
        self.level_weights = torch.cat([sizes[:-1] / self.level_count, sizes[-1:]]).clamp(max=100)

        centered = self.gram - self.gram.mean(0) - self.gram.mean(1)[:, None] + self.gram.mean()
        variances, modes = torch.linalg.eigh(centered)
        count = min(max(len(subset) // 2, 1), _MAX_LIKELIHOOD_MODES)
        self.modes = modes[:, -count:]
        amplitudes = variances[-count:].clamp(min=1e-300).sqrt()
        self.mode_weights = amplitudes / amplitudes.sum()

    def compute_loss(self, kernel: CaseKernel, likelihood_weight: float) -> Tensor:
        """A mix of the log of the leave-out error, and the negative log likelihood of a case.

        The leave-out error alone overfits many hyperparameters. In the likelihood, each POD mode
        has its own variance, so that the small modes are evidence too.
        """
        covariance = kernel.compute_training_covariance(kernel.embed(self.inputs), self.levels)
        factor, failure = torch.linalg.cholesky_ex(covariance)
        if failure:  # rounding made it indefinite, which ends the search
            return covariance.sum() * math.nan
        identity = torch.eye(len(factor), dtype=factor.dtype)
        inverse_factor = torch.linalg.solve_triangular(factor, identity, upper=False)
        weights = compute_leave_out_weights(inverse_factor.T @ inverse_factor, self.same_group)
        level_mse = self.level_means @ ((weights @ self.gram) * weights).sum(1)
        log_mse = self.level_weights @ level_mse.clamp(min=1e-16).log() / self.level_weights.sum()
        if not likelihood_weight:
            return log_mse
        log_variances = (inverse_factor @ self.modes).square().sum(0).log()
        deviance = self.mode_weights @ log_variances + 2 * factor.diagonal().log().mean()
        return torch.lerp(log_mse, deviance, likelihood_weight)


@dataclass(frozen=True, eq=False)
class KernelStructure:
    """Masks of the inputs that the radial function reads, and of those with a linear factor."""

    is_radial: Tensor
    is_linear: Tensor
    has_rotation: bool
    likelihood_weight: float


class _Hyperparameters(NamedTuple):
    """The unconstrained variables of the search. Each has a normal prior with a mean of zero."""

    column_scale: Tensor
    warp: Tensor
    amplitude: Tensor
    linear_weight: Tensor
    component_scale: Tensor
    rotation: Tensor
    whitening: Tensor
    constant: Tensor
    decay: Tensor
    tail: Tensor
    slope: Tensor
    noise: Tensor
    offset: Tensor
    roughness: Tensor
    level_ratio: Tensor
    process_scale: Tensor


class KernelSearch:
    """The search from `embedding` for a kernel: stationary, unless a `structure` is given."""

    def __init__(
        self, cases: TuningCases, embedding: Embedding, structure: KernelStructure | None = None
    ) -> None:
        self.cases = cases
        self.embedding = embedding
        self.structure = structure
        column_count, component_count = embedding.matrix.shape
        self.sizes = [*[column_count] * 4, component_count, component_count**2, 1, 1]
        self.sizes += [cases.level_count] * 8
        self.variables = torch.zeros(sum(self.sizes), dtype=torch.float64, requires_grad=True)
        self.centered = embedding.center(cases.inputs)
        mean_squares = (self.centered @ embedding.matrix).square().mean(0)
        self.component_stds = mean_squares.sqrt().clamp(min=1e-6)

    def minimize_loss(self, budget: Budget, optimiser: Adam = _OPTIMISER) -> "KernelSearch":
        best_loss, best_variables = math.inf, self.variables.detach().clone()

        def compute_objective(_: Step) -> Tensor:
            nonlocal best_loss, best_variables
            prior = self.variables.square().sum() / 8 / self.cases.level_weights.sum()
            loss = self._compute_loss(self.variables) + prior
            if loss < best_loss:
                best_loss, best_variables = loss.item(), self.variables.detach().clone()
            return loss + 40  # `train` detects divergence by the ratio of positive losses

        if train([self.variables], compute_objective, optimiser, budget).diverged:
            self.variables = best_variables.requires_grad_()
        return self

    def refine_on_cases(self, cases: TuningCases, budget: Budget) -> "KernelSearch":
        """A copy of this search, continued on other `cases`."""
        search = copy.copy(self)
        search.cases = cases
        search.variables = self.variables.detach().clone().requires_grad_()
        return search.minimize_loss(budget, replace(_OPTIMISER, rate=_REFINEMENT_RATE))

    def get_kernel(self) -> CaseKernel:
        return self._build_kernel(self.variables.detach())

    def find_linear_inputs(self) -> Tensor:
        """A mask of the inputs whose linear factor lowers the loss more than their length scale."""
        losses = torch.empty(self.sizes[0], 2)
        for column in range(len(losses)):
            for index, name in enumerate(("column_scale", "linear_weight")):
                variables = self.variables.detach().clone()
                getattr(_Hyperparameters(*variables.split(self.sizes)), name)[column] = _REMOVED
                losses[column, index] = self._compute_loss(variables)
        max_loss = self._compute_loss(self.variables.detach()) + _MAX_LINEAR_LOSS
        return losses[:, 0] < losses[:, 1].clamp(max=max_loss)

    def _compute_loss(self, variables: Tensor) -> Tensor:
        likelihood_weight = self.structure.likelihood_weight if self.structure else 0.0
        return self.cases.compute_loss(self._build_kernel(variables), likelihood_weight)

    def _build_kernel(self, variables: Tensor) -> CaseKernel:
        parameters = _Hyperparameters(*variables.split(self.sizes))
        identity = torch.eye(len(parameters.noise), dtype=torch.float64)
        mixing_rows = [identity[0]]
        for level in range(1, len(identity)):
            inherited = mixing_rows[-1] * (1 + parameters.level_ratio[level] / 3)
            own_scale = (parameters.process_scale[level] - 1).exp()
            mixing_rows.append(inherited + identity[level] * own_scale)
        kernel = CaseKernel(
            embedding=self._build_embedding(parameters),
            mixing=torch.stack(mixing_rows),
            decay=parameters.decay.exp(),
            tail=parameters.tail.exp(),
            slope=(2 * parameters.slope - 2).exp(),
            noise=(3 * parameters.noise - 9).exp(),
            offset=torch.full_like(parameters.offset, _STATIONARY_OFFSET),
        )
        if self.structure is None:
            return kernel
        return replace(
            kernel,
            offset=(2 * parameters.offset).exp(),
            roughness=_MEDIAN_ROUGHNESS * (3 * parameters.roughness).exp(),
            factors=self._build_factors(parameters, self.structure),
        )

    def _build_embedding(self, parameters: _Hyperparameters) -> Embedding:
        """Warped, rescaled and rotated, so that the first cases have an RMS norm of about one."""
        embedding, structure = self.embedding, self.structure
        matrix = (parameters.column_scale[:, None] / 2).exp() * embedding.matrix
        if structure:
            matrix = matrix * parameters.column_scale[:, None].div(2).exp() * structure.is_radial
            warp = _WARP_SCALE * parameters.warp * embedding.matrix.diagonal()
            warp = warp + _INITIAL_POWER * (embedding.log_floor > 0).to(warp)
            # A warp of zero is the identity only in the limit.
            embedding = replace(embedding, warp=warp + 1e-7 * embedding.matrix.diagonal())
        else:
            whitening = parameters.whitening / 4 * self.component_stds.log()
            matrix = matrix * (parameters.component_scale / 2 - whitening).exp()
        size = matrix.shape[1]
        if size <= MAX_PARAMETER_COUNT and (structure is None or structure.has_rotation):
            matrix = matrix + matrix @ parameters.rotation.view(size, size) / 4
        norm = ((self.centered @ matrix).square().sum(1).mean() + 1e-30).sqrt()
        return replace(embedding, matrix=matrix / norm)

    def _build_factors(
        self, parameters: _Hyperparameters, structure: KernelStructure
    ) -> CaseFactors:
        slopes = _AMPLITUDE_SCALE * parameters.amplitude * structure.is_radial
        log_amplitude = replace(self.embedding, matrix=self.embedding.matrix @ slopes[:, None])
        values = (self.centered @ log_amplitude.matrix).detach()
        limits = torch.stack([values.min() - _AMPLITUDE_MARGIN, values.max() + _AMPLITUDE_MARGIN])
        magnitudes = self.cases.inputs.square().mean(0).sqrt()
        magnitudes = torch.where(magnitudes > 0, magnitudes, 1.0)
        # An input that both parts read starts with a small linear factor.
        log_weights = parameters.linear_weight - 1.2 * structure.is_radial
        weights = log_weights.exp() * structure.is_linear
        constant = (2 * parameters.constant - 1).exp()
        norm = (weights.square().sum() + constant.square()).sqrt()
        return CaseFactors(log_amplitude, limits, weights / norm / magnitudes, constant / norm)


def create_prior_kernel(inputs: Tensor, levels: Tensor) -> CaseKernel:
    """The stationary kernel from which a search starts, for data that kriging cannot fit."""
    groups = torch.arange(len(inputs))
    cases = TuningCases(inputs, levels, groups, torch.eye(len(inputs)).double(), MAX_TUNING_CASES)
    return KernelSearch(cases, fit_embedding(inputs.numpy())).get_kernel()


def search_structured_kernels(cases: TuningCases, budget: Budget) -> list[KernelSearch]:
    """Three searches. The first finds the linear inputs, in which the others are exactly linear."""
    embedding = fit_log_embedding(cases.inputs.numpy())
    is_input = torch.ones(cases.inputs.shape[1], dtype=torch.bool)
    general = KernelStructure(is_input, is_input, has_rotation=False, likelihood_weight=0.5)
    searches = [KernelSearch(cases, embedding, general).minimize_loss(budget)]
    is_linear = searches[0].find_linear_inputs()
    for structure in (
        KernelStructure(~is_linear, is_linear, has_rotation=True, likelihood_weight=0.3),
        KernelStructure(~is_linear, is_linear, has_rotation=False, likelihood_weight=0.75),
    ):
        searches.append(KernelSearch(cases, embedding, structure).minimize_loss(budget))
    return searches
