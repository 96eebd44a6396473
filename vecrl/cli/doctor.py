"""The `doctor` command."""

import argparse
import importlib.metadata
import os
import platform

import torch
import warp as wp

import vecrl
from vecrl.compute.pool import usable_cores
from vecrl.errors import VecrlError
from vecrl.sim import machine
from vecrl.sim.capacity import free_bytes
from vecrl.sim.diagnosis import NO_DEVICE, diagnose

EXTRAS = ("numpy", "gymnasium", "mujoco", "onnx", "onnxruntime")
VARIABLES = ("CUDA_VISIBLE_DEVICES", "WARP_CACHE_PATH", "VECRL_DEBUG")


def run(_: argparse.Namespace) -> int:
    """Fails if there is a device that does not work. Having no GPU is no fault."""
    facts = machine.find_facts()

    def built(version: str, cuda: int | None) -> str:
        return f"{version}, built {f'for CUDA {cuda}' if cuda else 'without CUDA'}"

    memory = free_bytes(torch.device("cpu")) / 2**30
    rows = {
        "vecrl": vecrl.__version__,
        "Python": f"{platform.python_version()} on {platform.platform()}",
        "CPU": f"{usable_cores()} cores, {torch.backends.cpu.get_cpu_capability()}, {memory:.1f} GiB free",
        "torch": built(facts.torch, facts.torch_cuda),
        "Warp": f"{built(facts.warp, facts.warp_cuda)}, caching in {wp.config.kernel_cache_dir}",
        "Others": ", ".join(f"{name} {_version(name)}" for name in EXTRAS),
        "Driver": facts.driver or "none of NVIDIA's",
        **{name: os.environ[name] for name in VARIABLES if name in os.environ},
    }
    print("\n".join(f"{name:<8} {text}" for name, text in rows.items()), flush=True)
    working = [_try("cpu")]
    for index in range(max(len(facts.cards), 1)):
        if obstacle := diagnose(facts, index):
            print(f"{f'cuda:{index}':<8} not usable: {obstacle.found}.\n{obstacle.remedy}")
            working.append(not facts.cards and facts.driver_error in (0, NO_DEVICE))
        else:
            working.append(_try(f"cuda:{index}", f"{facts.cards[index].name}, "))
    return 0 if all(working) else 1


def _try(device: str, name: str = "") -> bool:
    scene = vecrl.Scene()
    scene.add_ground()
    scene.add_actor("ball", vecrl.sphere(0.1, 2.0), pos=(0, 0, 0.1))
    try:
        sim = vecrl.Sim(scene, 1, device)
        sim.step(200)
        sim.step()
        weight = sim.actor("ball").contact_force[0, 0, 2].item()
        works, verdict = abs(weight - 2 * 9.81) < 0.02, f"a ball of 2 kg weighs {weight:.2f} N"
    except VecrlError as error:
        works, verdict = False, str(error)
    print(f"{device:<8} {name}{'works' if works else 'FAILS'}: {verdict}", flush=True)
    return works


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "missing"
