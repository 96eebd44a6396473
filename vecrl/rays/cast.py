"""What rays can meet, as the structs that `cast.h` reads, and the kernel that puts it in its place."""

import warp as wp

from vecrl.physics.compiler import configure

configure(__name__)

FAR = 1e30

Rows = wp.array2d[float]  # a field of the simulator's table, with a column for each environment


@wp.struct
class Piece:
    kind: int
    size: wp.vec3
    actor: int
    link: int
    pose: wp.transform  # in that link's frame
    reach: float  # the radius of a ball about its origin that holds it
    # Of a mesh: see `MeshTree`.
    first_node: int
    first_face: int
    leaves: int
    leaf_faces: int
    growth: float


@wp.struct
class Node:
    low: wp.vec3
    high: wp.vec3
    axis: wp.vec3  # along which its second child lies beyond `split`
    split: float


@wp.struct
class Grid:
    """A terrain. Lengths are in cells."""

    levels: int  # zero for no terrain
    origin: wp.vec3
    scale: float
    size: wp.vec2i
    bottom: float
    top: float
    faces: wp.array[wp.vec3]  # three corners and a normal for each
    face_starts: wp.array[int]
    face_ids: wp.array[int]
    tops: wp.array[float]  # of each block of 2^level by 2^level cells: see `targets.first_row`


@wp.struct
class Targets:
    pieces: wp.array[Piece]
    group_starts: wp.array[int]  # each actor's first piece, and then the end
    nodes: wp.array[Node]
    faces: wp.array[wp.vec3]
    planes: wp.array[wp.vec4]  # a normal, and the plane's distance along it
    grid: Grid
    # `place_pieces` writes these, for each environment.
    poses: wp.array2d[wp.transform]
    scales: wp.array2d[float]  # of each piece
    bounds: wp.array2d[wp.vec4]  # a ball around each actor


@wp.func
def place_pieces(env: int, targets: Targets, pos: Rows, quat: Rows, scale: Rows) -> None:
    for group in range(targets.group_starts.shape[0] - 1):
        low = wp.vec3(FAR)
        high = wp.vec3(-FAR)
        for index in range(targets.group_starts[group], targets.group_starts[group + 1]):
            piece = targets.pieces[index]
            p = 3 * piece.link
            q = 4 * piece.link
            position = wp.vec3(pos[p, env], pos[p + 1, env], pos[p + 2, env])
            turn = wp.quat(quat[q, env], quat[q + 1, env], quat[q + 2, env], quat[q + 3, env])
            size = scale[piece.actor, env]
            offset = wp.transform_get_translation(piece.pose) * size
            pose = wp.transform(position, turn) * wp.transform(offset, wp.transform_get_rotation(piece.pose))
            targets.scales[env, index] = size
            targets.poses[env, index] = pose
            low = wp.min(low, wp.transform_get_translation(pose) - wp.vec3(piece.reach * size))
            high = wp.max(high, wp.transform_get_translation(pose) + wp.vec3(piece.reach * size))
        centre = 0.5 * (low + high)
        radius = float(0.0)
        for index in range(targets.group_starts[group], targets.group_starts[group + 1]):
            away = wp.length(wp.transform_get_translation(targets.poses[env, index]) - centre)
            radius = wp.max(radius, away + targets.pieces[index].reach * targets.scales[env, index])
        targets.bounds[env, group] = wp.vec4(centre[0], centre[1], centre[2], radius)


@wp.kernel
def place(first: int, targets: Targets, pos: Rows, quat: Rows, scale: Rows) -> None:
    place_pieces(first + wp.tid(), targets, pos, quat, scale)
