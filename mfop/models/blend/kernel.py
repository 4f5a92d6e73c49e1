"""The Gaussian-process kernel between cases of any fidelity, and the term that it predicts.

Each fidelity is a multiple of the next coarser one plus an independent process (Kennedy and
O'Hagan, 2000).
"""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from mfop.models.blend.embedding import Embedding

_ANCHOR_SPACING = 2.0**-10  # features have an RMS norm of about one
_JITTER = 1e-15  # a few times the rounding error of one entry
_MEAN_VARIANCE = 10.0  # of the unknown mean that all levels share
_LEVEL_MEAN_VARIANCE = 0.1
_PAIR_BLOCK = 64
_MATERN_DECAY_RATIO = 10  # gives the Matérn function about the rational quadratic's width


@dataclass(frozen=True, eq=False)
class CaseFactors:
    """The factors f(x) = exp(`log_amplitude`(x)) (`weights` x, `constant`) of inputs x.

    A kernel times f(a)·f(b) describes a field that is linear in the inputs with nonzero `weights`,
    as in loads, and whose size may span decades. `limits` bound the logarithm of the amplitude.
    """

    type_tag = "CaseFactors"
    log_amplitude: Embedding
    limits: Tensor
    weights: Tensor
    constant: Tensor

    def __call__(self, inputs: Tensor) -> Tensor:
        amplitudes = self.log_amplitude(inputs).clamp(self.limits[0], self.limits[1]).exp()
        return torch.cat([amplitudes * inputs * self.weights, amplitudes * self.constant], 1)


@dataclass(frozen=True, eq=False)
class CaseKernel:
    """A covariance of cases. `mixing[l, p]` is process p's weight in level l.

    For embedded inputs a and b, a process has the sum of a rational quadratic,
    (1 + |a - b|² decay / tail)^-tail, a linear trend, `slope` a·b, and the constant `offset`.
    Any `roughness` adds that multiple of a Matérn 5/2 function, and any `factors` multiply the sum.
    Each level adds `noise` to its variance. The methods take *features*, which `embed` returns.
    """

    type_tag = "CaseKernel"
    embedding: Embedding
    mixing: Tensor
    decay: Tensor
    tail: Tensor
    slope: Tensor
    noise: Tensor
    offset: Tensor
    roughness: Tensor | None = None
    factors: CaseFactors | None = None

    def embed(self, inputs: Tensor) -> Tensor:
        """Each case's features: its embedded inputs, then its factors."""
        factors = self.factors(inputs) if self.factors else torch.ones_like(inputs[:, :1])
        return torch.cat([self.embedding(inputs), factors], 1)

    def compute_training_covariance(self, features: Tensor, levels: Tensor) -> Tensor:
        covariance = self.compute_covariance(features, levels, features, levels)
        noise = self.compute_noise_variance(features, levels)
        jitter = _JITTER * len(features) ** 0.5 * covariance.diagonal()
        return covariance + torch.diag(noise + jitter)

    def compute_noise_variance(self, features: Tensor, levels: Tensor) -> Tensor:
        return self.noise[levels] * self._split_features(features)[1].square().sum(1)

    def compute_pair_covariance(self, left: Tensor, right: Tensor) -> Tensor:
        """At the finest level, between each row of `left` and the same row of `right`."""
        diagonals = []
        for rows, others in zip(left.split(_PAIR_BLOCK), right.split(_PAIR_BLOCK), strict=True):
            levels = torch.full((len(rows),), len(self.mixing) - 1)
            diagonals.append(self.compute_covariance(rows, levels, others, levels).diag())
        return torch.cat(diagonals)

    def compute_cross_covariance(self, queries: Tensor, features: Tensor, levels: Tensor) -> Tensor:
        """Between the finest level at `queries`, and `levels` at `features`."""
        query_levels = levels.new_full(queries.shape[:1], len(self.mixing) - 1)
        return self.compute_covariance(queries, query_levels, features, levels)

    def compute_covariance(
        self, left: Tensor, left_levels: Tensor, right: Tensor, right_levels: Tensor
    ) -> Tensor:
        left, left_factors = self._split_features(left)
        right, right_factors = self._split_features(right)
        products = left @ right.T
        squares = _compute_squared_distances(left, right, products)
        total = torch.zeros_like(products)
        for process, mixing in enumerate(self.mixing.T):
            covariance = self._evaluate_process(process, squares, products)
            total = total + covariance * torch.outer(mixing[left_levels], mixing[right_levels])
        if self.factors:
            total = total * (left_factors @ right_factors.T) + _MEAN_VARIANCE
        return total + _LEVEL_MEAN_VARIANCE * (left_levels[:, None] == right_levels).to(total)

    def compute_increment(
        self, queries: Tensor, offsets: Tensor, features: Tensor, levels: Tensor
    ) -> Tensor:
        """The change in the cross covariance if `queries` move by `offsets`, to full precision."""
        queries, query_factors = self._split_features(queries)
        offsets, factor_offsets = self._split_features(offsets)
        embedded, factors = self._split_features(features)
        products = queries @ embedded.T
        squares = _compute_squared_distances(queries, embedded, products)
        product_increments = offsets @ embedded.T
        square_increments = (offsets * (offsets + 2 * queries)).sum(1)[:, None]
        square_increments = square_increments - 2 * product_increments
        factor_increments = factor_offsets @ factors.T
        moved_factors = query_factors @ factors.T + factor_increments
        total = torch.zeros_like(products)
        for process, mixing in enumerate(self.mixing.T):
            increment = self._compute_radial_increment(process, squares, square_increments)
            increment = (increment + self.slope[process] * product_increments) * moved_factors
            if self.factors:
                covariance = self._evaluate_process(process, squares, products)
                increment = increment + covariance * factor_increments
            total = total + increment * (mixing[-1] * mixing[levels])
        return total

    def repeat_independently(self, level_count: int) -> "CaseKernel":
        """This kernel of one level, for each of `level_count` uncorrelated levels."""
        vectors: dict[str, Any] = {
            name: value.repeat(level_count)
            for name, value in vars(self).items()
            if isinstance(value, Tensor) and value.ndim == 1
        }
        mixing = self.mixing.flatten().repeat(level_count).diag()
        return replace(self, mixing=mixing, **vectors)

    def _split_features(self, features: Tensor) -> tuple[Tensor, Tensor]:
        size = self.embedding.matrix.shape[1]
        return features[:, :size], features[:, size:]

    def _evaluate_process(self, process: int, squares: Tensor, products: Tensor) -> Tensor:
        decay, tail = self.decay[process], self.tail[process]
        radial = torch.exp(-tail * torch.log1p(squares * (decay / tail)))
        if self.roughness is not None:
            radii = _compute_matern_radii(squares, decay)
            matern = (1 + radii + radii**2 / 3) * torch.exp(-radii)
            radial = radial + self.roughness[process] * matern
        return radial + self.slope[process] * products + self.offset[process]

    def _compute_radial_increment(
        self, process: int, squares: Tensor, square_increments: Tensor
    ) -> Tensor:
        decay, tail = self.decay[process], self.tail[process]
        scale = tail / decay
        radial = torch.exp(-tail * torch.log1p(squares / scale))
        increment = radial * torch.expm1(-tail * torch.log1p(square_increments / (scale + squares)))
        if self.roughness is None:
            return increment
        radii = _compute_matern_radii(squares, decay)
        moved = _compute_matern_radii(squares + square_increments, decay)
        steps = _MATERN_DECAY_RATIO * decay * square_increments / (radii + moved)
        growth = (1 + moved + moved**2 / 3) * torch.expm1(-steps) + steps * (
            1 + (radii + moved) / 3
        )
        return increment + self.roughness[process] * torch.exp(-radii) * growth


@dataclass(frozen=True, eq=False)
class KrigingMember:
    """One kernel's part of the weights of the modes: k(inputs, training cases) @ `loadings`."""

    type_tag = "KrigingMember"
    kernel: CaseKernel
    features: Tensor
    levels: Tensor
    loadings: Tensor

    def compute_weights(self, inputs: Tensor, is_smooth: bool) -> Tensor:
        """`(cases, modes)`. If `is_smooth`, rounding error does not show in finite differences."""
        queries = self.kernel.embed(inputs)
        training = (self.features, self.levels)
        if not is_smooth:
            return self.kernel.compute_cross_covariance(queries, *training) @ self.loadings
        # Large loadings cancel, which amplifies rounding error. Nearby queries share an anchor and
        # so its error, which leaves their finite differences accurate.
        anchors = (queries.detach() / _ANCHOR_SPACING).round() * _ANCHOR_SPACING
        covariance = self.kernel.compute_cross_covariance(anchors, *training)
        increment = self.kernel.compute_increment(anchors, queries - anchors, *training)
        return covariance @ self.loadings + increment @ self.loadings


@dataclass(frozen=True, eq=False)
class ChannelKriging:
    """Kriging of one channel, or of all: the `members`' summed weights, times the `modes`.

    `modes` is `(modes, times, sites, channels)` in the user's units, and includes kriging's share.
    """

    type_tag = "ChannelKriging"
    members: tuple[KrigingMember, ...]
    modes: Tensor

    def evaluate(self, inputs: Tensor) -> Tensor:
        is_smooth = self.modes.dtype == torch.float64
        weights = [member.compute_weights(inputs, is_smooth) for member in self.members]
        return torch.tensordot(torch.stack(weights).sum(0).to(self.modes), self.modes, 1)


@dataclass(frozen=True, eq=False)
class KrigingTerm:
    """`groups` of channels, in order, which are added at the layout's `time_indices`."""

    type_tag = "KrigingTerm"
    groups: tuple[ChannelKriging, ...]
    time_indices: Tensor

    def restrict(self, time_indices: Tensor, site_indices: Tensor) -> "KrigingTerm":
        """This term on the part of its layout that the sorted indices select."""
        is_selected = torch.isin(self.time_indices, time_indices)
        groups = self.groups
        if not is_selected.all() or len(site_indices) < groups[0].modes.shape[2]:
            selection = (slice(None), is_selected.nonzero(), site_indices[None])
            groups = tuple(replace(group, modes=group.modes[selection]) for group in groups)
        return KrigingTerm(groups, torch.searchsorted(time_indices, self.time_indices[is_selected]))

    def evaluate(self, inputs: Tensor) -> Tensor:
        """`(cases, times, sites, channels)`."""
        if len(self.groups) == 1:
            return self.groups[0].evaluate(inputs)
        return torch.cat([group.evaluate(inputs) for group in self.groups], -1)


def _compute_squared_distances(left: Tensor, right: Tensor, products: Tensor) -> Tensor:
    return (left.square().sum(1)[:, None] + right.square().sum(1) - 2 * products).clamp(min=0)


def _compute_matern_radii(squares: Tensor, decay: Tensor) -> Tensor:
    # The bound keeps the derivative of the square root finite.
    return (_MATERN_DECAY_RATIO * decay * squares).clamp(min=1e-16).sqrt()
