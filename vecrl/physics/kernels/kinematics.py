"""Stage 1: forward kinematics, for each body's pose and spatial velocity."""

import warp as wp

from vecrl.physics.records import BALL_JOINTS

from .algebra import Spatial, Vec3, add, add_scaled, mul, splat, zero3, zero6
from .data import Frame, Table, Workspace, read3, read_quat
from .joints import add_dof_motion, has_free_root
from .lanes import Real, compiled_with, fused, real
from .prefetch import fetch_ahead
from .quaternions import Quat, compose, from_rotation_vector, half_angle_sin_cos, splat_quat, to_matrix
from .spatial import motion_at
from .tables import Model, Tree


@wp.func
def kinematics(model: Model, tree: Tree, index: int, table: Table, work: Workspace, back: int) -> None:
    """`back` is zero, or the distance to the rows that hold the state at the start of the last step."""
    velocity = zero6()
    if has_free_root(tree):
        row = model.row.dof_vel + back + tree.first_dof
        velocity = Spatial(read3(table, row + 3), read3(table, row))
    quat = read_quat(table, model.row.root_quat + back + 4 * index)
    origin = read3(table, model.row.root_pos + 3 * index)
    place_root(model, tree, work, origin, Frame(quat, to_matrix(quat), velocity))
    for body in range(tree.first_body + 1, tree.end_body):
        fetch_ahead(model, work)
        position = model.row.dof_pos + back + model.bodies[body].first_dof
        speed = model.row.dof_vel + back + model.bodies[body].first_dof
        if has_ball_joint(model, body):
            place_on_ball(model, work, body, read3(table, position), read3(table, speed))
        else:
            place_on_axis(model, work, body, table[position], table[speed])


@wp.func
def reference_kinematics(model: Model, tree: Tree, work: Workspace) -> None:
    """The tree at rest in its reference pose, MuJoCo's `qpos0`."""
    upright = splat_quat(wp.vec4(0.0, 0.0, 0.0, 1.0))
    place_root(model, tree, work, zero3(), Frame(upright, to_matrix(upright), zero6()))
    for body in range(tree.first_body + 1, tree.end_body):
        dof = model.bodies[body].first_dof
        if has_ball_joint(model, body):
            place_on_ball(model, work, body, zero3(), zero3())
        else:
            place_on_axis(model, work, body, real(model.dofs[dof].reference), real(0.0))


@wp.func
def has_ball_joint(model: Model, body: int) -> bool:
    return compiled_with(BALL_JOINTS) and model.bodies[body].end_dof - model.bodies[body].first_dof == 3


@wp.func
def place_root(model: Model, tree: Tree, work: Workspace, origin: Vec3, frame: Frame) -> None:
    work.origin[tree.first_body] = origin
    work.frame[tree.first_body] = frame
    for dof in range(tree.first_dof, tree.first_joint):
        work.axis[dof] = splat(model.dofs[dof].axis)


@wp.func
def place_on_axis(model: Model, work: Workspace, index: int, position: Real, speed: Real) -> None:
    body = model.bodies[index]
    dof = model.dofs[body.first_dof]
    parent = work.frame[body.parent]
    local = splat_quat(body.quat)
    if dof.is_rotational != 0:
        sine, cosine = half_angle_sin_cos(position)
        half_turned = splat_quat(body.half_turned_quat)
        local = Quat(
            add_scaled(local.vector * cosine, half_turned.vector, sine), fused(half_turned.w, sine, local.w * cosine)
        )
    quat = compose(parent.quat, local)
    rotation = to_matrix(quat)
    axis = rotation * dof.axis
    offset = parent.rotation * body.pos
    if dof.is_rotational == 0:
        offset = offset + axis * position
    work.axis[body.first_dof] = axis
    work.offset[index] = offset
    velocity = add_dof_motion(model, work, body.first_dof, motion_at(parent.velocity, offset), speed)
    work.origin[index] = work.origin[body.parent] + offset
    work.frame[index] = Frame(quat, rotation, velocity)


@wp.func
def place_on_ball(model: Model, work: Workspace, index: int, rotation_vector: Vec3, spin: Vec3) -> None:
    """The three dofs turn about the body's own axes."""
    body = model.bodies[index]
    parent = work.frame[body.parent]
    quat = compose(compose(parent.quat, splat_quat(body.quat)), from_rotation_vector(rotation_vector))
    rotation = to_matrix(quat)
    offset = parent.rotation * body.pos
    work.axis[body.first_dof] = rotation.x
    work.axis[body.first_dof + 1] = rotation.y
    work.axis[body.first_dof + 2] = rotation.z
    work.offset[index] = offset
    carried = motion_at(parent.velocity, offset)
    velocity = Spatial(carried.angular + rotation * spin, carried.linear)
    work.origin[index] = work.origin[body.parent] + offset
    work.frame[index] = Frame(quat, rotation, velocity)
