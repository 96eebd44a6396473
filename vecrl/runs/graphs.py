"""Replays a piece of work as one CUDA graph, once a replay has been seen to do what the work itself does."""

import contextlib
import gc
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any, Generic, Protocol, TypeVar

import torch

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

WARM_UPS = 2  # calls that compile kernels and fill caches
TOLERANCE = 1e-3  # a replay runs the same kernels, but a sum by atomics may come out in another order


class Recorder(Protocol):
    def rehearsing(self) -> contextlib.AbstractContextManager[None]:
        """Work runs as it will be recorded."""

    def record(self, work: Callable[[], Result], generator: torch.Generator) -> tuple[Callable[[], None], Result]:
        """Returns the replay, and the result whose tensors each replay fills."""

    def generators(self) -> list[torch.Generator]:
        """Those that work may use without naming them."""

    def wait(self) -> None: ...


class CudaRecorder:
    """For one graph at a time. Freeing a graph frees cuBLAS's memory for its stream, which another might still use."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream = torch.cuda.Stream(device)

    @contextlib.contextmanager
    def rehearsing(self) -> Iterator[None]:
        """cuBLAS and Warp set up each stream on first use, which a capture would not allow."""
        usual = torch.cuda.current_stream(self._device)
        self._stream.wait_stream(usual)
        try:
            with torch.cuda.stream(self._stream):
                yield
        finally:
            usual.wait_stream(self._stream)

    def record(self, work: Callable[[], Result], generator: torch.Generator) -> tuple[Callable[[], None], Result]:
        graph = torch.cuda.CUDAGraph()
        spares = {each: each.clone_state() for each in (generator, *self.generators())}
        self.wait()
        gc.collect()  # an earlier run's graph, freed in the middle of a capture, would spoil it
        torch.cuda.empty_cache()
        try:
            with self.rehearsing():
                graph.register_generator_state(generator)
                graph.capture_begin(capture_error_mode="thread_local")
                try:
                    result = work()
                except BaseException:
                    with contextlib.suppress(RuntimeError):  # it would hide the cause
                        graph.capture_end()
                    raise
                graph.capture_end()
        except Exception:
            for each, spare in spares.items():  # a failed capture leaves their states unusable
                each.graphsafe_set_state(spare)
            raise

        def replay() -> None:
            with torch.cuda.device(self._device):
                graph.replay()

        return replay, result

    def generators(self) -> list[torch.Generator]:
        return [torch.cuda.default_generators[self._device.index]]

    def wait(self) -> None:
        torch.cuda.synchronize(self._device)


def recorder_for(device: torch.device) -> Recorder | None:
    return CudaRecorder(device) if device.type == "cuda" else None


class Replayed(Generic[Result]):
    """Calling it does `work`: at first by running it, and then by replaying it. With no recorder, it only runs it.

    `work` changes only tensors that `owners` lead to, and `outputs` are those by which a replay is judged. `watch`
    runs the work that it is given, and returns the reasons why a graph could not stand in for it.
    """

    def __init__(
        self,
        name: str,
        work: Callable[[], Result],
        recorder: Recorder | None,
        generator: torch.Generator,
        owners: Sequence[object],
        outputs: Sequence[torch.Tensor],
        watch: Callable[[Callable[[], Result]], tuple[Result, list[str]]] = lambda work: (work(), []),
    ) -> None:
        self._name, self._work, self._recorder, self._watch = name, work, recorder, watch
        self._generator, self._owners, self._outputs = generator, owners, outputs
        self._recording: tuple[Callable[[], None], Result] | None = None
        self._rehearsals = 0

    @property
    def may_replay(self) -> bool:
        return self._recorder is not None

    @property
    def is_replayed(self) -> bool:
        return self._recording is not None

    def __call__(self) -> Result:
        if self._recording:
            self._recording[0]()
            return self._recording[1]
        if self._recorder is None:
            return self._work()
        self._rehearsals += 1
        if self._rehearsals > WARM_UPS + 1:
            return self._capture(self._recorder)
        with self._recorder.rehearsing():
            if self._rehearsals <= WARM_UPS:
                return self._work()
            result, obstacles = self._watch(self._work)
        if obstacles:
            self._give_up("; ".join(obstacles))
        return result

    def forget(self) -> None:
        """Something that the graph took for constant has changed."""
        self._recording, self._rehearsals = None, 0

    def _capture(self, recorder: Recorder) -> Result:
        recorder.wait()
        start = _SavedState(self._owners, [self._generator, *recorder.generators()])
        self._work()
        expected = [tensor.to("cpu", copy=True) for tensor in self._outputs]
        try:
            recorder.wait()
            replay, result = recorder.record(self._work, self._generator)
            start.restore()
            replay()
            pairs = zip(self._outputs, expected, strict=True)
            if all(torch.allclose(a.cpu().float(), b.float(), TOLERANCE, TOLERANCE, equal_nan=True) for a, b in pairs):
                self._recording = replay, result
                logger.info("The %s is replayed as a CUDA graph.", self._name)
                return result
            self._give_up("a replay gave another result, so it depends on something outside its tensors")
        except Exception as error:  # torch, Warp and CUDA each have their own
            self._give_up(f"the capture failed ({str(error).partition(chr(10))[0][:200] or type(error).__name__})")
        recorder.wait()
        start.restore()
        return self._work()

    def _give_up(self, reason: str) -> None:
        logger.warning("The %s runs without a CUDA graph, and so more slowly: %s.", self._name, reason)
        self._recorder = None


class _SavedState:
    """Works on whole storages, so that no tensor's version shows a write. The host keeps them: a GPU may be full."""

    def __init__(self, owners: Sequence[object], generators: Sequence[torch.Generator]) -> None:
        storages = {(t.device, t.untyped_storage().data_ptr()): t for t in _tensors_under(owners, set())}
        memory = [t.new_empty(0, dtype=torch.uint8).set_(t.untyped_storage()) for t in storages.values()]
        self._copies = [(piece, piece.to("cpu", copy=True)) for piece in memory]
        self._generators = [(generator, generator.get_state()) for generator in generators]

    def restore(self) -> None:
        for piece, copy in self._copies:
            piece.copy_(copy)
        for generator, state in self._generators:
            generator.set_state(state)


def _tensors_under(value: Any, seen: set[int]) -> Iterator[torch.Tensor]:
    if id(value) in seen or isinstance(value, type | ModuleType) or type(value).__module__.startswith("warp"):
        return
    seen.add(id(value))
    if isinstance(value, torch.Tensor):
        yield value
        return
    items = value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else ()
    for child in (*items, *getattr(value, "__dict__", {}).values()):
        yield from _tensors_under(child, seen)
