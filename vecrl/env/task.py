"""`VecTask`, the base class of every task, and the order in which a step calls its hooks."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from vecrl.assets.loading import AssetRecord
from vecrl.config.settings import Settings
from vecrl.env.buffers import Buffers
from vecrl.env.faults import Faults
from vecrl.env.observations import Observations
from vecrl.env.random import Random
from vecrl.env.randomizer import Randomizer
from vecrl.env.terms import Metrics, RewardWeights, TermChecker, Terms
from vecrl.errors import VecrlError
from vecrl.sim.capacity import check_memory
from vecrl.sim.scene import Scene
from vecrl.sim.selection import Envs, select_envs
from vecrl.sim.sim import Sim
from vecrl.sim.writes import as_floats
from vecrl.support import checks

TABLE_COPIES = 2  # a task's own tensors take about this many times the memory of its simulator's table

_MAY_END_EPISODES = ("pre_physics_step", "pre_physics_substep", "post_physics_step", "compute_terminations")
_READ_ONLY = ("cfg", "settings", "sim", "num_envs", "device", "dt", "random", "reward_weights", "obs_buf")


class VecTask:
    """Subclass this, and create the result with `vecrl.make`.

    A step is: clip the actions, `pre_physics_step`, physics, `post_physics_step`, terminations, rewards, metrics,
    the final observation, the reset of finished environments, and the observation.
    """

    @dataclass
    class Config:
        """The `task` section of the settings. A subclass's fields are added to its parents'."""

    cfg: Any
    num_actions: int  # `setup` sets it
    actions: torch.Tensor  # (envs, num_actions), clipped
    last_actions: torch.Tensor  # those of the step before
    progress_buf: torch.Tensor  # (envs,) int64: steps taken in this episode
    terminated: torch.Tensor  # (envs,) bool: some cause of `compute_terminations` holds
    reset_buf: torch.Tensor  # (envs,) bool: terminated or timed out
    rew_buf: torch.Tensor  # (envs,)
    __latest: Terms
    __keeps_latest_in_place = False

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

    def compute_metrics(self) -> Metrics:
        """Returns {name: (envs,)}, or {name: (values, mask)} to average over only some steps."""
        return {}

    def compute_observations(self) -> Mapping[str, torch.Tensor]:
        """Returns {name: (envs, ...)}. It runs twice in a step, so it must change nothing."""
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

    def __init__(
        self, settings: Settings, device: str | torch.device | None, num_threads: int | None, assets: AssetRecord
    ) -> None:
        self.settings = settings
        self.cfg = settings.task
        self.num_envs = settings.env.num_envs
        self.dt = settings.sim.dt * settings.sim.decimation
        self.__assets = assets
        self._records: dict[str, str] = {}  # text files for the run's folder, by name
        scene = Scene(settings.sim.dt, settings.sim.gravity, settings.sim.max_contacts)
        with assets.active():
            created = self.create_scene(scene)
        if created is not None and created is not scene:
            scene._give_way_to(created)
            scene = created
        self.sim = Sim(scene, self.num_envs, device, num_threads)
        self.device = self.sim.device
        check_memory(self.device, self.num_envs, self._bytes_each, already_held=self.num_envs * self.sim._bytes_each)
        self.random = Random(settings.seed, self.num_envs, self.device)
        self.reward_weights = RewardWeights(settings.rewards, self.device)
        self.__check = TermChecker(self.num_envs, self.device)
        self.__buffers = Buffers(self.num_envs, self.device)
        self.add_state("progress_buf", (), dtype=torch.int64)
        self.add_state("terminated", (), reset=None, dtype=torch.bool)
        self.add_state("reset_buf", (), reset=None, dtype=torch.bool)
        self.add_state("rew_buf", (), reset=None)
        self.__cut_short = torch.zeros_like(self.reset_buf)
        self.__hook = ""  # the one that is running
        self.__listeners: list[Callable[[dict[str, Any]], None]] = []
        self.__steering: list[Callable[[], object]] = []
        self.__set_up()
        self.sim.check()

    def add_state(
        self, name: str, shape: int | Sequence[int] = (), reset: Any = 0.0, *, dtype: torch.dtype = torch.float32
    ) -> torch.Tensor:
        """Creates `self.<name>`, of shape (envs, *shape). Assigning to it copies into it, and checkpoints hold it.

        A reset fills it with `reset`, unless that is None.
        """
        if not isinstance(name, str) or not name.isidentifier() or hasattr(self, name):
            raise VecrlError(f"add_state({name!r}): the name must be an identifier that the task does not have yet.")
        with torch.inference_mode(False):
            tensor = vars(self)[name] = self.__buffers.add(name, shape, reset, dtype)
        return tensor

    @property
    def obs_buf(self) -> torch.Tensor:
        """The actor's latest observation."""
        return self.__latest["actor"]

    def reset(self, envs: Envs = None) -> Terms:
        """Starts new episodes, in all environments or some, and returns all environments' observations by group."""
        if self.__hook:
            raise VecrlError(f"{self.__hook} cannot call reset. To end episodes, use compute_terminations.")
        self.__reset_now(self.__mask("reset: envs", envs))
        return dict(self.__latest)

    def reset_idx(self, env_ids: Envs) -> None:
        """Resets at once; or, from a hook of a step, ends those episodes with the step as a time-out does."""
        mask = self.__mask("reset_idx: env_ids", env_ids)
        if not self.__hook:
            self.__reset_now(mask)
        elif self.__hook in _MAY_END_EPISODES:
            self.__cut_short |= mask
        else:
            raise VecrlError(f"{self.__hook} cannot call reset_idx. Call it from {', '.join(_MAY_END_EPISODES)}.")

    def step(self, actions: torch.Tensor) -> tuple[Terms, torch.Tensor, torch.Tensor, torch.Tensor, dict[str, Any]]:
        """Returns (observations, reward, terminated, truncated, info), all in tensors that are the caller's to keep.

        Finished environments are already reset; `info["final_observations"]` is what they saw last. `info` also has
        "rewards" (each term times its weight), "terminations", "metrics", and "faults": a mask of the environments
        that were terminated, with no reward, because their physics blew up or a term was not finite.
        """
        self.__take(actions)
        self.random._advance(1)
        self.__run("pre_physics_step", self.actions)
        self._faults.before_physics()
        with self.__inside("pre_physics_substep"):
            substep = self.pre_physics_substep if self._defines("pre_physics_substep") else None
            self.sim.step(self.settings.sim.decimation, before_each=substep)
        self._faults.after_physics()
        self.progress_buf += 1
        self.__run("post_physics_step")
        truncated, weighted, info = self.__judge()
        info["final_observations"] = self.__observe(ages=True)
        self._faults.screen_rewards(weighted, list(self.reward_weights), self.rew_buf)
        info["faults"] = self._faults.settle()
        self.terminated |= info["faults"]
        self.reset_buf |= info["faults"]
        for listener in self.__listeners:
            listener(info)
        reward, terminated = self.rew_buf.clone(), self.terminated.clone()
        self.__restart(self.reset_buf.clone())
        return self._observe_again(), reward, terminated, truncated, info

    def state_dict(self) -> Terms:
        """Returns a copy of all that the next steps depend on, reward weights apart."""
        state = {name: tensor.clone() for name, tensor in self.__own_tensors().items()}
        return state | {f"sim/{name}": tensor for name, tensor in self.sim.state_dict().items()}

    def load_state_dict(self, state: Mapping[str, torch.Tensor]) -> Terms:
        """Takes what `state_dict` gave, for the same task and number of environments. Returns the observations."""
        self.__latest = {group: tensor.clone() for group, tensor in self.__latest.items()}  # the caller holds the old
        own = self.__own_tensors()
        saved = {name: tensor for name, tensor in state.items() if not name.startswith("sim/")}
        for name, tensor in saved.items():
            if name not in own or own[name].shape != tensor.shape:
                raise VecrlError(
                    f"The saved '{name}', of shape {tuple(tensor.shape)}, does not fit this task any more."
                )
        self.sim.load_state_dict({name.removeprefix("sim/"): state[name] for name in state if name not in saved})
        for name, tensor in saved.items():
            own[name].copy_(tensor)
        self.random._advance(0)
        return dict(self.__latest)

    def __setattr__(self, name: str, value: Any) -> None:
        buffers = vars(self).get("_VecTask__buffers")
        if buffers and name in buffers.tensors:
            buffers.assign(name, value)
        elif name in _READ_ONLY and (name in vars(self) or name == "obs_buf"):
            raise VecrlError(f"self.{name} belongs to VecTask and cannot be replaced. Choose another name.")
        else:
            super().__setattr__(name, value)

    # The machinery. Names with one underscore are for vecrl itself; the rest are mangled to stay out of a task's way.

    @property
    def _bytes_each(self) -> int:
        """An estimate for one environment, with its simulator."""
        return self.sim._bytes_each + TABLE_COPIES * self.sim._model.initial.nbytes

    @property
    def _layout(self) -> dict[str, Any]:
        """The terms of each observation group."""
        return self.__observations.layout

    @property
    def _loaded_assets(self) -> dict[str, Any]:
        return self.__assets.assets

    @property
    def _observations(self) -> Terms:
        """The latest, by group."""
        return self.__latest

    def _file_of(self, loaded: Any) -> Path | None:
        return self.__assets.file_of(loaded)

    def _observation_terms(self) -> Terms:
        """Before scale, noise and history."""
        for steer in self.__steering:
            steer()
        return self.__check.observations(self.__run("compute_observations"))

    def _observe_again(self) -> Terms:
        observations = self.__observe()
        if self.__keeps_latest_in_place:
            torch._foreach_copy_(list(self.__latest.values()), list(observations.values()))
        else:
            self.__latest = observations
        return dict(observations)

    def _prepare_for_replay(self) -> None:
        """From now on a step binds no new tensor, and waits for nothing."""
        self.__latest = {group: tensor.clone() for group, tensor in self.__latest.items()}
        self.__keeps_latest_in_place = True
        self._faults.announces_early = False

    def _listen(self, listener: Callable[[dict[str, Any]], None]) -> Callable[[], None]:
        """It gets each step's info, while finished environments still are as they ended. Returns what stops it."""
        self.__listeners.append(listener)
        return lambda: self.__listeners.remove(listener)

    def _steer(self, steer: Callable[[], object]) -> None:
        """It runs before each observation, and so has the last word on a command."""
        self.__steering.append(steer)

    @contextlib.contextmanager
    def _holding_still(self, ids: torch.Tensor) -> Iterator[None]:
        """Afterwards those environments are as they were before, in the latest observations too."""
        memory, before = self.sim._table.memory, {name: rows[ids] for name, rows in self.__own_tensors().items()}
        columns = memory[:, ids]
        yield
        memory[:, ids] = columns
        for name, rows in self.__own_tensors().items():
            rows[ids] = before[name]
        self.sim._update_sensors()
        self.random._advance(0)

    def _defines(self, hook: str) -> bool:
        return getattr(getattr(self, hook), "__func__", None) is not getattr(VecTask, hook)

    def __set_up(self) -> None:
        with self.__assets.active():
            self.__run("setup")
        self.reward_weights._takes_new_names = False
        if not hasattr(self, "num_actions"):
            raise VecrlError(f"{type(self).__name__}.setup must set self.num_actions.")
        self.num_actions = checks.integer("num_actions", self.num_actions, at_least=1)
        self.add_state("actions", self.num_actions)
        self.add_state("last_actions", self.num_actions)
        everywhere = torch.ones(self.num_envs, dtype=torch.bool, device=self.device)
        self.__randomizer = Randomizer(self.settings.randomize, self.sim, self.random)
        self.__randomizer.draw(everywhere)
        self.sim.reset()  # so that the first episode starts as every later one does
        self.__buffers.reset(everywhere)
        self.__run("reset_envs", everywhere)
        terms = self._observation_terms()
        self.__observations = Observations(terms, self.settings.observations, self.random)
        self.__latest = self.__observations.assemble(terms)
        self._faults = Faults(self.sim, self.settings.env.max_speed, self.actions, self._layout)
        # A trial run finds wrong terms and weights now. Those that need what a step creates wait for the first step.
        before = {name: tensor.clone() for name, tensor in self.__buffers.tensors.items()}
        with contextlib.suppress(AttributeError):
            self.__judge()
        for name, tensor in before.items():
            self.__buffers.assign(name, tensor)

    @contextlib.contextmanager
    def __inside(self, hook: str) -> Iterator[None]:
        versions = self.terminated._version, self.reset_buf._version
        self.__hook = hook
        try:
            with self.random._within(hook):
                yield
        finally:
            self.__hook = ""
        if hook != "reset_envs" and versions != (self.terminated._version, self.reset_buf._version):
            raise VecrlError(f"{hook} writes to reset_buf or terminated. To end episodes, use compute_terminations.")

    def __run(self, hook: str, *arguments: Any) -> Any:
        with self.__inside(hook):
            return getattr(self, hook)(*arguments)

    def __mask(self, what: str, envs: Envs) -> torch.Tensor:
        mask = torch.zeros(self.num_envs, dtype=torch.bool, device=self.device)
        select_envs(what, envs, self.num_envs, self.device).raise_flag(mask)
        return mask

    def __reset_now(self, envs: torch.Tensor) -> None:
        self.random._advance(envs)
        self.__restart(envs)
        self._observe_again()

    def __take(self, actions: torch.Tensor) -> None:
        given = as_floats("step: actions", actions, self.device)
        if given.shape != self.actions.shape:
            raise VecrlError(f"step: actions has shape {tuple(given.shape)}. It must be {tuple(self.actions.shape)}.")
        bound = self.settings.env.clip_actions
        clipped = given.clone() if bound is None else given.clamp(-bound, bound)
        self.last_actions = self.actions
        self.actions = clipped

    def __judge(self) -> tuple[torch.Tensor, torch.Tensor, dict[str, Any]]:
        causes = self.__check.terminations(self.__run("compute_terminations"))
        self.terminated.copy_(self._faults.envs)
        for cause in causes.values():
            self.terminated |= cause
        truncated = (self.progress_buf >= self.settings.env.episode_length) | self.__cut_short
        self.__cut_short.zero_()
        self.reset_buf = self.terminated | truncated
        terms = self.__check.rewards(self.__run("compute_rewards"))
        weighted = self.reward_weights.weighted(terms)
        by_name = dict(zip(self.reward_weights, weighted, strict=True))
        self.rew_buf = self.__check.column("total_reward", self.__run("total_reward", terms))
        metrics = self.__check.metrics(self.__run("compute_metrics"))
        return truncated, weighted, {"rewards": by_name, "terminations": causes, "metrics": metrics}

    def __restart(self, envs: torch.Tensor) -> None:
        self.__randomizer.draw(envs)
        self.sim.reset(envs)
        self.__buffers.reset(envs)
        self.__observations.forget(envs)
        self.__run("reset_envs", envs)

    def __observe(self, ages: bool = False) -> Terms:
        groups = self.__observations.assemble(self._observation_terms(), ages)
        return self._faults.screen_observations(groups, self.__observations.unsound)

    def __own_tensors(self) -> Terms:
        return (
            {"random/counters": self.random._counters}
            | {f"state/{name}": tensor for name, tensor in self.__buffers.tensors.items()}
            | {f"history/{group}/{name}": frames for (group, name), frames in self.__observations.frames.items()}
            | {f"observations/{group}": tensor for group, tensor in self.__latest.items()}
        )
