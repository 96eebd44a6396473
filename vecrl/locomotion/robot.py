"""Loads a task's robot, and completes its settings."""

import logging
import os
from typing import Any

import yaml

from vecrl.assets.description import Asset
from vecrl.assets.loading import load_asset, locate
from vecrl.config.convert import field_types, plain
from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import VecrlError
from vecrl.robots.config import RobotConfig, read_robot_files
from vecrl.robots.derive import fill_from_model

logger = logging.getLogger(__name__)


def load_robot(task: VecTask, built_in: str | os.PathLike[str], *, legs: int = 4) -> Asset:
    """Call in `create_scene`. Completes `task.cfg` from the robot's YAML and then from its model, of 2 or 4 `legs`."""
    if legs not in (2, 4):
        raise VecrlError(f"load_robot: legs must be 2 or 4, not {legs!r}.")
    cfg = task.cfg
    for key, value in read_robot_files(cfg.robot, cfg.preset).items():
        if key in ("robot", "preset") or getattr(cfg, key) is None:
            setattr(cfg, key, value)
    asset = load_asset(cfg.robot or built_in)
    if asset.anchored:
        raise VecrlError(f"'{asset.name}' is held to the world. Give its root body a <freejoint/>.")
    found = fill_from_model(asset, cfg, is_biped=legs == 2)
    chosen = {name: plain(getattr(cfg, name)) for name in field_types(RobotConfig) if getattr(cfg, name) is not None}
    if cfg.robot:
        chosen["robot"] = str(locate("task.robot", cfg.robot).resolve())
    if found:
        logger.info("Found from the model of %r:\n%s", asset, _as_yaml({name: chosen[name] for name in found}).rstrip())
    runtime_of(task).records["robot.yaml"] = (
        "# Edit this, and pass it to --robot. What you delete is found again.\n" + _as_yaml(chosen)
    )
    return asset


def _as_yaml(settings: dict[str, Any]) -> str:
    return "".join(
        yaml.safe_dump({key: value}, default_flow_style=None if isinstance(value, dict) else False, sort_keys=False)
        for key, value in settings.items()
    )
