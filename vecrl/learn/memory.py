"""A GRU's state through a rollout."""

import torch

from vecrl.learn.networks import ActorCritic


class Memory:
    """`before[step]` goes into a step, and `after[step]` comes out of it. A reset lies between the two."""

    def __init__(self, networks: ActorCritic, steps: int, num_envs: int) -> None:
        assert networks.gru is not None
        self._gru = networks.gru
        self.before = networks.log_std.new_zeros(steps + 1, num_envs, networks.memory_size)
        self.after = torch.zeros_like(self.before[1:])
        self._kept = torch.ones_like(self.before[:, :, :1])

    @property
    def latest(self) -> torch.Tensor:
        """(envs, size), live: where the next rollout starts."""
        return self.before[-1]

    def advance(self, normalized: torch.Tensor, step: int) -> torch.Tensor:
        """Returns the actor's inputs."""
        if step == 0:
            self.before[0] = self.latest
        self.after[step] = state = self._gru(normalized, self.before[step])
        return torch.cat([normalized, state], dim=1)

    def carry_over(self, ended: torch.Tensor, step: int) -> None:
        self._kept[step + 1] = ~ended[:, None]
        torch.mul(self.after[step], self._kept[step + 1], out=self.before[step + 1])

    def for_training(self, normalized: torch.Tensor) -> torch.Tensor:
        """To (steps, envs, observations) it adds the state before, and 0 where a reset has just cleared that."""
        return torch.cat([normalized, self.before[:-1], self._kept[:-1]], dim=2)

    def minibatches(self, count: int, generator: torch.Generator) -> list[torch.Tensor]:
        """The indices of whole environments' samples, step by step."""
        steps, envs, _ = self.after.shape
        order = torch.randperm(envs, generator=generator, device=self.after.device)
        starts = envs * torch.arange(steps, device=order.device)[:, None]
        return [(starts + chosen).flatten() for chosen in order.tensor_split(count)]
