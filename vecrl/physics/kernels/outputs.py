"""Writes the poses, velocities and IMU readings that users read, from the frames that `kinematics` found."""

import warp as wp

from .algebra import Spatial, add, cross3, mul, transposed, zero3
from .data import Table, Workspace, read3, write
from .joints import add_dof_motion
from .lanes import any_positive
from .quaternions import compose, splat_quat, to_matrix
from .rnea import bias_acceleration
from .spatial import motion_at
from .tables import Model, Tree


@wp.func
def write_link_states(model: Model, tree: Tree, tree_index: int, table: Table, work: Workspace) -> None:
    row = model.row
    for index in range(tree.first_link, tree.end_link):
        link = model.links[index]
        frame = work.frame[link.body]
        offset = frame.rotation * link.pos
        velocity = motion_at(frame.velocity, offset)
        write(table, row.body_pos + 3 * index, work.origin[link.body] + offset)
        write(table, row.body_quat + 4 * index, compose(frame.quat, splat_quat(link.quat)))
        write(table, row.body_lin_vel + 3 * index, velocity.linear)
        write(table, row.body_ang_vel + 3 * index, velocity.angular)
        if index == tree.first_link:
            to_local = transposed(frame.rotation)
            write(table, row.root_lin_vel_local + 3 * tree_index, to_local * velocity.linear)
            write(table, row.root_ang_vel_local + 3 * tree_index, to_local * velocity.angular)
            write(table, row.gravity_local + 3 * tree_index, to_local * tree.down)
    if any_positive(table[row.tree_has_imu + tree_index]):
        write_imus(model, tree, tree_index, table, work)


@wp.func
def write_imus(model: Model, tree: Tree, tree_index: int, table: Table, work: Workspace) -> None:
    """The warm start holds the last step's accelerations, so a reading needs no state of its own."""
    row = model.row
    for body in range(tree.first_body, tree.end_body):
        acceleration = Spatial(zero3(), read3(table, row.gravity + 3 * tree_index) * -1.0)
        if body > tree.first_body:
            acceleration = bias_acceleration(model, table, work, body)
        for dof in range(model.bodies[body].first_dof, model.bodies[body].end_dof):
            acceleration = add_dof_motion(model, work, dof, acceleration, table[row.warm_start + dof])
        work.motion[body] = acceleration
    for index in range(tree.first_frame, tree.end_frame):
        if any_positive(table[row.frame_has_imu + index]):
            mount = model.frames[index]
            frame = work.frame[mount.body]
            offset = frame.rotation * mount.pos
            spin = frame.velocity.angular
            felt = motion_at(work.motion[mount.body], offset).linear + cross3(spin, cross3(spin, offset))
            quat = compose(frame.quat, splat_quat(mount.quat))
            to_local = transposed(to_matrix(quat))
            write(table, row.imu_quat + 4 * index, quat)
            write(table, row.imu_gyro + 3 * index, to_local * spin)
            write(table, row.imu_lin_vel + 3 * index, to_local * motion_at(frame.velocity, offset).linear)
            write(table, row.imu_accelerometer + 3 * index, to_local * felt)
