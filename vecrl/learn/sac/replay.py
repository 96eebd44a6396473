"""The replay buffer: a ring of rows for each environment, on the learner's device."""

from typing import NamedTuple

import torch

# What followed a row's observation. No action followed the last one of an episode that timed out, or the latest.
NO_ACTION, NEXT_ROW, TERMINATION = 0.0, 1.0, 2.0


class Transitions(NamedTuple):
    """The value of `first` is `rewards`, plus `discounts` times that of `last`. Both are indices of `Replay.rows`."""

    first: torch.Tensor
    last: torch.Tensor
    rewards: torch.Tensor
    discounts: torch.Tensor


class Replay:
    """A row's successor is the next one, so each observation is held once. A time-out takes one more row, for the
    episode's last observation, which is why each environment has a place of its own in its ring.
    """

    def __init__(self, num_envs: int, capacity: int, width: int, device: torch.device) -> None:
        self._capacity = capacity
        self.rows = torch.zeros(num_envs * capacity, width, device=device)
        self._marks = torch.zeros(num_envs * capacity, 2, device=device)  # a reward, and what followed
        self.counts = torch.zeros(num_envs, dtype=torch.int64, device=device)  # of rows before the latest
        self._envs = torch.arange(num_envs, device=device)

    def tensors(self) -> dict[str, torch.Tensor]:
        shape = len(self.counts), self._capacity, -1
        return {"rows": self.rows.view(shape), "marks": self._marks.view(shape), "counts": self.counts}

    def add(
        self,
        rows: torch.Tensor,
        finals: torch.Tensor,
        rewards: torch.Tensor,
        terminated: torch.Tensor,
        truncated: torch.Tensor,
    ) -> None:
        """Each is (steps, envs, ...). `rows` has one more step: the latest. `finals` count only at time-outs."""
        taken = 1 + (truncated & ~terminated).long()
        places = torch.cat([self.counts[None], self.counts + taken.cumsum(0)])
        marks = torch.stack([rewards, NEXT_ROW + terminated.float()], dim=2)
        following, own = self._index(self._envs, places[:-1] + 1).flatten(), self._index(self._envs, places).flatten()
        self.rows.index_copy_(0, following, finals.flatten(0, 1))  # most of which the next line replaces
        self.rows.index_copy_(0, own, rows.flatten(0, 1))
        self._marks.index_fill_(0, following, NO_ACTION)
        self._marks.index_copy_(0, own, torch.nn.functional.pad(marks, (0, 0, 0, 0, 0, 1)).flatten(0, 1))
        self.counts.copy_(places[-1])

    def cut(self, envs: torch.Tensor) -> None:
        """Ends the episodes of a mask where they are, as a time-out would."""
        self.counts += envs & (self._marks[self._index(self._envs, self.counts - 1), 1] == NEXT_ROW)

    def sample(self, count: int, steps: int, gamma: float, generator: torch.Generator) -> Transitions:
        """Each spans up to `steps`, and fewer at the end of an episode or of what is known."""
        device = self.counts.device
        envs = torch.randint(len(self.counts), (count,), generator=generator, device=device)
        ages = torch.randint(2**31, (count,), generator=generator, device=device)
        latest = self.counts[envs]
        places = latest - 1 - ages % latest.clamp(1, self._capacity - 2)
        places -= (self._marks[self._index(envs, places), 1] == NO_ACTION).long()
        offsets = torch.arange(steps, device=device)[:, None]
        rewards, followed = (
            self._marks.index_select(0, self._index(envs, places + offsets).flatten()).view(steps, -1, 2).unbind(2)
        )
        breaks = (followed != NEXT_ROW).float()
        is_counted = (breaks.cumsum(0) == breaks) & (followed != NO_ACTION)
        spans, has_ended = is_counted.sum(0), (is_counted & (followed == TERMINATION)).any(0)
        return Transitions(
            self._index(envs, places),
            self._index(envs, places + spans),
            (rewards * is_counted * gamma**offsets).sum(0),
            gamma**spans * ~has_ended,
        )

    def _index(self, envs: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
        return envs * self._capacity + places % self._capacity
