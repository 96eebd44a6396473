"""Bring an arm's hand to a goal, and hold it there."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

import vecrl
from vecrl.manipulation import CONTROLS, Arm, ArmConfig, Control, add_arm

BUILT_IN_ARM = Path(__file__).parent / "assets/arm.urdf"
HARD_PRESS = 40.0  # N


class Reach(vecrl.VecTask):
    @dataclass
    class Config(ArmConfig):
        # what actions move: the joints, or the hand by inverse kinematics or by operational-space control
        control: Control = "joints"
        speed: float = 1.0  # a factor on how fast an action of 1 moves the arm
        start_noise: float = 0.2  # radians of uniform noise on the joints' starting positions
        goal_radius: float = 0.02  # m; an episode succeeds if it ends this near its goal

    def create_scene(self, scene: vecrl.Scene) -> None:
        scene.add_ground()
        self.chain = add_arm(self, scene, BUILT_IN_ARM)

    def setup(self) -> None:
        self.follow_cfg(self.check_settings)
        self.robot = self.sim.actor("robot")
        self.arm = Arm(self, self.robot, self.chain)
        self.control = CONTROLS[self.cfg.control](self, self.arm, self.cfg.speed)
        self.num_actions = self.control.num_actions
        self.ground_force = self.robot.contact_force_from("ground")
        self.goal = self.add_state("goal", 3)

    def check_settings(self) -> None:
        if self.cfg.goal_radius <= 0 or self.cfg.start_noise < 0:
            raise vecrl.VecrlError("Keep task.goal_radius above zero, and start_noise not below it.")

    def somewhere(self, least_height: float) -> torch.Tensor:
        """(envs, 3): points in the workspace, above that share of its height."""
        lowest, highest = self.arm.workspace
        # Not `torch.lerp`, whose last bit differs between devices.
        return lowest + (highest - lowest) * self.random.uniform([0, 0, least_height], 1, 3)

    def reset_envs(self, envs: torch.Tensor) -> None:
        self.arm.reset(envs, self.cfg.start_noise)
        self.goal = torch.where(envs[:, None], self.somewhere(least_height=0.25), self.goal)

    def pre_physics_step(self, actions: torch.Tensor) -> None:
        self.control.apply(actions)

    def to_goal(self) -> torch.Tensor:
        return self.goal - self.arm.pose()[0]

    def nearness(self, offset: torch.Tensor) -> torch.Tensor:
        """From 0 to 1. It rises both from afar and over the last centimetres."""
        distance = offset.norm(dim=1) / self.arm.reach
        return 1 - (torch.tanh(distance / 0.25) + torch.tanh(distance / 0.04)) / 2

    def is_at_goal(self) -> torch.Tensor:
        return self.to_goal().norm(dim=1) < self.cfg.goal_radius

    def compute_rewards(self) -> dict[str, torch.Tensor]:
        return {
            "goal": self.nearness(self.to_goal()),
            "tilt": 1 + self.arm.axes()[0][:, 2],
            "ground": torch.tanh(self.ground_force[:, :, 2].sum(1) / HARD_PRESS),
            "joint_speed": self.arm.of_joints(self.robot.dof_vel).square().sum(1),
            "action_rate": (self.actions - self.last_actions).square().sum(1),
        }

    def compute_metrics(self) -> dict[str, Any]:
        at_end = {"success_rate": self.is_at_goal(), "goal_distance": self.to_goal().norm(dim=1)}
        return {name: (value, self.reset_buf) for name, value in at_end.items()}

    def compute_observations(self) -> dict[str, torch.Tensor]:
        return {
            "dof_pos": self.robot.dof_pos,
            "dof_vel": self.robot.dof_vel,
            "actions": self.actions,
            "hand_axes": torch.cat(self.arm.axes(), dim=1),
            "to_goal": self.to_goal(),
            "near_goal": torch.tanh(self.to_goal() / (0.04 * self.arm.reach)),
        }

    def compute_markers(self) -> dict[str, vecrl.Marker]:
        return {"goal": vecrl.Marker.goal(self.goal, self.cfg.goal_radius, reached=self.is_at_goal())}
