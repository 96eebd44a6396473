"""Follow velocity commands over slopes, bumps, stairs and boxes."""

import math
from dataclasses import dataclass, field
from typing import Any

import torch

import vecrl
from vecrl import frames
from vecrl.locomotion import HeightScan, Terrain, heading

Quadruped: Any = vecrl.load_task("Quadruped")

SHARES = {"slope_up": 1.0, "slope_down": 1.0, "rough": 1.0, "stairs_up": 7.0, "stairs_down": 4.0, "boxes": 2.0}
STEERING = 2.0  # rad/s of turning per radian off course
LOOK_AHEAD = 0.12  # m; a swinging foot should clear the ground this far in front of it too
FALLING_SPEED = 8.0  # m/s, after a drop of over 3 m: off the rim, or into a gap
DEEPEST_SEEN = 2.0  # m; a bottomless gap would swamp the scale of the scan's other readings


class QuadrupedRough(Quadruped):
    @dataclass
    class Config:
        terrain: dict[str, float] = field(default_factory=SHARES.copy)  # each kind's share of the robots
        curriculum: bool = True  # whether robots earn harder levels; if not, they are spread over all levels
        crossing_share: float = 0.8  # the share of episodes that walk straight off the tile; the rest get any commands
        crossing_speed: tuple[float, float] = (0.4, 1.0)  # m/s; the range of commanded speeds in a crossing
        crossing_angle: float = 0.5  # rad; a crossing heads up to this far either side of straight at an edge

    def create_ground(self, scene: vecrl.Scene) -> None:
        if self.cfg.ground != "plane":
            raise vecrl.VecrlError("task.ground chooses between flat grounds. For this task, set task.terrain.")
        self.terrain = Terrain(self, scene, self.cfg.terrain, curriculum=self.cfg.curriculum)

    def setup(self) -> None:
        super().setup()
        self.terrain.setup(self.robot)
        self.scan = HeightScan(self, self.robot)
        self.crossing = self.add_state("crossing", dtype=torch.bool)
        self.course = self.add_state("course", 3)  # the cosine and sine of its direction, and its speed

    def reset_envs(self, envs: torch.Tensor) -> None:
        super().reset_envs(envs)
        cfg, random = self.cfg, self.random
        start = self.terrain.reset(envs) + random.uniform(
            (-0.2, -0.2, self.start_height), (0.2, 0.2, self.start_height)
        )
        yaw = random.integers(0, 4) * (math.pi / 2) + random.uniform(-cfg.crossing_angle, cfg.crossing_angle)
        self.robot.set_root_state(pos=start, quat=frames.quat_from_euler(0, 0, yaw), envs=envs)
        course = torch.stack([yaw.cos(), yaw.sin(), random.uniform(*cfg.crossing_speed)], dim=1)
        self.course = torch.where(envs[:, None], course, self.course)
        self.crossing = torch.where(envs, random.uniform() < cfg.crossing_share, self.crossing)
        self.steer()

    def post_physics_step(self) -> None:
        super().post_physics_step()
        self.terrain.update(self.crossing)
        self.steer()

    def steer(self) -> None:
        (cos, sin), (course_cos, course_sin, speed) = heading(self.robot.root_quat).T, self.course.T
        off_course = torch.atan2(cos * course_sin - sin * course_cos, cos * course_cos + sin * course_sin)
        straight = torch.stack([speed, torch.zeros_like(speed), (STEERING * off_course).clamp(-1, 1)], dim=1)
        torch.where(self.crossing[:, None], straight, self.command.value, out=self.command.value)

    def compute_terminations(self) -> dict[str, torch.Tensor]:
        return super().compute_terminations() | {"dropped": self.robot.root_lin_vel[:, 2] < -FALLING_SPEED}

    def foot_error(self, lift: torch.Tensor) -> torch.Tensor:
        """Only too low a swing counts, since how high is enough depends on the ground."""
        feet = self.gait.positions().expand(2, -1, -1, -1).clone()
        feet[1, :, :, :2] += LOOK_AHEAD * heading(self.robot.root_quat)[:, None]
        here, ahead = self.footing.under(feet)
        ground = here.lerp(here.maximum(ahead), lift)
        return (super().foot_error(lift) - ground / (self.cfg.step_height * self.height)).clamp(-2, 0) * (lift > 0)

    def compute_metrics(self) -> dict[str, Any]:
        return super().compute_metrics() | self.terrain.metrics()

    def compute_observations(self) -> dict[str, torch.Tensor]:
        return super().compute_observations() | {
            "height_scan": (self.scan.read() - self.height).clamp_max(DEEPEST_SEEN)
        }
