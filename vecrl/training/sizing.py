"""How many environments a new training gets."""

import contextlib
import gc
from collections.abc import Callable, Sequence

import torch

from vecrl.config.settings import EnvSettings
from vecrl.env.task import VecTask
from vecrl.errors import TooManyEnvsError
from vecrl.learn.collectives import Peers

ENVS_PER_MULTIPROCESSOR = 128  # a warp for each of its four schedulers


def sizes_to_try(env: EnvSettings, sim_device: torch.device, rl_device: torch.device) -> list[int]:
    """The number that fills the card, and then its halves down to `num_envs`, in case memory is short."""
    sizes = [env.num_envs]
    if env.max_gpu_envs and sim_device.type == rl_device.type == "cuda":
        room = ENVS_PER_MULTIPROCESSOR * torch.cuda.get_device_properties(sim_device).multi_processor_count
        while 2 * sizes[0] <= min(room, env.max_gpu_envs):
            sizes.insert(0, 2 * sizes[0])
    return sizes


def first_that_fits(sizes: Sequence[int], build: Callable[[int], VecTask], peers: Peers) -> VecTask:
    """On every rank."""
    for size in sizes[:-1]:
        task = None
        with contextlib.suppress(TooManyEnvsError):
            task = build(size)
        if not peers.any(task is None):
            assert task
            return task
        del task
        gc.collect()  # a task refers to itself, and would hold the memory that the next needs
    return build(sizes[-1])
