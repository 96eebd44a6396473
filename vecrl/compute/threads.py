"""Keeps torch's own calls on one thread, while vecrl's kernels use them all.

Torch gives each of OpenMP's threads a fixed share of a call, and then waits for the last. If another program has that
thread's core, each call takes milliseconds. vecrl's own `Pool` waits for no such thread.
"""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

import torch

from vecrl.compute import openmp

_kernel_threads: ContextVar[int] = ContextVar("kernel_threads", default=0)


def kernel_threads() -> int:
    """As many as torch has, or had before `torch_on_one_thread`."""
    return _kernel_threads.get() or torch.get_num_threads()


@contextlib.contextmanager
def torch_on_one_thread() -> Iterator[None]:
    """For work whose torch calls are all small. It is quick enough to enter in every iteration."""
    usual = torch.get_num_threads()
    tokens = _kernel_threads.set(kernel_threads()), openmp.is_borrowed.set(False)
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(usual)
        _kernel_threads.reset(tokens[0])
        openmp.is_borrowed.reset(tokens[1])
