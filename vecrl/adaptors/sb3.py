"""A task as Stable-Baselines3's `VecEnv`."""

import time
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from vecrl.adaptors.common import Reseeder, camera_for, observation_space, pictures_of_all
from vecrl.adaptors.stepper import Stepper
from vecrl.env.task import VecTask
from vecrl.errors import VecrlError

UNCLIPPED = 100.0  # the bound on the actions of a task that has none; SB3 needs a finite one


class Sb3Env(VecEnv):  # type: ignore[misc]
    """Shows one observation group. Actions are the task's own, within `env.clip_actions`."""

    def __init__(
        self,
        task: VecTask,
        *,
        group: str = "actor",
        render_mode: str | None = None,
        curriculum: bool | int | None = None,
    ) -> None:
        self._stepper = Stepper("Sb3Env", task, curriculum)
        self.task, self.render_mode, self._group = task, render_mode, group
        self._reseeder, self._camera = Reseeder(task), camera_for(task, render_mode)
        self._returns, self._lengths = np.zeros(task.num_envs), np.zeros(task.num_envs, int)
        self._start = time.perf_counter()
        bound = task.settings.env.clip_actions or UNCLIPPED
        actions = spaces.Box(-bound, bound, (task.num_actions,), np.float32)
        super().__init__(task.num_envs, observation_space(task, group), actions)
        self.metadata["render_fps"] = round(1 / task.dt)

    def reset(self) -> Any:
        if any(self._options):
            raise VecrlError("Sb3Env takes no options. Give settings to vecrl.make, as overrides=.")
        observations = self._reseeder.reset(self._seeds[0])
        self._reset_seeds()
        self._returns[:], self._lengths[:] = 0, 0
        return observations[self._group].to("cpu", copy=True).numpy()

    def step_async(self, actions: Any) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Any, Any, Any, list[dict[str, Any]]]:
        observations, *outcome, info = self._stepper.step(self._actions)
        tensors = observations[self._group], info["final_observations"][self._group], *outcome
        seen, final, reward, terminated, truncated = (tensor.to("cpu", copy=True).numpy() for tensor in tensors)
        self._returns += reward
        self._lengths += 1
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for env in np.flatnonzero(ended := terminated | truncated):
            seconds = time.perf_counter() - self._start
            infos[env] = {
                "terminal_observation": final[env],
                "TimeLimit.truncated": not terminated[env],
                "episode": {"r": float(self._returns[env]), "l": int(self._lengths[env]), "t": seconds},
            }
        self._returns[ended], self._lengths[ended] = 0, 0
        return seen, reward, ended, infos

    def get_images(self) -> list[Any]:
        return list(pictures_of_all(self.task, self._camera)) if self._camera else [None] * self.num_envs

    def close(self) -> None:
        """It holds nothing but memory."""

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        value = getattr(self if attr_name in ("render_mode", "metadata") else self.task, attr_name)
        return [value for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        self._check_all(indices)
        setattr(self.task, attr_name, value)

    def env_method(self, method_name: str, *arguments: Any, indices: Any = None, **keywords: Any) -> list[Any]:
        """Calls it once, on the task."""
        self._check_all(indices)
        return [getattr(self.task, method_name)(*arguments, **keywords)] * self.num_envs

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        """It reports episodes as `Monitor` does."""
        return [wrapper_class.__name__ == "Monitor" for _ in self._get_indices(indices)]

    def _check_all(self, indices: Any) -> None:
        if set(self._get_indices(indices)) != set(range(self.num_envs)):
            raise VecrlError("All environments are one task, so an attribute or a method cannot be for only some.")
