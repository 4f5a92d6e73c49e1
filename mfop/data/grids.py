"""Conversion between xarray objects and Fields on a grid or a shared mesh."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mfop.data.arrays import Array, validate_finite_array
from mfop.data.fields import Fields
from mfop.data.layout import TIME
from mfop.data.masks import validate_masked_array
from mfop.data.names import validate_choice

POINTS = "points"
CHANNEL_DIMS = ("channel", "component", "input component")
_SPACE_NAMES = ("x", "y", "z")
_RANGE_KEYS = ("valid_range", "valid_min", "valid_max", "actual_range")


@dataclass(frozen=True)
class _Dimensions:
    """The roles of a Dataset's dimensions.

    axes: the variable that holds the coordinates of each grid dimension, in the order of Fields.
    nodes: the variables that hold the coordinates of the mesh dimension, if there is one.
    """

    case: str
    axes: dict[str, str]
    nodes: dict[str, list[str]]

    @property
    def names(self) -> list[str]:
        return [self.case, *self.axes, *self.nodes]


def from_xarray(
    data: Any,
    inputs: Sequence[str],
    values: Sequence[str] = (),
    *,
    periodic: Mapping[str, float] | None = None,
) -> Fields:
    """Fields from a DataArray, or from the variables `values` of a Dataset, as channels.

    `inputs` name the variables or coordinates along the cases. Other dimensions with numeric
    coordinates become axes: time ("t" or "time") first, then by name, each ascending. A variable
    "points" (point, dim), or coordinates such as x(node) and y(node), define a mesh. A dimension
    named "channel" or "component" holds channels. NaN in `values` is masked. An input with two or
    more dimensions beside the cases is a function on a grid; the other inputs are then its further
    channels, each constant over the dimensions that it lacks.
    """
    if not hasattr(data, "data_vars"):
        data = data.to_dataset(name="values")
        values = ["values"]
    for name in (*inputs, *values):
        validate_choice("variable", name, list(map(str, data.variables)))
    dims = _classify_dimensions(data, inputs, values)
    ascending = {dim: np.argsort(data[name].values) for dim, name in dims.axes.items()}
    shape = [data.sizes[dim] for dim in dims.names]
    arrays = []
    for name in values:
        variable = data[name].variable.isel(ascending).transpose(*dims.names, ...)
        masked = np.ma.array(variable.values, mask=variable.isnull().values)
        array = validate_masked_array(masked, f"{name!r} over {dims.names}")
        arrays.append(array.reshape(*shape, -1))
    field = np.ma.concatenate(arrays, axis=-1)
    if field.shape[-1] == 1:
        field = field[..., 0]
    points = None
    if dims.nodes:
        (coordinate_names,) = dims.nodes.values()
        points = _stack_columns(data, coordinate_names)
    axes = {_get_axis_name(name): np.sort(data[name].values) for name in dims.axes.values()}
    fields = Fields(stack_inputs(data, inputs), field, axes=axes, points=points, periodic=periodic)
    if fields.inputs.shape[1] == len(inputs):
        fields.input_names = tuple(inputs)
    return fields


def stack_inputs(data: Any, names: Sequence[str]) -> Array:
    """`(cases, features)`, or `(cases, *grid, channels)` with the grid ordered as axes are."""
    template = max((data[name] for name in names), key=lambda variable: variable.ndim)
    case_dim = template.dims[0]
    grid_dims = [dim for dim in template.dims[1:] if dim not in CHANNEL_DIMS]
    if template.ndim < 3:
        return _stack_columns(data, names)
    coordinate_names = {}
    for dim in grid_dims:
        coordinate_names[dim] = (_find_coordinate_variables(data, dim, case_dim) or [dim])[0]
    grid_dims.sort(key=coordinate_names.__getitem__)
    ascending = {dim: np.argsort(data[name].values) for dim, name in coordinate_names.items()}
    sizes = {dim: data.sizes[dim] for dim in (case_dim, *grid_dims)}
    channels = []
    for name in names:
        variable = data[name].variable
        if set(variable.dims) - set(CHANNEL_DIMS) - set(sizes):
            raise ValueError(
                f"expected the input {name!r} over some of {list(sizes)}, got {variable.dims}"
            )
        variable = variable.set_dims(sizes | dict(variable.sizes)).isel(ascending)
        array = validate_finite_array(variable.transpose(*sizes, ...), f"the input {name!r}")
        channels.append(array.reshape(*sizes.values(), -1))
    return np.concatenate(channels, axis=-1)


def to_xarray(data: Any, inputs: Sequence[str], values: Sequence[str], field: Array) -> Any:
    """The inverse of `from_xarray`: new cases' values, in the order and directions of `data`."""
    dims = _classify_dimensions(data, inputs, values)
    node_coordinates = [name for names in dims.nodes.values() for name in names]
    result = data[[*values, *dims.axes.values(), *node_coordinates]].drop_dims(dims.case)
    ranks = {dim: np.argsort(np.argsort(data[name].values)) for dim, name in dims.axes.items()}
    shape = field.shape[: len(dims.names)]
    field = np.ma.filled(field, np.nan)
    remaining = field.reshape(*shape, -1)
    for name in values:
        template = data[name].variable.transpose(*dims.names, ...)
        channel_shape = template.shape[len(shape) :]
        channels, remaining = np.split(remaining, [np.prod(channel_shape, dtype=int)], axis=-1)
        # Readers would mask new values by these ranges, which may be in packed units.
        attributes = {key: value for key, value in template.attrs.items() if key not in _RANGE_KEYS}
        result[name] = (template.dims, channels.reshape(shape + channel_shape), attributes)
        result[name] = result[name].variable.isel(ranks).transpose(*data[name].dims)
    return result.drop_encoding()  # packing into integers would clip the new values


def _stack_columns(data: Any, names: Sequence[str]) -> Array:
    return np.column_stack([validate_finite_array(data[name], repr(name)) for name in names])


def _get_axis_name(name: str) -> str:
    return TIME if name.lower() in (TIME, "time") else name


def _classify_dimensions(data: Any, inputs: Sequence[str], values: Sequence[str]) -> _Dimensions:
    case_dims = {data[name].dims[:1] for name in inputs}
    value_dims = {frozenset(data[name].dims) - set(CHANNEL_DIMS) for name in values}
    is_consistent = len(case_dims) == len(value_dims) == 1 and () not in case_dims
    if not is_consistent or not set(min(case_dims)) < min(value_dims):
        dims_by_name = {name: data[name].dims for name in (*inputs, *values)}
        raise ValueError(
            "expected inputs along one dimension of cases, and values along that and the same "
            f"other dimensions, got {dims_by_name}"
        )
    (case_dim,) = case_dims.pop()
    axes = {}
    nodes = {}
    for dim in value_dims.pop() - {case_dim}:
        names = _find_coordinate_variables(data, dim, case_dim)
        if names == [POINTS] or len(names) > 1:
            nodes[dim] = names
        elif names and _is_axis(data[names[0]].values):
            axes[dim] = names[0]
        else:
            raise ValueError(
                f"give {dim!r} numbers as coordinates, with none missing or repeated, "
                "or name it 'component'"
            )
    if len(nodes) > 1:
        raise ValueError(f"expected one dimension of nodes, got the coordinates {nodes}")
    order = sorted(axes, key=lambda dim: (_get_axis_name(axes[dim]) != TIME, axes[dim]))
    return _Dimensions(case_dim, {dim: axes[dim] for dim in order}, nodes)


def _is_axis(coordinates: Array) -> bool:
    if coordinates.dtype.kind not in "fiu":
        return False
    return len(np.unique(coordinates[np.isfinite(coordinates)])) == len(coordinates)


def _find_coordinate_variables(data: Any, dim: str, case_dim: str) -> list[str]:
    """The variables that locate the entries of `dim`. Its own variable may only number them."""
    if POINTS in data and data[POINTS].dims[:1] == (dim,):
        return [POINTS]
    candidates = sorted(
        (name for name in data.variables if name != dim and data[name].dims == (dim,)),
        key=str.lower,
    )
    names = [name for name in candidates if name.lower() in _SPACE_NAMES]
    declared = [name for name in candidates if name in data.coords and data[name].dtype.kind == "f"]
    if len(names) < 2 and len(declared) > len(names):
        names = declared
    if dim not in data.coords:
        return names
    index = data[dim].values
    is_physical = _get_axis_name(dim).lower() in (TIME, *_SPACE_NAMES)
    if index.dtype.kind == "f" and not np.array_equal(index, index.round()):
        is_physical = True
    has_positions = len(names) > 1 or any(name.lower() in _SPACE_NAMES for name in names)
    others = [
        name
        for name, variable in data.variables.items()
        if name != dim and variable.dims[:1] == (dim,) and case_dim not in variable.dims
        if variable.dtype.kind == "f"
    ]
    is_numbering = index.tolist() in ([*range(len(index))], [*range(1, len(index) + 1)])
    if is_numbering and others and not (is_physical or has_positions):
        raise ValueError(
            f"{dim!r} only numbers its entries, and which of {others} hold their positions is "
            "not declared; name those x, y and z, or list them in the attribute 'coordinates'. "
            f"To use the numbers as an axis, remove {others}"
        )
    if is_physical or not has_positions:
        return [dim]
    return names
