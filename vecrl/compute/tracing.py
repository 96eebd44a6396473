"""How work that is not a torch call takes part in a compiled step.

A compiled step repeats the torch calls that it saw, and none of the Python. So whatever else must happen in each step
asks for the `tracer`, and hands itself over if there is one. The tracer calls it back, now and in every later step.
"""

import contextlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any, Protocol

import torch

from vecrl.errors import VecrlError


class Tracer(Protocol):
    def launch(self, work: Callable[[], object], changes: Sequence[torch.Tensor]) -> None:
        """`work` may read any tensor that outlasts the step."""

    def advance(
        self, work: Callable[[], object], table: torch.Tensor, only_for: Sequence[torch.Tensor] | None = None
    ) -> None:
        """`work` reads and changes `table` alone. With `only_for`, it can wait until one of those rows is used, and
        is dropped if the table is advanced before that."""

    def compute(
        self, work: Callable[[torch.Tensor, torch.Tensor], object], given: torch.Tensor, out: torch.Tensor
    ) -> None:
        """`work(given, out)` fills `out` from `given` and from what never changes."""

    def show(self, watcher: Callable[[Any], object], tensors: Any) -> None:
        """`watcher(tensors)` may read anything, and changes nothing that the step uses."""

    def afterwards(self, work: Callable[[], object], only_if: torch.Tensor | None = None) -> None:
        """`work` can as well be done once, when the step is over, or be left out unless any of `only_if` holds."""

    def apply(self, name: str, function: Callable[[torch.Tensor], torch.Tensor], x: torch.Tensor) -> torch.Tensor:
        """`function` does for each number what the kernels' function of that name does."""

    def forbid(self, wrong: torch.Tensor, error: VecrlError) -> None:
        """Later steps raise `error` if any of `wrong` holds."""

    def paused(self) -> AbstractContextManager[None]:
        """What is done inside is done only now."""


TRACER: ContextVar[Tracer | None] = ContextVar("tracer", default=None)
tracer = TRACER.get


def untraced() -> AbstractContextManager[None]:
    """Around work that later steps need not repeat, such as creating a lasting tensor."""
    active = tracer()
    return active.paused() if active else contextlib.nullcontext()
