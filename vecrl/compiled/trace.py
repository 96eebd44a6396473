"""One run of some work, as a list of calls on memories. It refers to no tensor that the work made and dropped."""

import enum
import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from vecrl.compute import internals


class UncompilableError(Exception):
    """Its text is the reason, for the user."""


@dataclass(eq=False)
class Memory:
    """A tensor's storage."""

    number: int  # in `Trace.memories`
    dtype: torch.dtype
    size: int  # in numbers
    is_near: bool  # whether it is on the device of the kernels
    tensor: torch.Tensor | None = None  # some view of it, if it was there before the work
    is_written: bool = False


@dataclass(frozen=True)
class View:
    memory: Memory
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def dtype(self) -> torch.dtype:
        return self.memory.dtype

    def of(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.as_strided(self.shape, self.strides, self.offset)


class Number(float):
    """A Python float that a call was given. Kernels take it as an input, so another value needs no new kernel."""

    place: int  # in `Trace.numbers`


class Kind(enum.Enum):
    """All but the first are the methods of `Tracer`."""

    TORCH, LAUNCH, ADVANCE, COMPUTE, SHOW, AFTERWARDS, APPLY, FORBID = range(8)


class Call(NamedTuple):
    kind: Kind
    function: Any
    arguments: dict[str, Any]  # by name, with views for tensors
    results: Any = None
    line: str = ""  # the user's that led to it
    origin: int = 0  # the same for calls that one instruction made


@dataclass
class Trace:
    calls: list[Call] = field(default_factory=list)
    memories: list[Memory] = field(default_factory=list)
    numbers: list[float] = field(default_factory=list)
    result: Any = None

    def renumber(self) -> None:
        """By their first use in a call, which does not depend on when a cached tensor was made."""
        views = leaves([*((call.arguments, call.results) for call in self.calls), self.result], View)
        self.memories = list(dict.fromkeys(view.memory for view in views))
        for number, memory in enumerate(self.memories):
            memory.number = number

    def shape(self) -> list[Any]:
        """Equal for two traces that differ only in their `numbers`, and in where their memories are."""

        def outline(leaf: Any) -> Any:
            if isinstance(leaf, View):
                return leaf.memory.number, leaf.offset, leaf.shape, leaf.strides
            return Number if isinstance(leaf, Number) else None if isinstance(leaf, _OUTSIDE) else (type(leaf), leaf)

        def of_call(call: Call) -> Any:
            function = call.function if call.kind in (Kind.TORCH, Kind.APPLY) else None
            return call.kind, function, mapped(outline, (call.arguments, call.results))

        memories = [(each.dtype, each.size, each.is_near, each.tensor is None) for each in self.memories]
        return [memories, mapped(outline, self.result), *map(of_call, self.calls)]


_OUTSIDE = (torch.Generator, torch.ScriptObject, Exception)  # the program takes these from its own trace


def mapped(change: Callable[[Any], Any], tree: Any) -> Any:
    """Torch's `tree_map` takes ten times as long, which a start would show."""
    if isinstance(tree, dict):
        return {key: mapped(change, value) for key, value in tree.items()}
    if isinstance(tree, (list, tuple)):
        return (list if isinstance(tree, list) else tuple)([mapped(change, value) for value in tree])
    return change(tree)


def leaves(tree: Any, kind: type | tuple[type, ...]) -> list[Any]:
    if isinstance(tree, (dict, list, tuple)):
        return [leaf for value in (tree.values() if isinstance(tree, dict) else tree) for leaf in leaves(value, kind)]
    return [tree] if isinstance(tree, kind) else []


def family_of(operation: Any) -> str:
    """A torch operation's name, whether it works in place or not."""
    name = operation.overloadpacket.__name__
    return name if name.endswith("__") else name.removesuffix("_")


def written_by(operation: Any, given: dict[str, Any]) -> list[str]:
    """The names of the arguments that a torch operation changes. Batch normalisation does not declare its own."""
    return _declared_writes(operation) + ["running_mean", "running_var"] * bool(
        given.get("training") and "running_mean" in given
    )


@functools.cache
def _declared_writes(operation: Any) -> list[str]:
    return [each.name for each in internals.parameters_of(operation) if each.alias_info and each.alias_info.is_write]
