"""A clock that says when each foot should be in the air, and how well the feet keep to it."""

import math
from collections.abc import Sequence

import torch

from vecrl import checks
from vecrl.env.task import VecTask
from vecrl.sim.actor import Actor

TOUCH_FORCE = 1.0  # newtons


class Gait:
    """Each foot swings for half of every `period` seconds, starting at its entry of `offsets`, in periods.

    `feet` is a pattern of link names. The clock starts with the episode.
    """

    def __init__(self, task: VecTask, robot: Actor, feet: str, *, offsets: Sequence[float], period: float) -> None:
        self._task = task
        self._robot = robot
        self._feet = robot.find_bodies(feet)
        self._force = robot.contact_sensor(feet)
        self._radians_per_step = math.tau * task.dt / checks.number("The gait's period", period, above=0)
        offsets = checks.vector("The gait's offsets", offsets, len(self._feet))
        self._offsets = math.tau * torch.tensor(offsets, device=task.device)

    def clock(self) -> torch.Tensor:
        """(envs, 2): the sine and cosine of the phase, for the policy to observe."""
        phase = self._phase()
        return torch.stack([phase.sin(), phase.cos()], dim=1)

    def lift(self) -> torch.Tensor:
        """(envs, feet): how high each foot should be, from 0 throughout its stance to 1 in the middle of its swing."""
        return (self._phase()[:, None] - self._offsets).sin().clamp_min(0)

    def touching(self) -> torch.Tensor:
        """(envs, feet) bool."""
        return self._force.square().sum(2) > TOUCH_FORCE**2

    def heights(self) -> torch.Tensor:
        """(envs, feet): the z of each foot's origin."""
        return self._of_feet(self._robot.body_pos[:, :, 2])

    def slip(self) -> torch.Tensor:
        """(envs, feet): each foot's speed over the ground while it touches, in m/s."""
        velocity = self._robot.body_lin_vel
        return torch.hypot(self._of_feet(velocity[:, :, 0]), self._of_feet(velocity[:, :, 1])) * self.touching()

    def _phase(self) -> torch.Tensor:
        return self._task.progress_buf * self._radians_per_step

    def _of_feet(self, per_link: torch.Tensor) -> torch.Tensor:
        return per_link.T.index_select(0, self._feet).T  # transposed, it copies whole rows of memory
