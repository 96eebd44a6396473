"""Gymnasium ids. Registering one loads neither torch nor Warp."""

import importlib
import os
from pathlib import Path
from typing import Any

import gymnasium

from vecrl.config.built_in import built_in_tasks


def register(task: Any) -> str:
    """Takes a task's file or class, and returns its new id, such as "vecrl/MyTask-v0"."""
    if not isinstance(task, type):
        name = importlib.import_module("vecrl.env.loader").load_task(task).__name__
        # A path, and not the class, so that a worker process can load it too.
        is_built_in = name in built_in_tasks() and ".py" not in os.fspath(task)
        task = name if is_built_in else str(Path(task).expanduser().absolute())
    return _register(task.__name__ if isinstance(task, type) else name, task)


def register_built_in_tasks() -> None:
    for name in built_in_tasks():
        _register(name, name)


def _register(name: str, task: Any) -> str:
    gym_id, module = f"vecrl/{name}-v0", "vecrl.adaptors.gymnasium"
    if gym_id not in gymnasium.registry or gymnasium.spec(gym_id).kwargs != {"task": task}:
        gymnasium.register(
            gym_id, f"{module}:SingleEnv", vector_entry_point=f"{module}:VectorEnv", kwargs={"task": task}
        )
    return gym_id
