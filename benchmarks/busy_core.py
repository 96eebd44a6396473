"""Trains Quadruped on two cores, alone and beside a program that takes one of them, and compares the rates.

That program is tried both kept to one core and free to move. Every run must learn the same bits. It needs Linux, and a
machine that is otherwise idle. The exit status is 1 if a rate falls below its mark.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from vecrl.bench.commands import Run, environment

LEAST_SHARE, WARM_UP = 0.45, 5  # of the rate alone; iterations
FROM_PYTHON = """import sys, vecrl
logdir, iterations, *robot = sys.argv[1:]
vecrl.train("Quadruped", logdir=logdir, max_iterations=int(iterations), robot=next(iter(robot), None), device="cpu",
            num_threads=2, overrides={"train.evaluation_envs": None})"""


@contextlib.contextmanager
def busy(cores: list[int]) -> Iterator[None]:
    """Meanwhile one thread spins on those cores, if there are any."""
    if not cores:
        yield
        return
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as spinner:
        try:
            os.sched_setaffinity(spinner.pid, cores)
            yield
        finally:
            spinner.kill()


def trained(iterations: int, robot: Path | None, from_python: bool) -> tuple[float, float]:
    """Returns the steps per second, and a loss that depends on every bit before it."""
    with tempfile.TemporaryDirectory() as logdir:
        run, robots = Run(Path(logdir), "cpu", ["--num_threads", "2"]), [str(robot)] if robot else []
        if from_python:
            words = sys.executable, "-c", FROM_PYTHON, logdir, str(iterations), *robots
            subprocess.run(words, check=True, env=environment())
        else:
            run.train("Quadruped", 0, "--max_iterations", str(iterations), *(f"--robot={each}" for each in robots))
        first, *_, last = run.log()[WARM_UP - 1 :]
    return (last["env_steps"] - first["env_steps"]) / (last["seconds"] - first["seconds"]), last["surrogate_loss"]


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--robot", type=Path, help="(default: the built-in one)")
    parser.add_argument("--iterations", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--from_python", action="store_true", help="call vecrl.train, in place of the command")
    arguments = parser.parse_args(argv)
    cores = sorted(os.sched_getaffinity(0))[:2] if sys.platform == "linux" else []
    if len(cores) < 2:
        parser.error("it needs Linux and two cores")
    if arguments.iterations <= WARM_UP or arguments.repeats < 1:
        parser.error(f"it needs more than {WARM_UP} iterations, and at least one repeat")
    os.sched_setaffinity(0, cores)
    cases = {"alone": [], "beside a program on one core": cores[:1], "beside a program that may move": cores}
    rates, losses = {name: list[float]() for name in cases}, set[float]()
    for _ in range(arguments.repeats):
        for name, taken in cases.items():
            with busy(taken):
                rate, loss = trained(arguments.iterations, arguments.robot, arguments.from_python)
            rates[name].append(rate)
            losses.add(loss)
    medians = {name: statistics.median(own) for name, own in rates.items()}
    for name, rate in medians.items():
        print(f"{name}: {rate:,.0f} steps/s, {rate / medians['alone']:.0%}")
    print("Every run learned the same bits." if len(losses) == 1 else "The runs differ.")
    return int(len(losses) > 1 or min(medians.values()) < LEAST_SHARE * medians["alone"])


if __name__ == "__main__":
    raise SystemExit(main())
