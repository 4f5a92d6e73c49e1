"""Cases from a sheet that lists one VTK file for each, and predictions on their meshes."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mfop.data.arrays import Array, validate_finite_array
from mfop.data.common_layout import merge_identical_points
from mfop.data.fields import Fields
from mfop.data.files import check_free_resources
from mfop.data.io.meshes import Mesh, Sites
from mfop.data.io.sheets import Sheet, read_sheet
from mfop.data.io.vtk_files import read_time_steps, write_pvd
from mfop.data.layout import TIME
from mfop.data.names import validate_choice


class MeshCases:
    """The point data or cell data `values` of each file. Several time steps give the time axis."""

    def __init__(self, path: Path, inputs: list[str], values: list[str]) -> None:
        sheet = read_sheet(path, ["file", *inputs])
        input_rows = sheet.read_numbers(inputs)
        self.columns = inputs
        self.units: dict[str, str] = {}
        self._training_files = sheet.read_file_paths()
        self._prediction_files = self._training_files
        self._times = _read_common_times(self._training_files)

        mesh = _read_first_mesh(self._training_files[0])
        validate_choice("field", values[0], [*mesh.point_arrays, *mesh.cell_arrays])
        self._on_cells = values[0] not in mesh.point_arrays
        arrays = self._select_sites(mesh, values).arrays
        self._component_counts = {name: arrays[name].shape[1] for name in values}
        step_bytes = sum(arrays[name].nbytes for name in values)
        case_bytes = mesh.points.nbytes + len(self._times) * step_bytes
        check_free_resources(
            f"Reading the files of {path}", memory_bytes=4 * case_bytes * len(input_rows)
        )

        positions, case_values = zip(*map(self._read_case, self._training_files), strict=True)
        is_planar = not any(case_positions[:, 2].any() for case_positions in positions)
        self._dimension = 2 if is_planar and not mesh.points[:, 2].any() else 3
        points = [case_positions[:, : self._dimension] for case_positions in positions]
        axes = {TIME: self._times} if len(self._times) > 1 else None
        fields = Fields(input_rows, list(case_values), axes=axes, points=points)
        self.fields = merge_identical_points(fields)

    def get_prediction_coordinates(self, sheet: Sheet | None) -> dict[str, Any]:
        """The `axes` and `points` for `predict`. `write` then uses the same meshes."""
        points = self.fields.points
        if sheet is None:
            self._prediction_files = self._training_files
        elif "file" in sheet.cells:
            self._prediction_files = sheet.read_file_paths(allow_duplicates=True)
            points = [self._read_prediction_points(file) for file in self._prediction_files]
        elif self.fields.layout.shared:
            self._prediction_files = [self._training_files[0]] * len(sheet.cells)
        else:
            raise ValueError(f"each case has its own mesh, so {sheet.path} needs a column 'file'")
        return {"axes": self.fields.axes, "points": points}

    def write(self, output_directory: Path, cases: pd.DataFrame, predicted: Any) -> None:
        """Write prediction-N.vtu, or .pvd. The last column of `cases` is the extrapolation flag."""
        for index, (file, field) in enumerate(zip(self._prediction_files, predicted, strict=True)):
            mesh = _read_first_mesh(file)
            sites = mesh.select_sites(self._on_cells)
            steps = field.reshape(len(self._times), len(sites.positions), -1)
            flags = np.full(len(sites.site_indices), bool(cases.iat[index, -1]), np.uint8)
            stem = f"prediction-{index + 1}"
            file_names = [f"{stem}.vtu"]
            if TIME in self.fields.axes:
                file_names = [f"{stem}/{step:04d}.vtu" for step in range(len(steps))]
                (output_directory / stem).mkdir(exist_ok=True)
                names_by_time = dict(zip(self._times, file_names, strict=True))
                write_pvd(names_by_time, output_directory / f"{stem}.pvd")
            for file_name, step_values in zip(file_names, steps, strict=True):
                arrays = self._scatter_values(step_values, sites)
                arrays["outside_training_range"] = flags
                mesh.write(output_directory / file_name, arrays, self._on_cells)

    def _select_sites(self, mesh: Mesh, field_names: list[str]) -> Sites:
        sites = mesh.select_sites(self._on_cells)
        association = "cell" if self._on_cells else "point"
        for name in field_names:
            validate_choice(f"{association} field of {mesh.name}", name, sites.arrays)
            validate_finite_array(sites.arrays[name], f"{name!r} in {mesh.name}", keep_type=True)
        return sites

    def _read_case(self, file: Path) -> tuple[Array, Array]:
        """The positions `(sites, 3)` and the values `([times], sites, channels)`."""
        names = list(self._component_counts)
        positions = np.empty(0)
        steps: list[Array] = []
        for time, paths in read_time_steps(file).items():
            sites = self._select_sites(Mesh(paths), names)
            if steps and not np.array_equal(sites.positions, positions):
                raise ValueError(
                    f"the mesh of {file} changes at time {time:g}; resample the steps onto one mesh"
                )
            positions = sites.positions
            steps.append(np.hstack([sites.arrays[name] for name in names]))
        if len(steps) == 1:
            return positions, steps[0]
        return positions, np.stack(steps)

    def _read_prediction_points(self, file: Path) -> Array:
        positions = _read_first_mesh(file).select_sites(self._on_cells).positions
        if positions[:, self._dimension :].any():
            raise ValueError(f"expected z = 0 in {file}, as in the training meshes")
        return positions[:, : self._dimension]

    def _scatter_values(self, site_values: Array, sites: Sites) -> dict[str, Array]:
        """Each field on all entries of the mesh, with NaN where there is no site."""
        values = site_values[sites.site_indices]
        values[sites.site_indices < 0] = np.nan
        offsets = np.cumsum(list(self._component_counts.values()))[:-1]
        return dict(zip(self._component_counts, np.split(values, offsets, axis=1), strict=True))


def _read_first_mesh(file: Path) -> Mesh:
    steps = read_time_steps(file)
    return Mesh(steps[min(steps)])


def _read_common_times(files: list[Path]) -> Array:
    """The times that all files share. A single step is a steady state, whatever its time."""
    expected = np.array(list(read_time_steps(files[0])))
    for file in files[1:]:
        times = np.array(list(read_time_steps(file)))
        is_equal = len(times) == len(expected)
        if is_equal and len(times) > 1:
            # Times in a .pvd file are rounded, often to six digits.
            is_equal = np.allclose(times, expected, rtol=0, atol=1e-3 * np.diff(expected).min())
        if not is_equal:
            raise ValueError(
                f"{file} has the times {times}, but {files[0]} has {expected}; "
                "save every case at the same times"
            )
    return expected
