"""Whole runs with the shipped defaults: how long they train, and whether `play` then finds that they are done."""

import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from vecrl.bench.commands import Run
from vecrl.bench.figures import Figure, Request

CARTPOLE_RETURN = 490
WALKS = {"lin_vel_error": 0.15, "ang_vel_error": 0.15, "fall_rate": 0.02}
STEPS_CLEANLY = {"foot_slip": 0.15, "undesired_contact_rate": 0.01}
LEAST_AIR_SHARE = 0.2


def reaches_its_mark(task: str, result: Mapping[str, Any]) -> bool:
    """Takes what `play --json` printed."""
    if task == "Cartpole":
        return bool(result["mean_return"] >= CARTPOLE_RETURN)
    metrics, bounds = result["metrics"], WALKS | STEPS_CLEANLY
    within = all(metrics[name] is not None and metrics[name] <= most for name, most in bounds.items())
    return within and (metrics["min_air_share"] or 0) >= LEAST_AIR_SHARE


def measure(request: Request) -> Iterator[Figure]:
    """One seed for each repeat."""
    for task in ("Cartpole", "Quadruped"):
        for num_envs in [*request.num_envs] or [0]:
            yield from _seeds(request, task, num_envs or None)


def _seeds(request: Request, task: str, num_envs: int | None) -> Iterator[Figure]:
    flags = ["--robot", str(request.robot)] if request.robot and task == "Quadruped" else []
    flags += ["--num_envs", str(num_envs)] if num_envs else []
    logs, results = [], []
    for seed in range(request.repeats):
        with tempfile.TemporaryDirectory() as logdir:
            run = Run(Path(logdir), str(request.device), ["--num_threads", str(request.threads)])
            logs.append(run.train(task, seed, *flags))
            results.append(run.play())
    yield Figure(f"{task}, training", "s", [log["seconds"] for log in logs], num_envs)
    yield Figure(f"{task}, speed", "steps/s", [log["env_steps"] / log["seconds"] for log in logs], num_envs)
    reached = sum(reaches_its_mark(task, result) for result in results)
    yield Figure(f"{task}, seeds that reach the mark", f"of {len(results)}", [reached], num_envs)
    if task == "Cartpole":
        yield Figure(f"{task}, mean_return", "", [result["mean_return"] for result in results], num_envs)
        return
    for name in (*WALKS, *STEPS_CLEANLY, "min_air_share"):
        if values := [result["metrics"][name] for result in results if result["metrics"][name] is not None]:
            yield Figure(f"{task}, {name}", "", values, num_envs)
