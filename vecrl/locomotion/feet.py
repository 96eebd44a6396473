"""Which feet are on the ground, and for how long they have been off it."""

import torch

from vecrl.env.task import VecTask
from vecrl.sim.actor import Actor

TOUCH_FORCE = 1.0  # newtons


class Feet:
    """The links that match `pattern`. Every tensor is (envs, feet)."""

    def __init__(self, task: VecTask, robot: Actor, pattern: str) -> None:
        self.bodies = robot.find_bodies(pattern)
        self._robot = robot
        self._force = robot.contact_sensor(pattern)
        self._dt = task.dt
        self.touching = task.add_state("feet_touching", len(self.bodies), dtype=torch.bool)
        self.air_time = task.add_state("feet_air_time", len(self.bodies))  # seconds since it last touched
        self.swing_time = task.add_state("feet_swing_time", len(self.bodies))  # of a swing that just ended, else 0

    def update(self) -> None:
        """Call in `post_physics_step`."""
        self.touching.copy_(self._force.square().sum(2) > TOUCH_FORCE**2)
        torch.mul(self.air_time, self.touching, out=self.swing_time)
        self.air_time.add_(self._dt).masked_fill_(self.touching, 0)

    def slip(self) -> torch.Tensor:
        """Each foot's speed over the ground while it touches, in m/s."""
        velocity = self._robot.body_lin_vel.permute(1, 2, 0).index_select(0, self.bodies)  # whole rows of memory
        return torch.hypot(velocity[:, 0], velocity[:, 1]).T * self.touching
