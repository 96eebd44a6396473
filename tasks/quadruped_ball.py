"""Push a ball to a goal. The ball is a second actor, and the goal's marker a third."""

import math
from dataclasses import dataclass
from typing import Any

import torch

import vecrl
from vecrl.locomotion import heading

Quadruped: Any = vecrl.load_task("Quadruped")


class QuadrupedBall(Quadruped):
    @dataclass
    class Config:
        ball_radius: float = 0.18  # m
        ball_mass: float = 0.6  # kg
        ball_drag: float = 1.5  # 1/s; drag on the ball's velocity, in place of rolling resistance
        ball_distance: tuple[float, float] = (1.0, 2.0)  # m; the ball starts this far from the robot
        goal_distance: tuple[float, float] = (1.5, 3.0)  # m; the goal lies this far from the ball's start
        goal_radius: float = 0.4  # m; the ball scores within this distance of the goal

    def create_scene(self, scene: vecrl.Scene) -> None:
        super().create_scene(scene)
        cfg = self.cfg
        scene.add_actor("ball", vecrl.sphere(cfg.ball_radius, cfg.ball_mass), pos=(2, 0, cfg.ball_radius), friction=0.5)
        marker = vecrl.cylinder(cfg.goal_radius, length=0.01, mass=1)
        scene.add_actor("goal", marker, pos=(4, 0, 0), fixed_base=True, gravity=False, collide=False)
        self.trunk_is_solid = False  # it may touch the ball, so a fall is judged by height

    def setup(self) -> None:
        super().setup()
        self.ball, self.goal = self.sim.actor("ball"), self.sim.actor("goal")

    def _check_settings(self) -> None:
        super()._check_settings()
        if not all(0 <= low <= high for low, high in (self.cfg.ball_distance, self.cfg.goal_distance)):
            raise vecrl.VecrlError("task.ball_distance and goal_distance are each [least, most], from zero up.")

    def reset_envs(self, envs: torch.Tensor) -> None:
        super().reset_envs(envs)
        ball = self.somewhere(self.cfg.ball_distance)
        self.goal.set_root_state(pos=ball + self.somewhere(self.cfg.goal_distance), envs=envs)
        ball[:, 2] = self.cfg.ball_radius
        self.ball.set_root_state(pos=ball, envs=envs)
        self.steer()

    def somewhere(self, distance: tuple[float, float]) -> torch.Tensor:
        angle = self.random.uniform(0, math.tau).double()  # a float's sine differs between devices in its last bit
        return self.random.uniform(*distance, 1) * torch.stack([angle.cos(), angle.sin(), 0 * angle], 1).float()

    def pre_physics_step(self, actions: torch.Tensor) -> None:
        super().pre_physics_step(actions)
        self.ball.set_body_forces(-self.cfg.ball_drag * self.cfg.ball_mass * self.ball.body_lin_vel)

    def post_physics_step(self) -> None:
        super().post_physics_step()
        self.steer()

    def seen(self, vectors: torch.Tensor) -> torch.Tensor:
        """(envs, 2): how far ahead and to the left world vectors point, for the robot."""
        (cos, sin), x, y = heading(self.robot.root_quat).T, vectors[:, 0], vectors[:, 1]
        return torch.stack([cos * x + sin * y, cos * y - sin * x], dim=1)

    def steer(self) -> None:
        """Suggests a velocity: round the ball to the side away from the goal, and then through it."""
        ball, shot = self.seen(self.ball.root_pos - self.robot.root_pos), self.seen(self.to_goal())
        distance, bearing = ball.norm(dim=1), torch.atan2(ball[:, 1], ball[:, 0])
        off_line = (torch.atan2(shot[:, 1], shot[:, 0]) - bearing + math.pi) % math.tau - math.pi
        lined_up = torch.exp(-(off_line / 0.4).square() - (bearing / 0.6).square())
        clear = 1.5 * self.height + 2 * self.cfg.ball_radius
        towards = (2 * (distance - clear)).clamp(-0.5, 0.9).lerp(torch.full_like(distance, 0.8), lined_up)
        around = (-2 * off_line).clamp(-0.7, 0.7)
        cos, sin = bearing.cos(), bearing.sin()
        turning = (2 * bearing - around / distance.clamp_min(clear)).clamp(-1.2, 1.2)
        self.command.value.copy_(torch.stack([cos * towards - sin * around, sin * towards + cos * around, turning], 1))

    def to_goal(self) -> torch.Tensor:
        return (self.goal.root_pos - self.ball.root_pos)[:, :2]

    def scored(self) -> torch.Tensor:
        return self.to_goal().norm(dim=1) < self.cfg.goal_radius

    def compute_terminations(self) -> dict[str, torch.Tensor]:
        self.reset_idx(self.scored())  # as a time-out, or scoring would forfeit all later reward
        return super().compute_terminations()

    def compute_rewards(self) -> dict[str, torch.Tensor]:
        approach = (torch.nn.functional.normalize(self.to_goal()) * self.ball.root_lin_vel[:, :2]).sum(1)
        return super().compute_rewards() | {"ball_to_goal": approach.clamp(-1, 1), "score": self.scored()}

    def compute_metrics(self) -> dict[str, Any]:
        walking, ended = super().compute_metrics(), self.reset_buf
        del walking["undesired_contact_rate"]  # the ball's touches would count
        return {"score_rate": (self.scored(), ended), "goal_distance": (self.to_goal().norm(dim=1), ended), **walking}

    def compute_observations(self) -> dict[str, torch.Tensor]:
        return super().compute_observations() | {
            "ball": self.seen(self.ball.root_pos - self.robot.root_pos),
            "ball_vel": self.seen(self.ball.root_lin_vel),
            "goal": self.seen(self.to_goal()),
        }
