"""Sums up steps on the device, so that reading the results is one synchronisation."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from vecrl.compute.reads import largest_on_cpu, reads_are_free


@dataclass(frozen=True)
class Summary:
    """Means since the last summary. One with no samples is NaN."""

    episodes: int
    mean_return: float
    mean_length: float
    rewards: dict[str, float]  # each weighted term, per step
    terminations: dict[str, float]  # each cause's share of the episodes that ended
    metrics: dict[str, float]


class Statistics:
    def __init__(self, num_envs: int, device: torch.device) -> None:
        self.returns = torch.zeros(num_envs, device=device)  # of the episodes under way
        self.lengths = torch.zeros(num_envs, device=device)
        self._keys: list[tuple[str, str]] = []
        self._mask_rows: dict[int, torch.Tensor] = {}
        self._totals = torch.zeros(0)  # the sums, then the counts

    def add(
        self,
        reward: torch.Tensor,
        terminated: torch.Tensor,
        truncated: torch.Tensor,
        info: Mapping[str, Any],
        counted: torch.Tensor | None = None,
    ) -> None:
        """Takes what a step returned. `counted` is a mask of the environments to include."""
        ended = terminated | truncated
        self.returns += reward
        self.lengths += 1
        causes = {**info["terminations"], "time_out": truncated & ~terminated}
        samples: dict[tuple[str, str], Any] = {
            ("episode", "return"): (self.returns, ended),
            ("episode", "length"): (self.lengths, ended),
            **{("terminations", name): (cause, ended) for name, cause in causes.items()},
            **{("rewards", name): term for name, term in info["rewards"].items()},
            **{("metrics", name): metric for name, metric in info["metrics"].items()},
        }
        if not self._keys:
            self._keys = list(samples)
            self._totals = reward.new_zeros(2, len(samples), dtype=torch.float64)
            self._values, self._weights = reward.new_ones(2, len(samples), len(reward))
            self._rows = list(self._values)
        pairs = [sample if isinstance(sample, tuple) else (sample,) for sample in samples.values()]
        masks = {row: pair[1] for row, pair in enumerate(pairs) if pair[1:]}
        if masks.keys() != self._mask_rows.keys():  # a metric may have a mask on some steps only
            self._weights.fill_(1)
            self._mask_rows = {row: self._weights[row] for row in masks}
        torch._foreach_copy_(self._rows, [pair[0] for pair in pairs])
        torch._foreach_copy_(list(self._mask_rows.values()), list(masks.values()))
        self._totals += self._sums(info.get("faults"), counted)
        self.restart(ended)

    def restart(self, envs: torch.Tensor) -> None:
        self.returns.masked_fill_(envs, 0)
        self.lengths.masked_fill_(envs, 0)

    def summarize(self) -> Summary:
        """Returns the means, and starts the sums again."""
        return self.summary_of(self.take_totals())

    def take_totals(self) -> torch.Tensor:
        totals = self._totals.clone()
        self._totals.zero_()
        return totals

    def summary_of(self, totals: torch.Tensor) -> Summary:
        sums, counts = totals.tolist()
        means: dict[str, dict[str, float]] = {"episode": {}, "rewards": {}, "terminations": {}, "metrics": {}}
        for (kind, name), total, count in zip(self._keys, sums, counts, strict=True):
            means[kind][name] = total / count if count else math.nan
        episode = means.pop("episode")
        return Summary(int(counts[0]), episode["return"], episode["length"], **means)

    def _sums(self, faults: torch.Tensor | None, counted: torch.Tensor | None) -> torch.Tensor:
        values, weights = self._values, self._weights if counted is None else self._weights * counted
        if reads_are_free(values.device):  # the usual case, in which all is finite, in fewer passes
            sums = (values * weights).sum(1)
            if largest_on_cpu(sums) < math.inf:
                return torch.stack([sums, weights.sum(1)])
        masks = weights > 0
        if faults is not None:  # what spoiled a term has often spoiled a metric too
            masks &= ~faults | (values.abs() < math.inf)
        return torch.stack([torch.where(masks, values, 0).sum(1), masks.sum(1)])


class RecentEpisodes:
    """The mean return and length of the latest episodes. An iteration alone may end too few, or none."""

    ENOUGH = 100

    def __init__(self, batches: list[tuple[float, float, float]] | None = None) -> None:
        self.batches = batches or []  # (episodes, mean return, mean length), oldest first

    def add(self, summary: Summary) -> tuple[float, float]:
        if summary.episodes:
            self.batches.append((summary.episodes, summary.mean_return, summary.mean_length))
        while sum(batch[0] for batch in self.batches[1:]) >= self.ENOUGH:
            del self.batches[0]
        episodes = sum(batch[0] for batch in self.batches) or math.nan
        mean_return, mean_length = (sum(batch[0] * batch[i] for batch in self.batches) / episodes for i in (1, 2))
        return mean_return, mean_length
