"""Turns the `envs`, `dofs` and `bodies` arguments of a setter into checked indices."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch
from torch.utils.weak import WeakIdKeyDictionary

from vecrl.compute.reads import write_count
from vecrl.compute.tracing import untraced
from vecrl.errors import VecrlError
from vecrl.support import checks

Envs: TypeAlias = torch.Tensor | np.ndarray | Sequence[int] | int | None
Names: TypeAlias = str | int | Sequence[str] | Sequence[int] | torch.Tensor | np.ndarray | None

# Tensors that `find_dofs` and `find_bodies` gave out, with their version and contents, so that using one is no read.
_known_indices = WeakIdKeyDictionary()
# A graph holds only addresses, so what it reads must outlive the cache.
_captured_constants: dict[int, torch.Tensor] = {}


@dataclass(frozen=True)
class EnvSelection:
    """All environments, or those of `mask`, or those of `ids`."""

    rows: int  # how many rows a value has, if it has one for each
    mask: torch.Tensor | None = None
    ids: torch.Tensor | None = None

    def raise_flag(self, flags: torch.Tensor) -> None:
        if self.mask is not None:
            flags.masked_fill_(self.mask, 1)
        elif self.ids is not None:
            flags.index_fill_(0, self.ids, 1)
        else:
            flags.fill_(1)


def select_envs(what: str, envs: Envs, num_envs: int, device: torch.device) -> EnvSelection:
    if envs is None:
        return EnvSelection(num_envs)
    if isinstance(envs, torch.Tensor):
        check_device(what, envs, device)
    given = envs if isinstance(envs, torch.Tensor) else _as_array(what, envs)
    if given.dtype in (torch.bool, np.dtype(bool)):
        if given.shape != (num_envs,):
            raise VecrlError(f"{what} is a mask of shape {tuple(given.shape)}. It must have shape ({num_envs},).")
        return EnvSelection(num_envs, mask=given if isinstance(given, torch.Tensor) else torch.tensor(given).to(device))
    ids = _checked_ids(what, given, num_envs)
    return EnvSelection(len(ids), ids=torch.tensor(ids, dtype=torch.int64, device=device))


def select_names(what: str, selection: Names, names: Sequence[str], device: torch.device) -> tuple[int, ...]:
    if selection is None:
        return tuple(range(len(names)))
    if isinstance(selection, str):
        return tuple(checks.matching(what, selection, names))
    if isinstance(selection, torch.Tensor):
        check_device(what, selection, device)
        version, known = _known_indices.get(selection, (None, None))
        if known is not None and version == write_count(selection):
            selection = known
    elif isinstance(selection, Sequence) and any(isinstance(item, str) for item in selection):
        selection = [index for pattern in selection for index in checks.matching(what, pattern, names)]
    given = selection if isinstance(selection, torch.Tensor) else _as_array(what, selection)
    return tuple(_checked_ids(what, given, len(names)))


def index_tensor(indices: tuple[int, ...], device: torch.device) -> torch.Tensor:
    with torch.inference_mode(False):
        result = constant(indices, torch.int64, device).clone()
    _known_indices[result] = (write_count(result), indices)
    return result


def as_index(columns: tuple[int, ...], device: torch.device) -> slice | torch.Tensor:
    if columns and columns == tuple(range(columns[0], columns[-1] + 1)):
        return slice(columns[0], columns[-1] + 1)
    return constant(columns, torch.int64, device)


def constant(values: tuple[Any, ...] | float, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """A shared tensor that nobody writes to. Copying the numbers to a GPU at every step would synchronise."""
    tensor = _recent_constant(values, dtype, device)
    if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
        _captured_constants[id(tensor)] = tensor
    return tensor


@functools.lru_cache(maxsize=1024)
def _recent_constant(values: tuple[Any, ...] | float, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    with torch.inference_mode(False), untraced():
        return torch.tensor(values, dtype=dtype, device=device)


def check_device(what: str, tensor: torch.Tensor, device: torch.device) -> None:
    if tensor.device != device:
        raise VecrlError(f"{what} is on {tensor.device}, but the simulator is on {device}. Pass it .to('{device}').")


def _as_array(what: str, values: Any) -> np.ndarray:
    try:
        return np.asarray(values)
    except (ValueError, TypeError, RuntimeError):
        raise VecrlError(f"{what} is {values!r}. It must be a flat list or tensor of ids.") from None


def _checked_ids(what: str, given: torch.Tensor | np.ndarray, count: int) -> list[int]:
    valid = f"Valid ids are whole numbers from 0 to {count - 1}." if count else "There are no valid ids."
    if given.ndim > 1:
        raise VecrlError(f"{what} has shape {tuple(given.shape)}; flatten it. {valid}")
    ids: list[int] = given.reshape(-1).tolist()
    seen = set()
    for index in ids:
        if type(index) is not int:
            raise VecrlError(f"{what} holds {index!r}, of type {given.dtype}. {valid}")
        if not 0 <= index < count:
            raise VecrlError(f"{what} holds {index}, which is out of range. {valid}")
        if index in seen:
            raise VecrlError(f"{what} holds {index} more than once; give each once. {valid}")
        seen.add(index)
    return ids
