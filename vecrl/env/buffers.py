"""A task's per-environment tensors: those that resets clear and checkpoints hold."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from vecrl.errors import VecrlError
from vecrl.sim.capacity import check_memory
from vecrl.sim.selection import check_device
from vecrl.sim.writes import as_floats, per_row
from vecrl.support import checks

CHECKED_BYTES = 4096  # for each environment; the task's estimate covers less


class Buffers:
    def __init__(self, num_envs: int, device: torch.device) -> None:
        self.tensors: dict[str, torch.Tensor] = {}
        self._reset_values: dict[str, torch.Tensor] = {}
        self._num_envs = num_envs
        self._device = device

    def add(self, name: str, shape: int | Sequence[int], reset: Any, dtype: torch.dtype) -> torch.Tensor:
        what = f"add_state('{name}')"
        if not isinstance(dtype, torch.dtype):
            raise VecrlError(f"{what}: dtype must be one of torch's, such as torch.int64, not {dtype!r}.")
        sizes = shape if isinstance(shape, Sequence) else (shape,)
        row = [checks.integer(f"{what}: shape", size, at_least=0) for size in sizes]
        if (bytes_each := 2 * math.prod(row) * dtype.itemsize) > CHECKED_BYTES:
            check_memory(self._device, self._num_envs, bytes_each)
        self.tensors[name] = torch.zeros(self._num_envs, *row, dtype=dtype, device=self._device)
        if reset is not None:
            self.assign(name, reset)
            self._reset_values[name] = self.tensors[name].clone()
        return self.tensors[name]

    def never_reset(self) -> list[str]:
        return [name for name in self.tensors if name not in self._reset_values]

    def assign(self, name: str, value: Any) -> None:
        tensor = self.tensors[name]
        if isinstance(value, bool | int | float):
            tensor.fill_(value)
            return
        if not isinstance(value, torch.Tensor):
            value = as_floats(name, value, self._device)
        check_device(name, value, self._device)
        if value.shape not in ((), tensor.shape[1:], tensor.shape):
            raise VecrlError(f"{name} has shape {tuple(tensor.shape)}, so it cannot take {tuple(value.shape)}.")
        if value is not tensor:
            tensor.copy_(value.detach())

    def reset(self, envs: torch.Tensor) -> None:
        for name, value in self._reset_values.items():
            tensor = self.tensors[name]
            torch.where(per_row(envs, tensor), value, tensor, out=tensor)
