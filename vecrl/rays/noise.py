"""The draws of `env/random.py`, for use inside a kernel."""

import warp as wp

from vecrl.env.random import UNIT
from vecrl.physics.compiler import configure

configure(__name__)


@wp.func
def mix(value: int) -> int:
    """A 32-bit hash with the constants of Wellons's lowbias32."""
    x = wp.uint32(value)
    x = (x ^ (x >> wp.uint32(16))) * wp.uint32(0x7FEB352D)
    x = (x ^ (x >> wp.uint32(15))) * wp.uint32(-0x7B935975)
    return int(x ^ (x >> wp.uint32(16)))


@wp.func
def random_bits(key: int, place: int) -> int:
    return mix(int(wp.uint32(key) + wp.uint32(place)))


@wp.func
def uniform(key: int, place: int, low: float, span: float) -> float:
    return low + span * (float(random_bits(key, place) & 0xFFFFFF) * UNIT)
