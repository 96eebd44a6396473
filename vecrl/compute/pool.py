"""Worker threads for work that releases the GIL, such as a Warp launch, and how many of them are worth having."""

import contextlib
import ctypes
import functools
import math
import os
import queue
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

from vecrl.compute import openmp

STACK_UNIT = 2 * 2**20  # bytes; Windows commits all of a stack, used or not
FIRST_PATIENCE, MOST_PATIENCE = 1e-4, 1e-3  # s between the looks at whether a worker has stalled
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
    """Has a worker for each job of a run. The first worker only stands in for a caller whose stack may be too small.

    Another program may keep a worker off its core for milliseconds, which is longer than a whole run. So a job that
    no worker has begun goes to whoever is free, and a worker that stalls within a job is lent the caller's core.
    """

    def __init__(self, threads: int, stack_bytes: int = STACK_UNIT) -> None:
        self._workers = [_Worker() for _ in range(threads)]
        self._callers_core, self._has_lent = -1, False  # only Linux tells the core
        usual_stack = threading.stack_size(stack_bytes)
        try:
            for worker in self._workers:
                worker.start()
        finally:
            threading.stack_size(usual_stack)

    def run(self, jobs: Sequence[Job], caller_works: bool = True) -> None:
        """Takes at most one job for each thread, and returns when all have ended. None may wait for another."""
        if caller_works and len(jobs) == 1:
            jobs[0]()
            return
        if caller_works and openmp.is_borrowed.get():
            openmp.run(jobs)
            return
        first, receipts = int(caller_works), Receipts()
        waiting, outcomes, handed = deque(jobs[first:]), list[Exception | None](), len(jobs) - first
        if (core := _current_core()) != self._callers_core or self._has_lent:
            self._make_way_for(core)
        for index in range(first, len(jobs)):
            self._workers[index].runs.put((waiting, receipts))
        try:
            if caller_works:
                jobs[0]()
                while job := _next_of(waiting):
                    handed -= 1
                    job()
            elif handed:
                outcomes.append(receipts.get())  # until then, the stand-in has the caller's core
            while len(outcomes) < handed:
                outcomes.append(self._await(receipts))
        except BaseException:
            # The workers write to memory that the caller may free as it unwinds.
            with contextlib.suppress(queue.Empty):
                for _ in range(handed - len(outcomes)):
                    receipts.get(timeout=5)
            raise
        for outcome in outcomes:
            if outcome:
                raise outcome

    def _await(self, receipts: Receipts) -> Exception | None:
        patience = FIRST_PATIENCE
        while self._callers_core >= 0 and receipts.empty():
            busy = {worker: worker.cpu_seconds() for worker in self._workers if worker.is_busy}
            with contextlib.suppress(queue.Empty):
                return receipts.get(timeout=patience)
            for worker, before in busy.items():
                if worker.is_busy and worker.cpu_seconds() - before < patience / 4:
                    self._has_lent = True
                    worker.keep_to([_current_core()])
                    return receipts.get()
            patience = min(2 * patience, MOST_PATIENCE)
        return receipts.get()

    def _make_way_for(self, core: int) -> None:
        """Linux tends to wake a thread on its waker's core, and a job is over before it would move it."""
        self._callers_core, self._has_lent = core, False
        cores = sorted(os.sched_getaffinity(0))
        others = [other for other in cores if other != core] or cores
        # With cores to spare, the choice stays the system's, or two processes would crowd onto the same ones.
        one_each = len(others) == len(self._workers) - 1
        self._workers[0].keep_to(cores)
        for index, worker in enumerate(self._workers[1:]):
            worker.keep_to(others[index : index + 1] if one_each else others)


class _Worker(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="vecrl", daemon=True)
        self.runs: queue.SimpleQueue[tuple[deque[Job], Receipts]] = queue.SimpleQueue()
        self.is_busy = False

    def run(self) -> None:
        while True:
            waiting, receipts = self.runs.get()
            while job := _next_of(waiting):
                self.is_busy, outcome = True, None
                try:
                    job()
                except Exception as error:
                    outcome = error
                self.is_busy = False
                receipts.put(outcome)

    def cpu_seconds(self) -> float:
        return time.clock_gettime(time.pthread_getcpuclockid(self.ident or 0))

    def keep_to(self, cores: Sequence[int]) -> None:
        with contextlib.suppress(OSError, ValueError):
            os.sched_setaffinity(self.native_id or 0, cores)


def _next_of(waiting: deque[Job]) -> Job | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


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
