"""The `train` and `distill` commands."""

import argparse
import contextlib
import functools
import logging
import math
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vecrl.api.final_evaluation import evaluate_finished
from vecrl.api.preparation import Plan, prepared
from vecrl.api.run import Run
from vecrl.cli import common_flags
from vecrl.cli.checkpoint_flags import asks_for_checkpoint, continued_checkpoint, runs_folder
from vecrl.cli.signals import deferred_signals
from vecrl.config.built_in import built_in_tasks
from vecrl.env.loader import is_built_in
from vecrl.errors import VecrlError
from vecrl.runs.claim import check_idle
from vecrl.runs.folders import check_none_is_starting, run_folder_of
from vecrl.runs.logs import import_wandb
from vecrl.support.shell import as_command
from vecrl.training.job import Destination
from vecrl.training.progress import progress_display
from vecrl.training.torchrun import Place
from vecrl.training.training import Training

logger = logging.getLogger(__name__)

VIEWED_RATE = 15  # frames a second; each takes the interpreter from training for a moment
LONGEST_SHARED_PAUSE = 300  # s; after twice that, the other ranks would take this one for dead
FLAG_KEYS = {
    "num_envs": "env.num_envs",
    "seed": "seed",
    "max_iterations": "train.max_iterations",
    "episode_length": "env.episode_length",
    "steps_num": "train.rollout_steps",
}


def run(arguments: argparse.Namespace) -> int:
    _check_flags(arguments)
    is_first = Place.from_environment().rank == 0
    with contextlib.ExitStack() as stack:
        if is_first:
            common_flags.check_viewer(arguments)
            if arguments.wandb is not None:
                import_wandb()
        else:  # rank 0 speaks for all; a warning or an error may be another rank's alone
            nowhere = stack.enter_context(Path(os.devnull).open("w", encoding="utf-8"))
            stack.enter_context(contextlib.redirect_stdout(nowhere))
        job = stack.enter_context(prepared(plan_of(arguments, is_first), common_flags.say))
        training, task, viewer = job.training, job.training.task, None
        settings, start = task.settings, training.seconds
        if arguments.randomize:
            reason = "training always applies the entries" if settings.randomize else "the task has no entries"
            logger.warning("--randomize has no effect here: %s under randomize.", reason)
        common_flags.followed_env(arguments, task)
        if is_first and arguments.view:
            opened = common_flags.open_viewer(arguments, task, settings.train.rollout_steps, VIEWED_RATE)
            viewer = stack.enter_context(opened)
        with deferred_signals() as signals, progress_display(settings.train.max_iterations) as show:
            path = job.run(arguments.max_seconds, functools.partial(_watch, training, viewer, signals), show)
        print(f"Trained for {training.seconds - start:.1f} s. Saved {path}", flush=True)
    if is_first:
        # Whoever sent a signal is waiting for the end.
        if not signals and (line := evaluate_finished(Run(path, type(task)), task, arguments.num_threads)):
            print(line)
        own_task = [] if is_built_in(type(task)) else ["--task", arguments.task]
        print(f"Evaluate it with: {as_command('vecrl', 'play', run_folder_of(path), *own_task)}")
    return 128 + signals[0] if signals else 0


def _check_flags(arguments: argparse.Namespace) -> None:
    continues = asks_for_checkpoint(arguments)
    if arguments.command == "distill":
        if continues or arguments.test:
            raise VecrlError("distill starts a student. Continue it with vecrl train, or play it with vecrl play.")
        if not arguments.run:
            raise VecrlError("Say who teaches: vecrl distill TEACHER_RUN, which is a run's folder or a checkpoint.")
    elif not (arguments.task or arguments.checkpoint or arguments.load_run or (continues and arguments.experiment)):
        raise VecrlError(f"Say what to train: --task {', --task '.join(built_in_tasks())}, or --task your_file.py.")
    if arguments.init_from and continues:
        raise VecrlError("--init_from starts a new run, and --resume and --checkpoint continue one. Keep one of them.")
    if arguments.minibatch_size and "train.minibatches" in arguments.overrides:
        raise VecrlError("--minibatch_size and train.minibatches= set the same thing. Keep one of them.")


def plan_of(arguments: argparse.Namespace, speaks: bool) -> Plan:
    given = common_flags.all_overrides(arguments, FLAG_KEYS)
    filed = common_flags.from_files(arguments.cfg_env, arguments.cfg_train)
    if "env.num_envs" in given:
        filed.pop("env.max_gpu_envs", None)
    branches, folder = arguments.checkpoint is not None, getattr(arguments, "folder", None)
    return Plan(
        arguments.task,
        Destination(arguments.logdir, arguments.experiment, arguments.run_name, branches, arguments.wandb, folder),
        common_flags.start(arguments, speaks),
        {key: value for key, value in filed.items() if key not in given} | given,
        reads_robot=bool(arguments.robot),
        find_continued=functools.partial(_continued, arguments) if asks_for_checkpoint(arguments) else None,
        init_from=arguments.init_from,
        teacher=getattr(arguments, "run", None),
        group=getattr(arguments, "group", None),
        minibatch_size=arguments.minibatch_size,
        debug=arguments.debug,
    )


def _continued(arguments: argparse.Namespace, task_name: str | None) -> Path:
    if arguments.checkpoint is arguments.load_run is None:
        check_none_is_starting(runs_folder(arguments, task_name or ""), arguments.run_name)
    path = continued_checkpoint(arguments, task_name)
    if arguments.checkpoint is None:
        check_idle(run_folder_of(path))
    return path


def _watch(training: Training, viewer: Any, signals: list[int], record: Mapping[str, Any]) -> bool:
    if viewer:
        so_far = f", mean return {record['mean_return']:.4g}" if math.isfinite(record["mean_return"]) else ""
        viewer.panel.status = f"Iteration {record['iteration']}{so_far}"
        latest = time.perf_counter() + (LONGEST_SHARED_PAUSE if training.peers.count > 1 else math.inf)
        if viewer.exchange(interrupted=lambda: bool(signals) or time.perf_counter() > latest):
            training.refresh_observations()
    return bool(signals)
