"""SAC as a `Learner`, with n-step returns, distributional critics and a tuned temperature."""

import copy
import math
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from vecrl.config.settings import TrainSettings
from vecrl.errors import VecrlError
from vecrl.learn import cpu
from vecrl.learn.backends import general_backend
from vecrl.learn.collectives import ALONE, Peers
from vecrl.learn.cpu.soft import CpuSoftLosses
from vecrl.learn.learner import Phase, Tensors, batch_size, seed_generators
from vecrl.learn.outliers import OBSERVATION_REACH, REWARD_REACH, Outliers
from vecrl.learn.policy import Policy
from vecrl.learn.rollout import Env, Observations
from vecrl.learn.sac.losses import Batch, Dials, SoftLosses
from vecrl.learn.sac.networks import SoftNetworks, hidden_weights
from vecrl.learn.sac.replay import Replay
from vecrl.learn.sac.value_range import ValueRange
from vecrl.learn.symmetry import Mirrors, Tying

TEMPERATURE_RATE = 0.01  # its logarithm's change in an update, for each unit by which the entropy is off
TEMPERATURE_RANGE = (1e-5, 1e2)
REFILL = 0.25  # of the buffer; learning from a few steps alone would spoil networks that are trained
UNCLIPPED_RANGE = 5.0  # of actions, in units of `initial_noise`, if nothing else bounds them


class SAC:
    """Learns on the device of `observations`, which are the environment's current ones.

    A row of the buffer is the actor's observation, the critic's, and the action.
    """

    has_own_actor = False

    def __init__(
        self,
        observations: Observations,
        num_actions: int,
        settings: TrainSettings,
        seed: int,
        clip_actions: float | None,
        peers: Peers = ALONE,
    ) -> None:
        (num_envs, actor_size), critic_size = observations["actor"].shape, observations["critic"].shape[1]
        _check(settings, clip_actions)
        device, steps, own = observations["actor"].device, settings.rollout_steps, settings.sac
        self.settings, self._seed, self._peers = settings, seed, peers
        bound = own.action_range or clip_actions or UNCLIPPED_RANGE * settings.initial_noise
        self.networks = networks = SoftNetworks(actor_size, critic_size, num_actions, settings, seed, bound).to(device)
        self._targets = copy.deepcopy(networks.critics).requires_grad_(False)
        self._backend = backend = general_backend(networks, settings, device)
        self._parts = {"actor": networks.actor, "critics": networks.critics}
        self._optimizers = {
            name: backend.optimizer(part, settings.learning_rate, hidden_weights(part) * (settings.optimizer == "muon"))
            for name, part in self._parts.items()
        }
        self._target_parameters, self._averages = map(_flattened, (self._targets, networks.averaged_actor))
        numbers = 0.0, own.initial_temperature, math.log(own.target_noise)
        self._dials = Dials(*(torch.tensor(number, device=device) for number in numbers))
        self._batch_size = batch_size(settings, num_envs)
        has_kernels = device.type == "cpu" and cpu.is_available()
        losses = CpuSoftLosses if has_kernels else SoftLosses
        self.losses = losses(networks, self._targets, self._dials, settings, self._batch_size)
        self.needs_torchs_threads = device.type == "cpu" and not has_kernels

        self._sizes = [actor_size, critic_size, num_actions]
        self._rows = torch.zeros(steps + 1, num_envs, sum(self._sizes), device=device)
        self._finals = torch.zeros_like(self._rows[1:])
        self._rewards = torch.zeros_like(self._rows[1:, :, 0])
        self._terminated, self._truncated = self._rewards.bool(), self._rewards.bool()
        self._last_noise = torch.zeros(num_envs, num_actions, device=device)
        self.replay = Replay(num_envs, own.buffer_steps, sum(self._sizes), device)
        self._refill = torch.zeros((), device=device)  # the steps that it would wait for, if it lost its buffer
        self._range = ValueRange(num_envs, settings.gamma, device)
        self._outliers = Outliers([OBSERVATION_REACH] * (actor_size + critic_size) + [REWARD_REACH], device)
        self.outliers = self._outliers.found
        self._tyings: dict[str, Tying] = {}
        self.noise, self.sampling = torch.Generator(device), torch.Generator(device)
        self.collecting = Phase(self.noise, [self._rows, self._rewards, self._terminated, self._truncated])
        self.updating = Phase(self.sampling, [each.parameters for each in self._optimizers.values()])
        self.observe(observations)

    def begin(self, iteration: int) -> None:
        seed_generators(self._seed, iteration, self.noise, self.sampling)

    @torch.no_grad()
    def collect(self, env: Env) -> None:
        networks = self.networks
        self._rows[0] = self._rows[-1]
        seen, _, actions = self._rows.split(self._sizes, dim=2)
        kept = self.settings.sac.noise_persistence
        draws = torch.randn(actions[1:].shape, generator=self.noise, device=actions.device).mul_((1 - kept**2) ** 0.5)
        for step in range(self.settings.rollout_steps):
            noise = torch.add(draws[step], self._last_noise, alpha=kept, out=self._last_noise)
            outputs = self.losses.actor_outputs(self._backend.normalize(networks.actor_normalizer, seen[step]))
            actions[step] = networks.sample(outputs, noise)[0]
            observations, reward, terminated, truncated, info = env.step(actions[step] * networks.unit)
            self._rewards[step], self._terminated[step], self._truncated[step] = reward, terminated, truncated
            self._put(observations, self._rows[step + 1])
            self._put(info["final_observations"], self._finals[step])

    @torch.no_grad()
    def update(self) -> Tensors:
        """Takes `epochs` times `minibatches` steps, on that many times the rollout's number of samples."""
        settings, dials = self.settings, self._dials
        self._remember()
        # A graph cannot branch, so until the buffer is ready the steps have no length.
        held = self._peers.average(self.replay.counts.min().float())
        self._refill.clamp_min_(held).clamp_max_(REFILL * settings.sac.buffer_steps)
        is_ready = held >= self._refill.clamp_min(settings.sac.warmup_steps)
        for optimizer in self._optimizers.values():
            optimizer.learning_rate.copy_(settings.learning_rate * is_ready)
        critic_losses, of_actor, tuning = list[torch.Tensor](), [], TEMPERATURE_RATE * is_ready
        for batch in self._batches():
            if len(critic_losses) % settings.sac.actor_interval == 0:
                of_actor.append(self._peers.average(self.losses.add_actor_gradients(batch)))
                self._step("actor")
                shortfall = (dials.target_entropy - of_actor[-1][1]).clamp_(-1, 1)
                dials.temperature.mul_(shortfall.mul_(tuning).exp_()).clamp_(*TEMPERATURE_RANGE)
            critic_losses.append(self.losses.add_critic_gradients(batch))
            self._step("critics")
            self._target_parameters.lerp_(self._optimizers["critics"].parameters, settings.sac.target_rate)
        for tying in self._tyings.values():
            tying.tie_weights()
        self._averages.lerp_(self._optimizers["actor"].parameters, is_ready / settings.sac.averaged_iterations)
        value, entropy = torch.stack(of_actor).mean(0)
        value = value * self._range.width()
        self._range.follow(self.losses.expected_places(batch), self._peers)
        return {
            "value_loss": self._peers.average(torch.stack(critic_losses).mean()),
            "mean_value": value,
            "temperature": dials.temperature,
            "action_noise": self.networks.unit * entropy.exp(),
            "learning_rate": self._optimizers["actor"].learning_rate,
        }

    def state_dict(self) -> Tensors:
        parts: dict[str, Any] = {"networks": self.networks, "targets": self._targets}
        parts |= {f"adam/{name}": optimizer for name, optimizer in self._optimizers.items()}
        state = {f"{part}/{name}": tensor for part, each in parts.items() for name, tensor in each.state_dict().items()}
        ranges = {
            "value_range": self._range.seen,
            "reward_range": self._range.rewards,
            "usual_ranges": self._outliers.ranges,
        }
        return state | ranges | {"temperature": self._dials.temperature, "refill": self._refill}

    @torch.no_grad()
    def load_state_dict(self, state: Mapping[str, torch.Tensor]) -> None:
        for name, tensor in self.state_dict().items():
            if state[name].shape != tensor.shape:
                raise KeyError(name)
            tensor.copy_(state[name])

    def adapt_to_settings(self, before: TrainSettings, new_learning_rate: bool) -> None:
        if before.sac.initial_temperature != self.settings.sac.initial_temperature:
            self._dials.temperature.fill_(self.settings.sac.initial_temperature)

    def reclaim_parameters(self) -> None:
        """No task's code holds them."""

    def observe(self, observations: Observations, restarted: torch.Tensor | None = None) -> None:
        self._put(observations, self._rows[-1])
        if restarted is not None:
            self.replay.cut(restarted.to(self._rows.device))

    def episode_state(self) -> Tensors:
        return {"running_returns": self._range.running, "last_noise": self._last_noise}

    def bulk(self) -> Tensors:
        return self.replay.tensors()

    def idle_iterations(self) -> int:
        own = self.settings.sac
        lacking = max(min(float(self._refill), REFILL * own.buffer_steps), own.warmup_steps) - self.replay.counts.min()
        return max(math.ceil(float(lacking) / self.settings.rollout_steps) - 1, 0)

    def forget_rewards(self) -> None:
        """The critics give shares of the range, so they follow rewards of any new size once that is found afresh."""
        self._range.seen.zero_(), self._range.rewards.zero_()
        self._outliers.ranges[:, -1] = torch.finfo().min

    def policy(self, clip_actions: float | None) -> Policy:
        return Policy(copy.deepcopy(self.networks), clip_actions)

    def tie(self, mirrors: Mirrors | None) -> None:
        self._tyings = {}
        for name, part in self._parts.items() if mirrors else ():
            assert mirrors
            self._tyings[name] = Tying(self.networks, self._optimizers[name].parameters, mirrors, part)
            self._tyings[name].tie_new_networks()
            self._target_parameters.copy_(self._optimizers["critics"].parameters)
            self._averages.copy_(self._optimizers["actor"].parameters)

    def breaks_ties(self) -> bool:
        return not all(tying.holds() for tying in self._tyings.values())

    def _put(self, observations: Observations, rows: torch.Tensor) -> None:
        for group, columns in zip(("actor", "critic"), rows.split(self._sizes, dim=1), strict=False):
            columns.copy_(observations[group])

    def _remember(self) -> None:
        """The latest observations are examined with the next rollout, which begins with them."""
        networks, rows, width = self.networks, self._rows.clone(), sum(self._sizes[:2])
        tables = [rows[:-1, :, :width].flatten(0, 1), self._rewards.view(-1, 1)]
        self._outliers.examine(tables, self._peers, self._backend.peaks)
        bounds, of_rewards = self._outliers.bounds.split([width, 1], dim=1)
        for each in (rows, self._finals):
            each[:, :, :width].clamp_(*bounds)
        self._rewards.clamp_(*of_rewards)
        seen = rows[:-1].flatten(0, 1).split(self._sizes, dim=1)
        for normalizer, table in zip((networks.actor_normalizer, networks.critic_normalizer), seen, strict=False):
            normalizer.update(table, self._peers, self._backend.moments)
            if self._tyings:
                self._tyings["actor"].tie_normalizer(normalizer)
        self._range.add(self._rewards, self._terminated, self._peers)
        self._dials.lowest.copy_(self._range.lowest())
        self.replay.add(rows, self._finals, self._rewards, self._terminated, self._truncated)

    def _batches(self) -> Iterator[Batch]:
        """All are drawn together, which takes far fewer calls. Their rows are large, so an epoch reads its own."""
        settings, count = self.settings, self._batch_size * self.settings.minibatches
        drawn = self.replay.sample(count * settings.epochs, settings.sac.return_steps, settings.gamma, self.sampling)
        drawn.rewards.div_(self._range.width())
        for first, last, rewards, discounts in zip(*(each.split(count) for each in drawn), strict=True):
            actions, seen, judged, *following = self.losses.gather(self.replay.rows, first, last)
            noises = torch.randn(2, *actions.shape, generator=self.sampling, device=actions.device)
            whole = seen, judged, actions, rewards, discounts, *following, *noises
            yield from map(Batch, *(each.split(self._batch_size) for each in whole))

    def _step(self, part: str) -> None:
        optimizer = self._optimizers[part]
        self._peers.average(optimizer.gradient)
        if self._tyings:  # as if the batch held each sample's mirror image too
            self._backend.project(self._tyings[part].mirror, optimizer.gradient)
        optimizer.step(self.settings.max_grad_norm)


def _flattened(module: torch.nn.Module) -> torch.Tensor:
    """Its parameters become views of the result."""
    flat = torch.nn.utils.parameters_to_vector(module.parameters())
    torch.nn.utils.vector_to_parameters(flat, module.parameters())
    return flat


def _check(settings: TrainSettings, clip_actions: float | None) -> None:
    own, least = settings.sac, 2 * settings.rollout_steps + settings.sac.return_steps + 2
    if own.buffer_steps < least:
        raise VecrlError(
            f"train.sac.buffer_steps is {own.buffer_steps}. To hold a rollout, it must be at least {least}."
        )
    if settings.gamma == 1:
        raise VecrlError("train.gamma is 1, so values have no bound for SAC's critics to span. Use 0.999 or less.")
    if own.action_range and clip_actions and own.action_range > clip_actions:
        raise VecrlError(
            f"train.sac.action_range is {own.action_range:g}, and the task clips actions at {clip_actions:g}. Lower it."
        )
