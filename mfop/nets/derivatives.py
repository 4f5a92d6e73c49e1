"""Forward-mode derivatives up to the fourth, in one pass through a network.

A `Jet` replaces the tensor of points, and each torch operation applies its chain rule to it. The
trunk is differentiated once for all cases, and training needs no double backward pass.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import combinations, islice
from typing import Any

import torch
from torch import Tensor

from mfop.nets.layers import linear

# The sorted axes of differentiation: () is the value, (0,) is d/dx0 and (0, 1) is d2/dx0 dx1.
Order = tuple[int, ...]
MAX_ORDER = 4


class Jet:
    """A tensor and derivatives of it with respect to the points, by order and all of one shape."""

    def __init__(self, parts: dict[Order, Tensor]) -> None:
        self.parts = parts

    @classmethod
    def from_points(cls, points: Tensor, orders: Iterable[Order]) -> "Jet":
        """The identity at points (..., dim), with `orders` and the lower derivatives they need."""
        required = {lower for order in orders for lower, _ in _count_splits(order) if lower != ()}
        identity = torch.eye(points.shape[-1], dtype=points.dtype, device=points.device)
        parts: dict[Order, Tensor] = {(): points}
        for order in sorted(required):
            derivative = identity[order[0]] if len(order) == 1 else points.new_zeros(1)
            parts[order] = derivative.expand_as(points)
        return cls(parts)

    @property
    def value(self) -> Tensor:
        return self.parts[()]

    @property
    def shape(self) -> torch.Size:
        return self.value.shape

    def map_parts(self, function: Callable[[Tensor], Tensor]) -> "Jet":
        """Apply a linear function, which commutes with differentiation."""
        return Jet({order: function(part) for order, part in self.parts.items()})

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> "Jet":
        return _apply_rule(function, args, kwargs or {})

    def __getattr__(self, name: str) -> Callable[..., "Jet"]:
        method = getattr(Tensor, name)
        return lambda *args, **kwargs: _apply_rule(method, (self, *args), kwargs)

    def __getitem__(self, index: Any) -> "Jet":
        return self.map_parts(lambda part: part[index])

    def __add__(self, other: Any) -> "Jet":
        if isinstance(other, Jet):
            return Jet({order: part + other.parts[order] for order, part in self.parts.items()})
        parts: dict[Order, Tensor] = {(): self.value + other}
        for order, part in self.parts.items():
            if order != ():
                parts[order] = part.expand_as(parts[()])
        return Jet(parts)

    def __sub__(self, other: Any) -> "Jet":
        return self + -1 * other

    def __mul__(self, other: Any) -> "Jet":
        return _apply_product_rule(torch.mul, self, other)

    def __matmul__(self, other: Any) -> "Jet":
        return _apply_product_rule(torch.matmul, self, other)

    def __truediv__(self, other: Tensor | float) -> "Jet":
        return self * (1 / other)

    __radd__ = __add__
    __rmul__ = __mul__


# Each generator takes x and y = f(x). It yields f'(x), f''(x) and so on, as they are requested.
def _differentiate_sin(x: Tensor, y: Tensor) -> Iterator[Tensor]:
    slope = x.cos()
    yield slope
    yield -y
    yield -slope
    yield y


def _differentiate_sigmoid(x: Tensor, y: Tensor) -> Iterator[Tensor]:
    slope = y * (1 - y)
    yield slope
    curvature = slope * (1 - 2 * y)
    yield curvature
    yield slope * (1 - 6 * slope)
    yield curvature * (1 - 12 * slope)


_ELEMENTWISE_DERIVATIVES: dict[Any, Callable[[Tensor, Tensor], Iterator[Tensor]]] = {
    Tensor.sin: _differentiate_sin,
    Tensor.sigmoid: _differentiate_sigmoid,
    torch.sigmoid: _differentiate_sigmoid,
}
_LINEAR_FUNCTIONS = {Tensor.sum, Tensor.reshape, Tensor.unflatten, Tensor.transpose, Tensor.to}


def _apply_rule(function: Any, args: Any, kwargs: dict[str, Any]) -> Jet:
    """Evaluate `function(*args, **kwargs)`, where an argument is a jet."""
    operand, *others = args
    if function is linear and isinstance(others[0], Jet):  # a dot product of two jets, without bias
        return _apply_product_rule(linear, operand, others[0])
    if function is linear:
        return _apply_affine_rule(*args)
    if function in _ELEMENTWISE_DERIVATIVES:
        return _apply_chain_rule(function, operand)
    if function in _LINEAR_FUNCTIONS:
        return operand.map_parts(lambda part: function(part, *others, **kwargs))
    if function in (Tensor.mul, Tensor.__mul__):  # tensor * jet
        return _apply_product_rule(torch.mul, *args)
    if function in (Tensor.add, Tensor.__add__) and not kwargs:  # tensor + jet
        return others[0] + operand
    if function is torch.cat:
        parts = {order: [jet.parts[order] for jet in operand] for order in operand[0].parts}
        return Jet({order: torch.cat(tensors, *others) for order, tensors in parts.items()})
    raise ValueError(
        f"Expected an operation with a forward derivative rule, got {function!r}. Build the "
        "network from linear layers, sums, products, sin and sigmoid."
    )


def _apply_affine_rule(jet: Jet, weight: Tensor, bias: Tensor | None) -> Jet:
    parts: dict[Order, Tensor] = {(): linear(jet.value, weight, bias)}
    for order, part in jet.parts.items():
        if order != ():
            parts[order] = linear(part, weight)
    return Jet(parts)


def _apply_product_rule(multiply: Callable[..., Tensor], left: Any, right: Any) -> Jet:
    """Leibniz's rule, for any bilinear function `multiply`."""
    if not isinstance(right, Jet):
        return left.map_parts(lambda part: multiply(part, right))
    if not isinstance(left, Jet):
        return right.map_parts(lambda part: multiply(left, part))
    parts: dict[Order, Tensor] = {}
    for order in left.parts:
        for (left_order, right_order), count in _count_splits(order).items():
            term = multiply(left.parts[left_order], right.parts[right_order])
            parts[order] = parts[order].add(term, alpha=count) if order in parts else term
    return Jet(parts)


def _apply_chain_rule(function: Callable[[Tensor], Tensor], jet: Jet) -> Jet:
    """Faà di Bruno's formula: one term for each partition of an order's axes into blocks."""
    parts: dict[Order, Tensor] = {(): function(jet.value)}
    highest_order = max(map(len, jet.parts))
    differentiate = _ELEMENTWISE_DERIVATIVES[function]
    derivatives = list(islice(differentiate(jet.value, parts[()]), highest_order))
    for order, part in jet.parts.items():
        if order == ():
            continue
        parts[order] = derivatives[0] * part
        for blocks, count in _count_partitions(order).items():
            if len(blocks) == 1:
                continue
            factor = derivatives[len(blocks) - 1]
            for block in blocks[:-1]:
                factor = factor * jet.parts[block]
            parts[order] = parts[order].addcmul(factor, jet.parts[blocks[-1]], value=count)
    return Jet(parts)


@cache
def _count_splits(order: Order) -> Counter[tuple[Order, Order]]:
    """The ways to divide the axes of `order` between two factors, with their multiplicities."""
    splits: Counter[tuple[Order, Order]] = Counter()
    for size in reversed(range(len(order) + 1)):
        for left in combinations(order, size):
            right = tuple((Counter(order) - Counter(left)).elements())
            splits[left, right] += 1
    return splits


@cache
def _count_partitions(order: Order) -> Counter[tuple[Order, ...]]:
    """The ways to divide the axes of `order` into nonempty blocks, with their multiplicities."""
    if order == ():
        return Counter({(): 1})
    partitions: Counter[tuple[Order, ...]] = Counter()
    for (with_first, others), split_count in _count_splits(order[1:]).items():
        for blocks, count in _count_partitions(others).items():
            partitions[tuple(sorted([order[:1] + with_first, *blocks]))] += split_count * count
    return partitions
