"""What self-collision, a second actor and each kind of terrain add to a quadruped's physics, in one run."""

from collections.abc import Callable, Iterator

import numpy as np
import torch

import vecrl
from vecrl.bench import standing
from vecrl.bench.figures import Figure, Request, in_turn, ratio
from vecrl.locomotion import standing_height

NUM_ENVS, CELL, CELLS = 2048, 0.1, 120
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


def measure(request: Request) -> Iterator[Figure]:
    asset = vecrl.load_asset(request.robot or standing.BUILT_IN_ROBOT)
    for num_envs in request.num_envs or [NUM_ENVS]:
        sims = {name: _placed(name, asset, num_envs, request) for name in SURROUNDINGS}
        targets = standing.random_targets(sims["plane"], CONTROL_STEPS)
        timers = {name: standing.replay(sim, targets, least_standing=0.8) for name, sim in sims.items()}
        speeds = in_turn(timers, request.repeats)
        for name in SURROUNDINGS:
            yield ratio(f"Cost of {name} over the plane's", speeds["plane"], speeds[name], num_envs)


def _placed(name: str, asset: vecrl.Asset, num_envs: int, request: Request) -> vecrl.Sim:
    scene = vecrl.Scene(dt=standing.DT)
    scene.add_actor("robot", asset, self_collision=name == "self-collision")
    SURROUNDINGS[name](scene)
    sim = vecrl.Sim(scene, num_envs, request.device, request.threads)
    robot = standing.held_in_pose(sim.actor("robot"))
    spread = 0 if "ball" in name else 0.8 * CELL * CELLS
    places = spread * (torch.rand(num_envs, 2, generator=torch.Generator().manual_seed(0)) - 0.5)
    ground = sim.ground_height((places[:, None] + FEET).to(sim.device)).amax(1, keepdim=True).cpu()
    robot.set_root_state(pos=torch.cat([places, ground + standing_height(asset, standing.POSE)], 1).to(sim.device))
    sim.step(30)
    return sim
