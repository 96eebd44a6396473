"""Follow velocity commands on two legs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

import vecrl
from vecrl.locomotion import Gait, heading, load_robot, rotate

Quadruped: Any = vecrl.load_task("Quadruped")

BUILT_IN_ROBOT = Path(__file__).parent / "assets/biped.urdf"
KNEELING = 0.6  # of the standing height


class Biped(Quadruped):
    @dataclass
    class Config:
        swing_share: float = 0.42  # the share of the gait's period for which each foot is in the air
        # the gap between the feet below which `crossing` is penalised, as a share of the standing height; the starting
        # gap if that is smaller
        least_width: float = 0.2

    def load_robot_asset(self) -> vecrl.Asset:
        return load_robot(self, BUILT_IN_ROBOT, legs=2)

    def create_gait(self) -> Gait:
        cfg, period = self.cfg, self.clock_period()
        gait = Gait(self, self.robot, cfg.feet, offsets=(0, 0.5), period=period, flat_feet=True, wheels=cfg.wheels)
        self.follow_cfg(lambda: gait.set_timing(self.clock_period(), self.cfg.swing_share))
        return gait

    def setup(self) -> None:
        super().setup()
        self.feet = self.robot.find_bodies(self.cfg.feet)
        # Each foot's own directions of forwards and up, which are the world's as it stands.
        quat, axes = self.robot.body_quat[0, self.feet], torch.eye(3, device=self.device)
        self.toes_and_insteps = rotate(quat, axes[::2, None], inverse=True)[:, None]
        width = self.width(self.to_the_left())[0]
        self.first_side, self.least_width = width.sign(), width.abs()
        self.follow_cfg(lambda: self.least_width.copy_(width.abs().clamp_max(self.cfg.least_width * self.height)))

    def to_the_left(self) -> torch.Tensor:
        cos, sin = heading(self.robot.root_quat).T
        return torch.stack([-sin, cos], dim=1)

    def width(self, left: torch.Tensor) -> torch.Tensor:
        """How far the first foot is to the left of the second."""
        first, second = self.gait.positions()[:, :, :2].unbind(1)
        return ((first - second) * left).sum(1)

    def compute_terminations(self) -> dict[str, torch.Tensor]:
        return super().compute_terminations() | {"kneeling": self.trunk_height() < KNEELING * self.height}

    def reward_terms(self) -> dict[str, torch.Tensor]:
        quat, left = self.robot.body_quat.index_select(1, self.feet), self.to_the_left()
        if self.gait.axles is None:
            toes, insteps = rotate(quat, self.toes_and_insteps)[..., :2]
        else:  # a wheel spins, so only its axle tells how it stands
            x, y, z = rotate(quat, self.gait.axles / self.gait.axles.norm(dim=1, keepdim=True)).unbind(2)
            toes, insteps = torch.stack([y, -x], dim=2), z[..., None]
        return super().reward_terms() | {
            "foot_tilt": insteps.square().sum((1, 2)),
            "foot_twist": (toes * left[:, None]).sum(2).square().sum(1),
            "crossing": (1 - self.first_side * self.width(left) / self.least_width).clamp(0, 1),
        }
