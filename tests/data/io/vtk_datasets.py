"""Small VTK datasets that hold a linear field, built, written and read by VTK itself."""

import numpy as np
from vtkmodules import vtkCommonDataModel as model
from vtkmodules import vtkIOXML
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkFiltersSources import vtkCellTypeSource, vtkPlaneSource
from vtkmodules.vtkIOLegacy import vtkDataSetWriter


def compute_exact(positions):
    return positions @ [1.0, 10, 100][: positions.shape[1]]


def get_positions(dataset, on_cells):
    points = np.array([dataset.GetPoint(i) for i in range(dataset.GetNumberOfPoints())])
    if not on_cells:
        return points
    centres = []
    for index in range(dataset.GetNumberOfCells()):
        cell = dataset.GetCell(index)
        centres.append(
            points[[cell.GetPointId(i) for i in range(cell.GetNumberOfPoints())]].mean(0)
        )
    return np.array(centres)


def get_attributes(dataset, on_cells):
    return dataset.GetCellData() if on_cells else dataset.GetPointData()


def add_array(dataset, on_cells, name, values):
    array = numpy_to_vtk(np.ascontiguousarray(values), deep=True)
    array.SetName(name)
    get_attributes(dataset, on_cells).AddArray(array)
    return dataset


def add_exact(dataset, on_cells, offset=0):
    return add_array(
        dataset, on_cells, "u", compute_exact(get_positions(dataset, on_cells)) + offset
    )


def create_points(coordinates):
    points = vtkPoints()
    points.SetData(numpy_to_vtk(np.array(coordinates, float), deep=True))
    return points


def create_grid(coordinates, cells):
    grid = model.vtkUnstructuredGrid()
    grid.SetPoints(create_points(coordinates))
    for cell_type, point_ids in cells:
        grid.InsertNextCell(cell_type, len(point_ids), point_ids)
    return grid


def create_strip(start, stop):
    """Unit squares from x = `start` to `stop`."""
    points = [[x, y, 0] for x in range(start, stop + 1) for y in (0, 1)]
    quads = [[i, i + 2, i + 3, i + 1] for i in range(0, len(points) - 2, 2)]
    return create_grid(points, [(model.VTK_QUAD, quad) for quad in quads])


def create_block(cell_type):
    source = vtkCellTypeSource(cell_type=cell_type, blocks_dimensions=(2, 2, 2), cell_order=3)
    source.Update()
    return source.GetOutput()


def create_mixed_grid():
    """Cell types alternate, so a reader that groups cells by type reorders them."""
    points = [[x, y, z] for z in (0, 1) for y in (0, 2) for x in (0, 3)] + [[1, 1, 5]]
    cells = [(model.VTK_TETRA, [4, 5, 6, 8]), (model.VTK_VOXEL, list(range(8)))]
    cells += [(model.VTK_QUADRATIC_EDGE, [0, 8, 4]), (model.VTK_TETRA, [5, 7, 6, 8])]
    grid = create_grid(points, cells)
    faces = model.vtkCellArray()
    for face in [4, 6, 7, 5], [4, 5, 8], [5, 7, 8], [7, 6, 8], [6, 4, 8]:
        faces.InsertNextCell(len(face), face)
    grid.InsertNextCell(model.VTK_POLYHEDRON, 5, [4, 5, 6, 7, 8], faces)
    return grid


def create_surface():
    source = vtkPlaneSource(resolution=(3, 2))
    source.Update()
    return source.GetOutput()


def create_image():
    return model.vtkImageData(dimensions=(4, 3, 2), spacing=(0.5, 1, 2), origin=(1, 2, 3))


def create_rectilinear_grid():
    grid = model.vtkRectilinearGrid(dimensions=(3, 2, 1))
    grid.SetXCoordinates(numpy_to_vtk(np.array([0.0, 1, 4]), deep=True))
    grid.SetYCoordinates(numpy_to_vtk(np.array([2.0, 3]), deep=True))
    grid.SetZCoordinates(numpy_to_vtk(np.array([0.0]), deep=True))
    return grid


def create_structured_grid():
    grid = model.vtkStructuredGrid()
    grid.SetDimensions(4, 2, 1)
    grid.SetPoints(create_points([[x + y / 2, y, 0] for y in range(2) for x in range(4)]))
    return grid


def write_mesh(dataset, path, **settings):
    writer_type = vtkDataSetWriter if path.suffix == ".vtk" else vtkIOXML.vtkXMLDataSetWriter
    path.parent.mkdir(exist_ok=True)
    writer = writer_type(file_name=str(path), **settings)
    writer.SetInputData(dataset)
    assert writer.Write()
    return path


def write_collection(path, entries):
    datasets = [f'<DataSet timestep="{t}" part="{part}" file="{f}"/>' for t, part, f in entries]
    body = "".join(datasets)
    path.write_text(f'<VTKFile type="Collection"><Collection>{body}</Collection></VTKFile>')
    return path


def read_vtu(path):
    reader = vtkIOXML.vtkXMLUnstructuredGridReader(file_name=str(path))
    reader.Update()
    return reader.GetOutput()


def get_array(dataset, on_cells, name):
    return vtk_to_numpy(get_attributes(dataset, on_cells).GetArray(name))
