"""Collocation points in the unit cube, redrawn at every step by importance sampling."""

import numpy as np
import torch
from torch import Tensor

_BOX_RADII = np.array([0.06, 0.012, 0.002])  # to resolve a steep layer, down to a discontinuity


class Collocation:
    """Sobol points, with `adaptive_fraction` of them moved into boxes around the largest errors.

    Each point is weighted by the inverse of its sampling density, so the loss remains an unbiased
    estimate of the integral. After each draw, the caller sets `squared_errors` at the points.
    """

    def __init__(self, point_count: int, dimension_count: int, adaptive_fraction: float) -> None:
        self.point_count = point_count
        self.squared_errors = np.zeros(point_count)
        sobol = torch.quasirandom.SobolEngine(dimension_count)
        self._sobol_points = sobol.draw(point_count, dtype=torch.float64).numpy()
        self._radii = np.resize(_BOX_RADII, int(point_count * adaptive_fraction))
        self._points = self._sobol_points
        self._weights = np.ones(point_count)

    @property
    def weights(self) -> Tensor:
        """The weights (points,) of the last draw. Their expected mean is 1."""
        return torch.from_numpy(self._weights)

    def draw_points(self, rng: np.random.Generator) -> Tensor:
        """Return new points (1, points, dim)."""
        dimension_count = self._sobol_points.shape[1]
        radii, box_count = self._radii, len(self._radii)
        uniform_count = self.point_count - box_count
        importance = self.squared_errors * self._weights
        points = (self._sobol_points + rng.random(dimension_count)) % 1
        self._weights = np.ones(self.point_count)
        if box_count > 0 and 0 < importance.sum() < np.inf:
            centres = rng.choice(self._points, box_count, p=importance / importance.sum())
            offsets = radii[:, None] * rng.uniform(-1, 1, centres.shape)
            # Boxes wrap around the cube, so that none loses volume at a face.
            points[uniform_count:] = (centres + offsets) % 1
            is_in_box = np.ones((self.point_count, box_count), dtype=bool)
            for axis in range(dimension_count):
                distance = np.abs(points[:, axis, None] - centres[:, axis])
                is_in_box &= (distance <= radii) | (distance >= 1 - radii)
            box_densities = (2 * radii) ** -dimension_count
            self._weights = self.point_count / (uniform_count + is_in_box @ box_densities)
        self._points = points
        return torch.from_numpy(points)[None]
