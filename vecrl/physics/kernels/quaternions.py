"""Unit quaternions of lanes, and the sine and cosine that they need."""

import math

import warp as wp

from .algebra import Mat3, Vec3, add, cross3, inner, length3, mul, splat
from .lanes import Real, at_least, lane_sqrt, magnitude, real, sign_of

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
def half_angle_sin_cos(angle: Real) -> tuple[Real, Real]:
    """Sine and cosine of half of any angle. Both may be negated, which is the same rotation."""
    turns = (angle * TURNS_PER_RADIAN + ROUNDER) - ROUNDER
    x = ((angle - turns * TURN_HEAD) - turns * TURN_TAIL) * 0.5
    # Taylor series, within a float32's rounding for |x| up to pi / 2.
    s = x * x
    sine = 1.0 / 120.0 + s * (-1.0 / 5040.0 + s * (1.0 / 362880.0 + s * (-1.0 / 39916800.0)))
    cosine = -1.0 / 720.0 + s * (1.0 / 40320.0 + s * (-1.0 / 3628800.0 + s * (1.0 / 479001600.0)))
    return x + x * s * (-1.0 / 6.0 + s * sine), 1.0 + s * (-0.5 + s * (1.0 / 24.0 + s * cosine))


@wp.func
def splat_quat(q: wp.vec4) -> Quat:
    return Quat(splat(wp.vec3(q[0], q[1], q[2])), real(q[3]))


@wp.func
def compose(a: Quat, b: Quat) -> Quat:
    return Quat(b.vector * a.w + a.vector * b.w + cross3(a.vector, b.vector), a.w * b.w - inner(a.vector, b.vector))


@wp.func
def to_matrix(q: Quat) -> Mat3:
    v = q.vector
    d = v * 2.0
    return Mat3(
        Vec3(1.0 - (d.y * v.y + d.z * v.z), d.x * v.y + d.z * q.w, d.x * v.z - d.y * q.w),
        Vec3(d.x * v.y - d.z * q.w, 1.0 - (d.x * v.x + d.z * v.z), d.y * v.z + d.x * q.w),
        Vec3(d.x * v.z + d.y * q.w, d.y * v.z - d.x * q.w, 1.0 - (d.x * v.x + d.y * v.y)),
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
