"""Puts a task's arm or hand into its scene, and completes its settings."""

import logging
import os
from pathlib import Path
from typing import Any

from vecrl.assets.description import Asset
from vecrl.config.convert import plain
from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import VecrlError
from vecrl.locomotion.robot import exclude_overlaps
from vecrl.robots.arm import fill_arm
from vecrl.robots.config import load_model
from vecrl.robots.filler import as_yaml
from vecrl.robots.hand import fill_hand
from vecrl.robots.stance import joint_positions
from vecrl.robots.workspace import Chain
from vecrl.sim.scene import Scene

logger = logging.getLogger(__name__)


def add_arm(task: VecTask, scene: Scene, built_in: str | os.PathLike[str]) -> Chain:
    """Call in `create_scene`. Adds the actor "robot", and completes `task.cfg`, an `ArmConfig`. `Arm` takes this."""
    asset = _load(task, built_in)
    with runtime_of(task).cfg_watch.reading_for("setup"):
        chain, found = fill_arm(asset, task.cfg)
    # `Arm` cancels the weight that the simulator counts, so a file that does so too would make it float.
    has_weight = not any(body.gravity_compensation for body in asset.bodies)
    _add(task, scene, asset, found, pos=chain.asset.pose.pos, gravity=has_weight)
    return chain


def add_hand(task: VecTask, scene: Scene, built_in: str | os.PathLike[str]) -> None:
    """Call in `create_scene`. Adds the actor "robot", and completes `task.cfg`, a `HandConfig`."""
    asset = _load(task, built_in)
    with runtime_of(task).cfg_watch.reading_for("setup"):
        found = fill_hand(asset, task.cfg)
    _add(task, scene, asset, found)


def _load(task: VecTask, built_in: str | os.PathLike[str]) -> Asset:
    if Path(task.cfg.robot or "").suffix.lower() in (".yaml", ".yml"):
        raise VecrlError(f"{type(task).__name__} takes a URDF or an MJCF file as its robot. Use --cfg_env for a YAML.")
    return load_model(task.cfg, built_in, is_free=False)


def _add(task: VecTask, scene: Scene, asset: Asset, found: list[str], **placement: Any) -> None:
    cfg = task.cfg
    with runtime_of(task).cfg_watch.reading_for("setup"):
        settings = {name: plain(getattr(cfg, name)) for name in found}
    if found:
        logger.info("Found from the model of %r:\n%s", asset, as_yaml(settings).rstrip())
    scene.add_actor("robot", asset, fixed_base=True, self_collision=cfg.self_collision, **placement)
    if cfg.self_collision:
        exclude_overlaps(scene, asset, joint_positions(asset, cfg.default_pose))
