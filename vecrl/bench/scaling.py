"""Quadruped from few environments to many: physics alone, the task's step, whole training, and memory."""

import gc
import logging
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import psutil
import torch

import vecrl
from vecrl.bench import standing
from vecrl.bench.figures import Figure, Request, in_turn, per_second
from vecrl.compute.process import give_back_memory
from vecrl.errors import TooManyEnvsError, quiet
from vecrl.training.graphs import WARM_UPS
from vecrl.training.memory_estimate import check_training_memory
from vecrl.training.training import Training

logger = logging.getLogger(__name__)

Made = TypeVar("Made")

SIZES = (64, 256, 1024, 4096, 16384, 65536)
SAMPLES = {"cpu": 2**16, "cuda": 2**22}  # environment steps in one timing, about
MOST_STEPS, LEAST_STEPS = 48, 4
FLAT_FROM = 1024
ACTION_NOISE = 0.4  # which moves the joints as the physics workload does
KINDS = {"Physics": "physics steps/s", "Environment step": "steps/s", "Training": "steps/s"}


def measure(request: Request) -> Iterator[Figure]:
    """All sizes are timed in turn, so they are all in memory at once."""
    _warm_training(request, 1)  # so that no kernel and no library counts as an environment's memory
    with quiet(logging.INFO):
        yield from _measure(request)


def _measure(request: Request) -> Iterator[Figure]:
    timers: dict[tuple[str, int], Callable[[], float]] = {}
    for size in sorted(set(request.num_envs or SIZES)):
        steps = min(max(SAMPLES[request.device.type] // size, LEAST_STEPS), MOST_STEPS)
        try:
            sim, simulator_bytes = _with_memory(partial(_stepped_sim, request, size), request.device)
            training, training_bytes = _with_memory(partial(_warm_training, request, size), request.device)
        except TooManyEnvsError as error:
            logger.warning("Larger sizes are left out. %s", error)
            break
        if size >= FLAT_FROM:  # below that, whole pages and pools hide it
            yield Figure("Memory of the simulator", "kB per environment", [simulator_bytes / size / 1e3], size)
            yield Figure("Memory of training", "kB per environment", [training_bytes / size / 1e3], size)
        timers["Physics", size] = standing.timer_of(sim, steps)
        _environment_speed(training, standing.SETTLING_STEPS)
        timers["Environment step", size] = partial(_environment_speed, training, steps)
        timers["Training", size] = partial(_training_speed, training, steps)

    speeds = in_turn(timers, request.repeats)
    for kind, unit in KINDS.items():
        figures = [Figure(kind, unit, samples, size) for (name, size), samples in speeds.items() if name == kind]
        yield from figures
        large = [figure.median for figure in figures if figure.num_envs and figure.num_envs >= FLAT_FROM]
        if len(large) > 1:
            yield Figure(f"{kind}, fastest over slowest size from {FLAT_FROM:,} on", "times", [max(large) / min(large)])


def _stepped_sim(request: Request, size: int) -> vecrl.Sim:
    sim = standing.standing_sim(request.robot or standing.BUILT_IN_ROBOT, size, request.device, request.threads)
    sim.step()
    return sim


def _warm_training(request: Request, size: int) -> Training:
    overrides = {"task.robot": request.robot}
    task = vecrl.make("Quadruped", size, request.device, overrides=overrides, num_threads=request.threads)
    check_training_memory(task, size, request.device)
    training = Training(task, request.device)
    for _ in range(WARM_UPS + 2 if training.collect.may_replay else 1):
        training.run_iteration()
    return training


def _with_memory(make: Callable[[], Made], device: torch.device) -> tuple[Made, int]:
    def used() -> int:
        gc.collect()
        if device.type == "cpu":
            give_back_memory()
            return psutil.Process().memory_info().rss
        torch.cuda.empty_cache()
        return -torch.cuda.mem_get_info(device)[0]

    before = used()
    made = make()
    return made, used() - before


def _environment_speed(training: Training, steps: int) -> float:
    """As training takes it: compiled, and with its resets and statistics, but with no graph."""
    task = training.task
    actions = ACTION_NOISE * torch.randn(steps, *task.actions.shape, device=task.device)

    def run() -> None:
        for step in actions:
            training.env.step(step)

    return per_second(steps * task.num_envs, run, task.device)


def _training_speed(training: Training, steps: int) -> float:
    task, length = training.task, training.task.settings.train.rollout_steps
    training.refresh_observations()  # the task has been stepped meanwhile
    iterations = range(max(steps // length, 1))
    samples = len(iterations) * length * task.num_envs
    return per_second(samples, lambda: [training.run_iteration() for _ in iterations], task.device)
