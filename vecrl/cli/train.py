"""The `train` command."""

import argparse
import contextlib
import os
import signal
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import torch

from vecrl.cli.failures import as_command
from vecrl.cli.progress import progress_display
from vecrl.cli.shared import all_overrides, choose_devices, describe, with_robot_file
from vecrl.config.layers import with_overrides
from vecrl.env.loader import build, built_in_tasks, is_built_in, load_task, task_settings
from vecrl.errors import TooManyEnvsError, VecrlError, printable
from vecrl.learn.peers import Peers
from vecrl.physics.compiler import DEBUG_VARIABLE
from vecrl.runs import folders
from vecrl.runs.checkpoint import Checkpoint, read_checkpoint
from vecrl.runs.logs import RunLog
from vecrl.runs.memory import check_training_memory
from vecrl.runs.ranks import Place, for_rank, joined
from vecrl.runs.restore import saved_settings, saved_task_class
from vecrl.runs.training import Training
from vecrl.runs.transfer import shaping_settings, transfer

STOPPING_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
ECHO_SECONDS = 1.0  # `timeout` and job schedulers signal a process and then its group
_FLAG_KEYS = {"num_envs": "env.num_envs", "seed": "seed", "max_iterations": "train.max_iterations"}


def run(arguments: argparse.Namespace) -> int:
    _check_flags(arguments)
    place = Place.from_environment()
    with contextlib.ExitStack() as stack:
        if place.rank:  # rank 0 speaks for all; a warning or an error may be another rank's alone
            stack.enter_context(contextlib.redirect_stdout(stack.enter_context(Path(os.devnull).open("w"))))
        devices = choose_devices(arguments, place)
        peers = stack.enter_context(joined(place, devices))
        training, folder = _prepare(arguments, *devices, peers)
        return _train(arguments, training, folder)


def _train(arguments: argparse.Namespace, training: Training, folder: Path) -> int:
    task, start, ranks = training.task, training.seconds, training.peers.count
    with contextlib.ExitStack() as stack:
        log = None
        if training.peers.rank == 0:
            stack.enter_context(folders.claimed(folder))
            folders.record_task(folder, task, training.iteration)
            log = stack.enter_context(contextlib.closing(RunLog(folder, training.iteration)))
        together = f"Ranks: {ranks}, with {ranks * task.num_envs:,} environments in all\n" * (ranks > 1)
        print(f"{describe(task)}\n{together}Run: {folder}", flush=True)
        received = stack.enter_context(_deferred_signals())
        try:
            _iterate(training, folder, log, arguments.max_seconds or float("inf"), received)
        except Exception:
            if log:
                _rescue(training, folder)
            raise
    own_task = [] if is_built_in(type(task)) else ["--task", arguments.task]
    print(f"Trained for {training.seconds - start:.1f} s. Saved {folders.checkpoint_path(folder, training.iteration)}")
    print(f"Evaluate it with: {as_command(['vecrl', 'play', str(folder), *own_task])}")
    return 128 + received[0] if received else 0


def _rescue(training: Training, folder: Path) -> None:
    """The failure that led here is the one to report, so another is passed over."""
    with contextlib.suppress(Exception):
        if training.rescue(path := folders.checkpoint_path(folder, training.iteration)):
            print(f"Saved what was learned before the failure: {path}", flush=True)
    with contextlib.suppress(Exception):
        training.fault_watch.save_first(folder)


def _check_flags(arguments: argparse.Namespace) -> None:
    if not arguments.task and not arguments.checkpoint:
        raise VecrlError(f"Say what to train: --task {', --task '.join(built_in_tasks())}, or --task your_file.py.")
    if arguments.resume and not arguments.checkpoint and arguments.run_name:
        raise VecrlError("--resume continues the latest run in its own folder, so it cannot take --run_name.")
    if arguments.init_from and (arguments.resume or arguments.checkpoint):
        raise VecrlError("--init_from starts a new run, and --resume and --checkpoint continue one. Keep one of them.")


def _read(peers: Peers, place: Path | None, *pattern: str) -> Checkpoint | None:
    """Rank 0 reads for all, so that the machines need not share a file system."""
    if place is None:
        return None
    return peers.from_first(None if peers.rank else read_checkpoint(folders.find_checkpoint(place, *pattern)))


def _prepare(
    arguments: argparse.Namespace, sim_device: torch.device, rl_device: torch.device, peers: Peers
) -> tuple[Training, Path]:
    """Everything that can be refused comes before the run's folder is made."""
    in_place = arguments.resume and not arguments.checkpoint
    donor = _read(peers, arguments.init_from)
    task_class = load_task(arguments.task) if arguments.task else None
    checkpoint = _read(peers, arguments.checkpoint)
    if task_class and in_place:
        checkpoint = _read(peers, arguments.logdir / task_class.__name__, folders.IN_A_RUN)
    if checkpoint:
        task_class = task_class or saved_task_class(checkpoint)
        overrides = with_robot_file(all_overrides(arguments, task_class, _FLAG_KEYS), task_class)
        settings = with_overrides(saved_settings(checkpoint, task_class), overrides)
        if checkpoint.header.iteration >= settings.train.max_iterations:
            raise VecrlError(
                f"{checkpoint.path} has done {checkpoint.header.iteration} iterations, and --max_iterations is the "
                f"run's total, now {settings.train.max_iterations}. Raise it to go on."
            )
    else:
        assert task_class is not None
        shape = shaping_settings(donor) if donor else {}
        settings = task_settings(task_class, shape | all_overrides(arguments, task_class, _FLAG_KEYS))

    settings = for_rank(settings, peers.rank)
    assets = checkpoint.header.assets if checkpoint and not arguments.robot else None
    with _bounds_checks(arguments.debug):
        try:
            task = build(task_class, settings, sim_device, arguments.num_threads, assets)
        except TooManyEnvsError:  # a small task tells what the learner needs too, for a number that really fits
            task = build(task_class, with_overrides(settings, {"env.num_envs": 1}), sim_device, 1, assets)
            check_training_memory(task, settings.env.num_envs, rl_device)
            raise
    check_training_memory(task, task.num_envs, rl_device)
    training = Training(task, rl_device, arguments.debug, peers)
    if donor:
        report = transfer(donor, task, training.learner.networks, training.sample_observations)
        print(printable("\n".join([f"Starting from {donor.path}", *report])))
    if checkpoint:
        training.restore(checkpoint, arguments.overrides)
        print(f"Resuming from {checkpoint.path}")
    training.start_alike()
    if peers.rank:
        return training, Path()
    if checkpoint and in_place:
        folder = folders.run_folder_of(checkpoint.path)
        if (newest := max(path for path in folder.parent.iterdir() if path.is_dir())) != folder:
            print(f"That is the run that saved last. The one that started last is {newest}.")
        return training, folder
    return training, folders.create_run_folder(arguments.logdir, task_class.__name__, arguments.run_name)


def _iterate(training: Training, folder: Path, log: RunLog | None, max_seconds: float, signals: list[int]) -> None:
    """Only rank 0 has a log, and writes."""
    settings = training.task.settings.train
    first, start = training.iteration, time.perf_counter()
    with progress_display(settings.max_iterations) as show:
        finished = False
        while not finished:
            record = training.run_iteration()
            if log:
                log.write(record)
                training.fault_watch.save_first(folder)
            elapsed = time.perf_counter() - start
            pace = elapsed / (training.iteration - first)
            out_of_time = elapsed + 2 * pace > max_seconds  # leaves room for a slow iteration, so as to end within it
            finished = training.iteration >= settings.max_iterations or training.peers.any(out_of_time or bool(signals))
            left = 0 if finished else min(pace * (settings.max_iterations - training.iteration), max_seconds - elapsed)
            if finished or training.iteration % settings.save_interval == 0:
                training.save(folders.checkpoint_path(folder, training.iteration))
                if log and settings.keep_checkpoints:
                    folders.prune_checkpoints(folder, settings.keep_checkpoints, log.returns)
            show(record, elapsed / (elapsed + left), left)


@contextlib.contextmanager
def _bounds_checks(wanted: bool) -> Iterator[None]:
    """For the simulators that are made meanwhile."""
    before = os.environ.get(DEBUG_VARIABLE, "")
    os.environ[DEBUG_VARIABLE] = "1" if wanted else before
    try:
        yield
    finally:
        os.environ[DEBUG_VARIABLE] = before


@contextlib.contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Lets the iteration end and be saved after Ctrl-C, SIGTERM or a hang-up. A later signal acts at once."""
    received: list[int] = []
    names = STOPPING_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    usual = {getattr(signal, name): signal.getsignal(getattr(signal, name)) for name in names if hasattr(signal, name)}
    if usual.get(hang_up := getattr(signal, "SIGHUP", None)) is signal.SIG_IGN:  # as under nohup
        del usual[hang_up]
    numbers, first_at = list(usual), 0.0

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def note(number: int, _: object) -> None:
        nonlocal first_at
        if not received:
            received.append(number)
            first_at = time.monotonic()
        elif time.monotonic() > first_at + ECHO_SECONDS:
            restore()
            signal.raise_signal(number)

    for number in numbers:
        signal.signal(number, note)
    try:
        yield received
    finally:
        restore()
