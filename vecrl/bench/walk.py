"""Whole runs with the shipped defaults: how long they train, and whether `play` then finds that they are done."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from vecrl.bench.commands import scratch_run, task_flags
from vecrl.bench.figures import Figure, Request

CARTPOLE_RETURN = 490
WALKS = {"lin_vel_error": 0.15, "ang_vel_error": 0.15, "fall_rate": 0.02}
BIPEDS_ERRORS = {"lin_vel_error": 0.2, "ang_vel_error": 0.2}
STEPS_CLEANLY = {"foot_slip": 0.15, "undesired_contact_rate": 0.01}
LEAST_AIR_SHARE = 0.2


class Score(NamedTuple):
    """A result and its bounds. It is NaN if nothing was measured, which misses any bound."""

    name: str
    value: float
    least: float = -math.inf
    most: float = math.inf

    @property
    def passed(self) -> bool:
        return self.least <= self.value <= self.most


def metrics_of(result: Mapping[str, Any]) -> dict[str, float]:
    """Takes what `play --json` printed."""
    return {name: math.nan if value is None else value for name, value in result["metrics"].items()}


def scores_of(task: str, result: Mapping[str, Any]) -> list[Score]:
    if task == "Cartpole":
        return [Score("mean_return", result["mean_return"], least=CARTPOLE_RETURN)]
    metrics, bounds = metrics_of(result), WALKS | STEPS_CLEANLY | (BIPEDS_ERRORS if task == "Biped" else {})
    scores = [Score(name, metrics[name], most=most) for name, most in bounds.items()]
    return [*scores, Score("min_air_share", metrics["min_air_share"], least=LEAST_AIR_SHARE)]


def reaches_its_mark(task: str, result: Mapping[str, Any]) -> bool:
    return all(score.passed for score in scores_of(task, result))


def measure(request: Request) -> Iterator[Figure]:
    """One seed for each repeat."""
    for task in ("Cartpole", "Quadruped"):
        for num_envs in request.num_envs or [0]:
            yield from _seeds(request, task, num_envs or None)


def _seeds(request: Request, task: str, num_envs: int | None) -> Iterator[Figure]:
    logs, results = [], []
    for seed in range(request.repeats):
        with scratch_run(request) as run:
            logs.append(run.train(task, seed, *task_flags(request, task, num_envs)))
            results.append(run.play())
    yield Figure(f"{task}, training", "s", [log["seconds"] for log in logs], num_envs)
    yield Figure(f"{task}, speed", "steps/s", [log["env_steps"] / log["seconds"] for log in logs], num_envs)
    reached = sum(reaches_its_mark(task, result) for result in results)
    yield Figure(f"{task}, seeds that reach the mark", f"of {len(results)}", [reached], num_envs)
    for seeds in zip(*(scores_of(task, result) for result in results), strict=True):
        if values := [score.value for score in seeds if not math.isnan(score.value)]:
            yield Figure(f"{task}, {seeds[0].name}", "", values, num_envs)
