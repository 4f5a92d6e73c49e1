"""The inputs, outputs and noise of `your_table`'s files, with one spelling for each category."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from mfop.data.arrays import Array, compute_column_ranges
from mfop.data.io.cells import is_missing_value, normalize_column_name
from mfop.data.io.sheets import Sheet, read_sheet, split_names, split_sheet_path
from mfop.reports.held_out import MIN_TRAINING_ROWS

_NUMBER_PREFIX = re.compile(r"[\W_]*\d")  # as in "2.5%" and "<10 mm", which are not categories
_INTEGER_SUFFIX = re.compile(r"(?<=\d)\.0$")  # a workbook may hold the label 6061 as 6061.0


@dataclass
class TableReader:
    """Reads the same columns from several files.

    `categories` has the values of each text input, and `units` each input's unit, as first read.
    """

    input_names: list[str]
    decimal_mark: str
    categories: dict[str, list[str]] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)

    def read_sheet(self, path: str, other_names: Sequence[str] = ()) -> Sheet:
        sheet = read_sheet(path, [*self.input_names, *other_names], self.decimal_mark)
        for name in self.input_names:
            unit = get_unit(sheet, name)
            if unit and self.units.setdefault(name, unit) != unit:
                raise ValueError(
                    f"{name!r} is in {unit} in {path}, but in {self.units[name]} in the other "
                    "data; give both in the same units"
                )
        return sheet

    def detect_categories(self, sheet: Sheet, category_names: Sequence[str]) -> None:
        """An input is text if `category_names` has it, or if no cell starts as a number does."""
        input_indices = [sheet.find_column(name) for name in self.input_names]
        for name in category_names:
            if not set(sheet.find_columns(name)) & set(input_indices):
                raise ValueError(f"expected categories among {self.input_names}, got {name!r}")
        stated_indices = [sheet.find_column(name) for name in category_names]
        for name, index in zip(self.input_names, input_indices, strict=True):
            cells = [cell for cell in sheet.cells.iloc[:, index] if not is_missing_value(cell)]
            is_text = cells and not any(_NUMBER_PREFIX.match(str(cell)) for cell in cells)
            if is_text or index in stated_indices:
                self.categories[name] = []

    def read_inputs(self, sheet: Sheet, *, add_categories: bool = False) -> pd.DataFrame:
        """Floats and categories. A new category is refused, except with `add_categories`."""
        numeric_names = [name for name in self.input_names if name not in self.categories]
        try:
            inputs = pd.DataFrame(sheet.read_numbers(numeric_names), columns=numeric_names)
        except ValueError as error:
            if add_categories and "finite number" in str(error):
                raise ValueError(f"{error}. List a column of labels in -p categories") from None
            raise
        for name in self.categories:
            # With the dtype str, `fit_table` would read the labels "1" and "2" as numbers.
            inputs[name] = pd.Categorical(self._read_categories(sheet, name, add_categories))
        return inputs[self.input_names]

    def read_queries(self, path: str) -> pd.DataFrame:
        return self.read_inputs(self.read_sheet(path))

    def encode_inputs(self, inputs: pd.DataFrame) -> Array:
        """Each category as its index. Those of the high fidelity come first."""
        indices = {
            name: pd.Index(categories).get_indexer(inputs[name])
            for name, categories in self.categories.items()
        }
        return pd.DataFrame(
            {name: indices.get(name, inputs[name].array) for name in inputs}
        ).to_numpy(float)

    def compute_ranges(self, inputs: pd.DataFrame) -> Array:
        return compute_column_ranges(self.encode_inputs(inputs))

    def summarize_columns(self, names: list[str], ranges: Array) -> pd.DataFrame:
        values = [
            ", ".join(self.categories.get(name, [])) or f"{lower:.5g} to {upper:.5g}"
            for name, (lower, upper) in zip(names, ranges.T, strict=True)
        ]
        return pd.DataFrame({"Name": names, "Values": values})

    def _read_categories(self, sheet: Sheet, name: str, add_categories: bool) -> list[str]:
        categories = self.categories[name]
        spellings = {_normalize_label(category): category for category in categories}
        labels = []
        for line_number, text in zip(sheet.cells.index, sheet.read_strings(name), strict=True):
            key = _normalize_label(text)
            if key not in spellings and not add_categories:
                raise ValueError(
                    f"expected one of the categories {categories} under {name!r} in line "
                    f"{line_number} of {sheet.path}, got {text!r}, for which there is no data"
                )
            if key not in spellings:
                spellings[key] = _INTEGER_SUFFIX.sub("", text).removeprefix("'")
                categories.append(spellings[key])
            labels.append(spellings[key])
        return labels


def get_unit(sheet: Sheet, name: str) -> str:
    return sheet.get_unit(sheet.find_column(name)).strip("()[]-")


def read_outputs(sheet: Sheet, names: list[str], *, allow_empty: bool) -> Array:
    """NaN where a value is missing. With `allow_empty`, some outputs may have no values."""
    y = sheet.read_numbers(names, allow_missing=True)
    for name, count in zip(names, np.isfinite(y).sum(axis=0), strict=True):
        is_omitted = allow_empty and count == 0 and np.isfinite(y).any()
        if count < MIN_TRAINING_ROWS and not is_omitted:
            raise ValueError(
                f"expected {MIN_TRAINING_ROWS} values or more under {name!r} in {sheet.path}, "
                f"got {count}"
            )
    return y


def read_noise(sheet: Sheet, names: list[str], y: Array) -> Array | None:
    """The standard deviation of each value of `y`, from one column in `names` for each output."""
    if not names:
        return None
    if len(names) != y.shape[1]:
        raise ValueError(f"expected a noise column for each of {y.shape[1]} outputs, got {names}")
    noise_std = np.hstack([sheet.read_numbers([name], allow_missing=True) for name in names])
    is_invalid = np.isfinite(y) & ~(noise_std >= 0)
    if is_invalid.any():
        row, output = np.argwhere(is_invalid)[0].tolist()
        cell = sheet.describe_cell(row, sheet.find_column(names[output]))
        raise ValueError(f"expected a standard deviation of zero or more {cell}")
    return np.where(np.isfinite(y), noise_std, np.nan)


def split_paths(text: str) -> list[str]:
    """Split paths at commas, unless all of `text` is the path of a file."""
    if Path(split_sheet_path(text)[0]).expanduser().is_file():
        return [text]
    return split_names(text)


def _normalize_label(text: str) -> str:
    return _INTEGER_SUFFIX.sub("", normalize_column_name(text)).rstrip(".")
