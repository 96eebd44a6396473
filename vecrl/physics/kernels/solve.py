"""Stage 6: the accelerations that minimise the convex cost, by Newton's method where the active-set one stops."""

import warp as wp

from vecrl.physics.records import CONTACTS, COUPLING

from .aba import aba_backward, aba_forward, add_to_articulated_body, propagate_accelerations
from .active_set import active_set_lanes, solve_active_set
from .algebra import add, inner, mul, zero6
from .conjugate_gradient import coupled_lanes, preconditioned_cg
from .contact_cost import add_contact_load, can_move, contact_gradient, contact_hessian, relative_motion
from .data import Span, Table, Workspace
from .joint_cost import joint_derivatives
from .joints import project_on_dof
from .lanes import Real, any_positive, compiled_with, if_less, inlined_func, real
from .line_search import line_search
from .spatial import apply_inertia, force_from, inertia_from
from .speed_limits import govern_drives
from .tables import Model, Tree

MAX_ITERATIONS = 50
MAX_ATTEMPTS = 5  # holding one joint to its speed limit may take another past its own
# On squared accelerations weighted by mass, relative to those of gravity and of the forces at work.
TOLERANCE = 1e-8
GRAVITY_SQUARED = 9.81**2


@inlined_func
def solve(model: Model, table: Table, work: Workspace) -> None:
    """Each tree is solved alone, except in lanes where trees touch. So one that is far away changes no bit."""
    between_trees = span_of(work, model.trees.shape[0])
    everything = Span(0, between_trees.end)
    joined = coupled_lanes(work, between_trees)
    for dof in range(model.forest.end_dof):
        work.acceleration[dof] = table[model.row.warm_start + dof]
    for index in range(model.trees.shape[0]):
        tree = model.trees[index]
        lanes = (1.0 - joined) * active_set_lanes(model, table, work, span_of(work, index))
        work.unsolved[index] = 1.0 - joined
        if tree.end_dof > tree.first_dof and any_positive(lanes):
            solved = solve_active_set(model, tree, table, work, span_of(work, index), lanes)
            work.unsolved[index] = work.unsolved[index] - solved
    update_contact_errors(model, work, everything)
    needs_forces = bool(True)
    for index in range(model.trees.shape[0] + 1):
        tree = model.forest
        contacts = everything
        own = joined
        lanes = joined
        if index < model.trees.shape[0]:
            tree = model.trees[index]
            contacts = span_of(work, index)
            own = 1.0 - joined
            lanes = work.unsolved[index]
        for attempt in range(MAX_ATTEMPTS):
            if tree.end_dof > tree.first_dof and any_positive(lanes):
                if needs_forces:
                    update_body_forces(model, work)
                    needs_forces = False
                solve_newton(model, tree, table, work, contacts, lanes)
            if attempt == MAX_ATTEMPTS - 1 or not any_positive(own):
                break
            lanes = govern_drives(model, tree, table, work, own)
            if not any_positive(lanes):
                break


@wp.func
def span_of(work: Workspace, tree: int) -> Span:
    if compiled_with(CONTACTS):
        return work.spans[tree]
    return Span(0, 0)


@wp.func
def update_contact_errors(model: Model, work: Workspace, contacts: Span) -> None:
    """Adds J `acceleration` to each contact's `error`, which holds its value at zero acceleration."""
    for dof in range(model.forest.end_dof):
        work.direction[dof] = work.acceleration[dof]
    propagate_accelerations(model, model.forest, work)
    for slot in range(contacts.first, contacts.end):
        work.contacts[slot].error = work.contacts[slot].error + relative_motion(work, slot)


@wp.func
def update_body_forces(model: Model, work: Workspace) -> None:
    """Adds inertia times acceleration to each bias force, with the `motion` that `update_contact_errors` left."""
    for body in range(model.forest.end_body):
        work.force[body] = work.force[body] + apply_inertia(work.inertia[body], work.motion[body])


@wp.func
def solve_newton(model: Model, tree: Tree, table: Table, work: Workspace, contacts: Span, lanes: Real) -> None:
    # A lane that has converged takes steps of zero, so how long its neighbours need changes nothing.
    # Each test is written so that NaN counts as converged.
    zero = real(0.0)
    live = lanes * 1.0
    coupled = coupled_lanes(work, contacts)
    for iteration in range(MAX_ITERATIONS):
        size, scale = cost_gradient(model, tree, table, work, contacts)
        if iteration > 0:  # one step is always taken, or a force below the tolerance would never act
            live = if_less(scale * TOLERANCE, size, live, zero)
            if not any_positive(live):
                break
        newton_direction(model, tree, work, contacts)
        if compiled_with(COUPLING) and any_positive(live * coupled):
            preconditioned_cg(model, tree, work, contacts, live * coupled, scale * (0.1 * TOLERANCE))
        descent = real(0.0)
        for dof in range(tree.first_dof, tree.end_dof):
            descent = descent - work.gradient[dof] * work.direction[dof]
        slope, curvature = measure_direction(tree, work, contacts)
        take_step(tree, work, contacts, line_search(model, tree, work, contacts, slope, curvature, descent, live))
        live = if_less(scale * TOLERANCE, descent, live, zero)
        if not any_positive(live):
            break


@wp.func
def cost_gradient(model: Model, tree: Tree, table: Table, work: Workspace, contacts: Span) -> tuple[Real, Real]:
    """Fills `gradient` and `curvature`. Returns the gradient's squared norm, and its scale."""
    for index in range(tree.first_body, tree.end_body):
        work.load[index] = work.force[index]
    for slot in range(contacts.first, contacts.end):
        add_contact_load(work, slot, contact_gradient(model, work, slot))
    size, scale = project_loads(model, tree, table, work)
    return size, scale


@wp.func
def project_loads(model: Model, tree: Tree, table: Table, work: Workspace) -> tuple[Real, Real]:
    """RNEA's backward pass, which adds each joint's own resistance."""
    size = real(0.0)
    scale = real(0.0)
    for index in range(tree.end_body - 1, tree.first_body - 1, -1):
        body = model.bodies[index]
        load = work.load[index]
        if body.end_dof > body.first_dof:
            # The net force, not the contacts': those can be huge and cancel, and would hide a real imbalance.
            net = work.force[index].linear
            scale = scale + inner(net, net) * table[model.row.body_inverse_weight + index]
            scale = scale + work.inertia[index].mass * GRAVITY_SQUARED
        for dof in range(body.first_dof, body.end_dof):
            resistance = real(0.0)
            curvature = real(0.0)
            if model.dofs[dof].resists != 0:
                resistance, curvature = joint_derivatives(work.terms[dof], work.acceleration[dof])
            total = project_on_dof(model, work, dof, load) + resistance
            work.gradient[dof] = total
            work.curvature[dof] = curvature
            size = size + total * total * table[model.row.dof_inverse_weight + dof]
        if body.parent >= 0:
            work.load[body.parent] = work.load[body.parent] + force_from(load, work.offset[index])
    return size, scale


@wp.func
def newton_direction(model: Model, tree: Tree, work: Workspace, contacts: Span) -> None:
    """Fills `direction` and `motion`, leaving out the Hessians of contacts between two moving bodies."""
    for slot in range(contacts.first, contacts.end):
        if not can_move(work.contacts[slot].other):
            hessian = inertia_from(contact_hessian(model, work, slot), work.contacts[slot].point)
            add_to_articulated_body(work, work.contacts[slot].body, hessian, zero6())
    aba_backward(model, tree, work)
    aba_forward(model, tree, work)


@wp.func
def measure_direction(tree: Tree, work: Workspace, contacts: Span) -> tuple[Real, Real]:
    """How each body's force (kept in `load`) and each contact's error change along the direction.

    Returns the slope and the curvature of the bodies' own part of the cost.
    """
    slope = real(0.0)
    curvature = real(0.0)
    for body in range(tree.first_body, tree.end_body):
        motion = work.motion[body]
        change = apply_inertia(work.inertia[body], motion)
        work.load[body] = change
        slope = slope + inner(motion, work.force[body])
        curvature = curvature + inner(motion, change)
    for slot in range(contacts.first, contacts.end):
        work.contacts[slot].error_step = relative_motion(work, slot)
    return slope, curvature


@wp.func
def take_step(tree: Tree, work: Workspace, contacts: Span, step: Real) -> None:
    for dof in range(tree.first_dof, tree.end_dof):
        work.acceleration[dof] = work.acceleration[dof] + work.direction[dof] * step
    for body in range(tree.first_body, tree.end_body):
        work.force[body] = work.force[body] + work.load[body] * step
    for slot in range(contacts.first, contacts.end):
        work.contacts[slot].error = work.contacts[slot].error + work.contacts[slot].error_step * step
