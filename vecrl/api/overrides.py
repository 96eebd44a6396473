"""Joins overrides with the arguments that stand for settings."""

from collections.abc import Mapping
from typing import Any

from vecrl.config.convert import field_types
from vecrl.config.layers import dotted
from vecrl.env.loader import config_class
from vecrl.env.task import VecTask
from vecrl.errors import VecrlError
from vecrl.robots.config import RobotConfig, yaml_overrides


def joined(overrides: Mapping[str, Any] | None, arguments: Mapping[str, tuple[str, Any]]) -> dict[str, Any]:
    """`arguments` has a key and a value under each argument's name. None is not given."""
    result = dotted(overrides)
    for name, (key, value) in arguments.items():
        if value is not None:
            if key in result:
                raise VecrlError(f"{name} and {key}= set the same thing. Keep one of them.")
            result |= dotted({key: value})
    return result


def check_takes_robot(task_class: type[VecTask]) -> None:
    if "robot" not in field_types(config_class(task_class)):
        raise VecrlError(f"{task_class.__name__} has no 'robot' setting, so it cannot take --robot. Leave it out.")


def with_robot_file(overrides: dict[str, Any], task_class: type[VecTask]) -> dict[str, Any]:
    """A saved run holds all of its robot's settings, so a robot's YAML that is given now must override them."""
    return yaml_overrides(overrides) if issubclass(config_class(task_class), RobotConfig) else overrides
