"""The `train` and `distill` commands."""

import argparse
import contextlib
import math
import os
import time
from pathlib import Path
from typing import Any

from vecrl.cli import shared
from vecrl.cli.failures import as_command
from vecrl.cli.preparation import check_flags, prepare
from vecrl.cli.progress import progress_display
from vecrl.cli.signals import deferred_signals
from vecrl.config.convert import plain
from vecrl.env.loader import is_built_in
from vecrl.runs import folders
from vecrl.runs.logs import WANDB_ID_FILE, RunLog, import_wandb
from vecrl.training.torchrun import Place, joined
from vecrl.training.training import Training

VIEWED_RATE = 15  # frames a second; each takes the interpreter from training for a moment
LONGEST_SHARED_PAUSE = 300  # s; after twice that, the other ranks would take this one for dead


def run(arguments: argparse.Namespace) -> int:
    check_flags(arguments)
    place = Place.from_environment()
    with contextlib.ExitStack() as stack:
        if place.rank:  # rank 0 speaks for all; a warning or an error may be another rank's alone
            nowhere = stack.enter_context(Path(os.devnull).open("w", encoding="utf-8"))
            stack.enter_context(contextlib.redirect_stdout(nowhere))
        else:
            shared.check_viewer(arguments)
            if arguments.wandb is not None:
                import_wandb()
        devices = shared.start(arguments, place)
        peers = stack.enter_context(joined(place, devices))
        training, folder = prepare(arguments, *devices, peers)
        if not place.rank:  # W&B or the viewer may yet refuse to start
            stack.callback(folders.remove_if_unused, folder)
        return _train(arguments, training, folder)


def _train(arguments: argparse.Namespace, training: Training, folder: Path) -> int:
    task, start, ranks = training.task, training.seconds, training.peers.count
    with contextlib.ExitStack() as stack:
        log = viewer = None
        if training.peers.rank == 0:
            stack.enter_context(folders.claimed(folder))
            folders.record_task(folder, task, training.iteration)
            log = stack.enter_context(contextlib.closing(RunLog(folder, training.iteration)))
            if arguments.wandb is not None:
                log.add_wandb(arguments.wandb, plain(task.settings))
            elif (folder / WANDB_ID_FILE).exists():
                print("This run has logged to Weights & Biases. To go on with that, pass --wandb again.")
        together = f"Ranks: {ranks}, with {ranks * task.num_envs:,} environments in all\n" * (ranks > 1)
        train = task.settings.train
        samples = task.num_envs * train.rollout_steps
        batch = f"Batch: {samples:,} samples, in {train.minibatches} minibatches, for {train.epochs} epochs\n"
        print(f"{shared.describe(task)}\n{batch}{together}Run: {folder}", flush=True)
        if log and arguments.view:
            viewer = stack.enter_context(shared.open_viewer(arguments, task, train.rollout_steps, VIEWED_RATE))
        received = stack.enter_context(deferred_signals())
        try:
            _iterate(training, folder, log, viewer, arguments.max_seconds or float("inf"), received)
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


def _iterate(
    training: Training, folder: Path, log: RunLog | None, viewer: Any, max_seconds: float, signals: list[int]
) -> None:
    """Only rank 0 has a log or a viewer, and writes."""
    settings = training.task.settings.train
    first, start = training.iteration, time.perf_counter()
    with progress_display(settings.max_iterations) as show:
        finished = False
        while not finished:
            record = training.run_iteration()
            if log:
                log.write(record)
                training.fault_watch.save_first(folder)
            if viewer:
                start += _show(viewer, training, record, signals)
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


def _show(viewer: Any, training: Training, record: dict[str, Any], signals: list[int]) -> float:
    """Returns the seconds that it took, a pause included."""
    start, mean_return = time.perf_counter(), record["mean_return"]
    so_far = f", mean return {mean_return:.4g}" if math.isfinite(mean_return) else ""
    viewer.panel.status = f"Iteration {record['iteration']}{so_far}"
    latest = start + (LONGEST_SHARED_PAUSE if training.peers.count > 1 else math.inf)
    if viewer.exchange(interrupted=lambda: bool(signals) or time.perf_counter() > latest):
        training.look_again()
    return time.perf_counter() - start
