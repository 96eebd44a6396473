"""Runs a deterministic policy for one whole episode in each environment."""

import logging
from collections.abc import Callable

import torch

from vecrl.env.observations import LEARNER_GROUPS
from vecrl.env.task import VecTask
from vecrl.errors import RunError, VecrlError
from vecrl.learn.networks import ActorCritic
from vecrl.learn.ppo import section
from vecrl.runs.checkpoint import Checkpoint
from vecrl.runs.restore import check_layout
from vecrl.runs.statistics import Statistics, Summary

logger = logging.getLogger(__name__)

Policy = Callable[[torch.Tensor], torch.Tensor]

CHECK_INTERVAL = 50  # steps between looks at whether every episode has ended
MOST_FAULTS = 0.01  # of the episodes


def load_networks(checkpoint: Checkpoint, task: VecTask) -> ActorCritic:
    check_layout(checkpoint, task)
    actor_size, critic_size = (sum(slot.width for slot in task._layout[group]) for group in LEARNER_GROUPS)
    networks = ActorCritic(actor_size, critic_size, task.num_actions, task.settings.train, seed=0)
    try:
        networks.load_state_dict(section(checkpoint.tensors, "learner/networks"))
    except RuntimeError:
        raise VecrlError(f"{checkpoint.path} is damaged: its networks are not whole. Use another checkpoint.") from None
    return networks


def load_policy(checkpoint: Checkpoint, task: VecTask, device: torch.device) -> Policy:
    """The policy runs on `device`, and takes and returns tensors on the task's."""
    networks = load_networks(checkpoint, task).to(device)
    return lambda observations: networks.act(observations.to(device)).to(task.device)


@torch.no_grad()
def evaluate(task: VecTask, policy: Policy) -> Summary:
    statistics = Statistics(task.num_envs, task.device)
    running = torch.ones(task.num_envs, dtype=torch.bool, device=task.device)
    faults = running.new_zeros((), dtype=torch.int64)
    observations = task.reset()
    for step in range(1, task.settings.env.episode_length + 1):
        observations, reward, terminated, truncated, info = task.step(policy(observations["actor"]))
        statistics.add(reward, terminated, truncated, info, counted=running)
        faults += (running & info["faults"]).sum()
        running &= ~(terminated | truncated)
        if step % CHECK_INTERVAL == 0 and not running.any():
            break
    task.sim.check()
    first = task._faults.collect()[1]
    if faults > MOST_FAULTS * task.num_envs:
        raise RunError(f"There is no result, since faults ended {int(faults)} episodes. The first: {first}.")
    if faults:
        logger.warning("Faults ended %d of %d episodes, which count as terminated.", faults, task.num_envs)
    return statistics.summarize()
