"""Steps a task for another library, and runs its curriculum as vecrl's own training would."""

import contextlib
from typing import Any

import torch

from vecrl.env.runtime import Step
from vecrl.env.statistics import Statistics
from vecrl.env.task import VecTask, runtime_of
from vecrl.env.terms import Terms
from vecrl.errors import VecrlError


class Stepper:
    """Another library does not say when it learns, so an iteration is `train.rollout_steps` steps."""

    def __init__(self, adaptor: str, task: Any, curriculum: bool | int | None) -> None:
        """`curriculum` is whether to run it, or the number of iterations that it has had."""
        if not isinstance(task, VecTask):
            raise VecrlError(f"{adaptor} needs a task, such as vecrl.make('Cartpole'), not {task!r}.")
        if not isinstance(curriculum, int | None) or (curriculum or 0) < 0:
            raise VecrlError(f"curriculum must be True, False or the iterations done so far, not {curriculum!r}.")
        self.task, self._runtime = task, runtime_of(task)
        self._runtime.compiles_every_step = True
        self._iteration, self._steps = 0 if curriculum is True else curriculum or 0, 0
        if curriculum is not None:
            self._runtime.runs_curriculum = curriculum is not False
        self._statistics = None
        if self._runtime.runs_curriculum and self._runtime.defines("update_curriculum"):
            self._statistics = Statistics(task.num_envs, task.device, task.settings.env.episode_length)

    def step(self, actions: Any, resting: torch.Tensor | None = None) -> Step:
        """The environments of the mask sit the step out. An episode that the curriculum resets is truncated."""
        task, statistics = self.task, self._statistics
        if statistics:
            statistics.restart(task.progress_buf == 0)  # whoever reset them
        ids: Any = () if resting is None else resting.nonzero()[:, 0]
        with self._runtime.holding_still(ids) if len(ids) else contextlib.nullcontext():
            observations, reward, terminated, truncated, info = task.step(actions)
        if len(ids):  # a compiled step returns copies, which were not put back
            observations = self._runtime.lasting_observations()
        if statistics:
            with torch.inference_mode(False):  # its tensors outlive a learner's rollout
                statistics.add(reward, terminated, truncated, info, None if resting is None else ~resting)
            self._steps += 1
            if self._steps % task.settings.train.rollout_steps == 0:
                under_way = task.progress_buf > 0
                observations = self._update_curriculum(statistics)
                truncated |= under_way & (task.progress_buf == 0)
        return observations, reward, terminated, truncated, info

    def stagger(self, progress: torch.Tensor) -> None:
        self.task.progress_buf = progress
        self._runtime.refresh_observations()  # a gait's clock follows it
        if self._statistics and self._statistics.life_table:
            self._statistics.life_table.leave_out_staggered(self.task.progress_buf)

    def _update_curriculum(self, statistics: Statistics) -> Terms:
        summary = statistics.summarize()
        self._iteration += 1
        episodes = {"mean_return": summary.mean_return, "mean_length": summary.mean_length}
        self._runtime.update_curriculum(self._iteration, episodes | summary.metrics)
        return self._runtime.refresh_observations()
