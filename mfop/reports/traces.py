"""The `your_traces` report: burning velocities from pressure traces, and a fit to them."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from mfop.data.arrays import Array, compute_column_ranges
from mfop.data.files import check_free_resources
from mfop.data.io.results import write_csv
from mfop.data.io.sheets import read_columns, read_sheet
from mfop.flame import trends
from mfop.flame.pressure import compute_velocity_curve, prepare_trace, validate_settings
from mfop.flame.traces import read_trace, validate_burning_velocity
from mfop.models.table import fit_table
from mfop.papers.flame import campaign
from mfop.reports.held_out import assign_folds, cross_validate
from mfop.reports.ranges import find_out_of_range_columns
from mfop.reports.report import Parameters, Report, get_table_options, tabulate_predictions

_PASCALS_PER_BAR = 1e5
_RADII_PER_CURVE = 8  # in the fit
_MAX_PLOTTED_SAMPLES = 2000


@dataclass(frozen=True)
class TracesParameters(Parameters):
    trace: str
    conditions: str
    time: str
    pressure: str
    intensity: str
    time_unit: str
    pressure_unit: str
    reference: str
    initial_bar: float
    ambient_bar: float
    peak_bar: float
    trimmed: bool
    pressure_per_volt: float
    zero_volts: float
    time_step: float
    segment: int
    decimal_mark: str
    vessel_radius: float
    gamma: float
    window: tuple[float, float]
    smoothing: float


@dataclass(frozen=True)
class Shot:
    """One explosion in SI units: its thinned trace, and its burning velocity at each radius."""

    label: str
    intensity: float
    time: Array
    pressure: Array
    initial_pressure: float  # P0 and Pf, as used for the velocity
    peak_pressure: float
    radius: Array
    velocity: Array


class TracesReport(Report):
    """Call `read_data`, `evaluate_methods` and `write_results`, in that order."""

    chapter = "your_traces"

    def __init__(self, parameters: TracesParameters) -> None:
        sources = [
            path for path in (parameters.trace, parameters.conditions, parameters.model) if path
        ]
        if len(sources) > 1 or (parameters.model and not parameters.predict):
            raise ValueError("give one of -p trace, -p conditions, or -p model with -p predict")
        super().__init__(parameters, parameters.trace or parameters.conditions)
        self.parameters = self._write_example(parameters) if self.is_example else parameters
        self.input_names = ["radius", parameters.intensity]
        self.output_names = ["velocity (m/s)"]
        self.shots: list[Shot] = []

    @property
    def intensity_count(self) -> int:
        return len(np.unique([shot.intensity for shot in self.shots]))

    def read_data(self) -> None:
        """Read and validate every file, and compute each trace's burning velocity."""
        parameters = self.parameters
        self.queries = self._read_queries() if parameters.predict else None
        if self.is_loaded:
            self.load_model(parameters.model)
            return
        settings = [parameters.time_unit, parameters.pressure_unit, parameters.reference]
        if not (all(settings) and parameters.vessel_radius):
            raise ValueError(
                "set each of time_unit, pressure_unit, reference and vessel_radius with -p"
            )
        if parameters.trace:
            self.shots = [self._read_shot(Path(parameters.trace), parameters.trace, np.nan)]
        else:
            sheet = read_sheet(
                parameters.conditions, ["file", parameters.intensity], parameters.decimal_mark
            )
            paths, labels = sheet.read_file_paths(), sheet.read_strings("file")
            intensities = sheet.read_numbers([parameters.intensity])[:, 0]
            self.shots = list(map(self._read_shot, paths, labels, intensities))
        if parameters.predict and self.intensity_count < 2:
            raise ValueError("predicting needs -p conditions with two intensities or more")

    def tabulate_shots(self) -> pd.DataFrame:
        summary = {
            "Initial (bar abs)": [shot.initial_pressure / _PASCALS_PER_BAR for shot in self.shots],
            "Peak (bar abs)": [shot.peak_pressure / _PASCALS_PER_BAR for shot in self.shots],
            "Mean velocity (m/s)": [shot.velocity.mean() for shot in self.shots],
        }
        return self._tabulate_conditions().assign(**summary)

    def evaluate_methods(self) -> None:
        """Cross-validate by intensity, and fit every trace. This needs two intensities."""
        if self.intensity_count < 2:
            return
        rows = np.vstack([_sample_curve(shot) for shot in self.shots])
        x, y = rows[:, :2], rows[:, 2:]
        check_free_resources(
            "This fit",
            memory_bytes=600 * min(len(x), 1500) ** 2,
            disk_bytes=1e7,
            output_directory=self.output_directory,
        )
        fit_trend = trends.linear_in_radius if self.intensity_count >= 4 else None
        options = get_table_options(self.parameters)
        self.held_out = cross_validate(x, y, assign_folds(x[:, 1], 8), fit_trend, **options)
        self.notes["limits"] = compute_column_ranges(x).tolist()
        self.notes["errors"] = self.held_out.tabulate_errors(self.output_names).to_dict("list")
        high = pd.DataFrame(x, columns=self.input_names), y
        self.model = fit_table(high, fit_trend(x, y) if fit_trend else None, **options)

    def write_results(self) -> pd.DataFrame | None:
        """Write the result files, and return the predictions if there is a model."""
        if self.shots:
            conditions = self._tabulate_conditions()
            velocities = conditions.loc[conditions.index.repeat(len(self.shots[0].radius))]
            velocities["radius (m)"] = np.concatenate([shot.radius for shot in self.shots])
            velocities["velocity (m/s)"] = np.concatenate([shot.velocity for shot in self.shots])
            write_csv(velocities, self.output_directory / "velocities.csv")
        if self.model is None:
            return None
        ranges, queries = np.array(self.notes["limits"]), self.queries
        if queries is None:
            radii, intensities = np.meshgrid(*np.linspace(ranges[0], ranges[1], 8).T)
            queries = np.c_[radii.ravel(), intensities.ravel()]
        mean, std = self.model.predict(queries, return_std=True)
        flags = find_out_of_range_columns(self.input_names, ranges, queries)
        inputs = pd.DataFrame(queries, columns=self.input_names)
        predictions = tabulate_predictions(inputs, self.output_names, mean, std, flags)
        self.write_predictions(predictions)
        return predictions

    def _read_queries(self) -> Array:
        path = self.parameters.predict
        queries = read_columns(path, self.input_names, self.parameters.decimal_mark)
        if queries[:, 0].max() > 3:
            raise ValueError(
                f"expected radii in metres in {path}, got up to {queries[:, 0].max():g}"
            )
        return queries

    def _read_shot(self, path: Path, label: str, intensity: float) -> Shot:
        parameters = self.parameters
        time, pressure = read_trace(
            path,
            (parameters.time, parameters.pressure),
            (parameters.time_unit, parameters.pressure_unit),
            reference=parameters.reference,
            initial_bar=parameters.initial_bar,
            ambient_bar=parameters.ambient_bar,
            peak_bar=parameters.peak_bar,
            trimmed=parameters.trimmed,
            pressure_per_volt=parameters.pressure_per_volt,
            zero_volts=parameters.zero_volts,
            time_step=parameters.time_step,
            segment=parameters.segment,
            decimal_mark=parameters.decimal_mark,
        )
        initial_pressure = _PASCALS_PER_BAR * parameters.initial_bar if parameters.trimmed else None
        peak_pressure = _PASCALS_PER_BAR * parameters.peak_bar or None
        settings = (
            parameters.vessel_radius,
            parameters.gamma,
            parameters.window,
            parameters.smoothing,
        )
        validate_settings(*settings)
        try:
            used = prepare_trace(time, pressure, parameters.gamma, initial_pressure, peak_pressure)
            radius, velocity = compute_velocity_curve(used, *settings)
            validate_burning_velocity(parameters.vessel_radius, velocity)
        except ValueError as error:
            message = str(error).replace("peak_pressure", "peak_bar")
            message = message.replace("initial_pressure", "initial_bar with -p trimmed true")
            raise ValueError(f"{path}: {message}") from None
        stride = 1 + len(time) // _MAX_PLOTTED_SAMPLES
        time, pressure = time[::stride].copy(), pressure[::stride].copy()
        return Shot(
            label,
            intensity,
            time,
            pressure,
            used.initial_pressure,
            used.peak_pressure,
            radius,
            velocity,
        )

    def _tabulate_conditions(self) -> pd.DataFrame:
        table = pd.DataFrame({"file": [shot.label for shot in self.shots]})
        if self.parameters.conditions:
            table[self.parameters.intensity] = [shot.intensity for shot in self.shots]
        return table

    def _write_example(self, parameters: TracesParameters) -> TracesParameters:
        """Write synthetic traces of a hydrogen flame, and return the parameters that read them."""
        settings = [parameters.time_unit, parameters.pressure_unit, parameters.reference]
        if any(settings) or parameters.vessel_radius:
            raise ValueError("name your file with -p trace FILE or -p conditions FILE")
        directory = self.output_directory / "example"
        (mixture,) = campaign.get_mixtures("V")
        rng = np.random.default_rng(parameters.seed)
        intensities = (
            [1.0, 2.0, 3.0] if parameters.profile == "smoke" else [0.5, 1, 1.5, 2, 3, 4] * 2
        )
        names = [f"shot-{index + 1}.csv" for index in range(len(intensities))]
        for name, intensity in zip(names, intensities, strict=True):
            flame = campaign.simulate_explosion(mixture, intensity, rng)
            time, pressure = campaign.simulate_transducer(flame.time, flame.pressure, rng)
            gauge_bar = pressure / _PASCALS_PER_BAR - parameters.ambient_bar
            trace = pd.DataFrame({parameters.time: 1e3 * time, parameters.pressure: gauge_bar})
            write_csv(trace.round(6), directory / name)
        conditions = pd.DataFrame({"file": names, parameters.intensity: intensities})
        write_csv(conditions, directory / "conditions.csv")
        return replace(
            parameters,
            conditions=str(directory / "conditions.csv"),
            time_unit="ms",
            pressure_unit="bar",
            reference="gauge",
            initial_bar=mixture.bar,
            vessel_radius=campaign.VESSEL_RADIUS,
            gamma=mixture.gamma,
        )


def _sample_curve(shot: Shot) -> Array:
    """Rows (radius, intensity, velocity) at evenly spaced radii."""
    indices = np.linspace(0, len(shot.radius) - 1, _RADII_PER_CURVE).round().astype(int)
    intensities = np.full(_RADII_PER_CURVE, shot.intensity)
    return np.c_[shot.radius[indices], intensities, shot.velocity[indices]]
