"""Cases from one NetCDF or .npz file, and predictions in the same format."""

import math
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray

from mfop.data.arrays import Array, flatten_grid_inputs
from mfop.data.fields import MAX_INPUT_CHANNELS
from mfop.data.files import check_free_resources, translate_read_errors, validate_file
from mfop.data.grids import CHANNEL_DIMS, POINTS, from_xarray, stack_inputs, to_xarray
from mfop.data.io.sheets import Sheet
from mfop.data.layout import TIME
from mfop.data.names import validate_choice

_CASE_DIM = "case"
_MAX_INFERRED_CHANNELS = 9
# What the NetCDF library stores in unwritten elements. xarray masks only an explicit _FillValue.
_DEFAULT_FILL_VALUES = {
    "float32": 9.969209968386869e36,
    "float64": 9.969209968386869e36,
    "int16": -32767,
    "int32": -2147483647,
    "int64": -9223372036854775806,
    "uint16": 65535,
    "uint32": 4294967295,
    "uint64": 18446744073709551614,
}


class GridCases:
    """The variables `inputs` and `values` of a file. `dims` name the dimensions in a .npz file."""

    def __init__(
        self,
        path: Path,
        inputs: list[str],
        values: list[str],
        dims: Sequence[str],
        periodic: Mapping[str, float] | None,
    ) -> None:
        self._inputs = inputs
        self._values = values
        self._is_npz = path.suffix.lower() == ".npz"
        if self._is_npz:
            self._dataset = _read_npz(path, inputs, values, dims)
        else:
            self._dataset = _read_netcdf(path, inputs, values)
        self.fields = from_xarray(self._dataset, inputs, values, periodic=periodic)
        self.columns: list[str] = []
        for name in inputs:
            variable = self._dataset[name]
            count = variable[0].size
            if self.fields.input_shape:
                count = math.prod(variable.sizes.get(dim, 1) for dim in CHANNEL_DIMS)
            if count == 1 and (variable.ndim == 1 or self.fields.input_shape):
                self.columns.append(name)
            else:
                self.columns += [f"{name}[{index}]" for index in range(count)]
        self.units = {
            str(name): variable.attrs["units"]
            for name, variable in self._dataset.variables.items()
            if "units" in variable.attrs
        }

    def get_prediction_coordinates(self, sheet: Sheet | None) -> dict[str, Any]:
        return {"axes": self.fields.axes, "points": self.fields.points}

    def read_input_functions(self, path: Path) -> Array:
        """The same input variables of another file, as `(cases, features)`."""
        if path.suffix.lower() != ".npz":
            dataset = _read_netcdf(validate_file(path), self._inputs, [])
            for name in self._inputs:
                validate_choice("variable", name, list(map(str, dataset.variables)))
        else:  # its arrays are ordered as those of the training file
            arrays = _load_arrays(validate_file(path), self._inputs)
            templates = self._dataset[self._inputs]
            for name in self._inputs:
                if arrays[name].shape[1:] != templates[name].shape[1:]:
                    raise ValueError(
                        f"expected {name!r} in {path} with the shape {templates[name].shape[1:]} "
                        f"for each case, got {arrays[name].shape}"
                    )
            dataset = templates.drop_dims(templates[self._inputs[0]].dims[:1]).assign(
                {name: (templates[name].dims, arrays[name]) for name in self._inputs}
            )
        return flatten_grid_inputs(stack_inputs(dataset, self._inputs), self.fields.input_shape)

    def write(self, output_directory: Path, cases: pd.DataFrame, predicted: Any) -> None:
        result = to_xarray(self._dataset, self._inputs, self._values, predicted)
        case_dim = self._dataset[self._inputs[0]].dims[0]
        for name in cases:
            result[name] = (case_dim, np.array(cases[name].tolist()))
        if self._is_npz:
            np.savez(output_directory / "predictions.npz", **result.variables)
        else:
            result.to_netcdf(output_directory / "predictions.nc")


def _read_netcdf(path: Path, inputs: Sequence[str], values: Sequence[str]) -> xarray.Dataset:
    """Load the named variables and possible coordinates. Others stay lazy, for error messages."""
    names = [*inputs, *values, POINTS]
    with translate_read_errors(path), xarray.open_dataset(path, decode_cf=False) as encoded:
        used = encoded[[name for name in names if name in encoded.variables]]
        used_dims = set(used.dims)
        used = used.assign(
            {
                name: variable
                for name, variable in encoded.data_vars.items()
                if variable.ndim == 1 and variable.dims[0] in used_dims
            }
        )
        check_free_resources(f"Reading {path}", memory_bytes=4 * used.nbytes)
        encoded = encoded.assign(used.load().data_vars)
        dataset = xarray.decode_cf(encoded, decode_times=False, decode_timedelta=False)
    for name in used.variables:
        is_unwritten = _find_unwritten_values(used[name])
        if not is_unwritten.any():
            continue
        if name in (*inputs, POINTS):
            first_index = np.argwhere(is_unwritten)[0].tolist()
            raise ValueError(
                f"{name!r} in {path} has {is_unwritten.sum()} missing values that were never "
                f"written, the first at index {first_index} of {used[name].dims}; "
                "write them, or remove those cases"
            )
        # from_xarray masks NaN in values, and refuses it in a variable that holds coordinates.
        dataset[name] = dataset[name].variable.where(~is_unwritten)
    for variable in list(dataset.variables.values()):
        # The UGRID convention lists the coordinates of nodes in this attribute.
        node_coordinates = variable.attrs.get("node_coordinates", "").split()
        dataset = dataset.set_coords([name for name in node_coordinates if name in dataset])
    return dataset


def _find_unwritten_values(encoded: xarray.DataArray) -> Array:
    if "_FillValue" in encoded.attrs or encoded.dtype.name not in _DEFAULT_FILL_VALUES:
        return np.array(False)
    return encoded.values == _DEFAULT_FILL_VALUES[encoded.dtype.name]


def _load_arrays(path: Path, required_names: Sequence[str]) -> dict[str, Array]:
    with translate_read_errors(path), zipfile.ZipFile(path) as archive, np.load(path) as stored:
        stored_bytes = sum(member.file_size for member in archive.filelist)
        check_free_resources(f"Reading {path}", memory_bytes=4 * stored_bytes)
        arrays = dict(stored)
    for name in required_names:
        validate_choice("array", name, arrays)
    return arrays


def _read_npz(
    path: Path, inputs: Sequence[str], values: Sequence[str], dims: Sequence[str]
) -> xarray.Dataset:
    arrays = _load_arrays(path, [*inputs, *values])
    axes = {name: array for name, array in arrays.items() if array.ndim == 1 and name not in inputs}
    if dims:
        axes = {name: array for name, array in axes.items() if name in dims}
    sizes = {name: len(array) for name, array in axes.items()}
    sizes[_CASE_DIM] = len(np.atleast_1d(arrays[inputs[0]]))
    variables = {}
    if POINTS in arrays:
        sizes[POINTS] = len(np.atleast_1d(arrays[POINTS]))
        variables[POINTS] = (["point", "dim"][: arrays[POINTS].ndim], arrays[POINTS])
    for name in values:
        variables[name] = (_match_dims(path, arrays[name].shape, sizes, dims), arrays[name])
    value_dims = [dim for dim in variables[values[0]][0] if dim in axes and dim != TIME]
    for name in inputs:
        variables[name] = (
            _name_input_dims(name, arrays[name].shape, value_dims, sizes),
            arrays[name],
        )
    return xarray.Dataset(variables, coords=axes)


def _name_input_dims(
    name: str, shape: tuple[int, ...], space_dims: list[str], sizes: Mapping[str, int]
) -> list[str]:
    """A grid with the lengths of the values' `space_dims` has those dimensions."""
    if len(shape) < 3:
        return [_CASE_DIM, f"{name} column"][: len(shape)]
    if space_dims and shape[1 : 1 + len(space_dims)] == tuple(sizes[dim] for dim in space_dims):
        names = [_CASE_DIM, *space_dims, "input component"]
        if len(shape) <= len(names):
            return names[: len(shape)]
    names = [_CASE_DIM, *(f"input axis {index}" for index in range(len(shape) - 1))]
    if shape[-1] <= MAX_INPUT_CHANNELS:
        names[-1] = "input component"
    return names


def _match_dims(
    path: Path, shape: tuple[int, ...], sizes: Mapping[str, int], dims: Sequence[str]
) -> list[str]:
    """Name the dimensions of `shape` as `dims`, or by their `sizes` if those are unambiguous."""
    names = list(dims)
    has_channels = len(names) == len(shape) - 1
    if not dims:
        matches = [[name for name in sizes if sizes[name] == length] for length in shape]
        names = [candidates[0] for candidates in matches if len(candidates) == 1]
        has_channels = matches[-1:] == [[]] and shape[-1] <= _MAX_INFERRED_CHANNELS
    if has_channels:
        names.append(CHANNEL_DIMS[0])
    is_valid = len(set(names)) == len(names) == len(shape) and all(
        name in CHANNEL_DIMS or sizes.get(name) == length
        for name, length in zip(names, shape, strict=True)
    )
    if not is_valid:
        raise ValueError(
            f"cannot match the shape {shape} in {path} to its arrays' lengths, {sizes}; "
            "check them, and name the dimensions in order, as in -p dims case,t,y,x"
        )
    return ["point" if name == POINTS else name for name in names]
