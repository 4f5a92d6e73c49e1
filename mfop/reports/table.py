"""The `your_table` report: `fit_table` on a spreadsheet."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import qmc

from mfop.data.arrays import Array, compute_column_ranges, validate_constant_columns
from mfop.data.duplicates import group_duplicate_inputs
from mfop.data.files import check_free_resources
from mfop.data.io.results import write_csv
from mfop.data.io.sheets import split_names
from mfop.data.names import validate_choice
from mfop.flame import trends
from mfop.models.sensitivity import compute_main_effects, compute_sobol_indices, map_quantiles
from mfop.models.suggestions import validate_suggestion_arguments
from mfop.models.table import fit_table
from mfop.papers.flame import campaign
from mfop.reports.held_out import assign_folds, cross_validate, encode_categories
from mfop.reports.ranges import find_out_of_range_columns, validate_same_units
from mfop.reports.report import Parameters, Report, get_table_options, tabulate_predictions
from mfop.reports.table_reader import TableReader, get_unit, read_noise, read_outputs, split_paths

GAIN_COLUMN = "variance removed (%)"
_CANDIDATE_COUNT = 512
_TREND_INPUT_COUNTS = {
    "linear_in_radius": [2],
    "linear_in_time": [2],
    "log_quadratic": [2, 3, 4, 5],
}


@dataclass(frozen=True)
class TableParameters(Parameters):
    table: str
    inputs: str
    outputs: str
    hold_out_by: str
    folds: int
    low: str
    trend: str
    categories: str
    noise: str
    candidates: str
    run_count: int
    costs: str
    decimal_mark: str


class TableReport(Report):
    """Call `read_data`, `evaluate_methods` and `write_results`, in that order.

    In `notes`, "limits" are the inputs' ranges at high fidelity, and "domain" at all fidelities.
    """

    chapter = "your_table"

    def __init__(self, parameters: TableParameters) -> None:
        super().__init__(parameters, parameters.table)
        self.parameters = self._write_example(parameters) if self.is_example else parameters

    @property
    def input_names(self) -> list[str]:
        return self.notes["inputs"]

    @property
    def output_names(self) -> list[str]:
        return self.notes["outputs"]

    @property
    def domain(self) -> Array:
        return np.array(self.notes.get("domain", self.notes["limits"]))

    def read_data(self) -> pd.DataFrame:
        """Read and validate every file, and return a summary of each column."""
        parameters = self.parameters
        summary = self._load_model() if self.is_loaded else self._read_tables()
        self.candidates = None
        if parameters.candidates:
            self.candidates = self._read_queries(parameters.candidates)
        if parameters.predict:
            self.queries = self._read_queries(parameters.predict)
        elif self.candidates is not None and self.is_loaded:
            self.queries = self.candidates
        self.costs = self._parse_costs()
        if not self.is_loaded:
            # Each output keeps up to 24 dense factors of 1,500 rows, and saving copies them.
            factor_bytes = 8 * min(len(self.x.drop_duplicates()), 1500) ** 2
            model_bytes = 24 * factor_bytes * len(self.output_names) + 100 * self.queries.size
            check_free_resources(
                "This fit",
                memory_bytes=3 * model_bytes,
                disk_bytes=model_bytes,
                output_directory=self.output_directory,
            )
        return summary

    def evaluate_methods(self) -> None:
        """Cross-validate `fit_table` and the baselines. A saved model has its errors already."""
        if not self.is_loaded:
            options = get_table_options(self.parameters)
            self.held_out = cross_validate(
                self.x, self.y, self.folds, self.low, self.noise_std, **options
            )
            self.notes["errors"] = self.held_out.tabulate_errors(self.output_names).to_dict("list")

    def write_results(self) -> pd.DataFrame:
        """Fit every row, analyse the model, write the result files, and return the predictions."""
        if not self.is_loaded:
            low = self.low(self.x.to_numpy(), self.y) if callable(self.low) else self.low
            options = get_table_options(self.parameters)
            self.model = fit_table((self.x, self.y), low, noise_std=self.noise_std, **options)
        predictions = self._predict_rows(self.queries)
        self._compute_sensitivity()
        self.next_runs = self._suggest_runs() if self.parameters.run_count else None
        self.write_predictions(predictions)
        tables = {
            "held_out": None if self.is_loaded else self._tabulate_held_out(),
            "sobol_indices": self.sobol_indices,
            "main_effects": self.main_effects,
            "next_runs": self.next_runs,
        }
        for name, table in tables.items():
            if table is not None:
                write_csv(table, self.output_directory / f"{name}.csv")
        return predictions

    def _load_model(self) -> pd.DataFrame:
        parameters = self.parameters
        has_data = parameters.table or parameters.low or parameters.trend or parameters.noise
        if has_data or not (parameters.predict or parameters.candidates):
            raise ValueError(
                "a saved model takes -p predict FILE or -p candidates FILE, and no table, low, "
                "trend or noise"
            )
        self.load_model(parameters.model)
        categories, units = self.notes.get("categories", {}), self.notes.get("units", {})
        self.reader = TableReader(self.input_names, parameters.decimal_mark, categories, units)
        return self.reader.summarize_columns(self.input_names, np.array(self.notes["limits"]))

    def _read_tables(self) -> pd.DataFrame:
        parameters = self.parameters
        input_names, output_names = split_names(parameters.inputs), split_names(parameters.outputs)
        noise_names, group_name = split_names(parameters.noise), parameters.hold_out_by
        self.notes |= {"inputs": input_names, "outputs": output_names}
        self.reader = reader = TableReader(input_names, parameters.decimal_mark)
        other_names = [*output_names, *noise_names, *filter(None, [group_name])]
        names = input_names + output_names
        sheet = reader.read_sheet(parameters.table, other_names) if input_names else None
        if not (sheet and output_names) or len(set(map(sheet.find_column, names))) < len(names):
            raise ValueError(f"expected distinct columns in -p inputs and -p outputs, got {names}")
        reader.detect_categories(sheet, split_names(parameters.categories))

        self.queries = reader.read_inputs(sheet, add_categories=True)
        y = read_outputs(sheet, self.output_names, allow_empty=False)
        is_measured = np.isfinite(y).any(axis=1)
        self.x, self.y = self.queries[is_measured].reset_index(drop=True), y[is_measured]
        # A category that only unmeasured rows have is not one that the model knows.
        reader.categories = {name: list(self.x[name].unique()) for name in reader.categories}
        noise_std = read_noise(sheet, noise_names, y)
        self.noise_std = None if noise_std is None else noise_std[is_measured]
        if group_name:
            groups = sheet.read_labels(group_name)[is_measured]
        else:
            groups = group_duplicate_inputs(encode_categories(self.x).to_numpy())
        self.folds = assign_folds(groups, parameters.folds)
        self.low = self._read_low_fidelity()

        low_inputs = [x for x, _ in self.low] if isinstance(self.low, list) else []
        self.notes |= {
            "categories": reader.categories,
            "units": reader.units,
            "limits": self.reader.compute_ranges(self.x).tolist(),
            "domain": self.reader.compute_ranges(pd.concat([self.x, *low_inputs])).tolist(),
        }
        if not parameters.predict:
            self.queries = self._read_queries(parameters.table)
        output_ranges = [np.nanmin(self.y, axis=0), np.nanmax(self.y, axis=0)]
        summary = self.reader.summarize_columns(
            names, np.hstack([self.notes["limits"], output_ranges])
        )
        summary["Rows"] = [len(self.x)] * len(input_names) + list(np.isfinite(self.y).sum(axis=0))
        if any(units := [get_unit(sheet, name) for name in names]):
            summary.insert(1, "Unit", units)
        return summary

    def _read_low_fidelity(self) -> Any:
        """A list of tables (x, y), a function that fits a trend, or None."""
        paths, trend = split_paths(self.parameters.low), self.parameters.trend
        if paths and trend:
            raise ValueError("give a low-fidelity file or a trend, not both")
        if trend:
            _validate_trend(trend, self.x, self.y)
            return getattr(trends, trend)
        return [self._read_low_table(path) for path in paths] or None

    def _read_low_table(self, path: str) -> tuple[pd.DataFrame, Array]:
        sheet = self.reader.read_sheet(path, self.output_names)
        x = self.reader.read_inputs(sheet, add_categories=True)
        y = read_outputs(sheet, self.output_names, allow_empty=True)
        high, low = (inputs.select_dtypes("number") for inputs in (self.x, x))
        validate_same_units(list(high), high.to_numpy(), low.to_numpy(), max_ratio=300)
        if _collect_rows(self.x, self.y) <= _collect_rows(x, y):
            raise ValueError(f"{path} holds the table's own rows, so none could be held out")
        return x, y

    def _read_queries(self, path: str) -> pd.DataFrame:
        queries = self.reader.read_queries(path)
        if not self.is_loaded:  # A loaded model checks this at once, in `predict`.
            validate_constant_columns(
                self.reader.encode_inputs(queries), self.domain, self.input_names
            )
        return queries

    def _parse_costs(self) -> list[float] | None:
        parameters = self.parameters
        try:
            costs = [float(text) for text in split_names(parameters.costs)] or None
        except ValueError:
            raise ValueError(f"expected costs such as 1,20, got {parameters.costs!r}") from None
        if costs and parameters.trend:
            raise ValueError("costs are for low-fidelity files; a trend has no runs to make")
        low_count = len(split_paths(parameters.low))
        level_count = self.model.level_count if self.is_loaded else 1 + low_count
        if parameters.run_count:
            run_count = parameters.run_count
            validate_suggestion_arguments(run_count, level_count, run_count, costs)
        return costs

    def _predict_rows(self, inputs: pd.DataFrame) -> pd.DataFrame:
        mean, std = self.model.predict(inputs, return_std=True)
        encoded = self.reader.encode_inputs(inputs)
        flags = find_out_of_range_columns(self.input_names, self.notes["limits"], encoded)
        table = tabulate_predictions(inputs, self.output_names, mean, std, flags)
        _, latent_std = self.model.predict(inputs, return_std=True, include_noise=False)
        for name, column in zip(self.output_names, latent_std.T, strict=True):
            table.insert(table.shape[1] - 1, f"{name} noise-free std", column)
        return table

    def _compute_sensitivity(self) -> None:
        sobol_count, average_count = (256, 8) if self.parameters.profile == "smoke" else (2048, 128)
        options: dict[str, Any] = {"ranges": self.domain, "seed": self.parameters.seed}
        indices = compute_sobol_indices(self.model, sample_count=sobol_count, **options)
        effects = compute_main_effects(self.model, sample_count=average_count, **options)
        self.sobol_indices, self.main_effects = map(self._name_outputs, (indices, effects))

    def _name_outputs(self, table: pd.DataFrame) -> pd.DataFrame:
        table.insert(0, "output", np.array(self.output_names)[table.pop("output_index")])
        return table

    def _suggest_runs(self) -> pd.DataFrame:
        """The chosen candidates in order, with their fidelity, gain and predicted outputs."""
        candidates = self._create_candidates() if self.candidates is None else self.candidates
        run_count = min(self.parameters.run_count, len(candidates))
        runs = self.model.suggest_runs(candidates, run_count, self.costs)
        inputs = candidates.iloc[runs.candidate_index].reset_index(drop=True)
        level_names = [f"low {level}" for level in range(1, self.model.level_count)] + ["high"]
        choices = {"fidelity": np.array(level_names)[runs.fidelity_level]} if self.costs else {}
        choices[GAIN_COLUMN] = 100 * runs.expected_gain
        predictions = self._predict_rows(inputs).iloc[:, inputs.shape[1] :]
        return pd.concat([inputs, pd.DataFrame(choices), predictions], axis="columns")

    def _create_candidates(self) -> pd.DataFrame:
        """A quasi-random design over the domain, rounded to under 1% of each input's range."""
        sampler = qmc.Sobol(len(self.input_names), rng=self.parameters.seed)
        candidates = map_quantiles(self.model, self.domain, sampler.random(_CANDIDATE_COUNT))
        candidates.columns = self.input_names
        for name, (lower, upper) in zip(self.input_names, self.domain.T, strict=True):
            if name not in self.reader.categories and upper > lower:
                decimal_count = 2 - int(np.floor(np.log10(upper - lower)))
                candidates[name] = candidates[name].round(decimal_count).clip(lower, upper)
        return candidates.drop_duplicates(ignore_index=True)

    def _tabulate_held_out(self) -> pd.DataFrame:
        encoded = encode_categories(self.x)
        flags = np.empty(len(self.x), object)
        for fold in np.unique(self.folds):
            is_test = self.folds == fold
            ranges = compute_column_ranges(encoded[~is_test].to_numpy())
            flags[is_test] = find_out_of_range_columns(
                list(encoded), ranges, encoded[is_test].to_numpy()
            )
        measured = pd.DataFrame(self.y, columns=self.output_names)
        rows = pd.concat([self.x, measured, pd.Series(self.folds + 1, name="fold")], axis="columns")
        held_out = self.held_out
        return tabulate_predictions(rows, self.output_names, held_out.mean, held_out.std, flags)

    def _write_example(self, parameters: TableParameters) -> TableParameters:
        """Write a synthetic table of burning velocities, and return the parameters that read it."""
        if parameters.inputs or parameters.outputs or parameters.low:
            raise ValueError("name your file with -p table FILE")
        input_names, output_name = ["radius (m)", "intensity (m/s)"], "velocity (m/s)"
        x, velocities = campaign.measure_velocities("V", parameters.seed)
        table = pd.DataFrame(np.c_[x, velocities.mean(0)], columns=[*input_names, output_name])
        table_path = self.output_directory / "example/table.csv"
        write_csv(table, table_path)
        queries_path = self.output_directory / "example/new.csv"
        if not parameters.predict:
            queries = [[0.1, 0.75], [0.1, 2.5], [0.1, 5.0]]
            write_csv(pd.DataFrame(queries, columns=input_names), queries_path)
        return replace(
            parameters,
            table=str(table_path),
            inputs=",".join(input_names),
            outputs=output_name,
            hold_out_by=parameters.hold_out_by or input_names[1],
            trend=parameters.trend or "linear_in_radius",
            folds=2 if parameters.profile == "smoke" else parameters.folds,
            predict=parameters.predict or str(queries_path),
        )


def _collect_rows(x: pd.DataFrame, y: Array) -> set[tuple[Any, ...]]:
    # NaN differs from itself, and infinity is never a value.
    return set(map(tuple, np.c_[x.to_numpy(object), np.nan_to_num(y, nan=np.inf)]))


def _validate_trend(trend: str, x: pd.DataFrame, y: Array) -> None:
    validate_choice("trend", trend, _TREND_INPUT_COUNTS)
    if np.isnan(y).any() or x.select_dtypes("number").shape != x.shape:
        raise ValueError(f"{trend} takes numeric inputs, and outputs with no missing value")
    input_counts = _TREND_INPUT_COUNTS[trend]
    if x.shape[1] not in input_counts or len(x.iloc[:, 1:].drop_duplicates()) > len(x) / 2:
        raise ValueError(
            f"{trend} takes {input_counts} inputs, of which the first runs along each curve "
            f"and the others are fixed on it; got {list(x)}"
        )
