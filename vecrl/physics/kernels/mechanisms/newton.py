"""Stages 5 and 6 of a scene with mechanisms: Newton's method on every island, with its matrix written out."""

import warp as wp

from ..aba import propagate_accelerations
from ..algebra import Spatial, SpatialMatrix, add, mul, zero3, zero6x6
from ..contact_cost import add_contact_load, can_move, contact_hessian, point_on_other, relative_motion
from ..data import Span, Table, Workspace
from ..lanes import any_positive, if_less, inlined_func, is_less, real
from ..solve import (
    MAX_ATTEMPTS,
    MAX_ITERATIONS,
    TOLERANCE,
    measure_direction,
    project_loads,
    span_of,
    take_step,
    update_body_forces,
    update_contact_errors,
)
from ..spatial import inertia_from
from ..speed_limits import govern_drives
from ..tables import Model
from .curving import correct_curving
from .islands import find_islands, set_parts, still_matters, sum_parts, tree_of_contact
from .line_search import acting_weight, search_islands
from .lines import add_to_gradient, line_of_row, line_times
from .matrix import add_line_to_matrix, add_pair_to_matrix, crba, solve_matrix, start_matrix
from .tendons import row_force
from .turning import contact_wrench, relative_turning, resists_turning, turning_error, turning_hessian


@inlined_func
def solve_islands(model: Model, table: Table, work: Workspace) -> None:
    between_trees = span_of(work, model.trees.shape[0])
    contacts = between_trees.end
    trees = model.mechanisms.moving_trees.shape[0]
    find_islands(model, work, between_trees)
    crba(model, work)
    start_warm(model, table, work, contacts)
    for attempt in range(MAX_ATTEMPTS):
        for iteration in range(MAX_ITERATIONS):
            find_gradient(model, table, work, contacts)
            # One step is always taken, or a force below the tolerance would never act.
            if not drop_converged(model, work, iteration > 0):
                break
            find_direction(model, work, contacts)
            search_islands(model, work, contacts)
            if not step_islands(model, work, contacts):
                break
        if attempt == MAX_ATTEMPTS - 1:
            break
        again = bool(False)
        for index in range(trees):
            tree = model.mechanisms.moving_trees[index]
            governed = govern_drives(model, model.trees[tree], table, work, real(1.0))
            set_parts(work, tree, governed, real(0.0))
            if any_positive(governed):
                again = True
        if attempt == 0:  # noqa: SIM102 (Warp evaluates both sides of an `and`)
            if correct_curving(model, table, work):
                again = True
        if not again:
            break
        for index in range(trees):
            tree = model.mechanisms.moving_trees[index]
            count, _ = sum_parts(model, work, tree)
            work.islands[tree].live = is_less(real(0.0), count)


@wp.func
def row_rate(model: Model, work: Workspace, row: int) -> None:
    work.rows[row].rate = line_times(model, work, line_of_row(model, row), work.direction, 0)


@inlined_func
def start_warm(model: Model, table: Table, work: Workspace, contacts: int) -> None:
    """Takes every force and error from zero acceleration to that of the last step."""
    for dof in range(model.forest.end_dof):
        work.acceleration[dof] = table[model.row.warm_start + dof]
    update_contact_errors(model, work, Span(0, contacts))
    update_body_forces(model, work)
    for slot in range(contacts):
        if resists_turning(work, slot):
            work.turnings[slot].error = work.turnings[slot].error + relative_turning(work, slot)
    for row in range(work.rows.shape[0]):
        row_rate(model, work, row)
        work.rows[row].pull = work.rows[row].pull + work.rows[row].weight * work.rows[row].rate
    for tree in range(model.trees.shape[0]):
        work.islands[tree].live = real(1.0)


@inlined_func
def find_gradient(model: Model, table: Table, work: Workspace, contacts: int) -> None:
    """Fills `gradient` and `curvature`. Each tree's parts become the gradient's squared norm, and its scale."""
    for body in range(model.forest.end_body):
        work.load[body] = work.force[body]
    for slot in range(contacts):
        if still_matters(model, work, slot):
            wrench = contact_wrench(model, work, slot)
            add_contact_load(work, slot, wrench.linear)
            if resists_turning(work, slot):
                body = work.contacts[slot].body
                other = work.contacts[slot].other
                work.load[body] = work.load[body] + Spatial(wrench.angular, zero3())
                if can_move(other):
                    work.load[other] = work.load[other] + Spatial(wrench.angular * -1.0, zero3())
    for index in range(model.mechanisms.moving_trees.shape[0]):
        tree = model.mechanisms.moving_trees[index]
        _, scale = project_loads(model, model.trees[tree], table, work)
        work.islands[tree].second_part = scale
    for row in range(work.rows.shape[0]):
        add_to_gradient(model, work, line_of_row(model, row), -row_force(work.rows[row]))
    for index in range(model.mechanisms.moving_trees.shape[0]):
        tree = model.mechanisms.moving_trees[index]
        size = real(0.0)
        for dof in range(model.trees[tree].first_dof, model.trees[tree].end_dof):
            size = size + work.gradient[dof] * work.gradient[dof] * table[model.row.dof_inverse_weight + dof]
        work.islands[tree].first_part = size


@wp.func
def drop_converged(model: Model, work: Workspace, may_stop: bool) -> bool:
    """Returns whether any island goes on. NaN counts as converged."""
    goes_on = bool(False)
    for index in range(model.mechanisms.moving_trees.shape[0]):
        tree = model.mechanisms.moving_trees[index]
        size, scale = sum_parts(model, work, tree)
        work.islands[tree].scale = scale
        if may_stop:
            work.islands[tree].live = if_less(scale * TOLERANCE, size, work.islands[tree].live, real(0.0))
        if any_positive(work.islands[tree].live):
            goes_on = True
    return goes_on


@wp.func
def contact_matrix(model: Model, work: Workspace, slot: int, body: int) -> SpatialMatrix:
    """A contact's Hessian, at the origin of one of its two bodies."""
    point = work.contacts[slot].point * 1.0
    if body != work.contacts[slot].body:
        point = point_on_other(work, work.contacts[slot].body, body, point)
    if resists_turning(work, slot):
        return inertia_from(turning_hessian(model, work, slot, turning_error(work, slot)), point)
    return inertia_from(contact_hessian(model, work, slot), point)


@wp.func
def bodies_of(work: Workspace, slot: int) -> wp.vec3i:
    """The later of a contact's two, the earlier, and whether it is the limit of a ball joint."""
    body = work.contacts[slot].body
    other = work.contacts[slot].other
    return wp.vec3i(wp.max(body, other), wp.min(body, other), int(work.contacts[slot].link < 0))


@inlined_func
def find_direction(model: Model, work: Workspace, contacts: int) -> None:
    """Fills `direction`, and how each force and error changes along it."""
    start_matrix(model, work)
    for row in range(work.rows.shape[0]):
        weight = acting_weight(work.rows[row])
        if any_positive(weight):
            add_line_to_matrix(model, work, line_of_row(model, row), weight)
    # The contacts between two bodies follow each other in the list, and enter the matrix as one.
    slot = int(0)
    while slot < contacts:
        bodies = bodies_of(work, slot)
        hessian = zero6x6()
        matters = bool(False)
        while slot < contacts:
            if not bodies_of(work, slot) == bodies:  # noqa: SIM201 (Warp's vectors have no !=)
                break
            if still_matters(model, work, slot):
                hessian = hessian + contact_matrix(model, work, slot, bodies[0])
                matters = True
            slot += 1
        if matters:
            add_pair_to_matrix(model, work, bodies[0], bodies[1], hessian)
    solve_matrix(model, work)

    propagate_accelerations(model, model.forest, work)
    for row in range(work.rows.shape[0]):
        row_rate(model, work, row)
    for index in range(contacts):
        if still_matters(model, work, index):
            work.contacts[index].error_step = relative_motion(work, index)
            if resists_turning(work, index):
                work.turnings[index].error_step = relative_turning(work, index)
    for index in range(model.mechanisms.moving_trees.shape[0]):
        tree = model.mechanisms.moving_trees[index]
        slope, curvature = measure_direction(model.trees[tree], work, Span(0, 0))
        work.islands[tree].body_slope = slope
        work.islands[tree].body_curvature = curvature
        descent = real(0.0)
        for dof in range(model.trees[tree].first_dof, model.trees[tree].end_dof):
            descent = descent - work.gradient[dof] * work.direction[dof]
        set_parts(work, tree, descent, real(0.0))
    for index in range(model.mechanisms.moving_trees.shape[0]):
        tree = model.mechanisms.moving_trees[index]
        total, _ = sum_parts(model, work, tree)
        work.islands[tree].descent = total


@inlined_func
def step_islands(model: Model, work: Workspace, contacts: int) -> bool:
    """Returns whether any island goes on."""
    for slot in range(contacts):
        if still_matters(model, work, slot):
            tree = tree_of_contact(model, work, slot)
            step = work.islands[tree].step
            work.contacts[slot].error = work.contacts[slot].error + work.contacts[slot].error_step * step
            if resists_turning(work, slot):
                work.turnings[slot].error = work.turnings[slot].error + work.turnings[slot].error_step * step
    for index in range(work.rows.shape[0]):
        tree = line_of_row(model, index).tree
        row = work.rows[index]
        work.rows[index].pull = row.pull + row.weight * row.rate * work.islands[tree].step
    goes_on = bool(False)
    for index in range(model.mechanisms.moving_trees.shape[0]):
        tree = model.mechanisms.moving_trees[index]
        island = work.islands[tree]
        take_step(model.trees[tree], work, Span(0, 0), island.step)
        live = if_less(island.scale * TOLERANCE, island.descent, island.live, real(0.0))
        work.islands[tree].live = live
        if any_positive(live):
            goes_on = True
    return goes_on
