"""Compiles the headers as Warp kernels, and runs their jobs. Each job is a struct, which Python fills in."""

import ctypes
import functools
import re
from pathlib import Path
from typing import Any

import torch
import warp as wp

from vecrl.compute.pool import shared_pool
from vecrl.compute.warp_runtime import record_launch, start_warp

# By kernel, so that a run of PPO does not compile SAC's.
HEADERS = {
    "vecrl_learner": ("matrices.h", "dense.h", "columns.h", "objective.h", "acting.h", "optimizer.h"),
    "vecrl_soft_learner": ("matrices.h", "dense.h", "columns.h", "soft.h"),
}
# Without the attribute, Clang splits each of AVX-512's vectors in two, and products take twice as long.
PROLOGUE = """
#pragma clang fp contract(on)
#pragma clang diagnostic ignored "-Wpsabi"
#pragma clang attribute push(__attribute__((min_vector_width(512))), apply_to = function)
"""
EPILOGUE = "#pragma clang attribute pop\n"
NUMBERS = {"Index": ctypes.c_int64, "float": ctypes.c_float, "double": ctypes.c_double, "bool": ctypes.c_bool}
DTYPES = {"Index": torch.int64, "float": torch.float32, "double": torch.float64, "bool": torch.bool}
WIDE, LINE_FLOATS = 32, 16  # as in the headers


class Struct(ctypes.Structure):
    """Holds on to what it points at."""

    declared: dict[str, str]  # each member's type in C++, without its star

    def set(self, **values: Any) -> Any:
        """A tensor gives a pointer, or a struct of its address and its strides. A struct or a list gives a pointer."""
        for name, value in values.items():
            self.__dict__[f"_{name}"], kind = value, self.declared[name]
            if isinstance(value, torch.Tensor):
                value = _address(value, kind) if kind in DTYPES else _view(value, kind)
            elif isinstance(value, list):
                self.__dict__[f"_{name}_array"] = array = (struct_type(kind) * len(value))(*value)
                value = ctypes.addressof(array)
            elif isinstance(value, Struct) and not isinstance(getattr(self, name), Struct):
                value = ctypes.addressof(value)
            setattr(self, name, value)
        return self


def struct(name: str, **values: Any) -> Any:
    return struct_type(name)().set(**values)


@functools.cache
def struct_type(name: str) -> Any:
    """With the members that the header declares."""
    fields, declared = [], {}
    for kind, names in re.findall(r"^    (\w+)(\*? [\w*, ]+);", _structs(_home_of(name))[name], re.MULTILINE):
        for star, member in re.findall(r"(\*?) ?(\w+)", names):
            fields.append((member, ctypes.c_void_p if star else NUMBERS.get(kind) or struct_type(kind)))
            declared[member] = kind
    return type(name, (Struct,), {"_fields_": fields, "declared": declared})


class Job:
    def __init__(self, name: str, threads: int = 1, **values: Any) -> None:
        self.members, self._threads = struct(name, **values), threads
        self._claims = self.members.claims
        home = _home_of(name)
        inputs = [_job_names(home).index(name), wp.uint64(ctypes.addressof(self.members))]
        self._launch = record_launch("the learner", _kernel(home), 1, inputs, "cpu").launch

    def __call__(self, shares: int = 1, workers: int = 1, **values: Any) -> None:
        self.members.set(**values)
        self._claims.shares, self._claims.next_share, self._claims.next_worker = shares, 0, 0
        if (workers := min(workers, shares, self._threads)) > 1:
            shared_pool(self._threads).run([self._launch] * workers)
        else:
            self._launch()


def padded(rows: int, columns: int) -> torch.Tensor:
    """Each row is an odd number of cache lines, since rows a power of two apart would evict each other."""
    return torch.zeros(rows, -(-columns // WIDE) * WIDE + LINE_FLOATS, dtype=torch.float32, device="cpu")[:, :columns]


def is_available() -> bool:
    """A Warp that is stripped down for a GPU machine has no CPU compiler."""
    start_warp()
    return wp.is_cpu_available()


def _address(tensor: torch.Tensor, kind: str) -> int:
    assert tensor.dtype == DTYPES[kind]
    assert tensor.is_contiguous()
    return tensor.data_ptr()


def _view(tensor: torch.Tensor, kind: str) -> Any:
    view, strides = struct_type(kind), tensor.stride()
    assert tensor.dtype == DTYPES[view.declared["data"]]
    assert kind != "Matrix" or strides[1] == 1 or tensor.shape[1] == 1
    return view(tensor.data_ptr(), *strides[: len(view.declared) - 1])


@functools.cache
def _source(home: str) -> str:
    return "".join(Path(__file__).with_name(name).read_text(encoding="utf-8") for name in HEADERS[home])


@functools.cache
def _structs(home: str) -> dict[str, str]:
    return dict(re.findall(r"^struct (\w+) \{\n(.*?)^\};", _source(home), re.MULTILINE | re.DOTALL))


def _home_of(struct: str) -> str:
    return next(home for home in HEADERS if struct in _structs(home))


def _job_names(home: str) -> list[str]:
    return [name for name, body in _structs(home).items() if body.startswith("    Claims claims;")]


@functools.cache
def _kernel(home: str) -> Any:
    start_warp()
    module, source = wp.get_module(home), PROLOGUE + _source(home) + EPILOGUE
    module.options.update(enable_backward=False, extra_build_options=wp.ModuleBuildOptions(extra_cpu_preamble=source))
    calls = [
        f"if (kind == {kind}) learner::work_on(*(learner::{name}*)job);" for kind, name in enumerate(_job_names(home))
    ]

    @wp.func_native("\n".join(calls))
    def work(kind: int, job: wp.uint64) -> None: ...

    @wp.kernel(module=module)
    def run_job(kind: int, job: wp.uint64) -> None:
        work(kind, job)

    return run_job
