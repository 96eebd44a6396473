"""Turns Python's data into JSON and tensors, and back. Nothing in the result can run code."""

import array
import enum
import functools
import io
import queue
import random
import zlib
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from pathlib import PurePath
from typing import Any

import numpy as np
import torch

Node = Any  # JSON: a number, text, a bool or null as it is, and anything else as {kind: content}

DEEPEST = 12  # containers in containers
_SCALARS = {bool, int, float, str, type(None)}
_SEQUENCES: dict[str, Any] = {"list": list, "tuple": tuple, "deque": deque, "set": set, "frozenset": frozenset}
# The subclasses of those, and of dict, that can be made without an example, by `_kind`.
_MAKERS: dict[str, Callable[[Any], Any]] = {"Counter": Counter, "OrderedDict": OrderedDict, "Size": torch.Size}
_MAKERS |= {
    f"defaultdict({each.__name__})": functools.partial(defaultdict, each) for each in (int, float, list, dict, set)
}
_TOLD_BY_REPR = (bytes, complex, range, slice, PurePath, torch.dtype, torch.device, type)
_TRAINERS = (torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler)
# How to get and set the state of each kind of random generator.
_GENERATORS: dict[type, tuple[Callable[[Any], Any], Callable[[Any, Any], object]]] = {
    torch.Generator: (lambda each: each.get_state().numpy(), lambda each, state: each.set_state(torch.tensor(state))),
    random.Random: (lambda each: each.getstate(), lambda each, state: each.setstate(state)),
    np.random.RandomState: (lambda each: each.get_state(), lambda each, state: each.set_state(state)),
    np.random.Generator: (
        lambda each: each.bit_generator.state,
        lambda each, state: setattr(each.bit_generator, "state", state),
    ),
}


class LostError(Exception):
    """The value cannot be made again. Its argument says what it was."""


def is_data(value: Any, depth: int = 0) -> bool:
    if type(value) in _SCALARS:
        return True
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind not in "OV"
    if isinstance(value, torch.Tensor):
        return value.layout == torch.strided
    if isinstance(value, (dict, *_SEQUENCES.values())):
        items: Any = [*value, *value.values()] if isinstance(value, dict) else value
        return depth < DEEPEST and all(is_data(item, depth + 1) for item in items)
    return isinstance(value, int | float | str | enum.Enum)


def encode(value: Any, store: Callable[[torch.Tensor], Node], looks_inside: bool = True) -> Node:
    """`store` gives a tensor's node. With `looks_inside`, a generator or an optimiser gives its state."""
    if not is_data(value):
        state = _state_of(value) if looks_inside else None
        is_saved = state is not None and is_data(state)
        return {"object": _description(value), "state": encode(state, store) if is_saved else None}

    def data(item: Any) -> Node:
        if type(item) in _SCALARS:
            return item
        if isinstance(item, torch.Tensor):
            return store(item)
        if isinstance(item, np.ndarray | np.generic):
            raw = torch.from_numpy(np.frombuffer(bytearray(item.tobytes()), np.uint8))
            content = store(raw) if looks_inside else zlib.crc32(raw.numpy().data)
            return {"array" if isinstance(item, np.ndarray) else "number": [item.dtype.str, item.shape, content]}
        if isinstance(item, enum.Enum):
            return {"enum": item.name}
        if isinstance(item, dict):
            return {"dict": [[data(key), data(each)] for key, each in item.items()], "kind": _kind(item)}
        for kind, container in _SEQUENCES.items():
            if isinstance(item, container):
                items = sorted(item, key=repr) if "set" in kind else item
                return {kind: list(map(data, items)), "kind": _kind(item), "maxlen": getattr(item, "maxlen", None)}
        return item

    return data(value)


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    """Of plain data."""
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, dict | list | tuple | deque) and is_data(value):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)


class Decoder:
    """Rebuilds a value, inside the `current` one where it can, since other names may refer to that too."""

    def __init__(self, tensors: Mapping[str, torch.Tensor]) -> None:
        self.tensors = tensors

    def __call__(self, node: Node, current: Any = None) -> Any:
        if not isinstance(node, dict):
            return node
        kind, content = next(iter(node.items()))
        if (made := node.get("kind", kind)) != kind and made != _kind(current):
            if made not in _MAKERS:
                raise LostError(made)
            current = _MAKERS[made](())
        if kind in _SEQUENCES:
            return self.sequence(kind, content, current, node["maxlen"])
        if kind == "dict":
            result = current if isinstance(current, dict) else {}
            keys = [self(key) for key, _ in content]
            items = [(key, self(item, result.get(key))) for key, (_, item) in zip(keys, content, strict=True)]
            result.clear()
            for key, item in items:
                result[key] = item
            return result
        if kind in ("array", "number"):
            saved = np.frombuffer(self.tensors[content[2]["tensor"]].numpy(), content[0]).reshape(content[1]).copy()
            return self.array(saved, current) if kind == "array" else saved[()]
        if kind == "enum" and isinstance(current, enum.Enum):
            return type(current)[content]
        if kind == "object" and content == _description(current) and not has_hidden_state(current):
            if node["state"] is not None:
                setter = (
                    _GENERATORS[type(current)][1] if type(current) in _GENERATORS else type(current).load_state_dict
                )
                setter(current, Decoder(self.tensors)(node["state"]))
            return current
        if kind in ("tensor", "view"):
            return self.tensor(node, current)
        raise LostError(content)

    def sequence(self, kind: str, nodes: list[Node], current: Any, maxlen: int | None) -> Any:
        is_same_kind = isinstance(current, _SEQUENCES[kind])
        olds = iter(current if is_same_kind else ())
        items = [self(node, next(olds, None)) for node in nodes]
        if is_same_kind and kind in ("list", "deque", "set") and getattr(current, "maxlen", None) == maxlen:
            current.clear()
            (current.update if kind == "set" else current.extend)(items)
            return current
        if is_same_kind and kind == "tuple":
            return type(current)(*items) if hasattr(current, "_fields") else type(current)(items)
        return deque(items, maxlen) if kind == "deque" else _SEQUENCES[kind](items)

    def array(self, saved: Any, current: Any) -> Any:
        is_writable = isinstance(current, np.ndarray) and current.flags.writeable
        if not is_writable or (current.shape, current.dtype) != (saved.shape, saved.dtype):
            return saved
        current[...] = saved
        return current

    def tensor(self, node: Node, current: Any) -> Any:
        return self.tensors[node["tensor"]].clone()


def has_hidden_state(value: Any) -> bool:
    """An iterator tells nobody how far it has come."""
    return isinstance(value, Iterator) and not isinstance(value, io.IOBase)


def has_known_state(value: Any) -> bool:
    """Whether `encode` gives all that tells it from another of its type, although it is not data."""
    return type(value) in _GENERATORS or isinstance(value, (*_TRAINERS, *_TOLD_BY_REPR))


def _kind(container: Any) -> str:
    factory = f"({getattr(container.default_factory, '__name__', '')})" if isinstance(container, defaultdict) else ""
    return type(container).__name__ + factory


def _state_of(value: Any) -> Any:
    if type(value) in _GENERATORS:
        return _GENERATORS[type(value)][0](value)
    if isinstance(value, _TRAINERS):
        return value.state_dict()
    return None


def _description(value: Any) -> str:
    """All that is known of an object whose parts, if it has any, are saved under their own names."""
    if isinstance(value, _TOLD_BY_REPR):
        return repr(value)
    if (content := _unsaved_content(value)) is not None:
        return f"{type(value).__name__} with the checksum {zlib.crc32(content):08x}"
    size = f" of {len(value)}" if isinstance(value, dict | list | tuple | deque) else ""
    return getattr(value, "__qualname__", None) or type(value).__name__ + size


def _unsaved_content(value: Any) -> bytes | None:
    """Of the containers that are not data, so that a change in one is noticed. An object in them counts by its type."""
    if isinstance(value, bytearray | array.array):
        return bytes(value)
    if isinstance(value, np.ndarray) and value.dtype.kind == "V":
        return value.tobytes()
    if isinstance(value, np.ndarray | queue.Queue):
        items = value.flat if isinstance(value, np.ndarray) else list(value.queue)
        return repr([encode(item, lambda tensor: tensor.shape, looks_inside=False) for item in items]).encode()
    return None
