"""Restitution: in the step in which a contact closes fast, it is hard, and aims for the speed of the rebound.

The body has sunk in by then, by up to one step's travel. So the law is applied to the speeds at the surface, and a
dropped ball rises to e^2 of its height wherever the steps happen to fall.
"""

import warp as wp

from vecrl.physics.records import LEAST_BOUNCE_SPEED

from ..algebra import (
    Symmetric,
    Vec3,
    add,
    add_outer,
    cross3,
    inner,
    ldl_factor,
    ldl_solve,
    length3,
    mul,
    pick,
    sub,
    unit_or,
)
from ..contact_cost import can_move, has_pyramids, point_on_other
from ..data import Contact, Table, Workspace, read3
from ..joints import has_free_root
from ..lanes import Real, any_positive, at_least, clip, if_positive, is_less, lane_sqrt, larger, real, smaller
from ..tables import Model

HARDNESS = 1000.0  # a contact's weight over the mass that it moves. The rebound falls short by 1 / HARDNESS


@wp.func
def bounce_contacts(model: Model, table: Table, work: Workspace, contacts: int) -> None:
    for slot in range(contacts):
        contact = work.contacts[slot]
        if contact.link >= 0:
            restitution = table[model.row.restitution + contact.link] * 1.0
            if contact.other_link >= 0:
                restitution = larger(restitution, table[model.row.restitution + contact.other_link])
            if any_positive(restitution * contact.weight):
                bounce(model, table, work, slot, restitution)


@wp.func
def bounce(model: Model, table: Table, work: Workspace, slot: int, restitution: Real) -> None:
    """The contact still holds the velocity and the gap that `add_contact` left in it."""
    zero = real(0.0)
    contact = work.contacts[slot]
    normal = contact.normal
    closing = -inner(contact.error_step, normal)
    pull = falling(model, table, contact.body, normal)
    if can_move(contact.other):
        pull = pull - falling(model, table, contact.other, normal)
    # Semi-implicit Euler's velocities are half a step behind its positions.
    lag = pull * (0.5 * model.dt)
    sinking = pull * clip(-contact.hessian.diagonal.x, closing * model.dt) * 2.0
    impact = (closing + lag) * (closing + lag) - sinking
    least = at_least(lag * 4.0, LEAST_BOUNCE_SPEED)
    lanes = is_less(zero, restitution * contact.weight) * is_less(zero, closing) * is_less(least * least, impact)
    if not any_positive(lanes):
        return
    change = closing + at_least(lane_sqrt(at_least(restitution * restitution * impact + sinking, 0.0)) - lag, 0.0)

    # Asked to stop more slip than friction can, the solver would push the bodies further apart to do so.
    slip = contact.error_step + normal * closing
    along = unit_or(slip, normal)
    yielding = mobility(model, table, work, contact, normal)
    stoppable = contact.friction * change * mobility(model, table, work, contact, along) / yielding
    wanted = normal * change - along * smaller(length3(slip), stoppable)
    work.contacts[slot].error = pick(zero, lanes, wanted * (-1.0 / model.dt), contact.error)

    hardness = contact.weight * yielding * wp.where(has_pyramids(model), 4.0, 1.0)
    factor = if_positive(lanes, at_least(HARDNESS / hardness, 1.0), real(1.0))
    work.contacts[slot].weight = contact.weight * factor
    work.contacts[slot].sliding_weight = contact.sliding_weight * factor


@wp.func
def falling(model: Model, table: Table, body: int, normal: Vec3) -> Real:
    """Gravity against the normal, unless a fixed base holds the body up."""
    tree = model.bodies[body].tree
    if has_free_root(model.trees[tree]):
        return -inner(read3(table, model.row.gravity + 3 * tree), normal)
    return real(0.0)


@wp.func
def mobility(model: Model, table: Table, work: Workspace, contact: Contact, direction: Vec3) -> Real:
    """The speed along `direction` that a unit impulse gives the contact's two points."""
    total = point_mobility(model, table, work, contact.body, contact.link, contact.point, direction)
    if can_move(contact.other):
        point = point_on_other(work, contact.body, contact.other, contact.point)
        total = total + point_mobility(model, table, work, contact.other, contact.other_link, point, direction)
    return total


@wp.func
def point_mobility(
    model: Model, table: Table, work: Workspace, body: int, link: int, point: Vec3, direction: Vec3
) -> Real:
    """Exact for a free body on its own, and otherwise a mean over all directions."""
    if model.bodies[body].tumbles == 0:
        return table[model.row.link_inverse_weight + link]
    rigid = work.inertia[body]
    com = rigid.moment * (1.0 / rigid.mass)
    shift = inner(rigid.moment, com)
    about_com = Symmetric(rigid.rotational.diagonal - Vec3(shift, shift, shift), rigid.rotational.off)
    lever = cross3(point - com, direction)
    return 1.0 / rigid.mass + inner(lever, ldl_solve(lever, ldl_factor(add_outer(about_com, rigid.moment, com))))
