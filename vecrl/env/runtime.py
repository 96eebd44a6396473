"""What runs a task: the order of a step, and all that vecrl's tools need of a task beyond what its author sees."""

import contextlib
import weakref
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch

from vecrl.assets.description import Asset
from vecrl.assets.loading import AssetRecord
from vecrl.compiled.trace import mapped
from vecrl.compute.reads import write_count
from vecrl.compute.tracing import tracer
from vecrl.config.settings import Settings
from vecrl.env.attributes import Attributes
from vecrl.env.buffers import Buffers
from vecrl.env.carried import Carried
from vecrl.env.cfg_watch import CfgWatch
from vecrl.env.faults import Faults
from vecrl.env.generators import GlobalGenerators
from vecrl.env.observations import Observations
from vecrl.env.random import Random, Streams
from vecrl.env.randomizer import Randomizer
from vecrl.env.rows import new_rows
from vecrl.env.side_effects import SideEffects
from vecrl.env.stepping import StepRunner
from vecrl.env.terms import RewardWeights, TermChecker, Terms
from vecrl.errors import VecrlError
from vecrl.physics.layout import PARAMETERS
from vecrl.sim.capacity import check_memory
from vecrl.sim.scene import Scene, chosen_scene
from vecrl.sim.selection import Envs, select_envs
from vecrl.sim.sim import Sim
from vecrl.sim.writes import as_floats
from vecrl.support import checks

TABLE_COPIES = 2  # a task's own tensors take about this many times the memory of its simulator's table
MAY_END_EPISODES = ("pre_physics_step", "pre_physics_substep", "post_physics_step", "compute_terminations")


Step = tuple[Terms, torch.Tensor, torch.Tensor, torch.Tensor, dict[str, Any]]


class Donor(NamedTuple):
    """The run whose networks a new one starts from."""

    models: list[Asset]
    cfg: dict[str, Any]  # plain, and as its policy was last trained


class Runtime:
    def __init__(
        self, settings: Settings, assets: AssetRecord, make_sim: Callable[[Scene], Sim], donor: Donor | None = None
    ) -> None:
        self.settings, self.assets, self._make_sim = settings, assets, make_sim
        self.donor = donor
        self.robot_yamls: list[Path] = []  # those that `load_robot` read
        self.sources: Any = None  # what checkpoints say of the task's files
        self.records: dict[str, str] = {}  # text files for the run's folder, by name
        self.parts: weakref.WeakKeyDictionary[Any, None] = weakref.WeakKeyDictionary()  # in order; see `parts.py`
        # Each gets a step's info, while finished environments still are as they ended.
        self.listeners: list[Callable[[dict[str, Any]], None]] = []
        # Each gets the mask of the environments that were reset between steps, once they are.
        self.reset_listeners: list[Callable[[torch.Tensor], None]] = []
        # Each runs before every observation, and so has the last word on a command.
        self.steering: list[Callable[[], object]] = []
        self.generators = GlobalGenerators(settings.seed)
        self.runs_curriculum = True  # but not in a task that holds a saved run's values, to be played or taught
        self._hook = ""  # the one that is running
        self._keeps_latest_in_place = False
        self.may_compile = settings.env.compile is not False
        self.compiles_every_step = bool(settings.env.compile)  # and not only those of training and evaluation
        self.is_in_runner = False
        self._runner: StepRunner[Step] | None = None

    def start(self, task: Any, base: type) -> None:
        """Builds the scene and sets the task up. A hook that is still `base`'s counts as not defined."""
        self._task, self._base, settings = task, base, self.settings
        num_envs = task.num_envs = settings.env.num_envs
        task.settings, task.cfg, task.dt = settings, settings.task, settings.sim.dt * settings.sim.decimation
        self.attributes = Attributes(task, base)
        self.cfg_watch = CfgWatch(settings, self.attributes)
        scene = Scene(settings.sim.dt, settings.sim.gravity, settings.sim.max_contacts)
        with self.assets.active(), self.generators.active(), self.cfg_watch.reading_for("create_scene"):
            scene = chosen_scene(scene, task.create_scene(scene))
        sim = self._sim = task.sim = self._make_sim(scene)
        device = task.device = sim.device
        self.bytes_each = sim.core.bytes_each + TABLE_COPIES * sim.core.model.initial.nbytes  # an estimate
        check_memory(device, num_envs, self.bytes_each, already_held=num_envs * sim.core.bytes_each)
        self.streams = Streams(settings.seed, num_envs, device)
        task.random, task.reward_weights = Random(self.streams), RewardWeights(settings.rewards, device)
        self._check, self.buffers = TermChecker(num_envs, device), Buffers(num_envs, device)
        task.add_state("progress_buf", (), dtype=torch.int64)
        task.add_state("terminated", (), reset=None, dtype=torch.bool)
        task.add_state("reset_buf", (), reset=None, dtype=torch.bool)
        task.add_state("rew_buf", (), reset=None)
        self._cut_short = torch.zeros_like(task.reset_buf)
        self.generators.include(device)
        with self.generators.active():
            self._set_up()
        sim.check()

    def step(self, actions: torch.Tensor) -> Step:
        if not self.is_in_runner and not tracer() and self.compiles_every_step and self.may_compile:
            self._runner = self._runner or StepRunner(self, self._task, self._plain_step)
            return mapped(_callers_own, self._runner(actions))
        return self._plain_step(actions)

    def checked_actions(self, actions: torch.Tensor) -> torch.Tensor:
        given, shape = as_floats("step: actions", actions, self._task.device), self._task.actions.shape
        if given.shape != shape:
            raise VecrlError(f"step: actions has shape {tuple(given.shape)}. It must be {tuple(shape)}.")
        return given

    def prepare_step(self) -> None:
        """The Python that must run before every step, a compiled one too."""
        self.carried.apply_settings()
        self._sim.core.check_without_waiting()

    def _conclude_step(self) -> None:
        self.cfg_watch.has_stepped = True
        self.cfg_watch.judge()

    def _plain_step(self, actions: torch.Tensor) -> Step:
        task, faults, tracing = self._task, self.faults, tracer()
        given, bound = self.checked_actions(actions), self.settings.env.clip_actions
        if not tracing:
            self.prepare_step()
        clipped = given.clone() if bound is None else given.clamp(-bound, bound)
        task.last_actions = task.actions
        task.actions = clipped
        self.streams.advance(1)
        self._run("pre_physics_step", task.actions)
        faults.before_physics()
        with self._inside("pre_physics_substep"):
            substep = task.pre_physics_substep if self.defines("pre_physics_substep") else None
            self._sim.step(self.settings.sim.decimation, before_each=substep)
        faults.after_physics()
        task.progress_buf.add_(1)
        self._run("post_physics_step")
        truncated, weighted, info = self._compute_outcome()
        info["final_observations"] = self._observe(ages=True)
        faults.screen_rewards(weighted, task.rew_buf)
        info["faults"] = faults.settle()
        task.terminated |= info["faults"]
        task.reset_buf |= info["faults"]
        for listener in self.listeners:
            tracing.show(listener, info) if tracing else listener(info)
        reward, terminated = task.rew_buf.clone(), task.terminated.clone()
        self._restart(task.reset_buf.clone())
        observations = self.refresh_observations()
        faults.announce_early()
        tracing.afterwards(self._conclude_step) if tracing else self._conclude_step()
        return observations, reward, terminated, truncated, info

    def reset(self, envs: Envs) -> Terms:
        if self._hook:
            raise VecrlError(f"{self._hook} cannot call reset. To end episodes, use compute_terminations.")
        return self._reset_now(self._mask("reset: envs", envs))

    def end_episodes(self, envs: Envs) -> None:
        mask = self._mask("reset_idx: env_ids", envs)
        if not self._hook:
            self._reset_now(mask)
        elif self._hook in MAY_END_EPISODES:
            self._cut_short |= mask
        else:
            raise VecrlError(f"{self._hook} cannot call reset_idx. Call it from {', '.join(MAY_END_EPISODES)}.")

    def update_curriculum(self, iteration: int, metrics: Mapping[str, float]) -> None:
        """Call between steps, and `refresh_observations` afterwards."""
        if self.runs_curriculum:
            with self.streams.within("update_curriculum"):
                self.carried.run_curriculum(lambda: self._task.update_curriculum(iteration, metrics))

    def create_network(self, role: str, inputs: int, outputs: int, columns: Mapping[str, slice]) -> Any:
        with self.cfg_watch.reading_for("setup"):
            network = self._task.create_learner_network(role, inputs, outputs, columns)
        if isinstance(network, torch.nn.Module):
            self.attributes.left_out += [*network.modules(), *network.parameters()]
        return network

    def state_dict(self) -> Terms:
        state = mapped(_callers_own, self._own_tensors())
        state |= {f"generators/{name}": tensor for name, tensor in self.generators.state_dict().items()}
        return state | {f"sim/{name}": tensor for name, tensor in self._sim.state_dict().items()}

    def load_state_dict(self, state: Mapping[str, torch.Tensor]) -> Terms:
        if not self._keeps_latest_in_place:
            self.latest: Terms = mapped(torch.clone, self.latest)  # callers hold the old
        own = self._own_tensors()
        saved = {name: tensor for name, tensor in state.items() if not name.startswith(("sim/", "generators/"))}
        for name, tensor in saved.items():
            if name not in own or own[name].shape != tensor.shape:
                raise VecrlError(
                    f"The saved '{name}', of shape {tuple(tensor.shape)}, does not fit this task any more."
                )
        for prefix, part in (("sim/", self._sim), ("generators/", self.generators)):
            part.load_state_dict({name.removeprefix(prefix): state[name] for name in state if name.startswith(prefix)})
        for name, tensor in saved.items():
            own[name].copy_(tensor)
        self.streams.advance(0)
        return self.lasting_observations()

    def lasting_observations(self) -> Terms:
        """The latest, in tensors that no step will change."""
        return mapped(_callers_own, self.latest) if self._keeps_latest_in_place else dict(self.latest)

    def defines(self, hook: str) -> bool:
        return getattr(getattr(self._task, hook), "__func__", None) is not getattr(self._base, hook)

    def observation_terms(self) -> Terms:
        """Before scale, noise and history."""
        for steer in self.steering:
            steer()
        with self._side_effects.forbidden():
            return self._check.observations(self._run("compute_observations"))

    def refresh_observations(self) -> Terms:
        """Brings `latest` up to date, after a change of state from outside a step too."""
        observations = self._observe()
        if self._keeps_latest_in_place:
            for group, tensor in observations.items():
                self.latest[group].copy_(tensor)
        else:
            self.latest = observations
        return dict(observations)

    def keep_latest_in_place(self) -> None:
        """From now on a step binds no new tensor."""
        if not self._keeps_latest_in_place:
            self.latest = {group: new_rows(each.shape[1], each).copy_(each) for group, each in self.latest.items()}
            self._keeps_latest_in_place = True

    @contextlib.contextmanager
    def holding_still(self, ids: torch.Tensor) -> Iterator[None]:
        """Afterwards those environments are as they were before, in the latest observations too."""
        before = {name: rows[ids] for name, rows in self._own_tensors().items()}
        kept = [(memory, memory[:, ids]) for memory in self._sim.core.table.memories]
        yield
        for memory, columns in kept:
            memory[:, ids] = columns
        for name, rows in self._own_tensors().items():
            rows[ids] = before[name]
        self._sim.core.update_sensors()
        self.streams.advance(0)

    def _set_up(self) -> None:
        task, sim = self._task, self._sim
        with self.assets.active():
            self._run("setup")
        task.reward_weights.takes_new_names = False
        if not hasattr(task, "num_actions"):
            raise VecrlError(f"{type(task).__name__}.setup must set self.num_actions.")
        task.num_actions = checks.integer("num_actions", task.num_actions, at_least=1)
        task.add_state("actions", task.num_actions)
        task.add_state("last_actions", task.num_actions)
        everywhere = torch.ones(sim.num_envs, dtype=torch.bool, device=sim.device)
        fields = sim.core.table.fields
        self.first_parameters = {name: zlib.crc32(fields[name].contiguous().cpu().numpy()) for name in PARAMETERS}
        self.randomizer = Randomizer(self.settings.randomize, sim, self.streams.keys)
        self.randomizer.draw(everywhere)
        sim.reset()  # so that the first episode starts as every later one does
        self.buffers.reset(everywhere)
        self._run("reset_envs", everywhere)
        terms = self._check.observations(self._run("compute_observations"))  # this call alone may fill caches
        self._side_effects = SideEffects(task, self.attributes)
        self.observations = Observations(terms, self.settings.observations, self.streams.keys, task.dt)
        self.latest = self.observations.assemble(terms).groups
        names = list(task.reward_weights), self.observations.term_of_each
        self.faults = Faults(sim, self.settings.env.max_speed, task.actions, *names)
        # A trial run finds wrong terms and weights now. Those that need what a step creates wait for the first step.
        before = {name: tensor.clone() for name, tensor in self.buffers.tensors.items()}
        with contextlib.suppress(AttributeError):
            self._compute_outcome()
        self._cut_short.zero_()  # the trial may have broken off after a call of reset_idx
        for name, tensor in before.items():
            self.buffers.assign(name, tensor)
        self.cfg_watch.take_changes(judges=False)
        buffers, held = self.buffers.tensors, [task.terminated, task.reset_buf, task.rew_buf]
        held += [value for part in (*self.parts, *sim.core.ray_sensors) for value in vars(part).values()]
        lasting = [name for name in self.buffers.never_reset() if all(buffers[name] is not each for each in held)]
        self.carried = Carried(self.attributes, self.cfg_watch, self.randomizer, sim.core, buffers, lasting)

    @contextlib.contextmanager
    def _inside(self, hook: str) -> Iterator[None]:
        terminated, ended = self._task.terminated, self._task.reset_buf
        writes = write_count(terminated), write_count(ended)
        self._hook = hook
        try:
            with self.streams.within(hook), self.cfg_watch.reading_for(hook):
                yield
        finally:
            self._hook = ""
        if hook != "reset_envs" and writes != (write_count(terminated), write_count(ended)):
            raise VecrlError(f"{hook} writes to reset_buf or terminated. To end episodes, use compute_terminations.")

    def _run(self, hook: str, *arguments: Any) -> Any:
        with self._inside(hook):
            return getattr(self._task, hook)(*arguments)

    def _mask(self, what: str, envs: Envs) -> torch.Tensor:
        mask = torch.zeros_like(self._cut_short)
        select_envs(what, envs, len(mask), mask.device).raise_flag(mask)
        return mask

    def _reset_now(self, envs: torch.Tensor) -> Terms:
        with self.carried.resetting():
            self.streams.advance(envs)
            self._restart(envs)
            observations = self.refresh_observations()
        for listener in self.reset_listeners:
            listener(envs)
        return observations

    def _compute_outcome(self) -> tuple[torch.Tensor, torch.Tensor, dict[str, Any]]:
        """Terminations, rewards and metrics. Returns the time-outs, the weighted terms, and the step's info."""
        task = self._task
        causes = self._check.terminations(self._run("compute_terminations"))
        task.terminated.copy_(self.faults.envs)
        for cause in causes.values():
            task.terminated |= cause
        truncated = (task.progress_buf >= self.settings.env.episode_length) | self._cut_short
        self._cut_short.zero_()
        task.reset_buf = task.terminated | truncated
        terms = self._check.rewards(self._run("compute_rewards"))
        weighted = task.reward_weights.weighted(terms)
        by_name = dict(zip(task.reward_weights, weighted, strict=True))
        task.rew_buf = self._check.column("total_reward", self._run("total_reward", terms))
        metrics = self._check.metrics(self._run("compute_metrics"))
        return truncated, weighted, {"rewards": by_name, "terminations": causes, "metrics": metrics}

    def _restart(self, envs: torch.Tensor) -> None:
        self.randomizer.draw(envs)
        self._sim.reset(envs)
        self.buffers.reset(envs)
        self.observations.forget(envs)
        self._run("reset_envs", envs)

    def _observe(self, ages: bool = False) -> Terms:
        groups, bad, values = self.observations.assemble(self.observation_terms(), ages)
        self.faults.note_observations(bad, values)
        return groups

    def _own_tensors(self) -> Terms:
        return (
            {"random/counters": self.streams.counters, "random/drawn_keys": self.randomizer.drawn_keys}
            | {f"state/{name}": tensor for name, tensor in self.buffers.tensors.items()}
            | self.observations.state()
            | {f"observations/{group}": tensor for group, tensor in self.latest.items()}
        )


def _callers_own(leaf: Any) -> Any:
    return leaf.clone(memory_format=torch.contiguous_format) if isinstance(leaf, torch.Tensor) else leaf
