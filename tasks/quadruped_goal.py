"""Walk to a goal among boxes. The policy knows where the goal is, and sees the boxes with a lidar."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

import vecrl
from vecrl import frames
from vecrl.locomotion import Gait, Motors, RobotConfig, add_robot, load_robot, standing_height

ROWS, COLUMNS = 2, 3  # of boxes, across the way to the goal
JITTER = 0.1  # m, of each box about its place
CLEARANCE = 0.5  # m; the rewarded path keeps the robot's centre this far from a box
FORESIGHT = 1.3  # m before a box at which that path begins to bend


class QuadrupedGoal(vecrl.VecTask):
    @dataclass
    class Config(RobotConfig):
        goal_distance: float = 4.0  # m from the start, in a random direction
        goal_radius: float = 0.3  # m; the robot has arrived within this distance of the goal
        box_width: float = 0.45  # m; each box is twice as high as the robot's trunk stands
        box_spacing: float = 1.6  # m between the centres of the boxes in a row
        speed: float = 0.8  # m/s; the walking speed that is rewarded
        action_scale: float = 0.25  # radians from the default pose to a joint's target, per unit of action
        delay: float = 0.01  # s from an action to its effect; rounded to physics steps
        self_collision: bool = True  # whether the robot's links hit each other

    def create_scene(self, scene: vecrl.Scene) -> None:
        asset = load_robot(self, Path(__file__).parent / "assets/quadruped.urdf")
        self.reach, width = standing_height(asset, self.cfg.default_pose), self.cfg.box_width
        scene.add_ground()
        add_robot(scene, asset, self.cfg.default_pose, 1.05 * self.reach, self.cfg.self_collision)
        box = vecrl.box((width, width, 2 * self.reach), mass=10, color=(0.65, 0.5, 0.35))
        for index in range(ROWS * COLUMNS):
            scene.add_actor(f"box_{index}", box, pos=(5, index, self.reach), fixed_base=True)

    def setup(self) -> None:
        cfg, robot = self.cfg, self.sim.actor("robot")
        self.follow_cfg(self.check_settings)
        self.robot, self.boxes = robot, [self.sim.actor(f"box_{index}") for index in range(ROWS * COLUMNS)]
        self.motors = Motors(self, robot, cfg.action_scale, corner_speed=0.5, delay=cfg.delay)
        self.num_actions = self.motors.num_actions
        self.gait = Gait(self, robot, cfg.feet, period=cfg.gait_period)
        self.stance_height = self.gait.heights()[0] - 0.05 * self.reach
        self.box_force = robot.contact_force_from(self.boxes)
        trunk = re.escape(robot.body_names[0])
        self.lidar = vecrl.RaySensor.lidar(self, robot, trunk, beams=24, fov=4.2, max_range=2, sees_self=False)
        self.goal = self.add_state("goal", 3)
        self.has_bumped = self.add_state("has_bumped", reset=False, dtype=torch.bool)

    def check_settings(self) -> None:
        cfg = self.cfg
        if min(cfg.speed, cfg.goal_radius, cfg.box_spacing) <= 0 or cfg.goal_distance < 3 * (cfg.box_width + 0.6):
            rule = "goal_distance at least 3 * (box_width + 0.6), so that the robot starts clear of the boxes"
            raise vecrl.VecrlError(f"Keep task.speed, goal_radius and box_spacing above zero, and {rule}.")

    def reset_envs(self, envs: torch.Tensor) -> None:
        cfg, uniform, pose = self.cfg, self.random.uniform, self.motors.default_pose
        self.robot.set_dof_state(pos=pose + uniform(-0.1, 0.1, len(pose)) * self.motors.is_free, envs=envs)
        self.motors.reset(envs)
        course = frames.quat_from_euler(0, 0, uniform(0, math.tau))
        self.goal = torch.where(envs[:, None], frames.rotate(course, (cfg.goal_distance, 0, 0)), self.goal)
        shifts = uniform(-0.5, 0.5, ROWS)
        for index, box in enumerate(self.boxes):
            row, column = divmod(index, COLUMNS)
            ahead = cfg.goal_distance * (row + 1) / (ROWS + 1) + uniform(-JITTER, JITTER)
            aside = cfg.box_spacing * (column - (COLUMNS - 1) / 2 + shifts[:, row]) + uniform(-JITTER, JITTER)
            pos = frames.rotate(course, torch.stack([ahead, aside, torch.full_like(ahead, self.reach)], dim=1))
            box.set_root_state(pos, frames.quat_from_euler(0, 0, uniform(0, math.tau)), envs=envs)

    def pre_physics_step(self, actions: torch.Tensor) -> None:
        self.motors.apply(actions)

    def post_physics_step(self) -> None:
        self.gait.update(torch.ones_like(self.has_bumped))
        self.has_bumped |= self.bumps() > 0

    def seen(self, points: torch.Tensor) -> torch.Tensor:
        """(envs, 2): how far points of the world are ahead of the robot, and to its left."""
        return frames.transform(self.robot.root_pos, frames.yaw_quat(self.robot.root_quat), points, inverse=True)[:, :2]

    def way(self) -> torch.Tensor:
        """(envs, 2): the direction that is rewarded, as the robot sees it. It bends around each box in the way."""
        straight, room = frames.normalize(self.seen(self.goal)), self.cfg.box_width / 2 + CLEARANCE
        way, left = straight, torch.stack([-straight[:, 1], straight[:, 0]], dim=1)
        for box in (self.seen(box.root_pos) for box in self.boxes):
            ahead, aside = (box * straight).sum(1, keepdim=True), (box * left).sum(1, keepdim=True)
            nearness = (1.5 - 1.5 * ahead / FORESIGHT).clamp(0, 1) * (1 + 2 * ahead / room).clamp(0, 1)
            way = way - 2 * nearness * (2 - 2 * aside.abs() / room).clamp(0, 1) * aside.sign() * left
        return frames.normalize(way)

    def bumps(self) -> torch.Tensor:
        return (self.box_force.norm(dim=2) > 1).sum(1)

    def has_fallen(self) -> torch.Tensor:
        return (self.robot.root_pos[:, 2] < 0.4 * self.cfg.height) | (self.robot.gravity_local[:, 2] > -0.5)

    def has_arrived(self) -> torch.Tensor:
        return (self.seen(self.goal).norm(dim=1) < self.cfg.goal_radius) & ~self.has_fallen()

    def compute_terminations(self) -> dict[str, torch.Tensor]:
        return {"arrived": self.has_arrived(), "fell": self.has_fallen()}

    def compute_rewards(self) -> dict[str, torch.Tensor]:
        robot, gait, cfg, way, lift = self.robot, self.gait, self.cfg, self.way(), self.gait.lift()
        turning = (2 * torch.atan2(way[:, 1], way[:, 0].clamp_min(0))).clamp(-1.2, 1.2)
        terms = {
            "track_lin_vel": torch.exp(-2 * (robot.root_lin_vel_local[:, :2] - cfg.speed * way).square().sum(1)),
            "track_ang_vel": torch.exp(-(robot.root_ang_vel_local[:, 2] - turning).square()),
            "arrival": self.has_arrived(),
            "bump": self.bumps() > 0,
            "fall": self.has_fallen(),
            "bounce": robot.root_lin_vel_local[:, 2].square(),
            "wobble": robot.root_ang_vel_local[:, :2].square().sum(1),
            "tilt": robot.gravity_local[:, :2].square().sum(1),
            "height": (robot.root_pos[:, 2] / cfg.height - 1).square(),
            "torque": robot.dof_force.square().sum(1),
            "action_rate": (self.actions - self.last_actions).square().sum(1),
            "in_step": (gait.touching() == (lift == 0)).float().mean(1),
            "foot_height": ((gait.heights() - self.stance_height) / (0.15 * cfg.height) - lift).square().mean(1),
            "foot_slip": gait.slip().square().sum(1),
        }
        return {name: term * cfg.reward_scales.get(name, 1) for name, term in terms.items()}

    def compute_metrics(self) -> dict[str, Any]:
        ends = {"success_rate": self.has_arrived(), "fall_rate": self.has_fallen(), "bump_rate": self.has_bumped}
        return {**{name: (value, self.reset_buf) for name, value in ends.items()}, **self.gait.metrics()}

    def compute_observations(self) -> dict[str, torch.Tensor]:
        robot, goal = self.robot, self.seen(self.goal)
        return {
            "ang_vel": robot.root_ang_vel_local,
            "gravity": robot.gravity_local,
            "dof_pos": robot.dof_pos - self.motors.default_pose,
            "dof_vel": robot.dof_vel,
            "actions": self.actions,
            "clock": self.gait.clock(),
            "goal": torch.cat([frames.normalize(goal), goal.norm(dim=1, keepdim=True).clamp_max(2)], dim=1),
            "ranges": self.lidar.read(),
            "lin_vel": robot.root_lin_vel_local,
            "way": self.way(),
        }

    def compute_markers(self) -> dict[str, vecrl.Marker]:
        return {"goal": vecrl.Marker.cylinder(self.goal, self.cfg.goal_radius, 0.02, color=(0.2, 0.8, 0.3))}
