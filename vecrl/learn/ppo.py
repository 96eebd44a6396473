"""Proximal policy optimisation (Schulman et al. 2017), as a `Learner`. Distillation differs only in its loss."""

import copy
import logging
from collections.abc import Mapping, Sequence

import torch

from vecrl.compute.reads import read_on_cpu, reads_are_free
from vecrl.config.settings import TrainSettings
from vecrl.errors import VecrlError
from vecrl.learn.backends import backend_for
from vecrl.learn.backprop import has_fast_bfloat16
from vecrl.learn.collectives import ALONE, Peers
from vecrl.learn.cpu import CpuObjective
from vecrl.learn.homes import Homes
from vecrl.learn.learner import Phase, batch_size, section, seed_generators
from vecrl.learn.memory import Memory
from vecrl.learn.networks import ActorCritic, Create
from vecrl.learn.normalizer import Normalizer
from vecrl.learn.objective import Batch
from vecrl.learn.outliers import OBSERVATION_REACH, REWARD_REACH, Outliers
from vecrl.learn.policy import Policy
from vecrl.learn.rollout import Env, Observations, Outcome, Rollout, estimate_advantages
from vecrl.learn.symmetry import Mirrors, Tying

logger = logging.getLogger(__name__)

MAX_RATE_CHANGE = 1.5
LEARNING_RATE_RANGE = (1e-5, 1e-2)


class PPO:
    """Learns on the device of `observations`, which are the environment's current ones."""

    def __init__(
        self,
        observations: Observations,
        num_actions: int,
        settings: TrainSettings,
        seed: int,
        peers: Peers = ALONE,
        create: Create = lambda *_: None,
    ) -> None:
        (num_envs, actor_size), critic_size = observations["actor"].shape, observations["critic"].shape[1]
        _check_minibatches(settings, num_envs)
        device, steps = observations["actor"].device, settings.rollout_steps
        self.settings = settings
        self.networks = networks = ActorCritic(actor_size, critic_size, num_actions, settings, seed, create).to(device)
        networks.log_std.requires_grad_(False)
        muon = networks.hidden_weights() if settings.optimizer == "muon" else []
        self._backend = backend = backend_for(networks, settings, device)
        self.optimizer = backend.optimizer(networks, settings.learning_rate, muon)
        self.rollout = Rollout(steps, observations, num_actions)
        self._outliers = Outliers([OBSERVATION_REACH] * (actor_size + critic_size) + [REWARD_REACH], device)
        self.outliers, self._bounds = self._outliers.found, self._outliers.bounds.split([actor_size, critic_size, 1], 1)
        self.memory = Memory(networks, steps, num_envs) if networks.gru else None
        self.teacher_actions = torch.zeros_like(self.rollout.actions) if settings.algorithm == "distill" else None
        self.noise, self.shuffling = torch.Generator(device), torch.Generator(device)
        self.objective = backend.objective(networks, settings, _most_rows(settings, num_envs))
        self._acting = backend.acting(networks, self.rollout, self.objective.means, self.memory)
        if settings.precision == "bfloat16" and not has_fast_bfloat16(device):
            logger.warning("train.precision is bfloat16, which %s only emulates. float32 is faster here.", device)
        self._seed, self._peers = seed, peers
        self.tying: Tying | None = None  # for `train.symmetry`
        self._homes = [Homes(getattr(networks, role)) for role in networks.own_roles]
        self.has_own_actor = "actor" in networks.own_roles
        self.needs_torchs_threads = device.type == "cpu" and backend.objective is not CpuObjective
        self.collecting = Phase(self.noise, list(vars(self.rollout).values()))
        self.updating = Phase(self.shuffling, [self.optimizer.parameters])

    def begin(self, iteration: int) -> None:
        seed_generators(self._seed, iteration, self.noise, self.shuffling)

    @torch.no_grad()
    def collect(self, env: Env) -> None:
        steps, outcome = self.settings.rollout_steps, None
        self.rollout.actions.normal_(generator=self.noise)
        for step in range(steps):
            observations, reward, terminated, truncated, info = env.step(self._acting.act(step, outcome))
            outcome = Outcome(reward, terminated, truncated, info["final_observations"]["critic"], observations)
            if self.teacher_actions is not None:
                self.teacher_actions[step] = info["teacher_actions"]
        assert outcome
        self._acting.finish(steps, outcome)

    @torch.no_grad()
    def update(self) -> dict[str, torch.Tensor]:
        """Learns from the last rollout. Returns the mean losses, the action noise and the learning rate."""
        settings, networks, optimizer = self.settings, self.networks, self.optimizer
        batch = self.prepare_batch()
        old_log_std = networks.log_std.clone()
        totals = old_log_std.new_zeros(len(self.objective.LOSS_NAMES))
        for _ in range(settings.epochs):
            for minibatch in self._minibatches():
                totals += self.objective.add_gradients(batch, minibatch, old_log_std)
                self._peers.average(optimizer.gradient)
                if self.tying:  # as if the minibatch held each sample's mirror image too
                    self._backend.project(self.tying.mirror, optimizer.gradient)
                optimizer.step(settings.max_grad_norm)
        if self.tying:
            self.tying.tie_weights()
        # Only now, so that the update saw observations exactly as the policy did when it acted.
        self._update_normalizer(networks.actor_normalizer, self.rollout.actor_observations[:-1])
        totals = self._peers.average(totals) / (settings.epochs * settings.minibatches)
        means = dict(zip(self.objective.LOSS_NAMES, totals, strict=True))
        self._adapt_learning_rate(means["kl"])
        return means | {"action_noise": networks.log_std.exp().mean(), "learning_rate": optimizer.learning_rate}

    def prepare_batch(self) -> Batch:
        rollout, networks, settings = self.rollout, self.networks, self.settings
        self._cut_outliers()
        self._update_normalizer(networks.critic_normalizer, rollout.critic_observations[:-1])
        actor_observations = self._backend.normalize(networks.actor_normalizer, rollout.actor_observations[:-1])
        critic_observations = self._for_critic(rollout.critic_observations)
        if self.memory:
            actor_observations = self.memory.for_training(actor_observations)
            critic_observations = torch.cat([critic_observations, self.memory.before], dim=2)
        values = self._values(critic_observations)
        next_values = self._with_time_outs(values[1:])
        ends = rollout.terminated, rollout.truncated
        advantages = estimate_advantages(
            rollout.rewards, values[:-1], next_values, *ends, settings.gamma, settings.gae_lambda
        )
        returns = (advantages + values[:-1]).view(-1, 1)
        networks.value_normalizer.update(returns, self._peers)
        advantages -= self._peers.average(advantages.mean())
        advantages /= self._peers.average(advantages.square().mean()).sqrt() + 1e-8
        return Batch(
            actor_observations.flatten(0, 1),
            critic_observations[:-1].flatten(0, 1),
            (rollout.actions if self.teacher_actions is None else self.teacher_actions).flatten(0, 1),
            rollout.means.flatten(0, 1),
            rollout.log_probabilities.flatten(),
            advantages.flatten(),
            networks.value_normalizer(returns),
        )

    def state_dict(self) -> dict[str, torch.Tensor]:
        state = {f"networks/{name}": tensor for name, tensor in self.networks.state_dict().items()}
        state |= {f"adam/{name}": tensor for name, tensor in self.optimizer.state_dict().items()}
        return state | {"learning_rate": self.optimizer.learning_rate, "usual_ranges": self._outliers.ranges}

    def load_state_dict(self, state: Mapping[str, torch.Tensor]) -> None:
        self.networks.load_state_dict(section(state, "networks"))
        self.optimizer.load_state_dict(section(state, "adam"))
        self.optimizer.learning_rate.copy_(state["learning_rate"])
        self._outliers.ranges.copy_(state.get("usual_ranges", self._outliers.ranges))  # older runs did not keep them

    def adapt_to_settings(self, before: TrainSettings, new_learning_rate: bool) -> None:
        if before.algorithm != self.settings.algorithm:
            # Another loss's moments would misjudge the first steps, and its rate would wreck the policy.
            for tensor in self.optimizer.state_dict().values():
                tensor.zero_()
            if self.settings.target_kl is not None:  # which soon raises it as far as is safe
                self.optimizer.learning_rate.fill_(LEARNING_RATE_RANGE[0])
        if new_learning_rate or before.learning_rate != self.settings.learning_rate:
            self.optimizer.learning_rate.fill_(self.settings.learning_rate)

    def reclaim_parameters(self) -> None:
        for homes in self._homes:
            homes.bring_back()

    def observe(self, observations: Observations, restarted: torch.Tensor | None = None) -> None:
        self.rollout.observe(observations)
        if self.memory and restarted is not None:
            self.memory.latest.masked_fill_(restarted[:, None].to(self.memory.latest.device), 0)

    def episode_state(self) -> dict[str, torch.Tensor]:
        return {"memory": self.memory.latest} if self.memory else {}

    def bulk(self) -> dict[str, torch.Tensor]:
        return {}

    def idle_iterations(self) -> int:
        return 0

    def forget_rewards(self) -> None:
        """Its values' normaliser follows new ones."""

    def policy(self, clip_actions: float | None) -> Policy:
        return Policy(copy.deepcopy(self.networks), clip_actions)

    def tie(self, mirrors: Mirrors | None) -> None:
        self.tying = Tying(self.networks, self.optimizer.parameters, mirrors) if mirrors else None
        if self.tying:
            self.tying.tie_new_networks()

    def breaks_ties(self) -> bool:
        return bool(self.tying and not self.tying.holds())

    def _cut_outliers(self) -> None:
        """The latest observations are left to the next rollout, which begins with them."""
        rollout = self.rollout
        steps = rollout.actor_observations[:-1], rollout.critic_observations[:-1], rollout.rewards[..., None]
        tables = [each.flatten(0, 1) for each in steps]
        self._outliers.examine(tables, self._peers, self._backend.peaks)
        if not reads_are_free(self.outliers.device) or read_on_cpu(self.outliers.any()):
            for table, bounds in zip(tables, self._bounds, strict=True):
                table.clamp_(*bounds)

    def _for_critic(self, observations: torch.Tensor) -> torch.Tensor:
        """The last observations of a rollout or an episode were not examined, so they need a clip of some kind."""
        normalizer = self.networks.critic_normalizer
        if normalizer.enabled:
            return self._backend.normalize(normalizer, observations)
        return observations.clamp(*self._bounds[1])

    def _update_normalizer(self, normalizer: Normalizer, observations: torch.Tensor) -> None:
        normalizer.update(observations.flatten(0, 1), self._peers, self._backend.moments)
        if self.tying:
            self.tying.tie_normalizer(normalizer)

    def _minibatches(self) -> Sequence[torch.Tensor]:
        if self.memory:
            return self.memory.minibatches(self.settings.minibatches, self.shuffling)
        order = torch.randperm(self.rollout.rewards.numel(), generator=self.shuffling, device=self.shuffling.device)
        return order.tensor_split(self.settings.minibatches)

    def _values(self, normalized: torch.Tensor) -> torch.Tensor:
        """(..., critic_size) to (...), in the units of the reward."""
        values = self.objective.values(normalized.flatten(0, -2))
        return self.networks.value_normalizer.restore(values).view(normalized.shape[:-1])

    def _with_time_outs(self, next_values: torch.Tensor) -> torch.Tensor:
        """What follows a time-out is the value of the episode's last observation, not of the next one's first."""
        truncated = self.rollout.truncated
        chosen = truncated if reads_are_free(truncated.device) else slice(None)
        final = self._for_critic(self.rollout.final_critic_observations[chosen])
        values = self._values(torch.cat([final, self.memory.after[chosen]], dim=-1) if self.memory else final)
        if chosen is truncated:
            return next_values.masked_scatter(truncated, values)
        return torch.where(truncated, values, next_values)

    def _adapt_learning_rate(self, kl: torch.Tensor) -> None:
        """Once per update. KL grows within one, so adapting per minibatch would stall all the later minibatches."""
        if self.settings.target_kl is not None and self.settings.algorithm == "ppo":
            factor = (self.settings.target_kl / kl.clamp_min(1e-20)).sqrt()  # KL goes with the square of the step
            rate, first = self.optimizer.learning_rate, self.settings.learning_rate
            rate.mul_(factor.clamp(1 / MAX_RATE_CHANGE, MAX_RATE_CHANGE))
            rate.clamp_(min(first, LEARNING_RATE_RANGE[0]), max(first, LEARNING_RATE_RANGE[1]))


def _check_minibatches(settings: TrainSettings, num_envs: int) -> None:
    batch_size(settings, num_envs)
    if settings.gru_size and settings.minibatches > num_envs:
        raise VecrlError(
            f"train.minibatches is {settings.minibatches}, but with a GRU each holds whole environments, "
            f"and there are {num_envs}. Lower it, or raise num_envs."
        )


def _most_rows(settings: TrainSettings, num_envs: int) -> int:
    """That a network takes at one time."""
    steps, count = settings.rollout_steps, settings.minibatches
    return max(-(-num_envs // count) * steps if settings.gru_size else -(-num_envs * steps // count), num_envs)
