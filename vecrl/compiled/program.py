"""A plan, bound to one trace's tensors and numbers. Calling it does the traced work again."""

import functools
import struct
from collections.abc import Callable
from types import NoneType
from typing import Any

import torch

from vecrl.compiled.indexing import complaint, indices_of
from vecrl.compiled.kernels import kernel_for
from vecrl.compiled.plan import Plan
from vecrl.compiled.trace import Call, Kind, Number, Trace, View, family_of, leaves, mapped
from vecrl.compute import internals
from vecrl.errors import RunError, VecrlError
from vecrl.physics.compiler import CPU_WIDTH, CUDA_WIDTH
from vecrl.sim.launch import Launch

CHECKS = 2**16  # a verdict is its culprit times this, plus the check's number from 1; see lanes.h
USUAL_NODES = 250  # as much work as a small kernel of `Launch` does for an environment
_FORMATS = {"F": "fxxxx", "D": "d", "I": "ixxxx", "L": "q"}


class Part:
    """One kernel's launch. The environments that do not fill a CPU's last vector take the kernel for one."""

    def __init__(self, program: "Program", which: int) -> None:
        self.which, self.plan, self.tables, self.addressed = which, program.plan, program.tables, program.addressed
        width = CPU_WIDTH if self.tables[0].is_cpu else CUDA_WIDTH
        weight = self.plan.sizes[which] / USUAL_NODES
        blocks, rest = divmod(self.plan.num_envs, width)
        self._launches = [
            Launch(kernel_for(self.plan.source, lanes), count, start, which, *self.tables, weight=lanes * weight)
            for lanes, count, start in ((width, blocks, 0), (1, rest, blocks * width))
            if count
        ]

    def __call__(self) -> None:
        for launch in self._launches:
            launch()


class Program:
    """`result` is in tensors that the next call fills again."""

    def __init__(self, plan: Plan, trace: Trace, device: torch.device) -> None:
        self.plan, self.trace, self._device = plan, trace, device
        self._memories = [*trace.memories, *plan.added_memories]
        self._tensors: dict[int, torch.Tensor] = {}  # by their memories' numbers
        self._checks = list(plan.checks)
        self._on_cpu = device.type == "cpu"
        self._news = torch.zeros(2, dtype=torch.int64, device=device)  # the verdict, and the notice
        self._news_on_host = self._news if self._on_cpu else torch.zeros(2, dtype=torch.int64, pin_memory=True)
        self._verdict, self._seen = self._news[0], self._news_on_host.numpy()
        self.addressed = [self._verdict, *map(self._tensor, plan.addressed)]
        addresses = [tensor.untyped_storage().data_ptr() for tensor in self.addressed]
        words = [_word(kind, trace.numbers[places[0]] if places else value) for kind, value, places in plan.numbers]
        self.tables = [torch.tensor(table, dtype=torch.int64, device=device) for table in (addresses, [*words, 0])]
        self._steps: list[Callable[[], object]] = []
        self._watchers: list[Callable[[], object]] = []
        for is_kernel, number, detail in plan.order:
            self._steps.append(Part(self, number) if is_kernel else self._bound(number, detail))
            self._steps += [self._raise_verdict] * (is_kernel and detail and self._on_cpu)
        functions = {trace.calls[place].function: waits for place, waits in plan.afterwards.items()}
        self._on_notice = [function for function, waits in functions.items() if waits]
        self._steps += [function for function, waits in functions.items() if not waits]
        self._steps.append(
            self.check if self._on_cpu else lambda: self._news_on_host.copy_(self._news, non_blocking=True)
        )
        self.result = mapped(self._given, plan.result)

    def __call__(self, is_shown: bool = True) -> Any:
        for step in self._steps if is_shown else [step for step in self._steps if step not in self._watchers]:
            step()
        return self.result

    def check(self, wait: bool = False) -> None:
        """Acts on what the kernels have found. A GPU's news comes late, unless this waits."""
        if wait:
            self._news_on_host.copy_(self._news)
        if self._seen[1]:
            self._news[1].zero_()
            self._seen[1] = 0
            for function in self._on_notice:
                function()
        self._raise_verdict()

    def _raise_verdict(self) -> None:
        if verdict := int(self._seen[0]):
            self._verdict.zero_()
            self._seen[0] = 0
            culprit, number = divmod(verdict, CHECKS)
            place, size = self._checks[number - 1]
            call = self.trace.calls[place]
            if call.kind is Kind.FORBID:
                error: VecrlError = call.arguments["error"]
                raise type(error)(f"{call.line}: {error}" if call.line else str(error))
            raise RunError(complaint(call.line, culprit, size) if size else f"{call.line}: an integer is divided by 0.")

    def _bound(self, place: int, shown: Any) -> Callable[[], object]:
        call = self.trace.calls[place]
        if call.kind is Kind.SHOW:
            self._watchers.append(functools.partial(call.function, mapped(self._given, shown)))
            return self._watchers[-1]
        if call.kind in (Kind.LAUNCH, Kind.ADVANCE):
            return call.function
        given = mapped(self._given, call.arguments)
        if call.kind is Kind.COMPUTE:
            return functools.partial(call.function, given["given"], given["out"])
        if call.kind is Kind.FORBID:
            return functools.partial(self._note, given["wrong"], self._verdict.new_zeros(()), self._new_check(place, 0))
        results = mapped(self._given, call.results)
        if call.kind is Kind.APPLY:
            return lambda: results.copy_(call.function(given["self"]))
        outputs = leaves(results, (torch.Tensor, NoneType))
        return self._torch_call(place, call, given, outputs)

    def _torch_call(self, place: int, call: Call, given: dict[str, Any], outputs: list[Any]) -> Callable[[], object]:
        if given.get("device") and outputs and outputs[0] is not None:
            given["device"] = outputs[0].device
        indices = [index for index in indices_of(family_of(call.function), given) if call.line and index.size]
        numbers = [self._new_check(place, index.size) for index in indices]
        parameters = internals.parameters_of(call.function)

        def again() -> None:
            safe = {}
            for index, number in zip(indices, numbers, strict=True):
                safe[id(index.view)] = index.view.clamp(-index.size * index.may_be_negative, index.size - 1)
                self._note(safe[id(index.view)] != index.view, index.view, number)
            values = mapped(lambda leaf: safe.get(id(leaf), leaf), given) if safe else given
            positional = [values.get(each.name, each.default_value) for each in parameters if not each.kwarg_only]
            named = {each.name: values[each.name] for each in parameters if each.kwarg_only}
            results = call.function(*positional, **named)
            for output, result in zip(outputs, leaves(results, (torch.Tensor, NoneType)), strict=True):
                # A call may leave out what only a backward pass needs.
                if output is not None and result is not None and output.data_ptr() != result.data_ptr():
                    output.copy_(result)

        return torch.inference_mode()(again)

    def _new_check(self, place: int, size: int) -> int:
        self._checks.append((place, size))
        return len(self._checks)

    def _note(self, wrong: torch.Tensor, culprits: torch.Tensor, number: int) -> None:
        """As `report` in lanes.h does."""
        if wrong.numel():
            verdicts = torch.where(wrong, culprits.long().clamp(-(2**46), 2**46) * CHECKS + number, -(2**63))
            is_first = (self._verdict == 0) & wrong.any()
            torch.where(is_first.to(self._device), verdicts.amax().to(self._device), self._verdict, out=self._verdict)
        if self._on_cpu:
            self._raise_verdict()

    def _given(self, leaf: Any) -> Any:
        if isinstance(leaf, View):
            return leaf.of(self._tensor(leaf.memory.number))
        return float(leaf) if isinstance(leaf, Number) else leaf

    def _tensor(self, number: int) -> torch.Tensor:
        if number not in self._tensors:
            memory = self._memories[number]
            device = self._device if memory.is_near else "cpu"
            if memory.tensor is None:
                self._tensors[number] = torch.zeros(memory.size, dtype=memory.dtype, device=device)
            else:
                self._tensors[number] = memory.tensor.data
        return self._tensors[number]


def _word(kind: str, value: Any) -> int:
    if kind == "I":
        value = (value + 2**31) % 2**32 - 2**31
    elif kind == "F":
        value = torch.tensor(float(value), dtype=torch.float32, device="cpu").item()  # too large a one is infinite
    return int.from_bytes(struct.pack(f"<{_FORMATS[kind]}", value), "little", signed=True)
