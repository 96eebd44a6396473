"""Sums up each environment's steps on the device, so that reading the results is one synchronisation."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from vecrl.compute.tracing import untraced
from vecrl.env.life_table import LifeTable
from vecrl.physics.engine import row_stride
from vecrl.support.rotations import Array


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


class Tally(NamedTuple):
    """Of one figure, with an entry for each environment."""

    sums: Array
    counts: Array


class Statistics:
    """Give `episode_length` unless every step that counts is of an episode that ends before the summary."""

    def __init__(self, num_envs: int, device: torch.device, episode_length: int | None = None) -> None:
        self.life_table = LifeTable(num_envs, device, episode_length) if episode_length else None
        self._keys: list[tuple[str, str]] = []
        self._sums = self._counts = torch.zeros(0, num_envs, dtype=torch.float64, device=device)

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
        causes, time_out = dict(info["terminations"]), truncated & ~terminated
        causes["time_out"] = time_out | causes["time_out"] if "time_out" in causes else time_out
        samples: dict[tuple[str, str], Any] = {
            ("step", "reward"): reward,
            ("step", "ended"): ended,
            **{("terminations", name): (cause, ended) for name, cause in causes.items()},
            **{("rewards", name): term for name, term in info["rewards"].items()},
            **{("metrics", name): metric for name, metric in info["metrics"].items()},
        }
        if not self._keys:
            self._keys = list(samples)
            with untraced():
                self._sums = reward.new_zeros(len(samples), row_stride(len(reward)), dtype=torch.float64)[
                    :, : len(reward)
                ]
                self._counts = torch.zeros_like(self._sums, dtype=torch.int32)
        everywhere = torch.ones_like(ended)
        pairs = [sample if isinstance(sample, tuple) else (sample, everywhere) for sample in samples.values()]
        values, masks = torch.stack([value.float() for value, _ in pairs]), torch.stack([mask for _, mask in pairs])
        if counted is not None:
            masks &= counted
        if "faults" in info:  # what spoiled a term has often spoiled a metric too
            masks &= ~info["faults"] | (values.abs() < math.inf)
        self._sums += torch.where(masks, values, 0)
        self._counts += masks
        if self.life_table:
            self.life_table.add(reward, ended)

    def restart(self, envs: torch.Tensor) -> None:
        """Those environments were reset between steps."""
        if self.life_table:
            self.life_table.restart(envs)

    def tallies(self) -> dict[str, dict[str, Tally]]:
        """What the next summary is made of: under "step", "rewards", "terminations" and "metrics", and then by name."""
        found: dict[str, dict[str, Tally]] = {"step": {}, "rewards": {}, "terminations": {}, "metrics": {}}
        sums, counts = (tensor.to("cpu", torch.float64, copy=True).numpy() for tensor in (self._sums, self._counts))
        for (kind, name), *rows in zip(self._keys, sums, counts, strict=True):
            found[kind][name] = Tally(*rows)
        return found

    def summarize(self) -> Summary:
        """Returns the means, and starts the sums again."""
        return self.summary_of(self.take_totals())

    def take_totals(self) -> torch.Tensor:
        """One vector, which ranks may add up."""
        table = self.life_table
        own = self._sums.sum(1), self._counts.sum(1)
        totals = torch.cat([*own, *((table.num_envs, table.totals.flatten()) if table else ())])
        for tensor in (self._sums, self._counts, *([table.totals] if table else [])):
            tensor.zero_()
        return totals

    def summary_of(self, totals: torch.Tensor) -> Summary:
        """Call it once for each of `take_totals`' results."""
        flat, size = totals.cpu().numpy(), 2 * len(self._keys)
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
