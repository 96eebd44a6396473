"""What `train` and `play` do with the flags that they share."""

import argparse
import dataclasses
from typing import Any

import torch

from vecrl.env.loader import config_class
from vecrl.env.task import VecTask
from vecrl.errors import VecrlError, printable
from vecrl.locomotion.robot import RobotConfig, yaml_overrides
from vecrl.sim.devices import default_device, resolve_device


def choose_devices(arguments: argparse.Namespace) -> tuple[torch.device, torch.device]:
    """Returns the simulator's and the learner's, and prints which they are and why."""
    if arguments.sim_device is None:
        sim_device, reason = default_device()
    else:
        sim_device, reason = resolve_device(arguments.sim_device), "as --sim_device asks"
    rl_device = sim_device if arguments.rl_device is None else resolve_device(arguments.rl_device, for_physics=False)
    if arguments.num_threads:
        torch.set_num_threads(arguments.num_threads)
    learner = "" if rl_device == sim_device else f"; networks on {rl_device} (as --rl_device asks)"
    print(f"Device: {sim_device} ({reason}){learner}", flush=True)
    return sim_device, rl_device


def all_overrides(arguments: argparse.Namespace, task_class: type[VecTask], keys: dict[str, str]) -> dict[str, Any]:
    """The key=value arguments, and the flags that stand for settings. `keys` maps those flags to their keys."""
    if arguments.robot and "robot" not in (field.name for field in dataclasses.fields(config_class(task_class))):
        raise VecrlError(f"{task_class.__name__} has no 'robot' setting, so it cannot take --robot. Leave it out.")
    overrides = dict(arguments.overrides)
    for flag, key in (keys | {"robot": "task.robot"}).items():
        if (value := getattr(arguments, flag)) is not None:
            if key in overrides:
                raise VecrlError(f"--{flag} and {key}= set the same thing. Keep one of them.")
            overrides[key] = value
    return overrides


def with_robot_file(overrides: dict[str, Any], task_class: type[VecTask]) -> dict[str, Any]:
    """A saved run holds all of its robot's settings, so a robot's YAML that is given now must override them."""
    return yaml_overrides(overrides) if issubclass(config_class(task_class), RobotConfig) else overrides


def describe(task: VecTask) -> str:
    lines = [
        f"Task: {type(task).__name__}, {task.num_envs:,} environments, {task.num_actions} actions, "
        f"control at {1 / task.dt:.4g} Hz, physics at {1 / task.sim.dt:.4g} Hz"
    ]
    for group, slots in task._layout.items():
        terms = [f"{slot.name} {slot.size}" + (f"x{slot.history}" if slot.history > 1 else "") for slot in slots]
        lines.append(f"Observations, {group} ({sum(slot.width for slot in slots)}): {', '.join(terms)}")
    return printable("\n".join(lines))
