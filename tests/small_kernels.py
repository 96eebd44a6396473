"""Kernels for the tests of what checks a launch."""

import warp as wp

from vecrl.physics.compiler import configure

configure(__name__)


@wp.kernel
def find_keys(first: int, env_keys: wp.array[int], counters: wp.array[int], keys: wp.array[int]) -> None:
    env = first + wp.tid()
    keys[env] = env_keys[env] ^ counters[env]


@wp.kernel
def draw_bits(first: int, keys: wp.array[int], places: wp.array[int], mask: int, out: wp.array2d[int]) -> None:
    env = first + wp.tid()
    for column in range(places.shape[0]):
        out[env, column] = (keys[env] + places[column]) & mask
