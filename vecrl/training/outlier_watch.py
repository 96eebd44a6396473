"""Names the terms that had an outlier. The learner protects itself, but it knows only columns and the total reward."""

import logging
from collections.abc import Mapping
from typing import Any

import torch

from vecrl.env.observations import LEARNER_GROUPS
from vecrl.env.task import VecTask, runtime_of
from vecrl.learn.outliers import REWARD_REACH, Outliers

logger = logging.getLogger(__name__)

METRIC_REACH = 1000.0
EFFECTS = {
    "observation": "Learning limits it, unless such values recur.",
    "reward": "The log counts it in full. Learning limits it, unless such values recur.",
    "metric": "The log and a curriculum get a mean that includes it.",
}


class OutlierWatch:
    def __init__(self, task: VecTask) -> None:
        self._steps, self._step = task.settings.train.rollout_steps, 0
        layout = runtime_of(task).observations.layout
        slots = [slot for group in LEARNER_GROUPS for slot in layout[group]]
        self._observed = [("observation", slot.name) for slot in slots for _ in range(slot.width)]
        self._logged: list[tuple[str, str]] = []
        self._outliers: Outliers | None = None
        self._announced: set[tuple[str, str]] = set()

    def values_in(self, info: Mapping[str, Any]) -> torch.Tensor:
        """(terms, envs), for `add`."""
        self._logged = [(kind, name) for kind in ("reward", "metric") for name in info[f"{kind}s"]]
        terms = [*info["rewards"].values(), *info["metrics"].values()]
        values = torch.stack([torch.where(term[1], term[0], 0) if isinstance(term, tuple) else term for term in terms])
        return values.nan_to_num_(0, 0, 0)  # the log shows those for itself

    def add(self, values: torch.Tensor) -> None:
        """Takes a step's, and keeps one rollout's."""
        if not self._outliers:
            self._values = values.new_zeros(len(values), self._steps, values.shape[1])
            reaches = [REWARD_REACH if kind == "reward" else METRIC_REACH for kind, _ in self._logged]
            self._outliers = Outliers(reaches, values.device)
        self._values[:, self._step] = values
        self._step = (self._step + 1) % self._steps

    def find(self) -> torch.Tensor:
        """After a rollout. Returns each reward term's and metric's outlier, or 0."""
        assert self._outliers
        self._outliers.examine([self._values.flatten(1).T])
        return self._outliers.found

    def announce(self, found: torch.Tensor, of_learner: torch.Tensor, iteration: int) -> None:
        """Takes the result of `find`, and `Learner.outliers`, once they are on the host."""
        *values, total = found.tolist() + of_learner.tolist()
        wild = {term: value for term, value in zip(self._logged + self._observed, values, strict=True) if value}
        if total and all(kind != "reward" for kind, _ in wild):
            wild["reward", "total_reward"] = total
        for (kind, name), value in wild.items():
            if (kind, name) not in self._announced:
                self._announced.add((kind, name))
                what = f"the {kind} '{name}' was {value:.3g} in iteration {iteration}"
                logger.warning("Outlier: %s, far beyond its other values. %s", what, EFFECTS[kind])
