"""Holds `compute_observations` to changing nothing, since a step calls it twice, and a tool at any time."""

import contextlib
import operator
from collections.abc import Iterator
from typing import Any

import torch

from vecrl.compute.reads import write_count
from vecrl.compute.tracing import untraced
from vecrl.env.attributes import Attributes
from vecrl.env.encoding import tensors_in
from vecrl.errors import VecrlError, abridged

THOROUGH_CALLS = 4  # and then each call whose number is a power of two


class SideEffects:
    """Every call is checked for writes to tensors and to the task's attributes. Ever fewer are searched through."""

    def __init__(
        self, task: Any, attributes: Attributes, hook: str = "compute_observations", why: str = "runs twice in a step"
    ) -> None:
        self._task, self._attributes, self._hook, self._why = task, attributes, hook, why
        self._tensors: list[torch.Tensor] = []
        self._names: list[str] = []
        self._calls = 0

    @contextlib.contextmanager
    def forbidden(self) -> Iterator[None]:
        self._calls += 1
        is_thorough = self._calls < THOROUGH_CALLS or self._calls.bit_count() == 1
        if is_thorough:
            with untraced():
                self._find_tensors()
                stamps = self._attributes.stamps(writes=False)
        own, writes = dict(vars(self._task)), self._writes()
        yield
        changed, now = [], vars(self._task)
        if (after := self._writes()) != writes:
            changed += [name for name, old, new in zip(self._names, writes, after, strict=True) if old != new]
        if len(now) != len(own) or not all(map(operator.is_, own.values(), now.values())):
            changed += [f"self.{name}" for name in now if name not in own or own[name] is not now[name]]
        if is_thorough:
            with untraced():
                changed += sorted(name for name in self._attributes.changed_since(stamps) if name[:5] == "self.")
        if changed:
            raise VecrlError(
                f"{self._hook} changes {abridged(changed)}, but it {self._why}, and so must change "
                "nothing. Move that to post_physics_step and reset_envs, or use a local variable."
            )

    def _writes(self) -> list[int]:
        return list(map(write_count, self._tensors))

    def _find_tensors(self) -> None:
        core = self._task.sim.core
        readings = {id(value) for sensor in core.ray_sensors for value in vars(sensor).values()}  # taken once a step
        named = [("the simulator's state", core.table.memory)] + [
            (name, tensor)
            for name, place in self._attributes.places().items()
            for tensor in tensors_in(place.value)
            if id(tensor) not in readings and not tensor.is_inference()
        ]
        self._names, self._tensors = [name for name, _ in named], [tensor for _, tensor in named]
