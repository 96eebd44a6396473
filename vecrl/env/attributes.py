"""Finds all that a task holds in Python: in its attributes, its helper objects, its class and its file's globals."""

import contextlib
import functools
import inspect
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from types import MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch.distributions import Distribution
from torch.distributions.utils import lazy_property

from vecrl.compute.reads import write_count
from vecrl.env.encoding import encode, has_known_state, is_data
from vecrl.support.own_code import is_library

MODULE_PREFIX = "vecrl_task_"  # of a file that was loaded by its path
_CONTAINERS = (Mapping, list, tuple, deque)


class Place(NamedTuple):
    """An attribute or an item."""

    owner: Any
    key: Any
    value: Any

    def assign(self, value: Any) -> None:
        if isinstance(self.owner, dict | list | deque):
            self.owner[self.key] = value
        elif isinstance(self.owner, type):
            setattr(self.owner, self.key, value)
        else:
            object.__setattr__(self.owner, self.key, value)  # a frozen dataclass may have been replaced


class Stamps(NamedTuple):
    places: dict[str, Place]  # held, so that no new tensor takes the id of an old one
    by_name: dict[str, str]
    writes: bool


class Attributes:
    """Names each place as code would reach it, such as `self.motors.action_scale` or `type(self).stage`."""

    def __init__(self, task: Any, base: type) -> None:
        self._task, self._classes = task, type(task).__mro__[: type(task).__mro__.index(base)]
        names = dict.fromkeys(each.__module__ for each in self._classes)
        self._packages = {name.partition(".")[0] for name in names}
        self._modules = [sys.modules[name] for name in names if name.startswith(MODULE_PREFIX) and name in sys.modules]
        self.roots: dict[str, Any] = {"self": task, "type(self)": type(task)}
        if self._modules:
            self.roots["module"] = self._modules[0]
        self.left_out: list[Any] = [task.settings]  # objects that something else saves

    def places(self) -> dict[str, Place]:
        """Plain data has one place. An object, or a container of objects, has one, and so has each thing in it."""
        found: dict[str, Place] = {}
        seen, left_out = {id(self._task)}, set(map(id, self.left_out))

        def visit(name: str, place: Place) -> None:
            value = place.value
            if id(value) in left_out or name in found:
                return
            if is_data(value):
                found[name] = place
                if isinstance(value, dict | list) and name.startswith("self.cfg."):
                    left_out.add(id(value))  # so that a second name for a setting cannot undo an override
            elif not _is_machinery(value):
                found[name] = place
                if id(value) not in seen:
                    seen.add(id(value))
                    enter(name, value)

        def enter(name: str, owner: Any) -> None:
            if isinstance(owner, _CONTAINERS):
                for key, value in owner.items() if isinstance(owner, Mapping) else enumerate(owner):
                    visit(f"{name}[{key!r}]", Place(owner, key, value))
            elif _is_own_function(owner):
                for key, place in _variables_of(owner):
                    visit(f"{name}.<{key}>", place)
            else:
                for key, value in self._attributes_of(owner):
                    visit(f"{name}.{key}", Place(owner, key, value))

        visit("self.cfg", Place(self._task, "cfg", self._task.cfg))
        for name, owner in self.roots.items():
            for each in {"type(self)": self._classes, "module": self._modules}.get(name, [owner]):
                enter(name, each)
        return found

    def stamps(self, writes: bool = True) -> Stamps:
        """For `changed_since`. `writes` says whether a write into a tensor will count. It reads no tensor."""
        places = self.places()
        return Stamps(places, {name: _stamp(place.value, writes) for name, place in places.items()}, writes)

    def changed_since(self, earlier: Stamps) -> set[str]:
        now = self.stamps(earlier.writes).by_name
        return {name for name, stamp in now.items() if earlier.by_name.get(name) != stamp}

    def is_stand_in(self, first: Any, value: Any) -> bool:
        """Whether `value` has replaced `first`, and may differ from it in a way that no place shows."""
        if first is value or is_data(value) or has_known_state(value) or isinstance(value, _CONTAINERS):
            return False
        if _is_own_function(first) and _is_own_function(value):
            return first.__code__ is not value.__code__
        if self._is_open(value) or type(value).__module__.startswith("vecrl."):
            return False
        with contextlib.suppress(Exception):  # a library's comparison may raise anything
            return (first == value) is not True
        return True

    def has_second_name(self, setting: Any) -> bool:
        owners = [self._task, *(place.value for name, place in self.places().items() if name[:8] != "self.cfg")]
        return any(value is setting for owner in owners for _, value in self._attributes_of(owner))

    def may_add(self, owner: Any, key: str) -> bool:
        """Whether that is an attribute which `places` would then find, and which hides none that it passes over."""
        is_open = any(owner is root for root in self.roots.values()) or self._is_open(owner)
        hidden = inspect.getattr_static(owner, key, None)
        may_hide = is_data(hidden) or isinstance(
            hidden, functools.cached_property | lazy_property | MemberDescriptorType
        )
        return is_open and may_hide and key[:2] != "__"

    def _attributes_of(self, owner: Any) -> Iterable[tuple[str, Any]]:
        if isinstance(owner, type | ModuleType):
            if owner not in (*self._classes, *self._modules):
                return []
            return [(key, value) for key, value in vars(owner).items() if key[:2] != "__" and not _is_code(value)]
        if type(owner).__module__.startswith(
            "vecrl.locomotion"
        ):  # what a part keeps private, it derives or has in `add_state`
            return [(key, value) for key, value in vars(owner).items() if key[0] != "_"]
        return attributes_of(owner).items() if self._is_open(owner) else []

    def _is_open(self, owner: Any) -> bool:
        """A library's objects are its own business."""
        module = type(owner).__module__
        is_own = owner is self._task.cfg or module.partition(".")[0] in self._packages or not is_library(module)
        return is_own or isinstance(owner, torch.nn.Module | Distribution | SimpleNamespace)


def attributes_of(owner: Any) -> dict[str, Any]:
    """Those in slots too."""
    state = object.__getstate__(owner)
    return {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else state or {}  # type: ignore[return-value]


def _is_own_function(value: Any) -> bool:
    return inspect.isfunction(value) and not is_library(value.__module__ or "")


def _variables_of(function: Any) -> Iterator[tuple[str, Place]]:
    """What a closure remembers."""
    for key in ("__defaults__", "__kwdefaults__"):
        if value := getattr(function, key):
            yield key.strip("_"), Place(function, key, value)
    for key, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it is not bound yet
            if not isinstance(cell.cell_contents, type | ModuleType):
                yield key, Place(cell, "cell_contents", cell.cell_contents)


def _stamp(value: Any, writes: bool) -> str:
    def of_tensor(tensor: torch.Tensor) -> list[int]:
        return [id(tensor), write_count(tensor) if writes and not tensor.is_inference() else 0]

    return repr(encode(value, of_tensor, looks_inside=False))


def _is_machinery(value: Any) -> bool:
    module = type(value).__module__
    return module.startswith("vecrl.") and not module.startswith("vecrl.locomotion")


def _is_code(value: Any) -> bool:
    return isinstance(value, type | ModuleType) or inspect.isroutine(value) or inspect.isdatadescriptor(value)
