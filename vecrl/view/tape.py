"""Notes each step of a few environments on the device, so that even a replayed CUDA graph can be watched."""

from typing import Any, NamedTuple

import numpy as np
import torch

from vecrl.env.task import VecTask
from vecrl.locomotion import VelocityCommand
from vecrl.locomotion.lookup import parts_of, robot_of
from vecrl.support.rotations import Array

MOST_ENVS = 9


class Frame(NamedTuple):
    """The first two are of all the environments on show, and the rest of the first, which the camera follows."""

    pos: Array  # (envs, links, 3)
    quat: Array  # (envs, links, 4)
    forces: Array  # (links, 3)
    velocity: Array  # forwards, to the left, and turning
    step: Array  # (1,), of the episode
    rewards: Array  # weighted
    command: Array  # (3,), or empty
    sensors: list[Array]  # for each, its mount and then its readings


class Tape:
    """Holds `steps` steps, which is as many as the task takes between two calls of `take`."""

    def __init__(self, task: VecTask, steps: int, env: int) -> None:
        sim, robot = task.sim, robot_of(task)
        self._task = task
        self.count = 1 if sim._model.terrain else min(task.num_envs, MOST_ENVS)  # on terrain, others are far away
        fields, rows_of = sim._table.fields, sim._table.rows_of
        self._crowd_rows = [rows_of(fields[name]) for name in ("body_pos", "body_quat")]
        velocity = torch.cat([rows_of(robot.root_lin_vel_local)[:2], rows_of(robot.root_ang_vel_local)[2:]])
        self._own_rows = [rows_of(fields["contact_force"]), velocity]
        self._command = next((part.value for part in parts_of(task, VelocityCommand)), task.actions[:, :0])
        self._sensors = [state for sensor in sim._ray_sensors for state in (sensor._mounts, sensor._readings)]
        self._shapes = [(self.count, *rows.shape) for rows in self._crowd_rows]
        self._shapes += [*(rows.shape for rows in self._own_rows), (1,), (len(task.reward_weights),)]
        self._shapes += [state.shape[1:] for state in (self._command, *self._sensors)]
        self._ends = np.cumsum([np.prod(shape) for shape in self._shapes])
        self._steps = sim._table.memory.new_zeros(steps, self._ends[-1])
        self._cursor = 0
        self._env, self._places = task.progress_buf.new_zeros(1), task.progress_buf.new_zeros(self._ends[3])
        self.follow(env)

    def follow(self, env: int) -> None:
        envs, stride = (env + torch.arange(self.count)) % self._task.num_envs, self._task.sim._table.memory.stride(0)
        places = [(stride * rows.view(1, -1) + envs[:, None]).flatten() for rows in self._crowd_rows]
        self._places.copy_(torch.cat([*places, *(stride * rows.flatten() + env for rows in self._own_rows)]))
        self._env.fill_(env)

    def note(self, info: dict[str, Any]) -> None:
        self._steps[self._cursor] = self._now(torch.stack(list(info["rewards"].values()), dim=1))
        self._cursor = (self._cursor + 1) % len(self._steps)

    def take(self) -> list[Array]:
        """A row for each step, which `frame` reads."""
        return list(np.roll(self._steps.cpu().numpy(), -self._cursor, axis=0))

    def present(self) -> Array:
        """A row of the state as it is, between steps."""
        return self._now(self._steps.new_zeros(self._task.num_envs, len(self._task.reward_weights))).cpu().numpy()

    def frame(self, row: Array) -> Frame:
        pieces = [piece.reshape(shape) for piece, shape in zip(np.split(row, self._ends), self._shapes, strict=False)]
        return Frame._make([*pieces[:7], pieces[7:]])

    def _now(self, rewards: torch.Tensor) -> torch.Tensor:
        own = (self._task.progress_buf[:, None], rewards, self._command, *self._sensors)
        rows = [tensor.index_select(0, self._env)[0] for tensor in own]
        return torch.cat([self._task.sim._table.memory.take(self._places), *rows])
