"""The processes that train one policy together. Alone, each of these calls does nothing."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from vecrl.errors import RunError

Value = TypeVar("Value")

PATIENCE = timedelta(minutes=10)  # for a rank that is silent; it covers a first compile and a large terrain


@dataclass(frozen=True)
class Peers:
    """Every rank must make the same calls in the same order."""

    rank: int = 0
    count: int = 1
    # For each graph that may hold these calls, what frees it. NCCL cannot close while there is one.
    graphs: list[Callable[[], None]] = field(default_factory=list, compare=False)

    def add_up(self, tensor: torch.Tensor) -> torch.Tensor:
        """In place."""
        if self.count > 1:
            with self._contact():
                dist.all_reduce(tensor)
        return tensor

    def average(self, tensor: torch.Tensor) -> torch.Tensor:
        """In place."""
        return self.add_up(tensor).div_(self.count) if self.count > 1 else tensor

    def any(self, flag: bool) -> bool:
        return flag if self.count == 1 else bool(self.add_up(torch.tensor(int(flag))))

    def from_first(self, value: Value) -> Value:
        """Returns the value that rank 0 gave."""
        box = [value]
        if self.count > 1:
            with self._contact():
                dist.broadcast_object_list(box, device=torch.device("cpu"))
        return box[0]

    def gather(self, value: Value) -> list[Value]:
        """Returns all ranks' values on rank 0, and none on the others."""
        if self.count == 1:
            return [value]
        values: list[Any] = [None] * self.count if self.rank == 0 else []
        with self._contact():
            dist.gather_object(value, values or None, dst=0)
        return values

    def wait_until(self, is_done: Callable[[], bool]) -> None:
        """Until it holds on every rank. They keep asking each other, so that one that dies is missed at once."""
        deadline = time.monotonic() + PATIENCE.total_seconds()
        while self.count > 1 and self.any(not is_done()):
            if time.monotonic() > deadline:
                raise self._lost("its GPU does not finish")

    @contextmanager
    def _contact(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            raise self._lost(str(error).partition("\n")[0][:200]) from None

    def _lost(self, detail: str) -> RunError:
        return RunError(
            f"Rank {self.rank} lost contact with another rank, which has died or hangs ({detail}). "
            "Look for that rank's error, then pass --resume."
        )


ALONE = Peers()
