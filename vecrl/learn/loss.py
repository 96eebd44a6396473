"""The losses, as the papers write them, for autograd.

Training runs `objective.py` or `cpu/`, whose gradients are derived by hand. The tests hold both to these functions,
so change a loss here first. Policies are diagonal Gaussians over (samples, actions), and values are (samples, 1).
"""

from typing import NamedTuple

import torch
from torch.distributions import Normal

from vecrl.config.settings import TrainSettings
from vecrl.learn.objective import Batch


class Loss(NamedTuple):
    total: torch.Tensor  # what is minimised
    policy: torch.Tensor
    value: torch.Tensor


def ppo_loss(policy: Normal, old_policy: Normal, values: torch.Tensor, batch: Batch, settings: TrainSettings) -> Loss:
    """Equations 7 and 9 of Schulman et al. 2017, negated. `old_policy` is the one that took the batch's actions."""
    ratio = (policy.log_prob(batch.actions) - old_policy.log_prob(batch.actions)).sum(1).exp()
    clipped_ratio = ratio.clamp(1 - settings.clip_ratio, 1 + settings.clip_ratio)
    surrogate_loss = -torch.minimum(ratio * batch.advantages, clipped_ratio * batch.advantages).mean()
    value_loss = (values - batch.returns).square().mean()
    entropy = policy.entropy().sum(1).mean()
    total = surrogate_loss + settings.value_weight * value_loss - settings.entropy_weight * entropy
    return Loss(total, surrogate_loss, value_loss)


def imitation_loss(policy: Normal, values: torch.Tensor, batch: Batch, settings: TrainSettings) -> Loss:
    """Regression of the policy's mean on the batch's actions, which are a teacher's. The critic learns as in PPO."""
    action_loss = (policy.mean - batch.actions).square().mean()
    value_loss = (values - batch.returns).square().mean()
    return Loss(action_loss + settings.value_weight * value_loss, action_loss, value_loss)
