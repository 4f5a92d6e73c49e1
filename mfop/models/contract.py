"""What every fitted model provides."""

import copy
import json
import os
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields
from operator import methodcaller
from typing import Any

from numpy.typing import ArrayLike

from mfop.data.arrays import Array, validate_constant_columns, validate_feature_matrix
from mfop.models.serialization import write_model_file
from mfop.training.loop import History

_REPR_ERROR_COUNT = 3


@dataclass(eq=False, repr=False, kw_only=True)
class Model(ABC):
    """A fitted model. Its `predict` takes `return_std=`, and uses your units and precision.

    Attributes
    ----------
    input_names : tuple of str or None
        The training DataFrame's columns, by which later ones are matched.
    input_ranges : ndarray, shape (2, inputs), or None
        The minimum and maximum of each training input. None if a file of format 1 lacks them.
    validation : dict or None
        The model's own error estimate. `"rmse"` has one value per channel or output, on the data
        that `"source"` describes, and `"baseline_rmse"` has those of `"baseline"`. It is None for
        a `Blend` of under three cases, and if a file of format 1 lacks it.
    notes : dict
        Any JSON values, which are saved with the model.
    """

    input_names: tuple[str, ...] | None = None
    input_ranges: Array | None = None
    validation: dict[str, Any] | None = None
    notes: dict[str, Any] = field(default_factory=dict)
    histories: list[History] = field(default_factory=list, init=False)  # of `train`; not saved

    @abstractmethod
    def describe(self) -> str:
        """The method and the sizes, in a few words."""

    def save(self, path: str | os.PathLike[str], *, notes: dict[str, Any] | None = None) -> None:
        """Write the model, with its scalers and any JSON `notes`, to one file for `mfop.load`.

        Treat the file as you would the training data: the fields can be recovered from a blend's
        file, and the rows from a kriging table model's. It holds no path, user name or code.

        Parameters
        ----------
        path : str or path-like
            The file to write. An existing file is replaced.
        notes : dict, optional
            JSON values to save in place of the model's own `notes`.

        Raises
        ------
        OSError
            If the file cannot be written.

        Examples
        --------
        >>> model = mfop.fit_table(([0, 1, 2, 3], [0, 1, 4, 9]), method="mufinn", steps=5)
        >>> model.save("model.mfop", notes={"units": "mm"})
        >>> mfop.load("model.mfop").notes
        {'units': 'mm'}
        """
        saved = copy.copy(self)
        text = json.dumps(self.notes if notes is None else notes, default=methodcaller("tolist"))
        saved.notes = json.loads(text)
        write_model_file(path, saved)

    def validate_inputs(self, values: ArrayLike, name: str, feature_count: int) -> Array:
        """Return the argument `name` as `(rows, features)`, in the training data's order."""
        rows = validate_feature_matrix(values, name, feature_count, self.input_names)
        validate_constant_columns(rows, self.input_ranges, self.input_names)
        return rows

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.describe()}; {_format_validation(self.validation)})"

    def __getstate__(self) -> dict[str, Any]:
        # Cached properties may hold closures, which cannot be pickled.
        return {member.name: getattr(self, member.name) for member in fields(self)}


def create_validation(
    source: str, rmse: Array, baseline: str, baseline_rmse: Array
) -> dict[str, Any]:
    """The entries that every model's `validation` has, as plain Python values."""
    return {
        "source": source,
        "rmse": rmse.tolist(),
        "baseline": baseline,
        "baseline_rmse": baseline_rmse.tolist(),
    }


def _format_validation(validation: dict[str, Any] | None) -> str:
    if validation is None:
        return "no error estimate"
    errors = _format_errors(validation["rmse"])
    baseline_errors = _format_errors(validation["baseline_rmse"])
    return f"RMSE on {validation['source']}: {errors}; {validation['baseline']}: {baseline_errors}"


def _format_errors(errors: list[float]) -> str:
    if len(errors) > _REPR_ERROR_COUNT:
        return f"{min(errors):.3g} to {max(errors):.3g}"
    return ", ".join(f"{error:.3g}" for error in errors)
