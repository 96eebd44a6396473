"""Gives Warp a device for each card, which is its CPU by another name, and checks what each launch is handed."""

import contextlib
import copy
import inspect
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
import warp as wp

from benchmarks.pretend_cuda.cards import Cards, Work, illegal_access
from vecrl.compute.warp_runtime import start_warp


@contextlib.contextmanager
def warp_on(cards: Cards) -> Iterator[None]:
    start_warp()
    cpu, real_from_torch, real_launch = wp.get_device("cpu"), wp.from_torch, wp.launch
    devices = {str(device): copy.copy(cpu) for device in cards.devices}
    for alias, device in devices.items():
        device.alias = alias

    def from_torch(tensor: torch.Tensor, *arguments: Any, **keywords: Any) -> Any:
        with cards.unchecked():
            array = real_from_torch(tensor, *arguments, **keywords)
        array.device = wp.get_device(str(cards.device_of(tensor)))
        return array

    def launch(*arguments: Any, **keywords: Any) -> Any:
        if not cards.is_checking:
            return real_launch(*arguments, **keywords)
        given = inspect.signature(real_launch).bind(*arguments, **keywords).arguments
        kernel, device = given["kernel"], torch.device(wp.get_device(given.get("device")).alias)
        values = [*given.get("inputs", ()), *given.get("outputs", ())]
        for parameter, value in zip(kernel.adj.args, values, strict=False):
            _check_reach(cards, value, device, f"'{parameter.label}' of {kernel.key}")
        command = real_launch(*arguments, **keywords)
        if device in cards.devices and given.get("record_cmd"):
            _report_launches(cards, command, device)
        elif device in cards.devices:
            cards.listener(Work("Warp", kernel.key))
        return command

    def stream(device: str, cuda_stream: int) -> Any:
        return SimpleNamespace(device=devices[str(device)], cuda_stream=cuda_stream)

    with (
        mock.patch.dict(cpu.runtime.device_map, devices),
        mock.patch.multiple(wp, from_torch=from_torch, launch=launch, Stream=stream),
    ):
        yield


def _check_reach(cards: Cards, value: Any, device: torch.device, what: str) -> None:
    if isinstance(value, wp.array) and value.size:
        if value.deleter is None and not hasattr(value, "_tensor"):  # over an address, whatever device it was told
            cards.check_address(value.ptr, device, what)
        elif (found := torch.device(value.device.alias)) != device:
            raise illegal_access(what, found, device)
    for name in getattr(getattr(value, "_cls", None), "vars", ()):  # of a struct
        _check_reach(cards, getattr(value, name), device, f"'{name}' in {what}")


def _report_launches(cards: Cards, command: Any, device: torch.device) -> None:
    real_launch, name = command.launch, command.kernel.key

    def launch(stream: Any = None) -> None:
        if stream is None:
            cards.refuse_in_capture(f"{name}, on Warp's own stream")
        elif stream.device.alias != str(device):
            raise RuntimeError(f"{name} is for {device}, and was launched on a stream of {stream.device.alias}")
        cards.listener(Work("Warp", name))
        real_launch()

    command.launch = launch
