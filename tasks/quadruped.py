"""Follow velocity commands on flat ground."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

import vecrl
from vecrl.locomotion import Gait, VelocityCommand, standing_height

BUILT_IN_ROBOT = Path(__file__).parent / "assets/quadruped.urdf"
FALLEN_TILT = math.radians(60)
FALLEN_HEIGHT = 0.3  # of the standing height, for a trunk with no shape to touch the ground with


class Quadruped(vecrl.VecTask):
    @dataclass
    class Config:
        robot: str | None = None  # a URDF or an MJCF file; unset is the built-in robot
        feet: str = "(?i).*foot"  # a pattern of link names
        default_pose: dict[str, float] = field(default_factory=lambda: {".*thigh.*": 0.95, ".*calf.*": -1.8})
        stiffness: float = 35.0  # N m / rad
        damping: float = 0.7  # N m s / rad
        armature: float = 0.01  # kg m^2
        action_scale: float = 0.25  # radians from the default pose, per unit of action
        start_noise: float = 0.1  # radians about the default pose
        command_forward: tuple[float, float] = (-1.0, 1.0)  # m/s
        command_sideways: tuple[float, float] = (-1.0, 1.0)  # m/s
        command_turning: tuple[float, float] = (-1.0, 1.0)  # rad/s
        command_period: float = 5.0  # s
        tracking_width: float = 0.5  # the error at which a tracking reward falls to 1/e
        gait_period: float = 0.32  # s
        step_height: float = 0.15  # as a share of the standing height

    def create_scene(self, scene: vecrl.Scene) -> None:
        asset = vecrl.load_asset(self.cfg.robot or BUILT_IN_ROBOT)
        if asset.anchored:
            raise vecrl.VecrlError(f"'{asset.name}' is held to the world. Give its root body a <freejoint/>.")
        self.trunk_is_solid = any(link.shapes for link in asset.links if link.body == 0)
        try:
            self.height = standing_height(asset, self.cfg.default_pose)
        except vecrl.VecrlError as error:
            raise vecrl.VecrlError(f"{error} The setting is task.default_pose={{pattern: angle, ...}}.") from None
        scene.add_ground()
        scene.add_actor("robot", asset, pos=(0, 0, 1.05 * self.height))

    def setup(self) -> None:
        cfg = self.cfg
        robot = self.robot = self.sim.actor("robot")
        self.num_actions = len(robot.dof_names)
        robot.set_drive(stiffness=cfg.stiffness, damping=cfg.damping)
        robot.set_parameters(armature=cfg.armature)
        robot.set_dof_state(pos=cfg.default_pose)
        self.default_pose = robot.dof_pos[0].clone()
        self.trunk_force = robot.contact_sensor(re.escape(robot.body_names[0])) if self.trunk_is_solid else None
        try:
            feet = robot.find_bodies(cfg.feet)
        except vecrl.VecrlError as error:
            raise vecrl.VecrlError(f"{error} Name the feet with task.feet=PATTERN.") from None
        self.not_foot = torch.ones(len(robot.body_names), device=self.device).index_fill(0, feet, 0)
        x, y, z = robot.body_pos[0, feet].T
        self.stance_height = z - (robot.root_pos[0, 2] - self.height)  # of each foot's origin, when it stands
        trot = 0.5 * ((x > x.mean()) != (y > y.mean()))  # diagonal feet swing together
        self.gait = Gait(self, robot, cfg.feet, offsets=trot.tolist(), period=cfg.gait_period)
        self.command = VelocityCommand(
            self,
            robot,
            forward=cfg.command_forward,
            sideways=cfg.command_sideways,
            turning=cfg.command_turning,
            period=cfg.command_period,
        )

    def reset_envs(self, envs: torch.Tensor) -> None:
        noise = self.random.uniform(-self.cfg.start_noise, self.cfg.start_noise, self.num_actions)
        self.robot.set_dof_state(pos=self.default_pose + noise, envs=envs)
        self.command.draw(envs)

    def pre_physics_step(self, actions: torch.Tensor) -> None:
        self.robot.set_dof_targets(self.default_pose + self.cfg.action_scale * actions)

    def post_physics_step(self) -> None:
        self.command.update()

    def compute_terminations(self) -> dict[str, torch.Tensor]:
        if self.trunk_force is None:
            down = self.robot.root_pos[:, 2] < FALLEN_HEIGHT * self.height
        else:
            down = self.trunk_force[:, 0, 2] > 0
        return {"trunk_contact": down, "tilted": self.robot.gravity_local[:, 2] > -math.cos(FALLEN_TILT)}

    def compute_rewards(self) -> dict[str, torch.Tensor]:
        robot, gait = self.robot, self.gait
        lin_vel_error, ang_vel_error = self.command.errors()
        lift = gait.lift()
        lifted = (gait.heights() - self.stance_height) / (self.cfg.step_height * self.height)
        return {
            "track_lin_vel": torch.exp(-(lin_vel_error / self.cfg.tracking_width).square()),
            "track_ang_vel": torch.exp(-(ang_vel_error / self.cfg.tracking_width).square()),
            "bounce": robot.root_lin_vel_local[:, 2].square(),
            "wobble": robot.root_ang_vel_local[:, :2].square().sum(1),
            "tilt": robot.gravity_local[:, :2].square().sum(1),
            "height": (robot.root_pos[:, 2] / self.height - 1).square(),
            "pose": (robot.dof_pos - self.default_pose).square().sum(1),
            "torque": robot.dof_force.square().sum(1),
            "action_rate": (self.actions - self.last_actions).square().sum(1),
            "in_step": (gait.touching() == (lift == 0)).float().mean(1),
            "foot_height": (lifted - lift).square().mean(1),
            "foot_slip": gait.slip().square().sum(1),
            "collision": self.not_foot @ (robot.contact_force[:, :, 2].T > 1).float(),
            "fall": self.terminated,
        }

    def total_reward(self, terms: Mapping[str, torch.Tensor]) -> torch.Tensor:
        # While penalties outweigh the rest, falling would be the best move. So only a fall may cost more than all.
        total = super().total_reward(terms)
        return torch.where(self.terminated, total, total.clamp_min(0))

    def compute_metrics(self) -> dict[str, Any]:
        return {**self.command.metrics(), "fall_rate": (self.terminated, self.reset_buf)}

    def compute_observations(self) -> dict[str, torch.Tensor]:
        robot = self.robot
        return {
            "ang_vel": robot.root_ang_vel_local,
            "gravity": robot.gravity_local,
            "command": self.command.value,
            "dof_pos": robot.dof_pos - self.default_pose,
            "dof_vel": robot.dof_vel,
            "actions": self.actions,
            "clock": self.gait.clock(),
            # A real robot cannot measure these, so the YAML gives them to the critic alone.
            "lin_vel": robot.root_lin_vel_local,
            "height": robot.root_pos[:, 2],
            "feet_touching": self.gait.touching(),
        }
