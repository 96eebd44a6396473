"""Unit quaternions of lanes, and the sine and cosine that they need."""

import math

import warp as wp

from .algebra import Mat3, Vec3, add_cross, add_scaled, inner, length3, mul, splat
from .lanes import Real, at_least, fused, lane_sqrt, magnitude, real, sign_of

# Adding and subtracting 1.5 * 2^23 rounds a float32 to the nearest whole number.
ROUNDER = 12582912.0
# 2 pi in two parts. The first has so few bits that its product with a count of turns is exact.
TURN_HEAD = 6.28125
TURN_TAIL = math.tau - TURN_HEAD
TURNS_PER_RADIAN = 1.0 / math.tau


@wp.struct
class Quat:
    vector: Vec3
    w: Real


@wp.func
def horner(x: Real, constant: float, linear: float, square: float, cube: Real) -> Real:
    """The polynomial with these coefficients."""
    return fused(x, fused(x, fused(x, cube, real(square)), real(linear)), real(constant))


@wp.func
def half_angle_sin_cos(angle: Real) -> tuple[Real, Real]:
    """Sine and cosine of half of any angle. Both may be negated, which is the same rotation."""
    turns = fused(angle, real(TURNS_PER_RADIAN), real(ROUNDER)) - ROUNDER
    x = fused(turns, real(-TURN_TAIL), fused(turns, real(-TURN_HEAD), angle)) * 0.5
    # Taylor series, within a float32's rounding for |x| up to pi / 2.
    s = x * x
    sine = horner(s, 1.0 / 120.0, -1.0 / 5040.0, 1.0 / 362880.0, real(-1.0 / 39916800.0))
    cosine = horner(s, -1.0 / 720.0, 1.0 / 40320.0, -1.0 / 3628800.0, real(1.0 / 479001600.0))
    return fused(x * s, fused(s, sine, real(-1.0 / 6.0)), x), horner(s, 1.0, -0.5, 1.0 / 24.0, cosine)


@wp.func
def splat_quat(q: wp.vec4) -> Quat:
    return Quat(splat(wp.vec3(q[0], q[1], q[2])), real(q[3]))


@wp.func
def compose(a: Quat, b: Quat) -> Quat:
    vector = add_cross(add_scaled(b.vector * a.w, a.vector, b.w), a.vector, b.vector)
    return Quat(vector, fused(a.w, b.w, -inner(a.vector, b.vector)))


@wp.func
def to_matrix(q: Quat) -> Mat3:
    v = q.vector
    d = v * 2.0
    w = d * q.w
    but_x = fused(-d.x, v.x, real(1.0))
    return Mat3(
        Vec3(fused(-d.z, v.z, fused(-d.y, v.y, real(1.0))), fused(d.x, v.y, w.z), fused(d.x, v.z, -w.y)),
        Vec3(fused(d.x, v.y, -w.z), fused(-d.z, v.z, but_x), fused(d.y, v.z, w.x)),
        Vec3(fused(d.x, v.z, w.y), fused(d.y, v.z, -w.x), fused(-d.y, v.y, but_x)),
    )


@wp.func
def from_rotation_vector(v: Vec3) -> Quat:
    angle = at_least(length3(v), 1e-15)
    sine, cosine = half_angle_sin_cos(angle)
    return Quat(v * (sine / angle), cosine)


@wp.func
def to_rotation_vector(q: Quat) -> Vec3:
    """The shorter way round. Halving the angle three times leaves a tangent small enough for a short series."""
    sine_squared = inner(q.vector, q.vector)
    tangent_per_sine = 1.0 / (magnitude(q.w) + lane_sqrt(sine_squared + q.w * q.w))
    for _ in range(2):
        tangent_per_sine = tangent_per_sine / (
            1.0 + lane_sqrt(1.0 + sine_squared * tangent_per_sine * tangent_per_sine)
        )
    s = sine_squared * tangent_per_sine * tangent_per_sine
    series = 1.0 + s * (-1.0 / 3.0 + s * (1.0 / 5.0 + s * (-1.0 / 7.0 + s * (1.0 / 9.0))))
    return q.vector * (16.0 * sign_of(q.w) * tangent_per_sine * series)


@wp.func
def turned(q: Quat, rotation_vector: Vec3) -> Quat:
    """Turns q about a vector in the world's frame, by that vector's length, and normalises it."""
    result = compose(from_rotation_vector(rotation_vector), q)
    scale = 1.0 / lane_sqrt(inner(result.vector, result.vector) + result.w * result.w)
    return Quat(result.vector * scale, result.w * scale)
