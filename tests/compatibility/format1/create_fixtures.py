"""Create the format 1 fixtures in this directory. Runs only against commit ba262a4 (mfop 0.1.0).

From the repository root:

    git worktree add ../released ba262a4
    OMP_NUM_THREADS=1 PYTHONPATH=../released:tests .venv/bin/python -P \\
        tests/compatibility/format1/create_fixtures.py

Each `NAME.mfop` has a `NAME.json`, which lists calls and their results from before the save.
Never regenerate a fixture to make a test pass: users hold files like these.
"""

import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from compatibility.user_code import Conduction, Decay, DecayExperiment

import mfop
from mfop import study
from mfop.data.frame import Frame
from mfop.data.ranges import extent, limits
from mfop.data.scores import field_errors
from mfop.data.tables import tabulate
from mfop.flame import trends
from mfop.models import kriging, network_fit
from mfop.models.baselines import Baseline
from mfop.models.blending import Design, fit_blend
from mfop.models.held_out import cross_validate, error_table, fold_numbers, split_fields
from mfop.models.surrogate import Surrogate
from mfop.models.transfer import TRANSFERS, transferred
from mfop.nets.encodings import Encoding
from mfop.nets.modulated import ModulatedNetwork
from mfop.nets.operators import Architecture
from mfop.training import equation_recipe
from mfop.training.loop import Budget
from mfop.training.recipes import tuned_recipe

RELEASED_COMMIT = "ba262a4"
RELEASED_ROOT = Path(mfop.__file__).parents[1]
OUTPUT_DIRECTORY = Path(__file__).resolve().parent
NETWORK_TOLERANCE = 1e-5
TABLE_TOLERANCE = 1e-6
# A noise-free low fidelity makes the covariance ill-conditioned. These tolerances are about ten
# times the largest change seen under OPENBLAS_CORETYPE=Nehalem or Haswell.
ILL_CONDITIONED_TOLERANCES = {
    "table_low_function": 5e-4,
    "table_trend": 5e-5,
    "table_low_table": 1e-5,
    "table_nonlinear_low": 1e-5,
    "table_two_outputs": 1e-5,
}
COMMITTED_RECORDS = [
    "TwoPhase-0554e00b3fa2-seed1.json",
    "Solve-fba60cc70e7c-seed2.json",
    "HoldOut-00878504401a-seed0.json",
]


def serialize_array(array):
    values = [float(f"{value:.9g}") for value in array.ravel()]
    return {"dtype": str(array.dtype), "shape": array.shape, "values": values}


def record_call(model, method, inputs, **keywords):
    """Call `model.<method>` and return the arguments with the result's arrays, flattened."""
    result = getattr(model, method)(inputs, **keywords)
    arrays = result if isinstance(result, tuple | list) else [result]
    assert all(np.isfinite(array).all() for array in arrays)
    if "equation" in keywords:
        keywords["equation"] = vars(keywords["equation"])
    if isinstance(keywords.get("points"), list):
        keywords["ragged_points"] = keywords.pop("points")
    return {
        "method": method,
        "inputs": inputs,
        "keywords": keywords,
        "expected": [serialize_array(array) for array in arrays],
    }


def write_fixture(name, model, calls, tolerance, notes=None):
    model.save(OUTPUT_DIRECTORY / f"{name}.mfop", notes=notes)
    expected = {"tolerance": tolerance, "calls": calls}
    if getattr(model, "validation", None):
        expected["validation"] = model.validation
    text = json.dumps(expected, default=np.ndarray.tolist, separators=(",", ":"))
    (OUTPUT_DIRECTORY / f"{name}.json").write_text(text + "\n", "utf-8")


def compute_wave(inputs, coordinates, channel_count):
    """One case's values: a smooth decay that kriging fits, plus a front that it does not."""
    x = coordinates["x"]
    y = coordinates.get("y", 0.0)
    t = coordinates.get("t", 0.5)
    phase = 2 * np.pi * (x - t * inputs[0])
    wave = 3 + np.tanh(3 * np.sin(phase)) + inputs[1:].mean() * np.cos(2 * y) * np.exp(-t)
    if channel_count == 1:
        return wave
    return np.stack([wave, 2 * x * inputs[1] - wave], axis=-1)


def create_grid_fields(
    case_count, sizes, *, feature_count=2, channel_count=1, dtype="f8", periodic=None
):
    rng = np.random.default_rng(case_count)
    inputs = rng.uniform(0.2, 1.2, (case_count, feature_count))
    axes = {name: np.arange(size) / size for name, size in sizes.items()}
    grids = dict(zip(axes, np.meshgrid(*axes.values(), indexing="ij"), strict=True))
    values = np.array([compute_wave(row, grids, channel_count) for row in inputs], dtype)
    return mfop.Fields(inputs, values, axes=axes, periodic=periodic)


def create_mesh_fields(case_count, *, ragged, times=None):
    rng = np.random.default_rng(case_count)
    inputs = rng.uniform(0.2, 1.2, (case_count, 2))
    meshes = [rng.uniform(size=(20, 2))] * case_count
    if ragged:
        meshes = [rng.uniform(size=(16 + index, 2)) for index in range(case_count)]
    values = []
    for row, mesh in zip(inputs, meshes, strict=True):
        coordinates = {"y": mesh[:, 0], "x": mesh[:, 1]}
        if times is not None:
            coordinates["t"] = times[:, None]
        values.append(compute_wave(row, coordinates, 1))
    axes = None if times is None else {"t": times}
    if ragged:
        return mfop.Fields(inputs, values, axes=axes, points=meshes)
    return mfop.Fields(inputs, np.array(values), axes=axes, points=meshes[0])


def write_field_fixture(name, model, fields, notes=None):
    """Record predictions at the training coordinates, and between them."""
    rng = np.random.default_rng(0)
    inputs = rng.uniform(0.3, 1.1, (2, fields.inputs.shape[1])).round(3)
    native = {}
    off_grid = {}
    if fields.axes:
        # A stride coprime to the patch size samples each position within a patch.
        native["axes"] = {
            axis: values[:: 5 if len(values) > 16 else 1] for axis, values in fields.axes.items()
        }
        off_grid["axes"] = {axis: np.array([0.07, 0.41, 0.63]) for axis in fields.axes}
        for axis in fields.periodic:
            off_grid["axes"][axis] = np.array([0.07, 0.41, 0.97])
    if fields.points is not None:
        native["points"] = fields.points[:2] if fields.layout.ragged else fields.points
        off_grid["points"] = rng.uniform(0.3, 0.7, (4, 2)).round(3)
    calls = []
    for keywords in native, off_grid:
        calls.append(record_call(model, "predict", inputs, **keywords))
        if getattr(model, "validation", None) and not isinstance(keywords.get("points"), list):
            calls.append(record_call(model, "predict", inputs[:1], return_std=True, **keywords))
    write_fixture(name, model, calls, NETWORK_TOLERANCE, notes)


def create_blend(name, high, low=None, *, parts, steps=300, **design_options):
    """Save the blend from the first seed that has exactly `parts` of "network" and "kernel"."""
    fidelities = [high] if low is None else [low, high]
    for seed in range(10):
        model = fit_blend(fidelities, Budget(steps), seed, "cpu", Design(**design_options))
        if {"network", "kernel"} & set(model.network) == parts:
            write_field_fixture(f"blend_{name}", model, high)
            return model
    raise RuntimeError(f"no seed gives blend_{name} the parts {parts}")


def create_narrow_network(*arguments, **sizes):
    """The file stores `width`, so a narrow network loads as a full-size one does."""
    return ModulatedNetwork(*arguments, **sizes | {"width": 12})


def create_blend_fixtures():
    both = {"network", "kernel"}
    sizes = {"t": 5, "x": 12}
    fields = create_grid_fields(12, sizes)
    create_blend("network_and_kriging", fields, parts=both)
    create_blend("kriging_only", fields, parts={"kernel"}, network=False)

    with patch.object(network_fit, "ModulatedNetwork", create_narrow_network):
        create_blend("too_few_cases", fields[:2], parts={"network"}, steps=20)

        options = {"channel_count": 2, "dtype": "f4", "periodic": {"x": 1.0}}
        high = create_grid_fields(10, {"t": 4, "y": 3, "x": 8}, **options)
        low = create_grid_fields(16, {"t": 4, "y": 2, "x": 6}, **options)
        create_blend("two_fidelities_channels_periodic_float32", high, low, parts=both)

        fields = create_grid_fields(14, {"x": 12}, feature_count=10)
        create_blend("ten_inputs_steady", fields, parts=both)

        fields = create_grid_fields(6, {"y": 45, "x": 47}, dtype="f4")
        model = create_blend("patches_steady_float32", fields, parts=both)
        assert model.network.grid.patches.shape[1] > 1

        fields = create_grid_fields(6, {"t": 40, "x": 24})
        model = create_blend("time_knots", fields, parts={"network"}, steps=40, kriging=False)
        assert len(model.network.grid.knots) < 40

        fields = create_mesh_fields(10, ragged=False, times=np.linspace(0, 1, 3))
        create_blend("shared_points", fields, parts=both)

        fields = create_mesh_fields(8, ragged=True)
        create_blend("ragged_meshes_steady", fields, parts={"network"}, steps=40)


def create_surrogate_fixtures():
    options = {"dtype": "f4", "periodic": {"x": 1.0}}
    high = create_grid_fields(6, {"t": 3, "y": 2, "x": 6}, **options)
    low = create_grid_fields(10, {"t": 3, "y": 2, "x": 4}, **options)
    vector_fields = create_grid_fields(6, {"y": 3, "x": 4}, channel_count=2)
    product = Architecture("product", (8,), (6, 8), (8, 4))
    merges = [
        (Architecture("dot", (8, 8), (6, 8, 8)), [vector_fields]),
        (Architecture("dot-bias", (8, 8), (6, 8, 8)), [high]),
        (product, [low, high]),
        (Architecture("concatenation", (8,), (6, 8), (8, 4)), [high]),
        (Architecture("modified", (8, 8), (8, 8)), [vector_fields]),
    ]
    for architecture, fidelities in merges:
        frame = Frame.of(fidelities)
        model = Surrogate.untrained(architecture, frame, 0, fidelities=len(fidelities))
        model.fit(fidelities, tuned_recipe(architecture.merge), Budget(20))
        name = architecture.merge.replace("-", "_")
        write_field_fixture(f"merge_{name}", model, fidelities[-1])

    recipe = tuned_recipe("product")
    encoded = replace(product, encoding=Encoding("time", 2.0, 4))
    pretrained = Surrogate.untrained(encoded, Frame.of([low, high]), 0)
    pretrained.fit(low, recipe, Budget(20))
    for method in TRANSFERS:
        model = transferred(pretrained, method).fit(high, recipe, Budget(20))
        write_field_fixture(f"transfer_{method.replace('-', '_')}", model, high)


def create_physics(name, equation, method):
    model = mfop.fit_physics(equation, method=method, steps=20)
    rng = np.random.default_rng(0)
    inputs = equation.sample(2, rng).round(3)
    lower, upper = np.transpose(list(equation.domain.values()))
    points = rng.uniform(lower, upper, (5, len(lower))).round(3)
    axes = {axis: np.linspace(*bounds, 3) for axis, bounds in equation.domain.items()}
    keywords = {"equation": equation} if vars(equation) else {}
    calls = [
        record_call(model, "predict", inputs, axes=axes),
        record_call(model, "predict", inputs, points=points),
        record_call(model, "residual", inputs, points=points, **keywords),
    ]
    write_fixture(f"physics_{name}", model, calls, NETWORK_TOLERANCE)


def create_narrow_recipe(method):
    head = (8, 8) if method in ("modulated", "multistep") else ()
    layout = equation_recipe.Layout(method, (8, 8), (8, 8), head)
    return replace(equation_recipe.METHODS[method], layout=layout)


def create_physics_fixtures():
    equations = mfop.equations
    modulated = create_narrow_recipe("modulated")
    create_physics("default_advection", equations.Advection(), "modulated")
    create_physics("modulated_euler", equations.Euler(), modulated)
    create_physics("deeponet_advection", equations.Advection(), create_narrow_recipe("deeponet"))
    create_physics("multistep_euler", equations.Euler(), create_narrow_recipe("multistep"))
    create_physics("gated_euler", equations.Euler(), create_narrow_recipe("gated"))
    create_physics("modulated_eikonal", equations.Eikonal(), modulated)
    create_physics("user_equation", Decay(), modulated)
    create_physics("equation_with_attributes", Conduction(conductivity=2.5), modulated)


def write_table_fixture(name, model, x, notes=None):
    """Record predictions at training rows, and at midpoints of pairs of them."""
    calls = []
    for rows in x[:4], (x[:4] + x[-4:]) / 2:
        calls.append(record_call(model, "predict", rows))
        if model.kind == "table":
            calls.append(record_call(model, "predict", rows, return_std=True))
    tolerance = ILL_CONDITIONED_TOLERANCES.get(name, TABLE_TOLERANCE)
    write_fixture(name, model, calls, tolerance, notes)


def tabulate_sparsely(function, x, rng, *, flat):
    """Keep 30 of a function's 300 extra rows, as the file grows with the square of their count."""
    rows, values = tabulate(function, x, rng, flat=flat)
    return rows[: len(x) + 30], values[: len(x) + 30]


def get_processes(model):
    return [process for _, process in model.outputs[0]]


def create_curves(seed):
    """Four radii at each of five intensities, with an error that each curve's rows share."""
    rng = np.random.default_rng(seed)
    radius = np.tile(np.linspace(0.06, 0.15, 4), 5)
    intensity = np.repeat([0.5, 1, 2, 3, 4], 4)
    curve_factor = np.repeat(1 + 0.05 * rng.normal(size=5), 4)
    noise = 0.005 * rng.normal(size=20)
    velocity = (0.4 + intensity**0.7) * (1 + 3 * radius) * curve_factor + noise
    return np.c_[radius, intensity], velocity


def fit_with_trend(*, first_member_uses_low, first_seed=0, output_shape=(-1,)):
    """Find a fit in which some members use the low-fidelity process and others do not."""
    for seed in range(first_seed, first_seed + 50):
        x, y = create_curves(seed)
        y = y.reshape(output_shape)
        model = mfop.fit_table((x, y), trends.linear_in_radius(x, y))
        uses_low = [process.low is not None for process in get_processes(model)]
        if len(set(uses_low)) == 2 and uses_low[0] == first_member_uses_low:
            return model, x, y
    raise RuntimeError(f"no seed gives first_member_uses_low={first_member_uses_low}")


def create_table_fixtures():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 2, (10, 2))
    x_low = rng.uniform(1, 2, (20, 2))
    noise = 0.03 * rng.normal(size=10)

    def compute_low(rows):
        return np.sin(5 * rows[:, 0]) * rows[:, 1]

    y = 2 * compute_low(x) + 0.3 * x[:, 1] + noise
    low = (x_low, compute_low(x_low))
    write_table_fixture("table_no_low", mfop.fit_table((x, y)), x)
    write_table_fixture("table_low_table", mfop.fit_table((x, y), low), x)
    write_table_fixture("table_low_function", mfop.fit_table((x, y), compute_low), x)

    model = mfop.fit_table((x, compute_low(x) ** 2 - 1 + noise), low)
    assert any(process.nonlinear for process in get_processes(model))
    write_table_fixture("table_nonlinear_low", model, x)

    outputs = np.c_[y, x.sum(1) + noise]
    low_outputs = (x_low, np.c_[low[1], x_low.sum(1)])
    write_table_fixture("table_two_outputs", mfop.fit_table((x, outputs), low_outputs), x)

    padded = np.insert(x, 1, 7.0, axis=1)
    write_table_fixture("table_constant_column", mfop.fit_table((padded, y)), padded)

    model = mfop.fit_table((x, np.exp(4 * x[:, 0] - 3 * x[:, 1] + noise)))
    assert get_processes(model)[0].link.unit
    write_table_fixture("table_logarithmic_link", model, x)

    curve_x, curve_y = create_curves(0)
    model = mfop.fit_table((curve_x, curve_y))
    assert get_processes(model)[0].sweeps
    write_table_fixture("table_curves", model, curve_x)

    # The released limits (1,500 rows and 500 inducing points) give 4 MB for each member.
    with patch.multiple(kriging, EXACT_ROWS=15, INDUCING_ROWS=8):
        model = mfop.fit_table((x_low, low[1] + 0.03 * rng.normal(size=20)))
    assert get_processes(model)[0].shrink.size
    write_table_fixture("table_inducing_points", model, x_low)

    model, curve_x, _ = fit_with_trend(first_member_uses_low=True)
    write_table_fixture("table_trend", model, curve_x)
    model, _, _ = fit_with_trend(first_member_uses_low=False)
    model.save(OUTPUT_DIRECTORY / "unrecoverable_table_trend.mfop")

    model = mfop.fit_table((x, y), method="mufinn", steps=30)
    write_table_fixture("mufinn_no_low", model, x)
    model = mfop.fit_table((x, outputs), low_outputs, method="mufinn", steps=30)
    write_table_fixture("mufinn_low_table", model, x)


def create_notebook_fixtures():
    """Save with the `notes` that the notebooks your_table, your_traces and your_fields write."""
    model, x, y = fit_with_trend(first_member_uses_low=True, first_seed=50, output_shape=(-1, 1))
    outputs = ["velocity (m/s)"]
    fold_index = fold_numbers(x[:, 1], 8)
    predictions, std = cross_validate(x, y, fold_index, trends.linear_in_radius, steps=5)
    errors = error_table(outputs, y, predictions, std).to_dict("list")
    notes = {
        "chapter": "your_table",
        "inputs": ["radius (m)", "intensity (m/s)"],
        "outputs": outputs,
        "limits": limits(x),
        "errors": errors,
    }
    write_table_fixture("notebook_your_table", model, x, notes)
    notes = {"chapter": "your_traces", "limits": limits(x), "errors": errors}
    write_table_fixture("notebook_your_traces", model, x, notes)

    fields = create_grid_fields(10, {"y": 4, "x": 6})
    test, train, _ = split_fields(fields, None, [0, 1], 0)
    methods = {
        "fit_operator": mfop.fit_operator(train, steps=10),
        "Interpolation": Baseline(train),
        "Nearest case": Baseline(train, rule="nearest"),
    }
    errors = []
    for name, method in methods.items():
        scores = field_errors(method.predict(test.inputs, axes=test.axes), test)
        row = {
            "Method": name,
            "RMS error": scores["mse"] ** 0.5,
            "Relative L2 (%)": 100 * scores["relative_l2"],
            "Held-out cases": len(test),
        }
        errors.append(row)
    notes = {
        "chapter": "your_fields",
        "inputs": "wind,diffusivity",
        "values": "concentration",
        "limits": limits(fields.inputs),
        "box": extent(fields.layout)[1].tolist(),
        "errors": errors,
    }
    with patch.object(network_fit, "ModulatedNetwork", create_narrow_network):
        model = mfop.fit_operator(fields, steps=10)
    write_field_fixture("notebook_your_fields", model, fields, notes)


def create_record_fixtures():
    results = OUTPUT_DIRECTORY / "records"
    study.record(
        [study.Row("decay", DecayExperiment(steps=8), seeds=1)],
        "reference",
        results=results,
        jobs=1,
    )
    for name in COMMITTED_RECORDS:
        shutil.copy(RELEASED_ROOT / "book/results/reference" / name, results / "reference")


def create_fixtures():
    command = ["git", "rev-parse", "HEAD"]
    commit = subprocess.check_output(command, cwd=RELEASED_ROOT, text=True)
    if not commit.startswith(RELEASED_COMMIT) or RELEASED_ROOT in OUTPUT_DIRECTORY.parents:
        raise SystemExit(f"expected mfop from a worktree at {RELEASED_COMMIT}, got {mfop.__file__}")
    create_blend_fixtures()
    create_surrogate_fixtures()
    create_physics_fixtures()
    with patch("mfop.models.table.tabulate", tabulate_sparsely):
        create_table_fixtures()
        create_notebook_fixtures()
    create_record_fixtures()


if __name__ == "__main__":
    create_fixtures()
