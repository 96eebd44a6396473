"""Fly a quadrotor to a goal, and hover there."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

import vecrl
from vecrl import frames

BUILT_IN_ROBOT = Path(__file__).parent / "assets/quadrotor.xml"
GOAL_HEIGHT = 2.0  # m


class Hover(vecrl.VecTask):
    @dataclass
    class Config:
        robot: str | None = None  # an MJCF file, whose actuators are rotors: motors on sites
        thrust_scale: float = 0.5  # an action of 1 adds this share to the thrust with which a rotor hovers
        start_distance: float = 1.0  # m from the goal along each axis, at most
        start_noise: float = 0.5  # uniform noise on the starting tilt and velocities, in rad, m/s and rad/s
        goal_radius: float = 0.1  # m; an episode succeeds if it ends this near its goal

    def create_scene(self, scene: vecrl.Scene) -> None:
        asset = self.asset = vecrl.load_asset(self.cfg.robot or BUILT_IN_ROBOT)
        sites = [each.drive and each.drive.transmission.site for each in asset.actuators]
        if not sites or not all(site and site.link for site in sites) or asset.anchored:
            rotor = '<motor site="..." gear="0 0 1 0 0 0.02"/>'
            raise vecrl.VecrlError(f"'{asset.name}' must be free, and each of its actuators a rotor, as in {rotor}.")
        scene.add_ground()
        scene.add_actor("robot", asset, pos=(0, 0, GOAL_HEIGHT), quat=(0, 0, 0, 1))

    def setup(self) -> None:
        self.follow_cfg(self.check_settings)
        self.robot, self.num_actions = self.sim.actor("robot"), len(self.asset.actuators)
        self.hovering = torch.tensor(self.hovering_controls(), device=self.device)
        self.goal = self.add_state("goal", 3, reset=(0, 0, GOAL_HEIGHT))

    def hovering_controls(self) -> list[float]:
        """Those with which the rotors share the weight equally."""
        robot, controls = self.robot, []
        share = -self.settings.sim.gravity[2] * float(robot.mass[0].sum()) / self.num_actions
        for rotor, drive in zip(self.asset.actuators, self.asset.drives, strict=True):
            site: Any = drive.transmission.site
            quat = frames.quat_mul(robot.body_quat[0, robot.body_names.index(site.link)].cpu().double(), site.pose.quat)
            lift = drive.gain[0] * float(frames.rotate(quat, drive.transmission.gear[:3])[2])  # for a control of 1
            if lift <= 0:
                raise vecrl.VecrlError(f"The rotor '{rotor.name}' does not push upwards. Check its site and its gear.")
            most = lift * min(rotor.range[1], drive.force_range[1] / drive.gain[0] if drive.force_range else torch.inf)
            if most <= share:
                raise vecrl.VecrlError(
                    f"The rotor '{rotor.name}' lifts at most {most:.3g} N, and its share of the weight is "
                    f"{share:.3g} N. Raise its ctrlrange or its gear, or check the masses."
                )
            controls.append(share / lift)
        return controls

    def check_settings(self) -> None:
        cfg = self.cfg
        if min(cfg.thrust_scale, cfg.goal_radius) <= 0 or cfg.start_noise < 0 or not 0 <= cfg.start_distance < 1.8:
            rule = "start_noise not below it, and start_distance from 0 to under 1.8"
            raise vecrl.VecrlError(f"Keep task.thrust_scale and goal_radius above zero, {rule}.")

    def reset_envs(self, envs: torch.Tensor) -> None:
        offset, tilt, lin_vel, ang_vel = self.random.uniform(-1, 1, (4, 3)).unbind(1)
        noise = self.cfg.start_noise
        quat = frames.quat_from_euler(noise * tilt[:, 0], noise * tilt[:, 1], torch.pi * tilt[:, 2])
        self.robot.set_root_state(
            self.goal + self.cfg.start_distance * offset, quat, noise * lin_vel, noise * ang_vel, envs=envs
        )

    def pre_physics_step(self, actions: torch.Tensor) -> None:
        self.robot.set_controls(self.hovering * (1 + self.cfg.thrust_scale * actions))

    def distance(self) -> torch.Tensor:
        return (self.goal - self.robot.root_pos).norm(dim=1)

    def compute_terminations(self) -> dict[str, torch.Tensor]:
        return {
            "crashed": self.robot.contact_force.flatten(1).any(1),
            "flipped": self.robot.gravity_local[:, 2] > 0,
            "strayed": self.distance() > 4.0,
        }

    def compute_rewards(self) -> dict[str, torch.Tensor]:
        return {
            "near": 1 / (1 + self.distance()),
            "on_goal": torch.exp(-self.distance() / 0.2),
            "spin": torch.tanh(self.robot.root_ang_vel_local.norm(dim=1) / 4),
            "action_rate": (self.actions - self.last_actions).square().sum(1),
        }

    def compute_metrics(self) -> dict[str, Any]:
        at_end = {"success_rate": self.distance() < self.cfg.goal_radius, "goal_distance": self.distance()}
        return {name: (value, self.reset_buf) for name, value in at_end.items()}

    def compute_observations(self) -> dict[str, torch.Tensor]:
        robot = self.robot
        return {
            "to_goal": frames.rotate(robot.root_quat, self.goal - robot.root_pos, inverse=True),
            "lin_vel": robot.root_lin_vel_local,
            "gravity": robot.gravity_local,
            "ang_vel": robot.root_ang_vel_local,
            "actions": self.actions,
        }

    def compute_markers(self) -> dict[str, vecrl.Marker]:
        reached = self.distance() < self.cfg.goal_radius
        return {"goal": vecrl.Marker.goal(self.goal, self.cfg.goal_radius, reached=reached)}
