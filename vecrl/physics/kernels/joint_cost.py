"""Stage 4: each joint's armature, damping, spring, drive, dry friction and limit, as terms of the solver's cost."""

import warp as wp

from .data import JointTerms, Table, Workspace
from .lanes import (
    Real,
    any_less,
    any_positive,
    at_least,
    clip,
    fused,
    if_less,
    if_positive,
    larger,
    magnitude,
    real,
    smaller,
)
from .softness import soft_constraint
from .tables import Model, Tree

# No drive may add more than this many speed limits in a step, or float32 would lose the limit itself in the rounding.
HEADLONG = 4e4


@wp.func
def make_joint_terms(model: Model, tree: Tree, table: Table, work: Workspace) -> None:
    for dof in range(tree.first_dof, tree.end_dof):
        if model.dofs[dof].resists != 0:
            work.terms[dof] = joint_terms(model, table, dof)
    if any_positive(table[model.row.has_velocity_targets]):
        for index in range(model.joint_dofs.shape[0]):
            driven = model.joint_dofs[index]
            damping = table[model.row.drive_damping + driven] * table[model.row.drive_strength + driven]
            pull = damping * table[model.row.dof_velocity_targets + driven]
            work.terms[driven].drive_force = work.terms[driven].drive_force + pull


@wp.func
def joint_terms(model: Model, table: Table, dof: int) -> JointTerms:
    row = model.row
    joint = model.dofs[dof]
    position = table[row.dof_pos + dof]
    speed = table[row.dof_vel + dof]
    terms = JointTerms()

    # Inside the solve, damping acts on the speed at the end of the step, speed + dt a.
    damping = table[row.joint_damping + dof]
    terms.inertia = table[row.armature + dof] + damping * model.joint_damping.in_solve
    terms.passive_force = damping * speed + (position - joint.spring_position) * joint.stiffness

    target = smaller(larger(table[row.dof_targets + dof], real(joint.target_range[0])), real(joint.target_range[1]))
    spring = table[row.drive_stiffness + dof] * (target - position)
    strength = table[row.drive_strength + dof]
    terms.drive_force = (spring - table[row.drive_damping + dof] * speed + table[row.added_force + dof]) * strength
    terms.drive_slope = table[row.drive_damping + dof] * model.drive_damping.in_solve * strength
    braking = table[row.dof_effort_limits + dof] * smaller(strength, real(1.0))
    inverse_weight = table[row.dof_inverse_weight + dof]
    most = at_least(table[row.dof_vel_limits + dof], 0.01) * (HEADLONG / model.dt)
    if any_less(most, braking * inverse_weight):
        braking = if_less(most, braking * inverse_weight, most / inverse_weight, braking)
    driving = driving_limit(model, table, dof, braking, magnitude(speed))
    terms.least_drive = -if_less(speed, real(0.0), driving, braking)
    terms.most_drive = if_less(speed, real(0.0), braking, driving)

    terms.friction_limit = table[row.joint_friction + dof]
    terms.any_friction = any_positive(terms.friction_limit)
    if terms.any_friction:
        terms.friction_slope = joint.friction_weight / inverse_weight
        terms.friction_force = terms.friction_slope * speed * joint.friction_damping

    above_lower = position - table[row.dof_pos_limits + 2 * dof]
    below_upper = table[row.dof_pos_limits + 2 * dof + 1] - position
    gap = smaller(above_lower, below_upper) - joint.margin
    terms.any_limit = any_positive(-gap)
    if terms.any_limit:
        weight, push = soft_constraint(joint.limit, gap, table[row.limit_inverse_weight + dof])
        terms.limit_side = if_less(above_lower, below_upper, real(1.0), real(-1.0))
        terms.limit_reference = terms.limit_side * push - speed * joint.limit.damping
        terms.limit_weight = weight
    return terms


@wp.func
def driving_limit(model: Model, table: Table, dof: int, effort: Real, speed: Real) -> Real:
    """The most torque in the direction of motion: all of it up to the corner speed, and none from the speed limit.

    With no corner below that limit, `speed_limits` alone keeps to it.
    """
    top = table[model.row.dof_vel_limits + dof]
    corner = table[model.row.drive_corner_speed + dof]
    if not any_less(corner, top):
        return effort
    share = if_less(corner, speed, 1.0 - (speed - corner) / (top - corner), real(1.0))
    return if_less(corner, top, if_positive(share, effort * share, real(0.0)), effort)


@wp.func
def drive_force(terms: JointTerms, acceleration: Real) -> Real:
    wanted = fused(-terms.drive_slope, acceleration, terms.drive_force)
    return if_less(wanted, terms.least_drive, terms.least_drive, smaller(wanted, terms.most_drive))


@wp.func
def drive_headroom(terms: JointTerms, force: Real) -> Real:
    """How far a force is from the nearer of the drive's limits; negative beyond it."""
    return smaller(force - terms.least_drive, terms.most_drive - force)


@wp.func
def joint_derivatives(terms: JointTerms, acceleration: Real) -> tuple[Real, Real]:
    """The force with which a joint resists this acceleration, and that force's slope."""
    drive, drive_slope = drive_derivatives(terms, acceleration)
    force = terms.inertia * acceleration + terms.passive_force + drive
    return with_friction_and_limit(terms, acceleration, force, terms.inertia + drive_slope)


@wp.func
def drive_derivatives(terms: JointTerms, acceleration: Real) -> tuple[Real, Real]:
    drive = drive_force(terms, acceleration)
    return -drive, if_positive(drive_headroom(terms, drive), terms.drive_slope, real(0.0))


@wp.func
def with_friction_and_limit(terms: JointTerms, acceleration: Real, force: Real, slope: Real) -> tuple[Real, Real]:
    zero = real(0.0)
    if terms.any_friction:
        friction = clip(terms.friction_force + terms.friction_slope * acceleration, terms.friction_limit)
        force = force + friction
        slope = slope + if_less(magnitude(friction), terms.friction_limit, terms.friction_slope, zero)
    if terms.any_limit:
        weight = acting_limit_weight(terms, acceleration)
        force = force + weight * (acceleration - terms.limit_reference)
        slope = slope + weight
    return force, slope


@wp.func
def acting_limit_weight(terms: JointTerms, acceleration: Real) -> Real:
    overshoot = acceleration - terms.limit_reference
    return if_less(overshoot * terms.limit_side, real(0.0), terms.limit_weight, real(0.0))
