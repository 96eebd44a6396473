"""The nearest exposed surface of a terrain, from outside it or from inside. Lengths are in the grid's cells."""

import warp as wp

from ..lanes import called_func
from ..tables import Face, Terrain
from .terrain_filters import RUN, faces_meeting, lowest_bit
from .terrain_queries import FLUSH, Hit, cells_around, depth_inside, entries_in_row, face_of, is_hit, no_hit
from .triangle import blend, nearest_on_triangle

ROUNDING = 1e-4  # cells: a point this close to a face may count as on either side of it
WIDEST_SEARCH = 16.0  # cells


@wp.func
def surface_at(terrain: Terrain, point: wp.vec3, depth: float, reach: float, known: Hit, also_known: Hit) -> Hit:
    """`depth` is the point's `depth_inside`."""
    if depth > 0.0:
        return way_out(terrain, point, depth)
    if reach > 0.0:
        return nearest_surface(terrain, point, reach, known, also_known)
    return no_hit()


@wp.func
def nearest_point(face: Face, side: float) -> Hit:
    """The direction from the origin to the face, and the distance. `side` is 1 behind the face and -1 before it."""
    weights, within = nearest_on_triangle(face.a, face.b, face.c)
    behind = wp.dot(face.normal, face.a)
    nearest = blend(weights, face.a, face.b, face.c)
    distance = wp.length(nearest)
    # Over an edge, to within rounding, the face's own normal is the more exact.
    if within or distance < wp.abs(behind) * 1.000001 + 1e-7:
        return Hit(face.normal * side, wp.abs(behind))
    return Hit(nearest / distance, distance)


@called_func
def way_out(terrain: Terrain, point: wp.vec3, depth: float) -> Hit:
    """For a point that is inside: the nearest point of a face that no other solid covers."""
    best = Hit(wp.vec3(0.0, 0.0, 1.0), depth * 1.0001 + 1e-6)
    reach = wp.min(best.distance, 0.25)
    while True:
        cells = cells_around(terrain, point, reach, reach)
        for i in range(cells.first[0], cells.last[0] + 1):
            first_entry, end_entry = entries_in_row(terrain, cells, i)
            for entry in range(first_entry, end_entry):
                face = face_of(terrain, entry, point)
                behind = wp.dot(face.normal, face.a)
                if behind > -ROUNDING and behind < best.distance:
                    hit = nearest_point(face, 1.0)
                    if hit.distance < best.distance:
                        hit = uncovered(terrain, point, hit, face.normal, best.distance)
                        best = wp.where(hit.distance < best.distance, hit, best)
        if not (reach < best.distance and reach < WIDEST_SEARCH):
            break
        reach = wp.min(best.distance, 4.0 * reach)
    return Hit(best.normal, -best.distance)


@wp.func
def uncovered(terrain: Terrain, point: wp.vec3, hit: Hit, face_normal: wp.vec3, bound: float) -> Hit:
    """Where solids overlap, the way out of one ends in another. It goes on straight up, or through that one's wall."""
    flush = FLUSH * terrain.scale
    step = hit.normal * hit.distance
    beyond = (hit.normal + face_normal) * flush
    covered = depth_inside(terrain, point + step + beyond)
    if covered == 0.0:
        return hit
    best = step + wp.vec3(0.0, 0.0, covered + beyond[2])

    wall = nearest_wall(terrain, point + step + beyond, face_normal, wp.min(wp.min(covered, bound), WIDEST_SEARCH))
    if is_hit(wall):
        step += wall.normal * wp.max(wall.distance + wp.dot(beyond, wall.normal), 0.0)
        beyond += wall.normal * (2.0 * flush)
        covered = depth_inside(terrain, point + step + beyond)
        if covered > 0.0:
            step[2] = step[2] + covered + beyond[2]
        best = wp.where(wp.length(step) < wp.length(best), step, best)
    # A point that is in the very corner has no direction of its own.
    return Hit(wp.normalize(best + beyond * 1e-3), wp.length(best))


@wp.func
def nearest_wall(terrain: Terrain, point: wp.vec3, came_along: wp.vec3, reach: float) -> Hit:
    """The nearest face that the point is behind, covered or not, which leads neither back nor just up or down."""
    best = Hit(wp.vec3(0.0), reach)
    cells = cells_around(terrain, point, reach, reach)
    for i in range(cells.first[0], cells.last[0] + 1):
        first_entry, end_entry = entries_in_row(terrain, cells, i)
        for entry in range(first_entry, end_entry):
            face = face_of(terrain, entry, point)
            behind = wp.dot(face.normal, face.a)
            is_wall = wp.abs(face.normal[2]) < 0.9 and wp.dot(face.normal, came_along) > -0.9
            if is_wall and behind > -ROUNDING and behind < best.distance:
                distance = nearest_point(face, 1.0).distance
                best = wp.where(distance < best.distance, Hit(face.normal, distance), best)
    return best


@called_func
def nearest_surface(terrain: Terrain, point: wp.vec3, reach: float, known: Hit, also_known: Hit) -> Hit:
    """For a point that is outside: the nearest surface that rises above the planes of those already known.

    So a flat ground gives one hit however many triangles meet there, and a floor and a wall give two.
    """
    best = Hit(wp.vec3(0.0), reach)
    cells = cells_around(terrain, point, reach, reach)
    for i in range(cells.first[0], cells.last[0] + 1):
        first_entry, end_entry = entries_in_row(terrain, cells, i)
        for run in range(first_entry, end_entry, RUN):
            near = faces_meeting(terrain, run, end_entry, point, wp.vec3(best.distance))
            while near != 0:
                face = face_of(terrain, run + lowest_bit(near), point)
                near = near & (near - 1)
                ahead = -wp.dot(face.normal, face.a)
                if ahead > -ROUNDING and ahead < best.distance and not is_in_plane(terrain, face.normal, ahead, known):
                    hit = nearest_point(face, -1.0)
                    step = hit.normal * hit.distance
                    is_new = rises_above(terrain, step, known) and rises_above(terrain, step, also_known)
                    if hit.distance < best.distance and is_new:
                        best = Hit(-hit.normal, hit.distance)
    return best


@wp.func
def is_in_plane(terrain: Terrain, normal: wp.vec3, distance: float, known: Hit) -> bool:
    return normal == known.normal and distance > known.distance - FLUSH * terrain.scale


@wp.func
def rises_above(terrain: Terrain, step: wp.vec3, known: Hit) -> bool:
    return wp.dot(known.normal, step) + known.distance > FLUSH * terrain.scale
