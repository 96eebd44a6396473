"""Runs an assembled kernel in `machine.h`, which Warp's own compiler builds, and explains its faults."""

import functools
from pathlib import Path

import numpy as np
import warp as wp

from tests.ptx import assembler
from tests.ptx.assembler import SPACES, PtxError, address_of
from vecrl.compute.warp_runtime import start_warp

MOST_INSTRUCTIONS = 10**8  # of one thread; a control step of a quadruped takes a quarter of a million
FAULTS = {
    "no_fault": "",
    "outside": "reaches outside its memory, to {place}",
    "wild_address": "uses an address that the launch was not given",
    "wrong_space": "uses the wrong address space for {place}",
    "misaligned": "is misaligned at {place}",
    "race": "races with another thread for {place}",
    "unwritten_address": "takes an address from something that was never written",
    "unwritten_branch": "branches on something that was never written",
    "unwritten_result": "stores something that was never written, to {place}",
    "endless": "does not end",
}


def run(program, entry, memory, threads, block_dim):
    """Returns how often each instruction ran."""
    sizes = [program.variables[region - 1].size for region in program.parameters[entry]]
    if sizes != [len(parameter) for parameter in memory.parameters]:
        raise PtxError(f"{entry} takes parameters of {sizes} bytes, not {[len(p) for p in memory.parameters]}.")
    given = dict(zip(program.parameters[entry], memory.parameters, strict=True))
    regions, kept = [[0] * 8], []
    for region, (_, space, size, alignment) in enumerate(program.variables, 1):
        kept += [given.get(region, np.zeros(size, np.uint8)), np.zeros(size, np.uint8)]
        regions.append([SPACES.index(space), address_of(region, alignment), size, 0, 0, *map(_pointer, kept[-2:]), 0])
    for buffer, shadows in zip(memory.buffers, memory.new_shadows(), strict=True):
        kept += shadows
        pointers = map(_pointer, (buffer.bytes, *shadows))
        regions.append([SPACES.index("global"), buffer.address, buffer.bytes.size, buffer.pitch, buffer.row, *pointers])

    runs, registers = np.zeros(len(program.code), np.uint64), program.registers
    numbers = program.starts[entry], -(-threads // block_dim), block_dim, MOST_INSTRUCTIONS
    tables = program.code, registers, registers.copy(), np.array(regions, np.uint64), runs
    job = np.array([*numbers, len(registers), len(regions), *map(_pointer, tables), 0, 0, 0, 0], np.uint64)
    wp.launch(_kernel(), 1, [wp.uint64(_pointer(job))], device="cpu")

    fault, instruction, thread, address = job[-4:].tolist()
    if fault:
        region, names = (address >> 40) % 2**22, ["null", *(each.name for each in program.variables + memory.buffers)]
        place = ""
        if region < len(regions):
            place = f"byte {address % 2**62 - regions[region][1]} of the {regions[region][2]} of {names[region]}"
        what = list(FAULTS.values())[fault].format(place=place)
        raise PtxError(f"Thread {thread} of {entry} {what}: `{program.lines[instruction]}`")
    return runs


def _pointer(array):
    return 0 if array is None else array.ctypes.data


@functools.cache
def _kernel():
    start_warp()
    lists = assembler.OPERATIONS, assembler.KINDS, SPACES, assembler.MODES, FAULTS
    enums = "".join(f"namespace ptx {{ enum {{ {', '.join(names).upper()} }}; }}\n" for names in lists)
    source = enums + Path(__file__).with_suffix(".h").read_text(encoding="utf-8")
    module = wp.get_module("ptx_machine")
    options = wp.ModuleBuildOptions(extra_cpu_preamble=source)
    module.options.update(enable_backward=False, fuse_fp=False, extra_build_options=options)

    @wp.func_native("ptx::run(*reinterpret_cast<ptx::Job*>(job));")
    def run_threads(job: wp.uint64) -> None: ...

    @wp.kernel(module=module)
    def run_job(job: wp.uint64) -> None:
        run_threads(job)

    return run_job
