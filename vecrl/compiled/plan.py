"""A trace's kernels and their order. One plan serves every trace of the same shape."""

from typing import Any

from vecrl.compiled.emitter import Source
from vecrl.compiled.graph import NOTICE
from vecrl.compiled.lowering import Lowering
from vecrl.compiled.schedule import schedule
from vecrl.compiled.trace import Number, Trace, View, leaves


class Plan:
    def __init__(self, trace: Trace, num_envs: int) -> None:
        lowering = Lowering(trace, num_envs)
        kernels = schedule(trace, lowering)
        used = {number: kernel for number, kernel in enumerate(kernels) if kernel.stores or kernel.checks}
        source = Source(lowering.graph, list(used.values()))
        self.num_envs, self.source, self.numbers = num_envs, source.text, source.numbers
        self.sizes = [len(kernel.live) for kernel in used.values()]
        self.addressed = [memory.number for memory in source.memories]
        self.added_memories = lowering.memories[len(trace.memories) :]
        self.result, self.afterwards, self.checks = lowering.result, lowering.afterwards, lowering.build.checks
        self.frozen = lowering.build.frozen
        # Each is a kernel's number and whether it checks anything, or a call's place and what that is shown.
        self.order: list[tuple[bool, int, Any]] = []
        for number in range(len(kernels)):
            if number in used:
                self.order.append(
                    (True, list(used).index(number), any(each[0] != NOTICE for each in used[number].checks))
                )
            if number in lowering.calls:
                self.order.append((False, *lowering.calls[number]))

        staying = {place for place, _ in lowering.calls.values()}
        free = {place for _, _, places in lowering.graph.inputs for place in places}
        free |= {each.place for place in staying for each in leaves(trace.calls[place].arguments, Number)}
        self._written_in = {place: repr(value) for place, value in enumerate(trace.numbers) if place not in free}
        self._merged = [places for _, _, places in lowering.graph.inputs if places[1:]]
        self._shape = trace.shape()

    def fits(self, trace: Trace) -> bool:
        return (
            trace.shape() == self._shape
            and all(repr(trace.numbers[place]) == value for place, value in self._written_in.items())
            and all(len({repr(trace.numbers[place]) for place in places}) == 1 for places in self._merged)
            and all(frozen_numbers(trace, view) == numbers for view, numbers in self.frozen.items())
        )


def frozen_numbers(trace: Trace, view: View) -> list[Any]:
    tensor = trace.memories[view.memory.number].tensor
    assert tensor is not None
    return view.of(tensor).flatten().tolist()
