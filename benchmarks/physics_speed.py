"""Times physics through the public API, beside another checkout of vecrl. The two take turns on one thread."""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch

import vecrl

GO1_POSE, GO2_POSE = [0.1, 0.9, -1.8, -0.1, 0.9, -1.8] * 2, [0.0, 0.8, -1.5] * 4
CELL, SPREAD = 0.1, 9.6  # m
FIELDS = {
    "flat": np.zeros((120, 120)),
    "bumps": np.random.default_rng(0).uniform(0, 0.05, (120, 120)),
    "stairs": 0.1 * np.abs(np.indices((120, 120))[0] // 3 % 10 - 5),
}
WORKLOADS = ("go1", "go2", "go2_delayed", *FIELDS, "heights")
FEET = torch.tensor([[x, y] for x in (-0.2, 0.2) for y in (-0.15, 0.15)])
SCAN = 0.15 * torch.cartesian_prod(torch.arange(-4.0, 5), torch.arange(-2.0, 3), torch.zeros(1))
SETTLING_STEPS, TIMED_STEPS = 8, 10  # of control


def go1(robots: Path, num_envs: int) -> vecrl.Sim:
    sim = vecrl.Sim(vecrl.Scene.from_mjcf(robots / "go1/feet.xml"), num_envs, "cpu", 1)
    sim.actor(sim.actor_names[-1]).set_root_state(pos=(0, 0, 0.278))
    return sim


def go2(robots: Path, num_envs: int, heights: np.ndarray | None) -> vecrl.Sim:
    scene = vecrl.Scene(dt=0.005)
    scene.add_actor("robot", vecrl.load_asset(robots / "go2/go2.urdf"), self_collision=False)
    if heights is None:
        scene.add_ground()
    else:
        scene.add_height_field(heights, CELL, max_slope=0.6)
    sim = vecrl.Sim(scene, num_envs, "cpu", 1)
    robot = sim.actor("robot")
    robot.set_drive(stiffness=25.0, damping=0.5)
    robot.set_parameters(armature=0.01)
    places = SPREAD * (torch.rand(num_envs, 2) - 0.5)
    ground = sim.ground_height(places[:, None] + FEET).amax(1, keepdim=True)
    robot.set_root_state(pos=torch.cat([places, ground + 0.335], 1))
    return sim


def timer_of(workload: str, robots: Path, num_envs: int) -> Callable[[], float]:
    """It returns the processor's seconds for each physics step of an environment, or for each height."""
    torch.manual_seed(0)
    field = FIELDS.get("stairs" if workload == "heights" else workload)
    sim, pose, steps = (
        (go1(robots, num_envs), GO1_POSE, 5) if workload == "go1" else (go2(robots, num_envs, field), GO2_POSE, 4)
    )
    robot = sim.actor(sim.actor_names[-1])
    robot.set_dof_state(pos=pose)
    targets = torch.tensor(pose) + 0.1 * torch.randn(SETTLING_STEPS + TIMED_STEPS, num_envs, len(pose))
    delay = 0.02 * torch.rand(num_envs) if workload == "go2_delayed" else None

    def follow(controls: torch.Tensor) -> None:
        for each in controls:
            robot.set_dof_targets(each, delay=delay)
            sim.step(steps)

    follow(targets[:SETTLING_STEPS])
    state, points = sim.state_dict(), (robot.root_pos[:, None] + SCAN).contiguous()

    def timer() -> float:
        sim.load_state_dict(state)
        start = time.thread_time()
        if workload == "heights":
            for _ in range(TIMED_STEPS):
                sim.ground_height(points)
        else:
            follow(targets[SETTLING_STEPS:])
        each = len(SCAN) if workload == "heights" else steps
        return (time.thread_time() - start) / (TIMED_STEPS * num_envs * each)

    return timer


@contextlib.contextmanager
def timer_in(checkout: Path, workload: str, robots: Path, num_envs: int) -> Iterator[Callable[[], float]]:
    """Runs this file in a process that imports that checkout's vecrl."""
    command = [sys.executable, __file__, workload, "--serve", f"--robots={robots}", f"--num_envs={num_envs}"]
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment) as peer:

        def timer() -> float:
            print(file=peer.stdin, flush=True)
            if not (peer.stdout and (answer := peer.stdout.readline())):
                raise SystemExit(f"The vecrl in {checkout} could not run {workload}.")
            return float(answer)

        yield timer


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS, help=f"of {', '.join(WORKLOADS)} (default: all)")
    parser.add_argument("--robots", type=Path, required=True, help="the folder with go1/feet.xml and go2/go2.urdf")
    parser.add_argument("--against", type=Path, help="the other checkout")
    parser.add_argument("--num_envs", type=int, default=2048)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args(argv)
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {min(unknown)}")
    if arguments.against and not (arguments.against / "vecrl").is_dir():
        parser.error(f"{arguments.against} is no checkout of vecrl")
    torch.set_num_threads(1)
    for workload in arguments.workloads:
        setting = workload, arguments.robots, arguments.num_envs
        ours = timer_of(*setting)
        if arguments.serve:
            for _ in sys.stdin:
                print(ours(), flush=True)
        elif arguments.against:
            with timer_in(arguments.against, *setting) as theirs:
                rounds = [(theirs(), ours()) for _ in range(arguments.rounds)]
            old, new = (1e9 * min(times) for times in zip(*rounds, strict=True))
            ratio = statistics.median(before / now for before, now in rounds)
            print(f"{workload}: {ratio:.2f} times as fast (median); at best {new:,.0f} ns against {old:,.0f} ns")
        else:
            print(f"{workload}: at best {1e9 * min(ours() for _ in range(arguments.rounds)):,.0f} ns")


if __name__ == "__main__":
    main()
