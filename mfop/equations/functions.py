"""Random input functions, given by their values at evenly spaced sensors."""

from functools import cache

import numpy as np
import torch
from torch import Tensor


def gaussian_field(
    count: int, rng: np.random.Generator, *, length: float = 0.2, sensors: int = 100
) -> np.ndarray:
    """Draw (count, sensors) on [0, 1], with covariance exp(-(x - x')² / (2 length²))."""
    return rng.standard_normal((count, sensors)) @ _compute_covariance_root(length, sensors).T


@cache
def _compute_covariance_root(length: float, sensor_count: int) -> np.ndarray:
    # The symmetric root is unique, so a seed draws the same functions with any LAPACK.
    x = np.linspace(0, 1, sensor_count)
    covariance = np.exp(-((x[:, None] - x) ** 2) / (2 * length**2))
    variances, modes = np.linalg.eigh(covariance)
    return modes * np.sqrt(np.where(variances > 1e-10, variances, 0)) @ modes.T


def interpolate(values: Tensor, x: Tensor, span: tuple[float, float] = (0.0, 1.0)) -> Tensor:
    """Read input functions between their evenly spaced sensors, by linear interpolation.

    Parameters
    ----------
    values : Tensor, shape (cases, sensors)
        Each function's values at the sensors.
    x : Tensor, shape (cases or 1, points)
        Where to read the functions, such as `s["x"]`.
    span : tuple of float, default (0, 1)
        The coordinates of the first and the last sensor.

    Returns
    -------
    Tensor, shape (cases, points)
        The interpolated values.

    Raises
    ------
    ValueError
        If `x` lies outside `span` by more than 1% of its length.

    Examples
    --------
    >>> mfop.equations.interpolate(torch.tensor([[0.0, 2.0, 6.0]]), torch.tensor([[0.25, 0.75]]))
    tensor([[1., 4.]])
    """
    last_index = values.shape[1] - 1
    position = ((x - span[0]) / (span[1] - span[0]) * last_index).expand(len(values), -1)
    # On a GPU the check would synchronize. `fit_physics` first evaluates an equation on the CPU.
    if x.is_cpu and (position.min() < -0.01 * last_index or position.max() > 1.01 * last_index):
        raise ValueError(
            f"Expected x within the sensors' span {span}, got {x.min():g} to {x.max():g}. "
            "Pass the interval that the sensors cover as span=."
        )
    left = position.floor().clamp(0, last_index - 1).long()
    return torch.lerp(values.gather(1, left), values.gather(1, left + 1), position - left)
