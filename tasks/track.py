"""Follow a motion clip with a humanoid, by the recipe of BeyondMimic (Liao et al. 2025)."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch

import vecrl
from vecrl import frames, locomotion
from vecrl.locomotion import Motion, MotionConfig, Motors, Starts, load_motion, load_robot, push

BUILT_IN_ROBOT = Path(__file__).parent / "assets/biped.urdf"
BUILT_IN_CLIP = Path(__file__).parent / "assets/biped_squats_15hz.csv"
USUAL_HEIGHT = 0.76  # m, of the root of the robot for which the lengths below hold; they follow a robot's size
SOFT_RANGE = 0.95  # of a joint's range; beyond it, `joint_limits` is penalised


class Track(vecrl.VecTask):
    @dataclass
    class Config(MotionConfig):
        self_collision: bool = True  # whether the robot's links hit each other
        action_scale: float = 0.4  # radians from the clip's pose to a joint's target, per unit of action
        # the share of a joint's speed limit above which its torque fades, to reach zero at the limit
        corner_speed: float = 0.5
        delay: float = 0.01  # s from an action to its effect, on average; rounded to physics steps
        delay_spread: float = 1.0  # each episode's delay differs from `delay` by up to this share of it
        push_speed: float = 0.3  # m/s, added along x and y to the root's velocity at random times
        push_interval: float = 3.0  # s between pushes, on average
        start: Literal["anywhere", "beginning"] = "anywhere"  # where in a clip an episode starts
        hard_starts: float = 0.5  # the share of starts from `anywhere` that lie shortly before a recent failure
        start_noise: float = 1.0  # a factor on the noise of a start: 0.1 rad in tilt and joints, and 0.3 m/s or rad/s
        most_drift: float = 0.25  # m; an episode ends if the anchor, a hand or a foot is this far off in height
        most_tilt: float = 0.8  # rad; or if the anchor's tilt is this far off

    def create_scene(self, scene: vecrl.Scene) -> None:
        asset = load_robot(self, BUILT_IN_ROBOT, legs=2, whole_body=True)
        self.clips = load_motion(self, asset, BUILT_IN_CLIP)
        self.size = self.cfg.height / USUAL_HEIGHT
        scene.add_ground()
        locomotion.add_robot(scene, asset, self.cfg.default_pose, self.cfg.height, self.cfg.self_collision)

    def setup(self) -> None:
        cfg = self.cfg
        self.follow_cfg(self.check_settings)
        robot = self.robot = self.sim.actor("robot")
        self.motors = Motors(self, robot, cfg.action_scale, cfg.corner_speed, cfg.delay, cfg.delay_spread)
        self.num_actions = self.motors.num_actions
        self.motion = Motion(self, robot, self.clips)
        self.starts = Starts(self, self.motion)
        self.motion.anticipate()
        self.follow_cfg(lambda: self.motors.set_action_scale(cfg.action_scale))
        self.follow_cfg(lambda: self.motors.set_corner_speed(cfg.corner_speed))
        self.follow_cfg(lambda: self.motors.set_delay(cfg.delay, cfg.delay_spread))

    def check_settings(self) -> None:
        cfg = self.cfg
        if min(cfg.most_drift, cfg.most_tilt) <= 0 or cfg.start_noise < 0 or not 0 <= cfg.hard_starts <= 1:
            rule = "start_noise not below it, and hard_starts from 0 to 1"
            raise vecrl.VecrlError(f"Keep task.most_drift and most_tilt above zero, {rule}.")

    def reset_envs(self, envs: torch.Tensor) -> None:
        cfg = self.cfg
        frame = self.starts.draw(envs, cfg.hard_starts) if cfg.start == "anywhere" else self.starts.beginnings()
        self.motion.start(envs, frame, cfg.start_noise, self.motors.is_free)
        self.motors.reset(envs, around=self.motion.joint_targets())

    def update_curriculum(self, iteration: int, metrics: Mapping[str, float]) -> None:
        self.starts.learn()

    def pre_physics_step(self, actions: torch.Tensor) -> None:
        self.motors.apply(actions, around=self.motion.joint_targets())
        push(self, self.robot, speed=self.cfg.push_speed, interval=self.cfg.push_interval)

    def post_physics_step(self) -> None:
        self.motion.advance()

    def compute_terminations(self) -> dict[str, torch.Tensor]:
        motion, limit = self.motion, self.cfg.most_drift * self.size
        offset, _, tilt = motion.anchor_errors()
        heights = motion.pose_errors()[0][:, :, 2].index_select(1, motion.ends)
        return {
            "anchor_height": offset[:, 2].abs() > limit,
            "anchor_tilt": tilt > self.cfg.most_tilt,
            "limb_height": heights.abs().amax(1) > limit,
        }

    def compute_rewards(self) -> dict[str, torch.Tensor]:
        motion, size = self.motion, self.size

        def closeness(squares: torch.Tensor, width: float) -> torch.Tensor:
            return torch.exp(-squares.index_select(1, motion.tracked).mean(1) / width**2)

        offset, angle, _ = motion.anchor_errors()
        (offsets, angles), (linear, angular) = motion.pose_errors(), motion.velocity_errors()
        lower, upper = self.robot.dof_pos_limits.clamp(-1e3, 1e3).unbind(2)
        beyond = (self.robot.dof_pos - (lower + upper) / 2).abs() - SOFT_RANGE * (upper - lower) / 2
        return {
            "anchor_pos": torch.exp(-offset.square().sum(1) / (0.3 * size) ** 2),
            "anchor_turn": torch.exp(-(angle / 0.4).square()),
            "body_pos": closeness(offsets.square().sum(2), 0.15 * size),
            "body_turn": closeness(angles.square(), 0.4),
            "body_lin_vel": closeness(linear.square().sum(2), size**0.5),
            "body_ang_vel": closeness(angular.square().sum(2), 3.14 / size**0.5),
            "action_rate": (self.actions - self.last_actions).square().sum(1),
            "joint_limits": beyond.clamp_min(0).sum(1),
        }

    def total_reward(self, terms: Mapping[str, torch.Tensor]) -> torch.Tensor:
        # While penalties outweigh the rest, falling would be the best move.
        return super().total_reward(terms).clamp_min(0)

    def compute_metrics(self) -> dict[str, Any]:
        motion = self.motion
        return {
            "success_rate": (~self.terminated, self.reset_buf),
            "body_error": motion.body_error(),
            "joint_error": (self.robot.dof_pos - motion.dof_pos).abs().mean(1),
            "anchor_error": motion.anchor_errors()[0].norm(dim=1),
            **self.motors.metrics(),
        }

    def compute_observations(self) -> dict[str, torch.Tensor]:
        robot, motion = self.robot, self.motion

        def local(vectors: torch.Tensor) -> torch.Tensor:
            return frames.rotate(robot.root_quat[:, None], vectors, inverse=True)

        return {
            "clip_dof_pos": motion.dof_pos,
            "clip_dof_vel": motion.dof_vel,
            "clip_turn": motion.turn(),
            "ang_vel": robot.root_ang_vel_local,
            "gravity": robot.gravity_local,
            "dof_error": robot.dof_pos - motion.dof_pos,
            "dof_vel": robot.dof_vel,
            "actions": self.actions,
            # A real robot cannot measure these, so the YAML gives them to the critic alone.
            "lin_vel": robot.root_lin_vel_local,
            "anchor_offset": local(motion.anchor_errors()[0][:, None]),
            "end_offsets": local(motion.pose_errors()[0].index_select(1, motion.ends)),
            "lin_vel_error": local(motion.velocity_errors()[0][:, :1]),
        }

    def compute_markers(self) -> dict[str, vecrl.Marker]:
        return {"clip": self.motion.ghost()}
