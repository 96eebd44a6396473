"""Jump on the spot and land, once in each turn of the clock."""

from dataclasses import dataclass
from typing import Any

import torch

import vecrl

Quadruped: Any = vecrl.load_task("Quadruped")

# Seconds into the episode.
CROUCH, TAKE_OFF, LANDED, AGAIN = 0.2, 0.6, 1.5, 2.0
CROUCHED = 0.6  # of the standing height
KEPT_REWARDS = ("wobble", "tilt", "torque", "action_rate", "foot_slip", "collision", "fall")


class QuadrupedJump(Quadruped):
    @dataclass
    class Config:
        jump_height: float = 0.33  # m by which the trunk should rise above standing

    def setup(self) -> None:
        super().setup()
        self.peak = self.add_state("peak")  # the trunk's greatest height above standing
        self.add_state("best_promise", reset=-CROUCHED * self.height)
        self.add_state("progress")

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.cfg.jump_height <= 0:
            raise vecrl.VecrlError(f"task.jump_height must be above 0, not {self.cfg.jump_height:g}.")

    def clock_period(self) -> float:
        return AGAIN

    def post_physics_step(self) -> None:
        super().post_physics_step()
        rise = self.trunk_height() - (self.start_height - self.drop)
        upwards = self.robot.root_lin_vel[:, 2].clamp_min(0)
        self.peak = self.peak.maximum(rise)
        # Rewarding the height that the present speed would reach pays for a push while it is made.
        promise = (rise + upwards.square() / (2 * 9.81)).clamp_max(self.cfg.jump_height)
        seconds = self.progress_buf * self.dt
        self.progress = (promise - self.best_promise).clamp_min(0) * ((seconds > TAKE_OFF) & (seconds < LANDED))
        self.best_promise += self.progress

    def compute_rewards(self) -> dict[str, torch.Tensor]:
        robot, walking, seconds = self.robot, super().compute_rewards(), self.progress_buf * self.dt
        grounded, resting = (seconds <= TAKE_OFF) | (seconds >= LANDED), (seconds <= CROUCH) | (seconds >= LANDED)
        wanted = torch.where(resting, 1.0, CROUCHED)
        posture = 1 - (self.trunk_height() / self.height - wanted).abs() / (1 - CROUCHED)
        return {name: walking[name] for name in KEPT_REWARDS} | {
            "rise": self.progress / self.cfg.jump_height,
            "peak": (1 - (self.peak / self.cfg.jump_height - 1).abs()) * ~grounded,
            "posture": posture * grounded * self.gait.touching().float().mean(1),
            "in_place": torch.exp(-4 * robot.root_lin_vel[:, :2].square().sum(1) - robot.root_ang_vel[:, 2].square()),
            "pose": walking["pose"] * (0.2 + 0.8 * resting),
        }

    def compute_metrics(self) -> dict[str, Any]:
        ended, walking = self.reset_buf, super().compute_metrics()
        landed = ~self.terminated & self.gait.touching().all(1) & (self.robot.root_lin_vel.norm(dim=1) < 0.3)
        return {
            "jump_height": (self.peak, ended),
            "landing_rate": (landed, ended),
            "drift": (self.robot.root_pos[:, :2].norm(dim=1), ended),
            **{name: walking[name] for name in ("fall_rate", "undesired_contact_rate", "torque_saturation", "power")},
        }

    def compute_observations(self) -> dict[str, torch.Tensor]:
        walking = super().compute_observations()
        del walking["command"]
        return walking | {"jump_so_far": torch.stack([self.peak, self.best_promise], dim=1)}
