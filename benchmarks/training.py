"""Trains Cartpole or Quadruped through the real commands, and judges each policy by `play.py --json`."""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path

from vecrl.bench.commands import Run
from vecrl.bench.walk import reaches_its_mark

ROOT = Path(__file__).parents[1]
SECONDS = {"Cartpole": 20, "Quadruped": 300}


def train_and_judge(task: str, seed: int, device: str, flags: Sequence[str] = (), timed: bool = True) -> bool:
    """Prints one line, and returns whether the policy reaches the task's mark."""
    with tempfile.TemporaryDirectory() as logdir:
        run = Run(Path(logdir), device)
        last = run.train(task, seed, *(["--max_seconds", str(SECONDS[task])] if timed else []), *flags)
        result = run.play()
    metrics, passed = result["metrics"], reaches_its_mark(task, result)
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
