"""Gets the PTX that a card would be given. Warp keeps it in its cache, under the hash of the kernels' source."""

import functools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import warp as wp
from filelock import FileLock

ARCH = 90


@functools.cache
def ptx_of(module, block_dim):
    # With the lock, parallel test processes wait for each other's result.
    lock = FileLock(Path(wp.config.kernel_cache_dir) / f"{module.name}.ptx.lock")
    with lock, mock.patch.dict(module.options, block_dim=block_dim):
        (path,) = wp.compile_aot_module(module, arch=ARCH, use_ptx=True)
    return path.read_text(encoding="utf-8")


def compile_side_by_side(modules_and_block_dims):
    """Takes the slowest first."""
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda each: ptx_of(*each), modules_and_block_dims))
