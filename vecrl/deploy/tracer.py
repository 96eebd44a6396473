"""Follows torch's operations, and notes the `Origin` of all that they write."""

import contextlib
import inspect
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from vecrl.config.built_in import BUILT_IN_FOLDER
from vecrl.deploy.origins import CLAMPS, RESETS, Clamp, Origin, as_test_of_motion, is_plain, joined, operands_that_count

_TORCH, _VECRL = str(Path(torch.__file__).parent), Path(__file__).parents[1]
_LEAVE_TORCH = {"tolist", "numpy", "__array__", "__dlpack__", "data_ptr"}
# Python can branch on these results, or on their shapes.
_TELL_PYTHON = {"_local_scalar_dense", "equal", "allclose", "is_nonzero", "nonzero", "masked_select", "_unique2"}
_EXACT_TYPES = (torch.float32, torch.float64)


class Tracer(TorchDispatchMode):
    """An origin belongs to a tensor's whole memory, and only grows. In `table`, it belongs to a row's name instead."""

    def __init__(self, table: torch.Tensor | None = None, row_names: dict[int, str] | None = None) -> None:
        super().__init__()
        self.table_reads: dict[str, Origin] = defaultdict(Origin)  # what a read gives, whatever was written
        self.table_writes: dict[str, Origin] = defaultdict(Origin)
        self.branches: dict[str, str] = {}  # by hook: where its Python looks at a value that varies
        self.forced: dict[Clamp, float] = {}  # these clamps take this number in place of their input
        self.command: torch.Tensor | None = None  # the task's, if it has one
        self._table, self._row_names = table, row_names or {}
        self._origins: weakref.WeakKeyDictionary[torch.UntypedStorage, Origin] = weakref.WeakKeyDictionary()
        self._pinned: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()
        self._hook, self._clamps, self._branch = "", 0, ""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Or torch imports its compiler, which takes longer than an export."""
        return False

    def mark(self, tensor: torch.Tensor, origin: Origin, pinned: bool = False) -> None:
        """No write changes a `pinned` origin."""
        self._origins[tensor.untyped_storage()] = origin
        if pinned:
            self._pinned.add(tensor.untyped_storage())

    def origin(self, tensor: torch.Tensor) -> Origin:
        if row := self._row_name(tensor):
            return self.table_reads.get(row) or self.table_writes.get(row, Origin())
        return self._origins.get(tensor.untyped_storage(), Origin())

    @contextlib.contextmanager
    def following(self, hook: str) -> Iterator[None]:
        if self._hook:  # one hook has called another
            yield
            return
        self._hook, self._clamps, self._branch = hook, 0, ""
        try:
            with _Exports(self._note_read), self:
                yield
        finally:
            self._hook = ""

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        name, kwargs = func.overloadpacket.__name__.removesuffix("_"), kwargs or {}
        if func.is_view or name == "_unsafe_view":
            return func(*args, **kwargs)
        read = _tensors([*args[name == "copy" :], *(value for key, value in kwargs.items() if key != "out")])
        varying = operands_that_count(name, [(tensor, self.origin(tensor)) for tensor in read])
        origin = joined(origin for _, origin in varying)
        for tensor, _ in varying:
            if name in _TELL_PYTHON or (name == "index" and tensor.dtype == torch.bool and tensor is not args[0]):
                self._note_read(tensor)
        plain = not varying or is_plain(name, args, kwargs, varying)
        if varying and plain and name in CLAMPS:
            clamp, self._clamps = (self._hook, self._clamps), self._clamps + 1
            origin, given = replace(origin, clamps=origin.clamps | {clamp}), varying[0][0]
            if clamp in self.forced and given.is_floating_point():
                forced = (given if func.overloadpacket.__name__ != name else given.clone()).fill_(self.forced[clamp])
                args = tuple(forced if each is given else each for each in args)
        result = func(*args, **kwargs)
        if moving := as_test_of_motion(name, args, origin, self.command):
            origin, varying = moving, []
        for tensor in _tensors([args[0] if result is None and args else result]):
            if varying and not origin.obstacle and not (plain and tensor.dtype in _EXACT_TYPES):
                origin = origin.blocked(f"{_line()} applies {name.strip('_')} to it") if origin != _RESETS else origin
            self._write(tensor, origin.blocked(self._branch))
        return result

    def _write(self, tensor: torch.Tensor, origin: Origin) -> None:
        if not origin.varies:
            return
        if row := self._row_name(tensor):
            if self._hook != "reset_envs":  # every recorded episode shows what that does
                self.table_writes[row] = joined([self.table_writes[row], origin])
        elif tensor.untyped_storage() not in self._pinned:
            self.mark(tensor, joined([self.origin(tensor), origin]))

    def _row_name(self, tensor: torch.Tensor) -> str:
        if self._table is None or tensor.untyped_storage() is not self._table.untyped_storage():
            return ""
        return self._row_names.get(int(tensor.storage_offset()) // self._table.stride(0), "the simulator")

    def _note_read(self, tensor: torch.Tensor) -> None:
        """vecrl's own reads only check arguments."""
        origin = self.origin(tensor)
        if origin.varies and origin != _RESETS and is_users(next(_callers()).f_code.co_filename):
            self._branch = self._branch or f"{_line()} reads a tensor into Python, which may branch on it"
            self.branches.setdefault(self._hook, self._branch)


_RESETS = Origin.of(RESETS)


class _Exports(TorchFunctionMode):
    """These calls hand out a tensor's numbers with no operation."""

    def __init__(self, note: Callable[[torch.Tensor], None]) -> None:
        super().__init__()
        self._note = note

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if getattr(func, "__name__", "") in _LEAVE_TORCH:
            self._note(args[0])
        return func(*args, **(kwargs or {}))


def is_users(file: str) -> bool:
    """The built-in tasks count as a user's."""
    path = Path(file)
    return path.is_relative_to(BUILT_IN_FOLDER) or not (path.is_relative_to(_TORCH) or path.is_relative_to(_VECRL))


def _callers() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame:
        if frame.f_code.co_filename != __file__ and not frame.f_code.co_filename.startswith(_TORCH):
            yield frame
        frame = frame.f_back


def _line() -> str:
    frame = next((frame for frame in _callers() if is_users(frame.f_code.co_filename)), None) or next(_callers())
    return f"line {frame.f_lineno} of {Path(frame.f_code.co_filename).name}"


def _tensors(values: list[Any]) -> list[torch.Tensor]:
    nested = (each for value in values for each in (value if isinstance(value, list | tuple) else [value]))
    return [each for each in nested if isinstance(each, torch.Tensor) and each.layout == torch.strided]
