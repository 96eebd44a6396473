"""Stage 4: each joint's armature, damping, spring, drive, dry friction and limit, as terms of the contacts' cost."""

import warp as wp

from .data import JointTerms, Table, Workspace
from .lanes import Real, any_positive, clip, if_less, larger, magnitude, real, smaller
from .softness import soften
from .tables import Model, Tree


@wp.func
def constrain(model: Model, tree: Tree, table: Table, work: Workspace) -> None:
    for dof in range(tree.first_dof, tree.end_dof):
        if model.dofs[dof].resists != 0:
            work.terms[dof] = joint_terms(model, table, dof)


@wp.func
def joint_terms(model: Model, table: Table, dof: int) -> JointTerms:
    row = model.row
    joint = model.dofs[dof]
    position = table[row.dof_pos + dof]
    speed = table[row.dof_vel + dof]
    inverse_weight = table[row.dof_inverse_weight + dof]
    terms = JointTerms()

    # Inside the solve, damping acts on the speed at the end of the step, speed + dt a.
    damping = table[row.joint_damping + dof]
    terms.inertia = table[row.armature + dof] + damping * model.joint_damping.in_solve
    terms.passive_force = damping * speed + (position - joint.spring_position) * joint.stiffness

    target = smaller(larger(table[row.dof_targets + dof], real(joint.target_range[0])), real(joint.target_range[1]))
    spring = table[row.drive_stiffness + dof] * (target - position)
    terms.drive_force = spring - table[row.drive_damping + dof] * speed + table[row.added_force + dof]
    terms.drive_slope = table[row.drive_damping + dof] * model.drive_damping.in_solve
    terms.effort_limit = table[row.dof_effort_limits + dof]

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
        weight, push = soften(joint.limit, gap, inverse_weight)
        terms.limit_side = if_less(above_lower, below_upper, real(1.0), real(-1.0))
        terms.limit_reference = terms.limit_side * push - speed * joint.limit.damping
        terms.limit_weight = weight
    return terms


@wp.func
def drive_force(terms: JointTerms, acceleration: Real) -> Real:
    return clip(terms.drive_force - terms.drive_slope * acceleration, terms.effort_limit)


@wp.func
def joint_derivatives(terms: JointTerms, acceleration: Real) -> tuple[Real, Real]:
    """The force with which a joint resists this acceleration, and that force's slope."""
    drive, drive_slope = drive_derivatives(terms, acceleration)
    force = terms.inertia * acceleration + terms.passive_force + drive
    return with_friction_and_limit(terms, acceleration, force, terms.inertia + drive_slope)


@wp.func
def drive_derivatives(terms: JointTerms, acceleration: Real) -> tuple[Real, Real]:
    drive = drive_force(terms, acceleration)
    return -drive, if_less(magnitude(drive), terms.effort_limit, terms.drive_slope, real(0.0))


@wp.func
def with_friction_and_limit(terms: JointTerms, acceleration: Real, force: Real, slope: Real) -> tuple[Real, Real]:
    zero = real(0.0)
    if terms.any_friction:
        friction = clip(terms.friction_force + terms.friction_slope * acceleration, terms.friction_limit)
        force = force + friction
        slope = slope + if_less(magnitude(friction), terms.friction_limit, terms.friction_slope, zero)
    if terms.any_limit:
        overshoot = acceleration - terms.limit_reference
        weight = if_less(overshoot * terms.limit_side, zero, terms.limit_weight, zero)
        force = force + weight * overshoot
        slope = slope + weight
    return force, slope
