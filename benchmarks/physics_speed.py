"""Times a quadruped's physics in vecrl and in MuJoCo's threaded rollout: same model, step, targets and threads."""

import argparse
import statistics
import time
from pathlib import Path

import mujoco
import numpy as np
import torch
from mujoco import rollout

from benchmarks import standing
from benchmarks.mujoco_twin import Twin, get_state
from vecrl.physics.pool import available_cores

CONTROL_STEPS = 50


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--robot", type=Path, default=standing.BUILT_IN_ROBOT, help="a URDF with Unitree's joint names")
    parser.add_argument("--num_envs", type=int, default=2048)
    parser.add_argument("--num_threads", type=int, default=len(available_cores()))
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args(argv)
    envs, threads = arguments.num_envs, arguments.num_threads
    torch.set_num_threads(1)  # torch only copies the targets, and its idle threads would spin

    sim = standing.standing_sim(arguments.robot, envs, "cpu", threads)
    start, targets = sim.state_dict(), standing.random_targets(sim, CONTROL_STEPS)
    gains = {"stiffness": standing.STIFFNESS, "damping": standing.DAMPING, "armature": standing.ARMATURE}
    model = Twin(arguments.robot, standing.DT, **gains).mujoco_model()  # type: ignore[arg-type]
    states = np.hstack([np.zeros((envs, 1)), *get_state(sim.actor("robot"), fixed_base=False)])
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
    difference = np.abs(get_state(sim.actor("robot"), fixed_base=False)[0] - history[:, -1, 1 : 1 + model.nq]).max(1)
    print(f"{arguments.robot.name}: {envs} environments, {threads} threads, median of {arguments.repeats}")
    print(f"vecrl          {statistics.median(ours):10,.0f} physics steps/s")
    print(f"MuJoCo {mujoco.__version__:7} {statistics.median(theirs):10,.0f} physics steps/s")
    print(f"ratio          {statistics.median(ratios):10.1f} (from {min(ratios):.1f} to {max(ratios):.1f})")
    # Two solvers that stopped short would not end a second of contacts in the same place.
    median, tail = np.quantile(difference, [0.5, 0.9])
    print(f"largest difference in position after 1 s: median {median:.1e}, 90th percentile {tail:.1e}")
    if not median < 1e-3:
        raise SystemExit("The two engines did not simulate the same thing, so the ratio means nothing.")


if __name__ == "__main__":
    main()
