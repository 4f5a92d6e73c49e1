import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import mfop
from mfop import Fields
from mfop.data.frame import Frame
from mfop.data.scores import draw_stratified_sample, field_errors
from mfop.models.baselines import Baseline
from mfop.training.optimisers import Soap
from mfop.training.recipes import Recipe
from mfop.training.samplers import Batching, FieldSampler
from mfop.training.subsampling import Subsampling

CPU = torch.device("cpu")
LAYOUTS = (
    "grid",
    "time in the middle",
    "steady",
    "time only",
    "points",
    "own points",
    "ragged",
    "time × mesh",
    "time × ragged",
)


def evaluate_law(inputs, t, y, x):
    return inputs[0] + 2 * t + 3 * y - x + inputs[1]


def create_fields(layout, cases=6, channels=(), seed=0):
    """Fields whose values tell where they are, and the law as a function of the frame's columns."""
    random = np.random.default_rng(seed)
    inputs = random.uniform(size=(cases, 2))
    t, y, x = np.linspace(0, 1, 4), np.linspace(0, 1, 5), np.linspace(0, 1, 6)
    axes = {
        "grid": {"t": t, "y": y, "x": x},
        "time in the middle": {"y": y, "t": t, "x": x},
        "steady": {"y": y, "x": x},
        "time only": {"t": t},
    }.get(layout, {"t": t} if "time" in layout else {})
    counts = [20 + case * ("ragged" in layout) for case in range(cases)]
    sets = [random.uniform(size=(count, 2)) for count in counts]
    points = {
        "points": sets[0],
        "time × mesh": sets[0],
        "own points": np.array(sets) if "own" in layout else None,
        "ragged": sets,
        "time × ragged": sets,
    }.get(layout)
    values = []
    for case in range(cases):
        at = {"t": 0.0, "y": 0.0, "x": 0.0}
        at |= dict(zip(axes, np.meshgrid(*axes.values(), indexing="ij"), strict=True))
        if points is not None:
            own = sets[0 if points is sets[0] else case]
            at = {"t": np.asarray(at["t"])[..., None], "y": own[:, 0], "x": own[:, 1]}
        field = evaluate_law(inputs[case], **at)
        values.append(field[..., None] * np.arange(1, channels[0] + 1) if channels else field)
    values = values if "ragged" in layout else np.array(values)
    return Fields(inputs, values, axes=axes, points=points)


@given(
    st.sampled_from(LAYOUTS),
    st.sampled_from(["mixed", "shared", "case"]),
    st.sampled_from([None, Subsampling(3), Subsampling(3, redrawn=True)]),
    st.integers(0, 10**6),
)
@pytest.mark.parametrize("channels", [(), (1,), (3,)])
def test_every_sampled_value_belongs_to_its_inputs_and_coordinates(
    channels, layout, kind, subsampling, step
):
    fields = create_fields(layout, channels=channels)
    frame = Frame.of([fields], scaled=False)
    sampler = FieldSampler(
        fields, frame, Batching(kind, 4, 7), np.random.default_rng(0), CPU, subsampling
    )
    batch = sampler(torch.tensor([step]))
    y, x = batch.space.unbind(-1) if batch.space.shape[-1] else (0, 0)
    expected = evaluate_law(batch.inputs.T[..., None], batch.time.sum(-1), y, x)
    torch.testing.assert_close(batch.values[..., 0], expected.expand(batch.values.shape[:2]))


@pytest.mark.parametrize("channels", [(), (2,)])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_trains_predicts_and_reloads(layout, channels, tmp_path):
    fields = create_fields(layout, channels=channels)
    model = mfop.fit_operator(fields, steps=60 if not channels else 3)
    where = {"axes": fields.axes, "points": fields.points}
    predicted = model.predict(fields.inputs, **where)
    assert [case.shape for case in predicted] == [case.shape for case in fields.values]
    assert isinstance(predicted, type(fields.values))
    if not channels:
        assert field_errors(predicted, fields)["relative_l2"] < 0.1
    model.save(tmp_path / "model")
    for again, before in zip(
        mfop.load(tmp_path / "model").predict(fields.inputs, **where), predicted, strict=True
    ):
        np.testing.assert_array_equal(again, before)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_baselines_return_their_training_cases(layout):
    fields = create_fields(layout, channels=(2,))
    predicted = Baseline(fields, rule="nearest").predict(
        fields.inputs, axes=fields.axes, points=fields.points
    )
    assert field_errors(predicted, fields)["mse"] < 1e-20


def test_interpolation_is_the_thin_plate_spline():
    from scipy.interpolate import RBFInterpolator

    random = np.random.default_rng(0)
    inputs, queries, values = (
        random.normal(size=(30, 2)),
        random.normal(size=(5, 2)),
        random.normal(size=(30, 4)),
    )
    axes, scale = {"x": np.arange(4)}, inputs.std(0)
    actual = Baseline(Fields(inputs, values, axes=axes)).predict(queries, axes=axes)
    np.testing.assert_allclose(
        actual, RBFInterpolator(inputs / scale, values)(queries / scale), atol=1e-8
    )


def test_two_level_interpolation_learns_from_unpaired_coarse_periodic_data():
    def create_wave(cases, size, seed, offset):
        inputs, x = np.random.default_rng(seed).uniform(0, 3, (cases, 1)), np.arange(size) / size
        return Fields(
            inputs, np.sin(2 * np.pi * x + 3 * inputs) + offset, axes={"x": x}, periodic={"x": 1}
        )

    high, low, test = (
        create_wave(4, 50, 0, 0),
        create_wave(200, 16, 1, 0.5),
        create_wave(10, 50, 2, 0),
    )
    one, two = (
        field_errors(Baseline(high, low_fields).predict(test.inputs, axes=test.axes), test)["mse"]
        for low_fields in (None, low)
    )
    assert two < 1e-4 < 0.1 < one


def test_axes_match_by_name_and_points_follow_the_training_order():
    fields = create_fields("time in the middle")
    model = mfop.fit_operator(fields, steps=3)
    on_grid = model.predict(fields.inputs, axes=fields.axes)
    reordered = model.predict(fields.inputs, axes={name: fields.axes[name] for name in "xty"})
    np.testing.assert_allclose(reordered.transpose(0, 3, 2, 1), on_grid, atol=1e-5)
    points = np.stack(np.meshgrid(*fields.axes.values(), indexing="ij"), -1).reshape(-1, 3)
    np.testing.assert_allclose(
        model.predict(fields.inputs, points=points), on_grid.reshape(6, -1), atol=1e-5
    )


def test_weights_decide_which_points_matter():
    # Two points coincide and disagree, so the fit is their weighted mean.
    fields = Fields(
        np.arange(4), np.tile([0.0, 1.0], (4, 1)), points=np.zeros((2, 1)), weights=[1, 9]
    )
    recipe = Recipe(Soap(), Batching("mixed", 32, 32))
    own = [np.full((2, 1), case * 1e-9) for case in range(4)]
    ragged = Fields(fields.inputs, list(fields.values), points=own, weights=[1, 9])
    blended = mfop.fit_operator(ragged, steps=100).predict(fields.inputs, points=own)
    np.testing.assert_allclose(blended, 0.9, atol=0.1)
    predicted = mfop.fit_operator(fields, method="product", steps=100, recipe=recipe).predict(
        fields.inputs, points=fields.points
    )
    np.testing.assert_allclose(predicted, 0.9, atol=0.03)
    assert field_errors(np.zeros((4, 2)), fields)["mse"] == pytest.approx(0.9)


def test_the_sample_takes_the_same_fraction_of_every_time():
    sample = draw_stratified_sample(create_fields("grid"), 0.2)
    assert np.unique(sample.points[:, 0], return_counts=True)[1].tolist() == [6] * 4
    np.testing.assert_allclose(
        sample.values, evaluate_law(sample.inputs.T[..., None], *sample.points.T)
    )


def test_a_memory_mapped_file_is_not_copied(tmp_path):
    np.save(tmp_path / "values.npy", np.ones((4, 3, 5), np.float32))
    mapped = np.load(tmp_path / "values.npy", mmap_mode="r")
    fields = Fields(np.arange(4), mapped, axes={"t": range(3), "x": range(5)})[:3]
    sampler = FieldSampler(
        fields, Frame.of([fields]), Batching("mixed"), np.random.default_rng(), CPU
    )
    assert np.shares_memory(sampler.store.values.numpy(), mapped)


X = {"x": np.arange(3.0)}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "give axes, points or both"),
        ({"axes": {"x": np.arange(4)}}, r"shape \(3,\); expected \(4,\)"),
        ({"axes": X, "values": np.ones((5, 3))}, "5 cases, and inputs has 4"),
        ({"axes": X, "values": np.full((4, 3), np.inf)}, r"infinite value at index \(0, 0\)"),
        ({"axes": X, "values": np.ones((4, 3), complex)}, "real numbers"),
        ({"axes": X, "values": np.ma.masked_all((4, 3))}, "masked"),
        ({"axes": X, "values": np.ones((4, 3, 2, 2))}, "same channels"),
        ({"axes": X, "periodic": {"y": 1}}, "periodic names 'y'"),
        ({"axes": X, "periodic": {"x": 1}}, "more than its period"),
        ({"axes": X, "weights": np.ones(3)}, "no points"),
        ({"points": np.ones((3, 2)), "weights": np.ones(2)}, "one number for each point"),
        ({"points": np.ones((3, 2)), "weights": [1, -1, 1]}, "negative"),
        ({"points": np.ones((2, 3, 2))}, "points has 2 cases"),
    ],
)
def test_bad_fields_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Fields(**{"inputs": np.arange(4), "values": np.ones((4, 3))} | arguments)


@pytest.mark.parametrize(("start", "period", "kind"), [(0.1, 0.3, "f8"), (0, 2 * np.pi, "f4")])
def test_a_periodic_axis_may_include_its_end_point(start, period, kind):
    x, queries = np.linspace(start, start + period, 33, dtype=kind), np.linspace(-1, 7, 500)
    noise = np.random.default_rng(0).normal(0, 1e-4, (4, 33))
    fields = Fields(
        np.arange(4), np.sin(2 * np.pi * x / period) + noise, axes={"x": x}, periodic={"x": period}
    )
    predicted = Baseline(fields).predict([1], axes={"x": queries})[0]
    np.testing.assert_allclose(predicted, np.sin(2 * np.pi * queries / period), atol=1e-3)


def test_mesh_columns_in_another_order_than_the_grids_axes_are_refused():
    grid = Fields(np.arange(4), np.ones((4, 2, 2)), axes={"y": [0, 1], "x": [0, 4]})
    xy = np.random.default_rng(0).uniform(0, [4, 1], (50, 2))
    assert Frame.of([grid, Fields(np.arange(4), np.ones((4, 50)), points=xy[:, ::-1])]).names == (
        "y",
        "x",
    )
    with pytest.raises(ValueError, match="reorder the columns"):
        Frame.of([grid, Fields(np.arange(4), np.ones((4, 50)), points=xy)])
