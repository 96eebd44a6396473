"""Goes through a trace, and divides it into kernels and the calls that stay between them."""

import contextlib
import math
from typing import Any

import torch

from vecrl.compiled import indexing, pointwise, rows
from vecrl.compiled.expressions import Builder, Term
from vecrl.compiled.graph import MOST_COLUMNS, MOST_NODES, NOTICE, Graph, UnsupportedError, Value
from vecrl.compiled.trace import Call, Kind, Memory, Trace, View, family_of, leaves, mapped, written_by
from vecrl.physics.engine import row_stride

RULES = pointwise.RULES | rows.RULES | indexing.RULES


class Lowering:
    def __init__(self, trace: Trace, num_envs: int) -> None:
        self.graph = graph = Graph(num_envs)
        self.build = Builder(graph)
        self.memories = list(trace.memories)  # and then those that the program adds
        # By segment: the call that follows it, with the tensors that a watcher is shown.
        self.calls: dict[int, tuple[int, Any]] = {}
        self.afterwards: dict[int, bool] = {}  # by their places: whether each waits for a kernel's notice
        self._trace = trace
        self._waiting: tuple[int, Call] | None = None
        self._computed: dict[Any, Value] = {}
        graph.before_access = self._catch_up_for
        # The results are stored once they are final, so that a last call across environments adds no kernel.
        returned = {view.memory for view in leaves(trace.result, View)}
        making = [place for place, call in enumerate(trace.calls) if returned & _written_memories(call)]
        self.result = trace.result
        for place, call in enumerate(trace.calls):
            self.build.place, self.build.call = place, call
            self._lower(place, call)
            if making[-1:] == [place]:
                self.result = mapped(self._exported, trace.result)
        self._catch_up()
        graph.close()

    def new_memory(self, dtype: torch.dtype, size: int) -> Memory:
        self.memories.append(Memory(len(self.memories), dtype, size, True, is_written=True))
        return self.memories[-1]

    def _lower(self, place: int, call: Call) -> None:
        if call.kind is Kind.AFTERWARDS:
            self.afterwards[place] = self._gives_notice(call.arguments["only_if"])
        elif call.kind is Kind.ADVANCE:
            self._waiting = place, call
            if call.arguments["only_for"] is None:
                self._catch_up()
        elif call.kind is Kind.COMPUTE:
            self._compute(place, call)
        elif call.kind in (Kind.SHOW, Kind.LAUNCH):
            shown = mapped(self._exported, call.arguments.get("tensors"))
            self._catch_up()
            self._stay(place, call.arguments.get("changes", []), shown)
            if call.kind is Kind.LAUNCH:
                self.graph.forget()
        else:
            try:
                self._fuse(call)
            except UnsupportedError:
                names = written_by(call.function, call.arguments) if call.kind is Kind.TORCH else []
                self._stay(place, [call.results, *(call.arguments[name] for name in names)], reads=call.arguments)

    def _fuse(self, call: Call) -> None:
        build, graph, given = self.build, self.graph, call.arguments
        results = leaves(call.results, View)
        if results and not any(math.prod(view.shape) for view in results):
            return
        if call.kind is Kind.FORBID:
            wrong = [Term(graph, node) for node in graph.read(given["wrong"]).nodes.ravel().tolist()]
            if wrong:
                build.check(rows.total(wrong))
            return
        for view in results:
            graph.check_size(view, MOST_COLUMNS * graph.num_envs)
        if call.kind is Kind.APPLY:
            formula = pointwise.FUNCTIONS[given["name"]]
            values: Any = build.each(formula, results[0].dtype, graph.read(given["self"]))
        elif rule := RULES.get(family_of(call.function)):
            values = rule(build, given)
        else:
            raise UnsupportedError
        for view, value in zip(results, [values] if isinstance(values, Value) else values, strict=True):
            graph.write(view, value)

    def _gives_notice(self, mask: View | None) -> bool:
        with contextlib.suppress(UnsupportedError):
            if mask and (nodes := self.graph.read(mask).nodes.ravel().tolist()):
                holds = rows.total([Term(self.graph, node) for node in nodes]).node
                self.graph.segments[-1].checks.append((NOTICE, holds, holds))
                return True
        return False

    def _stay(self, place: int, writes: Any, shown: Any = None, reads: Any = None) -> None:
        for view in leaves((reads, writes), View):
            self._catch_up_for(view)
            self.graph.make_real(view.memory)
        self.calls[len(self.graph.segments) - 1] = place, shown
        self.graph.close()
        for view in leaves(writes, View):
            self.graph.forget(view.memory)

    def _compute(self, place: int, call: Call) -> None:
        """The same question gets the same answer, as when several rewards ask for the ground under the feet."""
        graph, given, out = self.graph, call.arguments["given"], call.arguments["out"]
        question = None
        with contextlib.suppress(UnsupportedError):
            asked = graph.read(given)
            question = call.function, asked.nodes.shape, asked.env, asked.nodes.tobytes()
            if question in self._computed:
                graph.write(out, self._computed[question])
                return
        self._stay(place, out, reads=given)
        with contextlib.suppress(UnsupportedError):
            self._computed |= {question: graph.read(out)} if question else {}

    def _catch_up(self) -> None:
        if self._waiting:
            (place, call), self._waiting = self._waiting, None
            self._stay(place, call.arguments["table"])

    def _catch_up_for(self, view: View) -> None:
        if self._waiting and view.memory is self._waiting[1].arguments["table"].memory and 0 not in view.shape:
            first, last = _extent(view)
            stale = (_extent(rows) for rows in self._waiting[1].arguments["only_for"] if 0 not in rows.shape)
            if any(start <= last and first <= end for start, end in stale):
                self._catch_up()

    def _exported(self, view: Any) -> Any:
        """A tensor for Python. It has the environments last in memory, where that is free to choose."""
        graph = self.graph
        if not isinstance(view, View) or graph.is_real(view.memory):
            return view
        env = graph.env_dimension(view)
        if env is None or math.prod(view.shape) > MOST_COLUMNS * graph.num_envs or len(graph.nodes) > 0.9 * MOST_NODES:
            graph.make_real(view.memory)
            return view
        value, strides, size = graph.read(view), [1] * len(view.shape), row_stride(graph.num_envs)
        for dim in (dim for dim in reversed(range(len(view.shape))) if dim != env):
            strides[dim], size = size, size * view.shape[dim]
        copy = View(self.new_memory(view.dtype, size), 0, view.shape, tuple(strides))
        graph.write(copy, value)
        graph.make_real(copy.memory)
        return copy


def _written_memories(call: Call) -> set[Memory]:
    names = written_by(call.function, call.arguments) if call.kind is Kind.TORCH else ["out", "changes"]
    return {view.memory for view in leaves([call.results, *map(call.arguments.get, names)], View)}


def _extent(view: View) -> tuple[int, int]:
    return view.offset, view.offset + sum(
        (size - 1) * step for size, step in zip(view.shape, view.strides, strict=True)
    )
