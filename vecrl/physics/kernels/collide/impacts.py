"""Keeps a fast shape from passing through a thin one.

A soft contact lets a shape sink in, and past the other's middle it would be pushed out on the far side. So a pair has
a `deepest` overlap, which no step may exceed. Shapes that would get there within the step are tested where they meet.
"""

import warp as wp

from .. import WIDTH
from ..algebra import Symmetric, Vec3, add, inner, length3, mul, pick, sub, vector_in_lane, vector_with_lane, zero3
from ..contact_cost import contact_velocity
from ..data import Table, Touch, Workspace
from ..lanes import Real, any_less, at_least, if_less, if_positive, in_lane, is_less, larger, magnitude, real, smaller
from ..scales import is_scalable, scale_of
from ..spatial import motion_at
from ..tables import BodyPair, Model, Pair
from .gjk import Solid, find_separation, rounding
from .shapes import axes_of, solid_of

MAX_ADVANCES = 8
HARDENING = 25.0  # of the weight: the default contact leaves 5% of a speed, and this 0.2%


@wp.struct
class Sizes:
    """What the scales of a pair's two shapes change."""

    first: Real
    second: Real
    deepest: Real


@wp.func
def sizes_of(model: Model, table: Table, pair: Pair) -> Sizes:
    first = model.shapes[pair.first]
    second = model.shapes[pair.second]
    sizes = Sizes(scale_of(model, table, first.body), scale_of(model, table, second.body), real(pair.deepest))
    if pair.deepest > 0.0 and (is_scalable(model, first.body) or is_scalable(model, second.body)):
        thickness = sizes.first * first.thickness + sizes.second * second.thickness
        sizes.deepest = thickness / (first.thickness + second.thickness) * pair.deepest
    return sizes


@wp.func
def fastest_approach(model: Model, table: Table, work: Workspace, both: BodyPair) -> Real:
    """No two points of the two bodies have a greater relative speed."""
    first = both.first
    second = both.second
    a = work.frame[first].velocity
    b = work.frame[second].velocity
    first_reach = scale_of(model, table, first) * (wp.length(both.first_bound.pos) + both.first_bound.reach)
    second_reach = scale_of(model, table, second) * (wp.length(both.second_bound.pos) + both.second_bound.reach)
    turning = size_bound(a.angular) * first_reach + size_bound(b.angular) * second_reach
    return size_bound(a.linear - b.linear) + turning


@wp.func
def size_bound(v: Vec3) -> Real:
    return magnitude(v.x) + magnitude(v.y) + magnitude(v.z)


@wp.func
def approach_of(model: Model, work: Workspace, pair: Pair, sizes: Sizes) -> tuple[Vec3, Vec3, Vec3]:
    """Both centres, from the first body's origin; and the first's move against the second, at the smaller's centre."""
    first = model.shapes[pair.first]
    second = model.shapes[pair.second]
    body = first.body
    other = second.body
    centre = work.frame[body].rotation * first.pos * sizes.first
    apart = work.origin[other] - work.origin[body]
    other_centre = apart + work.frame[other].rotation * second.pos * sizes.second
    point = pick(sizes.second * second.reach, sizes.first * first.reach, other_centre, centre)
    velocity = motion_at(work.frame[body].velocity, point).linear
    return centre, other_centre, (velocity - motion_at(work.frame[other].velocity, point - apart).linear) * model.dt


@wp.func
def shift_to_impact(model: Model, work: Workspace, pair: Pair, sizes: Sizes, travel: Real) -> Vec3:
    """How far the first shape would move against the second until they overlap. Zero unless the impact is hard."""
    centre, other_centre, move = approach_of(model, work, pair, sizes)
    move = move * smaller(real(1.0), travel / at_least(length3(move), 1e-30))  # no farther than the bounds looked
    distance = length3(move)
    shift = zero3()
    if not any_less(sizes.deepest, distance):
        return shift
    first = model.shapes[pair.first]
    second = model.shapes[pair.second]
    body = first.body
    other = second.body
    axes = axes_of(first, work.frame[body].rotation)
    other_axes = axes_of(second, work.frame[other].rotation)
    for lane in range(WIDTH):
        deepest = in_lane(sizes.deepest, lane)
        if in_lane(distance, lane) > deepest:
            own = solid_of(first, wp.vec3(0.0), axes, sizes.first, lane)
            met = solid_of(second, vector_in_lane(other_centre - centre, lane), other_axes, sizes.second, lane)
            share = time_of_impact(model.vertices, own, met, vector_in_lane(move, lane), pair.margin, deepest)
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
def guarded_touch(
    model: Model, work: Workspace, pair: Pair, sizes: Sizes, found: Touch, shift: Vec3
) -> tuple[Touch, Real]:
    """Takes a touch that was found at `shift`. Returns where it acts, and how far it may close in this step.

    Held at a corner, a very fast shape would spin, and its centre fly on. So such a one is held in line with that.
    """
    first = model.shapes[pair.first]
    second = model.shapes[pair.second]
    centre, other_centre, move = approach_of(model, work, pair, sizes)
    gap = found.gap - inner(found.normal, shift)
    reach = sizes.first * first.reach
    other_reach = sizes.second * second.reach
    arm = pick(other_reach, reach, other_centre, centre) - found.point
    along = inner(found.normal, arm)
    own_spare = along + gap - sizes.first * first.thickness
    spare = if_less(other_reach, reach, -along - sizes.second * second.thickness, own_spare)
    flies_on = is_less(spare + 1.5 * sizes.deepest, -inner(found.normal, move))
    point = found.point + (arm - found.normal * inner(found.normal, arm)) * flies_on
    if first.moves == 0:
        point = point + found.normal * inner(found.normal, shift)
    return Touch(point, found.normal, found.gap), if_positive(flies_on, spare, gap) + sizes.deepest


@wp.func
def backstop(model: Model, work: Workspace, slot: int, room: Real, shift: Vec3) -> None:
    """Hardens a contact that would close by more than `room`. One found at a `shift` must not push before that."""
    zero = real(0.0)
    contact = work.contacts[slot]
    is_early = is_less(zero, inner(shift, shift))
    gap = contact.hessian.diagonal.x + magnitude(inner(contact.normal, shift))
    work.contacts[slot].hessian = Symmetric(Vec3(gap, zero, zero), zero3())
    speed = inner(contact_velocity(work, contact), contact.normal)
    needed = (at_least(room, 0.0) / model.dt + speed) / -model.dt
    shortfall = needed + inner(contact.error, contact.normal)
    is_hard = is_less(zero, contact.weight) * larger(is_early, is_less(zero, needed) * is_less(zero, shortfall))
    work.contacts[slot].error = contact.error - contact.normal * if_positive(is_hard, shortfall, zero)
    scale = if_positive(is_hard, real(HARDENING), real(1.0))
    work.contacts[slot].weight = contact.weight * scale
    work.contacts[slot].sliding_weight = contact.sliding_weight * scale
