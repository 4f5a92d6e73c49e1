"""The synthetic campaign, against the physical limits of a closed vessel and against Cantera."""

import numpy as np
import pytest

from mfop.papers.flame import campaign, chemistry
from mfop.papers.flame.experiments import compute_wrinkling


@pytest.mark.parametrize("case", ["I", "IV", "VI"])
def test_an_explosion_satisfies_the_limits_at_ignition_and_at_the_wall(case):
    (mixture,) = campaign.get_mixtures(case)
    quiescent = campaign.simulate_explosion(mixture, 0.0)
    turbulent = campaign.simulate_explosion(mixture, 2.0)
    front_speed = np.gradient(quiescent.radius, quiescent.time)
    assert front_speed[5] == pytest.approx(mixture.expansion * quiescent.velocity[5], rel=0.01)
    # The gas is at rest at the wall.
    assert front_speed[-1] == pytest.approx(quiescent.velocity[-1], rel=0.02)
    assert quiescent.pressure[-1] == pytest.approx(1e5 * mixture.peak_bar)
    assert quiescent.radius[-1] == pytest.approx(campaign.VESSEL_RADIUS)
    assert (turbulent.time < quiescent.time).all()
    assert (compute_wrinkling(np.column_stack([quiescent.area, quiescent.radius])) >= 1).all()


def compute_growth_exponent(case):
    """n in r ~ t^n, between radii of 20 and 60 mm in quiescent gas."""
    (mixture,) = campaign.get_mixtures(case)
    flame = campaign.simulate_explosion(mixture, 0.0)
    start_time, end_time = np.interp([0.02, 0.06], flame.radius, flame.time)
    return np.log(3) / np.log(end_time / start_time)


def test_lean_hydrogen_accelerates_and_methane_does_not():
    assert compute_growth_exponent("I") == pytest.approx(1, abs=0.02)
    assert 1.05 < compute_growth_exponent("VI") < 4 / 3


def test_the_committed_mixture_table_matches_cantera():
    row = campaign.get_mixtures("VII")[0]
    condition = chemistry.Condition(row.case, row.fuel, row.ratio, row.temperature, row.bar)
    assert chemistry.CONDITIONS[row.Index] == condition
    properties = chemistry.compute_laminar_properties(condition)
    expected = {name: getattr(row, name) for name in properties}
    assert properties == pytest.approx(expected, rel=0.02)


def test_writing_the_committed_properties_reproduces_the_table(tmp_path, monkeypatch):
    expected_text = chemistry.MIXTURES_PATH.read_text()
    cases = {condition.case for condition in chemistry.CONDITIONS}
    properties = {}
    for condition, row in zip(chemistry.CONDITIONS, campaign.get_mixtures(*cases), strict=True):
        property_names = [name for name in row._fields[1:] if name not in condition._fields]
        properties[condition] = {name: getattr(row, name) for name in property_names}
    monkeypatch.setattr(chemistry, "compute_laminar_properties", properties.get)
    monkeypatch.setattr(chemistry, "MIXTURES_PATH", tmp_path / "mixtures.csv")
    chemistry.write_mixtures()
    assert chemistry.MIXTURES_PATH.read_text() == expected_text
