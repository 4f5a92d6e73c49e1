"""Synthetic finite-element cases: a plate with an elliptical hole or notch, meshed for each case.

The plate is [0, 2] x [0, 1], in plane stress, with a Young's modulus of 1 and a Poisson's ratio of
0.3. An *ellipse* is its center and semi-axes, (x, y, a, b). With y = 1 it is a notch.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import skfem
from scipy.spatial import Delaunay, KDTree
from skfem.helpers import sym_grad
from skfem.models.elasticity import linear_elasticity, linear_stress
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import VTK_TRIANGLE, vtkUnstructuredGrid

from mfop.data.arrays import Array
from mfop.data.io.vtk_files import write_vtu

_LAME_PARAMETERS = (0.3 / (1 - 0.3**2), 1 / (2 * 1.3))
_SMOOTHING_COUNT = 3


def sample_boundary(ellipse: Sequence[float], count_points: Callable[[float], int]) -> Array:
    """Points on the arc, then on each straight side. `count_points` takes the length of each."""
    x, y, a, b = ellipse
    start_angle, corners = 0.0, np.array([[0, 1], [0, 0], [2, 0], [2, 1], [0, 1]])
    if y == 1:
        start_angle, corners = np.pi, np.array([[x + a, 1], *corners[-2::-1], [x - a, 1]])
    count = count_points((a + b) * (2 * np.pi - start_angle))
    angles = np.linspace(start_angle, 2 * np.pi, count, endpoint=False)
    sides = [
        np.linspace(first, last, count_points(np.hypot(*(last - first))), endpoint=False)
        for first, last in pairwise(corners)
    ]
    return np.vstack([np.c_[x + a * np.cos(angles), y + b * np.sin(angles)], *sides])


def create_mesh(
    ellipse: Sequence[float], spacing: float, generator: np.random.Generator
) -> skfem.MeshTri:
    """A randomly shifted lattice within the boundary, improved by Laplacian smoothing."""
    x, y, a, b = ellipse
    boundary = sample_boundary(ellipse, lambda length: round(length / spacing))

    def is_solid(points: Array) -> Array:
        return np.square((points - [x, y]) / [a, b]).sum(-1) > 1

    def triangulate(points: Array) -> Array:
        triangles = Delaunay(points).simplices
        return triangles[is_solid(points[triangles].mean(1))]

    rows, columns = np.indices((round(1.2 / spacing), round(2 / spacing))).reshape(2, -1)
    lattice = spacing * (np.c_[columns + rows % 2 / 2, 0.87 * rows] + generator.uniform(0, 1, 2))
    is_inside = is_solid(lattice) & (lattice < [2, 1]).all(1)
    is_inside &= KDTree(boundary).query(lattice)[0] > 0.7 * spacing
    points = np.vstack([boundary, lattice[is_inside]])
    for _ in range(_SMOOTHING_COUNT):
        triangles = triangulate(points)
        sums = np.zeros_like(points)
        np.add.at(sums, triangles, points[triangles].mean(1)[:, None])
        points[len(boundary) :] = (sums / np.bincount(triangles.ravel())[:, None])[len(boundary) :]
    return skfem.MeshTri(points.T.copy(), triangulate(points).T.copy())


def solve_plate(mesh: skfem.MeshTri, transverse_load: float = 0.0) -> Array:
    """`(nodes, 3)`: the two displacements and the von Mises stress, by quadratic elements.

    The edge x = 0 is clamped, x = 2 has a unit traction, and y = 0 and 1 have `transverse_load`.
    """
    element = skfem.ElementVector(skfem.ElementTriP2())
    basis = skfem.Basis(mesh, element)

    @skfem.LinearForm
    def traction(test: Array, at: skfem.FacetBasis) -> Array:
        is_long_edge = np.abs(at.x[1] - 0.5) > 0.5 - 1e-9
        return test[0] * (at.x[0] > 2 - 1e-9) + transverse_load * test[1] * at.n[1] * is_long_edge

    load = traction.assemble(skfem.FacetBasis(mesh, element))
    stiffness = linear_elasticity(*_LAME_PARAMETERS).assemble(basis)
    clamped = basis.get_dofs(lambda position: position[0] < 1e-9)
    solution = skfem.solve(*skfem.condense(stiffness, load, D=clamped))
    (xx, xy), (_, yy) = linear_stress(*_LAME_PARAMETERS)(sym_grad(basis.interpolate(solution)))
    von_mises = np.sqrt(xx**2 - xx * yy + yy**2 + 3 * xy**2)
    stress = basis.with_element(skfem.ElementTriP1()).project(von_mises)
    return np.column_stack([*solution[basis.nodal_dofs], stress])


def write_case(path: Path, mesh: skfem.MeshTri, stress: Array) -> None:
    """Write a .vtu file with the point field "stress"."""
    points = vtkPoints()
    points.SetData(numpy_to_vtk(np.pad(mesh.p.T, [(0, 0), (0, 1)]), deep=True))
    grid = vtkUnstructuredGrid()
    grid.SetPoints(points)
    for triangle in mesh.t.T.tolist():
        grid.InsertNextCell(VTK_TRIANGLE, 3, triangle)
    array = numpy_to_vtk(np.ascontiguousarray(stress), deep=True)
    array.SetName("stress")
    grid.GetPointData().AddArray(array)
    write_vtu(grid, path)
