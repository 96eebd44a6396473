"""Sums up steps on the device, so that reading the results is one synchronisation."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from vecrl.compute.reads import largest_on_cpu, reads_are_free
from vecrl.env.life_table import LifeTable


@dataclass(frozen=True)
class Summary:
    """Means since the last summary. One with no samples is NaN."""

    episodes: int
    mean_return: float
    mean_length: float
    mean_reward: float  # per step
    rewards: dict[str, float]  # each weighted term, per step
    terminations: dict[str, float]  # each cause's share of the episodes that ended
    metrics: dict[str, float]


class Statistics:
    """Give `episode_length` unless every step that counts is of an episode that ends before the summary."""

    def __init__(self, num_envs: int, device: torch.device, episode_length: int | None = None) -> None:
        self.life_table = LifeTable(num_envs, device, episode_length) if episode_length else None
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
        causes = {**info["terminations"], "time_out": truncated & ~terminated}
        samples: dict[tuple[str, str], Any] = {
            ("step", "reward"): reward,
            ("step", "ended"): ended,
            **{("terminations", name): (cause, ended) for name, cause in causes.items()},
            **{("rewards", name): term for name, term in info["rewards"].items()},
            **{("metrics", name): metric for name, metric in info["metrics"].items()},
        }
        if not self._keys:
            self._keys = list(samples)
            self._totals = reward.new_zeros(2, len(samples), dtype=torch.float64)
            self._padded = reward.new_ones(len(samples) + 2, len(reward))
            self._values, self._weights = self._padded[2:], reward.new_ones(len(samples), len(reward))
            self._rows = list(self._values)
        pairs = [sample if isinstance(sample, tuple) else (sample,) for sample in samples.values()]
        masks = {row: pair[1] for row, pair in enumerate(pairs) if pair[1:]}
        if masks.keys() != self._mask_rows.keys():  # a metric may have a mask on some steps only
            self._weights.fill_(1)
            self._mask_rows = {row: self._weights[row] for row in masks}
        torch._foreach_copy_(self._rows, [pair[0] for pair in pairs])
        torch._foreach_copy_(list(self._mask_rows.values()), list(masks.values()))
        self._totals += self._sums(info.get("faults"), counted)
        if self.life_table:
            self.life_table.add(self._padded[:4])
            self.life_table.restart(ended)

    def restart(self, envs: torch.Tensor) -> None:
        """Those environments were reset between steps."""
        if self.life_table:
            self.life_table.restart(envs)

    def summarize(self) -> Summary:
        """Returns the means, and starts the sums again."""
        return self.summary_of(self.take_totals())

    def take_totals(self) -> torch.Tensor:
        """One vector, which ranks may add up."""
        table = self.life_table
        totals = torch.cat([self._totals.flatten(), *((table.num_envs, table.totals.flatten()) if table else ())])
        torch._foreach_zero_([self._totals, table.totals] if table else [self._totals])
        return totals

    def summary_of(self, totals: torch.Tensor) -> Summary:
        """Call it once for each of `take_totals`' results."""
        flat, size = totals.cpu().numpy(), self._totals.numel()
        sums, counts = flat[:size].reshape(2, -1).tolist()
        means: dict[str, dict[str, float]] = {"step": {}, "rewards": {}, "terminations": {}, "metrics": {}}
        for (kind, name), total, count in zip(self._keys, sums, counts, strict=True):
            means[kind][name] = total / count if count else math.nan
        (reward, episodes), steps = sums[:2], counts[0]
        if self.life_table:
            mean_return, mean_length = self.life_table.estimate(flat[size:])
        else:
            mean_return, mean_length = reward / (episodes or math.nan), steps / (episodes or math.nan)
        return Summary(int(episodes), mean_return, mean_length, means.pop("step")["reward"], **means)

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
