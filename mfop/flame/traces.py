"""A recorded trace in SI units and absolute pressure, with checks of its plausibility."""

import re
from pathlib import Path

import numpy as np

from mfop.data.arrays import Array, validate_positive_number
from mfop.data.io.cells import normalize_column_name
from mfop.data.io.signals import Signal, read_signal
from mfop.data.names import validate_choice

SECONDS_PER_UNIT = {"s": 1.0, "ms": 1e-3, "us": 1e-6}
PASCALS_PER_UNIT = {
    "Pa": 1.0,
    "kPa": 1e3,
    "MPa": 1e6,
    "mbar": 100,
    "bar": 1e5,
    "atm": 101325,
    "psi": 6894.76,
}
# A pressure unit and its zero, as in "barg", "psi_a", "kPa (g)" and "barü".
_UNIT_WITH_ZERO = re.compile(
    rf"(?<![a-z])({'|'.join(PASCALS_PER_UNIT)})[ _(\[-]*(a|abs|g|ü)(?![a-zü])", re.IGNORECASE
)
# Only in brackets or after "in" or "/", because p_v may be the vessel's pressure.
_VOLTAGE_UNIT = re.compile(r"(?:[(\[/] ?|\bin )(m|milli)?v(?:olts?)?(?![a-z\d])")
_SPELLED_SECONDS = re.compile(r"(?<![a-z])(m|u|)(?:illi)?sec(?:ond)?s?(?![a-z])")


def read_trace(
    path: str | Path,
    columns: tuple[str, str],
    units: tuple[str, str],
    *,
    reference: str,
    initial_bar: float,
    ambient_bar: float = 1.01325,
    peak_bar: float | None = None,
    trimmed: bool = False,
    pressure_per_volt: float = 0.0,
    zero_volts: float = 0.0,
    time_step: float = 0.0,
    segment: int = 0,
    decimal_mark: str = "",
) -> tuple[Array, Array]:
    """Read one pressure trace from a spreadsheet or an instrument's text export.

    Parameters
    ----------
    path : str or Path
        Delimited text, or a workbook.
    columns : (str, str)
        The time and pressure columns: two names, or two numbers from "1". If the time is "", is
        empty or counts samples, it is computed from the start and increment that the file states.
    units : (str, str)
        Keys of `SECONDS_PER_UNIT` and `PASCALS_PER_UNIT`.
    reference : str
        The sensor's zero. "absolute" is vacuum, "gauge" is `ambient_bar`, and "rise" is the level
        before ignition, as with a piezoelectric sensor.
    initial_bar : float
        The absolute pressure to which the vessel was filled, where the trace must start.
    ambient_bar : float
        Added to a gauge trace.
    peak_bar : float, optional
        The absolute peak pressure, for a trace that stops or saturates before it.
    trimmed : bool
        The trace starts after ignition, up to half a bar above `initial_bar`.
    pressure_per_volt, zero_volts : float
        For a column in V or mV: the pressure is `pressure_per_volt * (volts - zero_volts)`.
    time_step : float
        The interval between samples, in the time unit. If given, the file's times are ignored.
    segment : int
        Which recording to read, from 1, where the file's time restarts.
    decimal_mark : str
        "." or ",". By default it is inferred from the cells.

    Returns
    -------
    time, pressure : ndarray
        In seconds, and in absolute pascals.

    Raises
    ------
    ValueError
        If the file is ambiguous, if its names or units contradict the arguments, or if the trace
        does not start at `initial_bar` and rise 2 to 15 times.

    Examples
    --------
    >>> from mfop.flame.traces import read_trace
    >>> shot = pd.DataFrame({"t": ["ms", 0, 1, 2, 3], "CH1": ["V", 0, 0, 0, 2]})
    >>> shot.to_csv("shot.csv", index=False)
    >>> time, pressure = read_trace(
    ...     "shot.csv", ("t", "CH1"), ("ms", "bar"), reference="rise", initial_bar=1,
    ...     pressure_per_volt=3,
    ... )
    >>> pressure.tolist()
    [100000.0, 100000.0, 100000.0, 700000.0]
    """
    validate_choice("reference", reference, ("absolute", "gauge", "rise"))
    time_unit, pressure_unit = units
    validate_choice("time_unit", time_unit, SECONDS_PER_UNIT)
    validate_choice("pressure_unit", pressure_unit, PASCALS_PER_UNIT)
    signal = read_signal(
        path, *columns, time_step=time_step, segment=segment, decimal_mark=decimal_mark
    )
    time = _convert_time(signal, time_unit)
    description = signal.descriptions[1]
    _validate_unit("pressure_unit", pressure_unit, PASCALS_PER_UNIT, description)
    _validate_reference(reference, description)
    pressure = _apply_calibration(signal, pressure_per_volt, zero_volts)
    pressure = pressure * PASCALS_PER_UNIT[pressure_unit]
    initial = 1e5 * validate_positive_number(initial_bar, "initial_bar")
    start_level = np.median(pressure[: max(3, pressure.argmax() // 20)])
    offset = 0.0
    if reference == "gauge":
        offset = 1e5 * ambient_bar
    elif reference == "rise":
        offset = initial if trimmed else initial - start_level
    pressure += offset
    start_level += offset
    peak = 1e5 * peak_bar if peak_bar else pressure.max()
    # Under one bar, so that gauge and absolute pressures cannot be confused.
    tolerance = 5e4 if trimmed else min(0.05 * initial, 5e4)
    if not (abs(start_level - initial) < tolerance and 2 < peak / initial < 15):
        raise ValueError(
            f"expected {path} to start at initial_bar = {initial_bar:g} and to rise 2 to 15 times, "
            f"but as {reference} pressure in {pressure_unit} it goes from {start_level / 1e5:.4g} "
            f"to {peak / 1e5:.4g} bar absolute; "
            "check pressure_unit, reference, initial_bar, peak_bar, trimmed, pressure_per_volt"
        )
    return time, pressure


def _convert_time(signal: Signal, time_unit: str) -> Array:
    factor = SECONDS_PER_UNIT[time_unit]
    if signal.increment is None:
        _validate_unit("time_unit", time_unit, SECONDS_PER_UNIT, signal.descriptions[0])
        return signal.time * factor
    # A column of whole milliseconds also counts samples, and then both readings agree.
    if time_unit != "s" and not np.isclose(signal.increment, factor, atol=0):
        raise ValueError(
            f"time_unit is {time_unit}, but the file states an increment of {signal.increment:g}, "
            "which is read as seconds; set time_unit to s, or set time_step"
        )
    return signal.time


def _apply_calibration(signal: Signal, pressure_per_volt: float, zero_volts: float) -> Array:
    """The values in the pressure unit."""
    column = signal.descriptions[1]
    voltage_unit = _VOLTAGE_UNIT.search(normalize_column_name(column))
    if not pressure_per_volt:
        if voltage_unit or zero_volts:
            raise ValueError(
                f"the column {column!r} is a voltage; set pressure_per_volt to its calibration, in "
                "pressure_unit per volt, or to 1 if the values are pressures already"
            )
        return signal.values
    if not np.isfinite([pressure_per_volt, zero_volts]).all():
        raise ValueError(
            f"expected finite pressure_per_volt and zero_volts, got {pressure_per_volt} and "
            f"{zero_volts}"
        )
    if not voltage_unit and _find_units(column, PASCALS_PER_UNIT):
        raise ValueError(f"the column {column!r} is a pressure already; omit pressure_per_volt")
    volts_per_unit = 1e-3 if voltage_unit and voltage_unit[1] else 1.0
    return pressure_per_volt * (volts_per_unit * signal.values - zero_volts)


def _find_units(column: str, factors: dict[str, float]) -> set[str]:
    """The keys of `factors`, in lower case, that the name of the `column` contains."""
    name = normalize_column_name(column).replace("μ", "u").replace("microsec", "usec")
    name = _SPELLED_SECONDS.sub(r"\1s", name)
    words = re.findall(r"[a-z]+", name)[1:]  # The first word is the quantity, such as "Pa".
    words += [match[1] for match in _UNIT_WITH_ZERO.finditer(name)]
    return set(words) & set(map(normalize_column_name, factors))


def _validate_unit(parameter: str, unit: str, factors: dict[str, float], column: str) -> None:
    """Check that `unit` agrees with any unit in the name of the `column`."""
    named_units = _find_units(column, factors)
    if named_units and normalize_column_name(unit) not in named_units:
        raise ValueError(f"{parameter} is {unit}, but the column is named {column!r}; correct it")


def _validate_reference(reference: str, column: str) -> None:
    """Check that `reference` agrees with any zero of pressure in the name of the `column`."""
    name = normalize_column_name(column)
    # A suffix of the unit has priority, because "gauge" may also name the instrument.
    if match := _UNIT_WITH_ZERO.search(name):
        allowed = ["absolute"] if match[2].startswith("a") else ["gauge"]
    elif re.search(r"absolut|(?<![a-z])p?abs(?![a-z])", name):
        allowed = ["absolute"]
    elif re.search(r"gau?ge|guage", name):
        allowed = ["gauge"]
    elif re.search(r"over.?pressure|überdruck|relativ|(?<![a-z])p?rel(?![a-z])", name):
        allowed = ["gauge", "rise"]
    else:
        return
    if reference not in allowed:
        raise ValueError(
            f"reference is {reference}, but the column is named {column!r}; "
            f"set reference to {' or '.join(allowed)}, or rename the column if its name is wrong"
        )


def validate_burning_velocity(vessel_radius: float, velocity: Array) -> None:
    """Detect a wrong unit of time or length, which scales `velocity` by 100 or more."""
    if not (0.01 < vessel_radius < 3 and 0.02 < np.median(velocity) < 50):
        raise ValueError(
            f"got a burning velocity of {np.median(velocity):.3g} m/s in a vessel of radius "
            f"{vessel_radius:g} m; check time_unit, and that vessel_radius is in metres"
        )
