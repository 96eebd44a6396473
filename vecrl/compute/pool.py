"""Worker threads for work that releases the GIL, such as a Warp launch, and how many of them are worth having."""

import contextlib
import ctypes
import functools
import math
import os
import queue
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from vecrl.compute import openmp

STACK_UNIT = 2 * 2**20  # bytes; Windows commits all of a stack, used or not
CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")

Job = Callable[[], object]
Receipts = queue.SimpleQueue[Exception | None]


def usable_cores() -> int:
    """Those that this process may run on, or fewer if a container allows it only so much time."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *map(math.ceil, _quotas())])


def _quotas() -> list[float]:
    """In cores, from either version of Linux's control groups. The limit of a parent group holds too."""
    groups = [Path()]
    with contextlib.suppress(OSError):
        for line in OWN_CGROUPS.read_text(encoding="utf-8").splitlines():
            group = Path(line.split(":", 2)[-1].lstrip("/"))
            groups += [group, *group.parents]
    quotas = []
    for group in set(groups):
        for files in ([CGROUPS / group / "cpu.max"], sorted((CGROUPS / "cpu" / group).glob("cpu.cfs_*_us"))[::-1]):
            with contextlib.suppress(OSError, ValueError, ZeroDivisionError):  # "max" is no number, and no limit
                quota, period = (int(word) for file in files for word in file.read_bytes().split()[:2])
                quotas += [quota / period] if quota > 0 else []
    return quotas


class Pool:
    """Has a worker for each job of a run. The first worker only stands in for a caller whose stack may be too small."""

    def __init__(self, threads: int, stack_bytes: int = STACK_UNIT) -> None:
        self._queues: list[queue.SimpleQueue[tuple[Job, Receipts]]] = [queue.SimpleQueue() for _ in range(threads)]
        self._workers = [
            threading.Thread(target=_work, args=(jobs,), name="vecrl", daemon=True) for jobs in self._queues
        ]
        self._callers_core = -1
        usual_stack = threading.stack_size(stack_bytes)
        try:
            for worker in self._workers:
                worker.start()
        finally:
            threading.stack_size(usual_stack)

    def run(self, jobs: Sequence[Job], caller_works: bool = True) -> None:
        """Takes at most one job for each thread, and returns when all have ended."""
        if caller_works and len(jobs) > 1 and openmp.is_borrowed.get():
            openmp.run(jobs)
            return
        receipts: Receipts = queue.SimpleQueue()
        handed = range(int(caller_works), len(jobs))
        outcomes: list[Exception | None] = []
        if handed and (core := _current_core()) != self._callers_core:
            self._make_way_for(core)
        for index in handed:
            self._queues[index].put((jobs[index], receipts))
        try:
            if caller_works:
                jobs[0]()
            while len(outcomes) < len(handed):
                outcomes.append(receipts.get())
        except BaseException:
            # The workers write to memory that the caller may free as it unwinds.
            with contextlib.suppress(queue.Empty):
                for _ in range(len(handed) - len(outcomes)):
                    receipts.get(timeout=5)
            raise
        for outcome in outcomes:
            if outcome:
                raise outcome

    def _make_way_for(self, core: int) -> None:
        """Linux tends to wake a thread on its waker's core, and a job is over before it would move it."""
        self._callers_core = core
        others = sorted(os.sched_getaffinity(0) - {core})
        # With cores to spare, the choice stays the system's, or two processes would crowd onto the same ones.
        one_each = len(others) == len(self._workers) - 1
        for index, worker in enumerate(self._workers[1:] if others else ()):
            with contextlib.suppress(OSError):
                os.sched_setaffinity(worker.native_id or 0, others[index : index + 1] if one_each else others)


def _work(jobs: queue.SimpleQueue[tuple[Job, Receipts]]) -> None:
    while True:
        job, receipts = jobs.get()
        try:
            job()
            receipts.put(None)
        except Exception as error:
            receipts.put(error)
        del job  # or it would keep its tensors alive until the next one comes


def _find_core_query() -> Callable[[], int]:
    if sys.platform == "linux":
        with contextlib.suppress(OSError, AttributeError):
            return ctypes.PyDLL(None).sched_getcpu
    return lambda: -1


_current_core = _find_core_query()


def shared_pool(threads: int, local_bytes: int = 0) -> Pool:
    """A kernel's local arrays, of `local_bytes`, take at most half of a worker's stack."""
    return _pool(threads, STACK_UNIT * (1 + 2 * local_bytes // STACK_UNIT))


_pool = functools.cache(Pool)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # threads do not survive a fork
