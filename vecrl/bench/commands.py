"""Trains and plays through the real commands, each in a process of its own."""

import json
import math
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import vecrl
from vecrl.errors import RunError

VECRL = (sys.executable, "-m", "vecrl")


def environment() -> dict[str, str]:
    """In which a new process finds this vecrl, installed or not."""
    paths = [str(Path(vecrl.__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths), "PYTHONIOENCODING": "utf-8"}


class Run:
    """One training in a folder of its own, and its evaluations. `flags` go to both."""

    def __init__(self, logdir: Path, device: str, flags: Sequence[str] = ()) -> None:
        self.logdir, self.device = logdir, device
        self._flags = ["--sim_device", device, *flags]

    def train(self, task: str, seed: int, *flags: str) -> dict[str, Any]:
        """Returns the log's last line."""
        self._call("train", "--task", task, "--seed", str(seed), "--logdir", str(self.logdir), *flags)
        return self._last_line()

    def distill(self, teacher: Path, *flags: str) -> dict[str, Any]:
        self._call("distill", str(teacher), "--logdir", str(self.logdir), *flags)
        return self._last_line()

    def play(self, *flags: str) -> dict[str, Any]:
        return json.loads(self._call("play", str(self.logdir), "--json", *flags))

    def metrics(self, *flags: str) -> dict[str, float]:
        return {name: math.nan if value is None else value for name, value in self.play(*flags)["metrics"].items()}

    def _last_line(self) -> dict[str, Any]:
        return json.loads(max(self.logdir.rglob("metrics.jsonl")).read_bytes().splitlines()[-1])

    def _call(self, command: str, *arguments: str) -> str:
        words = [*VECRL, command, *self._flags, *arguments]
        result = subprocess.run(words, capture_output=True, encoding="utf-8", check=False, env=environment())
        if result.returncode:
            raise RunError(f"vecrl {' '.join(words[len(VECRL) :])} failed: {result.stderr}")
        return result.stdout
