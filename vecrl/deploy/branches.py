"""Finds the hooks whose Python may take a path that no traced step took. It goes by the names in their code."""

import contextlib
import dis
import functools
import re
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any

import torch

from vecrl.deploy.tracer import Tracer, is_users
from vecrl.env.task import VecTask, runtime_of
from vecrl.env.watcher import changes, snapshot

ACTING, OBSERVING = "pre_physics_step", "compute_observations"
_OUTCOME = ("compute_terminations", "compute_rewards", "total_reward", "compute_metrics")
HOOKS = (ACTING, "pre_physics_substep", "post_physics_step", *_OUTCOME, "reset_envs", OBSERVING)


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


def python_branches(task: VecTask, tracer: Tracer) -> dict[str, str]:
    """Why each such hook may. It takes a step, and `tracer` has followed some."""
    before, code = snapshot(task), _code_of_a_step(task)
    after, branches = snapshot(task), dict(tracer.branches)
    named = {hook: {name for each in called for name in each.co_names} for hook, called in code.items()}

    def blame_users_of(path: str, reason: str) -> None:
        for hook in (hook for hook in HOOKS if _attribute(path) in named[hook]):
            branches.setdefault(hook, f"{hook} uses {path}, {reason}")

    for path in changes(before, after):
        if path in before and not isinstance(after.get(path), torch.Tensor | None):
            blame_users_of(path, "a Python value that changes")
    # What seemed constant may be written on the other side of a branch.
    for hook in list(branches):
        steps = (step for each in code[hook] for step in dis.get_instructions(each))
        assigned = {step.argval for step in steps if step.opname == "STORE_ATTR"}
        for path, value in after.items():
            is_tensor = isinstance(value, torch.Tensor)
            writable = named[hook] if is_tensor and value.shape[:1] == (task.num_envs,) else assigned
            if _attribute(path) in writable and not (is_tensor and tracer.origin(value).varies):
                blame_users_of(path, f"which {hook} may change in a branch")
    return branches


def _attribute(path: str) -> str:
    return re.findall(r"\.(\w+)", path.partition("['")[0])[-1]


def _code_of_a_step(task: VecTask) -> dict[str, list[CodeType]]:
    """The user's functions that each hook calls."""
    code: dict[str, set[CodeType]] = {hook: set() for hook in HOOKS}

    def run(hook: str, method: Callable[..., Any], *arguments: Any) -> Any:
        def note(frame: FrameType, *_: Any) -> None:
            code[hook].add(frame.f_code)

        profiler = sys.getprofile()
        sys.setprofile(note)
        try:
            return method(*arguments)
        finally:
            sys.setprofile(profiler)

    with hooks_run_by(task, run):
        task.step(torch.ones_like(task.actions))
    return {hook: [each for each in called if is_users(each.co_filename)] for hook, called in code.items()}
