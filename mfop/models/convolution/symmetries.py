"""Reflections, rotations and periodic shifts of a grid, and a test of which ones the data obey."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import permutations, product

from torch import Tensor

_MAX_MSE_RATIO = 1.5
_MAX_SYMMETRY_COUNT = 8  # a prediction averages over them


@dataclass(frozen=True)
class Symmetry:
    """Reverses the `flipped` axes of `(cases, channels, *grid)`, then puts them in `order`."""

    type_tag = "Symmetry"
    order: tuple[int, ...]
    flipped: tuple[int, ...] = ()

    def apply(self, values: Tensor) -> Tensor:
        flipped = values.flip([axis + 2 for axis in self.flipped])
        return flipped.permute(0, 1, *(axis + 2 for axis in self.order))

    def invert(self, values: Tensor) -> Tensor:
        order = [self.order.index(axis) + 2 for axis in range(len(self.order))]
        return values.permute(0, 1, *order).flip([axis + 2 for axis in self.flipped])


def list_symmetries(dimension: int) -> list[Symmetry]:
    """Those of a cube, with the identity first."""
    axes = range(dimension)
    return [
        Symmetry(order, tuple(axis for axis in axes if is_flipped[axis]))
        for order in permutations(axes)
        for is_flipped in product((False, True), repeat=dimension)
    ]


def find_symmetries(
    compute_mse: Callable[[Callable[[Tensor], Tensor]], float],
    shape: tuple[int, ...],
    periodic: tuple[bool, ...],
) -> tuple[tuple[Symmetry, ...], list[int]]:
    """The symmetries, and the periodic axes of shifts, under which the error hardly grows.

    `compute_mse(transform)` scores a model on held-out inputs and values that are both transformed.
    """
    max_mse = _MAX_MSE_RATIO * compute_mse(lambda values: values)
    axes = list(zip(shape, periodic, strict=True))
    identity, *others = list_symmetries(len(shape))
    symmetries = [identity]
    for symmetry in others:
        is_valid = [axes[axis] for axis in symmetry.order] == axes
        if is_valid and compute_mse(symmetry.apply) < max_mse:
            symmetries.append(symmetry)

    def is_shift_invariant(axis: int) -> bool:
        return compute_mse(lambda values: values.roll(shape[axis] // 3, axis + 2)) < max_mse

    shift_axes = [axis for axis in range(len(shape)) if periodic[axis] and is_shift_invariant(axis)]
    return tuple(symmetries[:_MAX_SYMMETRY_COUNT]), shift_axes
