"""Keeps a drive from taking its joint past the speed limit within a step."""

import warp as wp

from .data import Table, Workspace
from .joint_cost import drive_force
from .lanes import (
    Real,
    any_positive,
    at_least,
    if_less,
    if_positive,
    is_less,
    larger,
    magnitude,
    real,
    sign_of,
    smaller,
)
from .tables import Model, Tree

FADE = 0.01  # the force falls to zero over this last share of the speed limit
STEEPEST = 1e4  # times the joint's inertia; float32 can solve no more
UNLIMITED = 1e30


@wp.func
def govern_drives(model: Model, tree: Tree, table: Table, work: Workspace, lanes: Real) -> Real:
    """Makes each drive that overshot a stiff damper towards its limit. Returns the lanes to be solved again."""
    zero = real(0.0)
    again = real(0.0)
    for dof in range(tree.first_joint, tree.end_dof):
        top = table[model.row.dof_vel_limits + dof]
        speed = table[model.row.dof_vel + dof]
        end_speed = speed + work.acceleration[dof] * model.dt
        fast = lanes * is_less(top * (1.0 - FADE), magnitude(end_speed))
        if any_positive(fast):
            terms = work.terms[dof]
            force = drive_force(terms, work.acceleration[dof])
            side = sign_of(force)
            push = magnitude(force)
            effort = if_less(force, zero, -terms.least_drive, terms.most_drive)
            damping = if_less(effort, real(UNLIMITED), effort, push) / at_least(top * FADE, 1e-6)
            # The margin keeps rounding from finding fault with a drive that is governed already.
            over = fast * is_less(at_least(damping * (top * (1.0 + 0.1 * FADE) - side * end_speed), 0.0), push)
            damping = smaller(damping, STEEPEST / (table[model.row.dof_inverse_weight + dof] * model.dt))
            work.terms[dof].drive_force = if_positive(over, damping * (side * top - speed), terms.drive_force)
            work.terms[dof].drive_slope = if_positive(over, damping * model.dt, terms.drive_slope)
            work.terms[dof].least_drive = if_positive(over, if_less(force, zero, force, zero), terms.least_drive)
            work.terms[dof].most_drive = if_positive(over, at_least(force, 0.0), terms.most_drive)
            again = larger(again, over)
    return again
