"""Fits a task's saved data to a task that may have another number of environments, or another device."""

from collections.abc import Mapping
from typing import Any

import torch

from vecrl.env.encoding import Decoder, LostError, Node
from vecrl.env.terms import Terms
from vecrl.sim.core import Core

SIMULATOR = "the simulator"  # the one memory whose environments are last


def view_node(tensor: torch.Tensor, memories: Terms) -> Node:
    """If the tensor shows a part of one of the `memories`, it is saved as that part, and so stays live."""
    for name, memory in memories.items() if tensor.numel() else ():
        if memory.untyped_storage().data_ptr() == tensor.untyped_storage().data_ptr():
            return {"view": [name, memory.stride(), list(tensor.shape), tensor.stride(), tensor.storage_offset()]}
    return None


def is_shared(rows: Any) -> bool:
    """Whether several environments all have the same value, which then belongs to none of them."""
    return len(rows) > 1 and bool((rows == rows[:1]).all())


class FittingDecoder(Decoder):
    """The rows of the saved environments are spread over the present ones: always if it `spreads`, and otherwise only
    where they are all alike, or the task has no such value of its own.
    """

    def __init__(
        self, tensors: Mapping[str, torch.Tensor], core: Core, memories: Terms, saved_envs: int, spreads: bool
    ) -> None:
        super().__init__(tensors)
        self._device, self._memories, self._spreads = core.device, memories, spreads
        self._saved_envs, self._envs = saved_envs, core.num_envs

    def tensor(self, node: Node, current: Any) -> Any:
        if "view" in node:
            return self._view(*node["view"])
        is_tensor = isinstance(current, torch.Tensor)
        device = current.device if is_tensor else "cpu" if node["on_host"] else self._device
        saved = self._for_these_envs(self.tensors[node["tensor"]], current.shape if is_tensor else None)
        if saved is None:
            return current
        if not (is_tensor and node["in_place"] and (current.shape, current.dtype) == (saved.shape, saved.dtype)):
            return saved.to(device, copy=True)
        if 0 not in current.stride():  # an expanded tensor follows the one that it shows
            current.data.copy_(saved)
        return current

    def array(self, saved: Any, current: Any) -> Any:
        fitted = self._for_these_envs(saved, getattr(current, "shape", None))
        return current if fitted is None else super().array(fitted, current)

    def sequence(self, kind: str, nodes: list[Node], current: Any, maxlen: int | None) -> Any:
        if kind == "list" and isinstance(current, list) and self._saved_envs != self._envs:
            rows = self._for_these_envs(torch.arange(len(nodes)), (len(current),))
            if rows is None:
                return current
            nodes = [nodes[row] for row in rows.tolist()]
        return super().sequence(kind, nodes, current, maxlen)

    def _view(self, name: str, of_memory: list[int], shape: list[int], strides: list[int], offset: int) -> torch.Tensor:
        if name not in self._memories:
            raise LostError(f"a view of {name}")
        memory = self._memories[name]

        def moved(distance: int) -> int:
            """The same number of steps along each axis of the memory."""
            result = 0
            for then, now in sorted(zip(of_memory, memory.stride(), strict=True), reverse=True):
                steps, distance = divmod(distance, then)
                result += steps * now
            return result

        of_envs = self._saved_envs, of_memory[-1 if name == SIMULATOR else 0]
        sizes = [self._envs if axis == of_envs else axis[0] for axis in zip(shape, strides, strict=True)]
        return memory.as_strided(sizes, list(map(moved, strides)), moved(offset))

    def _for_these_envs(self, saved: Any, shape: tuple[int, ...] | None) -> Any:
        """An axis is the environments' if it has grown as their number has; or else, if it is as long as that was."""
        before, now = self._saved_envs, self._envs
        if shape is not None and len(shape) == saved.ndim and before != now:
            axes = [axis for axis, size in enumerate(saved.shape) if size and size * now == shape[axis] * before]
        else:
            axes = [axis for axis, size in enumerate(saved.shape) if size == before][:1]
        if axes and shape is not None and not (self._spreads or is_shared(saved.swapaxes(0, axes[0]))):
            return None
        for axis in axes:
            rows = [row * before // now for row in range(saved.shape[axis] * now // before)]
            saved = saved[(slice(None),) * axis + (rows,)]
        return saved
