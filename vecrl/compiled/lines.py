"""Whose code a frame runs."""

import functools
from contextvars import ContextVar
from types import FrameType

from vecrl.compute import internals
from vecrl.support.own_code import is_library

ENTRY = "vecrl.compiled.step"  # frames beyond it are the caller's, and no part of the step
# Those of the task's classes, which are the user's even if they were installed.
OWN_PACKAGES: ContextVar[frozenset[str]] = ContextVar("own_packages", default=frozenset())


def module_of(frame: FrameType) -> str:
    return frame.f_globals.get("__name__") or "__main__"


def is_own_module(name: str) -> bool:
    return _is_own(name, OWN_PACKAGES.get())


def is_own(frame: FrameType) -> bool:
    return _is_own(module_of(frame), OWN_PACKAGES.get())


@functools.lru_cache(maxsize=1024)
def _is_own(module: str, packages: frozenset[str]) -> bool:
    return module == "__main__" or not is_library(module) or module.partition(".")[0] in packages


def own_line() -> str:
    """The innermost of the user's on the way to the caller. Empty if there is none."""
    frame: FrameType | None = internals.frame_above(1)
    packages = OWN_PACKAGES.get()
    while frame and (module := module_of(frame)) != ENTRY:
        if _is_own(module, packages):
            return f"{frame.f_code.co_filename}, line {frame.f_lineno}"
        frame = frame.f_back
    return ""
