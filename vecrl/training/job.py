"""Runs a training to its end, and writes its folder."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vecrl.config.convert import plain
from vecrl.env.describe import describe
from vecrl.errors import RunError
from vecrl.runs import folders
from vecrl.runs.claim import check_idle
from vecrl.runs.logs import WANDB_ID_FILE
from vecrl.training.progress import Show
from vecrl.training.run_folder import FolderError, RunFolder
from vecrl.training.saving import save
from vecrl.training.training import Training

Watch = Callable[[Mapping[str, Any]], object]  # takes a line of the log, and returns whether to stop


@dataclass(frozen=True)
class Destination:
    logdir: Path
    experiment: str | None = None  # the folder of runs, if not the task's name
    run_name: str | None = None
    branches: bool = False  # whether a continued run gets a new folder even from its last checkpoint
    wandb_project: str | None = None
    folder: Path | None = None  # that of a new run, if it has been made already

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
        training = self.training
        if training.peers.rank:
            save(training, Path())  # its part in the trial of `RunFolder.open`
            return self._iterate(None, max_seconds or math.inf, watch, show)
        with RunFolder(self._own_folder() or self._new_folder(), training, self.say) as folder:
            folder.open(self.sources)
            if (project := self.destination.wandb_project) is not None:
                folder.log.add_wandb(project, plain(training.task.settings))
            elif (folder.path / WANDB_ID_FILE).exists():
                self.say("This run has logged to Weights & Biases. To go on with that, pass --wandb again.")
            self._introduce(folder.path)
            try:
                return self._iterate(folder, max_seconds or math.inf, watch, show)
            except FolderError as error:
                raise RunError(f"{error} {folder.rescue() or 'Nothing could be saved.'}") from None
            except BaseException as error:
                if whereabouts := folder.rescue():
                    error.add_note(whereabouts)
                    self.say(whereabouts)
                raise

    def _iterate(self, folder: RunFolder | None, max_seconds: float, watch: Watch, show: Show) -> Path:
        training, settings = self.training, self.training.task.settings.train
        first, start, finished, path = training.iteration, time.perf_counter(), False, Path()
        while not finished:
            record = training.run_iteration()
            if folder:
                folder.write(record)
            elapsed = time.perf_counter() - start
            stops = bool(watch(record)) or bool(folder and folder.was_removed)
            start = time.perf_counter() - elapsed
            pace = elapsed / (training.iteration - first)
            stops |= elapsed + 2 * pace > max_seconds  # leaves room for a slow iteration, so as to end within it
            finished = training.iteration >= settings.max_iterations or training.peers.any(stops)
            left = 0 if finished else min(pace * (settings.max_iterations - training.iteration), max_seconds - elapsed)
            if finished or training.iteration % settings.save_interval == 0:
                if folder:
                    path = folder.save()
                else:
                    save(training, path)
            show(record, elapsed / (elapsed + left), left)
        if folder and folder.was_removed:
            raise FolderError(f"{folder.path} was removed while it trained, so it was made again for the last state.")
        return path

    def _own_folder(self) -> Path | None:
        """A run goes on in its own folder only from its last whole checkpoint, so that no later one is lost."""
        path = self.sources.get("checkpoint")
        if not path or self.destination.branches or path.parent.name != "checkpoints":
            return None
        check_idle(folder := folders.run_folder_of(path))
        is_same_run = self.destination.run_name in (None, folders.name_of_run(folder))
        is_last = path in folders.checkpoints_in(path.parent) and all(
            map(folders.is_damaged, folders.later_checkpoints(path))
        )
        return folder if is_same_run and is_last else None

    def _new_folder(self) -> Path:
        runs = self.destination.runs_of(type(self.training.task).__name__)
        return self.destination.folder or folders.create_run_folder(runs, self.destination.run_name)

    def _introduce(self, folder: Path) -> None:
        task, ranks = self.training.task, self.training.peers.count
        train = task.settings.train
        samples = task.num_envs * train.rollout_steps
        batch = f"Batch: {samples:,} samples, in {train.minibatches} minibatches, for {train.epochs} epochs\n"
        together = f"Ranks: {ranks}, with {ranks * task.num_envs:,} environments in all\n" * (ranks > 1)
        symmetry = f"{note}\n" if (note := self.training.symmetry.note) else ""
        self.say(f"{describe(task)}\n{batch}{symmetry}{together}Run: {folder}")
