"""Loads a task's robot, and completes its settings."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vecrl.assets.description import Asset
from vecrl.assets.geometry import overlapping_links
from vecrl.assets.loading import locate
from vecrl.config.built_in import CFG_FOLDER
from vecrl.config.convert import convert, field_types, plain
from vecrl.env.attributes import attributes_of
from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import VecrlError
from vecrl.robots.config import RobotConfig, load_model, read_robot_files
from vecrl.robots.derive import fill_from_model
from vecrl.robots.filler import as_yaml
from vecrl.robots.stance import joint_positions
from vecrl.sim.scene import Scene
from vecrl.support import checks

logger = logging.getLogger(__name__)

MOTOR_SETTINGS = ("stiffness", "damping", "armature", "joint_friction", "effort_limit", "speed_limit", "reward_scales")


def load_robot(task: VecTask, built_in: str | os.PathLike[str], *, legs: int = 4, whole_body: bool = False) -> Asset:
    """Call in `create_scene`. Completes `task.cfg` from the robot's YAML and then from its model.

    `legs` is 2 for a biped, and 4 for a robot with four or more. With `whole_body`, a biped's arms and waist
    get actions too.
    """
    if legs not in (2, 4):
        raise VecrlError(f"load_robot: legs must be 2, or 4 for four or more, not {legs!r}.")
    cfg, runtime = task.cfg, runtime_of(task)
    runtime.robot_yamls += _yamls_of(cfg)
    for key, value in read_robot_files(cfg.robot, cfg.preset).items():
        if key in ("robot", "preset") or attributes_of(cfg)[key] is None:
            setattr(cfg, key, value)
    asset = load_model(cfg, built_in)
    if asset.anchored:
        raise VecrlError(f"'{asset.name}' is held to the world. Give its root body a <freejoint/>.")
    with runtime.cfg_watch.reading_for("setup"):  # none of this goes into the scene
        if runtime.donor and any(has_same_joints(model, asset) for model in runtime.donor.models):
            _keep_motors(cfg, runtime.donor.cfg | ({"reward_scales": None} if whole_body else {}), asset)
        found = fill_from_model(asset, cfg, is_biped=legs == 2, whole_body=whole_body)
        chosen = {name: plain(value) for name in field_types(RobotConfig) if (value := getattr(cfg, name)) is not None}
    if cfg.robot:
        chosen["robot"] = str(locate("task.robot", cfg.robot).resolve())
    if found:
        logger.info("Found from the model of %r:\n%s", asset, as_yaml({name: chosen[name] for name in found}).rstrip())
    runtime.records["robot.yaml"] = "# Edit this, and pass it to --robot. What you delete is found again.\n" + as_yaml(
        chosen
    )
    return asset


def add_robot(scene: Scene, asset: Asset, pose: Mapping[str, float], height: float, self_collision: bool) -> None:
    """Adds the actor "robot" at that height. Links that overlap in `pose` pass through each other, or it would jam."""
    scene.add_actor("robot", asset, pos=(0, 0, height), self_collision=self_collision)
    if self_collision:
        exclude_overlaps(scene, asset, joint_positions(asset, pose))


def exclude_overlaps(scene: Scene, asset: Asset, positions: Sequence[float]) -> None:
    for pair in overlapping_links(asset, positions):
        first, second = (re.escape(asset.links[link].name) for link in pair)
        scene.exclude_contacts("robot", "robot", bodies=first, other_bodies=second)


def _yamls_of(cfg: Any) -> list[Path]:
    preset = cfg.preset and (cfg.preset if Path(cfg.preset).suffix else CFG_FOLDER / "robots" / f"{cfg.preset}.yaml")
    paths = (locate("task.robot", path).resolve() for path in (preset, cfg.robot) if path)
    return [path for path in paths if path.suffix.lower() in (".yaml", ".yml")]


def has_same_joints(first: Asset, second: Asset) -> bool:
    """Whether `second` is the same machine, whatever it carries: it has each of the joints, in the same place."""
    old, new = (
        {
            joint.name: [
                *body.pose.pos,
                *joint.axis,
                joint.effort_limit or 0,
                joint.velocity_limit or 0,
                joint.armature,
            ]
            for body in asset.bodies
            if (joint := body.joint)
        }
        for asset in (first, second)
    )
    return bool(old) and all(name in new and np.allclose(old[name], new[name], atol=1e-6) for name in old)


def _keep_motors(cfg: Any, donor: Mapping[str, Any], asset: Asset) -> None:
    """What is derived from a robot's mass would change with its load. Settings that are given still win."""
    joints, kinds, kept = [dof.name for dof in asset.dofs], field_types(RobotConfig), []
    for name in MOTOR_SETTINGS:
        given, theirs = getattr(cfg, name), convert(kinds[name], donor.get(name), f"The other run's task.{name}")
        if theirs is not None and isinstance(given, dict) and name != "reward_scales":
            patterns = theirs if isinstance(theirs, dict) else {".*": theirs}
            theirs = {joints[n]: each for key, each in patterns.items() for n in checks.matching(name, key, joints)}
            named = {joints[n] for key in given for n in checks.matching(f"task.{name}", key, joints)}
            theirs = {joint: each for joint, each in theirs.items() if joint not in named} | given
            given = None
        if given is None and theirs is not None:
            setattr(cfg, name, theirs)
            kept.append(name)
    if kept:
        logger.info("This is the robot of the run that it starts from, so it keeps that run's %s.", ", ".join(kept))
