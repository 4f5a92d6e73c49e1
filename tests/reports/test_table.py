"""The `your_table` report."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mfop

UNUSUAL_NAME = "=<b>$\\x{$ *a*"  # a formula, HTML, broken mathtext and Markdown


def test_a_table_is_fitted_saved_and_used_again(run_report, assert_refused):
    x = np.linspace(1, 2, 8)
    table = pd.DataFrame({"x": x, UNUSUAL_NAME: 3 * x + 1, "batch": list("abababab")})
    table.to_csv("t.csv", sep=";", decimal=",")
    pd.DataFrame({"x": x + 0.01, UNUSUAL_NAME: x}).to_csv("low.csv")
    pd.DataFrame({"x": 1000 * x, UNUSUAL_NAME: x}).to_csv("mm.csv")
    Path("new.csv").write_text("X\n1.5\n2.0\n2.5\n")
    parameters = {"table": "t.csv", "inputs": "x", "outputs": UNUSUAL_NAME, "hold_out_by": "batch"}
    assert_refused("table", "same units", **parameters, low="mm.csv")
    assert_refused("table", "own rows", **parameters, low="t.csv")
    assert_refused("table", "takes .2. inputs", **parameters, trend="linear_in_radius")
    assert_refused("table", "distinct columns", **parameters | {"outputs": "X"})
    run_report("table", **parameters, low="low.csv", predict="new.csv")
    predicted = pd.read_csv("out/predictions.csv").fillna("")
    np.testing.assert_allclose(predicted[f"'{UNUSUAL_NAME} predicted"][:2], [5.5, 7], rtol=0.01)
    assert predicted.outside_training_range.tolist() == ["", "", "x"]
    saved = mfop.load("out/model.mfop")
    np.testing.assert_allclose(
        saved.predict(table[["batch", "x"]])[:, 0], table[UNUSUAL_NAME], rtol=1e-3
    )
    assert_refused("table", "nothing is overwritten", **parameters)

    again = {"model": "out/model.mfop", "predict": "new.csv", "results": "again"}
    run_report("table", **again)
    assert Path("again/predictions.csv").read_bytes() == Path("out/predictions.csv").read_bytes()
    Path("out/model.mfop").write_bytes(Path("out/model.mfop").read_bytes()[:-1] + b"\x07")
    assert_refused("table", "damaged", **again | {"results": "third"})


def test_a_rounded_copy_of_a_row_is_held_out_with_it(run_report):
    rows = np.random.default_rng(0).uniform(1, 2, (9, 3))
    pd.DataFrame(np.vstack([rows, rows.round(3)]), columns=list("abz")).to_csv("t.csv", index=False)
    run_report("table", table="t.csv", inputs="a,b", outputs="z", folds=3)
    folds = pd.read_csv("out/held_out.csv").fold.tolist()
    assert folds[:9] == folds[9:]
    assert set(folds) == {1, 2, 3}


ALLOY_OFFSETS = {"Steel": 0.0, UNUSUAL_NAME: 2.0}


def create_rows(row_count, seed):
    """Synthetic wear, which is linear in the load and does not depend on the speed."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.uniform(1, 2, (row_count, 2)).round(3), columns=["load", "speed"])
    table["alloy"] = np.resize(list(ALLOY_OFFSETS), row_count)
    table["wear"] = 3 * table.load + table.alloy.map(ALLOY_OFFSETS)
    return table.assign(heat=table.speed**2)


def test_categories_levels_noise_and_missing_outputs_in_a_workbook(run_report):
    table = create_rows(10, 0).assign(sd=0.01)
    table.loc[0, ["wear", "sd"]] = table.wear[0] + 5, 10
    table.loc[2, "alloy"] = "steel "
    table.loc[[3, 4], "heat"] = np.nan
    table.loc[9, ["wear", "heat"]] = np.nan
    with pd.ExcelWriter("low.xlsx") as book:
        for seed, (name, factor) in enumerate([("Coarse", 0.5), ("Fine", 0.9)], 1):
            low = create_rows(14, seed)
            low = low.assign(wear=factor * low.wear, heat="n/a", alloy="'" + low.alloy)
            low.to_excel(book, sheet_name=name, index=False)
    # A cell that starts with "=" would be saved as a formula.
    table.assign(alloy=table.alloy.replace(UNUSUAL_NAME, f"'{UNUSUAL_NAME}")).to_excel("runs.xlsx")
    run_report(
        "table",
        table="runs.xlsx",
        inputs="load,speed,alloy",
        outputs="wear,heat",
        noise="sd,sd",
        low="low.xlsx#Coarse,low.xlsx#Fine",
        costs="1,2,100",
        folds=2,
        run_count=3,
    )
    predicted = pd.read_csv("out/predictions.csv")
    np.testing.assert_allclose(predicted["wear predicted"], create_rows(10, 0).wear, rtol=0.03)
    assert (predicted["wear noise-free std"] < predicted["wear std"]).all()
    assert set(predicted.alloy) == {"Steel", f"'{UNUSUAL_NAME}"}
    errors = pd.read_csv("out/errors.csv").set_index(["Output", "Method"])
    assert errors.Rows["wear", "fit_table"] == 9
    assert errors.Rows["heat", "fit_table"] == 7
    assert ("heat", "Low fidelity alone") not in errors.index
    indices = pd.read_csv("out/sobol_indices.csv").set_index(["output", "input"]).total_order
    assert indices["wear", "speed"] < 0.02 < 0.3 < indices["wear", "alloy"]
    assert indices["heat", "speed"] > 0.9
    runs = pd.read_csv("out/next_runs.csv")
    assert len(runs) == 3
    assert set(runs.fidelity) <= {"low 1", "low 2", "high"}

    run_report("table", model="out/model.mfop", candidates="out/next_runs.csv", results="again")
    again = pd.read_csv("again/next_runs.csv")
    assert sorted(again.load) == sorted(runs.load)


def test_the_next_run_is_where_there_are_no_rows(run_report):
    x = np.r_[np.linspace(0, 1, 6), 4]
    pd.DataFrame({"x": x, "y": np.sin(2 * x)}).to_csv("t.csv", index=False)
    Path("options.csv").write_text("x\n0.1\n2.6\n0.9\n")
    parameters = {"candidates": "options.csv", "run_count": 1, "folds": 2}
    run_report("table", table="t.csv", inputs="x", outputs="y", **parameters)
    assert pd.read_csv("out/next_runs.csv").x.tolist() == [2.6]


def test_three_rows_are_fitted_without_a_cross_validated_error(run_report, capsys):
    x = np.linspace(0, 1, 15)
    pd.DataFrame({"x": x, "y": np.sin(5 * x)}).to_csv("low.csv", index=False)
    pd.DataFrame({"x": x, "y": 2 * np.sin(5 * x)})[::7].to_csv("t.csv", index=False)
    run_report("table", table="t.csv", inputs="x", outputs="y", low="low.csv", predict="low.csv")
    assert "no error could be measured" in capsys.readouterr().out
    predicted = pd.read_csv("out/predictions.csv")["y predicted"]
    np.testing.assert_allclose(predicted, 2 * np.sin(5 * x), atol=0.5)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"inputs": "x,grade"}, "got 'Ti64'.*-p categories"),
        ({"inputs": "x,share"}, "got '5%'"),
        ({"categories": "y"}, "expected categories among"),
        ({"predict": "new.csv"}, r"categories \['A', 'B'\] under 'rig' in line 3.*'C'"),
        ({"candidates": "mm.csv"}, "'x' is in mm in mm.csv, but in m"),
        ({"noise": "sd"}, "standard deviation of zero or more under 'sd' in line 4"),
        ({"noise": "sd,sd"}, "a noise column for each of 1 outputs"),
        ({"outputs": "sparse"}, "3 values or more under 'sparse'"),
        ({"costs": "1,5"}, "one cost above zero for each"),
        ({"costs": "cheap"}, "costs such as"),
        ({"run_count": -1}, "run_count"),
        ({"trend": "linear_in_radius"}, "numeric inputs"),
    ],
)
def test_an_invalid_option_is_refused_before_any_fit(assert_refused, overrides, message):
    Path("t.csv").write_text(
        "x,rig,grade,share,y,sd,sparse\nm,,,,N,N,\n1,A,6061,5%,2,0.1,1\n2,B,Ti64,6%,3,,\n"
        "4,A,6061,7%,6,0.1,2\n5,B,7075,8%,4,0.1,\n"
    )
    Path("new.csv").write_text("x,rig\n1,a\n2,C\n")
    Path("mm.csv").write_text("x,rig\nmm,\n1,A\n")
    parameters = {"table": "t.csv", "inputs": "x,rig", "outputs": "y"}
    assert_refused("table", message, **parameters | overrides)


def test_all_inputs_may_be_categories_and_one_may_be_held_out(run_report):
    rows = [
        f"{rig},{fuel},{effect + offset}"
        for rig, effect in [("1", 0), ("2.0", 5), ("3", 1)]
        for fuel, offset in [("CH4", 1), ("H2", 3), ("NH3", 0.5)]
    ]
    Path("t.csv").write_text("\n".join(["rig,fuel,y", *rows]))
    Path("new.csv").write_text("rig,fuel\n2,h2\n")
    parameters = {"categories": "rig", "hold_out_by": "rig", "predict": "new.csv"}
    run_report("table", table="t.csv", inputs="rig,fuel", outputs="y", **parameters)
    assert pd.read_csv("out/predictions.csv").iat[0, 2] == pytest.approx(8, rel=0.05)
    assert pd.read_csv("out/held_out.csv").outside_training_range[3] == "rig=2"
