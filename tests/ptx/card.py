"""Shadows a task on the CPU: each launch first runs as PTX, is undone, and must then give the same on the CPU."""

import collections
import contextlib
import functools
import re
from types import SimpleNamespace
from unittest import mock

import numpy as np
import warp as wp
from warp._src import context

from tests.ptx import machine
from tests.ptx.assembler import Program, PtxError
from tests.ptx.memory import Memory
from tests.ptx.nvrtc import ptx_of
from vecrl.compiled.kernels import kernel_for
from vecrl.compiled.program import Part
from vecrl.physics import compiler, engine
from vecrl.sim import launch

DEVICE = "ptx"  # to Warp, another name for the CPU; to the engine, anything but "cpu" is a card
DEFAULT_BLOCK_DIM = 256  # Warp's

assembled = functools.lru_cache(16)(Program)
PtxLaunch = collections.namedtuple("PtxLaunch", "program entry memory threads block_dim")


class Card(contextlib.ExitStack):
    """`edit` changes each PTX text. `tolerances` are absolute, by buffer; all other buffers must have the same bits."""

    def __init__(self, sim=None, edit=lambda ptx: ptx, tolerances=None):
        super().__init__()
        self._engine = sim and sim.core.table._engine
        self._edit, self._tolerances = functools.cache(edit), tolerances or {}
        self._scratch, self._started = [], []
        self._runs = collections.defaultdict(int)  # of each instruction, by program
        self.programs = {}  # by the name of each kernel that was launched
        self.changed = set()  # the names of the buffers that PTX has changed
        if not sim:
            return
        with self._as_a_card():
            address, variant = sim.core.table.memory.data_ptr(), compiler.Variant.of(sim.core.model, "cuda")
            self._twin = engine.Engine(sim.core.model, address, sim.num_envs, DEVICE, 1, variant)

    def __enter__(self):
        for name in ("launch", "find_heights", "find_dynamics") if self._engine else ():
            both = functools.partial(self._call_engines, getattr(self._twin, name), getattr(self._engine, name))
            self.enter_context(mock.patch.object(self._engine, name, both))
        call = launch.Launch.__call__
        self.enter_context(mock.patch.object(launch.Launch, "__call__", lambda small: self._call_small(small, call)))
        self.enter_context(mock.patch.object(Part, "__call__", lambda part: self._call_part(part, call)))
        return self

    def share_run(self, kernel):
        """Of the instructions in that kernel's module, the share that some thread has run."""
        return np.mean(self._runs[self.programs[kernel]] > 0)

    @contextlib.contextmanager
    def _as_a_card(self):
        allocate = wp.empty

        def empty(*arguments, **options):
            self._scratch.append(allocate(*arguments, **options))
            return self._scratch[-1]

        with (
            mock.patch.dict(context.runtime.device_map, {DEVICE: wp.get_device("cpu")}),
            mock.patch.multiple(wp, empty=empty, launch=self._record),
            mock.patch.object(engine, "warp_stream"),
        ):
            yield

    def _record(self, kernel, dim, inputs, device, block_dim=DEFAULT_BLOCK_DIM, *, record_cmd, addressed=()):
        """Packs as `wp.launch` does, which would also compile the kernel for the CPU."""
        packed = [context._build_launch_bounds_from_tuple((dim,), 1)] + [
            context.pack_arg(kernel, argument.type, argument.label, value, wp.get_device(device))
            for argument, value in zip(kernel.adj.args, inputs, strict=True)
        ]
        start = lambda stream: self._started.append(self._prepare(kernel, packed, block_dim, addressed))
        return SimpleNamespace(launch=start, inputs=inputs)  # so that their memory stays

    def _prepare(self, kernel, packed, block_dim, addressed=()):
        program = self.programs[kernel.func.__name__] = assembled(self._edit(ptx_of(kernel.module, block_dim)))
        (entry,) = (name for name in program.starts if re.fullmatch(rf"{kernel.key}_\w{{8}}_cuda_kernel_forward", name))
        memory = Memory(kernel, packed, len(program.variables) + 1, self._scratch, addressed)
        return PtxLaunch(program, entry, memory, packed[0].size, block_dim)

    def _call_engines(self, on_card, on_cpu, *arguments):
        self._started = []
        with self._as_a_card():
            on_card(*arguments)
        self._compare(self._started, lambda: on_cpu(*arguments))

    def _call_small(self, small, call):
        launches = [self._prepare(share.kernel, share.params, launch.CUDA_BLOCK_DIM) for share in small._shares]
        self._compare(launches, lambda: call(small))

    def _call_part(self, part, call):
        """A card has a thread for each environment, where the CPU has a lane."""
        kernel, inputs = kernel_for(part.plan.source, 1), [0, 0, part.which, *map(launch.as_array, part.tables)]
        self._started, size = [], part.plan.num_envs
        self._record(
            kernel, size, inputs, "cpu", launch.CUDA_BLOCK_DIM, record_cmd=True, addressed=part.addressed
        ).launch(None)
        self._compare(self._started, lambda: [call(each) for each in part._launches])

    def _compare(self, launches, run_on_cpu):
        buffers = [buffer for each in launches for buffer in each.memory.buffers]
        before = [buffer.values().copy() for buffer in buffers]
        for each in launches:
            self._runs[each.program] += machine.run(*each)
        results = [buffer.values().copy() for buffer in buffers]
        for buffer, old, new in zip(buffers, before, results, strict=True):
            if old.tobytes() != new.tobytes():
                self.changed.add(buffer.name)
                buffer.values()[:] = old
        run_on_cpu()
        for buffer, result in zip(buffers, results, strict=True):
            if not buffer.is_scratch:
                _check_same(buffer.name, result, buffer.values(), self._tolerances.get(buffer.name))


def _check_same(name, actual, expected, tolerance):
    if actual.tobytes() == expected.tobytes():
        return
    bits = f"u{actual.itemsize}"
    differs = (actual.view(bits) != expected.view(bits)) & ~(np.isnan(actual) & np.isnan(expected))
    if tolerance is not None:
        differs &= ~(abs(actual.astype(float) - expected) <= tolerance)
    if differs.any():
        row, column = np.argwhere(differs)[0]
        raise PtxError(
            f"{name} differs from the CPU's in {differs.sum()} places. "
            f"The first is [{row}, {column}], with {actual[row, column]!r} for {expected[row, column]!r}."
        )
