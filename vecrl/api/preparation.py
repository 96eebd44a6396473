"""From a plan to a training that is ready to run. All that can be refused is refused before anything is written."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vecrl.api.hosting import Hardware, Say, Wishes, hosted, say_nothing
from vecrl.api.overrides import check_takes_robot, stored_models, with_files
from vecrl.config.algorithms import check_algorithm
from vecrl.config.convert import plain
from vecrl.config.layers import with_overrides
from vecrl.config.settings import Settings
from vecrl.env.loader import Task, build, class_of, task_settings
from vecrl.env.runtime import Donor
from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import TooManyEnvsError, VecrlError, printable
from vecrl.learn.collectives import Peers
from vecrl.runs import folders
from vecrl.runs.checkpoint import Checkpoint, read_checkpoint
from vecrl.runs.edits import setting_changes, sources_of
from vecrl.runs.loader import SavedRun
from vecrl.training.job import Destination, Job
from vecrl.training.memory_estimate import check_training_memory, describe_buffer
from vecrl.training.saving import restore, start_episodes
from vecrl.training.sizing import first_that_fits, sizes_to_try
from vecrl.training.teacher import Teacher, student_settings
from vecrl.training.torchrun import Place, for_rank, joined
from vecrl.training.training import Training
from vecrl.training.transfer import as_donor, shaping_settings, start_from

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    """It needs a task, a checkpoint to continue, or a teacher."""

    task: Task | None
    destination: Destination
    wishes: Wishes
    overrides: dict[str, Any] = field(default_factory=dict)  # by dotted key
    reads_robot: bool = False  # whether `task.robot` is read from its file even if a checkpoint holds the model
    find_continued: Callable[[str | None], Path] | None = None  # takes the task's name, and gives a checkpoint
    init_from: Path | None = None
    teacher: Path | None = None
    group: str | None = None  # what a student sees
    minibatch_size: int | None = None
    debug: bool = False


@contextlib.contextmanager
def prepared(plan: Plan, say: Say) -> Iterator[Job]:
    place = Place.from_environment()
    say = say_nothing if place.rank else say  # rank 0 speaks for all
    with hosted(plan.wishes, say, place) as hardware, joined(place, hardware[:2]) as peers:
        job = _prepare(plan, hardware, peers, say)
        with runtime_of(job.training.task).carried.training():
            yield job


def _prepare(plan: Plan, hardware: Hardware, peers: Peers, say: Say) -> Job:
    def read(wanted: Any, find: Callable[[Any], Path]) -> Checkpoint | None:
        """Rank 0 reads for all, so that the machines need not share a file system."""
        return peers.from_first(None if peers.rank else read_checkpoint(find(wanted))) if wanted else None

    named = class_of(plan.task) if plan.task else None
    donor, teacher = read(plan.init_from, folders.find_checkpoint), read(plan.teacher, folders.find_checkpoint)
    continued = read(plan.find_continued, lambda find: find(named and named.__name__))
    saved = SavedRun(source, named) if (source := continued or teacher) else None
    task_class = saved.task_class if saved else named
    assert task_class, "see `Plan`"
    if plan.reads_robot:
        check_takes_robot(task_class)
    overrides = (shaping_settings(donor) if donor else {}) | plan.overrides
    if saved:
        before, overrides = saved.settings(), with_files(overrides, saved)
        settings = (
            student_settings(teacher, before, overrides, plan.group) if teacher else with_overrides(before, overrides)
        )
    else:
        settings = task_settings(task_class, overrides)
    check_algorithm(settings.train, before.train if continued else None, donor.header.settings if donor else None)
    if continued and continued.header.iteration >= settings.train.max_iterations:
        raise VecrlError(
            f"{continued.path} has done {continued.header.iteration} iterations, and --max_iterations is the "
            f"run's total, now {settings.train.max_iterations}. Raise it to go on."
        )

    def build_with(num_envs: int) -> VecTask:
        sized = _with_minibatch_size(with_overrides(settings, {"env.num_envs": num_envs}), plan.minibatch_size)
        assets = stored_models(saved.header, overrides, plan.reads_robot) if saved else None
        return _build(
            task_class, for_rank(sized, peers.rank), hardware, assets, plan.debug, as_donor(donor) if donor else None
        )

    sizes = [settings.env.num_envs] if continued else sizes_to_try(settings.env, *hardware[:2])
    task = first_that_fits(peers.from_first(sizes), build_with, peers)
    if task.num_envs != settings.env.num_envs:
        say(f"Environments: {task.num_envs:,}, to fill the GPU. --num_envs {task.num_envs} means that on any device.")
    runtime_of(task).sources = sources_of(task, saved.header.sources if saved and not plan.reads_robot else None)
    distills = settings.train.algorithm == "distill"
    teaching = Teacher(task, teacher, continued, hardware.rl_device) if distills else None
    if note := describe_buffer(task, hardware.rl_device):
        say(note)
    training = Training(task, hardware.rl_device, plan.debug, peers, teaching)
    if saved and continued:
        restore(training, saved, overrides)
        say(f"Resuming from {saved.path}")
    elif saved:
        saved.restore_reward_weights(task)
        saved.restore_curriculum(task, setting_changes(plain(before), training.first_settings))
        say(f"Teacher: {saved.path}")
        if saved.carries_values:
            start_episodes(training)
        if runtime_of(task).defines("update_curriculum"):
            say("The task stays as the teacher was last trained on it, so update_curriculum does not run.")
    if saved and not peers.rank:
        saved.tell_of_edits(task, overrides)
    if donor:
        say(printable("\n".join([f"Starting from {donor.path}", *start_from(donor, training)])))
    training.start_alike()
    if idle := training.learner.idle_iterations():
        say(f"Learning starts in iteration {training.iteration + idle + 1}, once the replay buffer holds enough.")
        if training.iteration + idle >= settings.train.max_iterations:
            logger.warning("The run ends while its replay buffer fills, so it learns nothing. Raise --max_iterations.")
    sources = {"init_from": donor, "teacher": teacher, "checkpoint": continued}
    return Job(training, plan.destination, {name: each.path for name, each in sources.items() if each}, say)


def _with_minibatch_size(settings: Settings, size: int | None) -> Settings:
    if size is None:
        return settings
    envs, steps = settings.env.num_envs, settings.train.rollout_steps
    if envs * steps % size:
        nearest = min((envs * steps // n for n in range(1, 1025) if envs * steps % n == 0), key=lambda n: abs(n - size))
        raise VecrlError(
            f"--minibatch_size is {size}, which does not divide an iteration's {envs * steps} samples ({envs} "
            f"environments times {steps} steps). Use {nearest}, or change --num_envs or --steps_num."
        )
    return with_overrides(settings, {"train.minibatches": envs * steps // size})


def _build(
    task_class: type[VecTask], settings: Settings, hardware: Hardware, assets: Any, debug: bool, donor: Donor | None
) -> VecTask:
    sim_device, rl_device, threads = hardware
    try:
        task = build(task_class, settings, sim_device, threads, assets, debug, donor)
    except TooManyEnvsError:  # a small task tells what the learner needs too, for a number that really fits
        task = build(task_class, with_overrides(settings, {"env.num_envs": 1}), sim_device, 1, assets, debug)
        check_training_memory(task, settings.env.num_envs, rl_device)
        raise
    check_training_memory(task, task.num_envs, rl_device)
    return task
