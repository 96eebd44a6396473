"""Watches some work as it really runs, writes its trace, and can undo what it did to tensors."""

import contextlib
import functools
import gc
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from vecrl.compiled.indexing import complaint, indices_of
from vecrl.compiled.lines import is_own, own_line
from vecrl.compiled.trace import Call, Kind, Memory, Number, Trace, View, family_of, leaves, mapped, written_by
from vecrl.compute import internals
from vecrl.compute.tracing import TRACER
from vecrl.errors import RunError, VecrlError

_READS = {"item", "tolist", "numpy", "__array__", "__format__", "__repr__", "__reduce_ex__", "__deepcopy__"}
_READS |= {"__bool__", "__int__", "__float__", "__index__"}
_ADDRESSES = {"data_ptr", "untyped_storage", "__dlpack__"}
_FROM_DATA = {"tensor": 0, "as_tensor": 0, "asarray": 0, "new_tensor": 1}  # with the place of the data
_INDEXING = ("__getitem__", "__setitem__")
_OVERWRITING = {"copy_", "fill_", "zero_", "uniform_", "normal_", "bernoulli_", "random_", "exponential_"}
_REBINDING = {"set_", "resize_", "resize_as_", "as_strided_"}


class Traits(NamedTuple):
    name: str
    family: str
    parameters: list[str]
    defaults: dict[str, Any]
    is_composite: bool
    tags: frozenset[torch.Tag]


@functools.cache
def traits_of(operation: Any) -> Traits:
    parameters = internals.parameters_of(operation)
    return Traits(
        operation.overloadpacket.__name__,
        family_of(operation),
        [each.name for each in parameters],
        {each.name: each.default_value for each in parameters},
        internals.is_composite(operation),
        frozenset(operation.tags),
    )


class Recorder:
    """A `Tracer`. After the first `obstacle` the work still runs to its end, since it is a real step."""

    def __init__(self, near: torch.Tensor, shows: bool = True) -> None:
        """`near` is some tensor on the device of the kernels. Unless it `shows`, the watchers have seen this step."""
        self._shows = shows
        self.trace, self.obstacle = Trace(), ""
        self.kept = ""  # an obstacle too, but one that an attribute's name often explains better
        self.can_undo = True
        self.before: dict[Memory, torch.Tensor] = {}  # of each lasting one that was written, on the host
        self.generators: dict[torch.Generator, torch.Tensor] = {}  # with their earlier states
        self._near, self._is_paused, self._origin = near, False, 0
        self._memories: weakref.WeakKeyDictionary[torch.UntypedStorage, Memory] = weakref.WeakKeyDictionary()
        self._made: dict[Memory, str] = {}  # each new one, with the line that made it
        self._literals: dict[Memory, int] = {}  # with the number of calls before each
        self._unwritten: set[Memory] = set()  # from `empty`, and not yet used
        self._indexed: torch.Tensor | None = (
            None  # the `x` of a present `x[...]`, whose literals torch makes on the host
        )

    def record(self, work: Callable[[], Any]) -> Any:
        token = TRACER.set(self)
        try:
            # TorchScript's fused kernels would pass the modes by.
            unfused = torch.jit.optimized_execution(False)  # type: ignore[attr-defined]
            with unfused, _Operations(self._operation), _Functions(self._function):
                result = work()
        finally:
            TRACER.reset(token)
        self.trace.result = mapped(self._described, result)
        if not any(call.kind is Kind.TORCH for call in self.trace.calls):
            self.refuse("torch's calls cannot be traced here")
        self._renew_literals()
        self.trace.renumber()
        if not self.obstacle and self._survivors():
            gc.collect()
        for memory in self._survivors():
            self.kept = f"{self._made[memory]}: a new tensor is kept for the next step; create it with add_state"
            self.can_undo &= not memory.is_written
        return result

    @torch.inference_mode()  # which may write to any tensor
    def undo(self) -> None:
        for memory, before in self.before.items():
            whole(memory).copy_(before)
        for generator, state in self.generators.items():
            generator.set_state(state)

    def refuse(self, reason: str) -> None:
        if not self.obstacle and not self._is_paused:
            self.obstacle = f"{line}: {reason}" if (line := own_line()) else reason

    def is_watching(self) -> bool:
        return not self._is_paused

    # What a `Tracer` is told.

    def launch(self, work: Callable[[], object], changes: Sequence[torch.Tensor]) -> None:
        self._note(Kind.LAUNCH, work, (), changes, changes=list(changes))

    def advance(
        self, work: Callable[[], object], table: torch.Tensor, only_for: Sequence[torch.Tensor] | None = None
    ) -> None:
        self._note(Kind.ADVANCE, work, (), [table], table=table, only_for=only_for)

    def compute(self, work: Callable[..., object], given: torch.Tensor, out: torch.Tensor) -> None:
        self._note(Kind.COMPUTE, work, (given, out), [out], given=given, out=out)

    def show(self, watcher: Callable[[Any], object], tensors: Any) -> None:
        self._note(Kind.SHOW, watcher, (tensors,) if self._shows else None, [], tensors=tensors)

    def afterwards(self, work: Callable[[], object], only_if: torch.Tensor | None = None) -> None:
        self._note(Kind.AFTERWARDS, work, (), [], only_if=only_if)

    def apply(self, name: str, function: Callable[[torch.Tensor], torch.Tensor], x: torch.Tensor) -> torch.Tensor:
        with self.paused():
            result = function(x)
            self._add(Call(Kind.APPLY, function, {"name": name, "self": self._view(x)}), result)
        return result

    def forbid(self, wrong: torch.Tensor, error: VecrlError) -> None:
        self._note(Kind.FORBID, lambda: None, (), [], wrong=wrong, error=error)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        was_paused, self._is_paused, token = self._is_paused, True, TRACER.set(None)
        try:
            yield
        finally:
            self._is_paused = was_paused
            TRACER.reset(token)

    def _note(
        self, kind: Kind, work: Callable[..., object], given: Any, changes: Sequence[torch.Tensor], /, **arguments: Any
    ) -> None:
        with self.paused():
            if not self.obstacle:
                self._before_writing(changes)
                self.trace.calls.append(Call(kind, work, mapped(self._described, arguments), line=own_line()))
            if given is not None:
                work(*given)

    def _function(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """Some calls read numbers without any operation that would show it."""
        name, caller = getattr(function, "__name__", ""), internals.frame_above(2)
        if name == "__get__" or self._is_paused:
            return function(*arguments, **keywords)
        if name in _READS or (name in _ADDRESSES and is_own(caller)):
            self.refuse(f"{name} reads a tensor into Python; keep the value in a tensor, and choose with torch.where")
        elif name in _FROM_DATA or name in _INDEXING:
            data = arguments[_FROM_DATA.get(name, 1) :][:1] or [keywords.get("data", keywords.get("obj"))]
            parts = data[0] if name not in _FROM_DATA and isinstance(data[0], tuple) else data
            if any(isinstance(part, list | tuple) and leaves(part, torch.Tensor) for part in parts):
                self.refuse("a list of tensors is read into Python, number by number; use torch.stack")
        elif name == "one_hot" and (count := keywords.get("num_classes", (*arguments[1:], -1)[0])) > 0:
            return torch.eye(count, dtype=torch.int64, device=arguments[0].device)[_from_zero(arguments[0], count)]
        self._origin = hash((id(caller.f_code), caller.f_lasti))
        self._indexed = arguments[0] if name in _INDEXING else None
        result = function(*arguments, **keywords)
        self._indexed = None
        return result

    def _operation(self, mode: Any, operation: Any, positional: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if self._is_paused or self.obstacle or operation.namespace == "profiler":
            return operation(*positional, **keywords)
        traits = traits_of(operation)
        if traits.is_composite:  # in inference mode, torch has not yet taken it apart
            with mode:
                return operation._op_dk(internals.COMPOSITE, *positional, **keywords)
        if traits.name == "lift_fresh":
            self._add_literal(positional[0])
        if operation.is_view:
            return operation(*positional, **keywords)
        given = traits.defaults | dict(zip(traits.parameters, positional, strict=False)) | keywords
        self._judge(traits, given)
        if self.obstacle:
            return operation(*positional, **keywords)
        _check_indices(traits.family, given)
        if torch.Tag.inplace_view in traits.tags:
            return operation(*positional, **keywords)
        self._find_filled(traits, given)
        self._before_writing(
            [tensor for name in written_by(operation, given) for tensor in leaves(given[name], torch.Tensor)]
        )
        if torch.Tag.nondeterministic_seeded in traits.tags:
            cards = torch.cuda.default_generators if self._near.is_cuda else ()
            for generator in filter(None, (given.get("generator"), torch.default_generator, *cards)):
                self.generators.setdefault(generator, generator.get_state())
        arguments = mapped(self._described, given)
        result = operation(*positional, **keywords)
        if "out" in given:  # which may have been resized
            arguments["out"] = mapped(self._described, given["out"])
        if traits.name == "empty" and "out" not in given:
            self._made[memory := self._memory(result, is_new=True)] = own_line() or "the step"
            self._unwritten.add(memory)
        elif traits.name != "_unsafe_view":
            self._add(Call(Kind.TORCH, operation, arguments, None, own_line(), self._origin), result)
        return result

    def _judge(self, traits: Traits, given: dict[str, Any]) -> None:
        tensors, name = leaves(given, torch.Tensor), traits.name
        if any(
            type(each) not in (torch.Tensor, torch.nn.Parameter) or each.layout != torch.strided for each in tensors
        ):
            self.refuse(f"{name} takes a tensor that is sparse, or of a class of its own")
        elif any(each.is_conj() or each.is_neg() for each in tensors):
            self.refuse(f"{name} takes a conjugated view; call resolve_conj first")
        elif torch.Tag.data_dependent_output in traits.tags and self._indexed is not None:
            self.refuse("an index of no dimensions is read into Python; give it the shape (1,)")
        elif torch.Tag.data_dependent_output in traits.tags:
            self.refuse("a tensor is read into Python; keep the value in a tensor, and choose with torch.where")
        elif name == "index":
            if any(index.dtype in (torch.bool, torch.uint8) for index in leaves(given["indices"], torch.Tensor)):
                self.refuse("the shape that a mask selects depends on the data; use torch.where")
        elif torch.Tag.dynamic_output_shape in traits.tags and given.get("output_size") is None:
            self.refuse(f"the shape that {name} gives depends on the data; use torch.where with a mask")
        elif name in _REBINDING and self._memory(tensors[0]).tensor is not None:
            self.refuse(f"{name} changes the shape or the memory of a tensor that outlasts the step")

    def _add(self, call: Call, result: Any) -> None:
        new = [each for each in leaves(result, torch.Tensor) if each.untyped_storage() not in self._memories]
        for tensor in new:
            self._made[self._memory(tensor, is_new=True)] = call.line or "the step"
        self.trace.calls.append(call._replace(results=mapped(self._described, result)))

    def _add_literal(self, tensor: torch.Tensor) -> None:
        """One that was made from Python's or NumPy's numbers is kept, for later steps to read."""
        if tensor.untyped_storage() not in self._memories:
            memory = self._memory(tensor)
            self._literals[memory] = len(self.trace.calls)
            if self._indexed is not None and on_one_device(self._indexed, self._near) and not memory.is_near:
                memory.tensor, memory.is_near = (
                    self._near.new_empty(tensor.shape, dtype=tensor.dtype).copy_(tensor),
                    True,
                )

    def _find_filled(self, traits: Traits, given: dict[str, Any]) -> None:
        """TorchScript makes a literal by filling an empty tensor unseen."""
        for name, value in given.items() if self._unwritten else ():
            for tensor in leaves(value, torch.Tensor):
                if (memory := self._memory(tensor)) in self._unwritten:
                    self._unwritten.remove(memory)
                    if name != "out" and not (name == "self" and traits.name in _OVERWRITING):
                        del self._made[memory]
                        memory.tensor, self._literals[memory] = tensor, len(self.trace.calls)

    def _renew_literals(self) -> None:
        """Those that the work writes to must start afresh in each step."""
        for memory, place in reversed(self._literals.items()):
            if memory in self.before:
                with torch.inference_mode(False):
                    first = self.before[memory].to(whole(memory).device, copy=True)
                views = {"self": View(memory, 0, (memory.size,), (1,)), "src": self._view(first)}
                self.trace.calls.insert(place, Call(Kind.TORCH, torch.ops.aten.copy_.default, views, views["self"]))

    def _described(self, leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor):
            return self._view(leaf)
        if not isinstance(leaf, float):
            return leaf
        number = Number(leaf)
        number.place = len(self.trace.numbers)
        self.trace.numbers.append(leaf)
        return number

    def _view(self, tensor: torch.Tensor) -> View:
        memory = self._memory(tensor)
        if memory.dtype != tensor.dtype:
            self.refuse("one memory is viewed as two types")
        memory.size = tensor.untyped_storage().nbytes() // memory.dtype.itemsize
        return View(memory, int(tensor.storage_offset()), tuple(tensor.shape), tensor.stride())

    def _memory(self, tensor: torch.Tensor, is_new: bool = False) -> Memory:
        storage = tensor.untyped_storage()
        if (memory := self._memories.get(storage)) is None:
            size, is_near = storage.nbytes() // tensor.element_size(), on_one_device(tensor, self._near)
            memory = Memory(len(self.trace.memories), tensor.dtype, size, is_near)
            memory.tensor = None if is_new else tensor
            self.trace.memories.append(self._memories.setdefault(storage, memory))
        return memory

    def _before_writing(self, tensors: Sequence[torch.Tensor]) -> None:
        for memory in map(self._memory, tensors):
            memory.is_written = True
            if (
                memory.tensor is not None
                and not memory.is_near
                and memory not in self._literals
                and not self._is_paused
            ):
                self.refuse("it changes a tensor on the host; create that with device=self.device")
            if memory.tensor is not None and memory not in self.before:
                self.before[memory] = whole(memory).to("cpu", copy=True)  # a GPU may be full

    def _survivors(self) -> list[Memory]:
        """The new ones that are still there, and so were put somewhere in Python."""
        inner = self._made.keys() - {view.memory for view in leaves(self.trace.result, View)}
        return [each for each in self._memories.values() if each in inner]


def whole(memory: Memory) -> torch.Tensor:
    """All of a lasting memory. A write to it does not count as one to the task's tensors."""
    assert memory.tensor is not None
    return memory.tensor.data.as_strided((memory.size,), (1,), 0)


def on_one_device(first: torch.Tensor, second: torch.Tensor) -> bool:
    return first.device == second.device


def _check_indices(family: str, given: dict[str, Any]) -> None:
    """A GPU would fail later, for good, and with no line."""
    for index in indices_of(family, given):
        wrong = (index.view >= index.size) | (index.view < -index.size * index.may_be_negative)
        if wrong.any():
            raise RunError(complaint(own_line(), int(index.view[wrong][0]), index.size))


def _from_zero(indices: torch.Tensor, count: int) -> torch.Tensor:
    return torch.where(indices < 0, indices - count, indices)


class _Operations(TorchDispatchMode):
    def __init__(self, handle: Callable[..., Any]) -> None:
        super().__init__()
        self._handle = handle

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first call would import torch's compiler, which takes seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        follower = sys.getprofile()
        sys.setprofile(None)  # following the recorder's own Python would triple the time of a trace
        try:
            with internals.without_torch_function():
                return self._handle(self, func, args, kwargs or {})
        finally:
            sys.setprofile(follower)


class _Functions(TorchFunctionMode):
    def __init__(self, handle: Callable[..., Any]) -> None:
        super().__init__()
        self._handle = handle

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._handle(func, args, kwargs or {})
