"""Long checks that a run survives: kills, violent actions, flat memory, and what the guards cost."""

import argparse
import random
import statistics
import tempfile
import time
from pathlib import Path

import psutil
import torch

import vecrl
from vecrl.bench.commands import Run, start
from vecrl.env.task import runtime_of
from vecrl.training.training import Training

CPU = torch.device("cpu")
SMALL = ("--num_envs", "64", "--num_threads", "1")
OFTEN_SAVING = ("train.save_interval=1", "train.rollout_steps=2", "train.epochs=1", "train.minibatches=1")


def kills(count: int = 50) -> bool:
    """Kills a run that saves every iteration, resumes it, and so on. The end must equal a run that never stopped."""
    moments, resumed, mid_write = random.Random(0), 0, 0
    with tempfile.TemporaryDirectory() as folder:
        killed, whole = (Run(Path(folder, name), "cpu", SMALL + OFTEN_SAVING) for name in ("killed", "whole"))
        killed.train("Cartpole", 0, "--max_iterations", "1")
        for _ in range(count):
            with start(*killed.train_command("Cartpole", "--resume", "--max_iterations", "1000000")) as process:
                resumed += any(line.startswith("iteration") for line in process.stdout)
                time.sleep(moments.uniform(0, 0.2))
                process.kill()
            mid_write += any(killed.logdir.rglob("*.partial"))
        last = str(max(int(path.stem.split("_")[1]) for path in killed.logdir.rglob("*.safetensors")) + 2)
        killed.train("Cartpole", 0, "--max_iterations", last, "--resume")
        whole.train("Cartpole", 0, "--max_iterations", last)
        losses = [[(line["iteration"], line["value_loss"]) for line in run.log()] for run in (killed, whole)]
    same = losses[0] == losses[1]
    print(f"{resumed} of {count} killed runs resumed; {mid_write} kills came during a write. ", end="")
    print(f"The {last} iterations {'equal' if same else 'DIFFER FROM'} those of a run that never stopped.")
    return resumed == count and same


def violence(name: str, steps: int = 10_000_000) -> bool:
    """Every action is the largest allowed, with a random sign."""
    task = vecrl.make(name, 2000, CPU, overrides={"task.curriculum": False} if name == "QuadrupedRough" else {})
    signs, faults = torch.Generator().manual_seed(0), 0
    for _ in range(steps // task.num_envs):
        actions = 1e6 * (2 * torch.randint(2, task.actions.shape, generator=signs) - 1)
        faults += int(task.step(actions)[4]["faults"].sum())
    print(f"{name}: {faults} blow-ups in {steps:,} steps.")
    return faults < steps / 1e6


def memory(iterations: int = 1000) -> bool:
    training, sizes = Training(vecrl.make("Quadruped", 64, CPU), CPU), []
    for _ in range(iterations):
        training.run_iteration()
        sizes.append(psutil.Process().memory_info().rss / 2**20)
    early, late = max(sizes[: iterations // 10]), max(sizes)
    print(f"Memory peaks at {early:.1f} MiB in the first tenth of {iterations} iterations, and {late:.1f} in all.")
    return late < 1.01 * early


def guards(pairs: int = 60) -> bool:
    """Times iterations of two trainings in turn, one of which has no checks for faults."""
    passed = True
    for name in ("Quadruped", "Cartpole"):
        both, ratios = [Training(vecrl.make(name, device=CPU), CPU) for _ in range(2)], []
        faults = runtime_of(both[1].task).faults
        for check in ("before_physics", "after_physics", "screen_rewards", "note_observations"):
            setattr(faults, check, lambda *_: None)
        for pair in range(pairs):
            speeds = {each is both[1]: each.run_iteration()["steps_per_second"] for each in both[:: pair % 2 * 2 - 1]}
            ratios.append(speeds[True] / speeds[False])
        low, median, high = (ratio - 1 for ratio in statistics.quantiles(ratios, n=4))
        print(f"{name}: the checks cost {median:.1%} (quartiles {low:.1%} to {high:.1%}).")
        passed &= median < 0.03
    return passed


CHECKS = {
    "kills": kills,
    "flat": lambda: violence("Quadruped"),
    "rough": lambda: violence("QuadrupedRough"),
    "memory": memory,
    "guards": guards,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checks", nargs="+", choices=CHECKS, default=list(CHECKS))
    raise SystemExit(not all([CHECKS[name]() for name in parser.parse_args().checks]))  # noqa: C419 (run them all)
