"""The fused kernel behind `Gait`."""

import warp as wp

from vecrl.env.parts import TOUCH_FORCE
from vecrl.physics.compiler import configure

configure(__name__)


@wp.func
def vector(rows: wp.array2d[float], link: int, env: int) -> wp.vec3:
    return wp.vec3(rows[3 * link, env], rows[3 * link + 1, env], rows[3 * link + 2, env])


@wp.func
def is_touch(force: wp.vec3) -> bool:
    return wp.length_sq(force) > TOUCH_FORCE * TOUCH_FORCE


@wp.kernel
def measure_feet(
    first: int,
    feet: wp.array[wp.int64],
    tips: wp.array2d[float],  # from each link's origin; or none, where that is the foot
    others: wp.array[wp.int64],
    pos: wp.array2d[float],
    quat: wp.array2d[float],
    lin_vel: wp.array2d[float],
    ang_vel: wp.array2d[float],
    foot_force: wp.array2d[float],
    link_force: wp.array2d[float],
    touching: wp.array2d[bool],
    positions: wp.array2d[float],
    slip: wp.array2d[float],
    collisions: wp.array[wp.int64],
) -> None:
    """Each table has a row for each number of each link or foot, and a column for each environment."""
    env = first + wp.tid()
    for foot in range(feet.shape[0]):
        link = int(feet[foot])
        position = vector(pos, link, env)
        velocity = vector(lin_vel, link, env)
        if tips.shape[0] > 0:
            row = 4 * link
            turn = wp.quat(quat[row, env], quat[row + 1, env], quat[row + 2, env], quat[row + 3, env])
            tip = wp.quat_rotate(turn, vector(tips, foot, 0))
            position += tip
            velocity += wp.cross(vector(ang_vel, link, env), tip)
        touches = is_touch(vector(foot_force, foot, env))
        touching[foot, env] = touches
        slip[foot, env] = wp.length(wp.vec2(velocity[0], velocity[1])) * wp.where(touches, 1.0, 0.0)
        for axis in range(3):
            positions[3 * foot + axis, env] = position[axis]
    count = int(0)
    for index in range(others.shape[0]):
        count += wp.where(is_touch(vector(link_force, int(others[index]), env)), 1, 0)
    collisions[env] = wp.int64(count)
