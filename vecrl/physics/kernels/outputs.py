"""Writes the poses and velocities that users read, from the frames that `kinematics` found."""

import warp as wp

from .algebra import add, mul, transposed
from .data import Table, Workspace, write
from .imus import write_imu_motions
from .lanes import any_positive
from .quaternions import compose, splat_quat
from .scales import arm_to
from .spatial import motion_at
from .tables import Model, Tree


@wp.func
def write_link_states(model: Model, tree: Tree, tree_index: int, table: Table, work: Workspace) -> None:
    row = model.row
    for index in range(tree.first_link, tree.end_link):
        link = model.links[index]
        frame = work.frame[link.body]
        offset = arm_to(model, table, work, link.body, link.pos)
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
        write_imu_motions(model, tree, table, work)
