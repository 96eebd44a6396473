"""Follows the Python that a step runs, to find what it may depend on, and calls that must not be left out."""

import contextlib
import re
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType, ModuleType
from typing import Any

from vecrl.compiled.lines import is_own, is_own_module, module_of
from vecrl.compiled.python_state import PythonState
from vecrl.compiled.recorder import Recorder

# Given the same arguments, these do the same, or keep their state where `PythonState` sees it.
_PURE = {"builtins", "torch", "numpy", "vecrl", "math", "cmath", "operator", "functools", "itertools", "collections"}
_PURE |= {"abc", "bisect", "contextlib", "copy", "dataclasses", "enum", "fractions", "numbers", "re", "sre", "string"}
_PURE |= {"types", "typing", "importlib", "frozen_importlib", "collections_abc", "weakref", "weakrefset", "einops"}
_IMPURE_BUILTINS = {"print", "input", "open", "breakpoint"}
_RESEEDING = {"seed", "manual_seed", "manual_seed_all", "set_state", "set_rng_state"}
_REFLECTIVE = {"getattr", "vars", "__dict__", "asdict", "astuple", "attrgetter", "globals", "eval", "exec"}


def debugger_is_attached() -> bool:
    """A tool that only measures coverage is none."""
    tracer, monitoring = sys.gettrace(), getattr(sys, "monitoring", None)
    is_traced = (
        tracer is not None and "coverage" not in f"{type(tracer).__module__} {getattr(tracer, '__module__', '')}"
    )
    return is_traced or bool(monitoring and monitoring.get_tool(monitoring.DEBUGGER_ID))


class PythonCalls:
    def __init__(self, state: PythonState, recorder: Recorder) -> None:
        """It adds each function's globals to `state` before that function first runs."""
        self._state, self._recorder = state, recorder
        self._is_own: dict[CodeType, bool] = {}
        self._globals: dict[CodeType, dict[str, Any]] = {}  # of the user's functions

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        earlier = sys.getprofile()
        sys.setprofile(self._notice)
        try:
            yield
        finally:
            sys.setprofile(earlier if callable(earlier) else None)
            getattr(earlier, "enable", lambda: None)()  # cProfile's is not a function

    def what_was_read(self, add_roots: Callable[[PythonState], None]) -> PythonState:
        """Only attributes that some code names, so that a value which is merely logged may change freely."""
        names = {name for code in self._is_own for name in (*code.co_names, *code.co_consts) if isinstance(name, str)}
        is_reflective = any(_REFLECTIVE.intersection(code.co_names) for code in self._globals)
        state = PythonState(None if is_reflective else names | {"__call__", "forward"})
        add_roots(state)
        for code, namespace in self._globals.items():
            state.add_globals(code, namespace)
        state.hazards = [each for each in state.hazards if names.issuperset(re.findall(r"\.(\w+)", each))]
        return state

    def _notice(self, frame: FrameType, event: str, function: Any) -> None:
        if event == "call":
            if self._recorder.is_watching():
                self._enter(frame)
        elif event == "c_call" and self._is_own.get(frame.f_code) and self._recorder.is_watching():
            owner = getattr(function, "__self__", None)
            home = owner if isinstance(owner, type) else type(owner)
            module = owner.__name__ if isinstance(owner, ModuleType) else home.__module__
            if function.__name__ in _IMPURE_BUILTINS and isinstance(owner, ModuleType):
                self._refuse(function.__name__)
            elif not _is_pure(module) or function.__name__ in _RESEEDING:
                self._refuse(f"{module.lstrip('_')}.{function.__name__}")

    def _enter(self, frame: FrameType) -> None:
        code, caller = frame.f_code, frame.f_back
        if code not in self._is_own:
            self._is_own[code] = is_own(frame)
            if self._is_own[code]:
                self._globals[code] = frame.f_globals
                self._state.add_globals(code, frame.f_globals)
        if caller and self._is_own.get(caller.f_code) and not self._is_own[code]:
            module = module_of(frame)
            if not _is_pure(module) or code.co_name in _RESEEDING:
                self._refuse(f"{module.lstrip('_')}.{code.co_name}")

    def _refuse(self, name: str) -> None:
        self._recorder.refuse(f"it calls {name}, which a compiled step would leave out")


def _is_pure(module: str) -> bool:
    return module.lstrip("_").partition(".")[0] in _PURE or is_own_module(module)
