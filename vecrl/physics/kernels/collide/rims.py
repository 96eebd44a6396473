"""A cylinder's rims against a terrain, for one lane. Which of their points are lowest depends on the face."""

import warp as wp

from ..data import Workspace
from ..tables import Terrain
from .gjk import Solid
from .samples import LaneSamples, add_sample
from .shapes import SIN_120
from .terrain_queries import cells_around, depth_inside, entries_in_row, face_of, is_hit, meets_box, no_hit
from .terrain_surface import surface_at


@wp.func
def sample_rims(
    terrain: Terrain, work: Workspace, solid: Solid, centre: wp.vec3, box: wp.vec3, margin: float, before: LaneSamples
) -> LaneSamples:
    """`centre` and the half extents `box` are in cells."""
    samples = wp.copy(before)
    last = wp.vec3(0.0)
    cells = cells_around(terrain, centre, box[0], box[1])
    buried = depth_inside(terrain, centre) > 0.0
    for i in range(cells.first[0], cells.last[0] + 1):
        first_entry, end_entry = entries_in_row(terrain, cells, i)
        for entry in range(first_entry, end_entry):
            face = face_of(terrain, entry, centre)
            if face.normal == last or not (meets_box(face, box) or (buried and samples.count == 0)):
                continue
            last = face.normal
            for index in range(4):
                offset = lowest_point(solid, face.normal, index)
                at = centre + offset * terrain.scale
                hit = surface_at(terrain, at, depth_inside(terrain, at), margin * terrain.scale, no_hit(), no_hit())
                if is_hit(hit):
                    samples = add_sample(
                        work, solid, samples, solid.pos + offset, hit.normal, hit.distance / terrain.scale
                    )
    return samples


@wp.func
def lowest_point(solid: Solid, up: wp.vec3, index: int) -> wp.vec3:
    """One of the four of `find_lowest_points`."""
    axis = solid.z * wp.sign(-wp.dot(solid.z, up))
    down = wp.cross(axis, wp.cross(axis, up))
    rim = wp.where(wp.length(down) > 1e-10, wp.normalize(down), solid.x) * solid.size[0]
    cap = axis * solid.size[2]
    if index < 2:
        return rim + cap * float(1 - 2 * index)
    return cap - rim * 0.5 + wp.cross(rim, axis) * (SIN_120 * float(5 - 2 * index))
