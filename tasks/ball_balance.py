"""Catch a ball on a tilting tray, and bring it to rest on a target."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

import vecrl
from vecrl import frames

TRAY_HEIGHT = 0.5  # m, of its surface
BALL_RADIUS = 0.04  # m
MOST_TILT = 0.4  # radians
AT_REST = 0.05  # m/s


class BallBalance(vecrl.VecTask):
    @dataclass
    class Config:
        tilt_speed: float = 2.0  # rad/s at which an action of 1 moves a joint's target
        target_radius: float = 0.03  # m; an episode succeeds if it ends with the ball at rest this near the target
        throw_speed: float = 0.5  # m/s; at level 1, the ball's first velocity along x and along y is up to this
        level: float = 0.25  # the share of `throw_speed` in use; the curriculum raises it to 1

    def create_scene(self, scene: vecrl.Scene) -> None:
        scene.add_ground()
        scene.add_actor("table", vecrl.load_asset(Path(__file__).parent / "assets/tilting_tray.urdf"), fixed_base=True)
        scene.add_actor("ball", vecrl.sphere(BALL_RADIUS, mass=0.2, color=(0.9, 0.2, 0.15)), pos=(0, 0, 0.7))

    def setup(self) -> None:
        self.follow_cfg(self.check_settings)
        self.table, self.ball = self.sim.actor("table"), self.sim.actor("ball")
        self.table.set_drive(stiffness=60.0, damping=2.5)
        self.num_actions, self.tray = 2, self.table.body_names.index("tray")
        self.tray_force = self.ball.contact_force_from(self.table, other_bodies="tray")[:, 0]
        self.ground_force = self.ball.contact_force_from("ground")[:, 0]
        self.target = self.add_state("target", 3)  # in the tray's frame

    def check_settings(self) -> None:
        cfg = self.cfg
        if min(cfg.tilt_speed, cfg.target_radius) <= 0 or cfg.throw_speed < 0 or not 0 <= cfg.level <= 1:
            rule = "throw_speed not below it, and level from 0 to 1"
            raise vecrl.VecrlError(f"Keep task.tilt_speed and target_radius above zero, {rule}.")

    def reset_envs(self, envs: torch.Tensor) -> None:
        pos = self.random.uniform([-0.15, -0.15, TRAY_HEIGHT + 0.1], [0.15, 0.15, TRAY_HEIGHT + 0.25], 3)
        velocity = self.cfg.level * self.cfg.throw_speed * self.random.uniform([-1, -1, 0], [1, 1, 0], 3)
        self.ball.set_root_state(pos=pos, lin_vel=velocity, envs=envs)
        self.target = torch.where(
            envs[:, None], self.random.uniform([-0.15, -0.15, 0], [0.15, 0.15, 0], 3), self.target
        )

    def pre_physics_step(self, actions: torch.Tensor) -> None:
        targets = self.table.dof_targets + self.dt * self.cfg.tilt_speed * actions
        self.table.set_dof_targets(targets.clamp(-MOST_TILT, MOST_TILT))

    def tray_pose(self) -> tuple[torch.Tensor, torch.Tensor]:
        return self.table.body_pos[:, self.tray], self.table.body_quat[:, self.tray]

    def error(self) -> torch.Tensor:
        """(envs, 2): from the target to the ball, along the tray."""
        return (frames.transform(*self.tray_pose(), self.ball.root_pos, inverse=True) - self.target)[:, :2]

    def is_settled(self) -> torch.Tensor:
        is_near = self.error().norm(dim=1) < self.cfg.target_radius
        return is_near & (self.ball.root_lin_vel.norm(dim=1) < AT_REST) & (self.tray_force[:, 2] > 0)

    def compute_terminations(self) -> dict[str, torch.Tensor]:
        return {"dropped": self.ground_force[:, 2] > 0}

    def compute_rewards(self) -> dict[str, torch.Tensor]:
        distance = self.error().norm(dim=1)
        return {
            "near": torch.exp(-distance / 0.2),
            "on_target": torch.exp(-distance / self.cfg.target_radius),
            "effort": self.actions.square().sum(1),
            "drop": self.terminated,
        }

    def compute_metrics(self) -> dict[str, Any]:
        return {
            "success_rate": (self.is_settled(), self.reset_buf),
            "drop_rate": (self.terminated, self.reset_buf),
            "level": self.cfg.level,
        }

    def update_curriculum(self, iteration: int, metrics: Any) -> None:
        if metrics["drop_rate"] < 0.2:
            self.cfg.level = min(self.cfg.level + 0.25, 1.0)

    def compute_observations(self) -> dict[str, torch.Tensor]:
        return {
            "error": self.error(),
            "target": self.target[:, :2],
            "ball_height": self.ball.root_pos[:, 2],
            "ball_vel": self.ball.root_lin_vel,
            "dof_pos": self.table.dof_pos,
            "dof_vel": self.table.dof_vel,
            "dof_targets": self.table.dof_targets,
        }

    def compute_markers(self) -> dict[str, vecrl.Marker]:
        pos, quat = self.tray_pose()
        target = frames.transform(pos, quat, self.target)
        return {
            "target": vecrl.Marker.cylinder(target, self.cfg.target_radius, 0.004, quat, color=(0.2, 0.8, 0.3)),
            "velocity": vecrl.Marker.arrow(self.ball.root_pos, 0.5 * self.ball.root_lin_vel, radius=0.005),
        }
