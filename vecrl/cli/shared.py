"""What `train` and `play` do with the flags that they share."""

import argparse
import contextlib
import dataclasses
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from vecrl.compute.pool import usable_cores
from vecrl.config.text import read_overrides
from vecrl.env.loader import config_class
from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import VecrlError, printable
from vecrl.robots.config import RobotConfig, yaml_overrides
from vecrl.sim.devices import default_device, resolve_device
from vecrl.support.extras import import_extra
from vecrl.training.torchrun import Place

logger = logging.getLogger(__name__)

ALONE = Place()


def start(arguments: argparse.Namespace, place: Place = ALONE) -> tuple[torch.device, torch.device]:
    """What every command that runs a task does first. Returns the devices."""
    if arguments.torch_deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuBLAS is not deterministic without it
        torch.use_deterministic_algorithms(True)
    devices = choose_devices(arguments, place)
    for note in arguments.notes if place.rank == 0 else ():
        logger.warning(note)
    return devices


def choose_devices(arguments: argparse.Namespace, place: Place = ALONE) -> tuple[torch.device, torch.device]:
    """Returns the simulator's and the learner's, and prints which they are and why. Also settles `num_threads`."""
    if arguments.sim_device is not None:
        sim_device, reason = resolve_device(_own_card(arguments.sim_device, place)), "as --sim_device asks"
    else:
        sim_device, reason = default_device()
        if sim_device.type == "cuda" and place.count > 1:
            sim_device = resolve_device(_own_card("cuda", place))
    rl_device = sim_device
    if arguments.rl_device is not None:
        rl_device = resolve_device(_own_card(arguments.rl_device, place), for_physics=False)
    cores = max(usable_cores() // place.local_count, 1)
    if arguments.num_threads is None and place.count > 1:  # torchrun would leave torch one thread
        arguments.num_threads = cores
    torch.set_num_threads(arguments.num_threads or min(torch.get_num_threads(), cores))
    learner = "" if rl_device == sim_device else f"; networks on {rl_device} (as --rl_device asks)"
    print(f"Device: {sim_device} ({reason}){learner}", flush=True)
    return sim_device, rl_device


def _own_card(requested: str, place: Place) -> str:
    if requested.lower().startswith("cuda:") and place.local_count > 1:
        raise VecrlError(
            f"{place.local_count} ranks on this machine cannot share {requested}. Pass cuda, which gives each rank "
            "its own card, and choose the cards with CUDA_VISIBLE_DEVICES."
        )
    return f"cuda:{place.local_rank}" if requested.lower() == "cuda" else requested


def all_overrides(arguments: argparse.Namespace, task_class: type[VecTask], keys: dict[str, str]) -> dict[str, Any]:
    """The key=value arguments, and the flags that stand for settings. `keys` maps those flags to their keys."""
    if arguments.robot and "robot" not in (field.name for field in dataclasses.fields(config_class(task_class))):
        raise VecrlError(f"{task_class.__name__} has no 'robot' setting, so it cannot take --robot. Leave it out.")
    overrides = dict(arguments.overrides)
    for flag, key in (keys | {"robot": "task.robot"}).items():
        if (value := getattr(arguments, flag)) is not None and value is not False:
            if key in overrides:
                raise VecrlError(f"--{flag} and {key}= set the same thing. Keep one of them.")
            overrides[key] = value
    return overrides


def from_files(*files: Path | None) -> dict[str, Any]:
    return {key: value for file in filter(None, files) for key, value in read_overrides(file).items()}


def followed_env(arguments: argparse.Namespace, task: VecTask) -> int:
    if (env := arguments.follow or 0) >= task.num_envs:
        raise VecrlError(f"--follow is {env}, but there are {task.num_envs} environments. Choose one below that.")
    return env


def check_viewer(arguments: argparse.Namespace) -> None:
    if arguments.view:
        import_extra("vecrl.view.server", "--view", "viser").check_address(arguments.view_host, arguments.view_port)


@contextlib.contextmanager
def open_viewer(arguments: argparse.Namespace, task: VecTask, steps: int, rate: float) -> Iterator[Any]:
    where = arguments.view_host, arguments.view_port
    viewer = import_extra("vecrl.view.viewer", "--view", "viser").Viewer
    with contextlib.closing(viewer(task, followed_env(arguments, task), steps, rate, *where)) as opened:
        print(opened.directions, flush=True)
        yield opened


def with_robot_file(overrides: dict[str, Any], task_class: type[VecTask]) -> dict[str, Any]:
    """A saved run holds all of its robot's settings, so a robot's YAML that is given now must override them."""
    return yaml_overrides(overrides) if issubclass(config_class(task_class), RobotConfig) else overrides


def describe(task: VecTask) -> str:
    lines = [
        f"Task: {type(task).__name__}, {task.num_envs:,} environments, {task.num_actions} actions, "
        f"control at {1 / task.dt:.4g} Hz, physics at {1 / task.sim.dt:.4g} Hz"
    ]
    for group, slots in runtime_of(task).observations.layout.items():
        terms = [f"{slot.name} {slot.size}" + (f"x{slot.history}" if slot.history > 1 else "") for slot in slots]
        lines.append(f"Observations, {group} ({sum(slot.width for slot in slots)}): {', '.join(terms)}")
    return printable("\n".join(lines))
