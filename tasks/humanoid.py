"""Run along x, as in Gymnasium's Humanoid-v5, less its contact cost and the observations that it can switch off."""

from dataclasses import dataclass
from typing import Any

import torch

import vecrl
from vecrl.locomotion import rotate

Ant: Any = vecrl.load_task("Ant")


class Humanoid(Ant):
    MODEL = "humanoid.xml"

    @dataclass
    class Config:
        healthy_height: tuple[float, float] = (1.0, 2.0)  # m; the episode ends if the torso leaves this range
        start_noise: float = 0.01  # uniform noise on every starting position and velocity

    def distance(self) -> torch.Tensor:
        """Of the centre of mass."""
        robot = self.robot
        centres = robot.body_pos[:, :, 0] + rotate(robot.body_quat, robot.com)[:, :, 0]
        return (robot.mass * centres).sum(1) / robot.mass.sum(1)

    def start_velocity(self, size: int) -> torch.Tensor:
        return self.random.uniform(-self.cfg.start_noise, self.cfg.start_noise, size)
