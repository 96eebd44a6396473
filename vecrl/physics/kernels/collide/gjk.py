"""The direction in which two convex shapes are farthest apart, or overlap least, for one lane.

GJK finds that direction for shapes that are apart. For shapes that overlap, it is run with them moved just apart
along the best direction so far, which gives a better one. That ends at a face, or at a pair of edges, in a pass or
two, and needs none of the polytope that EPA would keep in memory.
"""

import warp as wp

from vecrl.physics.records import BOX, CAPSULE, CYLINDER, ELLIPSOID, HULL

from ..lanes import called_func
from .triangle import blend, nearest_on_triangle

MAX_PASSES = 6
MAX_GJK_STEPS = 32
CLEARANCE = 0.02  # of the smaller shape's size
TOLERANCE = 5e-7  # of both sizes


@wp.struct
class Solid:
    """One lane's shape. The core of a sphere is a point, and that of a capsule is a segment."""

    kind: int
    pos: wp.vec3
    x: wp.vec3
    y: wp.vec3
    z: wp.vec3
    size: wp.vec3
    reach: float
    first_vertex: int
    end_vertex: int
    scale: float  # of those vertices


@wp.struct
class SupportPoint:
    """A point of the two cores' Minkowski difference."""

    difference: wp.vec3
    on_first: wp.vec3


@wp.struct
class Separation:
    normal: wp.vec3  # towards the first
    gap: float  # between the cores
    on_first: wp.vec3


@wp.func
def rounding(solid: Solid) -> float:
    return wp.where(solid.kind <= CAPSULE, solid.size[0], 0.0)


@wp.func
def support(vertices: wp.array[wp.vec3], solid: Solid, direction: wp.vec3) -> wp.vec3:
    """The point of the core that lies farthest along `direction`."""
    local = wp.vec3(wp.dot(solid.x, direction), wp.dot(solid.y, direction), wp.dot(solid.z, direction))
    point = wp.vec3(0.0, 0.0, wp.sign(local[2]) * solid.size[2])
    if solid.kind == BOX:
        point = wp.vec3(wp.sign(local[0]) * solid.size[0], wp.sign(local[1]) * solid.size[1], point[2])
    elif solid.kind == CYLINDER:
        radial = wp.sqrt(local[0] * local[0] + local[1] * local[1])
        if radial > 1e-12:
            point = wp.vec3(local[0] * (solid.size[0] / radial), local[1] * (solid.size[0] / radial), point[2])
    elif solid.kind == ELLIPSOID:
        stretched = wp.cw_mul(local, solid.size)
        point = wp.cw_mul(stretched, solid.size) / wp.max(wp.length(stretched), 1e-30)
    elif solid.kind == HULL:
        farthest = float(-1e30)
        for index in range(solid.first_vertex, solid.end_vertex):
            along = wp.dot(vertices[index], local)
            if along > farthest:
                farthest = along
                point = vertices[index]
        point = point * solid.scale
    return solid.pos + blend(point, solid.x, solid.y, solid.z)


@wp.func
def minkowski_support(vertices: wp.array[wp.vec3], first: Solid, second: Solid, normal: wp.vec3) -> SupportPoint:
    on_first = support(vertices, first, -normal)
    return SupportPoint(on_first - support(vertices, second, normal), on_first)


@called_func
def find_separation(
    vertices: wp.array[wp.vec3], first: Solid, second: Solid, guess: wp.vec3, enough: float
) -> Separation:
    """Stops early once the gap is known to be `enough`. An overlap is the least among directions near `guess`."""
    clearance = CLEARANCE * wp.min(first.reach, second.reach)
    tolerance = TOLERANCE * (first.reach + second.reach)
    corner = minkowski_support(vertices, first, second, guess)
    best = Separation(guess, wp.dot(guess, corner.difference), corner.on_first)
    for _ in range(MAX_PASSES):
        if not best.gap < enough:
            break
        moved = wp.max(clearance - best.gap, 0.0)
        found, corner = gjk(vertices, first, second, best.normal * moved, corner, tolerance, enough)
        gain = found.gap - best.gap
        if gain > -tolerance:
            best = found
        else:
            best.on_first = found.on_first
        if moved == 0.0 or gain < tolerance:
            break
    return best


@wp.func
def gjk(
    vertices: wp.array[wp.vec3],
    first: Solid,
    second: Solid,
    move: wp.vec3,
    start: SupportPoint,
    tolerance: float,
    enough: float,
) -> tuple[Separation, SupportPoint]:
    """`move` parts the shapes, so the simplex is never more than a triangle. The gap is that before the move."""
    a = SupportPoint(start.difference, start.on_first)
    b = SupportPoint(start.difference, start.on_first)
    c = SupportPoint(start.difference, start.on_first)
    new = SupportPoint(start.difference, start.on_first)
    distance = wp.length(a.difference + move)
    result = Separation((a.difference + move) / distance, 0.0, a.on_first)
    for step in range(MAX_GJK_STEPS):
        new = minkowski_support(vertices, first, second, result.normal)
        result.gap = wp.dot(result.normal, new.difference)
        settled = distance - (result.gap + wp.dot(result.normal, move)) < tolerance
        if settled or result.gap >= enough or step == MAX_GJK_STEPS - 1:
            break
        # The next simplex is the new corner with the best two of the old three.
        last_distance = distance
        kept_a = SupportPoint(a.difference, a.on_first)
        kept_b = SupportPoint(b.difference, b.on_first)
        for _ in range(3):
            weights, within = nearest_on_triangle(new.difference + move, a.difference + move, b.difference + move)
            nearest = blend(weights, new.difference + move, a.difference + move, b.difference + move)
            length = wp.length(nearest)
            if length < distance:
                distance = length
                kept_a = a
                kept_b = b
                result.normal = direction_from(nearest / length, within, new.difference, a.difference, b.difference)
                result.on_first = blend(weights, new.on_first, a.on_first, b.on_first)
            oldest = a
            a = b
            b = c
            c = oldest
        if not distance < last_distance:
            break
        a = kept_a
        b = kept_b
        c = new
    return result, new


@wp.func
def direction_from(estimate: wp.vec3, within: bool, a: wp.vec3, b: wp.vec3, c: wp.vec3) -> wp.vec3:
    """Close to a large triangle, its normal is known far better than the direction from its nearest point."""
    if within:
        normal = wp.normalize(wp.cross(b - a, c - a))
        agreement = wp.dot(normal, estimate)
        if wp.abs(agreement) > 0.99:
            return normal * wp.sign(agreement)
    return estimate
