"""What a task needs to know about a legged robot: found from its model, or given in a short YAML."""

import dataclasses
import logging
import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from vecrl import checks
from vecrl.assets.description import Asset
from vecrl.assets.loading import load_asset, locate
from vecrl.built_in import CFG_FOLDER
from vecrl.config.convert import convert, field_types, plain
from vecrl.config.settings import NonNegative, Positive
from vecrl.config.text import located, read_yaml
from vecrl.env.task import VecTask
from vecrl.errors import VecrlError, suggest
from vecrl.files import is_file
from vecrl.locomotion import biped
from vecrl.locomotion.legs import Leg, dof_of, find_legs, leg_length, standing_pose
from vecrl.locomotion.stance import joint_positions, standing_height

logger = logging.getLogger(__name__)

GRAVITY = 9.81
# The reward weights were tuned on a robot of this size. Others are scaled to it by dynamic similarity.
REFERENCE_MASS, REFERENCE_LENGTH = 15.0, 0.45
ANKLE_SHARE = 0.3  # of the other joints' gains, so that a sole settles flat on the ground
FARTHEST_ROOT = 0.4  # leg lengths from an empty root link to the trunk's centre of mass

PerJoint = NonNegative | dict[str, NonNegative]


@dataclass
class RobotConfig:
    """A base for a task's `Config`. `load_robot` fills in what is None."""

    robot: str | None = None  # a URDF or an MJCF file, or a YAML of these settings that names one as `robot`
    preset: str | None = None  # such a YAML, or the name of one in cfg/robots
    feet: str | None = None  # a pattern of link names
    held_joints: str | None = None  # a pattern; their drives hold the default pose, and they get no action
    default_pose: dict[str, float] | None = None  # {pattern: angle}
    height: Positive | None = None  # m, of the root when it stands
    stiffness: PerJoint | None = None  # N m / rad
    damping: PerJoint | None = None  # N m s / rad
    armature: PerJoint | None = None  # kg m^2
    joint_friction: PerJoint | None = 0.0  # N m; a joint keeps the file's where that is more
    effort_limit: PerJoint | None = None  # N m; null stays, and is the file's
    speed_limit: PerJoint | None = None  # rad/s; null stays, and is the file's
    gait_period: Positive | None = None  # s
    reward_scales: dict[str, NonNegative] | None = dataclasses.field(default_factory=dict)  # factors on reward terms


def load_robot(task: VecTask, built_in: str | os.PathLike[str], *, legs: int = 4) -> Asset:
    """Call in `create_scene`. Completes `task.cfg` from the robot's YAML and then from its model, of 2 or 4 `legs`."""
    if legs not in (2, 4):
        raise VecrlError(f"load_robot: legs must be 2 or 4, not {legs!r}.")
    cfg = task.cfg
    for key, value in _from_files(cfg.robot, cfg.preset).items():
        if key in ("robot", "preset") or getattr(cfg, key) is None:
            setattr(cfg, key, value)
    asset = load_asset(cfg.robot or built_in)
    if asset.anchored:
        raise VecrlError(f"'{asset.name}' is held to the world. Give its root body a <freejoint/>.")
    found = _fill_from_model(asset, cfg, is_biped=legs == 2)
    chosen = {name: plain(getattr(cfg, name)) for name in field_types(RobotConfig) if getattr(cfg, name) is not None}
    if cfg.robot:
        chosen["robot"] = str(locate("task.robot", cfg.robot).resolve())
    if found:
        logger.info("Found from the model of %r:\n%s", asset, _as_yaml({name: chosen[name] for name in found}).rstrip())
    task._records["robot.yaml"] = "# Edit this, and pass it to --robot. What you delete is found again.\n" + _as_yaml(
        chosen
    )
    return asset


def yaml_overrides(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Replaces an override that names a robot's YAML by the settings in it. The other overrides still win."""
    robot, preset = overrides.get("task.robot"), overrides.get("task.preset")
    from_files = {f"task.{key}": value for key, value in _from_files(robot, preset).items() if value is not None}
    return from_files | {
        key: value for key, value in overrides.items() if key not in ("task.robot", "task.preset") or not value
    }


def _from_files(robot: str | None, preset: str | None) -> dict[str, Any]:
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
        if key == "robot" and value and needs_model:
            places = [path.parent / Path(value).expanduser(), Path(value)]
            settings[key] = next((str(place) for place in places if is_file(place)), None)
            if settings[key] is None:
                raise located(text, f"there is no file {text}. Name the model too: --robot FILE task.preset={path}")
    return settings


def _fill_from_model(asset: Asset, cfg: Any, is_biped: bool) -> list[str]:
    """Returns the names of the settings that it filled."""
    links = [link.name for link in asset.links]
    legs = (biped.find_two_legs if is_biped else find_legs)(
        asset, None if cfg.feet is None else _named_feet(cfg.feet, links)
    )
    joints, found = [dof.name for dof in asset.dofs], list[str]()

    def fill(name: str, value: Any) -> None:
        given = getattr(cfg, name)
        if isinstance(given, dict) and name != "reward_scales":  # the joints that it leaves out are found too
            named = {index for pattern in given for index in checks.matching(f"task.{name}", pattern, joints)}
            each = value if isinstance(value, dict) else dict.fromkeys(joints, value)
            rest = {joint: each[joint] for index, joint in enumerate(joints) if index not in named and joint in each}
            given, value = (None, rest | given) if rest else (given, value)
        if given is None:
            setattr(cfg, name, value)
            found.append(name)

    mass = sum(body.inertial.mass for body in asset.bodies)
    length = (biped.biped_leg_length if is_biped else leg_length)(asset, legs)
    if not is_biped and len(legs) != 4:
        logger.warning("task.feet matches %d links, and the gait is a quadruped's trot.", len(legs))
    _check_root(asset, length)
    fill("feet", "|".join(re.escape(links[leg.foot]) for leg in legs))
    if is_biped:
        in_legs = [dof for dofs in biped.own_dofs(asset, legs) for dof in dofs]
        fill("held_joints", "|".join(re.escape(name) for dof, name in enumerate(joints) if dof not in in_legs))
    else:
        in_legs = [dof_of(asset, body) for leg in legs for body in leg.bodies[-2:]]
    fill(
        "default_pose",
        _missing_pose(asset, legs, in_legs, cfg.default_pose, biped.biped_pose if is_biped else standing_pose),
    )
    try:
        height = standing_height(asset, cfg.default_pose)
    except VecrlError as error:
        raise VecrlError(f"{error} The setting is task.default_pose={{pattern: angle, ...}}.") from None
    if height <= 0:
        raise VecrlError(f"In task.default_pose, no part of '{asset.name}' is below its root. Point the legs down.")
    if is_biped and (tilt := biped.sole_tilt(asset, legs, joint_positions(asset, cfg.default_pose))) > biped.SOLE_TILT:
        logger.warning(
            "In task.default_pose a sole is tilted by %.2f rad, and the rewards take that as level. "
            "Give hips, knees and ankles whose angles cancel, or leave the pose out.",
            tilt,
        )
    fill("height", _rounded(height))
    if abs(cfg.height / height - 1) > 0.1:
        logger.warning(
            "task.height is %g m, but the pose stands %.3g m high. Leave it out to follow.", cfg.height, height
        )

    weight_torque, size = mass * GRAVITY * length, length / REFERENCE_LENGTH
    strength = mass / REFERENCE_MASS * size
    ankles = biped.ankle_dofs(asset, legs) if is_biped else []
    for name, gain in {"stiffness": 0.5 * weight_torque, "damping": 0.01 * weight_torque * math.sqrt(size)}.items():
        each = {joint: _rounded(gain * (ANKLE_SHARE if dof in ankles else 1)) for dof, joint in enumerate(joints)}
        fill(name, each if ankles else _rounded(gain))
    given = {dof.name: dof.armature for dof in asset.dofs}
    fill("armature", given if all(given.values()) else _rounded(0.01 * strength * size))
    fill("joint_friction", _rounded(0.003 * weight_torque))
    fill("gait_period", round((0.48 if is_biped else 0.4) * math.sqrt(size), 2))
    fill("reward_scales", {"torque": _rounded(strength**-2), "bounce": _rounded(1 / size), "wobble": _rounded(size)})
    return found


def _check_root(asset: Asset, length: float) -> None:
    trunk = asset.bodies[0].inertial
    if trunk.mass and (offset := math.hypot(*trunk.com)) > FARTHEST_ROOT * length and not asset.links[0].shapes:
        raise VecrlError(
            f"The root link '{asset.links[0].name}' is {offset:.2f} m from the trunk, so heights and velocities would "
            "be of the wrong point. Remove that link and its joint, or give the joint an origin of zero."
        )


def _missing_pose(
    asset: Asset,
    legs: list[Leg],
    bending: list[int],
    given: Mapping[str, float] | None,
    solve: Callable[[Asset, list[Leg]], list[float]],
) -> dict[str, float]:
    """All of a pose; or if one is given, the `bending` dofs that it leaves out. Other joints stay at their start."""
    wanted = joints = [dof.name for dof in asset.dofs]
    if given is not None:
        named = {index for pattern in given for index in checks.matching("task.default_pose", pattern, joints)}
        wanted = [joints[dof] for dof in bending if dof not in named]
    keyframe = next((each for name, each in asset.keyframes if name.lower() in ("home", "stand", "standing")), None)
    pose = zip(asset.dofs, keyframe or solve(asset, legs), strict=True) if wanted else ()
    return {dof.name: min(max(round(q, 2) + 0.0, dof.range[0]), dof.range[1]) for dof, q in pose if dof.name in wanted}


def _named_feet(pattern: str, links: list[str]) -> list[int]:
    try:
        return checks.matching("task.feet", pattern, links)
    except VecrlError as error:
        raise VecrlError(f"{error} Mend task.feet=PATTERN, or leave it out to have them found.") from None


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")


def _as_yaml(settings: dict[str, Any]) -> str:
    return "".join(
        yaml.safe_dump({key: value}, default_flow_style=None if isinstance(value, dict) else False, sort_keys=False)
        for key, value in settings.items()
    )
