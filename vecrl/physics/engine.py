"""Binds a model and a table in memory to the kernel, and launches it."""

import functools
import itertools
from typing import Any

import numpy as np
import warp as wp

from vecrl.physics import compiler, upload
from vecrl.physics.model import Model
from vecrl.physics.pool import shared_pool

FLOAT_BYTES = 4
SHARES_PER_THREAD = 4  # blocks differ in cost, so threads take small shares as they become free
MIN_SHARE_BLOCKS = 8
MIN_SHARE_POINTS = 4096


def row_stride(num_envs: int) -> int:
    """Floats per row: an odd number of cache lines, since rows a power of two apart would evict each other."""
    return (-(-num_envs // compiler.CPU_WIDTH) | 1) * compiler.CPU_WIDTH


class Engine:
    """Steps the float32 table at `address`, which has the model's rows, each `row_stride(num_envs)` long.

    The caller owns that memory, and fills the spare columns with a valid state too.
    """

    def __init__(
        self, model: Model, address: int, num_envs: int, device: str, threads: int, variant: compiler.Variant
    ) -> None:
        self._on_cpu = device == "cpu"
        self._width = compiler.CPU_WIDTH if self._on_cpu else compiler.CUDA_WIDTH
        self._kernel = compiler.step_kernel(self._width, variant)
        data = compiler.kernel_module(self._width, "data")
        self._device, self._checked = device, variant.checked
        self._threads = threads
        self._model = upload.model_struct(model, compiler.kernel_module(self._width, "tables"), device)
        self._floors = upload.floors(model, device)
        if not self._on_cpu:
            wp.synchronize_device(device)  # the copies went on Warp's stream, and launches go on the caller's
        self._launches: dict[tuple[int, int], list[Any]] = {}
        self._streams: dict[int, wp.Stream] = {}

        blocks = -(-num_envs // self._width)
        shares = min(SHARES_PER_THREAD * threads, -(-blocks // MIN_SHARE_BLOCKS)) if self._on_cpu else 1
        block_bytes = self._width * FLOAT_BYTES
        assert address % block_bytes == 0, "the kernel's vector loads need an aligned table"
        self._shares = [
            wp.array(
                ptr=address + int(share[0]) * block_bytes,
                dtype=data.Real,
                shape=(len(share), len(model.initial)),
                strides=(block_bytes, row_stride(num_envs) * FLOAT_BYTES),
                device=device,
            )
            for share in np.array_split(np.arange(blocks), shares)
        ]
        lengths = None if variant.local_lists else compiler.ListLengths.needed(model, self._width)
        self._lists = [upload.ScratchLists(data, lengths) for _ in self._shares]

    def launch(self, steps: int, earlier_steps: int = 0, cuda_stream: int = 0) -> None:
        """Serves the table's requests, then takes `steps` steps. Force means go on from `earlier_steps` steps."""
        if (steps, earlier_steps) not in self._launches:
            self._launches[steps, earlier_steps] = [
                self._record(share, lists.struct, steps, earlier_steps)
                for share, lists in zip(self._shares, self._lists, strict=True)
            ]
        self._run(self._launches[steps, earlier_steps], cuda_stream)

    def _record(self, share: Any, lists: Any, steps: int, earlier_steps: int) -> Any:
        return wp.launch(
            self._kernel,
            dim=share.shape[0],
            inputs=[self._model, share, lists, steps, earlier_steps],
            device=self._device,
            block_dim=1 if self._on_cpu else compiler.CUDA_BLOCK_DIM,
            record_cmd=True,
        )

    def find_heights(self, points: int, count: int, width: int, heights: int, cuda_stream: int = 0) -> None:
        """Takes the addresses of `count` rows of `width` floats, and of as many floats to fill."""
        kernel = compiler.heights_kernel(self._width, self._checked)
        shares = min(self._threads, -(-count // MIN_SHARE_POINTS)) if self._on_cpu else 1
        array = functools.partial(wp.array, dtype=float, device=self._device)
        launches = []
        for start, end in itertools.pairwise(count * share // shares for share in range(shares + 1)):
            rows = array(ptr=points + start * width * FLOAT_BYTES, shape=(end - start, width))
            found = array(ptr=heights + start * FLOAT_BYTES, shape=end - start)
            inputs = [self._model.terrain, self._floors, rows, found]
            launches.append(wp.launch(kernel, end - start, inputs, device=self._device, record_cmd=True))
        self._run(launches, cuda_stream)

    def _run(self, launches: list[Any], cuda_stream: int) -> None:
        if self._on_cpu:
            shared_pool(self._threads).run([launch.launch for launch in launches])
            return
        if cuda_stream not in self._streams:
            self._streams[cuda_stream] = wp.Stream(self._device, cuda_stream=cuda_stream)
        launches[0].launch(self._streams[cuda_stream])
