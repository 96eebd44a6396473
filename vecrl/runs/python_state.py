"""Saves what `update_curriculum` keeps in plain Python: numbers and text on the task, and the fields of its `cfg`."""

from typing import Any

from vecrl.config.convert import plain
from vecrl.env.task import VecTask, own_attributes


def python_values(task: VecTask) -> dict[str, Any]:
    scalars = {
        name: value for name, value in own_attributes(task).items() if isinstance(value, bool | int | float | str)
    }
    return scalars | {f"cfg.{name}": value for name, value in plain(task.cfg).items()}
