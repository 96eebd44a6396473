"""What `torch.cuda`, `torch.Generator` and the machine's facts say of the cards. They are sized like an H100."""

import contextlib
import functools
import time
from collections.abc import Iterator
from typing import Any, NamedTuple, Self
from unittest import mock

import torch
import torch.distributed as dist
import warp as wp

from benchmarks.pretend_cuda.cards import HOST, Cards
from vecrl.sim import machine
from vecrl.sim.diagnosis import CUDA_13_DRIVER, Card, Facts

SYNC_DEBUG_MODES = ("default", "warn", "error")


class Properties(NamedTuple):
    name: str = "Pretend card"
    major: int = 9
    minor: int = 0
    total_memory: int = 80 * 2**30
    multi_processor_count: int = 132
    max_threads_per_multi_processor: int = 2048
    warp_size: int = 32


CARD = Properties()


@contextlib.contextmanager
def torch_cuda_on(cards: Cards) -> Iterator[None]:
    facts = _facts(len(cards.devices))
    with (
        mock.patch.multiple(torch.cuda, **_devices(cards), **_memory(cards), **_streams(cards)),
        mock.patch.object(torch, "Generator", _generator_class(cards)),
        mock.patch.object(torch.onnx, "export", functools.partial(_export, cards, torch.onnx.export)),
        mock.patch.multiple(dist, **_nccl()) if dist.is_available() else contextlib.nullcontext(),
        mock.patch.object(machine, "find_facts", return_value=facts),
    ):
        yield


def _export(cards: Cards, export: Any, module: Any, examples: tuple[Any, ...], *others: Any, **options: Any) -> None:
    """Torch cannot trace through the pretence, so a plain call checks the devices first."""
    module(*examples)
    with cards.unchecked():
        export(module, examples, *others, **options)


def _facts(count: int) -> Facts:
    capability = CARD.major, CARD.minor
    return Facts(
        driver=f"{CUDA_13_DRIVER}.0",
        cards=(Card(CARD.name, capability),) * count,
        torch=str(torch.__version__),
        torch_cuda=13,
        torch_architectures=(capability,),
        warp=wp.__version__,
        warp_cuda=13,
        torch_cards=count,
        warp_cards=count,
    )


def _nccl() -> dict[str, Any]:
    """gloo stands in for it."""
    join = dist.init_process_group
    return {"is_nccl_available": lambda: True, "init_process_group": lambda backend, **more: join("gloo", **more)}


def _card(cards: Cards, device: Any) -> torch.device:
    if (found := cards.resolve(device)) not in cards.devices:
        raise ValueError(f"Expected a cuda device, but got: {device}")
    return found


def _devices(cards: Cards) -> dict[str, Any]:
    def properties(device: Any = None) -> Properties:
        _card(cards, device)
        return CARD

    def set_device(device: Any) -> None:
        cards.current = _card(cards, device)

    @contextlib.contextmanager
    def within(device: Any) -> Iterator[None]:
        before = cards.current
        set_device(device)
        try:
            yield
        finally:
            cards.current = before

    return {
        "is_available": lambda: True,
        "is_initialized": lambda: True,
        "is_bf16_supported": lambda including_emulation=True: True,
        "device_count": lambda: len(cards.devices),
        "current_device": lambda: cards.current.index,
        "set_device": set_device,
        "device": within,
        "get_device_properties": properties,
        "get_device_name": lambda device=None: properties(device).name,
        "get_device_capability": lambda device=None: (properties(device).major, CARD.minor),
    }


def _memory(cards: Cards) -> dict[str, Any]:
    def used(device: Any = None) -> int:
        return cards.bytes_on(_card(cards, device))

    return {
        "mem_get_info": lambda device=None: (CARD.total_memory - used(device), CARD.total_memory),
        "memory_allocated": used,
        "memory_reserved": used,
        "empty_cache": lambda: None,
    }


def _streams(cards: Cards) -> dict[str, Any]:
    class Stream:
        def __init__(self, device: Any = None) -> None:
            self.device, self.cuda_stream = _card(cards, device), 0

        def synchronize(self) -> None:
            cards.wait("Stream.synchronize")

        def query(self) -> bool:
            return True

        def wait_stream(self, other: "Stream") -> None:
            pass

    class Event:
        def __init__(self, enable_timing: bool = False) -> None:
            self._is_timed, self._time = enable_timing, 0.0

        def record(self, stream: Stream | None = None) -> None:
            self._time = time.perf_counter()

        def synchronize(self) -> None:
            cards.refuse_in_capture("Event.synchronize")

        def elapsed_time(self, later: "Event") -> float:
            if not all(event._is_timed and event._time for event in (self, later)):
                raise ValueError("Both events must be created with enable_timing=True, and recorded")
            return 1000 * (later._time - self._time)

    def synchronize(device: Any = None) -> None:
        cards.refuse_in_capture(f"waiting for {_card(cards, device)}")

    def set_sync_debug_mode(debug_mode: int | str) -> None:
        cards.sync_debug_mode = SYNC_DEBUG_MODES.index(debug_mode) if isinstance(debug_mode, str) else debug_mode

    return {
        "Stream": Stream,
        "Event": Event,
        "current_stream": Stream,
        "stream": contextlib.nullcontext,
        "synchronize": synchronize,
        "is_current_stream_capturing": lambda: cards.is_capturing,
        "set_sync_debug_mode": set_sync_debug_mode,
        "get_sync_debug_mode": lambda: cards.sync_debug_mode,
    }


def _generator_class(cards: Cards) -> type:
    class Generator(torch.Generator):
        """The CPU's, under another name."""

        def __new__(cls, device: Any = HOST) -> Self:
            return super().__new__(cls)

        def __init__(self, device: Any = HOST) -> None:
            self._device = cards.resolve(device)

        @property
        def device(self) -> torch.device:  # type: ignore[override]
            return self._device

    return Generator
