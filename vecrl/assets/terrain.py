"""Makes a solid ground of any triangles: turns them outwards, and closes their rim."""

import functools
import hashlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vecrl.assets import height_field
from vecrl.assets.adjacency import facing_inwards, matched_edges
from vecrl.assets.description import Pose
from vecrl.assets.height_field import Samples
from vecrl.assets.meshes import Mesh
from vecrl.assets.ridges import Ridges, creases_among, ridges_at, ridges_of
from vecrl.assets.surfaces import Floats, Indices, Pile, Triangles, areas, batches, have_area, unit
from vecrl.assets.world import Ground
from vecrl.errors import VecrlError
from vecrl.support.rotations import Array

logger = logging.getLogger(__name__)

DEPTH = 10.0  # m of solid under the lowest point
FLOATING = 0.01  # m above a plane


class Shell(NamedTuple):
    mesh: Triangles
    rim: Indices  # the edges that no other triangle shares
    creases: Indices  # see `creases_among`

    @classmethod
    def of(cls, mesh: Triangles) -> "Shell":
        edges = matched_edges(mesh)
        return cls(mesh, edges.alone, creases_among(edges, mesh.normals()))


@dataclass(frozen=True, eq=False)
class Terrain:
    """A height field's triangles are made when they are needed, since they take twenty times its memory."""

    ground: Ground
    source: Samples | Shell
    bounds: Array  # the lowest x, y and z, and then the highest
    underside: NDArray[np.intp] | None = None  # of a mesh that has one: the faces at its lowest that face down

    @property
    def samples(self) -> Samples | None:
        return self.source if isinstance(self.source, Samples) else None

    @property
    def lowest(self) -> float:
        return float(self.bounds[0, 2])

    @property
    def highest(self) -> float:
        return float(self.bounds[1, 2])

    @property
    def triangles(self) -> Array:
        """(count, 3 corners, 3), anticlockwise from outside."""
        return np.concatenate([part.as_corners() for part in self._parts()])

    @functools.cached_property
    def sha256(self) -> str:
        """Of `triangles` in single precision. Runs store it, so it must never change."""
        checksum = hashlib.sha256()
        for part in self._parts():
            points = np.ascontiguousarray(part.points.T, np.float32)
            for batch in batches(len(part.faces)):
                checksum.update(points.take(part.faces[batch], axis=0).data)
        return checksum.hexdigest()

    def _parts(self) -> Iterator[Triangles]:
        if isinstance(source := self.source, Shell):
            return iter([source.mesh])
        return (_in_world(part, source, self.ground.pose) for part in height_field.triangles_by_kind(source))


class Solid:
    """A terrain, with a wall hanging from each open edge. `floor` is the height of the scene's plane, if any.

    Unless the terrain floats above that, its underside opens too, so that nothing is pushed out through a slab.
    """

    def __init__(self, terrain: Terrain, floor: float | None) -> None:
        self._source, self._pose = terrain.source, terrain.ground.pose
        if isinstance(self._source, Samples):
            self._border, rim = _border(self._source, self._pose)
        else:
            if terrain.underside is not None and (floor is None or terrain.lowest < floor + FLOATING):
                points, faces = self._source.mesh
                self._source = Shell.of(Triangles(points, np.delete(faces, terrain.underside, axis=0)))
            mesh, rim = self._source.mesh, self._source.rim
            at_rim, which = np.unique(rim // 3, return_inverse=True)
            self._border, rim = Triangles.of_corners(mesh.corners(at_rim).T), (3 * which + rim % 3).astype(np.int32)
        start, end = (self._border.points.T[each] for each in self._border.ends(rim))
        low_start, low_end = start.copy(), end.copy()
        low_start[:, 2] = low_end[:, 2] = terrain.lowest - DEPTH
        walls = np.concatenate([np.stack([end, start, low_start], 1), np.stack([end, low_start, low_end], 1)])
        self.walls = Triangles.of_corners(walls).with_area()

    def parts(self) -> Iterator[Triangles]:
        """The walls come last."""
        if isinstance(self._source, Shell):
            yield self._source.mesh
        else:
            for rows in height_field.strips(self._source):
                yield _in_world(height_field.triangles_in(self._source, rows), self._source, self._pose)
        yield self.walls

    def ridges(self) -> Iterator[Ridges]:
        """In pieces of one edge each."""
        if isinstance(source := self._source, Shell):
            yield from ridges_at(source.mesh, source.creases)
        else:
            uneven = ~height_field.amid_level_ground(source.heights)
            for rows in height_field.strips(source):
                both = rows, slice(max(rows.start - 1, 0), rows.start)
                own, before = (height_field.triangles_in(source, each, uneven) for each in both)
                yield from ridges_of(_in_world(own, source, self._pose), _in_world(before, source, self._pose))
        yield from ridges_of(self.walls, self._border)


def from_heights(ground: Ground, heights: Array, cell_size: tuple[float, float], max_slope: float) -> Terrain:
    samples, pose = Samples(heights, cell_size, max_slope), ground.pose
    x, y = ((np.arange(count) - (count - 1) / 2) * size for count, size in zip(heights.shape, cell_size, strict=True))
    z = heights
    if not pose.rotation[:2, 2].any():  # with no tilt, the corners and the extreme heights give the bounds
        x, y, z = x[[0, -1]], y[[0, -1]], np.reshape([heights.min(), heights.max()], (2, 1, 1))
    places = (row[0] * x[:, None] + row[1] * y + row[2] * z for row in pose.rotation)
    return Terrain(ground, samples, np.transpose([(each.min(), each.max()) for each in places]) + pose.pos)


def from_mesh(ground: Ground, given: Mesh, scale: float, pose: Pose, source: str) -> Terrain:
    """`source` is the mesh's name in messages."""
    points = _moved(np.multiply(given.vertices.T, scale, dtype=float, order="C"), pose)
    mesh, normals, volumes = _with_area(Triangles(points, given.faces))
    if not normals[2].any():
        raise VecrlError(f"{source} has no surface to stand on. Its z axis must point up.")
    (_, _, lowest), (_, _, highest) = bounds = mesh.bounds()

    edges = matched_edges(mesh)
    if (backwards := facing_inwards(edges, volumes)).any():
        message = "%s: %d of %d triangles face into the ground; turning them over."
        logger.warning(message, source, backwards.sum(), len(backwards))
        del edges, normals
        mesh.faces[backwards] = mesh.faces[backwards, ::-1]
        edges, normals = matched_edges(mesh), mesh.normals()
    downwards = np.flatnonzero(normals[2] < 0)
    underside = downwards[points[2, mesh.faces[downwards]].max(1) <= lowest + 1e-6 * (highest - lowest)]
    shell = Shell(mesh, edges.alone, creases_among(edges, normals))
    return Terrain(ground, shell, bounds, underside if len(underside) else None)


def from_solids(ground: Ground, triangles: Array) -> Terrain:
    """Takes closed shapes that face outwards, as (count, 3 corners, 3)."""
    mesh = Triangles.of_corners(triangles)
    return Terrain(ground, Shell.of(mesh)._replace(rim=np.zeros(0, np.int32)), mesh.bounds())


def _with_area(mesh: Triangles) -> tuple[Triangles, Floats, Array]:
    """Also returns the normals, and the volume between each face and a floor under them all."""
    room, floor = len(mesh.faces), mesh.points[2].min() - DEPTH
    faces, volumes, normals = Pile(np.int32, room, (3,)), Pile(float, room), np.empty((3, room), np.float32)
    for batch in batches(room):
        area = areas(corners := mesh.corners(batch))
        rows, volume = mesh.faces[batch], area[2] * (corners[2].mean(0) - floor)
        if not (kept := have_area(area)).all():
            rows, volume, area = rows.compress(kept, axis=0), volume[kept], area.compress(kept, axis=1)
        normals[:, faces.count : faces.count + len(rows)] = unit(area)
        faces.add(rows)
        volumes.add(volume)
    normals[:, faces.count :] = 0  # cutting them off would make the rest slow to index
    return Triangles(mesh.points, faces.finish()), normals, volumes.finish()


def _border(samples: Samples, pose: Pose) -> tuple[Triangles, Indices]:
    """The triangles of a height field's outermost cells, and their edges on its rim."""
    last = np.subtract(samples.heights.shape, 1)
    outermost = np.ones(last, bool)
    outermost[1:-1, 1:-1] = False
    parts = (height_field.triangles_in(samples, rows, outermost) for rows in height_field.strips(samples))
    triangles = np.concatenate([part.as_corners() for part in parts])
    start, end = triangles[..., :2], np.roll(triangles[..., :2], -1, axis=1)
    rim = np.flatnonzero(((start == end) & ((start == 0) | (start == last))).any(2))
    return _in_world(Triangles.of_corners(triangles), samples, pose), rim.astype(np.int32)


def _in_world(in_cells: Triangles, samples: Samples, pose: Pose) -> Triangles:
    points = in_cells.points - np.append(np.subtract(samples.heights.shape, 1) / 2, 0)[:, None]
    points[:2] *= np.array(samples.cell_size)[:, None]
    return Triangles(_moved(points, pose), in_cells.faces)


def _moved(points: Array, pose: Pose) -> Array:
    """Works in place."""
    if pose.quat != Pose().quat:
        # Three points at a time, since a larger product may round differently and so change `Terrain.sha256`.
        in_threes = np.resize(points.T, (-(-points.shape[1] // 3), 3, 3))
        points[:] = (in_threes @ pose.rotation.T).reshape(-1, 3)[: points.shape[1]].T
    points += np.array(pose.pos)[:, None] + 0.0
    return points
