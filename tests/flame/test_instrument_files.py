"""Each layout of an instrument's export gives the trace of the clean file, or names its ambiguity.

The values are synthetic, and have three decimals in every unit used, so each layout is exact.
"""

import numpy as np
import pandas as pd
import pytest

from mfop.flame import burning_velocity
from mfop.flame.traces import read_trace

INDICES = np.arange(400)
TIME = 0.002 * INDICES
RISE = np.clip((INDICES - 100) / 200, 0, 1) ** 3 * np.exp(-np.maximum(INDICES - 300, 0) / 500)
VOLTS = np.round(0.5 + 3 * RISE, 3)
BAR = 2 * VOLTS
CALIBRATION = {"pressure_per_volt": 2}
LVM_HEADER = "LabVIEW Measurement\t\nSeparator\tTab\nTime\t10:45:47.03\n***End_of_Header***\t\n"


def format_rows(template, rows=INDICES):
    values = {"t": TIME, "ms": 1e3 * TIME, "p": BAR, "v": VOLTS, "mv": 1e3 * VOLTS, "i": INDICES}
    lines = (template.format(**{key: row[i] for key, row in values.items()}) for i in rows)
    return "\n".join(lines) + "\n"


def format_lvm(names, template, *, segment_count=1, restarts=False, unit="bar"):
    text = LVM_HEADER
    for rows in np.split(INDICES, segment_count):
        start = 0 if restarts else TIME[rows[0]]
        text += (
            f"\t\nChannels\t2\t\t\nSamples\t{len(rows)}\t{len(rows)}\t\n"
            f"Y_Unit_Label\tg\t{unit}\t\nX0\t0\t{start:.6E}\t\nDelta_X\t0.5\t0.002000\t\n"
            f"***End_of_Header***\t\t\t\n{names}\tComment\n{format_rows(template, rows)}"
        )
    return text


LVM_NAMES = "X_Value\tSpark\tp"
LVM_RESTARTING = format_lvm(LVM_NAMES, "\t0\t{p:.6f}", segment_count=4, restarts=True)
RIGOL = "X,CH1,Start,Increment,\nSequence,Volt,-1e-1,2e-3\n" + format_rows("{i},{v:.3e},")
KEYSIGHT = "x-axis,1,2\nsecond,Volt,Volt\n-2E-03,,\n" + format_rows("{t:+.3E},{v:+.3E},0")
PICOSCOPE = "Time,Channel A\n(ms),(mV)\n\n" + format_rows("{ms:.2f},{mv:.2f}")
NO_HEADER = format_rows("{t:.3f},{p:.3f}")
THREE_DECIMALS = "t;p\n" + "".join(f"{1 + t:.3f};{p:.3f}\n" for t, p in zip(TIME, BAR, strict=True))

# The text, the two columns, and the other arguments.
LAYOUTS = {
    "units row": ("t,p\ns,bar\n" + NO_HEADER, ("t", "p"), {}),
    "numbered channels": (KEYSIGHT, ("x-axis", "1"), CALIBRATION),
    "millivolts": (PICOSCOPE, ("Time", "Channel A"), CALIBRATION | {"time_unit": "ms"}),
    "millivolts by number": (PICOSCOPE, ("1", "2"), CALIBRATION | {"time_unit": "ms"}),
    "inverted with an offset": (
        "t,U (V)\n" + "".join(f"{t},{4 - v}\n" for t, v in zip(TIME, VOLTS, strict=True)),
        ("t", "U (V)"),
        {"pressure_per_volt": -2, "zero_volts": 4},
    ),
    "no header": (NO_HEADER, ("1", "2"), {}),
    "no header, spaces": (format_rows("  {p:.3f}   {t:.3f}"), ("2", "1"), {}),
    "no header, decimal commas": (NO_HEADER.replace(",", ";").replace(".", ","), ("1", "2"), {}),
    "settings beside the data": (
        format_rows("Record Length,400,,{t:.3f},{v:.3f},", [0])
        + format_rows("Source,CH1,,{t:.3f},{v:.3f},", [1])
        + format_rows(",,,{t:.3f},{v:.3f},", INDICES[2:]),
        ("4", "5"),
        CALIBRATION,
    ),
    "settings above the header": (
        "Segments,1,SegmentSize,400\n#1,24-Feb-2016 16:34:36,0\nTime,Ampl\n" + NO_HEADER,
        ("Time", "Ampl"),
        {},
    ),
    "percent header": ("% Model,a.mph\n% t,p\n" + NO_HEADER, ("t", "p"), {}),
    "t and T": ("T,t,p\n" + format_rows("300,{t:.3f},{p:.3f}"), ("t", "p"), {}),
    "counter and increment": (RIGOL, ("X", "CH1"), CALIBRATION),
    "counter by number": (RIGOL, ("1", "2"), CALIBRATION),
    "values and increment": ("Sample Interval,2e-3\n\np\n" + format_rows("{p}"), ("", "p"), {}),
    "values only": (format_rows("{p}"), ("time", "1"), {"time_step": 2, "time_unit": "ms"}),
    "lvm": (format_lvm(LVM_NAMES, "{t:.6f}\t0\t{p:.6f}"), ("X_Value", "p"), {}),
    "lvm, segments": (
        format_lvm(LVM_NAMES, "{t:.6f}\t0\t{p:.6f}", segment_count=4),
        ("X_Value", "p"),
        {},
    ),
    "lvm, commas between cells": (
        format_lvm(LVM_NAMES, "{t:.6f}\t0\t{p:.6f}", segment_count=2).replace("\t", ","),
        ("X_Value", "p"),
        {},
    ),
    "lvm, no time, decimal commas": (
        format_lvm(LVM_NAMES, "\t0\t{v:.6f}", segment_count=4, unit="Volts").replace(".", ","),
        ("X_Value", "p"),
        CALIBRATION,
    ),
    "lvm, a time for each channel": (
        format_lvm("X_Value\tSpark\tX_Value\tp", "{ms:.6f}\t0\t{t:.6f}\t{p:.6f}"),
        ("X_Value", "p"),
        {},
    ),
    "lvm, joined": (LVM_RESTARTING, ("X_Value", "p"), {"time_step": 0.002}),
    "second recording": (
        "t,p\n" + format_rows("{t:.3f},{v:.3f}") + NO_HEADER,
        ("t", "p"),
        {"segment": 2},
    ),
    "three decimals": ("t;p\n" + NO_HEADER.replace(",", ";").replace(".", ","), ("t", "p"), {}),
    "three decimals, stated": (THREE_DECIMALS.replace(".", ","), ("t", "p"), {"decimal_mark": ","}),
}


def read_file(path, columns, time_unit="s", **options):
    units = time_unit, "bar"
    return read_trace(path, columns, units, reference="absolute", initial_bar=1, **options)


@pytest.fixture(scope="module")
def expected_velocity():
    return burning_velocity(TIME, 1e5 * BAR, vessel_radius=0.2)[1]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gives_the_velocity_of_the_clean_trace(layout, expected_velocity, tmp_path):
    text, columns, options = LAYOUTS[layout]
    (tmp_path / "shot.txt").write_text(text)
    time, pressure = read_file(tmp_path / "shot.txt", columns, **options)
    np.testing.assert_allclose(time - time[0], TIME, atol=1e-12)
    np.testing.assert_allclose(pressure, 1e5 * BAR, rtol=1e-12)
    velocity = burning_velocity(time, pressure, vessel_radius=0.2)[1]
    # Rounding error in the times can move a filter's edge by one sample.
    np.testing.assert_allclose(velocity, expected_velocity, rtol=1e-3)


def test_a_workbook_without_a_header_is_read_by_column_number(tmp_path):
    table = pd.DataFrame({"t": TIME, "p": BAR})
    table.to_excel(tmp_path / "shot.xlsx", header=False, index=False, startrow=2, startcol=1)
    time, pressure = read_file(tmp_path / "shot.xlsx", ("2", "3"))
    np.testing.assert_allclose([time, pressure], [TIME, 1e5 * BAR])


@pytest.mark.parametrize(
    ("text", "columns", "options", "message"),
    [
        (KEYSIGHT, ("x-axis", "1"), {}, "is a voltage; set pressure_per_volt"),
        (KEYSIGHT, ("x-axis", "1"), CALIBRATION | {"time_unit": "ms"}, r"x-axis \(second\)"),
        (KEYSIGHT, ("1", "2"), CALIBRATION, "column number or a name in line 1"),
        (PICOSCOPE, ("1", "2"), CALIBRATION, "time_unit is s, but"),
        (LAYOUTS["lvm, no time, decimal commas"][0], ("X_Value", "p"), {}, "is a voltage"),
        ("t,p\ns,psi\n" + NO_HEADER, ("t", "p"), {}, "pressure_unit is bar, but"),
        ("t,p\ns,barg\n" + NO_HEADER, ("t", "p"), {}, "set reference to gauge"),
        ("t,p\ns,bar\n" + NO_HEADER, ("t", "p"), CALIBRATION, "omit pressure_per_volt"),
        ("t,p\ns,V\n0,1\nt,p\ns,mV\n1,1\n", ("t", "p"), CALIBRATION, "has the units"),
        (RIGOL, ("X", "CH1"), CALIBRATION | {"time_unit": "ms"}, "increment of 0.002"),
        (LVM_RESTARTING, ("X_Value", "p"), {}, "4 segments may be separate recordings"),
        (LVM_RESTARTING, ("X_Value", "p"), {"segment": 5}, "segment from 1 to 4"),
        (THREE_DECIMALS, ("t", "p"), {}, "set decimal_mark"),
        (NO_HEADER, ("time", "pressure"), {}, "two column numbers"),
        (NO_HEADER, ("1", "3"), {}, r"numbers in columns \[1, 3\]"),
        (NO_HEADER, ("1", "1"), {}, "distinct columns"),
        (NO_HEADER, ("", "2"), {}, "set time_step"),
        (NO_HEADER.replace("0.100,1.000", "0.100,"), ("1", "2"), {}, "line 51"),
        (NO_HEADER.replace("0.100,", "0.098,"), ("1", "2"), {}, "line 51 .* equals the previous"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_an_ambiguous_file_is_refused_with_its_cause(text, columns, options, message, tmp_path):
    (tmp_path / "shot.txt").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_file(tmp_path / "shot.txt", columns, **options)
