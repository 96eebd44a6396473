"""Trains Cartpole or Quadruped through the real commands, and judges each policy by `play.py --json`."""

import argparse
import json
import math
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
SECONDS = {"Cartpole": 20, "Quadruped": 300}
CARTPOLE_RETURN = 490
WALKS = {"lin_vel_error": 0.15, "ang_vel_error": 0.15, "fall_rate": 0.02}


class Run:
    """One training in a folder of its own, and its evaluations."""

    def __init__(self, logdir: Path, device: str) -> None:
        self.logdir = logdir
        self._device = device

    def train(self, task: str, seed: int, *flags: str) -> dict[str, Any]:
        """Returns the log's last line."""
        self._call("train.py", "--task", task, "--seed", str(seed), "--logdir", str(self.logdir), *flags)
        return json.loads(max(self.logdir.rglob("metrics.jsonl")).read_text().splitlines()[-1])

    def play(self, *flags: str) -> dict[str, Any]:
        return json.loads(self._call("play.py", str(self.logdir), "--json", *flags))

    def metrics(self, *flags: str) -> dict[str, float]:
        return {name: math.nan if value is None else value for name, value in self.play(*flags)["metrics"].items()}

    def _call(self, script: str, *arguments: str) -> str:
        command = [sys.executable, str(ROOT / script), "--sim_device", self._device, *arguments]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode:
            raise SystemExit(f"{' '.join(command)} failed:\n{result.stderr}")
        return result.stdout


def train_and_judge(task: str, seed: int, device: str, flags: Sequence[str] = (), timed: bool = True) -> bool:
    """Prints one line, and returns whether the policy reaches the task's mark."""
    with tempfile.TemporaryDirectory() as logdir:
        run = Run(Path(logdir), device)
        last = run.train(task, seed, *(["--max_seconds", str(SECONDS[task])] if timed else []), *flags)
        result = run.play()
    metrics = result["metrics"]
    if task == "Cartpole":
        passed = bool(result["mean_return"] >= CARTPOLE_RETURN)
    else:
        passed = all(metrics[name] is not None and metrics[name] <= bound for name, bound in WALKS.items())
    figures = "".join(f", {name} {value:.3f}" for name, value in metrics.items() if value is not None)
    print(
        f"{task}, seed {seed}, {device}: {last['env_steps']:,} steps in {last['seconds']:.1f} s, "
        f"mean return {result['mean_return']:.1f}{figures}: {'passed' if passed else 'FAILED'}",
        flush=True,
    )
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, allow_abbrev=False, epilog="Other arguments, such as --robot, go to train.py."
    )
    parser.add_argument("task", choices=SECONDS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--sim_device", default="cpu")
    parser.add_argument("--untimed", action="store_true", help=f"do not stop at the time limits, {SECONDS} s")
    arguments, flags = parser.parse_known_args()
    outcomes = [
        train_and_judge(arguments.task, seed, arguments.sim_device, flags, not arguments.untimed)
        for seed in arguments.seeds
    ]
    raise SystemExit(0 if all(outcomes) else 1)


if __name__ == "__main__":
    main()
