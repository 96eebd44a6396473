"""Expressions for one environment, and the stores that make each kernel of a step.

A number is known by its memory, its offset in environment 0 and its stride over environments, so views need no rules.
Any dimension that is as long as there are environments may be taken for theirs: a wrong guess costs speed alone, since
a kernel ends wherever one thread could touch what another writes.
"""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import torch

from vecrl.compiled.trace import Memory, Number, View

TYPES = {torch.bool: "B", torch.int32: "I", torch.int64: "L", torch.float32: "F", torch.float64: "D"}
MOST_COLUMNS = 640  # for each environment; a wider tensor stays with torch
MOST_NODES = 60_000  # all calls after that do, or compiling would take minutes
NOTICE = -1  # the number of a check that is no error, but asks for the work that may be left out afterwards

Nodes = npt.NDArray[np.int64]


class UnsupportedError(Exception):
    """The call stays a torch call, between two kernels."""


class Cell(NamedTuple):
    memory: Memory
    offset: int
    stride: int


class Node(NamedTuple):
    operation: str  # a function of lanes.h, or "literal", "input", "env", "load" or "lookup"
    type: str
    operands: tuple[int, ...] = ()
    detail: Any = None


class Value(NamedTuple):
    """A tensor, with a size of 1 in the environments' dimension. Without one, it is the same for all."""

    nodes: Nodes
    env: int | None
    dtype: torch.dtype


@dataclass
class Segment:
    """What becomes one kernel."""

    stores: dict[Cell, int] = field(default_factory=dict)
    checks: list[tuple[int, int, int]] = field(default_factory=list)  # each one's number, condition and culprit


@dataclass
class Contents:
    """What is known of a memory."""

    is_real: bool  # or else its numbers exist only as expressions
    stride: int | None = None  # of the present accesses; it is kept as the best guess after a barrier
    cells: dict[int, int] = field(default_factory=dict)  # by offset: those that are written and not yet stored
    loads: dict[Cell, int] = field(default_factory=dict)  # those that still hold
    seen: dict[tuple[int, int], int] = field(default_factory=dict)  # the offsets since the last barrier
    is_tangled: bool = False  # whether, since then, a thread may have read what another could write
    is_written: bool = False  # since then


class Graph:
    def __init__(self, num_envs: int) -> None:
        self.num_envs = num_envs
        self.nodes: list[Node] = []
        self.homes: list[int] = []  # the segment in which each node was first wanted
        self.expiry: dict[int, int] = {}  # the last segment in which a load gives the same number
        self.segments = [Segment()]
        self.inputs: list[tuple[str, Any, list[int]]] = []  # each one's type, value, and places in `Trace.numbers`
        self.before_access: Any = lambda view: None
        self.tangled: set[Memory] = set()  # those that needed a barrier
        self._numbers: dict[Any, int] = {}
        self._contents: dict[Memory, Contents] = {}

    # Expressions.

    def node(self, operation: str, type: str, *operands: int, detail: Any = None) -> int:
        key = operation, type, operands, detail
        if (number := self._numbers.get(key)) is None:
            number = self._numbers[key] = self._new(Node(*key))
        return number

    def literal(self, value: float, type: str) -> int:
        number = bool(value) if type == "B" else float(value).hex() if type in "FD" else int(value)
        return self.node("literal", type, detail=number)

    def input(self, value: float, type: str, origin: int) -> int:
        """Equal numbers from two places in the code stay two inputs, so that the source does not depend on them."""
        if type == "B" or isinstance(value, bool):
            return self.literal(value, type)
        key = "input", type, origin, repr(value)
        if key not in self._numbers:
            self._numbers[key] = self._new(Node("input", type, (), len(self.inputs)))
            self.inputs.append((type, value, []))
        if isinstance(value, Number):
            self.inputs[self.nodes[self._numbers[key]].detail][2].append(value.place)
        return self._numbers[key]

    def cast(self, node: int, type: str) -> int:
        source = self.nodes[node]
        if source.type == type:
            return node
        if type == "B":
            return self.node("ne", "B", node, self.literal(0, source.type))
        if source.type == "B":
            return self.pick(node, self.literal(1, type), self.literal(0, type))
        return self.node(f"truncated<{type}>" if source.type in "FD" and type in "IL" else f"to<{type}>", type, node)

    def pick(self, condition: int, yes: int, no: int) -> int:
        test, otherwise = self.nodes[condition], self.nodes[no]
        if test.operation == "literal" or yes == no:
            return yes if test.detail else no
        if otherwise.operation == "pick" and otherwise.operands[0] == condition:
            no = otherwise.operands[2]
        return self.node("pick", otherwise.type, condition, yes, no)

    # Memory.

    def env_dimension(self, view: View) -> int | None:
        if self.num_envs == 1:
            return None
        found = [dim for dim, size in enumerate(view.shape) if size == self.num_envs]
        usual = self._of(view.memory).stride
        return next((dim for dim in found if view.strides[dim] == usual), found[0] if found else None)

    def read(self, view: View) -> Value:
        env = self.env_dimension(view)
        offsets, stride, contents = self._access(view, env, writes=False)
        kind, cells, loads = TYPES[view.dtype], contents.cells, contents.loads

        def at(offset: int) -> int:
            if offset in cells:
                return cells[offset]
            if not contents.is_real:
                return self.literal(0, kind)
            if (cell := Cell(view.memory, offset, stride)) not in loads:
                loads[cell] = self._new(Node("load", kind, (), cell))
            return loads[cell]

        nodes = np.array([at(offset) for offset in offsets.ravel().tolist()], np.int64)
        return Value(nodes.reshape(offsets.shape), env, view.dtype)

    def write(self, view: View, value: Value) -> None:
        """The value broadcasts to the view."""
        env = self.env_dimension(view) if value.env is None else value.env + len(view.shape) - value.nodes.ndim
        if value.env is None and env is not None:
            place = env + value.nodes.ndim - len(view.shape)
            env = None if place >= 0 and value.nodes.shape[place] > 1 else env  # its length is a coincidence
        is_shared = self.num_envs > 1 and (env is None or not view.strides[env])
        if is_shared and (self._of(view.memory).is_real or value.env is not None):
            raise UnsupportedError
        offsets, _, contents = self._access(view, env, writes=True)
        nodes, kind = np.broadcast_to(value.nodes, offsets.shape).ravel().tolist(), TYPES[view.dtype]
        if value.dtype != view.dtype:
            nodes = [self.cast(node, kind) for node in nodes]
        contents.cells.update(zip(offsets.ravel().tolist(), nodes, strict=True))

    def lookup(self, view: View, stride: int) -> Any:
        """Returns what makes the node for a computed offset. Any thread may read anywhere in that memory."""
        self.check_size(view, limit=math.inf)
        self.before_access(view)
        contents = self._of(view.memory)
        if contents.is_written or not contents.is_real:
            self.barrier(view.memory)
        contents.is_tangled = True
        detail, segment = Cell(view.memory, 0, stride), len(self.segments)
        return lambda offset: self.node("lookup", TYPES[view.dtype], offset, detail=(detail, segment))

    def check_size(self, view: View, limit: float) -> None:
        is_full = len(self.nodes) > MOST_NODES
        if is_full or view.dtype not in TYPES or not view.memory.is_near or math.prod(view.shape) > limit:
            raise UnsupportedError

    def is_real(self, memory: Memory) -> bool:
        return self._of(memory).is_real

    def make_real(self, memory: Memory) -> None:
        """Its numbers are stored when the segment closes."""
        self._of(memory).is_real = True

    def barrier(self, memory: Memory) -> None:
        self.tangled.add(memory)
        self.make_real(memory)
        self.close()
        self.forget(memory)

    def forget(self, memory: Memory | None = None) -> None:
        """Call between segments, if something else may have written to it; by default, to any that is ever written."""
        for each in [memory] if memory else [each for each in self._contents if each.is_written]:
            if (contents := self._of(each)).is_real:
                self.expiry |= dict.fromkeys(contents.loads.values(), len(self.segments) - 2)
                self._contents[each] = Contents(True, contents.stride)

    def close(self) -> None:
        segment = self.segments[-1]
        for memory, contents in self._contents.items():
            if contents.is_real and contents.cells:
                for offset, node in contents.cells.items():
                    cell = Cell(memory, offset, contents.stride or 0)
                    if contents.loads.get(cell) != node:
                        segment.stores[cell] = node
                        if cell in contents.loads:
                            self.expiry[contents.loads.pop(cell)] = len(self.segments) - 1
                contents.cells.clear()
        self.segments.append(Segment())

    def _new(self, node: Node) -> int:
        self.nodes.append(node)
        self.homes.append(len(self.segments) - 1)
        return len(self.nodes) - 1

    def _of(self, memory: Memory) -> Contents:
        if memory not in self._contents:
            self._contents[memory] = Contents(is_real=memory.tensor is not None)
        return self._contents[memory]

    def _access(self, view: View, env: int | None, writes: bool) -> tuple[Nodes, int, Contents]:
        self.check_size(view, MOST_COLUMNS * (1 if env is None else self.num_envs))
        self.before_access(view)
        offsets, stride = offsets_of(view, env), 0 if env is None else view.strides[env]
        contents = self._of(view.memory)
        if contents.is_real and not view.memory.is_written and not contents.cells:
            contents.stride = contents.stride or stride
            return offsets, stride, contents
        if not self._keeps_apart(contents, offsets, stride):
            contents.is_tangled = True
        if contents.is_tangled and (writes or contents.is_written):
            self.barrier(view.memory)
            contents = self._of(view.memory)
            contents.is_tangled = not self._keeps_apart(contents, offsets, stride)
            if writes and (contents.is_tangled or (not stride and self.num_envs > 1)):
                raise UnsupportedError
        contents.is_written |= writes
        return offsets, stride, contents

    def _keeps_apart(self, contents: Contents, offsets: Nodes, stride: int) -> bool:
        """Whether each number that has been touched still belongs to one environment."""
        if not contents.seen:
            contents.stride = stride
        if contents.stride != stride:
            return False
        seen, span = contents.seen, max(stride * self.num_envs, 1)
        for offset in offsets.ravel().tolist():
            column, block = offset % (stride or 1), offset // span
            if seen.get((column, block)) != offset:
                if any(abs(seen.get((column, near), math.inf) - offset) < span for near in range(block - 1, block + 2)):
                    return False
                seen[column, block] = offset
        return True


def offsets_of(view: View, env: int | None) -> Nodes:
    offsets = np.array(view.offset)
    for dim, (size, stride) in enumerate(zip(view.shape, view.strides, strict=True)):
        offsets = offsets[..., None] + np.arange(1 if dim == env else size) * stride
    return offsets
