"""Runs a deterministic policy for one whole episode in each environment."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from vecrl.env.parts import longest_episode
from vecrl.env.statistics import Statistics, Summary, Tally
from vecrl.env.stepping import StepRunner
from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import RunError

logger = logging.getLogger(__name__)

CHECK_INTERVAL = 50  # steps between looks at whether every episode has ended
MOST_FAULTS = 0.01  # of the episodes


@dataclass(frozen=True)
class Evaluation(Summary):
    tallies: dict[str, dict[str, Tally]]  # each environment's episode; see `Statistics.tallies`


@torch.no_grad()
def evaluate(task: VecTask, policy: Callable[[torch.Tensor], torch.Tensor], to_the_end: bool = False) -> Evaluation:
    """`to_the_end` goes on stepping after the last episode, as a film needs."""
    statistics = Statistics(task.num_envs, task.device)
    running = torch.ones(task.num_envs, dtype=torch.bool, device=task.device)
    faults = torch.zeros_like(running)

    def counted_step(actions: torch.Tensor) -> torch.Tensor:
        observations, reward, terminated, truncated, info = task.step(actions)
        statistics.add(reward, terminated, truncated, info, counted=running)
        faults.logical_or_(running & info["faults"])
        running.logical_and_(~(terminated | truncated))
        return observations["actor"]

    runner = StepRunner(runtime_of(task), task, counted_step)
    with runtime_of(task).generators.active():
        observations = task.reset()["actor"]
        for step in range(1, longest_episode(task, task.settings.env.episode_length) + 1):
            observations = runner(policy(observations))
            if step % CHECK_INTERVAL == 0 and not to_the_end and not running.any():
                break
    runner.check(wait=True)
    task.sim.check()
    first = runtime_of(task).faults.collect()[1]
    if (count := int(faults.sum())) > MOST_FAULTS * task.num_envs:
        raise RunError(f"There is no result, since faults ended {count} episodes. The first: {first}.")
    evaluation = Evaluation(tallies=statistics.tallies(), **vars(statistics.summarize()))
    if count:
        logger.warning("Faults ended %d of %d episodes, which count as terminated.", count, task.num_envs)
        causes = evaluation.tallies["terminations"]
        ended = np.maximum(faults.cpu().numpy(), causes["fault"].sums if "fault" in causes else 0.0)
        causes["fault"], evaluation.terminations["fault"] = Tally(ended, np.ones_like(ended)), float(ended.mean())
    return evaluation
