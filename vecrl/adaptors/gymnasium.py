"""What `gymnasium.make` and `gymnasium.make_vec` return. An action of 1 is the task's `env.clip_actions`."""

import inspect
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from vecrl.adaptors import common
from vecrl.adaptors.stepper import Stepper
from vecrl.config.layers import dotted
from vecrl.env.loader import make
from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import VecrlError, suggest
from vecrl.sim.writes import as_floats
from vecrl.support import checks

ARRAYS = ("numpy", "torch")
MODES = {"next_step": AutoresetMode.NEXT_STEP, "same_step": AutoresetMode.SAME_STEP}


class _Adaptor:
    metadata: dict[str, Any] = {"render_modes": common.RENDER_MODES}  # noqa: RUF012 (as Gymnasium declares it)
    task: VecTask

    def _start(self, task: VecTask, group: str, render_mode: str | None, curriculum: bool | int) -> tuple[Any, Any]:
        """Returns one environment's observation space and action space."""
        self.task, self.render_mode, self._group = task, render_mode, group
        self._stepper = Stepper("Gymnasium", task, curriculum)
        self.action_scale = task.settings.env.clip_actions or 1.0
        self.metadata = self.metadata | {"render_fps": round(1 / task.dt)}
        self._reseeder, self._camera = common.Reseeder(task), common.camera_for(task, render_mode)
        return common.observation_space(task, group), gymnasium.spaces.Box(-1, 1, (task.num_actions,), np.float32)

    def _refuse_arguments(self, unknown: Mapping[str, Any]) -> None:
        for name in unknown:
            names = inspect.signature(type(self)).parameters.keys() - {"task", "unknown"}
            raise VecrlError(f"{type(self).__name__} has no argument '{name}'. {suggest(name, sorted(names))}")

    def _scaled(self, actions: Any, shape: tuple[int, ...]) -> torch.Tensor:
        given = as_floats("step: actions", actions, self.task.device)
        if given.shape != shape:
            raise VecrlError(f"step: actions has shape {tuple(given.shape)}. It must be {tuple(shape)}.")
        return self.action_scale * given.reshape(self.task.actions.shape)


class SingleEnv(_Adaptor, gymnasium.Env):  # type: ignore[misc]
    def __init__(
        self,
        task: Any,
        *,
        device: str = "cpu",
        overrides: Mapping[str, Any] | None = None,
        group: str = "actor",
        render_mode: str | None = None,
        curriculum: bool | int = True,
        **unknown: Any,
    ) -> None:
        self._refuse_arguments(unknown)
        made = make(task, 1, device, overrides=_with_time_limit(overrides, _time_limit_of_make()), num_threads=1)
        self.observation_space, self.action_space = self._start(made, group, render_mode, curriculum)
        if camera := self._camera:
            # So that an episode's last picture is not of the next one.
            runtime_of(made).listeners.append(lambda _: camera.pose(0))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        _refuse(options)
        observations = self._reseeder.reset(_first_seed(self, seed))
        if self._camera:
            self._camera.pose(0)
        return _as_numpy(observations[self._group])[0], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        latest, reward, terminated, truncated, info = self._stepper.step(self._scaled(action, self.action_space.shape))
        facts = {
            "rewards": {name: float(term) for name, term in info["rewards"].items()},
            "terminations": {name: bool(cause) for name, cause in info["terminations"].items()},
            "metrics": {name: float(value) for name, (value, counts) in common.metric_samples(info).items() if counts},
            "fault": bool(info["faults"]),
        }
        observation = _as_numpy((info["final_observations"] if terminated or truncated else latest)[self._group])[0]
        return observation, float(reward), bool(terminated), bool(truncated), facts

    def render(self) -> Any:
        return self._camera.picture(self.task.dt) if self._camera else None


class VectorEnv(_Adaptor, gymnasium.vector.VectorEnv):  # type: ignore[misc]
    def __init__(
        self,
        task: Any,
        num_envs: int = 1,
        *,
        device: str | None = None,
        overrides: Mapping[str, Any] | None = None,
        num_threads: int | None = None,
        group: str = "actor",
        arrays: str = "numpy",
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        curriculum: bool | int = True,
        max_episode_steps: int | None = None,
        disable_env_checker: bool | None = None,  # Gymnasium has no checker for vector environments
        **unknown: Any,
    ) -> None:
        self._refuse_arguments(unknown)
        if arrays not in ARRAYS:
            raise VecrlError(f"arrays cannot be {arrays!r}. {suggest(arrays, ARRAYS)}")
        mode = next((mode for name, mode in MODES.items() if autoreset_mode in (name, mode, mode.value)), None)
        if mode is None:
            raise VecrlError(f"autoreset_mode cannot be {autoreset_mode!r}. {suggest(autoreset_mode, MODES)}")
        made = make(
            task, num_envs, device, overrides=_with_time_limit(overrides, max_episode_steps), num_threads=num_threads
        )
        self.single_observation_space, self.single_action_space = self._start(made, group, render_mode, curriculum)
        self.num_envs, self.metadata["autoreset_mode"] = made.num_envs, mode
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._convert = _as_numpy if arrays == "numpy" else torch.clone
        self._defers = mode == AutoresetMode.NEXT_STEP
        self._waiting = torch.zeros_like(made.reset_buf)  # ended, and the caller has not seen the new episode yet
        self._shown = runtime_of(made).lasting_observations()[group]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """`options={"reset_mask": mask}` resets only some."""
        options = dict(options or {})
        mask = options.pop("reset_mask", None)
        _refuse(options)
        if mask is None:
            self._shown = self._reseeder.reset(_first_seed(self, seed))[self._group]
            self._waiting.zero_()
        elif seed is not None:
            raise VecrlError("reset: one seed serves all environments, so it cannot go with a reset_mask.")
        else:
            mask = torch.as_tensor(mask, device=self.task.device)
            if mask.dtype != torch.bool:
                raise VecrlError(f"reset: reset_mask must be of bools, not {mask.dtype}.")
            self._shown = torch.where(mask[:, None], self.task.reset(mask)[self._group], self._shown)
            self._waiting &= ~mask
        return self._convert(self._shown), {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """The task has reset an environment as soon as it ended. For next-step reset, that one now sits a step out."""
        task, active, convert = self.task, ~self._waiting, self._convert
        actions = self._scaled(actions, task.actions.shape).masked_fill_(self._waiting[:, None], 0)
        resting = self._waiting if self._defers else None
        observations, reward, terminated, truncated, info = self._stepper.step(actions, resting)
        terminated, truncated, final = terminated & active, truncated & active, info["final_observations"][self._group]
        ended, self._shown = terminated | truncated, observations[self._group]
        facts = self._facts(info, active)
        if self._defers:
            self._shown, self._waiting = torch.where(ended[:, None], final, self._shown), ended
        else:
            facts |= {"final_obs": convert(final), "_final_obs": convert(ended)}
            facts |= {"final_info": self._facts(info, ended), "_final_info": convert(ended)}
        return convert(self._shown), convert(reward * active), convert(terminated), convert(truncated), facts

    def render(self) -> Any:
        return tuple(common.pictures_of_all(self.task, self._camera)) if self._camera else None

    def _facts(self, info: Mapping[str, Any], valid: torch.Tensor) -> dict[str, Any]:
        """In Gymnasium's form, where `_name` says for which environments `name` holds."""

        def table(samples: Mapping[str, tuple[torch.Tensor, torch.Tensor]]) -> dict[str, Any]:
            values = {name: self._convert(values) for name, (values, _) in samples.items()}
            return values | {f"_{name}": self._convert(mask & valid) for name, (_, mask) in samples.items()}

        tables = {kind: {name: (v, valid) for name, v in info[kind].items()} for kind in ("rewards", "terminations")}
        facts = table({"fault": (info["faults"], valid)})
        for kind, samples in (tables | {"metrics": common.metric_samples(info)}).items():
            facts |= {kind: table(samples), f"_{kind}": self._convert(valid)}
        return facts


def _with_time_limit(overrides: Mapping[str, Any] | None, steps: int | None) -> dict[str, Any]:
    """As in Gymnasium, -1 adds no limit. Of two limits, the shorter ends the episode."""
    settings = dotted(overrides)
    if steps not in (None, -1):
        steps = checks.integer("max_episode_steps", steps, at_least=1)
        own = checks.integer("env.episode_length", settings.get("env.episode_length", steps), at_least=1)
        settings["env.episode_length"] = min(own, steps)
    return settings


def _time_limit_of_make() -> int | None:
    """`gymnasium.make` gives it only to a wrapper, which could not make an episode outlast the task's own time-out."""
    frame = inspect.currentframe()
    while frame and frame.f_code is not gymnasium.make.__code__:
        frame = frame.f_back
    if frame is None:
        return None
    return frame.f_locals["max_episode_steps"] or frame.f_locals["env_spec"].max_episode_steps


def _first_seed(env: Any, seed: int | None) -> int | None:
    """Seeds Gymnasium's generator. Environments that are never given a seed must still differ from each other."""
    if not isinstance(seed, int | np.integer | None) or (seed or 0) < 0:
        raise VecrlError(f"reset: seed must be one whole number, of zero or more, not {seed!r}.")
    if seed is not None:
        env._np_random, env._np_random_seed = gymnasium.utils.seeding.np_random(int(seed))
    elif env._np_random is None:
        return int(env.np_random.integers(2**62))
    return seed


def _refuse(options: Mapping[str, Any] | None) -> None:
    if options:
        raise VecrlError(f"reset has no option {next(iter(options))!r}. Give settings as overrides= when you make it.")


def _as_numpy(tensor: torch.Tensor) -> Any:
    return tensor.to("cpu", copy=True).numpy()
