"""Decides what each kernel computes: it drops what nothing reads, and passes values on to later kernels."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import torch

from vecrl.compiled.graph import TYPES, Cell, Segment
from vecrl.compiled.lowering import Lowering
from vecrl.compiled.trace import Kind, Memory, Trace, View, leaves
from vecrl.physics.engine import row_stride

FREE = ("literal", "input", "env")  # nodes that any kernel has at hand


@dataclass
class Kernel(Segment):
    loads: dict[int, Cell] = field(default_factory=dict)  # the nodes that it takes from memory
    live: set[int] = field(default_factory=set)


def schedule(trace: Trace, lowering: Lowering) -> list[Kernel]:
    """One for each segment, though it may be empty. This goes backwards, since later kernels say what is needed."""
    graph, pitch = lowering.graph, row_stride(lowering.graph.num_envs)
    kernels = [Kernel({}, segment.checks) for segment in graph.segments]
    overwritten: set[Cell] = set()  # before anything reads them
    passed: dict[int, Cell] = {}
    scratch: dict[str, Memory] = {}

    def pass_on(node: int) -> Cell:
        if node not in passed:
            kind = graph.nodes[node].type
            if kind not in scratch:
                scratch[kind] = lowering.new_memory(_DTYPES[kind], 0)
            passed[node] = Cell(scratch[kind], scratch[kind].size, 1)
            scratch[kind].size += pitch
            kernels[graph.homes[node]].stores[passed[node]] = node
        return passed[node]

    for number, kernel in reversed(list(enumerate(kernels))):
        if number in lowering.calls:
            call = trace.calls[lowering.calls[number][0]]
            used = {view.memory for view in leaves((call.arguments, call.results), View)}
            sees_all = call.kind in (Kind.LAUNCH, Kind.SHOW)
            overwritten = {cell for cell in overwritten if not sees_all and cell.memory not in used}
        stores = graph.segments[number].stores
        kernel.stores = {cell: node for cell, node in stores.items() if cell not in overwritten} | kernel.stores
        overwritten |= {cell for cell in stores if cell.memory not in graph.tangled}
        waiting = [*kernel.stores.values(), *_checked(kernel)]
        while waiting:
            if (node := waiting.pop()) in kernel.live:
                continue
            kernel.live.add(node)
            operation, _, operands, detail = graph.nodes[node]
            if operation == "load" and graph.expiry.get(node, number) >= number:
                kernel.loads[node] = detail
                overwritten.discard(detail)
            elif graph.homes[node] < number and operation not in FREE:
                kernel.loads[node] = pass_on(node)
            else:
                waiting += operands
    return kernels


_DTYPES: dict[str, torch.dtype] = {kind: dtype for dtype, kind in TYPES.items()}


def _checked(kernel: Kernel) -> Iterable[int]:
    return (node for _, condition, culprit in kernel.checks for node in (condition, culprit))
