"""Replays a piece of work as one CUDA graph, once a replay has been seen to do what the work itself does."""

import contextlib
import gc
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any, Generic, TypeVar

import torch

from vecrl.env.waits import WaitFinder
from vecrl.errors import RunError
from vecrl.learn.collectives import ALONE, Peers
from vecrl.learn.learner import Phase

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

WARM_UPS = 2  # calls that compile kernels and fill caches
TOLERANCE = 1e-3  # a replay runs the same kernels, but a sum by atomics may come out in another order


class CudaRecorder:
    """For one graph at a time. Freeing a graph frees cuBLAS's memory for its stream, which another might still use."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream = torch.cuda.Stream(device)
        self._graph: torch.cuda.CUDAGraph | None = None

    @contextlib.contextmanager
    def rehearsing(self) -> Iterator[None]:
        """Work runs as it will be recorded. cuBLAS and Warp set up a stream on first use, which a capture forbids."""
        usual = torch.cuda.current_stream(self._device)
        self._stream.wait_stream(usual)
        try:
            with torch.cuda.stream(self._stream):
                yield
        finally:
            usual.wait_stream(self._stream)

    def record(self, work: Callable[[], Result], generator: torch.Generator) -> tuple[Callable[[], None], Result]:
        """Returns the replay, and the result whose tensors each replay fills."""
        graph = self._graph = torch.cuda.CUDAGraph()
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
        """Those that work may use without naming them."""
        return [torch.cuda.default_generators[self._device.index]]

    def wait(self) -> None:
        torch.cuda.synchronize(self._device)

    def is_idle(self) -> bool:
        return torch.cuda.current_stream(self._device).query()

    def free(self) -> None:
        """The last recording, whoever still refers to it."""
        graph, self._graph = self._graph, None
        if graph is not None:
            graph.reset()


def recorder_for(device: torch.device) -> CudaRecorder | None:
    return CudaRecorder(device) if device.type == "cuda" else None


class Replayed(Generic[Result]):
    """Calling it does `work`: at first by running it, and then by replaying it. With no recorder, it only runs it.

    `work` changes only tensors that `owners` lead to. `new_watcher` makes what looks, during one call, for
    reasons why a graph could not stand in for it.

    `peers` are the ranks that `work` talks to. Either all of them replay it or none does, and none replays before all
    have captured, since a call that one rank leaves out keeps the others waiting.
    """

    def __init__(
        self,
        name: str,
        work: Callable[[], Result],
        recorder: CudaRecorder | None,
        phase: Phase,
        owners: Sequence[object],
        new_watcher: Callable[[], WaitFinder] | None = None,
        peers: Peers = ALONE,
    ) -> None:
        self._name, self._work, self._recorder, self._new_watcher = name, work, recorder, new_watcher
        (self._generator, self._outputs), self._owners = phase, owners
        self._recording: tuple[Callable[[], None], Result] | None = None
        self._rehearsals = 0
        self._peers, self._is_first_call = peers, True

    @property
    def may_replay(self) -> bool:
        return self._recorder is not None

    @property
    def is_replayed(self) -> bool:
        return self._recording is not None

    def __call__(self) -> Result:
        if self._is_first_call:
            self._is_first_call = False
            self._all_can("graphs are off" * (self._recorder is None))
        if self._recorder is None:
            return self._work()
        if self._recording:
            self._replay(self._recording[0], self._recorder)
            return self._recording[1]
        self._rehearsals += 1
        if self._rehearsals > WARM_UPS + 1:
            return self._capture(self._recorder)
        with self._recorder.rehearsing():
            if self._rehearsals <= WARM_UPS or not self._new_watcher:
                return self._work()
            watcher = self._new_watcher()
            with watcher.watching():
                result = self._work()
        self._all_can("; ".join(watcher.obstacles))
        return result

    def forget(self) -> None:
        """Something that the graph took for constant has changed."""
        self._recording, self._rehearsals = None, 0
        if self._recorder:
            self._recorder.free()

    def give_up(self) -> None:
        self.forget()
        self._recorder = None

    def _replay(self, replay: Callable[[], None], recorder: CudaRecorder) -> None:
        replay()
        if self._peers.count > 1:  # a plain wait for the GPU would never end if a rank died
            self._peers.wait_until(recorder.is_idle)

    def _capture(self, recorder: CudaRecorder) -> Result:
        recorder.wait()
        start = _SavedState(self._owners, [self._generator, *recorder.generators()])
        self._work()
        expected = [tensor.to("cpu", copy=True) for tensor in self._outputs]
        if self._peers.count > 1:
            self._peers.graphs.append(self.forget)
        failure = ""
        try:
            recorder.wait()
            replay, result = recorder.record(self._work, self._generator)
        except Exception as error:  # torch, Warp and CUDA each have their own
            failure = _as_reason(error)
        if self._all_can(failure):
            start.restore()
            if self._all_can(self._why_it_differs(replay, recorder, expected)):
                self._recording = replay, result
                logger.info("The %s is replayed as a CUDA graph.", self._name)
                return result
        recorder.wait()
        start.restore()
        return self._work()

    def _why_it_differs(self, replay: Callable[[], None], recorder: CudaRecorder, expected: list[torch.Tensor]) -> str:
        try:
            self._replay(replay, recorder)
        except Exception as error:
            if self._peers.count > 1:  # the others are inside their graphs, and only this rank's end gets them out
                raise
            return _as_reason(error)
        pairs = zip(self._outputs, expected, strict=True)
        if all(torch.allclose(a.cpu().float(), b.float(), TOLERANCE, TOLERANCE, equal_nan=True) for a, b in pairs):
            return ""
        return "a replay gave another result, so it depends on something outside its tensors"

    def _all_can(self, obstacle: str) -> bool:
        """Takes this rank's, if it has one. If any rank has, all give up."""
        peers = self._peers
        if not peers.any(bool(obstacle)):
            return True
        if peers.count > 1:
            found = (f"on rank {rank}, {each}" for rank, each in enumerate(peers.gather(obstacle)) if each)
            obstacle = next(found, "")
        if self._recorder and peers.rank == 0:
            logger.warning("The %s runs without a CUDA graph, and so more slowly: %s.", self._name, obstacle)
        self.give_up()
        return False


def _as_reason(error: BaseException) -> str:
    if isinstance(error, RunError) and error.__context__:  # `Peers` takes any refusal for a lost rank
        error = error.__context__
    return f"the capture failed ({str(error).partition(chr(10))[0][:200] or type(error).__name__})"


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
        if not value.is_meta:  # a trace keeps some, for their shapes
            yield value
        return
    items = value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else ()
    for child in (*items, *getattr(value, "__dict__", {}).values()):
        yield from _tensors_under(child, seen)
