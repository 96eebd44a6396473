"""Counts what a card launches in a step, a minibatch and an iteration of each task: the nodes of its CUDA graphs.

With no GPU, a pretend card notes each operation, and `cuda_weights` says what that stands for. With --sim_device,
torch's profiler counts on a real one. A step includes the policy's part. A minibatch includes the optimiser's.
"""

import argparse
import collections
import contextlib
import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from types import FrameType
from unittest import mock

import torch

import vecrl
from benchmarks.cuda_weights import nodes_of
from benchmarks.pretend_cuda import pretend_cuda
from benchmarks.pretend_cuda.cards import Work
from vecrl.config.built_in import built_in_tasks
from vecrl.env.task import runtime_of
from vecrl.errors import quiet
from vecrl.sim.devices import resolve_device
from vecrl.training.training import Training

NUM_ENVS = 64
PACKAGE = Path(vecrl.__file__).parent

Nodes = collections.Counter[tuple[str, str]]  # by kind, and by origin or name
Count = Callable[[Callable[[], object]], Nodes]


def measure(
    task: str | type[vecrl.VecTask], device: torch.device, count: Count, num_envs: int = NUM_ENVS
) -> dict[str, Nodes]:
    """A step and a minibatch are what one more of them adds. They run as they would be captured."""
    with quiet():
        training = Training(vecrl.make(task, num_envs, device, overrides={"train.cuda_graphs": False}), device)
    learner, settings = training.learner, training.task.settings.train

    def shortened(work: Callable[[], object], steps: int = 1, more_minibatches: int = 0) -> Nodes:
        shorter = replace(settings, rollout_steps=steps, epochs=1, minibatches=settings.minibatches + more_minibatches)
        with mock.patch.object(learner, "settings", shorter):
            return count(work)

    runtime_of(training.task).runs_curriculum = False  # a change would count a trace as a step
    shortened(training.run_iteration, steps=2)  # fills the caches
    return {
        "step": _less(shortened(training.collect, steps=2), shortened(training.collect)),
        "minibatch": _less(shortened(training.update, more_minibatches=1), shortened(training.update)),
        "iteration": count(training.run_iteration),
    }


def _less(nodes: Nodes, others: Nodes) -> Nodes:
    """Unlike `-`, it keeps what is negative: at another size, a real card may give the same work to another kernel."""
    return Nodes({key: nodes[key] - others[key] for key in nodes | others if nodes[key] != others[key]})


@contextlib.contextmanager
def pretend_count(by_name: bool = False) -> Iterator[Count]:
    def count(work: Callable[[], object]) -> Nodes:
        nodes = Nodes()

        def note(done: Work) -> None:
            for kind in nodes_of(done):
                nodes[kind, done.name if by_name else _origin()] += 1

        with mock.patch.object(cards, "listener", note):
            work()
        return nodes

    with pretend_cuda() as cards:
        yield count


def _origin() -> str:
    """The innermost file of vecrl's or of a task's, other than the one through which all small kernels go."""
    frame: FrameType | None = sys._getframe()
    while frame:
        file = frame.f_code.co_filename
        if file.startswith((str(PACKAGE), str(PACKAGE.parent / "tasks"))) and not file.endswith("launch.py"):
            return Path(file).relative_to(PACKAGE.parent).as_posix().removeprefix("vecrl/")
        frame = frame.f_back
    return "elsewhere"


def profiled_count(work: Callable[[], object]) -> Nodes:
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        work()
        torch.cuda.synchronize()
    names = [event.name for event in profile.events() if event.device_type == torch.profiler.DeviceType.CUDA]
    if not names:
        raise SystemExit("torch.profiler saw no work on the card. It needs CUPTI, and the right to use it.")
    return Nodes((_kind_of(name), name.removeprefix("void ").replace("at::native::", "")[:100]) for name in names)


def _kind_of(name: str) -> str:
    if name.startswith(("Memcpy", "Memset")):
        return "copy" if name.startswith("Memcpy") else "memset"
    return "Warp" if name.endswith("_cuda_kernel_forward") else "torch"


def table(task: str, parts: dict[str, Nodes]) -> str:
    """The totals, then their split by kind, then their split by origin."""

    def split(axis: int) -> list[tuple[str, list[int]]]:
        sums: dict[str, list[int]] = collections.defaultdict(lambda: [0] * len(parts))
        for column, nodes in enumerate(parts.values()):
            for key, number in nodes.items():
                sums[key[axis]][column] += number
        return sorted(sums.items(), key=lambda row: -row[1][-1])

    rows = [("  all", [nodes.total() for nodes in parts.values()])]
    rows += [(f"  {kind}", numbers) for kind, numbers in split(0)]
    rows += [(f"    {origin}", numbers) for origin, numbers in split(1)]
    width = max(len(label) for label in (task, *dict(rows)))
    lines = [task.ljust(width) + "".join(f"{name:>11}" for name in parts)]
    lines += [label.ljust(width) + "".join(f"{number or '':>11}" for number in numbers) for label, numbers in rows]
    return "\n".join(line.rstrip() for line in lines)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", default=built_in_tasks(), help="(default: every built-in task)")
    parser.add_argument("--json", action="store_true", help="print only the totals")
    parser.add_argument("--by_name", action="store_true", help="split by operation, as a real card's count is")
    parser.add_argument("--sim_device", help="cuda:N, to count on that real card")
    parser.add_argument("--num_envs", type=int, default=NUM_ENVS, help="a real card picks some kernels by size")
    arguments = parser.parse_args(argv)
    torch.set_num_threads(1)
    real = contextlib.nullcontext(profiled_count)
    totals = {}
    with real if arguments.sim_device else pretend_count(arguments.by_name) as count:
        device = resolve_device(arguments.sim_device or "cuda:0")
        if device.type != "cuda":
            parser.error("--sim_device names a real card. Leave it out to count without one.")
        torch.cuda.set_device(device)
        for task in arguments.tasks:
            parts = measure(task, device, count, arguments.num_envs)
            totals[task] = {name: nodes.total() for name, nodes in parts.items()}
            if not arguments.json:
                print(table(task, parts), end="\n\n", flush=True)
    if arguments.json:
        print(json.dumps(totals, indent=2))


if __name__ == "__main__":
    main()
