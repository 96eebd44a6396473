"""How far to go along a Newton direction."""

import warp as wp

from .contact_cost import contact_derivatives
from .data import Kink, Span, Workspace
from .joint_cost import drive_derivatives, drive_headroom, with_friction_and_limit
from .lanes import Real, any_positive, if_less, if_positive, is_less, magnitude, real
from .tables import Model, Tree

MAX_EVALUATIONS = 20
SLOPE_REDUCTION = 0.1
UNBOUNDED = 1e30
# A drive that stays within its limit for this long a step counts as linear. Further on, that only shortens the step.
LINEAR_STEP = 2.0


@wp.func
def line_search(
    model: Model,
    tree: Tree,
    work: Workspace,
    contacts: Span,
    body_slope: Real,
    body_curvature: Real,
    descent: Real,
    live: Real,
) -> Real:
    """Returns a step at which the cost's slope is a small part of `descent`, or zero in lanes that are not live.

    The cost is convex, so this is Newton's method on its slope, kept inside a bracket.
    """
    zero = real(0.0)
    kinks, smooth_slope, smooth_curvature = split_joints(model, tree, work, body_slope, body_curvature)
    step = real(1.0)
    low = real(0.0)
    high = real(UNBOUNDED)
    last_move = real(UNBOUNDED)
    searching = live * 1.0
    for _ in range(MAX_EVALUATIONS):
        slope, curvature = constraint_derivatives(model, work, kinks, contacts, step)
        slope = slope + smooth_slope + smooth_curvature * step
        searching = if_less(descent * SLOPE_REDUCTION, magnitude(slope), searching, zero)
        if not any_positive(searching):
            break
        guess, new_low, new_high = next_step(step, slope, curvature + smooth_curvature, low, high, last_move)
        low = new_low
        high = new_high
        last_move = magnitude(guess - step)
        step = if_positive(searching, guess, step)
    return if_positive(live, step, zero)


@wp.func
def next_step(
    step: Real, slope: Real, curvature: Real, low: Real, high: Real, last_move: Real
) -> tuple[Real, Real, Real]:
    """Returns it, and the narrower bracket."""
    zero = real(0.0)
    above = if_less(slope, zero, step, low)
    below = if_less(slope, zero, high, step)
    newton = step - slope / curvature
    fallback = if_less(below, real(UNBOUNDED), 0.5 * (above + below), 2.0 * step)
    # Newton's steps can bounce between two kinks for ever, so they must keep shrinking.
    guess = if_less(magnitude(newton - step), 0.5 * last_move, newton, fallback)
    return if_less(above, newton, if_less(newton, below, guess, fallback), fallback), above, below


@wp.func
def split_joints(model: Model, tree: Tree, work: Workspace, slope: Real, curvature: Real) -> tuple[int, Real, Real]:
    """Adds the joints' linear forces to the slope and curvature, once. Lists the dofs with others, and counts them."""
    kinks = int(0)
    total_slope = slope * 1.0
    total_curvature = curvature * 1.0
    for dof in range(tree.first_dof, tree.end_dof):
        if model.dofs[dof].resists != 0:
            terms = work.terms[dof]
            direction = work.direction[dof]
            acceleration = work.acceleration[dof]
            drive = terms.drive_force - terms.drive_slope * acceleration
            linear = is_less(magnitude(terms.drive_slope * direction) * LINEAR_STEP, drive_headroom(terms, drive))
            total_slope = (
                total_slope + (terms.inertia * acceleration + terms.passive_force - drive * linear) * direction
            )
            total_curvature = total_curvature + (terms.inertia + terms.drive_slope * linear) * direction * direction
            if terms.any_friction or terms.any_limit or any_positive(1.0 - linear):
                work.kinks[kinks] = Kink(dof, 1.0 - linear)
                kinks += 1
    return kinks, total_slope, total_curvature


@wp.func
def constraint_derivatives(model: Model, work: Workspace, kinks: int, contacts: Span, step: Real) -> tuple[Real, Real]:
    slope = real(0.0)
    curvature = real(0.0)
    for index in range(kinks):
        dof = work.kinks[index].dof
        saturates = work.kinks[index].saturates
        direction = work.direction[dof]
        acceleration = work.acceleration[dof] + direction * step
        drive, drive_slope = drive_derivatives(work.terms[dof], acceleration)
        force, stiffness = with_friction_and_limit(
            work.terms[dof], acceleration, drive * saturates, drive_slope * saturates
        )
        slope = slope + force * direction
        curvature = curvature + stiffness * direction * direction
    for slot in range(contacts.first, contacts.end):
        contact_slope, contact_curvature = contact_derivatives(model, work, slot, step)
        slope = slope + contact_slope
        curvature = curvature + contact_curvature
    return slope, curvature
