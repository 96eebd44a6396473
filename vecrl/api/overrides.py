"""Joins overrides with the arguments that stand for settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vecrl.assets.clip import Clips
from vecrl.assets.description import Asset
from vecrl.assets.loading import Model, load_clips
from vecrl.config.convert import field_types
from vecrl.config.layers import dotted
from vecrl.env.loader import config_class
from vecrl.env.task import VecTask
from vecrl.errors import VecrlError
from vecrl.robots.arm import ArmConfig, found_geometry
from vecrl.robots.config import RobotConfig, yaml_overrides
from vecrl.robots.trajectory import OF_CLIP, MotionConfig
from vecrl.runs.checkpoint import Header
from vecrl.runs.loader import SavedRun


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


def stored_models(header: Header, overrides: Mapping[str, Any], reads_robot: bool) -> dict[str, Model]:
    """Those of a run that stand in for their files. A robot or a clip that is named again is read again."""
    reads = {True: "task.motion" in overrides, False: reads_robot}
    return {file: model for file, model in header.assets.items() if not reads[isinstance(model, Clips)]}


def with_files(overrides: dict[str, Any], saved: SavedRun) -> dict[str, Any]:
    """A saved run holds all of its robot's settings, so a robot's YAML that is given now must override them. Its
    clip's rate, order and part say nothing of another clip, nor does what was found of an arm of another model.
    """
    config = config_class(saved.task_class)
    if issubclass(config, MotionConfig) and (clip := overrides.get("task.motion")):
        is_same = _is_runs_clip(Path(str(clip)).expanduser(), saved)
        overrides = {f"task.{name}": None for name in OF_CLIP if not is_same} | overrides
    if issubclass(config, ArmConfig) and "task.robot" in overrides:
        cfg, models = saved.settings().task, set(saved.header.models.values())
        arms = [model for model in models if isinstance(model, Asset)]
        overrides = {f"task.{name}": None for arm in arms for name in found_geometry(arm, cfg)} | overrides
    return yaml_overrides(overrides) if issubclass(config, RobotConfig) else overrides


def _is_runs_clip(path: Path, saved: SavedRun) -> bool:
    """The same file, even if it was edited; or a copy of it, or of some of its clips. A name alone tells little."""
    stored = {Path(file): model for file, model in saved.header.assets.items() if isinstance(model, Clips)}
    if any(file.is_absolute() and file.resolve() == path.resolve() for file in stored):
        return True
    own = [clip for model in stored.values() for clip in model.clips]
    is_named_alike = path.name in {file.name for file in stored} | {clip.name for clip in own}
    return is_named_alike and all(clip in own for clip in load_clips(path).clips)
