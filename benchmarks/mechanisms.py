"""Any MJCF scene in vecrl and in MuJoCo, on one thread: how nearly one step agrees, and how fast each is.

    python -m benchmarks.mechanisms leap/scene_mjx_cube.xml cassie/scene.xml

Both start from the file's first keyframe, and take the same random controls around that one's. MuJoCo is timed with the
file's own limits on iterations, and judged against once it has converged.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import torch
from mujoco import rollout

import vecrl
from vecrl.assets.mjcf.compiling import name_of
from vecrl.errors import quiet
from vecrl.mujoco_bridge.oracle import mjcf_model
from vecrl.mujoco_bridge.state import get_state, set_state

CONTROL_PERIOD = 0.05  # s
SETTLING, TIMED = 8, 8  # control steps
MUJOCO_ENVS, JUDGED_STATES = 32, 200
AGREEMENT = 1e-3  # m/s or rad/s


def random_controls(model: Any, envs: int, share: float) -> Any:
    """(control steps, envs, actuators). Each goes `share` of the way from the keyframe's to anywhere in its range."""
    low, high = np.where(model.actuator_ctrllimited[:, None], model.actuator_ctrlrange, [-1, 1]).T
    home = model.key_ctrl[0] if model.nkey else np.zeros(model.nu)
    return home + share * (np.random.default_rng(0).uniform(low, high, (SETTLING + TIMED, envs, model.nu)) - home)


def started(path: Path, model: Any, qpos: Any, qvel: Any) -> tuple[vecrl.Sim, Callable[[torch.Tensor], None]]:
    """Also returns a function that takes controls in MuJoCo's order."""
    with quiet():
        sim = vecrl.Sim(vecrl.Scene.from_mjcf(path), len(qpos), "cpu", num_threads=1)
    set_state(sim, model, qpos, qvel)
    names = [name_of(model, "actuator", index) for index in range(model.nu)]
    columns = {actor: [names.index(name) for name in actor.actuator_names] for actor in map(sim.actor, sim.actor_names)}

    def control(controls: torch.Tensor) -> None:
        for actor, own in columns.items():
            if own:
                actor.set_controls(controls[:, own])

    return sim, control


def roll_out(model: Any, states: Any, controls: Any) -> Any:
    return rollout.rollout(model, mujoco.MjData(model), states, controls)[0]


def seconds_of(work: Callable[[], Any]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def compare(path: Path, envs: int, share: float, repeats: int) -> str:
    model = mjcf_model(path)
    steps, controls = max(round(CONTROL_PERIOD / model.opt.timestep), 1), random_controls(model, envs, share)
    home = model.key_qpos[0] if model.nkey else model.qpos0
    held = np.repeat(controls[:, :MUJOCO_ENVS], steps, axis=0).transpose(1, 0, 2).copy()
    states = roll_out(model, np.r_[0, home, np.zeros(model.nv + model.na)], held)

    sim, control = started(path, model, np.tile(home, (envs, 1)), np.zeros((envs, model.nv)))
    ours = torch.from_numpy(controls).float()

    def follow(part: torch.Tensor) -> None:
        for each in part:
            control(each)
            sim.step(steps)

    follow(ours[:SETTLING])
    settled, first, times = sim.state_dict(), SETTLING * steps, []
    for _ in range(repeats):
        sim.load_state_dict(settled)
        theirs = seconds_of(lambda: roll_out(model, states[:, first - 1].copy(), held[:, first:].copy())) / len(held)
        times.append((seconds_of(lambda: follow(ours[SETTLING:])) / envs, theirs))
    own, other = 1e6 * np.min(times, axis=0) / (TIMED * steps)
    speed = f"{own:.2f} us a step, against MuJoCo's {other:.1f}: {other / own:.1f} times as fast"
    return f"{path}: {speed}; {agreement(path, model, states, held)}"


def agreement(path: Path, model: Any, states: Any, controls: Any) -> str:
    model.opt.tolerance, model.opt.iterations, model.opt.ls_iterations = 1e-12, 200, 50
    random = np.random.default_rng(0)
    envs, steps = (random.integers(count, size=JUDGED_STATES) for count in (len(states), states.shape[1] - 1))
    before, told = states[envs, steps], controls[envs, steps + 1]
    before[:, 1 + model.nq + model.nv :] = 0  # activations start afresh in both
    velocities = slice(1 + model.nq, 1 + model.nq + model.nv)
    sim, control = started(path, model, before[:, 1 : 1 + model.nq], before[:, velocities])
    control(torch.from_numpy(told))
    sim.step()
    errors = np.abs(get_state(sim, model)[1] - roll_out(model, before, told[:, None])[:, 0, velocities]).max(1)
    return f"{np.mean(errors < AGREEMENT):.1%} of steps agree within {AGREEMENT:g}, median {np.median(errors):.0e}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--num_envs", type=int, default=512)
    parser.add_argument("--share", type=float, default=0.3, help="of each control's range that is used")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    for path in arguments.files:
        print(compare(path, arguments.num_envs, arguments.share, arguments.repeats), flush=True)


if __name__ == "__main__":
    main()
