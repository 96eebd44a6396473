"""The task, on its way to the learner."""

from typing import Any

import torch

from vecrl.env.observations import LEARNER_GROUPS
from vecrl.env.statistics import Statistics
from vecrl.env.stepping import StepRunner
from vecrl.env.task import VecTask, runtime_of
from vecrl.env.terms import Metrics, Terms
from vecrl.errors import RunError
from vecrl.training.advice import StepAdvice
from vecrl.training.auto_randomize import AutoRandomize
from vecrl.training.fault_watch import REMEDY, FaultWatch
from vecrl.training.outlier_watch import OutlierWatch
from vecrl.training.teacher import Teacher


class LearnerEnv:
    """A task as the learner sees it: on the learner's device, and counted."""

    def __init__(
        self, task: VecTask, device: torch.device, fault_watch: FaultWatch, debug: bool, teacher: Teacher | None
    ) -> None:
        self._teacher = teacher
        self._fault_watch = fault_watch
        self.auto_randomize: AutoRandomize | None = None  # set it before the first step
        self.statistics = Statistics(task.num_envs, task.device, task.settings.env.episode_length)
        self.outlier_watch = OutlierWatch(task)
        self._task, self._faults = task, runtime_of(task).faults
        self._device = device
        self._final_groups = LEARNER_GROUPS if task.settings.train.algorithm == "sac" else ("critic",)
        self._debug, self._faults.announces_early = debug, False
        runtime_of(task).may_compile &= not debug
        self.runner = StepRunner(runtime_of(task), task, self._counted_step, in_training=True)
        self._step = StepAdvice(self.runner, task.device) if debug else self.runner

    def move(self, observations: Terms) -> Terms:
        return {group: observations[group].to(self._device) for group in LEARNER_GROUPS}

    def step(self, actions: torch.Tensor) -> tuple[Terms, torch.Tensor, torch.Tensor, torch.Tensor, dict[str, Any]]:
        taught = {"teacher_actions": self._teacher.actions().to(self._device)} if self._teacher else {}
        observations, final, outcome, terms, metrics = self._step(actions.to(self._task.device))
        if self._debug:
            self._check_every_term(metrics)
        self.outlier_watch.add(terms)
        reward, terminated, truncated = (tensor.to(self._device) for tensor in outcome)
        ended_on = {"final_observations": {group: each.to(self._device) for group, each in final.items()}}
        return self.move(observations), reward, terminated, truncated, ended_on | taught

    def _counted_step(self, actions: torch.Tensor) -> tuple[Any, ...]:
        """It returns only what training needs, so that the compiled step stores no more."""
        observations, reward, terminated, truncated, info = self._task.step(actions)
        if not (runtime := runtime_of(self._task)).defines("step"):
            observations = runtime.latest  # the same numbers, which the step stores anyway
        terms, metrics = self.outlier_watch.values_in(info), info["metrics"] if self._debug else {}
        self.statistics.add(reward, terminated, truncated, info)
        if self.auto_randomize:
            self.auto_randomize.add(reward, terminated, truncated)
        final = {group: info["final_observations"][group] for group in self._final_groups}
        return observations, final, (reward, terminated, truncated), terms, metrics

    def _check_every_term(self, metrics: Metrics) -> None:
        if fault := self._faults.collect()[1]:
            self._fault_watch.first = self._fault_watch.first or fault
            raise RunError(f"--debug stops at the first fault: {fault}. {REMEDY}")
        for name, metric in metrics.items():
            values, counted = metric if isinstance(metric, tuple) else (metric, True)
            for env in (~values.isfinite() & counted).nonzero()[:1, 0].tolist():
                raise RunError(
                    f"The metric '{name}' was {values[env]} in env {env} at step {self._faults.steps[env]}. Mend it."
                )
