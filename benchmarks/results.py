"""Trains each task with its shipped defaults, through the real commands, and prints the table of results.

It takes about two hours on 2 cores. The exit status is 1 if a result misses its mark.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from benchmarks import ROOT
from vecrl.bench.commands import Run
from vecrl.bench.walk import WALKS, Score, metrics_of, scores_of

TEN_CM, FIFTEEN_CM = 3, 6  # the levels of stairs
STAIRS = "task.terrain={stairs_up: 1, stairs_down: 1}"
SEEING = ("observations.height_scan.groups=[actor,critic]",)
BLIND_STUDENT = ("observations.height_scan.groups=[critic]", "train.gru_size=64")
HEXAPOD = str(ROOT / "tasks/assets/hexapod.urdf")  # absolute, so that --robots does not apply
MUJOCO = ("--engine", "mujoco")


def learns(task: str, run: Run) -> list[Score]:
    return scores_of(task, run.play())


def walks(run: Run) -> Iterator[Score]:
    ours, theirs = learns("Quadruped", run), metrics_of(run.play(*MUJOCO))
    yield from ours
    for name, value, _, most in ours:
        if name in WALKS:
            yield Score(f"MuJoCo's {name}", theirs[name], value - 0.03, min(most, value + 0.03))


def walks_on_two_legs(run: Run) -> Iterator[Score]:
    yield from learns("Biped", run)
    yield from (score._replace(name=f"MuJoCo's {score.name}") for score in scores_of("Biped", run.play(*MUJOCO)))


def teaches(run: Run) -> Iterator[Score]:
    student = Run(run.logdir.with_name("student"), run.device)
    last = student.distill(run.logdir, *BLIND_STUDENT)
    yield Score("the student's steps", last["env_steps"])
    yield Score("its seconds", last["seconds"], most=1200)
    taught, learned = (metrics_of(each.play(STAIRS, "--num_envs", "4000")) for each in (run, student))
    for way in ("up", "down"):
        name = f"success/stairs_{way}/{TEN_CM}"
        yield Score(f"10 cm {way}", taught[name], least=0.9)
        yield Score("the student", learned[name], least=0.8 * taught[name])


def climbs(run: Run) -> Iterator[Score]:
    ours, theirs = (metrics_of(run.play(STAIRS, "--num_envs", *flags)) for flags in (["4000"], ["1000", *MUJOCO]))
    for way in ("up", "down"):
        name = f"success/stairs_{way}/{FIFTEEN_CM}"
        yield Score(f"15 cm {way}", ours[name], least=0.9)
        yield Score("in MuJoCo", theirs[name])


def jumps(run: Run) -> Iterator[Score]:
    metrics = metrics_of(run.play())
    height = metrics["jump_height"]
    yield Score("jump_height", height, least=0.25)
    yield Score("landing_rate", metrics["landing_rate"], least=0.95)
    others = {"on a mesh": ("task.ground=mesh",), "at 2 ms": ("sim.dt=0.002", "sim.decimation=10"), "in MuJoCo": MUJOCO}
    for name, flags in others.items():
        yield Score(name, metrics_of(run.play(*flags))["jump_height"], 0.97 * height, 1.03 * height)


def scores(run: Run) -> Iterator[Score]:
    yield Score("score_rate", metrics_of(run.play())["score_rate"], least=0.8)


def succeeds(run: Run) -> Iterator[Score]:
    yield Score("success_rate", metrics_of(run.play())["success_rate"], least=0.9)
    yield Score("in MuJoCo", metrics_of(run.play(*MUJOCO))["success_rate"], least=0.8)


def in_gymnasium(task: str, least: float, run: Run) -> Iterator[Score]:
    from benchmarks.gymnasium_score import score  # only these rows need onnxruntime

    export = run.logdir / "export"
    yield Score("mean return", run.play("--export", str(export))["mean_return"])
    yield Score(f"in {task}-v5", score(task, export), least)


def follows(run: Run) -> Iterator[Score]:
    yield from succeeds(run)
    yield Score("body_error", metrics_of(run.play())["body_error"], most=0.06)


def reorients(run: Run) -> Iterator[Score]:
    import torch

    import vecrl
    from vecrl.evaluation.episodes import evaluate

    task, draws = vecrl.Run(run.logdir).make_task(device="cpu"), torch.Generator().manual_seed(0)
    by_chance = evaluate(task, lambda _: 2 * torch.rand(task.actions.shape, generator=draws) - 1).metrics["successes"]
    yield Score("successes of random actions", by_chance)
    yield Score("successes", metrics_of(run.play())["successes"], least=3 * by_chance)
    yield Score("in MuJoCo", metrics_of(run.play(*MUJOCO, "--num_envs", "64"))["successes"])


def shown(score: Score) -> str:
    return f"{score.name} {score.value:.{0 if score.value > 100 else 3}f}" + ("" if score.passed else " (MISSED)")


# The task, its robot's file, its limit in seconds, and its judge.
ROWS: dict[str, tuple[str, str | None, int, Callable[[Run], Iterable[Score]]]] = {
    "cartpole": ("Cartpole", None, 20, partial(learns, "Cartpole")),
    "quadruped": ("Quadruped", None, 300, partial(learns, "Quadruped")),
    "go2": ("Quadruped", "go2/go2.urdf", 300, walks),
    "a1": ("Quadruped", "a1/a1.urdf", 300, walks),
    "anymal_c": ("Quadruped", "anymal_c/anymal_c.urdf", 300, walks),
    "hexapod": ("Quadruped", HEXAPOD, 120, walks),
    "go2w": ("Quadruped", "go2w/go2w.xml", 120, walks),
    "h1": ("Biped", "h1/urdf/h1.urdf", 240, walks_on_two_legs),
    "g1": ("Biped", "g1/scene.xml", 480, walks_on_two_legs),
    "cassie": ("Biped", "cassie/scene.xml", 1200, walks_on_two_legs),
    "biped": ("Biped", None, 1200, walks_on_two_legs),
    "teacher": ("QuadrupedRough", None, 1800, teaches),
    "rough": ("QuadrupedRough", None, 1800, climbs),
    "jump": ("QuadrupedJump", None, 600, jumps),
    "ball": ("QuadrupedBall", None, 900, scores),
    "goal": ("QuadrupedGoal", None, 240, succeeds),
    "balance": ("BallBalance", None, 30, succeeds),
    "ant": ("Ant", None, 600, partial(in_gymnasium, "Ant", 4000)),
    "humanoid": ("Humanoid", None, 1800, partial(in_gymnasium, "Humanoid", 5500)),
    "humanoid_sac": ("Humanoid", None, 1200, partial(in_gymnasium, "Humanoid", 6000)),
    "go2_sac": ("Quadruped", "go2/go2.urdf", 600, walks),
    "reach": ("Reach", "panda/panda.xml", 60, succeeds),
    "lift": ("Lift", "panda/panda.xml", 600, succeeds),
    "hover": ("Hover", "skydio_x2/scene.xml", 60, succeeds),
    "reorient": ("Reorient", "leap/scene_mjx_cube.xml", 1800, reorients),
    "dance": ("Track", "g1/scene.xml", 1800, follows),
}
DANCE = "g1_dance/dance_60hz.csv"


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--robots", type=Path, default=ROOT.parent / "shared/robots", help="holds go2/go2.urdf, etc.")
    parser.add_argument("--robot", type=Path, help="for the row quadruped, in place of the built-in one")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sim_device", default="cpu")
    parser.add_argument("--logdir", type=Path, help="keep the runs here")
    arguments = parser.parse_args(argv)
    for robot in (ROWS[row][1] for row in arguments.rows):
        if robot and not (arguments.robots / robot).is_file():
            parser.error(f"there is no {arguments.robots / robot}. Give --robots, or leave it out of --rows")
    passed = []
    print("| Run | Steps | Seconds (limit) | Result |\n|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        for row in arguments.rows:
            task, robot, seconds, judge = ROWS[row]
            run = Run(Path(arguments.logdir or scratch, row), arguments.sim_device)
            file = arguments.robots / robot if robot else row == "quadruped" and arguments.robot
            flags = [*(["--robot", str(file)] if file else []), *(SEEING if judge is teaches else ())]
            flags += ["train.algorithm=sac"] * row.endswith("_sac")
            flags += ["--motion", str(arguments.robots / DANCE), "task.motion_seconds=8"] * (judge is follows)
            last = run.train(task, arguments.seed, "--max_seconds", str(seconds), *flags)
            judged = list(judge(run))
            passed += [score.passed for score in judged]
            name, steps = f"{task}, {row}" if robot or judge is teaches or "_" in row else task, last["env_steps"] / 1e6
            result = ", ".join(map(shown, judged))
            print(f"| {name} | {steps:.1f}M | {last['seconds']:.0f} ({seconds}) | {result} |", flush=True)
    return 0 if all(passed) else 1


if __name__ == "__main__":
    raise SystemExit(main())
