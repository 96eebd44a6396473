"""Readings of the IMUs that somebody has asked for."""

import warp as wp

from .algebra import Spatial, add, cross3, mul, transposed, zero3
from .data import Table, Workspace, read3, write
from .joints import add_dof_motion
from .lanes import any_positive
from .quaternions import compose, splat_quat, to_matrix
from .rnea import bias_acceleration
from .scales import arm_to
from .spatial import motion_at
from .tables import Model, Tree
from .tumbling import can_tumble, free_acceleration


@wp.func
def write_accelerometers(model: Model, tree: Tree, tree_index: int, table: Table, work: Workspace) -> None:
    """The frames must be those at the start of the last step, since the warm start holds that step's accelerations."""
    row = model.row
    for body in range(tree.first_body, tree.end_body):
        acceleration = Spatial(zero3(), read3(table, row.gravity + 3 * tree_index) * -1.0)
        if body > tree.first_body:
            acceleration = bias_acceleration(model, table, work, body, row.last_dof_vel)
        elif can_tumble(model, tree):
            acceleration = acceleration + free_acceleration(model, table, work, body)
        for dof in range(model.bodies[body].first_dof, model.bodies[body].end_dof):
            acceleration = add_dof_motion(model, work, dof, acceleration, table[row.warm_start + dof])
        work.motion[body] = acceleration
    for index in range(tree.first_frame, tree.end_frame):
        if any_positive(table[row.frame_has_imu + index]):
            mount = model.frames[index]
            frame = work.frame[mount.body]
            offset = arm_to(model, table, work, mount.body, mount.pos)
            spin = frame.velocity.angular
            felt = motion_at(work.motion[mount.body], offset).linear + cross3(spin, cross3(spin, offset))
            to_local = transposed(to_matrix(compose(frame.quat, splat_quat(mount.quat))))
            write(table, row.imu_accelerometer + 3 * index, to_local * felt)


@wp.func
def write_imu_motions(model: Model, tree: Tree, table: Table, work: Workspace) -> None:
    row = model.row
    for index in range(tree.first_frame, tree.end_frame):
        if any_positive(table[row.frame_has_imu + index]):
            mount = model.frames[index]
            frame = work.frame[mount.body]
            velocity = motion_at(frame.velocity, arm_to(model, table, work, mount.body, mount.pos))
            quat = compose(frame.quat, splat_quat(mount.quat))
            to_local = transposed(to_matrix(quat))
            write(table, row.imu_quat + 4 * index, quat)
            write(table, row.imu_gyro + 3 * index, to_local * velocity.angular)
            write(table, row.imu_lin_vel + 3 * index, to_local * velocity.linear)
