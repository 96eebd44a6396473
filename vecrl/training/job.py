"""Runs a training to its end, and writes its folder."""

import contextlib
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vecrl.config.convert import plain
from vecrl.env.describe import describe
from vecrl.runs import folders
from vecrl.runs.logs import WANDB_ID_FILE, RunLog
from vecrl.training.progress import Show
from vecrl.training.saving import rescue, save
from vecrl.training.training import Training

Watch = Callable[[Mapping[str, Any]], object]  # takes a line of the log, and returns whether to stop


@dataclass(frozen=True)
class Destination:
    logdir: Path
    experiment: str | None = None  # the folder of runs, if not the task's name
    run_name: str | None = None
    branches: bool = False  # whether a continued run gets a new folder even from its last checkpoint
    wandb_project: str | None = None

    def runs_of(self, task_name: str) -> Path:
        name = self.experiment
        return self.logdir / (task_name if name is None else folders.checked_name("--experiment", name))


@dataclass(frozen=True)
class Job:
    """Rank 0 alone has a folder and a log."""

    training: Training
    destination: Destination
    sources: dict[str, Path]  # the checkpoints that it starts from, by their role
    say: Callable[[str], object]

    def run(self, max_seconds: float | None, watch: Watch, show: Show) -> Path:
        """Returns the last checkpoint. The time that `watch` takes does not count."""
        training, task = self.training, self.training.task
        with contextlib.ExitStack() as stack:
            folder, log = Path(), None
            if training.peers.rank == 0:
                folder = self._own_folder() or self._new_folder()
                stack.callback(folders.remove_if_unused, folder)
                stack.enter_context(folders.claimed(folder))
                folders.record_task(folder, task, training.iteration)
                log = stack.enter_context(contextlib.closing(RunLog(folder, training.iteration)))
                if (project := self.destination.wandb_project) is not None:
                    log.add_wandb(project, plain(task.settings))
                elif (folder / WANDB_ID_FILE).exists():
                    self.say("This run has logged to Weights & Biases. To go on with that, pass --wandb again.")
                self._introduce(folder)
            try:
                self._iterate(folder, log, max_seconds or math.inf, watch, show)
            except BaseException:
                if log:
                    self._rescue(folder)
                raise
        return folders.checkpoint_path(folder, training.iteration)

    def _iterate(self, folder: Path, log: RunLog | None, max_seconds: float, watch: Watch, show: Show) -> None:
        training, settings = self.training, self.training.task.settings.train
        first, start, finished = training.iteration, time.perf_counter(), False
        while not finished:
            record = training.run_iteration()
            if log:
                log.write(record)
                training.fault_watch.save_first(folder)
            elapsed = time.perf_counter() - start
            stops = bool(watch(record))
            start = time.perf_counter() - elapsed
            pace = elapsed / (training.iteration - first)
            stops |= elapsed + 2 * pace > max_seconds  # leaves room for a slow iteration, so as to end within it
            finished = training.iteration >= settings.max_iterations or training.peers.any(stops)
            left = 0 if finished else min(pace * (settings.max_iterations - training.iteration), max_seconds - elapsed)
            if finished or training.iteration % settings.save_interval == 0:
                save(training, folders.checkpoint_path(folder, training.iteration))
                if log and settings.keep_checkpoints:
                    folders.prune_checkpoints(folder, settings.keep_checkpoints, log.returns)
            show(record, elapsed / (elapsed + left), left)

    def _own_folder(self) -> Path | None:
        """A run goes on in its own folder only from its last checkpoint, so that no later one is lost."""
        path = self.sources.get("checkpoint")
        if not path or self.destination.branches or path.parent.name != "checkpoints":
            return None
        folder = folders.run_folder_of(path)
        is_same_run = self.destination.run_name in (None, folders.name_of_run(folder))
        return folder if is_same_run and path == folders.find_checkpoint(path.parent) else None

    def _new_folder(self) -> Path:
        runs = self.destination.runs_of(type(self.training.task).__name__)
        folder = folders.create_run_folder(runs, self.destination.run_name)
        folders.record_origin(folder, self.sources, self.training.peers.count)
        return folder

    def _introduce(self, folder: Path) -> None:
        task, ranks = self.training.task, self.training.peers.count
        train = task.settings.train
        samples = task.num_envs * train.rollout_steps
        batch = f"Batch: {samples:,} samples, in {train.minibatches} minibatches, for {train.epochs} epochs\n"
        together = f"Ranks: {ranks}, with {ranks * task.num_envs:,} environments in all\n" * (ranks > 1)
        self.say(f"{describe(task)}\n{batch}{together}Run: {folder}")

    def _rescue(self, folder: Path) -> None:
        """The failure that led here is the one to report, so another is passed over."""
        with contextlib.suppress(Exception):
            if rescue(self.training, path := folders.checkpoint_path(folder, self.training.iteration)):
                self.say(f"Saved what was learned before the failure: {path}")
        with contextlib.suppress(Exception):
            self.training.fault_watch.save_first(folder)
