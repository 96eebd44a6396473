"""Marches a ray over the physics' own grid of triangles, and skips each block of cells that lies wholly below it."""

import warp as wp

from vecrl.rays.shapes import FAR, Hit, overlap, through_slab

GROUND, NOTHING = -1, -2
SLACK = 2e-4  # cells by which a triangle grows, so that no ray slips between two


@wp.struct
class Grid:
    """Lengths are in cells."""

    levels: int  # zero for no terrain
    origin: wp.vec3
    scale: float
    size: wp.vec2i
    faces: wp.array[wp.vec3]  # three corners and a normal for each
    face_starts: wp.array[int]
    face_ids: wp.array[int]
    tops: wp.array[float]  # of each block of 2^level by 2^level cells
    level_starts: wp.array[wp.vec2i]  # the first top, and the number in a row


@wp.func
def distance_to_face(grid: Grid, face: int, start: wp.vec3, direction: wp.vec3) -> float:
    """After Moller and Trumbore (1997)."""
    corner = grid.faces[4 * face]
    first = grid.faces[4 * face + 1] - corner
    second = grid.faces[4 * face + 2] - corner
    across = wp.cross(direction, second)
    volume = wp.dot(first, across)
    if wp.abs(volume) < 1e-12:
        return FAR
    offset = (start - corner) / volume
    other = wp.cross(offset, first)
    u = wp.dot(offset, across)
    v = wp.dot(direction, other)
    slack = 1e-6 + SLACK / wp.max(wp.max(wp.abs(first)), wp.max(wp.abs(second)))
    return wp.where(u >= -slack and v >= -slack and u + v <= 1.0 + slack, wp.dot(second, other), FAR)


@wp.func
def leaves_at(start: float, direction: float, low: int, width: int) -> float:
    if wp.abs(direction) < 1e-12:
        return FAR
    return (float(wp.where(direction > 0.0, low + width, low)) - start) / direction


@wp.func
def cell_within(place: float, direction: float, cell: int, low: int, width: int) -> int:
    """Never one behind `cell`, whatever the rounding, so that the march ends."""
    found = int(wp.floor(wp.clamp(place, float(low), float(low + width - 1))))
    return wp.where(direction > 0.0, wp.max(found, cell), wp.min(found, cell))


@wp.func
def meet_terrain(grid: Grid, origin: wp.vec3, unit: wp.vec3, nearest: Hit) -> Hit:
    hit = nearest
    start = (origin - grid.origin) * grid.scale
    direction = unit * grid.scale  # so that distances stay in metres
    level = grid.levels - 1
    span = through_slab(start[2], direction[2], -FAR, grid.tops[grid.level_starts[level][0]])
    span = overlap(span, through_slab(start[0], direction[0], 0.0, float(grid.size[0])))
    span = overlap(span, through_slab(start[1], direction[1], 0.0, float(grid.size[1])))
    t = wp.max(span[0], 0.0)
    if not t <= wp.min(span[1], hit.distance):  # a ray of NaN ends here too
        return hit
    i = wp.clamp(int(start[0] + t * direction[0]), 0, grid.size[0] - 1)
    j = wp.clamp(int(start[1] + t * direction[1]), 0, grid.size[1] - 1)
    level = wp.min(level, 4)
    while t <= wp.min(span[1], hit.distance) and i >= 0 and j >= 0 and i < grid.size[0] and j < grid.size[1]:
        width = 1 << level
        low_i = i & -width
        low_j = j & -width
        by_x = leaves_at(start[0], direction[0], low_i, width)
        by_y = leaves_at(start[1], direction[1], low_j, width)
        leaves = wp.min(wp.min(by_x, by_y), span[1])
        starts = grid.level_starts[level]
        top = grid.tops[starts[0] + (i >> level) * starts[1] + (j >> level)]
        is_clear = start[2] + direction[2] * wp.where(direction[2] < 0.0, leaves, t) > top
        if not is_clear and level > 0:
            if direction[2] < 0.0:
                t = wp.max(t, (top - start[2]) / direction[2])
            i = cell_within(start[0] + t * direction[0], direction[0], i, low_i, width)
            j = cell_within(start[1] + t * direction[1], direction[1], j, low_j, width)
            level -= 1
            continue
        if not is_clear:
            cell = i * grid.size[1] + j
            for entry in range(grid.face_starts[cell], grid.face_starts[cell + 1]):
                face = grid.face_ids[entry]
                distance = t + distance_to_face(grid, face, start + t * direction, direction)
                if distance >= 0.0 and distance < hit.distance:
                    hit = Hit(distance, grid.faces[4 * face + 3], GROUND)
        if leaves >= span[1]:
            return hit
        t = wp.max(t, leaves)
        if by_x < by_y:
            i = wp.where(direction[0] > 0.0, low_i + width, low_i - 1)
            j = cell_within(start[1] + t * direction[1], direction[1], j, low_j, width)
        else:
            i = cell_within(start[0] + t * direction[0], direction[0], i, low_i, width)
            j = wp.where(direction[1] > 0.0, low_j + width, low_j - 1)
        if is_clear and ((i ^ low_i) | (j ^ low_j)) >= 2 * width:  # it has left the block above too
            level = wp.min(level + 1, grid.levels - 1)
    return hit
