"""Saves what `update_curriculum` keeps in plain Python: numbers and text on the task, and the fields of its `cfg`."""

from collections.abc import Mapping
from typing import Any

from vecrl.config.convert import convert, field_types, plain
from vecrl.env.task import VecTask, own_attributes


def python_values(task: VecTask) -> dict[str, Any]:
    scalars = {
        name: value for name, value in own_attributes(task).items() if isinstance(value, bool | int | float | str)
    }
    return scalars | {f"cfg.{name}": value for name, value in plain(task.cfg).items()}


def restore_python_values(task: VecTask, values: Mapping[str, Any]) -> None:
    kinds = field_types(task.cfg.__class__)
    for path, value in values.items():
        name = path.removeprefix("cfg.")
        if name != path and name in kinds:
            setattr(task.cfg, name, convert(kinds[name], value, path))
        elif name.isidentifier() and not name.startswith("__"):
            setattr(task, name, value)
