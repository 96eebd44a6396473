"""Settings of the whole process that make a CPU faster. A command may change them; a library may not."""

import contextlib
import ctypes
import os
import sys

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # glibc's names


def tune_process() -> None:
    """Call before torch is imported."""
    # Torch's idle threads spin for milliseconds by default, on the very cores that physics is about to need.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    # glibc hands large freed blocks back to the system, and the next step's tensors then fault every page in again.
    if sys.platform == "linux" and not any(name.startswith("MALLOC_") for name in os.environ):
        with contextlib.suppress(OSError, AttributeError):
            set_option = ctypes.CDLL(None).mallopt
            set_option(M_MMAP_THRESHOLD, 32 * 2**20)
            set_option(M_TRIM_THRESHOLD, 256 * 2**20)


def give_back_memory() -> None:
    """Has glibc return what is free, so that resident memory is what is in use."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError, AttributeError):
            ctypes.CDLL(None).malloc_trim(0)
