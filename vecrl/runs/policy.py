"""Saved networks, acting on a task."""

import itertools
from collections.abc import Callable, Sequence

import torch

from vecrl.env.observations import Slot
from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import VecrlError
from vecrl.learn.networks import ActorCritic, Create
from vecrl.learn.ppo import section
from vecrl.runs.checkpoint import Checkpoint
from vecrl.runs.restore import check_layout

POLICY_STATE = "state_of_the_policy"

Act = Callable[[torch.Tensor], torch.Tensor]


class Policy:
    """The deterministic policy. It runs on `device`, and takes and returns tensors on the task's.

    Call it once a step: a GRU's state is part of the task's, so resets clear it and checkpoints hold it.
    """

    def __init__(self, task: VecTask, networks: ActorCritic, device: torch.device) -> None:
        self.networks, self._device = networks.to(device), device
        self._memory = task.add_state(POLICY_STATE, networks.memory_size) if networks.gru else None

    @torch.no_grad()
    def __call__(self, observations: torch.Tensor) -> torch.Tensor:
        networks = self.networks
        inputs = networks.actor_normalizer(observations.to(self._device))
        if self._memory is not None:
            inputs, memory = networks.remember(inputs, self._memory.to(self._device))
            self._memory.copy_(memory)
        return networks.actor(inputs).to(observations.device)


def own_networks(task: VecTask) -> Create:
    def create(role: str, inputs: int, outputs: int) -> torch.nn.Module | None:
        return task.create_learner_network(
            role, inputs, outputs, columns_of(runtime_of(task).observations.layout[role])
        )

    return create


def columns_of(slots: Sequence[Slot]) -> dict[str, slice]:
    ends = itertools.accumulate(slot.width for slot in slots)
    return {slot.name: slice(end - slot.width, end) for slot, end in zip(slots, ends, strict=True)}


def width_of(task: VecTask, group: str) -> int:
    return sum(slot.width for slot in runtime_of(task).observations.layout[group])


def load_networks(checkpoint: Checkpoint, task: VecTask) -> ActorCritic:
    check_layout(checkpoint, task)
    sizes = width_of(task, "actor"), width_of(task, "critic"), task.num_actions
    networks = ActorCritic(*sizes, task.settings.train, 0, own_networks(task))
    try:
        networks.load_state_dict(section(checkpoint.tensors, "learner/networks"))
    except RuntimeError:
        raise unfit_networks(checkpoint, task) from None
    return networks


def unfit_networks(checkpoint: Checkpoint, task: VecTask) -> VecrlError:
    if runtime_of(task).defines("create_learner_network"):
        return VecrlError(
            f"The networks of {checkpoint.path} are not those of {type(task).__name__}.create_learner_network. "
            "Use the task as it was (the run's source folder has a copy), or train again."
        )
    return VecrlError(f"{checkpoint.path} is damaged: its networks are not whole. Use another checkpoint.")
