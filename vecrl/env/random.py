"""Counter-based random numbers: a draw is a hash, so there is no generator whose state could drift."""

import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from vecrl.compute.tracing import tracer, untraced
from vecrl.errors import VecrlError
from vecrl.sim.writes import as_floats
from vecrl.support import checks

Shape = int | Sequence[int] | None
Bound = float | Sequence[float] | torch.Tensor

UNIT = 2.0**-24
MOST_PLACES = 4096  # kept; only draws outside a step can have ever new places


class Streams:
    """A stream of bits for each environment. `counters` is all its state, and draws hash `keys`."""

    def __init__(self, seed: int, num_envs: int, device: torch.device) -> None:
        self._device = device
        self._env_keys = _env_keys(seed, num_envs).to(device)
        self.counters = torch.zeros_like(self._env_keys)
        self.keys = torch.zeros_like(self._env_keys)
        self._places: dict[tuple[str, int, int], torch.Tensor] = {}
        self._hook, self._draws = "", 0
        self.advance(0)

    def reseed(self, seed: int) -> None:
        self._env_keys.copy_(_env_keys(seed, len(self.keys)))
        self.advance(0)

    def advance(self, amount: int | torch.Tensor) -> None:
        self.counters += amount
        self.keys.copy_(mix(self._env_keys ^ mix(self.counters)))
        self.restart_numbering()

    def restart_numbering(self, first: int = 0) -> None:
        """Of the draws outside any hook."""
        if not self._hook:
            self._draws = first

    @contextmanager
    def within(self, hook: str) -> Iterator[None]:
        """Numbers draws from the start of `hook`, so that a draw in one hook does not shift those in another."""
        outer = self._hook, self._draws
        self._hook, self._draws = f"{self._hook}/{hook}", 0
        try:
            yield
        finally:
            self._hook, self._draws = outer

    def bits(self, row: tuple[int, ...], count: int) -> torch.Tensor:
        place = self._hook, self._draws, math.prod(row)
        if (places := self._places.get(place)) is None:
            with torch.inference_mode(False), untraced():
                places = place_keys(*place).to(self._device)
            if self._hook or len(self._places) < MOST_PLACES:
                self._places[place] = places
        self._draws += 1
        return mix(self.keys[:, None] + places).bitwise_and_(2**count - 1).view(len(self.keys), *row)


class Random:
    """Draws a row per environment, from the seed, the environment's id and step counter, and the place of the call.

    `shape` is that of one row. It defaults to the shape of the other arguments.
    """

    def __init__(self, streams: Streams) -> None:
        self._bits, self._num_envs, self._device = streams.bits, len(streams.keys), streams.keys.device

    def uniform(self, low: Bound = 0.0, high: Bound = 1.0, shape: Shape = None) -> torch.Tensor:
        start, end, row = self._arguments("uniform", low, high, shape)
        return (self._bits(row, 24) * UNIT).mul_(end - start).add_(start)

    def normal(self, mean: Bound = 0.0, std: Bound = 1.0, shape: Shape = None) -> torch.Tensor:
        centre, spread, row = self._arguments("normal", mean, std, shape)
        strictly_inside = (self._bits(row, 23) + 0.5) * 2.0**-22 - 1
        return centre + spread * (math.sqrt(2) * _applied("inverse_erf", _inverse_erf, strictly_inside))

    def integers(self, low: int, high: int, shape: Shape = None) -> torch.Tensor:
        """Returns int64 values from `low` up to, but not including, `high`."""
        low = checks.integer("random.integers: low", low, at_least=-(2**62))
        span = checks.integer("random.integers: high", high, at_least=low + 1) - low
        if span > 2**31:
            raise VecrlError(f"random.integers: high - low is {span}. It must be at most 2**31.")
        return low + ((self._bits(_row_shape(shape), 31).long() * span) >> 31)

    def _arguments(self, method: str, first: Any, second: Any, shape: Shape) -> tuple[Any, Any, tuple[int, ...]]:
        what = f"random.{method}"
        values = [v if isinstance(v, int | float) else as_floats(what, v, self._device) for v in (first, second)]
        shapes = [tuple(value.shape) for value in values if isinstance(value, torch.Tensor)]
        row = max(shapes, key=len, default=()) if shape is None else _row_shape(shape)
        if shape is None and row[:1] == (self._num_envs,):
            if len(row) == 1:
                raise VecrlError(f"{what}: a bound of shape {row} could be per environment or per column. Pass shape=.")
            row = row[1:]
        whole = (self._num_envs, *row)
        for given in shapes:
            if len(given) > len(whole) or any(a not in (1, b) for a, b in zip(given[::-1], whole[::-1], strict=False)):
                raise VecrlError(f"{what}: a bound of shape {given} does not broadcast to the result's, {whole}.")
        return values[0], values[1], row


def _env_keys(seed: int, num_envs: int) -> torch.Tensor:
    seed_key = _mix(_mix(torch.tensor(_int32(seed), dtype=torch.int32)) ^ _int32(seed >> 32) ^ 0x5BD1E995)
    return _mix(_mix(torch.arange(num_envs, dtype=torch.int32)) + seed_key)


def _row_shape(shape: Shape) -> tuple[int, ...]:
    sizes = () if shape is None else shape if isinstance(shape, Sequence) else (shape,)
    return tuple(checks.integer("random: shape", size, at_least=0) for size in sizes)


def place_keys(hook: str, draw: int, columns: int) -> torch.Tensor:
    """What tells each column of one draw from every other number of the same environment and step."""
    place = _int32(zlib.crc32(f"{hook}:{draw}".encode()))
    return _mix(_mix(torch.arange(columns, dtype=torch.int32)) ^ place)


def _int32(value: int) -> int:
    return (value + 2**31) % 2**32 - 2**31


def unit_draws(keys: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
    """(places, envs), from 0 up to 1."""
    return mix(places[:, None] + keys).bitwise_and_(2**24 - 1) * UNIT


def mix(x: torch.Tensor) -> torch.Tensor:
    return _applied("mix", _mix, x)


def _applied(name: str, function: Callable[[torch.Tensor], torch.Tensor], x: torch.Tensor) -> torch.Tensor:
    """Each of these has a twin of the same bits in compiled/functions.h."""
    return tracing.apply(name, function, x) if (tracing := tracer()) else function(x)


def _inverse_erf(x: torch.Tensor) -> torch.Tensor:
    return x.double().erfinv_().float()


def _mix(x: torch.Tensor) -> torch.Tensor:
    """A 32-bit hash with the constants of Wellons's lowbias32. The masks make torch's shifts unsigned."""
    x = x ^ (x >> 16).bitwise_and_(0xFFFF)
    x *= 0x7FEB352D
    x ^= (x >> 15).bitwise_and_(0x1FFFF)
    x *= _int32(0x846CA68B)
    x ^= (x >> 16).bitwise_and_(0xFFFF)
    return x
