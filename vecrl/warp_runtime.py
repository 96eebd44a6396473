"""Starts Warp, and has it share torch's streams."""

import functools
import os
import sys
import tempfile
from typing import Any

import warp as wp


@functools.cache
def start_warp() -> None:
    """Starts Warp quietly. Its native code complains of a missing GPU driver, which is no fault here."""
    wp.config.log_level = max(wp.config.log_level, wp.LOG_WARNING)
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


@functools.cache
def warp_stream(device: str, cuda_stream: int) -> Any:
    """One of torch's streams, for Warp to launch on. Order, and the capture of graphs, then need nothing more."""
    return wp.Stream(device, cuda_stream=cuda_stream)
