"""Evaluates a run under each condition of a sweep."""

import logging
from dataclasses import replace
from typing import Any

from vecrl.api.player import Player
from vecrl.config.convert import plain
from vecrl.config.layers import with_overrides
from vecrl.env.task import VecTask
from vecrl.errors import VecrlError, printable, quiet
from vecrl.evaluation.episodes import evaluate
from vecrl.evaluation.results import as_result
from vecrl.evaluation.sweep import Axis, sweep_axes

logger = logging.getLogger(__name__)

DRAWS = 1024  # environments from whose parameters the trained ranges are read


def axes_of(player: Player, task: VecTask, required: bool) -> list[Axis]:
    """The trained ranges are measured, so they hold whatever a curriculum or the task's own resets made of them."""
    stored = player.saved.settings()
    values = {f"task.{name}": value for name, value in plain(stored.task).items()}
    # Of the overrides, only those that say where the task's files are now.
    paths = {"task.robot", *(key for key, value in values.items() if isinstance(value, str) and "/" in value)}
    files = {key: value for key, value in (player.underneath | player.overrides).items() if key in paths}
    bare = replace(player, overrides=files, underneath={})
    settings = replace(bare.settings(), randomize=stored.randomize, play=replace(stored.play, task={}))
    unpinned = {f"task.{name}": values[f"task.{name}"] for name in stored.play.task}
    with quiet():
        trained = bare.make_task(with_overrides(settings, unpinned | {"env.num_envs": DRAWS}))
        trained.reset()
    if not (axes := sweep_axes(task, trained)) and required:
        raise VecrlError(
            f"{type(task).__name__} has no friction, payload, delay, motor or push to sweep. Leave that out."
        )
    return axes


def swept(player: Player, axes: list[Axis], engine: str) -> dict[str, Any]:
    """The keys that a sweep adds to a result."""
    outcomes = []
    for axis in axes:
        for value in axis.values:
            player.say(f"Evaluating with {axis.name} {value:g}")
            try:
                with quiet():
                    varied = player.changed(axis.overrides(value))
                    task = varied.make_task()
                    outcome = as_result(evaluate(task, varied.controller(task, engine)))
            except VecrlError as error:  # the other conditions' results are still wanted
                logger.warning("%s", printable(f"The sweep leaves out {axis.name} {value:g}: {error}"))
            else:
                outcomes.append({"change": axis.name, "value": value, **outcome})
    ranges = {axis.name: {"nominal": axis.nominal, "trained": list(axis.trained)} for axis in axes}
    return {"sweep": outcomes, "sweep_ranges": ranges}
