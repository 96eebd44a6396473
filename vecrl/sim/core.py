"""The simulator's core: what `Sim` and its actors act on, and what tools such as the viewer are handed."""

from collections.abc import Callable
from typing import Any

import torch

from vecrl.compute.tracing import tracer
from vecrl.errors import VecrlError
from vecrl.physics.blueprint import Blueprint
from vecrl.physics.compiler import Variant
from vecrl.physics.engine import bytes_each, local_bytes
from vecrl.physics.model import Model
from vecrl.sim.alerts import Alerts
from vecrl.sim.capacity import check_local_memory, check_memory
from vecrl.sim.devices import DeviceChecks
from vecrl.sim.selection import Envs, select_envs
from vecrl.sim.self_check import check_kernel
from vecrl.sim.sensors import ContactSensor
from vecrl.sim.table import Table, ViewGuard
from vecrl.sim.writes import Transaction

MAX_BODIES = 1000  # their scratch space must fit on a worker's stack

# Advances the table by a number of physics steps. Its mean forces go on from a second number of earlier steps.
Backend = Callable[[int, int], None]


class Core:
    """The model, the table of every environment's state, the sensors, and the backend that takes physics steps."""

    def __init__(self, blueprint: Blueprint, num_envs: int, device: torch.device, threads: int, debug: bool) -> None:
        if not blueprint.actors:
            raise VecrlError("The scene has no actors. Call scene.add_actor(name, asset).")
        if (bodies := sum(len(actor.asset.bodies) for actor in blueprint.actors.values())) > MAX_BODIES:
            raise VecrlError(f"The scene has {bodies:,} bodies, over the limit of {MAX_BODIES:,}. Fix some joints.")
        self.blueprint, self.num_envs, self.device = blueprint, num_envs, device
        self.model = Model(blueprint)
        self.guard, self.device_checks = ViewGuard(), DeviceChecks()
        self.contact_sensors: list[ContactSensor] = []
        self.readings: dict[str, torch.Tensor] = {}  # the Jacobians, force sensors and so on that were asked for
        self.force_sensors: list[tuple[str, int]] = []  # each an actor, and one of its frames
        self.ray_sensors: list[Any] = []  # for the viewer to draw
        variant = Variant.of(self.model, device.type)
        variant = variant._replace(checked=variant.checked or debug)
        self.bytes_each = bytes_each(self.model, variant)
        if device.type == "cuda":
            check_local_memory(device, local_bytes(variant))
        check_kernel(device, variant)
        check_memory(device, num_envs, self.bytes_each)
        self.table = Table(self.model, num_envs, device, threads, variant)
        self.backend: Backend = self.table.launch  # MuJoCo may take its place
        self.alerts = Alerts(self.model, self.table.memory, num_envs)
        self._check_weights()

    def check_without_waiting(self) -> None:
        self.guard.check()
        if not tracer():  # a compiled step asks once, before it begins
            self.device_checks.raise_failures(wait=False)
            self.alerts.report()

    def begin(self, what: str, envs: Envs) -> Transaction:
        self.check_without_waiting()
        return Transaction(what, select_envs(f"{what}: envs", envs, self.num_envs, self.device), self.device_checks)

    def commit(self, call: Transaction, request: str | None = None, tree: int = 0) -> None:
        """Writes, then has the kernel bring the selected environments' derived rows up to date."""
        call.commit()
        if request:
            call.envs.raise_flag(self.table.fields[request][:, tree])
            self.table.serve(request)

    def update_sensors(self) -> None:
        for sensor in self.contact_sensors:
            sensor.update()

    def _check_weights(self) -> None:
        """A dof that moves no inertia has no finite acceleration."""
        inverse_weights = self.table.fields["dof_inverse_weight"][0]
        solvable = (inverse_weights.isfinite() & (inverse_weights > 0)).tolist()
        for actor, tree in zip(self.model.actors, self.model.trees, strict=True):
            if not all(solvable[tree["first_dof"] : tree["end_dof"]]):
                raise VecrlError(
                    f"Actor '{actor.name}' can move in a way that no inertia resists. Look for a link whose <inertia> "
                    "is zero, or for two joints on one axis with no mass between them, and give that link an inertia."
                )
