"""From starting `vecrl train` to the end of its first iteration, beside what importing torch and Warp takes."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

from vecrl.bench.commands import VECRL, environment
from vecrl.bench.figures import Figure, Request, in_turn
from vecrl.errors import RunError

MARK = "iteration 1/"
IMPORTS = "Importing torch and Warp"


def measure(request: Request) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as logdir:
        shared = [*VECRL, "train", "--logdir", logdir, "--max_iterations", "1", "--sim_device", str(request.device)]
        shared += ["--num_threads", str(request.threads)]
        shared += ["--num_envs", str(request.num_envs[0])] if request.num_envs else []
        robot = ["--robot", str(request.robot)] if request.robot else []
        tasks = {"Cartpole": [*shared, "--task", "Cartpole"], "Quadruped": [*shared, "--task", "Quadruped", *robot]}
        commands = {IMPORTS: [sys.executable, "-c", f"import torch, warp; print({MARK!r}, flush=True)"], **tasks}
        seconds = in_turn({name: _timer(command) for name, command in commands.items()}, request.repeats)
        yield Figure(IMPORTS, "s", seconds[IMPORTS])
        for task in tasks:
            beyond = [whole - imports for whole, imports in zip(seconds[task], seconds[IMPORTS], strict=True)]
            yield Figure(f"{task}, warm start beyond that", "s", beyond)
        with tempfile.TemporaryDirectory() as empty:
            cold = _timer(tasks["Quadruped"], {"WARP_CACHE_PATH": empty, "CUDA_CACHE_PATH": empty})
            yield Figure("Quadruped, whole cold start, with no compiled kernel", "s", [cold()])


def _timer(command: Sequence[str], variables: Mapping[str, str] | None = None) -> Callable[[], float]:
    def seconds_until_mark() -> float:
        start, seconds, lines = time.perf_counter(), None, []
        env = {**environment(), **(variables or {})}
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", env=env
        ) as process:
            for line in process.stdout or ():
                lines.append(line)
                if line.startswith(MARK):
                    seconds = time.perf_counter() - start
        if seconds is None:
            raise RunError(f"{' '.join(command)} failed: {''.join(lines)}")
        return seconds

    return seconds_until_mark
