"""Times what a task compiles on its first use of a GPU: from an empty cache to cubins. It needs no GPU."""

import argparse
import concurrent.futures
import time
from unittest import mock

import torch
import warp as wp

import vecrl
from benchmarks.cuda_compile import compiled
from vecrl.config.built_in import built_in_tasks
from vecrl.errors import quiet
from vecrl.physics import compiler

TASKS = ("Cartpole", "Quadruped", "QuadrupedRough")
SMALL_TERRAIN = {"task.terrain": {"boxes": 1}}  # the kernels are the same for any


def seconds_of(task_name: str, arch: int) -> tuple[float, float]:
    """Of one core, for the physics and for the other kernels. A step on the CPU shows which those are."""
    with quiet(), mock.patch.object(wp, "launch", wraps=wp.launch) as launch:
        task = vecrl.make(task_name, 1, "cpu", overrides=SMALL_TERRAIN if task_name == "QuadrupedRough" else {})
        task.step(torch.zeros_like(task.actions))
    used = {call.args[0].module.name: call.args[0].module for call in launch.call_args_list}
    variant = compiler.Variant.tight(task.sim.core.model)
    start = time.process_time()
    compiled(compiler.step_kernel(compiler.CUDA_WIDTH, variant).module, arch, "cubin")
    physics = time.process_time()
    for name, module in used.items():
        if name.startswith("vecrl_heights"):
            compiled(compiler.heights_kernel(compiler.CUDA_WIDTH).module, arch, "cubin")
        elif not name.startswith("vecrl_step"):
            compiled(module, arch, "cubin")
    return physics - start, time.process_time() - physics


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=built_in_tasks(), default=TASKS)
    parser.add_argument("--arch", type=int, default=90)
    arguments = parser.parse_args(argv)
    with concurrent.futures.ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh_processes:
        for task in arguments.tasks:
            physics, others = fresh_processes.submit(seconds_of, task, arguments.arch).result()
            print(f"{task}, sm_{arguments.arch}: {physics + others:.1f} s, of which physics {physics:.1f}", flush=True)


if __name__ == "__main__":
    main()
