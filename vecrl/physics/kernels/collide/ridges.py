"""A terrain's convex edges against one lane's shape: a shin on the nose of a stair, or a box on a bump."""

import warp as wp

from vecrl.physics.records import BOX, CAPSULE, CYLINDER

from ..data import Workspace
from ..tables import Ridge, Terrain
from .gjk import Separation, Solid, find_separation, minkowski_support, rounding
from .manifold import FIRST_BUFFER, Manifold, corner_at, find_manifold, put_corner
from .samples import LaneSamples, add_sample
from .terrain_queries import FLUSH, cells_around, depth_inside, no_hit
from .terrain_surface import nearest_surface, way_out
from .triangle import nearest_on_edge

PROBE = 0.01  # m
SEAM = 0.002  # m; the widest gap between two solids that still count as flush
BLUNT = 0.995  # a cosine of half a ridge's angle, above which its own other face would be taken for such a solid
OUTWARD_PREFERENCE = 3.0  # the way out over a ridge is taken unless another is this many times shorter
INWARDS = -0.3  # a cosine with that way, below which a shape would leave through the ground
OUTWARDS = 0.995  # a cosine
SQUARE = 0.3  # a sine: a rod that is this far from parallel to a ridge, and to its fin, touches it at one point

Vertices = wp.array[wp.vec3]


@wp.func
def sample_ridges(
    terrain: Terrain,
    vertices: Vertices,
    work: Workspace,
    solid: Solid,
    centre: wp.vec3,
    box: wp.vec3,
    margin: float,
    before: LaneSamples,
) -> LaneSamples:
    """`centre` and the half extents `box` are in cells."""
    samples = wp.copy(before)
    cells = cells_around(terrain, centre, box[0], box[1])
    for i in range(cells.first[0], cells.last[0] + 1):
        for j in range(cells.first[1], cells.last[1] + 1):
            cell = i * terrain.size[1] + j
            for entry in range(terrain.ridge_starts[cell], terrain.ridge_starts[cell + 1]):
                ridge_index = terrain.ridge_ids[entry]
                ridge = terrain.ridges[ridge_index]
                low = wp.min(ridge.start, ridge.end)
                # A ridge that lies in several of these cells is taken in the first.
                is_first = i == wp.max(cells.first[0], int(low[0])) and j == wp.max(cells.first[1], int(low[1]))
                clear = wp.max(low - centre, centre - wp.max(ridge.start, ridge.end)) - box
                if is_first and wp.max(clear) <= 0.0:
                    samples = sample_ridge(terrain, vertices, work, solid, centre, ridge, margin, samples)
    return samples


@wp.func
def sample_ridge(
    terrain: Terrain,
    vertices: Vertices,
    work: Workspace,
    solid: Solid,
    centre: wp.vec3,
    ridge: Ridge,
    margin: float,
    before: LaneSamples,
) -> LaneSamples:
    samples = wp.copy(before)
    fin = fin_under(terrain, ridge, centre, solid)
    found = touch_fin(vertices, work, solid, fin, margin)
    for index in range(found.first, found.first + found.count):
        point = corner_at(work.corners, index)
        gap = work.corners[index][3]
        on_fin = centre + (point - found.normal * gap - solid.pos) * terrain.scale
        share, astray_squared = nearest_on_edge(ridge.start - on_fin, ridge.end - on_fin)
        on_ridge = ridge.start + (ridge.end - ridge.start) * share
        is_on_ridge = wp.sqrt(astray_squared) < 0.02 * solid.reach * terrain.scale
        if is_seam(terrain, ridge, share):
            continue
        if is_on_ridge and faces_outwards(terrain, on_ridge, found.normal):
            samples = add_sample(work, solid, samples, point, found.normal, gap)
        else:
            # The ridge cannot push that way, as when a rod cuts through a corner. So the buried part is pushed out.
            middle = point - found.normal * (0.5 * gap)
            at = centre + (middle - solid.pos) * terrain.scale
            depth = depth_inside(terrain, at)
            if depth > 0.0:
                out = way_out(terrain, at, depth)
                samples = add_sample(work, solid, samples, middle, out.normal, out.distance / terrain.scale)
    return samples


@wp.func
def is_seam(terrain: Terrain, ridge: Ridge, share: float) -> bool:
    """Whether another solid carries one of the ridge's faces straight on, as where two boxes lie flush."""
    cosine = wp.dot(ridge.face_normal, ridge.outward)
    if cosine > BLUNT:
        return False
    # The end of an upright seam is level with the ground, so look a little way in from it.
    end = wp.min(SEAM * terrain.scale / wp.length(ridge.end - ridge.start), 0.5)
    point = ridge.start + (ridge.end - ridge.start) * wp.clamp(share, end, 1.0 - end)
    normal = ridge.face_normal
    for _ in range(2):
        onwards = wp.normalize(ridge.outward - normal * cosine)
        if depth_inside(terrain, point + (onwards * SEAM - normal * FLUSH) * terrain.scale) > 0.0:
            return True
        normal = ridge.outward * (2.0 * cosine) - normal
    return False


@wp.func
def fin_under(terrain: Terrain, ridge: Ridge, centre: wp.vec3, solid: Solid) -> Solid:
    """A flat box that hangs from the ridge into the ground, so that a thin shape cannot slip through to behind it."""
    edge = ridge.end - ridge.start
    length = wp.length(edge)
    along = edge / length
    # Only the stretch beside the shape matters, and a short one rounds less.
    beside = wp.dot(centre - ridge.start, along)
    start = wp.clamp(beside - 2.0 * solid.reach * terrain.scale, 0.0, length)
    end = wp.clamp(beside + 2.0 * solid.reach * terrain.scale, 0.0, length)
    middle = (ridge.start - centre + along * (0.5 * (start + end))) / terrain.scale
    size = wp.vec3(0.5 * (end - start) / terrain.scale, 0.0, solid.reach)
    pos = solid.pos + middle - ridge.outward * solid.reach
    return Solid(BOX, pos, along, wp.cross(ridge.outward, along), ridge.outward, size, wp.length(size), 0, 0, 1.0)


@wp.func
def touch_fin(vertices: Vertices, work: Workspace, solid: Solid, fin: Solid, margin: float) -> Manifold:
    """A limb is nearly always clear of a ridge, or lies across it. Neither case needs a search."""
    nothing = Manifold(FIRST_BUFFER, 0, fin.z)
    lies_along_x = solid.kind != CAPSULE and solid.kind != CYLINDER and solid.size[0] > solid.size[2]
    axis = wp.where(lies_along_x, solid.x, solid.z)
    half_length = wp.where(lies_along_x, solid.size[0], solid.size[2])
    across = wp.cross(axis, fin.x)
    sine_squared = wp.length_sq(across)
    across = wp.normalize(across) * wp.sign(wp.dot(across, fin.z))
    if gap_along(vertices, solid, fin, across) > rounding(solid) + margin:
        return nothing

    # Where the lines of the axis and of the ridge come nearest.
    apart = solid.pos - (fin.pos + fin.z * fin.size[2])
    cosine = wp.dot(axis, fin.x)
    on_ridge = (wp.dot(apart, fin.x) - cosine * wp.dot(apart, axis)) / wp.max(sine_squared, 1e-6)
    on_axis = on_ridge * cosine - wp.dot(apart, axis)
    if solid.kind == CAPSULE or solid.kind == CYLINDER:
        radius = solid.size[0]
        gap = wp.dot(apart, across) - radius
        room = wp.min(half_length - wp.abs(on_axis), fin.size[0] - wp.abs(on_ridge))
        is_square = sine_squared > SQUARE * SQUARE and wp.dot(across, fin.z) > SQUARE
        if is_square and gap > -0.5 * radius and room > 2.0 * wp.abs(gap) + 0.02 * solid.reach:
            put_corner(work.corners, FIRST_BUFFER, solid.pos + axis * on_axis - across * radius, gap)
            return Manifold(FIRST_BUFFER, wp.where(gap < margin, 1, 0), across)

    from_ridge = apart + axis * wp.clamp(on_axis, -half_length, half_length)
    from_ridge -= fin.x * wp.clamp(wp.dot(from_ridge, fin.x), -fin.size[0], fin.size[0])
    if gap_along(vertices, solid, fin, wp.normalize(from_ridge)) > rounding(solid) + margin:
        return nothing
    found = separate_from_fin(vertices, solid, fin, margin)
    if not found.gap < rounding(solid) + margin:
        return nothing
    return find_manifold(vertices, work.corners, solid, fin, found.normal, margin)


@wp.func
def gap_along(vertices: Vertices, solid: Solid, fin: Solid, direction: wp.vec3) -> float:
    return wp.dot(direction, minkowski_support(vertices, solid, fin, direction).difference)


@wp.func
def separate_from_fin(vertices: Vertices, solid: Solid, fin: Solid, margin: float) -> Separation:
    """Searches from the ridge's outward direction, and then from the best of the shape's axes and the ridge's own."""
    radius = rounding(solid)
    guess = fin.z
    best = Separation(guess, 0.0, guess)
    for attempt in range(2):
        found = find_separation(vertices, solid, fin, guess, radius + margin)
        is_shorter = (found.gap - radius) * OUTWARD_PREFERENCE > best.gap - radius
        if attempt == 0 or (is_shorter and wp.dot(found.normal, fin.z) > INWARDS):
            best = found
        if attempt > 0 or not best.gap < -0.01 * solid.reach:
            break
        widest = float(-1e30)
        for index in range(4):
            axis = wp.where(index < 2, wp.where(index == 0, fin.x, solid.x), wp.where(index == 2, solid.y, solid.z))
            axis = axis * wp.sign(wp.dot(axis, solid.pos - fin.pos - fin.z * fin.size[2]))
            axis = wp.where(wp.dot(axis, fin.z) > INWARDS, axis, -axis)
            gap = gap_along(vertices, solid, fin, axis)
            if gap > widest:
                widest = gap
                guess = axis
    return best


@wp.func
def faces_outwards(terrain: Terrain, point: wp.vec3, normal: wp.vec3) -> bool:
    """Whether the ground can push that way there: then it is the nearest point to one a little way out.

    This drops the ends of a ridge where another goes on, and ridges that lie flush with other ground.
    """
    out = PROBE * terrain.scale
    nearest = nearest_surface(terrain, point + normal * out, out, no_hit(), no_hit())
    return nearest.distance > OUTWARDS * out
