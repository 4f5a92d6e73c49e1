"""A function on a grid as the input of `fit_operator`."""

import pickle

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

import mfop
from mfop.models.convolution.readout import fit_readout, infer_grid_shape
from mfop.models.convolution.symmetries import find_symmetries, list_symmetries

AXES = {"y": np.linspace(0, 1, 6), "x": np.linspace(0, 2, 7)}
IMAGES = np.random.default_rng(0).normal(size=(90, 6, 7))


def apply_operator(images):
    """Nonlinear and local, so that a convolution generalizes and a regression does not."""
    return gaussian_filter(np.abs(images), (0, 0.6, 0.6))


def compute_error(predicted, expected):
    return np.sqrt(np.mean(np.square(predicted - expected))) / expected.std()


@pytest.fixture(scope="module")
def model():
    fields = mfop.Fields(IMAGES[:70], apply_operator(IMAGES[:70]), axes=AXES)
    return mfop.fit_operator(fields, steps=60)


def test_the_network_learns_a_local_operator_with_honest_error_bars(model):
    predicted, std = model.predict(IMAGES[70:], axes=AXES, return_std=True)
    expected = apply_operator(IMAGES[70:])
    assert compute_error(predicted, expected) < 0.5
    assert 0.88 < np.mean(np.abs(predicted - expected) < 1.96 * std) < 1
    assert model.validation["rmse"][0] < 0.5 * model.validation["baseline_rmse"][0]
    assert "U-Net" in repr(model) and "(6, 7)" in repr(model)
    _, far_std = model.predict(30 * IMAGES[70:], points=[[0.33, 0.9]], return_std=True)
    assert far_std.min() > 5 * std.mean()


def test_a_model_is_saved_pickled_and_exported(model, tmp_path):
    points = np.array([[0.33, 0.9], [0.5, 1.7]])
    expected = model.predict(IMAGES[70:73], points=points)
    model.save(tmp_path / "model")
    loaded = mfop.load(tmp_path / "model")
    for copy in (loaded, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict(IMAGES[70:73], points=points), expected)
        assert repr(copy) == repr(model)
    loaded.symmetries = loaded.symmetries[:2]  # each adds to the time of tracing
    inputs = torch.tensor(IMAGES[70:73], requires_grad=True)
    values = loaded.export(points=points).module()(inputs)
    np.testing.assert_allclose(values.detach(), loaded.predict(IMAGES[70:73], points=points))
    values[0].sum().backward()
    shifted = loaded.predict(IMAGES[70] + 1e-6 * IMAGES[0], points=points)
    slope = (shifted.sum() - values[0].sum().item()) / 1e-6
    assert (inputs.grad[0].numpy() * IMAGES[0]).sum() == pytest.approx(slope, rel=1e-3)


def test_training_continues_and_runs_are_suggested(model):
    fields = mfop.Fields(IMAGES[:80], apply_operator(IMAGES[:80]), axes=AXES)
    continued = mfop.fit_operator(fields, steps=20, initial_model=model)
    assert continued.histories[0].losses[0] < 0.6 * model.histories[0].losses[0]
    runs = model.suggest_runs([IMAGES[0], IMAGES[1], 3 * IMAGES[85]], run_count=2)
    assert runs["candidate_index"][0] == 2 and runs["candidate_index"].is_unique
    with pytest.raises(ValueError, match="initial_model has the input shape"):
        mfop.fit_operator(mfop.Fields(IMAGES[:, :5], IMAGES, axes=AXES), initial_model=model)


def test_a_linear_operator_needs_no_network():
    model = mfop.fit_operator(mfop.Fields(IMAGES[:70], IMAGES[:70].cumsum(1), axes=AXES))
    assert model.network is None
    assert compute_error(model.predict(IMAGES[70:], axes=AXES), IMAGES[70:].cumsum(1)) < 1e-6


@pytest.mark.parametrize(
    ("input_shape", "value_shape", "coordinates"),
    [
        ((6, 7, 2), (3, 6, 7, 2), {"axes": {"t": [0, 1, 2]} | AXES, "periodic": {"x": 2.5}}),
        ((6, 7), (9,), {"points": np.random.default_rng(0).random((9, 2))}),
        ((6, 9), (5,), {"axes": {"t": np.arange(5)}}),
        ((9, 1), (9,), {"axes": {"x": np.arange(9)}}),
        ((3, 4, 5), (3, 4, 5), {"axes": {name: np.arange(3 + i) for i, name in enumerate("zyx")}}),
    ],
    ids=["time and channels", "mesh", "time series", "one axis", "three axes"],
)
def test_outputs_may_lie_anywhere_at_two_fidelities(input_shape, value_shape, coordinates):
    generator = np.random.default_rng(0)
    inputs = generator.normal(size=(12, *input_shape))
    values = generator.normal(size=(12, *value_shape)).astype(np.float32)
    fields = mfop.Fields(inputs, values, **coordinates)
    model = mfop.fit_operator(fields[:6], low=fields[6:], steps=2)
    mean, std = model.predict(inputs, axes=fields.axes, points=fields.points, return_std=True)
    assert mean.shape == std.shape == values.shape and mean.dtype == std.dtype == np.float32
    assert np.isfinite(mean).all() and (std > 0).all()


def test_the_orientation_of_a_mesh_on_the_input_grid_is_found():
    rows, columns = np.indices((6, 7)).reshape(2, -1)
    fields = mfop.Fields(IMAGES, IMAGES.reshape(90, -1), points=np.c_[columns, -rows])
    values = torch.tensor(fields.values)[:, None, :, None]
    readout = fit_readout(torch.tensor(IMAGES)[:, None], values, fields.layout)
    np.testing.assert_allclose(readout.sample_features(values[:, 0]), values[:, 0], atol=1e-5)


def test_only_the_operators_own_symmetries_are_found():
    images = torch.tensor(IMAGES[:, None, :, :6])

    def compute_mse(transform):
        return (transform(images).cumsum(2) - transform(images.cumsum(2))).square().mean() + 1e-6

    symmetries, shift_axes = find_symmetries(compute_mse, (6, 6), (True, True))
    assert [(member.order, member.flipped) for member in symmetries] == [
        ((0, 1), ()),
        ((0, 1), (1,)),
    ]
    assert shift_axes == [1]
    for symmetry in list_symmetries(2):
        assert torch.equal(symmetry.invert(symmetry.apply(images)), images)


def test_channels_are_told_from_axes():
    layout = mfop.Fields(IMAGES, IMAGES, axes=AXES).layout
    shapes = [(6, 7), (6, 7, 9), (16, 16), (16, 2), (16, 16, 2), (8, 8, 8)]
    expected = [(6, 7), (6, 7), (16, 16), (16,), (16, 16), (8, 8, 8)]
    assert [infer_grid_shape(shape, layout) for shape in shapes] == expected


def test_other_grids_and_too_few_cases_are_refused(model):
    fields = mfop.Fields(IMAGES, IMAGES, axes=AXES)
    with pytest.raises(
        ValueError, match=r"shape \(cases, 6, 7\), as in training; got \(90, 7, 6\)"
    ):
        model.predict(IMAGES.mT, axes=AXES)
    with pytest.raises(ValueError, match=r"\(6, 7\) in high, but \(3, 7\) in low"):
        mfop.fit_operator(fields, low=mfop.Fields(IMAGES[:, ::2], IMAGES, axes=AXES))
    with pytest.raises(ValueError, match="4 distinct cases or more, got 3"):
        mfop.fit_operator(fields[:3])
