"""Notes each step of a few environments on the device, so that even a replayed CUDA graph can be watched."""

from typing import Any, NamedTuple

import numpy as np
import torch

from vecrl.env.parts import commands_of
from vecrl.env.task import VecTask
from vecrl.support.rotations import Array
from vecrl.view.markers import Markers

MOST_ENVS = 9
RECENT_EPISODES = 200


class Frame(NamedTuple):
    """The first three are of all the environments on show, and the rest of the first, which the camera follows."""

    pos: Array  # (envs, links, 3)
    quat: Array  # (envs, links, 4)
    scale: Array  # (envs, actors)
    forces: Array  # (links, 3)
    step: Array  # (1,), of the episode
    rewards: Array  # weighted
    command: Array  # (axes,), or empty
    achieved: Array
    markers: Array  # a row for `Markers.solids`, or empty
    sensors: list[Array]  # for each, its mount and then its readings


class Tape:
    """Holds `steps` steps, which is as many as the task takes between two calls of `take`."""

    def __init__(self, task: VecTask, steps: int, env: int, markers: Markers | None = None) -> None:
        self._task, sim, self._markers = task, task.sim, markers
        self.count = 1 if sim.core.model.terrain else min(task.num_envs, MOST_ENVS)  # on terrain, others are far away
        fields, rows_of = sim.core.table.fields, sim.core.table.rows_of
        self._crowd_rows = [rows_of(fields[name]) for name in ("body_pos", "body_quat", "scale")]
        self._force_rows = rows_of(fields["contact_force"])
        self._commands = commands_of(task)
        self._sensors = [state for sensor in sim.core.ray_sensors for state in (sensor.mounts, sensor.readings)]
        self._shapes = [(self.count, *rows.shape) for rows in self._crowd_rows]
        self._shapes += [self._force_rows.shape, (1,), (len(task.reward_weights),)]
        self._shapes += [state.shape[1:] for state in self._tracking()] + [(markers.width if markers else 0,)]
        self._shapes += [state.shape[1:] for state in self._sensors]
        self._ends = np.cumsum([np.prod(shape) for shape in self._shapes])
        self._steps = sim.core.table.memory.new_zeros(steps, self._ends[-1])
        self._cursor = 0
        self.rewards = self._steps.new_zeros(task.num_envs, len(task.reward_weights))  # of the last step
        self.successes = self._steps.new_zeros(2)  # and the episodes, by the metric success_rate; older ones fade
        self._env, self._places = task.progress_buf.new_zeros(1), task.progress_buf.new_zeros(self._ends[3])
        self.follow(env)

    def follow(self, env: int) -> None:
        envs = (env + torch.arange(self.count)) % self._task.num_envs
        stride = self._task.sim.core.table.memory.stride(0)
        places = [(stride * rows.view(1, -1) + envs[:, None]).flatten() for rows in self._crowd_rows]
        self._places.copy_(torch.cat([*places, stride * self._force_rows.flatten() + env]))
        self._env.fill_(env)

    def note(self, info: dict[str, Any]) -> None:
        torch.stack(list(info["rewards"].values()), dim=1, out=self.rewards)
        self._steps[self._cursor] = self._now()
        if isinstance(metric := info["metrics"].get("success_rate"), tuple):
            ended = torch.stack([torch.where(metric[1], metric[0], 0).sum(), metric[1].sum()])
            self.successes.mul_(torch.exp(-ended[1] / RECENT_EPISODES)).add_(ended)
        self._cursor = (self._cursor + 1) % len(self._steps)

    def take(self) -> list[Array]:
        """A row for each step, which `frame` reads."""
        return list(np.roll(self._steps.cpu().numpy(), -self._cursor, axis=0))

    def present(self) -> Array:
        """A row of the state as it is, between steps."""
        return self._now().cpu().numpy()

    def frame(self, row: Array) -> Frame:
        pieces = [piece.reshape(shape) for piece, shape in zip(np.split(row, self._ends), self._shapes, strict=False)]
        return Frame._make([*pieces[:9], pieces[9:]])

    def _tracking(self) -> tuple[torch.Tensor, torch.Tensor]:
        nothing = self._task.actions[:, :0]
        return (self._commands.value, self._commands.achieved()) if self._commands else (nothing, nothing)

    def _now(self) -> torch.Tensor:
        own = (self._task.progress_buf[:, None], self.rewards, *self._tracking(), *self._sensors)
        rows = [tensor.index_select(0, self._env)[0] for tensor in own]
        if self._markers:
            rows.insert(len(rows) - len(self._sensors), self._markers.read(self._env))
        return torch.cat([self._task.sim.core.table.memory.take(self._places), *rows])
