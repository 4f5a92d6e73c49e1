"""Each report predicts with a model that the released version saved."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mfop

RELEASED_MODELS = Path(__file__).parents[1] / "compatibility" / "format1"


@pytest.mark.parametrize(
    ("chapter", "queries"),
    [
        ("table", "radius (m),intensity (m/s)\n0.1,2\n0.1,1e3\n"),
        ("traces", "radius,intensity\n0.1,2\n0.1,1e3\n"),
    ],
)
def test_a_table_model_that_the_release_saved_predicts_and_flags(run_report, chapter, queries):
    Path("new.csv").write_text(queries)
    path = RELEASED_MODELS / f"notebook_your_{chapter}.mfop"
    run_report(chapter, model=str(path), predict="new.csv")
    predicted = pd.read_csv("out/predictions.csv").fillna("")
    assert predicted.iat[0, 2] == pytest.approx(mfop.load(path).predict([[0.1, 2]]).item())
    assert "intensity" in predicted.outside_training_range[1]
    assert "fit_table" in pd.read_csv("out/errors.csv").Method.tolist()


def test_a_field_model_that_the_release_saved_predicts_on_a_new_file(run_report):
    path = RELEASED_MODELS / "notebook_your_fields.mfop"
    model = mfop.load(path)
    inputs = np.array(model.notes["limits"])
    lower, upper = model.notes["box"]
    axes = {
        "y": np.linspace(max(lower), min(upper), 3),
        "x": np.linspace(max(lower), min(upper), 5),
    }
    wind, diffusivity = inputs.T
    np.savez(
        "high.npz", wind=wind, diffusivity=diffusivity, concentration=np.ones((2, 3, 5)), **axes
    )
    run_report("fields", model=str(path), high="high.npz")
    written = np.load("out/predictions.npz")
    np.testing.assert_allclose(written["concentration"], model.predict(inputs, axes=axes))
    assert written["outside_training_range"].tolist() == ["", ""]
