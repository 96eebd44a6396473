"""Turns touches into the solver's contacts, and counts them."""

import warp as wp

from vecrl.physics.records import CAPSULE, GEOMETRIC, PLANE, PRODUCT, SMALLER

from .. import WIDTH
from ..algebra import across, add, cross3, length3, mul, pick, splat, sub, unit_or, zero3
from ..contact_cost import can_move, has_pyramids, point_on_other
from ..data import Contact, Table, Workspace, read3
from ..lanes import (
    Real,
    any_less,
    any_positive,
    at_least,
    if_less,
    is_less,
    lane_sqrt,
    larger,
    magnitude,
    real,
    smaller,
)
from ..softness import soft_constraint
from ..spatial import motion_at
from ..tables import Model, Pair, Shape, Softness, Tree

# A pyramid stiffens without bound as its friction vanishes.
LEAST_PYRAMID_FRICTION = 0.01


@wp.struct
class Tally:
    slots: int  # entries of the list in use: one for each point at which any lane touches
    touching: Real  # each lane's own count


@wp.func
def add_contacts(model: Model, table: Table, work: Workspace, pair: Pair, count: int, before: Tally) -> Tally:
    tally = Tally(before.slots, before.touching)
    first = model.shapes[pair.first]
    second = model.shapes[pair.second]
    for index in range(count):
        touch = work.touches[index]
        gap = touch.gap - pair.margin
        if any_positive(-gap):
            contact = Contact()
            contact.point = pick(gap, real(0.0), touch.point - touch.normal * (0.5 * touch.gap), zero3())
            contact.normal = pick(gap, real(0.0), touch.normal, splat(wp.vec3(0.0, 0.0, 1.0)))
            if pair.frictionless == 0:
                contact.friction = mixed_friction(model, table, pair, first, second)
            inverse_weight = table[model.row.link_inverse_weight + first.link]
            if second.moves != 0:
                inverse_weight = inverse_weight + table[model.row.link_inverse_weight + second.link]
            contact = assign_bodies(work, first, second, contact)
            slot = tally.slots
            tally = add_contact(model, work, contact, pair.softness, pair.frictionless, gap, inverse_weight, tally)
            if has_pyramids(model) and first.kind == CAPSULE and second.kind == PLANE and tally.slots > slot:
                # As in MuJoCo, a capsule on a plane has its pyramid along its own length.
                body = first.body
                axis = work.frame[body].rotation * first.axes[2]
                flattened = cross3(cross3(contact.normal, axis), contact.normal)
                work.tangents[slot] = unit_or(flattened, work.tangents[slot])
    return tally


@wp.func
def assign_bodies(work: Workspace, first: Shape, second: Shape, contact: Contact) -> Contact:
    """Fills in who touches. The contact's own body must be one that moves."""
    result = contact
    if first.moves != 0:
        result.body = first.body
        result.other = wp.where(second.moves != 0, second.body, -1)
        result.link = first.link
        result.other_link = second.link
    else:
        result.body = second.body
        result.other = -1
        result.link = second.link
        result.other_link = first.link
        result.point = point_on_other(work, first.body, second.body, contact.point)
        result.normal = contact.normal * -1.0
    return result


@wp.func
def mixed_friction(model: Model, table: Table, pair: Pair, first: Shape, second: Shape) -> Real:
    a = table[model.row.friction + first.link] * pair.friction_shares[0]
    b = table[wp.where(second.link < 0, model.row.ground_friction, model.row.friction + second.link)]
    b = b * pair.friction_shares[1]
    if pair.mixing == PRODUCT:
        return a * b
    if pair.mixing == GEOMETRIC:
        return lane_sqrt(a * b)
    if pair.mixing == SMALLER:
        return smaller(a, b)
    return at_least(larger(a, b), pair.least_friction)


@wp.func
def add_contact(
    model: Model,
    work: Workspace,
    placed: Contact,
    softness: Softness,
    frictionless: int,
    gap: Real,
    inverse_weight: Real,
    tally: Tally,
) -> Tally:
    """Completes a contact whose bodies, point, normal and friction are known, and lists it if there is room."""
    zero = real(0.0)
    touching = tally.touching + is_less(gap, zero)
    kept_gap = if_less(real(float(model.max_contacts)), touching, zero, gap)
    if not any_less(kept_gap, zero):
        return Tally(tally.slots, touching)

    contact = placed
    body = contact.body
    other = contact.other
    velocity = motion_at(work.frame[body].velocity, contact.point).linear
    if can_move(other):
        velocity = (
            velocity - motion_at(work.frame[other].velocity, point_on_other(work, body, other, contact.point)).linear
        )
    weight, reference = soft_constraint(softness, kept_gap, inverse_weight)
    contact.error = velocity * softness.damping - contact.normal * reference
    if not has_pyramids(model):
        contact.sliding_weight = weight / (1.0 + contact.friction * contact.friction * (1.0 / model.impedance_ratio))
    else:
        y = splat(wp.vec3(0.0, 1.0, 0.0))
        side = pick(magnitude(contact.normal.y), real(0.5), y, splat(wp.vec3(0.0, 0.0, 1.0)))
        work.tangents[tally.slots] = across(contact.normal, side, y)
        mu = at_least(contact.friction, LEAST_PYRAMID_FRICTION)
        if frictionless != 0:
            weight = weight * 0.25  # the four edges are one
        else:
            weight = weight * model.impedance_ratio / (2.0 * mu * mu * (1.0 + mu * mu))
    contact.weight = weight
    if wp.static(WIDTH == 1):
        make_room(work, tally.slots)
    work.contacts[tally.slots] = contact
    return Tally(tally.slots + 1, touching)


@wp.func
def make_room(work: Workspace, slot: int) -> None:
    """A CUDA thread has local memory for the few contacts that are usual. With more, all move to global memory."""
    if slot == work.contacts.shape[0]:
        for index in range(slot):
            work.long_contacts[index] = work.contacts[index]
        work.contacts = work.long_contacts


@wp.func
def limit_ball_joints(model: Model, tree: Tree, table: Table, work: Workspace, before: Tally) -> Tally:
    """A ball's limit acts on all three dofs at once, so it is a frictionless contact at the end of a unit lever."""
    tally = Tally(before.slots, before.touching)
    for index in range(tree.first_body, tree.end_body):
        body = model.bodies[index]
        if body.cone_angle > 0.0:
            joint = model.dofs[body.first_dof]
            turn = read3(table, model.row.dof_pos + body.first_dof)
            x = splat(wp.vec3(1.0, 0.0, 0.0))
            axis = work.frame[index].rotation * unit_or(turn, x)
            contact = Contact()
            contact.body = index
            contact.other = body.parent
            contact.link = -1
            contact.other_link = -1
            contact.point = across(axis, x, splat(wp.vec3(0.0, 1.0, 0.0)))
            contact.normal = cross3(contact.point, axis)
            gap = (body.cone_angle - joint.margin) - length3(turn)
            inverse_weight = table[model.row.dof_inverse_weight + body.first_dof]
            tally = add_contact(model, work, contact, joint.limit, 1, gap, inverse_weight, tally)
    return tally
