"""What the learner asks of an environment, and the experience that it collects from one."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import torch

Observations = Mapping[str, torch.Tensor]


class Env(Protocol):
    def step(
        self, actions: torch.Tensor, /
    ) -> tuple[Observations, torch.Tensor, torch.Tensor, torch.Tensor, Mapping[str, Any]]:
        """Returns (observations, reward, terminated, truncated, info), with the environment first.

        Observations have the groups "actor" and "critic". A finished environment is already reset, and
        `info["final_observations"]` holds what it saw last. For distillation, `info["teacher_actions"]` is what the
        teacher would have done in place of `actions`. The learner copies what it needs before the next call, and then
        overwrites `actions`. Any strides will do, and those with the environment last in memory are fast.
        """


class Outcome(NamedTuple):
    """What the learner keeps of a step. The first four are named as in `Rollout`."""

    rewards: torch.Tensor
    terminated: torch.Tensor
    truncated: torch.Tensor
    final_critic_observations: torch.Tensor
    observations: Observations


class Rollout:
    """Tensors of shape (steps, envs, ...), allocated once. The observations have one more step: the latest."""

    def __init__(self, steps: int, observations: Observations, num_actions: int) -> None:
        def like(example: torch.Tensor, steps: int = steps) -> torch.Tensor:
            return example.new_zeros(steps, *example.shape)

        column = observations["actor"][:, 0]
        self.actor_observations = like(observations["actor"], steps + 1)
        self.critic_observations = like(observations["critic"], steps + 1)
        self.final_critic_observations = like(observations["critic"])  # valid where an episode ended
        self.means = column.new_zeros(steps, len(column), num_actions)
        self.actions = torch.zeros_like(self.means)
        self.log_probabilities = like(column)
        self.rewards = like(column)
        self.terminated = like(column.bool())
        self.truncated = like(column.bool())
        self.observe(observations)

    @property
    def latest(self) -> Observations:
        return {"actor": self.actor_observations[-1], "critic": self.critic_observations[-1]}

    def sources(self, outcome: Outcome | None) -> dict[str, torch.Tensor]:
        """For a kernel to copy: what goes into each tensor, with its shape and type. None is a rollout's start."""
        seen = outcome.observations if outcome else self.latest
        given = {"actor_observations": seen["actor"], "critic_observations": seen["critic"]}
        given |= zip(Outcome._fields[:4], outcome[:4], strict=True) if outcome else ()
        for name, tensor in given.items():
            home = getattr(self, name)
            if (tensor.shape, tensor.dtype, tensor.device) != (home.shape[1:], home.dtype, home.device):
                given[name] = torch.empty_like(home[0]).copy_(tensor)
        return given

    def store(self, step: int, outcome: Outcome) -> None:
        self.rewards[step], self.terminated[step], self.truncated[step] = outcome[:3]
        self.final_critic_observations[step] = outcome.final_critic_observations
        self.observe(outcome.observations, step + 1)

    def observe(self, observations: Observations, step: int = -1) -> None:
        self.actor_observations[step] = observations["actor"]
        self.critic_observations[step] = observations["critic"]


def estimate_advantages(
    rewards: torch.Tensor,
    values: torch.Tensor,
    next_values: torch.Tensor,
    terminated: torch.Tensor,
    truncated: torch.Tensor,
    gamma: float,
    gae_lambda: float,
) -> torch.Tensor:
    """Generalised advantage estimates (Schulman et al. 2016). Every argument is (steps, envs).

    A time-out ends the sum but keeps the value of the state that it cut short. A termination has no value after it.
    """
    result = rewards + gamma * next_values.masked_fill(terminated, 0) - values
    carry = gamma * gae_lambda * ~(terminated | truncated)
    for step in reversed(range(len(result) - 1)):
        result[step].addcmul_(carry[step], result[step + 1])
    return result
