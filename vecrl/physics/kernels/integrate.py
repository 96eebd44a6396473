"""Stage 7: semi-implicit Euler, and the running means of the forces that acted."""

import warp as wp

from vecrl.physics.records import LATE_DAMPING

from .aba import aba_backward, aba_forward
from .algebra import add, mul, sub, zero3
from .data import Table, Workspace, read3, read_quat, write
from .joint_cost import drive_derivatives, drive_force, drive_headroom
from .joints import has_free_root
from .kinematics import has_ball_joint
from .lanes import Real, compiled_with, if_less, if_positive, real
from .mechanisms.turning import contact_wrench
from .quaternions import compose, from_rotation_vector, to_rotation_vector, turned
from .tables import Model, Tree
from .tumbling import can_tumble, tumble


@wp.func
def remember_step(model: Model, table: Table, work: Workspace, is_last: bool) -> None:
    """Keeps the state at its start, and the accelerations that the solver found."""
    row = model.row
    for index in range(model.trees.shape[0]):
        table[row.was_placed + index] = real(0.0)
        if is_last or can_tumble(model, model.trees[index]):
            remember_state(model, model.trees[index], index, table, real(1.0))
    for dof in range(model.forest.end_dof):
        write(table, row.warm_start + dof, work.acceleration[dof])


@wp.func
def integrate(model: Model, table: Table, work: Workspace) -> None:
    row = model.row
    for dof in range(model.forest.end_dof):
        write(table, row.dof_vel + dof, table[row.dof_vel + dof] + work.acceleration[dof] * model.dt)
    for index in range(model.trees.shape[0]):
        integrate_positions(model, model.trees[index], index, table)


@wp.func
def remember_state(model: Model, tree: Tree, index: int, table: Table, lanes: Real) -> None:
    """Copies it to the rows that hold the state at the start of the last step."""
    back = model.row.last_root_quat - model.row.root_quat
    for row in range(model.row.root_quat + 4 * index, model.row.root_quat + 4 * index + 4):
        table[row + back] = if_positive(lanes, table[row], table[row + back])
    for row in range(model.row.dof_pos + tree.first_joint, model.row.dof_pos + tree.end_dof):
        table[row + back] = if_positive(lanes, table[row], table[row + back])
    for row in range(model.row.dof_vel + tree.first_dof, model.row.dof_vel + tree.end_dof):
        table[row + back] = if_positive(lanes, table[row], table[row + back])


@wp.func
def implicit_damping(model: Model, table: Table, work: Workspace) -> None:
    """As in MuJoCo's Euler step: replaces the acceleration a by the a' for which (M + dt D) a' = M a."""
    if compiled_with(LATE_DAMPING) and model.joint_damping.after_solve > 0.0:
        late_joint_damping(model, table, work)
        aba_backward(model, model.forest, work)
        aba_forward(model, model.forest, work)
        for dof in range(model.forest.end_dof):
            work.acceleration[dof] = work.acceleration[dof] + work.direction[dof]


@wp.func
def late_joint_damping(model: Model, table: Table, work: Workspace) -> None:
    """Fills `curvature` and `gradient` for a' - a. Damping that a stiff joint had inside the solve is part of M."""
    zero = real(0.0)
    for dof in range(model.forest.end_dof):
        inertia = table[model.row.armature + dof]
        added = table[model.row.joint_damping + dof] * model.joint_damping.after_solve
        if model.dofs[dof].resists != 0:
            terms = work.terms[dof]
            drive = table[model.row.drive_damping + dof] * model.drive_damping.after_solve
            drive = if_positive(terms.drive_slope, zero, drive * table[model.row.drive_strength + dof])
            added = if_less(inertia, terms.inertia, zero, added)
            added = added + if_positive(drive_headroom(terms, terms.drive_force), drive, zero)
            _, slope = drive_derivatives(terms, work.acceleration[dof])
            inertia = terms.inertia + slope
        work.curvature[dof] = inertia + added
        work.gradient[dof] = added * work.acceleration[dof]


@wp.func
def integrate_positions(model: Model, tree: Tree, index: int, table: Table) -> None:
    row = model.row
    for body in range(tree.first_body + 1, tree.end_body):
        position = row.dof_pos + model.bodies[body].first_dof
        speed = row.dof_vel + model.bodies[body].first_dof
        if has_ball_joint(model, body):
            turn = from_rotation_vector(read3(table, speed) * model.dt)
            write(table, position, to_rotation_vector(compose(from_rotation_vector(read3(table, position)), turn)))
        else:
            write(table, position, table[position] + table[speed] * model.dt)
    if can_tumble(model, tree):
        tumble(model, tree, index, table)
    elif has_free_root(tree):
        pos = row.root_pos + 3 * index
        quat = row.root_quat + 4 * index
        velocity = row.dof_vel + tree.first_dof
        write(table, pos, read3(table, pos) + read3(table, velocity) * model.dt)
        write(table, quat, turned(read_quat(table, quat), read3(table, velocity + 3) * model.dt))


@wp.func
def average_forces(model: Model, table: Table, work: Workspace, contacts: int, earlier_steps: int) -> None:
    """Running means give the same bits whether a control step is one launch or several."""
    share = 1.0 / float(earlier_steps + 1)
    for dof in range(model.forest.end_dof):
        if model.dofs[dof].resists != 0:
            mean = real(0.0)
            if earlier_steps > 0:
                mean = table[model.row.dof_force + dof]
            force = drive_force(work.terms[dof], work.acceleration[dof])
            write(table, model.row.dof_force + dof, mean + (force - mean) * share)
    for index in range(model.touching_links.shape[0]):
        link = model.touching_links[index]
        kept = zero3()
        if earlier_steps > 0:
            kept = read3(table, model.row.contact_force + 3 * link) * (1.0 - share)
        write(table, model.row.contact_force + 3 * link, kept)
    for slot in range(contacts):
        pull = contact_wrench(model, work, slot).linear * share
        if work.contacts[slot].link >= 0:
            row = model.row.contact_force + 3 * work.contacts[slot].link
            write(table, row, read3(table, row) - pull)
        if work.contacts[slot].other_link >= 0:
            row = model.row.contact_force + 3 * work.contacts[slot].other_link
            write(table, row, read3(table, row) + pull)
