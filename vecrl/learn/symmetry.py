"""Makes the actor equivariant and the critic invariant under a mirror, by tied weights (Ravanbakhsh et al. 2017).

Hidden units come in pairs that the mirror swaps. Each weight then has a partner, which it must equal up to a sign.
The networks stay ordinary ones, so no kernel and no export needs to know, and a sample costs no more.
"""

import math
from typing import Any, NamedTuple

import torch

from vecrl.learn.networks import ActorCritic, linear_layers
from vecrl.learn.normalizer import Normalizer
from vecrl.learn.policy import Networks

TOLERANCE = 1e-3  # of a tied network, as a share of its weights; a warm start's adjustments may round


class Mirror(NamedTuple):
    """A signed permutation that is its own inverse. Calling it mirrors the last axis."""

    partners: torch.Tensor  # int64
    signs: torch.Tensor

    def __call__(self, values: torch.Tensor) -> torch.Tensor:
        return values.index_select(-1, self.partners).mul_(self.signs)

    @classmethod
    def identity(cls, size: int) -> "Mirror":
        return cls(torch.arange(size), torch.ones(size))

    @classmethod
    def in_pairs(cls, size: int) -> "Mirror":
        """An odd one out is its own partner."""
        return cls((torch.arange(size) ^ 1).clamp_max(size - 1), torch.ones(size))

    @classmethod
    def joined(cls, *parts: "Mirror") -> "Mirror":
        partners, start = [], 0
        for part in parts:
            partners.append(part.partners + start)
            start += len(part.partners)
        return cls(torch.cat(partners), torch.cat([part.signs for part in parts]))

    def unsigned(self) -> "Mirror":
        return Mirror(self.partners, self.signs.abs())

    def to(self, device: torch.device) -> "Mirror":
        return Mirror(self.partners.to(device), self.signs.to(device))

    def project(self, values: torch.Tensor) -> None:
        """In place, onto the nearest values that it leaves as they are. Partners get the same bits."""
        values.add_(self(values)).mul_(0.5)


class Mirrors(NamedTuple):
    """Of the actor's observations, of the critic's, and of the actions. They are on the host."""

    actor: Mirror
    critic: Mirror
    actions: Mirror


class Tying:
    """`parameters` is the flat tensor of which those of `networks` are views, or those of one `part` of them."""

    def __init__(
        self, networks: Networks, parameters: torch.Tensor, mirrors: Mirrors, part: torch.nn.Module | None = None
    ) -> None:
        by_parameter, device = _mirrors_of_parameters(networks, mirrors), parameters.device
        self.mirror = Mirror.joined(*(by_parameter[each] for each in (part or networks).parameters())).to(device)
        self._networks, self._parameters = networks, parameters
        self._normalizers = {
            networks.actor_normalizer: mirrors.actor.to(device),
            networks.critic_normalizer: mirrors.critic.to(device),
        }

    def tie_new_networks(self) -> None:
        """Averaging two random weights would shrink them."""
        has_partner = self.mirror.partners != torch.arange(len(self._parameters), device=self._parameters.device)
        kept = [(each, each.clone()) for each in self._networks.parameters(recurse=False)]  # which are no weights
        self.tie_weights()
        self._parameters.mul_(torch.where(has_partner, math.sqrt(2), 1.0))
        for parameter, value in kept:
            parameter.copy_(value)

    def holds(self) -> bool:
        """Whether networks that were learned earlier are tied already."""
        return bool((self.mirror(self._parameters) - self._parameters).norm() <= TOLERANCE * self._parameters.norm())

    def tie_weights(self) -> None:
        """Muon's sums round differently for two partners."""
        self.mirror.project(self._parameters)

    def tie_normalizer(self, normalizer: Normalizer) -> None:
        """It gets the moments of its samples together with their mirror images."""
        if normalizer.enabled:
            mirror, mean, variance = self._normalizers[normalizer], normalizer.mean, normalizer.variance
            image = mirror(mean)
            variance.add_(variance.index_select(0, mirror.partners))
            variance.addcmul_(gap := mean - image, gap, value=0.5).mul_(0.5)
            mean.add_(image).mul_(0.5)


def _mirrors_of_parameters(networks: Networks, mirrors: Mirrors) -> dict[torch.Tensor, Mirror]:
    memory, spreads = Mirror.in_pairs(networks.memory_size), mirrors.actions.unsigned()
    found: dict[torch.Tensor, Mirror] = {}

    def add(network: Any, inputs: Mirror, last: Mirror | None = None) -> None:
        """With no `last`, the mirror leaves its outputs as they are."""
        *hidden, final = linear_layers(network)
        sizes = [Mirror.in_pairs(layer.out_features) for layer in hidden] + [
            last or Mirror.identity(final.out_features)
        ]
        for layer, outputs in zip([*hidden, final], sizes, strict=True):
            found.update({layer.weight: _of_matrix(outputs, inputs), layer.bias: outputs})
            inputs = outputs

    if not isinstance(networks, ActorCritic):
        add(networks.actor, mirrors.actor, Mirror.joined(mirrors.actions, spreads))
        for critic in networks.critics:
            add(critic, Mirror.joined(mirrors.actions, mirrors.critic))
        return found
    add(networks.actor, Mirror.joined(mirrors.actor, memory), mirrors.actions)
    add(networks.critic, Mirror.joined(mirrors.critic, memory))
    if gru := networks.gru:
        gates = Mirror.joined(memory, memory, memory)
        found |= {gru.weight_ih: _of_matrix(gates, mirrors.actor), gru.bias_ih: gates}
        found |= {gru.weight_hh: _of_matrix(gates, memory), gru.bias_hh: gates}
    return found | {networks.log_std: spreads}


def _of_matrix(rows: Mirror, columns: Mirror) -> Mirror:
    partners = rows.partners[:, None] * len(columns.partners) + columns.partners
    return Mirror(partners.flatten(), torch.outer(rows.signs, columns.signs).flatten())
