"""Files a terrain's triangles and ridges under the cells of a grid, for the kernels to look up."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vecrl.assets import terrain as terrains
from vecrl.physics.records import Record
from vecrl.support.rotations import Array

FINEST_CELL = 0.1  # m, for a mesh
MAX_ENTRIES = 2_000_000  # beyond a few for each triangle
NOTHING = -1e30  # the top of an empty cell


def terrain_record(terrain: terrains.Terrain, floor: float | None) -> Record:
    """Lengths are in cells, so that a height field's corners are whole numbers and each triangle has one cell."""
    triangles = terrains.solid_surface(terrain, floor)
    cell_size = min(terrain.samples.cell_size) if terrain.samples else _cell_size(triangles)
    origin = np.append(triangles[..., :2].min((0, 1)) - cell_size, 0)  # an empty ring of cells surrounds it
    corners = ((triangles - origin) / cell_size).astype(np.float32)
    footprint = corners[..., :2].max((0, 1))
    size = np.floor(footprint).astype(int) + 2
    normals = terrains.normals_of(triangles).astype(np.float32)
    ridges = terrains.ridges(triangles, normals)
    ends = ((ridges[:, :2] - origin) / cell_size).astype(np.float32)

    face_starts, face_ids, cells = _filed(corners, size)
    ridge_starts, ridge_ids, _ = _filed(ends, size)
    tops = np.full(size.prod(), NOTHING, np.float32)
    np.maximum.at(tops, cells, _tops(corners, normals, face_ids, np.stack(np.divmod(cells, size[1]), 1)))
    ceilings = _ceilings(tops.reshape(size))
    return {
        "origin": origin,
        "scale": 1 / cell_size,
        "size": size,
        "footprint": footprint,
        "bottom": corners[..., 2].min(),
        "faces": np.concatenate([corners, normals[:, None]], 1),
        "face_starts": face_starts,
        "face_ids": face_ids,
        "ridges": np.concatenate([ends, ridges[:, 2:].astype(np.float32)], 1),
        "ridge_starts": ridge_starts,
        "ridge_ids": ridge_ids,
        "tops": tops,
        "ceilings": np.concatenate([level.ravel() for level in ceilings]),
        "ceiling_starts": np.cumsum([0] + [level.size for level in ceilings[:-1]]),
    }


def _cell_size(triangles: Array) -> float:
    extents = np.ptp(triangles[..., :2], axis=1)
    footprint = np.ptp(triangles[..., :2], axis=(0, 1))
    cell_size = float(np.clip(np.median(extents.max(1)), FINEST_CELL / 10, FINEST_CELL))
    while (extents / cell_size + 1).prod(1).sum() + (footprint / cell_size + 1).prod() > MAX_ENTRIES + 6 * len(extents):
        cell_size *= 1.5
    return cell_size


def _filed(items: NDArray[Any], size: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Lists the items whose boxes meet each cell. Returns each cell's first entry, and each entry's item and cell."""
    low = np.floor(items[..., :2].min(1)).astype(np.int32)
    spans = np.maximum(np.ceil(items[..., :2].max(1)).astype(np.int32) - low, 1)
    counts = spans.prod(1)
    ids = np.repeat(np.arange(len(items), dtype=np.int32), counts)
    along_x, along_y = np.divmod(np.arange(len(ids)) - (np.cumsum(counts) - counts)[ids], spans[ids, 1])
    cells = (low[ids, 0] + along_x) * size[1] + low[ids, 1] + along_y
    order = np.argsort(cells, kind="stable")
    return np.r_[0, np.cumsum(np.bincount(cells, minlength=size.prod()))], ids[order], cells[order]


def _tops(corners: NDArray[Any], normals: NDArray[Any], ids: NDArray[Any], cells: NDArray[Any]) -> NDArray[Any]:
    """No lower than the highest point of each entry's triangle within its cell."""
    anchor, normal = corners[ids, 0], normals[ids]
    upright = np.abs(normal[:, 2]) < 0.1
    slope = -normal[:, :2] / np.where(upright, 1, normal[:, 2])[:, None]
    plane = anchor[:, 2] + (slope * (cells + (slope > 0) - anchor[:, :2])).sum(1)
    return np.minimum(corners[..., 2].max(1)[ids], np.where(upright, np.inf, plane + 1e-3))


def _ceilings(tops: NDArray[Any]) -> list[NDArray[Any]]:
    """Entry (i, j) of level k is the top of the square of 2^(k+1) cells that starts at cell 2^k (i, j)."""
    levels: list[NDArray[Any]] = []
    while not levels or levels[-1].size > 1:
        padded = np.pad(tops, (0, 1), constant_values=NOTHING)
        levels.append(np.maximum.reduce([padded[:-1, :-1], padded[1:, :-1], padded[:-1, 1:], padded[1:, 1:]]))
        tops = levels[-1][::2, ::2]
    return levels
