"""Finds the hooks whose Python may take a path that no traced step took. It goes by the names in their code."""

import contextlib
import dis
import functools
import re
import sys
from collections import ChainMap
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any

import torch

from vecrl.deploy.outer_state import MUTABLE, contents, default_arguments, outer_variables
from vecrl.deploy.snapshots import changes, snapshot
from vecrl.deploy.tracer import Tracer, is_users
from vecrl.env.task import VecTask, runtime_of

ACTING, OBSERVING = "pre_physics_step", "compute_observations"
_OUTCOME = ("compute_terminations", "compute_rewards", "total_reward", "compute_metrics")
HOOKS = (ACTING, "pre_physics_substep", "post_physics_step", *_OUTCOME, "reset_envs", OBSERVING)
CHANGES = "a Python value that changes"


@contextlib.contextmanager
def hooks_run_by(task: VecTask, run: Callable[..., Any]) -> Iterator[None]:
    """`run` takes a hook's name, its method and its arguments."""
    own = {hook: vars(task)[hook] for hook in HOOKS if hook in vars(task)}
    for hook in filter(runtime_of(task).defines, HOOKS):
        vars(task)[hook] = functools.partial(run, hook, getattr(task, hook))
    yield
    for hook in HOOKS:
        vars(task).pop(hook, None)
    vars(task).update(own)


class Survey:
    """The user's functions that each hook calls, and what they can remember. Making one takes two steps."""

    def __init__(self, task: VecTask) -> None:
        self._task, self._defaults = task, dict[CodeType, list[Any]]()
        self._take_step()
        self._defaults = default_arguments({each for called in self._code.values() for each in called})
        before, outer_before = snapshot(task), self._outer_contents()
        self._take_step()
        after, outer_after = snapshot(task), self._outer_contents()
        self._changed = [path for path in _plain_changes(before, after) if path in before]
        self._outer_changed = {hook: _plain_changes(outer_before[hook], outer_after[hook]) for hook in HOOKS}

    def tensors(self) -> dict[str, torch.Tensor]:
        """All that the task or its functions keep, by their paths."""
        found = ChainMap(snapshot(self._task), *self._outer_contents().values())
        return {path: value for path, value in found.items() if isinstance(value, torch.Tensor)}

    def python_branches(self, tracer: Tracer) -> dict[str, str]:
        """Why each such hook may. `tracer` has followed some steps."""
        branches = dict(tracer.branches)

        def blame_users_of(path: str, reason: str) -> None:
            for hook in (hook for hook in HOOKS if _attribute(path) in self._named(hook)):
                branches.setdefault(hook, f"{hook} uses {path}, {reason}")

        for path in self._changed:
            blame_users_of(path, CHANGES)
        for hook, paths in self._outer_changed.items():
            for path in paths:
                branches.setdefault(hook, f"{hook} uses {path}, {CHANGES}")
        # What seemed constant may be written on the other side of a branch.
        for hook in list(branches):
            reason, assigned = f"which {hook} may change in a branch", self._assigned(hook)
            for path, value in snapshot(self._task).items():
                is_tensor = isinstance(value, torch.Tensor)
                writable = self._named(hook) if is_tensor and value.shape[:1] == (self._task.num_envs,) else assigned
                if _attribute(path) in writable and not (is_tensor and tracer.origin(value).varies):
                    blame_users_of(path, reason)
            for name, value in self._outer[hook].items():
                inside = {_attribute(f".{path}") for path, _ in contents(name, value, set())}
                if isinstance(value, MUTABLE) or assigned & {name, *inside}:
                    for user in (user for user in HOOKS if name in self._outer[user]):
                        branches.setdefault(user, f"{user} uses {name}, {reason}")
        return branches

    def _named(self, hook: str) -> set[str]:
        return {name for each in self._code[hook] for name in each.co_names}

    def _assigned(self, hook: str) -> set[str]:
        steps = (step for each in self._code[hook] for step in dis.get_instructions(each))
        return {step.argval for step in steps if step.opname in ("STORE_ATTR", "STORE_GLOBAL", "STORE_DEREF")}

    def _outer_contents(self) -> dict[str, dict[str, Any]]:
        found: dict[str, dict[str, Any]] = {hook: {} for hook in HOOKS}
        for hook, called in self._code.items():
            defaults = {f"a default of {each.co_name}": self._defaults.get(each) for each in called}
            for name, value in (self._outer[hook] | defaults).items():
                found[hook].update(contents(name, value, set()))
        return found

    def _take_step(self) -> None:
        self._code: dict[str, set[CodeType]] = {hook: set() for hook in HOOKS}
        self._outer: dict[str, dict[str, Any]] = {hook: {} for hook in HOOKS}

        def run(hook: str, method: Callable[..., Any], *arguments: Any) -> Any:
            def note(frame: FrameType, event: str, _: Any) -> None:
                code = frame.f_code
                if event == "call" and code not in self._code[hook] and is_users(code.co_filename):
                    # What a comprehension or an inner function takes from a running one ends with that call.
                    is_inner = any(code in each.co_consts for each in self._code[hook])
                    self._code[hook].add(code)
                    self._outer[hook] |= outer_variables(frame, with_closure=not is_inner)

            profiler = sys.getprofile()
            sys.setprofile(note)
            try:
                return method(*arguments)
            finally:
                sys.setprofile(profiler)

        with hooks_run_by(self._task, run):
            self._task.step(torch.ones_like(self._task.actions))


def _plain_changes(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    return [path for path in changes(before, after) if not isinstance(after.get(path), torch.Tensor | None)]


def _attribute(path: str) -> str:
    return re.findall(r"\.(\w+)", path.partition("['")[0])[-1]
