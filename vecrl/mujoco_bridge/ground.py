"""A height field with vertical steps, for MuJoCo, whose own has none: boxes stand along the top of each step."""

from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np
from scipy import ndimage

from vecrl.assets.height_field import Samples
from vecrl.support.rotations import Array

DEPTH = 1.0  # m of solid under the lowest point


def add_height_field(spec: Any, samples: Samples, pos: Array) -> list[Any]:
    """Returns the geoms."""
    heights, cell = samples.heights, np.array(samples.cell_size)
    lowest_near = ndimage.minimum_filter(heights, size=3, mode="nearest")
    on_step = np.zeros(heights.shape, bool)
    for axis in (0, 1):
        lowest = ndimage.minimum_filter1d(heights, 3, axis, mode="nearest")
        on_step |= heights - lowest > samples.max_slope * cell[axis] + 1e-6
    # At an inner corner, a sample's only lower neighbour is the diagonal one.
    on_step |= (ndimage.maximum_filter(on_step, 3) > 0) & (
        heights - lowest_near > samples.max_slope * cell.max() + 1e-6
    )

    smooth, middle = np.where(on_step, lowest_near, heights), (np.array(heights.shape) - 1) / 2
    low, rise = smooth.min(), max(np.ptp(smooth), 1e-6)
    field = spec.add_hfield(
        name="terrain", size=(*(middle * cell), rise, DEPTH), nrow=smooth.shape[1], ncol=len(smooth)
    )
    field.userdata = ((smooth - low) / rise).T.ravel()
    geoms = [
        spec.worldbody.add_geom(
            type=mujoco.mjtGeom.mjGEOM_HFIELD, hfieldname="terrain", pos=pos + np.array([0, 0, low])
        )
    ]
    # The boxes reach a sample further, over the dip where the field was lowered.
    for first, end, top in _rectangles(heights, ndimage.maximum_filter(on_step, 3)):
        half_height = (top - low + DEPTH) / 2
        centre = pos + np.append(((first + end - 1) / 2 - middle) * cell, top - half_height)
        size = (*((end - first) * cell / 2), half_height)
        geoms.append(spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, pos=centre, size=size))
    return geoms


def _rectangles(heights: Array, wanted: Any) -> Iterator[tuple[Any, Any, float]]:
    """Covers the wanted samples with level rectangles: (first index, end index, height)."""
    left = wanted.copy()
    for i, j in np.argwhere(wanted):
        if left[i, j]:
            level = left[i, j:] & (heights[i, j:] == heights[i, j])
            end_j = j + np.append(level, False).argmin()
            rows = (left[i:, j:end_j] & (heights[i:, j:end_j] == heights[i, j])).all(1)
            end_i = i + np.append(rows, False).argmin()
            left[i:end_i, j:end_j] = False
            yield np.array([i, j]), np.array([end_i, end_j]), heights[i, j]
