"""Runs a deterministic policy for one whole episode in each environment."""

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

Policy = Callable[[torch.Tensor], torch.Tensor]

CHECK_INTERVAL = 50  # steps between looks at whether every episode has ended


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
    broken = torch.zeros_like(running)
    observations = task.reset()
    for step in range(1, task.settings.env.episode_length + 1):
        observations, reward, terminated, truncated, info = task.step(policy(observations["actor"]))
        statistics.add(reward, terminated, truncated, info, counted=running)
        broken |= running & ~(reward + info["final_observations"]["actor"].sum(1)).isfinite()
        running &= ~(terminated | truncated)
        if step % CHECK_INTERVAL == 0 and not running.any():
            break
    task.sim.check()
    if broken.any():
        raise RunError(
            f"A reward or observation was not finite in {int(broken.sum())} episodes, so there is no result."
        )
    return statistics.summarize()
