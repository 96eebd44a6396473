"""Whether a number of environments fits a device's memory, asked before any of it is taken."""

import contextlib
from pathlib import Path

import psutil
import torch

from vecrl.errors import TooManyEnvsError, VecrlError

CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
HEADROOM = 0.8  # the share of free memory that a suggested number of environments takes

_local_memory: dict[torch.device, int] = {}  # what each card's driver has reserved; it never gives that back


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + unused
    free = psutil.virtual_memory().available
    for limit in CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            free = min(free, int(Path(limit).read_bytes()) - psutil.Process().memory_info().rss)
    return free


def check_memory(device: torch.device, num_envs: int, bytes_each: float, already_held: float = 0) -> None:
    """An operating system promises memory that it lacks, and later kills the process without a word."""
    free = free_bytes(device) + already_held
    if num_envs * bytes_each > free:
        fitting = int(HEADROOM * free / bytes_each)
        remedy = f"{fitting} would fit: pass --num_envs {fitting}." if fitting else "Not even one fits."
        reserved = _local_memory.get(device, 0) / 2**30
        beside = f" beside the {reserved:.1f} GiB that the driver reserves as local memory" if reserved else ""
        raise TooManyEnvsError(
            f"{num_envs:,} environments need about {num_envs * bytes_each / 2**30:,.1f} GiB on {device}, "
            f"and {free / 2**30:,.1f} GiB is free{beside}. {remedy}"
        )


def check_local_memory(device: torch.device, bytes_each: int) -> None:
    """Call before a kernel's first launch, when the driver reserves this much for every thread that a card can hold."""
    card = torch.cuda.get_device_properties(device)
    needed = bytes_each * card.multi_processor_count * card.max_threads_per_multi_processor
    held = _local_memory.get(device, 0)
    if needed <= held:
        return
    torch.cuda.empty_cache()  # the driver cannot use what torch keeps
    if needed > (free := free_bytes(device) + held):
        raise VecrlError(
            f"For this scene the driver reserves about {needed / 2**30:.1f} GiB on {device} as local memory, "
            f"however few the environments, and {free / 2**30:.1f} GiB is free. End other programs that use the card, "
            "take bodies out of the scene, or pass --sim_device cpu."
        )
    _local_memory[device] = needed
