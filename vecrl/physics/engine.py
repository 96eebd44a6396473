"""Binds a model and a table in memory to the kernel, and launches it."""

import functools
from typing import Any

import numpy as np
import warp as wp

from vecrl.physics import compiler
from vecrl.physics.layout import STATE
from vecrl.physics.model import Model, Record
from vecrl.physics.pool import shared_pool

FLOAT_BYTES = 4
SHARES_PER_THREAD = 4  # blocks differ in cost, so threads take small shares as they become free
MIN_SHARE_BLOCKS = 8


def row_stride(num_envs: int) -> int:
    """Floats per row: an odd number of cache lines, since rows a power of two apart would evict each other."""
    return (-(-num_envs // compiler.CPU_WIDTH) | 1) * compiler.CPU_WIDTH


class Engine:
    """Steps the float32 table at `address`, which has the model's rows, each `row_stride(num_envs)` long.

    The caller owns that memory, and fills the spare columns with a valid state too.
    """

    def __init__(self, model: Model, address: int, num_envs: int, device: str, threads: int) -> None:
        self._on_cpu = device == "cpu"
        self._width = compiler.CPU_WIDTH if self._on_cpu else compiler.CUDA_WIDTH
        capacity = compiler.Capacity.roomy(model) if self._on_cpu else compiler.Capacity.tight(model)
        self._kernel = compiler.step_kernel(self._width, capacity)
        self._data = compiler.kernel_module(self._width, "data")
        self._device = device
        self._threads = threads
        self._model = self._upload(model)
        self._launches: dict[tuple[int, int], list[Any]] = {}
        self._streams: dict[int, wp.Stream] = {}

        blocks = -(-num_envs // self._width)
        shares = min(SHARES_PER_THREAD * threads, -(-blocks // MIN_SHARE_BLOCKS)) if self._on_cpu else 1
        block_bytes = self._width * FLOAT_BYTES
        assert address % block_bytes == 0, "the kernel's vector loads need an aligned table"
        self._shares = [
            wp.array(
                ptr=address + int(share[0]) * block_bytes,
                dtype=self._data.Real,
                shape=(len(share), len(model.initial)),
                strides=(block_bytes, row_stride(num_envs) * FLOAT_BYTES),
                device=device,
            )
            for share in np.array_split(np.arange(blocks), shares)
        ]

    def launch(self, steps: int, earlier_steps: int = 0, cuda_stream: int = 0) -> None:
        """Serves the table's requests, then takes `steps` steps. Force means go on from `earlier_steps` steps."""
        if (steps, earlier_steps) not in self._launches:
            self._launches[steps, earlier_steps] = [self._record(share, steps, earlier_steps) for share in self._shares]
        launches = self._launches[steps, earlier_steps]
        if self._on_cpu:
            shared_pool(self._threads).run([launch.launch for launch in launches])
            return
        if cuda_stream not in self._streams:
            self._streams[cuda_stream] = wp.Stream(self._device, cuda_stream=cuda_stream)
        launches[0].launch(self._streams[cuda_stream])

    def _record(self, share: Any, steps: int, earlier_steps: int) -> Any:
        return wp.launch(
            self._kernel,
            dim=share.shape[0],
            inputs=[self._model, share, steps, earlier_steps],
            device=self._device,
            block_dim=1 if self._on_cpu else compiler.CUDA_BLOCK_DIM,
            record_cmd=True,
        )

    def _upload(self, model: Model) -> Any:
        data = self._data
        array = functools.partial(wp.array, device=self._device)
        uploaded = data.Model()
        uploaded.trees = array(_structured(model.trees, data.Tree), dtype=data.Tree)
        uploaded.bodies = array(_structured(model.bodies, data.Body), dtype=data.Body)
        uploaded.dofs = array(_structured(model.dofs, data.Dof), dtype=data.Dof)
        uploaded.links = array(_structured(model.links, data.Link), dtype=data.Link)
        uploaded.shapes = array(_structured(model.shapes, data.Shape), dtype=data.Shape)
        uploaded.initial_state = array(model.initial[: model.layout.row_count(STATE)], dtype=float)
        uploaded.dt, uploaded.max_contacts = model.dt, model.max_contacts
        first_rows = data.Rows()
        for name, rows in model.layout.rows.items():
            setattr(first_rows, name, rows.start)
        uploaded.row = first_rows
        if not self._on_cpu:
            wp.synchronize_device(self._device)  # the copies went on Warp's stream, and launches go on the caller's
        return uploaded


def _structured(records: list[Record], struct: Any) -> Any:
    result = np.zeros(len(records), struct.numpy_dtype())
    for name in struct.vars if records else ():
        result[name] = [record[name] for record in records]
    return result
