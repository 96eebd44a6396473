"""Damping after the solve, as in `integrate.implicit_damping`, with that of tendons, drives and the fluid."""

import warp as wp

from ..aba import propagate_accelerations
from ..algebra import mul
from ..data import Table, Workspace
from ..integrate import late_joint_damping
from ..joints import project_on_dof
from ..lanes import any_positive
from ..spatial import force_from
from ..tables import Model
from .lines import add_to_gradient, line_of_row, line_times
from .matrix import add_line_to_matrix, add_pair_to_matrix, place_of_tree, solve_matrix, start_matrix


@wp.func
def damp_mechanisms(model: Model, table: Table, work: Workspace) -> None:
    step = model.mechanisms.fluid_step
    if model.joint_damping.after_solve == 0.0 and step == 0.0:
        return
    late_joint_damping(model, table, work)
    for index in range(model.mechanisms.moving_trees.shape[0]):
        tree = model.mechanisms.moving_trees[index]
        work.islands[tree].first_place = place_of_tree(model, tree)
    start_matrix(model, work)
    for row in range(work.rows.shape[0]):
        if any_positive(work.rows[row].late_damping):
            line = line_of_row(model, row)
            damping = work.rows[row].late_damping
            add_line_to_matrix(model, work, line, damping)
            add_to_gradient(model, work, line, damping * line_times(model, work, line, work.acceleration, 0))
    if step > 0.0:
        damp_in_fluid(model, work)
    solve_matrix(model, work)
    for dof in range(model.forest.end_dof):
        work.acceleration[dof] = work.acceleration[dof] + work.direction[dof]


@wp.func
def damp_in_fluid(model: Model, work: Workspace) -> None:
    for dof in range(model.forest.end_dof):
        work.direction[dof] = work.acceleration[dof]
    propagate_accelerations(model, model.forest, work)
    for box in range(work.drags.shape[0]):
        body = model.mechanisms.boxes[box].mount.body
        add_pair_to_matrix(model, work, body, -1, work.drags[box])
        force = work.drags[box] * work.motion[body]
        index = int(body)
        while index >= 0:
            carrier = model.bodies[index]
            for dof in range(carrier.first_dof, carrier.end_dof):
                work.gradient[dof] = work.gradient[dof] + project_on_dof(model, work, dof, force)
            if carrier.parent >= 0:
                force = force_from(force, work.offset[index])
            index = carrier.parent
