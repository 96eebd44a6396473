"""The learner for float32 on a CPU, as C++ that Warp's own Clang compiles.

Torch's calls would send every layer's outputs through memory several times, leave the loss to one thread, and cost
more than their work at these sizes. No result's bits depend on the number of threads.
"""

from vecrl.learn.cpu.acting import CpuActing
from vecrl.learn.cpu.columns import moments, normalize, peaks
from vecrl.learn.cpu.jobs import is_available
from vecrl.learn.cpu.objective import MOST_SHARDS, SHARD_ROWS, CpuObjective
from vecrl.learn.cpu.optimizer import CpuOptimizer

__all__ = [
    "MOST_SHARDS",
    "SHARD_ROWS",
    "CpuActing",
    "CpuObjective",
    "CpuOptimizer",
    "is_available",
    "moments",
    "normalize",
    "peaks",
]
