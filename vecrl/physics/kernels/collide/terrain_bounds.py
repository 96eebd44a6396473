"""Cheap proofs that a shape is clear of a terrain: one for all lanes, and a tighter one for each."""

import warp as wp

from vecrl.physics.records import BOX, HULL

from .. import WIDTH
from ..algebra import Vec3
from ..lanes import Real, in_lane, real, with_lane
from ..tables import Terrain
from .gjk import Solid, rounding, support
from .terrain_queries import FLUSH, cell_along, cells_around, depth_inside, face_of, meets_box


@wp.func
def ceiling_near(terrain: Terrain, point: Vec3, reach: float) -> Real:
    """No terrain within `reach` of the point, along x and y, is higher."""
    level = int(0)
    while float(1 << level) < 2.0 * reach * terrain.scale and level + 1 < terrain.ceiling_starts.shape[0]:
        level += 1
    columns = ((terrain.size[1] - 1) >> level) + 1
    x = (point.x - (terrain.origin[0] + reach)) * terrain.scale
    y = (point.y - (terrain.origin[1] + reach)) * terrain.scale
    ceiling = real(0.0)
    for lane in range(WIDTH):
        i = cell_along(in_lane(x, lane), terrain.size[0]) >> level
        j = cell_along(in_lane(y, lane), terrain.size[1]) >> level
        ceiling = with_lane(ceiling, lane, terrain.ceilings[terrain.ceiling_starts[level] + i * columns + j])
    return ceiling / terrain.scale


@wp.func
def may_touch(
    terrain: Terrain, vertices: wp.array[wp.vec3], shape: Solid, centre: wp.vec3, extents: wp.vec3, margin: float
) -> bool:
    """Whether the shape is buried, or meets both the box and the plane of some face. `centre` is in cells."""
    solid = wp.copy(shape)
    solid.pos = wp.vec3(0.0)
    solid.kind = wp.where(shape.kind == HULL, BOX, shape.kind)
    box = (extents + wp.vec3(margin + FLUSH)) * terrain.scale
    cells = cells_around(terrain, centre, box[0], box[1])
    for i in range(cells.first[0], cells.last[0] + 1):
        for cell in range(i * terrain.size[1] + cells.first[1], i * terrain.size[1] + cells.last[1] + 1):
            if centre[2] - box[2] < terrain.tops[cell]:
                for entry in range(terrain.face_starts[cell], terrain.face_starts[cell + 1]):
                    face = face_of(terrain, entry, centre)
                    if meets_box(face, box):
                        extent = wp.dot(support(vertices, solid, face.normal), face.normal) + rounding(solid)
                        if wp.abs(wp.dot(face.normal, face.a)) < (extent + margin + FLUSH) * terrain.scale:
                            return True
    return depth_inside(terrain, centre) > 0.0
