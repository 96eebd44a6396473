"""Proximal policy optimisation (Schulman et al. 2017). Nothing here waits for the device."""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

import torch

from vecrl.config.settings import TrainSettings
from vecrl.errors import VecrlError
from vecrl.learn.networks import ActorCritic
from vecrl.learn.rollout import Env, Observations, Rollout, advantages

MAX_RATE_CHANGE = 1.5
LEARNING_RATE_RANGE = (1e-5, 1e-2)
LOSS_NAMES = ("surrogate_loss", "value_loss", "kl")


class Batch(NamedTuple):
    """Samples along the first axis. Observations and returns are normalised."""

    actor_observations: torch.Tensor
    critic_observations: torch.Tensor
    actions: torch.Tensor
    means: torch.Tensor
    log_probabilities: torch.Tensor
    advantages: torch.Tensor
    returns: torch.Tensor


class PPO:
    """Learns on the device of `observations`, which are the environment's current ones."""

    def __init__(self, observations: Observations, num_actions: int, settings: TrainSettings, seed: int) -> None:
        (num_envs, actor_size), critic_size = observations["actor"].shape, observations["critic"].shape[1]
        if settings.minibatches > num_envs * settings.rollout_steps:
            raise VecrlError(
                f"train.minibatches is {settings.minibatches}, but an iteration has only "
                f"{num_envs * settings.rollout_steps} samples. Lower it, or raise num_envs or train.rollout_steps."
            )
        device = observations["actor"].device
        self.settings = settings
        self.observations = observations
        self.networks = ActorCritic(actor_size, critic_size, num_actions, settings, seed).to(device)
        self.rollout = Rollout(settings.rollout_steps, observations, num_actions)
        self.learning_rate = torch.tensor(settings.learning_rate, device=device)
        self._optimizer = torch.optim.Adam(self.networks.parameters(), self.learning_rate, fused=True)
        self._generator = torch.Generator(device)
        self._seed = seed

    @torch.no_grad()
    def collect(self, env: Env, iteration: int) -> None:
        # Seeding each iteration leaves no generator state to save, which would differ between devices.
        digest = hashlib.sha256(f"{self._seed} {iteration}".encode()).digest()
        self._generator.manual_seed(int.from_bytes(digest[:8], "little"))
        rollout = self.rollout
        rollout.actions.normal_(generator=self._generator).mul_(self.networks.log_std.exp())
        for step in range(self.settings.rollout_steps):
            rollout.actor_observations[step] = self.observations["actor"]
            rollout.critic_observations[step] = self.observations["critic"]
            rollout.means[step] = self.networks.act(self.observations["actor"])
            rollout.actions[step] += rollout.means[step]
            self.observations, reward, terminated, truncated, info = env.step(rollout.actions[step].clone())
            rollout.rewards[step], rollout.terminated[step], rollout.truncated[step] = reward, terminated, truncated
            ended = (terminated | truncated)[:, None]
            final = info["final_observations"]["critic"]
            torch.where(ended, final, self.observations["critic"], out=rollout.next_critic_observations[step])

    def update(self) -> dict[str, torch.Tensor]:
        """Learns from the last rollout. Returns the mean losses, the action noise and the learning rate."""
        settings, networks = self.settings, self.networks
        batch = self.prepare_batch()
        old_log_std = networks.log_std.detach().clone()
        totals = old_log_std.new_zeros(len(LOSS_NAMES))
        for _ in range(settings.epochs):
            order = torch.randperm(len(batch.actions), generator=self._generator, device=totals.device)
            for indices in order.tensor_split(settings.minibatches):
                losses = self.losses(Batch(*(part.index_select(0, indices) for part in batch)), old_log_std)
                surrogate_loss, value_loss, _ = losses
                entropy = networks.log_std.sum()  # up to a constant
                self._optimizer.zero_grad()
                (surrogate_loss + settings.value_weight * value_loss - settings.entropy_weight * entropy).backward()
                torch.nn.utils.clip_grad_norm_(networks.parameters(), settings.max_grad_norm, foreach=True)
                self._optimizer.step()
                totals += torch.stack(losses).detach()
        # Only now, so that the update saw observations exactly as the policy did when it acted.
        networks.actor_normalizer.update(self.rollout.actor_observations.flatten(0, 1))
        means = dict(zip(LOSS_NAMES, totals / (settings.epochs * settings.minibatches), strict=True))
        self._adapt_learning_rate(means["kl"])
        return means | {"action_noise": networks.log_std.detach().exp().mean(), "learning_rate": self.learning_rate}

    @torch.no_grad()
    def prepare_batch(self) -> Batch:
        rollout, networks = self.rollout, self.networks
        networks.critic_normalizer.update(rollout.critic_observations.flatten(0, 1))
        # A step at a time, so that the layers' outputs stay in the cache.
        values = torch.stack([networks.value(step) for step in rollout.critic_observations])
        next_values = torch.stack([networks.value(step) for step in rollout.next_critic_observations])
        discounts = self.settings.gamma, self.settings.gae_lambda
        gains = advantages(rollout.rewards, values, next_values, rollout.terminated, rollout.truncated, *discounts)
        returns = (gains + values).view(-1, 1)
        networks.value_normalizer.update(returns)
        return Batch(
            networks.actor_normalizer(rollout.actor_observations).flatten(0, 1),
            networks.critic_normalizer(rollout.critic_observations).flatten(0, 1),
            rollout.actions.flatten(0, 1),
            rollout.means.flatten(0, 1),
            _log_probability(rollout.actions, rollout.means, networks.log_std).flatten(),
            ((gains - gains.mean()) / (gains.std(correction=0) + 1e-8)).flatten(),
            networks.value_normalizer(returns),
        )

    def losses(self, batch: Batch, old_log_std: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Returns the surrogate loss, the value loss, and the KL divergence from the policy that acted."""
        networks, clip = self.networks, self.settings.clip_ratio
        means = networks.actor(batch.actor_observations)
        ratio = (_log_probability(batch.actions, means, networks.log_std) - batch.log_probabilities).exp()
        surrogate = torch.minimum(ratio * batch.advantages, ratio.clamp(1 - clip, 1 + clip) * batch.advantages)
        value_loss = torch.nn.functional.mse_loss(networks.critic(batch.critic_observations), batch.returns)
        with torch.no_grad():
            spread = (2 * old_log_std).exp() + (means - batch.means).square().mean(0)
            kl = (networks.log_std - old_log_std + spread / (2 * (2 * networks.log_std).exp()) - 0.5).sum()
        return -surrogate.mean(), value_loss, kl

    def state_dict(self) -> dict[str, torch.Tensor]:
        state = {f"networks/{name}": tensor for name, tensor in self.networks.state_dict().items()}
        for name, parameter in self.networks.named_parameters():
            state |= {f"adam/{name}/{key}": value for key, value in self._optimizer.state[parameter].items()}
        return state | {"learning_rate": self.learning_rate}

    def load_state_dict(self, state: Mapping[str, torch.Tensor]) -> None:
        self.networks.load_state_dict(section(state, "networks"))
        self.learning_rate.copy_(state["learning_rate"])
        for name, parameter in self.networks.named_parameters():
            saved = section(state, f"adam/{name}")
            shapes = {"step": (), "exp_avg": parameter.shape, "exp_avg_sq": parameter.shape}
            if {key: tensor.shape for key, tensor in saved.items()} != shapes:  # the fused kernel would not check
                raise KeyError(name)
            self._optimizer.state[parameter] = {key: saved[key].to(parameter, copy=True) for key in saved}

    def _adapt_learning_rate(self, kl: torch.Tensor) -> None:
        """Once per update. KL grows within one, so adapting per minibatch would stall all the later minibatches."""
        if self.settings.target_kl is not None:
            factor = (self.settings.target_kl / kl.clamp_min(1e-20)).sqrt()  # KL goes with the square of the step
            self.learning_rate.mul_(factor.clamp(1 / MAX_RATE_CHANGE, MAX_RATE_CHANGE))
            first = self.settings.learning_rate
            self.learning_rate.clamp_(min(first, LEARNING_RATE_RANGE[0]), max(first, LEARNING_RATE_RANGE[1]))


def section(state: Mapping[str, torch.Tensor], prefix: str) -> dict[str, torch.Tensor]:
    """The tensors named `prefix/...`, without the prefix."""
    return {name[len(prefix) + 1 :]: tensor for name, tensor in state.items() if name.startswith(f"{prefix}/")}


def _log_probability(actions: torch.Tensor, means: torch.Tensor, log_std: torch.Tensor) -> torch.Tensor:
    """Of a diagonal Gaussian, less the constant that cancels in a ratio."""
    return -0.5 * ((actions - means) * (-log_std).exp()).square().sum(-1) - log_std.sum()
