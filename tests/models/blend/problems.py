"""Problems with exact solutions."""

from typing import NamedTuple

import numpy as np

from mfop import Fields
from mfop.data.scores import field_errors


class Coverage(NamedTuple):
    fraction: float
    rmse: float
    rms_std: float


def create_fronts(case_count, size, seed, width=0.02, times=9):
    """A front that moves, which interpolation between cases blurs."""
    inputs = np.random.default_rng(seed).uniform(0, 1, (case_count, 2))
    t, x = np.linspace(0, 1, times), np.linspace(0, 1, size)
    start, speed = inputs.T[:, :, None, None]
    values = np.tanh((x - 0.1 - 0.4 * start - 0.4 * speed * t[:, None]) / width)
    return Fields(inputs, values, axes={"t": t, "x": x})


def create_ripples(case_count, size, seed, bias=0.0):
    """Two smooth channels on a periodic grid."""
    inputs = np.random.default_rng(seed).uniform(0, 1, (case_count, 2))
    t, x = np.linspace(0, 1, 4), np.arange(size) / size
    a, b = inputs.T[:, :, None, None, None]
    wave = np.sin(2 * np.pi * x + 2 * a * t[:, None, None]) * np.cos(2 * np.pi * x[:, None] + b)
    values = np.stack([wave + bias * a, 50 + 3 * wave**2], -1).astype("f4")
    return Fields(inputs, values, axes={"t": t, "y": x, "x": x}, periodic={"y": 1, "x": 1})


def create_fields(function, inputs, axes=None, points=None, **options):
    """`function(inputs, *coordinates)` on `axes`, at `points`, or on their product.

    The function takes one case's inputs. `points` may be a list with a mesh for each case.
    """
    axes = axes or {}
    values = []
    for case, row in enumerate(inputs):
        grids = np.meshgrid(*axes.values(), indexing="ij")
        if points is not None:
            mesh = points[case] if isinstance(points, list) else points
            grids = [*(grid[..., None] for grid in grids), *mesh.T]
        values.append(function(row, *grids))
    values = values if isinstance(points, list) else np.array(values)
    return Fields(inputs, values, axes=axes, points=points, **options)


def draw_inputs(case_count, seed, margin=0.0):
    """Two inputs between 1 and 2."""
    return np.random.default_rng(seed).uniform(1 + margin, 2 - margin, (case_count, 2))


def evaluate_wave(inputs, t, x):
    return inputs[0] * np.sin(2 * x + 1 - 2.5 * inputs[1] * t)


def evaluate_pulse(inputs, t, x):
    return inputs[1] * np.exp(-(((x - 0.25 * inputs[0] - 0.1 * t) / 0.12) ** 2))


def evaluate_decay(inputs, t, x):
    return inputs[0] ** 3 * np.exp(-inputs[1] * t * (1 + x))


def evaluate_oscillation(inputs, t, x):
    return np.exp(-0.3 * inputs[0] * t) * np.cos((1 + 2 * inputs[1]) * t) * np.sin(np.pi * x)


def evaluate_growth(inputs, t, x):
    return inputs[1] * np.exp(1.2 * inputs[0] * t * x)


def compute_coverage(model, test):
    """The fraction of `test` in the 95% band, and the RMS of the errors and of the deviations."""
    mean, std = model.predict(test.inputs, axes=test.axes, points=test.points, return_std=True)
    errors = mean - test.values
    fraction = np.mean(np.abs(errors) <= 1.96 * std)
    return Coverage(fraction, np.sqrt(np.mean(errors**2)), np.sqrt(np.mean(std**2)))


def compute_mse(model, test):
    return field_errors(model.predict(test.inputs, axes=test.axes, points=test.points), test)["mse"]
