"""Steps a task through its compiled step, for the tools that take many steps."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import torch

from vecrl.compiled.python_state import PythonState
from vecrl.compiled.step import CompiledStep, Watched
from vecrl.env.rows import new_rows

if TYPE_CHECKING:
    from vecrl.env.runtime import Runtime

Result = TypeVar("Result")

# A task that overrides `step` may draw before and after it. The numbering must not depend on whether its Python ran.
DRAWS_BEFORE_A_STEP, DRAWS_BETWEEN_STEPS = 2**20, 2**21


class StepRunner(Generic[Result]):
    """Calling it does `work`, which takes actions and steps the task once. The result lasts until the next call.

    Apart from that step, `work` must be plain torch on tensors that stay in place.
    """

    def __init__(
        self, runtime: "Runtime", task: Any, work: Callable[[torch.Tensor], Result], in_training: bool = False
    ) -> None:
        self._runtime, self._task, self._work = runtime, task, work
        self._actions = new_rows(task.num_actions, task.actions)
        self.compiled: CompiledStep[Result] | None = None
        if runtime.may_compile:
            runtime.keep_latest_in_place()
            self.compiled = CompiledStep(self._step, task.reset_buf, self._add_roots, type(task))
            self.compiled.is_patient = in_training
        self._counts_steps = not in_training  # training does, since a CUDA graph may replay them

    @property
    def compiles(self) -> bool:
        core = self._task.sim.core
        return bool(self.compiled and not self.compiled.obstacle) and core.backend == core.table.launch

    def __call__(self, actions: torch.Tensor) -> Result:
        runtime = self._runtime
        was_inside, runtime.is_in_runner = runtime.is_in_runner, True
        runtime.streams.restart_numbering(DRAWS_BEFORE_A_STEP)
        try:
            if not (self.compiled and self.compiles):
                return self._work(actions)
            self._actions.copy_(runtime.checked_actions(actions))
            runtime.prepare_step()
            self.compiled.count(self._counts_steps)
            return self.compiled()
        finally:
            runtime.is_in_runner = was_inside
            runtime.streams.restart_numbering(DRAWS_BETWEEN_STEPS)

    def watch(self, actions: torch.Tensor) -> Watched[Result]:
        """Takes a plain step, and finds out whether it could be compiled."""
        self._runtime.keep_latest_in_place()
        self._actions.copy_(self._runtime.checked_actions(actions))
        self._runtime.prepare_step()
        return Watched(self._step, self._task.reset_buf, self._add_roots, type(self._task))

    def is_current(self) -> bool:
        """Whether the next call will run none of the task's Python."""
        self._runtime.prepare_step()
        return bool(self.compiled and self.compiled.is_current())

    def check(self, wait: bool) -> None:
        """Raises any error that the kernels have found."""
        if self.compiled:
            self.compiled.check(wait)

    def _step(self) -> Result:
        return self._work(self._actions)

    def _add_roots(self, state: PythonState) -> None:
        runtime, core = self._runtime, self._task.sim.core
        state.add("self", self._task)
        state.add_print("a listener", lambda: [*runtime.listeners, *runtime.steering, *core.contact_sensors])
        state.add_print("the set of readings", lambda: len(core.readings))
