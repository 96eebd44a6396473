"""The short evaluations under `play.trials`, which measure what the main one never asks for, such as standing still."""

from dataclasses import replace
from typing import Any

from vecrl.api.hosting import say_nothing
from vecrl.api.player import Player
from vecrl.env.task import VecTask
from vecrl.errors import VecrlError, quiet, suggest
from vecrl.evaluation.episodes import evaluate
from vecrl.evaluation.results import as_result

MOST_ENVS = 128


def with_trials(player: Player, task: VecTask, engine: str, result: dict[str, Any]) -> dict[str, Any]:
    """`result` is of `task`. Each trial's figures replace those of its metrics."""
    metrics, spread, settings = dict(result["metrics"]), dict(result["spread"]["metrics"]), task.settings
    for name, trial in settings.play.trials.items():
        steps, wanted = round(trial.seconds / task.dt), [each for each in trial.metrics if each in metrics]
        if wanted and len(wanted) < len(trial.metrics):  # with none, a subclass has dropped its parent's metrics
            unknown = min(set(trial.metrics) - set(wanted))
            raise VecrlError(f"play.trials.{name}.metrics has '{unknown}'. {suggest(unknown, metrics)}")
        if not wanted or not 0 < steps <= settings.env.episode_length:
            continue
        pinned: dict[str, Any] = {f"task.{key}": value for key, value in trial.task.items()}
        for key, value in {"num_envs": min(task.num_envs, MOST_ENVS), "episode_length": steps}.items():
            pinned[f"env.{key}" if f"env.{key}" in player.overrides else f"play.{key}"] = value
        with quiet():
            varied = replace(player, say=say_nothing).changed(pinned)
            own = varied.make_task()
            outcome = as_result(evaluate(own, varied.controller(own, engine)))
        metrics |= {each: outcome["metrics"][each] for each in wanted}
        spread |= {each: outcome["spread"]["metrics"][each] for each in wanted}
    return result | {"metrics": metrics, "spread": result["spread"] | {"metrics": spread}}
