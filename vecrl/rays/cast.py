"""The nearest thing along a ray, among one environment's pieces and the grounds."""

import warp as wp

from vecrl.physics.compiler import configure
from vecrl.rays.shapes import FAR, MESH, Hit, distance_to, normal_at
from vecrl.rays.terrain import GROUND, NOTHING, Grid, meet_terrain

configure(__name__)


@wp.struct
class Piece:
    kind: int
    size: wp.vec3
    mesh: wp.uint64
    link: int
    pose: wp.transform  # in that link's frame
    reach: float  # the radius of a ball about its origin that holds it


@wp.struct
class Targets:
    pieces: wp.array[Piece]
    group_starts: wp.array[int]  # each actor's first piece, and then the end
    planes: wp.array[wp.vec4]  # a normal, and the plane's distance along it
    grid: Grid
    # `place` writes these, for each environment.
    poses: wp.array2d[wp.transform]
    bounds: wp.array2d[wp.vec4]  # a ball around each actor


@wp.kernel
def place(first: int, targets: Targets, pos: wp.array2d[float], quat: wp.array2d[float]) -> None:
    """`pos` and `quat` have a row for each number of each link, and a column for each environment."""
    env = first + wp.tid()
    for group in range(targets.group_starts.shape[0] - 1):
        low = wp.vec3(FAR)
        high = wp.vec3(-FAR)
        for index in range(targets.group_starts[group], targets.group_starts[group + 1]):
            piece = targets.pieces[index]
            p = 3 * piece.link
            q = 4 * piece.link
            position = wp.vec3(pos[p, env], pos[p + 1, env], pos[p + 2, env])
            turn = wp.quat(quat[q, env], quat[q + 1, env], quat[q + 2, env], quat[q + 3, env])
            pose = wp.transform(position, turn) * piece.pose
            targets.poses[env, index] = pose
            low = wp.min(low, wp.transform_get_translation(pose) - wp.vec3(piece.reach))
            high = wp.max(high, wp.transform_get_translation(pose) + wp.vec3(piece.reach))
        centre = 0.5 * (low + high)
        radius = float(0.0)
        for index in range(targets.group_starts[group], targets.group_starts[group + 1]):
            away = wp.length(wp.transform_get_translation(targets.poses[env, index]) - centre)
            radius = wp.max(radius, away + targets.pieces[index].reach)
        targets.bounds[env, group] = wp.vec4(centre[0], centre[1], centre[2], radius)


@wp.func
def may_meet(to_centre: wp.vec3, direction: wp.vec3, radius: float, farthest: float) -> bool:
    along = wp.clamp(wp.dot(to_centre, direction), 0.0, farthest)
    return wp.length_sq(to_centre - along * direction) <= 1.001 * radius * radius


@wp.func
def meet_piece(piece: Piece, index: int, pose: wp.transform, origin: wp.vec3, unit: wp.vec3, nearest: Hit) -> Hit:
    turn = wp.transform_get_rotation(pose)
    start = wp.quat_rotate_inv(turn, origin - wp.transform_get_translation(pose))
    direction = wp.quat_rotate_inv(turn, unit)
    if piece.kind == MESH:
        found = wp.mesh_query_ray(piece.mesh, start, direction, nearest.distance)
        if found.result:
            return Hit(found.t, wp.quat_rotate(turn, found.normal), index)
        return nearest
    distance = distance_to(piece.kind, piece.size, start, direction)
    if distance < nearest.distance:
        return Hit(
            distance, wp.quat_rotate(turn, normal_at(piece.kind, piece.size, start + distance * direction)), index
        )
    return nearest


@wp.func
def cast(targets: Targets, env: int, origin: wp.vec3, direction: wp.vec3, farthest: float) -> Hit:
    """`direction` is a unit vector. A ray that meets nothing has gone `farthest`."""
    hit = Hit(farthest, -direction, NOTHING)
    for index in range(targets.planes.shape[0]):
        plane = targets.planes[index]
        normal = wp.vec3(plane[0], plane[1], plane[2])
        height = wp.dot(origin, normal) - plane[3]
        descent = -wp.dot(direction, normal)
        if height >= 0.0 and height < descent * hit.distance:
            hit = Hit(height / descent, normal, GROUND)
    for group in range(targets.group_starts.shape[0] - 1):
        ball = targets.bounds[env, group]
        if may_meet(wp.vec3(ball[0], ball[1], ball[2]) - origin, direction, ball[3], hit.distance):
            for index in range(targets.group_starts[group], targets.group_starts[group + 1]):
                to_centre = wp.transform_get_translation(targets.poses[env, index]) - origin
                if may_meet(to_centre, direction, targets.pieces[index].reach, hit.distance):
                    hit = meet_piece(targets.pieces[index], index, targets.poses[env, index], origin, direction, hit)
    if targets.grid.levels > 0:
        hit = meet_terrain(targets.grid, origin, direction, hit)
    return hit
