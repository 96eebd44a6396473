"""Reads of tensors that make nobody wait, because the numbers are in the host's memory.

A step or an update may look at its data only through these, and only where `reads_are_free`. That lets a CPU skip
work, and lets `WaitFinder` tell such a look from one that would stall a GPU.
"""

import torch

FREE_DEVICES = {"cpu"}


def reads_are_free(device: torch.device) -> bool:
    return device.type in FREE_DEVICES


def read_on_cpu(flag: torch.Tensor) -> bool:
    return bool(flag)


def write_count(tensor: torch.Tensor) -> int:
    """How often it was written in place. Torch counts that on the host."""
    return tensor._version
