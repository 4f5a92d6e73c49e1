"""fit_operator's default method, on problems with exact solutions."""

import tracemalloc

import numpy as np
import pytest
import torch
from models.blend.problems import compute_mse, create_fronts, create_ripples

import mfop
from mfop import Fields
from mfop.models.baselines import Baseline
from mfop.models.blend.cases import CaseSplit
from mfop.models.blend.fit import Design, fit_blend
from mfop.training.loop import Budget


def test_a_moving_front_is_predicted_far_better_than_by_interpolation(front_model):
    high, low, test = (
        create_fronts(20, 96, 0),
        create_fronts(40, 48, 1, 0.03),
        create_fronts(40, 96, 2),
    )
    assert compute_mse(front_model, test) < compute_mse(Baseline(high, low), test) / 10
    report = front_model.validation
    assert report["cases"] == 3 and report["mse"] < report["interpolation_mse"] / 5
    assert f"interpolation: {report['interpolation_mse'] ** 0.5:.3g}" in repr(front_model)


def test_the_reported_interpolation_error_is_the_baselines(front_model):
    high, low = create_fronts(20, 96, 0), create_fronts(40, 48, 1, 0.03)
    cases = CaseSplit([low, high], np.random.default_rng(0))
    expected = compute_mse(
        Baseline(high[cases.training_indices[1]], low), high[cases.held_out_indices]
    )
    assert front_model.validation["interpolation_mse"] == pytest.approx(expected, rel=0.05)


def test_a_smooth_problem_needs_no_network_and_three_fidelities_outperform_one():
    high, test = create_ripples(6, 24, 0), create_ripples(10, 24, 3)
    lower = [create_ripples(50, 12, 1, 0.5), create_ripples(20, 16, 2, 0.1)]
    lower[0].values[...] *= -1000  # in other units
    single_level, multilevel = (mfop.fit_operator(high, low=low, steps=5) for low in (None, lower))
    assert compute_mse(multilevel, test) < min(compute_mse(single_level, test) / 20, 1e-4)


def test_a_misleading_low_fidelity_barely_increases_the_error():
    high, low, test = create_ripples(12, 8, 0), create_ripples(40, 8, 1), create_ripples(10, 8, 3)
    low.values[...] += np.sin(20 * low.inputs[:, 0]).reshape(-1, 1, 1, 1, 1)
    single_level, multilevel = (
        fit_blend(fidelities, Budget(steps=3000), design=Design(network=False))
        for fidelities in ([high], [low, high])
    )
    assert compute_mse(multilevel, test) < 3 * compute_mse(single_level, test)


def test_a_function_with_a_skewed_distribution_is_embedded_by_its_logarithm():
    def create_cases(count, seed):
        amplitudes, x = np.random.default_rng(seed).normal(size=(count, 3)), np.linspace(0, 1, 40)
        logarithm = amplitudes @ np.cos(np.pi * np.arange(3)[:, None] * x)
        return Fields(np.exp(logarithm), np.cumsum(logarithm, 1), axes={"x": x})

    high, test = create_cases(30, 0), create_cases(20, 1)
    model = mfop.fit_operator(high, steps=5)
    assert compute_mse(model, test) < compute_mse(Baseline(high), test) / 100
    assert np.isfinite(model.predict(np.zeros((1, 40)), axes=high.axes)).all()


def test_a_few_probes_and_a_dense_coarse_field_give_the_whole_field():
    low, probes = create_ripples(16, 12, 1, 0.1), create_ripples(12, 12, 0)
    sites = probes.layout.get_sites()[::13]
    values = probes.values.reshape(12, 4, -1, 2)[:, :, ::13]
    high = Fields(probes.inputs, values, axes={"t": probes.axes["t"]}, points=sites)
    test = create_ripples(8, 12, 2)
    assert (
        compute_mse(mfop.fit_operator(high, low=low, steps=150), test)
        < 0.03 * test.values.var((0, 1, 2, 3)).mean()
    )


def test_a_low_fidelity_saved_more_often_keeps_kriging():
    high, low, test = (
        create_fronts(10, 24, 0, 0.5),
        create_fronts(30, 12, 1, 0.5, 40),
        create_fronts(9, 24, 2, 0.5),
    )
    assert compute_mse(mfop.fit_operator(high, low=low, steps=5), test) < compute_mse(
        Baseline(high, low), test
    )


def test_a_longer_coarse_run_extends_the_prediction_past_the_fine_one():
    whole, test = create_fronts(8, 20, 0, 0.3), create_fronts(9, 20, 2, 0.3)
    high = Fields(whole.inputs, whole.values[:, :5], axes=whole.axes | {"t": whole.axes["t"][:5]})
    assert (
        compute_mse(mfop.fit_operator(high, low=create_fronts(20, 10, 1, 0.3), steps=80), test)
        < 3e-3
    )


def test_a_copy_of_one_mesh_for_each_case_is_that_mesh():
    grid = create_fronts(6, 20, 0, 0.3)
    shared, copied = (
        mfop.fit_operator(
            Fields(grid.inputs, grid.values, axes={"t": grid.axes["t"]}, points=points), steps=3
        )
        for points in (grid.axes["x"], np.tile(grid.axes["x"][:, None], (6, 1, 1)))
    )
    assert copied.validation == shared.validation


def test_time_may_be_a_column_of_one_fidelitys_points():
    high, grid = create_fronts(6, 20, 0, 0.3), create_fronts(20, 10, 1, 0.3)
    points = np.stack(np.meshgrid(*grid.axes.values(), indexing="ij"), -1).reshape(-1, 2)
    low = Fields(grid.inputs, grid.values.reshape(20, -1), points=points)
    assert (
        compute_mse(mfop.fit_operator(high, low=low, steps=80), create_fronts(9, 20, 2, 0.3)) < 5e-3
    )


def test_a_limit_on_storage_shows_in_the_reported_error(monkeypatch):
    monkeypatch.setattr("mfop.models.blend.kriging._MAX_STORED_VALUES", 2000)
    high, test = create_fronts(80, 64, 0, 0.1), create_fronts(40, 64, 2, 0.1)
    model = mfop.fit_operator(high, steps=4)
    assert 0 < len(model.kriging_term.time_indices) < 9
    assert compute_mse(model, test) < 2 * model.validation["mse"]


def test_patches_are_trained_on_their_own_sites():
    high, test = create_ripples(10, 67, 0), create_ripples(5, 67, 2)
    model = fit_blend(
        [create_ripples(20, 20, 1), high], Budget(steps=150), design=Design(kriging=False)
    )
    assert compute_mse(model, test) < 0.01 * test.values.var((0, 1, 2, 3)).mean()


def test_results_do_not_depend_on_units_or_global_state():
    fields, state = create_fronts(8, 16, 0, 0.2), torch.random.get_rng_state()
    axes = {"t": 1e9 + fields.axes["t"] * 60, "x": fields.axes["x"] * 1e-6}
    other = Fields(fields.inputs * 1e-8, 1e7 + fields.values / 100, axes=axes)
    plain, scaled = (
        mfop.fit_operator(data, steps=10).predict(data.inputs * 0.9, axes=data.axes)
        for data in (fields, other)
    )
    np.testing.assert_allclose((scaled - 1e7) * 100, plain, atol=2e-3)
    assert torch.equal(state, torch.random.get_rng_state())


@pytest.mark.parametrize("case_count", [1, 2, 3, 4])
@pytest.mark.parametrize("constant", [False, True])
def test_few_cases_and_constant_fields_fit(case_count, constant):
    fields = create_fronts(case_count, 8, 0, 0.3)
    if constant:
        fields.values[...] = 7.0
    model = mfop.fit_operator(fields, low=fields, steps=40)
    assert compute_mse(model, fields) < 0.02
    assert (model.validation is None) == (case_count < 3)


def test_memory_mapped_data_is_not_copied(tmp_path):
    shape, axis = (40, 64, 128, 128), np.linspace(0, 1, 128)
    values = np.lib.format.open_memmap(tmp_path / "values.npy", "w+", np.float32, shape)
    inputs = np.linspace(0, 1, 40)
    values[:] = np.sin(9 * inputs[:, None, None, None] * axis)
    fields = Fields(inputs, values, axes={"t": axis[:64], "y": axis, "x": axis})
    tracemalloc.start()
    fit_blend([fields], Budget(steps=2), design=Design(kriging=False))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 2


def test_validation_has_each_channels_error():
    high = create_ripples(12, 8, 0)
    cases = CaseSplit([high], np.random.default_rng(0))
    training, held_out = high[cases.training_indices[0]], high[cases.held_out_indices]
    errors = Baseline(training).predict(held_out.inputs, axes=high.axes) - held_out.values
    expected = np.sqrt(np.square(errors).mean((0, 1, 2, 3)))
    validation = mfop.fit_operator(high, steps=2).validation
    assert validation["baseline_rmse"] == pytest.approx(expected, rel=0.1)
    assert np.less(validation["rmse"], expected).all()
    assert np.mean(np.square(validation["rmse"])) == pytest.approx(validation["mse"])
