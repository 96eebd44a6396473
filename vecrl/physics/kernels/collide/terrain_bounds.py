"""Cheap proofs that a shape is clear of a terrain: one for all lanes, and a tighter one for each."""

import warp as wp

from vecrl.physics.records import BOX, HULL

from .. import WIDTH
from ..algebra import Vec3
from ..lanes import Real, any_less, if_less, real
from ..tables import Face, Terrain
from .gjk import Solid, rounding, support
from .terrain_filters import RUN, faces_meeting, lowest_bit
from .terrain_queries import FLUSH, UNEVEN, cells_around, depth_inside, face_of

_ONE_LANE = "return {*wp::address(grid, start + ((int)x.lanes >> level) * columns + ((int)y.lanes >> level))};"
_ALL_LANES = f"""
typedef int Ints __attribute__((ext_vector_type({WIDTH})));
const Ints i = __builtin_convertvector(x.lanes, Ints) >> level, j = __builtin_convertvector(y.lanes, Ints) >> level;
const Ints places = start + i * columns + j;
return {{{{{", ".join(f"*wp::address(grid, (int)places[{lane}])" for lane in range(WIDTH))}}}}};
"""
_FETCH = f"""
typedef int Ints __attribute__((ext_vector_type({WIDTH})));
const Ints cells = __builtin_convertvector(x.lanes, Ints) * columns + __builtin_convertvector(y.lanes, Ints);
for (int lane = 0; lane < {WIDTH}; ++lane) {{
    const int entry = *wp::address(starts, (int)cells[lane]), last = ids.shape[0] - 1;
    const char* face = (const char*)wp::address(faces, *wp::address(ids, entry < last ? entry : last));
    __builtin_prefetch(tops.data + cells[lane]);
    for (int line = 0; line < 3; ++line) __builtin_prefetch(face + 64 * line);
}}
"""


@wp.func_native(_ALL_LANES if WIDTH > 1 else _ONE_LANE)
def _look_up(grid: wp.array[float], start: int, columns: int, level: int, x: Real, y: Real) -> Real: ...


@wp.func_native(_FETCH if WIDTH > 1 else "return;")
def _fetch(
    tops: wp.array[float],
    starts: wp.array[int],
    ids: wp.array[int],
    faces: wp.array[Face],
    columns: int,
    x: Real,
    y: Real,
) -> None: ...


@wp.func
def ceiling_near(terrain: Terrain, point: Vec3, reach: float) -> Real:
    """No terrain within `reach` of the point, along x and y, is higher."""
    level = int(0)
    while float(1 << level) < 2.0 * reach * terrain.scale and level + 1 < terrain.ceiling_starts.shape[0]:
        level += 1
    columns = ((terrain.size[1] - 1) >> level) + 1
    x = within_grid((point.x - (terrain.origin[0] + reach)) * terrain.scale, terrain.size[0])
    y = within_grid((point.y - (terrain.origin[1] + reach)) * terrain.scale, terrain.size[1])
    return _look_up(terrain.ceilings, terrain.ceiling_starts[level], columns, level, x, y) / terrain.scale


@wp.func
def level_around(terrain: Terrain, point: Vec3, reach: float) -> Real:
    """The height of the terrain within `reach` of the point, if it is all one level. Lengths are in cells."""
    uneven = real(UNEVEN)
    if terrain.levels.shape[0] == 0 or reach >= 0.5:
        return uneven
    level = level_under(terrain, point.x - reach, point.y - reach)
    for corner in range(1, 4):
        if not any_less(uneven, level):
            break
        x = point.x + reach * float(2 * (corner & 1) - 1)
        other = level_under(terrain, x, point.y + reach * float((corner & 2) - 1))
        level = if_less(other, level, uneven, if_less(level, other, uneven, level))
    return level


@wp.func
def level_under(terrain: Terrain, x: Real, y: Real) -> Real:
    size = terrain.size
    return _look_up(terrain.levels, 0, size[1], 0, within_grid(x, size[0]), within_grid(y, size[1]))


@wp.func
def fetch_faces_under(terrain: Terrain, point: Vec3, clearance: Real) -> None:
    """For the lanes with no clearance. A CPU then waits for their memory at once, and not for each in turn."""
    zero = real(0.0)
    x = if_less(clearance, zero, within_grid(point.x, terrain.size[0]), zero)
    y = if_less(clearance, zero, within_grid(point.y, terrain.size[1]), zero)
    _fetch(terrain.tops, terrain.face_starts, terrain.face_ids, terrain.faces, terrain.size[1], x, y)


@wp.func
def within_grid(x: Real, count: int) -> Real:
    """As `cell_along`, before the rounding down."""
    last = real(float(count - 1))
    return if_less(real(0.0), x, if_less(x, last, x, last), real(0.0))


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
                end = terrain.face_starts[cell + 1]
                for run in range(terrain.face_starts[cell], end, RUN):
                    near = faces_meeting(terrain, run, end, centre, box)
                    while near != 0:
                        face = face_of(terrain, run + lowest_bit(near), centre)
                        near = near & (near - 1)
                        extent = wp.dot(support(vertices, solid, face.normal), face.normal) + rounding(solid)
                        if wp.abs(wp.dot(face.normal, face.a)) < (extent + margin + FLUSH) * terrain.scale:
                            return True
    return depth_inside(terrain, centre) > 0.0
