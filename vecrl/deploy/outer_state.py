"""What a function remembers outside the task: globals, a closure's variables and default arguments."""

import dis
import gc
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from types import CodeType, FrameType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch

from vecrl.env.attributes import attributes_of
from vecrl.env.task import VecTask
from vecrl.support.own_code import is_library

MUTABLE = (dict, list, set, deque, np.ndarray)


def outer_variables(frame: FrameType, with_closure: bool) -> dict[str, Any]:
    """By name, for a frame that has just begun."""
    code, own = frame.f_code, frame.f_locals
    if is_library(frame.f_globals.get("__name__", "")):
        return {}
    names = {step.argval for step in dis.get_instructions(code) if step.opname.endswith("_GLOBAL")}
    found = {name: frame.f_globals[name] for name in sorted(names) if name in frame.f_globals}
    return found | {name: own[name] for name in code.co_freevars if name in own and with_closure}


def default_arguments(codes: Collection[CodeType]) -> dict[CodeType, list[Any]]:
    """A frame does not know its function, which holds them."""
    found: dict[CodeType, list[Any]] = {code: [] for code in codes}
    for each in gc.get_referrers(*codes):
        if isinstance(each, FunctionType) and each.__code__ in found:
            found[each.__code__] += [*(each.__defaults__ or ()), *(each.__kwdefaults__ or {}).values()]
    return found


def contents(path: str, value: Any, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """Every tensor and plain value that `value` leads to, by its path."""
    if isinstance(value, torch.Tensor | bool | int | float | str | None):
        yield path, value
    elif isinstance(value, np.ndarray | np.generic):
        yield path, value.tobytes()
    elif isinstance(value, Iterator):
        yield path, object()  # it cannot be looked into, so it counts as changed
    elif id(value) not in seen:
        seen.add(id(value))
        for suffix, child in _children(value):
            yield from contents(path + suffix, child, seen)


def _children(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, Mapping):
        return [(f"[{key if isinstance(key, str | int) else id(key)!r}]", item) for key, item in value.items()]
    if isinstance(value, list | tuple | set | deque):
        return [(f"[{index}]", item) for index, item in enumerate(value)]
    if isinstance(value, ModuleType):
        module = value.__name__
    else:
        module = str((value if isinstance(value, type) else type(value)).__module__)
    is_tasks = isinstance(value, VecTask) or (isinstance(value, type) and issubclass(value, VecTask))
    if is_tasks or (is_library(module) and not isinstance(value, SimpleNamespace)):
        return []
    found = vars(value) if isinstance(value, type | ModuleType) else attributes_of(value)
    return [(f".{name}", item) for name, item in found.items() if not name.startswith("__")]
