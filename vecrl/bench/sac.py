"""SAC's updates alone, beside those of Stable-Baselines3 with the same hidden layers and batch."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium
import numpy as np
import torch
from torch import nn

from vecrl.bench.figures import OURS, Figure, Request, in_turn, optional, per_second, ratio
from vecrl.bench.learner import ACTIONS, OBSERVATIONS, FreeEnv
from vecrl.compute.threads import torch_on_one_thread
from vecrl.config.algorithms import SAC_DEFAULTS
from vecrl.config.convert import convert
from vecrl.config.settings import SacSettings, TrainSettings
from vecrl.learn.sac.learner import SAC
from vecrl.training.graphs import WARM_UPS, Replayed, recorder_for

THEIRS = "Stable-Baselines3"
USUAL = replace(convert(TrainSettings, SAC_DEFAULTS["train"], "train"), algorithm="sac")
# As in the other library, the actor takes part in every update, and the optimiser is Adam.
ALIKE = replace(USUAL, optimizer="adam", sac=SacSettings(actor_interval=1))
WIDE = replace(ALIKE, actor_layers=(256, 256), critic_layers=(256, 256), minibatches=4, epochs=8)
SIZES = {"vecrl's sizes": ALIKE, "its sizes": WIDE}


def measure(request: Request) -> Iterator[Figure]:
    libraries = list(
        optional("stable_baselines3", f"{THEIRS} is not installed, so it is not compared", "stable-baselines3")
    )
    for num_envs in request.num_envs or [SAC_DEFAULTS["env"]["num_envs"]]:
        env = FreeEnv(num_envs, request.device)
        work = {f"{OURS}, with its defaults": (USUAL, _ours(env, USUAL))}
        for name, settings in SIZES.items():
            work[f"{OURS}, {name}"] = settings, _ours(env, settings)
            work |= {f"{THEIRS}, {name}": (settings, _theirs(each, env, settings)) for each in libraries}
        timers = {
            name: partial(per_second, settings.epochs * settings.minibatches, update, request.device)
            for name, (settings, update) in work.items()
        }
        speeds = in_turn(timers, request.repeats)
        yield from (Figure(name, "updates/s", each, num_envs) for name, each in speeds.items())
        for name in SIZES if libraries else ():
            yield ratio(
                f"{OURS} over {THEIRS}, {name}", speeds[f"{OURS}, {name}"], speeds[f"{THEIRS}, {name}"], num_envs
            )


def _ours(env: FreeEnv, settings: TrainSettings) -> Callable[[], object]:
    learner = SAC(env.observations, ACTIONS, settings, seed=0, clip_actions=1.0)
    update = Replayed("update", learner.update, recorder_for(env.reward.device), learner.updating, (learner,))
    for _ in range(WARM_UPS + 2):
        learner.collect(env)
        update()
    return update if learner.needs_torchs_threads else torch_on_one_thread()(update)


def _theirs(library: Any, env: FreeEnv, settings: TrainSettings) -> Callable[[], object]:
    """Its critics give one number where ours give one for each bin, which is less work."""
    spaces = gymnasium.Env[Any, Any]()
    spaces.observation_space, spaces.action_space = (gymnasium.spaces.Box(-1, 1, (n,)) for n in (OBSERVATIONS, ACTIONS))
    layers = {"pi": list(settings.actor_layers), "qf": list(settings.critic_layers)}
    options = {"net_arch": layers, "activation_fn": _NormalizedSilu}
    model = library.SAC("MlpPolicy", spaces, buffer_size=4096, policy_kwargs=options, device=env.reward.device)
    model.set_logger(library.common.logger.Logger(None, []))
    draws = np.random.default_rng(0)
    for _ in range(4096):
        seen, following = draws.normal(size=(2, 1, OBSERVATIONS))
        model.replay_buffer.add(seen, following, draws.uniform(-1, 1, (1, ACTIONS)), draws.normal(size=1), [0], [{}])
    batch = len(env.reward) * settings.rollout_steps // settings.minibatches
    return partial(model.train, settings.epochs * settings.minibatches, batch)


class _NormalizedSilu(nn.Module):
    def forward(self, sums: torch.Tensor) -> torch.Tensor:
        return nn.functional.silu(nn.functional.layer_norm(sums, sums.shape[-1:]))
