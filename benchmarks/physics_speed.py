"""Times a robot's physics in vecrl and in MuJoCo's threaded rollout: same model, step, targets and threads."""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import mujoco
import numpy as np
import torch
from mujoco import rollout

import vecrl
from benchmarks import standing
from benchmarks.mjcf_twin import MjcfTwin
from benchmarks.mujoco_twin import Twin, get_state
from vecrl.pool import usable_cores

CONTROL_STEPS = 50


class Contest(NamedTuple):
    sim: vecrl.Sim
    model: Any  # MuJoCo's, whose controls are the joints' targets, in order


def urdf_contest(path: Path, envs: int, threads: int) -> Contest:
    gains = {"stiffness": standing.STIFFNESS, "damping": standing.DAMPING, "armature": standing.ARMATURE}
    model = Twin(path, standing.DT, **gains).mujoco_model()  # type: ignore[arg-type]
    return Contest(standing.standing_sim(path, envs, "cpu", threads), model)


def mjcf_contest(path: Path, envs: int, threads: int) -> Contest:
    """The robot starts from the file's first keyframe."""
    twin = MjcfTwin(path, envs, threads)
    twin.set_state(np.tile(twin.model.key_qpos[0], (envs, 1)), np.zeros((envs, twin.model.nv)))
    return Contest(twin.sim, twin.model)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--robot",
        type=Path,
        default=standing.BUILT_IN_ROBOT,
        help="a URDF with Unitree's joint names, or an MJCF scene with a keyframe and position actuators",
    )
    parser.add_argument("--num_envs", type=int, default=2048)
    parser.add_argument("--num_threads", type=int, default=usable_cores())
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args(argv)
    envs, threads = arguments.num_envs, arguments.num_threads
    torch.set_num_threads(1)  # torch only copies the targets, and its idle threads would spin

    prepare: Callable[..., Contest] = mjcf_contest if arguments.robot.suffix == ".xml" else urdf_contest
    sim, model = prepare(arguments.robot, envs, threads)
    robot = sim.actor(sim.actor_names[0])
    start, targets = sim.state_dict(), standing.random_targets(sim, CONTROL_STEPS)
    states = np.hstack([np.zeros((envs, 1)), *get_state(robot, fixed_base=False)])
    controls = np.ascontiguousarray(targets.double().transpose(0, 1).repeat_interleave(standing.DECIMATION, 1))
    history = np.ones((*controls.shape[:2], states.shape[1]))  # allocated and touched outside the timing
    data = [mujoco.MjData(model) for _ in range(threads)]

    ours, theirs = [], []
    with rollout.Rollout(nthread=threads) as pool:
        for _ in range(arguments.repeats):  # in turn, so that both meet the same load on the machine
            sim.load_state_dict(start)
            ours.append(standing.steps_per_second(sim, targets))
            began = time.perf_counter()
            pool.rollout(model, data, states, controls, state=history)
            theirs.append(envs * controls.shape[1] / (time.perf_counter() - began))

    ratios = np.divide(ours, theirs).tolist()
    difference = np.abs(get_state(robot, fixed_base=False)[0] - history[:, -1, 1 : 1 + model.nq]).max(1)
    print(f"{arguments.robot.name}: {envs} environments, {threads} threads, median of {arguments.repeats}")
    print(f"vecrl          {statistics.median(ours):10,.0f} physics steps/s")
    print(f"MuJoCo {mujoco.__version__:7} {statistics.median(theirs):10,.0f} physics steps/s")
    print(f"ratio          {statistics.median(ratios):10.1f} (from {min(ratios):.1f} to {max(ratios):.1f})")
    # Two solvers that stopped short would not end 200 steps of contacts in the same place.
    median, tail = np.quantile(difference, [0.5, 0.9])
    print(f"largest difference in position at the end: median {median:.1e}, 90th percentile {tail:.1e}")
    if not median < 1e-3:
        raise SystemExit("The two engines did not simulate the same thing, so the ratio means nothing.")


if __name__ == "__main__":
    main()
