"""The task, on its way to the learner."""

import contextlib
import logging
from typing import Any

import torch

from vecrl.env.observations import LEARNER_GROUPS
from vecrl.env.statistics import Statistics
from vecrl.env.task import VecTask, runtime_of
from vecrl.env.terms import Terms
from vecrl.env.watcher import StepWatcher
from vecrl.errors import RunError
from vecrl.training.fault_watch import REMEDY, FaultWatch
from vecrl.training.outlier_watch import OutlierWatch
from vecrl.training.teacher import Teacher

logger = logging.getLogger(__name__)

WATCHED_STEPS = range(2, 10)  # under --debug; the first two fill caches


class LearnerEnv:
    """A task as the learner sees it: on the learner's device, and counted."""

    def __init__(
        self, task: VecTask, device: torch.device, fault_watch: FaultWatch, debug: bool, teacher: Teacher | None
    ) -> None:
        self._teacher = teacher
        self._fault_watch = fault_watch
        self.statistics = Statistics(task.num_envs, task.device, task.settings.env.episode_length)
        self.outlier_watch = OutlierWatch(task)
        self._task, self._faults = task, runtime_of(task).faults
        self._device = device
        self._watcher = StepWatcher(task) if debug else None
        self._steps = 0

    def move(self, observations: Terms) -> Terms:
        return {group: observations[group].to(self._device) for group in LEARNER_GROUPS}

    def step(self, actions: torch.Tensor) -> tuple[Terms, torch.Tensor, torch.Tensor, torch.Tensor, dict[str, Any]]:
        watcher = self._watcher if self._steps in WATCHED_STEPS else None
        actions = actions.to(self._task.device)
        taught = {"teacher_actions": self._teacher.actions().to(self._device)} if self._teacher else {}
        with watcher.watching() if watcher else contextlib.nullcontext():
            observations, reward, terminated, truncated, info = self._task.step(actions)
        if watcher and self._steps == WATCHED_STEPS[-1]:
            for obstacle in watcher.obstacles:
                logger.warning("A CUDA graph could not replay this task's step: %s.", obstacle)
            if not watcher.obstacles:
                logger.info("Nothing was found in this task's step that a CUDA graph could not replay.")
        if self._watcher:
            self._check_every_term(info)
        self._steps += 1
        self.statistics.add(reward, terminated, truncated, info)
        self.outlier_watch.add(info)
        reward, terminated, truncated = (tensor.to(self._device) for tensor in (reward, terminated, truncated))
        final = {"final_observations": self.move(info["final_observations"])}
        return self.move(observations), reward, terminated, truncated, final | taught

    def _check_every_term(self, info: dict[str, Any]) -> None:
        if fault := self._faults.collect()[1]:
            self._fault_watch.first = self._fault_watch.first or fault
            raise RunError(f"--debug stops at the first fault: {fault}. {REMEDY}")
        for name, metric in info["metrics"].items():
            values, counted = metric if isinstance(metric, tuple) else (metric, True)
            for env in (~values.isfinite() & counted).nonzero()[:1, 0].tolist():
                raise RunError(
                    f"The metric '{name}' was {values[env]} in env {env} at step {self._faults.steps}. Mend it."
                )
