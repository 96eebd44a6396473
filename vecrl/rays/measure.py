"""The kernels behind `RaySensor`."""

from pathlib import Path

import warp as wp

from vecrl.rays import native
from vecrl.rays.cast import Rows, Targets, place_pieces

HEADER = Path(__file__).with_suffix(".h")
native.configure(__name__, HEADER)


@wp.struct
class Sensor:
    link: int
    period: int  # in steps
    pattern: wp.array2d[float]  # in the link's frame: the x, y and z of the origins, and then of the directions
    shares: wp.array[float]  # the reading, for each metre along the ray
    min_range: float
    max_range: float
    noise: float
    keys: wp.array[int]
    places: wp.array[int]
    due: wp.array[bool]
    mounts: wp.array2d[float]


@wp.kernel
def place(
    first: int,
    targets: Targets,
    sensor: Sensor,
    pos: Rows,
    quat: Rows,
    scale: Rows,
    progress: wp.array[wp.int64],
    read_at: wp.array[wp.int64],
    mounts: wp.array2d[float],  # each environment's position and quaternion
) -> None:
    """Finds whether a reading is due, and if so puts the sensor and the pieces where they are now."""
    env = first + wp.tid()
    age = progress[env] - read_at[env]
    is_due = read_at[env] < wp.int64(0) or age < wp.int64(0) or age >= wp.int64(sensor.period)
    sensor.due[env] = is_due
    if is_due:
        read_at[env] = progress[env]
        for axis in range(3):
            mounts[env, axis] = pos[3 * sensor.link + axis, env]
        for part in range(4):
            mounts[env, 3 + part] = quat[4 * sensor.link + part, env]
        place_pieces(env, targets, pos, quat, scale)


@wp.func_native("rays::measure(targets, sensor, readings, thread);")
def measure_rays(targets: Targets, sensor: Sensor, readings: wp.array2d[float], thread: int) -> None: ...


@wp.kernel
def measure(first: int, targets: Targets, sensor: Sensor, readings: wp.array2d[float]) -> None:
    measure_rays(targets, sensor, readings, first + wp.tid())
