"""Under --debug, finds what would keep a task's step from being compiled, or from being replayed on a GPU."""

import logging
from typing import Any

import torch

from vecrl.env.stepping import StepRunner
from vecrl.env.waits import WaitFinder

logger = logging.getLogger(__name__)

WATCHED_STEPS = range(2, 10)  # the first two fill caches


class StepAdvice:
    """Calling it takes a plain step. The two searches take turns, since each would see the other's work."""

    def __init__(self, runner: StepRunner[Any], device: torch.device) -> None:
        self._runner, self._waits = runner, WaitFinder(device)
        self._obstacles: dict[str, None] = {}
        self._steps = 0

    def __call__(self, actions: torch.Tensor) -> Any:
        step, self._steps = self._steps, self._steps + 1
        if step not in WATCHED_STEPS:
            return self._runner(actions)
        if step % 2 == 0:
            watched = self._runner.watch(actions)
            self._obstacles |= dict.fromkeys(watched.obstacles)
            return watched.result
        with self._waits.watching():
            result = self._runner(actions)
        if step == WATCHED_STEPS[-1]:
            self._tell()
        return result

    def _tell(self) -> None:
        for obstacle in self._obstacles:
            logger.warning("This task's step could not be compiled, or replayed as a CUDA graph: %s.", obstacle)
        lines = {obstacle.partition(": ")[0] for obstacle in self._obstacles}
        for obstacle in self._waits.obstacles:
            if obstacle.partition(": ")[0] not in lines:
                logger.warning("A CUDA graph could not replay this task's step: %s.", obstacle)
        if not (self._obstacles or self._waits.obstacles):
            logger.info("Nothing was found in this task's step that a CUDA graph could not replay.")
