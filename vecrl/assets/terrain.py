"""Makes a solid ground of any triangles: turns them outwards, closes their rim, and finds their ridges."""

import logging
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vecrl.assets.height_field import height_field_triangles
from vecrl.assets.world import Ground
from vecrl.errors import VecrlError
from vecrl.support.rotations import Array

logger = logging.getLogger(__name__)

DEPTH = 10.0  # m of solid under the lowest point
FLOATING = 0.01  # m above a plane
LEAST_RIDGE_ANGLE = 0.002  # rad


class Samples(NamedTuple):
    heights: Array
    cell_size: tuple[float, float]
    max_slope: float


@dataclass(frozen=True, eq=False)
class Terrain:
    ground: Ground
    triangles: Array  # (count, 3 corners, 3), anticlockwise from outside
    # Known only of a height field: its outer edges, and what it was made from.
    rim: NDArray[np.intp] | None = None
    samples: Samples | None = None


class Edges(NamedTuple):
    """Edge 3 t + k runs from corner k of triangle t to the next."""

    first: NDArray[np.intp]  # edges first[i] and second[i] join the same two points
    second: NDArray[np.intp]
    opposed: NDArray[np.bool_]  # whether they run opposite ways, as between triangles that face the same side
    alone: NDArray[np.intp]


def from_heights(ground: Ground, heights: Array, cell_size: tuple[float, float], max_slope: float) -> Terrain:
    triangles = _with_area(height_field_triangles(heights, cell_size, max_slope))
    start, end = triangles[..., :2], np.roll(triangles[..., :2], -1, axis=1)
    on_rim = ((start == end) & ((start == 0) | (start == np.subtract(heights.shape, 1)))).any(2)
    centre = np.append(np.subtract(heights.shape, 1) / 2, 0)
    triangles = ((triangles - centre) * (*cell_size, 1)) @ ground.pose.rotation.T + ground.pose.pos
    return Terrain(ground, triangles, np.flatnonzero(on_rim), Samples(heights, cell_size, max_slope))


def from_mesh(ground: Ground, triangles: Array, source: str) -> Terrain:
    """`source` is the mesh's name in messages."""
    triangles = _with_area(triangles)
    if not normals_of(triangles)[:, 2].any():
        raise VecrlError(f"{source} has no surface to stand on. Its z axis must point up.")
    return Terrain(ground, _turned_outwards(source, triangles))


def solid_surface(terrain: Terrain, floor: float | None) -> Array:
    """The triangles, with a wall hanging from each open edge. `floor` is the height of the scene's plane, if any.

    Unless the terrain floats above that, its underside opens too, so that nothing is pushed out through a slab.
    """
    triangles, rim = terrain.triangles, terrain.rim
    lowest = triangles[..., 2].min()
    if rim is None:
        if floor is None or lowest < floor + FLOATING:
            level = triangles[..., 2].max(1) <= lowest + 1e-6 * np.ptp(triangles[..., 2])
            triangles = triangles[~(level & (normals_of(triangles)[:, 2] < 0))]
        rim = _edges(triangles).alone
    start, end = _ends(triangles, rim)
    low_start, low_end = start.copy(), end.copy()
    low_start[:, 2] = low_end[:, 2] = lowest - DEPTH
    walls = np.concatenate([np.stack([end, start, low_start], 1), np.stack([end, low_start, low_end], 1)])
    return np.concatenate([triangles, _with_area(walls)])


def ridges(triangles: Array, normals: NDArray[Any]) -> Array:
    """Returns (count, 4, 3): each convex edge's start, end and outward direction, and one face's normal."""
    edges = _edges(triangles)
    first, second = edges.first[edges.opposed], edges.second[edges.opposed]
    creased = np.abs(normals[first // 3] - normals[second // 3]).sum(1) > LEAST_RIDGE_ANGLE
    first, second = first[creased], second[creased]
    start, end = _ends(triangles, first)
    left, right = normals[first // 3], normals[second // 3]
    convex = (np.cross(left, right) * _unit(end - start)).sum(1) > LEAST_RIDGE_ANGLE
    return _joined(np.stack([start, end, _unit(left + right), left], 1)[convex])


def _joined(pieces: Array) -> Array:
    """Joins ridges that go straight on. Ends that are not really there would offer a shape false ways out."""
    if not len(pieces):
        return pieces
    backwards = (pieces[:, 1] - pieces[:, 0]) @ (1.0, 0.61, 0.37) < 0  # any direction that few edges are square to
    pieces = np.where(backwards[:, None, None], pieces[:, [1, 0, 2, 3]], pieces)
    along = _unit(pieces[:, 1] - pieces[:, 0])
    places = (pieces[:, 0] * along).sum(1)
    lines = np.hstack([along, pieces[:, 2], pieces[:, 0] - along * places[:, None]]).round(4)
    order = np.lexsort([places, *lines.T])
    pieces, lines = pieces[order], lines[order]
    goes_on = (lines[1:] == lines[:-1]).all(1) & (np.abs(pieces[1:, 0] - pieces[:-1, 1]).max(1) < 1e-6)
    joined = pieces[np.r_[True, ~goes_on]]
    joined[:, 1] = pieces[np.r_[~goes_on, True], 1]
    return joined


def normals_of(triangles: Array) -> Array:
    return _unit(_areas(triangles))


def _areas(triangles: Array) -> Array:
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2


def _unit(vectors: NDArray[Any]) -> Array:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)


def _with_area(triangles: Array) -> Array:
    return triangles[np.abs(_areas(triangles)).max(1) > 1e-12]


def _ends(triangles: Array, edges: NDArray[np.intp]) -> tuple[Array, Array]:
    return triangles[edges // 3, edges % 3], triangles[edges // 3, (edges + 1) % 3]


def _edges(triangles: Array) -> Edges:
    """Matches corners by a hash of their bits, since sorting rows would take minutes on a large height field."""
    start = np.zeros(triangles.shape[:2], np.uint64)
    for axis in range(3):
        start += (triangles[..., axis].astype(np.float32) + np.float32(0)).view(np.uint32)
        for _ in range(2):
            start *= np.uint64(0x9E3779B97F4A7C15)
            start ^= start >> np.uint64(29)
    keys = (start + np.roll(start, -1, axis=1)).ravel()
    order = np.argsort(keys, kind="stable")
    same = np.diff(keys[order]) == 0
    first, second = order[:-1][same], order[1:][same]
    shared = np.r_[same, False] | np.r_[False, same]
    return Edges(first, second, start.ravel()[first] != start.ravel()[second], np.sort(order[~shared]))


def _turned_outwards(name: str, triangles: Array) -> Array:
    """Makes each connected piece face one way: the one that gives a positive volume between it and a floor."""
    from scipy.sparse import coo_array  # slow to import
    from scipy.sparse.csgraph import connected_components

    count, edges = len(triangles), _edges(triangles)
    crowded = np.intersect1d(edges.first, edges.second)  # where more than two triangles meet
    plain = ~(np.isin(edges.first, crowded) | np.isin(edges.second, crowded))
    # Node t is triangle t as it is, and node t + count is the same triangle reversed.
    first, second = edges.first[plain] // 3, edges.second[plain] // 3 + count * ~edges.opposed[plain]
    ends = np.r_[first, first + count], np.r_[second, (second + count) % (2 * count)]
    _, pieces = connected_components(coo_array((np.ones(len(ends[0])), ends), (2 * count,) * 2), directed=False)
    volumes = _areas(triangles)[:, 2] * (triangles[..., 2].mean(1) - triangles[..., 2].min() + DEPTH)
    backwards = np.bincount(pieces, np.r_[volumes, -volumes])[pieces[:count]] < -1e-9
    # A piece that ends at a crowded edge may be the underside of a solid, and then it rightly faces down.
    partial = np.isin(pieces[:count], pieces[np.r_[edges.first[~plain], edges.second[~plain]] // 3])
    if edges.opposed[plain].all() and volumes.sum() > 0:
        backwards &= ~partial
    if backwards.any():
        logger.warning("%s: %d of %d triangles face into the ground; turning them over.", name, backwards.sum(), count)
    return np.where(backwards[:, None, None], triangles[:, ::-1], triangles)
