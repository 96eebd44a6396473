"""A small copy of a task, which takes the same steps on one side of the mirror and then on the other."""

import contextlib
import copy
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from vecrl.assets import terrain
from vecrl.assets.description import Pose
from vecrl.assets.geometry import depth_below_base
from vecrl.assets.loading import AssetRecord
from vecrl.assets.meshes import Mesh
from vecrl.config.layers import with_overrides
from vecrl.config.settings import ObservationSettings
from vecrl.env.carried import SHARED
from vecrl.env.generators import GlobalGenerators
from vecrl.env.loader import source_files
from vecrl.env.observations import LEARNER_GROUPS
from vecrl.env.parts import commands_of, gaits_of, robot_of
from vecrl.env.runtime import Runtime
from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import quiet
from vecrl.learn.symmetry import Mirror
from vecrl.robots.mirror import NotSymmetricError
from vecrl.sim.scene import Scene
from vecrl.sim.sim import Sim
from vecrl.training.mirror.state import StateMirror

ENVS = 131  # a prime, so that a tensor with this many rows has one for each environment
WARM_UP, LONGEST_DELAY, STEPS = 6, 64, 7  # control steps
SPREAD = 3.0  # m from the origin, within which robots are put
KICK = 1.5, 6.0  # m/s and rad/s, which a quarter of them get, so that some fall
HILLS = 20, 0.5, 0.12  # cells to each side of the origin, their size, and their height
LEAST_CORRELATION = 0.5  # of an action with the input of its drive
DRIVE_INPUTS = ("dof_targets", "dof_velocity_targets", "added_force")
OFF_THE_BEAT = 1.0001  # or a foot's swing would begin exactly at a step, and rounding would decide
TINY_WEIGHT = 1e-6  # in place of zero, so that a reward shows


class Guess(NamedTuple):
    """What the mirror does to the task's own state: to the tensors that a reset draws, and to its clock."""

    tensors: Mapping[str, Mirror]
    steps_ahead: int  # in `progress_buf`; a trot's mirror image is half a period ahead


class Results(NamedTuple):
    """Each is (steps, envs, columns), on the host."""

    joints: torch.Tensor  # the robot's drive inputs, positions and velocities, in the order of `JOINT_COLUMNS`
    rewards: torch.Tensor  # weighted, and then their total
    terminations: torch.Tensor
    observations: torch.Tensor
    faults: torch.Tensor


JOINT_COLUMNS = (*DRIVE_INPUTS, "dof_pos", "dof_vel")


class _StepIsOver(BaseException):
    """Ends a step before its resets, whose draws would not be mirrored."""


@contextlib.contextmanager
def twin_of(task: VecTask) -> Iterator["Twin"]:
    """It leaves `task` alone, and so too what the two share in their class and their file."""
    runtime = runtime_of(task)
    small = with_overrides(task.settings, {"env.num_envs": ENVS, "env.compile": False, "seed": 0})
    seen = {slot.name for group in LEARNER_GROUPS for slot in runtime.observations.layout[group]}
    plain_terms = {name: ObservationSettings(groups=()) for name in small.observations if name not in seen}
    folders = [path.parent for path in reversed(source_files(type(task)))]

    def make_sim(scene: Scene) -> Sim:
        if given := scene.blueprint.terrain:
            scene = copy.copy(scene)
            scene.blueprint = replace(scene.blueprint, terrain=_symmetric_hills(given))
        return Sim(scene, ENVS, task.device, num_threads=1)

    with quiet(), torch.inference_mode(False), _keeping_shared_values(runtime):
        assets = AssetRecord(folders, runtime.assets.assets)
        twin = type(task)(Runtime(replace(small, observations=plain_terms), assets, make_sim))
        with runtime_of(twin).generators.active():
            yield Twin(twin)


class Twin:
    """Creating it finds the mirror of the actions, and records the steps that `replay` repeats."""

    def __init__(self, task: VecTask) -> None:
        self.task, self._runtime, self.robot = task, runtime_of(task), robot_of(task)
        self._state, self._table = StateMirror(task.sim), task.sim.core.table
        self._state.check_parameters()
        self.model = self._state.models[self.robot.name]
        self._draws = torch.Generator().manual_seed(0)
        self._runtime.listeners.append(self._end_step)
        self._latest: list[torch.Tensor] = []
        self.causes: list[str] = []
        for name, weight in task.reward_weights.items():
            task.reward_weights[name] = weight or TINY_WEIGHT
        self._prepare_own_state()
        self.start = {name: tensor.clone() for name, tensor in self._own_tensors().items()}
        self._scatter()
        self.actions = self._match_actions()
        self._actions = [self._random_actions(2.0) for _ in range(STEPS)]
        self._memories = [self._table.memory.clone()]
        self.results = self.replay(None)

    def replay(self, guess: Guess | None, steps: int = STEPS, other_draws: bool = False) -> Results:
        """Mirrored, if there is a guess. Each step starts from the recorded physics, so that no error grows."""
        task, runtime, results = self.task, self._runtime, []
        for name, tensor in self._own_tensors().items():
            start, mirror = self.start.get(name), guess.tensors.get(name) if guess else None
            if start is not None and start.shape == tensor.shape:
                tensor.copy_(mirror.to(start.device)(start.view(ENVS, -1).float()).view_as(start) if mirror else start)
        task.progress_buf += guess.steps_ahead if guess else 0
        runtime.streams.counters.fill_(2**20 * other_draws)
        generators = GlobalGenerators(int(other_draws))
        generators.include(task.device)
        with generators.active():
            for step, actions in enumerate(self._actions[:steps]):
                self._state.load(self._memories[step], mirrored=guess is not None)
                results.append(self._step(self.actions(actions) if guess else actions))
                if len(self._memories) == step + 1:
                    self._memories.append(self._table.memory.clone())
        return Results(*(torch.stack(part).float().cpu() for part in zip(*results, strict=True)))

    def _step(self, actions: torch.Tensor) -> list[torch.Tensor]:
        with contextlib.suppress(_StepIsOver):
            self.task.step(actions.to(self.task.device))
        return self._latest

    def _end_step(self, info: dict[str, Any]) -> None:
        faults, self.causes = info["faults"][:, None], list(info["terminations"])
        joints = torch.cat([self.robot.rows.fields[name] for name in JOINT_COLUMNS], dim=1)
        rewards = torch.stack([*info["rewards"].values(), self.task.rew_buf], dim=1)
        causes = torch.cat([faults[:, :0], *(cause[:, None] for cause in info["terminations"].values())], dim=1)
        self._latest = [joints, rewards, causes, info["final_observations"]["critic"], faults]
        raise _StepIsOver

    def _own_tensors(self) -> dict[str, torch.Tensor]:
        """Those with a row for each environment, from `add_state` or not."""
        core, buffers = self.task.sim.core, self._runtime.buffers.tensors
        views = [self._table.memory, *core.readings.values(), *(sensor.force for sensor in core.contact_sensors)]
        taken = {tensor.untyped_storage().data_ptr() for tensor in (*views, *buffers.values())}
        found = dict(buffers)
        for name, place in self._runtime.attributes.places().items():
            tensor = place.value
            is_per_env = torch.is_tensor(tensor) and tensor.shape[:1] == (ENVS,) and all(tensor.stride())
            if is_per_env and name.startswith("self.") and tensor.untyped_storage().data_ptr() not in taken:
                found[name] = tensor
        return found

    def _prepare_own_state(self) -> None:
        """Commands take all signs, since a curriculum may widen them. Half a gait's period becomes whole steps."""
        task = self.task
        ages = torch.randint(min(task.settings.env.episode_length, 2**20), (ENVS,), generator=self._draws)
        task.progress_buf = ages.to(task.device)
        for gait in gaits_of(task):
            gait.period = 2 * max(round(gait.period / task.dt / 2), 1) * task.dt * OFF_THE_BEAT
        if commands := commands_of(task):
            commands.value.copy_(self._uniform(commands.value.shape[1]) * (self._uniform(1) > -0.6))

    def _scatter(self) -> None:
        """Puts the robots at all places and headings, and some upside down. The other actors stay around them."""
        robot, sim, places = self.robot, self.task.sim, self._table.fields["root_pos"]
        if robot.rows.is_fixed:
            return
        shift = (SPREAD * self._uniform(3)).to(sim.device) - robot.root_pos
        shift[:, 2] = 0
        if sim.core.blueprint.terrain:
            depth = depth_below_base(robot.rows.asset, robot.dof_pos.mean(0).tolist()) or 0.0
            shift[:, 2] = sim.ground_height((robot.root_pos + shift)[:, :2]) + 1.1 * depth - robot.root_pos[:, 2]
        places += shift[:, None]
        self._state.load(self._table.memory.clone(), mirrored=False)
        half, (x, y, z, w) = self._uniform(1)[:, 0] * torch.pi / 2, robot.root_quat.cpu().T
        cos, sin = half.cos(), half.sin()
        quat = torch.stack([cos * x - sin * y, cos * y + sin * x, cos * z + sin * w, cos * w - sin * z], dim=1)
        kicks = (speed * self._uniform(3) * (torch.arange(ENVS) % 4 == 0)[:, None] for speed in KICK)
        is_thrown = (torch.arange(ENVS) % 8 == 1)[:, None]
        place = robot.root_pos.cpu() + is_thrown * torch.tensor([0, 0, self.model.size / 4])
        quat = torch.where(is_thrown, self._uniform(4), quat)
        robot.set_root_state(*(each.to(sim.device) for each in (place, quat, *kicks)))

    def _match_actions(self) -> Mirror:
        """Holds random actions until each shows in the input of one joint's drive. That is the warm-up too."""
        actions, dofs = self._random_actions(1.0), len(self.model.dofs)
        if not dofs:
            raise NotSymmetricError("no actor has a joint")
        for step in range(LONGEST_DELAY):
            inputs = self._step(actions)[0][:, : len(DRIVE_INPUTS) * dofs].cpu()
            correlations = _standardized(actions).T @ _standardized(inputs) / ENVS
            strengths, driven = correlations.abs().max(1)
            if step + 1 >= WARM_UP and strengths.min() > LEAST_CORRELATION:
                break
        else:
            raise NotSymmetricError(f"action {int(strengths.argmin())} does not drive one joint of '{self.robot.name}'")
        columns, partners = driven.tolist(), []
        for column in columns:
            dof, names = column % dofs, self.robot.dof_names
            if columns.count(wanted := column - dof + self.model.dofs[dof]) != 1:
                other = names[self.model.dofs[dof]]
                raise NotSymmetricError(f"the joints '{names[dof]}' and '{other}' do not have one action each")
            partners.append(columns.index(wanted))
        directions = correlations.gather(1, driven[:, None])[:, 0].sign()
        signs = torch.tensor(self.model.signs, dtype=torch.float32)[driven % dofs]
        return Mirror(torch.tensor(partners), signs * directions * directions[partners])

    def _random_actions(self, size: float) -> torch.Tensor:
        return min(size, self.task.settings.env.clip_actions or size) * self._uniform(self.task.num_actions)

    def _uniform(self, columns: int) -> torch.Tensor:
        return 2 * torch.rand(ENVS, columns, generator=self._draws) - 1


def _standardized(table: torch.Tensor) -> torch.Tensor:
    return (table - table.mean(0)) / table.std(0).clamp_min(1e-6)


def _symmetric_hills(given: terrain.Terrain) -> terrain.Terrain:
    """A mesh, since the diagonals of a height field's cells all run one way."""
    cells, size, height = HILLS
    heights = np.random.default_rng(0).uniform(0, height, (2 * cells + 1, cells + 1))
    x, y = np.meshgrid(*[np.arange(-cells, cells + 1)] * 2, indexing="ij")
    points = np.stack([size * x, size * y, heights[x + cells, abs(y)]], axis=2).reshape(-1, 3)
    index = np.arange(x.size).reshape(x.shape)

    def faces_of(half: np.ndarray) -> np.ndarray:
        corners = half[:-1, :-1], half[1:, :-1], half[1:, 1:], half[:-1, 1:]
        return np.stack([corners[n] for n in (0, 1, 2, 0, 2, 3)], axis=2).reshape(-1, 3)

    faces = np.vstack([faces_of(index[:, cells:]), faces_of(index[:, cells::-1])[:, ::-1]])
    return terrain.from_mesh(replace(given.ground, pose=Pose()), Mesh(points, faces), 1.0, Pose(), "symmetric hills")


@contextlib.contextmanager
def _keeping_shared_values(runtime: Runtime) -> Iterator[None]:
    places = [place for name, place in runtime.attributes.places().items() if name.startswith(SHARED)]
    kinds = dict, list, set, np.ndarray
    copies = [
        each.clone() if torch.is_tensor(each) else copy.copy(each) if isinstance(each, kinds) else None
        for *_, each in places
    ]
    stamps = runtime.attributes.stamps()
    try:
        yield
    finally:
        if any(name.startswith(SHARED) for name in runtime.attributes.changed_since(stamps)):
            for place, earlier in zip(places, copies, strict=True):
                _put_back(place, earlier)


def _put_back(place: Any, earlier: Any) -> None:
    value = place.value
    if torch.is_tensor(value):
        value.detach().copy_(earlier)
    elif isinstance(value, list | np.ndarray):
        value[:] = earlier
    elif isinstance(value, dict | set):
        value.clear()
        value.update(earlier)
    if not isinstance(place.owner, tuple):
        place.assign(value)
