"""Which device to use, and checks on device data that never make the host wait."""

import re

import torch
import warp as wp

from vecrl.errors import VecrlError
from vecrl.physics.compiler import start_warp


def resolve_device(requested: str | torch.device, *, for_physics: bool = True) -> torch.device:
    """Returns the device that was asked for, or raises. It is never swapped for another."""
    match = re.fullmatch(r"cpu|cuda(?::(\d+))?", str(requested).lower())
    if not match:
        raise VecrlError(f"'{requested}' is not a device. Use cpu, cuda, or cuda:N.")
    if match[0] == "cpu":
        return torch.device("cpu")
    index = int(match[1] or 0)
    if obstacle := _cuda_obstacle(index, for_physics):
        found, remedy = obstacle
        raise VecrlError(f"Cannot use {requested}: {found}. {remedy}, or use the CPU (--sim_device cpu).")
    return torch.device("cuda", index)


def default_device() -> tuple[torch.device, str]:
    """Returns the first GPU if it is usable, else the CPU, and the reason."""
    if obstacle := _cuda_obstacle(0, for_physics=True):
        return torch.device("cpu"), obstacle[0]
    return torch.device("cuda", 0), f"found {torch.cuda.get_device_name(0)}"


def _cuda_obstacle(index: int, for_physics: bool) -> tuple[str, str] | None:
    if torch.version.cuda is None:
        return f"torch {torch.__version__} is built without CUDA", "Install a CUDA build of torch"
    if not torch.cuda.is_available():
        return "torch finds no GPU with a driver that it supports", "Check the driver with nvidia-smi"
    if index >= torch.cuda.device_count():
        return f"there are {torch.cuda.device_count()} GPUs", f"Choose cuda:0 to cuda:{torch.cuda.device_count() - 1}"
    if for_physics:
        start_warp()
        if index >= wp.get_cuda_device_count():
            return f"Warp {wp.__version__} cannot use this driver", "Below driver 580, pip install warp-lang==1.17.0"
    return None


class DeviceChecks:
    """Conditions on tensors. A CPU raises at once. A GPU sends each verdict to the host, for a later call to find."""

    def __init__(self) -> None:
        # Per complaint: whether it has ever applied, on the device and as last copied to the host.
        self._verdicts: dict[tuple[type[VecrlError], str], tuple[torch.Tensor, torch.Tensor]] = {}

    def forbid(self, wrong: torch.Tensor, message: str, error: type[VecrlError] = VecrlError) -> None:
        if wrong.is_cpu:
            if read_on_cpu(wrong.any()):
                raise error(message)
            return
        if (error, message) not in self._verdicts:
            with torch.inference_mode(False):
                on_host = torch.zeros((), dtype=torch.bool, device="cpu", pin_memory=wrong.is_cuda)
                self._verdicts[error, message] = wrong.new_zeros(()), on_host
        failed, on_host = self._verdicts[error, message]
        on_host.copy_(failed.logical_or_(wrong.any()), non_blocking=True)

    def raise_failures(self, wait: bool) -> None:
        for (error, message), (failed, on_host) in self._verdicts.items():
            if bool(failed) if wait else read_on_cpu(on_host):
                on_host.copy_(failed.zero_())
                raise error(message)


def read_on_cpu(flag: torch.Tensor) -> bool:
    """For a flag in the host's memory, where reading is no synchronisation. `StepWatcher` lets this one through."""
    return bool(flag)
