"""Run along x, with the model, rewards and observations of Gymnasium's Ant-v5, less its contact terms."""

from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import torch

import vecrl


class Ant(vecrl.VecTask):
    MODEL = "ant.xml"

    @dataclass
    class Config:
        healthy_height: tuple[float, float] = (0.2, 1.0)  # m; the episode ends if the torso leaves this range
        start_noise: float = 0.1  # the noise on every starting position (uniform) and velocity (normal)

    def create_scene(self, scene: vecrl.Scene) -> vecrl.Scene:
        return vecrl.Scene.from_mjcf(f"{files('gymnasium')}/envs/mujoco/assets/{self.MODEL}", dt=scene.dt)

    def setup(self) -> None:
        self.robot = self.sim.actor("torso")
        self.num_actions = len(self.robot.actuator_names)
        self.start = torch.cat([self.robot.root_pos[0], self.robot.root_quat[0], self.robot.dof_pos[0]])
        self.speed = self.add_state("speed")
        self.last_distance = self.add_state("last_distance")

    def distance(self) -> torch.Tensor:
        return self.robot.root_pos[:, 0]

    def start_velocity(self, size: int) -> torch.Tensor:
        return self.random.normal(0, self.cfg.start_noise, size)

    def reset_envs(self, envs: torch.Tensor) -> None:
        pos = self.start + self.random.uniform(-self.cfg.start_noise, self.cfg.start_noise, len(self.start))
        vel = self.start_velocity(len(self.start) - 1)
        self.robot.set_root_state(pos[:, :3], pos[:, 3:7], vel[:, :3], vel[:, 3:6], envs=envs)
        self.robot.set_dof_state(pos[:, 7:], vel[:, 6:], envs=envs)

    def pre_physics_step(self, actions: torch.Tensor) -> None:
        self.last_distance = self.distance()
        self.robot.set_controls(actions)  # in the order of the file's actuators, which is not that of its joints

    def post_physics_step(self) -> None:
        self.speed = (self.distance() - self.last_distance) / self.dt

    def compute_terminations(self) -> dict[str, torch.Tensor]:
        (lowest, highest), height = self.cfg.healthy_height, self.robot.root_pos[:, 2]
        return {"unhealthy": (height < lowest) | (height > highest)}

    def compute_rewards(self) -> dict[str, torch.Tensor]:
        return {"forward": self.speed, "healthy": ~self.terminated, "control": self.actions.square().sum(1)}

    def compute_metrics(self) -> dict[str, Any]:
        return {"speed": self.speed, "fall_rate": (self.terminated, self.reset_buf)}

    def compute_observations(self) -> dict[str, torch.Tensor]:
        robot = self.robot
        return {
            "height": robot.root_pos[:, 2],
            "quat_wxyz": robot.root_quat.roll(1, dims=1),
            "joint_pos": robot.dof_pos,
            "world_lin_vel": robot.root_lin_vel,
            "ang_vel": robot.root_ang_vel_local,
            "dof_vel": robot.dof_vel,
        }
