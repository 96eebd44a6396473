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
    scaled_identity,
    splat,
    transposed,
    upper_triangle,
    zero3,
)
from .data import Table, Workspace, read3
from .lanes import any_positive, real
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
        force = apply_inertia(rigid, acceleration)
        work.inertia[body] = rigid
        work.force[body] = Spatial(
            add_cross(force.angular, spin, rigid.rotational * spin),
            add_cross(force.linear, spin, cross3(spin, rigid.moment)),
        )
    if any_positive(table[model.row.has_external_force]):
        subtract_external_forces(model, tree, table, work)


@wp.func
def body_inertia(model: Model, table: Table, work: Workspace, body: int) -> RigidInertia:
    link = model.bodies[body].link
    if link < 0:
        return RigidInertia(real(0.0), zero3(), scaled_identity(real(0.0)))
    rotation = work.frame[body].rotation
    mass = table[model.row.mass + link]
    com = centre_of_mass(model, table, work, body)
    row = model.row.gyration + 6 * body
    local = Symmetric(read3(table, row) * mass, read3(table, row + 3) * mass)
    about_com = upper_triangle(rotation * columns(local) * transposed(rotation))
    moment = com * mass
    shift = inner(moment, com)
    shifted = Symmetric(about_com.diagonal + Vec3(shift, shift, shift), about_com.off)
    return RigidInertia(mass, moment, add_outer(shifted, moment * -1.0, com))


@wp.func
def centre_of_mass(model: Model, table: Table, work: Workspace, index: int) -> Vec3:
    body = model.bodies[index]
    return work.frame[index].rotation * (splat(body.link_pos) + read3(table, model.row.com + 3 * body.link))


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
def subtract_external_forces(model: Model, tree: Tree, table: Table, work: Workspace) -> None:
    for index in range(tree.first_link, tree.end_link):
        link = model.links[index]
        body = link.body
        rotation = work.frame[body].rotation
        # Only a body's own link has a `com` in the table, and that link has the body's axes.
        point = rotation * (link.pos + link.force_point) + rotation * read3(table, model.row.com + 3 * index)
        torque = read3(table, model.row.external_torque + 3 * index)
        wrench = force_from(Spatial(torque, read3(table, model.row.external_force + 3 * index)), point)
        work.force[body] = work.force[body] + wrench * real(-1.0)
