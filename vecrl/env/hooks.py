"""Finds the methods of a task class that vecrl would fail to call, or would never call."""

import difflib
import inspect

from vecrl.errors import VecrlError

REQUIRED = ("create_scene", "setup", "pre_physics_step", "compute_rewards", "compute_observations")
OPTIONAL = (
    "pre_physics_substep",
    "post_physics_step",
    "compute_terminations",
    "total_reward",
    "compute_metrics",
    "compute_markers",
    "reset_envs",
    "update_curriculum",
    "create_learner_network",
)
HOOKS = REQUIRED + OPTIONAL
ISAAC_GYM_NAMES = {"reset_idx": "reset_envs", "create_sim": "create_scene", "check_termination": "compute_terminations"}


def check_hooks(task_class: type, base: type) -> None:
    name = task_class.__name__
    defined: set[str] = set()
    for owner in task_class.__mro__[: task_class.__mro__.index(base)]:
        defined |= vars(owner).keys()
        for method, value in vars(owner).items():
            meant = ISAAC_GYM_NAMES.get(method) or next(iter(difflib.get_close_matches(method, HOOKS, 1, 0.9)), None)
            # Beside the real hook, or below it, such a method is a helper.
            if meant and meant not in defined and inspect.isfunction(value) and not method.startswith("_"):
                raise VecrlError(f"vecrl never calls {owner.__name__}.{method}. The hook is {_spelled(base, meant)}.")
    for hook in REQUIRED:
        if getattr(task_class, hook) is getattr(base, hook):
            raise VecrlError(f"{name} has no {hook} method. A task needs {', '.join(REQUIRED)}.")
    passes_on = inspect.getfullargspec(inspect.getattr_static(task_class, "__init__")).varargs
    if "__init__" in defined and not passes_on:
        raise VecrlError(f"{name}.__init__ takes the wrong arguments. Move its work to setup(self).")
    for hook in HOOKS:
        method = inspect.getattr_static(task_class, hook)
        try:
            if inspect.isfunction(method):
                inspect.signature(method).bind(*inspect.signature(getattr(base, hook)).parameters)
        except TypeError:
            raise VecrlError(f"{name}.{hook} takes the wrong arguments. It must be {_spelled(base, hook)}.") from None


def _spelled(base: type, hook: str) -> str:
    return f"{hook}({', '.join(inspect.signature(getattr(base, hook)).parameters)})"
