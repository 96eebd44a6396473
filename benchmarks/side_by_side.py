"""Measures this checkout against another, such as the last release, in turn on the same cores.

Get the other with `git worktree add ../release COMMIT`. Each runs its own train.py and play.py. It needs a machine that
is otherwise idle.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.results import FIFTEEN_CM, STAIRS
from vecrl.bench.walk import reaches_its_mark

HERE = Path(__file__).parents[1]
WARM_UP, ITERATIONS = 20, 120
# It uses only the names that every release has.
PHYSICS = """
import sys, time, torch, vecrl
sim = vecrl.Sim(vecrl.Scene.from_mjcf(sys.argv[1]), 2048, "cpu")
robot = max(map(sim.actor, sim.actor_names), key=lambda actor: len(actor.dof_names))
pose = torch.tensor([0.0, 0.9, -1.8] * 4)
robot.set_root_state(pos=(0, 0, 0.28))
robot.set_dof_state(pos=pose)
targets = pose + 0.1 * torch.randn(140, 2048, 12, generator=torch.Generator().manual_seed(0))
for number, each in enumerate(targets):
    start = time.perf_counter() if number <= 40 else start
    robot.set_dof_targets(each)
    sim.step(5)
print(100 * 5 * 2048 / (time.perf_counter() - start))
"""


class Checkout:
    def __init__(self, folder: Path, scratch: Path) -> None:
        self._folder, self._scratch, self.run = folder.resolve(), scratch, scratch
        has_evaluation = (folder / "vecrl/api/final_evaluation.py").exists()
        self._flags = ["--sim_device", "cpu", *["train.evaluation_envs=null"] * has_evaluation]

    def python(self, *words: object, **variables: str) -> str:
        env = os.environ | {"PYTHONPATH": str(self._folder)} | variables
        command = [sys.executable, *map(str, words)]
        done = subprocess.run(command, cwd=self._folder, env=env, capture_output=True, encoding="utf-8", check=False)
        if done.returncode:
            raise SystemExit(f"In {self._folder}: {done.stderr}")
        return done.stdout

    def train(self, *flags: object, **variables: str) -> list[dict[str, Any]]:
        logdir = tempfile.mkdtemp(dir=self._scratch)
        self.python("train.py", "--logdir", logdir, *self._flags, *flags, **variables)
        (log,) = Path(logdir).rglob("metrics.jsonl")
        self.run = log.parent
        return [json.loads(line) for line in log.read_bytes().splitlines()]

    def play(self, *flags: object) -> dict[str, Any]:
        return json.loads(self.python("play.py", self.run, "--json", "--sim_device", "cpu", *flags))


class Comparison:
    def __init__(self, other: Path, robots: Path, rounds: int, scratch: Path) -> None:
        self._both = Checkout(other, scratch), Checkout(HERE, scratch)
        self._robots, self._rounds, self._scratch = robots.resolve(), rounds, scratch
        self._go2 = "--robot", self._robots / "go2/go2.urdf"

    def start(self) -> None:
        def seconds(checkout: Checkout, **variables: str) -> float:
            began = time.perf_counter()
            checkout.train("--task", "Quadruped", "--max_iterations", 1, **variables)
            return time.perf_counter() - began

        def cold(checkout: Checkout, _: int) -> float:
            return seconds(checkout, WARP_CACHE_PATH=tempfile.mkdtemp(dir=self._scratch))

        self._warm_up("Quadruped")
        self._compare("One iteration of Quadruped, from a warm cache", "s", lambda checkout, _: seconds(checkout))
        self._compare("The same from an empty cache", "s", cold, rounds=1)

    def rate(self) -> None:
        """Both take the other's settings."""
        self._both[0].train("--task", "Quadruped", "--max_iterations", 1)
        flags = "--task", "Quadruped", "--cfg_env", self._both[0].run / "config.yaml", "--max_iterations", ITERATIONS

        def rate(checkout: Checkout, _: int) -> float:
            log = checkout.train(*flags)
            first, last = log[WARM_UP - 1], log[-1]
            return (last["env_steps"] - first["env_steps"]) / (last["seconds"] - first["seconds"])

        self._compare("Training Quadruped with the other's settings", "steps/s", rate)

    def physics(self) -> None:
        scene = self._robots / "go1/feet.xml"
        self._compare("Physics of go1/feet.xml", "steps/s", lambda each, _: float(each.python("-c", PHYSICS, scene)))

    def walk(self) -> None:
        def seconds(checkout: Checkout, seed: int) -> float:
            last = checkout.train("--task", "Quadruped", *self._go2, "--seed", seed)[-1]
            print(f"  {last['env_steps']:,} steps; walks: {reaches_its_mark('Quadruped', checkout.play())}", flush=True)
            return last["seconds"]

        self._warm_up("Quadruped", *self._go2)
        self._compare("Training a Go2 with each one's defaults", "s", seconds)

    def stairs(self) -> None:
        def seconds(checkout: Checkout, seed: int) -> float:
            last = checkout.train("--task", "QuadrupedRough", *self._go2, "--seed", seed)[-1]
            metrics = checkout.play(STAIRS, "--num_envs", 2000)["metrics"]
            up, down = (metrics[f"success/stairs_{way}/{FIFTEEN_CM}"] for way in ("up", "down"))
            print(f"  {last['env_steps']:,} steps; 15 cm stairs: {up:.0%} up, and {down:.0%} down", flush=True)
            return last["seconds"]

        self._warm_up("QuadrupedRough", *self._go2)
        self._compare("Training QuadrupedRough with each one's defaults", "s", seconds, rounds=1)

    def _warm_up(self, task: str, *flags: object) -> None:
        for checkout in self._both:
            checkout.train("--task", task, *flags, "--max_iterations", 1)

    def _compare(self, what: str, unit: str, measure: Callable[[Checkout, int], float], rounds: int = 0) -> None:
        pairs = [[measure(checkout, number) for checkout in self._both] for number in range(rounds or self._rounds)]
        other, own = (f"{statistics.median(each):,.{2 * (unit == 's')}f} {unit}" for each in zip(*pairs, strict=True))
        ratios = sorted(second / first for first, second in pairs)
        spread = f"{statistics.median(ratios):.2f} times ({ratios[0]:.2f} to {ratios[-1]:.2f})"
        print(f"{what}: {own} here, and {other} there: {spread}", flush=True)


PARTS = ("start", "rate", "physics", "walk", "stairs")


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the other checkout's folder")
    parser.add_argument("--robots", type=Path, required=True, help="a folder with go2/go2.urdf and go1/feet.xml")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as scratch:
        comparison = Comparison(arguments.other, arguments.robots, arguments.rounds, Path(scratch))
        for part in arguments.only:
            getattr(comparison, part)()


if __name__ == "__main__":
    main()
