"""MuJoCo's soft constraint model: impedance, weight and reference acceleration."""

import warp as wp

from .lanes import Real, if_less, lane_sqrt, real

FRACTION_BITS = 16


@wp.struct
class Softness:
    """MuJoCo's `solref` (stiffness and damping) and `solimp` (the rest), in the form that the kernels use."""

    stiffness: float
    damping: float
    # The impedance rises from `low` over a width, in two power curves that meet at the midpoint.
    low: float
    rise: float
    inverse_width: float
    midpoint: float
    power: float
    before_midpoint: float
    after_midpoint: float


@wp.func
def impedance_at(softness: Softness, gap: Real) -> Real:
    """For a gap that is not above zero."""
    zero = real(0.0)
    x = gap * -softness.inverse_width
    midpoint = real(softness.midpoint)
    curve = fractional_power(if_less(x, midpoint, x, if_less(x, real(1.0), 1.0 - x, zero)), softness.power)
    ramp = if_less(x, midpoint, softness.before_midpoint * curve, 1.0 - softness.after_midpoint * curve)
    return softness.low + softness.rise * ramp


@wp.func
def soft_constraint(softness: Softness, gap: Real, inverse_weight: Real) -> tuple[Real, Real]:
    """For a gap that must not be negative: its weight (`efc_D`), and the position term of its `efc_aref`."""
    zero = real(0.0)
    impedance = impedance_at(softness, gap)
    weight = if_less(gap, zero, impedance / ((1.0 - impedance) * inverse_weight), zero)
    return weight, if_less(gap, zero, impedance * gap * -softness.stiffness, zero)


@wp.func
def fractional_power(x: Real, power: float) -> Real:
    """For a power of at least 1. Each bit of its fraction is one more square root."""
    result = x * 1.0
    whole = int(power)
    for _ in range(whole - 1):
        result = result * x
    fraction = power - float(whole)
    root = x * 1.0
    for _ in range(FRACTION_BITS):
        if fraction == 0.0:
            break
        root = lane_sqrt(root)
        fraction = fraction * 2.0
        if fraction >= 1.0:
            result = result * root
            fraction = fraction - 1.0
    return result
