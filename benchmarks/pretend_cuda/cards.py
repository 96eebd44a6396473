"""The state of the pretend cards: which memory is whose, and whether the host may wait for them now."""

import contextlib
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakSet

import torch

HOST = torch.device("cpu")
QUIET, WARN, ERROR = range(3)  # torch's modes for debugging synchronisation


class Work(NamedTuple):
    """Something that a card was asked to do. Only torch's operations have arguments and a result."""

    kind: str  # "torch", "copy" between devices, or "Warp"
    name: str
    arguments: tuple[Any, ...] = ()
    result: Any = None


class Cards:
    def __init__(self, count: int) -> None:
        self.devices = [torch.device("cuda", index) for index in range(count)]
        self.current = self.devices[0]
        self.listener: Callable[[Work], None] = lambda work: None
        self.sync_debug_mode = QUIET
        self.is_capturing = False
        self.is_checking = True
        # Of the Python call under way, for the operations that it is made of: the device that it names, if it does,
        # and its arguments.
        self.asked: torch.device | None = None
        self.given: tuple[Any, ...] = ()
        self._homes: WeakKeyDictionary[torch.UntypedStorage, torch.device] = WeakKeyDictionary()
        self._pinned: WeakSet[torch.UntypedStorage] = WeakSet()

    def resolve(self, device: str | int | torch.device | None) -> torch.device:
        """As torch reads it: a number is a card's, and with none it is the current card."""
        if device is None:
            return self.current
        named = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
        if named.type != "cuda":
            return HOST if named.type == "cpu" else named
        if named.index is not None and named not in self.devices:
            raise RuntimeError(f"CUDA error: invalid device ordinal ({named})")
        return named if named in self.devices else self.current

    def destination(self) -> torch.device:
        """Of what the call under way makes from nothing."""
        devices = map(self.device_of, tensors_in(self.given))
        return self.asked or next((device for device in devices if device != HOST), HOST)

    def device_of(self, memory: torch.Tensor | torch.UntypedStorage) -> torch.device:
        return self._homes.get(memory.untyped_storage() if isinstance(memory, torch.Tensor) else memory, HOST)

    def device_at(self, address: int) -> torch.device:
        for storage, device in reversed(list(self._homes.items())):
            if 0 <= address - storage.data_ptr() < storage.nbytes():
                return device
        return HOST

    def bytes_on(self, device: torch.device) -> int:
        return sum(storage.nbytes() for storage, home in list(self._homes.items()) if home == device)

    def place(self, tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
        """For new memory. Its views are then there too."""
        if device.type == "cuda":
            self._homes[tensor.untyped_storage()] = device
        return tensor

    def pin(self, tensor: torch.Tensor) -> torch.Tensor:
        if self.device_of(tensor) != HOST:
            raise RuntimeError("Only dense CPU tensors can be pinned")
        self._pinned.add(tensor.untyped_storage())
        return tensor

    def is_pinned(self, tensor: torch.Tensor) -> bool:
        return tensor.untyped_storage() in self._pinned

    def check_address(self, address: int, device: torch.device, what: str) -> None:
        """Of memory that a kernel on `device` is about to use."""
        if self.is_checking and (found := self.device_at(address)) != device:
            raise illegal_access(what, found, device)

    def wait(self, what: str) -> None:
        """The host waits for a stream."""
        self.refuse_in_capture(what)
        if self.sync_debug_mode == ERROR:
            raise RuntimeError("called a synchronizing CUDA operation")
        if self.sync_debug_mode == WARN:
            warnings.warn("called a synchronizing CUDA operation", UserWarning, stacklevel=2)

    def refuse_in_capture(self, what: str) -> None:
        if self.is_capturing:
            raise RuntimeError(f"CUDA error: operation not permitted when stream is capturing ({what})")

    @contextlib.contextmanager
    def capturing(self) -> Iterator[None]:
        self.is_capturing = True
        try:
            yield
        finally:
            self.is_capturing = False

    @contextlib.contextmanager
    def unchecked(self) -> Iterator[None]:
        """Beneath the pretence, where all memory is the CPU's again, and torch runs at its own speed."""
        before, self.is_checking = self.is_checking, False
        # The modes are taken away rather than switched off, so that a step can still be traced inside.
        functions = [torch._C._pop_torch_function_stack() for _ in range(torch._C._len_torch_function_stack())]
        operations = [torch._C._pop_torch_dispatch_stack(None) for _ in range(torch._C._len_torch_dispatch_stack())]
        try:
            yield
        finally:
            for mode in reversed(operations):
                torch._C._push_on_torch_dispatch_stack(mode)
            for mode in reversed(functions):
                torch._C._push_on_torch_function_stack(mode)
            self.is_checking = before


def tensors_in(values: Iterable[Any]) -> Iterator[torch.Tensor]:
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors_in(value)


def illegal_access(what: str, found: torch.device, device: torch.device) -> RuntimeError:
    """A real one would crash the process or spoil the context, and name nothing."""
    return RuntimeError(f"{what} is memory of {found}, which a kernel on {device} cannot reach")
