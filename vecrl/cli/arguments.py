"""The flags of every command."""

import argparse
import itertools
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import vecrl
from vecrl.cli import isaac
from vecrl.cli.values import as_iteration, picture_size, positive, up_to, words_of
from vecrl.config.text import parse_overrides
from vecrl.errors import VecrlError, suggest

COMMANDS = {
    "train": "Train a task with PPO.",
    "play": "Evaluate a trained policy, for one episode per environment.",
    "distill": "Train a student, which may see less, to act as a trained teacher does.",
    "compare": "Evaluate runs under common conditions, and rank their settings, with intervals over seeds.",
    "inspect": "Show what vecrl makes of a robot file or a motion clip.",
    "new": "Write a task file and its YAML, to start your own task from.",
    "bench": "Time physics, the learners and training, beside MuJoCo and other libraries if they are installed.",
    "doctor": "Check the driver, the cards, torch and Warp, and print it all for a bug report.",
}
BENCH_PARTS = ("physics", "learner", "sac", "scaling", "walk", "startup", "contact_costs", "rays", "watching")
RUNNING = ("train", "distill", "play")  # the commands that run a task
_SETTING = re.compile(r"[A-Za-z_][\w.]*=")
_DEPENDENTS = {
    "view_host": ("view",),
    "view_port": ("view",),
    "video_size": ("video",),
    "jobs": ("seeds", "vary", "variant"),
    "no_sweep": ("report",),
    "format": ("export",),
    "motors": ("export",),
    "follow": ("view", "video", "report"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise VecrlError(f"{message}. See {self.prog} --help.")


def parse_arguments(argv: Sequence[str], command: str | None) -> argparse.Namespace:
    """The result has `command`, every flag, and `overrides`, a dict of the key=value arguments."""
    program = f"{command}.py"
    if command is None:
        top = _Parser(prog="vecrl", description=vecrl.__doc__)
        top.add_argument("--version", action="version", version=f"vecrl {vecrl.__version__}")
        top.add_argument("command", help=" ".join(f"{name}: {text}" for name, text in COMMANDS.items()))
        command, argv = top.parse_args(argv[:1]).command, argv[1:]
        if command not in COMMANDS:
            raise VecrlError(f"There is no command '{command}'. {suggest(command, COMMANDS)}")
        program = f"vecrl {command}"
    parser, arguments, unknown = _parse(command, program, argv)
    if command == "train" and arguments.test:
        command = "play"
        parser, arguments, unknown = _parse(command, program, argv)
    if unknown:
        flag = unknown[0].split("=")[0]
        if not flag.startswith("-"):
            parser.error(f"'{unknown[0]}' is one argument too many")
        raise VecrlError(f"There is no flag {flag}. {suggest(flag, flags_of(parser))}")
    words = arguments.words
    if command in ("play", "distill"):
        is_run = bool(words) and ("=" not in words[0] or os.path.exists(words[0]))  # noqa: PTH110 (it may be too long for Path)
        arguments.run = Path(words.pop(0)) if is_run else None
    if command == "compare":
        is_setting = [bool(_SETTING.match(word)) and not os.path.exists(word) for word in words]  # noqa: PTH110
        arguments.runs = [Path(word) for word, flag in zip(words, is_setting, strict=True) if not flag]
        words = list(itertools.compress(words, is_setting))
    if command in RUNNING:
        arguments.notes += isaac.notes_on(arguments, command)
        _check_dependents(arguments)
    arguments.command, arguments.overrides = command, parse_overrides(words)
    return arguments


def _parse(command: str, program: str, argv: Sequence[str]) -> tuple[Any, argparse.Namespace, list[str]]:
    parser = build_parser(command, program)
    arguments, unknown = parser.parse_known_intermixed_args(argv)
    if command in RUNNING:
        for name in ("resume", "wandb"):  # each has a value or none, so it may have taken the next word
            value = getattr(arguments, name, None)
            if value and ("=" in value or (name == "resume" and as_iteration(value) is None)):
                arguments.words.insert(0, value)
                setattr(arguments, name, parser._option_string_actions[f"--{name}"].const)
        if seeds := getattr(arguments, "seeds", None):  # it has taken any settings that follow it
            arguments.words += [word for word in seeds if "=" in word]
            arguments.seeds = [word for word in seeds if "=" not in word] or [""]
        isaac.respell(parser, arguments)
        if arguments.resume is not None and as_iteration(arguments.resume) is None:
            parser.error(f"resume must be True, False or an iteration, not '{arguments.resume}'")
    return parser, arguments, unknown


def _check_dependents(arguments: argparse.Namespace) -> None:
    given = {name for name, value in vars(arguments).items() if value is not None and value is not False}
    for name, needs in _DEPENDENTS.items():
        if name in given and not given & set(needs):
            wanted = " or ".join(f"--{need}" for need in needs if hasattr(arguments, need))
            raise VecrlError(f"--{name} acts only with {wanted}. Add that, or leave it out.")


def flags_of(parser: argparse.ArgumentParser) -> list[str]:
    return [flag for action in parser._actions for flag in action.option_strings if flag.startswith("--")]


def build_parser(command: str, program: str) -> argparse.ArgumentParser:
    parser = _Parser(prog=program, description=COMMANDS[command], allow_abbrev=False)
    add = parser.add_argument
    if command == "inspect":
        add("file", type=Path, metavar="FILE", help="a URDF or an MJCF file; or a CSV or NPZ clip, or a folder of them")
        add("words", nargs="*", metavar="joint=angle", help="a pose to try, such as '.*calf.*=-1.5'; or task.KEY=VALUE")
        add("--density", type=positive(float), help="kg/m^3 of shapes whose mass the file leaves open")
        add("--asset_root", type=Path, metavar="DIR", help="the first folder in which meshes are looked for")
        add("--collision", choices=("hull", "parts"), default="hull", help="what a concave mesh becomes")
        add("--robot", metavar="FILE", help="for a clip: the robot to check it against, and to draw")
        add("--picture", type=Path, metavar="FILE.png", help="for a clip: where to draw it (default: a new file here)")
        return parser
    if command == "new":
        add("name", metavar="NAME", help="such as my_task, MyTask or tasks/my_task")
    if command == "bench":
        add("parts", nargs="*", metavar="PART", help=f"{', '.join(BENCH_PARTS)} or all (default: the first two)")
        add("--robot", type=Path, metavar="FILE", help="a quadruped's URDF; for physics, any MJCF robot on a floor too")
        add("--sim_device", help="cpu, cuda or cuda:N (default: a usable GPU, else the CPU)")
        add("--num_envs", type=positive(int), nargs="+", help="the sizes to time (default: each part's own)")
        add("--num_threads", type=positive(int), help="CPU threads (default: all cores)")
        add("--repeats", type=positive(int), default=5, help="of each timing, and the seeds of walk (default: 5)")
        add("--output", type=Path, metavar="DIR", help="also write bench.json and bench.png there")
    if command == "compare":
        _add_comparing(parser)
        return parser
    if command not in RUNNING:
        parser.set_defaults(words=[])
        return parser
    (_add_playing if command == "play" else _add_training)(add, command)
    add("--robot", metavar="FILE", help="a URDF, an MJCF file or a robot's YAML; sets task.robot")
    add("--motion", metavar="CLIP", help="for Track: a CSV or NPZ clip, or a folder of them; sets task.motion")
    add("--sim_device", help="cpu, cuda or cuda:N (default: a usable GPU, else the CPU)")
    add("--rl_device", help="where the networks run (default: the simulator's device)")
    add("--num_envs", type=positive(int), help="the number of environments")
    add("--num_threads", type=positive(int), help="CPU threads (default: all cores)")
    add("--seed", type=int, help="the seed of every random number")
    add("--logdir", type=Path, default=Path("runs"), help="the folder that holds runs (default: runs)")
    add("--headless", action="store_true", help="open no window, which is always so")
    add("--view", action="store_true", help="watch and steer in a browser")
    add("--view_host", metavar="HOST", help="where the viewer listens (default: 127.0.0.1, this machine alone)")
    add("--view_port", type=up_to(65535), metavar="PORT", help="default: the first free one from 8080")
    add("--follow", type=up_to(2**31), metavar="ENV", help="the environment to show (default: 0)")
    isaac.add_flags(parser, command)
    return parser


def _add_comparing(parser: argparse.ArgumentParser) -> None:
    add, order = parser.add_argument, parser.add_mutually_exclusive_group()
    add("words", nargs="+", metavar="RUN key=value", help="runs or folders of runs, then settings for every evaluation")
    add("--task", action="append", help="your own task's file, with which its runs are evaluated; repeatable")
    add("--metric", action="append", metavar="NAME", help="another column and plot, such as fall_rate; repeatable")
    order.add_argument(
        "--highest", metavar="NAME", help="rank by this figure, the highest first (default: mean_return)"
    )
    order.add_argument("--lowest", metavar="NAME", help="rank by this figure, the lowest first")
    add("--allow", action="append", metavar="KEY", help="rank groups together though this differs; repeatable")
    add("--label", action="append", nargs=2, metavar=("WHICH", "TEXT"), help="name a folder's runs, or a key=value's")
    add("--json", action="store_true", help="print the groups as a JSON list")
    kinds = ".png, .svg, .pdf, .csv, .md or .json"
    add("--output", type=Path, action="append", metavar="FILE", help=f"{kinds}; repeatable (default: compare.png)")
    add("--num_envs", type=positive(int), help="episodes for each run (default: play.num_envs)")
    add("--seed", type=int, help="of the evaluations (default: play.seed)")
    add("--sim_device", help="cpu, cuda or cuda:N (default: a usable GPU, else the CPU)")
    add("--num_threads", type=positive(int), help="CPU threads (default: all cores)")


def _add_training(add: Callable[..., Any], command: str) -> None:
    if command == "distill":
        add("words", nargs="*", metavar="TEACHER_RUN key=value", help="a run or checkpoint, then any settings")
        add("--task", help="your own task's file")
        add("--group", help="the observations that the student sees (default: student if there is one, else actor)")
    else:
        add("words", nargs="*", metavar="key=value", help="settings, such as train.learning_rate=3e-4")
        add("--task", help="a built-in task (such as Cartpole or Quadruped), or your own file.py or file.py:Class")
        add("--seeds", nargs="+", metavar="SEED", help="train a run for each, side by side: 0 1 2, or 0-4")
        add("--vary", action="append", metavar="KEY=A,B", help="a run for each value; repeat it for every combination")
        add("--variant", action="append", nargs="+", metavar=("NAME", "KEY=VALUE"), help="a named run; repeatable")
        add("--jobs", type=positive(int), help="how many runs train at once (default: one for each card, or core)")
    add("--max_iterations", type=positive(int), help="the run's total; sets train.max_iterations")
    add("--max_seconds", type=positive(float), help="stop before this invocation has trained for longer")
    add("--run_name", help="added to the name of the run's folder")
    add("--resume", nargs="?", const="-1", metavar="ITERATION", help="continue the task's latest run under --logdir")
    add("--checkpoint", type=Path, help="continue from this checkpoint, run or iteration, in a new folder")
    add("--init_from", type=Path, metavar="RUN", help="start from the networks of this run or checkpoint")
    add("--wandb", nargs="?", const="vecrl", metavar="PROJECT", help="also log to Weights & Biases")
    add("--debug", action="store_true", help="check every index and term, and name what would stall a GPU")


def _add_playing(add: Callable[..., Any], _: str) -> None:
    add("words", nargs="*", metavar="RUN key=value", help="a run folder or checkpoint, then any settings")
    add("--task", help="your own task's file; with no RUN, the latest run of this task is played")
    add("--checkpoint", type=Path, help="the same as RUN; or an iteration of the run")
    add("--resume", nargs="?", const="-1", metavar="ITERATION", help="an iteration of the run, too")
    add("--run_name", help="play the latest run that was given this name")
    add("--json", action="store_true", help="print the result as one JSON object")
    add("--export", type=Path, metavar="DIR", help="also write policy.onnx, its manifest and a runner there")
    add("--format", choices=("vecrl", "unitree"), help="of the export; unitree is for Unitree's C++ runner")
    add("--motors", type=words_of, metavar="JOINT,...", help="for --format unitree: the joints in the SDK's order")
    add("--engine", choices=("vecrl", "mujoco"), default="vecrl", help="with mujoco, MuJoCo takes the physics steps")
    add("--sweep", action="store_true", help="also evaluate at other frictions, payloads, delays, motors and pushes")
    add("--episodes", type=Path, metavar="FILE", help="also write each episode's figures, as .csv or .json")
    add("--record", type=Path, metavar="FILE", help="also write each step's states, forces and actions, as .npz")
    add("--video", type=Path, metavar="FILE", help="also film one environment, as .mp4 or .gif")
    add("--video_size", type=picture_size, metavar="WxH", help="default: 640x360")
    add("--report", type=Path, metavar="DIR", help="also write a page of plots there")
    add("--no_sweep", action="store_true", help="leave the robustness sheet out of the report, which is then quick")
