"""A column's name must agree with the unit and the zero of pressure."""

import numpy as np
import pandas as pd
import pytest

from mfop.flame.traces import PASCALS_PER_UNIT, read_trace

ABSOLUTE_PRESSURE = np.r_[np.full(100, 2e5), np.linspace(2e5, 16e5, 100)]
ZERO_PRESSURES = {"absolute": 0.0, "gauge": 101325.0, "rise": 2e5}


def write_and_read_trace(directory, column, unit, reference):
    """The file's values match `unit` and `reference`, so only its header can be refused."""
    values = (ABSOLUTE_PRESSURE - ZERO_PRESSURES[reference]) / PASCALS_PER_UNIT[unit]
    path = directory / "trace.csv"
    pd.DataFrame({"time": np.arange(200), column: values}).to_csv(path, index=False)
    return read_trace(path, ("time", column), ("ms", unit), reference=reference, initial_bar=2)[1]


@pytest.mark.parametrize(
    ("column", "unit", "allowed_references"),
    [
        ("p (barg)", "bar", ["gauge"]),
        ("Pressure [bar(g)]", "bar", ["gauge"]),
        ("p_bar_g", "bar", ["gauge"]),
        ("psig", "psi", ["gauge"]),
        ("P1 kPaG", "kPa", ["gauge"]),
        ("Druck (barü)", "bar", ["gauge"]),
        ("GaugePressure", "MPa", ["gauge"]),
        ("gage pressure (psi)", "psi", ["gauge"]),
        ("overpressure_bar", "bar", ["gauge", "rise"]),
        ("p_rel", "mbar", ["gauge", "rise"]),
        ("p (bara)", "bar", ["absolute"]),
        ("PSIA", "psi", ["absolute"]),
        ("gauge 2, kPa (a)", "kPa", ["absolute"]),
        ("Absolute pressure (Pa)", "Pa", ["absolute"]),
        ("p_abs", "atm", ["absolute"]),
        ("p (MPa)", "MPa", list(ZERO_PRESSURES)),
        ("p (bar) A", "bar", list(ZERO_PRESSURES)),
        ("barrel pressure, bar avg", "bar", list(ZERO_PRESSURES)),
        ("Pa", "bar", list(ZERO_PRESSURES)),
    ],
)
def test_reference_must_agree_with_the_header(tmp_path, column, unit, allowed_references):
    for reference in ZERO_PRESSURES:
        if reference in allowed_references:
            pressure = write_and_read_trace(tmp_path, column, unit, reference)
            np.testing.assert_allclose(pressure, ABSOLUTE_PRESSURE)
        else:
            with pytest.raises(ValueError, match=f"set reference to {allowed_references[0]}"):
                write_and_read_trace(tmp_path, column, unit, reference)


@pytest.mark.parametrize("column", ["psig", "p (psia)", "p [kPag]", "p, mbar(g)", "p (MPa)"])
def test_unit_must_agree_with_the_header(tmp_path, column):
    with pytest.raises(ValueError, match="pressure_unit is bar, but the column is named"):
        write_and_read_trace(tmp_path, column, "bar", "gauge")
