"""A shape in the world's axes: how far it extends, and the points at which it would meet a plane."""

import warp as wp

from vecrl.physics.records import BOX, CAPSULE, CYLINDER, ELLIPSOID, SPHERE

from ..algebra import Mat3, Vec3, add, cross3, inner, length3, mul, splat, sub, unit_or, vector_in_lane
from ..data import Workspace
from ..lanes import Real, in_lane, magnitude, sign_of
from ..tables import Shape
from .gjk import Solid

SIN_120 = 0.75**0.5


@wp.func
def axes_of(shape: Shape, rotation: Mat3) -> Mat3:
    return Mat3(rotation * shape.axes[0], rotation * shape.axes[1], rotation * shape.axes[2])


@wp.func
def extent(shape: Shape, axes: Mat3, direction: Vec3) -> Real:
    """From the centre along a unit vector, at a scale of 1. For a hull it is that of the box around it."""
    along_z = magnitude(inner(axes.z, direction)) * shape.size[2]
    if shape.kind <= CAPSULE:
        return along_z + shape.size[0]
    if shape.kind == CYLINDER:
        return along_z + length3(cross3(axes.z, direction)) * shape.size[0]
    along_x = magnitude(inner(axes.x, direction)) * shape.size[0]
    return along_x + magnitude(inner(axes.y, direction)) * shape.size[1] + along_z


@wp.func
def extents_of(shape: Shape, axes: Mat3) -> Vec3:
    """Along the world's axes."""
    x = extent(shape, axes, splat(wp.vec3(1.0, 0.0, 0.0)))
    y = extent(shape, axes, splat(wp.vec3(0.0, 1.0, 0.0)))
    return Vec3(x, y, extent(shape, axes, splat(wp.vec3(0.0, 0.0, 1.0))))


@wp.func
def find_lowest_points(shape: Shape, axes: Mat3, up: Vec3, work: Workspace, slot: int) -> int:
    """Puts the points of a primitive that could touch first, from its centre, at `slot` on. Returns how many."""
    if shape.kind == BOX:
        x = axes.x * shape.size[0]
        y = axes.y * shape.size[1]
        z = axes.z * shape.size[2]
        work.touches[slot].point = downward(x + y + z, up)
        work.touches[slot + 1].point = downward(x + y - z, up)
        work.touches[slot + 2].point = downward(x - y + z, up)
        work.touches[slot + 3].point = downward(x - y - z, up)
        return 4
    radius = shape.size[0]
    bottom = up * -radius
    if shape.kind == SPHERE:
        work.touches[slot].point = bottom
        return 1
    axis = downward(axes.z, up)
    cap = axis * shape.size[2]
    if shape.kind == CAPSULE:
        work.touches[slot].point = bottom + cap
        work.touches[slot + 1].point = bottom - cap
        return 2
    # A cylinder lies on the lowest point of each rim, or stands on a triangle of the lower one.
    rim = unit_or(cross3(axis, cross3(axis, up)), axes.x) * radius
    side = cross3(rim, axis) * SIN_120
    work.touches[slot].point = rim + cap
    work.touches[slot + 1].point = rim - cap
    work.touches[slot + 2].point = cap - rim * 0.5 + side
    work.touches[slot + 3].point = cap - rim * 0.5 - side
    return 4


@wp.func
def downward(v: Vec3, up: Vec3) -> Vec3:
    return v * sign_of(-inner(v, up))


@wp.func
def solid_of(shape: Shape, pos: wp.vec3, axes: Mat3, scale: Real, lane: int) -> Solid:
    own = in_lane(scale, lane)
    x = vector_in_lane(axes.x, lane)
    y = vector_in_lane(axes.y, lane)
    z = vector_in_lane(axes.z, lane)
    kind = wp.where(shape.is_ellipsoid != 0, ELLIPSOID, shape.kind)
    return Solid(kind, pos, x, y, z, shape.size * own, shape.reach * own, shape.first_vertex, shape.end_vertex, own)
