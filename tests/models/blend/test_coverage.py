"""Error bars between the nodes, beyond the training inputs, and with duplicate cases."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from models.blend.problems import (
    compute_coverage,
    create_fields,
    draw_inputs,
    evaluate_decay,
    evaluate_growth,
    evaluate_oscillation,
    evaluate_pulse,
    evaluate_wave,
)

import mfop
from mfop import Fields
from mfop.models.baselines import Baseline

FUNCTIONS = [evaluate_wave, evaluate_pulse, evaluate_decay]
INPUTS, QUERIES = draw_inputs(16, 0), draw_inputs(8, 1, margin=0.1)
AXES = {"t": np.linspace(0, 2, 5), "x": np.linspace(0, 1, 24)}
RANDOM_POINTS = np.random.default_rng(2).uniform(0, [2, 1], (200, 2))


@cache
def fit_on_grid(function):
    return mfop.fit_operator(create_fields(function, INPUTS, AXES), steps=2)


def assert_covers(model, test):
    """The band covers `test` without being vacuous, and `validation` has the error's size."""
    coverage = compute_coverage(model, test)
    assert coverage.fraction >= 0.9
    assert coverage.rms_std < 8 * coverage.rmse
    assert 0.5 < model.validation["between_nodes_rmse"][0] / coverage.rmse < 8


@pytest.mark.parametrize("function", FUNCTIONS)
def test_the_band_and_validation_include_the_error_between_few_times(function):
    model = fit_on_grid(function)
    assert_covers(model, create_fields(function, QUERIES, points=RANDOM_POINTS))
    assert f"between nodes: up to {model.validation['between_nodes_rmse'][0]:.3g})" in repr(model)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_the_band_covers_the_margin_beyond_the_coordinates(function):
    test = create_fields(function, QUERIES, {"t": [-0.1, 2.1, 2.25], "x": np.linspace(-0.03, 1, 9)})
    assert compute_coverage(fit_on_grid(function), test).fraction >= 0.9


@pytest.mark.parametrize("function", FUNCTIONS)
def test_the_band_includes_the_error_between_sparse_mesh_points(function):
    mesh = np.random.default_rng(3).uniform(0, [2, 1], (60, 2))
    model = mfop.fit_operator(create_fields(function, INPUTS, points=mesh), steps=2)
    assert_covers(model, create_fields(function, QUERIES, points=RANDOM_POINTS))


def test_the_band_includes_the_error_between_coarse_periodic_nodes():
    def evaluate_harmonics(inputs, x):
        return inputs[0] * np.sin(x + inputs[1]) + np.cos(2 * x)

    nodes = {"x": np.arange(7) * 2 * np.pi / 7}
    fields = create_fields(evaluate_harmonics, INPUTS, nodes, periodic={"x": 2 * np.pi})
    test = create_fields(evaluate_harmonics, QUERIES, {"x": np.linspace(-9, 9, 50)})
    assert_covers(mfop.fit_operator(fields, steps=2), test)


def test_the_network_alone_has_a_band_that_covers_between_few_times():
    generator = np.random.default_rng(4)
    meshes = [generator.uniform(size=(20 + case, 1)) for case in range(len(INPUTS))]
    fields = create_fields(evaluate_wave, INPUTS, {"t": AXES["t"]}, meshes)
    model = mfop.fit_operator(fields, steps=100)
    assert model.layout is None
    assert_covers(model, create_fields(evaluate_wave, QUERIES, points=RANDOM_POINTS))


def test_the_band_covers_an_oscillation_that_three_times_undersample():
    fields = create_fields(evaluate_oscillation, INPUTS, AXES | {"t": [0, 1, 2]})
    test = create_fields(evaluate_oscillation, QUERIES, points=RANDOM_POINTS)
    assert_covers(mfop.fit_operator(fields, steps=2), test)


@pytest.mark.parametrize(
    ("fine_nodes", "test_nodes"),
    [({"t": [0, 0.25, 0.5, 0.75]}, {"t": [1, 1.4, 2]}), ({"x": [0.5]}, {})],
    ids=["shorter run", "one probe"],
)
def test_the_band_covers_coordinates_that_only_the_low_fidelity_has(
    fine_nodes, test_nodes, tmp_path
):
    def evaluate_coarse(inputs, t, x):
        return evaluate_pulse(inputs, 0.5 * t, x) + 0.1 * t**2

    axes = {"t": np.linspace(0, 2, 9), "x": np.linspace(0, 1, 16)}
    fine_axes, test_axes = axes | fine_nodes, axes | test_nodes
    low = create_fields(evaluate_coarse, draw_inputs(100, 5), axes)
    high = create_fields(evaluate_pulse, draw_inputs(50, 6), fine_axes)
    mfop.fit_operator(high, low=low, steps=100).save(tmp_path / "model")
    model = mfop.load(tmp_path / "model")
    coverage = compute_coverage(model, create_fields(evaluate_pulse, QUERIES, test_axes))
    assert coverage.fraction >= 0.9
    assert coverage.rms_std < 8 * coverage.rmse

    expected = replace(model, discrepancy_mse=None).predict(
        QUERIES, axes=fine_axes, return_std=True
    )
    np.testing.assert_array_equal(model.predict(QUERIES, axes=fine_axes, return_std=True), expected)


def test_the_band_at_nodes_does_not_depend_on_the_other_queries():
    model = fit_on_grid(evaluate_wave)
    expected = model.predict(QUERIES, axes=AXES, return_std=True)[1]
    mixed_axes = {name: np.append(axis, 0.77) for name, axis in AXES.items()}
    actual = model.predict(QUERIES, axes=mixed_axes, return_std=True)[1]
    np.testing.assert_allclose(actual[:, :-1, :-1], expected, rtol=1e-6)


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("column", [0, 1])
@pytest.mark.parametrize("value", [0, 2.4, 3, 4])
def test_the_band_covers_inputs_up_to_two_ranges_beyond_the_data(function, column, value):
    inputs = QUERIES.copy()
    inputs[:, column] = value
    test = create_fields(function, inputs, AXES)
    assert compute_coverage(fit_on_grid(function), test).fraction >= 0.9


@pytest.mark.parametrize("value", [3, 3.5, 4])
def test_the_band_covers_exponential_growth_beyond_the_inputs(value):
    inputs = QUERIES.copy()
    inputs[:, 0] = value
    test = create_fields(evaluate_growth, inputs, AXES)
    assert compute_coverage(fit_on_grid(evaluate_growth), test).fraction >= 0.9


@pytest.mark.parametrize("decimals", [1, 2, 5])
def test_cases_given_twice_with_rounded_inputs_leave_the_error_estimate_valid(decimals):
    fields = create_fields(evaluate_wave, INPUTS[:8], AXES)
    inputs = np.vstack([fields.inputs, fields.inputs.round(decimals)])
    model = mfop.fit_operator(Fields(inputs, np.tile(fields.values, (2, 1, 1)), axes=AXES), steps=2)
    coverage = compute_coverage(model, create_fields(evaluate_wave, QUERIES, AXES))
    assert coverage.fraction >= 0.9
    assert model.validation["rmse"][0] > coverage.rmse / 2


def transform_cases(fields, name, seed):
    """Other data that describe the same problem, and the factors on its units."""
    generator = np.random.default_rng(seed)
    factors = np.ones(5)
    inputs, values = fields.inputs, fields.values
    if name == "reorder":
        order = generator.permutation(len(fields))
        inputs, values = inputs[order], values[order]
    elif name == "duplicate":
        copied = generator.permutation(len(fields))[:10]
        inputs = np.vstack([inputs, inputs[copied].round(3)])
        values = np.vstack([values, values[copied]])
    else:
        factors = 10 ** generator.uniform(-8, 8, 5)
    axes = {"t": AXES["t"] * factors[2], "x": AXES["x"] * factors[3]}
    return Fields(inputs * factors[:2], values * factors[4], axes=axes), factors


@pytest.mark.parametrize("name", ["reorder", "duplicate", "change units"])
@pytest.mark.parametrize(("seed", "function"), list(enumerate(FUNCTIONS)))
def test_equivalent_data_change_no_prediction_beyond_its_band(name, seed, function):
    original = create_fields(function, INPUTS, AXES)
    fields, factors = transform_cases(original, name, seed)
    points = np.vstack([RANDOM_POINTS[:50], [[t, x] for t in AXES["t"] for x in AXES["x"]]])
    inputs, scaled_points = QUERIES * factors[:2], points * factors[2:4]
    expected, std = fit_on_grid(function).predict(QUERIES, points=points, return_std=True)
    actual = mfop.fit_operator(fields, steps=2).predict(inputs, points=scaled_points) / factors[4]
    assert np.mean(np.abs(actual - expected) <= 1.96 * std) >= 0.9

    baseline = Baseline(fields).predict(inputs, points=scaled_points) / factors[4]
    expected = Baseline(original).predict(QUERIES, points=points)
    np.testing.assert_allclose(baseline, expected, atol=0.01 * original.values.std())
