"""Imports the kernel package once per lane width, and specialises its kernel for a model's size."""

import functools
import hashlib
import importlib
import importlib.util
import os
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import warp as wp

from vecrl.physics.model import GROUND_CONTACTS, Model

CPU_WIDTH = 16
CUDA_WIDTH = 1
CUDA_BLOCK_DIM = 32  # one warp, so that a few thousand environments spread over the whole card

_KERNELS = Path(__file__).parent / "kernels"
# A call would pass structs of vectors through memory, and would hide the local arrays' strides from the optimiser.
_INLINE_EVERYTHING = "#undef CUDA_CALLABLE\n#define CUDA_CALLABLE __attribute__((always_inline))\n"


class Capacity(NamedTuple):
    """The lengths of the kernel's local arrays."""

    bodies: int
    dofs: int
    contacts: int

    @classmethod
    def tight(cls, model: Model) -> "Capacity":
        """For CUDA, which reserves local memory for every resident thread."""
        # A shape's candidate points are staged at the end of the list before they are tested.
        contacts = min(model.max_contacts + max(GROUND_CONTACTS.values()), model.possible_contacts)
        return cls(len(model.bodies), max(len(model.dofs), 1), max(contacts, 1))

    @classmethod
    def roomy(cls, model: Model) -> "Capacity":
        """For CPUs, where spare room costs little and lets most scenes share one compiled kernel.

        A block's list holds the contacts of all its lanes, so it has room for every possible one.
        """
        capacity = cls(20, 32, 112)
        needed = (len(model.bodies), len(model.dofs), model.possible_contacts)
        while any(need > room for need, room in zip(needed, capacity, strict=True)):
            capacity = cls(*(2 * room for room in capacity))
        return capacity


@functools.cache
def start_warp() -> None:
    """Starts Warp quietly. Its native code complains of a missing GPU driver, which is no fault here."""
    wp.config.log_level = max(wp.config.log_level, wp.LOG_WARNING)
    with tempfile.TemporaryFile("w+", errors="replace") as captured:
        stderr = os.dup(2)
        os.dup2(captured.fileno(), 2)
        try:
            wp.init()
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
            captured.seek(0)
            sys.stderr.writelines(line for line in captured if "Could not find or load the NVIDIA CUDA" not in line)


def kernel_module(width: int, name: str) -> Any:
    """Returns a module of `kernels/`, from the copy of that package in which `Real` has `width` lanes."""
    package = f"{__package__}.lanes{width}"
    if package not in sys.modules:
        spec = importlib.util.spec_from_file_location(package, _KERNELS / "__init__.py")
        assert spec is not None
        assert spec.loader is not None
        copy = sys.modules[package] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(copy)
        vars(copy)["WIDTH"] = width
    return importlib.import_module(f"{package}.{name}")


@functools.cache
def step_kernel(width: int, capacity: Capacity) -> Any:
    start_warp()
    # Warp's cache key misses functions that are reached only through an operator, so it is given all the sources.
    sources = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(_KERNELS.glob("*.py"))))
    preamble = f"// {sources.hexdigest()}\n{kernel_module(width, 'lanes').PREAMBLE}"
    module = wp.get_module("vecrl_step_{}_{}_{}_{}".format(width, *capacity))
    module.options.update(
        extra_build_options=wp.ModuleBuildOptions(
            extra_cpu_preamble=_INLINE_EVERYTHING + preamble, extra_cuda_preamble=preamble
        ),
        enable_backward=False,
        fuse_fp=False,  # a fused multiply-add rounds differently, and each compiler fuses different pairs
        max_unroll=0,
    )
    return kernel_module(width, "step").make_kernel(module, *capacity)
