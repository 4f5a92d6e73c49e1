"""A geometry that moves between the cases of `fit_operator`."""

import pickle

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

import mfop
from mfop.models.blend import Blend
from mfop.models.morphing import MorphedBlend
from mfop.models.morphing.boundaries import find_boundary_loops
from mfop.models.morphing.registration import register_by_boundaries

INPUTS = np.random.default_rng(0).uniform([0.4, 0.15], [0.6, 0.25], (16, 2))


def create_nodes(center, radius, seed, count=17):
    """The unit square less a disc, in a random order."""
    angles = np.linspace(0, 2 * np.pi, round(7 * radius * count), endpoint=False) + seed
    circle = np.c_[center + radius * np.cos(angles), 0.5 + radius * np.sin(angles)]
    grid = np.indices((count, count)).reshape(2, -1).T / (count - 1)
    is_solid = np.hypot(*(grid - [center, 0.5]).T) > radius + 0.6 / count
    return np.random.default_rng(seed).permutation(np.vstack([circle, grid[is_solid]]))


def create_fields(inputs, count=17):
    points = [create_nodes(*row, seed, count) for seed, row in enumerate(inputs)]
    values = [
        radius / np.hypot(*(nodes - [center, 0.5]).T)
        for (center, radius), nodes in zip(inputs, points, strict=True)
    ]
    return mfop.Fields(inputs, values, points=points)


@pytest.fixture(scope="module")
def model():
    return mfop.fit_operator(create_fields(INPUTS[:12]), low=create_fields(INPUTS, 12), steps=2)


def test_holes_and_reentrant_corners_are_found_from_nodes():
    assert sorted(map(len, find_boundary_loops(create_nodes(0.5, 0.2, 0)))) == [24, 64]
    grid = np.indices((11, 11)).reshape(2, -1).T.astype(float)
    (loop,) = find_boundary_loops(grid[grid.min(1) <= 5])
    assert len(loop) == 40 and [5, 5] in loop.tolist()


def test_boundary_nodes_stay_on_the_boundary_and_corners_stay_fixed():
    nodes, cases, positions = register_by_boundaries(create_fields(INPUTS).points, len(INPUTS))
    assert len(cases) == len(INPUTS)
    is_outer = np.abs(nodes - 0.5).max(1) == 0.5
    assert np.abs(positions - nodes)[:, is_outer].max() < 1e-4
    radii = np.hypot(positions[..., 0] - INPUTS[:, :1], positions[..., 1] - 0.5)
    np.testing.assert_allclose(radii.min(1), INPUTS[:, 1], atol=1e-3)


def test_new_geometries_are_predicted_on_their_own_meshes(model):
    test = create_fields(np.array([[0.47, 0.21], [0.55, 0.18]]), 20)
    predicted, std = model.predict(test.inputs, points=test.points, return_std=True)
    errors = np.concatenate(predicted) - np.concatenate(test.values)
    assert isinstance(model, MorphedBlend) and "moving nodes" in repr(model)
    assert errors.std() < 0.004 and model.validation["rmse"][0] < 0.01
    assert np.mean(np.abs(errors) < 1.96 * np.concatenate(std)) > 0.85
    _, std_in_hole = model.predict([[0.5, 0.24]], points=[[0.5, 0.5]], return_std=True)
    assert std_in_hole > 0.05


def test_the_mesh_of_a_new_geometry_is_predicted(model):
    (points,), (values,) = model.predict_mesh([[0.47, 0.21]])
    assert KDTree(points).query([0.47, 0.5])[0] == pytest.approx(0.21, abs=1e-3)
    assert values.max() == pytest.approx(1, abs=0.02)


def test_a_model_is_saved_pickled_and_exported(model, tmp_path):
    points, queries = np.array([[0.1, 0.43], [0.83, 0.52]]), INPUTS[12:15]
    expected = model.predict(queries, points=points)
    model.save(tmp_path / "model")
    loaded = mfop.load(tmp_path / "model")
    for copy in (loaded, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict(queries, points=points), expected)
        assert copy.validation == model.validation
    inputs = torch.tensor(queries, requires_grad=True)
    values = loaded.export(points=points).module()(inputs)
    np.testing.assert_allclose(values.detach(), expected, rtol=1e-6)
    values[0].sum().backward()
    shifted = model.predict(queries[0] + 1e-5 * np.eye(2), points=points).sum(1)
    np.testing.assert_allclose(inputs.grad[0], (shifted - expected[0].sum()) / 1e-5, atol=0.02)


def test_deformations_of_one_mesh_are_registered_in_three_dimensions_with_time():
    nodes, axes = np.random.default_rng(0).random((200, 3)), {"t": np.linspace(0, 1, 3)}
    lengths = np.linspace(1, 2, 9)
    points = np.stack([nodes * [length, 1, 1] for length in lengths])
    values = axes["t"][:, None] * points[:, None, :, 0] ** 2
    fields = mfop.Fields(lengths, values, axes=axes, points=points)
    model = mfop.fit_operator(fields[np.arange(9) != 4], steps=2)
    predicted = model.predict([1.5], axes=axes, points=points[4])
    np.testing.assert_allclose(predicted[0], values[4], atol=0.01)


def test_a_motion_that_the_inputs_do_not_explain_is_not_registered():
    fields = create_fields(INPUTS)
    unrelated = mfop.Fields(np.arange(16.0), fields.values, points=fields.points)
    assert isinstance(mfop.fit_operator(unrelated, steps=2), Blend)


def test_training_continues_and_runs_are_suggested(model):
    high, low = create_fields(INPUTS[:14]), create_fields(INPUTS, 12)
    continued = mfop.fit_operator(high, low=low, steps=2, initial_model=model)
    assert isinstance(continued, MorphedBlend) and continued.validation["rmse"][0] < 0.01
    assert model.suggest_runs([INPUTS[0], [0.61, 0.14]])["candidate_index"].tolist() == [1]
    with pytest.raises(ValueError, match="initial_model is a MorphedBlend"):
        mfop.fit_operator(mfop.Fields(INPUTS, INPUTS, points=[0, 1]), initial_model=model)
