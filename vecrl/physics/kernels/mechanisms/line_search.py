"""How far each island goes along the Newton direction."""

import warp as wp

from ..algebra import Spatial, add, inner, mul
from ..contact_cost import contact_derivatives
from ..data import Workspace
from ..joint_cost import joint_derivatives
from ..lanes import Real, any_positive, if_less, if_positive, is_less, larger, magnitude, real
from ..line_search import MAX_EVALUATIONS, SLOPE_REDUCTION, UNBOUNDED, next_step
from ..solve import TOLERANCE
from ..tables import Model
from .data import Row
from .islands import add_parts, set_parts, still_matters, sum_parts, tree_of_contact
from .lines import line_of_row
from .tendons import row_force
from .turning import resists_turning, turning_error, turning_hessian


@wp.func
def acting_weight(row: Row) -> Real:
    return row.weight * is_less(row.least, row.pull) * is_less(row.pull, row.most)


@wp.func
def search_islands(model: Model, work: Workspace, contacts: int) -> None:
    """Sets each island's `step`, which is zero where it is not live."""
    zero = real(0.0)
    trees = model.mechanisms.moving_trees.shape[0]
    for index in range(trees):
        tree = model.mechanisms.moving_trees[index]
        # An island whose descent is within the tolerance takes its whole step, which is its last.
        is_worthwhile = is_less(work.islands[tree].scale * TOLERANCE, work.islands[tree].descent)
        work.islands[tree].searching = work.islands[tree].live * is_worthwhile
        work.islands[tree].step = work.islands[tree].live
        work.islands[tree].low = zero
        work.islands[tree].high = real(UNBOUNDED)
        work.islands[tree].last_move = real(UNBOUNDED)
    for _ in range(MAX_EVALUATIONS):
        measure_slopes(model, work, contacts)
        goes_on = bool(False)
        for index in range(trees):
            tree = model.mechanisms.moving_trees[index]
            island = work.islands[tree]
            slope, curvature = sum_parts(model, work, tree)
            # A step that falls short cannot raise the cost, so it may keep half of the slope.
            searching = if_less(
                island.descent, larger(slope * (1.0 / SLOPE_REDUCTION), slope * -2.0), island.searching, zero
            )
            guess, low, high = next_step(island.step, slope, curvature, island.low, island.high, island.last_move)
            work.islands[tree].searching = searching
            work.islands[tree].low = low
            work.islands[tree].high = high
            work.islands[tree].last_move = magnitude(guess - island.step)
            work.islands[tree].step = if_positive(searching, guess, island.step)
            if any_positive(searching):
                goes_on = True
        if not goes_on:
            break


@wp.func
def measure_slopes(model: Model, work: Workspace, contacts: int) -> None:
    """Each tree's parts become the cost's slope and curvature, at its island's `step`."""
    for index in range(model.mechanisms.moving_trees.shape[0]):
        tree = model.mechanisms.moving_trees[index]
        step = work.islands[tree].step
        slope = work.islands[tree].body_slope + work.islands[tree].body_curvature * step
        curvature = work.islands[tree].body_curvature * 1.0
        for dof in range(model.trees[tree].first_dof, model.trees[tree].end_dof):
            if model.dofs[dof].resists != 0:
                direction = work.direction[dof]
                force, stiffness = joint_derivatives(work.terms[dof], work.acceleration[dof] + direction * step)
                slope = slope + force * direction
                curvature = curvature + stiffness * direction * direction
        set_parts(work, tree, slope, curvature)
    for index in range(work.rows.shape[0]):
        tree = line_of_row(model, index).tree
        row = work.rows[index]
        pull = row.pull + row.weight * row.rate * work.islands[tree].step
        moved = Row(pull, row.weight, row.least, row.most, row.rate, row.late_damping)
        add_parts(work, tree, -row_force(moved) * row.rate, acting_weight(moved) * row.rate * row.rate)
    for slot in range(contacts):
        if still_matters(model, work, slot):
            tree = tree_of_contact(model, work, slot)
            if resists_turning(work, slot):
                rate = Spatial(work.turnings[slot].error_step, work.contacts[slot].error_step)
                error = turning_error(work, slot) + rate * work.islands[tree].step
                change = turning_hessian(model, work, slot, error) * rate
                add_parts(work, tree, inner(change, error), inner(change, rate))
            else:
                own_slope, own_curvature = contact_derivatives(model, work, slot, work.islands[tree].step)
                add_parts(work, tree, own_slope, own_curvature)
