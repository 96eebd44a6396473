"""The pairs that have closed forms: spheres and capsules with each other, and a sphere with a box or a cylinder."""

import warp as wp

from vecrl.physics.records import CYLINDER

from ..algebra import Mat3, Vec3, add, cross3, inner, length3, mul, pick, splat, sub, transposed, unit_or
from ..data import Touch, Workspace
from ..lanes import Real, any_less, at_least, clip, if_less, larger, magnitude, real, sign_of
from ..tables import Shape
from .samples import FAR

PARALLEL = 1e-6  # a squared sine


@wp.struct
class Segment:
    centre: Vec3
    half: Vec3


@wp.func
def skewness(a: Segment, b: Segment) -> Real:
    """Positive unless the two are parallel, or one is a point."""
    normal = cross3(a.half, b.half)
    return inner(normal, normal) - inner(a.half, a.half) * inner(b.half, b.half) * PARALLEL


@wp.func
def nearest_on_segments(a: Segment, b: Segment, if_parallel: float) -> tuple[Vec3, Vec3]:
    """Parallel segments have many nearest points; `if_parallel`, 1 or -1, chooses one end of them."""
    one = real(1.0)
    apart = a.centre - b.centre
    normal = cross3(a.half, b.half)
    on_lines = inner(normal, cross3(b.half, apart)) / at_least(inner(normal, normal), 1e-30)
    along_a = if_less(real(0.0), skewness(a, b), clip(on_lines, one), real(if_parallel))
    along_b = clip(inner(b.half, apart + a.half * along_a) / at_least(inner(b.half, b.half), 1e-30), one)
    along_a = clip(inner(a.half, b.half * along_b - apart) / at_least(inner(a.half, a.half), 1e-30), one)
    return a.centre + a.half * along_a, b.centre + b.half * along_b


@wp.func
def collide_capsules(work: Workspace, a: Segment, b: Segment, radius_a: Real, radius_b: Real) -> int:
    count = wp.where(any_less(skewness(a, b), real(0.0)), 2, 1)
    for index in range(count):
        on_a, on_b = nearest_on_segments(a, b, float(1 - 2 * index))
        normal = unit_or(on_a - on_b, unit_or(cross3(a.half, b.half), splat(wp.vec3(0.0, 0.0, 1.0))))
        work.touches[index] = Touch(on_a - normal * radius_a, normal, length3(on_a - on_b) - (radius_a + radius_b))
    if count == 2:  # capsules that lie side by side touch at both ends
        span = length3(work.touches[1].point - work.touches[0].point)
        gap = if_less(0.01 * radius_a, span, work.touches[1].gap, real(FAR))
        work.touches[1].gap = if_less(skewness(a, b), real(0.0), gap, real(FAR))
    return count


@wp.func
def collide_sphere(
    work: Workspace, centre: Vec3, radius: Real, shape: Shape, shape_centre: Vec3, shape_axes: Mat3, scale: Real
) -> int:
    """In the plane through its axis and the sphere, a cylinder is a box."""
    offset = centre - shape_centre
    axes = shape_axes
    size = splat(shape.size) * scale
    if shape.kind == CYLINDER:
        outwards = unit_or(cross3(cross3(axes.z, offset), axes.z), axes.x)
        axes = Mat3(outwards, cross3(axes.z, outwards), axes.z)
        size = Vec3(size.x, real(FAR), size.z)
    local = transposed(axes) * offset
    outside = local - Vec3(clip(local.x, size.x), clip(local.y, size.y), clip(local.z, size.z))
    beyond = Vec3(magnitude(local.x), magnitude(local.y), magnitude(local.z)) - size
    face = pick(beyond.x, beyond.y, axes.y * sign_of(local.y), axes.x * sign_of(local.x))
    face = pick(larger(beyond.x, beyond.y), beyond.z, axes.z * sign_of(local.z), face)
    nearest_face = larger(larger(beyond.x, beyond.y), beyond.z)
    normal = unit_or(axes * outside, face)
    distance = if_less(nearest_face, real(0.0), nearest_face, length3(outside))
    work.touches[0] = Touch(centre - normal * radius, normal, distance - radius)
    return 1
