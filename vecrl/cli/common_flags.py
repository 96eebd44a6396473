"""What `train` and `play` do with the flags that they share."""

import argparse
import contextlib
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from vecrl.api.hosting import Wishes
from vecrl.api.overrides import joined
from vecrl.config.text import read_overrides
from vecrl.env.task import VecTask
from vecrl.errors import VecrlError
from vecrl.support.extras import import_extra

logger = logging.getLogger(__name__)


def start(arguments: argparse.Namespace, speaks: bool = True) -> Wishes:
    """What every command that runs a task does first."""
    if arguments.torch_deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuBLAS is not deterministic without it
        torch.use_deterministic_algorithms(True)
    for note in arguments.notes if speaks else ():
        logger.warning(note)
    return Wishes(arguments.sim_device, arguments.rl_device, arguments.num_threads)


def say(line: str) -> None:
    print(line, flush=True)


def all_overrides(arguments: argparse.Namespace, keys: dict[str, str]) -> dict[str, Any]:
    """The key=value arguments, and the flags that stand for settings. `keys` maps those flags to their keys."""
    flags = {
        f"--{flag}": (key, getattr(arguments, flag))
        for flag, key in (keys | {"robot": "task.robot", "motion": "task.motion"}).items()
    }
    return joined(arguments.overrides, {flag: pair for flag, pair in flags.items() if pair[1] is not False})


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
