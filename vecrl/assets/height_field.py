"""Turns a grid of heights into triangles, with vertical walls where it is steep."""

import itertools

import numpy as np
from numpy.typing import NDArray

from vecrl.support.rotations import Array

# A cell's four samples, anticlockwise from above. Side k runs from corner k to the next.
CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


def height_field_triangles(heights: Array, cell_size: tuple[float, float], max_slope: float) -> Array:
    """Sample (i, j) is at x = i and y = j, in cells, which keeps shared corners exact. Heights stay in metres."""
    rows, columns = np.subtract(heights.shape, 1)
    cells = np.indices((rows, columns)).reshape(2, -1).T
    xy = cells[:, None] + CORNERS
    corners = np.dstack([xy, heights[xy[..., 0], xy[..., 1]]])
    rises = np.abs(np.roll(corners[..., 2], -1, axis=1) - corners[..., 2])
    # The allowance keeps rounding from putting steps in a slope that is exactly at the limit.
    steps = rises > max_slope * np.tile(cell_size, 2) + 1e-6
    stepped = steps.any(1)
    smooth = corners[~stepped][:, [[0, 1, 2], [0, 2, 3]]].reshape(-1, 3, 3)
    return np.concatenate([smooth, _stepped_cells(corners[stepped], steps[stepped])])


def _stepped_cells(corners: Array, steps: NDArray[np.bool_]) -> Array:
    """Fans each cell about its centre. A wall runs from the middle of each side that is a step to that centre.

    Triangles meet corner to corner, so that every ridge can be found between two of them.
    """
    following = np.roll(corners, -1, axis=1)
    # The middle of each side, at the height of the corner before it and at that of the corner after it.
    before, after = (corners + following) / 2, (corners + following) / 2
    before[..., 2], after[..., 2] = corners[..., 2], following[..., 2]

    # Corners that no step parts share one centre, at their mean height.
    joined = np.tile(np.eye(4, dtype=bool), (len(corners), 1, 1))
    for side in range(4):
        joined[:, side, (side + 1) % 4] = joined[:, (side + 1) % 4, side] = ~steps[:, side]
    joined = np.linalg.matrix_power(joined, 3)
    centres = np.repeat(corners.mean(1, keepdims=True), 4, axis=1)
    centres[..., 2] = (joined * corners[:, None, :, 2]).sum(2) / joined.sum(2)
    next_centres = np.roll(centres, -1, axis=1)

    at_steps = [(corners, before, centres), (after, following, next_centres), (centres, before, after)]
    # The rest of a wall is cut at the heights of all the centres, from this side's to the next's.
    start, end = centres[..., 2:], next_centres[..., 2:]
    levels = np.sort(np.clip(centres[:, None, :, 2], np.minimum(start, end), np.maximum(start, end)))
    levels = np.where(start > end, levels[..., ::-1], levels)
    cuts = [np.dstack([centres[..., :2], levels[..., level]]) for level in range(4)]
    at_steps += [(cut, after, next_cut) for cut, next_cut in itertools.pairwise(cuts)]
    slopes = np.stack([corners, following, centres], 2)[~steps]
    return np.concatenate([slopes, *(np.stack(triangle, 2)[steps] for triangle in at_steps)])
