"""What a part is asked to measure, and what it gives back."""

import importlib
import logging
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

logger = logging.getLogger(__name__)

OURS = "vecrl"
NEEDS = {"rays": '"mujoco>=4.2"', "watching": '"viser<2" imageio-ffmpeg'}  # parts that cannot run without a package


@dataclass(frozen=True)
class Request:
    device: torch.device
    threads: int
    repeats: int
    robot: Path | None = None  # None is the built-in quadruped
    num_envs: Sequence[int] = ()  # none leaves it to each part


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str
    samples: Sequence[float]
    num_envs: int | None = None

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    def as_dict(self) -> dict[str, Any]:
        return {**vars(self), "median": self.median, "least": min(self.samples), "most": max(self.samples)}

    def __str__(self) -> str:
        size = f", {self.num_envs:,} environments" if self.num_envs else ""
        spread = f" ({_short(min(self.samples))} to {_short(max(self.samples))})" if len(self.samples) > 1 else ""
        return f"{self.name}{size}: {_short(self.median)} {self.unit}".rstrip() + spread


def per_second(count: float, work: Callable[[], object], device: torch.device | None = None) -> float:
    """The rate of `work`, which does `count` of something. It waits for what `device` has queued."""

    def now() -> float:
        if device and device.type == "cuda":
            torch.cuda.synchronize(device)
        return time.perf_counter()

    start = now()
    work()
    return count / (now() - start)


def in_turn(timers: Mapping[Any, Callable[[], float]], repeats: int) -> dict[Any, list[float]]:
    """So that all meet the same load on the machine. A first round, which compiles and allocates, is left out."""
    rounds = [[timer() for timer in timers.values()] for _ in range(repeats + 1)]
    return {key: [results[index] for results in rounds[1:]] for index, key in enumerate(timers)}


def ratio(name: str, ours: Sequence[float], theirs: Sequence[float], num_envs: int | None = None) -> Figure:
    return Figure(name, "times", [a / b for a, b in zip(ours, theirs, strict=True)], num_envs)


def optional(module: str, loss: str, package: str) -> Iterator[Any]:
    """Yields the module if it can be imported, and else says what is lost and how to get it."""
    try:
        found = importlib.import_module(module)
    except ImportError:
        logger.warning("%s. Run: pip install %s", loss, package)
    else:
        yield found


def figures_of(part: str, request: Request) -> Iterator[Figure]:
    name, loss = f"vecrl.bench.{part}", f"The benchmark '{part}' lacks a package, so it is left out"
    for module in optional(name, loss, NEEDS[part]) if part in NEEDS else [importlib.import_module(name)]:
        yield from module.measure(request)


def _short(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
