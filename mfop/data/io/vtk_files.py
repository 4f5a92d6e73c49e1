"""Reading and writing VTK's file formats, with VTK's error messages raised as exceptions."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from vtkmodules import vtkIOXML
from vtkmodules.vtkCommonCore import vtkLogger, vtkOutputWindow, vtkStringOutputWindow
from vtkmodules.vtkIOLegacy import vtkDataSetReader

from mfop.data.files import check_free_resources, translate_read_errors
from mfop.data.names import validate_choice

_READER_TYPES: dict[str, Any] = {
    ".vtk": vtkDataSetReader,
    ".vtu": vtkIOXML.vtkXMLUnstructuredGridReader,
    ".vtp": vtkIOXML.vtkXMLPolyDataReader,
    ".vti": vtkIOXML.vtkXMLImageDataReader,
    ".vtr": vtkIOXML.vtkXMLRectilinearGridReader,
    ".vts": vtkIOXML.vtkXMLStructuredGridReader,
    ".pvtu": vtkIOXML.vtkXMLPUnstructuredGridReader,
    ".pvtp": vtkIOXML.vtkXMLPPolyDataReader,
    ".pvti": vtkIOXML.vtkXMLPImageDataReader,
    ".pvtr": vtkIOXML.vtkXMLPRectilinearGridReader,
    ".pvts": vtkIOXML.vtkXMLPStructuredGridReader,
}
_UNSTRUCTURED_SUFFIXES = (".vtu", ".vtp", ".pvtu", ".pvtp")


@contextmanager
def raise_vtk_errors() -> Iterator[None]:
    """VTK only logs its errors, and continues with partial data. Raise them as a ValueError."""
    previous_window = vtkOutputWindow.GetInstance()
    previous_verbosity = vtkLogger.GetCurrentVerbosityCutoff()
    window = vtkStringOutputWindow()
    vtkOutputWindow.SetInstance(window)
    vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)
    try:
        yield
    finally:
        vtkOutputWindow.SetInstance(previous_window)
        vtkLogger.SetStderrVerbosity(previous_verbosity)
    if log := window.GetOutput():
        # The first line of a message is its location in VTK's source.
        raise ValueError(log.splitlines()[1])


def read_pieces(path: Path) -> list[Any]:
    """One vtkDataSet for each piece of a file."""
    suffix = path.suffix.lower()
    validate_choice(f"suffix of the mesh file {path}:", suffix, _READER_TYPES)
    with translate_read_errors(path) as file, raise_vtk_errors():
        check_free_resources(f"Reading {file}", memory_bytes=10 * file.stat().st_size)
        reader = _READER_TYPES[suffix]()
        reader.SetFileName(os.fsencode(file))
        if suffix == ".vtk":
            # By default, only the first array of each kind is read.
            reader.ReadAllScalarsOn()
            reader.ReadAllVectorsOn()
            reader.ReadAllNormalsOn()
            reader.ReadAllTensorsOn()
            reader.ReadAllFieldsOn()
        reader.UpdateInformation()
        piece_count = 1
        if suffix in _UNSTRUCTURED_SUFFIXES:
            piece_count = reader.GetNumberOfPieces()
        pieces = []
        for index in range(piece_count):
            reader.UpdatePiece(index, piece_count, 0)
            output = reader.GetOutputDataObject(0)
            if output is not None and output.GetNumberOfPoints() > 0:
                piece = output.NewInstance()
                piece.DeepCopy(output)
                pieces.append(piece)
    return pieces


def write_vtu(grid: Any, path: Path) -> None:
    writer: Any = vtkIOXML.vtkXMLUnstructuredGridWriter()  # its stubs reject a path in bytes
    writer.SetFileName(os.fsencode(path))
    writer.SetInputData(grid)
    with raise_vtk_errors():
        writer.Write()


def read_time_steps(path: Path) -> dict[float, list[Path]]:
    """The files of each time step of a .pvd file, by ascending time. Any other file is one step."""
    if path.suffix.lower() != ".pvd":
        return {0.0: [path]}
    steps = defaultdict(list)
    entry_counts = Counter[tuple]()
    with translate_read_errors(path) as file:
        for entry in ElementTree.parse(file).iter("DataSet"):
            time = float(entry.get("timestep") or 0)
            steps[time].append(file.parent / entry.attrib["file"].replace("\\", "/"))
            if "timestep" in entry.attrib:
                entry_counts[time, entry.get("group"), entry.get("part"), entry.get("name")] += 1
    for (time, *_), count in entry_counts.items():
        if count > 1:
            raise ValueError(
                f"{path} lists one part {count} times at timestep {time:g}, as a restarted run "
                "does; remove the stale entries, or give each piece its own part number"
            )
    if not steps or not np.isfinite(list(steps)).all():
        raise ValueError(f"expected DataSet entries with finite timestep values in {path}")
    return dict(sorted(steps.items()))


def write_pvd(file_names: Mapping[float, str], path: Path) -> None:
    """Write the index of a time series. `file_names` are relative to the directory of `path`."""
    root = ElementTree.Element("VTKFile", type="Collection", version="0.1")
    collection = ElementTree.SubElement(root, "Collection")
    for time, name in file_names.items():
        ElementTree.SubElement(collection, "DataSet", timestep=str(time), part="0", file=name)
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
