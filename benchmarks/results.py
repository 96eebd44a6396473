"""Trains each task with its shipped defaults, through the real commands, and prints the table of results.

It takes about half an hour on 2 cores. The exit status is 1 if a result misses its mark.
"""

import argparse
import contextlib
import math
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.gymnasium_score import score
from benchmarks.training import ROOT
from vecrl.bench.commands import Run
from vecrl.bench.walk import LEAST_AIR_SHARE, STEPS_CLEANLY, WALKS

TEN_CM, FIFTEEN_CM = 3, 6  # the levels of stairs
STAIRS = "task.terrain={stairs_up: 1, stairs_down: 1}"
BIPEDS_ERRORS = {"lin_vel_error": 0.2, "ang_vel_error": 0.2}
SEEING = ("observations.height_scan.groups=[actor,critic]",)
BLIND_STUDENT = ("observations.height_scan.groups=[critic]", "train.gru_size=64")
MUJOCO = ("--engine", "mujoco")


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    least: float = -math.inf
    most: float = math.inf

    @property
    def passed(self) -> bool:
        return self.least <= self.value <= self.most

    def __str__(self) -> str:
        return f"{self.name} {self.value:.{0 if self.value > 100 else 3}f}" + ("" if self.passed else " (MISSED)")


def walks(run: Run) -> Iterator[Figure]:
    ours, theirs = run.metrics(), run.metrics(*MUJOCO)
    for name, most in (WALKS | STEPS_CLEANLY).items():
        yield Figure(name, ours[name], most=most)
    yield Figure("min_air_share", ours["min_air_share"], least=LEAST_AIR_SHARE)
    for name, most in WALKS.items():
        yield Figure(f"MuJoCo's {name}", theirs[name], ours[name] - 0.03, min(most, ours[name] + 0.03))


def walks_on_two_legs(run: Run) -> Iterator[Figure]:
    ours, theirs = run.metrics(), run.metrics(*MUJOCO)
    for engine, metrics in (("", ours), ("MuJoCo's ", theirs)):
        for name, most in (WALKS | BIPEDS_ERRORS | STEPS_CLEANLY).items():
            yield Figure(engine + name, metrics[name], most=most)
        yield Figure(engine + "min_air_share", metrics["min_air_share"], least=LEAST_AIR_SHARE)


def teaches(run: Run) -> Iterator[Figure]:
    student = Run(run.logdir.with_name("student"), run.device)
    last = student.distill(run.logdir, *BLIND_STUDENT)
    yield Figure("the student's steps", last["env_steps"])
    yield Figure("its seconds", last["seconds"], most=1200)
    taught, learned = (each.metrics(STAIRS, "--num_envs", "4000") for each in (run, student))
    for way in ("up", "down"):
        name = f"success/stairs_{way}/{TEN_CM}"
        yield Figure(f"10 cm {way}", taught[name], least=0.9)
        yield Figure("the student", learned[name], least=0.8 * taught[name])


def climbs(run: Run) -> Iterator[Figure]:
    ours, theirs = run.metrics(STAIRS, "--num_envs", "4000"), run.metrics(STAIRS, "--num_envs", "1000", *MUJOCO)
    for way in ("up", "down"):
        name = f"success/stairs_{way}/{FIFTEEN_CM}"
        yield Figure(f"15 cm {way}", ours[name], least=0.9)
        yield Figure("in MuJoCo", theirs[name])


def jumps(run: Run) -> Iterator[Figure]:
    metrics = run.metrics()
    height = metrics["jump_height"]
    yield Figure("jump_height", height, least=0.25)
    yield Figure("landing_rate", metrics["landing_rate"], least=0.95)
    others = {"on a mesh": ("task.ground=mesh",), "at 2 ms": ("sim.dt=0.002", "sim.decimation=10"), "in MuJoCo": MUJOCO}
    for name, flags in others.items():
        yield Figure(name, run.metrics(*flags)["jump_height"], 0.97 * height, 1.03 * height)


def scores(run: Run) -> Iterator[Figure]:
    yield Figure("score_rate", run.metrics()["score_rate"], least=0.8)


def in_gymnasium(task: str, least: float) -> Callable[[Run], Iterator[Figure]]:
    def judge(run: Run) -> Iterator[Figure]:
        export = run.logdir / "export"
        yield Figure("mean return", run.play("--export", str(export))["mean_return"])
        yield Figure(f"in {task}-v5", score(task, export), least)

    return judge


# The task, its robot's file, its limit in seconds, and its judge.
ROWS: dict[str, tuple[str, str | None, int, Callable[[Run], Iterator[Figure]]]] = {
    "go2": ("Quadruped", "go2/go2.urdf", 300, walks),
    "a1": ("Quadruped", "a1/a1.urdf", 300, walks),
    "anymal_c": ("Quadruped", "anymal_c/anymal_c.urdf", 300, walks),
    "h1": ("Biped", "h1/urdf/h1.urdf", 1200, walks_on_two_legs),
    "biped": ("Biped", None, 1200, walks_on_two_legs),
    "teacher": ("QuadrupedRough", None, 1800, teaches),
    "rough": ("QuadrupedRough", None, 1800, climbs),
    "jump": ("QuadrupedJump", None, 600, jumps),
    "ball": ("QuadrupedBall", None, 900, scores),
    "ant": ("Ant", None, 600, in_gymnasium("Ant", 4000)),
    "humanoid": ("Humanoid", None, 1800, in_gymnasium("Humanoid", 5500)),
}


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument(
        "--robots", type=Path, default=ROOT.parent / "shared/robots", help="holds go2/go2.urdf and so on"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sim_device", default="cpu")
    parser.add_argument("--logdir", type=Path, help="keep the runs here")
    arguments = parser.parse_args(argv)
    for robot in (ROWS[row][1] for row in arguments.rows):
        if robot and not (arguments.robots / robot).is_file():
            parser.error(f"there is no {arguments.robots / robot}. Give --robots, or leave it out of --rows")
    passed = []
    print("| Run | Steps | Seconds (limit) | Result |\n|---|---|---|---|", flush=True)
    with contextlib.nullcontext(arguments.logdir) if arguments.logdir else tempfile.TemporaryDirectory() as folder:
        for row in arguments.rows:
            task, robot, seconds, judge = ROWS[row]
            run = Run(Path(folder) / row, arguments.sim_device)
            flags = ["--robot", str(arguments.robots / robot)] if robot else []
            flags += SEEING if judge is teaches else ()
            last = run.train(task, arguments.seed, "--max_seconds", str(seconds), *flags)
            figures = list(judge(run))
            passed += [figure.passed for figure in figures]
            cells = (
                f"{last['env_steps'] / 1e6:.1f}M",
                f"{last['seconds']:.0f} ({seconds})",
                ", ".join(map(str, figures)),
            )
            print(f"| {task}{f', {row}' if robot or judge is teaches else ''} | {' | '.join(cells)} |", flush=True)
    return 0 if all(passed) else 1


if __name__ == "__main__":
    raise SystemExit(main())
