"""Stage 1: where every body is and how it moves."""

import warp as wp

from .algebra import Spatial, add, mul, splat, zero6
from .data import Frame, Model, Table, Tree, Workspace, read3, read_quat
from .joints import add_dof_motion
from .lanes import Real
from .quaternions import Quat, compose, half_angle_sin_cos, splat_quat, to_matrix
from .spatial import motion_at


@wp.func
def kinematics(model: Model, tree: Tree, index: int, table: Table, work: Workspace) -> None:
    velocity = zero6()
    if tree.first_joint > tree.first_dof:
        row = model.row.dof_vel + tree.first_dof
        velocity = Spatial(read3(table, row + 3), read3(table, row))
    quat = read_quat(table, model.row.root_quat + 4 * index)
    root = Frame(read3(table, model.row.root_pos + 3 * index), quat, to_matrix(quat), velocity)
    place_root(model, tree, work, root)
    for body in range(tree.first_body + 1, tree.end_body):
        dof = model.bodies[body].first_dof
        place_body(model, work, body, table[model.row.dof_pos + dof], table[model.row.dof_vel + dof])


@wp.func
def place_root(model: Model, tree: Tree, work: Workspace, frame: Frame) -> None:
    work.frame[tree.first_body] = frame
    for dof in range(tree.first_dof, tree.first_joint):
        work.axis[dof] = splat(model.dofs[dof].axis)


@wp.func
def place_body(model: Model, work: Workspace, index: int, position: Real, speed: Real) -> None:
    body = model.bodies[index]
    dof = model.dofs[body.first_dof]
    parent = work.frame[body.parent]
    local = splat_quat(body.quat)
    if dof.turns != 0:
        sine, cosine = half_angle_sin_cos(position)
        half_turned = splat_quat(body.half_turned_quat)
        local = Quat(local.vector * cosine + half_turned.vector * sine, local.w * cosine + half_turned.w * sine)
    quat = compose(parent.quat, local)
    rotation = to_matrix(quat)
    axis = rotation * dof.axis
    offset = parent.rotation * body.pos
    if dof.turns == 0:
        offset = offset + axis * position
    work.axis[body.first_dof] = axis
    work.offset[index] = offset
    velocity = add_dof_motion(model, work, body.first_dof, motion_at(parent.velocity, offset), speed)
    work.frame[index] = Frame(parent.pos + offset, quat, rotation, velocity)
