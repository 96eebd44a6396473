"""Rebuilds the task that a checkpoint was trained on, and checks that it still fits."""

from collections.abc import Sequence
from itertools import zip_longest

from vecrl.config.layers import resolve
from vecrl.config.settings import Settings
from vecrl.env.loader import config_class, load_task
from vecrl.env.observations import LEARNER_GROUPS
from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import VecrlError
from vecrl.runs.checkpoint import Checkpoint, TaskLayout

# Settings whose defaults would change what an older checkpoint's run does.
BEFORE_THEY_EXISTED = {"train": {"keep_checkpoints": None}}


def saved_task_class(checkpoint: Checkpoint) -> type[VecTask]:
    header = checkpoint.header
    if header.task_file is not None or not header.task.isidentifier():
        raise VecrlError(
            f"{checkpoint.path} is of your own task, {header.task}, and a checkpoint never runs code. "
            f"Name the task's file again: --task {header.task_file}"
        )
    task_class: type[VecTask] = load_task(header.task)
    return task_class


def saved_settings(checkpoint: Checkpoint, task_class: type[VecTask]) -> Settings:
    """The task's YAML is not read again, so editing it cannot change a saved run."""
    try:
        return resolve(config_class(task_class), [BEFORE_THEY_EXISTED], checkpoint.header.settings)
    except VecrlError as error:
        raise VecrlError(
            f"{checkpoint.path} was trained on {checkpoint.header.task}, and its settings do not fit "
            f"{task_class.__name__}. {error} Use the task as it was; the run's source folder has a copy."
        ) from None


def layout_of(task: VecTask) -> TaskLayout:
    layout, sim = runtime_of(task).observations.layout, task.sim
    observations = {group: [(s.name, s.size, s.history) for s in slots] for group, slots in layout.items()}
    return TaskLayout(observations, task.num_actions, {name: sim.actor(name).dof_names for name in sim.actor_names})


def check_layout(checkpoint: Checkpoint, task: VecTask, groups: Sequence[str] = LEARNER_GROUPS) -> None:
    saved, now = checkpoint.header.layout, layout_of(task)

    def refuse(difference: str) -> VecrlError:
        return VecrlError(
            f"{checkpoint.path} does not fit {type(task).__name__}: {difference}. "
            "Use the task as it was (the run's source folder has a copy), or train again."
        )

    def describe(slot: tuple[str, int, int] | None) -> str:
        return "nothing" if slot is None else "'{}' (size {}, history {})".format(*slot)

    for group in groups:
        for old, new in zip_longest(saved.observations.get(group, []), now.observations.get(group, [])):
            if old != new:
                raise refuse(f"where its {group} saw {describe(old)}, the task gives {describe(new)}")
    if saved.num_actions != now.num_actions:
        raise refuse(f"it has {saved.num_actions} actions, and the task has {now.num_actions}")
    for actor, names in saved.dof_names.items():
        if now.dof_names.get(actor, names) != names:
            raise refuse(f"the joints of '{actor}' were {names}, and are now {now.dof_names[actor]}")
