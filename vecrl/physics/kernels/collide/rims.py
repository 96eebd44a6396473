"""A cylinder's rims against a terrain, for one lane. Which of their points are lowest depends on the face."""

import warp as wp

from ..data import Workspace
from ..tables import Terrain
from .gjk import Solid
from .samples import LaneSamples, add_sample
from .shapes import SIN_120
from .terrain_filters import RUN, faces_meeting, lowest_bit
from .terrain_queries import cells_around, depth_inside, entries_in_row, face_of, is_hit, no_hit
from .terrain_surface import surface_at


@wp.func
def sample_rims(
    terrain: Terrain, work: Workspace, solid: Solid, centre: wp.vec3, box: wp.vec3, margin: float, before: LaneSamples
) -> LaneSamples:
    """`centre` and the half extents `box` are in cells."""
    samples = wp.copy(before)
    last = wp.vec3(0.0)
    before_last = wp.vec3(0.0)
    cells = cells_around(terrain, centre, box[0], box[1])
    buried = depth_inside(terrain, centre) > 0.0
    for i in range(cells.first[0], cells.last[0] + 1):
        first_entry, end_entry = entries_in_row(terrain, cells, i)
        for run in range(first_entry, end_entry, RUN):
            near = faces_meeting(terrain, run, end_entry, centre, box)
            left = wp.where(buried, (1 << wp.min(end_entry - run, RUN)) - 1, near)
            while left != 0:
                bit = lowest_bit(left)
                left = left & (left - 1)
                normal = face_of(terrain, run + bit, centre).normal
                is_known = wp.min(wp.length_sq(normal - last), wp.length_sq(normal - before_last)) == 0.0
                if is_known or ((near >> bit) & 1 == 0 and samples.count > 0):
                    continue
                before_last = last
                last = normal
                samples = sample_lowest_points(terrain, work, solid, centre, normal, margin, samples)
    return samples


@wp.func
def sample_lowest_points(
    terrain: Terrain, work: Workspace, solid: Solid, centre: wp.vec3, up: wp.vec3, margin: float, before: LaneSamples
) -> LaneSamples:
    """The four of `find_lowest_points`."""
    samples = wp.copy(before)
    axis = solid.z * wp.sign(-wp.dot(solid.z, up))
    down = wp.cross(axis, wp.cross(axis, up))
    rim = wp.where(wp.length(down) > 1e-10, wp.normalize(down), solid.x) * solid.size[0]
    cap = axis * solid.size[2]
    for index in range(4):
        offset = rim + cap * float(1 - 2 * index)
        if index >= 2:
            offset = cap - rim * 0.5 + wp.cross(rim, axis) * (SIN_120 * float(5 - 2 * index))
        at = centre + offset * terrain.scale
        hit = surface_at(terrain, at, depth_inside(terrain, at), margin * terrain.scale, no_hit(), no_hit())
        if is_hit(hit):
            samples = add_sample(work, solid, samples, solid.pos + offset, hit.normal, hit.distance / terrain.scale)
    return samples
