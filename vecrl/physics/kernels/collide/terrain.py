"""A shape against a terrain: the shape's own points against its solid, and its ridges against the shape.

The points are those that meet a plane, so a flat terrain gives a plane's contacts.
"""

import warp as wp

from vecrl.physics.records import (
    BOX,
    CAPSULE,
    CYLINDER,
    FIRST_SAMPLE,
    HULL,
    SPHERE,
    TOUCHES_PER_POINT,
    UNEVEN_TOUCHES,
)

from .. import WIDTH
from ..algebra import Mat3, Vec3, add, mul, sub, vector_in_lane
from ..data import Table, Workspace
from ..lanes import Real, any_less, if_less, in_lane, inlined_func, real, with_lane
from ..scales import arm_to, is_scalable, scale_of
from ..tables import Model, Pair, Shape, Terrain
from .ridges import sample_ridges
from .rims import sample_rims
from .samples import FAR, LaneSamples, put_touch, reduce_samples
from .shapes import axes_of, extents_of, solid_of
from .terrain_balls import touch_ball
from .terrain_bounds import ceiling_near, may_touch
from .terrain_queries import depth_inside, in_cells, is_hit, no_hit
from .terrain_surface import surface_at


@wp.struct
class Placed:
    """A shape in the world."""

    origin: Vec3  # its body's
    centre: Vec3  # from there
    axes: Mat3
    scale: Real
    is_scalable: bool
    ceiling: Real  # no terrain near it is higher; far below in a lane that cannot touch


@inlined_func
def collide_terrain(model: Model, table: Table, work: Workspace, pair: Pair) -> int:
    shape = model.shapes[pair.first]
    body = shape.body
    origin = work.origin[body]
    centre = arm_to(model, table, work, body, shape.pos)
    scale = scale_of(model, table, body)
    reach = float(shape.reach)
    if is_scalable(model, body):
        reach = largest_lane(scale) * shape.reach
    ceiling = ceiling_near(model.terrains[0], origin + centre, reach + pair.margin) + pair.margin
    if not any_less(origin.z + centre.z - reach, ceiling):
        return 0
    axes = axes_of(shape, work.frame[body].rotation)
    extents = extents_of(shape, axes) * scale
    ceiling = if_less(origin.z + centre.z - extents.z, ceiling, ceiling, real(-FAR))
    if shape.kind != SPHERE:  # for a sphere, this would cost as much as it saves
        for lane in range(WIDTH):
            if in_lane(ceiling, lane) > -FAR:
                solid = solid_of(shape, vector_in_lane(centre, lane), axes, scale, lane)
                at = in_cells(model.terrains[0], vector_in_lane(origin + centre, lane))
                if not may_touch(
                    model.terrains[0], model.vertices, solid, at, vector_in_lane(extents, lane), pair.margin
                ):
                    ceiling = with_lane(ceiling, lane, -FAR)
    if not any_less(real(-FAR), ceiling):
        return 0

    corners = int(0)
    if shape.kind != CYLINDER:
        placed = Placed(origin, centre, axes, scale, is_scalable(model, body), ceiling)
        corners = collide_corners(model, work, shape, placed, pair.margin)
    if shape.kind == SPHERE:
        return corners

    first_free = wp.where(shape.kind == HULL, corners, FIRST_SAMPLE)
    end = int(first_free)
    for lane in range(WIDTH):
        if in_lane(ceiling, lane) > -FAR:
            solid = solid_of(shape, vector_in_lane(centre, lane), axes, scale, lane)
            at = in_cells(model.terrains[0], vector_in_lane(origin + centre, lane))
            box = (vector_in_lane(extents, lane) + wp.vec3(pair.margin)) * model.terrains[0].scale
            samples = LaneSamples(lane, first_free, 0, end)
            if shape.kind == CYLINDER:
                samples = sample_rims(model.terrains[0], work, solid, at, box, pair.margin, samples)
            end = sample_ridges(model.terrains[0], model.vertices, work, solid, at, box, pair.margin, samples).end
    touches = wp.where(shape.kind == HULL, 0, corners)
    return reduce_samples(work, end, axes, shape.reach, pair.margin, UNEVEN_TOUCHES, touches)


@wp.func
def largest_lane(x: Real) -> float:
    largest = float(0.0)
    for lane in range(WIDTH):
        largest = wp.max(largest, in_lane(x, lane))
    return largest


@wp.func
def collide_corners(model: Model, work: Workspace, shape: Shape, placed: Placed, margin: float) -> int:
    """A sphere's centre, a capsule's ends or a box's corners give touches, and a hull's vertices give samples."""
    end = wp.where(shape.kind == HULL, FIRST_SAMPLE, 0)
    corners = wp.where(shape.kind == HULL, shape.end_vertex - shape.first_vertex, 8)
    radius = 0.0
    most = 1
    if shape.kind <= CAPSULE:
        corners = wp.where(shape.kind == SPHERE, 1, 2)
        radius = shape.size[0]
        most = TOUCHES_PER_POINT
    for index in range(corners):
        corner = wp.vec3(0.0, 0.0, shape.size[2] * float(2 * (index & 1) - 1))
        if shape.kind == BOX:
            corner = wp.vec3(
                shape.size[0] * float((index & 2) - 1), shape.size[1] * float((index >> 2) * 2 - 1), corner[2]
            )
        elif shape.kind == HULL:
            corner = model.vertices[shape.first_vertex + index]
        point = placed.centre + placed.axes * corner * placed.scale
        end = probe(model.terrains[0], work, placed, point, placed.scale * radius, margin, most, end)
    return end


@wp.func
def probe(
    terrain: Terrain, work: Workspace, placed: Placed, point: Vec3, radii: Real, margin: float, most: int, slot: int
) -> int:
    """Puts the touches of a ball, which may be a mere point, at `slot` on. Returns the slot after the last."""
    world = placed.origin + point
    clearance = world.z - radii - placed.ceiling
    end = int(slot)
    if not any_less(clearance, real(0.0)):
        return end
    if most > 1 and not placed.is_scalable:
        shared = in_lane(radii, 0)
        end, served = touch_ball(
            terrain, work, world, point, shared, (shared + margin) * terrain.scale, clearance, slot
        )
        clearance = if_less(real(0.0), served, real(0.0), clearance)
        if not any_less(clearance, real(0.0)):
            return end
    # What is left are mere points, and balls that are buried, near very many faces, or of another size in each lane.
    for lane in range(WIDTH):
        if in_lane(clearance, lane) < 0.0:
            radius = in_lane(radii, lane)
            reach = (radius + margin) * terrain.scale
            at = in_cells(terrain, vector_in_lane(world, lane))
            depth = depth_inside(terrain, at)
            last = no_hit()
            before_last = no_hit()
            for index in range(wp.where(depth > 0.0, 1, most)):
                hit = surface_at(terrain, at, depth, reach, last, before_last)
                if not is_hit(hit):
                    break
                on_ball = vector_in_lane(point, lane) - hit.normal * radius
                end = put_touch(
                    work, slot + index, end, lane, on_ball, hit.normal, hit.distance / terrain.scale - radius
                )
                before_last = last
                last = hit
    return end
