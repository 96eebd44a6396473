"""Physics alone, beside MuJoCo's threaded rollout and MuJoCo Warp: the same model, states, controls and step."""

from collections.abc import Iterator
from typing import Any

import warp as wp

from vecrl.bench import standing
from vecrl.bench.figures import OURS, Figure, Request, in_turn, optional, ratio
from vecrl.errors import RunError

NUM_ENVS = 2048
MUJOCO_WARP = f'"mujoco-warp>=4.2" warp-lang=={wp.__version__}'  # so that pip never replaces a Warp that suits the GPU
ABSENT = "{} is not installed, so it is not compared"
SAME_PLACE = 1e-3  # m or rad; two solvers that stopped short would not end all those contacts this near


def measure(request: Request) -> Iterator[Figure]:
    for num_envs in request.num_envs or [NUM_ENVS]:
        yield from _contest(request, num_envs)


def _contest(request: Request, num_envs: int) -> Iterator[Figure]:
    path, peers = request.robot or standing.BUILT_IN_ROBOT, dict[str, Any]()
    for module in optional("vecrl.bench.mujoco_peers", ABSENT.format("MuJoCo"), '"mujoco>=4.2"'):
        contest = module.Contest(path, num_envs, request)
        ours, peers["MuJoCo"] = contest.steps_per_second, module.Rollout(contest, request.threads)
        for mujoco_warp in optional("mujoco_warp", ABSENT.format("MuJoCo Warp"), MUJOCO_WARP):
            peers["MuJoCo Warp"] = module.OnWarp(contest, mujoco_warp, request.device)
    if not peers:  # so the robot is a URDF, since only MuJoCo reads MJCF
        ours = standing.timer_of(standing.standing_sim(path, num_envs, request.device, request.threads))
    speeds = in_turn({OURS: ours} | {name: other.steps_per_second for name, other in peers.items()}, request.repeats)
    yield Figure(OURS, "physics steps/s", speeds[OURS], num_envs)
    for name, other in peers.items():
        difference = other.difference()
        if not difference < SAME_PLACE:
            raise RunError(f"vecrl and {name} ended {difference:.1e} apart, so a ratio would mean nothing.")
        yield Figure(name, "physics steps/s", speeds[name], other.num_envs)
        yield ratio(f"vecrl over {name}", speeds[OURS], speeds[name], num_envs)
        yield Figure(f"Median distance from {name} at the end", "m or rad", [difference])
