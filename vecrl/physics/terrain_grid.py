"""Files a terrain's triangles and ridges under the cells of a grid, for the kernels to look up.

The tables of a large terrain are hundreds of megabytes. So they are filled in batches, and the largest comes last.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vecrl.assets.ridges import joined_table
from vecrl.assets.surfaces import Floats, Indices, Pile, Triangles, batches, columns, normals_of, shorten_or_extend
from vecrl.assets.terrain import Solid, Terrain
from vecrl.physics.records import Record
from vecrl.support.rotations import Array

FINEST_CELL = 0.1  # m, for a mesh
SAMPLED_FACES = 200_000  # of a mesh, to choose its cells' size
MAX_ENTRIES = 2_000_000  # beyond a few for each triangle
NOTHING = -1e30  # the top of an empty cell


class Grid(NamedTuple):
    origin: Array
    cell_size: float
    size: tuple[int, int]

    def in_cells(self, points: Array) -> Floats:
        """Takes (3, corners, count)."""
        shifted = points - self.origin[:, None, None]
        return np.divide(shifted, self.cell_size, out=shifted).astype(np.float32)


def terrain_record(terrain: Terrain, floor: float | None) -> Record:
    """Lengths are in cells, so that a height field's corners are whole numbers and each triangle has one cell."""
    solid, (low, high) = Solid(terrain, floor), terrain.bounds
    cell_size = min(terrain.samples.cell_size) if terrain.samples else _cell_size(solid, (high - low)[:2])
    origin = np.append(low[:2] - cell_size, 0)  # an empty ring of cells surrounds it
    footprint = ((high - origin)[:2] / cell_size).astype(np.float32)
    grid = Grid(origin, cell_size, (int(footprint[0]) + 2, int(footprint[1]) + 2))
    room = 4 * terrain.samples.heights.size if terrain.samples else sum(len(part.faces) for part in solid.parts())
    parts = (_cell_by_cell(grid, part) if terrain.samples else part for part in solid.parts())
    record = _ridge_tables(grid, solid, room) | _face_tables(grid, parts, room)
    return record | {
        "origin": origin,
        "scale": 1 / cell_size,
        "size": np.array(grid.size),
        "footprint": footprint,
        "bottom": np.float32(solid.walls.points[2].min(initial=low[2]) / cell_size),
        "levels": _levels(grid, terrain, record["tops"]),
        **_ceilings(record["tops"].reshape(grid.size)),
    }


def _cell_size(solid: Solid, footprint: Array) -> float:
    mesh = next(solid.parts())
    faces = mesh.faces
    share = max(len(faces) / SAMPLED_FACES, 1)
    sampled = np.sort(np.random.default_rng(0).integers(len(faces), size=SAMPLED_FACES)) if share > 1 else slice(None)
    parts = [np.ptp(corners[:2], axis=1) for corners in (mesh.corners(sampled), solid.walls.corners())]
    cell_size = float(np.clip(np.median(np.hstack(parts).max(0)), FINEST_CELL / 10, FINEST_CELL))
    # A regular mesh in single precision would otherwise drift across the cells.
    if abs((rounded := float(f"{cell_size:.2g}")) - cell_size) < 1e-3 * cell_size:
        cell_size = rounded

    def entries() -> float:
        of_faces, of_walls, of_grid = ((each / cell_size + 1).prod(0).sum() for each in (*parts, footprint))
        return share * of_faces + of_walls + of_grid

    while entries() > MAX_ENTRIES + 6 * (len(faces) + len(solid.walls.faces)):
        cell_size *= 1.5
    return cell_size


class Filing:
    """Lists the items whose boxes meet each cell."""

    def __init__(self, grid: Grid, room: int) -> None:
        self._columns, self._count = grid.size[1], 0
        self._starts = np.zeros(grid.size[0] * grid.size[1] + 1, np.int32)
        self._entries = Pile(np.int32, 2 * room, (2,))  # the item and the cell, which sort as one number

    def add(self, items: Floats) -> tuple[Indices, NDArray[np.intp], Indices]:
        """Takes (3, corners, count). Returns the cell of each item, or the empty cell 0 for one that meets several.

        Then come an index into `items` and a cell for each entry of those.
        """
        low = np.floor(items[:2].min(1)).astype(np.int32)
        spans = np.maximum(np.ceil(items[:2].max(1)).astype(np.int32) - low, 1)
        firsts, counts = low[0] * self._columns + low[1], spans[0] * spans[1]
        ids, wide = np.arange(self._count, self._count + len(counts), dtype=np.int32), np.flatnonzero(counts > 1)
        self._count += len(counts)
        self._enter(ids, firsts)
        if not len(wide):
            return firsts, wide, firsts[:0]
        which = np.repeat(wide, counts := counts[wide])
        places = (np.arange(len(which)) - np.repeat(np.cumsum(counts) - counts, counts)).astype(np.int32)
        along_x, along_y = np.divmod(places, spans[1, which])
        cells = firsts[which] + along_x * self._columns + along_y
        self._enter(ids[which[places > 0]], cells[places > 0])
        firsts[wide] = 0
        return firsts, which, cells

    def _enter(self, ids: Indices, cells: Indices) -> None:
        np.add.at(self._starts[1:], cells, np.int32(1))
        self._entries.add(np.stack([ids, cells], 1))

    def finish(self) -> tuple[Indices, Indices]:
        """Returns each cell's first entry, and each entry's item."""
        entries = self._entries.finish()
        entries.reshape(-1).view(np.int64).sort()
        for batch in batches(count := len(entries)):
            entries.reshape(-1)[batch] = entries[batch, 0].copy()
        shorten_or_extend(entries, -(-count // 2))
        return np.cumsum(self._starts, out=self._starts), entries.reshape(-1)[:count]


def _ridge_tables(grid: Grid, solid: Solid, room: int) -> Record:
    table = joined_table(solid.ridges(), grid.in_cells, room)
    filing = Filing(grid, len(table))
    for batch in batches(len(table)):
        filing.add(np.ascontiguousarray(table[batch, :2, :2].T))
    starts, ids = filing.finish()
    return {"ridges": table, "ridge_starts": starts, "ridge_ids": ids}


def _cell_by_cell(grid: Grid, part: Triangles) -> Triangles:
    """Brings the faces of a cell together in memory, since a look-up reads all of them."""
    i, j = ((part.points[:2] - grid.origin[:2, None]) / grid.cell_size + 1e-3).astype(np.int32)
    first, second, third = (i * grid.size[1] + j).take(part.faces).T
    order = np.minimum(np.minimum(first, second), third).argsort(kind="stable")
    return Triangles(part.points, part.faces.take(order, axis=0))


def _face_tables(grid: Grid, parts: Iterable[Triangles], room: int) -> Record:
    table, filing = Pile(np.float32, room, (12,)), Filing(grid, room)
    tops = np.full(grid.size[0] * grid.size[1], NOTHING, np.float32)
    for in_metres in (batch for part in parts for batch in part.batches()):
        corners, normals = grid.in_cells(in_metres), normals_of(in_metres)
        table.add(np.concatenate([*corners.swapaxes(0, 1), normals]).T)
        only_cells, wide, cells = filing.add(corners)
        np.maximum.at(tops, only_cells, highest := corners[2].max(0))
        if len(wide):
            planes = _plane_tops(columns(corners[:, 0], wide), columns(normals, wide), *np.divmod(cells, grid.size[1]))
            np.maximum.at(tops, cells, np.minimum(highest[wide], planes))
    tops[0] = NOTHING
    starts, ids = filing.finish()
    return {"faces": table.finish().reshape(-1, 4, 3), "face_starts": starts, "face_ids": ids, "tops": tops}


def _plane_tops(anchors: Floats, normals: Floats, i: Indices, j: Indices) -> Floats:
    """No lower than the highest point of each plane within a cell."""
    upright = np.abs(normals[2]) < 0.1
    slope = -normals[:2] / np.where(upright, np.float32(1), normals[2])
    plane = anchors[2] + (slope * (np.stack([i, j]) + (slope > 0) - anchors[:2])).sum(0)
    return np.where(upright, np.inf, plane + 1e-3).astype(np.float32)


def _levels(grid: Grid, terrain: Terrain, tops: Floats) -> Floats:
    """The height of each cell that is one level surface, and `NOTHING` for the others. Most cells of a course are.

    It is empty unless the terrain is a height field whose cells are the grid's.
    """
    samples, pose = terrain.samples, terrain.ground.pose
    if not samples or len(set(samples.cell_size)) > 1 or not np.array_equal(pose.rotation, np.eye(3)):
        return tops[:0]
    inner = samples.heights[1:-1, 1:-1]  # a wall hangs from the outermost cells
    first = inner[:-1, :-1]
    is_level = (first == inner[1:, :-1]) & (first == inner[:-1, 1:]) & (first == inner[1:, 1:])
    cells = np.s_[2 : 2 + first.shape[0], 2 : 2 + first.shape[1]]
    own_tops, levels = tops.reshape(grid.size)[cells], np.full(grid.size, NOTHING, np.float32)
    for rows in batches(len(first), 64):
        is_level[rows] &= ((first[rows] + pose.pos[2]) / grid.cell_size).astype(np.float32) == own_tops[rows]
    np.copyto(levels[cells], own_tops, where=is_level)
    return levels.ravel()


def _ceilings(tops: Floats) -> Record:
    """Entry (i, j) of level k is the top of the square of 2^(k+1) cells that starts at cell 2^k (i, j)."""
    shapes = [tops.shape]
    while shapes[-1] != (1, 1):
        shapes.append(tuple((side + 1) // 2 for side in shapes[-1]))
    starts = np.cumsum([0] + [rows * columns for rows, columns in shapes])
    ceilings = np.empty(starts[-1], np.float32)
    for level, shape in zip(np.split(ceilings, starts[1:-1]), shapes, strict=True):
        square = level.reshape(shape)
        square[:] = tops
        for i, j in ((0, 1), (1, 0), (1, 1)):
            inner = square[: shape[0] - i, : shape[1] - j]
            np.maximum(inner, tops[i:, j:], out=inner)
        tops = square[::2, ::2]
    return {"ceilings": ceilings, "ceiling_starts": starts[:-1]}
