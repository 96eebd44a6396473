"""What the adaptors share."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from vecrl.env.task import VecTask, runtime_of
from vecrl.env.terms import LARGEST, Terms
from vecrl.errors import VecrlError, suggest
from vecrl.physics.layout import PARAMETERS
from vecrl.support import checks
from vecrl.view.camera import Camera

RENDER_MODES = ["rgb_array"]
PICTURE_SIZE = (480, 270)


def observation_space(task: VecTask, group: str) -> spaces.Box:
    """Its bounds are those beyond which a number is a fault."""
    observations = runtime_of(task).observations
    if not isinstance(group, str) or group not in observations.layout:
        raise VecrlError(f"There is no observation group {group!r}. {suggest(group, observations.layout)}")
    return spaces.Box(-LARGEST, LARGEST, (observations.width(group),), np.float32)


class Reseeder:
    """Returns a task's state to its start, so that a seed decides what follows. Physical parameters stay as set."""

    def __init__(self, task: VecTask) -> None:
        self._task, self._start = task, task.state_dict()
        for name in PARAMETERS:
            del self._start[f"sim/{name}"]

    def reset(self, seed: int | None) -> Terms:
        if seed is not None:
            self._task.load_state_dict(self._start)
            runtime_of(self._task).streams.reseed(checks.integer("reset: seed", seed, at_least=0))
        return self._task.reset()


def camera_for(task: VecTask, render_mode: str | None) -> Camera | None:
    if render_mode is not None and render_mode not in RENDER_MODES:
        raise VecrlError(f"render_mode cannot be {render_mode!r}. Use 'rgb_array'; to watch live, use play.py --view.")
    return Camera(task, PICTURE_SIZE) if render_mode else None


def pictures_of_all(task: VecTask, camera: Camera) -> Iterator[Any]:
    for env in range(task.num_envs):
        camera.pose(env)
        yield camera.picture(task.dt)


def metric_samples(info: Mapping[str, Any]) -> dict[str, tuple[torch.Tensor, torch.Tensor]]:
    """Each metric's values, and a mask of those that count."""
    everywhere = torch.ones_like(info["faults"])
    return {name: each if isinstance(each, tuple) else (each, everywhere) for name, each in info["metrics"].items()}
