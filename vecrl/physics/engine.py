"""Binds a model and a table in memory to the kernel, and launches it."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import warp as wp

from vecrl.compute.pool import shared_pool
from vecrl.compute.warp_runtime import record_launch, warp_stream
from vecrl.physics import compiler, upload
from vecrl.physics.model import Model

FLOAT_BYTES = 4
LINE_FLOATS = 16
ENVS_PER_THREAD = 64  # waking a thread costs about as much as one step of this many
REQUESTS_PER_THREAD = 4096  # environments, of which few usually ask for anything
MIN_SHARE_POINTS = 4096
MIN_SHARE_DYNAMICS = 512  # environments
KEPT_QUERIES = 256
# Bodies times lanes up to which the kernel's locals, under 300 kB, fit any stack that may call it.
SMALL_WORKSPACE = 320
LOCAL_BYTES = 1024  # at most, of a CPU thread's stack for each body and lane; a checked kernel takes four times that
STACK_BYTES = 1024  # beside the work arrays, for calls and spilled registers


def row_stride(num_envs: int) -> int:
    """Floats per row: an odd number of cache lines, since rows a power of two apart would evict each other."""
    return (-(-num_envs // LINE_FLOATS) | 1) * LINE_FLOATS


def local_bytes(variant: compiler.Variant) -> int:
    """What a CUDA thread needs, at most."""
    reals = compiler.kernel_module(compiler.CUDA_WIDTH, "workspace").find_places(variant)[1]
    return FLOAT_BYTES * reals + STACK_BYTES


def bytes_each(model: Model, variant: compiler.Variant) -> int:
    """For one environment: its column of the table, and on a GPU its share of the lists."""
    if not variant.local_lists:
        return model.initial.nbytes
    workspace = compiler.kernel_module(compiler.CUDA_WIDTH, "workspace")
    return model.initial.nbytes + sum(
        length * workspace.item_bytes(name) for name, length in _shared_lists(model, variant).items()
    )


def _shared_lists(model: Model, variant: compiler.Variant) -> dict[str, int]:
    """On a GPU, one launch serves all blocks at once, so each has a share of these lists, of this length."""
    lengths = compiler.ListLengths.needed(model, compiler.CUDA_WIDTH, variant.features)
    pool = 0 if variant.local_lists and variant.local_lists.pool else lengths.pool
    return {"contacts": lengths.contacts, "tangents": lengths.tangents, "turnings": lengths.turnings, "pool": pool}


class Quantity(NamedTuple):
    """A Jacobian, a mass matrix or a bias force, in float32 rows at `address` that are as long as the table's."""

    tree: int
    kind: int
    frame: int
    address: int
    rows: int


class ContactFilter(NamedTuple):
    """The forces on `links` from `others`, where the ground is -1, in float32 rows at `address`: three for a link."""

    links: range
    others: tuple[int, ...]
    address: int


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
        self._device, self._variant, self._num_envs = device, variant, num_envs
        self._model = upload.model_struct(model, compiler.kernel_module(self._width, "tables"), device)
        self._floors, self._drop = upload.floors(model, device), model.drop
        self._launches: dict[tuple[int, int], list[Any]] = {}
        self._queries: dict[tuple[int, int, int, int], list[Any]] = {}
        self._dynamics: dict[tuple[tuple[Quantity, ...], int], tuple[list[Any], Any]] = {}
        self._filter_tables: list[Any] = []  # a launch that is under way or in a graph may use an earlier one
        self._threads = threads
        self._caller_works = not variant.checked and variant.bodies * self._width <= SMALL_WORKSPACE
        self._local_bytes = LOCAL_BYTES * variant.bodies * self._width * (4 if variant.checked else 1)

        self._blocks = self._blocks_at(address, len(model.initial))
        self._cursor = np.zeros(1, np.int32)
        lengths = compiler.ListLengths.needed(model, self._width, variant.features)._asdict()
        if variant.local_lists:
            lengths = {name: each * self._blocks.shape[0] for name, each in _shared_lists(model, variant).items()}
        launches = range(self._threads_for(ENVS_PER_THREAD))
        self._lists = [upload.ScratchLists(self._width, lengths, device) for _ in launches]
        if not self._on_cpu:
            wp.synchronize_device(device)  # all that went on Warp's stream, and launches go on the caller's

    def launch(self, steps: int, earlier_steps: int = 0, cuda_stream: int = 0) -> None:
        """Serves the table's requests, then takes `steps` steps. Force means go on from `earlier_steps` steps."""
        if (steps, earlier_steps) not in self._launches:
            threads = self._threads_for(ENVS_PER_THREAD if steps else REQUESTS_PER_THREAD)
            recorded = [self._record(lists.struct, steps, earlier_steps) for lists in self._lists[:threads]]
            self._launches[steps, earlier_steps] = recorded
        self._cursor[0] = 0
        self._run(self._launches[steps, earlier_steps], cuda_stream)

    def filter_contacts(self, filters: Sequence[ContactFilter]) -> None:
        """Every later step fills these."""
        kind = compiler.kernel_module(self._width, "tables").ContactFilter
        structs = [kind() for _ in filters]
        for struct, each in zip(structs, filters, strict=True):
            counts = np.isin(np.arange(-1, len(self._model.links)), each.others).astype(np.int32)
            struct.first_link, struct.end_link = each.links.start, each.links.stop
            struct.others = wp.array(counts, dtype=int, device=self._device)
            struct.blocks = self._blocks_at(each.address, 3 * len(each.links))
        self._model.contact_filters = wp.array(structs, dtype=kind, device=self._device)
        self._filter_tables.append((self._model.contact_filters, structs))
        wp.synchronize_device(self._device)
        self._launches.clear()

    def _blocks_at(self, address: int, rows: int) -> Any:
        block_bytes = self._width * FLOAT_BYTES
        assert address % block_bytes == 0, "the kernel's vector loads need an aligned table"
        return wp.array(
            ptr=address,
            dtype=compiler.kernel_module(self._width, "data").Real,
            shape=(-(-self._num_envs // self._width), rows),
            strides=(block_bytes, row_stride(self._num_envs) * FLOAT_BYTES),
            device=self._device,
        )

    def _threads_for(self, envs_each: int) -> int:
        return 1 if self._variant.local_lists else min(self._threads, -(-self._num_envs // envs_each))

    def _record(self, lists: Any, count: int, earlier: int) -> Any:
        steps = compiler.kernel_module(self._width, "step").Steps()
        steps.count, steps.earlier = count, earlier
        claims = not self._variant.local_lists
        cursor = wp.array(ptr=self._cursor.ctypes.data, dtype=int, shape=1, device="cpu") if claims else None
        dim, inputs = 1 if claims else self._blocks.shape[0], [self._model, self._blocks, lists, cursor, steps]
        return record_launch("this scene's physics", self._kernel, dim, inputs, self._device, compiler.CUDA_BLOCK_DIM)

    def find_heights(self, points: int, count: int, width: int, heights: int, cuda_stream: int = 0) -> None:
        """Takes the addresses of `count` rows of `width` floats, and of as many floats to fill."""
        key = points, count, width, heights  # torch tends to hand out the same memory at every step
        if key not in self._queries:
            if len(self._queries) == KEPT_QUERIES:
                self._queries.clear()
            self._queries[key] = self._record_query(*key)
        self._run(self._queries[key], cuda_stream)

    def _record_query(self, points: int, count: int, width: int, heights: int) -> list[Any]:
        kernel = compiler.heights_kernel(self._width, self._variant.checked)
        shares = min(self._threads, -(-count // MIN_SHARE_POINTS)) if self._on_cpu else 1
        array = functools.partial(wp.array, dtype=float, device=self._device)
        launches = []
        for start, end in itertools.pairwise(count * share // shares for share in range(shares + 1)):
            rows = array(ptr=points + start * width * FLOAT_BYTES, shape=(end - start, width))
            found = array(ptr=heights + start * FLOAT_BYTES, shape=end - start)
            inputs = [self._model.terrains, self._floors, self._drop, rows, found]
            launches.append(record_launch("the ground's heights", kernel, end - start, inputs, self._device))
        return launches

    def find_dynamics(self, quantities: tuple[Quantity, ...], stale: int = 0, cuda_stream: int = 0) -> None:
        """`stale` is the address of a row that is above zero where the state has changed, or 0 for everywhere."""
        if (quantities, stale) not in self._dynamics:
            self._dynamics[quantities, stale] = self._record_dynamics(quantities, stale)
        self._run(self._dynamics[quantities, stale][0], cuda_stream)

    def _record_dynamics(self, quantities: tuple[Quantity, ...], stale: int) -> tuple[list[Any], Any]:
        """Returns the launches, and what must outlive them."""
        kernel = compiler.dynamics_kernel(self._width, self._variant)
        kind = compiler.kernel_module(self._width, "controls.dynamics").Quantity
        structs = [kind() for _ in quantities]
        for struct, each in zip(structs, sorted(quantities), strict=True):
            struct.tree, struct.kind, struct.frame = each.tree, each.kind, each.frame
            struct.blocks = self._blocks_at(each.address, each.rows)
        count = self._blocks.shape[0]
        flags = wp.array(ptr=stale, dtype=self._blocks.dtype, shape=count, device=self._device) if stale else None
        inputs = [self._model, self._blocks, wp.array(structs, dtype=kind, device=self._device), flags]
        wp.synchronize_device(self._device)
        shares = self._threads_for(REQUESTS_PER_THREAD if stale else MIN_SHARE_DYNAMICS)
        what, block_dim = "Jacobians and mass matrices", compiler.CUDA_BLOCK_DIM
        return [
            record_launch(what, kernel, end - start, [start, *inputs], self._device, block_dim)
            for start, end in itertools.pairwise(count * share // shares for share in range(shares + 1))
        ], inputs

    def _run(self, launches: list[Any], cuda_stream: int) -> None:
        if self._on_cpu:
            shared_pool(self._threads, self._local_bytes).run(
                [launch.launch for launch in launches], self._caller_works
            )
        else:
            launches[0].launch(warp_stream(self._device, cuda_stream))
