"""Which device to use, and checks on device data that never make the host wait."""

import re

import torch

from vecrl.compute.reads import read_on_cpu
from vecrl.compute.tracing import tracer
from vecrl.errors import VecrlError
from vecrl.sim import machine
from vecrl.sim.diagnosis import diagnose


def resolve_device(requested: str | torch.device, *, for_physics: bool = True) -> torch.device:
    """Returns the device that was asked for, or raises. It is never swapped for another."""
    match = re.fullmatch(r"cpu|cuda(?::(\d+))?", str(requested).lower())
    if not match:
        raise VecrlError(f"'{requested}' is not a device. Use cpu, cuda, or cuda:N.")
    if match[0] == "cpu":
        return torch.device("cpu")
    index = int(match[1] or 0)
    if obstacle := diagnose(machine.find_facts(), index, for_physics):
        raise VecrlError(f"Cannot use {requested}: {obstacle.found}. {obstacle.remedy}")
    return torch.device("cuda", index)


def default_device() -> tuple[torch.device, str]:
    """Returns the first GPU if it is usable, else the CPU, and the reason."""
    facts = machine.find_facts()
    if obstacle := diagnose(facts):
        return torch.device("cpu"), obstacle.found + "; `vecrl doctor` has the remedy" * bool(facts.cards)
    return torch.device("cuda", 0), f"found {facts.cards[0].name}"


class DeviceChecks:
    """Conditions on tensors. A CPU raises at once. A GPU sends each verdict to the host, for a later call to find."""

    def __init__(self) -> None:
        # Per complaint: whether it has ever applied, on the device and as last copied to the host.
        self._verdicts: dict[tuple[type[VecrlError], str], tuple[torch.Tensor, torch.Tensor]] = {}

    def forbid(self, wrong: torch.Tensor, message: str, error: type[VecrlError] = VecrlError) -> None:
        if tracing := tracer():
            tracing.forbid(wrong, error(message))
            with tracing.paused():
                self.forbid(wrong, message, error)
            return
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
