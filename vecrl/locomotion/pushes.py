"""Shoves that a policy must recover from."""

import torch

from vecrl.env.task import VecTask
from vecrl.sim.actor import Actor
from vecrl.support import checks


def push(task: VecTask, robot: Actor, *, speed: float, interval: float) -> None:
    """Call in `pre_physics_step`. Adds up to `speed` along x and y to the root, on average every `interval` seconds."""
    chance = task.dt / checks.number("The interval between pushes", interval, above=0)
    if checks.number("The speed of a push", speed, at_least=0):
        draws = task.random.uniform(0, 1, 3)
        change = torch.nn.functional.pad(speed * (2 * draws[:, :2] - 1), (0, 1))
        robot.set_root_state(lin_vel=robot.root_lin_vel + change, envs=draws[:, 2] < chance)
