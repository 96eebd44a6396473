"""Corrects a Newton direction for contacts between two moving bodies.

Such a contact closes a loop, which the ABA cannot represent. But it changes the Newton matrix by
rank three at most, so conjugate gradients with the ABA as their preconditioner need only a few passes, each
linear in the number of bodies.
"""

import warp as wp

from .aba import aba_backward_bias, aba_forward, propagate_accelerations
from .algebra import add, mul, zero3, zero6
from .contact_cost import add_contact_load, can_move, contact_hessian, relative_motion
from .data import Conjugate, Span, Workspace
from .joints import project_on_dof
from .lanes import Real, any_positive, if_less, if_positive, larger, real
from .spatial import force_from
from .tables import Model, Tree

MAX_PASSES = 60
REDUCTION = 1e-6  # of the squared residual


@wp.func
def coupled_lanes(work: Workspace, contacts: Span) -> Real:
    coupled = real(0.0)
    for slot in range(contacts.first, contacts.end):
        if can_move(work.contacts[slot].other):
            coupled = if_positive(work.contacts[slot].weight, real(1.0), coupled)
    return coupled


@wp.func
def preconditioned_cg(model: Model, tree: Tree, work: Workspace, contacts: Span, lanes: Real, negligible: Real) -> None:
    """Replaces `direction` and `motion` in the given lanes. The others keep their bits."""
    zero = real(0.0)
    for dof in range(tree.first_dof, tree.end_dof):
        work.conjugate[dof] = Conjugate(
            if_positive(lanes, zero, work.direction[dof]), work.gradient[dof], zero, zero, zero
        )
    for slot in range(contacts.first, contacts.end):
        work.contacts[slot].error_step = zero3()

    live = lanes * 1.0
    goal = real(0.0)
    last_size = real(1.0)
    for iteration in range(MAX_PASSES):
        size = real(0.0)
        for dof in range(tree.first_dof, tree.end_dof):
            size = size - work.conjugate[dof].residual * work.direction[dof]
        live = if_less(goal, size, live, zero)
        if not any_positive(live):
            break
        if iteration == 0:
            goal = larger(size * REDUCTION, negligible)
        curvature = next_search_direction(model, tree, work, contacts, if_positive(live, size / last_size, zero))
        live = if_positive(curvature, live, zero)
        step = if_positive(live, size / curvature, zero)
        for dof in range(tree.first_dof, tree.end_dof):
            entry = work.conjugate[dof]
            work.conjugate[dof].solution = entry.solution + entry.search * step
            work.conjugate[dof].residual = entry.residual + entry.image * step
        last_size = size
        aba_backward_bias(model, tree, work)
        aba_forward(model, tree, work)

    for dof in range(tree.first_dof, tree.end_dof):
        work.direction[dof] = work.conjugate[dof].solution
    propagate_accelerations(model, tree, work)


@wp.func
def next_search_direction(model: Model, tree: Tree, work: Workspace, contacts: Span, kept: Real) -> Real:
    """Adds `direction` to a part of the last search vector, and finds its image. Returns the curvature along it."""
    for index in range(tree.first_body, tree.end_body):
        work.load[index] = zero6()
    for slot in range(contacts.first, contacts.end):
        if can_move(work.contacts[slot].other):
            motion = relative_motion(work, slot) + work.contacts[slot].error_step * kept
            work.contacts[slot].error_step = motion
            add_contact_load(work, slot, contact_hessian(model, work, slot) * motion)

    curvature = real(0.0)
    for index in range(tree.end_body - 1, tree.first_body - 1, -1):
        body = model.bodies[index]
        load = work.load[index]
        for dof in range(body.first_dof, body.end_dof):
            entry = work.conjugate[dof]
            search = work.direction[dof] + entry.search * kept
            tree_image = entry.tree_image * kept - entry.residual
            image = tree_image + project_on_dof(model, work, dof, load)
            work.conjugate[dof] = Conjugate(entry.solution, entry.residual, search, tree_image, image)
            curvature = curvature + search * image
        if body.parent >= 0:
            work.load[body.parent] = work.load[body.parent] + force_from(load, work.offset[index])
    return curvature
