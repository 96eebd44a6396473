"""How far to go along a Newton direction."""

import warp as wp

from .algebra import inner
from .constrain import joint_derivatives
from .contact_cost import contact_derivatives
from .data import Span, Workspace
from .lanes import Real, any_positive, if_less, if_positive, magnitude, real
from .tables import Model, Tree

MAX_EVALUATIONS = 20
SLOPE_REDUCTION = 0.1
UNBOUNDED = 1e30


@wp.func
def line_search(model: Model, tree: Tree, work: Workspace, contacts: Span, descent: Real, live: Real) -> Real:
    """Returns a step at which the cost's slope is a small part of `descent`, or zero in lanes that are not live.

    The cost is convex, so this is Newton's method on its slope, kept inside a bracket.
    """
    zero = real(0.0)
    smooth_slope = real(0.0)
    smooth_curvature = real(0.0)
    for body in range(tree.first_body, tree.end_body):
        smooth_slope = smooth_slope + inner(work.motion[body], work.force[body])
        smooth_curvature = smooth_curvature + inner(work.motion[body], work.load[body])

    step = real(1.0)
    low = real(0.0)
    high = real(UNBOUNDED)
    last_move = real(UNBOUNDED)
    searching = live * 1.0
    for _ in range(MAX_EVALUATIONS):
        slope, curvature = constraint_derivatives(model, tree, work, contacts, step)
        slope = slope + smooth_slope + smooth_curvature * step
        searching = if_less(descent * SLOPE_REDUCTION, magnitude(slope), searching, zero)
        if not any_positive(searching):
            break
        low = if_less(slope, zero, step, low)
        high = if_less(slope, zero, high, step)
        newton = step - slope / (curvature + smooth_curvature)
        fallback = if_less(high, real(UNBOUNDED), 0.5 * (low + high), 2.0 * step)
        # Newton's steps can bounce between two kinks for ever, so they must keep shrinking.
        guess = if_less(magnitude(newton - step), 0.5 * last_move, newton, fallback)
        guess = if_less(low, newton, if_less(newton, high, guess, fallback), fallback)
        last_move = magnitude(guess - step)
        step = if_positive(searching, guess, step)
    return if_positive(live, step, zero)


@wp.func
def constraint_derivatives(model: Model, tree: Tree, work: Workspace, contacts: Span, step: Real) -> tuple[Real, Real]:
    slope = real(0.0)
    curvature = real(0.0)
    for dof in range(tree.first_dof, tree.end_dof):
        if model.dofs[dof].resists != 0:
            direction = work.direction[dof]
            force, stiffness = joint_derivatives(work.terms[dof], work.acceleration[dof] + direction * step)
            slope = slope + force * direction
            curvature = curvature + stiffness * direction * direction
    for slot in range(contacts.first, contacts.end):
        contact_slope, contact_curvature = contact_derivatives(model, work, slot, step)
        slope = slope + contact_slope
        curvature = curvature + contact_curvature
    return slope, curvature
