"""Stage 6: semi-implicit Euler, and the running means of the forces that acted."""

import warp as wp

from .algebra import add, mul, sub, zero3
from .cone import cone_gradient
from .constrain import drive_force
from .data import Model, Table, Tree, Workspace, read3, read_quat, write
from .lanes import real
from .quaternions import turned


@wp.func
def integrate(model: Model, tree: Tree, index: int, table: Table, work: Workspace) -> None:
    row = model.row
    for dof in range(tree.first_dof, tree.end_dof):
        speed = table[row.dof_vel + dof] + work.acceleration[dof] * model.dt
        write(table, row.warm_start + dof, work.acceleration[dof])
        write(table, row.dof_vel + dof, speed)
        if dof >= tree.first_joint:
            write(table, row.dof_pos + dof, table[row.dof_pos + dof] + speed * model.dt)
    if tree.first_joint > tree.first_dof:
        pos = row.root_pos + 3 * index
        quat = row.root_quat + 4 * index
        velocity = row.dof_vel + tree.first_dof
        write(table, pos, read3(table, pos) + read3(table, velocity) * model.dt)
        write(table, quat, turned(read_quat(table, quat), read3(table, velocity + 3) * model.dt))


@wp.func
def average_forces(model: Model, tree: Tree, table: Table, work: Workspace, contacts: int, earlier_steps: int) -> None:
    """Running means give the same bits whether a control step is one launch or several."""
    share = 1.0 / float(earlier_steps + 1)
    for dof in range(tree.first_joint, tree.end_dof):
        mean = real(0.0)
        if earlier_steps > 0:
            mean = table[model.row.dof_force + dof]
        force = drive_force(work.terms[dof], work.acceleration[dof])
        write(table, model.row.dof_force + dof, mean + (force - mean) * share)
    for link in range(tree.first_link, tree.end_link):
        kept = zero3()
        if earlier_steps > 0:
            kept = read3(table, model.row.contact_force + 3 * link) * (1.0 - share)
        write(table, model.row.contact_force + 3 * link, kept)
    for slot in range(contacts):
        contact = work.contacts[slot]
        row = model.row.contact_force + 3 * contact.link
        write(table, row, read3(table, row) - cone_gradient(contact) * share)
