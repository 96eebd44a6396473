"""A box against a box, in all lanes at once, by the separating-axis test.

Two edges meet in one point. A face meets the other box at every corner of its overlap with that box's nearest face,
so at up to eight points. Those are the points that MuJoCo finds.
"""

import warp as wp

from vecrl.physics.records import FIRST_SAMPLE

from ..algebra import Mat3, Vec3, add, cross3, inner, mul, pick, splat, sub, transposed, unit_or
from ..data import Touch, Workspace
from ..lanes import (
    Real,
    any_less,
    any_positive,
    at_least,
    if_less,
    if_positive,
    is_less,
    lane_sqrt,
    larger,
    magnitude,
    real,
    sign_of,
    smaller,
)
from .rounded import PARALLEL, Segment, nearest_on_segments
from .samples import FAR

TIE = 1e-6  # of the boxes' sizes
RIM = 1e-5  # a face counts as wider by this share, so that one of the same size lies within it
# Edges give way to a face whose normal is this near to theirs, unless they overlap less by this share.
SAME_NORMAL, CLEARLY_LESS = 0.99, 0.05


@wp.struct
class Box:
    centre: Vec3
    axes: Mat3
    size: Vec3


@wp.struct
class Parting:
    """A direction along which two boxes may be apart: which of its kind, and how far."""

    index: Real
    gap: Real


@wp.func
def magnitudes(v: Vec3) -> Vec3:
    return Vec3(magnitude(v.x), magnitude(v.y), magnitude(v.z))


@wp.func
def widest(best: Parting, gaps: Vec3, first: float, tie: Real) -> Parting:
    """Of `best` and three more directions. An earlier one wins a tie."""
    index = if_less(best.gap + tie, gaps.x, real(first), best.index)
    gap = larger(best.gap, gaps.x)
    index = if_less(gap + tie, gaps.y, real(first + 1.0), index)
    gap = larger(gap, gaps.y)
    return Parting(if_less(gap + tie, gaps.z, real(first + 2.0), index), larger(gap, gaps.z))


@wp.func
def edge_gap(room: Real, sine_squared: Real) -> Real:
    return if_less(real(PARALLEL), sine_squared, room / lane_sqrt(at_least(sine_squared, PARALLEL)), real(-FAR))


@wp.func
def edge_gaps(edge: Vec3, apart: Vec3, size: Vec3, other_reach: Vec3) -> Vec3:
    """Across one edge of the second box and each of the first's, in the first's frame.

    `other_reach` is the second's own along each of those cross products.
    """
    steep = magnitudes(edge)
    room = magnitudes(cross3(edge, apart)) - other_reach
    squares = Vec3(edge.x * edge.x, edge.y * edge.y, edge.z * edge.z)
    return Vec3(
        edge_gap(room.x - (steep.z * size.y + steep.y * size.z), squares.y + squares.z),
        edge_gap(room.y - (steep.x * size.z + steep.z * size.x), squares.z + squares.x),
        edge_gap(room.z - (steep.y * size.x + steep.x * size.y), squares.x + squares.y),
    )


@wp.func
def column_at(axes: Mat3, index: Real) -> Vec3:
    return pick(index, real(0.5), axes.x, pick(index, real(1.5), axes.y, axes.z))


@wp.func
def half_edges(box: Box) -> Mat3:
    return Mat3(box.axes.x * box.size.x, box.axes.y * box.size.y, box.axes.z * box.size.z)


@wp.func
def sample_boxes(work: Workspace, first: Box, second: Box, margin: float) -> int:
    """Lists the touches as samples, and returns their end."""
    apart = first.centre - second.centre
    tie = TIE * (first.size.x + first.size.y + first.size.z + second.size.x + second.size.y + second.size.z)
    own_apart = transposed(first.axes) * apart
    turned = transposed(first.axes) * second.axes
    steep = Mat3(magnitudes(turned.x), magnitudes(turned.y), magnitudes(turned.z))
    own_gaps = magnitudes(own_apart) - first.size - steep * second.size
    other_gaps = magnitudes(transposed(second.axes) * apart) - second.size - transposed(steep) * first.size
    # The first's three faces, and then the second's.
    faces = widest(widest(Parting(real(0.0), real(-FAR)), own_gaps, 0.0, tie), other_gaps, 3.0, tie)
    face = faces.index
    face_gap = faces.gap
    if not any_less(face_gap, real(margin)):
        return FIRST_SAMPLE

    # Three for each edge of the second.
    size = second.size
    across_x = edge_gaps(turned.x, own_apart, first.size, steep.z * size.y + steep.y * size.z)
    across_y = edge_gaps(turned.y, own_apart, first.size, steep.x * size.z + steep.z * size.x)
    across_z = edge_gaps(turned.z, own_apart, first.size, steep.y * size.x + steep.x * size.y)
    edges = widest(Parting(real(0.0), face_gap + tie), across_x, 0.0, real(0.0))
    edges = widest(widest(edges, across_y, 3.0, real(0.0)), across_z, 6.0, real(0.0))
    gap = edges.gap
    if not any_less(gap - tie, real(margin)):
        return FIRST_SAMPLE

    face_normal = pick(face, real(2.5), column_at(first.axes, face), column_at(second.axes, face - 3.0))
    face_normal = face_normal * sign_of(inner(face_normal, apart))
    other_index = is_less(real(2.5), edges.index) + is_less(real(5.5), edges.index)
    own_index = edges.index - 3.0 * other_index
    normal = unit_or(cross3(column_at(first.axes, own_index), column_at(second.axes, other_index)), face_normal)
    normal = normal * sign_of(inner(normal, apart))
    touches = is_less(gap - tie, real(margin)) * is_less(real(-FAR), face_gap)
    is_like_face = is_less(real(SAME_NORMAL), magnitude(inner(normal, face_normal)))
    on_edges = touches * is_less(face_gap + larger(tie, is_like_face * magnitude(face_gap) * CLEARLY_LESS), gap)
    end = int(FIRST_SAMPLE)
    if any_positive(on_edges):
        own_edge = column_at(half_edges(first), own_index)
        other_edge = column_at(half_edges(second), other_index)
        on_first, on_second = nearest_on_segments(
            edge_towards(first, own_edge, normal * -1.0), edge_towards(second, other_edge, normal), 1.0
        )
        between = inner(on_first - on_second, normal)
        point = (on_first + on_second + normal * between) * 0.5
        work.touches[end] = Touch(point, normal, if_positive(on_edges, between, real(FAR)))
        end += 1
    if any_positive(touches - on_edges):
        end = sample_faces(work, first, second, face, face_normal, touches - on_edges, margin, end)
    return end


@wp.func
def edge_towards(box: Box, half: Vec3, direction: Vec3) -> Segment:
    """Of the four edges along `half`, the one that lies farthest along `direction`."""
    own = transposed(box.axes) * direction
    corner = box.axes * Vec3(sign_of(own.x) * box.size.x, sign_of(own.y) * box.size.y, sign_of(own.z) * box.size.z)
    return Segment(box.centre + (corner - half * (inner(corner, half) / at_least(inner(half, half), 1e-30))), half)


@wp.func
def pick_columns(a: Real, b: Real, yes: Mat3, no: Mat3) -> Mat3:
    return Mat3(pick(a, b, yes.x, no.x), pick(a, b, yes.y, no.y), pick(a, b, yes.z, no.z))


@wp.func
def with_last(axes: Mat3, size: Vec3, index: Real) -> tuple[Mat3, Vec3]:
    """Cycles both, so that the one at `index` comes last."""
    low = real(0.5)
    high = real(1.5)
    others = pick_columns(index, high, Mat3(axes.z, axes.x, axes.y), axes)
    other_sizes = pick(index, high, Vec3(size.z, size.x, size.y), size)
    cycled = pick_columns(index, low, Mat3(axes.y, axes.z, axes.x), others)
    return cycled, pick(index, low, Vec3(size.y, size.z, size.x), other_sizes)


@wp.struct
class Facing:
    """The face that gives the normal. Its z points out of its box."""

    centre: Vec3
    axes: Mat3
    is_first: Real


@wp.func
def sample_faces(
    work: Workspace, first: Box, second: Box, face: Real, normal: Vec3, lanes: Real, margin: float, before: int
) -> int:
    half = real(0.5)
    is_first = is_less(face, real(2.5))
    outwards = normal * (1.0 - 2.0 * is_first)
    axes, size = with_last(
        pick_columns(half, is_first, first.axes, second.axes),
        pick(half, is_first, first.size, second.size),
        face - 3.0 * (1.0 - is_first),
    )
    centre = pick(half, is_first, first.centre, second.centre) + outwards * size.z
    facing = Facing(centre, Mat3(axes.x, axes.y, outwards), is_first)
    width = size.x * (1.0 + RIM)
    depth = size.y * (1.0 + RIM)

    # The other box's nearest face, in the frame of that one: its middle, and half of each side.
    to_face = transposed(facing.axes)
    turned = to_face * pick_columns(half, is_first, second.axes, first.axes)
    steepest = if_less(magnitude(turned.x.z), magnitude(turned.y.z), real(1.0), real(0.0))
    steepest = if_less(larger(magnitude(turned.x.z), magnitude(turned.y.z)), magnitude(turned.z.z), real(2.0), steepest)
    sides, lengths = with_last(turned, pick(half, is_first, second.size, first.size), steepest)
    middle = to_face * (pick(half, is_first, second.centre, first.centre) - centre)
    middle = middle - sides.z * (lengths.z * sign_of(sides.z.z))
    u = sides.x * lengths.x
    v = sides.y * lengths.y

    end = int(before)
    inverse_area = 1.0 / (u.x * v.y - u.y * v.x)
    for index in range(4):
        x_sign = wp.where(index == 0 or index == 3, 1.0, -1.0)
        y_sign = wp.where(index < 2, 1.0, -1.0)
        # One of its sides, from where that enters the face to where it leaves.
        start = middle + u * x_sign + v * y_sign
        side = u * (-2.0 * x_sign)
        if index % 2 == 1:
            side = v * (-2.0 * y_sign)
        enters_x, leaves_x = crossings(start.x, side.x, width)
        enters_y, leaves_y = crossings(start.y, side.y, depth)
        enters = at_least(larger(enters_x, enters_y), 0.0)
        leaves = smaller(leaves_x, leaves_y)
        crosses = lanes * is_less(enters, smaller(leaves, real(1.0)))
        # And one corner of the face, if that lies within it.
        x = width * x_sign - middle.x
        y = depth * y_sign - middle.y
        along_u = (x * v.y - y * v.x) * inverse_area
        along_v = (y * u.x - x * u.y) * inverse_area
        is_within = lanes * is_less(larger(magnitude(along_u), magnitude(along_v)), real(1.0))
        end = add_corner(work, facing, start + side * enters, crosses, margin, end)
        end = add_corner(work, facing, start + side * leaves, crosses * is_less(leaves, real(1.0)), margin, end)
        end = add_corner(work, facing, middle + u * along_u + v * along_v, is_within, margin, end)
    return end


@wp.func
def crossings(start: Real, move: Real, bound: Real) -> tuple[Real, Real]:
    """The shares of `move` between which it is within the bound, on either side."""
    inverse = sign_of(move) / at_least(magnitude(move), 1e-20)
    one = (bound - start) * inverse
    other = (-bound - start) * inverse
    return smaller(one, other), larger(one, other)


@wp.func
def add_corner(work: Workspace, facing: Facing, corner: Vec3, lanes: Real, margin: float, end: int) -> int:
    gap = if_positive(lanes, corner.z, real(FAR))
    if not any_less(gap, real(margin)):
        return end
    point = facing.centre + facing.axes * Vec3(corner.x, corner.y, corner.z * (1.0 - facing.is_first))
    work.touches[end] = Touch(point, facing.axes.z * (1.0 - 2.0 * facing.is_first), gap)
    return end + 1
