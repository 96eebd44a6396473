"""Starts Warp, and has it share torch's streams."""

import contextlib
import functools
import logging
import math
import os
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any

import warp as wp

from vecrl.compute import kernel_cache

logger = logging.getLogger(__name__)

FIRST_NEWS, NEWS_INTERVAL = 3.0, 10.0  # s; a kernel that is in the cache loads before the first

_loaded: set[tuple[str, str]] = set()  # modules, each with a device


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
        except OSError as error:
            raise kernel_cache.unusable(error, wp.config.kernel_cache_dir) from None
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
            captured.seek(0)
            sys.stderr.writelines(line for line in captured if "Could not find or load the NVIDIA CUDA" not in line)


def can_launch_on(device: str) -> bool:
    """Torch may work on a card for which this Warp is too new, or has no CUDA at all."""
    start_warp()
    try:
        found = wp.get_device(device)
    except (RuntimeError, ValueError):
        return False
    return not found.is_cuda or found.arch >= min(wp.get_cuda_supported_archs(), default=math.inf)


def record_launch(what: str, kernel: Any, dim: int, inputs: Sequence[Any], device: str, cuda_block: int = 256) -> Any:
    """Returns Warp's `Launch`, after compiling or loading the kernel. `what` names it while a user waits for that."""
    block_dim = 1 if device == "cpu" else cuda_block
    record = functools.partial(wp.launch, kernel, dim, inputs, device=device, block_dim=block_dim, record_cmd=True)
    module = kernel.module.get_module_identifier(1 if wp.get_device(device).is_cpu else block_dim)
    if (module, device) in _loaded:
        return record()
    with telling_of_compiles(what, device), kernel_cache.checked(module):
        launch = record()
    _loaded.add((module, device))
    return launch


@contextlib.contextmanager
def telling_of_compiles(what: str, device: str) -> Iterator[None]:
    """Around a kernel's first use. CUDA's compiler gives no sign of life, so a thread says how long it has run."""
    start, done, cache = time.monotonic(), threading.Event(), wp.config.kernel_cache_dir

    def tell() -> None:
        if done.wait(FIRST_NEWS):
            return
        logger.info("Compiling %s for %s. That is done once, and kept in %s.", what, device, cache)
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
