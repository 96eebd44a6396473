"""Terrain for MuJoCo, whose height field has no vertical steps: boxes stand along the top of each step."""

import logging
import math
from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np
import torch
from scipy import ndimage

from vecrl.assets.height_field import Samples
from vecrl.assets.terrain import Terrain
from vecrl.mujoco_bridge.members import UnsupportedError
from vecrl.sim.sim import Sim
from vecrl.support.rotations import Array

logger = logging.getLogger(__name__)

DEPTH = 1.0  # m of solid under the lowest point
FINEST_CELL, MOST_CELLS = 0.04, 500_000  # of the height field that stands for a mesh
HEADROOM = 0.02  # m; a lower gap under a mesh counts as filled


def add_terrain(spec: Any, sim: Sim) -> list[Any]:
    """Returns the geoms."""
    terrain = sim.core.blueprint.terrain
    assert terrain
    if terrain.samples:
        return add_height_field(spec, terrain.samples, np.array(terrain.ground.pose.pos))
    return add_height_field(spec, *_sampled(sim, terrain))


def _sampled(sim: Sim, terrain: Terrain) -> tuple[Samples, Array]:
    """MuJoCo collides only with a mesh's convex hull. Returns the mesh's top as a height field, and its centre."""

    def heights_at(points: Array) -> Array:
        return sim.ground_height(torch.tensor(points, device=sim.device)).cpu().numpy().astype(float)

    corners = terrain.triangles
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    below = corners[normals[:, 2] < -0.1 * np.linalg.norm(normals, axis=1)].mean(1) - (0, 0, HEADROOM)
    if len(below) and ((floors := heights_at(below)) > terrain.lowest - HEADROOM)[floors < below[:, 2]].any():
        raise UnsupportedError("its ground mesh has an overhang, which MuJoCo's height field cannot hold")
    low, high = terrain.bounds[0, :2] + 1e-4, terrain.bounds[1, :2] - 1e-4
    counts = np.ceil((high - low) / max(FINEST_CELL, math.sqrt(np.prod(high - low) / MOST_CELLS))).astype(int) + 1
    axes = (np.linspace(*ends) for ends in zip(low, high, counts, strict=True))
    heights = heights_at(np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1))
    x, y = (high - low) / (counts - 1)
    logger.info("MuJoCo gets the ground mesh as a height field, with a sample every %.2g m.", max(x, y))
    return Samples(np.maximum(heights, terrain.lowest - DEPTH), (x, y), math.inf), np.append((low + high) / 2, 0)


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
