"""The flags and spellings that users bring from Isaac Gym and legged_gym."""

import argparse
import os
from pathlib import Path
from typing import Any

from vecrl.cli.values import positive
from vecrl.errors import VecrlError

_ONE_SOLVER = "there is one physics, on every device"
NO_EFFECT = {
    "pipeline": "tensors always live on --sim_device",
    "physx": _ONE_SOLVER,
    "physics_engine": _ONE_SOLVER,
    "solver_type": _ONE_SOLVER,
    "graphics_device_id": "the viewer draws in your browser, and video on --sim_device",
    "subscenes": "environments are shared among --num_threads threads",
    "horovod": "several GPUs train together under torchrun",
}
_OTHER_SPELLINGS = {"num_subscenes": "subscenes", "multi_gpu": "horovod"}
_SECTIONS = ("randomize", "play")  # as key=value, these are flags only with True or False
_BOOLEANS = {"true": True, "false": False}


def add_flags(parser: argparse.ArgumentParser, command: str) -> None:
    add = parser.add_argument_group("from Isaac Gym and legged_gym").add_argument

    def in_training(text: str) -> str:
        return argparse.SUPPRESS if command == "play" else text

    add("--test", "--play", action="store_true", help=in_training("play instead"))
    add("--experiment", "--experiment_name", metavar="NAME", help="the folder of runs (default: the task's name)")
    add("--load_run", metavar="RUN", help="the run to take from that folder, or -1 for the latest")
    add("--episode_length", type=positive(int), metavar="STEPS", help="control steps until a time-out")
    add("--steps_num", type=positive(int), metavar="N", help=in_training("sets train.rollout_steps"))
    add("--minibatch_size", type=positive(int), metavar="N", help=in_training("in samples; sets train.minibatches"))
    add("--randomize", action="store_true", help="keep the task's randomisation on, as it always is in training")
    add("--torch_deterministic", action="store_true", help="have torch use deterministic algorithms only")
    add("--cfg_env", type=Path, metavar="FILE", help="a YAML of settings, laid over the task's")
    add("--cfg_train", type=Path, metavar="FILE", help=in_training("another, laid over that"))
    for name, reason in NO_EFFECT.items():
        how: dict[str, Any] = {"action": "store_true"} if name in ("physx", "horovod") else {"metavar": "X"}
        add(f"--{name}", help=f"no effect: {reason}", **how)
    if command == "play":  # so that a command that trained can be given --test
        add("--max_iterations", "--max_seconds", dest="limit", metavar="N", help=argparse.SUPPRESS)


def respell(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> None:
    """Moves words such as num_envs=512 and headless=True to their flags."""
    actions = {flag[2:]: action for action in parser._actions for flag in action.option_strings if flag != "--help"}
    words, arguments.notes = [], []
    for word in arguments.words:
        key, equals, value = word.partition("=")
        action = actions.get(name := _OTHER_SPELLINGS.get(key, key))
        is_setting = key == "seed" or (key == "task" and value[:1] == "{")
        is_setting |= key in _SECTIONS and value.lower() not in _BOOLEANS
        if not (equals and action) or is_setting or os.path.exists(word):  # noqa: PTH110 (it may be too long for Path)
            words.append(word)
            continue
        if getattr(arguments, action.dest) != action.default:
            raise VecrlError(f"{word} repeats --{name}. Keep one of them.")
        is_switch = action.nargs == 0 or (action.nargs == "?" and value.lower() in _BOOLEANS)
        if is_switch and value.lower() not in _BOOLEANS:
            raise VecrlError(f"{key} must be True or False, not '{value}'.")
        if _BOOLEANS[value.lower()] if is_switch else value:
            parser.parse_args([f"--{name}" if is_switch else f"--{name}={value}"], arguments)
        elif key == "headless":
            arguments.notes.append("headless=False opens no window. To watch in a browser, pass --view.")
    arguments.words = words


def notes_on(arguments: argparse.Namespace, command: str) -> list[str]:
    """A line for each flag that was given and does nothing."""
    reasons = {f"--{name}": NO_EFFECT[name] for name in NO_EFFECT if getattr(arguments, name) not in (None, False)}
    if command == "play":
        given = {f"--{name}": getattr(arguments, name) for name in ("steps_num", "minibatch_size", "cfg_train")}
        given["A limit on training"] = arguments.limit
        reasons |= {flag: "nothing is trained" for flag, value in given.items() if value}
    return [f"{flag} has no effect here: {reason}." for flag, reason in reasons.items()]
