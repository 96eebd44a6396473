"""The simulator: many copies of a scene, stepped together on one device."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

import torch

from vecrl.compute.pool import usable_cores
from vecrl.errors import RunError, VecrlError, suggest
from vecrl.physics.compiler import Variant
from vecrl.physics.engine import bytes_each, local_bytes
from vecrl.physics.model import Model
from vecrl.sim.actor import Actor
from vecrl.sim.capacity import check_local_memory, check_memory
from vecrl.sim.devices import DeviceChecks, default_device, resolve_device
from vecrl.sim.scene import Scene
from vecrl.sim.selection import Envs, select_envs
from vecrl.sim.self_check import check_kernel
from vecrl.sim.sensors import ContactSensor, Derived
from vecrl.sim.table import Table, ViewGuard
from vecrl.sim.writes import Transaction, Values, as_floats
from vecrl.support import checks

logger = logging.getLogger(__name__)

MAX_THREADS = 1024
MAX_STEPS = 10**9  # the kernel counts them in 32 bits


class Sim:
    """With no `device`, a usable GPU is taken if there is one. `num_threads` is for CPUs, and defaults to all cores."""

    def __init__(
        self, scene: Scene, num_envs: int = 1, device: str | torch.device | None = None, num_threads: int | None = None
    ) -> None:
        if not isinstance(scene, Scene):
            raise VecrlError(f"Sim needs a vecrl.Scene, not {scene!r}.")
        self._num_envs = checks.integer("num_envs", num_envs, at_least=1)
        self._device = default_device()[0] if device is None else resolve_device(device)
        threads = usable_cores() if num_threads is None else num_threads
        self._model = scene._compile()
        self._guard = ViewGuard()
        self._device_checks = DeviceChecks()
        self._sensors: list[ContactSensor] = []
        self._ray_sensors: list[Any] = []  # for the viewer to draw
        self._derived: list[Derived] = []
        threads = checks.integer("num_threads", threads, at_least=1)
        if threads > MAX_THREADS:
            raise VecrlError(f"num_threads is {threads:,}. Use at most {MAX_THREADS:,}; one for each core is best.")
        variant = Variant.of(self._model, self._device.type)
        self._bytes_each = bytes_each(self._model, variant)
        with torch.inference_mode(False):
            if self._device.type == "cuda":
                check_local_memory(self._device, local_bytes(variant))
            check_kernel(self._device, variant)
            check_memory(self._device, num_envs, self._bytes_each)
            self._table = Table(self._model, num_envs, self._device, threads, variant)
            self._actors = {
                actor.name: Actor(self, actor.name, actor.asset, index, self._model.trees[index])
                for index, actor in enumerate(self._model.actors)
            }
        self._blueprint = scene._blueprint
        self._advance: Callable[[int, int], None] = self._table.launch  # another engine may take its place
        self._unseen_scenery = "world" in scene._blueprint.file_actors
        _check_weights(self._model, self._table.fields["dof_inverse_weight"][0])

    @property
    def num_envs(self) -> int:
        return self._num_envs

    @property
    def device(self) -> torch.device:
        return self._device

    @property
    def dt(self) -> float:
        return self._model.dt

    @property
    def actor_names(self) -> list[str]:
        return list(self._actors)

    def actor(self, name: str) -> Actor:
        if not isinstance(name, str) or name not in self._actors:
            raise VecrlError(f"There is no actor {name!r}. {suggest(name, self._actors)}")
        return self._actors[name]

    def step(self, steps: int = 1, *, before_each: Callable[[], None] | None = None) -> None:
        """Takes `steps` steps of `dt`, over which forces are averaged. Without `before_each` it is one launch."""
        steps = checks.integer("sim.step: steps", steps, at_least=1)
        if steps > MAX_STEPS:
            raise VecrlError(f"sim.step: steps is {steps:,}. Take at most {MAX_STEPS:,} in one call.")
        for earlier_steps in range(steps if before_each else 1):
            if before_each:
                before_each()
            self._check_without_waiting()
            self._advance(1 if before_each else steps, earlier_steps)
            self._update_sensors()
        if self._model.max_contacts < self._model.possible_contacts:
            dropped = self._table.fields["dropped_contacts"]
            overflowed = dropped > 0
            dropped.zero_()
            message = (
                f"An environment had more than max_contacts={self._model.max_contacts} contacts; some were dropped. "
                f"Raise max_contacts (sim.max_contacts in a task); at most {self._model.possible_contacts} can occur."
            )
            self._device_checks.forbid(overflowed, message, RunError)

    def ground_height(self, points: Values) -> torch.Tensor:
        """Takes (..., 2) points and gives the top of the ground there; or (..., 3), and the surface under each.

        For a buried point that is the surface above it. Past a terrain's edge it is the plane's, or else the edge's.
        """
        what = "sim.ground_height: points"
        if not (self._model.floors or self._model.terrain):
            raise VecrlError("sim.ground_height: the scene has no ground. Add one, such as with scene.add_ground().")
        if self._unseen_scenery:
            logger.warning("sim.ground_height sees planes and terrain, and not the shapes of the actor 'world'.")
            self._unseen_scenery = False
        tensor = as_floats(what, points, self._device)
        if tensor.shape[-1:] not in ((2,), (3,)):
            raise VecrlError(f"{what} has shape {tuple(tensor.shape)}. Its last size must be 2 or 3.")
        return self._table.ground_height(tensor.contiguous())

    def reset(self, envs: Envs = None) -> None:
        """Returns every actor to its place in the scene, and clears targets and forces. Parameters stay."""
        self._commit(self._begin("sim.reset", envs), "needs_reset")
        self._update_sensors()

    def check(self) -> None:
        """Waits for a GPU, and raises any error that it has found. Otherwise those surface a few calls late."""
        self._guard.check()
        self._device_checks.raise_failures(wait=True)

    def state_dict(self) -> dict[str, torch.Tensor]:
        """Returns a copy of the state and parameters of every environment."""
        self._check_without_waiting()
        return self._table.state_dict()

    def load_state_dict(self, state: Mapping[str, torch.Tensor]) -> None:
        """Takes what `state_dict` gave on any device, for the same scene and number of environments."""
        self._check_without_waiting()
        self._table.load_state_dict(state)
        self._update_sensors()

    def _check_without_waiting(self) -> None:
        self._guard.check()
        self._device_checks.raise_failures(wait=False)

    def _begin(self, what: str, envs: Envs) -> Transaction:
        self._check_without_waiting()
        return Transaction(what, select_envs(f"{what}: envs", envs, self._num_envs, self._device), self._device_checks)

    def _commit(self, call: Transaction, request: str | None = None) -> None:
        """Writes, then has the kernel bring the selected environments' derived rows up to date."""
        call.commit()
        if request:
            call.envs.raise_flag(self._table.fields[request][:, 0])
            self._table.launch()
            self._outdate()

    def _update_sensors(self) -> None:
        for sensor in self._sensors:
            sensor.update()
        self._outdate()

    def _derive(self, work: Callable[[], None]) -> Derived:
        self._derived.append(Derived(work))
        return self._derived[-1]

    def _outdate(self) -> None:
        for derived in self._derived:
            derived.is_current = False


def _check_weights(model: Model, dof_inverse_weight: torch.Tensor) -> None:
    """A dof that moves no inertia has no finite acceleration."""
    solvable = (dof_inverse_weight.isfinite() & (dof_inverse_weight > 0)).tolist()
    for actor, tree in zip(model.actors, model.trees, strict=True):
        if not all(solvable[tree["first_dof"] : tree["end_dof"]]):
            raise VecrlError(
                f"Actor '{actor.name}' can move in a way that no inertia resists. Look for a link whose <inertia> is "
                "zero, or for two joints on one axis with no mass between them, and give that link an inertia."
            )
