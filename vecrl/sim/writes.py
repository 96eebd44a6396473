"""One call of a setter: every argument is checked first, and only then is anything written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch

from vecrl.errors import VecrlError
from vecrl.sim.devices import DeviceChecks
from vecrl.sim.selection import EnvSelection, as_index, check_device, constant
from vecrl.support import checks

Values: TypeAlias = float | Sequence[Any] | np.ndarray | torch.Tensor | Mapping[str, Any]

LARGEST_CONSTANT = 256  # longer lists are data, and not worth keeping on the device


@dataclass
class Write:
    what: str
    target: torch.Tensor  # (envs, entries) or (envs, entries, width)
    columns: tuple[int, ...]
    value: torch.Tensor  # broadcasts to (rows, columns) or (rows, columns, width)


class Transaction:
    def __init__(self, what: str, envs: EnvSelection, device_checks: DeviceChecks) -> None:
        self.what = what
        self.envs = envs
        self._device_checks = device_checks
        self._writes: list[Write] = []
        # Whether (rows, 1) may stand for all columns. For states and forces that shape is likelier a mistake.
        self.spreads_columns = False

    def stage(
        self, argument: str, target: torch.Tensor, value: Values | None, columns: tuple[int, ...], names: Sequence[str]
    ) -> list[Write]:
        """Prepares `target[envs, columns] = value`."""
        writes = self.parse(argument, target, value, columns, names)
        self._writes += writes
        return writes

    def add(self, write: Write) -> None:
        self._writes.append(write)

    def parse(
        self, argument: str, target: torch.Tensor, value: Values | None, columns: tuple[int, ...], names: Sequence[str]
    ) -> list[Write]:
        """Checks a value without staging it. In a {pattern: value}, later patterns win."""
        what = f"{self.what}: {argument}"
        if value is None:
            return []
        parts: list[tuple[tuple[int, ...], Any]] = [(columns, value)]
        if isinstance(value, Mapping):
            chosen = [names[column] for column in columns]
            parts = [(tuple(columns[i] for i in checks.matching(what, key, chosen)), value[key]) for key in value]
        return [
            Write(what, target, where, self._shaped(what, part, target, (len(where), *target.shape[2:])))
            for where, part in parts
        ]

    def stage_vector(self, argument: str, target: torch.Tensor, value: Values | None) -> list[Write]:
        """Like `stage`, for a target of shape (envs, width) whose columns have no names."""
        if isinstance(value, Mapping):
            raise VecrlError(f"{self.what}: {argument} must be {target.shape[1]} numbers or a tensor, not a dict.")
        return self.stage(argument, target, value, tuple(range(target.shape[1])), ())

    def current(self, write: Write) -> torch.Tensor:
        """What `write` would replace."""
        values = write.target[:, as_index(write.columns, write.target.device)]
        return values if self.envs.ids is None else values[self.envs.ids]

    def forbid(self, write: Write, wrong: torch.Tensor, rule: str) -> None:
        """Refuses the call if `wrong` holds in a selected environment."""
        if self.envs.mask is not None:
            wrong = wrong & per_row(self.envs.mask, write.target)
        self._device_checks.forbid(wrong, f"{write.what} {rule}")

    def forbid_negative(self, writes: Sequence[Write]) -> None:
        for write in writes:
            self.forbid(write, ~((write.value >= 0) & write.value.isfinite()), "must be finite, and zero or more.")

    def commit(self) -> None:
        for write in self._writes:
            if self.envs.ids is None and self.envs.mask is None and _is_all(write.columns, write.target.shape[1]):
                write.target.copy_(write.value)  # indexing would cost more than the copy
                continue
            columns = as_index(write.columns, write.target.device)
            if self.envs.ids is not None:
                rows = self.envs.ids if isinstance(columns, slice) else self.envs.ids[:, None]
                write.target[rows, columns] = write.value
            elif self.envs.mask is not None:
                mask = per_row(self.envs.mask, write.target)
                write.target[:, columns] = torch.where(mask, write.value, write.target[:, columns])
            else:
                write.target[:, columns] = write.value

    def _shaped(self, what: str, value: Any, target: torch.Tensor, row: tuple[int, ...]) -> torch.Tensor:
        tensor = as_floats(what, value, target.device)
        if tensor.untyped_storage().data_ptr() == target.untyped_storage().data_ptr():
            tensor = tensor.clone()  # a view of the simulator could change under an earlier write of this call
        rows = self.envs.rows
        if tensor.shape in ((), row[1:], row, (1, *row), (rows, *row)):
            return tensor
        if self.spreads_columns and tensor.shape == (rows, 1, *row[1:]):
            return tensor
        if row[0] == 1 and tensor.shape == (rows, *row[1:]):
            return tensor.unsqueeze(1)
        each = "environment" if self.envs.ids is None else "id"
        raise VecrlError(
            f"{what} has shape {tuple(tensor.shape)}. It must be a number, one row of shape {row}, "
            f"or a row per {each}: {(rows, *row)}."
        )


def as_floats(what: str, value: Any, device: torch.device) -> torch.Tensor:
    """Returns a float32 tensor on `device`, which must not be written to."""
    if isinstance(value, torch.Tensor):
        check_device(what, value, device)
        if value.dtype == torch.bool or value.is_complex():
            raise VecrlError(f"{what} has type {value.dtype}. It must hold real numbers.")
        return value.detach().float()
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError):
        array = np.asarray(None)
    if array.dtype.kind not in "fiu":
        raise VecrlError(f"{what} is {value!r}. It must be a number, or a tensor, array or even list of numbers.")
    if array.size > LARGEST_CONSTANT:
        return torch.tensor(array.astype(np.float32), device=device)
    return constant(tuple(array.ravel().tolist()), torch.float32, device).view(array.shape)


def per_row(mask: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    """Shapes a mask of environments to broadcast against `target`."""
    return mask.view(-1, *[1] * (target.ndim - 1))


def _is_all(columns: tuple[int, ...], count: int) -> bool:
    return columns == tuple(range(count))
