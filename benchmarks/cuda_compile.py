"""Compiles the kernel for CUDA ahead of time, which needs no GPU, and prints its local memory and registers."""

import argparse
import re
import struct
import tempfile
from pathlib import Path
from typing import Any

import torch
import warp as wp

import vecrl
from benchmarks import reference
from vecrl.assets.loading import is_mjcf
from vecrl.bench.standing import BUILT_IN_ROBOT
from vecrl.compiled.kernels import kernel_for
from vecrl.errors import quiet
from vecrl.learn.cuda.kernels.acting import finish_and_sample
from vecrl.physics import compiler
from vecrl.physics.engine import local_bytes
from vecrl.physics.model import Model
from vecrl.rays.measure import measure
from vecrl.training.training import Training
from vecrl.view import shading

# Attributes in a cubin's .nv.info section.
REGISTER_COUNT, STACK_SIZE = 0x2F, 0x12
# For sm_90 and 12 joints, without self-collision and with it. With the first, a warp's 192 kB fit the L1 cache.
MOST_LOCAL_BYTES = {False: 6000, True: 14000}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("robots", type=Path, nargs="*", help="URDF or MJCF files (default: every kind of kernel)")
    parser.add_argument("--self_collision", action="store_true", help="for the URDF files")
    parser.add_argument("--arch", type=int, default=90)
    arguments = parser.parse_args(argv)
    for path in arguments.robots:
        report(step_kernel(scene_of(path, arguments.self_collision)), path.name, arguments.arch)
    if not arguments.robots:
        check_every_kernel(arguments.arch)


def check_every_kernel(arch: int) -> None:
    for self_collision, most in MOST_LOCAL_BYTES.items():
        name = "a quadruped" + " that hits itself" * self_collision
        scene = scene_of(BUILT_IN_ROBOT, self_collision)
        local = report(step_kernel(scene), name, arch, same_bits=False)
        reserved = local_bytes(compiler.Variant.tight(Model(scene.blueprint)))  # what users are told
        most = min(most, reserved)
        if arch == 90 and local > most:
            raise SystemExit(f"That is over the limit of {most:,} bytes.")
    check_quickly(step_kernel(reference.scene_of(reference.RULES["mjcf"])), "the reference scene", arch)
    quadruped = compiler.Variant.tight(Model(scene.blueprint))
    report(compiler.dynamics_kernel(compiler.CUDA_WIDTH, quadruped), "a quadruped", arch)
    report(compiler.heights_kernel(compiler.CUDA_WIDTH), "any ground", arch)
    report(task_kernel("Quadruped"), "Quadruped's compiled step", arch)
    report(finish_and_sample, "the learner, with its module's others", arch, same_bits=False)
    report(measure, "any ray sensor", arch, same_bits=False)
    report(shading.finish, "any picture", arch, same_bits=False)


def scene_of(path: Path, self_collision: bool) -> vecrl.Scene:
    if is_mjcf(path):
        return vecrl.Scene.from_mjcf(path)
    scene, asset = vecrl.Scene(), vecrl.load_asset(path)
    scene.add_ground()
    scene.add_actor("robot", asset, fixed_base=asset.bodies[0].inertial.mass == 0, self_collision=self_collision)
    return scene


def step_kernel(scene: vecrl.Scene) -> Any:
    return compiler.step_kernel(compiler.CUDA_WIDTH, compiler.Variant.tight(Model(scene.blueprint)))


def task_kernel(name: str, overrides: dict[str, Any] | None = None) -> Any:
    """That of training. Its source is the same on every device."""
    with quiet():
        training = Training(vecrl.make(name, 64, "cpu", overrides=overrides), torch.device("cpu"))
        training.rehearse()
    step = training.env.runner.compiled
    assert step
    assert step.program
    return kernel_for(step.program.plan.source, compiler.CUDA_WIDTH)


def compiled(module: Any, arch: int, suffix: str) -> bytes:
    """`suffix` is ptx or cubin."""
    with tempfile.TemporaryDirectory() as folder:
        wp.compile_aot_module(module, arch=arch, module_dir=folder, use_ptx=suffix == "ptx")
        (file,) = Path(folder).glob(f"*.{suffix}")
        return file.read_bytes()


def check_quickly(kernel: Any, name: str, arch: int) -> None:
    """To PTX alone, and unoptimised where NVRTC allows, since a scene with every routine takes minutes."""
    kernel.module.options["optimization_level"] = 0
    check_rounding(compiled(kernel.module, arch, "ptx").decode())
    print(f"Warp {wp.__version__}, sm_{arch}, {name} compiles, and rounds as a CPU does", flush=True)


def report(kernel: Any, name: str, arch: int, same_bits: bool = True) -> int:
    """Returns the bytes of local memory."""
    if same_bits:
        check_rounding(compiled(kernel.module, arch, "ptx").decode())
    attributes = kernel_attributes(compiled(kernel.module, arch, "cubin"))
    print(
        f"Warp {wp.__version__}, sm_{arch}, {kernel.key.split('__')[-1]} for {name}: "
        f"{attributes[STACK_SIZE]:,} bytes of local memory and {attributes[REGISTER_COUNT]} registers per thread",
        flush=True,
    )
    return attributes[STACK_SIZE]


def check_rounding(ptx: str) -> None:
    """The same bits as a CPU need each operation rounded once, to nearest, with subnormals kept."""
    arithmetic = set(re.findall(r"\b(?:add|sub|mul|div|rcp|sqrt|rsqrt|fma|mad|sin|cos|ex2|lg2)[.\w]*\.f(?:32|64)", ptx))
    exact = {f"{name}.rn.f{bits}" for name in ("add", "sub", "mul", "fma", "div", "rcp", "sqrt") for bits in (32, 64)}
    if not arithmetic or arithmetic - exact:
        raise SystemExit(f"The CUDA code rounds differently from a CPU's: {sorted(arithmetic - exact)}")


def kernel_attributes(cubin: bytes) -> dict[int, int]:
    """Reads the per-function numbers of an ELF file's .nv.info section, keeping the largest of each."""
    table, entry_size, count, names_index = struct.unpack_from("<Q10x3H", cubin, 40)
    sections = [struct.unpack_from("<I20xQQ", cubin, table + index * entry_size) for index in range(count)]
    names = sections[names_index][1]
    position, size = next((at, size) for name, at, size in sections if cubin.startswith(b".nv.info\0", names + name))
    attributes: dict[int, int] = {}
    end = position + size
    while position < end:
        form, attribute, length = struct.unpack_from("<BBH", cubin, position)
        length = length if form == 4 else 0  # only this form has data after its header
        if length == 8:  # a symbol, then the value
            value = struct.unpack_from("<I", cubin, position + 8)[0]
            attributes[attribute] = max(value, attributes.get(attribute, 0))
        position += 4 + length
    return attributes


if __name__ == "__main__":
    main()
