"""Reduces any number of sampled touches to a few.

A lane with few enough keeps them as they are. In one with more, choosing some would jump from sample to sample as a
body rocks, and keep it rocking. So for each direction in which they push it gets four means, one over each quadrant,
which are weighted towards the deep and the outer samples and move smoothly.
"""

import warp as wp

from vecrl.physics.records import FIRST_SAMPLE, LANE_SAMPLES

from .. import WIDTH
from ..algebra import (
    Mat3,
    Vec3,
    across,
    add,
    cross3,
    inner,
    mul,
    pick,
    sub,
    unit_or,
    vector_in_lane,
    zero3,
)
from ..data import Touch, Workspace
from ..lanes import Real, any_less, at_least, if_less, if_positive, is_less, magnitude, real, smaller
from .gjk import Solid

FAR = 1e9  # the gap of a lane that has no such touch
SAME_DIRECTION = 0.85  # a cosine
SHARED = 1e-4  # of the shape's size: how far each quadrant reaches into the others


@wp.struct
class LaneSamples:
    """Those that one lane has found so far."""

    lane: int
    first: int
    count: int
    end: int  # of all lanes' samples


@wp.func
def no_touch() -> Touch:
    return Touch(zero3(), zero3(), real(FAR))


@wp.func
def pick_touch(a: Real, b: Real, yes: Touch, no: Touch) -> Touch:
    return Touch(pick(a, b, yes.point, no.point), pick(a, b, yes.normal, no.normal), if_less(a, b, yes.gap, no.gap))


# `with_lane` would load and store all the other lanes too.
@wp.func_native(f"""
float* numbers = (float*)wp::address(touches, slot) + lane;
for (int axis = 0; axis < 3; ++axis) {{
    numbers[{WIDTH} * axis] = point.c[axis];
    numbers[{WIDTH} * (3 + axis)] = normal.c[axis];
}}
numbers[{WIDTH} * 6] = gap;
""")
def _write_lane(
    touches: wp.array[Touch], slot: int, lane: int, point: wp.vec3, normal: wp.vec3, gap: float
) -> None: ...


@wp.func
def put_touch(work: Workspace, slot: int, end: int, lane: int, point: wp.vec3, normal: wp.vec3, gap: float) -> int:
    """Writes one lane of a slot, which is at most one past those before `end`. Returns the new end."""
    if slot == end:
        work.touches[slot] = no_touch()
    _write_lane(work.touches, slot, lane, point, normal, gap)
    return wp.max(end, slot + 1)


@wp.func
def add_sample(
    work: Workspace, solid: Solid, samples: LaneSamples, point: wp.vec3, normal: wp.vec3, gap: float
) -> LaneSamples:
    """Leaves out a point that is listed. In a full list, a point may oust its neighbour if that is further in."""
    neighbour = int(samples.first)
    least = float(1e30)
    for index in range(samples.first, samples.first + samples.count):
        distance = wp.length(vector_in_lane(work.touches[index].point, samples.lane) - point)
        if distance < least:
            least = distance
            neighbour = index
    slot = samples.first + samples.count
    if least < 0.02 * solid.reach:
        return samples
    if samples.count == LANE_SAMPLES:
        if wp.length(vector_in_lane(work.touches[neighbour].point, samples.lane) - solid.pos) > wp.length(
            point - solid.pos
        ):
            return samples
        slot = neighbour
    end = put_touch(work, slot, samples.end, samples.lane, point, normal, gap)
    return LaneSamples(samples.lane, samples.first, wp.min(samples.count + 1, LANE_SAMPLES), end)


@wp.func
def pack_samples(work: Workspace, end: int, margin: float, most: int) -> int:
    """Moves each lane's first `most` samples that touch to the start of the list. Returns the slots that they fill."""
    filled = int(0)
    rank = real(0.0)
    for index in range(FIRST_SAMPLE, end):
        kept = is_less(work.touches[index].gap, real(margin))
        if filled < most and any_less(real(float(filled)), rank + kept):
            work.touches[filled] = no_touch()
            filled += 1
        for place in range(filled):
            miss = magnitude(rank - float(place))
            work.touches[place] = pick_touch(miss, 0.5 * kept, work.touches[index], work.touches[place])
        rank = rank + kept
    return filled


@wp.func
def reduce_samples(work: Workspace, end: int, axes: Mat3, size: float, margin: float, most: int, slot: int) -> int:
    """Takes the samples before `end`, and puts at most `most` touches at `slot` on. Returns the slot after the last."""
    count = real(0.0)
    for index in range(FIRST_SAMPLE, end):
        count = count + is_less(work.touches[index].gap, real(margin))
    crowded = is_less(real(float(most)), count)
    filled = int(slot)
    while any_less(real(float(filled - slot)), count * (1.0 - crowded)):
        work.touches[filled] = no_touch()
        filled += 1

    rank = real(0.0)
    for index in range(FIRST_SAMPLE, end):
        kept = is_less(work.touches[index].gap, real(margin)) * (1.0 - crowded)
        for place in range(slot, wp.min(filled, slot + index - FIRST_SAMPLE + 1)):
            miss = magnitude(rank - float(place - slot))
            work.touches[place] = pick_touch(miss, 0.5 * kept, work.touches[index], work.touches[place])
        rank = rank + kept
        work.touches[index].gap = if_positive(crowded, work.touches[index].gap, real(FAR))

    for first in range(slot, slot + most, 4):
        deepest = real(FAR)
        normal = axes.z * 1.0
        for index in range(FIRST_SAMPLE, end):
            normal = pick(work.touches[index].gap, deepest, work.touches[index].normal, normal)
            deepest = smaller(deepest, work.touches[index].gap)
        if not any_less(deepest, real(margin)):
            break
        for place in range(filled, first + 4):
            work.touches[place] = no_touch()
        filled = wp.max(filled, first + 4)
        average_along(work, end, normal, across(normal, axes.x, axes.y), size, margin, first)
    return filled


@wp.func
def average_along(
    work: Workspace, end: int, normal: Vec3, tangent: Vec3, size: float, margin: float, slot: int
) -> None:
    """Uses up the samples that push along `normal`, and fills four slots in the lanes that have any."""
    total = real(0.0)
    centre = zero3()
    for index in range(FIRST_SAMPLE, end):
        depth = depth_along(work.touches[index], normal, margin)
        total = total + depth
        centre = centre + work.touches[index].point * depth
    centre = centre * (1.0 / at_least(total, 1e-30))
    u = tangent * (1.0 / size)
    for quadrant in range(slot, slot + 4):
        w = cross3(normal, u)
        mean = quadrant_mean(work, end, normal, margin, centre, u, w)
        work.touches[quadrant] = pick_touch(real(0.0), total, mean, work.touches[quadrant])
        u = w
    for index in range(FIRST_SAMPLE, end):
        used = depth_along(work.touches[index], normal, margin)
        work.touches[index].gap = if_positive(used, real(FAR), work.touches[index].gap)


@wp.func
def depth_along(sample: Touch, normal: Vec3, margin: float) -> Real:
    """Zero for a sample that does not touch, or that pushes another way."""
    return if_less(real(SAME_DIRECTION), inner(sample.normal, normal), at_least(margin - sample.gap, 0.0), real(0.0))


@wp.func
def quadrant_mean(work: Workspace, end: int, normal: Vec3, margin: float, centre: Vec3, u: Vec3, w: Vec3) -> Touch:
    total = real(0.0)
    point = zero3()
    pushes = zero3()
    gap = real(0.0)
    for index in range(FIRST_SAMPLE, end):
        sample = work.touches[index]
        arm = sample.point - centre
        share = (at_least(inner(arm, u), 0.0) + SHARED) * (at_least(inner(arm, w), 0.0) + SHARED)
        weight = depth_along(sample, normal, margin) * share
        total = total + weight
        point = point + sample.point * weight
        pushes = pushes + sample.normal * weight
        gap = gap + sample.gap * weight
    scale = 1.0 / at_least(total, 1e-30)
    return Touch(point * scale, unit_or(pushes * scale, normal), if_less(real(1e-30), total, gap * scale, real(FAR)))
