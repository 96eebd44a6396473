"""Stage 2: each body's inertia, and the force that it needs when no dof accelerates (Newton-Euler)."""

import warp as wp

from .algebra import (
    Spatial,
    Symmetric,
    add,
    columns,
    cross3,
    inner,
    mul,
    scaled_identity,
    sub,
    symmetric_outer,
    transposed,
    upper_triangle,
    zero3,
)
from .data import Model, Table, Tree, Workspace, read3
from .lanes import any_positive, real
from .spatial import RigidInertia, force_from, momentum, motion_at


@wp.func
def inertia(model: Model, tree: Tree, index: int, table: Table, work: Workspace) -> None:
    for body in range(tree.first_body, tree.end_body):
        # Gravity enters as an upward acceleration of the root.
        acceleration = Spatial(zero3(), read3(table, model.row.gravity + 3 * index) * -1.0)
        if body > tree.first_body:
            acceleration = coasting_acceleration(model, table, work, body)
        work.motion[body] = acceleration
        rigid = body_inertia(model, table, work, body)
        spin = work.frame[body].velocity.angular
        gyroscopic = Spatial(cross3(spin, rigid.rotational * spin), cross3(spin, cross3(spin, rigid.moment)))
        work.inertia[body] = rigid
        work.force[body] = momentum(rigid, acceleration) + gyroscopic
    if any_positive(table[model.row.has_external_force]):
        subtract_external_forces(model, tree, table, work)


@wp.func
def body_inertia(model: Model, table: Table, work: Workspace, body: int) -> RigidInertia:
    link = model.bodies[body].link
    rotation = work.frame[body].rotation
    mass = table[model.row.mass + link]
    com = rotation * read3(table, model.row.com + 3 * link)
    row = model.row.gyration + 6 * body
    local = Symmetric(read3(table, row) * mass, read3(table, row + 3) * mass)
    about_com = upper_triangle(rotation * columns(local) * transposed(rotation))
    moment = com * mass
    parallel_axis = scaled_identity(inner(moment, com)) + symmetric_outer(moment * -1.0, com)
    return RigidInertia(mass, moment, about_com + parallel_axis)


@wp.func
def coasting_acceleration(model: Model, table: Table, work: Workspace, body: int) -> Spatial:
    parent = model.bodies[body].parent
    dof = model.bodies[body].first_dof
    spin = work.frame[parent].velocity.angular
    carried = motion_at(work.motion[parent], work.offset[body])
    linear = carried.linear + cross3(spin, cross3(spin, work.offset[body]))
    swept = cross3(spin, work.axis[dof]) * table[model.row.dof_vel + dof]
    if model.dofs[dof].turns != 0:
        return Spatial(carried.angular + swept, linear)
    return Spatial(carried.angular, linear + swept * 2.0)


@wp.func
def subtract_external_forces(model: Model, tree: Tree, table: Table, work: Workspace) -> None:
    for index in range(tree.first_link, tree.end_link):
        link = model.links[index]
        body = link.body
        rotation = work.frame[body].rotation
        # One of the two is zero: only a body's own link has a centre of mass, and only the others are offset.
        point = rotation * link.pos + rotation * read3(table, model.row.com + 3 * index)
        torque = read3(table, model.row.external_torque + 3 * index)
        wrench = force_from(Spatial(torque, read3(table, model.row.external_force + 3 * index)), point)
        work.force[body] = work.force[body] + wrench * real(-1.0)
