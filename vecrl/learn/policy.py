"""The deterministic policy, from raw observations to actions."""

from collections.abc import Mapping

import torch
from torch import nn

from vecrl.errors import VecrlError
from vecrl.learn.networks import ActorCritic
from vecrl.learn.sac.networks import SoftNetworks

Networks = ActorCritic | SoftNetworks


class Policy(nn.Module):
    """Takes over the normaliser, GRU and actor of `networks`, and freezes them.

    Actions are clipped as the task would clip them. Call it once a step, since a call advances a GRU, and call `reset`
    with the environments whose episodes have ended.
    """

    def __init__(self, networks: Networks, clip_actions: float | None) -> None:
        super().__init__()
        self.normalizer, self.gru, self.actor = networks.actor_normalizer, networks.gru, networks.deterministic_actor()
        self.num_observations, self.num_actions = len(self.normalizer.mean), networks.num_actions
        self.memory_size, self.clip_actions = networks.memory_size, clip_actions
        self.memory: torch.Tensor | None = None  # (envs, memory_size), from the first call on
        self.requires_grad_(False).eval()

    def forward(self, observations: torch.Tensor | Mapping[str, torch.Tensor]) -> torch.Tensor:
        """Takes the groups that a task returns, or the actor's alone. The actions are on the same device."""
        seen = observations.get("actor") if isinstance(observations, Mapping) else observations
        if not isinstance(seen, torch.Tensor) or seen.shape[1:] != (self.num_observations,):
            given = f"shape {tuple(seen.shape)}" if isinstance(seen, torch.Tensor) else f"a {type(seen).__name__}"
            raise VecrlError(
                f"The policy takes a tensor of shape (envs, {self.num_observations}), or a dict with one under "
                f"'actor'. It was given {given}."
            )
        inputs = seen.to(self.normalizer.mean)
        if not self.gru:
            return self.act(inputs)[0].to(seen.device)
        memory = self._memory_for(inputs)
        actions, state = self.act(inputs, memory.to(inputs.device, copy=inputs.requires_grad))
        memory.copy_(state.detach())
        return actions.to(seen.device)

    def act(self, observations: torch.Tensor, memory: torch.Tensor | None = None) -> tuple[torch.Tensor, ...]:
        """The pure function, which is what an export holds. Returns the actions, and then a GRU's next state."""
        inputs, bound = self.normalizer(observations), self.clip_actions
        state = [self.gru(inputs, memory)] if self.gru else []
        actions = self.actor(torch.cat([inputs, *state], dim=1) if state else inputs)
        return actions if bound is None else actions.clamp(-bound, bound), *state

    def reset(self, mask: torch.Tensor | None = None) -> None:
        """Clears a GRU's state: in the environments of a bool mask, or else in all."""
        if mask is None or self.memory is None:
            self.memory = None
            return
        mask = torch.as_tensor(mask, device=self.memory.device)
        if mask.dtype != torch.bool or mask.shape != self.memory.shape[:1]:
            raise VecrlError(f"reset takes a bool mask of shape ({len(self.memory)},), such as terminated | truncated.")
        self.memory.masked_fill_(mask[:, None], 0)

    def _memory_for(self, inputs: torch.Tensor) -> torch.Tensor:
        if self.memory is None:
            with torch.inference_mode(False):
                self.memory = torch.zeros(len(inputs), self.memory_size, device=inputs.device)
        if len(self.memory) != len(inputs):
            raise VecrlError(
                f"The policy remembers {len(self.memory)} environments, and was given {len(inputs)}. "
                "Call policy.reset() first, or take another policy from the run."
            )
        return self.memory
