"""Runs a step as a compiled program for as long as that is known to do what the step's Python would."""

import itertools
import logging
import random
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np
import torch

from vecrl.compiled.lines import OWN_PACKAGES
from vecrl.compiled.plan import Plan
from vecrl.compiled.program import Program
from vecrl.compiled.python_calls import PythonCalls, debugger_is_attached
from vecrl.compiled.python_state import PythonState
from vecrl.compiled.recorder import Recorder, whole
from vecrl.compiled.trace import Trace, leaves
from vecrl.compute.reads import write_count

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

ATTEMPTS = 3  # steps in a row; the first ones may fill caches
MOST_STALE = 20  # steps in a row before each of which something had changed
FIRST_AUDIT, AUDIT_FACTOR = 512, 8  # steps
TOLERANCE, OUTLIERS = 1e-3, 0.05  # a rounding can tip a comparison, and so a share of the numbers may differ widely


class Watched(Generic[Result]):
    """One real step in Python, with its trace; or with the `obstacles` to doing without the Python."""

    def __init__(
        self,
        work: Callable[[], Result],
        near: torch.Tensor,
        add_roots: Callable[[PythonState], None],
        owner: type,
        shows: bool = True,
    ) -> None:
        packages = {base.__module__.partition(".")[0] for base in owner.__mro__} - {
            "vecrl",
            "builtins",
            "typing",
            "abc",
        }
        token = OWN_PACKAGES.set(frozenset(packages))
        try:
            before, self.recorder = PythonState(), Recorder(near, shows)
            add_roots(before)
            before.add_print("NumPy's generator", lambda: [np.asarray(x).tobytes() for x in np.random.get_state()])
            before.add_print("Python's generator", random.getstate)
            calls = PythonCalls(before, self.recorder)
            with calls.following():
                self.result: Result = self.recorder.record(work)
            self.depends_on = calls.what_was_read(add_roots)
        finally:
            OWN_PACKAGES.reset(token)
        changes = [_of_change(*change) for change in before.changes()]
        reasons = self.recorder.obstacle, *self.depends_on.hazards, *changes
        self.obstacles = list(dict.fromkeys(filter(None, reasons if any(reasons) else [self.recorder.kept])))


class CompiledStep(Generic[Result]):
    """Calling it does `work`. The result may be in tensors that the next call fills again.

    The first step runs in Python, and is traced. If nothing but tensors changed, it is undone and the program does it
    again, so that no result depends on when a trace was taken. Otherwise it stands, and Python has run exactly once.
    """

    def __init__(
        self, work: Callable[[], Result], near: torch.Tensor, add_roots: Callable[[PythonState], None], owner: type
    ) -> None:
        """`near` has a row for each environment. `add_roots` adds the Python objects that the work starts from."""
        self._work, self._near, self._add_roots, self._owner = work, near, add_roots, owner
        self.obstacle = ""
        self.program: Program | None = None
        self._plan: Plan | None = None
        self._depends_on = PythonState()
        self._numbers: list[str] = []
        self._failures = self._stale = self._steps = 0
        self._changes = itertools.count(1)
        self.is_patient = False  # whether it traces again however often, so that no bit depends on the run's past
        self._next_audit, self._is_audit_due = FIRST_AUDIT, False
        if debugger_is_attached():
            self.give_up("a debugger is attached")

    def __call__(self) -> Result:
        if self.obstacle:
            return self._work()
        if self.program:
            self.program.check()
            if self.is_current():
                self._stale = 0
                return self.program()
        return self._trace()

    def is_current(self) -> bool:
        """Whether the next call will only run the program."""
        return bool(self.program) and not self._is_audit_due and self._depends_on.is_unchanged()

    def count(self, steps: int) -> None:
        """Ever more rarely, a step is traced again and compared with the program's, in case a change was missed."""
        self._steps += steps
        if self._steps >= self._next_audit:
            self._next_audit, self._is_audit_due = self._steps * AUDIT_FACTOR, True

    def check(self, wait: bool = False) -> None:
        if self.program:
            self.program.check(wait)

    def give_up(self, obstacle: str) -> None:
        self.obstacle, self.program, self._plan = obstacle, None, None
        logger.warning("The task's step is not compiled, and so runs more slowly: %s.", obstacle)

    def _trace(self) -> Result:
        self.check(wait=True)
        had_program, self.program = bool(self.program), None
        changes = self._depends_on.changes() if had_program else []
        is_audit, self._is_audit_due = self._is_audit_due, False
        watched = Watched(self._work, self._near, self._add_roots, self._owner)
        if watched.obstacles == [watched.recorder.kept] and watched.recorder.can_undo:
            watched.recorder.undo()  # it may have filled a cache, as a resumed run would have to again
            watched = Watched(self._work, self._near, self._add_roots, self._owner, shows=False)
        trace, obstacle = watched.recorder.trace, next(iter(watched.obstacles), "")
        self._failures, self._stale = (self._failures + 1) * bool(obstacle), self._stale + bool(changes)
        fits = not obstacle and self._plan is not None and self._plan.fits(trace)
        numbers = list(map(repr, trace.numbers))
        if had_program and not (changes or obstacle) and not (fits and numbers == self._numbers):
            self.give_up(
                f"it depends on something that vecrl cannot see change, so up to {self._steps} steps used old values"
            )
        elif self._failures == ATTEMPTS:
            self.give_up(obstacle)
        elif self._stale == MOST_STALE and not self.is_patient:
            self.give_up(f"{changes[0][0]} changes between all steps; keep it in a tensor")
        elif changes and next(self._changes) == MOST_STALE:
            logger.warning(
                "%s keeps changing, and each time the step is traced again. Keep it in a tensor.", changes[0][0]
            )
        if obstacle or self.obstacle:
            return watched.result
        with torch.inference_mode(False):
            self._plan = self._plan if self._plan and fits else Plan(trace, len(self._near))
            self.program = Program(self._plan, trace, self._near.device)
        self._depends_on, self._numbers = watched.depends_on, numbers
        _watch_indices(self._depends_on, self._plan, trace)
        return self._redo(watched, self.program) if is_audit or not fits else self._undone(watched, self.program)

    def _undone(self, watched: Watched[Result], program: Program) -> Result:
        watched.recorder.undo()
        return program(is_shown=False)

    def _redo(self, watched: Watched[Result], program: Program) -> Result:
        """Also compares what the two ways gave, and keeps the plain one's if they disagree."""
        results, states = leaves(watched.result, torch.Tensor), [whole(memory) for memory in watched.recorder.before]
        expected = [tensor.to("cpu", copy=True) for tensor in (*states, *results)]
        result = self._undone(watched, program)
        if all(map(_agrees, (*states, *leaves(result, torch.Tensor)), expected)):
            return result
        with torch.inference_mode():
            for tensor, plain in zip(states, expected, strict=False):
                tensor.copy_(plain)
        self.give_up("the compiled step gave other results than the plain one")
        return watched.result


def _watch_indices(state: PythonState, plan: Plan, trace: Trace) -> None:
    """Those whose numbers the kernels hold, and a GPU's numbers from the host, which a graph would hold.

    On a GPU only torch's count of writes can be read without waiting.
    """
    memories = [trace.memories[number] for number in {view.memory.number for view in plan.frozen}]
    memories += [each for each in trace.memories if each.tensor is not None and not each.is_near and each.size == 1]
    on_host = [whole(memory).numpy() for memory in memories if whole(memory).is_cpu]
    elsewhere = [each.tensor for each in memories if each.tensor is not None and not each.tensor.is_cpu]
    state.add_print("an index", lambda: (list(map(np.ndarray.tobytes, on_host)), list(map(write_count, elsewhere))))


def _agrees(tensor: torch.Tensor, expected: torch.Tensor) -> bool:
    if torch.equal(tensor := tensor.cpu(), expected):
        return True
    differs = ~torch.isclose(tensor, expected, TOLERANCE, TOLERANCE, equal_nan=True)
    return int(differs.sum()) <= OUTLIERS * differs.numel()


def _of_change(path: str, value: Any) -> str:
    if path.endswith("'s generator"):
        return f"it draws from {path}; use self.random"
    if isinstance(value, torch.Tensor):
        return f"{path} is bound to a new tensor; create it with add_state, or copy_ into it"
    return f"{path} is a Python value that changes; keep it in a tensor from add_state"
