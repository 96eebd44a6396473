"""The `new` command."""

import argparse
import importlib.util
import keyword
import re
import sys
from pathlib import Path

from vecrl.errors import VecrlError
from vecrl.support.shell import as_command

TASK = '''"""Fly a drone to a goal. Each hook is a place to start changing it."""

from dataclasses import dataclass

import torch

import vecrl


class {name}(vecrl.VecTask):
    @dataclass
    class Config:  # set these in the YAML under `task`, or as task.max_force=30
        max_force: float = 20.0  # N, at an action of 1

    def create_scene(self, scene):
        scene.add_ground()
        # For a robot, pass vecrl.load_asset("robot.urdf").
        scene.add_actor("drone", vecrl.sphere(radius=0.1, mass=1.0), pos=(0, 0, 1))

    def setup(self):
        self.drone = self.sim.actor("drone")
        self.num_actions = 3
        self.add_state("goal", 3)  # a tensor with a row per environment, which checkpoints hold

    def reset_envs(self, envs):  # envs is a bool mask
        fresh = self.random.uniform([-1, -1, 0.5], [1, 1, 2], 3)
        self.goal = torch.where(envs[:, None], fresh, self.goal)

    def pre_physics_step(self, actions):
        self.drone.set_body_forces(self.cfg.max_force * actions)

    def distance(self):
        return (self.goal - self.drone.root_pos).norm(dim=1)

    def compute_terminations(self):
        return {{"lost": self.distance() > 5}}

    def compute_rewards(self):  # the YAML has a weight for each
        return {{"near": torch.exp(-self.distance()), "effort": self.actions.square().sum(1)}}

    def compute_metrics(self):
        return {{"final_distance": (self.distance(), self.reset_buf)}}

    def compute_observations(self):
        return {{"to_goal": self.goal - self.drone.root_pos, "velocity": self.drone.root_lin_vel}}
'''
SETTINGS = """sim: {dt: 0.01, decimation: 2}
env: {num_envs: 512, episode_length: 200}
task: {max_force: 20.0}
rewards: {near: 1.0, effort: -0.01}
observations:
  velocity: {noise: 0.05}
randomize:
  mass: {scale: [0.8, 1.2]}
train: {max_iterations: 100, gamma: 0.97, initial_noise: 0.5, actor_layers: [64, 64], critic_layers: [64, 64]}
"""


def _is_installed(module: str) -> bool:
    found = importlib.util.find_spec(module)
    return bool(found and (module == "vecrl" or "site-packages" in Path(found.origin or "").parts))


def run(arguments: argparse.Namespace) -> int:
    place = Path(arguments.name.removesuffix(".py"))
    stem = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|-", "_", place.name).lower()
    name = stem.title().replace("_", "")
    if not name.isidentifier() or keyword.iskeyword(name):
        raise VecrlError(f"'{place.name}' cannot name a task. Start with a letter, and use letters, digits and _.")
    if stem in sys.stdlib_module_names or _is_installed(stem):
        raise VecrlError(f"A file named {stem}.py would hide Python's module of that name. Choose another name.")
    files = {place.with_name(f"{stem}.py"): TASK.format(name=name), place.with_name(f"{stem}.yaml"): SETTINGS}
    source = next(iter(files))
    for path in (*files, source.with_suffix(".yml")):
        if path.exists():
            raise VecrlError(f"{path} exists already. Choose another name, or remove it.")
    try:
        place.parent.mkdir(parents=True, exist_ok=True)
        for path, text in files.items():
            path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise VecrlError(f"Cannot write to {place.parent}: {error.strerror}. Choose another folder.") from None
    print(f"Wrote {' and '.join(map(str, files))}.\nTrain it with: {as_command('vecrl', 'train', '--task', source)}")
    return 0
