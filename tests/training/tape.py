"""Stands in for CUDA graphs on a CPU: it replays torch's operations and Warp's launches, and none of the Python.

As in a graph, every tensor keeps its address and every number its value, and a call that would wait is an error.
"""

import contextlib
import functools
import sys
from unittest import mock

import torch
import torch.distributed as dist
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from vecrl.compute.reads import read_on_cpu
from vecrl.physics.engine import Engine
from vecrl.sim.launch import Launch

aten = torch.ops.aten
WAITING = {aten.masked_scatter.default, aten.masked_scatter_.default}
COPIED_FROM_THE_HOST = {aten.lift_fresh.default}


def why_it_waits(operation, arguments):
    if operation in (aten.index.Tensor, aten.index_put_.default):
        return "a mask as an index" if any(i is not None and i.dtype == torch.bool for i in arguments[1]) else None
    if torch.Tag.data_dependent_output in operation.tags:
        frame = sys._getframe()
        while frame and frame.f_code is not read_on_cpu.__code__:
            frame = frame.f_back
        return None if frame else "a read"
    if torch.Tag.dynamic_output_shape in operation.tags or operation in WAITING:
        return "a shape that depends on the data"
    if operation in COPIED_FROM_THE_HOST and arguments[0].ndim:
        return "a copy from the host"
    return None


class Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []
        self.is_freed = False

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        if reason := why_it_waits(operation, arguments):
            raise RuntimeError(f"{operation} is not permitted while capturing: {reason}")
        result = operation(*arguments, **keywords)
        fresh = not operation._schema.is_mutable and not operation.is_view
        outputs = [leaf.detach() if torch.is_tensor(leaf) else leaf for leaf in tree_leaves(result)]  # keeps its shape

        def again():
            repeated = operation(*arguments, **keywords)
            for kept, new in zip(outputs, tree_leaves(repeated), strict=True) if fresh else ():
                if isinstance(kept, torch.Tensor):
                    kept.copy_(new)

        if not operation.is_view and torch.Tag.inplace_view not in operation.tags:
            self.calls.append(again)
        return result

    def taping(self, owner, name):
        method = getattr(owner, name)

        def taped(*arguments):
            self.calls.append(functools.partial(method, *arguments))
            method(*arguments)

        return mock.patch.object(owner, name, taped)

    def deferring(self, owner, name):
        """A capture only notes a collective call, so no rank waits for another meanwhile."""
        call = getattr(owner, name)
        return mock.patch.object(owner, name, lambda *arguments: self.calls.append(functools.partial(call, *arguments)))

    def replay(self):
        assert not self.is_freed
        with torch.inference_mode():
            for call in self.calls:
                call()


class TapeRecorder:
    def __init__(self):
        self.tapes = []

    def rehearsing(self):
        return contextlib.nullcontext()

    def record(self, work, generator):
        tape = Tape()
        with (
            tape.taping(Engine, "launch"),
            tape.taping(Engine, "find_heights"),
            tape.taping(Engine, "find_dynamics"),
            tape.taping(Launch, "__call__"),
            tape.deferring(dist, "all_reduce"),
            tape,
        ):
            result = work()
        self.tapes.append(tape)
        return tape.replay, result

    def generators(self):
        return [torch.default_generator]

    def wait(self):
        pass

    def is_idle(self):
        return True

    def free(self):
        for tape in self.tapes[-1:]:
            tape.is_freed = True
