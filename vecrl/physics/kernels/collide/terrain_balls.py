"""A ball whose centre is outside a terrain, in all lanes at once. Lengths are in the grid's cells.

Each lane lists the few faces near its ball, and the geometry is then done on whole lanes. It finds what
`nearest_surface` finds for one lane.
"""

import warp as wp

from vecrl.physics.records import FIRST_SAMPLE, LANE_SAMPLES, TOUCHES_PER_POINT

from .. import WIDTH
from ..algebra import Vec3, add_inner, add_scaled, cross3, inner, mul, pick, splat, sub, vector_in_lane
from ..data import Touch, Workspace
from ..lanes import (
    Real,
    any_less,
    at_least,
    if_less,
    if_positive,
    in_lane,
    is_less,
    lane_sqrt,
    magnitude,
    real,
    smaller,
    with_lane,
)
from ..tables import Terrain
from .samples import FAR, put_touch
from .terrain_bounds import fetch_faces_under, level_around
from .terrain_filters import RUN, faces_meeting, lowest_bit
from .terrain_queries import FLUSH, UNEVEN, cells_around, depth_inside, entries_in_row, face_of
from .terrain_surface import ROUNDING

# The list takes the place of the samples, which come later. A face fills two touches.
MAX_LISTED = LANE_SAMPLES // 2


@wp.func
def touch_ball(
    terrain: Terrain,
    work: Workspace,
    world: Vec3,
    centre: Vec3,
    radius: float,
    reach: float,
    clearance: Real,
    slot: int,
) -> tuple[int, Real]:
    """Puts touches at `slot` on, in lanes with no clearance. Returns the next slot, and the lanes that it served.

    `world`, `centre` (from the body's origin) and `radius` are in metres.
    """
    zero = real(0.0)
    point = (world - splat(terrain.origin)) * terrain.scale
    level = level_around(terrain, point, reach)
    on_level = is_less(clearance, zero) * is_less(real(UNEVEN), level) * is_less(level, point.z)
    left = if_positive(on_level, zero, clearance)
    listed = real(0.0)
    end = int(FIRST_SAMPLE)
    if any_less(left, zero):
        fetch_faces_under(terrain, point, left)
        for lane in range(WIDTH):
            if in_lane(left, lane) < 0.0:
                own = vector_in_lane(point, lane)
                if not depth_inside(terrain, own) > 0.0:
                    count, new_end = list_faces(terrain, work, lane, own, reach, end)
                    end = new_end
                    listed = with_lane(listed, lane, wp.where(count <= MAX_LISTED, 1.0, 0.0))
    measure_listed_faces(work, end, listed)
    above = if_positive(on_level, point.z - level, real(FAR))
    return choose_touches(terrain, work, end, above, centre, radius, reach, slot), listed + on_level


@wp.func
def list_faces(terrain: Terrain, work: Workspace, lane: int, point: wp.vec3, reach: float, end: int) -> tuple[int, int]:
    """Returns how many faces are near, which may be more than are listed, and the new end of all lanes' list."""
    count = int(0)
    new_end = int(end)
    cells = cells_around(terrain, point, reach, reach)
    for i in range(cells.first[0], cells.last[0] + 1):
        first_entry, end_entry = entries_in_row(terrain, cells, i)
        for run in range(first_entry, end_entry, RUN):
            near = faces_meeting(terrain, run, end_entry, point, wp.vec3(reach))
            while near != 0:
                if count == MAX_LISTED:
                    return count + 1, new_end
                face = face_of(terrain, run + lowest_bit(near), point)
                near = near & (near - 1)
                new_end = put_touch(work, FIRST_SAMPLE + 2 * count, new_end, lane, face.a, face.b, 0.0)
                new_end = put_touch(work, FIRST_SAMPLE + 2 * count + 1, new_end, lane, face.c, face.normal, 0.0)
                count += 1
    return count, new_end


@wp.func
def measure_listed_faces(work: Workspace, end: int, lanes: Real) -> None:
    """Leaves each one's direction and distance in the first of its two touches."""
    for index in range(FIRST_SAMPLE, end, 2):
        first = work.touches[index]
        second = work.touches[index + 1]
        normal, distance = nearest_on_face(first.point, first.normal, second.point, second.normal)
        work.touches[index].normal = normal
        work.touches[index].gap = if_less(first.gap, lanes, distance, real(FAR))


@wp.func
def choose_touches(
    terrain: Terrain, work: Workspace, end: int, above: Real, centre: Vec3, radius: float, reach: float, slot: int
) -> int:
    """The nearest faces, or else the level ground that the centre is so far `above`. Returns the next slot."""
    zero = real(0.0)
    flush = real(FLUSH * terrain.scale)
    filled = int(slot)
    for touch in range(TOUCHES_PER_POINT):
        least = real(reach)
        if touch == 0:
            least = smaller(least, above)
        best = splat(wp.vec3(0.0, 0.0, 1.0))
        for index in range(FIRST_SAMPLE, end, 2):
            best = pick(work.touches[index].gap, least, work.touches[index].normal, best)
            least = if_less(work.touches[index].gap, least, work.touches[index].gap, least)
        if not any_less(least, real(reach)):
            break
        gap = if_less(least, real(reach), least / terrain.scale - radius, real(FAR))
        work.touches[filled] = Touch(add_scaled(centre, best, real(-radius)), best, gap)
        filled += 1
        # Only what rises above this touch's plane can give another.
        for index in range(FIRST_SAMPLE, end, 2):
            other = work.touches[index].gap
            rise = least - inner(best, work.touches[index].normal) * other
            work.touches[index].gap = if_less(flush, if_less(other, real(reach), rise, zero), other, real(FAR))
    return filled


@wp.func
def nearest_on_face(a: Vec3, b: Vec3, c: Vec3, normal: Vec3) -> tuple[Vec3, Real]:
    """The direction from the face to the origin, and the distance. That is `FAR` if the origin is behind the face."""
    ahead = -inner(normal, a)
    height = magnitude(ahead)
    at_a = inner(cross3(b, c - b), normal)
    at_b = inner(cross3(c, a - c), normal)
    at_c = inner(cross3(a, b - a), normal)
    within = (1.0 - is_less(smaller(smaller(at_a, at_b), at_c), real(0.0))) * is_less(real(1e-15), at_a + at_b + at_c)

    nearest = nearer(nearer(nearest_on_side(a, b), nearest_on_side(b, c)), nearest_on_side(c, a))
    distance = lane_sqrt(inner(nearest, nearest))
    # Over an edge, to within rounding, the face's own normal is the more exact.
    is_flat = within + is_less(distance, height * 1.000001 + 1e-7)
    direction = pick(real(0.0), is_flat, normal, nearest * (-1.0 / at_least(distance, 1e-7)))
    return direction, if_less(real(-ROUNDING), ahead, if_positive(is_flat, height, distance), real(FAR))


@wp.func
def nearest_on_side(start: Vec3, end: Vec3) -> Vec3:
    edge = end - start
    share = -inner(start, edge) / add_inner(real(1e-30), edge, edge)
    return add_scaled(start, edge, smaller(at_least(share, 0.0), real(1.0)))


@wp.func
def nearer(one: Vec3, other: Vec3) -> Vec3:
    return pick(inner(other, other), inner(one, one), other, one)
