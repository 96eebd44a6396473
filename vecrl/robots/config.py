"""The settings of a legged robot, and the short YAML files that give them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vecrl.assets.description import Asset
from vecrl.assets.loading import load_with, locate, read_options
from vecrl.assets.options import Collision
from vecrl.config.built_in import CFG_FOLDER
from vecrl.config.convert import convert, field_types
from vecrl.config.settings import NonNegative, Positive
from vecrl.config.text import located, read_yaml
from vecrl.errors import VecrlError, suggest
from vecrl.support.files import is_file
from vecrl.support.shell import as_command

PerJoint = NonNegative | dict[str, NonNegative]


@dataclass
class ModelConfig:
    """Which robot, and how its file is read."""

    robot: str | None = None  # a URDF or an MJCF file; for a legged robot, also a YAML of its settings
    robot_density: Positive | None = None  # kg/m^3, of shapes whose mass the model leaves open
    robot_asset_root: str | None = None  # the first folder in which the model's meshes are looked for
    robot_collision: Collision | None = None  # "parts" divides concave meshes; null is "hull"


@dataclass
class RobotConfig(ModelConfig):
    """A base for a task's `Config`. `load_robot` fills in what is None."""

    preset: str | None = None  # a YAML of these settings, or the name of one in cfg/robots
    feet: str | None = None  # a pattern of link names
    wheels: str | None = None  # a pattern of joints that take speed targets, and have no stiffness; "" for none
    wheel_speed: Positive | None = None  # rad/s of a wheel's target, per unit of action
    held_joints: str | None = None  # a pattern; they get no action, and their drives, if any, hold the default pose
    default_pose: dict[str, float] | None = None  # {pattern: angle}
    height: Positive | None = None  # m, of the root when it stands
    stiffness: PerJoint | None = None  # N m / rad
    damping: PerJoint | None = None  # N m s / rad
    armature: PerJoint | None = None  # kg m^2
    joint_friction: PerJoint | None = None  # N m; a joint keeps the file's where that is more
    effort_limit: PerJoint | None = None  # N m; null stays, and is the file's
    speed_limit: PerJoint | None = None  # rad/s; null stays, and is the file's
    gait_period: Positive | None = None  # s
    reward_scales: dict[str, NonNegative] | None = None  # factors on reward terms


def load_model(cfg: ModelConfig, built_in: str | os.PathLike[str], is_free: bool = True) -> Asset:
    """A legged robot walks, even if its URDF fixes it to a link named "world"."""
    options = read_options("task", cfg.robot_density, cfg.robot_asset_root, cfg.robot_collision or "hull")
    return load_with(cfg.robot or built_in, replace(options, is_free=is_free, brings_drives=True))


def yaml_overrides(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Replaces an override that names a robot's YAML by the settings in it. The other overrides still win."""
    robot, preset = (convert(str | None, overrides.get(key), key) for key in ("task.robot", "task.preset"))
    from_files = {f"task.{key}": value for key, value in read_robot_files(robot, preset).items() if value is not None}
    return from_files | {
        key: value for key, value in overrides.items() if key not in ("task.robot", "task.preset") or not value
    }


def read_robot_files(robot: str | None, preset: str | None) -> dict[str, Any]:
    """The settings of the YAML files that these two name. `robot` becomes the model's path, and `preset` is spent."""
    files = [_preset_file(preset)] if preset else []
    if robot and Path(robot).suffix.lower() in (".yaml", ".yml"):
        files, robot = [*files, locate("task.robot", robot)], None
    settings: dict[str, Any] = {}
    for path in files:
        settings |= _read(path, needs_model=robot is None)
    return settings | {"robot": robot or settings.get("robot"), "preset": None}


def _preset_file(preset: str) -> Path:
    if Path(preset).suffix:
        return locate("task.preset", preset)
    presets = {path.stem: path for path in sorted((CFG_FOLDER / "robots").glob("*.yaml"))}
    if preset not in presets:
        raise VecrlError(f"task.preset cannot be '{preset}'. {suggest(preset, presets)}")
    return presets[preset]


def _read(path: Path, needs_model: bool) -> dict[str, Any]:
    kinds = {name: kind for name, kind in field_types(RobotConfig).items() if name != "preset"}
    settings = {}
    for key, text in read_yaml(path).items():
        if key not in kinds:
            raise located(key, f"A robot's YAML has no setting '{key}'. {suggest(key, kinds)}")
        settings[str(key)] = value = convert(kinds[key], text, key)
        if key == "robot_asset_root" and value and os.path.isdir(path.parent / value):  # noqa: PTH112 (it may be too long)
            settings[key] = str(path.parent / value)
        if key == "robot" and value and needs_model:
            places = [path.parent / Path(value).expanduser(), Path(value)]
            settings[key] = next((str(place) for place in places if is_file(place)), None)
            if settings[key] is None:
                command = as_command("--robot", "FILE", f"task.preset={path}")
                raise located(text, f"there is no file {text}. Name the model too: {command}")
    return settings
