"""The points at which two convex shapes touch, for one lane.

Each shape offers the patch that faces the other: a point, a segment or a polygon. One patch is clipped to the
outline of the other, whose plane then gives each corner's gap.
"""

import warp as wp

from vecrl.physics.records import CAPSULE, CLIPPED_CORNERS, CYLINDER, ELLIPSOID, HULL, PATCH_CORNERS

from ..lanes import called_func
from .gjk import Separation, Solid, find_separation, rounding, support

TILT = 0.15  # what lies within this angle of facing the other shape is part of the patch
NARROWINGS = 6
FLAT = 1e-4  # of the shape's size
SIDE_ON = 0.02  # a sine
FACE_ON = 0.9995  # a cosine: this close to a face's normal, the normal is the face's
FIRST_BUFFER = 2 * PATCH_CORNERS
SECOND_BUFFER = FIRST_BUFFER + CLIPPED_CORNERS
COS_22_5 = 0.9238795
SIN_22_5 = 0.3826834
COS_45 = 0.5**0.5

Corners = wp.array[wp.vec4]


@wp.struct
class Manifold:
    """Its points are in the list of corners: each a point on the first shape, and the gap there."""

    first: int
    count: int
    normal: wp.vec3


@wp.struct
class Patch:
    first: int
    count: int
    normal: wp.vec3  # outwards; zero for a point


@wp.func
def corner_at(corners: Corners, index: int) -> wp.vec3:
    corner = corners[index]
    return wp.vec3(corner[0], corner[1], corner[2])


@wp.func
def put_corner(corners: Corners, index: int, point: wp.vec3, gap: float) -> None:
    corners[index] = wp.vec4(point[0], point[1], point[2], gap)


@called_func
def find_manifold(
    vertices: wp.array[wp.vec3], corners: Corners, one: Solid, another: Solid, guess: wp.vec3, margin: float
) -> Manifold:
    first = wp.copy(one)
    second = wp.copy(another)
    apart = Separation(guess, 0.0, guess)
    # A search only approaches the normal of a curved side. A capsule has the same side, and an exact answer.
    for attempt in range(2):
        apart = find_separation(vertices, first, second, apart.normal, rounding(first) + rounding(second) + margin)
        if not apart.gap < rounding(first) + rounding(second) + margin:
            return Manifold(0, 0, guess)
        if attempt > 0 or not (is_side_on(one, apart.normal) or is_side_on(another, apart.normal)):
            break
        first.kind = wp.where(is_side_on(one, apart.normal), CAPSULE, first.kind)
        second.kind = wp.where(is_side_on(another, apart.normal), CAPSULE, second.kind)
    radii = rounding(first) + rounding(second)
    gap = apart.gap - radii

    size = wp.min(first.reach, second.reach)
    manifold = Manifold(FIRST_BUFFER, 0, apart.normal)
    tilts = wp.vec2(TILT)
    for _ in range(NARROWINGS):  # a hull can have several faces within the tilt, but the reference must be flat
        own = find_patch(vertices, corners, first, -apart.normal, tilts[0], 0)
        other = find_patch(vertices, corners, second, apart.normal, tilts[1], PATCH_CORNERS)
        own_leads = leads(own, other, apart.normal)
        if is_flat(vertices, corners, wp.where(own_leads, first, second), wp.where(own_leads, own, other)):
            manifold = overlap_of(corners, own, other, own_leads, apart, size)
            break
        tilts = wp.cw_mul(tilts, wp.where(own_leads, wp.vec2(0.25, 1.0), wp.vec2(1.0, 0.25)))
    count = int(0)
    deepest = float(margin)
    for index in range(manifold.first, manifold.first + manifold.count):
        point = corner_at(corners, index) - manifold.normal * rounding(first)
        point_gap = wp.max(corners[index][3] - radii, gap)
        if point_gap < margin and not is_listed(corners, manifold.first, count, point, 0.01 * size):
            put_corner(corners, manifold.first + count, point, point_gap)
            deepest = wp.min(deepest, point_gap)
            count += 1
    if deepest > 0.5 * (gap + margin) or count == 0:  # the patches' corners miss the deepest point
        put_corner(corners, manifold.first + count, apart.on_first - manifold.normal * rounding(first), gap)
        count += 1
    return Manifold(manifold.first, count, manifold.normal)


@wp.func
def is_side_on(solid: Solid, normal: wp.vec3) -> bool:
    return solid.kind == CYLINDER and wp.abs(wp.dot(solid.z, normal)) < SIDE_ON


@wp.func
def is_listed(corners: Corners, first: int, count: int, point: wp.vec3, within: float) -> bool:
    for index in range(first, first + count):
        if wp.length_sq(corner_at(corners, index) - point) <= within * within:
            return True
    return False


@wp.func
def leads(own: Patch, other: Patch, normal: wp.vec3) -> bool:
    """The reference is a polygon if there is one, and the one that faces the other more squarely."""
    own_merit = float(wp.min(own.count, 3)) - wp.dot(own.normal, normal)
    return own_merit > float(wp.min(other.count, 3)) + wp.dot(other.normal, normal) + 1e-6


@wp.func
def is_flat(vertices: wp.array[wp.vec3], corners: Corners, solid: Solid, patch: Patch) -> bool:
    if solid.kind != HULL or patch.count < 2:
        return True
    top = wp.dot(support(vertices, solid, patch.normal), patch.normal)
    for index in range(patch.first, patch.first + patch.count):
        if top - wp.dot(corner_at(corners, index), patch.normal) > FLAT * solid.reach:
            return False
    return True


@called_func
def find_patch(
    vertices: wp.array[wp.vec3], corners: Corners, solid: Solid, facing: wp.vec3, angle: float, first: int
) -> Patch:
    """Samples the shape's outline by tilting `facing` all the way round, anticlockwise."""
    if solid.kind == ELLIPSOID:
        return Patch(first, 0, wp.vec3(0.0))  # it touches at one point, which the search has found
    side = wp.where(wp.abs(wp.dot(solid.x, facing)) < 0.8, solid.x, solid.y)
    v = wp.normalize(wp.cross(facing, side))
    tilt = (wp.cross(v, facing) * COS_22_5 + v * SIN_22_5) * angle
    # A cylinder's side is straight only along its axis.
    on_side = solid.kind == CYLINDER and wp.abs(wp.dot(solid.z, facing)) < 0.99
    count = int(0)
    for _ in range(PATCH_CORNERS):
        point = support(vertices, solid, facing + wp.where(on_side, solid.z * wp.dot(solid.z, tilt), tilt))
        if not is_listed(corners, first, count, point, 1e-3 * solid.reach):
            put_corner(corners, first + count, point, 0.0)
            count += 1
        tilt = (tilt + wp.cross(facing, tilt)) * COS_45

    start = corner_at(corners, first)
    normal = wp.vec3(0.0)
    if count == 2:
        edge = corner_at(corners, first + 1) - start
        normal = wp.cross(wp.cross(edge, facing), edge)
    for index in range(first + 2, first + count):
        normal += wp.cross(corner_at(corners, index - 1) - start, corner_at(corners, index) - start)
    return Patch(first, count, wp.normalize(normal))


@wp.func
def overlap_of(corners: Corners, own: Patch, other: Patch, own_leads: bool, apart: Separation, size: float) -> Manifold:
    """Gives points on the first core. There are none if the patches meet in a single point."""
    nothing = Manifold(FIRST_BUFFER, 0, apart.normal)
    if own.count < 2 or other.count < 2:
        return nothing
    if own.count == 2 and other.count == 2:
        own_edge = wp.normalize(corner_at(corners, own.first + 1) - corner_at(corners, own.first))
        other_edge = wp.normalize(corner_at(corners, other.first + 1) - corner_at(corners, other.first))
        if wp.length(wp.cross(own_edge, other_edge)) > TILT:
            return nothing

    reference = wp.where(own_leads, own, other)
    side = wp.where(own_leads, -1.0, 1.0)
    outwards = apart.normal * side
    squareness = wp.dot(reference.normal, outwards)
    if not squareness > 0.9:
        return nothing
    if reference.count == 2:
        widen(corners, reference, 0.004 * size)
        reference.count = 4
    elif squareness > FACE_ON:
        outwards = reference.normal

    top = float(-1e30)
    for index in range(reference.first, reference.first + reference.count):
        top = wp.max(top, wp.dot(corner_at(corners, index), reference.normal))
    clipped = clip_to(corners, wp.where(own_leads, other, own), reference, outwards, 1e-4 * size)
    for index in range(clipped.first, clipped.first + clipped.count):
        point = corner_at(corners, index)
        gap = (wp.dot(point, reference.normal) - top) / wp.dot(reference.normal, outwards)
        put_corner(corners, index, wp.where(own_leads, point - outwards * gap, point), gap)
    return Manifold(clipped.first, clipped.count, outwards * side)


@wp.func
def widen(corners: Corners, segment: Patch, half_width: float) -> None:
    """Makes a thin rectangle of a segment."""
    start = corner_at(corners, segment.first)
    end = corner_at(corners, segment.first + 1)
    left = wp.normalize(wp.cross(segment.normal, end - start)) * half_width
    put_corner(corners, segment.first, start - left, 0.0)
    put_corner(corners, segment.first + 1, end - left, 0.0)
    put_corner(corners, segment.first + 2, end + left, 0.0)
    put_corner(corners, segment.first + 3, start + left, 0.0)


@wp.func
def clip_to(corners: Corners, patch: Patch, outline: Patch, outwards: wp.vec3, slack: float) -> Patch:
    """Sutherland and Hodgman's method. The result is in one of the two buffers, with room for one more corner."""
    first = int(patch.first)
    count = int(patch.count)
    for side in range(outline.count):
        start = corner_at(corners, outline.first + side)
        end = corner_at(corners, outline.first + wp.where(side + 1 < outline.count, side + 1, 0))
        inwards = wp.normalize(wp.cross(outwards, end - start))
        target = wp.where(first == FIRST_BUFFER, SECOND_BUFFER, FIRST_BUFFER)
        kept = int(0)
        for index in range(count):
            last = corner_at(corners, first + wp.where(index > 0, index, count) - 1)
            point = corner_at(corners, first + index)
            last_depth = wp.dot(last - start, inwards) + slack
            depth = wp.dot(point - start, inwards) + slack
            if (
                (last_depth < 0.0 and depth >= 0.0) or (last_depth >= 0.0 and depth < 0.0)
            ) and kept < 2 * PATCH_CORNERS:
                put_corner(corners, target + kept, last + (point - last) * (last_depth / (last_depth - depth)), 0.0)
                kept += 1
            if depth >= 0.0 and kept < 2 * PATCH_CORNERS:
                put_corner(corners, target + kept, point, 0.0)
                kept += 1
        first = target
        count = kept
    return Patch(first, count, patch.normal)
