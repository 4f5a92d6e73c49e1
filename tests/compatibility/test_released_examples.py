"""The examples and the documented names of mfop 0.1.0 (commit ba262a4) still work.

`released_examples/PAGE.txt` holds that page's Python blocks verbatim, separated by `# %%` lines.
`released_api.json` maps each documented name to its parameters, or to null if none are documented.
Neither follows the current manual: they stand for programs that users have already written.
"""

import inspect
import json
import pkgutil
from pathlib import Path

import numpy as np
import pytest

import mfop

TEST_DIRECTORY = Path(__file__).parent
RELEASED_API = json.loads((TEST_DIRECTORY / "released_api.json").read_text("utf-8"))
SHORT_FIT = {"seconds=60": "steps=4"}
SMALL_FLOW = {
    "(20, 2)), resolution=64": "(20, 2)), resolution=16, snapshots=5",
    "(100, 2)), resolution=32": "(24, 2)), resolution=8, snapshots=5",
}
FIELD_SHAPE = (1, 5, 16, 16)


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_examples(page, substitutions):
    """The page's code blocks, after `substitutions` have reduced their budgets."""
    source = (TEST_DIRECTORY / "released_examples" / f"{page}.txt").read_text("utf-8")
    for original, replacement in substitutions.items():
        assert original in source
        source = source.replace(original, replacement)
    return source.split("# %%\n")


def assert_finite(array, shape):
    assert array.shape == shape
    assert np.isfinite(array).all()


def test_readme_example_runs():
    (example,) = read_examples("readme", SHORT_FIT | SMALL_FLOW)
    namespace = {}
    exec(example, namespace)
    assert_finite(namespace["field"], FIELD_SHAPE)
    assert_finite(namespace["mean"], (1,))
    assert_finite(namespace["std"], (1,))
    np.testing.assert_allclose(namespace["model"].predict([[0.5]]), namespace["mean"])


def test_operators_examples_run():
    substitutions = SHORT_FIT | SMALL_FLOW | {"steps=2000": "steps=2"}
    fit, hold_out, export, paper_method = read_examples("operators", substitutions)
    printed = []
    namespace = {"print": printed.append}

    exec(fit, namespace)
    prediction = namespace["field"]
    assert_finite(prediction, FIELD_SHAPE)

    exec(hold_out, namespace)
    _, model_errors, baseline_errors = printed
    for errors in model_errors, baseline_errors:
        assert np.isfinite(errors["mse"])
        assert np.isfinite(errors["relative_l2"])

    exec(export, namespace)
    exported_prediction = namespace["field"].detach().numpy()
    assert_finite(exported_prediction, FIELD_SHAPE)
    tolerance = 1e-4 * np.abs(prediction).max()
    np.testing.assert_allclose(exported_prediction, prediction, rtol=0, atol=tolerance)

    exec(paper_method, namespace)
    prediction = namespace["model"].predict([[1.5, 2.5]], axes=namespace["high"].axes)
    assert_finite(prediction, FIELD_SHAPE)


def test_physics_example_runs():
    (example,) = read_examples("physics", SHORT_FIT)
    rng = np.random.default_rng(0)
    inputs = mfop.equations.Advection().sample(3, rng)
    points = rng.uniform(size=(7, 2))
    namespace = {"mfop": mfop, "inputs": inputs, "points": points}
    exec(example, namespace)
    assert_finite(namespace["model"].predict(inputs, points=points), (3, 7))
    assert_finite(namespace["model"].residual(inputs, points=points), (3, 7))


def test_fit_table_example_runs():
    example, _ = read_examples("tables", {"seed=0": "seed=0, steps=5"})
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 2, (8, 2))
    x_low = rng.uniform(1, 2, (20, 2))
    x_new = rng.uniform(1, 2, (3, 2))
    namespace = {
        "mfop": mfop,
        "x": x,
        "y": x.prod(axis=1),
        "x_low": x_low,
        "y_low": 0.9 * x_low.prod(axis=1),
        "x_new": x_new,
    }
    exec(example, namespace)
    assert_finite(namespace["mean"], (3,))
    assert_finite(namespace["std"], (3,))
    np.testing.assert_allclose(mfop.load("burning.model").predict(x_new), namespace["mean"])


def test_burning_velocity_example_runs():
    _, example = read_examples("tables", {})
    time = np.linspace(0, 0.12, 1200)
    burnt_fraction = np.minimum(time / 0.1, 1) ** 3
    pressure = 1e5 * (1 + 7 * burnt_fraction)
    namespace = {"mfop": mfop, "time": time, "pressure": pressure}
    exec(example, namespace)
    assert_finite(namespace["radius"], (100,))
    assert_finite(namespace["velocity"], (100,))


def get_positional_names(signature):
    return [
        name
        for name, parameter in signature.parameters.items()
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD
    ]


@pytest.mark.parametrize("name", RELEASED_API)
def test_documented_name_imports(name):
    assert pkgutil.resolve_name(name) is not None


@pytest.mark.parametrize("name", [name for name in RELEASED_API if RELEASED_API[name]])
def test_documented_name_accepts_released_arguments(name):
    released = RELEASED_API[name]
    signature = inspect.signature(pkgutil.resolve_name(name))
    positional_count = len(released["positional"])
    assert get_positional_names(signature)[:positional_count] == released["positional"]
    assert set(released["keyword_only"]) <= set(signature.parameters)
    # `bind` raises TypeError if a parameter is newly required.
    signature.bind(**dict.fromkeys(released["required"]))
