"""Turns touches into the solver's contacts, and counts them."""

import warp as wp

from vecrl.physics.records import CAPSULE, GEOMETRIC, PLANE, PRODUCT, SMALLER, TURNING

from .. import WIDTH
from ..algebra import Symmetric, Vec3, across, add, cross3, inner, length3, mul, pick, splat, sub, unit_or, zero3
from ..contact_cost import contact_velocity, has_pyramids, point_on_other
from ..data import Contact, Table, Touch, Workspace, read3
from ..lanes import (
    Real,
    any_less,
    any_positive,
    at_least,
    compiled_with,
    if_less,
    if_positive,
    is_less,
    lane_sqrt,
    larger,
    magnitude,
    real,
    smaller,
)
from ..mechanisms.turning import begin_turning
from ..softness import Softness, soft_constraint
from ..tables import Model, Pair, Shape, Tree

# A pyramid stiffens without bound as its friction vanishes.
LEAST_PYRAMID_FRICTION = 0.01
EXIT_SPEED = 2.0  # m/s; no overlap pushes a body out faster. Any less would change how a robot's feet rebound
DEEP = 0.05  # m
UNCHANGED = 1e30


@wp.struct
class Tally:
    slots: int  # entries of the list in use: one for each point at which any lane touches
    touching: Real  # each lane's own count


@wp.func
def add_touch(model: Model, table: Table, work: Workspace, pair: Pair, touch: Touch, before: Tally) -> Tally:
    gap = touch.gap - pair.margin
    if not any_positive(-gap):
        return Tally(before.slots, before.touching)
    first = model.shapes[pair.first]
    second = model.shapes[pair.second]
    contact = Contact()
    contact.point = pick(gap, real(0.0), touch.point - touch.normal * (0.5 * touch.gap), zero3())
    contact.normal = pick(gap, real(0.0), touch.normal, splat(wp.vec3(0.0, 0.0, 1.0)))
    if pair.frictionless == 0:
        contact.friction = mixed_friction(model, table, pair, first, second)
    inverse_weight = table[model.row.link_inverse_weight + first.link]
    if second.moves != 0:
        inverse_weight = inverse_weight + table[model.row.link_inverse_weight + second.link]
    contact = assign_bodies(work, first, second, contact)
    if any_less(touch.gap, real(-DEEP)):
        note_depth(model, table, work, contact, -touch.gap)
    slot = before.slots
    tally = add_contact(model, work, contact, pair.softness, pair.frictionless, gap, inverse_weight, before)
    if compiled_with(TURNING) and tally.slots > slot:
        begin_turning(work, pair, slot)
    if has_pyramids(model) and first.kind == CAPSULE and second.kind == PLANE and tally.slots > slot:
        # As in MuJoCo, a capsule on a plane has its pyramid along its own length.
        body = first.body
        axis = work.frame[body].rotation * first.axes[2]
        flattened = cross3(cross3(contact.normal, axis), contact.normal)
        work.tangents[slot] = unit_or(flattened, work.tangents[slot])
    return tally


@wp.func
def note_depth(model: Model, table: Table, work: Workspace, contact: Contact, depth: Real) -> None:
    """Alerts the host to a tree that was put deep into something, and did not hit it."""
    rests = is_less(magnitude(inner(contact_velocity(work, contact), contact.normal)), real(EXIT_SPEED))
    for side in range(2):
        body = wp.where(side == 0, contact.body, contact.other)
        if body >= 0:
            row = model.row.placed_depth + model.bodies[body].tree
            is_news = table[model.row.was_placed + model.bodies[body].tree] * rests * is_less(real(DEEP), depth)
            table[row] = if_positive(is_news, larger(table[row], depth), table[row])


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
    own = table[model.row.friction + first.link]
    other = table[wp.where(second.link < 0, model.row.ground_friction, model.row.friction + second.link)]
    a = own * pair.friction_shares[0]
    b = other * pair.friction_shares[1]
    if pair.mixing == PRODUCT:
        return a * b
    mixed = at_least(larger(a, b), pair.least_friction)
    if pair.mixing == GEOMETRIC:
        mixed = lane_sqrt(a * b)
    elif pair.mixing == SMALLER:
        mixed = smaller(a, b)
    # An MJCF file's rules could hide a friction that the user has set, so that wins. Of two such, the smaller does.
    chosen = smaller(changed_friction(own, first), changed_friction(other, second))
    return if_less(chosen, real(UNCHANGED), chosen, mixed)


@wp.func
def changed_friction(friction: Real, shape: Shape) -> Real:
    return if_positive(magnitude(friction - shape.file_friction), friction * shape.friction_share, real(UNCHANGED))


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
    velocity = contact_velocity(work, contact)
    weight, reference = soft_constraint(softness, kept_gap, inverse_weight)
    steady = softness.damping * EXIT_SPEED  # the reference that keeps up that speed
    if model.follows_mujoco == 0 and contact.link >= 0 and any_less(real(steady), reference):
        lacking = at_least(EXIT_SPEED - inner(velocity, contact.normal), 0.0)
        reference = smaller(reference, steady + lacking * wp.max(1.0 / model.dt - softness.damping, 0.0))
    contact.error = velocity * softness.damping - contact.normal * reference
    contact.error_step = velocity
    contact.hessian = Symmetric(Vec3(gap, zero, zero), zero3())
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
    if compiled_with(TURNING):
        slot = tally.slots
        work.turnings[slot].axes = 0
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
            inverse_weight = table[model.row.limit_inverse_weight + body.first_dof]
            tally = add_contact(model, work, contact, joint.limit, 1, gap, inverse_weight, tally)
    return tally
