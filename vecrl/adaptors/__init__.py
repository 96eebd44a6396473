"""Tasks as other libraries' environments. Each class imports its library when it is first used."""

from typing import TYPE_CHECKING, Any

from vecrl.adaptors.registry import register
from vecrl.support.extras import import_extra

if TYPE_CHECKING:
    from vecrl.adaptors.rsl_rl import RslRlEnv
    from vecrl.adaptors.sb3 import Sb3Env

__all__ = ["RslRlEnv", "Sb3Env", "register"]

_HOMES = {"RslRlEnv": ("rsl_rl", '"rsl-rl-lib>=6"'), "Sb3Env": ("sb3", "stable-baselines3")}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'vecrl.adaptors' has no attribute {name!r}")
    module, package = _HOMES[name]
    return getattr(import_extra(f"vecrl.adaptors.{module}", name, package), name)
