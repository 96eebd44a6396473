"""How a soft constraint yields. The constants are MuJoCo's default `solref` and `solimp`."""

import warp as wp

from .lanes import Real, if_less, real

TIME_CONSTANT = 0.02
MIN_IMPEDANCE = 0.9
MAX_IMPEDANCE = 0.95
IMPEDANCE_WIDTH = 0.001
IMPEDANCE_RATIO = 10.0  # of friction to the normal direction


@wp.func
def time_constant(dt: float) -> float:
    """A constraint that is faster than two steps would be unstable."""
    return wp.max(TIME_CONSTANT, 2.0 * dt)


@wp.func
def reference_damping(dt: float) -> float:
    return 2.0 / (MAX_IMPEDANCE * time_constant(dt))


@wp.func
def soften(gap: Real, inverse_weight: Real, dt: float) -> tuple[Real, Real]:
    """For a gap that must not be negative: its weight in the cost, and the acceleration that would close it."""
    x = gap * (-1.0 / IMPEDANCE_WIDTH)
    rest = if_less(x, real(1.0), 1.0 - x, real(0.0))
    ramp = if_less(x, real(0.5), 2.0 * x * x, 1.0 - 2.0 * rest * rest)
    impedance = MIN_IMPEDANCE + (MAX_IMPEDANCE - MIN_IMPEDANCE) * ramp
    period = MAX_IMPEDANCE * time_constant(dt)
    zero = real(0.0)
    weight = if_less(gap, zero, impedance / ((1.0 - impedance) * inverse_weight), zero)
    return weight, if_less(gap, zero, impedance * gap * (-1.0 / (period * period)), zero)
