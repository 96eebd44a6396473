"""Worker threads for work that releases the GIL, such as a Warp launch, and how many of them are worth having."""

import contextlib
import functools
import math
import os
import queue
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

STACK_BYTES = 64 * 2**20  # a kernel's local arrays live on the stack; untouched pages cost nothing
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
        for line in OWN_CGROUPS.read_text().splitlines():
            group = Path(line.split(":", 2)[-1].lstrip("/"))
            groups += [group, *group.parents]
    quotas = []
    for group in set(groups):
        for files in ([CGROUPS / group / "cpu.max"], sorted((CGROUPS / "cpu" / group).glob("cpu.cfs_*_us"))[::-1]):
            with contextlib.suppress(OSError, ValueError, ZeroDivisionError):  # "max" is no number, and no limit
                quota, period = (int(word) for file in files for word in file.read_text().split()[:2])
                quotas += [quota / period] if quota > 0 else []
    return quotas


class Pool:
    def __init__(self, threads: int) -> None:
        self._jobs: queue.SimpleQueue[tuple[Job, Receipts]] = queue.SimpleQueue()
        usual_stack = threading.stack_size(STACK_BYTES)
        try:
            for index in range(threads):
                threading.Thread(target=self._work, name=f"vecrl-worker-{index}", daemon=True).start()
        finally:
            threading.stack_size(usual_stack)

    def run(self, jobs: Sequence[Job], caller_works: bool = True) -> None:
        """Returns when all have ended. The caller takes the first itself, unless its stack may be too small."""
        receipts: Receipts = queue.SimpleQueue()
        handed = jobs[1:] if caller_works else jobs
        outcomes: list[Exception | None] = []
        for job in handed:
            self._jobs.put((job, receipts))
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

    def _work(self) -> None:
        while True:
            job, receipts = self._jobs.get()
            try:
                job()
                receipts.put(None)
            except Exception as error:
                receipts.put(error)
            del job  # or it would keep its tensors alive until the next one comes


@functools.cache
def shared_pool(threads: int) -> Pool:
    return Pool(threads)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=shared_pool.cache_clear)  # threads do not survive a fork
