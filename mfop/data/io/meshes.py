"""One mesh from the pieces of VTK files, without its hidden, ghost and duplicate entries."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkDataSetAttributes, vtkUnstructuredGrid
from vtkmodules.vtkFiltersCore import vtkAppendFilter

from mfop.data.arrays import Array
from mfop.data.io.vtk_files import raise_vtk_errors, read_pieces, write_vtu

_GHOST_ARRAY = vtkDataSetAttributes.GhostArrayName()
_EXCLUDED_CELL = (
    vtkDataSetAttributes.DUPLICATECELL
    | vtkDataSetAttributes.REFINEDCELL
    | vtkDataSetAttributes.HIDDENCELL
)


@dataclass(frozen=True)
class Sites:
    """The points of a mesh, or its cells. A site is an entry that holds data.

    positions: `(sites, 3)`.
    arrays: each field, as `(sites, components)`.
    site_indices: for each entry of the mesh, the index of the site at its position, or -1.
    """

    positions: Array
    arrays: dict[str, Array]
    site_indices: Array


class Mesh:
    """The pieces of `paths` as one unstructured grid, with points and cells in the files' order."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.name = ", ".join(map(str, paths))
        pieces = [piece for path in paths for piece in read_pieces(path)]
        if not pieces:
            raise ValueError(f"expected a mesh in {self.name}, got no points")
        self._point_counts = [piece.GetNumberOfPoints() for piece in pieces]
        self._cell_counts = [piece.GetNumberOfCells() for piece in pieces]
        # With the flags removed, vtkAppendFilter keeps the points of blanked structured cells.
        self._point_flags = _pop_ghost_flags([p.GetPointData() for p in pieces], self._point_counts)
        self._cell_flags = _pop_ghost_flags([p.GetCellData() for p in pieces], self._cell_counts)
        append_filter = vtkAppendFilter()
        append_filter.SetOutputPointsPrecision(vtkAppendFilter.DOUBLE_PRECISION)
        for piece in pieces:
            append_filter.AddInputData(piece)
        with raise_vtk_errors():
            append_filter.Update()
        self._grid = append_filter.GetOutput()
        self.points = vtk_to_numpy(self._grid.GetPoints().GetData()).astype(float)
        self.point_arrays = _get_arrays(self._grid.GetPointData())
        self.cell_arrays = _get_arrays(self._grid.GetCellData())

    def select_sites(self, on_cells: bool) -> Sites:
        """The points that hold data, or the cells, each at the mean of its points."""
        point_ids, cell_ids = self._get_connectivity()
        is_ghost_cell = (self._cell_flags & _EXCLUDED_CELL) != 0
        if not on_cells:
            is_included = np.ones(len(self.points), bool)
            is_included[point_ids] = False
            is_included[point_ids[~is_ghost_cell[cell_ids]]] = True
            is_included[self._point_flags != 0] = False
            return _merge_pieces(self.points, self.point_arrays, is_included, self._point_counts)
        cell_count = len(is_ghost_cell)
        sizes = np.bincount(cell_ids, minlength=cell_count)
        sums = [np.bincount(cell_ids, axis[point_ids], cell_count) for axis in self.points.T]
        centres = np.column_stack(sums) / np.maximum(sizes, 1)[:, None]
        is_hidden_point = (self._point_flags & vtkDataSetAttributes.HIDDENPOINT) != 0
        is_included = ~is_ghost_cell & (sizes > 0)
        is_included[cell_ids[is_hidden_point[point_ids]]] = False
        return _merge_pieces(centres, self.cell_arrays, is_included, self._cell_counts)

    def write(self, path: Path, arrays: Mapping[str, Array], on_cells: bool) -> None:
        """Write the mesh and its ghost flags as a .vtu file, with `arrays` as its only fields."""
        grid = vtkUnstructuredGrid()
        grid.CopyStructure(self._grid)
        attributes = grid.GetCellData() if on_cells else grid.GetPointData()
        for name, values in arrays.items():
            _add_array(attributes, name, values)
        if self._point_flags.any():
            _add_array(grid.GetPointData(), _GHOST_ARRAY, self._point_flags)
        if self._cell_flags.any():
            _add_array(grid.GetCellData(), _GHOST_ARRAY, self._cell_flags)
        write_vtu(grid, path)

    def _get_connectivity(self) -> tuple[Array, Array]:
        """The point index and the cell index of each vertex of each cell."""
        cells = self._grid.GetCells()
        point_ids = vtk_to_numpy(cells.GetConnectivityArray())
        sizes = np.diff(vtk_to_numpy(cells.GetOffsetsArray()))
        if np.any(point_ids < 0) or np.any(point_ids >= len(self.points)):
            raise ValueError(f"{self.name} is damaged: a cell uses a point that does not exist")
        return point_ids, np.repeat(np.arange(len(sizes)), sizes)


def _pop_ghost_flags(piece_attributes: Sequence[Any], entry_counts: Sequence[int]) -> Array:
    flags = []
    for attributes, entry_count in zip(piece_attributes, entry_counts, strict=True):
        piece_flags = np.zeros(entry_count, np.uint8)
        if attributes.HasArray(_GHOST_ARRAY):
            piece_flags[:] = vtk_to_numpy(attributes.GetArray(_GHOST_ARRAY))
            attributes.RemoveArray(_GHOST_ARRAY)
        flags.append(piece_flags)
    return np.concatenate(flags)


def _get_arrays(attributes: Any) -> dict[str, Array]:
    arrays = {}
    for index in range(attributes.GetNumberOfArrays()):
        array = attributes.GetArray(index)  # None for an array of strings
        if array is not None and array.GetName() and not array.IsA("vtkBitArray"):
            values = vtk_to_numpy(array)
            arrays[array.GetName()] = values.reshape(-1, array.GetNumberOfComponents())
    return arrays


def _add_array(attributes: Any, name: str, values: Array) -> None:
    array = numpy_to_vtk(np.ascontiguousarray(values), deep=True)
    array.SetName(html.escape(name))  # VTK's writer puts names into its XML unescaped
    attributes.AddArray(array)


def _merge_pieces(
    positions: Array, arrays: Mapping[str, Array], is_included: Array, entry_counts: Sequence[int]
) -> Sites:
    """Keep the included entries, except those that coincide with one of an earlier piece.

    Coincident entries within one piece stay separate, because a field may be discontinuous there.
    """
    piece_ids = np.repeat(np.arange(len(entry_counts)), entry_counts)
    owners = np.arange(len(positions))
    if len(entry_counts) > 1 or not is_included.all():
        _, position_ids = np.unique(positions, axis=0, return_inverse=True)
        included_first = np.argsort(~is_included, kind="stable")
        _, first_indices = np.unique(position_ids[included_first], return_index=True)
        owners = included_first[first_indices][position_ids]
    is_site = is_included & (piece_ids == piece_ids[owners])
    site_indices = np.where(is_site, np.cumsum(is_site) - 1, -1)
    return Sites(
        positions=positions[is_site],
        arrays={name: values[is_site] for name, values in arrays.items()},
        site_indices=np.where(is_site, site_indices, site_indices[owners]),
    )
