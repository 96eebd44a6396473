"""Keeps a fast shape from passing through a thin one.

A soft contact lets a shape sink in, and past the other's middle it would be pushed out on the far side. So a pair has
a `deepest` overlap, which no step may exceed. Shapes that would get there within the step are tested where they meet.
"""

import warp as wp

from .. import WIDTH
from ..algebra import Vec3, add, inner, length3, mul, sub, vector_in_lane, vector_with_lane, zero3
from ..contact_cost import contact_velocity
from ..data import Touch, Workspace
from ..lanes import Real, any_less, at_least, if_positive, in_lane, is_less, larger, magnitude, real, smaller
from ..spatial import motion_at
from ..tables import BodyPair, Model, Pair
from .gjk import Solid, find_separation, rounding
from .shapes import axes_of, solid_of

MAX_ADVANCES = 8
HARDENING = 25.0  # of the weight: the default contact leaves 5% of a speed, and this 0.2%


@wp.func
def fastest_approach(work: Workspace, both: BodyPair) -> Real:
    """No two points of the two bodies have a greater relative speed."""
    first = both.first
    second = both.second
    a = work.frame[first].velocity
    b = work.frame[second].velocity
    turning = size_bound(a.angular) * (wp.length(both.first_bound.pos) + both.first_bound.reach)
    turning = turning + size_bound(b.angular) * (wp.length(both.second_bound.pos) + both.second_bound.reach)
    return size_bound(a.linear - b.linear) + turning


@wp.func
def size_bound(v: Vec3) -> Real:
    return magnitude(v.x) + magnitude(v.y) + magnitude(v.z)


@wp.func
def approach_of(model: Model, work: Workspace, pair: Pair) -> tuple[Vec3, Vec3, Vec3]:
    """Both centres, from the first body's origin; and the first's move against the second, at the smaller's centre."""
    first = model.shapes[pair.first]
    second = model.shapes[pair.second]
    body = first.body
    other = second.body
    centre = work.frame[body].rotation * first.pos
    apart = work.origin[other] - work.origin[body]
    other_centre = apart + work.frame[other].rotation * second.pos
    point = centre * 1.0
    if second.reach < first.reach:
        point = other_centre
    velocity = motion_at(work.frame[body].velocity, point).linear
    return centre, other_centre, (velocity - motion_at(work.frame[other].velocity, point - apart).linear) * model.dt


@wp.func
def shift_to_impact(model: Model, work: Workspace, pair: Pair, travel: Real) -> Vec3:
    """How far the first shape would move against the second until they overlap. Zero unless the impact is hard."""
    centre, other_centre, move = approach_of(model, work, pair)
    move = move * smaller(real(1.0), travel / at_least(length3(move), 1e-30))  # no farther than the bounds looked
    distance = length3(move)
    shift = zero3()
    if not any_less(real(pair.deepest), distance):
        return shift
    first = model.shapes[pair.first]
    second = model.shapes[pair.second]
    body = first.body
    other = second.body
    axes = axes_of(first, work.frame[body].rotation)
    other_axes = axes_of(second, work.frame[other].rotation)
    for lane in range(WIDTH):
        if in_lane(distance, lane) > pair.deepest:
            own = solid_of(first, wp.vec3(0.0), axes, lane)
            met = solid_of(second, vector_in_lane(other_centre - centre, lane), other_axes, lane)
            share = time_of_impact(model.vertices, own, met, vector_in_lane(move, lane), pair.margin, pair.deepest)
            if share > 0.0:
                shift = vector_with_lane(shift, lane, vector_in_lane(move, lane) * share)
    return shift


@wp.func
def time_of_impact(
    vertices: wp.array[wp.vec3], first: Solid, second: Solid, move: wp.vec3, margin: float, deepest: float
) -> float:
    """The share of `move` after which the first is half of `deepest` in, by conservative advancement.

    It is zero if the two touch already, or would not get `deepest` into each other.
    """
    moved = wp.copy(first)
    radii = rounding(first) + rounding(second)
    distance = wp.length(move)
    normal = move / -distance
    share = float(0.0)
    for advance in range(MAX_ADVANCES):
        moved.pos = first.pos + move * share
        found = find_separation(vertices, moved, second, normal, distance + radii)
        normal = found.normal
        gap = found.gap - radii
        closing = -wp.dot(normal, move)
        if (advance == 0 and gap < margin) or not closing * (1.0 - share) > gap + deepest:
            break
        if gap < 0.25 * deepest or advance == MAX_ADVANCES - 1:
            return share + (gap + 0.5 * deepest) / closing
        share += gap / closing
    return 0.0


@wp.func
def guarded_touch(model: Model, work: Workspace, pair: Pair, found: Touch, shift: Vec3) -> tuple[Touch, Real]:
    """Takes a touch that was found at `shift`. Returns where it acts, and how far it may close in this step.

    Held at a corner, a very fast shape would spin, and its centre fly on. So such a one is held in line with that.
    """
    first = model.shapes[pair.first]
    second = model.shapes[pair.second]
    centre, other_centre, move = approach_of(model, work, pair)
    gap = found.gap - inner(found.normal, shift)
    arm = centre - found.point
    spare = inner(found.normal, arm) + gap - first.thickness
    if second.reach < first.reach:
        arm = other_centre - found.point
        spare = -inner(found.normal, arm) - second.thickness
    flies_on = is_less(spare + 1.5 * pair.deepest, -inner(found.normal, move))
    point = found.point + (arm - found.normal * inner(found.normal, arm)) * flies_on
    if first.moves == 0:
        point = point + found.normal * inner(found.normal, shift)
    return Touch(point, found.normal, found.gap), if_positive(flies_on, spare, gap) + pair.deepest


@wp.func
def backstop(model: Model, work: Workspace, slot: int, room: Real, is_early: Real) -> None:
    """Hardens a contact that would close by more than `room`. One that `is_early` must not push before that."""
    zero = real(0.0)
    contact = work.contacts[slot]
    speed = inner(contact_velocity(work, contact), contact.normal)
    needed = (at_least(room, 0.0) / model.dt + speed) / -model.dt
    shortfall = needed + inner(contact.error, contact.normal)
    is_hard = is_less(zero, contact.weight) * larger(is_early, is_less(zero, needed) * is_less(zero, shortfall))
    work.contacts[slot].error = contact.error - contact.normal * if_positive(is_hard, shortfall, zero)
    scale = if_positive(is_hard, real(HARDENING), real(1.0))
    work.contacts[slot].weight = contact.weight * scale
    work.contacts[slot].sliding_weight = contact.sliding_weight * scale
