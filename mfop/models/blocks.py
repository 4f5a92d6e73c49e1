"""The blockwise prediction loop, which bounds the memory of every model."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from mfop.data.arrays import Array


def evaluate_in_blocks(
    evaluate: Callable[..., Array], shape: Sequence[int], block_shape: Sequence[int]
) -> Array:
    """Assemble an array `(*shape, ...)` from calls `evaluate(*slices)`, one slice per dimension.

    No block is larger than `block_shape`. The first dimension varies fastest, so `evaluate` can
    reuse work that depends on the others only.
    """
    slices_by_dimension = [
        [slice(start, start + block_size) for start in range(0, size, block_size)]
        for size, block_size in zip(shape, block_shape, strict=True)
    ]
    blocks = [block[::-1] for block in itertools.product(*reversed(slices_by_dimension))]
    values = evaluate(*blocks[0])
    if len(blocks) == 1:
        return np.ascontiguousarray(values)
    result = np.empty((*shape, *values.shape[len(shape) :]), values.dtype)
    result[blocks[0]] = values
    for block in blocks[1:]:
        result[block] = evaluate(*block)
    return result
