"""The losses of `loss.py`, with their gradients derived by hand."""

from typing import NamedTuple

import torch

from vecrl.config.settings import TrainSettings
from vecrl.learn.autograd import Autograd, Unrolled
from vecrl.learn.backprop import Backprop
from vecrl.learn.networks import ActorCritic


class Batch(NamedTuple):
    """Samples along the first axis. Observations and returns are normalised."""

    actor_observations: torch.Tensor
    critic_observations: torch.Tensor
    actions: torch.Tensor
    means: torch.Tensor
    log_probabilities: torch.Tensor
    advantages: torch.Tensor
    returns: torch.Tensor


class Objective:
    """`ppo_loss`, for minibatches of at most `most_rows` samples. Observations and values are normalised."""

    LOSS_NAMES = ("surrogate_loss", "value_loss", "kl")

    def __init__(self, networks: ActorCritic, settings: TrainSettings, most_rows: int) -> None:
        self._log_std, self._settings = networks.log_std, settings
        self._actor, self._critic = (_passes(networks, role, settings, most_rows) for role in ("actor", "critic"))

    def means(self, observations: torch.Tensor) -> torch.Tensor:
        return self._actor.evaluate(observations)

    def values(self, observations: torch.Tensor) -> torch.Tensor:
        return self._critic.evaluate(observations)

    def add_gradients(self, batch: Batch, chosen: torch.Tensor, old_log_std: torch.Tensor) -> torch.Tensor:
        """Of the `chosen` samples' mean. Returns both losses, and the KL divergence from the policy that acted."""
        samples = Batch(*(part.index_select(0, chosen) for part in batch))
        means = self._actor.forward(samples.actor_observations)
        kl = kl_divergence(old_log_std, self._log_std, (means - samples.means).square_().mean(0))
        policy_loss, gradient = self._policy_loss(means, samples)
        self._actor.backward(gradient)

        errors = self._critic.forward(samples.critic_observations).sub_(samples.returns)
        value_loss = errors.square().mean()
        self._critic.backward(errors.mul_(2 * self._settings.value_weight / len(chosen)))
        return torch.stack([policy_loss, value_loss, kl])

    def _policy_loss(self, means: torch.Tensor, samples: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns the actor's loss and its gradient by the means, and adds its gradient by `log_std` to `grad`."""
        settings, log_std, inverse_std = self._settings, self._log_std, (-self._log_std).exp()
        z_scores = (samples.actions - means).mul_(inverse_std)
        squares = z_scores.square()
        ratio = (log_probability(squares, log_std) - samples.log_probabilities).exp_()
        unclipped = ratio * samples.advantages
        clipped = ratio.clamp_(1 - settings.clip_ratio, 1 + settings.clip_ratio).mul_(samples.advantages)
        surrogate_loss = -torch.minimum(unclipped, clipped).mean()
        # The loss's gradient by a sample's log probability, which is zero where the clip holds.
        by_log_probability = unclipped.masked_fill_(clipped < unclipped, 0).div_(-len(means))
        assert log_std.grad is not None
        log_std.grad += by_log_probability @ squares.sub_(1) - settings.entropy_weight
        return surrogate_loss, z_scores.mul_(torch.outer(by_log_probability, inverse_std))


class Imitation(Objective):
    """`imitation_loss`. The batch holds a teacher's actions in place of those that were taken.

    The critic learns as ever, so that PPO can take over later.
    """

    LOSS_NAMES = ("imitation_loss", "value_loss", "kl")

    def _policy_loss(self, means: torch.Tensor, samples: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        errors = means - samples.actions
        return errors.square().mean(), errors * (2 / errors.numel())


def _passes(networks: ActorCritic, role: str, settings: TrainSettings, most_rows: int) -> Backprop | Autograd:
    network, dtype = getattr(networks, role), getattr(torch, settings.precision)
    if role == "actor" and networks.gru:
        return Unrolled(network, dtype, networks.gru, settings.rollout_steps)
    if role in networks.own_roles:
        return Autograd(network, dtype)
    return Backprop(network.requires_grad_(False), most_rows, dtype)


def log_probability(squares: torch.Tensor, log_std: torch.Tensor) -> torch.Tensor:
    """Of a diagonal Gaussian, from the squared z-scores, without the constant that cancels in a ratio."""
    return squares @ torch.full_like(log_std, -0.5) - log_std.sum()


def kl_divergence(old_log_std: torch.Tensor, log_std: torch.Tensor, squared_change: torch.Tensor) -> torch.Tensor:
    """Between two such Gaussians, given the mean squared change of each action's mean."""
    mean_square_z = ((2 * old_log_std).exp() + squared_change) * (-2 * log_std).exp()
    return (log_std - old_log_std + 0.5 * (mean_square_z - 1)).sum()
