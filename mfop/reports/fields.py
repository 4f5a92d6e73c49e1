"""The `your_fields` report: `fit_operator` on files of simulations."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray

from mfop.data.arrays import Array, compute_column_ranges, validate_constant_columns
from mfop.data.bounds import clip_coordinates
from mfop.data.fields import Fields
from mfop.data.files import check_free_resources, validate_file
from mfop.data.frame import Frame
from mfop.data.io.cases import read_cases
from mfop.data.io.cells import parse_number
from mfop.data.io.results import write_csv
from mfop.data.io.sheets import Sheet, read_sheet, split_names
from mfop.data.layout import Layout
from mfop.data.names import validate_choice
from mfop.data.scores import field_errors
from mfop.models.baselines import Baseline
from mfop.models.loading import load
from mfop.models.operator import fit_operator
from mfop.models.suggestions import validate_suggestion_arguments
from mfop.reports.held_out import reset_constant_inputs, split_fields
from mfop.reports.pod_process import PodProcess
from mfop.reports.ranges import (
    compute_channel_ranges,
    compute_coordinate_ranges,
    find_out_of_range_columns,
    get_coordinate_names,
    validate_same_units,
)
from mfop.reports.report import FLAG_COLUMN, Parameters, Report, tabulate_ranges

_PLUME_RANGES = ([0.2, 0.004], [0.8, 0.012])  # the lower and the upper wind and diffusivity
_MODEL_KEYS = ("chapter", "inputs", "values")


@dataclass(frozen=True)
class FieldsParameters(Parameters):
    high: str
    low: str
    inputs: str
    values: str
    dims: str
    periodic: str
    hold_out_by: str
    steps: int
    initial_model: str
    candidates: str
    run_count: int
    fidelity_costs: str


class FieldsReport(Report):
    """Call `read_data`, `evaluate_methods` and `write_results`, in that order."""

    chapter = "your_fields"

    def __init__(self, parameters: FieldsParameters) -> None:
        super().__init__(parameters, parameters.high)
        self.parameters = self._write_example(parameters) if self.is_example else parameters
        self.low: Fields | None = None
        self.suggested_runs: pd.DataFrame | None = None

    @property
    def coordinate_names(self) -> list[str]:
        return get_coordinate_names(self.high.layout)

    @property
    def channel_names(self) -> list[str]:
        if self.high.channels == 1:
            return [self.notes["values"]]
        return [f"{self.notes['values']} [{channel}]" for channel in range(self.high.channels)]

    def read_data(self) -> pd.DataFrame:
        """Read and validate every file, and return the range of each variable."""
        parameters = self.parameters
        if self.is_loaded:
            if parameters.low or parameters.initial_model or not parameters.high:
                raise ValueError(
                    "a saved model takes -p high FILE for its grid or mesh, and no low or "
                    "initial_model"
                )
            self.load_model(parameters.model)
        else:
            self.notes |= {"inputs": parameters.inputs, "values": parameters.values}
        self.cases = self._read_cases(parameters.high)
        self.high, self.input_names = self.cases.fields, self.cases.columns
        if self.high.input_shape:
            ends = ("minimum", "maximum")
            self.input_names = [f"{name} {end}" for name in self.cases.columns for end in ends]
        else:
            self.high.input_names = tuple(self.input_names)
        if parameters.low:
            self.low = self._read_low_fidelity()
        sheet, self.queries = None, self.high.inputs
        if parameters.predict:
            sheet, self.queries = self._read_inputs(parameters.predict)
        self.query_coordinates = self.cases.get_prediction_coordinates(sheet)
        axes, points = self.query_coordinates.get("axes"), self.query_coordinates["points"]
        self.query_layout = Layout.from_coordinates(axes, points, len(self.queries))
        self._check_resources()
        self._read_continuation()
        if not (self.is_loaded or self.high.input_shape):
            inputs = np.vstack([self.high.inputs, (self.low or self.high).inputs])
            validate_constant_columns(self.queries, compute_column_ranges(inputs), self.input_names)

        input_ranges = compute_column_ranges(self._summarize_inputs(self.high.inputs))
        coordinate_ranges = compute_coordinate_ranges(self.high.layout)
        if not self.is_loaded:
            self.notes |= {"limits": input_ranges.tolist(), "box": coordinate_ranges.tolist()}
        ranges = np.hstack([input_ranges, coordinate_ranges, compute_channel_ranges(self.high)])
        return tabulate_ranges(
            self.input_names + self.coordinate_names + self.channel_names, ranges
        )

    def evaluate_methods(self) -> None:
        """Score `fit_operator` and the baselines. A saved model has its errors already."""
        if self.is_loaded:
            return
        columns = list(range(self.high.inputs.shape[1]))
        if self.parameters.hold_out_by:
            if self.high.input_shape:
                raise ValueError("hold_out_by names a parameter, but the inputs are functions")
            validate_choice("input", self.parameters.hold_out_by, self.input_names)
            columns = [self.input_names.index(self.parameters.hold_out_by)]
        test, high, low = split_fields(self.high, self.low, columns, self.parameters.seed)
        methods = {
            "fit_operator": self._fit_model(high, low),
            "Interpolation": Baseline(high, low),
            "POD + Gaussian process": PodProcess(high, low),
            "Nearest case": Baseline(high, rule="nearest"),
        }
        self.test_fields = {"Truth": test}
        self.notes["errors"] = []
        for name, method in methods.items():
            inputs = reset_constant_inputs(test.inputs, method.input_ranges)
            # A held-out level or mesh may lie far outside the others; the score shows the cost.
            predicted = method.predict(
                inputs, axes=test.axes, points=test.points, allow_extrapolation=True
            )
            self.test_fields[name] = Fields(
                test.inputs, predicted, axes=test.axes, points=test.points
            )
            scores = field_errors(predicted, test)
            self.notes["errors"].append(
                {
                    "Method": name,
                    "RMS error": scores["mse"] ** 0.5,
                    "Relative L2 (%)": 100 * scores["relative_l2"],
                    "Held-out cases": len(test),
                }
            )

    def write_results(self) -> pd.DataFrame:
        """Fit every case, write the result files, and return the predicted cases' inputs."""
        if not self.is_loaded:
            self.model = self._fit_model(self.high, self.low, self.initial_model)
        predicted = self.model.predict(
            self.queries, **self.query_coordinates, allow_extrapolation=True
        )
        self._mask_refused_coordinates(predicted)
        table = pd.DataFrame(self._summarize_inputs(self.queries), columns=self.input_names)
        table[FLAG_COLUMN] = self._flag_extrapolation()
        self.write_predictions(table)
        self.cases.write(self.output_directory, table, predicted)
        if self.parameters.candidates:
            runs = self.model.suggest_runs(self.candidates, self.parameters.run_count, self.costs)
            inputs = self._summarize_inputs(self.candidates[runs["candidate_index"]])
            self.suggested_runs = pd.concat(
                [runs, pd.DataFrame(inputs, columns=self.input_names)], axis=1
            )
            write_csv(self.suggested_runs, self.output_directory / "suggested_runs.csv")
        return table

    def _fit_model(self, high: Fields, low: Fields | None, initial_model: Any = None) -> Any:
        steps, seed = self.parameters.steps or None, self.parameters.seed
        return fit_operator(high, low=low, steps=steps, seed=seed, initial_model=initial_model)

    def _read_inputs(self, path: str) -> tuple[Sheet | None, Array]:
        """The sheet, unless the inputs are functions, and the inputs `(cases, features)`."""
        if self.high.input_shape:
            return None, self.cases.read_input_functions(Path(path))
        sheet = read_sheet(path, self.input_names)
        return sheet, sheet.read_numbers(self.input_names)

    def _summarize_inputs(self, inputs: Array) -> Array:
        """The columns `input_names`: parameters as they are, or each function's extremes."""
        if not self.high.input_shape:
            return inputs
        channels = inputs.reshape(len(inputs), -1, len(self.cases.columns))
        return np.stack([channels.min(1), channels.max(1)], -1).reshape(len(inputs), -1)

    def _read_continuation(self) -> None:
        """Read `initial_model` and the arguments of `suggest_runs`, so that errors come early."""
        parameters = self.parameters
        self.initial_model = None
        if parameters.initial_model:
            self.initial_model = load(validate_file(parameters.initial_model))
            if any(self.initial_model.notes.get(key) != self.notes[key] for key in _MODEL_KEYS):
                raise ValueError(
                    f"expected initial_model from your_fields, with inputs {parameters.inputs!r} "
                    f"and values {parameters.values!r}; {parameters.initial_model} has others"
                )
        if not parameters.candidates:
            return
        _, self.candidates = self._read_inputs(parameters.candidates)
        self.costs = [
            parse_number(cost, ".") for cost in split_names(parameters.fidelity_costs)
        ] or None
        level_count = 2 if self.low else 1
        if self.is_loaded and self.costs:  # the model checks their number
            level_count = len(self.costs)
        validate_suggestion_arguments(
            len(self.candidates), level_count, parameters.run_count, self.costs
        )

    def _read_cases(self, path: str) -> Any:
        return read_cases(
            path,
            split_names(self.notes["inputs"]),
            split_names(self.notes["values"]),
            dims=split_names(self.parameters.dims),
            periodic=parse_periods(self.parameters.periodic),
        )

    def _read_low_fidelity(self) -> Fields:
        cases = self._read_cases(self.parameters.low)
        high, low = self.high, cases.fields
        for name, unit in self.cases.units.items():
            if cases.units.get(name, unit) != unit:
                raise ValueError(f"{name!r} is in {unit}, but {cases.units[name]} at low")
        Frame.of([low, high])  # refuses other numbers of inputs, channels or coordinates
        high_inputs, low_inputs = map(self._summarize_inputs, (high.inputs, low.inputs))
        validate_same_units(self.input_names, high_inputs, low_inputs, max_ratio=300)
        high_ranges, low_ranges = map(compute_coordinate_ranges, (high.layout, low.layout))
        validate_same_units(self.coordinate_names, high_ranges, low_ranges, max_ratio=5)
        high_ranges, low_ranges = map(compute_channel_ranges, (high, low))
        validate_same_units(self.channel_names, high_ranges, low_ranges, max_ratio=30)
        first_case = high.values[0]
        if first_case.any() and any(np.array_equal(first_case, case) for case in low.values):
            raise ValueError("low holds a field of high, so that case could not be held out")
        return low

    def _check_resources(self) -> None:
        fidelities = [self.high] if self.low is None else [self.high, self.low]
        data_bytes = sum(case.nbytes for fields in fidelities for case in fields.values)
        prediction_bytes = 8 * len(self.queries) * max(case.size for case in self.high.values)
        check_free_resources(
            "This run",
            memory_bytes=6 * data_bytes + 3 * prediction_bytes,
            disk_bytes=2 * prediction_bytes,
            output_directory=self.output_directory,
        )

    def _mask_refused_coordinates(self, predicted: Any) -> None:
        """Write NaN at the coordinates that `predict` refuses, so that the others are kept."""
        model, layout = self.model, self.query_layout
        if model.coordinate_bounds is None:
            return
        limits = model.frame.coordinates(model.coordinate_bounds.limits)
        for case, values in enumerate(predicted):
            if case == 0 or not layout.shared:
                times, sites = model.frame.normalize_coordinates(layout, case)
                clipped_times, clipped_sites = clip_coordinates(times, sites, limits)
                is_time_refused = (times != clipped_times).any(1)
                is_refused = is_time_refused[:, None] | (sites != clipped_sites).any(1)
                is_refused = layout.reshape_values(is_refused[..., None], case)[..., 0]
            values[is_refused] = np.nan

    def _flag_extrapolation(self) -> list[str]:
        """For each query, the inputs and coordinates that lie outside the training data's."""
        ranges = compute_coordinate_ranges(self.query_layout)
        # A hundredth of the domain allows for meshes that differ a little at the boundary.
        domain = self.notes["box"] + np.outer([-0.01, 0.01], np.ptp(self.notes["box"], axis=0))
        coordinate_flags = find_out_of_range_columns(self.coordinate_names, domain, ranges)
        input_flags = find_out_of_range_columns(
            self.input_names, self.notes["limits"], self._summarize_inputs(self.queries)
        )
        return [
            "; ".join(dict.fromkeys(filter(None, [flag, *coordinate_flags])))
            for flag in input_flags
        ]

    def _write_example(self, parameters: FieldsParameters) -> FieldsParameters:
        """Write a synthetic plume at two fidelities, and return the parameters that read it."""
        if parameters.low:
            raise ValueError("name your high-fidelity file with -p high FILE")
        directory = self.output_directory / "example"
        directory.mkdir(parents=True)
        rng = np.random.default_rng(parameters.seed)
        _write_plumes(directory / "high.nc", rng, case_count=10, size=32, extra_diffusivity=0)
        _write_plumes(directory / "low.nc", rng, case_count=60, size=16, extra_diffusivity=0.002)
        if not parameters.predict:
            queries = pd.DataFrame({"wind": [0.5, 0.9], "diffusivity": 0.008})
            write_csv(queries, directory / "new.csv")
        candidates = pd.DataFrame(
            rng.uniform(*_PLUME_RANGES, (50, 2)), columns=["wind", "diffusivity"]
        )
        write_csv(candidates, directory / "candidates.csv")
        return replace(
            parameters,
            high=str(directory / "high.nc"),
            low=str(directory / "low.nc"),
            inputs="wind,diffusivity",
            values="concentration",
            steps=parameters.steps or (10 if parameters.profile == "smoke" else 300),
            predict=parameters.predict or str(directory / "new.csv"),
            candidates=parameters.candidates or str(directory / "candidates.csv"),
        )


def parse_periods(text: str) -> dict[str, float]:
    """From "x:1,y:6.28" to `{"x": 1.0, "y": 6.28}`."""
    try:
        pairs = [entry.split(":") for entry in split_names(text)]
        return {name.strip(): float(period) for name, period in pairs}
    except ValueError:
        raise ValueError(f'expected periodic like "x:1,y:6.2832", got {text!r}') from None


def _write_plumes(
    path: Path, rng: np.random.Generator, *, case_count: int, size: int, extra_diffusivity: float
) -> None:
    """Plumes that drift and spread. `extra_diffusivity` stands for a coarse solver's own."""
    wind, diffusivity = rng.uniform(*_PLUME_RANGES, (case_count, 2)).T
    data = xarray.Dataset(
        {"wind": ("case", wind), "diffusivity": ("case", diffusivity)},
        {"y": np.linspace(-0.5, 0.5, size), "x": np.linspace(0, 1, size)},
    )
    squared_width = 2 * (data.diffusivity + extra_diffusivity)
    squared_distance = data.y**2 + (data.x - data.wind) ** 2
    data["concentration"] = np.exp(-squared_distance / squared_width) / (np.pi * squared_width)
    data.to_netcdf(path)
