"""What the rules for torch's operations are written with: arithmetic on single numbers, and on whole values."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from vecrl.compiled.graph import TYPES, Graph, UnsupportedError, Value
from vecrl.compiled.trace import Call, View


def _operator(name: str, is_test: bool = False, flipped: bool = False) -> Any:
    def apply(first: "Term", second: Any) -> "Term":
        pair = first.node, first.like(second).node
        kind = "B" if is_test else first.type
        operation = {"add": "either", "mul": "both"}.get(name, name) if first.type == "B" else name
        return Term(first.graph, first.graph.node(operation, kind, *(pair[::-1] if flipped else pair)))

    return apply


class Term:
    """One number of one environment. The other operand has the same type, or is a Python number."""

    __slots__ = ("graph", "node")

    def __init__(self, graph: Graph, node: int) -> None:
        self.graph, self.node = graph, node

    @property
    def type(self) -> str:
        return self.graph.nodes[self.node].type

    def like(self, other: Any) -> "Term":
        return other if isinstance(other, Term) else Term(self.graph, self.graph.literal(other, self.type))

    def call(self, function: str, *others: Any) -> "Term":
        nodes = (self.like(other).node for other in others)
        return Term(self.graph, self.graph.node(function, self.type, self.node, *nodes))

    def to(self, type: str) -> "Term":
        return Term(self.graph, self.graph.cast(self.node, type))

    def pick(self, yes: Any, no: Any) -> "Term":
        some = yes if isinstance(yes, Term) else no
        return Term(self.graph, self.graph.pick(self.node, some.like(yes).node, some.like(no).node))

    def __neg__(self) -> "Term":
        return self.call("neg")

    def __invert__(self) -> "Term":
        return self.call("flip")

    __add__, __sub__, __mul__, __truediv__ = map(_operator, ("add", "sub", "mul", "quotient"))
    __radd__, __rsub__, __rmul__, __rtruediv__ = (
        _operator(name, flipped=True) for name in ("add", "sub", "mul", "quotient")
    )
    __and__, __or__, __xor__ = map(_operator, ("both", "either", "one"))
    __lt__, __le__, equals, differs = (_operator(name, True) for name in ("lt", "le", "eq", "ne"))
    __gt__, __ge__ = (_operator(name, True, flipped=True) for name in ("lt", "le"))


class Builder:
    """Serves the rule for one call at a time."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.call: Call
        self.place = 0  # of the call in the trace
        self.checks: list[tuple[int, int]] = []  # each one's call, and the size that an index must stay within
        self.frozen: dict[View, list[Any]] = {}  # the lasting tensors whose numbers are written into the kernels

    @property
    def result(self) -> View:
        return self.call.results

    def value(self, given: Any, dtype: torch.dtype | None = None) -> Value:
        """Takes a view, a value or a Python number."""
        if isinstance(given, View):
            given = self.graph.read(given)
        if dtype is not None and dtype not in TYPES:
            raise UnsupportedError
        if isinstance(given, Value):
            if dtype in (None, given.dtype):
                return given
            kind = TYPES[dtype]
            return self.each(lambda term: term.to(kind), dtype, given)
        if dtype is None or not isinstance(given, int | float) or (isinstance(given, float) and TYPES[dtype] in "IL"):
            raise UnsupportedError
        return Value(np.array(self.graph.input(given, TYPES[dtype], self.call.origin)), None, dtype)

    def each(self, rule: Callable[..., Term], dtype: torch.dtype, *values: Value) -> Value:
        """Applies the rule number by number, with broadcasting."""
        graph, arrays = self.graph, np.broadcast_arrays(*(value.nodes for value in values))
        env = self.common_env(values, arrays[0].ndim)
        if env is not None and arrays[0].shape[env] != 1:
            raise UnsupportedError
        columns = ([Term(graph, node) for node in array.ravel().tolist()] for array in arrays)
        nodes = np.array([term.node for term in map(rule, *columns)], np.int64)
        return Value(nodes.reshape(arrays[0].shape), env, dtype)

    def along(self, rule: Callable[[list[Term]], Any], dtype: torch.dtype, value: Value, dims: Sequence[int]) -> Value:
        """The rule takes the numbers along those dimensions, and gives one; or for one dimension, a list."""
        dims = sorted({dim % max(value.nodes.ndim, 1) for dim in dims}) if value.nodes.ndim else []
        if value.env in dims or not value.nodes.size:
            raise UnsupportedError
        last = list(range(-len(dims), 0))
        moved = np.moveaxis(value.nodes, dims, last)
        outer = moved.shape[: moved.ndim - len(dims)]
        rows = moved.reshape(int(np.prod(outer)), -1).tolist()
        found = [rule([Term(self.graph, node) for node in row]) for row in rows]
        nodes = np.array([[term.node for term in each] if isinstance(each, list) else [each.node] for each in found])
        inner = (nodes.shape[1],) if len(dims) == 1 else (1,) * len(dims)
        return Value(np.moveaxis(nodes.reshape(outer + inner), last, dims), value.env, dtype)

    def common_env(self, values: Sequence[Value], ndim: int) -> int | None:
        found = {value.env + ndim - value.nodes.ndim for value in values if value.env is not None}
        if len(found) > 1:
            raise UnsupportedError
        return found.pop() if found else None

    def check(self, wrong: Term, culprit: Term | None = None, size: int = 0) -> None:
        """The step raises an error if that ever holds."""
        if self.checks[-1:] != [(self.place, size)]:
            self.checks.append((self.place, size))
        shown = culprit.to("L").node if culprit else self.graph.literal(0, "L")
        self.graph.segments[-1].checks.append((len(self.checks) - 1, wrong.node, shown))


def promoted(*operands: Any) -> torch.dtype:
    """The type in which torch computes with these views and numbers. A lower rank counts only for a higher category."""
    found: torch.dtype | None = None
    for rank in (2, 1, 0):
        if types := [_dtype_of(each) for each in operands if _rank_of(each) == rank]:
            own = functools.reduce(torch.promote_types, types)
            found = own if found is None or _category(own) > _category(found) else found
    assert found is not None
    return found


def _rank_of(operand: Any) -> int:
    return 1 + bool(operand.shape) if isinstance(operand, View) else 0


def _dtype_of(operand: Any) -> torch.dtype:
    if isinstance(operand, View):
        return operand.dtype
    return torch.bool if isinstance(operand, bool) else torch.int64 if isinstance(operand, int) else torch.float32


def _category(dtype: torch.dtype) -> int:
    return 2 if dtype.is_floating_point else int(dtype != torch.bool)
