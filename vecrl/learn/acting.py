"""The policy's part of a rollout: it acts, and stores what came of that. `cpu/` and `cuda/` do the same in kernels."""

from collections.abc import Callable

import torch

from vecrl.learn.memory import Memory
from vecrl.learn.networks import ActorCritic
from vecrl.learn.objective import log_probability
from vecrl.learn.rollout import Outcome, Rollout

Means = Callable[[torch.Tensor], torch.Tensor]


class Acting:
    """Before a rollout, its `actions` hold standard normal noise."""

    def __init__(self, networks: ActorCritic, rollout: Rollout, means: Means, memory: Memory | None) -> None:
        self._networks, self._rollout, self._means, self._memory = networks, rollout, means, memory

    def act(self, step: int, before: Outcome | None) -> torch.Tensor:
        """Stores the outcome of the step before, which the first has none of, and returns this step's actions."""
        rollout, networks, memory = self._rollout, self._networks, self._memory
        if before:
            self._store(step - 1, before)
        else:
            rollout.actions.mul_(networks.log_std.exp())
            rollout.observe(rollout.latest, step)
        seen = networks.actor_normalizer(rollout.actor_observations[step])
        rollout.means[step] = self._means(memory.advance(seen, step) if memory else seen)
        return rollout.actions[step].add_(rollout.means[step]).clone()

    def finish(self, steps: int, last: Outcome) -> None:
        rollout, log_std = self._rollout, self._networks.log_std
        self._store(steps - 1, last)
        squares = ((rollout.actions - rollout.means) / log_std.exp()).square_()
        rollout.log_probabilities.copy_(log_probability(squares, log_std))

    def _store(self, step: int, outcome: Outcome) -> None:
        self._rollout.store(step, outcome)
        if self._memory:
            self._memory.carry_over(outcome.terminated | outcome.truncated, step)
