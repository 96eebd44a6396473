"""Vectors and matrices of lanes, and every overloaded operator."""

import warp as wp

from .lanes import Real, at_least, fused, if_less, in_lane, lane_sqrt, real, with_lane


@wp.struct
class Vec3:
    x: Real
    y: Real
    z: Real


@wp.struct
class Mat3:
    """Held as three columns."""

    x: Vec3
    y: Vec3
    z: Vec3


@wp.struct
class Symmetric:
    diagonal: Vec3
    off: Vec3  # yz, xz, xy


@wp.struct
class Spatial:
    """A motion, or a torque and a force."""

    angular: Vec3
    linear: Vec3


@wp.struct
class SpatialMatrix:
    """The symmetric 6x6 matrix [[angular, coupling], [coupling^T, linear]]."""

    angular: Symmetric
    coupling: Mat3
    linear: Symmetric


@wp.func
def splat(v: wp.vec3) -> Vec3:
    return Vec3(real(v[0]), real(v[1]), real(v[2]))


@wp.func
def zero3() -> Vec3:
    return splat(wp.vec3(0.0))


@wp.func
def zero6() -> Spatial:
    return Spatial(zero3(), zero3())


@wp.func
def zero6x6() -> SpatialMatrix:
    return SpatialMatrix(Symmetric(zero3(), zero3()), Mat3(zero3(), zero3(), zero3()), Symmetric(zero3(), zero3()))


@wp.func
def inner(a: Vec3, b: Vec3) -> Real:
    return fused(a.z, b.z, fused(a.y, b.y, a.x * b.x))


@wp.func
def add_inner(total: Real, a: Vec3, b: Vec3) -> Real:
    return fused(a.z, b.z, fused(a.y, b.y, fused(a.x, b.x, total)))


@wp.func
def inner(a: Spatial, b: Spatial) -> Real:
    return inner(a.angular, b.angular) + inner(a.linear, b.linear)


@wp.func
def cross3(a: Vec3, b: Vec3) -> Vec3:
    return Vec3(fused(a.y, b.z, -(a.z * b.y)), fused(a.z, b.x, -(a.x * b.z)), fused(a.x, b.y, -(a.y * b.x)))


@wp.func
def add_cross(total: Vec3, a: Vec3, b: Vec3) -> Vec3:
    return Vec3(
        fused(a.y, b.z, fused(-a.z, b.y, total.x)),
        fused(a.z, b.x, fused(-a.x, b.z, total.y)),
        fused(a.x, b.y, fused(-a.y, b.x, total.z)),
    )


@wp.func
def add_scaled(total: Vec3, v: Vec3, scale: Real) -> Vec3:
    return Vec3(fused(v.x, scale, total.x), fused(v.y, scale, total.y), fused(v.z, scale, total.z))


@wp.func
def add_scaled(total: Spatial, v: Spatial, scale: Real) -> Spatial:
    return Spatial(add_scaled(total.angular, v.angular, scale), add_scaled(total.linear, v.linear, scale))


@wp.func
def add_product(total: Vec3, m: Mat3, v: Vec3) -> Vec3:
    return add_scaled(add_scaled(add_scaled(total, m.x, v.x), m.y, v.y), m.z, v.z)


@wp.func
def transposed(m: Mat3) -> Mat3:
    return Mat3(Vec3(m.x.x, m.y.x, m.z.x), Vec3(m.x.y, m.y.y, m.z.y), Vec3(m.x.z, m.y.z, m.z.z))


@wp.func
def columns(s: Symmetric) -> Mat3:
    d = s.diagonal
    return Mat3(Vec3(d.x, s.off.z, s.off.y), Vec3(s.off.z, d.y, s.off.x), Vec3(s.off.y, s.off.x, d.z))


@wp.func
def upper_triangle(m: Mat3) -> Symmetric:
    return Symmetric(Vec3(m.x.x, m.y.y, m.z.z), Vec3(m.z.y, m.z.x, m.y.x))


@wp.func
def scaled_identity(scale: Real) -> Symmetric:
    return Symmetric(Vec3(scale, scale, scale), zero3())


@wp.func
def cross_columns(a: Vec3, m: Mat3) -> Mat3:
    return Mat3(cross3(a, m.x), cross3(a, m.y), cross3(a, m.z))


@wp.func
def add_cross_columns(total: Mat3, a: Vec3, m: Mat3) -> Mat3:
    return Mat3(add_cross(total.x, a, m.x), add_cross(total.y, a, m.y), add_cross(total.z, a, m.z))


@wp.func
def add(a: Vec3, b: Vec3) -> Vec3:
    return Vec3(a.x + b.x, a.y + b.y, a.z + b.z)


@wp.func
def add(a: Mat3, b: Mat3) -> Mat3:
    return Mat3(a.x + b.x, a.y + b.y, a.z + b.z)


@wp.func
def add(a: Symmetric, b: Symmetric) -> Symmetric:
    return Symmetric(a.diagonal + b.diagonal, a.off + b.off)


@wp.func
def add(a: Spatial, b: Spatial) -> Spatial:
    return Spatial(a.angular + b.angular, a.linear + b.linear)


@wp.func
def add(a: SpatialMatrix, b: SpatialMatrix) -> SpatialMatrix:
    return SpatialMatrix(a.angular + b.angular, a.coupling + b.coupling, a.linear + b.linear)


@wp.func
def sub(a: Vec3, b: Vec3) -> Vec3:
    return Vec3(a.x - b.x, a.y - b.y, a.z - b.z)


@wp.func
def sub(a: Symmetric, b: Symmetric) -> Symmetric:
    return Symmetric(a.diagonal - b.diagonal, a.off - b.off)


@wp.func
def mul(a: Vec3, scale: Real) -> Vec3:
    return Vec3(a.x * scale, a.y * scale, a.z * scale)


@wp.func
def mul(a: Vec3, scale: float) -> Vec3:
    return a * real(scale)


@wp.func
def mul(a: Spatial, scale: Real) -> Spatial:
    return Spatial(a.angular * scale, a.linear * scale)


@wp.func
def mul(m: Mat3, v: Vec3) -> Vec3:
    return add_scaled(add_scaled(m.x * v.x, m.y, v.y), m.z, v.z)


@wp.func
def mul(m: Mat3, v: wp.vec3) -> Vec3:
    return m * splat(v)


@wp.func
def mul(a: Mat3, b: Mat3) -> Mat3:
    return Mat3(a * b.x, a * b.y, a * b.z)


@wp.func
def mul(s: Symmetric, v: Vec3) -> Vec3:
    return columns(s) * v


@wp.func
def mul(m: SpatialMatrix, v: Spatial) -> Spatial:
    return Spatial(
        add_product(m.angular * v.angular, m.coupling, v.linear),
        add_product(m.linear * v.linear, transposed(m.coupling), v.angular),
    )


@wp.func
def outer3(a: Vec3, b: Vec3) -> Mat3:
    return Mat3(a * b.x, a * b.y, a * b.z)


@wp.func
def symmetric_outer(a: Vec3, b: Vec3) -> Symmetric:
    """The upper triangle of a b^T: all of it when a and b are parallel, or in a sum that is symmetric."""
    return upper_triangle(outer3(a, b))


@wp.func
def symmetric_outer(a: Spatial, b: Spatial) -> SpatialMatrix:
    return SpatialMatrix(
        symmetric_outer(a.angular, b.angular), outer3(a.angular, b.linear), symmetric_outer(a.linear, b.linear)
    )


@wp.func
def add_outer(total: Mat3, a: Vec3, b: Vec3) -> Mat3:
    return Mat3(add_scaled(total.x, a, b.x), add_scaled(total.y, a, b.y), add_scaled(total.z, a, b.z))


@wp.func
def add_outer(total: Symmetric, a: Vec3, b: Vec3) -> Symmetric:
    """Adds what `symmetric_outer` gives."""
    return upper_triangle(add_outer(columns(total), a, b))


@wp.func
def add_outer(total: SpatialMatrix, a: Spatial, b: Spatial) -> SpatialMatrix:
    return SpatialMatrix(
        add_outer(total.angular, a.angular, b.angular),
        add_outer(total.coupling, a.angular, b.linear),
        add_outer(total.linear, a.linear, b.linear),
    )


@wp.func
def ldl_factor(s: Symmetric) -> Symmetric:
    """Writes a positive definite matrix as L D L^T. The result holds the inverse of D, and L below its diagonal."""
    first = 1.0 / s.diagonal.x
    yx = s.off.z * first
    zx = s.off.y * first
    second = 1.0 / fused(-yx, s.off.z, s.diagonal.y)
    rest = fused(-zx, s.off.z, s.off.x)
    zy = rest * second
    third = 1.0 / fused(-zy, rest, fused(-zx, s.off.y, s.diagonal.z))
    return Symmetric(Vec3(first, second, third), Vec3(zy, zx, yx))


@wp.func
def ldl_solve(v: Vec3, factors: Symmetric) -> Vec3:
    """Solves with what `ldl_factor` gave."""
    lower = factors.off
    middle = fused(-lower.z, v.x, v.y)
    z = fused(-lower.x, middle, fused(-lower.y, v.x, v.z)) * factors.diagonal.z
    y = fused(-lower.x, z, middle * factors.diagonal.y)
    return Vec3(fused(-lower.z, y, fused(-lower.y, z, v.x * factors.diagonal.x)), y, z)


@wp.func
def length3(v: Vec3) -> Real:
    return lane_sqrt(inner(v, v))


@wp.func
def pick(a: Real, b: Real, yes: Vec3, no: Vec3) -> Vec3:
    """Per lane: yes if a < b, else no."""
    return Vec3(if_less(a, b, yes.x, no.x), if_less(a, b, yes.y, no.y), if_less(a, b, yes.z, no.z))


@wp.func
def unit_or(v: Vec3, if_zero: Vec3) -> Vec3:
    length = length3(v)
    return pick(real(1e-10), length, v * (1.0 / at_least(length, 1e-10)), if_zero)


@wp.func
def across(normal: Vec3, preferred: Vec3, fallback: Vec3) -> Vec3:
    """The unit vector across `normal` that is nearest to `preferred`, or to `fallback` if that is too steep."""
    along = inner(normal, preferred)
    chosen = pick(along * along, real(0.75), preferred, fallback)
    return unit_or(chosen - normal * inner(normal, chosen), fallback)


@wp.func
def vector_in_lane(v: Vec3, lane: int) -> wp.vec3:
    return wp.vec3(in_lane(v.x, lane), in_lane(v.y, lane), in_lane(v.z, lane))


@wp.func
def vector_with_lane(v: Vec3, lane: int, value: wp.vec3) -> Vec3:
    return Vec3(with_lane(v.x, lane, value[0]), with_lane(v.y, lane, value[1]), with_lane(v.z, lane, value[2]))
