"""A blend's network, its batches and its time knots."""

from dataclasses import replace

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from models.blend.problems import create_ripples

from mfop import Fields
from mfop.data.frame import Frame
from mfop.data.layout import Layout
from mfop.models.blend.fit import Design, fit_blend
from mfop.models.blend.network import _ModulatedSilu
from mfop.models.blend.network_fit import choose_time_knots
from mfop.models.blend.snapshots import SnapshotSampler, build_patches
from mfop.training.loop import Budget


def test_the_modulated_layers_backward_pass_is_its_derivative():
    generator = torch.Generator().manual_seed(0)
    for points in (1, 5):
        shapes = ((3, 5, 4), (3, points, 4), (3, points, 4))
        operands = [torch.randn(s, generator=generator).double().requires_grad_() for s in shapes]
        assert torch.autograd.gradcheck(_ModulatedSilu.apply, operands)


def test_knots_span_a_table_of_low_rank():
    generator = np.random.default_rng(0)
    table = np.einsum(
        "tr,crs->cts", generator.normal(size=(40, 5)), generator.normal(size=(6, 5, 50))
    )
    knots, expansion = choose_time_knots(table, 1e-9)
    assert len(knots) == 5
    np.testing.assert_allclose(expansion @ table[:, knots], table, atol=1e-6)


@given(st.lists(st.integers(1, 70), min_size=1, max_size=3), st.integers(0, 99))
def test_patches_cover_any_grid_with_neighbours(sizes, seed):
    generator = np.random.default_rng(seed)
    layout = Layout.from_coordinates(
        {name: generator.permutation(size) for name, size in zip("xyz", sizes, strict=False)},
        None,
        1,
    )
    patches = build_patches(layout)
    assert np.array_equal(np.unique(patches), np.arange(np.prod(sizes)))
    coordinates = layout.get_sites()[patches]
    assert (coordinates - coordinates[:, :1] == coordinates[0] - coordinates[0, 0]).all()


def test_coarse_fields_are_interpolated_to_the_fine_patches():
    high, low = create_ripples(3, 67, 0), create_ripples(3, 30, 0)
    frame = Frame.of([low, high], scaled=False)
    coordinates = frame.normalize_coordinates(high.layout)[1][build_patches(high.layout)]
    fine, coarse = (
        SnapshotSampler(
            fields,
            frame,
            np.arange(4),
            (5, 7),
            np.random.default_rng(0),
            torch.device("cpu"),
            coordinates,
        )(torch.tensor([3]))
        for fields in (high, low)
    )
    torch.testing.assert_close(coarse.values, fine.values, atol=3e-3, rtol=0)


def test_the_filter_removes_the_error_of_a_derivative_at_the_patches_seams():
    def create_waves(case_count, seed):
        inputs = np.random.default_rng(seed).uniform(size=(case_count, 1))
        x = np.arange(128) / 128
        values = np.sin(2 * np.pi * x + inputs[:, None]) * np.cos(4 * x[:, None])
        return Fields(inputs, values, axes={"y": x, "x": x}, periodic={"x": 1})

    def compute_seam_errors(model):
        errors = model.predict(test.inputs, axes=test.axes) - test.values
        steps_y = errors[:, 4::4] - errors[:, 3:-1:4]
        steps_x = np.roll(errors, -1, 2)[..., 3::4] - errors[..., 3::4]
        return np.array([steps_y.std(), steps_x.std(), steps_x[..., -1].std()])

    test = create_waves(4, 1)
    model = fit_blend([create_waves(8, 0)], Budget(60), design=Design(kriging=False))
    term = model.network_term
    unfiltered = replace(
        model, network_term=replace(term, grid=replace(term.grid, seam_filters=()))
    )
    assert (compute_seam_errors(model) < compute_seam_errors(unfiltered) / 2).all()
