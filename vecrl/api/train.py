"""`vecrl.train`."""

import contextlib
import functools
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from vecrl.api.final_evaluation import evaluate_finished
from vecrl.api.hosting import Device, Wishes, say_nothing
from vecrl.api.overrides import joined
from vecrl.api.preparation import Plan, prepared
from vecrl.api.run import Run
from vecrl.env.loader import Task
from vecrl.errors import VecrlError
from vecrl.runs import folders
from vecrl.runs.checkpoint import read_checkpoint
from vecrl.runs.claim import check_idle
from vecrl.runs.logs import as_json
from vecrl.support import checks
from vecrl.training.job import Destination
from vecrl.training.progress import progress_display

Saved = str | os.PathLike[str] | Run  # a checkpoint, or the latest below a folder


def train(
    task: Task | None = None,
    *,
    robot: str | os.PathLike[str] | None = None,
    motion: str | os.PathLike[str] | None = None,
    logdir: str | os.PathLike[str] = "runs",
    seed: int | None = None,
    max_iterations: int | None = None,
    max_seconds: float | None = None,
    overrides: Mapping[str, Any] | None = None,
    num_envs: int | None = None,
    device: Device = None,
    rl_device: Device = None,
    num_threads: int | None = None,
    run_name: str | None = None,
    resume: bool | Saved | None = False,
    init_from: Saved | None = None,
    teacher: Saved | None = None,
    callback: Callable[[dict[str, Any]], object] | None = None,
    wandb: str | None = None,
    debug: bool = False,
    verbose: bool = False,
) -> Run:
    """Trains as `train.py` does, and returns the run, after a short evaluation. It prints only if `verbose`.

    `resume` is a run to continue, or True for the task's latest under `logdir`. With a `teacher`, it distills.
    `callback` gets each iteration's line of the log. If it returns a true value, the run is saved and ends.
    """
    task = task or next((each.task_class for each in (resume, teacher) if isinstance(each, Run)), None)
    if not (task or teacher or (resume and resume is not True)):
        raise VecrlError("Say what to train, as in vecrl.train('Cartpole'): a built-in name, a file or a class.")
    if resume and (init_from or teacher):
        raise VecrlError("resume continues a run, and init_from and teacher start a new one. Keep one of them.")
    if callback is not None and not callable(callback):
        raise VecrlError(f"callback must be a function that takes a line of the log, not {callback!r}.")
    if wandb is not None and not isinstance(wandb, str):
        raise VecrlError(f"wandb must be the name of a project, or None for no Weights & Biases, not {wandb!r}.")
    if max_seconds is not None:
        checks.number("max_seconds", max_seconds, above=0)
    arguments = {"seed": ("seed", seed), "num_envs": ("env.num_envs", num_envs), "robot": ("task.robot", robot)}
    arguments["motion"] = "task.motion", motion
    destination = Destination(checks.path("logdir", logdir).absolute(), run_name=run_name, wandb_project=wandb)

    def find_continued(task_name: str | None) -> Path:
        if isinstance(resume, bool | None):
            folders.check_none_is_starting(runs := destination.runs_of(task_name or ""), run_name)
            path = folders.latest_checkpoint(runs, run_name)
        else:
            path = folders.find_checkpoint(_place("resume", resume))
        check_idle(folders.run_folder_of(path))
        return path

    plan = Plan(
        task,
        destination,
        Wishes(device, rl_device, num_threads),
        joined(overrides, arguments | {"max_iterations": ("train.max_iterations", max_iterations)}),
        reads_robot=robot is not None,
        find_continued=find_continued if resume else None,
        init_from=_place("init_from", init_from) if init_from else None,
        teacher=_place("teacher", teacher) if teacher else None,
        debug=checks.flag("debug", debug),
    )
    say = functools.partial(print, flush=True) if checks.flag("verbose", verbose) else say_nothing
    with prepared(plan, say) as job:
        trained, peers = job.training.task, job.training.peers
        display = progress_display(trained.settings.train.max_iterations)
        with display if verbose and not peers.rank else contextlib.nullcontext(lambda *_: None) as show:
            path = job.run(max_seconds, lambda record: callback and callback(as_json(record)), show)
        run = Run(peers.from_first(None if peers.rank else read_checkpoint(path)) or path, type(trained))
    if not peers.rank and (line := evaluate_finished(run, trained, num_threads)):
        say(line)
    return run


def _place(what: str, saved: Saved) -> Path:
    return saved.checkpoint if isinstance(saved, Run) else checks.path(what, saved).absolute()
