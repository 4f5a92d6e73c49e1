"""The `your_traces` report."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mfop.papers.flame import campaign
from mfop.plots import tables


@pytest.fixture
def shot(run_report):
    """A trace that obeys Eq. 12, as gauge kPa against ms, and the flame that made it."""
    (mixture,) = campaign.get_mixtures("V")
    ratio = mixture.peak_bar / mixture.bar
    flame = campaign.simulate_explosion(
        mixture._replace(expansion=1 + (ratio - 1) / mixture.gamma), 2.0
    )
    time, pressure = campaign.simulate_transducer(
        flame.time, flame.pressure, np.random.default_rng(0)
    )
    kilopascals = pressure / 1e3
    columns = {"gauge": kilopascals - 101.325, "absolute": kilopascals}
    trace = pd.DataFrame(
        {"time": 1e3 * time, "rise": kilopascals - 100 * mixture.bar + 7} | columns
    )
    renamed = {"p (bar)": trace.gauge, "p1": trace.gauge, "p2": trace.absolute}
    trace.assign(**renamed).to_csv("shot.csv")
    trace.assign(gauge=trace.gauge.clip(upper=0.6 * trace.gauge.max())).to_csv("saturated.csv")
    trace[time > np.interp(1.02e5 * mixture.bar, flame.pressure, flame.time)].to_csv("ignited.csv")
    trace[time < 0.9 * flame.time[-1]].to_csv("cut.csv")
    trace[time > np.interp(1.06e5 * mixture.bar, flame.pressure, flame.time)].to_csv("late.csv")
    parameters = {
        "trace": "shot.csv",
        "time_unit": "ms",
        "pressure_unit": "kPa",
        "gamma": mixture.gamma,
    }
    parameters |= {"vessel_radius": campaign.VESSEL_RADIUS, "initial_bar": mixture.bar}
    return parameters | {"pressure": "gauge", "reference": "gauge"}, flame


@pytest.mark.parametrize(
    ("reference", "overrides"),
    [
        ("gauge", {}),
        ("absolute", {}),
        ("rise", {}),
        ("gauge", {"trace": "late.csv", "trimmed": True}),
    ],
)
def test_each_zero_of_pressure_gives_the_true_velocity(run_report, shot, reference, overrides):
    parameters, flame = shot
    run_report("traces", **parameters | {"pressure": reference, "reference": reference} | overrides)
    _, radius, velocity = pd.read_csv("out/velocities.csv").to_numpy().T
    truth = np.interp(radius.astype(float), flame.radius, flame.velocity)
    np.testing.assert_allclose(velocity.astype(float), truth, rtol=0.02)


def test_the_fit_to_many_traces_is_saved_and_used_again(run_report, assert_refused):
    run_report("traces")
    measured = pd.read_csv("out/velocities.csv").query("intensity == 2").iloc[50]
    Path("new.csv").write_text(f"Radius,Intensity\n{measured['radius (m)']},2\n0.1,9\n")
    run_report("traces", model="out/model.mfop", predict="new.csv", results="again")
    predicted = pd.read_csv("again/predictions.csv").fillna("")
    assert predicted.iat[0, 2] == pytest.approx(measured["velocity (m/s)"], rel=0.01)
    assert predicted.outside_training_range.tolist() == ["", "intensity"]
    again = {"model": "out/model.mfop", "predict": "new.csv", "results": "third"}
    assert_refused("table", "a model that your_table saved", **again)


def test_a_wrong_zero_or_unit_is_caught(assert_refused, shot):
    for overrides, message in [
        ({"reference": "absolute"}, "set reference to gauge"),
        ({"pressure": "absolute"}, "set reference to absolute"),
        ({"pressure": "p1", "reference": "absolute"}, "check pressure_unit, reference"),
        ({"pressure": "p2"}, "check pressure_unit, reference"),
        ({"pressure_unit": "Pa"}, "check pressure_unit"),
        ({"pressure_unit": "psi"}, "check pressure_unit"),
        ({"pressure": "p (bar)"}, "the column is named"),
        ({"time_unit": "s"}, "check time_unit"),
        ({"time_unit": "us"}, "check time_unit"),
        ({"vessel_radius": 19.3}, "in metres"),
        ({"reference": ""}, "set each of"),
        ({"trace": "late.csv"}, "trimmed"),
        ({"trace": "ignited.csv"}, "give initial_bar with -p trimmed true"),
        ({"trace": "cut.csv"}, "still rises; give peak_bar"),
        ({"trace": "saturated.csv"}, "saturates; give peak_bar"),
    ]:
        assert_refused("traces", message, **shot[0] | overrides)


@pytest.mark.parametrize("trace", ["shot.csv", "saturated.csv", "cut.csv", "late.csv"])
def test_the_table_shows_the_pressures_that_were_used(run_report, shot, monkeypatch, trace):
    parameters, flame = shot
    initial_bar, peak_bar = flame.pressure[[0, -1]] / 1e5
    if trace == "late.csv":
        parameters["trimmed"] = True
    elif trace != "shot.csv":
        parameters["peak_bar"] = peak_bar
    shown_tables = []
    monkeypatch.setattr(tables, "format_table", shown_tables.append)
    run_report("traces", **parameters | {"trace": trace})
    (row,) = shown_tables[0].to_dict("records")
    assert row["Initial (bar abs)"] == pytest.approx(initial_bar, rel=1e-3)
    assert row["Peak (bar abs)"] == pytest.approx(peak_bar, rel=5e-3)
    _, radius, velocity = pd.read_csv("out/velocities.csv").to_numpy().T
    expected = np.interp(radius.astype(float), flame.radius, flame.velocity)
    np.testing.assert_allclose(velocity.astype(float), expected, rtol=0.02)
