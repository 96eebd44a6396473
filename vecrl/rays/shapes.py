"""Where a ray first meets one shape, in that shape's frame. From inside, it meets the far wall, as in MuJoCo."""

import warp as wp

SPHERE, CAPSULE, BOX, CYLINDER, MESH = range(5)
KINDS = {"sphere": SPHERE, "capsule": CAPSULE, "box": BOX, "cylinder": CYLINDER, "hull": MESH}
FAR = 1e30


@wp.struct
class Hit:
    distance: float
    normal: wp.vec3
    piece: int  # or GROUND, or NOTHING


@wp.func
def through_ball(start: wp.vec3, direction: wp.vec3, radius: float) -> wp.vec2:
    """The distances at which it enters and leaves. `direction` need not be a unit vector, and may be zero."""
    speed = wp.length_sq(direction)
    middle = -wp.dot(start, direction) / wp.max(speed, 1e-20)
    # From the nearest point, since the textbook discriminant loses a small ball that is far away.
    room = radius * radius - wp.length_sq(start + middle * direction)
    if room < 0.0:
        return wp.vec2(FAR, -FAR)
    half = wp.sqrt(room / wp.max(speed, 1e-20))
    return wp.vec2(middle - half, middle + half)


@wp.func
def through_slab(start: float, direction: float, low: float, high: float) -> wp.vec2:
    if wp.abs(direction) < 1e-12:
        return wp.where(start >= low and start <= high, wp.vec2(-FAR, FAR), wp.vec2(FAR, -FAR))
    first = (low - start) / direction
    second = (high - start) / direction
    return wp.vec2(wp.min(first, second), wp.max(first, second))


@wp.func
def overlap(first: wp.vec2, second: wp.vec2) -> wp.vec2:
    span = wp.vec2(wp.max(first[0], second[0]), wp.min(first[1], second[1]))
    return wp.where(span[0] <= span[1], span, wp.vec2(FAR, -FAR))


@wp.func
def union(first: wp.vec2, second: wp.vec2) -> wp.vec2:
    """Of two parts of one convex shape."""
    return wp.vec2(wp.min(first[0], second[0]), wp.max(first[1], second[1]))


@wp.func
def flat(vector: wp.vec3) -> wp.vec3:
    return wp.vec3(vector[0], vector[1], 0.0)


@wp.func
def distance_to(kind: int, size: wp.vec3, start: wp.vec3, direction: wp.vec3) -> float:
    """For any kind but a mesh. `size` is that of `Shape`."""
    span = through_slab(start[2], direction[2], -size[2], size[2])
    if kind == BOX:
        span = overlap(span, through_slab(start[0], direction[0], -size[0], size[0]))
        span = overlap(span, through_slab(start[1], direction[1], -size[1], size[1]))
    elif kind == SPHERE:
        span = through_ball(start, direction, size[0])
    else:
        span = overlap(span, through_ball(flat(start), flat(direction), size[0]))
    if kind == CAPSULE:
        end = wp.vec3(0.0, 0.0, size[2])
        span = union(span, through_ball(start - end, direction, size[0]))
        span = union(span, through_ball(start + end, direction, size[0]))
    if span[1] < 0.0:
        return FAR
    return wp.where(span[0] >= 0.0, span[0], span[1])


@wp.func
def normal_at(kind: int, size: wp.vec3, point: wp.vec3) -> wp.vec3:
    if kind == SPHERE or kind == CAPSULE:
        return wp.normalize(point - wp.vec3(0.0, 0.0, wp.clamp(point[2], -size[2], size[2])))
    out = wp.abs(point) - size
    sideways = wp.normalize(flat(point))
    beside = wp.length(flat(point)) - size[0]
    if kind == BOX:
        beside = wp.max(out[0], out[1])
        sideways = wp.where(out[0] > out[1], wp.vec3(wp.sign(point[0]), 0.0, 0.0), wp.vec3(0.0, wp.sign(point[1]), 0.0))
    return wp.where(beside > out[2], sideways, wp.vec3(0.0, 0.0, wp.sign(point[2])))
