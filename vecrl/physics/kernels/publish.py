"""Writes the poses and velocities that users read, from the frames that `kinematics` found."""

import warp as wp

from .algebra import add, mul, transposed
from .data import Model, Table, Tree, Workspace, write
from .quaternions import compose, splat_quat
from .spatial import motion_at


@wp.func
def publish(model: Model, tree: Tree, tree_index: int, table: Table, work: Workspace) -> None:
    row = model.row
    for index in range(tree.first_link, tree.end_link):
        link = model.links[index]
        frame = work.frame[link.body]
        offset = frame.rotation * link.pos
        write(table, row.body_pos + 3 * index, frame.pos + offset)
        write(table, row.body_quat + 4 * index, compose(frame.quat, splat_quat(link.quat)))
        write(table, row.body_lin_vel + 3 * index, motion_at(frame.velocity, offset).linear)
        write(table, row.body_ang_vel + 3 * index, frame.velocity.angular)
    root = work.frame[tree.first_body]
    to_local = transposed(root.rotation)
    write(table, row.root_lin_vel_local + 3 * tree_index, to_local * root.velocity.linear)
    write(table, row.root_ang_vel_local + 3 * tree_index, to_local * root.velocity.angular)
    write(table, row.gravity_local + 3 * tree_index, to_local * tree.down)
