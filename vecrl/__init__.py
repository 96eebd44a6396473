"""Massively parallel reinforcement learning for robots, with one physics on every device."""

import importlib
from typing import TYPE_CHECKING, Any

from vecrl.adaptors.registry import register_built_in_tasks as _register_built_in_tasks
from vecrl.errors import VecrlError

if TYPE_CHECKING:
    from vecrl.api.run import Run
    from vecrl.api.train import train
    from vecrl.assets.description import Asset
    from vecrl.assets.loading import load_asset
    from vecrl.assets.primitives import box, capsule, cylinder, sphere
    from vecrl.env.loader import load_task, make
    from vecrl.env.markers import Marker
    from vecrl.env.task import VecTask
    from vecrl.evaluation.recording import record
    from vecrl.rays.sensor import RaySensor
    from vecrl.sim.actor import Actor
    from vecrl.sim.scene import Scene
    from vecrl.sim.sim import Sim

__version__ = "0.1.0"
__all__ = [
    "Actor",
    "Asset",
    "Marker",
    "RaySensor",
    "Run",
    "Scene",
    "Sim",
    "VecTask",
    "VecrlError",
    "box",
    "capsule",
    "cylinder",
    "load_asset",
    "load_task",
    "make",
    "record",
    "sphere",
    "train",
]

# Torch and Warp take seconds to import, so each name is loaded when it is first used.
_HOMES = {
    "api.run": ("Run",),
    "api.train": ("train",),
    "assets.description": ("Asset",),
    "assets.loading": ("load_asset",),
    "assets.primitives": ("box", "capsule", "cylinder", "sphere"),
    "env.loader": ("load_task", "make"),
    "env.markers": ("Marker",),
    "env.task": ("VecTask",),
    "evaluation.recording": ("record",),
    "rays.sensor": ("RaySensor",),
    "sim.actor": ("Actor",),
    "sim.scene": ("Scene",),
    "sim.sim": ("Sim",),
}


def __getattr__(name: str) -> Any:
    if name in ("frames", "locomotion", "manipulation"):
        return importlib.import_module(f"vecrl.{name}")
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"vecrl.{module}"), name)
    raise AttributeError(f"module 'vecrl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


_register_built_in_tasks()
