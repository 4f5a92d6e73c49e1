"""The boundary loops of a plane mesh, recovered from its nodes alone."""

import numpy as np
from scipy.spatial import Delaunay, QhullError

from mfop.data.arrays import Array

_VOID_RADIUS_RATIO = 2.2  # of a triangle's circumradius to the least ones at its vertices
_FLAT_ANGLE = np.radians(125)
_CORNER_ANGLE = np.radians(80)
_LONG_EDGE_RATIO = 1.25


def find_boundary_loops(points: Array) -> list[Array] | None:
    """Closed loops `(nodes, 2)` with the domain on their left; None if they are not simple.

    The Delaunay triangulation also fills holes and concave parts. Their triangles are much larger
    than those of the mesh, or span two boundary edges, and are removed.
    """
    try:
        triangulation = Delaunay(points - points.mean(0))
    except QhullError:
        return None
    triangles = triangulation.simplices  # counterclockwise; edge k is opposite vertex k
    starts, ends = np.roll(triangles, -1, 1), np.roll(triangles, 1, 1)
    to_start, to_end = points[starts] - points[triangles], points[ends] - points[triangles]
    lengths = np.linalg.norm(to_end - to_start, axis=-1)
    cross = to_start[..., 0] * to_end[..., 1] - to_start[..., 1] * to_end[..., 0]
    angles = np.arctan2(np.abs(cross), (to_start * to_end).sum(-1))
    radii = lengths.max(1) / (2 * np.sin(angles.max(1)))
    least_radii = np.full(len(points), np.inf)
    np.minimum.at(least_radii, triangles, radii[:, None])
    is_void = radii > _VOID_RADIUS_RATIO * least_radii[triangles].max(1)
    while True:
        # A neighbor index of -1, beyond the convex hull, reads the appended entry.
        is_boundary = np.append(is_void, True)[triangulation.neighbors] & ~is_void[:, None]
        incoming, outgoing = np.zeros((2, len(points)))
        incoming[ends[is_boundary]] = outgoing[starts[is_boundary]] = lengths[is_boundary]
        is_long = lengths > _LONG_EDGE_RATIO * (incoming[starts] + outgoing[ends]) / 2
        is_chord = is_boundary & ((angles > _FLAT_ANGLE) | (is_long & (angles > _CORNER_ANGLE)))
        if not is_chord.any():
            return _join_edges(points, starts[is_boundary], ends[is_boundary])
        is_void |= is_chord.any(1)


def _join_edges(points: Array, starts: Array, ends: Array) -> list[Array] | None:
    successors = dict(zip(starts.tolist(), ends.tolist(), strict=True))
    if not successors or len(successors) != len(starts):
        return None
    loops = []
    while successors:
        loop = [next(iter(successors))]
        while loop[-1] in successors:
            loop.append(successors.pop(loop[-1]))
        loops.append(points[loop[:-1]])
    return loops if min(map(len, loops)) >= 3 else None
