"""The kernel that gives the ground's height at any points."""

from typing import Any

import warp as wp

from .collide.terrain_filters import RUN, faces_over, lowest_bit
from .collide.terrain_queries import UNEVEN, cell_under, crossing, depth_inside, face_of, in_cells, level_of
from .tables import Terrain, TerrainTables

NONE = -1e30
ON_THE_RIM = 1e-3  # cells


@wp.func
def terrain_height(terrain: Terrain, given: wp.vec3, from_above: bool) -> float:
    """Of the surface that a point, in cells, stands over or is buried under. The very rim is part of it."""
    x = wp.clamp(given[0], 1.0 + ON_THE_RIM, terrain.footprint[0] - ON_THE_RIM)
    y = wp.clamp(given[1], 1.0 + ON_THE_RIM, terrain.footprint[1] - ON_THE_RIM)
    point = wp.vec3(x, y, given[2])
    if wp.length_sq(point - given) > 9.0 * ON_THE_RIM * ON_THE_RIM:
        return NONE
    cell = cell_under(terrain, point)
    level = level_of(terrain, cell)
    if level > UNEVEN and (from_above or point[2] >= terrain.bottom):
        return level / terrain.scale
    if not from_above:
        depth = depth_inside(terrain, point)
        if depth > 0.0:
            return (point[2] + depth) / terrain.scale
    at_zero = wp.vec3(point[0], point[1], 0.0)
    best = float(NONE)
    end = terrain.face_starts[cell + 1]
    for run in range(terrain.face_starts[cell], end, RUN):
        over = faces_over(terrain, run, end, point)
        while over != 0:
            way, height = crossing(face_of(terrain, run + lowest_bit(over), at_zero))
            over = over & (over - 1)
            if way > 0 and (from_above or height <= point[2] + 1e-4):
                best = wp.max(best, height / terrain.scale)
    return best


@wp.func
def ground_height(
    terrains: wp.array[TerrainTables], floors: wp.array[wp.vec3], drop: float, point: wp.vec3, from_above: bool
) -> float:
    """A floor is its slope along x and y, and its height at the origin. `drop` is the height of no ground."""
    height = float(NONE)
    for floor in range(floors.shape[0]):
        height = wp.max(height, wp.dot(floors[floor], wp.vec3(point[0], point[1], 1.0)))
    for index in range(terrains.shape[0]):
        if terrains[index].faces.shape[0] > 0:
            height = wp.max(height, terrain_height(terrains[index], in_cells(terrains[index], point), from_above))
    return wp.where(height == NONE, drop, height)


def make_kernel(module: Any) -> Any:
    @wp.kernel(module=module, enable_backward=False)
    def find_heights(
        terrains: wp.array[TerrainTables],
        floors: wp.array[wp.vec3],
        drop: float,
        points: wp.array2d[float],
        heights: wp.array[float],
    ) -> None:
        index = wp.tid()
        from_above = points.shape[1] == 2
        point = wp.vec3(points[index, 0], points[index, 1], 0.0)
        if not from_above:
            point[2] = points[index, 2]
        height = ground_height(terrains, floors, drop, point, from_above)
        heights[index] = height + 0.0 * (point[0] + point[1] + point[2])  # NaN in, NaN out

    return find_heights
