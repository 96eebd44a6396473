"""Does everything that needs a GPU within a time limit, and writes a report of it.

The checks run side by side, which also compiles the kernels side by side. Then the timings run one at a time.
It needs no MuJoCo, no other robot files and no CPU kernel: a step that would is left out.
"""

import argparse
import concurrent.futures
import contextlib
import importlib.util
import json
import math
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch
import warp as wp

import vecrl
from benchmarks import ROOT
from vecrl.bench.commands import VECRL, Run, environment
from vecrl.compute.pool import usable_cores
from vecrl.config.built_in import built_in_tasks
from vecrl.sim.devices import resolve_device

MINUTES = 8.0
CHECKS_END, TIMINGS_END = 0.52, 0.97  # as shares of the time limit
PASSED, FAILED, LEFT_OUT = "passed", "FAILED", "left out"
TASKS = ("Cartpole", "Quadruped")
ON_MJCF = ("Ant", "Hover", "Humanoid")
SHOWN_LINES = 40
PYTEST = (sys.executable, "-m", "pytest", "-q", "-m", "gpu", "-p", "no:cacheprovider")
GRAPH_TESTS = "tests/training/test_graphs.py"
# Any other file with tests for a GPU is a step too, named by its path.
TEST_NAMES = {
    "tests/benchmarks/test_cuda_nodes.py": "Counts of launches",
    "tests/deploy/test_export.py": "Export",
    "tests/env/test_waits.py": "Lines that wait",
    "tests/learn/test_homes.py": "Recurrent modules",
    "tests/physics/test_same_bits.py": "The same bits, as a test",
    "tests/rays/test_sensor.py": "Rays against MuJoCo",
    "tests/training/test_graphs_on_ranks.py": "Two ranks over NCCL",
    "tests/view/test_frames.py": "The viewer",
    "tests/view/test_video.py": "Pictures",
}
OPTIONAL = "hypothesis|matplotlib|msgspec|mujoco|onnx|onnxruntime|trimesh|viser|websockets|zstandard"


@dataclass(frozen=True)
class Step:
    name: str
    command: Sequence[str]
    lacking: str = ""  # why it cannot run here


@dataclass(frozen=True)
class Outcome:
    step: Step
    verdict: str
    seconds: float
    output: str


def files_with_gpu_tests() -> list[str]:
    """By their text, since pytest could not collect the others where packages are missing."""
    files = sorted(ROOT.glob("tests/**/test_*.py"))
    marked = (file for file in files if re.search(r"\bneeds_gpu\b|\bmark\.gpu\b", file.read_text(encoding="utf-8")))
    return [file.relative_to(ROOT).as_posix() for file in marked]


def checks(device: str, scratch: Path) -> list[Step]:
    no_gpu = "it needs a GPU" * (device == "cpu")
    no_pytest = no_gpu or "pytest is not installed" * (not importlib.util.find_spec("pytest"))
    no_mujoco = "MuJoCo is not installed" * (not importlib.util.find_spec("mujoco"))
    no_cpu = "this Warp has no CPU compiler" * (not wp.is_cpu_available())
    tests = [*PYTEST, GRAPH_TESTS]
    each_task = "test_every_built_in_task_and_its_update_replay_with_the_same_bits"
    sanitizer = shutil.which("compute-sanitizer")
    train = Run(scratch, device).train_command("Quadruped", "--num_envs", "67", "--max_iterations", "5")
    return [
        Step("The CPU's recorded bits", [sys.executable, "-m", "benchmarks.reference", "--compare", device]),
        Step("CUDA tests", [*tests, "-k", f"not {each_task} and not another_device"], no_pytest),
        *(
            Step(TEST_NAMES.get(file, file), [*PYTEST, file], no_pytest)
            for file in files_with_gpu_tests()
            if file != GRAPH_TESTS
        ),
        Step("Physics and learner on different devices", [*tests, "-k", "another_device"], no_pytest or no_cpu),
        *(
            Step(
                f"{task} in graphs",
                [*PYTEST, f"{GRAPH_TESTS}::{each_task}[cuda-{task}]"],
                no_pytest or no_mujoco * (task in ON_MJCF),
            )
            for task in built_in_tasks()
        ),
        Step(
            "compute-sanitizer",
            [str(sanitizer), "--error-exitcode", "1", *train],
            no_gpu or "compute-sanitizer is not installed; it comes with the CUDA toolkit" * (not sanitizer),
        ),
    ]


def timings(device: str, sizes: Sequence[int], tasks: Sequence[str], folder: Path, robot: Path | None) -> list[Step]:
    bench = [*VECRL, "bench", "--sim_device", device, "--repeats", "3"]
    train = [sys.executable, "-m", "benchmarks.results", "--sim_device", device]
    model = ["--robot", str(robot.resolve())] if robot else []
    return [
        *(Step(f"{task} learns", [*train, *model, "--rows", task.lower()]) for task in tasks),
        Step("Scaling", [*bench, "scaling", *model, "--output", str(folder), "--num_envs", *map(str, sizes)]),
        Step("The learner", [*bench, "learner", "sac", "--num_envs", str(sizes[0])]),
    ]


def run(step: Step, deadline: float) -> Outcome:
    start = time.monotonic()
    if step.lacking or start >= deadline:
        return Outcome(step, LEFT_OUT if step.lacking else FAILED, 0, step.lacking or "There was no time left.")
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        process = subprocess.Popen(step.command, stdout=output, stderr=output, cwd=ROOT, env=environment())
        try:
            verdict, remark = FAILED if process.wait(deadline - start) else PASSED, ""
        except subprocess.TimeoutExpired:
            verdict, remark = FAILED, "\nIt ran out of time. Kernels stay compiled, so a second try is faster."
        finally:
            _end(process)
        output.seek(0)
        text = output.read().rstrip() + remark
    if "pytest" in step.command and _ran_no_test(process.returncode, text):
        verdict = LEFT_OUT
    outcome = Outcome(step, verdict, time.monotonic() - start, text)
    print(f"{step.name}: {verdict} in {outcome.seconds:.0f} s", flush=True)
    return outcome


def _ran_no_test(status: int, output: str) -> bool:
    """All were skipped, or their file needs a package that this machine may lack."""
    if status == 0:
        return not re.search(r"\d+ passed", output)
    return status == 2 and bool(re.search(f"ModuleNotFoundError: No module named '({OPTIONAL})'", output))


def _end(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        for child in psutil.Process(process.pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                child.kill()
        process.kill()
        process.wait()


def write_report(folder: Path, title: str, outcomes: Sequence[Outcome]) -> None:
    lines = [f"# {title}", "", "| Step | Result | Seconds |", "|---|---|---|"]
    lines += [f"| {each.step.name} | {each.verdict} | {each.seconds:.0f} |" for each in outcomes]
    for each in outcomes:
        lines += ["", f"## {each.step.name}", "", "```", *each.output.splitlines()[-SHOWN_LINES:], "```"]
    (folder / "report.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
    whole = [{**vars(each), "step": each.step.name, "command": each.step.command} for each in outcomes]
    (folder / "report.json").write_text(json.dumps({"setting": title, "steps": whole}, indent=1), encoding="utf-8")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sim_device", default="cuda:0", help="cpu rehearses the check where there is no GPU")
    parser.add_argument("--num_envs", type=int, nargs="+", default=[4096, 16384, 65536], help="for the timing")
    parser.add_argument("--tasks", nargs="*", choices=TASKS, default=TASKS, help="to train")
    parser.add_argument("--robot", type=Path, help="a quadruped to train and time, in place of the built-in one")
    parser.add_argument("--output", type=Path, default=Path("gpu_report"), help="the report's folder")
    parser.add_argument("--minutes", type=float, default=MINUTES, help="the time limit; slow cores need more")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="the steps whose names hold one of these")
    return parser


def chosen(steps: Sequence[Step], names: Sequence[str] | None) -> list[Step]:
    return [step for step in steps if not names or any(name.lower() in step.name.lower() for name in names)]


def main(argv: list[str] | None = None) -> int:
    parser = make_parser()
    arguments = parser.parse_args(argv)
    if not 0 < arguments.minutes < math.inf:
        parser.error("--minutes must be a number above 0.")
    start, folder = time.monotonic(), arguments.output.resolve()
    try:
        device = str(resolve_device(arguments.sim_device))
    except vecrl.VecrlError as error:
        print(f"VecrlError: {error}", file=sys.stderr)
        return error.exit_status
    name = "CPU" if device == "cpu" else torch.cuda.get_device_name(device)
    print(title := f"{name}, torch {torch.__version__}, Warp {wp.__version__}", flush=True)

    with tempfile.TemporaryDirectory() as scratch, concurrent.futures.ThreadPoolExecutor(usable_cores()) as pool:
        phases = (
            checks(device, Path(scratch)),
            timings(device, arguments.num_envs, arguments.tasks, folder, arguments.robot),
        )
        steps = [*phases[0], *phases[1]]
        if unknown := [name for name in arguments.only or () if not chosen(steps, [name])]:
            parser.error(f"No step is named '{unknown[0]}'. There are: {'; '.join(step.name for step in steps)}.")
        together, in_turn = (chosen(phase, arguments.only) for phase in phases)
        folder.mkdir(parents=True, exist_ok=True)
        end = start + 60 * arguments.minutes * TIMINGS_END
        checks_end = start + 60 * arguments.minutes * CHECKS_END if in_turn else end
        outcomes = list(pool.map(lambda step: run(step, checks_end), together))
    for step in in_turn:
        write_report(folder, title, outcomes)  # so far, in case the machine is taken away
        outcomes.append(run(step, end))
    write_report(folder, title, outcomes)
    print(f"\n{(folder / 'report.md').read_text(encoding='utf-8')}\nSaved in {folder}")
    passed = all(outcome.verdict != FAILED for outcome in outcomes)
    print("No check failed." if passed else "Some checks FAILED.")
    return 0 if passed else 1


if __name__ == "__main__":
    raise SystemExit(main())
