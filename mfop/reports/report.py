"""What the three reports share: parameters, the output directory and the saved model."""

import atexit
import dataclasses
import itertools
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from mfop.data.arrays import Array
from mfop.data.files import validate_file
from mfop.data.io.results import write_csv
from mfop.models.loading import load

FLAG_COLUMN = "outside_training_range"


@dataclasses.dataclass(frozen=True)
class Parameters:
    """The values of a chapter's `parameters` cell, which has their defaults and meanings."""

    profile: str
    seed: int
    predict: str
    model: str
    results: str

    @classmethod
    def from_namespace(cls, namespace: Mapping[str, Any]) -> Self:
        return cls(**{field.name: namespace[field.name] for field in dataclasses.fields(cls)})


class Report:
    """A run on the reader's files. It fits a model, or predicts with the saved one in `model`.

    `notes` are saved with the model: the chapter, the held-out errors, and the high-fidelity
    inputs' `"limits"`. Nothing but an example's input is written before `write_results`.
    """

    chapter: ClassVar[str]

    def __init__(self, parameters: Parameters, data_path: str) -> None:
        self.is_example = not (data_path or parameters.model)
        self.is_loaded = bool(parameters.model)
        self.source = parameters.model or data_path or "a synthetic example"
        self.is_temporary = self.is_example and not parameters.results
        self.output_directory = select_output_directory(parameters.results, self.is_temporary)
        self.model: Any = None
        self.notes: dict[str, Any] = {"chapter": self.chapter}

    def load_model(self, path: str) -> None:
        self.model = load(validate_file(path))
        self.notes = self.model.notes
        if self.notes.get("chapter") != self.chapter:
            raise ValueError(f"expected a model that {self.chapter} saved; {path} is another one")

    @property
    def errors(self) -> pd.DataFrame:
        return pd.DataFrame(self.notes["errors"])

    def write_predictions(self, predictions: pd.DataFrame) -> None:
        """Write the predictions, the held-out errors and, if it is new, the model."""
        write_csv(predictions, self.output_directory / "predictions.csv")
        write_csv(self.errors, self.output_directory / "errors.csv")
        if not self.is_loaded:
            self.model.save(self.output_directory / "model.mfop", notes=self.notes)


def select_output_directory(name: str, is_temporary: bool = False) -> Path:
    """The directory `name` if it is new or empty, or with no name the first free results-N."""
    if is_temporary:
        name = tempfile.mkdtemp(prefix="mfop-")
        atexit.register(shutil.rmtree, name, ignore_errors=True)
    if name:
        directory = Path(name).expanduser()
    else:
        candidates = (Path(f"results-{number}") for number in itertools.count(1))
        directory = next(path for path in candidates if not path.exists())
    existing = next(path for path in (directory, *directory.absolute().parents) if path.exists())
    if not existing.is_dir() or any(directory.glob("*")):
        raise ValueError(
            f"{existing.absolute()} is in use, and nothing is overwritten; name a new directory"
        )
    return directory


def get_table_options(parameters: Parameters) -> dict[str, Any]:
    """The keyword arguments of `fit_table` for this profile and seed."""
    return {"seed": parameters.seed, "steps": 5 if parameters.profile == "smoke" else None}


def tabulate_predictions(
    inputs: pd.DataFrame, output_names: list[str], mean: Array, std: Array, flags: Any
) -> pd.DataFrame:
    """`inputs`, then each output's prediction and deviation, then the out-of-range `flags`."""
    names = [f"{name} {suffix}" for suffix in ("predicted", "std") for name in output_names]
    columns = pd.DataFrame(np.c_[mean, std], columns=names).assign(**{FLAG_COLUMN: flags})
    return pd.concat([inputs.reset_index(drop=True), columns], axis="columns")


def tabulate_ranges(names: list[str], ranges: Any) -> pd.DataFrame:
    return pd.DataFrame({"Name": names, "Least": ranges[0], "Greatest": ranges[1]})
