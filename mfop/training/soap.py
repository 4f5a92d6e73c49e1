"""SOAP (Vyas et al., 2024): Adam, run in the eigenbasis of each weight matrix's gradients."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

_MAX_ROTATED_SIZE = 1024  # a longer side keeps the identity as its basis
_MAX_PADDED_SIZE = 256


class _MatrixBatch:
    """Weight matrices that are updated together as one zero-padded batch."""

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self.parameters = list(parameters)
        shapes = [
            (
                parameter.numel() // (parameter.shape[-2] * parameter.shape[-1]),
                *parameter.shape[-2:],
            )
            for parameter in parameters
        ]
        matrix_count = sum(shape[0] for shape in shapes)
        sides = [max(shape[side] for shape in shapes) for side in (1, 2)]
        zeros = parameters[0].new_zeros
        self.gradient, self.update, self.first_moment, self.second_moment = zeros(
            4, matrix_count, *sides
        )
        regions, start = [], 0
        for matrices, rows, columns in shapes:
            regions.append((slice(start, start + matrices), slice(rows), slice(columns)))
            start += matrices
        self.gradients, self.updates = (
            [
                buffer[region].view(parameter.shape)
                for region, parameter in zip(regions, parameters, strict=True)
            ]
            for buffer in (self.gradient, self.update)
        )
        self.covariances = {
            side: zeros(matrix_count, size, size)
            for side, size in enumerate(sides)
            if size <= _MAX_ROTATED_SIZE
        }
        self.bases = {side: torch.zeros_like(matrix) for side, matrix in self.covariances.items()}
        for basis in self.bases.values():
            basis.diagonal(dim1=1, dim2=2).fill_(1)

    def get_state(self) -> list[Tensor]:
        return [
            self.first_moment,
            self.second_moment,
            *self.covariances.values(),
            *self.bases.values(),
        ]

    def take_step(self, step_size: Tensor, betas: tuple[float, float]) -> None:
        gradients = [
            torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
            for parameter in self.parameters
        ]
        torch._foreach_copy_(self.gradients, gradients)
        for side, covariance in self.covariances.items():
            rows = self.gradient.mT if side else self.gradient
            covariance.baddbmm_(rows, rows.mT, beta=betas[1], alpha=1 - betas[1])
        rotated = _rotate_matrices(self.gradient, self.bases)
        self.first_moment.lerp_(rotated, 1 - betas[0])
        self.second_moment.lerp_(rotated * rotated, 1 - betas[1])
        direction = (self.second_moment + 1e-24).rsqrt_().mul_(self.first_moment)
        inverse_bases = {side: basis.mT for side, basis in self.bases.items()}
        torch.mul(_rotate_matrices(direction, inverse_bases), step_size, out=self.update)
        torch._foreach_sub_(self.parameters, self.updates)

    def refresh_bases(self, *, is_first: bool) -> None:
        """Move each basis toward its covariance's eigenvectors, and rotate the moments with it."""
        rotations = {}
        for side, basis in self.bases.items():
            new_basis, order = _compute_eigenvectors(self.covariances[side], basis, exact=is_first)
            order = order.unsqueeze(2 - side)
            rotations[side] = basis.mT @ new_basis
            basis.copy_(new_basis)
            self.second_moment.copy_(self.second_moment.take_along_dim(order, dim=side + 1))
        self.first_moment.copy_(_rotate_matrices(self.first_moment, rotations))
        if is_first:
            self._estimate_second_moment()

    def _estimate_second_moment(self) -> None:
        """Second moments from the two covariances, as Adam's say nothing about the new basis."""
        sums = [self.second_moment.sum(2), self.second_moment.sum(1)]
        for side, basis in self.bases.items():
            sums[side] = (basis * (self.covariances[side] @ basis)).sum(1).abs()
        fractions = sums[0] / (sums[0].sum(1, keepdim=True) + 1e-30)
        self.second_moment.copy_(fractions[:, :, None] * sums[1][:, None])


def _rotate_matrices(matrices: Tensor, bases: dict[int, Tensor]) -> Tensor:
    for side, basis in bases.items():
        matrices = torch.bmm(matrices, basis) if side else torch.bmm(basis.mT, matrices)
    return matrices


def _compute_eigenvectors(
    covariance: Tensor, initial_basis: Tensor, *, exact: bool
) -> tuple[Tensor, Tensor]:
    """Eigenvectors, largest first, by a power iteration from `initial_basis`; and their order."""
    largest = covariance.diagonal(dim1=1, dim2=2).amax(1)[:, None, None]
    damped = (covariance / largest).nan_to_num_(0.0, 0.0, 0.0)
    damped.diagonal(dim1=1, dim2=2).add_(1e-9)
    image = damped @ initial_basis
    order = (initial_basis * image).sum(1).argsort(descending=True)
    # Small factorisations are several times faster on the CPU than on a GPU.
    if exact:
        return torch.linalg.eigh(damped.cpu().double()).eigenvectors.flip(-1).to(
            initial_basis
        ), order
    return torch.linalg.qr(image.take_along_dim(order[:, None], dim=2).cpu()).Q.to(
        initial_basis
    ), order


class SoapUpdate:
    """The update for parameters of two or more dimensions; leading dimensions are a batch."""

    def __init__(self, parameters: Sequence[Tensor], betas: tuple[float, float]) -> None:
        groups = defaultdict(list)
        for parameter in parameters:
            # A GPU's cost is per kernel launch, so small matrices share one batch.
            is_padded = parameter.is_cuda and max(parameter.shape[-2:]) <= _MAX_PADDED_SIZE
            groups[None if is_padded else parameter.shape[-2:]].append(parameter)
        self.batches = [_MatrixBatch(group) for group in groups.values()]
        self.betas = betas

    @torch.no_grad()
    def take_step(self, step_size: Tensor) -> None:
        for batch in self.batches:
            batch.take_step(step_size, self.betas)

    def refresh_bases(self, *, is_first: bool) -> None:
        for batch in self.batches:
            batch.refresh_bases(is_first=is_first)

    def state_dict(self) -> dict[str, Any]:
        return {"tensors": [tensor for batch in self.batches for tensor in batch.get_state()]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for tensor, saved in zip(self.state_dict()["tensors"], state["tensors"], strict=True):
            tensor.copy_(saved)
