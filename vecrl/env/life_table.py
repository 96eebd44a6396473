"""The mean return and length of episodes, from the latest steps at each age (the Kaplan-Meier estimate).

A mean over the episodes that have ended lately is too low while a policy improves, since short ones end first, and it
stands still once none ends. Here an episode counts while it runs. Each age has a chance of ending and a mean reward,
and together these give the return of a whole episode.
"""

import math
from collections.abc import Mapping

import numpy as np
import torch

from vecrl.support.rotations import Array

OVERTIME = 8  # time-outs that an episode may outlast, in a task that winds `progress_buf` back
MOST_AGES = 2**16  # steps; episodes that outlast it have no mean
ENOUGH = 100  # steps at one age, for them to replace the ones before
NEGLIGIBLE = 0.02  # the share of all steps that may lie beyond what the table knows
# The history has a column for each age. A batch's rows are the steps, their rewards, and the episodes that they ended.
NEWER, OLDER, IDLE = slice(0, 3), slice(3, 6), 6  # two batches, and the steps since some episode was of that age


class LifeTable:
    """`add` runs on the device, and `estimate` on the host."""

    def __init__(self, num_envs: int, device: torch.device, episode_length: int) -> None:
        self._episode_length, self._most_ages = episode_length, min(OVERTIME * episode_length, MOST_AGES)
        self._ages = torch.zeros(num_envs, dtype=torch.int64, device=device)  # of the episodes under way
        # The first row counts every step, and the rest only those of whole episodes.
        self._weights = torch.ones(4, num_envs, dtype=torch.float64, device=device)
        self.totals = self._weights.new_zeros(4, self._most_ages + 1)  # the last column is for greater ages
        self.num_envs = self._weights.new_full((1,), num_envs)  # a tensor, for ranks to add up
        self._history = np.zeros((IDLE + 1, 0))

    def add(self, reward: torch.Tensor, ended: torch.Tensor) -> None:
        """The one sum over environments comes last, so that it does not split a compiled step's kernel."""
        samples = torch.stack([torch.ones_like(reward), torch.ones_like(reward), reward, ended.float()]) * self._weights
        ages = self._ages.clone()
        self._ages.add_(1).clamp_(max=self._most_ages)
        self.restart(ended)
        self.totals.scatter_add_(1, ages.expand(4, -1), samples)

    def restart(self, envs: torch.Tensor) -> None:
        self._ages.masked_fill_(envs, 0)
        self._weights.masked_fill_(envs, 1)

    def leave_out_staggered(self, progress: torch.Tensor) -> None:
        """An episode that began part of the way through will time out early."""
        self._weights[1:].masked_fill_(progress != self._ages, 0)

    def estimate(self, totals: Array) -> tuple[float, float]:
        """Takes `num_envs` and `totals`, joined. Gives NaN until it is known how long the longer episodes last."""
        num_envs, rows = totals[0], totals[1:].reshape(4, -1)
        steps, rewards, ends = self._remember(rows[1:, :-1], rows[0].sum() / num_envs, min(ENOUGH, num_envs / 4))
        known = int(np.append(steps, 0).argmin())
        alive = np.append(1, np.cumprod(1 - ends[:known] / steps[:known]))  # the share of episodes that reach each age
        length, reached = alive[:-1].sum(), min(known, np.count_nonzero(alive))
        unfinished, unexpected = alive[-1] * max(self._episode_length, known), rows[0, reached:].sum()
        if unfinished > NEGLIGIBLE * length or unexpected > NEGLIGIBLE * rows[0].sum():
            return math.nan, math.nan
        # Rounding hides the order in which a GPU added.
        return float(np.float32(alive[:-1] @ (rewards[:known] / steps[:known]))), float(np.float32(length))

    def state_dict(self) -> dict[str, torch.Tensor]:
        history = {"history": torch.tensor(self._history), "episode_length": torch.tensor(self._episode_length)}
        return {"lengths": self._ages, "is_whole": self._weights[1]} | history

    def load_history(self, state: Mapping[str, torch.Tensor]) -> None:
        """It holds for any number of environments, but not for another time-out."""
        history = state.get("history", torch.zeros(0))
        if history.shape[:-1] == (IDLE + 1,) and state.get("episode_length") == self._episode_length:
            self._history = history[:, : self._most_ages].double().numpy().copy()

    def load_episodes(self, state: Mapping[str, torch.Tensor], progress: torch.Tensor) -> None:
        self._ages.copy_(state["lengths"].view_as(progress)).clamp_(0, self._most_ages)
        self._weights[1:].copy_(state.get("is_whole", progress == self._ages))

    def _remember(self, latest: Array, steps: float, enough: float) -> Array:
        """Two batches for each age forget the past wholly, as a running mean would not."""
        ages = max(self._history.shape[1], np.flatnonzero(latest[0]).max(initial=0) + 1)
        history = self._history = np.pad(self._history, ((0, 0), (0, ages - self._history.shape[1])))
        history[IDLE] = np.where(latest[0, :ages] > 0, 0, history[IDLE] + steps)
        history[:IDLE, history[IDLE] > 2 * max(self._episode_length, ages)] = 0
        newer, older = history[NEWER], history[OLDER]
        newer += latest[:, :ages]
        full = newer[0] >= enough
        older[:, full], newer[:, full] = newer[:, full], 0
        return newer + older
