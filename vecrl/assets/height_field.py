"""Turns a grid of heights into triangles, with vertical walls where it is steep."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vecrl.assets.surfaces import BATCH, Indices, Triangles, batches
from vecrl.support.rotations import Array

# A cell's four samples, anticlockwise from above. Side k runs from corner k to the next.
CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
NEXT = [1, 2, 3, 0]


class Samples(NamedTuple):
    heights: Array
    cell_size: tuple[float, float]
    max_slope: float


Part = tuple[Array, list[Indices]]  # points, and the faces of each kind


def strips(samples: Samples) -> Iterator[slice]:
    """Rows of cells, few enough for a cache."""
    return batches(len(samples.heights) - 1, max(8 * BATCH // samples.heights.shape[1], 8))


def triangles_in(samples: Samples, rows: slice, wanted: NDArray[np.bool_] | None = None) -> Triangles:
    """Sample (i, j) is at x = i and y = j, in cells, which keeps shared corners exact. Heights stay in metres."""
    return Triangles.together(
        Triangles(points, np.concatenate(kinds)) for points, kinds in _parts(samples, rows, wanted)
    )


def triangles_by_kind(samples: Samples) -> Iterator[Triangles]:
    """In the order in which runs hash them: smooth cells, and then each kind of triangle in the stepped cells."""
    stepped = []
    for rows in strips(samples):
        smooth, *others = _parts(samples, rows, None)
        yield Triangles(smooth[0], smooth[1][0])
        stepped += [[Triangles(points, faces) for faces in kinds] for points, kinds in others]
    yield from itertools.chain.from_iterable(zip(*stepped, strict=True))


def amid_level_ground(heights: Array) -> NDArray[np.bool_]:
    """The cells that are level, as are their four neighbours. No ridge runs along one."""
    first = heights[:-1, :-1]
    level = np.pad((first == heights[1:, :-1]) & (first == heights[:-1, 1:]) & (first == heights[1:, 1:]), 1)
    return level[1:-1, 1:-1] & level[:-2, 1:-1] & level[2:, 1:-1] & level[1:-1, :-2] & level[1:-1, 2:]


def _parts(samples: Samples, rows: slice, wanted: NDArray[np.bool_] | None) -> Iterator[Part]:
    heights = samples.heights[rows.start : rows.stop + 1]
    # The allowance keeps rounding from putting steps in a slope that is exactly at the limit.
    along_x, along_y = (
        np.abs(np.diff(heights, axis=axis)) > samples.max_slope * samples.cell_size[axis] + 1e-6 for axis in (0, 1)
    )
    sides = [along_x[:, :-1], along_y[1:], along_x[:, 1:], along_y[:-1]]
    stepped, chosen = sides[0] | sides[1] | sides[2] | sides[3], True if wanted is None else wanted[rows]
    yield _smooth_cells(heights, ~stepped & chosen, rows.start)
    i, j = np.nonzero(stepped & chosen)
    if len(i):
        x, y = i + CORNERS[:, :1], j + CORNERS[:, 1:]
        yield _stepped_cells(np.stack([rows.start + x, y, heights[x, y]]), np.stack([side[i, j] for side in sides]))


def _smooth_cells(heights: Array, wanted: NDArray[np.bool_], first_row: int) -> Part:
    if not wanted.any():
        return np.zeros((3, 0)), [np.zeros((0, 3), np.int32)]
    points = np.empty((3, *heights.shape))
    points[0], points[1], points[2] = first_row + np.arange(len(heights))[:, None], np.arange(heights.shape[1]), heights
    firsts = np.flatnonzero(np.pad(wanted, ((0, 0), (0, 1)))).astype(np.int32)
    faces = np.empty((len(firsts), 6), np.int32)
    for column, offset in enumerate(CORNERS[[0, 1, 2, 0, 2, 3]] @ (heights.shape[1], 1)):
        np.add(firsts, int(offset), out=faces[:, column])
    return points.reshape(3, -1), [faces.reshape(-1, 3)]


def _stepped_cells(corners: Array, steps: NDArray[np.bool_]) -> Part:
    """Fans each cell about its centre. A wall runs from the middle of each side that is a step to that centre.

    Triangles meet corner to corner, so that every ridge can be found between two of them. `corners` is (3, 4, cells),
    and `steps` is (4 sides, cells).
    """
    count = steps.shape[1]
    centres = np.stack([*np.broadcast_to(corners[:2, :1] + 0.5, (2, 4, count)), _centre_heights(corners[2], steps)])
    # The points are the corners, the centres, and two in the middle of each step: at the heights of its two corners.
    ids = np.arange(4 * count, dtype=np.int32).reshape(4, count).T
    corner, following = ids[steps.T], ids[:, NEXT][steps.T]
    corners = corners.reshape(3, -1)
    ends = corners.take(np.stack([corner, following]), axis=1)
    ends[:2] = ends[:2].mean(1, keepdims=True)
    points = np.concatenate([corners, centres.reshape(3, -1), ends.reshape(3, -1)], axis=1)
    centre, next_centre = corner + 4 * count, following + 4 * count
    before, after = np.arange(8 * count, points.shape[1], dtype=np.int32).reshape(2, -1)

    slopes = ids[~steps.T], ids[:, NEXT][~steps.T], ids[~steps.T] + 4 * count
    kinds = [slopes, (corner, before, centre), (after, following, next_centre), (centre, before, after)]
    faces = [np.stack(kind, 1) for kind in kinds]
    # The rest of a wall is cut at the heights of all the centres, from this side's to the next's.
    start, end = points[2, centre], points[2, next_centre]
    rising = (centres[2].argsort(0).astype(np.int32) * count + ids[:, 0] + 4 * count)[:, corner % count]
    low, high = np.where(start > end, [next_centre, centre], [centre, next_centre])
    cuts = np.where(
        points[2, rising] <= points[2, low], low, np.where(points[2, rising] >= points[2, high], high, rising)
    )
    cuts = np.where(start > end, cuts[::-1], cuts)
    faces += [np.stack([cut, after, next_cut], 1)[cut != next_cut] for cut, next_cut in itertools.pairwise(cuts)]
    return points, faces[:3] + [Triangles(points, walls).with_area().faces for walls in faces[3:]]


def _centre_heights(heights: Array, steps: NDArray[np.bool_]) -> Array:
    """Corners that no step parts share one centre, at their mean height."""
    patterns = np.arange(16)
    joined = np.tile(np.eye(4, dtype=bool), (16, 1, 1))
    for side, following in enumerate(NEXT):
        joined[:, side, following] = joined[:, following, side] = (patterns >> side & 1) == 0
    by_pattern = np.linalg.matrix_power(joined, 3).T
    pattern = sum(steps[side].astype(np.uint8) << side for side in range(4))
    sums = sum(by_pattern[other].take(pattern, axis=1) * heights[other] for other in range(4))
    return sums / by_pattern.sum(0).take(pattern, axis=1)
