"""Starts Warp, and has it share torch's streams."""

import contextlib
import functools
import logging
import os
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from typing import Any

import warp as wp

logger = logging.getLogger(__name__)

FIRST_NEWS, NEWS_INTERVAL = 3.0, 10.0  # s; a kernel that is in the cache loads before the first


@functools.cache
def start_warp() -> None:
    """Starts Warp quietly. Its native code complains of a missing GPU driver, which is no fault here."""
    wp.config.log_level = max(wp.config.log_level, wp.LOG_WARNING)
    # The driver would compile PTX once more, into a cache of its own that containers lose. This cannot be a module's
    # option, with which Warp would build for the oldest card that it sees.
    wp.config.cuda_output = wp.config.cuda_output or "cubin"
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as captured:
        stderr = os.dup(2)
        os.dup2(captured.fileno(), 2)
        try:
            wp.init()
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
            captured.seek(0)
            sys.stderr.writelines(line for line in captured if "Could not find or load the NVIDIA CUDA" not in line)


@contextlib.contextmanager
def telling_of_compiles(what: str, device: str) -> Iterator[None]:
    """Around a kernel's first use. CUDA's compiler gives no sign of life, so a thread says how long it has run."""
    start, done = time.monotonic(), threading.Event()

    def tell() -> None:
        if done.wait(FIRST_NEWS):
            return
        logger.info("Compiling %s for %s. That is done once, and kept in %s.", what, device, wp.config.kernel_cache_dir)
        while not done.wait(NEWS_INTERVAL):
            logger.info("Still compiling, after %.0f s.", time.monotonic() - start)
        logger.info("The compiler ended after %.0f s.", time.monotonic() - start)

    teller = threading.Thread(target=tell, daemon=True)
    if device != "cpu":
        teller.start()
    try:
        yield
    finally:
        done.set()
        if teller.is_alive():
            teller.join()


@functools.cache
def warp_stream(device: str, cuda_stream: int) -> Any:
    """One of torch's streams, for Warp to launch on. Order, and the capture of graphs, then need nothing more."""
    return wp.Stream(device, cuda_stream=cuda_stream)
