"""The one loader of saved runs. Resuming, play, export and teachers all get a run's parts from here."""

import logging
from collections.abc import Collection, Sequence
from itertools import zip_longest
from typing import Any

import torch

from vecrl.config.convert import convert, field_types
from vecrl.config.layers import resolve
from vecrl.config.settings import Settings
from vecrl.env.loader import config_class, load_task
from vecrl.env.observations import LEARNER_GROUPS, columns_of
from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import VecrlError, abridged, printable
from vecrl.learn.choice import blank_networks
from vecrl.learn.learner import section
from vecrl.learn.networks import Create
from vecrl.learn.policy import Networks, Policy
from vecrl.runs.checkpoint import Checkpoint, TaskLayout
from vecrl.runs.edits import edits_since
from vecrl.runs.migration import unstored_settings
from vecrl.support.shell import as_command

logger = logging.getLogger(__name__)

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
        self._lost, self._has_told = list[str](), False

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

    @property
    def carries_values(self) -> bool:
        return bool(self.header.curriculum or any(section(self.checkpoint.tensors, n) for n in ("carried", "ranges")))

    def restore_curriculum(self, task: VecTask, overridden: Collection[str]) -> None:
        """Makes the task as its policy was last trained, except where a key of `overridden` sets a value anew."""
        self._lost = self.restore_carried(task, overridden, as_trained=True, same_envs=False)

    def restore_carried(
        self, task: VecTask, overridden: Collection[str], rank_prefix: str = "", **how: bool
    ) -> list[str]:
        """Returns what cannot be restored. For `how`, see `Carried.load_state_dict`."""
        carried, kinds = runtime_of(task).carried, field_types(task.cfg.__class__)
        kept = [key.removeprefix("task.") for key in overridden if key.startswith("task.")]
        state = section(self.checkpoint.tensors, f"{rank_prefix}carried")
        try:
            older = {
                name: convert(kinds.get(name.removeprefix("cfg."), Any) if "." in name else Any, value, name)
                for name, value in self.header.curriculum.items()
            }
            if ranges := section(self.checkpoint.tensors, f"{rank_prefix}ranges"):
                runtime_of(task).randomizer.ranges.load_state_dict(ranges, self.settings().randomize)
            if older:
                carried.load_plain_values(older, kept)
            lost = carried.load_state_dict(state, kept, **how) if state else {}
        except (ValueError, KeyError, TypeError, IndexError, AttributeError, RuntimeError) as error:
            raise VecrlError(
                f"The Python values in {self.path} do not fit {type(task).__name__} ({error!r}). Use the task as it "
                "was; the run's source folder has a copy."
            ) from None
        return [f"{name} ({kind})" for name, kind in lost.items()]

    def restore_reward_weights(self, task: VecTask) -> None:
        """Those that a curriculum reached, unless the task's settings give another than the run's."""
        before, now = self.settings().rewards, task.settings.rewards
        for name, weight in self.header.reward_weights.items():
            if name in task.reward_weights and before.get(name) == now.get(name):
                task.reward_weights[name] = weight

    def tell_of_edits(self, task: VecTask, overridden: Collection[str] = ()) -> None:
        """Names, once, each way in which the task or its files are not as they were in the run."""
        if self._has_told or not logger.isEnabledFor(logging.WARNING):
            return
        self._has_told = True
        for line in edits_since(self.checkpoint, task, overridden):
            logger.warning("%s", printable(line))
        if self._lost:
            what = printable(abridged(self._lost))
            logger.warning("Training changed %s, which no checkpoint can hold, so that is as setup leaves it.", what)

    def networks(self, task: VecTask) -> Networks:
        check_layout(self.checkpoint, task)
        sizes = [runtime_of(task).observations.width(group) for group in LEARNER_GROUPS]
        networks = blank_networks(sizes[0], sizes[1], task.num_actions, task.settings.train, own_networks(task))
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
    runtime = runtime_of(task)
    layout = runtime.observations.layout
    return lambda role, inputs, outputs: runtime.create_network(role, inputs, outputs, columns_of(layout[role]))


def unfit_networks(checkpoint: Checkpoint, task: VecTask) -> VecrlError:
    if runtime_of(task).defines("create_learner_network"):
        return VecrlError(
            f"The networks of {checkpoint.path} are not those of {type(task).__name__}.create_learner_network. "
            "Use the task as it was (the run's source folder has a copy), or train again."
        )
    return VecrlError(f"{checkpoint.path} is damaged: its networks are not whole. Use another checkpoint.")


def terrain_hash(task: VecTask) -> str:
    terrain = task.sim.core.blueprint.terrain
    return terrain.sha256 if terrain else ""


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
