"""A run's folder while it trains, which may be moved, removed or filled up meanwhile."""

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from vecrl.errors import RunError
from vecrl.runs import folders
from vecrl.runs.claim import Claim
from vecrl.runs.logs import RunLog
from vecrl.training.saving import rescue, save
from vecrl.training.training import Training


class FolderError(RunError):
    """`Job` adds where the run's last state is."""


class RunFolder(contextlib.ExitStack):
    """Of rank 0. Every other rank calls `save` whenever this does."""

    def __init__(self, path: Path, training: Training, say: Callable[[str], object]) -> None:
        super().__init__()
        self.path, self._training, self._say = path, training, say
        self.was_removed = False

    def open(self, sources: Mapping[str, Path]) -> None:
        with self._writing():
            self.callback(lambda: folders.remove_if_unused(self.path))
            self._claim = self.enter_context(contextlib.closing(Claim(self.path)))
            self._try_saving()
            if not (self.path / folders.CONFIG_FILE).exists():
                folders.record_origin(self.path, sources, self._training.peers.count)
            for damaged in filter(folders.is_damaged, folders.later_checkpoints(self._checkpoint())):
                self._say(f"Set aside as damaged: {damaged.replace(damaged.with_suffix('.damaged'))}")
            folders.record_task(self.path, self._training.task, self._training.iteration)
            self.log = self.enter_context(contextlib.closing(RunLog(self.path, self._training.iteration)))

    def write(self, record: Mapping[str, Any]) -> None:
        with self._writing():
            self._follow()
            self.log.write(record)
            self._training.fault_watch.save_first(self.path)

    def save(self) -> Path:
        with self._writing():
            self._follow()
            save(self._training, self._checkpoint())
            if keep := self._training.task.settings.train.keep_checkpoints:
                folders.prune_checkpoints(self.path, keep, self.log.returns)
        return self._checkpoint()

    def rescue(self) -> str | None:
        """Says where the last state is, if anywhere. Failures are passed over, since they would hide the first."""
        with contextlib.suppress(Exception):
            self._follow()
            self._training.fault_watch.save_first(self.path)
        for place in (lambda: self.path, lambda: Path(tempfile.mkdtemp(prefix="vecrl_rescued_"))):
            with contextlib.suppress(Exception):
                if rescue(self._training, path := folders.checkpoint_path(place(), self._training.iteration)):
                    return f"Saved what was learned before the failure: {path}"
                break
        latest = folders.checkpoints_in(self._checkpoint().parent)[-1:]
        return f"The latest checkpoint is {latest[0]}" if latest else None

    def _follow(self) -> None:
        if (self.path / folders.CONFIG_FILE).exists():
            return
        if (found := self._claim.present_folder()) is None:
            self.was_removed = True
            folders.record_task(self.path, self._training.task, self._training.iteration)
        elif found != self.path.resolve():
            self.path = self.log.folder = found
            self._say(f"The run was moved, and goes on in {found}")

    def _checkpoint(self) -> Path:
        return folders.checkpoint_path(self.path, self._training.iteration)

    def _try_saving(self) -> None:
        """Hours of training must not be the way to learn that they cannot be kept."""
        trial = self._checkpoint().with_name(".trial")
        try:
            trial.mkdir(parents=True, exist_ok=True)
            save(self._training, trial / "checkpoint")
        finally:
            shutil.rmtree(trial, ignore_errors=True)
            with contextlib.suppress(OSError):
                trial.parent.rmdir()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise FolderError(
                f"Cannot write to {self.path}: {error.strerror}. Mend that, or choose another --logdir."
            ) from None
