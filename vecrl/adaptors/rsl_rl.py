"""A task as rsl_rl's `VecEnv`."""

from typing import Any

import torch
from rsl_rl.env import VecEnv
from tensordict import TensorDict

from vecrl.adaptors.stepper import Stepper
from vecrl.config.convert import plain
from vecrl.env.task import VecTask, runtime_of
from vecrl.env.terms import Terms


class RslRlEnv(VecEnv):  # type: ignore[misc]
    """Gives every observation group under its own name, for `obs_groups`. Actions are the task's own."""

    def __init__(self, task: VecTask, *, curriculum: bool | int | None = None) -> None:
        self.task, self._stepper = task, Stepper("RslRlEnv", task, curriculum)
        self.num_envs, self.num_actions, self.device = task.num_envs, task.num_actions, task.device
        self.max_episode_length, self.cfg = task.settings.env.episode_length, plain(task.settings)
        self.step_dt = task.dt
        self._latest_means: Terms = {}

    @property
    def unwrapped(self) -> "RslRlEnv":
        """Where rsl_rl's curiosity reward looks for `step_dt`."""
        return self

    @property
    def episode_length_buf(self) -> torch.Tensor:
        """The task's `progress_buf`. rsl_rl assigns to it, to spread out the first time-outs."""
        return self.task.progress_buf

    @episode_length_buf.setter
    def episode_length_buf(self, lengths: torch.Tensor) -> None:
        self._stepper.stagger(lengths)

    def get_observations(self) -> TensorDict:
        return self._grouped(runtime_of(self.task).lasting_observations())

    def reset(self) -> tuple[TensorDict, dict[str, Any]]:
        return self._grouped(self.task.reset()), {}

    def step(self, actions: torch.Tensor) -> tuple[TensorDict, torch.Tensor, torch.Tensor, dict[str, Any]]:
        observations, reward, terminated, truncated, info = self._stepper.step(actions)
        log = {f"Rewards/{name}": term.mean() for name, term in info["rewards"].items()}
        log |= {f"Metrics/{name}": self._mean(name, metric) for name, metric in info["metrics"].items()}
        extras = {"time_outs": truncated & ~terminated, "final_obs": self._grouped(info["final_observations"])}
        return self._grouped(observations), reward, terminated | truncated, extras | {"log": log}

    def _grouped(self, observations: Terms) -> TensorDict:
        return TensorDict(dict(observations), [self.num_envs], self.device)

    def _mean(self, name: str, metric: Any) -> torch.Tensor:
        """A step with no sample repeats the last mean, since to leave it out would mean waiting for the device."""
        if not isinstance(metric, tuple):
            return metric.float().mean()
        values, mask = metric
        mean = torch.where(mask, values, 0).sum() / mask.sum()
        self._latest_means[name] = torch.where(mask.any(), mean, self._latest_means.get(name, 0.0))
        return self._latest_means[name]
