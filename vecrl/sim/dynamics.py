"""The Jacobians, mass matrices and bias forces that somebody has asked for. Each launch of the table renews them."""

import functools
import math

import torch

from vecrl.compute.tracing import tracer
from vecrl.physics.engine import Engine, Quantity
from vecrl.sim.launch import current_stream


class Dynamics:
    """`requests` are the table's rows of that name."""

    def __init__(self, engine: Engine, requests: torch.Tensor, num_envs: int) -> None:
        self._engine, self._requests, self._num_envs = engine, requests, num_envs
        self._quantities: tuple[Quantity, ...] = ()
        self.memories: list[torch.Tensor] = []
        self._stale = torch.zeros_like(requests[0])

    @property
    def is_used(self) -> bool:
        return bool(self._quantities)

    def add(self, tree: int, kind: int, frame: int, shape: tuple[int, ...]) -> torch.Tensor:
        """Returns a live view, with the environment before `shape`."""
        memory = self._stale.new_zeros(math.prod(shape), len(self._stale))
        if len(memory):
            self._quantities += (Quantity(tree, kind, frame, memory.data_ptr(), len(memory)),)
            self.memories.append(memory)
            self.renew(everywhere=True)
            self.renew(everywhere=False)  # binding a launch waits for the device, which a step must not do
        return memory[:, : self._num_envs].T.unflatten(1, shape)

    def note_requests(self) -> None:
        """Call before a launch of no steps, which changes only the environments that asked for something."""
        if self.is_used:
            envs = slice(self._num_envs)
            torch.amax(self._requests[:, envs], dim=0, out=self._stale[envs])

    def renew(self, everywhere: bool) -> None:
        if not self.is_used:
            return
        if tracing := tracer():
            tracing.launch(functools.partial(self.renew, everywhere), self.memories)
        else:
            stale = 0 if everywhere else self._stale.data_ptr()
            self._engine.find_dynamics(self._quantities, stale, current_stream(self._stale.device))
