"""From starting `vecrl train` to the end of its first iteration, beside what importing torch and Warp takes."""

import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import partial

from vecrl.bench.commands import scratch_run, start, task_flags
from vecrl.bench.figures import Figure, Request, in_turn
from vecrl.errors import RunError

MARK = "iteration 1/"
TASKS = ("Cartpole", "Quadruped")
IMPORTS = "Importing torch and Warp"


def measure(request: Request) -> Iterator[Figure]:
    with scratch_run(request) as run, tempfile.TemporaryDirectory() as empty:
        commands = {IMPORTS: [sys.executable, "-c", f"import torch, warp; print({MARK!r}, flush=True)"]}
        for task in TASKS:
            commands[task] = run.train_command(task, "--max_iterations", "1", *task_flags(request, task))
        seconds = in_turn({name: partial(_until_mark, command) for name, command in commands.items()}, request.repeats)
        yield Figure(IMPORTS, "s", seconds[IMPORTS])
        for task in TASKS:
            beyond = [whole - imports for whole, imports in zip(seconds[task], seconds[IMPORTS], strict=True)]
            yield Figure(f"{task}, warm start beyond that", "s", beyond)
        cold = _until_mark(commands["Quadruped"], WARP_CACHE_PATH=empty, CUDA_CACHE_PATH=empty)
        yield Figure("Quadruped, whole cold start, with no compiled kernel", "s", [cold])


def _until_mark(command: Sequence[str], **variables: str) -> float:
    began = time.perf_counter()
    with start(*command, **variables) as process:
        lines = [(line, time.perf_counter() - began) for line in process.stdout]
    for line, seconds in lines:
        if line.startswith(MARK):
            return seconds
    raise RunError(f"{' '.join(command)} failed: {''.join(line for line, _ in lines)}")
