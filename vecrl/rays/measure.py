"""The kernel behind `RaySensor`."""

import warp as wp

from vecrl.physics.compiler import configure
from vecrl.rays.cast import Targets, cast
from vecrl.rays.noise import uniform

configure(__name__)


@wp.kernel
def measure(
    first: int,
    targets: Targets,
    due: wp.array[bool],
    mounts: wp.array2d[float],  # each environment's position and quaternion
    origins: wp.array[wp.vec3],
    directions: wp.array[wp.vec3],
    shares: wp.array[float],  # the reading, for each metre along the ray
    min_range: float,
    max_range: float,
    noise: float,
    keys: wp.array[int],
    places: wp.array[int],
    readings: wp.array2d[float],
) -> None:
    index = first + wp.tid()
    env = index // origins.shape[0]
    ray = index - env * origins.shape[0]
    if not due[env]:
        return
    turn = wp.quat(mounts[env, 3], mounts[env, 4], mounts[env, 5], mounts[env, 6])
    origin = wp.vec3(mounts[env, 0], mounts[env, 1], mounts[env, 2]) + wp.quat_rotate(turn, origins[ray])
    farthest = max_range / shares[ray]
    distance = cast(targets, env, origin, wp.quat_rotate(turn, directions[ray]), farthest).distance
    reading = distance * shares[ray] + uniform(keys[env], places[ray], -noise, 2.0 * noise)
    readings[env, ray] = wp.where(distance < farthest, wp.clamp(reading, min_range, max_range), max_range)
