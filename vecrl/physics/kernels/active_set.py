"""Stage 5: a primal-dual active-set method. It guesses which contacts and joints stick, solves, and guesses again.

This is the semismooth Newton method on accelerations and forces together (Alart and Curnier 1991; Hintermueller, Ito
and Kunisch 2002). It takes full steps, so an iteration is one ABA and little else. It nearly always converges, and
then to the minimum. Where it does not, `solve_newton` goes on from its result, with a line search.
"""

import warp as wp

from .aba import aba, add_to_articulated_body, propagate_accelerations
from .algebra import add, add_inner, mul, sub
from .cone import primal_dual_cone_hessian
from .conjugate_gradient import coupled_lanes
from .contact_cost import can_move, has_pyramids, relative_motion
from .data import Span, Table, Workspace
from .joint_cost import acting_limit_weight, drive_force, drive_headroom
from .lanes import Real, any_positive, clip, fused, if_less, if_positive, magnitude, real
from .pyramid import pyramid_hessian
from .spatial import force_from, inertia_from
from .tables import Model, Tree

MAX_PASSES = 10
SETTLED = 2e-3  # m/s^2 or rad/s^2 that a change of guess would cause; so a light link counts as much as a heavy one
# A guess is made at a blend of the last force and the one that the last acceleration implies; this is the latter's
# share. It should be near a constraint's softness over its inverse weight. Larger, and guesses go round in circles.
FRICTION_TRUST = 0.1
CONE_TRUST = 0.04  # over the impedance ratio
# 1/s. Where a constraint of the default softness holds, accelerations fade at this rate, which makes the first guess.
FADING_RATE = 105.0
# A contact's weight times its body's inverse weight is about 200 by default. Far above that, one solve in float32
# loses digits that only Newton's corrections bring back.
STIFFEST = 1000.0


@wp.func
def solve_active_set(model: Model, tree: Tree, table: Table, work: Workspace, contacts: Span, lanes: Real) -> Real:
    """Replaces the warm start in `acceleration`, in the given lanes. Returns those that converged."""
    zero = real(0.0)
    fade = wp.max(1.0 - FADING_RATE * model.dt, 0.0)
    for dof in range(tree.first_dof, tree.end_dof):
        work.direction[dof] = work.acceleration[dof] * fade
    propagate_accelerations(model, tree, work)
    live = lanes * 1.0
    for passes in range(MAX_PASSES):
        change = linearise_joints(model, tree, table, work, passes == 0)
        change = change + linearise_contacts(model, table, work, contacts, passes == 0)
        if passes > 0:
            live = if_less(real(SETTLED * SETTLED), change, live, zero)
            if not any_positive(live):
                break
        for slot in range(contacts.first, contacts.end):
            contact = work.contacts[slot]
            if not can_move(contact.other):
                load = force_from(contact.hessian * contact.error, contact.point)
                add_to_articulated_body(work, contact.body, inertia_from(contact.hessian, contact.point), load)
        aba(model, tree, work)
        for dof in range(tree.first_dof, tree.end_dof):
            work.acceleration[dof] = if_positive(live, work.direction[dof], work.acceleration[dof])
    return lanes - live


@wp.func
def active_set_lanes(model: Model, table: Table, work: Workspace, contacts: Span) -> Real:
    """The lanes that this method can solve: no contact in them is very stiff, or joins two moving bodies."""
    lanes = 1.0 - coupled_lanes(work, contacts)
    for slot in range(contacts.first, contacts.end):
        stiffness = work.contacts[slot].weight * wp.where(has_pyramids(model), 4.0, model.impedance_ratio)
        lanes = if_less(real(STIFFEST), stiffness * inverse_weight(model, table, work, slot), real(0.0), lanes)
    return lanes


@wp.func
def inverse_weight(model: Model, table: Table, work: Workspace, slot: int) -> Real:
    return table[model.row.body_inverse_weight + work.contacts[slot].body]


@wp.func
def linearise_joints(model: Model, tree: Tree, table: Table, work: Workspace, first: bool) -> Real:
    """Models each joint's resistance as gradient + curvature a. Returns the squared acceleration of the change."""
    zero = real(0.0)
    change = real(0.0)
    for dof in range(tree.first_dof, tree.end_dof):
        force = real(0.0)
        slope = real(0.0)
        if model.dofs[dof].resists != 0:
            terms = work.terms[dof]
            acceleration = work.direction[dof]
            drive = drive_force(terms, acceleration)
            headroom = drive_headroom(terms, drive)
            force = terms.passive_force - if_positive(headroom, terms.drive_force, drive)
            slope = terms.inertia + if_positive(headroom, terms.drive_slope, zero)
            if terms.any_limit:
                weight = acting_limit_weight(terms, acceleration)
                force = force - weight * terms.limit_reference
                slope = slope + weight
            if terms.any_friction:
                limit = terms.friction_limit
                trial = fused(terms.friction_slope, acceleration, terms.friction_force)
                if not first:
                    last = terms.friction_trial
                    blend = fused(clip(last, limit), real(1.0 - FRICTION_TRUST), trial * FRICTION_TRUST)
                    trial = if_less(magnitude(last), limit, trial, blend)
                work.terms[dof].friction_trial = trial
                force = force + if_less(magnitude(trial), limit, terms.friction_force, clip(trial, limit))
                slope = slope + if_less(magnitude(trial), limit, terms.friction_slope, zero)
            moved = fused(slope - work.curvature[dof], acceleration, force - work.gradient[dof])
            moved = moved * table[model.row.dof_inverse_weight + dof]
            change = fused(moved, moved, change)
        work.gradient[dof] = force
        work.curvature[dof] = slope
    return change


@wp.func
def linearise_contacts(model: Model, table: Table, work: Workspace, contacts: Span, first: bool) -> Real:
    """Models each contact's force as minus `hessian` times its error. Returns the same measure of change."""
    change = real(0.0)
    trust = wp.where(first, 1.0, wp.min(CONE_TRUST / model.impedance_ratio, 1.0))
    for slot in range(contacts.first, contacts.end):
        contact = work.contacts[slot]
        if not can_move(contact.other):
            error = contact.error + relative_motion(work, slot)
            pull = contact.hessian * error
            if has_pyramids(model):
                hessian = pyramid_hessian(contact, work.tangents[slot], error)
            else:
                hessian = primal_dual_cone_hessian(contact, model.impedance_ratio, error, pull, trust)
            work.contacts[slot].hessian = hessian
            moved = (hessian * error - pull) * inverse_weight(model, table, work, slot)
            change = add_inner(change, moved, moved)
    return change
