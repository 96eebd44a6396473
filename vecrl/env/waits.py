"""Finds the lines at which work makes the host wait for a GPU, or copies between the two. A capture fails at those.

A GPU is asked. On a CPU the answer is worked out: tensors that would be in the host's memory are told from the rest,
and each of torch's operations is judged by what its CUDA version does.
"""

import contextlib
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from vecrl.compute import internals
from vecrl.compute.reads import read_on_cpu

_READS = {"item", "tolist", "numpy", "equal", "allclose", "is_nonzero"}
_READS |= {"__bool__", "__int__", "__float__", "__index__", "__array__", "__format__", "__repr__", "__contains__"}
# The calls that may copy to another device, and which of their arguments is copied.
_COPIES = dict.fromkeys(("to", "cpu", "cuda", "type_as", "tensor", "as_tensor", "asarray"), 0)
_COPIES |= {"new_tensor": 1, "copy_": 1}
_DRAWS = {"rand", "randn", "randint", "randperm", "rand_like", "randn_like", "randint_like", "normal", "multinomial"}
_DRAWS |= {"bernoulli", "bernoulli_", "uniform_", "normal_", "random_", "exponential_"}
_DATA_DEPENDENT_SHAPES = {"nonzero", "argwhere", "masked_select", "unique", "unique_consecutive", "bincount"}
_CHECKED_ONLY_ON_A_CPU = {"one_hot", "quantile", "nanquantile"}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
# These read a status or a size back, inside their kernels.
_SOLVERS = {"_linalg_check_errors", "_linalg_svd", "_linalg_eigh", "linalg_eig", "_linalg_eigvals", "linalg_lstsq"}
_SOLVERS |= {"linalg_pinv", "linalg_matrix_exp", "cholesky", "cholesky_inverse"}
# These read a tensor that stands for a number, or check its values: by the argument's position.
_READ_ARGUMENTS = {"masked_fill": 2, "masked_fill_": 2, "index_fill": 3, "index_fill_": 3, "normal": 1}
# Most operations take a single number from the host as it is. These copy it to the device.
_COPY_EVEN_A_NUMBER = {"copy_", "where", *_INDEXING}

_SYNC_WARNING = "called a synchronizing CUDA operation"
_LIBRARIES = (Path(torch.__file__).parent, Path(__file__).parents[1])


class WaitFinder(TorchFunctionMode):
    """Collects `obstacles`: one for each line that is to blame."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self._reasons: dict[str, str] = {}
        self._asks_gpu = device.type == "cuda" and torch.cuda.is_initialized()
        self._host_memory: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()  # on a CPU: what would be
        self._outer_frames: set[FrameType] = set()
        self._call: tuple[str, FrameType] | None = None  # the one whose operations are being judged

    @property
    def obstacles(self) -> list[str]:
        return [f"{line}: {reason}" for line, reason in self._reasons.items()]

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        self._outer_frames = set(_outwards(internals.frame_above()))
        try:
            with _told_of_waits(self._hear_of_wait) if self._asks_gpu else _Operations(self._judge_operation), self:
                yield
        finally:
            self._outer_frames = set()

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        name, caller, kwargs = getattr(func, "__name__", ""), internals.frame_above(1), kwargs or {}
        if name == "__get__" or caller.f_code is read_on_cpu.__code__:
            return func(*args, **kwargs)
        from_host, to_host = all(map(self._is_on_host, _tensors(args, kwargs))), self._goes_to_host(name, args, kwargs)
        stays_on_host = from_host and to_host is not False
        if stays_on_host:
            reason = f"{name} draws on the host, where a graph does not; use self.random" * (name in _DRAWS)
        else:
            reason = self._why_it_copies(name, args, kwargs, to_host) or _why_it_reads(name, args, kwargs)
        if reason:
            self._report(caller, reason)
        self._call = None if stays_on_host or name in _CHECKED_ONLY_ON_A_CPU else (name, caller)
        try:
            result = func(*args, **kwargs)
        finally:
            self._call = None
        if not self._asks_gpu and (stays_on_host or to_host is False):
            for tensor in _tensors(result):
                (self._host_memory.add if stays_on_host else self._host_memory.discard)(tensor.untyped_storage())
        return result

    def _is_on_host(self, value: Any) -> bool:
        """Takes a tensor, or a device. On a CPU the task's device is an object, so a name means the host."""
        if isinstance(value, torch.Tensor):
            return value.is_cpu if self._asks_gpu else value.untyped_storage() in self._host_memory
        return (self._asks_gpu or isinstance(value, str)) and str(value).startswith("cpu")

    def _goes_to_host(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool | None:
        """None if the call names no device."""
        place = kwargs.get("device")
        if name in ("cpu", "cuda"):
            place = name
        elif place is None and name in ("new_tensor", "copy_"):
            place = args[0]
        elif name in ("to", "type_as") and args[1:] and not isinstance(args[1], torch.dtype):
            place = args[1]
        return None if place is None else self._is_on_host(place)

    def _why_it_copies(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], to_host: bool | None) -> str:
        if name not in _COPIES:
            return ""
        source = args[_COPIES[name]] if args[_COPIES[name] :] else list(kwargs.values())
        if not isinstance(source, torch.Tensor) and not all(map(self._is_on_host, _tensors(source))):
            return f"{name} waits for the device to read each number; use torch.stack"
        from_host = not isinstance(source, torch.Tensor) or self._is_on_host(source)
        if to_host in (None, from_host):
            return ""
        if name == "copy_" and self._asks_gpu and any(tensor.is_pinned() for tensor in _tensors(args)):
            return ""  # a graph can do that, and the GPU tells if it waits
        if to_host:
            return f"{name} waits for the device; keep the value there"
        return f"{name} copies from the host; create the tensor once, in setup, or on the device"

    def _judge_operation(self, operation: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if operation is torch.ops.aten.lift_fresh.default:  # made from Python's or NumPy's numbers
            self._host_memory.add(args[0].untyped_storage())
        elif self._call and (reason := _why_cuda_waits(self._call[0], operation, args, kwargs, self._is_on_host)):
            self._report(self._call[1], reason)

    def _hear_of_wait(self) -> None:
        name = self._call[0] if self._call else ""
        culprit = "this line" if not name or name.startswith("_") else name
        self._report(
            internals.frame_above(), f"{culprit} waits for the device; keep its numbers and indices in tensors there"
        )

    def _report(self, innermost: FrameType, reason: str) -> None:
        """Blames the user's own line if the watched work has one on the way, else the innermost."""
        frames = [
            (Path(frame.f_code.co_filename), frame.f_lineno)
            for frame in _outwards(innermost)
            if frame not in self._outer_frames and frame.f_code.co_filename not in (__file__, warnings.__file__)
        ] or [(Path(innermost.f_code.co_filename), innermost.f_lineno)]
        own = (frame for frame in frames if not any(map(frame[0].is_relative_to, _LIBRARIES)))
        self._reasons.setdefault("{}, line {}".format(*next(own, frames[0])), reason)


def _why_it_reads(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    if name in _READS:
        return f"{name} waits for the device; keep the value in a tensor"
    if name in _DATA_DEPENDENT_SHAPES or (name == "where" and len(args) + len(kwargs) == 1):
        return f"the shape that {name} gives depends on the data; use torch.where with a mask"
    if name == "one_hot" and kwargs.get("num_classes", (*args[1:], -1)[0]) == -1:
        return "the shape that one_hot gives depends on the data; give it num_classes"
    return ""


def _why_cuda_waits(
    call: str, operation: Any, args: tuple[Any, ...], kwargs: dict[str, Any], is_on_host: Callable[[Any], bool]
) -> str:
    """`operation` is one of those that make up the user's `call`."""
    name, tensors = operation.overloadpacket.__name__, _tensors(args, kwargs)
    on_host = [tensor for tensor in tensors if is_on_host(tensor)]
    if len(on_host) == len(tensors):
        return ""
    call = "an index or an assignment" if call in ("__getitem__", "__setitem__") else call
    if name in _INDEXING:
        indices = _tensors(args[1])
        if any(map(is_on_host, indices)):
            return "an index that is not a tensor on the device is copied there; use a slice, or a tensor made in setup"
        if any(index.dtype in (torch.bool, torch.uint8) for index in indices):
            fills = len(indices) == 1 and name != "index" and is_on_host(args[2]) and not any(args[3:4])
            return "" if fills else "the shape that a mask selects depends on the data; use torch.where"
    elif torch.Tag.dynamic_output_shape in operation.tags and kwargs.get("output_size") is None:
        return f"the shape that {call} gives depends on the data; use torch.where with a mask"
    if torch.Tag.data_dependent_output in operation.tags:
        return f"{call} waits for the device to read a tensor as a number; index with a tensor of one element or more"
    if name in _SOLVERS or (name == "histc" and len(set(args[2:4]) | {0}) == 1):
        return f"{call} waits for the device to check its result; use its _ex form, or plain arithmetic"
    if name in _READ_ARGUMENTS and not all(map(is_on_host, _tensors(args[_READ_ARGUMENTS[name] :][:1]))):
        return f"{call} waits for the device to read a tensor; give it a number, or use torch.where or arithmetic"
    if any(tensor.ndim for tensor in on_host):
        return f"{call} takes a tensor that is on the host; create it with device=self.device"
    if on_host and name in _COPY_EVEN_A_NUMBER:
        return f"{call} copies a number from the host; use fill_, index_fill_, or a tensor made in setup"
    return ""


class _Operations(TorchDispatchMode):
    def __init__(self, judge: Callable[[Any, tuple[Any, ...], dict[str, Any]], None]) -> None:
        super().__init__()
        self._judge = judge

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        with internals.without_torch_function():
            self._judge(func, args, kwargs or {})
            return func(*args, **(kwargs or {}))


@contextlib.contextmanager
def _told_of_waits(tell: Callable[[], None]) -> Iterator[None]:
    """Torch's own error would leave the work half done, so this takes its warnings."""
    thread, mode = threading.get_ident(), torch.cuda.get_sync_debug_mode()
    show, synchronize = warnings.showwarning, torch.cuda.synchronize

    def tell_if_ours() -> None:
        if threading.get_ident() == thread:  # other threads may wait during a capture
            tell()

    def hear(message: Warning | str, *details: Any, **more: Any) -> None:
        if str(message).startswith(_SYNC_WARNING):
            tell_if_ours()
        else:
            show(message, *details, **more)

    def tell_and_synchronize(device: Any = None) -> None:  # of which torch does not warn
        tell_if_ours()
        synchronize(device)

    with warnings.catch_warnings(), torch.autograd.set_multithreading_enabled(False):
        warnings.filterwarnings("ignore", "Synchronization debug mode is a prototype")
        warnings.filterwarnings("always", _SYNC_WARNING)
        warnings.showwarning = hear
        torch.cuda.set_sync_debug_mode("warn")
        torch.cuda.synchronize = tell_and_synchronize
        try:
            yield
        finally:
            torch.cuda.synchronize = synchronize
            torch.cuda.set_sync_debug_mode(mode)


def _tensors(*values: Any) -> list[torch.Tensor]:
    """Sparse ones, and those inside `torch.vmap`, have no memory to go by."""
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor) and internals.has_storage(leaf)]


def _outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back
