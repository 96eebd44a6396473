"""Worker threads for CPU launches. Warp runs each launch on one thread, and releases the GIL meanwhile."""

import contextlib
import functools
import os
import queue
import threading
from collections.abc import Callable, Sequence

STACK_BYTES = 64 * 2**20  # a kernel's local arrays live on the stack; untouched pages cost nothing

Job = Callable[[], None]
Receipts = queue.SimpleQueue[Exception | None]


def available_cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


class Pool:
    def __init__(self, threads: int) -> None:
        self._jobs: queue.SimpleQueue[tuple[Job, Receipts]] = queue.SimpleQueue()
        cores = available_cores()
        # Launches are too short for the scheduler to spread the threads. With cores to spare it must stay free
        # to do so, or two processes would crowd onto the same ones.
        pinned = threads == len(cores) and hasattr(os, "sched_setaffinity")
        usual_stack = threading.stack_size(STACK_BYTES)
        try:
            for index in range(threads):
                core = cores[index] if pinned else None
                threading.Thread(target=self._work, args=(core,), name=f"vecrl-physics-{index}", daemon=True).start()
        finally:
            threading.stack_size(usual_stack)

    def run(self, jobs: Sequence[Job]) -> None:
        receipts: Receipts = queue.SimpleQueue()
        outcomes: list[Exception | None] = []
        for job in jobs:
            self._jobs.put((job, receipts))
        try:
            while len(outcomes) < len(jobs):
                outcomes.append(receipts.get())
        except KeyboardInterrupt:
            # The workers write to memory that the caller may free as it unwinds.
            with contextlib.suppress(queue.Empty):
                for _ in range(len(jobs) - len(outcomes)):
                    receipts.get(timeout=5)
            raise
        for outcome in outcomes:
            if outcome:
                raise outcome

    def _work(self, core: int | None) -> None:
        if core is not None:
            with contextlib.suppress(OSError):
                os.sched_setaffinity(0, {core})
        while True:
            job, receipts = self._jobs.get()
            try:
                job()
                receipts.put(None)
            except Exception as error:
                receipts.put(error)


@functools.cache
def shared_pool(threads: int) -> Pool:
    return Pool(threads)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=shared_pool.cache_clear)  # threads do not survive a fork
