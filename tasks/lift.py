"""Pick a cube up from the ground, and hold it at a goal."""

import math
from dataclasses import dataclass
from typing import Any

import torch

import vecrl
from vecrl import frames

Reach: Any = vecrl.load_task("Reach")

CUBE_DENSITY = 1000.0  # kg/m^3
HARD_PRESS = 200.0  # N on the ground, for each kg of the cube


class Lift(Reach):
    @dataclass
    class Config:
        cube_size: float = 0.55  # as a share of how wide the gripper opens

    def create_scene(self, scene: vecrl.Scene) -> None:
        super().create_scene(scene)
        if not self.chain.gripper.motors:
            raise vecrl.VecrlError("Lift needs a gripper, and this arm has none. Name its joints with task.fingers.")
        if self.chain.gripper.opening <= 0:
            raise vecrl.VecrlError("Lift needs fingers that leave a gap when open. Check task.fingers.")
        if not 0 < self.cfg.cube_size < 1:
            raise vecrl.VecrlError("task.cube_size is a share of the gripper's opening. Keep it between 0 and 1.")
        side = self.side = self.cfg.cube_size * self.chain.gripper.opening
        cube = vecrl.box((side, side, side), mass=CUBE_DENSITY * side**3, color=(0.9, 0.3, 0.15))
        (near_x, near_y, _), (x, y, _) = self.cfg.workspace
        if not self.chain.gets_to(((near_x + x) / 2, (near_y + y) / 2, side / 2)):
            raise vecrl.VecrlError("The hand gets to no cube on the ground below task.workspace. Set task.base_drop.")
        scene.add_actor("cube", cube, pos=(x, y, side / 2), contact_time=2 * scene.dt)

    def setup(self) -> None:
        super().setup()
        self.cube = self.sim.actor("cube")
        self.pads = self.arm.pad_sensors(self.cube)
        self.support = self.cube.contact_force_from("ground")[:, 0]
        self.num_actions += 1  # the gripper's

    def reset_envs(self, envs: torch.Tensor) -> None:
        super().reset_envs(envs)
        pos = torch.nn.functional.pad(self.somewhere(0)[:, :2], (0, 1), value=self.side / 2)
        quat = frames.quat_from_axis_angle((0, 0, 1), self.random.uniform(-math.pi, math.pi))
        self.cube.set_root_state(pos=pos, quat=quat, envs=envs)

    def pre_physics_step(self, actions: torch.Tensor) -> None:
        self.control.apply(actions[:, :-1], openness=0.5 + 2 * actions[:, -1])

    def to_goal(self) -> torch.Tensor:
        return self.goal - self.cube.root_pos

    def to_cube(self) -> torch.Tensor:
        return self.cube.root_pos - self.arm.pose()[0]

    def twist(self) -> torch.Tensor:
        """(envs, 2): the cosine and sine of four times the angle between the fingers and the cube's nearest face."""
        axes = frames.matrix_from_quat(self.cube.root_quat)
        level = torch.where(axes[:, 2:, 0].abs() < 0.7, axes[:, :2, 0], axes[:, :2, 1])
        across = self.arm.axes()[1]
        angle = 4 * (torch.atan2(level[:, 1], level[:, 0]) - torch.atan2(across[:, 1], across[:, 0]))
        return torch.stack([angle.cos(), angle.sin()], dim=1)

    def compute_terminations(self) -> dict[str, torch.Tensor]:
        return {"out_of_reach": self.to_goal().norm(dim=1) > self.arm.reach}

    def compute_rewards(self) -> dict[str, torch.Tensor]:
        terms, grips = super().compute_rewards(), self.arm.grips(self.pads)
        height = (self.cube.root_pos[:, 2] / self.side - 0.5).clamp(0, 1)
        is_around, openness = self.to_cube().norm(dim=1) < self.side / 2, self.arm.openness().clamp(0, 1)
        return terms | {
            "goal": terms["goal"] * grips,
            "press": torch.tanh(self.support[:, 2] / self.cube.mass[:, 0] / HARD_PRESS),
            "reach": self.nearness(self.to_cube()),
            "square": (1 + self.twist()[:, 0]) / 2,
            "fingers": torch.where(is_around, 1 + 2 * (1 - openness.clamp_min(self.cfg.cube_size)), openness),
            "grip": grips,
            "lift": height * grips,
        }

    def compute_metrics(self) -> dict[str, Any]:
        return super().compute_metrics() | {"grip_rate": (self.arm.grips(self.pads), self.reset_buf)}

    def compute_observations(self) -> dict[str, torch.Tensor]:
        return super().compute_observations() | {
            "to_cube": self.to_cube(),
            "near_cube": torch.tanh(self.to_cube() / self.side),
            "cube_height": self.cube.root_pos[:, 2],
            "twist": self.twist(),
            "grips": self.arm.grips(self.pads),
        }
