"""Selects the reader for a file of simulation cases."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import pandas as pd

from mfop.data.fields import Fields
from mfop.data.files import translate_read_errors, validate_file
from mfop.data.io.sheets import Sheet, split_sheet_path

_GRID_SUFFIXES = (".npz", ".nc", ".nc4", ".cdf", ".netcdf", ".h5")


class Cases(Protocol):
    """`fields`, the names of their input `columns`, and the `units` that the file declares."""

    fields: Fields
    columns: list[str]
    units: dict[str, str]

    def get_prediction_coordinates(self, sheet: Sheet | None) -> dict[str, Any]:
        """The `axes` and `points` for `predict`, for the rows of `sheet` or the cases read."""

    def write(self, output_directory: Path, cases: pd.DataFrame, predicted: Any) -> None:
        """Write the values `predicted` for the rows of `cases`, in the format that was read."""


def read_cases(
    path: str | Path,
    inputs: list[str],
    values: list[str],
    *,
    dims: Sequence[str] = (),
    periodic: Mapping[str, float] | None = None,
) -> Cases:
    """Read a .npz or NetCDF file, or a CSV or Excel sheet of `inputs` with a column "file"."""
    file, _ = split_sheet_path(path)
    suffix = file.suffix.lower()
    if not inputs or not values:
        raise ValueError(f"expected names in inputs and in values, got {inputs} and {values}")
    if suffix.startswith((".vt", ".pv")):
        raise ValueError(f"{path} is one case; list the VTK files in a sheet's column 'file'")
    # Each reader imports an optional dependency.
    if suffix in _GRID_SUFFIXES:
        with translate_read_errors(file):
            from mfop.data.io.grid_cases import GridCases
        return GridCases(validate_file(file), inputs, values, dims, periodic)
    if dims or periodic:
        raise ValueError(f"dims and periodic describe a grid's axes, and {path} lists VTK meshes")
    with translate_read_errors(file):
        from mfop.data.io.mesh_cases import MeshCases
    return MeshCases(Path(path), inputs, values)
