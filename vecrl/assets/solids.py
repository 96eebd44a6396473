"""A collision mesh as convex shapes: its hull, or the parts that it divides into."""

import logging
from typing import Any

import numpy as np

from vecrl.assets.decomposition import decomposed
from vecrl.assets.description import Pose, Shape
from vecrl.assets.hulls import convex_hull, hull_faces, hull_triangles
from vecrl.assets.options import Collision
from vecrl.errors import abridged
from vecrl.support.rotations import Array

logger = logging.getLogger(__name__)

SHALLOW = 0.01  # of a mesh's size; a shallower hollow is passed over
MOST_PROBES = 2000


class Solids:
    """Serves one robot file, and remembers the hollows that its hulls fill."""

    def __init__(self, collision: Collision) -> None:
        self._collision = collision
        self._filled: list[tuple[float, str]] = []

    def shapes(self, triangles: Array, pose: Pose, link: str, corners: Array | None = None) -> list[Shape]:
        """`corners` are those of its hull, if the file has chosen them."""
        hull = convex_hull(triangles.reshape(-1, 3) if corners is None else corners, pose)
        if not (depth := _hollow_depth(triangles)):
            return [hull]
        if self._collision == "parts":
            pieces = [part for piece in _pieces(triangles) for part in _convex_parts(piece)]
            return [convex_hull(points, pose) for points in pieces if np.linalg.matrix_rank(points - points[0]) > 1]
        share = _empty_share(triangles)
        amount = f"{share:.0%} of the hull, " if share > 0.005 else ""
        self._filled.append((depth, f"'{link}' ({amount}as deep as {1000 * depth:.3g} mm)"))
        return [hull]

    def report(self, source: object) -> None:
        if self._filled:
            links = abridged((text for _, text in sorted(self._filled, reverse=True)), 12)
            message = (
                '%s: concave meshes collide as their hulls, so hollows are filled on %s. collision="parts" keeps them.'
            )
            logger.warning(message, source, links)


def _hollow_depth(triangles: Array) -> float:
    """How far the surface lies inside its hull, or zero if that is negligible."""
    points = triangles.reshape(-1, 3)
    faces, probes = hull_faces(points), triangles.mean(1)[:: len(triangles) // MOST_PROBES + 1]
    batches = np.array_split(probes, min(len(probes), len(faces) // 1000 + 1))  # to bound the memory
    depth = max(-(batch @ faces[:, :3].T + faces[:, 3]).max(1).min() for batch in batches)
    return float(depth) if depth > SHALLOW * np.ptp(points, axis=0).max() else 0.0


def _empty_share(triangles: Array) -> float:
    """Of the hull's volume. Zero for a mesh that does not enclose one."""
    mesh = _joined(triangles)
    if not (mesh.is_watertight and mesh.is_winding_consistent):
        return 0.0
    hull = np.abs(np.linalg.det(hull_triangles(mesh.vertices) - mesh.vertices.mean(0))).sum() / 6
    return float(1 - abs(mesh.volume) / hull)


def _pieces(triangles: Array) -> list[Array]:
    """Files often hold several solids that are convex already, and these need no approximation."""
    faces = np.asarray(_joined(triangles).faces)
    # A solid ends where every edge so far has been met in both directions. These products then cancel exactly.
    first, second = np.random.default_rng(0).integers(2**63, size=(2, faces.max() + 1), dtype=np.uint64)
    ahead = np.roll(faces, 1, axis=1)
    unmatched = np.cumsum((first[faces] * second[ahead] - first[ahead] * second[faces]).sum(1))
    pieces = np.split(triangles, np.flatnonzero(unmatched[:-1] == 0) + 1)
    volumes = np.array([np.linalg.det(piece - piece.mean((0, 1))).sum() for piece in pieces])
    has_cavity = volumes.min() < -1e-9 * volumes.max() < 0  # a piece that faces inwards, among others
    is_two_sided = any(len(piece) == 2 for piece in pieces)
    return [triangles] if has_cavity or is_two_sided else pieces


def _convex_parts(triangles: Array) -> list[Array]:
    if not _hollow_depth(triangles):
        return [triangles.reshape(-1, 3)]
    mesh = _joined(triangles)
    mesh.fill_holes()  # CoACD would close the mesh on a grid, which is slow and thickens it
    mesh.fix_normals(multibody=False)
    return decomposed(np.array(mesh.vertices), np.array(mesh.faces))


def _joined(triangles: Array) -> Any:
    """As a mesh in which triangles share their corners."""
    import trimesh  # slow to import

    vertices, corners = np.unique(triangles.reshape(-1, 3) + 0.0, axis=0, return_inverse=True)
    return trimesh.Trimesh(vertices, corners.reshape(-1, 3), process=False)
