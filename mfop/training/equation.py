"""The protocol by which a user defines a differential equation."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from torch import Tensor

from mfop.nets.derivatives import MAX_ORDER, Order

# Maps points (cases or 1, points, dim) and orders to tensors (cases, points, channels), by order.
SolutionFunction = Callable[[Tensor, set[Order]], dict[Order, Tensor]]


class Solution:
    """A candidate solution at a batch of points, in physical units and in float64.

    `s["x"]` is a coordinate, (cases or 1, points). `s.value`, `s.d("x")` and `s.d("x", "t")` are
    (cases, points), or (channels, cases, points) if there are several: `rho, u, p = s.value`.
    """

    def __init__(
        self, function: SolutionFunction, names: Sequence[str], points: Tensor, orders: set[Order]
    ) -> None:
        self._function = function
        self._names = names
        self._points = points
        # `orders` outlives this object, so from the second step on one pass computes all of them.
        self._orders = orders
        self._derivatives: dict[Order, Tensor] = {}

    def __getitem__(self, name: str) -> Tensor:
        return self._points[..., get_axis_index(name, self._names)]

    @property
    def value(self) -> Tensor:
        """The solution itself."""
        return self.d()

    def d(self, *names: str) -> Tensor:
        """The derivative along up to four named coordinates.

        Parameters
        ----------
        *names : str
            Up to four of the domain's coordinates. A name may repeat.

        Returns
        -------
        Tensor
            (cases, points), or (channels, cases, points) if there are several channels.

        Raises
        ------
        ValueError
            If a name is not a coordinate, or there are more than four.

        Examples
        --------
        >>> def residual(self, inputs, s):  # the heat equation
        ...     return s.d("t") - 0.1 * s.d("x", "x")
        """
        if len(names) > MAX_ORDER:
            raise ValueError(
                f"Expected a derivative of order {MAX_ORDER} or less, got d{names}. Add a channel "
                "for a lower derivative, and a residual that defines it."
            )
        order = tuple(sorted(get_axis_index(name, self._names) for name in names))
        if order not in self._derivatives:
            self._orders.add(order)
            self._derivatives = self._function(self._points, self._orders)
        return self._derivatives[order].movedim(-1, 0).squeeze(0)


class Equation(ABC):
    """A family of problems: a domain, random inputs, a residual and conditions.

    Subclass it, and pass an instance to `fit_physics`. Everything is in your units. An attribute
    that is a `torch.nn.Parameter` is an unknown, which is trained with the network.

    Attributes
    ----------
    domain : mapping of str to (float, float)
        Each coordinate's (low, high), in the order of the points' columns. "t" names time.
    channels : int, default 1
        The number of unknown fields.
    periodic_axes : tuple of str, default ()
        The coordinates in which the solution is exactly periodic. They need no conditions.
    is_well_posed : bool, default False
        True disables the checks for too few conditions.

    Examples
    --------
    >>> class Decay(mfop.Equation):  # ds/dt = -k s and s(0) = 1, for k from 1 to 2
    ...     domain = {"t": (0.0, 1.0)}
    ...
    ...     def sample(self, count, rng):
    ...         return rng.uniform(1, 2, (count, 1))
    ...
    ...     def residual(self, inputs, s):
    ...         return s.d("t") + inputs * s.value
    ...
    ...     def conditions(self, inputs, at):
    ...         return {"initial": at(t=0).value - 1}
    >>> model = mfop.fit_physics(Decay(), steps=5)  # far too few steps, so it warns
    >>> model.predict([[1.5]], axes={"t": [0.0, 0.5, 1.0]}).shape
    (1, 3)
    """

    domain: Mapping[str, tuple[float, float]]
    channels: int = 1
    periodic_axes: Sequence[str] = ()
    is_well_posed: bool = False

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw random inputs: parameters, or a function's values at fixed sensors.

        A single problem leaves this method out. Its one input is then always zero.

        Parameters
        ----------
        count : int
            The number of cases.
        rng : numpy.random.Generator
            The only source of randomness, so that a fit is repeatable.

        Returns
        -------
        ndarray or DataFrame, shape (count, features)
            The inputs. A DataFrame also names the features.

        Examples
        --------
        >>> mfop.equations.Advection().sample(3, np.random.default_rng(0)).shape
        (3, 100)
        """
        return np.zeros((count, 1))

    @abstractmethod
    def residual(self, inputs: Tensor, s: Solution) -> Tensor | Sequence[Tensor]:
        """The term that must be zero inside the domain.

        Parameters
        ----------
        inputs : Tensor, shape (cases, features)
            Rows from `sample`, in float64.
        s : Solution
            The candidate solution at the collocation points.

        Returns
        -------
        Tensor or list of Tensor
            (cases, points), for each equation of the system.

        Examples
        --------
        >>> def residual(self, inputs, s):  # Burgers' equation, whose viscosity is the input
        ...     return s.d("t") + s.value * s.d("x") - inputs[:, :1] * s.d("x", "x")
        """

    @abstractmethod
    def conditions(self, inputs: Tensor, at: Callable[..., Solution]) -> Mapping[str, Tensor]:
        """The other terms that must be zero, such as initial and boundary conditions.

        Parameters
        ----------
        inputs : Tensor, shape (cases, features)
            Rows from `sample`, in float64.
        at : callable
            `at(t=0)` is the `Solution` where t = 0. Omitted coordinates are random, and the same
            in every call of one step. A coordinate may be a tensor (cases or 1, points).

        Returns
        -------
        mapping of str to Tensor
            Each condition by name: (cases, points) or (channels, cases, points).

        Examples
        --------
        >>> def conditions(self, inputs, at):
        ...     return {"left": at(x=0).value - 300, "insulated": at(x=1).d("x")}
        """


def get_axis_index(name: str, names: Sequence[str]) -> int:
    if name not in names:
        raise ValueError(f"Expected one of the domain's coordinates {list(names)}, got {name!r}.")
    return names.index(name)
