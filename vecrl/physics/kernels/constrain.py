"""Stage 4: each joint's armature, damping, drive, dry friction and limit, as terms of the same cost as contacts."""

import warp as wp

from .data import JointTerms, Model, Table, Tree, Workspace
from .lanes import Real, any_positive, clip, if_less, magnitude, real
from .softness import MIN_IMPEDANCE, reference_damping, soften

DRY_FRICTION_WEIGHT = MIN_IMPEDANCE / (1.0 - MIN_IMPEDANCE)


@wp.func
def constrain(model: Model, tree: Tree, table: Table, work: Workspace) -> None:
    row = model.row
    for dof in range(tree.first_joint, tree.end_dof):
        position = table[row.dof_pos + dof]
        speed = table[row.dof_vel + dof]
        inverse_weight = table[row.dof_inverse_weight + dof]
        braking = speed * reference_damping(model.dt)
        terms = JointTerms()

        # Both kinds of damping act on the speed at the end of the step, speed + dt a.
        damping = table[row.joint_damping + dof]
        terms.inertia = table[row.armature + dof] + damping * model.dt
        terms.damping_force = damping * speed

        spring = table[row.drive_stiffness + dof] * (table[row.dof_targets + dof] - position)
        terms.drive_force = spring - table[row.drive_damping + dof] * speed + table[row.added_force + dof]
        terms.drive_slope = table[row.drive_damping + dof] * model.dt
        terms.effort_limit = table[row.dof_effort_limits + dof]

        terms.friction_slope = DRY_FRICTION_WEIGHT / inverse_weight
        terms.friction_force = terms.friction_slope * braking
        terms.friction_limit = table[row.joint_friction + dof]

        above_lower = position - table[row.dof_pos_limits + 2 * dof]
        below_upper = table[row.dof_pos_limits + 2 * dof + 1] - position
        weight, push = soften(if_less(above_lower, below_upper, above_lower, below_upper), inverse_weight, model.dt)
        terms.limit_side = if_less(above_lower, below_upper, real(1.0), real(-1.0))
        terms.limit_reference = terms.limit_side * push - braking
        terms.limit_weight = weight
        terms.any_friction = any_positive(terms.friction_limit)
        terms.any_limit = any_positive(weight)
        work.terms[dof] = terms


@wp.func
def drive_force(terms: JointTerms, acceleration: Real) -> Real:
    return clip(terms.drive_force - terms.drive_slope * acceleration, terms.effort_limit)


@wp.func
def joint_derivatives(terms: JointTerms, acceleration: Real) -> tuple[Real, Real]:
    """The force with which a joint resists this acceleration, and that force's slope."""
    zero = real(0.0)
    drive = drive_force(terms, acceleration)
    force = terms.inertia * acceleration + terms.damping_force - drive
    slope = terms.inertia + if_less(magnitude(drive), terms.effort_limit, terms.drive_slope, zero)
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
