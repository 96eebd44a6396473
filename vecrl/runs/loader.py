"""The one loader of saved runs. Resuming, play, export and teachers all get a run's parts from here."""

import hashlib
from collections.abc import Collection, Sequence
from itertools import zip_longest

import numpy as np
import torch

from vecrl.config.layers import resolve
from vecrl.config.settings import Settings
from vecrl.env.loader import config_class, load_task
from vecrl.env.observations import LEARNER_GROUPS, columns_of
from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import VecrlError
from vecrl.learn.learner import section
from vecrl.learn.networks import ActorCritic, Create
from vecrl.learn.policy import Policy
from vecrl.runs.checkpoint import Checkpoint, TaskLayout
from vecrl.runs.migration import unstored_settings
from vecrl.runs.python_state import restore_python_values
from vecrl.support.shell import as_command

POLICY_STATE = "state_of_the_policy"


class SavedRun:
    """A checkpoint and its task. Only a built-in task is found by name, since a checkpoint never runs code."""

    def __init__(self, checkpoint: Checkpoint, task_class: type[VecTask] | None = None) -> None:
        self.checkpoint, self.path, self.header = checkpoint, checkpoint.path, checkpoint.header
        name, file = self.header.task, self.header.task_file
        if task_class is None and (file is not None or not name.isidentifier()):
            remedy = "Pass its class to vecrl.Run as task=."
            remedy = f"Name the task's file again: {as_command('--task', file)}" if file else remedy
            raise VecrlError(f"{self.path} is of your own task, {name}, and a checkpoint never runs code. {remedy}")
        self.task_class: type[VecTask] = task_class or load_task(name)

    def settings(self) -> Settings:
        """The task's YAML is not read again, so editing it cannot change a saved run."""
        config = config_class(self.task_class)
        try:
            return resolve(config, [unstored_settings(config)], self.header.settings)
        except VecrlError as error:
            raise VecrlError(
                f"{self.path} was trained on {self.header.task}, and its settings do not fit "
                f"{self.task_class.__name__}. {error} Use the task as it was; the run's source folder has a copy."
            ) from None

    def restore_curriculum(self, task: VecTask, overridden: Collection[str]) -> None:
        """The Python values that training had reached, except where a key of `overridden` sets one anew."""
        kept = {k: v for k, v in self.header.curriculum.items() if k.replace("cfg.", "task.", 1) not in overridden}
        restore_python_values(task, kept)

    def networks(self, task: VecTask) -> ActorCritic:
        check_layout(self.checkpoint, task)
        sizes = [runtime_of(task).observations.width(group) for group in LEARNER_GROUPS]
        networks = ActorCritic(sizes[0], sizes[1], task.num_actions, task.settings.train, 0, own_networks(task))
        try:
            networks.load_state_dict(section(self.checkpoint.tensors, "learner/networks"))
        except RuntimeError:
            raise unfit_networks(self.checkpoint, task) from None
        return networks

    def policy(self, task: VecTask) -> Policy:
        return Policy(self.networks(task), task.settings.env.clip_actions)


def remembering_in(task: VecTask, policy: Policy, device: torch.device) -> Policy:
    """Makes a GRU's state part of the task's, so that resets clear it and checkpoints hold it."""
    if policy.memory_size:
        policy.memory = task.add_state(POLICY_STATE, policy.memory_size)
    return policy.to(device)


def own_networks(task: VecTask) -> Create:
    layout = runtime_of(task).observations.layout
    return lambda role, inputs, outputs: task.create_learner_network(role, inputs, outputs, columns_of(layout[role]))


def unfit_networks(checkpoint: Checkpoint, task: VecTask) -> VecrlError:
    if runtime_of(task).defines("create_learner_network"):
        return VecrlError(
            f"The networks of {checkpoint.path} are not those of {type(task).__name__}.create_learner_network. "
            "Use the task as it was (the run's source folder has a copy), or train again."
        )
    return VecrlError(f"{checkpoint.path} is damaged: its networks are not whole. Use another checkpoint.")


def terrain_hash(task: VecTask) -> str:
    terrain = task.sim.core.blueprint.terrain
    return hashlib.sha256(terrain.triangles.astype(np.float32).tobytes()).hexdigest() if terrain else ""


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
