"""SAC's actor and its two critics."""

import copy
import math

import torch
from torch import nn

from vecrl.config.settings import TrainSettings
from vecrl.learn.networks import linear_layers, mlp
from vecrl.learn.normalizer import Normalizer

SAC_SHAPING = ("bins", "action_range")  # the settings of `train.sac` that are part of the networks
# The actor's spread is from exp(MOST - SPAN) to exp(MOST) times `initial_noise`, and is that for an output of zero.
MOST_LOG_STD, LOG_STD_SPAN = 1.0, 6.0
LOG_STD_SHIFT = math.log(LOG_STD_SPAN / MOST_LOG_STD - 1)
LEAST_SLOPE = 1e-6  # of tanh, under a logarithm


class SoftNetworks(nn.Module):
    """Within them, an action is in units of `initial_noise`, and is squashed into plus or minus `reach`.

    The actor gives a mean for each action, and then what sets each one's spread. A critic takes the actions and then
    the normalised observations, and gives logits over evenly spaced values. The actor's weights jitter from one
    update to the next, so the policy that is played has their running average.
    """

    unit: torch.Tensor
    reach: torch.Tensor
    gru, memory_size, own_roles = None, 0, ()

    def __init__(
        self,
        actor_size: int,
        critic_size: int,
        num_actions: int,
        settings: TrainSettings,
        seed: int,
        bound: float = 1.0,
    ) -> None:
        super().__init__()
        generator, self.num_actions = torch.Generator().manual_seed(seed), num_actions

        def network(*sizes: int) -> nn.Sequential:
            return mlp(sizes, settings.activation, 0.01, generator, normalizes=True)

        self.actor = network(actor_size, *settings.actor_layers, 2 * num_actions)
        self.averaged_actor = copy.deepcopy(self.actor).requires_grad_(False)
        sizes = num_actions + critic_size, *settings.critic_layers, settings.sac.bins
        self.critics = nn.ModuleList(network(*sizes) for _ in range(2))
        self.actor_normalizer = Normalizer(actor_size, settings.normalize_observations)
        self.critic_normalizer = Normalizer(critic_size, settings.normalize_observations)
        self.register_buffer("unit", torch.tensor(settings.initial_noise))
        self.register_buffer("reach", torch.tensor(bound / settings.initial_noise))

    def sample(self, outputs: torch.Tensor, noise: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns actions, and the mean over them of their entropy, from that of a normal of spread 1."""
        mean, spread = outputs.chunk(2, dim=1)
        log_std = MOST_LOG_STD - LOG_STD_SPAN * torch.sigmoid(-spread - LOG_STD_SHIFT)
        squashed = torch.tanh((mean + log_std.exp() * noise) / self.reach)
        return self.reach * squashed, (log_std + torch.log(1 + LEAST_SLOPE - squashed.square())).mean(1)

    def deterministic_actor(self) -> nn.Module:
        return nn.Sequential(self.averaged_actor, _Squash(self.num_actions, self.unit, self.reach))


class _Squash(nn.Module):
    unit: torch.Tensor
    reach: torch.Tensor

    def __init__(self, num_actions: int, unit: torch.Tensor, reach: torch.Tensor) -> None:
        super().__init__()
        self.num_actions = num_actions
        self.register_buffer("unit", unit)
        self.register_buffer("reach", reach)

    def forward(self, outputs: torch.Tensor) -> torch.Tensor:
        return self.unit * self.reach * torch.tanh(outputs[:, : self.num_actions] / self.reach)


def hidden_weights(part: nn.Module) -> list[list[str]]:
    """The names of all weights but the last layers', by depth, in the actor or in both critics."""
    names = {parameter: name for name, parameter in part.named_parameters()}
    networks = [each for each in part.modules() if isinstance(each, nn.Sequential)]
    depths = zip(*(linear_layers(network)[:-1] for network in networks), strict=True)
    return [[names[layer.weight] for layer in layers] for layers in depths]
