"""Derives a legged robot's settings from its model."""

import logging
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vecrl.assets.description import Asset
from vecrl.errors import VecrlError
from vecrl.robots import biped
from vecrl.robots.anatomy import Anatomy
from vecrl.robots.filler import Filler, rounded, within
from vecrl.robots.frame import wrong_frame
from vecrl.robots.gains import choose_gains
from vecrl.robots.legs import dof_of
from vecrl.robots.linkages import closed_pose, linked_dofs, passive_dofs
from vecrl.robots.stance import joint_positions, standing_height
from vecrl.support import checks

logger = logging.getLogger(__name__)

FARTHEST_ROOT = 0.4  # leg lengths from an empty root link to the trunk's centre of mass
ROLLING_SPEED = 0.4  # m/s per unit of a wheel's action
SHORTEST_PERIOD = 0.2  # s; a policy at 50 Hz has five steps for a swing


def fill_from_model(asset: Asset, cfg: Any, is_biped: bool, whole_body: bool = False) -> list[str]:
    """Returns the names of the settings that it filled."""
    links, joints = [link.name for link in asset.links], [dof.name for dof in asset.dofs]
    feet = None if cfg.feet is None else _named_feet(cfg.feet, links)
    anatomy, fill = Anatomy.of(asset, is_biped, feet, _named_wheels(cfg.wheels, asset)), Filler(cfg, joints)
    legs, size = anatomy.legs, anatomy.size
    frame = wrong_frame(asset, legs)  # a robot that lies on its side seems to sprawl, until no pose is found
    if frame and frame.is_certain and not anatomy.sprawls:
        raise VecrlError(frame.message)
    if not is_biped and (len(legs) < 4 or len(legs) % 2):
        logger.warning("task.feet matches %d links, and the gait is for an even number from four up.", len(legs))
    _check_root(asset, anatomy.length)
    fill("feet", "|".join(re.escape(links[leg.foot]) for leg in legs))
    if anatomy.wheels:
        fill.pattern("wheels", anatomy.wheels)
        fill("wheel_speed", rounded(ROLLING_SPEED / anatomy.wheel_radius))
    elif cfg.wheel_speed is not None:
        raise VecrlError(f"task.wheel_speed is given, but '{asset.name}' has no wheels. Name them with task.wheels.")
    try:
        fill("default_pose", _missing_pose(anatomy, cfg.default_pose))
    except VecrlError as error:
        raise VecrlError(f"{frame.message} If that is not the cause: {error}") if frame else error from None
    height = _checked_height(anatomy, cfg.default_pose)
    if frame and not anatomy.sprawls:
        logger.warning("%s", frame.message)
    fill("height", rounded(height))
    if abs(cfg.height / height - 1) > 0.1:
        logger.warning(
            "task.height is %g m, but the pose stands %.3g m high. Leave it out to follow.", cfg.height, height
        )
    _fill_motors(anatomy, fill, joint_positions(asset, cfg.default_pose), height, whole_body)
    if whole_body:
        for name in (name for name in ("gait_period", "reward_scales") if getattr(cfg, name)):
            raise VecrlError(f"task.{name} belongs to the walking tasks, and has no effect on this one. Leave it out.")
        return fill.found
    period = (0.48 if is_biped else 0.32 if anatomy.sprawls else 0.4) * math.sqrt(size)
    fill("gait_period", round(max(period, SHORTEST_PERIOD), 2))
    scales = {"torque": anatomy.strength**-2, "bounce": 1 / size, "wobble": size}
    fill("reward_scales", {name: rounded(scale) for name, scale in scales.items()})
    return fill.found


def _fill_motors(anatomy: Anatomy, fill: Filler, pose: Sequence[float], height: float, whole_body: bool) -> None:
    """A passive joint has no motor, and so none of its gains, inertia or friction."""
    asset, passive = anatomy.asset, passive_dofs(anatomy.asset)
    gains = choose_gains(anatomy, pose, height, fill.given("stiffness"))
    if anatomy.is_biped and not whole_body:
        acting = {*anatomy.leg_dofs, *anatomy.wheels, *np.flatnonzero(gains.is_limp).tolist()} - set(passive)
        fill.pattern("held_joints", set(range(len(pose))) - acting)
    elif passive:
        fill.pattern("held_joints", passive)
    fill.per_joint("stiffness", gains.stiffness)
    fill.per_joint("damping", gains.damping)
    if all(dof.armature for index, dof in enumerate(asset.dofs) if index not in passive):
        fill("armature", {dof.name: dof.armature for dof in asset.dofs})
    else:
        estimates = 0.01 * anatomy.strength * anatomy.size * gains.motor_sizes
        fill.per_joint("armature", np.array([dof.armature or x for dof, x in zip(asset.dofs, estimates, strict=True)]))
    fill.per_joint("joint_friction", 0.003 * anatomy.weight_torque * gains.motor_sizes)


def _checked_height(anatomy: Anatomy, pose: Mapping[str, float]) -> float:
    asset = anatomy.asset
    try:
        height = standing_height(asset, pose)
    except VecrlError as error:
        raise VecrlError(f"{error} The setting is task.default_pose={{pattern: angle, ...}}.") from None
    if height <= 0:
        raise VecrlError(f"In task.default_pose, no part of '{asset.name}' is below its root. Point the legs down.")
    tilt = biped.sole_tilt(asset, anatomy.legs, joint_positions(asset, pose)) if anatomy.is_biped else 0
    if tilt > biped.SOLE_TILT:
        logger.warning(
            "In task.default_pose a sole is tilted by %.2f rad, and the rewards take that as level. "
            "Give hips, knees and ankles whose angles cancel, or leave the pose out.",
            tilt,
        )
    return height


def _check_root(asset: Asset, length: float) -> None:
    trunk = asset.bodies[0].inertial
    if trunk.mass and (offset := math.hypot(*trunk.com)) > FARTHEST_ROOT * length and not asset.links[0].shapes:
        raise VecrlError(
            f"The root link '{asset.links[0].name}' is {offset:.2f} m from the trunk, so heights and velocities would "
            "be of the wrong point. Remove that link and its joint, or give the joint an origin of zero."
        )


def _missing_pose(anatomy: Anatomy, given: Mapping[str, float] | None) -> dict[str, float]:
    """All of a pose; or if one is given, the bending dofs that it leaves out. Other joints stay at their start."""
    asset, lowest = anatomy.asset, [body for leg in anatomy.legs for body in leg.bodies[-2:]]
    bending = anatomy.leg_dofs if anatomy.is_biped else [dof_of(asset, body) for body in lowest]
    wanted = joints = [dof.name for dof in asset.dofs]
    linked, named = linked_dofs(asset), set[int]()
    if given is not None:
        named = {index for pattern in given for index in checks.matching("task.default_pose", pattern, joints)}
        wanted = [joints[dof] for dof in (*bending, *linked) if dof not in named]
    pose = zip(asset.dofs, anatomy.find_pose(), strict=True) if wanted else ()
    found = {dof.name: within(dof, round(q, 2)) for dof, q in pose if dof.name in wanted}
    if missing := [dof for dof in linked if dof not in named]:
        closed = closed_pose(asset, joint_positions(asset, {**found, **(given or {})}), kept=sorted(named))
        found |= {joints[dof]: within(asset.dofs[dof], round(closed[dof], 5)) for dof in missing}
    return found


def _named_feet(pattern: str, links: list[str]) -> list[int]:
    try:
        return checks.matching("task.feet", pattern, links)
    except VecrlError as error:
        raise VecrlError(f"{error} Mend task.feet=PATTERN, or leave it out to have them found.") from None


def _named_wheels(pattern: str | None, asset: Asset) -> list[int] | None:
    if not pattern:
        return None if pattern is None else []
    wheels = checks.matching("task.wheels", pattern, [dof.name for dof in asset.dofs])
    solid = {dof_of(asset, link.body) for link in asset.links if link.shapes and link.body}
    for dof in wheels:
        if asset.dofs[dof].kind != "hinge" or np.ptp(asset.dofs[dof].range) < math.tau or dof not in solid:
            raise VecrlError(
                f"task.wheels matches '{asset.dofs[dof].name}', but a wheel needs a collision shape, "
                "and a hinge that turns all the way round. Narrow the pattern."
            )
    return wheels
