"""Launches a small Warp kernel, with one thread for each environment, on torch's tensors and on torch's stream."""

from typing import Any

import torch
import warp as wp

from vecrl.compute.pool import shared_pool
from vecrl.compute.threads import kernel_threads
from vecrl.compute.tracing import tracer
from vecrl.compute.warp_runtime import record_launch, start_warp, warp_stream

ENVS_PER_THREAD = 2048  # on a CPU; with fewer, waking a thread costs more than it saves
CUDA_BLOCK_DIM = 64


def current_stream(device: torch.device) -> int:
    return torch.cuda.current_stream(device).cuda_stream if device.type == "cuda" else 0


class Launch:
    """The kernel's first argument is the environment, or the ray, of its thread 0. The others are bound for good."""

    def __init__(self, kernel: Any, num_envs: int, *arguments: Any, weight: float = 1) -> None:
        """`weight` is how many times the usual work each of the `num_envs` is."""
        start_warp()
        self._arguments = arguments  # so that their memory stays
        self._device = next(argument.device for argument in arguments if isinstance(argument, torch.Tensor))
        on_cpu = self._device.type == "cpu"
        self._threads = kernel_threads()
        shares = max(min(self._threads, int(num_envs * weight) // ENVS_PER_THREAD), 1) if on_cpu else 1
        inputs = [as_array(value) if isinstance(value, torch.Tensor) else value for value in arguments]
        bounds = [num_envs * share // shares for share in range(shares + 1)]
        what, device = f"the kernel {kernel.key}", str(self._device)
        self._shares = [
            record_launch(what, kernel, bounds[i + 1] - bounds[i], [bounds[i], *inputs], device, CUDA_BLOCK_DIM)
            for i in range(shares)
        ]

    def __call__(self) -> None:
        if tracing := tracer():
            tracing.launch(self, [argument for argument in self._arguments if isinstance(argument, torch.Tensor)])
        elif self._device.type == "cuda":
            self._shares[0].launch(warp_stream(str(self._device), current_stream(self._device)))
        elif len(self._shares) == 1:
            self._shares[0].launch()
        else:
            shared_pool(self._threads).run([share.launch for share in self._shares])


def as_array(tensor: torch.Tensor, dtype: Any = None) -> Any:
    assert tensor.ndim > 1 or tensor.is_contiguous(), "see `compiler.configure`"
    return wp.from_torch(tensor.detach(), dtype, requires_grad=False)
