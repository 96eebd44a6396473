"""Runs jobs on torch's own OpenMP threads.

Those spin for milliseconds after each of torch's calls, on the very cores that a pool of ours would need. Only a
variable that is read as torch loads can shorten that, so in a caller's process we give them the work instead.
"""

import contextlib
import ctypes
import functools
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

_Member = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
is_borrowed: ContextVar[bool] = ContextVar("openmp_is_borrowed", default=False)


@contextlib.contextmanager
def borrowed() -> Iterator[None]:
    """Not if the spinning was tuned already. And only for a while, since OpenMP does not survive a fork."""
    is_tuned = "GOMP_SPINCOUNT" in os.environ or "OMP_WAIT_POLICY" in os.environ
    token = is_borrowed.set(hasattr(_process(), "GOMP_parallel_start") and not is_tuned)
    try:
        yield
    finally:
        is_borrowed.reset(token)


def run(jobs: Sequence[Callable[[], object]]) -> None:
    """The jobs must not wait for each other, since one thread may take several."""
    waiting, errors = deque(jobs[1:]), list[Exception]()

    def work(_: object = None) -> None:
        while True:
            try:
                job = waiting.popleft()
            except IndexError:
                return
            try:
                job()
            except Exception as error:  # it cannot pass through C
                errors.append(error)

    # Unlike GOMP_parallel, this pair leaves the caller's share in plain Python, where Ctrl-C is not lost.
    start, end, member = _process().GOMP_parallel_start, _process().GOMP_parallel_end, _Member(work)
    try:
        start(member, None, 0)  # with torch's number of threads, or OpenMP would end some and start others
        jobs[0]()
        work()
    finally:
        end()
    if errors:
        raise errors[0]


@functools.cache
def _process() -> Any:
    """Torch loads OpenMP for the whole process."""
    return ctypes.CDLL(None) if sys.platform == "linux" else None
