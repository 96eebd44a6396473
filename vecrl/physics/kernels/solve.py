"""Stage 5: the accelerations that minimise the convex cost, by Newton's method from the last step's answer."""

import warp as wp

from .algebra import add, inner, mul
from .articulated import eliminate, spread
from .cone import cone_gradient, cone_hessian
from .constrain import joint_derivatives
from .data import Model, Table, Tree, Workspace
from .joints import along_dof
from .lanes import Real, any_positive, if_less, real
from .line_search import line_search
from .spatial import as_matrix, force_from, inertia_from, momentum, motion_at

MAX_ITERATIONS = 50
# On squared accelerations weighted by mass, relative to those of gravity and of the forces at work.
TOLERANCE = 1e-8
GRAVITY_SQUARED = 9.81**2


@wp.func
def solve(model: Model, tree: Tree, table: Table, work: Workspace, contacts: int) -> None:
    zero = real(0.0)
    for dof in range(tree.first_dof, tree.end_dof):
        work.acceleration[dof] = zero
        work.direction[dof] = table[model.row.warm_start + dof]
    spread(model, tree, work, False)
    measure_direction(tree, work, contacts)
    advance(tree, work, contacts, real(1.0))

    # A lane that has converged takes steps of zero, so how long its neighbours need changes nothing.
    # Each test is written so that NaN counts as converged.
    live = real(1.0)
    for iteration in range(MAX_ITERATIONS):
        size, scale = gradient(model, tree, table, work, contacts)
        if iteration > 0:  # one step is always taken, or a force below the tolerance would never act
            live = if_less(scale * TOLERANCE, size, live, zero)
            if not any_positive(live):
                break
        descent = newton_direction(model, tree, work, contacts)
        measure_direction(tree, work, contacts)
        advance(tree, work, contacts, line_search(tree, work, contacts, descent, live))
        live = if_less(scale * TOLERANCE, descent, live, zero)
        if not any_positive(live):
            break


@wp.func
def gradient(model: Model, tree: Tree, table: Table, work: Workspace, contacts: int) -> tuple[Real, Real]:
    """Fills `gradient` and `curvature`. Returns the gradient's squared size, and the scale to judge that by."""
    size = real(0.0)
    scale = real(0.0)
    for index in range(tree.first_body, tree.end_body):
        work.load[index] = work.force[index]
    for slot in range(contacts):
        contact = work.contacts[slot]
        pull = cone_gradient(contact)
        work.load[contact.body] = work.load[contact.body] + force_from(pull, contact.point)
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
            if dof >= tree.first_joint:
                resistance, curvature = joint_derivatives(work.terms[dof], work.acceleration[dof])
            total = along_dof(model, work, dof, load) + resistance
            work.gradient[dof] = total
            work.curvature[dof] = curvature
            size = size + total * total * table[model.row.dof_inverse_weight + dof]
        if body.parent >= 0:
            work.load[body.parent] = work.load[body.parent] + force_from(load, work.offset[index])
    return size, scale


@wp.func
def newton_direction(model: Model, tree: Tree, work: Workspace, contacts: int) -> Real:
    """Fills `direction` and `motion`. Returns how steeply the cost falls that way."""
    for body in range(tree.first_body, tree.end_body):
        work.articulated[body] = as_matrix(work.inertia[body])
    for slot in range(contacts):
        contact = work.contacts[slot]
        hessian = cone_hessian(contact)
        work.articulated[contact.body] = work.articulated[contact.body] + inertia_from(hessian, contact.point)
    eliminate(model, tree, work)
    spread(model, tree, work, True)
    descent = real(0.0)
    for dof in range(tree.first_dof, tree.end_dof):
        descent = descent - work.gradient[dof] * work.direction[dof]
    return descent


@wp.func
def measure_direction(tree: Tree, work: Workspace, contacts: int) -> None:
    """How each body's force (kept in `load`) and each contact's error change along the direction."""
    for body in range(tree.first_body, tree.end_body):
        work.load[body] = momentum(work.inertia[body], work.motion[body])
    for slot in range(contacts):
        contact = work.contacts[slot]
        work.contacts[slot].error_step = motion_at(work.motion[contact.body], contact.point).linear


@wp.func
def advance(tree: Tree, work: Workspace, contacts: int, step: Real) -> None:
    for dof in range(tree.first_dof, tree.end_dof):
        work.acceleration[dof] = work.acceleration[dof] + work.direction[dof] * step
    for body in range(tree.first_body, tree.end_body):
        work.force[body] = work.force[body] + work.load[body] * step
    for slot in range(contacts):
        contact = work.contacts[slot]
        work.contacts[slot].error = contact.error + contact.error_step * step
