"""Turn a cube in a hand to a goal orientation, and then to the next."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

import vecrl
from vecrl import frames
from vecrl.manipulation import HandConfig, Servos, add_hand

BUILT_IN_HAND = Path(__file__).parent / "assets/hand.urdf"
CUBE_DENSITY = 315.0  # kg/m^3


class Reorient(vecrl.VecTask):
    @dataclass
    class Config(HandConfig):
        action_scale: float = 0.5  # radians from the default pose to a joint's target, per unit of action
        start_noise: float = 0.1  # radians of uniform noise on the joints' starting positions
        goal_angle: float = 0.4  # rad; a goal is reached when the cube is turned this near to it

    def create_scene(self, scene: vecrl.Scene) -> None:
        add_hand(self, scene, BUILT_IN_HAND)
        side = self.side = self.cfg.grasp_size
        cube = vecrl.box((side, side, side), mass=CUBE_DENSITY * side**3, color=(0.9, 0.3, 0.15))
        scene.add_actor("cube", cube, pos=self.cfg.grasp_point, friction=1.5)

    def setup(self) -> None:
        self.follow_cfg(self.check_settings)
        self.robot, self.cube = self.sim.actor("robot"), self.sim.actor("cube")
        self.servos, self.start = Servos(self, self.robot), self.cube.root_pos[0].clone()
        self.num_actions = self.servos.num_motors
        self.goal = self.add_state("goal", 4, reset=(0, 0, 0, 1))
        self.progress, self.successes = self.add_state("progress"), self.add_state("successes")
        self.reached = self.add_state("reached", dtype=torch.bool)

    def check_settings(self) -> None:
        if self.cfg.action_scale <= 0 or self.cfg.start_noise < 0:
            raise vecrl.VecrlError("Keep task.action_scale above zero, and start_noise not below it.")
        if not 0 < self.cfg.goal_angle < torch.pi:
            raise vecrl.VecrlError("task.goal_angle is in radians. Keep it between 0 and pi.")

    def any_orientation(self) -> torch.Tensor:
        return frames.normalize(self.random.normal(0, 1, 4))

    def angle(self) -> torch.Tensor:
        return frames.angle_between(self.goal, self.cube.root_quat)

    def reset_envs(self, envs: torch.Tensor) -> None:
        self.servos.reset(envs, self.cfg.start_noise)
        pos = self.start + 0.1 * self.side * self.random.uniform(-1, 1, 3)
        self.cube.set_root_state(pos=pos, quat=self.any_orientation(), envs=envs)
        self.goal = torch.where(envs[:, None], self.any_orientation(), self.goal)

    def pre_physics_step(self, actions: torch.Tensor) -> None:
        self.servos.drive(self.servos.default_pose + self.cfg.action_scale * self.servos.of_motors(actions))
        self.progress = self.angle()

    def post_physics_step(self) -> None:
        self.progress -= self.angle()
        self.reached = (self.angle() < self.cfg.goal_angle) & ~self.has_dropped()
        self.successes += self.reached
        self.goal = torch.where(self.reached[:, None], self.any_orientation(), self.goal)

    def has_dropped(self) -> torch.Tensor:
        return (self.cube.root_pos - self.start).norm(dim=1) > 1.8 * self.side

    def compute_terminations(self) -> dict[str, torch.Tensor]:
        return {"dropped": self.has_dropped()}

    def compute_rewards(self) -> dict[str, torch.Tensor]:
        return {
            "turn": self.progress,
            "success": self.reached,
            "drop": self.terminated,
            "off_centre": ((self.cube.root_pos - self.start)[:, :2] / self.side).square().sum(1),
            "pose": (self.robot.dof_pos - self.servos.default_pose).square().mean(1),
            "action_rate": (self.actions - self.last_actions).square().sum(1),
        }

    def compute_metrics(self) -> dict[str, Any]:
        at_end = {"successes": self.successes, "success_rate": self.successes > 0, "drop_rate": self.terminated}
        return {name: (value, self.reset_buf) for name, value in at_end.items()}

    def compute_observations(self) -> dict[str, torch.Tensor]:
        robot, cube = self.robot, self.cube
        # The cube looks the same from each side, so this says how it lies without telling which side is which.
        axes = frames.matrix_from_quat(cube.root_quat)
        pairs = axes * axes.roll(1, dims=1)
        lie = torch.cat(
            [axes.pow(4).sum(2), (pairs * axes.square()).sum(2), (pairs * axes.roll(1, dims=1).square()).sum(2)], 1
        )
        return {
            "dof_pos": robot.dof_pos,
            "dof_vel": robot.dof_vel,
            "cube_pos": cube.root_pos - self.start,
            "cube_lie": lie,
            "to_goal": frames.orientation_error(self.goal, cube.root_quat),
            "cube_lin_vel": cube.root_lin_vel,
            "cube_ang_vel": cube.root_ang_vel,
        }

    def compute_markers(self) -> dict[str, vecrl.Marker]:
        above = self.start + self.start.new_tensor([0, 0, 2.2 * self.side])
        return {
            "goal": vecrl.Marker.axes(above, self.goal, length=self.side),
            "goal_cube": vecrl.Marker.goal(above, 0.5 * self.side, self.goal, reached=self.reached),
            "cube": vecrl.Marker.axes(self.cube.root_pos, self.cube.root_quat, length=self.side),
        }
