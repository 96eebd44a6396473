"""`VecTask`, the base class of every task: its hooks, and what a task has."""

import functools
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from vecrl.config.settings import Settings
from vecrl.env.markers import Marker
from vecrl.env.random import Random
from vecrl.env.runtime import Runtime
from vecrl.env.terms import MetricsOrNumbers, RewardWeights, Terms
from vecrl.errors import VecrlError
from vecrl.sim.scene import Scene
from vecrl.sim.selection import Envs
from vecrl.sim.sim import Sim

_RUNTIME = "_vecrl_runtime"  # the one name that vecrl adds to a task's own
_READ_ONLY = ("cfg", "settings", "sim", "num_envs", "device", "dt", "random", "reward_weights", "obs_buf")


class VecTask:
    """Subclass this, and create the result with `vecrl.make`.

    A step is: clip the actions, `pre_physics_step`, physics, `post_physics_step`, terminations, rewards, metrics,
    the final observation, the reset of finished environments, and the observation.
    """

    @dataclass
    class Config:
        """The `task` section of the settings. A subclass's fields are added to its parents'."""

    settings: Settings
    cfg: Any  # `settings.task`
    num_envs: int
    dt: float  # seconds per control step
    sim: Sim
    device: torch.device
    random: Random
    reward_weights: RewardWeights
    num_actions: int  # `setup` sets it
    actions: torch.Tensor  # (envs, num_actions), clipped
    last_actions: torch.Tensor  # those of the step before
    progress_buf: torch.Tensor  # (envs,) int64: steps taken in this episode
    terminated: torch.Tensor  # (envs,) bool: some cause of `compute_terminations` holds
    reset_buf: torch.Tensor  # (envs,) bool: terminated or timed out
    rew_buf: torch.Tensor  # (envs,)

    # Hooks.

    def create_scene(self, scene: Scene) -> Scene | None:
        """Adds the ground and the actors; or returns another scene, such as `Scene.from_mjcf(path)`."""
        return None

    def setup(self) -> None:
        """Runs once the simulator exists. It must set `num_actions`."""

    def pre_physics_step(self, actions: torch.Tensor) -> None:
        """Turns actions into targets or forces."""

    def pre_physics_substep(self) -> None:
        """Runs before each physics step, for actuator models. Defining it costs a launch per physics step."""

    def post_physics_step(self) -> None:
        """Updates the task's own state."""

    def compute_terminations(self) -> Mapping[str, torch.Tensor]:
        """Returns {cause: (envs,) bool}. Time-outs are not among them."""
        return {}

    def compute_rewards(self) -> Mapping[str, torch.Tensor]:
        """Returns {name: (envs,)}. Each needs a weight under `rewards`."""
        return {}

    def total_reward(self, terms: Mapping[str, torch.Tensor]) -> torch.Tensor:
        """Returns the sum of weight times term."""
        return self.reward_weights.weighted(terms).sum(0)

    def compute_metrics(self) -> MetricsOrNumbers:
        """Returns {name: (envs,)}, or {name: (values, mask)} to average over only some steps.

        One number may stand for all environments, such as a curriculum's level.
        """
        return {}

    def compute_observations(self) -> Mapping[str, torch.Tensor]:
        """Returns {name: (envs, ...)}. It runs twice in a step, so it must change nothing."""
        return {}

    def compute_markers(self) -> Mapping[str, Marker]:
        """Returns {name: marker}, to draw in the viewer and in video. It runs only for those, and changes nothing."""
        return {}

    def reset_envs(self, envs: torch.Tensor) -> None:
        """Draws new starting states. `envs` is a bool mask, possibly all false, of environments just reset."""

    def update_curriculum(self, iteration: int, metrics: Mapping[str, float]) -> None:
        """Runs between training iterations, where any Python is allowed. A metric with no samples is NaN."""

    def create_learner_network(
        self, role: str, inputs: int, outputs: int, columns: Mapping[str, slice]
    ) -> torch.nn.Module | None:
        """Returns your own "actor" or "critic", from (samples, inputs) to (samples, outputs); or None for the MLP.

        `columns` says where each term is in the normalised inputs. A GRU's state comes after the last.
        """
        return None

    # What a task has.

    def __init__(self, runtime: Runtime) -> None:
        vars(self)[_RUNTIME] = runtime
        runtime.start(self, base=VecTask)

    def add_state(
        self, name: str, shape: int | Sequence[int] = (), reset: Any = 0.0, *, dtype: torch.dtype = torch.float32
    ) -> torch.Tensor:
        """Creates `self.<name>`, of shape (envs, *shape). Assigning to it copies into it, and checkpoints hold it.

        A reset fills it with `reset`, unless that is None.
        """
        if not isinstance(name, str) or not name.isidentifier() or hasattr(self, name):
            raise VecrlError(f"add_state({name!r}): the name must be an identifier that the task does not have yet.")
        with torch.inference_mode(False):
            tensor = vars(self)[name] = runtime_of(self).buffers.add(name, shape, reset, dtype)
        return tensor

    def follow_cfg(self, apply: Callable[[], object]) -> None:
        """Calls `apply` now, and again whenever a setting that it read from `cfg` has changed."""
        if not callable(apply):
            raise VecrlError(f"follow_cfg needs a function that takes no arguments, not {apply!r}.")
        runtime_of(self).cfg_watch.follow(apply)

    @functools.cached_property
    def randomize_ranges(self) -> MutableMapping[str, tuple[float, float]]:
        """The (low, high) of each entry under `randomize`, for a curriculum to change. Each reset draws from them."""
        if not hasattr(runtime := runtime_of(self), "randomizer"):
            raise VecrlError("randomize_ranges exists only after setup. Give the first ranges in the YAML.")
        return runtime.randomizer.ranges

    @property
    def obs_buf(self) -> torch.Tensor:
        """The actor's latest observation."""
        return runtime_of(self).lasting_observations()["actor"]

    def reset(self, envs: Envs = None) -> Terms:
        """Starts new episodes, in all environments or some, and returns all environments' observations by group."""
        return runtime_of(self).reset(envs)

    def reset_idx(self, env_ids: Envs) -> None:
        """Resets at once; or, from a hook of a step, ends those episodes with the step as a time-out does."""
        runtime_of(self).end_episodes(env_ids)

    def step(self, actions: torch.Tensor) -> tuple[Terms, torch.Tensor, torch.Tensor, torch.Tensor, dict[str, Any]]:
        """Returns (observations, reward, terminated, truncated, info), all in tensors that are the caller's to keep.

        Finished environments are already reset; `info["final_observations"]` is what they saw last. `info` also has
        "rewards" (each term times its weight), "terminations", "metrics", and "faults": a mask of the environments
        that were terminated, with no reward, because their physics blew up or a term was not finite.
        """
        return runtime_of(self).step(actions)

    def state_dict(self) -> Terms:
        """Returns a copy of all that the next steps depend on, reward weights apart."""
        return runtime_of(self).state_dict()

    def load_state_dict(self, state: Mapping[str, torch.Tensor]) -> Terms:
        """Takes what `state_dict` gave, for the same task and number of environments. Returns the observations."""
        return runtime_of(self).load_state_dict(state)

    def __setattr__(self, name: str, value: Any) -> None:
        buffers = getattr(vars(self).get(_RUNTIME), "buffers", None)
        if buffers and name in buffers.tensors:
            buffers.assign(name, value)
        elif name in _READ_ONLY and (name in vars(self) or name == "obs_buf"):
            raise VecrlError(f"self.{name} belongs to VecTask and cannot be replaced. Choose another name.")
        elif name == "num_actions" and "actions" in vars(self) and value != self.num_actions:
            raise VecrlError("self.num_actions cannot change after setup, since the networks are built for it.")
        else:
            super().__setattr__(name, value)


def runtime_of(task: VecTask) -> Runtime:
    return vars(task)[_RUNTIME]


def own_attributes(task: VecTask) -> dict[str, Any]:
    return {name: value for name, value in vars(task).items() if name != _RUNTIME}
