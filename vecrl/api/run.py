"""`vecrl.Run`."""

import contextlib
import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from vecrl.api.hosting import Device, Wishes, as_guest, hosted
from vecrl.api.overrides import joined
from vecrl.api.player import Player
from vecrl.api.robustness import axes_of, swept
from vecrl.api.trials import with_trials
from vecrl.env.loader import Task, class_of, let_import_neighbours
from vecrl.env.task import VecTask
from vecrl.errors import quiet
from vecrl.evaluation.episodes import evaluate
from vecrl.evaluation.recording import record as recording
from vecrl.evaluation.results import as_result, each_episode
from vecrl.learn.policy import Policy
from vecrl.runs.checkpoint import Checkpoint, read_checkpoint
from vecrl.runs.folders import find_checkpoint, run_folder_of
from vecrl.runs.loader import SavedRun
from vecrl.runs.logs import as_json, read_evaluation, read_log
from vecrl.support import checks


class Run:
    """A saved run: a checkpoint, or the latest below a folder. `task` names your own task again, by file or class."""

    def __init__(self, path: str | os.PathLike[str] | Checkpoint, task: Task | None = None) -> None:
        with as_guest():
            if not isinstance(path, Checkpoint):
                path = read_checkpoint(find_checkpoint(checks.path("Run: path", path)).absolute())
            self._stored, self._named = path, None if task is None else class_of(task)
        self.checkpoint: Path = path.path
        self.path: Path = run_folder_of(path.path)  # the run's folder
        self.iteration: int = path.header.iteration

    def __repr__(self) -> str:
        return f"Run({str(self.checkpoint)!r})"

    @functools.cached_property
    def _saved(self) -> SavedRun:
        """Not at once, since reading a run's history takes no task."""
        return SavedRun(self._stored, self._named)

    @property
    def task_class(self) -> type[VecTask]:
        return self._saved.task_class

    @property
    def history(self) -> list[dict[str, Any]]:
        """The lines of metrics.jsonl. A mean of no samples is None."""
        return read_log(self.path)

    @property
    def evaluation(self) -> dict[str, Any] | None:
        """The short evaluation with which training ended, if it ended at this checkpoint."""
        return read_evaluation(self.path, self.iteration)

    def evaluate(
        self,
        num_envs: int | None = None,
        overrides: Mapping[str, Any] | None = None,
        engine: str = "vecrl",
        device: Device = None,
        *,
        seed: int | None = None,
        num_threads: int | None = None,
        per_episode: bool = False,
        sweep: bool = False,
        record: str | os.PathLike[str] | None = None,
    ) -> dict[str, Any]:
        """Runs one episode in each environment, and returns what `play.py --json` prints.

        `per_episode` adds each episode's figures under that key. `sweep` and `record` are as the flags.
        """
        checks.flag("per_episode", per_episode), checks.flag("sweep", sweep)
        with hosted(Wishes(device, None, num_threads)) as hardware:
            player = Player(self._saved, hardware, _for_play(overrides, num_envs, seed))
            task = player.make_task()
            axes, policy = axes_of(player, task, required=True) if sweep else [], player.controller(task, engine)
            with contextlib.nullcontext() if record is None else recording(task, record, player.recorded_envs(task)):
                evaluation = evaluate(task, policy, to_the_end=record is not None)
            result = with_trials(player, task, engine, as_result(evaluation))
            result |= swept(player, axes, engine) if axes else {}
            return as_json(result | ({"per_episode": each_episode(evaluation)} if per_episode else {}))

    def export(
        self,
        folder: str | os.PathLike[str],
        overrides: Mapping[str, Any] | None = None,
        *,
        format: str = "vecrl",
        motors: Sequence[str] | None = None,
    ) -> dict[str, Any]:
        """As `play.py --export` does. Returns the manifest, or with `format="unitree"` the content of deploy.yaml."""
        with hosted(Wishes()) as hardware:
            player = Player(self._saved, hardware, _for_play(overrides))
            return player.export(checks.path("export: folder", folder), format, motors)[0]

    def make_task(
        self,
        num_envs: int | None = None,
        device: Device = None,
        overrides: Mapping[str, Any] | None = None,
        *,
        seed: int | None = None,
        num_threads: int | None = None,
    ) -> VecTask:
        """The run's task, under its `play` settings."""
        with hosted(Wishes(device, None, num_threads)) as hardware:
            task = Player(self._saved, hardware, _for_play(overrides, num_envs, seed)).make_task()
        let_import_neighbours(type(task))  # its hooks run after this call
        return task

    def policy(self, device: Device = None, overrides: Mapping[str, Any] | None = None) -> Policy:
        """A new module at each call. By default it is on the device that `make_task` would choose."""
        # The task is built to check that it still fits, and in case it has a network of its own.
        with hosted(Wishes("cpu" if str(device) == "cpu" else None, device)) as hardware:
            player = Player(self._saved, hardware, _for_play(overrides), {"play.num_envs": 1})
            with quiet():
                task = player.make_task()
            player.tell_of_edits(task)
            return self._saved.policy(task).to(hardware.rl_device)


def _for_play(
    overrides: Mapping[str, Any] | None, num_envs: int | None = None, seed: int | None = None
) -> dict[str, Any]:
    return joined(overrides, {"num_envs": ("play.num_envs", num_envs), "seed": ("play.seed", seed)})
