"""A shape against a plane."""

import warp as wp

from vecrl.physics.records import FIRST_SAMPLE, FLAT_TOUCHES, HULL, HULLS

from ..algebra import Vec3, add, inner, length3, mul, splat, sub, transposed
from ..data import Table, Touch, Workspace
from ..lanes import any_less, compiled_with, real
from ..scales import arm_to, scale_of
from ..tables import Model, Pair
from .samples import reduce_samples
from .shapes import axes_of, find_lowest_points


@wp.func
def collide_plane(model: Model, table: Table, work: Workspace, pair: Pair) -> int:
    shape = model.shapes[pair.first]
    plane = model.shapes[pair.second]
    body = shape.body
    up = splat(plane.axes[2])
    centre = arm_to(model, table, work, body, shape.pos)
    scale = scale_of(model, table, body)
    height = inner(work.origin[body] - splat(plane.pos), up) + inner(centre, up)
    if not any_less(height, scale * shape.reach + pair.margin):
        return 0

    axes = axes_of(shape, work.frame[body].rotation)
    if compiled_with(HULLS) and shape.kind == HULL:
        local_up = transposed(axes) * up * scale
        if shape.is_ellipsoid != 0:
            radii = shape.size
            stretched = Vec3(local_up.x * radii[0], local_up.y * radii[1], local_up.z * radii[2])
            depth = length3(stretched)
            lowest = Vec3(stretched.x * radii[0], stretched.y * radii[1], stretched.z * radii[2]) * (-1.0 / depth)
            work.touches[0] = Touch(centre + axes * lowest * scale, up, height - depth)
            return 1
        end = int(FIRST_SAMPLE)
        for index in range(shape.first_vertex, shape.end_vertex):
            gap = height + inner(local_up, splat(model.vertices[index]))
            if any_less(gap, real(pair.margin)):
                work.touches[end] = Touch(centre + axes * model.vertices[index] * scale, up, gap)
                end += 1
        return reduce_samples(work, end, axes, shape.reach, pair.margin, FLAT_TOUCHES, 0)
    count = find_lowest_points(shape, axes, up, work, 0)
    for index in range(count):
        offset = work.touches[index].point * scale
        work.touches[index] = Touch(centre + offset, up, height + inner(offset, up))
    return count
