"""SAC's losses, in plain autograd. A GPU replays them as a graph, and `cpu/soft.h` is tested against them.

Values are in units of the width of the critics' range, so that nothing depends on the scale of the rewards.
"""

from typing import NamedTuple

import torch
from torch import nn

from vecrl.config.settings import TrainSettings
from vecrl.learn.sac.networks import SoftNetworks


class Batch(NamedTuple):
    """Observations are normalised. Each noise is standard normal, with a number for each action."""

    actor_observations: torch.Tensor
    critic_observations: torch.Tensor
    actions: torch.Tensor
    rewards: torch.Tensor
    discounts: torch.Tensor
    next_actor_observations: torch.Tensor
    next_critic_observations: torch.Tensor
    noise: torch.Tensor
    next_noise: torch.Tensor


class Dials(NamedTuple):
    """Live numbers."""

    lowest: torch.Tensor  # the value of the first bin; the last one's is greater by 1
    temperature: torch.Tensor  # what a unit of entropy is worth, as a share of the range for each step of the horizon
    target_entropy: torch.Tensor


class SoftLosses:
    def __init__(
        self, networks: SoftNetworks, targets: nn.ModuleList, dials: Dials, settings: TrainSettings, rows: int
    ) -> None:
        self._networks, self._targets, self._dials, self._settings = networks, targets, dials, settings
        self._bins = torch.linspace(0, 1, settings.sac.bins, device=dials.lowest.device)

    def actor_outputs(self, observations: torch.Tensor) -> torch.Tensor:
        return self._networks.actor(observations)

    def gather(self, rows: torch.Tensor, first: torch.Tensor, last: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """From those rows of the buffer: the actions, and then the four tables of observations in `Batch`."""
        normalizers = self._networks.actor_normalizer, self._networks.critic_normalizer
        sizes = [*(len(normalizer.mean) for normalizer in normalizers), self._networks.num_actions]
        now, later = (rows.index_select(0, indices).split(sizes, dim=1) for indices in (first, last))
        return now[2], *(normalizers[role](parts[role]) for parts in (now, later) for role in (0, 1))

    def add_critic_gradients(self, batch: Batch) -> torch.Tensor:
        """Returns the mean of the two cross-entropies."""
        networks, dials, count = self._networks, self._dials, len(self._bins)
        actions, entropy = networks.sample(networks.actor(batch.next_actor_observations), batch.next_noise)
        chances = self._cautious(self._targets, actions, batch.next_critic_observations)
        bonus = dials.temperature * (1 - self._settings.gamma) * (entropy - dials.target_entropy)
        values = batch.rewards[:, None] + batch.discounts[:, None] * (dials.lowest + self._bins + bonus[:, None])
        # Each value is shared between the two bins beside it (Bellemare et al. 2017). A scatter would be less work,
        # but a GPU adds its parts in any order, and a resumed run would not be exact.
        gaps = ((values - dials.lowest).clamp(0, 1)[:, :, None] - self._bins).abs_()
        wanted = (chances[:, None] @ gaps.mul_(1 - count).add_(1).clamp_min_(0))[:, 0]
        with torch.enable_grad():
            inputs = torch.cat([batch.actions, batch.critic_observations], dim=1)
            first, second = (critic(inputs).log_softmax(1) for critic in networks.critics)
            loss = -(wanted * (first + second)).sum(1).mean() / 2
            loss.backward()
        return loss.detach()

    def add_actor_gradients(self, batch: Batch) -> torch.Tensor:
        """Returns the mean value of its actions, and their mean entropy."""
        networks, dials = self._networks, self._dials
        with torch.enable_grad():
            actions, entropy = networks.sample(networks.actor(batch.actor_observations), batch.noise)
            value = dials.lowest + self._cautious(networks.critics, actions, batch.critic_observations) @ self._bins
            means = torch.stack([value.mean(), entropy.mean()])
            loss = -means[0] / (1 - self._settings.gamma) - dials.temperature * means[1]
            loss.backward(inputs=list(networks.actor.parameters()))
        return means.detach()

    def expected_places(self, batch: Batch) -> torch.Tensor:
        """(samples,): the values of the actions that were taken, from 0 at the first bin to 1 at the last."""
        return self._cautious(self._networks.critics, batch.actions, batch.critic_observations) @ self._bins

    def _cautious(self, critics: nn.ModuleList, actions: torch.Tensor, observations: torch.Tensor) -> torch.Tensor:
        """(samples, bins): both critics' chances, with more weight on the one that expects less."""
        inputs = torch.cat([actions, observations], dim=1)
        first, second = (critic(inputs).softmax(1) for critic in critics)
        lean = self._settings.sac.pessimism * ((second - first).detach() @ self._bins).sign()
        return torch.lerp(second, first, (1 + lean[:, None]) / 2)
