"""The processes that train one policy together. Alone, each of these calls does nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from vecrl.errors import RunError

Value = TypeVar("Value")


@dataclass(frozen=True)
class Peers:
    """Every rank must make the same calls in the same order."""

    rank: int = 0
    count: int = 1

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

    @contextmanager
    def _contact(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            detail = str(error).partition("\n")[0][:200]
            raise RunError(
                f"Rank {self.rank} lost contact with another rank, which has died or hangs ({detail}). "
                "Look for that rank's error, then pass --resume."
            ) from None


ALONE = Peers()
