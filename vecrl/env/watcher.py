"""Watches steps for what a CUDA graph could not replay. It works on any device, so a CPU can find these too.

A replayed step runs no Python. It must therefore never wait for the device, and all that changes must change
inside tensors that stay in place.
"""

import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from vecrl.env.task import VecTask
from vecrl.env.terms import RewardWeights
from vecrl.reads import largest_on_cpu, read_on_cpu

_READS = {"item", "tolist", "numpy", "cpu", "equal", "allclose", "is_nonzero"}
_READS |= {"__bool__", "__int__", "__float__", "__index__", "__array__", "__format__", "__repr__", "__contains__"}
_DATA_DEPENDENT_SHAPES = {"nonzero", "argwhere", "masked_select", "unique", "unique_consecutive", "bincount"}
_HOST_COPIES = {"tensor", "as_tensor", "asarray", "new_tensor"}
_TORCH = Path(torch.__file__).parent
_PACKAGE = Path(__file__).parents[1]


class StepWatcher(TorchFunctionMode):
    """Collects `obstacles`. Let a step or two pass first: the first ones fill caches."""

    def __init__(self, task: VecTask) -> None:
        super().__init__()
        self.obstacles: list[str] = []
        self._task = task

    @contextmanager
    def watching(self) -> Iterator[None]:
        before = snapshot(self._task)
        with self:
            yield
        after = snapshot(self._task)
        for name in changes(before, after):
            if any(isinstance(state.get(name), torch.Tensor) for state in (before, after)):
                self._report(f"{name} is bound to a new tensor; create it with add_state, or copy_ into it")
            else:
                self._report(f"{name} is a Python value that changes; keep it in a tensor from add_state")

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        reason = _why_it_synchronises(getattr(func, "__name__", ""), args, kwargs or {})
        if reason and sys._getframe(1).f_code not in (read_on_cpu.__code__, largest_on_cpu.__code__):
            self._report(f"{_calling_line(sys._getframe(1))}: {reason}")
        return func(*args, **(kwargs or {}))

    def _report(self, obstacle: str) -> None:
        if obstacle not in self.obstacles:
            self.obstacles.append(obstacle)


def _why_it_synchronises(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
    if name in _READS:
        return f"{name} waits for the device; keep the value in a tensor"
    if name in _HOST_COPIES and not any(isinstance(argument, torch.Tensor) for argument in args[-1:]):
        return f"{name} copies from the host; create the tensor once, in setup"
    counted = name == "repeat_interleave" and "output_size" not in kwargs and isinstance(args[-1], torch.Tensor)
    if name in _DATA_DEPENDENT_SHAPES or (name == "where" and len(args) + len(kwargs) == 1) or (counted and args[1:]):
        return f"the shape that {name} gives depends on the data; use torch.where with a mask"
    if name in ("__getitem__", "__setitem__"):
        indices = args[1] if isinstance(args[1], tuple) else (args[1],)
        if any(isinstance(index, list) for index in indices):
            return "a list as an index is copied from the host; use a slice, or a tensor made in setup"
        masks = [index for index in indices if isinstance(index, torch.Tensor) and index.dtype == torch.bool]
        fills = name == "__setitem__" and len(masks) == 1 and not isinstance(args[2], torch.Tensor)
        if masks and not fills:
            return "the shape that a mask selects depends on the data; use torch.where"
    return None


def _calling_line(innermost: FrameType) -> str:
    """The task's own line if there is one on the way out to `VecTask.step`, else the innermost."""
    frame: FrameType | None = innermost
    while frame and frame.f_code is not VecTask.step.__code__:
        file = Path(frame.f_code.co_filename)
        if not file.is_relative_to(_TORCH) and not file.is_relative_to(_PACKAGE):
            return f"{file}, line {frame.f_lineno}"
        frame = frame.f_back
    return f"{innermost.f_code.co_filename}, line {innermost.f_lineno}"


def changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """The paths at which two snapshots hold another tensor, or another plain value."""

    def differ(old: Any, new: Any) -> bool:
        return old is not new and (isinstance(old, torch.Tensor) or isinstance(new, torch.Tensor) or old != new)

    return [name for name in {**before, **after} if differ(before.get(name), after.get(name))]


def snapshot(task: VecTask) -> dict[str, Any]:
    """Every tensor and plain value that the task's own attributes lead to, by its path."""
    found: dict[str, Any] = {}
    seen = {id(task), id(task.sim), id(task.random), id(task.settings)}

    def visit(path: str, value: Any) -> None:
        if isinstance(value, torch.Tensor | bool | int | float | str | None):
            found[path] = value
        elif hasattr(value, "tobytes"):
            found[path] = value.tobytes()
        elif id(value) not in seen:
            seen.add(id(value))
            for suffix, child in _children(value):
                visit(path + suffix, child)

    for name, value in vars(task).items():
        if not name.startswith("_VecTask__"):
            visit(f"self.{name}", value)
    for base in type(task).__mro__[: type(task).__mro__.index(VecTask)]:
        for name, value in vars(base).items():
            if not name.startswith("__"):
                visit(f"{base.__name__}.{name}", value)
    return {path: value for path, value in found.items() if not path.startswith("self._faults")}


def _children(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, RewardWeights):
        value = value._values  # looking one up would count as a read by the task
    if isinstance(value, Mapping):
        return [(f"[{key!r}]", item) for key, item in value.items()]
    if isinstance(value, list | tuple | set | deque):
        return [(f"[{index}]", item) for index, item in enumerate(value)]
    is_simulator = type(value).__module__.startswith("vecrl.sim")
    if is_simulator or isinstance(value, type | ModuleType) or not hasattr(value, "__dict__"):
        return []
    return [(f".{name}", item) for name, item in vars(value).items()]
