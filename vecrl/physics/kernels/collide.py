"""Stage 3: the points at which shapes touch the ground plane, z = 0."""

import warp as wp

from vecrl.physics.model import BOX, CAPSULE, SPHERE

from .algebra import Mat3, Vec3, add, cross3, mul, splat, sub, zero3
from .data import Contact, Model, Shape, Table, Tree, Workspace
from .lanes import Real, any_less, any_positive, at_least, if_less, if_positive, lane_sqrt, real
from .softness import IMPEDANCE_RATIO, reference_damping, soften
from .spatial import motion_at

SIN_120 = 0.75**0.5


@wp.struct
class Tally:
    slots: int  # entries of the list in use: one for each point at which any lane touches
    touching: Real  # each lane's own count, over all of its trees


@wp.func
def collide(model: Model, tree: Tree, table: Table, work: Workspace, touching: Real) -> Tally:
    tally = Tally(0, touching)
    for index in range(tree.first_shape, tree.end_shape):
        shape = model.shapes[index]
        body = shape.body
        rotation = work.frame[body].rotation
        centre = rotation * shape.pos
        if any_less(work.frame[body].pos.z + centre.z, real(shape.reach)):
            axes = Mat3(rotation * shape.axes[0], rotation * shape.axes[1], rotation * shape.axes[2])
            count = find_lowest_points(shape, axes, work, tally.slots)
            first = tally.slots
            for candidate in range(first, first + count):
                tally = keep_if_touching(model, table, work, shape, centre + work.contacts[candidate].point, tally)
    return tally


@wp.func
def find_lowest_points(shape: Shape, axes: Mat3, work: Workspace, slot: int) -> int:
    """Puts the points that could touch first, from the shape's centre, in the list's free slots. Returns how many."""
    if shape.kind == BOX:
        x = axes.x * shape.size[0]
        y = axes.y * shape.size[1]
        z = axes.z * shape.size[2]
        work.contacts[slot].point = downward(x + y + z)
        work.contacts[slot + 1].point = downward(x + y - z)
        work.contacts[slot + 2].point = downward(x - y + z)
        work.contacts[slot + 3].point = downward(x - y - z)
        return 4
    radius = shape.size[0]
    bottom = splat(wp.vec3(0.0, 0.0, -radius))
    if shape.kind == SPHERE:
        work.contacts[slot].point = bottom
        return 1
    axis = downward(axes.z)
    cap = axis * shape.size[2]
    if shape.kind == CAPSULE:
        work.contacts[slot].point = bottom + cap
        work.contacts[slot + 1].point = bottom - cap
        return 2
    # A cylinder lies on the lowest point of each rim, or stands on a triangle of the lower one.
    rim = steepest_descent(axis, axes.x) * radius
    side = cross3(rim, axis) * SIN_120
    work.contacts[slot].point = rim + cap
    work.contacts[slot + 1].point = rim - cap
    work.contacts[slot + 2].point = cap - rim * 0.5 + side
    work.contacts[slot + 3].point = cap - rim * 0.5 - side
    return 4


@wp.func
def downward(v: Vec3) -> Vec3:
    return v * if_positive(v.z, real(-1.0), real(1.0))


@wp.func
def steepest_descent(axis: Vec3, if_level: Vec3) -> Vec3:
    """The unit vector across `axis` that points down most."""
    tilt_squared = axis.x * axis.x + axis.y * axis.y
    tilted = if_less(real(1e-20), tilt_squared, real(1.0), real(0.0))
    descent = Vec3(axis.x * axis.z, axis.y * axis.z, -tilt_squared)
    return descent * (tilted / lane_sqrt(at_least(tilt_squared, 1e-20))) + if_level * (1.0 - tilted)


@wp.func
def keep_if_touching(model: Model, table: Table, work: Workspace, shape: Shape, point: Vec3, tally: Tally) -> Tally:
    zero = real(0.0)
    body = shape.body
    height = work.frame[body].pos.z + point.z
    if not any_less(height, zero):
        return tally
    touching = tally.touching + if_less(height, zero, real(1.0), zero)
    fits = if_less(real(float(model.max_contacts)), touching, zero, real(1.0))
    gap = if_less(height, zero, height * fits, zero)
    if not any_positive(-gap):
        return Tally(tally.slots, touching)

    weight, push = soften(gap, table[model.row.body_inverse_weight + body], model.dt)
    normal = splat(wp.vec3(0.0, 0.0, 1.0))
    midway = point - normal * (0.5 * gap)
    velocity = motion_at(work.frame[body].velocity, midway).linear
    error = velocity * reference_damping(model.dt) - normal * push
    friction = table[model.row.friction + shape.link] * table[model.row.ground_friction]
    sliding = weight / (1.0 + friction * friction * (1.0 / IMPEDANCE_RATIO))
    work.contacts[tally.slots] = Contact(body, shape.link, midway, normal, friction, weight, sliding, error, zero3())
    return Tally(tally.slots + 1, touching)
