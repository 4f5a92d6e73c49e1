"""The size of each package, and what importing mfop loads and changes.

`make lint` checks the direction of imports, with the contracts in pyproject.toml.
"""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import mfop

ROOT = Path(__file__).parents[1]
MODULE_PATHS = [
    path.relative_to(ROOT) for path in sorted(ROOT.glob("mfop/**/*.py")) if path.stem != "__init__"
]
MAX_MODULE_COUNT = 16
CHECK_GLOBAL_STATE = """
import importlib, os, pathlib, random, sys
import numpy as np, torch

def get_global_state():
    return {
        "torch seed": torch.get_rng_state().tolist(),
        "threads": torch.get_num_threads(),
        "dtype": torch.get_default_dtype(),
        "device": torch.get_default_device(),
        "grad": torch.is_grad_enabled(),
        "precision": torch.get_float32_matmul_precision(),
        "deterministic": torch.are_deterministic_algorithms_enabled(),
        "denormals": bool(torch.tensor(1e-40) * 1 > 0),
        "numpy seed": np.random.get_state()[1].tolist(),
        "numpy errors": np.geterr(),
        "python seed": random.getstate(),
        # Torch's optimisers and OpenMP set variables of their own.
        "environment": [v for v in os.environ.items() if not v[0].startswith(("KMP_", "TORCH"))],
    }

before = get_global_state()
{action}
after = get_global_state()
changed = [name for name in before if before[name] != after[name]]
assert not changed, f"global state changed: {changed}"
extras = {"IPython", "ipykernel", "nbformat", "papermill", "myst_nb", "sphinx", "matplotlib"}
assert not extras & set(sys.modules), f"loaded: {extras & set(sys.modules)}"
"""


def run_python(code):
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def check_global_state(action):
    run_python(CHECK_GLOBAL_STATE.replace("{action}", action))


def test_no_package_has_more_than_sixteen_modules():
    module_counts = Counter(path.parent for path in MODULE_PATHS)
    package, module_count = module_counts.most_common(1)[0]
    assert module_count <= MAX_MODULE_COUNT, package


def test_documented_names_are_attributes_after_a_bare_import():
    released_api = json.loads((ROOT / "tests/compatibility/released_api.json").read_text("utf-8"))
    library_names = [name for name in released_api if name.split(".")[1] not in ("cli", "study")]
    run_python(f"""
import sys
import mfop

assert "torch" not in sys.modules
assert set(mfop.__all__) <= set(dir(mfop))
# A nested path comes first, because the first access does all the importing.
mfop.models.blend.Blend
{"; ".join(library_names)}
assert "mfop.study" not in sys.modules
assert "mfop.papers" not in sys.modules
assert "sklearn" not in sys.modules
mfop.study.Row
from mfop import *
""")


def test_an_unknown_attribute_raises_attribute_error():
    with pytest.raises(AttributeError, match="fit_tables"):
        _ = mfop.fit_tables


@pytest.mark.parametrize(
    ("arguments", "exit_status", "message"),
    [
        ("--help", 0, "usage: mfop"),
        ("--version", 0, f"mfop {mfop.__version__}"),
        ("record --help", 0, "--scheduler"),
        ("", 2, "required: COMMAND"),
        ("book --profile huge", 2, "invalid choice: 'huge'"),
        ("verify --sample -1", 2, "expected an integer of at least 0, got '-1'"),
        ("record flows", 1, "Unknown paper 'flows'"),
        ("run advektion", 1, "Unknown chapter 'advektion'"),
    ],
)
def test_help_and_usage_errors_do_not_import_torch(tmp_path, arguments, exit_status, message):
    command = [sys.executable, "-X", "importtime", "-m", "mfop", *arguments.split()]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == exit_status
    assert message in result.stdout + result.stderr
    imported_names = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "mfop.cli" in imported_names
    assert "torch" not in imported_names


def test_importing_changes_no_global_state_and_loads_no_jupyter_or_plotting():
    module_names = []
    for path in MODULE_PATHS:
        needs_extra = path.parts[1] in ("plots", "reports", "book") or path.stem == "chemistry"
        if not needs_extra:
            module_names.append(".".join(path.with_suffix("").parts))
    check_global_state(f"for name in {module_names}: importlib.import_module(name)")


def test_fitting_changes_no_global_state_and_loads_no_jupyter_or_plotting():
    check_global_state("""
import mfop
x = np.linspace(0, 1, 6)
fields = mfop.Fields(x[:, None], np.outer(x, x), axes={"x": x})
mfop.fit_operator(fields, steps=2).predict(x[:, None], axes=fields.axes)
mfop.fit_physics(mfop.equations.Advection(), steps=2)
mfop.fit_table((x, x**2)).predict(x)
mfop.flow.evolve(np.outer(x, x).repeat(2, 0).repeat(2, 1), [0.1])
""")
