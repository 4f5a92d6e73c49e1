"""Meshes from VTK's own writers, and predictions opened in VTK's own readers."""

import html
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from data.io.vtk_datasets import (
    add_array,
    add_exact,
    compute_exact,
    create_block,
    create_grid,
    create_image,
    create_mixed_grid,
    create_rectilinear_grid,
    create_strip,
    create_structured_grid,
    create_surface,
    get_array,
    get_positions,
    read_vtu,
    write_collection,
    write_mesh,
)
from vtkmodules import vtkCommonDataModel as model
from vtkmodules import vtkIOXML
from vtkmodules.util.vtkAlgorithm import VTKPythonAlgorithmBase
from vtkmodules.vtkCommonExecutionModel import vtkStreamingDemandDrivenPipeline as Pipeline
from vtkmodules.vtkIOParallelXML import vtkXMLPDataSetWriter, vtkXMLPUnstructuredGridWriter

from mfop.data.io.cases import read_cases
from mfop.data.io.sheets import read_sheet

SAMPLES = Path(__file__).parent / "samples"
FLAGS = model.vtkDataSetAttributes
BOTH_ASSOCIATIONS = pytest.mark.parametrize("on_cells", [False, True], ids=["points", "cells"])


def read_files(*paths, values=("u",)):
    sheet_path = paths[0].parent / "cases.csv"
    rows = "".join(f"{path.name},{index}\n" for index, path in enumerate(paths))
    sheet_path.write_text("file,a\n" + rows)
    return read_cases(sheet_path, ["a"], list(values))


def write_predictions(cases, output_directory, predicted):
    flags = pd.DataFrame({"outside_training_range": ["a"] * len(predicted)})
    cases.write(output_directory, flags, predicted)


def assert_round_trip(path, on_cells, expected_positions):
    """Check the sites that are read, and return a written prediction of the exact field."""
    cases = read_files(path)
    points = cases.fields.points
    np.testing.assert_allclose(points, expected_positions[:, : points.shape[1]], atol=1e-6)
    expected = compute_exact(expected_positions)
    np.testing.assert_allclose(cases.fields.values[0, :, 0], expected, atol=1e-4, rtol=1e-5)
    write_predictions(cases, path.parent, compute_exact(points)[None, :, None])
    written = read_vtu(path.parent / "prediction-1.vtu")
    values = get_array(written, on_cells, "u")
    has_value = np.isfinite(values)
    exact = compute_exact(get_positions(written, on_cells))
    np.testing.assert_allclose(values[has_value], exact[has_value], atol=1e-4)
    assert has_value.sum() >= len(points)
    assert get_array(written, on_cells, "outside_training_range").all()
    return written


@pytest.mark.parametrize("compressor_type", range(4), ids=["none", "zlib", "lz4", "lzma"])
@pytest.mark.parametrize(
    "settings",
    [{}, {"data_mode": 0}, {"data_mode": 1}, {"encode_appended_data": False}, {"byte_order": 0}],
    ids=["default", "ascii", "inline", "raw", "big-endian"],
)
def test_every_vtu_encoding_is_read(settings, compressor_type, tmp_path):
    grid = add_exact(create_mixed_grid(), True)
    path = write_mesh(grid, tmp_path / "f.vtu", compressor_type=compressor_type, **settings)
    assert_round_trip(path, True, get_positions(grid, True))


@BOTH_ASSOCIATIONS
@pytest.mark.parametrize(
    "cell_type",
    ["QUADRATIC_TRIANGLE", "QUADRATIC_TETRA", "TRIQUADRATIC_HEXAHEDRON", "LAGRANGE_HEXAHEDRON"],
)
def test_higher_order_cells_round_trip(cell_type, on_cells, tmp_path):
    grid = add_exact(create_block(getattr(model, f"VTK_{cell_type}")), on_cells)
    path = write_mesh(grid, tmp_path / "f.vtu")
    written = assert_round_trip(path, on_cells, get_positions(grid, on_cells))
    assert written.GetCellType(0) == grid.GetCellType(0)


@BOTH_ASSOCIATIONS
@pytest.mark.parametrize(
    ("suffix", "create_dataset"),
    [
        ("vtu", create_mixed_grid),
        ("vtp", create_surface),
        ("vti", create_image),
        ("vtr", create_rectilinear_grid),
        ("vts", create_structured_grid),
        ("vtk", create_mixed_grid),
        ("vtk", create_surface),
        ("vtk", create_image),
    ],
)
def test_every_format_round_trips(suffix, create_dataset, on_cells, tmp_path):
    dataset = add_exact(create_dataset(), on_cells)
    path = write_mesh(dataset, tmp_path / f"f.{suffix}")
    written = assert_round_trip(path, on_cells, get_positions(dataset, on_cells))
    for index in range(dataset.GetNumberOfCells()):
        assert written.GetCellType(index) == dataset.GetCellType(index)
        assert (
            written.GetCell(index).GetNumberOfFaces() == dataset.GetCell(index).GetNumberOfFaces()
        )


def test_a_legacy_file_without_cells_gives_all_its_scalars(tmp_path):
    header = "# vtk DataFile Version 3.0\ntitle\nASCII\nDATASET POLYDATA\n"
    scalars = "SCALARS {} float\nLOOKUP_TABLE default\n{}\n"
    body = "POINTS 2 float\n0 0 0 1 0 0\nPOINT_DATA 2\n"
    (tmp_path / "f.vtk").write_text(
        header + body + scalars.format("p", "1 2") + scalars.format("u", "3 4")
    )
    assert read_files(tmp_path / "f.vtk").fields.values.ravel().tolist() == [3, 4]


@pytest.mark.parametrize(
    ("name", "cell_count"), [("hexahedra", 4), ("polyhedra", 3), ("two_pieces", 4)]
)
def test_each_cell_of_a_sample_holds_its_lowest_x(name, cell_count, tmp_path):
    (tmp_path / "cases.csv").write_text(f"file,a\n{SAMPLES / name}.vtu,1\n", "utf-8")
    fields = read_cases(tmp_path / "cases.csv", ["a"], ["u"]).fields
    assert fields.values.ravel().tolist() == list(range(0, 10 * cell_count, 10))
    np.testing.assert_array_equal(np.floor(fields.points[:, 0]), fields.values.ravel())


@BOTH_ASSOCIATIONS
@pytest.mark.parametrize("suffix", ["vtu", "pvtu"])
def test_points_that_pieces_share_are_read_once_and_written_to_both(suffix, on_cells, tmp_path):
    class StripSource(VTKPythonAlgorithmBase):
        def RequestInformation(self, request, inputs, outputs):
            outputs.GetInformationObject(0).Set(self.CAN_HANDLE_PIECE_REQUEST(), 1)
            return 1

        def RequestData(self, request, inputs, outputs):
            piece = outputs.GetInformationObject(0).Get(Pipeline.UPDATE_PIECE_NUMBER())
            strip = add_exact(create_strip(2 * piece, 2 * piece + 2), on_cells)
            model.vtkUnstructuredGrid.GetData(outputs).ShallowCopy(strip)
            return 1

    source = StripSource(nInputPorts=0, outputType="vtkUnstructuredGrid")
    writer = vtkIOXML.vtkXMLUnstructuredGridWriter()
    if suffix == "pvtu":
        writer = vtkXMLPUnstructuredGridWriter(start_piece=0, end_piece=2)
    path = tmp_path / f"f.{suffix}"
    writer.SetFileName(str(path))
    writer.SetNumberOfPieces(3)
    writer.SetInputConnection(source.GetOutputPort())
    assert writer.Write()
    written = assert_round_trip(path, on_cells, get_positions(create_strip(0, 6), on_cells))
    assert written.GetNumberOfPoints() == 18
    assert np.isfinite(get_array(written, on_cells, "u")).all()
    if suffix == "pvtu":
        (tmp_path / "f_1.vtu").unlink()
        with pytest.raises(ValueError, match="f.pvtu is damaged"):
            read_files(path)


def test_coincident_points_of_one_piece_keep_their_own_values(tmp_path):
    lines = [(model.VTK_LINE, [0, 1]), (model.VTK_LINE, [2, 3])]
    grid = create_grid([[x, 0, 0] for x in (0, 1, 1, 2)], lines)
    path = write_mesh(add_array(grid, False, "u", [0.0, 1, 5, 6]), tmp_path / "f.vtu")
    assert read_files(path).fields.values.ravel().tolist() == [0, 1, 5, 6]


@pytest.mark.parametrize("flag", [FLAGS.DUPLICATECELL, FLAGS.HIDDENCELL])
@pytest.mark.parametrize(("on_cells", "is_kept"), [(True, [0, 1, 1]), (False, [0, 0] + [1] * 6)])
def test_ghost_cells_and_their_own_points_are_left_out(flag, on_cells, is_kept, tmp_path):
    grid = create_strip(0, 3)
    is_kept = np.array(is_kept, bool)
    positions = get_positions(grid, on_cells)
    add_array(grid, on_cells, "u", np.where(is_kept, compute_exact(positions), np.nan))
    flags = np.array([flag, FLAGS.EXTERIORCELL, 0], np.uint8)
    add_array(grid, True, "vtkGhostType", flags)
    written = assert_round_trip(write_mesh(grid, tmp_path / "f.vtu"), on_cells, positions[is_kept])
    np.testing.assert_array_equal(np.isfinite(get_array(written, on_cells, "u")), is_kept)
    np.testing.assert_array_equal(get_array(written, True, "vtkGhostType"), flags)


@pytest.mark.parametrize(("on_cells", "hidden_index"), [(True, 0), (False, 4)])
def test_a_blanked_point_and_its_cells_are_left_out(on_cells, hidden_index, tmp_path):
    grid = add_exact(create_structured_grid(), on_cells)
    positions = np.delete(get_positions(grid, on_cells), hidden_index, axis=0)
    grid.BlankPoint(4)
    assert_round_trip(write_mesh(grid, tmp_path / "f.vts"), on_cells, positions)


@BOTH_ASSOCIATIONS
def test_a_ghost_layer_takes_the_values_of_the_piece_that_owns_it(on_cells, tmp_path):
    left = create_strip(0, 3)
    is_ghost = get_positions(left, on_cells)[:, 0] > 2
    add_exact(left, on_cells, offset=1e6 * is_ghost)
    add_array(left, on_cells, "vtkGhostType", is_ghost.astype(np.uint8))
    write_mesh(left, tmp_path / "0.vtu")
    write_mesh(add_exact(create_strip(2, 4), on_cells), tmp_path / "1.vtu")
    path = write_collection(tmp_path / "f.pvd", [(7, 0, "0.vtu"), (7, 1, "1.vtu")])
    written = assert_round_trip(path, on_cells, get_positions(create_strip(0, 4), on_cells))
    assert np.isfinite(get_array(written, on_cells, "u")).all()


def write_series(path, times, on_cells=True, length=4):
    entries = []
    for time in times:
        for part, strip in enumerate([create_strip(0, 2), create_strip(2, length)]):
            name = f"{time}-{part}.vtu"
            write_mesh(add_exact(strip, on_cells, 1000 * time), path.with_suffix("") / name)
            entries.append((time, part, f"{path.stem}\\{name}"))
    return write_collection(path, entries)


@BOTH_ASSOCIATIONS
@pytest.mark.parametrize("second_length", [4, 5], ids=["shared mesh", "own meshes"])
def test_a_pvd_file_gives_the_time_axis_and_is_written_back(on_cells, second_length, tmp_path):
    cases = read_files(
        write_series(tmp_path / "first.pvd", [10, 0.5, 2], on_cells),
        write_series(tmp_path / "second.pvd", [0.5, 2, 10], on_cells, second_length),
    )
    times = np.array([0.5, 2, 10])
    np.testing.assert_array_equal(cases.fields.axes["t"], times)
    assert cases.fields.layout.shared == (second_length == 4)
    exact = compute_exact(get_positions(create_strip(0, second_length), on_cells))
    np.testing.assert_allclose(cases.fields.values[1][..., 0], exact + 1000 * times[:, None])

    write_predictions(cases, tmp_path, cases.fields.values)
    entries = list(ElementTree.parse(tmp_path / "prediction-2.pvd").iter("DataSet"))
    assert [float(entry.get("timestep")) for entry in entries] == times.tolist()
    for time, entry in zip(times, entries, strict=True):
        grid = read_vtu(tmp_path / entry.get("file"))
        expected = compute_exact(get_positions(grid, on_cells)) + 1000 * time
        np.testing.assert_allclose(get_array(grid, on_cells, "u"), expected)


def test_different_times_and_moving_meshes_are_refused(tmp_path):
    first = write_series(tmp_path / "first.pvd", [0, 1])
    for times in [0, 2], [0, 1, 2], [0]:
        with pytest.raises(ValueError, match="second.pvd has the times"):
            read_files(first, write_series(tmp_path / "second.pvd", times))
    write_mesh(add_exact(create_strip(5, 7), True), tmp_path / "first/1-1.vtu")
    with pytest.raises(ValueError, match="first.pvd changes at time 1"):
        read_files(first)


def test_a_prediction_sheet_names_its_meshes_with_backslashes(tmp_path):
    cases = read_files(write_mesh(add_exact(create_strip(0, 2), True), tmp_path / "f.vtu"))
    write_mesh(create_strip(3, 6), tmp_path / "meshes/new.vtu")
    write_mesh(create_image(), tmp_path / "solid.vti")
    sheet_path = tmp_path / "new.csv"
    sheet_path.write_text("a,file\n1,meshes\\new.vtu\n2,meshes\\new.vtu\n")
    points = cases.get_prediction_coordinates(read_sheet(sheet_path, ["a"]))["points"]
    write_predictions(cases, tmp_path, [compute_exact(rows) for rows in points])
    written = read_vtu(tmp_path / "prediction-2.vtu")
    assert get_array(written, True, "u").tolist() == [8.5, 9.5, 10.5]
    sheet_path.write_text("a,file\n1,solid.vti\n")
    with pytest.raises(ValueError, match="expected z = 0 in .*solid.vti"):
        cases.get_prediction_coordinates(read_sheet(sheet_path, ["a"]))


def test_names_with_xml_and_non_ascii_characters_round_trip_in_an_ascii_locale(tmp_path):
    name = 'Δp <"a" & b> °C'
    grid = create_strip(0, 2)
    vectors = get_positions(grid, True)
    add_array(add_exact(grid, True), True, html.escape(name), vectors)
    write_mesh(grid, tmp_path / "f.vtu")
    (tmp_path / "cases.csv").write_text("file;Größe\nf.vtu;1\n", "utf-8")
    program = f"""
import locale, pathlib, pandas
from mfop.data.io.cases import read_cases
assert "utf" not in locale.getencoding().lower()
cases = read_cases("cases.csv", [{"Größe"!a}], [{name!a}, "u"])
cases.write(pathlib.Path(), pandas.DataFrame({{"flag": [""]}}), cases.fields.values)
"""
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=environment, check=True)
    written = read_vtu(tmp_path / "prediction-1.vtu")
    np.testing.assert_array_equal(get_array(written, True, name), vectors)
    np.testing.assert_array_equal(get_array(written, True, "u"), compute_exact(vectors))
    assert not get_array(written, True, "outside_training_range").any()


@pytest.mark.parametrize("fraction", [0.02, 0.3, 0.6, 0.9])
@pytest.mark.parametrize("suffix", ["vtu", "vtk"])
def test_a_truncated_file_raises_and_prints_nothing(suffix, fraction, tmp_path, capfd):
    grid = add_exact(create_block(model.VTK_HEXAHEDRON), False)
    path = write_mesh(grid, tmp_path / f"f.{suffix}")
    content = path.read_bytes()
    path.write_bytes(content[: int(fraction * len(content))])
    with pytest.raises(ValueError, match=f"f.{suffix} is damaged"):
        read_files(path)
    assert capfd.readouterr().err == ""


def test_invalid_meshes_and_names_are_refused(tmp_path):
    grid = add_exact(create_strip(0, 1), True)
    path = write_mesh(grid, tmp_path / "f.vtu")
    with pytest.raises(ValueError, match="Unknown field 'U'"):
        read_files(path, values=["U"])
    with pytest.raises(ValueError, match="list the VTK files in a sheet"):
        read_cases(path, ["a"], ["u"])
    with pytest.raises(ValueError, match="expected one of: .vtk, .vtu"):
        read_files(tmp_path / "f.msh")
    with pytest.raises(ValueError, match="missing.vtu, and there is none"):
        read_files(write_collection(tmp_path / "f.pvd", [(0, 0, "missing.vtu")]))
    grid = add_array(create_grid([[0, 0, 0]], [(model.VTK_LINE, [0, 99])]), True, "u", [1.0])
    with pytest.raises(ValueError, match="f.vtu is damaged"):
        read_files(write_mesh(grid, path))


@pytest.mark.parametrize(
    ("suffix", "create_dataset"),
    [
        ("pvtp", create_surface),
        ("pvti", create_image),
        ("pvtr", create_rectilinear_grid),
        ("pvts", create_structured_grid),
    ],
)
def test_every_parallel_format_round_trips(suffix, create_dataset, tmp_path):
    dataset = add_exact(create_dataset(), True)
    writer = vtkXMLPDataSetWriter(file_name=str(tmp_path / f"f.{suffix}"))
    writer.SetInputData(dataset)
    assert writer.Write()
    assert_round_trip(tmp_path / f"f.{suffix}", True, get_positions(dataset, True))


def test_a_time_step_that_a_restart_repeated_is_refused(tmp_path):
    with pytest.raises(ValueError, match="2 times at timestep 0.5"):
        read_files(write_series(tmp_path / "restarted.pvd", [0, 0.5, 0.5, 1], False))


def test_periodic_axes_are_refused_for_meshes(tmp_path):
    (tmp_path / "cases.csv").write_text("a,file\n1,a.vtu\n")
    with pytest.raises(ValueError, match="periodic .* VTK"):
        read_cases(tmp_path / "cases.csv", ["a"], ["u"], periodic={"x": 1})
