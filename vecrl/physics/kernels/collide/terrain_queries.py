"""The faces of a terrain near a point, and whether the point is inside. Lengths are in the grid's cells."""

import warp as wp

from ..lanes import called_func
from ..tables import Face, Terrain
from .terrain_filters import RUN, faces_over, lowest_bit

FLUSH = 1e-4  # m: surfaces this close count as one
MAX_LAYERS = 8  # of solids that lie on each other
UNEVEN = -1e30


@wp.struct
class Hit:
    normal: wp.vec3  # zero if there is none
    distance: float  # negative inside


@wp.struct
class Cells:
    first: wp.vec2i
    last: wp.vec2i


@wp.func
def in_cells(terrain: Terrain, point: wp.vec3) -> wp.vec3:
    return (point - terrain.origin) * terrain.scale


@wp.func
def cell_along(x: float, count: int) -> int:
    """Always within the grid, whose outermost cells are empty: also for NaN."""
    if x >= float(count):
        return count - 1
    if x > 0.0:
        return int(x)
    return 0


@wp.func
def cells_around(terrain: Terrain, point: wp.vec3, reach_x: float, reach_y: float) -> Cells:
    first = wp.vec2i(cell_along(point[0] - reach_x, terrain.size[0]), cell_along(point[1] - reach_y, terrain.size[1]))
    last = wp.vec2i(cell_along(point[0] + reach_x, terrain.size[0]), cell_along(point[1] + reach_y, terrain.size[1]))
    return Cells(first, last)


@wp.func
def entries_in_row(terrain: Terrain, cells: Cells, i: int) -> tuple[int, int]:
    """The cells of one row are neighbours in the list of faces."""
    row = i * terrain.size[1]
    return terrain.face_starts[row + cells.first[1]], terrain.face_starts[row + cells.last[1] + 1]


@wp.func
def cell_under(terrain: Terrain, point: wp.vec3) -> int:
    return cell_along(point[0], terrain.size[0]) * terrain.size[1] + cell_along(point[1], terrain.size[1])


@wp.func
def level_of(terrain: Terrain, cell: int) -> float:
    """The height of a cell that is known to be one level surface, or else `UNEVEN`."""
    if terrain.levels.shape[0] == 0:
        return UNEVEN
    return terrain.levels[cell]


@wp.func
def face_of(terrain: Terrain, entry: int, point: wp.vec3) -> Face:
    """With `point` as its origin."""
    index = terrain.face_ids[entry]
    face = terrain.faces[index]
    return Face(face.a - point, face.b - point, face.c - point, face.normal)


@wp.func
def side_of_edge(start: wp.vec3, end: wp.vec3) -> tuple[float, float]:
    """Twice the area between an edge and the origin, seen from above, and its sign.

    An origin that is on the edge counts as a hair further along x, and then y. The triangle across the edge gets
    exactly the opposite answer, so a point is over one of the two and never both.
    """
    area = start[0] * end[1] - start[1] * end[0]
    if area != 0.0:
        return area, wp.sign(area)
    if start[1] != end[1]:
        return area, wp.sign(start[1] - end[1])
    return area, wp.sign(end[0] - start[0])


@wp.func
def crossing(face: Face) -> tuple[int, float]:
    """Whether the z axis leaves the solid through this face (1), enters it (-1) or misses (0), and at what height."""
    at_a, side_a = side_of_edge(face.b, face.c)
    at_b, side_b = side_of_edge(face.c, face.a)
    at_c, side_c = side_of_edge(face.a, face.b)
    whole = at_a + at_b + at_c
    if side_a != side_b or side_a != side_c or whole == 0.0:
        return 0, 0.0
    return int(side_a), face.a[2] + (at_b * (face.b[2] - face.a[2]) + at_c * (face.c[2] - face.a[2])) / whole


@called_func
def depth_inside(terrain: Terrain, point: wp.vec3) -> float:
    """How far straight up it is to the open air. A point is inside if more faces above it face up than down."""
    cell = cell_under(terrain, point)
    risen = float(0.0)
    if point[2] < terrain.tops[cell] and point[2] >= terrain.bottom:
        if level_of(terrain, cell) > UNEVEN:
            return terrain.tops[cell] - point[2]
        floor = float(0.0)
        for _ in range(MAX_LAYERS):
            layers = int(0)
            crossings = int(0)
            next_top = float(1e30)
            end = terrain.face_starts[cell + 1]
            for run in range(terrain.face_starts[cell], end, RUN):
                over = faces_over(terrain, run, end, point)
                while over != 0:
                    way, height = crossing(face_of(terrain, run + lowest_bit(over), point))
                    over = over & (over - 1)
                    if way != 0 and height > floor:
                        layers += way
                        crossings += 1
                        if way > 0:
                            next_top = wp.min(next_top, height)
            if layers > 0:
                risen = next_top
                floor = risen + FLUSH * terrain.scale
            if layers <= 0 or crossings == 1:
                break
    return risen


@wp.func
def no_hit() -> Hit:
    """Everything rises above it."""
    return Hit(wp.vec3(0.0), 1e30)


@wp.func
def is_hit(hit: Hit) -> bool:
    return wp.length_sq(hit.normal) > 0.0
