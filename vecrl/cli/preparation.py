"""From the flags of `train` and `distill` to a training that is ready to run, and its folder."""

import argparse
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from vecrl.cli.saved import asks_for_checkpoint, continued_checkpoint, runs_folder
from vecrl.cli.shared import all_overrides, followed_env, from_files, with_robot_file
from vecrl.config.built_in import built_in_tasks
from vecrl.config.layers import with_overrides
from vecrl.config.settings import Settings
from vecrl.env.loader import build, load_task, task_settings
from vecrl.env.task import VecTask
from vecrl.errors import TooManyEnvsError, VecrlError, printable
from vecrl.learn.collectives import Peers
from vecrl.runs import folders
from vecrl.runs.checkpoint import Checkpoint, read_checkpoint
from vecrl.runs.restore import saved_settings, saved_task_class
from vecrl.training.memory_estimate import check_training_memory
from vecrl.training.sizing import first_that_fits, sizes_to_try
from vecrl.training.teacher import Teacher, student_settings
from vecrl.training.torchrun import for_rank
from vecrl.training.training import Training
from vecrl.training.transfer import shaping_settings, transfer

logger = logging.getLogger(__name__)

_FLAG_KEYS = {
    "num_envs": "env.num_envs",
    "seed": "seed",
    "max_iterations": "train.max_iterations",
    "episode_length": "env.episode_length",
    "steps_num": "train.rollout_steps",
}


def check_flags(arguments: argparse.Namespace) -> None:
    continues = asks_for_checkpoint(arguments)
    if arguments.command == "distill":
        if continues or arguments.test:
            raise VecrlError("distill starts a student. Continue it with vecrl train, or play it with vecrl play.")
        if not arguments.run:
            raise VecrlError("Say who teaches: vecrl distill TEACHER_RUN, which is a run's folder or a checkpoint.")
    elif not arguments.task and not (
        arguments.checkpoint or arguments.load_run or (continues and arguments.experiment)
    ):
        raise VecrlError(f"Say what to train: --task {', --task '.join(built_in_tasks())}, or --task your_file.py.")
    if arguments.init_from and continues:
        raise VecrlError("--init_from starts a new run, and --resume and --checkpoint continue one. Keep one of them.")


def prepare(
    arguments: argparse.Namespace, sim_device: torch.device, rl_device: torch.device, peers: Peers
) -> tuple[Training, Path]:
    """Everything that can be refused comes before the run's folder is made."""

    def read(wanted: Any, find: Callable[[], Path]) -> Checkpoint | None:
        """Rank 0 reads for all, so that the machines need not share a file system."""
        return peers.from_first(None if peers.rank else read_checkpoint(find())) if wanted else None

    named = load_task(arguments.task) if arguments.task else None
    donor = read(arguments.init_from, lambda: folders.find_checkpoint(arguments.init_from))
    teacher = read(arguments.command == "distill", lambda: folders.find_checkpoint(arguments.run))
    checkpoint = read(asks_for_checkpoint(arguments), lambda: continued_checkpoint(arguments, named and named.__name__))
    source = checkpoint or teacher
    task_class = saved_task_class(source) if source and not named else named
    assert task_class, "check_flags asks for a task or a run"
    given, filed = all_overrides(arguments, task_class, _FLAG_KEYS), from_files(arguments.cfg_env, arguments.cfg_train)
    unsaid = {key: value for key, value in filed.items() if key not in given}
    if "env.num_envs" in given:
        unsaid.pop("env.max_gpu_envs", None)
    overrides = (shaping_settings(donor) if donor else {}) | unsaid | given
    if source:
        saved, overrides = saved_settings(source, task_class), with_robot_file(overrides, task_class)
        settings = (
            student_settings(teacher, saved, overrides, arguments.group)
            if teacher
            else with_overrides(saved, overrides)
        )
    else:
        settings = task_settings(task_class, overrides)
    _check_settings(settings, arguments, checkpoint)

    assets = source.header.assets if source and not arguments.robot else None
    devices = sim_device, rl_device
    sizes = peers.from_first([settings.env.num_envs] if checkpoint else sizes_to_try(settings.env, *devices))

    def build_with(num_envs: int) -> VecTask:
        sized = _with_minibatch_size(with_overrides(settings, {"env.num_envs": num_envs}), arguments)
        return _build(arguments, task_class, for_rank(sized, peers.rank), devices, assets)

    task = first_that_fits(sizes, build_with, peers)
    if task.num_envs != settings.env.num_envs:
        print(f"Environments: {task.num_envs:,}, to fill the GPU. --num_envs {task.num_envs} means that on any device.")
    followed_env(arguments, task)
    teaching = Teacher.of(task, teacher, checkpoint, rl_device) if settings.train.algorithm == "distill" else None
    training = Training(task, rl_device, arguments.debug, peers, teaching)
    if teacher:
        print(f"Teacher: {teacher.path}")
    if donor:
        report = transfer(donor, task, training.learner.networks, training.sample_observations)
        print(printable("\n".join([f"Starting from {donor.path}", *report])))
    if checkpoint:
        training.restore(checkpoint, overrides)
        print(f"Resuming from {checkpoint.path}")
    training.start_alike()
    if peers.rank:
        return training, Path()
    if not (checkpoint and (folder := _own_folder(arguments, checkpoint.path))):
        folder = folders.create_run_folder(runs_folder(arguments, task_class.__name__), arguments.run_name)
        sources = {"init_from": donor, "teacher": teacher, "checkpoint": checkpoint}
        folders.record_origin(folder, {name: each.path for name, each in sources.items() if each}, peers.count)
    return training, folder


def _with_minibatch_size(settings: Settings, arguments: argparse.Namespace) -> Settings:
    if (size := arguments.minibatch_size) is None:
        return settings
    if "train.minibatches" in arguments.overrides:
        raise VecrlError("--minibatch_size and train.minibatches= set the same thing. Keep one of them.")
    envs, steps = settings.env.num_envs, settings.train.rollout_steps
    if envs * steps % size:
        nearest = min((envs * steps // n for n in range(1, 1025) if envs * steps % n == 0), key=lambda n: abs(n - size))
        raise VecrlError(
            f"--minibatch_size is {size}, which does not divide an iteration's {envs * steps} samples ({envs} "
            f"environments times {steps} steps). Use {nearest}, or change --num_envs or --steps_num."
        )
    return with_overrides(settings, {"train.minibatches": envs * steps // size})


def _check_settings(settings: Settings, arguments: argparse.Namespace, checkpoint: Checkpoint | None) -> None:
    if checkpoint and checkpoint.header.iteration >= settings.train.max_iterations:
        raise VecrlError(
            f"{checkpoint.path} has done {checkpoint.header.iteration} iterations, and --max_iterations is the "
            f"run's total, now {settings.train.max_iterations}. Raise it to go on."
        )
    if arguments.randomize:
        reason = "training always applies the entries" if settings.randomize else "the task has no entries"
        logger.warning("--randomize has no effect here: %s under randomize.", reason)


def _build(
    arguments: argparse.Namespace,
    task_class: type[VecTask],
    settings: Settings,
    devices: tuple[torch.device, torch.device],
    assets: Any,
) -> VecTask:
    sim_device, rl_device = devices
    if True:
        try:
            task = build(task_class, settings, sim_device, arguments.num_threads, assets, arguments.debug)
        except TooManyEnvsError:  # a small task tells what the learner needs too, for a number that really fits
            task = build(task_class, with_overrides(settings, {"env.num_envs": 1}), sim_device, 1, assets)
            check_training_memory(task, settings.env.num_envs, rl_device)
            raise
    check_training_memory(task, task.num_envs, rl_device)
    return task


def _own_folder(arguments: argparse.Namespace, path: Path) -> Path | None:
    """A run goes on in its own folder only from its last checkpoint, so that no later one is lost."""
    if arguments.checkpoint is not None or path.parent.name != "checkpoints":
        return None
    folder = folders.run_folder_of(path)
    if arguments.run_name not in (None, folders.name_of_run(folder)) or path != folders.find_checkpoint(path.parent):
        return None
    newest = max(path for path in folder.absolute().parent.iterdir() if path.is_dir())
    if newest.name != folder.absolute().name and arguments.load_run is None and arguments.run_name is None:
        print(f"That is the run that saved last. The one that started last is {folder.parent / newest.name}.")
    return folder
