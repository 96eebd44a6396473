"""The actor and the critic."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn

from vecrl.config.settings import TrainSettings
from vecrl.errors import VecrlError
from vecrl.learn.normalizer import Normalizer

# The settings without which saved networks cannot be read.
SHAPING = ("actor_layers", "critic_layers", "activation", "gru_size", "normalize_observations", "normalize_values")

_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "elu": lambda: nn.ELU(inplace=True),
    "relu": lambda: nn.ReLU(inplace=True),
    "silu": nn.SiLU,
    "tanh": nn.Tanh,
}

ACTIVATION_TYPES: list[type] = [nn.ELU, nn.ReLU, nn.SiLU, nn.Tanh]  # kernels know them by their places here

Create = Callable[[str, int, int], nn.Module | None]  # (role, inputs, outputs); None asks for the usual one


class ActorCritic(nn.Module):
    """A Gaussian policy whose spread does not depend on the state, and a separate value function.

    `actor` and `critic` take normalised observations, and `critic` gives a normalised value. With a GRU, the actor
    also takes its state after this observation. The critic takes the state before, as one more input.
    """

    def __init__(
        self,
        actor_size: int,
        critic_size: int,
        num_actions: int,
        settings: TrainSettings,
        seed: int,
        create: Create = lambda *_: None,
    ) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(seed)
        self.memory_size = memory = settings.gru_size or 0
        self.num_actions = num_actions
        self.own_roles: list[str] = []  # those whose network is a task's own

        def network(role: str, inputs: int, layers: Sequence[int], outputs: int, last_gain: float) -> Any:
            if (own := _own_network(create, role, inputs, outputs, seed)) is None:
                return mlp((inputs, *layers, outputs), settings.activation, last_gain, generator)
            self.own_roles.append(role)
            return own

        # A small last layer starts every action near zero.
        self.actor = network("actor", actor_size + memory, settings.actor_layers, num_actions, 0.01)
        self.critic = network("critic", critic_size + memory, settings.critic_layers, 1, 1.0)
        self.gru = _gru(actor_size, memory, generator) if memory else None
        self.log_std = nn.Parameter(torch.full((num_actions,), math.log(settings.initial_noise)))
        self.actor_normalizer = Normalizer(actor_size, settings.normalize_observations)
        self.critic_normalizer = Normalizer(critic_size, settings.normalize_observations)
        self.value_normalizer = Normalizer(1, settings.normalize_values)

    def deterministic_actor(self) -> nn.Module:
        return self.actor

    def hidden_weights(self) -> list[list[str]]:
        """The names of all weights but the last layers', by depth. A task's own networks have none."""
        actor, critic = (
            [f"{name}.{index}.weight" for index in range(0, 0 if name in self.own_roles else len(network) - 1, 2)]
            for name, network in (("actor", self.actor), ("critic", self.critic))
        )
        return [actor[depth : depth + 1] + critic[depth : depth + 1] for depth in range(max(len(actor), len(critic)))]


def linear_layers(network: nn.Sequential) -> list[nn.Linear]:
    return [layer for layer in network if isinstance(layer, nn.Linear)]


def activation_number(network: nn.Sequential) -> int:
    return ACTIVATION_TYPES.index(type(network[-2])) if len(network) > 1 else 0


def mlp(
    sizes: Sequence[int], activation: str, last_gain: float, generator: torch.Generator, normalizes: bool = False
) -> nn.Sequential:
    """If it `normalizes`, each hidden layer's sums are brought to a mean of 0 and a variance of 1."""
    layers: list[nn.Module] = []
    for index, (inputs, outputs) in enumerate(itertools.pairwise(sizes), start=2):
        with torch.random.fork_rng(devices=[]):  # its own first values would use up the caller's random numbers
            linear = nn.Linear(inputs, outputs)
        nn.init.orthogonal_(linear.weight, last_gain if index == len(sizes) else math.sqrt(2), generator)
        nn.init.zeros_(linear.bias)
        layers += [linear, *[nn.LayerNorm(outputs, elementwise_affine=False)] * normalizes, _ACTIVATIONS[activation]()]
    return nn.Sequential(*layers[: -1 - normalizes])


def _gru(inputs: int, size: int, generator: torch.Generator) -> nn.GRUCell:
    with torch.random.fork_rng(devices=[]):
        gru = nn.GRUCell(inputs, size)
    for weight in (*gru.weight_ih.split(size), *gru.weight_hh.split(size)):
        nn.init.orthogonal_(weight.detach(), generator=generator)
    nn.init.zeros_(gru.bias_ih)
    nn.init.zeros_(gru.bias_hh)
    return gru


def _own_network(create: Create, role: str, inputs: int, outputs: int, seed: int) -> nn.Module | None:
    """It stays in evaluation mode, since PPO compares its outputs on the same samples at two times."""
    what = f"create_learner_network('{role}', ...)"
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed ^ (role == "critic"))
        network = create(role, inputs, outputs)
        if network is None:
            return None
        if not isinstance(network, nn.Module):
            raise VecrlError(f"{what} returned {network!r}. Return a torch.nn.Module, or None for the usual network.")
        for name, tensor in network.cpu().eval().state_dict().items():
            if not nn.parameter.is_lazy(tensor) and not _can_be_saved(tensor):
                raise VecrlError(
                    f"{what}: checkpoints hold finite float32 and int64 tensors, and '{name}' is neither. "
                    "Convert it, or register it as a buffer with persistent=False."
                )
        for module in network.modules():
            if isinstance(module, nn.RNNBase):  # cuDNN gives it gradients only in training mode
                module.train().dropout = 0.0
        result = network(torch.zeros(2, inputs))  # which also gives lazy layers their sizes
    if not torch.is_tensor(result) or result.shape != (2, outputs) or not result.requires_grad:
        raise VecrlError(
            f"{what}: the module must turn (samples, {inputs}) into one tensor of (samples, {outputs}), "
            "through parameters that can learn."
        )
    return network


def _can_be_saved(tensor: Any) -> bool:
    return torch.is_tensor(tensor) and tensor.dtype in (torch.float32, torch.int64) and bool(tensor.isfinite().all())
