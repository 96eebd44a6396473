"""The free flight of a single rigid body, which keeps its angular momentum at any spin.

Euler's step would add momentum and energy. So the solver applies only the forces, and the body then follows its
torque-free motion, split into turns that are each exact (McLachlan 1993): one about the angular momentum, and one
each about the axes of least and most inertia. If two moments are equal, so is the whole.
"""

import warp as wp

from .algebra import Spatial, Vec3, add, cross3, inner, length3, mul, pick, splat, sub, transposed, zero3
from .data import Table, Workspace, read3, read_quat, write
from .joints import has_free_root
from .lanes import Real, any_positive, at_least, is_less, real, smaller
from .quaternions import Quat, compose, half_angle_sin_cos, splat_quat, to_matrix, turned
from .scales import local_com
from .tables import Model, Tree

LONGEST_TURN = 0.125  # rad in one part of a step; the energy then stays within 1%
MAX_PARTS = 64


@wp.func
def can_tumble(model: Model, tree: Tree) -> bool:
    return has_free_root(tree) and model.bodies[tree.first_body].tumbles != 0


@wp.func
def tumbling_lanes(model: Model, spin: Vec3) -> Real:
    return is_less(real(model.slowest_tumble), inner(spin, spin))


@wp.func
def free_acceleration(model: Model, table: Table, work: Workspace, index: int) -> Spatial:
    """That of the body's origin under no force, which the solver leaves out in the lanes that tumble."""
    body = model.bodies[index]
    frame = work.frame[index]
    spin = frame.velocity.angular
    axes = to_matrix(compose(frame.quat, splat_quat(body.principal_axes)))
    own = transposed(axes) * spin
    moments = splat(body.moments)
    torque = cross3(Vec3(own.x * moments.x, own.y * moments.y, own.z * moments.z), own)
    angular = axes * Vec3(torque.x / moments.x, torque.y / moments.y, torque.z / moments.z)
    com = frame.rotation * local_com(model, table, index)
    return Spatial(angular, cross3(com, angular) - cross3(spin, cross3(spin, com))) * tumbling_lanes(model, spin)


@wp.func
def tumble(model: Model, tree: Tree, index: int, table: Table) -> None:
    """Goes on from the pose at the start of the step, with the velocity that the forces have left."""
    row = model.row
    lanes = tumbling_lanes(model, read3(table, row.last_dof_vel + tree.first_dof + 3))
    body = model.bodies[tree.first_body]
    start = read_quat(table, row.root_quat + 4 * index)
    velocity = read3(table, row.dof_vel + tree.first_dof)
    spin = read3(table, row.dof_vel + tree.first_dof + 3)
    principal = splat_quat(body.principal_axes)
    axes = to_matrix(compose(start, principal))

    # `momentum` is in the principal axes and `precession` in the world's. Both are over the middle moment.
    own = transposed(axes) * spin
    momentum = Vec3(own.x * body.moments[0], own.y, own.z * body.moments[2])
    rates = wp.vec3(1.0 / body.moments[0] - 1.0, 0.0, 1.0 / body.moments[2] - 1.0)
    precession = spin - (axes.x * (momentum.x * rates[0]) + axes.z * (momentum.z * rates[2]))
    longest = real(model.dt)
    if rates[0] != 0.0 and rates[2] != 0.0:
        longest = at_least(LONGEST_TURN / at_least(length3(spin), 1e-9), model.dt / float(MAX_PARTS))
    turn = Quat(zero3(), real(1.0))
    left = lanes * model.dt
    for _ in range(MAX_PARTS + 1):
        if not any_positive(left):
            break
        part = smaller(left, longest)
        turn, momentum = turn_about_x(turn, momentum, momentum.x * (0.5 * rates[0]) * part)
        turn, momentum = turn_about_z(turn, momentum, momentum.z * rates[2] * part)
        turn, momentum = turn_about_x(turn, momentum, momentum.x * (0.5 * rates[0]) * part)
        left = left - part
    in_world = Quat(axes * turn.vector, turn.w)
    end = turned(compose(in_world, start), pick(real(0.0), lanes, precession, spin) * model.dt)
    axes = to_matrix(compose(end, principal))
    end_spin = precession + (axes.x * (momentum.x * rates[0]) + axes.z * (momentum.z * rates[2]))

    # The centre of mass goes straight.
    com = local_com(model, table, tree.first_body) * lanes
    before = to_matrix(start) * com
    after = to_matrix(end) * com
    drift = velocity + cross3(spin, before)
    write(
        table, row.root_pos + 3 * index, read3(table, row.root_pos + 3 * index) + (drift * model.dt + (before - after))
    )
    write(table, row.root_quat + 4 * index, end)
    write(table, row.dof_vel + tree.first_dof, drift - cross3(end_spin, after))
    write(table, row.dof_vel + tree.first_dof + 3, pick(real(0.0), lanes, end_spin, spin))


@wp.func
def turn_about_x(turn: Quat, momentum: Vec3, angle: Real) -> tuple[Quat, Vec3]:
    """The body turns about its own axis, and so its momentum seems to turn back."""
    half_sine, half_cosine = half_angle_sin_cos(angle)
    sine = 2.0 * half_sine * half_cosine
    cosine = 1.0 - 2.0 * half_sine * half_sine
    seen = Vec3(momentum.x, cosine * momentum.y + sine * momentum.z, cosine * momentum.z - sine * momentum.y)
    return compose(turn, Quat(Vec3(half_sine, real(0.0), real(0.0)), half_cosine)), seen


@wp.func
def turn_about_z(turn: Quat, momentum: Vec3, angle: Real) -> tuple[Quat, Vec3]:
    half_sine, half_cosine = half_angle_sin_cos(angle)
    sine = 2.0 * half_sine * half_cosine
    cosine = 1.0 - 2.0 * half_sine * half_sine
    seen = Vec3(cosine * momentum.x + sine * momentum.y, cosine * momentum.y - sine * momentum.x, momentum.z)
    return compose(turn, Quat(Vec3(real(0.0), real(0.0), half_sine), half_cosine)), seen
