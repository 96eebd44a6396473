"""Follow velocity commands on flat ground."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch

import vecrl
from vecrl import locomotion
from vecrl.locomotion import Gait, Ground, Motors, Poise, RobotConfig, Trunk, VelocityCommand, load_robot, push

BUILT_IN_ROBOT = Path(__file__).parent / "assets/quadruped.urdf"


class Quadruped(vecrl.VecTask):
    @dataclass
    class Config(RobotConfig):
        ground: Literal["plane", "mesh"] = "plane"  # mesh is a flat triangle mesh, 120 m square
        self_collision: bool = True  # whether the robot's links hit each other
        action_scale: float = 0.25  # radians from the default pose to a joint's target, per unit of action
        # the share of a joint's speed limit above which its torque fades, to reach zero at the limit
        corner_speed: float = 0.5
        delay: float = 0.01  # s from an action to its effect, on average; rounded to physics steps
        delay_spread: float = 1.0  # each episode's delay differs from `delay` by up to this share of it
        push_speed: float = 0.5  # m/s, added along x and y to the trunk's velocity at random times
        push_interval: float = 5.0  # s between pushes, on average
        start_noise: float = 0.1  # radians of uniform noise on the joints' starting positions
        # m/s; the range of forward commands. Robots fall at sharp changes of command, so training changes it more
        # often, and by more, than evaluation does
        command_forward: tuple[float, float] = (-1.2, 1.2)
        command_sideways: tuple[float, float] = (-1.2, 1.2)  # m/s; the range of sideways commands
        command_turning: tuple[float, float] = (-1.2, 1.2)  # rad/s; the range of turning commands
        command_period: float = 2.0  # s between commands
        command_standing: float = 0.05  # the share of commands that are to stand still
        command_spinning: float = 0.05  # the share of commands that are to turn on the spot
        # the velocity error at which a tracking reward falls to 1/e. If too small, robots long prefer to stand still
        tracking_width: float = 0.7
        gait_slowdown: float = 1.0  # a factor on the robot's gait period
        step_height: float = 0.15  # how high a foot should lift, as a share of the standing height
        # whether the policy's clock reads zero while it is told to stand; null is true unless it is always told so
        pause_clock: bool | None = None
        gentle_swing: bool = True  # whether a foot's path meets the ground at rest, rather than as half a sine wave
        landing_cost: float = 15.0  # the weight of a foot's downward speed beyond 0.3 m/s in the `foot_slip` term
        stop_cost: float = 1.0  # a joint at the end of its range adds this to the `collision` term

    def create_scene(self, scene: vecrl.Scene) -> None:
        asset = self.load_robot_asset()
        self.height, reach = self.cfg.height, locomotion.standing_height(asset, self.cfg.default_pose)
        self.start_height, self.drop = 1.05 * reach, 0.05 * reach
        self.trunk_is_solid = any(link.shapes for link in asset.links if link.body == 0)
        self.create_ground(scene)
        locomotion.add_robot(scene, asset, self.cfg.default_pose, self.start_height, self.cfg.self_collision)

    def load_robot_asset(self) -> vecrl.Asset:
        return load_robot(self, BUILT_IN_ROBOT)

    def create_ground(self, scene: vecrl.Scene) -> None:
        if self.cfg.ground == "plane":
            scene.add_ground()
        else:
            corners = [(-60, -60, 0), (60, -60, 0), (60, 60, 0), (-60, 60, 0)]
            scene.add_ground_mesh((corners, [(0, 1, 2), (0, 2, 3)]))

    def setup(self) -> None:
        cfg = self.cfg
        self.follow_cfg(self._check_settings)
        if cfg.pause_clock is None:  # the run stores this choice
            cfg.pause_clock = cfg.command_standing < 1
        robot = self.robot = self.sim.actor("robot")
        motors = self.motors = Motors(self, robot, cfg.action_scale, cfg.corner_speed, cfg.delay, cfg.delay_spread)
        self.num_actions, self.default_pose = motors.num_actions, motors.default_pose
        self.trunk = Trunk(robot, self.trunk_is_solid)
        self.gait = self.create_gait()
        self.stance_height = self.gait.heights()[0] - self.drop  # of each foot, when it stands
        self.footing = Ground(self, robot, reach=self.height)
        self.start_ground = 0.0 if self.footing.is_level else self.sim.ground_height(robot.root_pos[0]).item()
        self.command = VelocityCommand(self, robot, **self._ranges(), **self._draws())
        self.poise = Poise(self, robot, self.gait, self.command)
        # So that a curriculum can change these.
        self.follow_cfg(lambda: self.motors.set_action_scale(cfg.action_scale))
        self.follow_cfg(lambda: self.motors.set_corner_speed(cfg.corner_speed))
        self.follow_cfg(lambda: self.motors.set_delay(cfg.delay, cfg.delay_spread))
        self.follow_cfg(lambda: self.command.set_ranges(**self._ranges()))
        self.follow_cfg(lambda: self.command.set_draws(**self._draws()))

    def _check_settings(self) -> None:
        if min(self.cfg.tracking_width, self.cfg.step_height) <= 0 or self.cfg.start_noise < 0:
            raise vecrl.VecrlError("Keep task.tracking_width and step_height above zero, and start_noise not below it.")

    def _ranges(self) -> dict[str, Any]:
        cfg = self.cfg
        return {"forward": cfg.command_forward, "sideways": cfg.command_sideways, "turning": cfg.command_turning}

    def _draws(self) -> dict[str, Any]:
        cfg = self.cfg
        return {"period": cfg.command_period, "standing": cfg.command_standing, "spinning": cfg.command_spinning}

    def create_gait(self) -> Gait:
        gait = Gait(self, self.robot, self.cfg.feet, period=self.clock_period(), wheels=self.cfg.wheels)
        self.follow_cfg(lambda: gait.set_timing(self.clock_period()))
        return gait

    def clock_period(self) -> float:
        return self.cfg.gait_period * self.cfg.gait_slowdown

    def reset_envs(self, envs: torch.Tensor) -> None:
        noise = self.random.uniform(-self.cfg.start_noise, self.cfg.start_noise, len(self.default_pose))
        self.robot.set_dof_state(pos=self.default_pose + noise * self.motors.is_free, envs=envs)
        if self.start_ground:
            self.robot.set_root_state(pos=(0, 0, self.start_ground + self.start_height), envs=envs)
        self.command.draw(envs)
        self.motors.reset(envs)

    def pre_physics_step(self, actions: torch.Tensor) -> None:
        self.motors.apply(actions)
        push(self, self.robot, speed=self.cfg.push_speed, interval=self.cfg.push_interval)

    def post_physics_step(self) -> None:
        self.command.update()
        self.gait.update(self.command.moving())
        self.poise.update()

    def trunk_height(self) -> torch.Tensor:
        """Above the ground."""
        height = self.robot.root_pos[:, 2]
        return height if self.footing.is_level else height - self.footing.under(self.gait.positions()).mean(1)

    def foot_error(self, lift: torch.Tensor) -> torch.Tensor:
        """How far each foot is above where the gait wants it, in step heights.

        A subclass that overrides this takes the ground's height into account itself.
        """
        heights = self.gait.heights()
        if not self.footing.is_level and type(self).foot_error is Quadruped.foot_error:
            heights = heights - self.footing.under(self.gait.positions())
        return (heights - self.stance_height) / (self.cfg.step_height * self.height) - lift

    def compute_terminations(self) -> dict[str, torch.Tensor]:
        return self.trunk.falls(self.trunk_height() / self.height)

    def reward_terms(self) -> dict[str, torch.Tensor]:
        robot, gait, cfg = self.robot, self.gait, self.cfg
        lin_vel_error, ang_vel_error = self.command.errors()
        lift, haste = (each * self.command.moving()[:, None] for each in (gait.lift(), self.poise.haste()))
        return {
            "track_lin_vel": torch.exp(-(lin_vel_error / cfg.tracking_width).square()),
            "track_ang_vel": torch.exp(-(ang_vel_error / cfg.tracking_width).square()),
            "bounce": robot.root_lin_vel_local[:, 2].square(),
            "wobble": robot.root_ang_vel_local[:, :2].square().sum(1),
            "tilt": robot.gravity_local[:, :2].square().sum(1),
            "height": (self.trunk_height() / self.height - 1).square(),
            "pose": self.motors.offsets().square().sum(1),
            "torque": robot.dof_force.square().sum(1),
            "action_rate": (self.actions - self.last_actions).square().sum(1),
            "in_step": (gait.touching() == (lift == 0)).float().mean(1),
            "foot_height": self.foot_error(lift.square() if cfg.gentle_swing else lift).square().mean(1),
            "foot_slip": (gait.slip().square() + cfg.landing_cost * haste.square()).sum(1),
            "collision": gait.collisions() + cfg.stop_cost * self.poise.at_stops().sum(1),
            "fall": self.terminated,
        }

    def compute_rewards(self) -> dict[str, torch.Tensor]:
        terms, scales = self.reward_terms(), self.cfg.reward_scales
        if unknown := scales.keys() - terms.keys():
            raise vecrl.VecrlError(f"task.reward_scales has '{min(unknown)}'. Valid names: {', '.join(terms)}.")
        return terms | {name: terms[name] * scale for name, scale in scales.items()}

    def total_reward(self, terms: Mapping[str, torch.Tensor]) -> torch.Tensor:
        # While penalties outweigh the rest, falling would be the best move. So only a fall may cost more than all.
        total = super().total_reward(terms)
        return torch.where(self.terminated, total, total.clamp_min(0))

    def compute_metrics(self) -> dict[str, Any]:
        metrics = {**self.command.metrics(), "fall_rate": (self.terminated, self.reset_buf), **self.gait.metrics()}
        return {**metrics, **self.motors.metrics(), **self.poise.metrics()}

    def compute_observations(self) -> dict[str, torch.Tensor]:
        robot, clock = self.robot, self.gait.clock()
        return {
            "ang_vel": robot.root_ang_vel_local,
            "gravity": robot.gravity_local,
            "command": self.command.value,
            "dof_pos": self.motors.offsets(),
            "dof_vel": robot.dof_vel,
            "actions": self.actions,
            "clock": clock * self.command.asks_to_move()[:, None] if self.cfg.pause_clock else clock,
            # A real robot cannot measure these, so the YAML gives them to the critic alone.
            "lin_vel": robot.root_lin_vel_local,
            "height": self.trunk_height(),
            "feet_touching": self.gait.touching(),
        }
