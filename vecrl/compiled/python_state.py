"""All that a step could read or change in Python: attributes, containers, globals, closures and generators."""

import contextlib
import functools
import itertools
import operator
import pickle
import random
import re
import sys
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch

from vecrl.compiled.lines import is_own_module
from vecrl.compiled.trace import mapped
from vecrl.compute import internals

_PLAIN = (bool, int, float, complex, str, bytes, type(None), np.generic)
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState, np.random.BitGenerator)
# The rest of vecrl is machinery, which keeps what a step depends on in tensors.
_OPEN = ("vecrl.locomotion", "vecrl.config", "vecrl.robots", "vecrl.env.terms")
_ABSENT = object()


class _Chosen:
    """A live view of some attributes or items."""

    def __init__(self, get: Callable[[Any, Any], Any], keys: list[Any]) -> None:
        self._get, self.keys = get, keys

    def __iter__(self) -> Iterator[Any]:
        return map(self._get, self.keys, itertools.repeat(_ABSENT))


class PythonState:
    """Remembers what its roots lead to. With `names`, it follows only the attributes that have one of them."""

    def __init__(self, names: Collection[str] | None = None) -> None:
        self.hazards: list[str] = []  # what can change without showing it
        self._names = names
        self._views: list[tuple[Callable[[int], str], Iterable[Any], list[Any]]] = []
        self._prints: list[tuple[str, Callable[[], Any], Any]] = []
        self._sized: list[tuple[str, Any, list[Any]]] = []  # owners of attributes, with the names that they had
        self._seen: dict[Any, Any] = {}
        self._flat: Any = None

    def add(self, path: str, value: Any, is_in_library: bool = False) -> None:
        if isinstance(value, _PLAIN) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if isinstance(value, torch.Tensor):
            if internals.has_storage(value):
                self.add_print(path, value.data_ptr)
        elif isinstance(value, np.ndarray | bytearray):
            self._add_array(path, value)
        elif isinstance(value, _GENERATORS):
            self.add_print(path, functools.partial(_pickled, value))
        elif isinstance(value, Iterator):
            self.hazards.append(f"{path} is an iterator, which keeps its place in Python")
        elif isinstance(value, dict | list | tuple | set | frozenset | deque):
            self._add_items(path, value, is_in_library)
            if type(value).__module__ != "builtins":
                self._add_object(path, value, is_in_library)
        elif isinstance(value, FunctionType | MethodType | functools.partial | property | staticmethod | classmethod):
            self._add_function(path, value)
        elif isinstance(value, type):
            for base in value.__mro__:
                if is_own_module(base.__module__) and self._seen.setdefault(("class", id(base)), path) is path:
                    self._add_attributes(base.__name__, vars(base))
        elif isinstance(value, torch.jit.ScriptModule | torch.ScriptFunction):
            self._add_script(path, value)
        elif isinstance(value, ModuleType):
            if is_own_module(value.__name__):
                self._add_attributes(value.__name__, vars(value))
        else:
            self._add_object(path, value, is_in_library)

    def add_globals(self, code: CodeType, namespace: dict[str, Any]) -> None:
        """Those that the code names."""
        fresh = [name for name in code.co_names if (id(namespace), name) not in self._seen]
        self._seen |= {(id(namespace), name): namespace for name in fresh}
        self._watch(lambda key: f"the global {key}", _Chosen(namespace.get, fresh))
        for name in code.co_names:  # which a function may import
            self.add(name, sys.modules.get(name))

    def add_print(self, path: str, take: Callable[[], Any]) -> None:
        self._prints.append((path, take, take()))

    def is_unchanged(self) -> bool:
        """Fast enough for every step."""
        if self._flat is None:
            views = [view for _, view, _ in self._views]
            sized = [*(view for view in views if not isinstance(view, _Chosen)), *(each[1] for each in self._sized)]
            sizes = [len(old) for _, view, old in self._views if not isinstance(view, _Chosen)]
            olds = [value for _, _, old in self._views for value in old]
            prints = [take for _, take, _ in self._prints], [old for _, _, old in self._prints]
            self._flat = views, olds, sized, sizes + [len(each[2]) for each in self._sized], *prints
        views, olds, sized, sizes, takes, prints = self._flat
        is_identical = list(map(len, sized)) == sizes and all(map(operator.is_, itertools.chain(*views), olds))
        return (is_identical and list(map(operator.call, takes)) == prints) or not self.changes()

    def changes(self) -> list[tuple[str, Any]]:
        """Each one's path, and its value now."""
        found = []
        for path_of, view, old in self._views:
            pairs = enumerate(itertools.zip_longest(old, list(view), fillvalue=_ABSENT))
            found += [(path_of(index), new) for index, (before, new) in pairs if not _is_same(before, new)]
        for path, attributes, keys in self._sized:
            found += [(f"{path}.{key}", attributes[key]) for key in attributes.keys() - keys if key[:2] != "__"]
        return found + [(path, None) for path, take, old in self._prints if take() != old]

    def _watch(self, path_of: Callable[..., str], view: Any, is_in_library: bool = False) -> None:
        keys, values = getattr(view, "keys", None), list(view)
        label = (lambda index: path_of(keys[index])) if keys is not None else path_of
        self._views.append((label, view, values))
        for index, value in enumerate(values):
            if value is not _ABSENT and not isinstance(value, _PLAIN):
                self.add(label(index), value, is_in_library)

    def _add_items(self, path: str, items: Any, is_in_library: bool) -> None:
        if isinstance(items, dict):
            keys = [*items, "..."]
            self._watch(lambda _: path, dict.keys(items))
            self._watch(lambda index: f"{path}[{keys[min(index, len(keys) - 1)]!r}]", dict.values(items), is_in_library)
        else:
            self._watch(lambda index: f"{path}[{index}]" if isinstance(items, tuple) else path, items, is_in_library)

    def _add_array(self, path: str, array: Any) -> None:
        owner = array
        while isinstance(owner, np.ndarray) and owner.base is not None:
            owner = owner.base
        if isinstance(owner, torch.Tensor):
            self.hazards.append(f"{path} is a NumPy view of a tensor")
        self.add_print(path, functools.partial(bytes if isinstance(array, bytearray) else np.ndarray.tobytes, array))

    def _add_script(self, path: str, script: Any) -> None:
        """TorchScript keeps its attributes in C++, and has calls that the tracer does not see."""
        if re.search("prim::(tolist|Print)", str(getattr(script, "inlined_graph", ""))):
            self.hazards.append(f"{path} is a script that prints, or calls tolist")
        for prefix, module in script.named_modules(prefix=path) if isinstance(script, torch.nn.Module) else ():
            inner = module._c
            for name, value in internals.script_attributes(inner):
                if not isinstance(value, torch.ScriptObject):
                    self.add_print(f"{prefix}.{name}", functools.partial(_script_attribute, inner, name))

    def _add_function(self, path: str, function: Any) -> None:
        if not isinstance(function, FunctionType):
            for part in ("__func__", "__self__", "fget", "func", "args", "keywords"):
                self.add(path, getattr(function, part, None))
            return
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            self._watch(lambda _, name=name: f"{name}, in the closure of {path},", _Chosen(_contents, [cell]))
        for defaults in (function.__defaults__, function.__kwdefaults__):
            self.add(f"a default argument of {path}", defaults)
        if is_own_module(function.__module__ or ""):
            self._add_attributes(path, vars(function))

    def _add_object(self, path: str, value: Any, is_in_library: bool) -> None:
        module = type(value).__module__
        is_open = (
            is_own_module(module) or module.startswith(_OPEN) or isinstance(value, torch.nn.Module | SimpleNamespace)
        )
        if is_open or not (is_in_library or module.startswith(("vecrl.", "logging"))):
            self.add(path, type(value))
            with contextlib.suppress(AttributeError):
                self._add_attributes(path, object.__getattribute__(value, "__dict__"), not is_open)
            slots = [name for base in type(value).__mro__ for name in vars(base).get("__slots__", ())]
            if slots := [name for name in slots if self._names is None or name in self._names]:
                self._watch(lambda key: f"{path}.{key}", _Chosen(functools.partial(_slot, value), slots), not is_open)

    def _add_attributes(self, path: str, attributes: Mapping[str, Any], is_in_library: bool = False) -> None:
        keys = [key for key in attributes if self._names is None or key in self._names]
        keys = [key for key in keys if key[:2] != "__" or key == "__call__"]
        self._sized.append((path, attributes, list(attributes)))
        self._watch(lambda key: f"{path}.{key}", _Chosen(attributes.get, keys), is_in_library)


def _is_same(old: Any, new: Any) -> bool:
    if type(old) is tuple and type(new) is tuple:
        return len(old) == len(new) and all(map(_is_same, old, new))
    if isinstance(old, torch.Tensor) and isinstance(new, torch.Tensor) and old is not new:
        return _outline(old) == _outline(new)  # the same view, taken again
    return old is new or (isinstance(old, _PLAIN) and type(old) is type(new) and repr(old) == repr(new))


def _outline(leaf: Any) -> Any:
    if isinstance(leaf, torch.Tensor):
        return (leaf.data_ptr(), leaf.shape, leaf.stride(), leaf.dtype) if internals.has_storage(leaf) else id(leaf)
    return repr(leaf)


def _script_attribute(module: Any, name: str) -> Any:
    return mapped(_outline, module.getattr(name))


def _contents(cell: CellType, default: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return default


def _slot(owner: Any, name: str, default: Any) -> Any:
    try:
        return object.__getattribute__(owner, name)
    except AttributeError:
        return default


def _pickled(generator: Any) -> Any:
    return None if isinstance(generator, random.SystemRandom) else pickle.dumps(generator)
