"""Times what a task compiles on its first use of a GPU: from an empty cache to cubins. It needs no GPU."""

import argparse
import concurrent.futures
import time

import vecrl
from benchmarks.cuda_compile import compiled, task_kernel
from vecrl.config.built_in import built_in_tasks
from vecrl.errors import quiet
from vecrl.physics import compiler

TASKS = ("Cartpole", "Quadruped", "QuadrupedRough")
SMALL_TERRAIN = {"task.terrain": {"boxes": 1}}  # the kernels are the same for any


def seconds_of(task_name: str, arch: int) -> tuple[float, float]:
    """Of one core, for the physics and for the other kernels."""
    overrides = SMALL_TERRAIN if task_name == "QuadrupedRough" else {}
    with quiet():
        task = vecrl.make(task_name, 1, "cpu", overrides=overrides)
    others = [task_kernel(task_name, overrides)]
    others += [compiler.heights_kernel(compiler.CUDA_WIDTH)] if task.sim.core.model.terrain else []
    variant = compiler.Variant.tight(task.sim.core.model)
    start = time.process_time()
    compiled(compiler.step_kernel(compiler.CUDA_WIDTH, variant).module, arch, "cubin")
    physics = time.process_time()
    for kernel in others:
        compiled(kernel.module, arch, "cubin")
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
