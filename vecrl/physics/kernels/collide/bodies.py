"""Shapes against each other: ever tighter bounds over all lanes, then a closed form or a search in each lane."""

import warp as wp

from vecrl.physics.records import BOX, BOX_TOUCHES, CAPSULE, FIRST_SAMPLE, FLAT_TOUCHES, HULL, MECHANISMS, SPHERE

from .. import WIDTH
from ..algebra import Mat3, Vec3, add, cross3, inner, mul, pick, splat, sub, unit_or, vector_in_lane, zero3
from ..data import Table, Workspace
from ..lanes import Real, any_less, compiled_with, in_lane, inlined_func, larger, real, sign_of
from ..scales import arm_to, scale_of
from ..tables import Bound, Model, Pair, Tree
from .boxes import Box, sample_boxes
from .contacts import Tally, add_touch
from .impacts import Sizes, backstop, fastest_approach, guarded_touch, shift_to_impact, sizes_of
from .manifold import corner_at, find_manifold
from .rounded import Segment, collide_capsules, collide_sphere, nearest_on_segments
from .samples import pack_samples, put_touch, reduce_samples
from .shapes import axes_of, extent, solid_of

DIRECTIONS = 16


@inlined_func
def collide_bodies(model: Model, tree: Tree, table: Table, work: Workspace, before: Tally) -> Tally:
    tally = Tally(before.slots, before.touching)
    for index in range(tree.first_body_pair, tree.end_body_pair):
        both = model.body_pairs[index]
        travel = real(0.0)
        if both.sweeps != 0:
            travel = fastest_approach(model, table, work, both) * model.dt
        margin = travel + both.margin
        if are_near(model, table, work, both.first, both.first_bound, both.second, both.second_bound, margin):
            for pair_index in range(both.first_pair, both.end_pair):
                pair = model.pairs[pair_index]
                first = model.shapes[pair.first]
                second = model.shapes[pair.second]
                if are_near(model, table, work, first.body, first.bound, second.body, second.bound, margin):
                    tally = add_pair(model, table, work, pair, travel, tally)
    return tally


@inlined_func
def add_pair(model: Model, table: Table, work: Workspace, pair: Pair, travel: Real, before: Tally) -> Tally:
    """No two points of its shapes come nearer by more than `travel` in this step; or that is zero."""
    tally = Tally(before.slots, before.touching)
    sizes = sizes_of(model, table, pair)
    shift = zero3()
    if any_less(sizes.deepest, travel):
        shift = shift_to_impact(model, work, pair, sizes, travel)
    for index in range(collide_shapes(model, table, work, pair, sizes, shift)):
        touch = work.touches[index]
        if any_less(touch.gap, real(pair.margin)):
            room = real(0.0)
            if pair.deepest > 0.0:
                touch, room = guarded_touch(model, work, pair, sizes, touch, shift)
            slot = tally.slots
            tally = add_touch(model, table, work, pair, touch, tally)
            if pair.deepest > 0.0 and tally.slots > slot:
                backstop(model, work, slot, room, shift)
    return tally


@wp.func
def segment_of(model: Model, table: Table, work: Workspace, body: int, bound: Bound, origin: int) -> Segment:
    """From the origin of another body, or of the same."""
    centre = work.origin[body] - work.origin[origin] + arm_to(model, table, work, body, bound.pos)
    return Segment(centre, arm_to(model, table, work, body, bound.half))


@wp.func
def are_near(
    model: Model,
    table: Table,
    work: Workspace,
    first: int,
    first_bound: Bound,
    second: int,
    second_bound: Bound,
    margin: Real,
) -> bool:
    a = segment_of(model, table, work, first, first_bound, first)
    b = segment_of(model, table, work, second, second_bound, first)
    first_scale = scale_of(model, table, first)
    second_scale = scale_of(model, table, second)
    reach = first_scale * first_bound.reach + second_scale * second_bound.reach + margin
    if not any_less(inner(a.centre - b.centre, a.centre - b.centre), reach * reach):
        return False
    on_a, on_b = nearest_on_segments(a, b, 1.0)
    radii = first_scale * first_bound.radius + second_scale * second_bound.radius + margin
    # Segments that count as parallel may still converge a little.
    radii = radii + 1e-3 * reach
    return any_less(inner(on_a - on_b, on_a - on_b), radii * radii)


@inlined_func
def collide_shapes(model: Model, table: Table, work: Workspace, pair: Pair, sizes: Sizes, shift: Vec3) -> int:
    """With the first shape moved by `shift`."""
    first = model.shapes[pair.first]
    second = model.shapes[pair.second]
    body = first.body
    other = second.body
    a = segment_of(model, table, work, body, first.bound, body)
    b = segment_of(model, table, work, other, second.bound, body)
    b.centre = b.centre - shift
    if second.kind <= CAPSULE:
        return collide_capsules(work, a, b, sizes.first * first.size[0], sizes.second * second.size[0])

    centre = arm_to(model, table, work, body, first.pos)
    other_centre = work.origin[other] - work.origin[body] + arm_to(model, table, work, other, second.pos) - shift
    other_axes = axes_of(second, work.frame[other].rotation)
    if first.kind == SPHERE and second.kind != HULL:
        return collide_sphere(work, centre, sizes.first * first.size[0], second, other_centre, other_axes, sizes.second)

    axes = axes_of(first, work.frame[body].rotation)
    if compiled_with(MECHANISMS) and first.kind == BOX and second.kind == BOX:
        own_box = Box(centre, axes, splat(first.size) * sizes.first)
        other_box = Box(other_centre, other_axes, splat(second.size) * sizes.second)
        corners = sample_boxes(work, own_box, other_box, pair.margin)
        return pack_samples(work, corners, pair.margin, BOX_TOUCHES)

    # The best of a few directions either proves a lane apart, or starts its search. For boxes it is the answer.
    on_a, on_b = nearest_on_segments(a, b, 1.0)
    guess = zero3()
    gap = real(-1e30)
    for index in range(DIRECTIONS):
        direction = direction_to_try(index, on_a - on_b, axes, other_axes)
        along = inner(direction, centre - other_centre)
        room = along * sign_of(along) - extent(first, axes, direction) * sizes.first
        room = room - extent(second, other_axes, direction) * sizes.second
        # A face wins a tie, and a tie within rounding.
        guess = pick(gap + 1e-6 * second.reach, room, direction * sign_of(along), guess)
        gap = larger(gap, room)
        if not any_less(gap, real(pair.margin)):
            return 0

    end = int(FIRST_SAMPLE)
    for lane in range(WIDTH):
        if in_lane(gap, lane) < pair.margin and in_lane(gap, lane) > -1e30:  # a lane of NaN kept its first gap
            own = solid_of(first, wp.vec3(0.0), axes, sizes.first, lane)
            met = solid_of(second, vector_in_lane(other_centre - centre, lane), other_axes, sizes.second, lane)
            found = find_manifold(model.vertices, work.corners, own, met, vector_in_lane(guess, lane), pair.margin)
            for index in range(found.count):
                point = vector_in_lane(centre, lane) + corner_at(work.corners, found.first + index)
                point_gap = work.corners[found.first + index][3]
                end = put_touch(work, FIRST_SAMPLE + index, end, lane, point, found.normal, point_gap)
    return reduce_samples(work, end, axes, first.reach, pair.margin, FLAT_TOUCHES, 0)


@wp.func
def direction_to_try(index: int, between: Vec3, axes: Mat3, other_axes: Mat3) -> Vec3:
    """Each shape's axes, the line between their bounds, and the normals of one edge of each."""
    if index < 3:
        return column(other_axes, index)
    if index == 3:
        return unit_or(between, axes.z)
    if index < 7:
        return column(axes, index - 4)
    return unit_or(cross3(column(axes, (index - 7) // 3), column(other_axes, (index - 7) % 3)), axes.z)


@wp.func
def column(axes: Mat3, index: int) -> Vec3:
    if index == 0:
        return axes.x
    if index == 1:
        return axes.y
    return axes.z
