"""Proximal policy optimisation (Schulman et al. 2017).

`collect` and `update` never wait for a GPU and keep all their state in place, so each can be replayed as a graph.
"""

import hashlib
import logging
from collections.abc import Mapping

import torch

from vecrl.config.settings import TrainSettings
from vecrl.errors import VecrlError
from vecrl.learn import cpu
from vecrl.learn.backprop import has_fast_bfloat16
from vecrl.learn.networks import ActorCritic
from vecrl.learn.objective import Batch, Objective, log_probability
from vecrl.learn.optimizer import Optimizer
from vecrl.learn.peers import ALONE, Peers
from vecrl.learn.rollout import Env, Observations, Rollout, advantages
from vecrl.reads import reads_are_free

logger = logging.getLogger(__name__)

MAX_RATE_CHANGE = 1.5
LEARNING_RATE_RANGE = (1e-5, 1e-2)
LOSS_NAMES = ("surrogate_loss", "value_loss", "kl")


class PPO:
    """Learns on the device of `observations`, which are the environment's current ones."""

    def __init__(
        self, observations: Observations, num_actions: int, settings: TrainSettings, seed: int, peers: Peers = ALONE
    ) -> None:
        (num_envs, actor_size), critic_size = observations["actor"].shape, observations["critic"].shape[1]
        samples = num_envs * settings.rollout_steps
        if settings.minibatches > samples:
            raise VecrlError(
                f"train.minibatches is {settings.minibatches}, but an iteration has only "
                f"{samples} samples. Lower it, or raise num_envs or train.rollout_steps."
            )
        device = observations["actor"].device
        self.settings = settings
        self.networks = ActorCritic(actor_size, critic_size, num_actions, settings, seed).to(device)
        self.networks.requires_grad_(False)
        muon = self.networks.hidden_weights() if settings.optimizer == "muon" else []
        self.optimizer = Optimizer(self.networks, settings.learning_rate, muon)
        self.rollout = Rollout(settings.rollout_steps, observations, num_actions)
        self.noise, self.shuffling = torch.Generator(device), torch.Generator(device)
        has_kernel = device.type == "cpu" and settings.precision == "float32" and cpu.is_available()
        most_rows = max(-(-samples // settings.minibatches), num_envs)
        self.objective = (cpu.CpuObjective if has_kernel else Objective)(self.networks, settings, most_rows)
        if settings.precision == "bfloat16" and not has_fast_bfloat16(device):
            logger.warning("train.precision is bfloat16, which %s only emulates. float32 is faster here.", device)
        self._seed, self._peers = seed, peers

    def begin(self, iteration: int) -> None:
        """Seeding each iteration leaves no generator state to save, which would differ between devices."""
        digest = hashlib.sha256(f"{self._seed} {iteration}".encode()).digest()
        self.noise.manual_seed(int.from_bytes(digest[:8], "little"))
        self.shuffling.manual_seed(int.from_bytes(digest[8:16], "little"))

    @torch.no_grad()
    def collect(self, env: Env) -> None:
        rollout, networks = self.rollout, self.networks
        rollout.actions.normal_(generator=self.noise).mul_(networks.log_std.exp())
        rollout.observe(rollout.latest, step=0)
        for step in range(self.settings.rollout_steps):
            rollout.means[step] = self.objective.means(networks.actor_normalizer(rollout.actor_observations[step]))
            rollout.actions[step] += rollout.means[step]
            observations, reward, terminated, truncated, info = env.step(rollout.actions[step].clone())
            rollout.rewards[step], rollout.terminated[step], rollout.truncated[step] = reward, terminated, truncated
            rollout.final_critic_observations[step] = info["final_observations"]["critic"]
            rollout.observe(observations, step + 1)

    def update(self) -> dict[str, torch.Tensor]:
        """Learns from the last rollout. Returns the mean losses, the action noise and the learning rate."""
        settings, networks, optimizer = self.settings, self.networks, self.optimizer
        batch = self.prepare_batch()
        old_log_std = networks.log_std.clone()
        totals = old_log_std.new_zeros(len(LOSS_NAMES))
        for _ in range(settings.epochs):
            order = torch.randperm(len(batch.actions), generator=self.shuffling, device=totals.device)
            for minibatch in order.tensor_split(settings.minibatches):
                totals += self.objective.add_gradients(batch, minibatch, old_log_std)
                self._peers.average(optimizer.gradient)
                optimizer.step(settings.max_grad_norm)
        # Only now, so that the update saw observations exactly as the policy did when it acted.
        networks.actor_normalizer.update(self.rollout.actor_observations[:-1].flatten(0, 1), self._peers)
        totals = self._peers.average(totals) / (settings.epochs * settings.minibatches)
        means = dict(zip(LOSS_NAMES, totals, strict=True))
        self._adapt_learning_rate(means["kl"])
        return means | {"action_noise": networks.log_std.exp().mean(), "learning_rate": optimizer.learning_rate}

    def prepare_batch(self) -> Batch:
        rollout, networks, settings = self.rollout, self.networks, self.settings
        networks.critic_normalizer.update(rollout.critic_observations[:-1].flatten(0, 1), self._peers)
        critic_observations = networks.critic_normalizer(rollout.critic_observations)
        values = self._values(critic_observations)
        next_values = self._with_time_outs(values[1:])
        ends = rollout.terminated, rollout.truncated
        gains = advantages(rollout.rewards, values[:-1], next_values, *ends, settings.gamma, settings.gae_lambda)
        returns = (gains + values[:-1]).view(-1, 1)
        networks.value_normalizer.update(returns, self._peers)
        gains -= self._peers.average(gains.mean())
        gains /= self._peers.average(gains.square().mean()).sqrt() + 1e-8
        squares = ((rollout.actions - rollout.means) / networks.log_std.exp()).square_().flatten(0, 1)
        return Batch(
            networks.actor_normalizer(rollout.actor_observations[:-1]).flatten(0, 1),
            critic_observations[:-1].flatten(0, 1),
            rollout.actions.flatten(0, 1),
            rollout.means.flatten(0, 1),
            log_probability(squares, networks.log_std),
            gains.flatten(),
            networks.value_normalizer(returns),
        )

    def state_dict(self) -> dict[str, torch.Tensor]:
        """Live views."""
        state = {f"networks/{name}": tensor for name, tensor in self.networks.state_dict().items()}
        state |= {f"adam/{name}": tensor for name, tensor in self.optimizer.state_dict().items()}
        return state | {"learning_rate": self.optimizer.learning_rate}

    def load_state_dict(self, state: Mapping[str, torch.Tensor]) -> None:
        self.networks.load_state_dict(section(state, "networks"))
        self.optimizer.load_state_dict(section(state, "adam"))
        self.optimizer.learning_rate.copy_(state["learning_rate"])

    def _values(self, normalized: torch.Tensor) -> torch.Tensor:
        """(..., critic_size) to (...), in the units of the reward."""
        values = self.objective.values(normalized.flatten(0, -2))
        return self.networks.value_normalizer.restore(values).view(normalized.shape[:-1])

    def _with_time_outs(self, next_values: torch.Tensor) -> torch.Tensor:
        """What follows a time-out is the value of the episode's last observation, not of the next one's first."""
        truncated, final = self.rollout.truncated, self.rollout.final_critic_observations
        if reads_are_free(final.device):
            values = self._values(self.networks.critic_normalizer(final[truncated]))
            return next_values.masked_scatter(truncated, values)
        return torch.where(truncated, self._values(self.networks.critic_normalizer(final)), next_values)

    def _adapt_learning_rate(self, kl: torch.Tensor) -> None:
        """Once per update. KL grows within one, so adapting per minibatch would stall all the later minibatches."""
        if self.settings.target_kl is not None:
            factor = (self.settings.target_kl / kl.clamp_min(1e-20)).sqrt()  # KL goes with the square of the step
            rate, first = self.optimizer.learning_rate, self.settings.learning_rate
            rate.mul_(factor.clamp(1 / MAX_RATE_CHANGE, MAX_RATE_CHANGE))
            rate.clamp_(min(first, LEARNING_RATE_RANGE[0]), max(first, LEARNING_RATE_RANGE[1]))


def section(state: Mapping[str, torch.Tensor], prefix: str) -> dict[str, torch.Tensor]:
    """The tensors named `prefix/...`, without the prefix."""
    return {name[len(prefix) + 1 :]: tensor for name, tensor in state.items() if name.startswith(f"{prefix}/")}
