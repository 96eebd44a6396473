"""The actor and the critic."""

import itertools
import math
from collections.abc import Callable, Sequence

import torch
from torch import nn

from vecrl.config.settings import TrainSettings
from vecrl.learn.normalizer import Normalizer

# The settings without which saved networks cannot be read.
SHAPING = ("actor_layers", "critic_layers", "activation", "normalize_observations", "normalize_values")

_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "elu": lambda: nn.ELU(inplace=True),
    "relu": lambda: nn.ReLU(inplace=True),
    "silu": nn.SiLU,
    "tanh": nn.Tanh,
}


class ActorCritic(nn.Module):
    """A Gaussian policy whose spread does not depend on the state, and a separate value function.

    `actor` and `critic` take normalised observations, and `critic` gives a normalised value.
    """

    def __init__(self, actor_size: int, critic_size: int, num_actions: int, settings: TrainSettings, seed: int) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(seed)
        activation = settings.activation
        # A small last layer starts every action near zero.
        self.actor = _mlp((actor_size, *settings.actor_layers, num_actions), activation, 0.01, generator)
        self.critic = _mlp((critic_size, *settings.critic_layers, 1), activation, 1.0, generator)
        self.log_std = nn.Parameter(torch.full((num_actions,), math.log(settings.initial_noise)))
        self.actor_normalizer = Normalizer(actor_size, settings.normalize_observations)
        self.critic_normalizer = Normalizer(critic_size, settings.normalize_observations)
        self.value_normalizer = Normalizer(1, settings.normalize_values)

    def act(self, observations: torch.Tensor) -> torch.Tensor:
        """The deterministic policy: (envs, actor_size) to (envs, num_actions)."""
        actions: torch.Tensor = self.actor(self.actor_normalizer(observations))
        return actions

    def hidden_weights(self) -> list[list[str]]:
        """The names of all weights but the last layers', by depth."""
        actor, critic = (
            [f"{name}.{index}.weight" for index in range(0, len(network) - 1, 2)]
            for name, network in (("actor", self.actor), ("critic", self.critic))
        )
        return [actor[depth : depth + 1] + critic[depth : depth + 1] for depth in range(max(len(actor), len(critic)))]


def _mlp(sizes: Sequence[int], activation: str, last_gain: float, generator: torch.Generator) -> nn.Sequential:
    layers: list[nn.Module] = []
    for index, (inputs, outputs) in enumerate(itertools.pairwise(sizes), start=2):
        linear = nn.Linear(inputs, outputs)
        nn.init.orthogonal_(linear.weight, last_gain if index == len(sizes) else math.sqrt(2), generator)
        nn.init.zeros_(linear.bias)
        layers += [linear, _ACTIVATIONS[activation]()]
    return nn.Sequential(*layers[:-1])
