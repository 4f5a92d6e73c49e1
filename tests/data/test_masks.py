"""Masked values: imputation, scores, and masked predictions."""

import numpy as np
import pytest
import torch

import mfop
from mfop.data.scores import field_errors
from mfop.models.baselines import Baseline

AXES = {"y": np.linspace(0, 1, 10), "t": np.linspace(0, 1, 3), "x": np.linspace(0, 1, 12)}
Y, T, X = np.meshgrid(*AXES.values(), indexing="ij")
INPUTS = np.random.default_rng(0).uniform(1, 2, (24, 2))
VALUES = np.stack([300 + a * np.sin(3 * b * X + T) * np.cos(2 * Y) for a, b in INPUTS])
IS_LAND = np.broadcast_to((X > 0.6) & (Y > 0.5), VALUES.shape)


def create_fields(mask):
    return mfop.Fields(INPUTS, np.ma.array(np.where(mask, np.nan, VALUES), mask=mask), axes=AXES)


def create_missing_snapshot():
    mask = np.zeros(VALUES.shape, bool)
    mask[3, :, 1] = True
    return mask


@pytest.mark.parametrize(
    "mask",
    [
        np.random.default_rng(1).random(VALUES.shape) < 0.2,
        np.stack([np.hypot(X - a + 1, Y - 0.5) < 0.15 for a, _ in INPUTS]),
        create_missing_snapshot(),
    ],
    ids=["missing samples", "moving solid", "missing snapshot"],
)
def test_gaps_are_imputed_from_the_other_cases(mask):
    fields = create_fields(mask)
    imputed = fields.impute_masked_values()
    assert not np.ma.isMaskedArray(imputed.values) and np.ma.isMaskedArray(fields.values)
    np.testing.assert_array_equal(imputed.values[~mask], VALUES[~mask])
    assert np.square(imputed.values - VALUES)[mask].mean() ** 0.5 < 0.02 * VALUES.std()


@pytest.mark.parametrize("method", ["blend", "product"])
def test_land_is_masked_in_predictions_files_and_programs(method, tmp_path):
    mfop.fit_operator(create_fields(IS_LAND), method=method, steps=2).save(tmp_path / "model")
    model = mfop.load(tmp_path / "model")
    predicted = model.predict(INPUTS[:2], axes=AXES)
    np.testing.assert_array_equal(predicted.mask, IS_LAND[:2])
    assert np.isnan(predicted.data[predicted.mask]).all()
    at_points = model.predict(INPUTS[:1], points=[[0.93, 0.2, 0.91], [0.2, 0.2, 0.91]])
    assert at_points.mask.tolist() == [[True, False]]
    inputs = torch.tensor(INPUTS[:2], requires_grad=True)
    exported = model.export(axes=AXES).module()(inputs)
    np.testing.assert_allclose(exported.detach(), predicted.data)
    exported.nansum().backward()
    assert inputs.grad.isfinite().all()


def test_a_fit_with_land_and_gaps_is_accurate_and_ignores_the_masked_numbers():
    mask = IS_LAND | (np.random.default_rng(1).random(VALUES.shape) < 0.1)
    fields = create_fields(mask)
    model = mfop.fit_operator(fields[:20], steps=2)
    predicted, std = model.predict(INPUTS[20:], axes=AXES, return_std=True)
    assert field_errors(predicted, fields[20:])["mse"] ** 0.5 < 0.02 * VALUES.std()
    np.testing.assert_array_equal(std.mask, predicted.mask)
    other = mfop.Fields(INPUTS, np.ma.array(np.where(mask, 1e30, VALUES), mask=mask), axes=AXES)
    assert mfop.fit_operator(other[:20], steps=2).validation == model.validation


def test_scores_omit_masked_entries():
    values = np.ma.array([[3.0, 4.0, np.nan]], mask=[[0, 0, 1]])
    truth = mfop.Fields([1.0], values, points=np.arange(3), weights=[1, 3, 5])
    assert field_errors(np.array([[5.0, 4.0, 9.0]]), truth)["mse"] == pytest.approx(1)


def test_each_mesh_may_have_its_own_mask():
    points = [np.linspace(0, 1, count)[:, None] for count in (9, 11, 13)]
    values = [np.ma.masked_equal(mesh[:, 0], 0.5) for mesh in points]
    fields = mfop.Fields([1.0, 2.0, 3.0], values, points=points)
    assert "masked" in repr(fields)
    assert Baseline(fields).predict([2.0], points=[0.5]) == pytest.approx(0.5)


def test_a_masked_case_or_time_is_refused_before_training():
    mask = np.zeros(VALUES.shape, bool)
    mask[:, :, 2] = True
    with pytest.raises(ValueError, match="masked at every site for time index 2"):
        mfop.fit_operator(create_fields(mask))
    mask[5] = True
    with pytest.raises(ValueError, match="case 5 of values is masked"):
        create_fields(mask)
    with pytest.raises(ValueError, match="masked_invalid"):
        mfop.Fields(INPUTS, np.where(IS_LAND, np.nan, VALUES), axes=AXES)
