"""Balance a pole on a cart, as in Isaac Gym."""

import math
from dataclasses import dataclass
from pathlib import Path

import torch

import vecrl


class Cartpole(vecrl.VecTask):
    @dataclass
    class Config:
        max_force: float = 400.0  # N on the cart, at an action of 1
        max_distance: float = 3.0  # m; the episode ends if the cart goes further from the centre

    def create_scene(self, scene: vecrl.Scene) -> None:
        asset = vecrl.load_asset(Path(__file__).parent / "assets/cartpole.urdf")
        scene.add_actor("cartpole", asset, pos=(0, 0, 2), fixed_base=True)

    def setup(self) -> None:
        self.cartpole = self.sim.actor("cartpole")
        self.num_actions = 1

    def pre_physics_step(self, actions: torch.Tensor) -> None:
        self.cartpole.set_dof_forces(self.cfg.max_force * actions, dofs="slider")

    def compute_terminations(self) -> dict[str, torch.Tensor]:
        distance, angle = self.cartpole.dof_pos.abs().unbind(1)
        return {"out_of_bounds": distance > self.cfg.max_distance, "fell": angle > math.pi / 2}

    def compute_rewards(self) -> dict[str, torch.Tensor]:
        alive = ~self.terminated
        cart_speed, pole_speed = self.cartpole.dof_vel.abs().unbind(1)
        return {
            "upright": alive * (1 - self.cartpole.dof_pos[:, 1].square()),
            "cart_speed": alive * cart_speed,
            "pole_speed": alive * pole_speed,
            "failure": self.terminated,
        }

    def compute_observations(self) -> dict[str, torch.Tensor]:
        return {"dof_pos": self.cartpole.dof_pos, "dof_vel": self.cartpole.dof_vel}

    def reset_envs(self, envs: torch.Tensor) -> None:
        pos, vel = self.random.uniform(-0.1, 0.1, 2), self.random.uniform(-0.25, 0.25, 2)
        self.cartpole.set_dof_state(pos=pos, vel=vel, envs=envs)
