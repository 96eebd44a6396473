"""`train` with --seeds, --vary or --variant: several runs, side by side."""

import argparse
import contextlib
import itertools
import logging
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from multiprocessing.connection import wait
from pathlib import Path

from vecrl.api.overrides import check_takes_robot, with_files
from vecrl.cli import train
from vecrl.cli.checkpoint_flags import runs_folder
from vecrl.cli.common_flags import say
from vecrl.cli.grid import Member, members_of
from vecrl.cli.signals import deferred_signals
from vecrl.cli.workers import Slot, Worker, slots_for
from vecrl.config.convert import plain
from vecrl.config.layers import with_overrides
from vecrl.env.loader import is_built_in, load_task, task_settings
from vecrl.env.task import VecTask
from vecrl.errors import VecrlError, abridged, printable
from vecrl.runs import folders
from vecrl.runs.checkpoint import read_checkpoint
from vecrl.runs.claim import check_idle
from vecrl.runs.edits import setting_changes
from vecrl.runs.loader import SavedRun
from vecrl.runs.logs import read_evaluation, read_log
from vecrl.support.outputs import writing
from vecrl.support.shell import as_command
from vecrl.training.torchrun import Place

logger = logging.getLogger(__name__)

OUTPUT_FILE = "output.txt"
POLL_SECONDS, PROGRESS_SECONDS = 0.25, 20
MAY_CHANGE = ("train.max_iterations", "task.robot")  # on a resume; a robot's name is part of its runs' names
# A run with less of its --max_seconds left than this share, or than these iterations, has used them up.
LEFTOVER_SHARE, LEFTOVER_ITERATIONS = 0.05, 3


@dataclass(frozen=True)
class Trial:
    member: Member
    folder: Path
    arguments: argparse.Namespace  # of a single training
    done: int = 0  # iterations
    is_finished: bool = False


def run(arguments: argparse.Namespace) -> int:
    _check_flags(arguments)
    task_class = load_task(arguments.task)
    runs, members = runs_folder(arguments, task_class.__name__), members_of(arguments)
    if arguments.robot:
        check_takes_robot(task_class)
    for member in members:  # a slip in the last setting must not wait for hours of training
        task_settings(task_class, train.plan_of(_alone(arguments, member), speaks=False).overrides)
    trials = _continued(arguments, members, runs, task_class) if arguments.resume else []
    trials = trials or _new(arguments, members, runs)
    waiting = [trial for trial in trials if not trial.is_finished]
    for note in arguments.notes:
        logger.warning(note)
    say(
        f"Runs: {len(trials)} in {runs}" + f", of which {len(trials) - len(waiting)} are finished" * (waiting != trials)
    )
    status = 0
    if waiting:
        slots = slots_for(len(waiting), arguments.sim_device, arguments.num_threads, arguments.jobs)
        devices, threads = ", ".join(dict.fromkeys(slot.sim_device for slot in slots)), slots[0].num_threads
        say(f"Training {len(slots)} at a time on {devices}, with {threads} thread{'s' * (threads > 1)} each")
        status = _Schedule(waiting, slots).run()
    if status:
        say("Not every run has finished. To go on, repeat this command with --resume.")
    else:
        own_task = [] if is_built_in(task_class) else ["--task", arguments.task]
        is_all = len(folders.saved_runs(runs)) == len(trials)
        places = [runs] if is_all else [trial.folder for trial in trials]
        say(f"Compare them with: {as_command('vecrl', 'compare', *places, *own_task)}")
    return status


def _check_flags(arguments: argparse.Namespace) -> None:
    several = "--seeds, --vary and --variant train several runs"
    if not arguments.task:
        raise VecrlError("Say what to train, as in --task Cartpole. With --resume, repeat the whole command.")
    for flag in ("view", "checkpoint", "load_run"):
        if getattr(arguments, flag):
            raise VecrlError(f"{several}, and --{flag} is for one. Leave it out.")
    if arguments.resume not in (None, "-1"):
        raise VecrlError(f"{several}, each of which goes on from its last checkpoint. Give --resume no iteration.")
    if arguments.seeds and (arguments.seed is not None or "seed" in arguments.overrides):
        raise VecrlError("--seeds and --seed (or seed=) set the same thing. Keep one of them.")
    if Place.from_environment().count > 1:
        raise VecrlError(f"{several}, one on each card. Start this command without torchrun.")
    if arguments.run_name is not None:
        folders.checked_name("--run_name", arguments.run_name)
    if arguments.init_from:
        folders.find_checkpoint(arguments.init_from)


def _alone(arguments: argparse.Namespace, member: Member) -> argparse.Namespace:
    return _with(arguments, seed=member.seed, overrides=member.overrides, run_name=None, resume=None, notes=[])


def _with(arguments: argparse.Namespace, **changes: object) -> argparse.Namespace:
    return argparse.Namespace(**vars(arguments) | changes)


def _trials(arguments: argparse.Namespace, members: Sequence[Member], runs: Path, started: str) -> list[Trial]:
    """The folders of one experiment begin with the same time."""
    places = [runs / f"{started}_{member.name}" for member in members]
    alone = [_with(_alone(arguments, member), folder=place) for member, place in zip(members, places, strict=True)]
    if arguments.init_from:  # a run that saves meanwhile must not become the latest for the later seeds
        alone = [_with(each, init_from=folders.find_checkpoint(arguments.init_from)) for each in alone]
    return [Trial(*each) for each in zip(members, places, alone, strict=True)]


def _new(arguments: argparse.Namespace, members: Sequence[Member], runs: Path) -> list[Trial]:
    times = (time.strftime(folders.TIME_FORMAT, time.localtime(time.time() + later)) for later in itertools.count())
    return _trials(arguments, members, runs, next(each for each in times if not any(runs.glob(f"{each}*"))))


def _continued(
    arguments: argparse.Namespace, members: Sequence[Member], runs: Path, task_class: type[VecTask]
) -> list[Trial]:
    """Of the latest experiment that has runs of these names and settings. Empty if none has such names."""
    names, refusal = {member.name for member in members}, None
    times = {each.name[: -len(name) - 1] for each in runs.glob("*") if (name := folders.name_of_run(each)) in names}
    for started in sorted(filter(None, times), reverse=True):
        try:
            return [_resumed(trial, task_class) for trial in _trials(arguments, members, runs, started)]
        except _OtherSettingsError as error:
            refusal = refusal or error
    if refusal:
        raise refusal
    return []


class _OtherSettingsError(VecrlError):
    pass


def _resumed(trial: Trial, task_class: type[VecTask]) -> Trial:
    """One that has no whole checkpoint starts again."""
    if all(map(folders.is_damaged, folders.checkpoints_in(trial.folder / "checkpoints"))):
        check_idle(trial.folder)
        return trial
    saved = SavedRun(read_checkpoint(folders.find_checkpoint(trial.folder / "checkpoints")), task_class)
    overrides = with_files(train.plan_of(trial.arguments, speaks=False).overrides, saved)
    settings, header = with_overrides(saved.settings(), overrides), saved.header
    changes = setting_changes(plain(saved.settings()), plain(settings))
    if others := [words for key, words in changes.items() if key not in MAY_CHANGE]:
        raise _OtherSettingsError(
            f"This command would change {abridged(others)} in {trial.folder}. To go on with that experiment, repeat "
            "its own command. To start a new one, leave out --resume."
        )
    check_idle(trial.folder)
    is_finished, seconds_left = header.iteration >= settings.train.max_iterations, None
    if limit := trial.arguments.max_seconds:
        seconds_left, pace = limit - header.seconds, header.seconds / max(header.iteration, 1)
        is_finished |= seconds_left < max(LEFTOVER_SHARE * limit, LEFTOVER_ITERATIONS * pace)
    arguments = _with(trial.arguments, load_run=str(trial.folder), init_from=None, max_seconds=seconds_left)
    return replace(trial, arguments=arguments, done=header.iteration, is_finished=is_finished)


class _Schedule:
    """A run that fails does not stop the others."""

    def __init__(self, trials: Sequence[Trial], slots: Sequence[Slot]) -> None:
        self._waiting, self._free = list(trials), list(slots)
        self._running: dict[Worker, tuple[Trial, Slot]] = {}
        self._said = set[str]()
        self._status = 0

    def run(self) -> int:
        """Returns the exit status."""
        due = time.monotonic() + PROGRESS_SECONDS
        with deferred_signals() as signals, contextlib.ExitStack() as workers:
            while self._running or (self._waiting and not signals):
                while self._waiting and self._free and not signals:
                    workers.callback(self._start(self._waiting.pop(0), self._free.pop(0)).close)
                wait([worker.process.sentinel for worker in self._running], POLL_SECONDS)
                for worker in list(self._running):
                    if signals:
                        worker.stop()
                    self._attend(worker, is_stopping=bool(signals))
                if time.monotonic() > due and self._running:
                    due = time.monotonic() + PROGRESS_SECONDS
                    say(" | ".join(_progress(trial) for trial, _ in self._running.values()))
        return 128 + signals[0] if signals else self._status

    def _start(self, trial: Trial, slot: Slot) -> Worker:
        with writing(trial.folder):
            trial.folder.mkdir(parents=True, exist_ok=True)
            if trial.member.label and not trial.done:
                (trial.folder / folders.LABEL_FILE).write_text(f"{trial.member.label}\n", "utf-8", "replace")
        arguments = _with(trial.arguments, **slot._asdict())
        if (arguments.rl_device or "").lower() == "cuda" and slot.sim_device != "cpu":
            arguments.rl_device = slot.sim_device
        worker = Worker(arguments, trial.folder / OUTPUT_FILE)
        self._running[worker] = trial, slot
        say(f"{trial.member.name}: " + (f"resuming from iteration {trial.done}" if trial.done else "started"))
        return worker

    def _attend(self, worker: Worker, is_stopping: bool) -> None:
        (trial, slot), status = self._running[worker], worker.process.exitcode
        if (text := worker.complaints()) and text not in self._said:  # every seed has the same remarks
            self._said.add(text)
            print(printable(f"{trial.member.name}: {text.rstrip()}"), file=sys.stderr, flush=True)
        if status is None:
            return
        del self._running[worker]
        self._free.append(slot)
        worker.close()
        if status == 0:
            say(f"{_progress(trial)}, finished")
            return
        folders.remove_if_unused(trial.folder)
        say(f"{trial.member.name}: " + ("stopped" if is_stopping else f"failed, with exit status {status}"))
        self._status = max(self._status, VecrlError.exit_status if status == VecrlError.exit_status else 1)
        if status == VecrlError.exit_status:  # the input is wrong, and so it is for the other seeds
            self._waiting = [other for other in self._waiting if other.member.setting != trial.member.setting]


def _progress(trial: Trial) -> str:
    if not (log := read_log(trial.folder)):
        return f"{trial.member.name}: starting"
    evaluation = read_evaluation(trial.folder, log[-1]["iteration"])
    value = (evaluation or log[-1]).get("mean_return")
    figure = "" if value is None else f", {'evaluated' if evaluation else 'mean'} return {value:.5g}"
    return f"{trial.member.name}: iteration {log[-1]['iteration']}{figure}"
