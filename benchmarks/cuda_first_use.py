"""Times what a task compiles on its first use of a GPU: from an empty cache to cubins. It needs no GPU."""

import argparse
import concurrent.futures
import tempfile
import time
from typing import Any
from unittest import mock

import torch
import warp as wp

import vecrl
from vecrl.config.built_in import built_in_tasks
from vecrl.errors import quiet
from vecrl.physics import compiler

SMALL_TERRAIN = {"task.terrain": {"boxes": 1}}  # the kernels are the same for any


def seconds_of(task_name: str, arch: int) -> tuple[float, float]:
    """Of one core, for the physics and for the other kernels. A step on the CPU shows which those are."""
    with quiet(), mock.patch.object(wp, "launch", wraps=wp.launch) as launch:
        task = vecrl.make(task_name, 1, "cpu", overrides=SMALL_TERRAIN if task_name == "QuadrupedRough" else {})
        task.step(torch.zeros_like(task.actions))
    used = {call.args[0].module.name: call.args[0].module for call in launch.call_args_list}
    start = time.process_time()
    _compile(compiler.step_kernel(compiler.CUDA_WIDTH, compiler.Variant.tight(task.sim.core.model)).module, arch)
    physics = time.process_time()
    for name, module in used.items():
        if name.startswith("vecrl_heights"):
            _compile(compiler.heights_kernel(compiler.CUDA_WIDTH).module, arch)
        elif not name.startswith("vecrl_step"):
            _compile(module, arch)
    return physics - start, time.process_time() - physics


def _compile(module: Any, arch: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        wp.compile_aot_module(module, arch=arch, module_dir=folder, use_ptx=False)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--tasks", nargs="+", choices=built_in_tasks(), default=["Cartpole", "Quadruped", "QuadrupedRough"]
    )
    parser.add_argument("--arch", type=int, default=90)
    arguments = parser.parse_args(argv)
    with concurrent.futures.ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh_processes:
        for task in arguments.tasks:
            physics, others = fresh_processes.submit(seconds_of, task, arguments.arch).result()
            print(
                f"{task}, sm_{arguments.arch}: {physics + others:.1f} s, of which the physics {physics:.1f}", flush=True
            )


if __name__ == "__main__":
    main()
