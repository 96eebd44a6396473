"""What self-collision, a second actor and each kind of terrain add to a quadruped's physics, in one run."""

import argparse
import statistics
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

import vecrl
from vecrl.bench import standing
from vecrl.locomotion import standing_height

CELL, CELLS = 0.1, 120
CONTROL_STEPS = 10  # short, since a robot with no policy does not stay on stairs for long
FEET = torch.tensor([[x, y] for x in (-0.2, 0.2) for y in (-0.15, 0.15)])


def with_a_ball(scene: vecrl.Scene) -> None:
    scene.add_ground()
    scene.add_actor("ball", vecrl.sphere(0.1, 0.5), pos=(0.3, 0.1, 0.1))


def field(heights: np.ndarray) -> Callable[[vecrl.Scene], None]:
    return lambda scene: scene.add_height_field(heights, CELL, max_slope=0.6)


SURROUNDINGS: dict[str, Callable[[vecrl.Scene], None]] = {
    "plane": vecrl.Scene.add_ground,
    "self-collision": vecrl.Scene.add_ground,
    "a ball at its feet": with_a_ball,
    "flat height field": field(np.zeros((CELLS, CELLS))),
    "5 cm bumps": field(np.random.default_rng(0).uniform(0, 0.05, (CELLS, CELLS))),
    "10 cm stairs": field(0.1 * np.abs(np.indices((CELLS, CELLS))[0] // 3 % 10 - 5)),
}


def prepared(name: str, asset: vecrl.Asset, num_envs: int) -> vecrl.Sim:
    scene = vecrl.Scene(dt=standing.DT)
    scene.add_actor("robot", asset, self_collision=name == "self-collision")
    SURROUNDINGS[name](scene)
    sim = vecrl.Sim(scene, num_envs, "cpu")
    robot = standing.held_in_pose(sim.actor("robot"))
    spread = 0 if "ball" in name else 0.8 * CELL * CELLS
    places = spread * (torch.rand(num_envs, 2, generator=torch.Generator().manual_seed(0)) - 0.5)
    heights = sim.ground_height(places[:, None] + FEET).amax(1, keepdim=True) + standing_height(asset, standing.POSE)
    robot.set_root_state(pos=torch.cat([places, heights], 1))
    sim.step(30)
    return sim


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--robot", type=Path, default=standing.BUILT_IN_ROBOT, help="a URDF with Unitree's joint names")
    parser.add_argument("--num_envs", type=int, default=2048)
    parser.add_argument("--repeats", type=int, default=9)
    arguments = parser.parse_args(argv)
    torch.set_num_threads(1)
    asset = vecrl.load_asset(arguments.robot)
    sims = {name: prepared(name, asset, arguments.num_envs) for name in SURROUNDINGS}
    starts = {name: sim.state_dict() for name, sim in sims.items()}
    targets = standing.random_targets(sims["plane"], CONTROL_STEPS)
    costs: dict[str, list[float]] = {name: [] for name in sims}
    for _ in range(arguments.repeats):  # in turn, so that all meet the same load on the machine
        for name, sim in sims.items():
            sim.load_state_dict(starts[name])
            costs[name].append(1 / standing.steps_per_second(sim, targets, least_standing=0.8))
    for name, seconds in costs.items():
        print(f"{name:20} {statistics.median(np.divide(seconds, costs['plane']).tolist()):4.1f} times the plane's cost")


if __name__ == "__main__":
    main()
