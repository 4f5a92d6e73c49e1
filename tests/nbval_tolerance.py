"""A pytest plugin that makes nbval compare glued values, and numbers within a tolerance."""

import ast
import math

from nbval.plugin import IPyNbCell

# Tight enough to catch a 2% move, loose enough for short float32 runs on another CPU.
TOLERANCE = 0.01
GLUE_MIME_TYPE = "application/papermill.record/text/plain"


def get_glued_values(outputs):
    """Return the values that a cell's outputs glue, by name."""
    texts = {
        output["metadata"]["scrapbook"]["name"]: output["data"][GLUE_MIME_TYPE]
        for output in outputs
        if GLUE_MIME_TYPE in output.get("data", {})
    }
    non_finite_names = [name for name, text in texts.items() if text in ("nan", "inf", "-inf")]
    assert not non_finite_names, f"These results are not finite: {non_finite_names}"
    return {name: ast.literal_eval(text) for name, text in texts.items()}


def create_glue_outputs(values):
    """Return the outputs of a cell that glues `values`."""
    return [
        {
            "output_type": "display_data",
            "data": {GLUE_MIME_TYPE: repr(value)},
            "metadata": {"scrapbook": {"name": name}},
        }
        for name, value in values.items()
    ]


def is_close(actual, expected):
    if isinstance(actual, float) and isinstance(expected, float):
        return math.isclose(actual, expected, rel_tol=TOLERANCE)
    return actual == expected


def compare_outputs(cell, actual_outputs, expected_outputs):
    expected = get_glued_values(expected_outputs)
    actual = {}
    if "result" in cell.cell.metadata.get("tags", []):
        actual = get_glued_values(actual_outputs)

    errors = []
    for name in expected | actual:
        if not is_close(actual.get(name), expected.get(name)):
            errors.append(f"{name}: expected {expected.get(name)!r}, got {actual.get(name)!r}")
    for output in actual_outputs:
        if output.get("name") == "stderr":
            errors.append(f"The page would show a warning: {output['text']}")
    cell.comparison_traceback = errors
    return not errors


def pytest_configure():
    IPyNbCell.compare_outputs = compare_outputs
