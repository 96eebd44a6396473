"""Runs the CUDA path with no GPU: CPU memory that calls itself `cuda:N`, and obeys CUDA's rules on mixing devices.

The numbers are the CPU's, and so are the kernels. All work is done at once, so a race between streams cannot show.
Torch's modes belong to a thread: only the one that enters `pretend_cuda` sees the cards.
"""

import contextlib
import importlib
import inspect
import sys
from collections.abc import Iterator

from benchmarks.pretend_cuda.cards import Cards
from benchmarks.pretend_cuda.disguise import Disguise
from benchmarks.pretend_cuda.physics import physics_on
from benchmarks.pretend_cuda.rules import Rules
from benchmarks.pretend_cuda.torch_cuda import torch_cuda_on
from benchmarks.pretend_cuda.warp_cuda import warp_on

__all__ = ["Cards", "pretend_cuda"]


@contextlib.contextmanager
def pretend_cuda(count: int = 1) -> Iterator[Cards]:
    """Meanwhile the machine has `count` cards, and any real one is hidden."""
    importlib.import_module("torch._dynamo")  # a mode would import it later, and it would keep the stand-ins for good
    cards = Cards(count)
    _forget_devices()
    try:
        with torch_cuda_on(cards), warp_on(cards), physics_on(cards), Disguise(cards), Rules(cards):
            yield cards
    finally:
        _forget_devices()


def _forget_devices() -> None:
    """What vecrl has cached for `cuda:0` belongs to a real card, or to the cards of one pretence."""
    modules = [module for name, module in sys.modules.items() if name.startswith("vecrl.")]
    for value in (value for module in modules for value in vars(module).values()):
        if hasattr(type(value), "cache_clear") and "device" in inspect.signature(value).parameters:
            value.cache_clear()
