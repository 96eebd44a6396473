"""Derives a legged robot's settings from its model."""

import logging
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

from vecrl.assets.description import Asset, Joint
from vecrl.errors import VecrlError
from vecrl.robots import biped
from vecrl.robots.frame import wrong_frame
from vecrl.robots.legs import Leg, dof_of, find_legs, leg_length, standing_pose
from vecrl.robots.linkages import closed_pose, levers_of, linked_dofs, passive_dofs, standing_keyframe
from vecrl.robots.stance import joint_positions, standing_height
from vecrl.support import checks

logger = logging.getLogger(__name__)

GRAVITY = 9.81
# The reward weights were tuned on a robot of this size. Others are scaled to it by dynamic similarity.
REFERENCE_MASS, REFERENCE_LENGTH = 15.0, 0.45
ANKLE_SHARE = 0.3  # of the other joints' gains, so that a sole settles flat on the ground
USUAL_LEVER = 0.125  # leg lengths by which a radian of a standing knee lifts the foot
FARTHEST_ROOT = 0.4  # leg lengths from an empty root link to the trunk's centre of mass


def fill_from_model(asset: Asset, cfg: Any, is_biped: bool) -> list[str]:
    """Returns the names of the settings that it filled."""
    links = [link.name for link in asset.links]
    legs = (biped.find_two_legs if is_biped else find_legs)(
        asset, None if cfg.feet is None else _named_feet(cfg.feet, links)
    )
    frame = wrong_frame(asset, legs)
    if frame and frame.is_certain:
        raise VecrlError(frame.message)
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
    held = passive = passive_dofs(asset)
    if is_biped:
        in_legs = [dof for dofs in biped.own_dofs(asset, legs) for dof in dofs]
        held = [dof for dof in range(len(joints)) if dof in passive or dof not in in_legs]
    else:
        in_legs = [dof_of(asset, body) for leg in legs for body in leg.bodies[-2:]]
    if is_biped or held:
        fill("held_joints", "|".join(re.escape(joints[dof]) for dof in held))
    try:
        pose = _missing_pose(asset, legs, in_legs, cfg.default_pose, biped.biped_pose if is_biped else standing_pose)
    except VecrlError as error:
        raise VecrlError(f"{frame.message} If that is not the cause: {error}") if frame else error from None
    fill("default_pose", pose)
    try:
        height = standing_height(asset, cfg.default_pose)
    except VecrlError as error:
        raise VecrlError(f"{error} The setting is task.default_pose={{pattern: angle, ...}}.") from None
    if frame:
        logger.warning("%s", frame.message)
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

    def for_motors(value: float, shares: Mapping[int, float]) -> float | dict[str, float]:
        """A passive joint has no motor, and so none of its gains, inertia or friction."""
        shares = {**shares, **dict.fromkeys(passive, 0.0)}
        each = {joint: _rounded(value * shares.get(dof, 1)) for dof, joint in enumerate(joints)}
        return each if shares else _rounded(value)

    # A linkage can give a knee several times the usual lever, and the robot would then sag to its knees.
    levers = levers_of(asset, legs, joint_positions(asset, cfg.default_pose))
    strong = {dof: lever / (USUAL_LEVER * length) for dof, lever in levers.items() if lever > USUAL_LEVER * length}
    for name, gain in {"stiffness": 0.5 * weight_torque, "damping": 0.01 * weight_torque * math.sqrt(size)}.items():
        fill(name, for_motors(gain, dict.fromkeys(ankles, ANKLE_SHARE) | strong))
    given = {dof.name: dof.armature for dof in asset.dofs}
    has_rotors = all(dof.armature for index, dof in enumerate(asset.dofs) if index not in passive)
    fill("armature", given if has_rotors else for_motors(0.01 * strength * size, {}))
    fill("joint_friction", for_motors(0.003 * weight_torque, {}))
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
    linked, named = linked_dofs(asset), set[int]()
    if given is not None:
        named = {index for pattern in given for index in checks.matching("task.default_pose", pattern, joints)}
        wanted = [joints[dof] for dof in (*bending, *linked) if dof not in named]
    pose = zip(asset.dofs, standing_keyframe(asset) or solve(asset, legs), strict=True) if wanted else ()
    found = {dof.name: _within(dof, round(q, 2)) for dof, q in pose if dof.name in wanted}
    if missing := [dof for dof in linked if dof not in named]:
        closed = closed_pose(asset, joint_positions(asset, {**found, **(given or {})}), kept=sorted(named))
        found |= {joints[dof]: _within(asset.dofs[dof], round(closed[dof], 5)) for dof in missing}
    return found


def _within(dof: Joint, position: float) -> float:
    return min(max(position + 0.0, dof.range[0]), dof.range[1])


def _named_feet(pattern: str, links: list[str]) -> list[int]:
    try:
        return checks.matching("task.feet", pattern, links)
    except VecrlError as error:
        raise VecrlError(f"{error} Mend task.feet=PATTERN, or leave it out to have them found.") from None


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
