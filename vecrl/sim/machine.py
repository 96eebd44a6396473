"""Finds out what this machine has: its GPUs, and the builds of torch and Warp."""

import contextlib
import ctypes
import functools
import os
import re
import subprocess
import sys
import warnings

import torch
import warp as wp

from vecrl.compute.warp_runtime import start_warp
from vecrl.sim.diagnosis import CUDA_12_DRIVER, CUDA_13_DRIVER, Card, Facts

CAPABILITY_ATTRIBUTES = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR


@functools.cache
def find_facts() -> Facts:
    driver, cards, driver_error = _ask_the_driver()
    start_warp()
    warp_cuda = wp.get_cuda_toolkit_version()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the diagnosis says it better
        torch_cards = torch.cuda.device_count() if torch.cuda.is_available() else 0
        names = torch.cuda.get_arch_list()
    architectures = tuple(divmod(int(found[1]), 10) for name in names if (found := re.match(r"sm_(\d+)", name)))
    return Facts(
        driver=driver,
        cards=cards,
        torch=str(torch.__version__),
        torch_cuda=int(torch.version.cuda.split(".")[0]) if torch.version.cuda else None,
        torch_architectures=architectures,
        warp=wp.__version__,
        warp_cuda=warp_cuda[0] if warp_cuda else None,
        torch_cards=torch_cards,
        warp_cards=wp.get_cuda_device_count(),
        driver_error=driver_error,
        visible_devices=os.environ.get("CUDA_VISIBLE_DEVICES"),
        platform=sys.platform,
    )


def _ask_the_driver() -> tuple[str | None, tuple[Card, ...], int]:
    """Directly, since torch and Warp see no card at all when their builds do not fit it."""
    try:
        cuda = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None, (), 0

    def ask(function: str, *arguments: object) -> int:
        answer = ctypes.c_int(0)
        getattr(cuda, function)(ctypes.byref(answer), *arguments)
        return answer.value

    cards, error = [], cuda.cuInit(0)
    for index in range(0 if error else ask("cuDeviceGetCount")):
        device, name = ask("cuDeviceGet", index), ctypes.create_string_buffer(256)
        cuda.cuDeviceGetName(name, len(name), device)
        major, minor = (ask("cuDeviceGetAttribute", attribute, device) for attribute in CAPABILITY_ATTRIBUTES)
        cards.append(Card(name.value.decode(errors="replace"), (major, minor)))

    # What the driver's library supports is what counts. A data centre's may support more than its number says.
    newest_cuda = ask("cuDriverGetVersion") // 1000
    implied = CUDA_13_DRIVER if newest_cuda >= 13 else CUDA_12_DRIVER if newest_cuda == 12 else 0
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
        found = re.match(r"(\d+)[\d.]*", subprocess.check_output(query, encoding="utf-8", timeout=10))
        if found and int(found[1]) >= implied:
            return found[0], tuple(cards), error
    return f"{implied or 450}.x (going by its CUDA {newest_cuda})", tuple(cards), error
