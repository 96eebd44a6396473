"""Stage 2: the forward pass of the recursive Newton-Euler algorithm (RNEA), with no dof accelerating.

It gives each body's spatial inertia and bias force. The solvers' own backward passes project those on the dofs.
"""

import warp as wp

from .algebra import (
    Spatial,
    Symmetric,
    Vec3,
    add,
    add_cross,
    add_outer,
    columns,
    cross3,
    inner,
    mul,
    pick,
    scaled_identity,
    transposed,
    upper_triangle,
    zero3,
)
from .data import Table, Workspace, read3
from .lanes import Real, any_positive, real
from .quaternions import compose, splat_quat, to_matrix
from .scales import arm_to, is_scalable, local_com, scale_of, scaled
from .spatial import RigidInertia, apply_inertia, force_from, motion_at
from .tables import Model, Tree
from .tumbling import can_tumble, tumbling_lanes


@wp.func
def rnea_forward(model: Model, tree: Tree, index: int, table: Table, work: Workspace) -> None:
    gravity = read3(table, model.row.gravity + 3 * index)
    for body in range(tree.first_body, tree.end_body):
        acceleration = Spatial(zero3(), gravity * -1.0)  # gravity enters as an upward acceleration of the root
        if body > tree.first_body:
            acceleration = bias_acceleration(model, table, work, body, model.row.dof_vel)
        work.motion[body] = acceleration
        compensation = model.bodies[body].gravity_compensation
        if compensation != 0.0:
            acceleration = Spatial(acceleration.angular, acceleration.linear + gravity * compensation)
        rigid = body_inertia(model, table, work, body)
        spin = work.frame[body].velocity.angular
        if body == tree.first_body and can_tumble(model, tree):
            spin = spin * (1.0 - tumbling_lanes(model, spin))  # `tumble` takes the place of the gyroscopic force
        work.inertia[body] = rigid
        work.force[body] = inertial_force(rigid, acceleration, spin)
    if any_positive(table[model.row.has_external_force]):
        for link in range(tree.first_link, tree.end_link):
            loaded = model.links[link].body
            work.force[loaded] = work.force[loaded] + external_wrench(model, table, work, link) * real(-1.0)


@wp.func
def inertial_force(rigid: RigidInertia, acceleration: Spatial, spin: Vec3) -> Spatial:
    force = apply_inertia(rigid, acceleration)
    return Spatial(
        add_cross(force.angular, spin, rigid.rotational * spin),
        add_cross(force.linear, spin, cross3(spin, rigid.moment)),
    )


@wp.func
def body_inertia(model: Model, table: Table, work: Workspace, body: int) -> RigidInertia:
    link = model.bodies[body].link
    if link < 0:
        return RigidInertia(real(0.0), zero3(), scaled_identity(real(0.0)))
    mass = table[model.row.mass + link]
    com = centre_of_mass(model, table, work, body)
    row = model.row.gyration + 6 * body
    return rigid_inertia(model, table, work, body, mass, com, Symmetric(read3(table, row), read3(table, row + 3)))


@wp.func
def rigid_inertia(
    model: Model, table: Table, work: Workspace, body: int, mass: Real, com: Vec3, gyration: Symmetric
) -> RigidInertia:
    """Of a body or a part of it. `gyration` is per unit mass, along the body's axes and at a scale of 1."""
    rotation = work.frame[body].rotation
    factor = mass * 1.0
    if is_scalable(model, body):
        factor = mass * scale_of(model, table, body) * scale_of(model, table, body)
    local = Symmetric(gyration.diagonal * factor, gyration.off * factor)
    about_com = upper_triangle(rotation * columns(local) * transposed(rotation))
    moment = com * mass
    shift = inner(moment, com)
    shifted = Symmetric(about_com.diagonal + Vec3(shift, shift, shift), about_com.off)
    return RigidInertia(mass, moment, add_outer(shifted, moment * -1.0, com))


@wp.func
def centre_of_mass(model: Model, table: Table, work: Workspace, index: int) -> Vec3:
    return work.frame[index].rotation * local_com(model, table, index)


@wp.func
def bias_acceleration(model: Model, table: Table, work: Workspace, body: int, speeds: int) -> Spatial:
    """With its own dofs not accelerating: the parent's `motion`, plus centripetal and Coriolis terms.

    `speeds` is the first row of the dofs' speeds.
    """
    parent = model.bodies[body].parent
    dof = model.bodies[body].first_dof
    spin = work.frame[parent].velocity.angular
    carried = motion_at(work.motion[parent], work.offset[body])
    linear = add_cross(carried.linear, spin, cross3(spin, work.offset[body]))
    own = work.axis[dof] * table[speeds + dof]
    for later in range(dof + 1, model.bodies[body].end_dof):
        own = own + work.axis[later] * table[speeds + later]
    if model.dofs[dof].is_rotational != 0:
        return Spatial(add_cross(carried.angular, spin, own), linear)
    return Spatial(carried.angular, add_cross(linear, spin, own * 2.0))


@wp.func
def external_wrench(model: Model, table: Table, work: Workspace, index: int) -> Spatial:
    """That on a link, at its body's origin."""
    row = model.row
    link = model.links[index]
    body = link.body
    force = read3(table, row.external_force + 3 * index)
    torque = read3(table, row.external_torque + 3 * index)
    # Only a body's own link has a `com` in the table, and that link has the body's axes.
    com = work.frame[body].rotation * scaled(model, table, body, read3(table, row.com + 3 * index))
    point = arm_to(model, table, work, body, link.pos + link.force_point) + com
    if any_positive(table[row.has_placed_forces]):
        zero = real(0.0)
        axes = to_matrix(compose(work.frame[body].quat, splat_quat(link.quat)))
        placing = read3(table, row.force_placing + 3 * index)
        given = arm_to(model, table, work, body, link.pos) + axes * read3(table, row.force_point + 3 * index)
        force = pick(zero, placing.x, axes * force, force)
        torque = pick(zero, placing.y, axes * torque, torque)
        point = pick(zero, placing.z, given, point)
    return force_from(Spatial(torque, force), point)
