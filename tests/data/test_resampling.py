"""Interpolation stencils, against polynomials and exact fields."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mfop import Fields
from mfop.data.bounds import compute_axis_limits
from mfop.data.frame import Frame
from mfop.data.resampling import resample_values
from mfop.data.stencils import compute_axis_stencil, compute_spline_stencil


@given(st.integers(1, 3), st.integers(0, 99))
def test_local_splines_are_exact_for_quadratics_and_bounded_everywhere(dimensions, seed):
    generator = np.random.default_rng(seed)
    points, queries = (
        generator.uniform(-1, 1, (300, dimensions)),
        generator.uniform(-3, 3, (50, dimensions)),
    )
    queries[:40] /= 6
    indices, weights = compute_spline_stencil(points, queries)
    errors = ((points.sum(1) ** 2)[indices] * weights).sum(1) - queries.sum(1) ** 2
    assert np.median(np.abs(errors[:40])) < 1e-6
    assert np.abs(weights).sum(1).max() < 5.001 and np.allclose(weights.sum(1), 1)


def test_a_jump_between_close_nodes_does_not_overshoot():
    nodes = np.array([0, 0.2, 0.4, 0.4999, 0.5001, 0.6, 0.8, 1])
    indices, weights = compute_axis_stencil(nodes, np.linspace(0, 1, 200))
    assert np.abs((np.sign(nodes - 0.5)[indices] * weights).sum(1)).max() < 5
    np.testing.assert_allclose(
        (nodes[indices] * weights).sum(1), np.linspace(0, 1, 200), atol=1e-12
    )


def test_each_stored_period_of_a_periodic_time_keeps_its_own_values():
    nodes = np.linspace(0, 3, 13)
    indices, weights = compute_axis_stencil(
        nodes, np.array([0.3, 1.3, 3 + 1e-9, 4.3, -0.2]), period=1
    )
    np.testing.assert_allclose((nodes[indices] * weights).sum(1), [0.3, 1.3, 3, 2.3, 0.8])


def test_a_mesh_is_resampled_to_a_grid():
    def create_grid(size):
        t, x = np.linspace(0, 1, 4), np.arange(size) / size
        inputs = np.array([0.3, 0.8])
        phase = 2 * inputs[:, None, None, None] * t[:, None, None]
        wave = np.sin(2 * np.pi * x + phase) * np.cos(2 * np.pi * x[:, None])
        values = np.stack([wave, 50 + 3 * wave**2], -1).astype("f4")
        return Fields(inputs, values, axes={"t": t, "y": x, "x": x}, periodic={"y": 1, "x": 1})

    grid = create_grid(40)
    mesh = Fields(
        grid.inputs,
        grid.values.reshape(2, 4, -1, 2),
        axes={"t": grid.axes["t"]},
        points=grid.layout.get_sites(),
    )
    target = create_grid(13)
    frame = Frame.of([mesh, target])
    actual = resample_values(mesh, frame, *frame.normalize_coordinates(target.layout))
    np.testing.assert_allclose(actual.reshape(target.values.shape), target.values, atol=0.02)


@given(st.integers(2, 3), st.integers(0, 99))
def test_extrapolating_splines_are_exact_for_linear_fields_in_the_whole_domain(dimensions, seed):
    generator = np.random.default_rng(seed)
    points = generator.uniform(size=(20 * dimensions, dimensions))
    queries = generator.uniform(size=(100, dimensions))
    indices, weights = compute_spline_stencil(points, queries, extrapolate=True)
    errors = (points.sum(1)[indices] * weights).sum(1) - queries.sum(1)
    assert np.mean(np.abs(errors) < 1e-6) >= 0.98
    assert np.abs(weights).sum(1).max() < 10.001


@given(st.integers(4, 300), st.integers(0, 99))
def test_an_axis_extrapolates_quadratics_to_its_limits_with_a_bounded_gain(size, seed):
    generator = np.random.default_rng(seed)
    nodes = generator.permutation(np.arange(size) + generator.uniform(-0.1, 0.1, size))
    queries = np.linspace(*compute_axis_limits(nodes), 200)
    indices, weights = compute_axis_stencil(nodes, queries, extrapolate=True)
    np.testing.assert_allclose((nodes[indices] ** 2 * weights).sum(1), queries**2, atol=1e-7)
    assert np.abs(weights).sum(1).max() < 10
