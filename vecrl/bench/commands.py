"""Trains and plays through the real commands, each in a process of its own."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import psutil

import vecrl
from vecrl.bench.figures import Request
from vecrl.errors import RunError

VECRL = (sys.executable, "-m", "vecrl")
NO_EVALUATION = "train.evaluation_envs=null"  # it is no part of training's time, and `play` judges the result


def environment() -> dict[str, str]:
    """In which a new process finds this vecrl, installed or not."""
    paths = [str(Path(vecrl.__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths), "PYTHONIOENCODING": "utf-8"}


def start(*words: str, **variables: str) -> psutil.Popen:
    """Its `stdout` gives the lines of both streams as they come."""
    env = environment() | variables
    return psutil.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", env=env)


class Run:
    """One training in a folder of its own, and its evaluations. `flags` go to both."""

    def __init__(self, logdir: Path, device: str, flags: Sequence[str] = ()) -> None:
        self.logdir, self.device = logdir, device
        self._flags = ["--sim_device", device, *flags]

    def train_command(self, task: str, *flags: str) -> list[str]:
        return [*VECRL, "train", NO_EVALUATION, "--task", task, "--logdir", str(self.logdir), *self._flags, *flags]

    def train(self, task: str, seed: int, *flags: str) -> dict[str, Any]:
        """Returns the log's last line."""
        _output_of(*self.train_command(task, "--seed", str(seed), *flags))
        return self.log()[-1]

    def distill(self, teacher: Path, *flags: str) -> dict[str, Any]:
        _output_of(*VECRL, "distill", str(teacher), NO_EVALUATION, "--logdir", str(self.logdir), *self._flags, *flags)
        return self.log()[-1]

    def play(self, *flags: str) -> dict[str, Any]:
        return json.loads(_output_of(*VECRL, "play", str(self.logdir), "--json", *self._flags, *flags))

    def log(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in max(self.logdir.rglob("metrics.jsonl")).read_bytes().splitlines()]


@contextlib.contextmanager
def scratch_run(request: Request) -> Iterator[Run]:
    with tempfile.TemporaryDirectory() as logdir:
        yield Run(Path(logdir), str(request.device), ["--num_threads", str(request.threads)])


def task_flags(request: Request, task: str, num_envs: int | None = None) -> list[str]:
    """The request's robot, if the task takes it, and `num_envs` or else the request's first size."""
    flags = ["--robot", str(request.robot)] if request.robot and task == "Quadruped" else []
    size = num_envs or next(iter(request.num_envs), None)
    return [*flags, "--num_envs", str(size)] if size else flags


def _output_of(*words: str) -> str:
    result = subprocess.run(words, capture_output=True, encoding="utf-8", check=False, env=environment())
    if result.returncode:
        raise RunError(f"vecrl {' '.join(words[len(VECRL) :])} failed: {result.stderr}")
    return result.stdout
