"""A small task whose every number can be worked out by hand."""

from dataclasses import dataclass

import vecrl


class Drifter(vecrl.VecTask):
    @dataclass
    class Config:
        force: float = 1.0
        edge: float = 100.0

    def create_scene(self, scene):
        scene.add_actor("ball", vecrl.sphere(0.1, 1.0), pos=(0, 0, 1), gravity=False)

    def setup(self):
        self.ball = self.sim.actor("ball")
        self.num_actions = 3

    def pre_physics_step(self, actions):
        self.ball.set_body_forces(self.cfg.force * actions)

    def compute_terminations(self):
        return {"escaped": self.ball.root_pos[:, 0].abs() > self.cfg.edge}

    def compute_rewards(self):
        return {"height": self.ball.root_pos[:, 2], "effort": self.actions.square().sum(1)}

    def compute_observations(self):
        return {"pos": self.ball.body_pos, "actions": self.actions}

    def compute_metrics(self):
        return {"x": self.ball.root_pos[:, 0], "final_x": (self.ball.root_pos[:, 0], self.reset_buf)}

    def reset_envs(self, envs):
        self.ball.set_root_state(lin_vel=self.random.uniform(-1, 1, 3), envs=envs)
