"""The values that a task's attributes lead to, by their paths."""

from collections import deque
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import torch

from vecrl.env.task import VecTask, own_attributes
from vecrl.env.terms import RewardWeights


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

    for name, value in own_attributes(task).items():
        visit(f"self.{name}", value)
    for base in type(task).__mro__[: type(task).__mro__.index(VecTask)]:
        for name, value in vars(base).items():
            if not name.startswith("__"):
                visit(f"{base.__name__}.{name}", value)
    return found


def _children(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, RewardWeights):
        value = value.copy()
    if isinstance(value, Mapping):
        return [(f"[{key!r}]", item) for key, item in value.items()]
    if isinstance(value, list | tuple | set | deque):
        return [(f"[{index}]", item) for index, item in enumerate(value)]
    is_simulator = type(value).__module__.startswith("vecrl.sim")
    if is_simulator or isinstance(value, type | ModuleType) or not hasattr(value, "__dict__"):
        return []
    return [(f".{name}", item) for name, item in vars(value).items()]
